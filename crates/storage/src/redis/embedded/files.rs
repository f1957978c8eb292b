//! The store's log on disk: a snapshot, the files of commands since, and a manifest that lists them.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

use super::snapshot::Header;

pub const LOG_DIR: &str = "appendonlydir";
const MANIFEST: &str = "appendonly.aof.manifest";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Snapshot,
    Commands,
}

/// One file of the log. They sort in the order in which they are loaded.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Part {
    pub kind: Kind,
    pub number: u64,
}

impl Part {
    fn named(name: &str) -> Option<Self> {
        let (number, ending) = name.strip_prefix("appendonly.aof.")?.split_once('.')?;
        let kind = match ending {
            "base.rdb" => Kind::Snapshot,
            "incr.aof" => Kind::Commands,
            _ => return None,
        };
        Some(Self { kind, number: number.parse().ok()? })
    }

    pub fn name(self) -> String {
        let ending = if self.kind == Kind::Snapshot { "base.rdb" } else { "incr.aof" };
        format!("appendonly.aof.{}.{ending}", self.number)
    }

    fn manifest_line(self) -> String {
        let letter = if self.kind == Kind::Snapshot { 'b' } else { 'i' };
        format!("file {} seq {} type {letter}", self.name(), self.number)
    }
}

#[derive(Clone)]
pub struct LogDir(pub PathBuf);

impl LogDir {
    pub fn of_store(dir: &Path) -> Self {
        Self(dir.join(LOG_DIR))
    }

    pub fn path_of(&self, part: Part) -> PathBuf {
        self.0.join(part.name())
    }

    pub fn manifest_path(&self) -> PathBuf {
        self.0.join(MANIFEST)
    }

    /// Those that are on disk, whatever the manifest says.
    pub fn present_parts(&self) -> io::Result<Vec<Part>> {
        let mut parts = Vec::new();
        if self.0.try_exists()? {
            for entry in fs::read_dir(&self.0)? {
                parts.extend(entry?.file_name().to_str().and_then(Part::named));
            }
        }
        parts.sort_unstable();
        Ok(parts)
    }

    /// Those that the store would load. `None` if the manifest is missing or garbled.
    pub fn listed_parts(&self) -> io::Result<Option<Vec<Part>>> {
        let bytes = match fs::read(self.manifest_path()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => bytes?,
        };
        let part_in = |line: &str| {
            let part = Part::named(line.split(' ').nth(1)?)?;
            // Redis 8 adds more fields.
            format!("{line} ").starts_with(&(part.manifest_line() + " ")).then_some(part)
        };
        let text = String::from_utf8_lossy(&bytes);
        // One of type `h` is left over from before a rewrite.
        let current = text.lines().filter(|line| !line.contains(" type h"));
        let parts = current.map(part_in).collect::<Option<Vec<_>>>();
        let starts_well =
            |parts: &Vec<Part>| parts.first().is_some_and(|part| part.kind == Kind::Snapshot);
        Ok(parts.filter(|parts| text.ends_with('\n') && starts_well(parts)))
    }

    pub fn has_all_its_files(&self) -> io::Result<bool> {
        let present = self.present_parts()?;
        Ok(self
            .listed_parts()?
            .is_some_and(|parts| parts.iter().all(|part| present.contains(part))))
    }

    pub fn snapshot_header(&self) -> io::Result<Option<Header>> {
        Ok(self.listed_parts()?.and_then(|parts| Header::read(&self.path_of(*parts.first()?))))
    }

    pub fn write_manifest(&self, parts: &[Part]) -> io::Result<()> {
        let text: String = parts.iter().map(|part| part.manifest_line() + "\n").collect();
        write_durably(&self.manifest_path(), text.as_bytes())
    }

    pub fn copy_to(&self, destination: &Self) -> io::Result<()> {
        fs::create_dir_all(&destination.0)?;
        for entry in fs::read_dir(&self.0)? {
            let name = entry?.file_name();
            write_durably(&destination.0.join(&name), File::open(self.0.join(&name))?)?;
        }
        sync_parent(&destination.0)
    }
}

/// The file has mode 0600, and appears only once it is whole and on disk.
pub fn write_durably(path: &Path, mut contents: impl io::Read) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    io::copy(&mut contents, file.as_file_mut())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    sync_parent(path)
}

fn sync_parent(path: &Path) -> io::Result<()> {
    File::open(path.parent().unwrap_or(path))?.sync_all()
}

pub fn truncate_durably(path: &Path, length: u64) -> io::Result<()> {
    let file = File::options().write(true).open(path)?;
    file.set_len(length)?;
    file.sync_all()
}
