//! Building blocks for values that cannot exist unless they are valid.

use std::{fmt, marker::PhantomData};

use chrono::{DateTime, Datelike, Utc};
use serde::{Deserialize, Deserializer, de};

/// Defines a whole number with a range, which its parser and its OpenAPI schema share.
macro_rules! bounded {
    ($($(#[doc = $doc:literal])+ $name:ident: $min:literal..=$max:literal;)+) => {$(
        $(#[doc = $doc])+
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
        pub struct $name(u32);

        impl $name {
            pub const MIN: Self = Self($min);
            pub const MAX: Self = Self($max);

            pub fn new(value: i64) -> $crate::Result<Self> {
                match u32::try_from(value) {
                    Ok(value) if ($min..=$max).contains(&value) => Ok(Self(value)),
                    _ => Err($crate::Error::invalid(format!(
                        "must be from {} to {}, not {value}", $min, $max
                    ))),
                }
            }

            /// For constants: a value out of range stops the build.
            pub const fn of<const VALUE: u32>() -> Self {
                const { assert!(Self::MIN.0 <= VALUE && VALUE <= Self::MAX.0) };
                Self(VALUE)
            }

            pub const fn get(self) -> u32 {
                self.0
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                let value = input.deserialize_i64($crate::values::WholeNumber)?;
                Self::new(value).map_err(serde::de::Error::custom)
            }
        }

        impl utoipa::ToSchema for $name {}

        impl utoipa::PartialSchema for $name {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                utoipa::openapi::ObjectBuilder::new()
                    .schema_type(utoipa::openapi::Type::Integer)
                    .description(Some(concat!($($doc),+).trim()))
                    .minimum(Some(Self::MIN.0))
                    .maximum(Some(Self::MAX.0))
                    .into()
            }
        }
    )+};
}

/// Defines a cheaply cloned string that passed `$check`; `$rule` is the error when it did not.
macro_rules! checked_text {
    ($(#[$meta:meta])+ $name:ident, $rule:literal, $check:expr) => {
        #[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        #[serde(try_from = "String")]
        #[schema(value_type = String)]
        $(#[$meta])+
        pub struct $name(std::sync::Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::Error;

            fn from_str(text: &str) -> $crate::Result<Self> {
                let check: fn(&str) -> bool = $check;
                if check(text) { Ok(Self(text.into())) } else { Err($crate::Error::invalid($rule)) }
            }
        }

        impl TryFrom<String> for $name {
            type Error = $crate::Error;

            fn try_from(text: String) -> $crate::Result<Self> {
                text.parse()
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

pub(crate) use {bounded, checked_text};

/// Takes `30.0` as well as `30`: JSON has one number type, and some encoders always write a point.
pub(crate) struct WholeNumber;

impl de::Visitor<'_> for WholeNumber {
    type Value = i64;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a whole number")
    }

    fn visit_i64<E>(self, value: i64) -> Result<i64, E> {
        Ok(value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<i64, E> {
        Ok(value.try_into().unwrap_or(i64::MAX))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<i64, E> {
        if value.fract() == 0.0 {
            Ok(value as i64)
        } else {
            Err(E::invalid_value(de::Unexpected::Float(value), &self))
        }
    }
}

/// A list whose parser gives up at item `MAX + 1`, so a huge one costs nothing to refuse.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AtMost<T, const MAX: usize>(pub Vec<T>);

impl<'de, T: Deserialize<'de>, const MAX: usize> Deserialize<'de> for AtMost<T, MAX> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Items<T, const MAX: usize>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>, const MAX: usize> de::Visitor<'de> for Items<T, MAX> {
            type Value = AtMost<T, MAX>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list")
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, mut seq: A) -> Result<Self::Value, A::Error> {
                let mut items = Vec::new();
                while let Some(item) = seq.next_element()? {
                    if items.len() == MAX {
                        return Err(de::Error::custom(format!("may hold at most {MAX} items")));
                    }
                    items.push(item);
                }
                Ok(AtMost(items))
            }
        }

        input.deserialize_seq(Items(PhantomData))
    }
}

/// Reads a time with an error that says what form it must take.
pub fn optional_time<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<DateTime<Utc>>, D::Error> {
    let rule = "must be an RFC 3339 time with its offset, such as 2027-01-05T12:00:00+09:00";
    let text = Option::<String>::deserialize(input).map_err(|_| de::Error::custom(rule))?;
    let in_range = |time: &DateTime<Utc>| (0..=9999).contains(&time.year());
    text.map(|text| text.parse().ok().filter(in_range).ok_or_else(|| de::Error::custom(rule)))
        .transpose()
}

/// With `#[serde(default)]`, tells a field that is `null` (`Some(None)`) from one left out.
pub fn nullable<'de, T, D>(input: D) -> Result<Option<Option<T>>, D::Error>
where
    T: Deserialize<'de>,
    D: Deserializer<'de>,
{
    Option::deserialize(input).map(Some)
}
