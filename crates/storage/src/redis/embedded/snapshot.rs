//! The header and the checksum of a snapshot, the RDB file with which the store's log begins.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use chrono::{DateTime, Utc};
use crc::{CRC_64_REDIS, Crc, Table};

use super::Engine;

/// A snapshot ends with it.
pub const CHECKSUM_BYTES: usize = 8;
const HEADER_BYTES: u64 = 512;
const MAGIC_BYTES: usize = "REDIS0010".len();
const AUXILIARY_FIELD: u8 = 0xFA;
/// The last format that Redis and Valkey have in common.
const LAST_SHARED_VERSION: u32 = 11;

pub struct Header {
    pub engine: Engine,
    /// Whether the other engine can read it too.
    pub is_portable: bool,
    pub written_at: Option<DateTime<Utc>>,
}

impl Header {
    /// `None` if the file cannot be read, or is not a snapshot.
    pub fn read(path: &Path) -> Option<Self> {
        let mut bytes = Vec::new();
        File::open(path).ok()?.take(HEADER_BYTES).read_to_end(&mut bytes).ok()?;
        let (magic, mut rest) = bytes.split_at_checked(MAGIC_BYTES)?;
        let magic = str::from_utf8(magic).ok()?;
        let version = magic.strip_prefix("REDIS").or_else(|| magic.strip_prefix("VALKEY"))?;
        let is_portable = version.parse::<u32>().ok()? <= LAST_SHARED_VERSION;

        let mut header = Self { engine: Engine::Redis, is_portable, written_at: None };
        while rest.split_off_first() == Some(&AUXILIARY_FIELD)
            && let Some((name, value)) = take_string(&mut rest).zip(take_string(&mut rest))
        {
            match name.as_str() {
                "valkey-ver" => header.engine = Engine::Valkey,
                "ctime" => header.written_at = DateTime::from_timestamp(value.parse().ok()?, 0),
                _ => {}
            }
        }
        Some(header)
    }
}

pub fn passes_checksum(path: &Path) -> io::Result<bool> {
    static CRC: Crc<u64, Table<16>> = Crc::<u64, Table<16>>::new(&CRC_64_REDIS);
    let (mut file, mut digest) = (BufReader::new(File::open(path)?), CRC.digest());
    while let block @ [_, ..] = file.fill_buf()? {
        let length = block.len();
        digest.update(block);
        file.consume(length);
    }
    // This CRC of any bytes, followed by their own CRC, is zero.
    Ok(digest.finalize() == 0)
}

/// Reads the forms that a header uses: a short text, or a number of one, two or four bytes.
fn take_string(bytes: &mut &[u8]) -> Option<String> {
    match *bytes.split_off_first()? {
        length @ ..0x40 => String::from_utf8(bytes.split_off(..length.into())?.to_vec()).ok(),
        form @ 0xC0..=0xC2 => {
            let little_endian = bytes.split_off(..1 << (form - 0xC0))?.iter().rev();
            Some(little_endian.fold(0, |number, byte| number << 8 | u32::from(*byte)).to_string())
        }
        _ => None,
    }
}
