//! What goes to a script, and what comes back.

use std::{collections::HashMap, str::FromStr};

use bytes::Bytes;
use chrono::{DateTime, Utc};
use fred::types::Value;
use serde::de::DeserializeOwned;
use usher_domain::{Error, ErrorKind, Result};

use crate::format::layout::{Layout, unpack_all};

/// A random value that tells one generation, revision, lease or session from another.
pub type Token = [u8; 8];

pub fn binary(bytes: &[u8]) -> Value {
    Value::Bytes(bytes.to_vec().into())
}

/// As `s` in a Lua `struct` format reads it.
pub fn put_text(packed: &mut Vec<u8>, text: &str) {
    packed.extend_from_slice(text.as_bytes());
    packed.push(0);
}

pub fn millis(seconds: u32) -> u64 {
    u64::from(seconds) * 1000
}

/// Turns "there is no such queue", or topic, subscription or room, into `None`.
pub fn if_found<T>(result: Result<T>) -> Result<Option<T>> {
    use ErrorKind::{QueueNotFound, RoomNotFound, SubscriptionNotFound, TopicNotFound};
    match result {
        Err(Error {
            kind: QueueNotFound | TopicNotFound | SubscriptionNotFound | RoomNotFound,
            ..
        }) => Ok(None),
        result => result.map(Some),
    }
}

/// Says only what was expected, because the value may be a message's body.
pub fn unexpected(what: &str) -> Error {
    Error::internal(format!("the store's reply is not {what}"))
}

pub fn time(millis: i64) -> Result<DateTime<Utc>> {
    DateTime::from_timestamp_millis(millis).ok_or_else(|| unexpected("a time"))
}

pub fn to_json(value: &impl serde::Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|error| Error::internal(error.to_string()))
}

#[derive(Debug)]
pub struct Reply(pub Value);

impl Reply {
    pub fn present(self) -> Option<Self> {
        (!self.0.is_null()).then_some(self)
    }

    pub fn int<T: TryFrom<i64>>(self) -> Result<T> {
        self.0.as_i64().and_then(|n| n.try_into().ok()).ok_or_else(|| unexpected("a number"))
    }

    pub fn flag(self) -> Result<bool> {
        Ok(self.int::<u8>()? == 1)
    }

    pub fn time(self) -> Result<DateTime<Utc>> {
        time(self.int()?)
    }

    pub fn bytes(self) -> Result<Bytes> {
        match self.0 {
            Value::Bytes(bytes) => Ok(bytes),
            Value::String(text) => Ok(text.into_inner()),
            _ => Err(unexpected("a string")),
        }
    }

    pub fn array<const N: usize>(self) -> Result<[u8; N]> {
        self.bytes()?[..].try_into().map_err(|_| unexpected("an id"))
    }

    pub fn parse<T: FromStr>(self) -> Result<T> {
        self.0.as_str().and_then(|text| text.parse().ok()).ok_or_else(|| unexpected("a name"))
    }

    /// A list of names and values in turn.
    pub fn text_map(self) -> Result<HashMap<String, String>> {
        Ok(self.rows(|[name, value]| Ok((name.parse()?, value.parse()?)))?.into_iter().collect())
    }

    /// `None` for an empty string.
    pub fn parse_optional<T: FromStr>(self) -> Result<Option<T>> {
        if self.0.as_bytes() == Some(b"") { Ok(None) } else { self.parse().map(Some) }
    }

    pub fn unpack<T: Layout>(self) -> Result<T> {
        T::unpack(&self.bytes()?).ok_or_else(|| unexpected("in the expected layout"))
    }

    /// Values that are packed one after another.
    pub fn unpack_all<T: Layout>(self) -> Result<Vec<T>> {
        unpack_all(&self.bytes()?).ok_or_else(|| unexpected("in the expected layout"))
    }

    pub fn json<T: DeserializeOwned>(self) -> Result<T> {
        serde_json::from_slice(&self.bytes()?).map_err(|_| unexpected("the expected JSON"))
    }

    pub fn list(self) -> Result<Vec<Self>> {
        match self.0 {
            Value::Array(items) => Ok(items.into_iter().map(Self).collect()),
            _ => Err(unexpected("a list")),
        }
    }

    pub fn fields<const N: usize>(self) -> Result<[Self; N]> {
        self.list()?.try_into().map_err(|_| unexpected("a list of the expected length"))
    }

    /// For a list that may end early.
    pub fn fields_or_nil<const N: usize>(self) -> Result<[Self; N]> {
        let mut items = self.list()?.into_iter();
        Ok(std::array::from_fn(|_| items.next().unwrap_or(Self(Value::Null))))
    }

    /// Reads a flat list `N` items at a time.
    pub fn rows<const N: usize, T>(
        self,
        mut read: impl FnMut([Self; N]) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = self.list()?.into_iter();
        (0..items.len() / N)
            .map(|_| read(std::array::from_fn(|_| items.next().unwrap_or(Self(Value::Null)))))
            .collect()
    }
}
