//! `usher queue import`: sends the messages in a file of JSON Lines, or in a JSON array.

use std::{
    collections::{BTreeMap, HashSet},
    fmt,
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::PathBuf,
};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use usher_client::{BatchSender, Client, Error};
use usher_domain::{
    limits::{BATCH_BYTES, BATCH_ITEMS},
    queues::QueueName,
};
use uuid::Uuid;

use super::{output::progress_bar, peek::describe};

/// What an export says about a message that the queue decides anew on import.
const HISTORY: [&str; 9] = [
    "messageId",
    "sentAt",
    "receiveCount",
    "firstReceivedAt",
    "visibleAt",
    "sequenceNumber",
    "sourceQueue",
    "lastError",
    "state",
];

/// The values stay as they were written, so that a body which is an object keeps every digit.
type Fields = BTreeMap<String, Box<RawValue>>;

/// Where a message is in the input.
#[derive(Clone, Copy)]
struct Place {
    is_in_array: bool,
    number: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", if self.is_in_array { "item" } else { "line" }, self.number)
    }
}

/// Reads one message at a time, since the input may be larger than memory.
struct Reader<R> {
    input: R,
    place: Place,
}

impl<R: BufRead> Reader<R> {
    fn new(mut input: R) -> io::Result<Self> {
        let mark = "\u{FEFF}".as_bytes();
        if input.fill_buf()?.starts_with(mark) {
            input.consume(mark.len());
        }
        let mut reader = Self { input, place: Place { is_in_array: false, number: 0 } };
        if reader.take_if_next(b'[')? {
            reader.place = Place { is_in_array: true, number: 0 };
        }
        Ok(reader)
    }

    /// The next byte that is not white space, which it leaves unread.
    fn peek(&mut self) -> io::Result<Option<u8>> {
        loop {
            match self.input.fill_buf()?.first().copied() {
                Some(byte) if byte.is_ascii_whitespace() => {
                    self.place.number += usize::from(byte == b'\n' && !self.place.is_in_array);
                    self.input.consume(1);
                }
                next => return Ok(next),
            }
        }
    }

    fn take_if_next(&mut self, wanted: u8) -> io::Result<bool> {
        let is_next = self.peek()? == Some(wanted);
        self.input.consume(is_next.into());
        Ok(is_next)
    }

    fn next(&mut self) -> Result<Option<(Place, Fields)>> {
        let fields = if self.place.is_in_array { self.next_item() } else { self.next_line() };
        Ok(fields?.map(|fields| (self.place, fields)))
    }

    fn next_line(&mut self) -> Result<Option<Fields>> {
        if self.peek()?.is_none() {
            return Ok(None);
        }
        let mut line = String::new();
        self.place.number += 1;
        self.input.read_line(&mut line).context(self.place)?;
        let fields = serde_json::from_str(line.trim_start_matches('\u{FEFF}'));
        fields.map(Some).with_context(|| format!("{} is not a JSON object", self.place))
    }

    fn next_item(&mut self) -> Result<Option<Fields>> {
        if self.take_if_next(b']')? {
            ensure!(self.peek()?.is_none(), "there is more after the end of the array");
            return Ok(None);
        }
        ensure!(
            self.place.number == 0 || self.take_if_next(b',')?,
            "the array breaks off after {}",
            self.place
        );
        self.place.number += 1;
        let fields =
            Fields::deserialize(&mut serde_json::Deserializer::from_reader(&mut self.input));
        fields.map(Some).with_context(|| format!("{} is not a JSON object", self.place))
    }
}

pub async fn import(client: &Client, queue: &QueueName, file: Option<PathBuf>) -> Result<usize> {
    let attributes = describe(client, queue).await?["attributes"].take();
    let (length, input): (_, Box<dyn Read>) = match file.filter(|path| path.as_os_str() != "-") {
        Some(path) => {
            let file = File::open(&path).with_context(|| path.display().to_string())?;
            (Some(file.metadata()?.len()), Box::new(file))
        }
        None => (None, Box::new(io::stdin())),
    };
    let progress = progress_bar(length, "{bytes}")?;
    let mut reader = Reader::new(BufReader::new(progress.wrap_read(input)))?;
    let mut batch = Batch {
        sender: client.queue(queue.as_str())?.batch_sender(),
        is_fifo: queue.is_fifo(),
        deduplicates_bodies: attributes["contentBasedDeduplication"] == true,
        messages: Vec::new(),
        groups: HashSet::new(),
        bytes: 0,
        imported: 0,
    };
    let outcome = async {
        loop {
            match reader.next() {
                Ok(Some((place, message))) => batch.add(place, message).await?,
                end => break batch.send().await.and(end.map(drop)),
            }
        }
    };
    let outcome = outcome.await;
    progress.finish_and_clear();
    outcome
        .map(|()| batch.imported)
        .with_context(|| format!("stopped after importing {} messages", batch.imported))
}

struct Batch {
    sender: BatchSender,
    is_fifo: bool,
    deduplicates_bodies: bool,
    messages: Vec<(Place, Fields)>,
    groups: HashSet<String>,
    bytes: usize,
    imported: usize,
}

fn group_of(message: &Fields) -> Option<String> {
    serde_json::from_str(message.get("groupId")?.get()).ok()
}

impl Batch {
    async fn add(&mut self, place: Place, mut message: Fields) -> Result<()> {
        // Only an id that was written for this import may keep a message out, and never its body.
        if message.contains_key("messageId")
            || message.get("deduplicationId").is_none_or(|id| id.get() == "null")
        {
            let fresh = self.deduplicates_bodies.then(Uuid::new_v4);
            message.insert("deduplicationId".to_owned(), to_raw_value(&fresh)?);
        }
        message.retain(|name, _| !HISTORY.contains(&name.as_str()));
        // A batch goes on past a message that is refused, which must not be overtaken in its group.
        let group = group_of(&message).filter(|_| self.is_fifo);
        let follows_one = group.as_ref().is_some_and(|group| self.groups.contains(group));
        let bytes = message.values().map(|value| value.get().len()).sum::<usize>();
        if follows_one || self.messages.len() == BATCH_ITEMS || self.bytes + bytes > BATCH_BYTES {
            self.send().await?;
        }
        self.bytes += bytes;
        self.groups.extend(group);
        self.messages.push((place, message));
        Ok(())
    }

    async fn send(&mut self) -> Result<()> {
        let (places, messages): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.messages).into_iter().unzip();
        let Some((first, last)) = places.first().zip(places.last()) else { return Ok(()) };
        (self.bytes, self.groups) = Default::default();
        let outcomes = match self.sender.send(&messages).await {
            Err(unsure @ Error::Unsure(_)) => {
                return Err(unsure)
                    .context(format!("the batch from {first} may have been stored too"));
            }
            outcomes => outcomes.with_context(|| format!("the batch that begins at {first}"))?,
        };
        let refusals = places
            .iter()
            .zip(outcomes)
            .filter_map(|(place, outcome)| Some((place, outcome.err()?)));
        let refusals = Vec::from_iter(refusals);
        self.imported += places.len() - refusals.len();
        if let Some((place, error)) = refusals.first() {
            let refused = Vec::from_iter(refusals.iter().map(|(place, _)| place.number));
            bail!("{place}: {error}. Up to {last}, these were left out: {refused:?}");
        }
        Ok(())
    }
}
