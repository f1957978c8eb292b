//! `usher repair`: what a remedy would lose, and applying it.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use super::{
    command_log,
    damage::{Damage, Remedy},
    files::{LogDir, Part, truncate_durably},
    snapshot::CHECKSUM_BYTES,
};

const THINGS_NAMED: usize = 20;

/// Damage that can be mended.
pub struct Repair {
    pub(super) dir: PathBuf,
    pub(super) file: PathBuf,
    pub(super) remedy: Remedy,
}

impl Damage {
    /// Makes sense of what the store said as it failed to load files that looked whole.
    pub(super) fn from_last_words(log: &LogDir, words: &str) -> io::Result<Self> {
        let snapshot = log.listed_parts()?.and_then(|parts| parts.first().copied());
        let is_snapshot = words.contains("RDB");
        Ok(Self {
            file: snapshot.filter(|_| is_snapshot).map_or(log.0.clone(), |part| log.path_of(part)),
            cause: format!("could not be loaded; the store said: {words}"),
            remedy: words.contains("Wrong RDB checksum").then_some(Remedy::WaiveChecksum),
        })
    }

    /// The store names a command that it does not know, but not where it is. Redis writes "Unknown",
    /// and Valkey "unknown".
    pub(super) fn unknown_command(&self) -> Option<&str> {
        self.cause.split_once("nknown command '")?.1.split('\'').next()
    }
}

impl Repair {
    /// In sentences.
    pub fn loss(&self) -> io::Result<String> {
        let (parts, at, whole_bytes, last_time) = match &self.remedy {
            Remedy::List(parts) => {
                let names: Vec<_> = parts.iter().map(|part| part.name()).collect();
                let loss = match parts.len() {
                    1 => "No file of commands is left, so any write since that snapshot is lost",
                    _ => "That step loses nothing",
                };
                return Ok(format!("A new manifest will list {}. {loss}.", names.join(", ")));
            }
            Remedy::WaiveChecksum => {
                return Ok(
                    "It will be loaded as it is, so some stored value, such as a message's \
                           body, may be wrong. A backup has no such risk."
                        .to_owned(),
                );
            }
            Remedy::Cut { parts, at, whole_bytes, last_time } => {
                (parts, *at, *whole_bytes, last_time)
            }
        };
        let (log, mut bytes, mut things) = (LogDir::of_store(&self.dir), 0, BTreeSet::new());
        let starts = [whole_bytes].into_iter().chain(std::iter::repeat(0));
        for (part, start) in parts[at..].iter().zip(starts) {
            let Ok(file) = File::open(log.path_of(*part)) else { continue };
            bytes += file.metadata()?.len() - start;
            command_log::keys_from(file, start, |key| things.extend(thing_in(key)))?;
        }
        let time =
            last_time.map_or("before the damage".to_owned(), |time| format!("at about {time}"));
        let mut text = format!(
            "The store will go back to how it was {time}. All that came after is lost ({bytes} bytes \
             of its log remain of that): messages sent since are gone, those deleted since come again, \
             and changes to tenants and keys, revocations too, are undone."
        );
        if !things.is_empty() {
            text += "\nThe writes that are lost touch:";
            text.extend(things.iter().take(THINGS_NAMED).map(|thing| format!("\n  {thing}")));
        }
        if things.len() > THINGS_NAMED {
            text += &format!("\n  and {} more", things.len() - THINGS_NAMED);
        }
        Ok(text)
    }

    /// Copies the log as it is, and returns where to.
    pub fn keep_copy(&self) -> io::Result<PathBuf> {
        let copy = LogDir(self.dir.join(format!("before-repair-{}", super::timestamp())));
        LogDir::of_store(&self.dir)
            .copy_to(&copy)
            .inspect_err(|_| _ = fs::remove_dir_all(&copy.0))?;
        Ok(copy.0)
    }

    pub fn apply(self) -> io::Result<()> {
        let log = LogDir::of_store(&self.dir);
        match self.remedy {
            Remedy::List(parts) => log.write_manifest(&parts),
            Remedy::WaiveChecksum => zero_checksum(&self.file),
            Remedy::Cut { parts, at, whole_bytes, .. } => cut(&log, &parts, at, whole_bytes),
        }
    }
}

/// Later parts go first, so that an interruption never leaves a gap that looks whole.
fn cut(log: &LogDir, parts: &[Part], at: usize, whole_bytes: u64) -> io::Result<()> {
    let present = log.present_parts()?;
    for part in parts[at + 1..].iter().filter(|part| present.contains(part)) {
        fs::remove_file(log.path_of(*part))?;
    }
    if !present.contains(&parts[at]) {
        return log.write_manifest(&parts[..at]);
    }
    log.write_manifest(&parts[..=at])?;
    truncate_durably(&log.path_of(parts[at]), whole_bytes)
}

/// A snapshot whose checksum is zero is not checked.
fn zero_checksum(snapshot: &Path) -> io::Result<()> {
    let mut file = File::options().write(true).open(snapshot)?;
    file.seek(SeekFrom::End(-(CHECKSUM_BYTES as i64)))?;
    file.write_all(&[0; CHECKSUM_BYTES])?;
    file.sync_all()
}

fn thing_in(key: &[u8]) -> Option<String> {
    let (tenant, thing) = crate::keys::owner_of(str::from_utf8(key).ok()?)?;
    Some(format!("tenant {tenant}: {}", thing.escape_debug()))
}
