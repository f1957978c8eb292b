//! A message's typed attributes. Both APIs follow SQS's rules, so either can read the other's.

use std::{borrow::Cow, collections::BTreeMap, fmt};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Deserializer, Serialize, de, de::value::MapAccessDeserializer};
use utoipa::ToSchema;

use crate::{
    Error, Result,
    limits::{ATTRIBUTE_NAME_CHARS, MESSAGE_ATTRIBUTES, NUMBER_DIGITS},
};

/// The characters that SQS allows in text: those that XML 1.0 can carry.
pub fn is_sqs_char(c: char) -> bool {
    matches!(c, '\t' | '\n' | '\r' | ' '..='\u{FFFD}' | '\u{10000}'..)
}

/// Up to ten, by name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, ToSchema)]
#[schema(value_type = BTreeMap<String, GivenAttribute>)]
#[schema(examples(json!({"orderId": "1041", "priority": {"type": "Number", "value": "3"}})))]
pub struct MessageAttributes(BTreeMap<String, AttributeValue>);

/// By name, and always in the long form.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes `MessageAttributes` as replies have them")]
pub(super) struct ReceivedAttributes(BTreeMap<String, AttributeValue>);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AttributeValue {
    /// `String` (the default), `Number` or `Binary`, with an optional `.label` of your own.
    #[serde(rename = "type", default = "string_type")]
    pub data_type: String,
    /// In base64 when the type is `Binary`.
    pub value: String,
}

fn string_type() -> String {
    "String".to_owned()
}

/// A text alone is short for an attribute of the type `String`.
#[derive(ToSchema)]
#[serde(untagged)]
enum GivenAttribute {
    Text(String),
    Typed(AttributeValue),
}

/// By hand, because serde's own way with an untagged enum cannot say what was wrong.
impl<'de> Deserialize<'de> for GivenAttribute {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct TextOrObject;

        impl<'de> de::Visitor<'de> for TextOrObject {
            type Value = GivenAttribute;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(r#"a string, or an object such as {"type": "Number", "value": "3"}"#)
            }

            fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
                Ok(GivenAttribute::Text(text.to_owned()))
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
                AttributeValue::deserialize(MapAccessDeserializer::new(map))
                    .map(GivenAttribute::Typed)
            }
        }

        input.deserialize_any(TextOrObject)
    }
}

impl From<GivenAttribute> for AttributeValue {
    fn from(given: GivenAttribute) -> Self {
        match given {
            GivenAttribute::Text(value) => Self { data_type: string_type(), value },
            GivenAttribute::Typed(attribute) => attribute,
        }
    }
}

impl AttributeValue {
    pub(crate) fn base_type(&self) -> &str {
        self.data_type.split_once('.').map_or(&self.data_type, |(base, _)| base)
    }

    pub fn is_binary(&self) -> bool {
        self.base_type() == "Binary"
    }

    /// The value as sizes and digests count it.
    pub fn bytes(&self) -> Cow<'_, [u8]> {
        if self.is_binary() {
            BASE64_STANDARD.decode(&self.value).unwrap_or_default().into()
        } else {
            self.value.as_bytes().into()
        }
    }

    fn check(&self) -> Result<(), &'static str> {
        let Self { data_type, value } = self;
        if data_type.chars().count() > ATTRIBUTE_NAME_CHARS || !data_type.chars().all(is_sqs_char) {
            return Err("its type must be at most 256 printable characters");
        }
        match self.base_type() {
            _ if value.is_empty() => Err("its value must not be empty"),
            "String" if value.chars().all(is_sqs_char) => Ok(()),
            "String" => Err("its value has a control character; use the type Binary"),
            "Number" if is_number(value) => Ok(()),
            "Number" => {
                Err("its value must be a number of at most 38 digits, from 1e-128 to 1e126 in size")
            }
            "Binary" if BASE64_STANDARD.decode(value).is_ok() => Ok(()),
            "Binary" => Err("its value must be base64"),
            _ => Err("its type must be String, Number or Binary, with an optional '.label'"),
        }
    }
}

