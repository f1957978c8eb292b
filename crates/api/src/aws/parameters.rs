//! Checks that the services' parameters share.

use std::{collections::BTreeMap, str::FromStr};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use usher_domain::limits::sqs::{TAG_KEY_CHARS, TAG_VALUE_CHARS};

use super::fault::{AwsResult, Fault};

/// Of a queue, topic or subscription. All are strings.
pub type Attributes = BTreeMap<String, String>;

/// Naming any key turns encryption on. No KMS is called.
pub const KMS_KEY: &str = "KmsMasterKeyId";

/// The stored attributes, less a key that REST has since turned encryption off for.
pub fn true_of(stored: &Attributes, is_encrypted: bool) -> Attributes {
    let mut attributes = stored.clone();
    attributes.retain(|name, _| is_encrypted || name != KMS_KEY);
    attributes
}

/// To AWS, an empty string is as good as missing.
pub fn required(name: &str, value: Option<String>) -> AwsResult<String> {
    value.filter(|value| !value.is_empty()).ok_or_else(|| Fault::missing(name))
}

/// Parses a parameter into one of the domain's checked types.
pub fn checked<T>(name: &str, value: Option<String>) -> usher_domain::Result<Option<T>>
where
    T: TryFrom<String, Error = usher_domain::Error>,
{
    value.map(T::try_from).transpose().map_err(|error| error.at(name))
}

/// The form of a batch entry's id, and of a permission's label.
pub fn is_identifier(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_';
    (1..=80).contains(&text.len()) && text.bytes().all(allowed)
}

/// Reads a policy, in which `null` means absent, as does an empty text.
pub fn read_policy<T: DeserializeOwned>(text: &str) -> serde_json::Result<Option<T>> {
    fn drop_nulls(value: &mut Value) {
        if let Value::Object(fields) = value {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
    }

    let mut policy = if text.is_empty() { Value::Null } else { serde_json::from_str(text)? };
    drop_nulls(&mut policy);
    serde_json::from_value(policy)
}

/// Policies are the same whatever their spacing.
pub fn is_same(left: Option<&String>, right: Option<&String>) -> bool {
    let as_json = |text: Option<&String>| read_policy::<Map<String, Value>>(text?).ok()?;
    left == right || (as_json(left).is_some() && as_json(left) == as_json(right))
}

pub fn check_tag((key, value): (&String, &String)) -> AwsResult<()> {
    if !(1..=TAG_KEY_CHARS).contains(&key.chars().count())
        || value.chars().count() > TAG_VALUE_CHARS
    {
        return Err(Fault::invalid(format!(
            "a tag's key must be 1 to {TAG_KEY_CHARS} characters, and its value at most {TAG_VALUE_CHARS}"
        )));
    }
    Ok(())
}

/// A token holds the last name or id of its page, so things that come and go shift nothing.
pub fn next_token(last: &impl ToString) -> String {
    BASE64_STANDARD.encode(last.to_string())
}

pub fn read_token<T: FromStr>(token: Option<&str>) -> AwsResult<Option<T>> {
    let read = |token| String::from_utf8(BASE64_STANDARD.decode(token).ok()?).ok()?.parse().ok();
    let refusal = || Fault::invalid("NextToken must be one that an earlier call gave");
    token.filter(|token| !token.is_empty()).map(|token| read(token).ok_or_else(refusal)).transpose()
}
