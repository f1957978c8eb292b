//! Export and import of a queue as JSON Lines: one message a line, as a peek gives it.

use std::{
    collections::HashSet,
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Write},
    os::unix::fs::FileExt,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use reqwest::Method;
use serde_json::{Map, Value, json};
use usher_domain::{
    limits::{BATCH_BYTES, BATCH_ITEMS},
    queues::QueueName,
};
use uuid::Uuid;

use super::{
    client::{Client, Failure, items},
    random_id,
};

/// Together well within the five minutes for which a deduplication id makes a retry safe.
const RETRY_FOR: Duration = Duration::from_secs(60);
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(30);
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

async fn describe(client: &Client, queue: &QueueName) -> Result<Value, Failure> {
    client.get(client.url("api/v1/queues/{}", &[queue.as_str()])).await
}

/// Puts lines in order. They wait in a temporary file, since a backlog may be larger than memory.
#[derive(Default)]
struct Sorter {
    file: Option<File>,
    /// The number, offset and length of each.
    lines: Vec<(u64, u64, usize)>,
}

impl Sorter {
    fn add(&mut self, number: u64, line: &str) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        let offset = self.lines.last().map_or(0, |(_, offset, length)| offset + *length as u64);
        self.lines.push((number, offset, line.len()));
        file.write_all(line.as_bytes())
    }

    fn write_to(mut self, output: &mut impl Write) -> io::Result<()> {
        let Some(file) = self.file else { return Ok(()) };
        self.lines.sort_unstable();
        self.lines.into_iter().try_for_each(|(_, offset, length)| {
            let mut line = vec![0; length];
            file.read_exact_at(&mut line, offset)?;
            output.write_all(&line)
        })
    }
}

pub async fn export(client: &Client, queue: &QueueName, dead: bool) -> Result<()> {
    let states: &[&str] = if dead { &["dead"] } else { &["inFlight", "ready", "delayed"] };
    let before = describe(client, queue).await?;
    let expected = states.iter().filter_map(|state| before["stats"][state].as_u64()).sum();
    let progress = progress_bar(Some(expected), "{pos}/{len}")?;
    let (mut output, mut ordered) = (BufWriter::new(io::stdout()), Sorter::default());
    // A message whose timer ends meanwhile can show up in two states.
    let (mut seen, mut damaged) = (HashSet::new(), Vec::new());
    for state in states {
        let mut cursor = Some(String::new());
        while let Some(from) = cursor {
            let mut url = client.url("api/v1/queues/{}/messages", &[queue.as_str()]);
            url.query_pairs_mut().append_pair("state", state).append_pair("cursor", &from);
            let page = client.get(url).await?;
            cursor = page["nextCursor"].as_str().map(str::to_owned);
            for mut message in items(page, "messages") {
                if !seen.insert(message["messageId"].as_str().unwrap_or_default().parse::<Uuid>()?)
                {
                    continue;
                }
                progress.inc(1);
                if message["damaged"] == true {
                    damaged.push(message["messageId"].to_string());
                    continue;
                }
                match *state {
                    _ if queue.is_fifo() => {}
                    "delayed" => message["deliverAt"] = message["visibleAt"].clone(),
                    _ => message["delaySeconds"] = 0.into(),
                }
                match message["sequenceNumber"].as_str() {
                    Some(sequence) => ordered.add(sequence.parse()?, &format!("{message}\n"))?,
                    None => writeln!(output, "{message}")?,
                }
            }
        }
    }
    ordered.write_to(&mut output)?;
    output.flush()?;
    progress.finish_and_clear();

    let after = describe(client, queue).await?;
    let is_still = seen.len() as u64 == expected && before["totals"] == after["totals"];
    ensure!(
        is_still,
        "the queue changed during the export, which may be incomplete; stop its producers and consumers"
    );
    ensure!(
        damaged.is_empty(),
        "the export is whole but for these damaged messages: {}",
        damaged.join(", ")
    );
    Ok(())
}

pub async fn import(client: &Client, queue: &QueueName, file: Option<PathBuf>) -> Result<usize> {
    describe(client, queue).await?;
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
        let is_exported = message.contains_key("messageId");
        message.retain(|name, _| !HISTORY.contains(&name.as_str()));
        if is_exported || message.get("deduplicationId").is_none_or(Value::is_null) {
            message.insert("deduplicationId".to_owned(), format!("{}-{number}", self.run).into());
        }
        // A batch goes on past a message that is refused, which must not be overtaken in its group.
        let follows_one = self.queue.is_fifo()
            && self
                .lines
                .iter()
                .any(|(_, earlier)| earlier.get("groupId") == message.get("groupId"));
        if follows_one || self.lines.len() == BATCH_ITEMS || self.bytes + line.len() > BATCH_BYTES {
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
        let started = Instant::now();
        let reply = loop {
            match self
                .client
                .call_within(ATTEMPT_TIMEOUT, Method::POST, url.clone(), &request)
                .await
            {
                Err(Failure::Unsure(_)) if started.elapsed() < RETRY_FOR => {
                    tokio::time::sleep(RETRY_DELAY).await
                }
                Err(unsure @ Failure::Unsure(_)) => {
                    return Err(unsure)
                        .context(format!("the batch from line {first} may have been stored too"));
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
                Some(detail) => refusals.push((number, detail.to_owned())),
                None => self.imported += 1,
            }
        }
        if let Some(((number, detail), last)) = refusals.first().zip(numbers.last()) {
            let refused: Vec<_> = refusals.iter().map(|(number, _)| number).collect();
            bail!(
                "line {number}: {detail}. Of the lines up to {last}, these were left out: {refused:?}"
            );
        }
        Ok(())
    }
}