fn is_number(text: &str) -> bool {
    let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
    let significant = mantissa.trim_matches(['+', '-', '0', '.']);
    text.parse::<f64>().is_ok_and(|n| significant.is_empty() || (1e-128..=1e126).contains(&n.abs()))
        && significant.bytes().filter(u8::is_ascii_digit).count() <= NUMBER_DIGITS
}

fn check_name(name: &str) -> Result<(), &'static str> {
    let allowed = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '.');
    if name.chars().count() > ATTRIBUTE_NAME_CHARS || !name.chars().all(allowed) {
        return Err("its name must be at most 256 letters, digits, '_', '-' and '.'");
    }
    if name.split('.').any(str::is_empty) {
        return Err("its name must not be empty, begin or end with '.', or contain '..'");
    }
    match name.to_ascii_lowercase().split_once('.') {
        Some(("aws" | "amazon", _)) => Err("names that begin 'AWS.' or 'Amazon.' are reserved"),
        _ => Ok(()),
    }
}

impl MessageAttributes {
    /// Reads those that were checked before they were stored. SNS allows more than ten.
    pub fn deserialize_stored<'de, D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        BTreeMap::deserialize(input).map(Self)
    }

    pub fn insert(&mut self, name: String, value: AttributeValue) -> Result<()> {
        self.insert_up_to(MESSAGE_ATTRIBUTES, name, value)
    }

    pub fn insert_up_to(&mut self, most: usize, name: String, value: AttributeValue) -> Result<()> {
        if self.0.len() >= most {
            return Err(Error::invalid(format!("a message may have at most {most} attributes")));
        }
        let once = if self.0.contains_key(&name) { Err("it is given twice") } else { Ok(()) };
        once.and_then(|()| check_name(&name))
            .and_then(|()| value.check())
            .map_err(|rule| Error::invalid(format!("attribute '{name:.64}': {rule}")))?;
        self.0.insert(name, value);
        Ok(())
    }

    /// In the order of their names' bytes.
    pub fn iter(&self) -> impl Iterator<Item = (&String, &AttributeValue)> {
        self.0.iter()
    }

    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.0.retain(|name, _| keep(name));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn size(&self) -> usize {
        self.iter().map(|(name, item)| name.len() + item.data_type.len() + item.bytes().len()).sum()
    }
}

impl<'de> Deserialize<'de> for MessageAttributes {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Entries;

        impl<'de> de::Visitor<'de> for Entries {
            type Value = MessageAttributes;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(r#"an object such as {"name": "text"}"#)
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut attributes = MessageAttributes::default();
                while let Some((name, value)) = map.next_entry::<_, GivenAttribute>()? {
                    attributes.insert(name, value.into()).map_err(de::Error::custom)?;
                }
                Ok(attributes)
            }
        }

        input.deserialize_map(Entries)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn accepts(name: &str, data_type: &str, value: &str) -> bool {
        let value = AttributeValue { data_type: data_type.into(), value: value.into() };
        MessageAttributes::default().insert(name.into(), value).is_ok()
    }

    #[test]
    fn names() {
        for good in ["a", "a.b-c_d", "søren", "주문", "aws", "awsome.x"] {
            assert!(accepts(good, "String", "x"), "{good}");
        }
        for bad in ["", ".a", "a.", "a..b", "a b", "a§", "AWS.x", "aMazon.x", &"n".repeat(257)] {
            assert!(!accepts(bad, "String", "x"), "{bad}");
        }
    }

    #[test]
    fn values_match_their_types() {
        let nines = "9".repeat(38);
        for good in ["0", "-1.5", "+3", "1e10", ".5", &nines, &format!("000{nines}000")] {
            assert!(accepts("n", "Number.int", good), "{good}");
        }
        for bad in ["", "one", "NaN", "inf", "1 ", "0x10", "1e127", "1e-129", &"9".repeat(39)] {
            assert!(!accepts("n", "Number", bad), "{bad}");
        }
        assert!(accepts("b", "Binary.png", "AAEC"));
        assert!(!accepts("b", "Binary", "not base64"));
        assert!(!accepts("s", "String", "\u{0}"));
        assert!(!accepts("s", "Text", "x"));
    }
}
