//! Reads a file of the store's log, in which each command is a RESP array, to see how far it is whole.
//!
//! The store syncs before it replies, so a write that a power cut tore was never acknowledged. Redis
//! cannot be left to judge that: it refuses a tail of zeros, and takes a damaged length in the middle
//! for a torn tail, dropping all that follows.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

const BUFFER_BYTES: usize = 1 << 16;
const LONGEST_LINE: u64 = 32;
/// Longer than any command's name, and than any key.
const LONGEST_WORD: u64 = 1024;
/// Those that are logged with no argument. A damaged `EXEC` must not leave its transaction open.
const BARE_COMMANDS: [&str; 4] = ["MULTI", "EXEC", "FLUSHALL", "FLUSHDB"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Whole,
    /// The last write is incomplete, and no other follows it.
    Torn,
    Damaged,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Scan {
    pub ending: Ending,
    /// Where the last whole command ends, outside any transaction.
    pub whole_bytes: u64,
    /// The last time that the store noted before there, in seconds.
    pub last_time: Option<i64>,
}

enum Entry {
    Time(Option<i64>),
    Command { name: Vec<u8>, key: Vec<u8> },
}

enum Flaw {
    /// The file ends within the entry.
    Unfinished,
    Malformed,
    Unreadable(io::Error),
}

impl From<io::Error> for Flaw {
    fn from(error: io::Error) -> Self {
        Self::Unreadable(error)
    }
}

struct Reader<F> {
    file: BufReader<F>,
    position: u64,
    end: u64,
}

impl<F: Read + Seek> Reader<F> {
    /// Leaves out any zeros at the end: they are space that was given to the file but never written.
    fn new(mut file: F, start: u64) -> io::Result<Self> {
        let mut end = file.seek(SeekFrom::End(0))?;
        let mut block = vec![0; BUFFER_BYTES];
        while end > 0 {
            let block = &mut block[..end.min(BUFFER_BYTES as u64) as usize];
            end -= block.len() as u64;
            file.seek(SeekFrom::Start(end))?;
            file.read_exact(block)?;
            if let Some(last) = block.iter().rposition(|byte| *byte != 0) {
                end += last as u64 + 1;
                break;
            }
        }
        file.seek(SeekFrom::Start(start))?;
        Ok(Self { file: BufReader::with_capacity(BUFFER_BYTES, file), position: start, end })
    }

    fn left(&self) -> u64 {
        self.end.saturating_sub(self.position)
    }

    fn go_to(&mut self, position: u64) -> io::Result<()> {
        self.file.seek_relative(position as i64 - self.position as i64)?;
        self.position = position;
        Ok(())
    }

    /// With its line end, if it has one within the limit.
    fn raw_line(&mut self, limit: u64) -> io::Result<Vec<u8>> {
        let (mut line, limit) = (Vec::new(), limit.min(self.left()));
        self.position += self.file.by_ref().take(limit).read_until(b'\n', &mut line)? as u64;
        Ok(line)
    }

    fn line(&mut self) -> Result<Vec<u8>, Flaw> {
        let mut line = self.raw_line(LONGEST_LINE)?;
        match (line.ends_with(b"\r\n"), line.ends_with(b"\n") || self.left() > 0) {
            (true, _) => line.truncate(line.len() - 2),
            (false, true) => return Err(Flaw::Malformed),
            (false, false) => return Err(Flaw::Unfinished),
        }
        Ok(line)
    }

    /// Gives no bytes of a word that is long, or not wanted.
    fn word(&mut self, is_wanted: bool) -> Result<Vec<u8>, Flaw> {
        let length = number_after(b'$', &self.line()?).ok_or(Flaw::Malformed)?;
        if length.saturating_add(2) > self.left() {
            return Err(Flaw::Unfinished);
        }
        let mut word =
            vec![0; if is_wanted && length <= LONGEST_WORD { length as usize } else { 0 }];
        self.file.read_exact(&mut word)?;
        self.position += word.len() as u64;
        self.go_to(self.position + length - word.len() as u64)?;
        if self.raw_line(2)? == b"\r\n" { Ok(word) } else { Err(Flaw::Malformed) }
    }

    fn entry(&mut self) -> Result<Entry, Flaw> {
        let line = self.line()?;
        if let Some(time) = line.strip_prefix(b"#TS") {
            return Ok(Entry::Time(number_after(b':', time).map(|time| time as i64)));
        }
        let words = number_after(b'*', &line).filter(|count| *count > 0).ok_or(Flaw::Malformed)?;
        let name = self.word(true)?;
        let may_stand_alone =
            BARE_COMMANDS.iter().any(|bare| name.eq_ignore_ascii_case(bare.as_bytes()));
        if !name.iter().all(u8::is_ascii_alphabetic) || (words == 1 && !may_stand_alone) {
            return Err(Flaw::Malformed);
        }
        let key = if words > 1 { self.word(true)? } else { Vec::new() };
        (2..words).try_for_each(|_| self.word(false).map(drop))?;
        Ok(Entry::Command { name, key })
    }

    /// Moves to the next line that starts a well-formed command, and gives that command's key.
    fn find_command(&mut self) -> io::Result<Option<Vec<u8>>> {
        while self.left() > 0 {
            let start = self.position;
            match self.entry() {
                Ok(Entry::Command { key, .. }) => return Ok(Some(key)),
                Ok(Entry::Time(_)) => {}
                Err(Flaw::Unreadable(error)) => return Err(error),
                Err(_) => {
                    self.go_to(start)?;
                    self.raw_line(BUFFER_BYTES as u64)?;
                }
            }
        }
        Ok(None)
    }

    fn has_line_from(&mut self, start: u64, is_sought: impl Fn(&[u8]) -> bool) -> io::Result<bool> {
        self.go_to(start)?;
        while self.left() > 0 {
            if self.raw_line(BUFFER_BYTES as u64)?.strip_suffix(b"\r\n").is_some_and(&is_sought) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn number_after(sign: u8, line: &[u8]) -> Option<u64> {
    str::from_utf8(line.strip_prefix(&[sign])?).ok()?.parse().ok()
}

/// A command named `unknown` counts as damage; only the store can tell which names it knows.
pub fn scan(mut file: impl Read + Seek, unknown: Option<&str>) -> io::Result<Scan> {
    let length = file.seek(SeekFrom::End(0))?;
    let mut reader = Reader::new(file, 0)?;
    let (mut whole_bytes, mut last_time, mut is_in_transaction) = (0, None, false);
    let is_damaged = loop {
        let start = reader.position;
        match reader.entry() {
            Ok(Entry::Time(time)) => last_time = time,
            Ok(Entry::Command { name, .. }) => {
                let is = |other: &str| name.eq_ignore_ascii_case(other.as_bytes());
                let (begins, ends) = (is("MULTI"), is("EXEC"));
                if (if is_in_transaction { begins } else { ends }) || unknown.is_some_and(is) {
                    break true;
                }
                is_in_transaction ^= begins || ends;
            }
            // A length that was damaged can reach past the end, over commands that are whole.
            Err(Flaw::Unfinished) => break reader.find_command()?.is_some(),
            // Stale bytes can take the place of the last write, as zeros can.
            Err(Flaw::Malformed) => {
                break reader.has_line_from(start, |line| number_after(b'$', line).is_some())?;
            }
            Err(Flaw::Unreadable(error)) => return Err(error),
        }
        if !is_in_transaction {
            whole_bytes = reader.position;
        }
    };
    // It can also swallow the end of a transaction, and stop at a line end by chance.
    let is_damaged = is_damaged || reader.has_line_from(whole_bytes, |line| line == b"EXEC")?;
    let ending = match (is_damaged, whole_bytes < length) {
        (true, _) => Ending::Damaged,
        (false, true) => Ending::Torn,
        (false, false) => Ending::Whole,
    };
    Ok(Scan { ending, whole_bytes, last_time })
}

/// Gives the key of each command that can still be made out, from `start` on.
pub fn keys_from(
    file: impl Read + Seek,
    start: u64,
    mut found: impl FnMut(&[u8]),
) -> io::Result<()> {
    let mut reader = Reader::new(file, start)?;
    while let Some(key) = reader.find_command()? {
        found(&key);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    /// A log, and each place at which it is whole.
    fn log(random: &mut StdRng) -> (Vec<u8>, Vec<usize>) {
        let command = |bytes: &mut Vec<u8>, words: &[&[u8]]| {
            bytes.extend(format!("*{}\r\n", words.len()).bytes());
            for word in words {
                bytes.extend([format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat());
            }
        };
        let (mut bytes, mut stops) = (b"#TS:1700000000\r\n".to_vec(), vec![0, 16]);
        for _ in 0..8 {
            let body: Vec<u8> = (0..random.random_range(0..120)).map(|_| random.random()).collect();
            let is_transaction = random.random_bool(0.5);
            is_transaction.then(|| command(&mut bytes, &[b"MULTI"]));
            command(&mut bytes, &[b"HSET", b"key", b"\0\r\n\0", &body]);
            is_transaction.then(|| command(&mut bytes, &[b"EXEC"]));
            stops.push(bytes.len());
        }
        (bytes, stops)
    }

    fn outcome(bytes: &[u8]) -> (Ending, usize) {
        let scan = scan(Cursor::new(bytes), None).unwrap();
        (scan.ending, scan.whole_bytes as usize)
    }

    #[test]
    fn a_log_that_stops_anywhere_keeps_every_whole_write_whatever_zeros_follow() {
        let (bytes, stops) = log(&mut StdRng::seed_from_u64(1));
        for (cut, zeros) in (0..=bytes.len()).flat_map(|cut| [(cut, 0), (cut, 1), (cut, 500)]) {
            let whole = stops.iter().copied().rfind(|stop| *stop <= cut).unwrap();
            let ending = if whole == cut + zeros { Ending::Whole } else { Ending::Torn };
            assert_eq!(
                outcome(&[&bytes[..cut], &vec![0; zeros]].concat()),
                (ending, whole),
                "{cut}"
            );
        }
        let stale = [&bytes[..], b"left by another file\n", &[0; 2 * BUFFER_BYTES]].concat();
        assert_eq!(outcome(&stale), (Ending::Torn, bytes.len()));
    }

    #[test]
    fn a_flipped_bit_before_the_last_write_is_never_taken_for_a_torn_tail() {
        let mut found = 0;
        for seed in 0..3 {
            let (bytes, stops) = log(&mut StdRng::seed_from_u64(seed));
            for (at, bit) in
                (0..stops[stops.len() - 2]).flat_map(|at| (0..8).map(move |bit| (at, bit)))
            {
                let mut damaged = bytes.clone();
                damaged[at] ^= 1 << bit;
                let (ending, whole) = outcome(&damaged);
                assert_ne!(ending, Ending::Torn, "seed {seed}, byte {at}, bit {bit}");
                assert!(stops.iter().all(|stop| *stop > at || *stop <= whole));
                found += usize::from(ending == Ending::Damaged);
            }
        }
        assert!(found > 5000, "{found}");
    }
}
