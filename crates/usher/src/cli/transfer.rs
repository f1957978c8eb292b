//! Export and import of a queue as JSON Lines: one message a line, as a peek gives it.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Write},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Map, Value, json};
use usher_domain::{
    limits::{BATCH_BYTES, BATCH_ITEMS},
    queues::QueueName,
};

use super::{
    client::{Client, Failure, items},
    random_id,
};

const ATTEMPTS: usize = 30;
const RETRY_DELAY: Duration = Duration::from_secs(1);
/// What an export says about a message that the queue decides anew on import.
const HISTORY: [&str; 7] = [
    "messageId",
    "sentAt",
    "receiveCount",
    "firstReceivedAt",
    "visibleAt",
    "sequenceNumber",
    "sourceQueue",
];

/// Drawn on standard error, and only if that is a terminal.
fn progress_bar(length: Option<u64>, figures: &str) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template(&format!("{{wide_bar}} {figures} {{elapsed}}"))?;
    Ok(length.map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style))
}

pub async fn export(client: &Client, queue: &QueueName, dead: bool) -> Result<()> {
    let states: &[&str] = if dead { &["dead"] } else { &["inFlight", "ready", "delayed"] };
    let describe = || client.get(client.url("api/v1/queues/{}", &[queue.as_str()]));
    let before = describe().await?;
    let expected = states.iter().filter_map(|state| before["stats"][state].as_u64()).sum();
    let progress = progress_bar(Some(expected), "{pos}/{len}")?;
    let (mut output, mut ordered) = (BufWriter::new(io::stdout()), Vec::new());
    for state in states {
        let mut cursor = Some(String::new());
        while let Some(from) = cursor {
            let mut url = client.url("api/v1/queues/{}/messages", &[queue.as_str()]);
            url.query_pairs_mut().append_pair("state", state).append_pair("cursor", &from);
            let page = client.get(url).await?;
            cursor = page["nextCursor"].as_str().map(str::to_owned);
            for mut message in items(page, "messages") {
                progress.inc(1);
                if *state == "delayed" && !queue.is_fifo() {
                    message["deliverAt"] = message["visibleAt"].clone();
                }
                match message["sequenceNumber"].as_str() {
                    Some(sequence) => ordered.push((sequence.to_owned(), message.to_string())),
                    None => writeln!(output, "{message}")?,
                }
            }
        }
    }
    ordered.sort_unstable();
    ordered.iter().try_for_each(|(_, line)| writeln!(output, "{line}"))?;
    output.flush()?;
    progress.finish_and_clear();

    let after = describe().await?;
    let is_still = progress.position() == expected && before["totals"] == after["totals"];
    ensure!(
        is_still,
        "the queue changed during the export, which may be incomplete; stop its producers and consumers"
    );
    Ok(())
}

pub async fn import(client: &Client, queue: &QueueName, file: Option<PathBuf>) -> Result<usize> {
    let (length, input): (_, Box<dyn Read>) = match file.filter(|path| path.as_os_str() != "-") {
        Some(path) => {
            let file = File::open(&path).with_context(|| path.display().to_string())?;
            (Some(file.metadata()?.len()), Box::new(file))
        }
        None => (None, Box::new(io::stdin())),
    };
    let progress = progress_bar(length, "{bytes}")?;
    let mut batch =
        Batch { client, queue, run: random_id(), lines: Vec::new(), bytes: 0, imported: 0 };
    let outcome = async {
        for (line, number) in BufReader::new(progress.wrap_read(input)).lines().zip(1..) {
            let added = batch.add(number, line).await;
            if added.is_err() {
                batch.send().await?;
            }
            added?;
        }
        batch.send().await
    };
    let outcome = outcome.await;
    progress.finish_and_clear();
    outcome
        .map(|()| batch.imported)
        .with_context(|| format!("stopped after importing {} messages", batch.imported))
}

struct Batch<'a> {
    client: &'a Client,
    queue: &'a QueueName,
    /// Part of each deduplication id, so that a retry is safe and a second import is not ignored.
    run: String,
    lines: Vec<(usize, Value)>,
    bytes: usize,
    imported: usize,
}

impl Batch<'_> {
    async fn add(&mut self, number: usize, line: io::Result<String>) -> Result<()> {
        let line = line.with_context(|| format!("line {number}"))?;
        let line = line.trim_start_matches('\u{FEFF}').trim();
        if line.is_empty() {
            return Ok(());
        }
        let mut message: Map<String, Value> = serde_json::from_str(line)
            .with_context(|| format!("line {number} is not a JSON object"))?;
        message.retain(|name, _| !HISTORY.contains(&name.as_str()));
        message.insert("deduplicationId".to_owned(), format!("{}-{number}", self.run).into());
        if self.lines.len() == BATCH_ITEMS || self.bytes + line.len() > BATCH_BYTES {
            self.send().await?;
        }
        self.bytes += line.len();
        self.lines.push((number, message.into()));
        Ok(())
    }

    async fn send(&mut self) -> Result<()> {
        let (numbers, messages): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.lines).into_iter().unzip();
        let (Some(first), request) = (numbers.first(), json!({"messages": messages})) else {
            return Ok(());
        };
        self.bytes = 0;
        let url = self.client.url("api/v1/queues/{}/messages/batch", &[self.queue.as_str()]);
        let mut attempts = 1..ATTEMPTS;
        let reply = loop {
            match self.client.post(url.clone(), &request).await {
                Err(Failure::Unsure(_)) if self.imported > 0 && attempts.next().is_some() => {
                    tokio::time::sleep(RETRY_DELAY).await
                }
                reply => {
                    break reply
                        .with_context(|| format!("the batch that begins at line {first}"))?;
                }
            }
        };
        let mut refusals = Vec::new();
        for (result, number) in items(reply, "results").iter().zip(&numbers) {
            match result["error"]["detail"].as_str() {
                Some(detail) => refusals.push(format!("line {number}: {detail}")),
                None => self.imported += 1,
            }
        }
        if let (false, Some(last)) = (refusals.is_empty(), numbers.last()) {
            bail!("{}; the other lines up to {last} were imported", refusals.join("; "));
        }
        Ok(())
    }
}
