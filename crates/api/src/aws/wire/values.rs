//! Parameter types that read alike from both protocols.

use std::{fmt, marker::PhantomData, ops::RangeInclusive};

use serde::{
    Deserialize, Deserializer,
    de::{self, IgnoredAny},
};
use usher_domain::limits::sqs::BATCH_ITEMS;

use crate::aws::fault::{AwsResult, Fault};

/// A whole number, or the text of one.
#[derive(Debug, Clone, Copy)]
pub struct Number(pub i64);

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "must be a whole number")]
        enum Given {
            Number(i64),
            Text(String),
        }

        match Given::deserialize(input)? {
            Given::Number(number) => Ok(Self(number)),
            Given::Text(text) => {
                text.parse().map(Self).map_err(|_| de::Error::custom("must be a whole number"))
            }
        }
    }
}

impl Number {
    pub fn within(self, name: &str, range: RangeInclusive<u32>) -> AwsResult<u32> {
        u32::try_from(self.0).ok().filter(|value| range.contains(value)).ok_or_else(|| {
            let (value, min, max) = (self.0, range.start(), range.end());
            Fault::invalid(format!(
                "Value {value} for parameter {name} is invalid: it must be from {min} to {max}."
            ))
        })
    }
}

/// A string that may hold a lone surrogate, as one that was cut short can. Reading it as a
/// `String` would fail the whole request, and not just its own entry.
pub struct RawText(pub Vec<u8>);

impl<'de> Deserialize<'de> for RawText {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Bytes;

        impl de::Visitor<'_> for Bytes {
            type Value = RawText;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<RawText, E> {
                Ok(RawText(bytes.into()))
            }

            fn visit_str<E>(self, text: &str) -> Result<RawText, E> {
                Ok(RawText(text.into()))
            }
        }

        input.deserialize_bytes(Bytes)
    }
}

/// A batch's entries. Those past the limit are counted, but not kept.
pub struct Entries<T> {
    pub kept: Vec<T>,
    pub count: usize,
}

impl<T> Default for Entries<T> {
    fn default() -> Self {
        Self { kept: Vec::new(), count: 0 }
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Entries<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Items<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Items<T> {
            type Value = Entries<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list")
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, mut seq: A) -> Result<Self::Value, A::Error> {
                let mut kept = Vec::new();
                while kept.len() < BATCH_ITEMS {
                    match seq.next_element()? {
                        Some(item) => kept.push(item),
                        None => return Ok(Entries { count: kept.len(), kept }),
                    }
                }
                let mut count = kept.len();
                while seq.next_element::<IgnoredAny>()?.is_some() {
                    count += 1;
                }
                Ok(Entries { kept, count })
            }
        }

        input.deserialize_seq(Items(PhantomData))
    }
}
