//! Looks over the store's files before each start, since the store itself would load whatever it
//! finds, even nothing, and its next rewrite would then overwrite the rest.

use std::{
    fs::{self, File},
    io::{self, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use chrono::{DateTime, Utc};

use super::{
    command_log::{self, Ending},
    files::{Kind, LogDir, Part, truncate_durably, write_durably},
    snapshot::Header,
};

const TORN_DIR: &str = "torn";
/// Each rewrite that fails adds one.
const MOST_PARTS: usize = 100_000;
pub const START_AFRESH: &str = "Put the files back, or make a new data directory with `usher restore`. \
                                To start with no data, move this data directory away";

#[derive(Debug)]
pub struct Damage {
    pub file: PathBuf,
    pub cause: String,
    /// `None` if nothing can be saved.
    pub remedy: Option<Remedy>,
}

#[derive(Debug)]
pub enum Remedy {
    /// Write a manifest with these parts.
    List(Vec<Part>),
    /// Keep the parts before `at`, and this many bytes of that one.
    Cut { parts: Vec<Part>, at: usize, whole_bytes: u64, last_time: Option<DateTime<Utc>> },
    /// Load the snapshot although it fails its checksum.
    WaiveChecksum,
}

impl std::fmt::Display for Damage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.file.display(), self.cause)
    }
}

/// Mends a torn tail, and returns any other damage. `unknown` is as for `command_log::scan`.
pub fn inspect(dir: &Path, unknown: Option<&str>) -> io::Result<Option<Damage>> {
    let log = LogDir::of_store(dir);
    let (present, listed) = (log.present_parts()?, log.listed_parts()?);
    let damage =
        |file, cause: &str, remedy| Ok(Some(Damage { file, cause: cause.to_owned(), remedy }));
    let Some(parts) = listed else {
        let (file, cause) = match (log.manifest_path().try_exists()?, present.is_empty()) {
            (true, _) => (log.manifest_path(), "is garbled"),
            (false, false) => (log.manifest_path(), "is missing"),
            (false, true) => {
                (log.0, "is missing or empty, though this data directory has held data")
            }
        };
        return damage(file, cause, likely_parts(&present).map(Remedy::List));
    };
    // A rewrite makes its file of commands just before it lists it, so an empty one may be unlisted.
    let is_left_out = |part: &&Part| {
        Some(*part) > parts.last()
            && fs::metadata(log.path_of(**part)).is_ok_and(|file| file.len() > 0)
    };
    if let Some(part) = present.iter().filter(|part| part.kind == Kind::Commands).find(is_left_out)
    {
        let remedy = likely_parts(&present).map(Remedy::List);
        return damage(log.manifest_path(), &format!("leaves out {}", part.name()), remedy);
    }

    let mut last_time = None;
    for (at, part) in parts.iter().enumerate() {
        let path = log.path_of(*part);
        let cut = |whole_bytes, last_time| {
            Some(Remedy::Cut { parts: parts.clone(), at, whole_bytes, last_time })
        };
        if !present.contains(part) {
            return damage(path, "is missing", cut(0, last_time).filter(|_| at > 0));
        }
        if part.kind == Kind::Snapshot {
            let Some(header) = Header::read(&path) else {
                File::open(&path).map_err(|error| naming(&path, error))?;
                return damage(path, "does not begin as a snapshot does", None);
            };
            last_time = header.written_at;
            continue;
        }
        let scan = File::open(&path).and_then(|file| command_log::scan(file, unknown));
        let scan = scan.map_err(|error| naming(&path, error))?;
        last_time = scan.last_time.and_then(|time| DateTime::from_timestamp(time, 0)).or(last_time);
        match scan.ending {
            Ending::Whole => {}
            Ending::Torn if at == parts.len() - 1 => cut_torn_tail(dir, &path, scan.whole_bytes)
                .map_err(|error| {
                    io::Error::other(format!(
                        "cannot move the torn tail of {} aside: {error}",
                        path.display()
                    ))
                })?,
            _ => {
                let cause = format!("is garbled after byte {}", scan.whole_bytes);
                return damage(path, &cause, cut(scan.whole_bytes, last_time));
            }
        }
    }
    Ok(None)
}

fn naming(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// What a manifest would have listed. There are two snapshots only for a moment at the end of a
/// rewrite, and the newer then lacks only what is in the last file of commands.
fn likely_parts(present: &[Part]) -> Option<Vec<Part>> {
    let (snapshots, commands) =
        present.split_at(present.partition_point(|part| part.kind == Kind::Snapshot));
    let skipped = if snapshots.len() > 1 { commands.len().saturating_sub(1) } else { 0 };
    // One that is missing between two others is listed too, so that it is reported.
    let numbers =
        commands.get(skipped).zip(commands.last()).map(|(first, last)| first.number..=last.number);
    let commands = numbers
        .into_iter()
        .flatten()
        .take(MOST_PARTS)
        .map(|number| Part { kind: Kind::Commands, number });
    Some([*snapshots.last()?].into_iter().chain(commands).collect())
}

fn cut_torn_tail(dir: &Path, path: &Path, whole_bytes: u64) -> io::Result<()> {
    let mut file = File::open(path)?;
    let bytes = file.metadata()?.len() - whole_bytes;
    file.seek(SeekFrom::Start(whole_bytes))?;
    fs::create_dir_all(dir.join(TORN_DIR))?;
    let kept = dir.join(TORN_DIR).join(super::timestamp());
    write_durably(&kept, file)?;
    truncate_durably(path, whole_bytes)?;
    tracing::warn!(
        file = %path.display(),
        bytes,
        kept_in = %kept.display(),
        "cut a torn tail, as a power cut leaves, off the store's log"
    );
    Ok(())
}
