//! One element of the array that a policy gives for a key.

use std::{
    collections::HashSet,
    net::IpAddr,
    ops::{
        Bound::{self, Excluded, Included, Unbounded},
        RangeBounds,
    },
};

use ipnet::IpNet;
use serde_json::{Map, Value};

use crate::limits::sns::STARS_PER_WILDCARD;

pub const OPERATORS: [&str; 8] = [
    "anything-but",
    "cidr",
    "equals-ignore-case",
    "exists",
    "numeric",
    "prefix",
    "suffix",
    "wildcard",
];

#[derive(Debug)]
pub enum Condition {
    Exists(bool),
    Is(Pattern),
    AnythingBut(Pattern),
}

#[derive(Debug)]
pub enum Pattern {
    /// A string, a boolean or null.
    Equal(Value),
    Number(Exact),
    /// A list may be long, so it is not searched in turn.
    OneOf(HashSet<String>, HashSet<Exact>),
    Range(Bound<f64>, Bound<f64>),
    Prefix(String),
    Suffix(String),
    /// In lower case.
    AnyCase(String),
    /// The parts between its stars.
    Wildcard(Vec<String>),
    Network(IpNet),
}

/// The same for equal numbers, however they are written. Floats alone would confuse 64-bit ids.
#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Exact {
    Whole(i128),
    Bits(u64),
}

impl Exact {
    fn of(value: &Value) -> Option<Self> {
        let (number, float) = (value.as_number()?, value.as_f64()?);
        let is_whole = float.fract() == 0.0 && float.abs() < i128::MAX as f64;
        let whole = number.as_i128().or(is_whole.then_some(float as i128));
        Some(whole.map_or(Self::Bits(float.to_bits()), Self::Whole))
    }
}

impl Condition {
    pub fn parse(element: &Value) -> Result<Self, String> {
        let Value::Object(fields) = element else { return Pattern::literal(element).map(Self::Is) };
        match only_field(fields)? {
            ("exists", Value::Bool(exists)) => Ok(Self::Exists(*exists)),
            ("exists", _) => Err("exists takes true or false".into()),
            ("anything-but", operand) => excluded(operand).map(Self::AnythingBut),
            (operator, operand) => Pattern::parse(operator, operand).map(Self::Is),
        }
    }

    /// Given the values that the message has for the key, which are none if it is missing.
    pub fn holds_for(&self, leaves: &[&Value]) -> bool {
        let mut leaves = leaves.iter();
        match self {
            Self::Exists(exists) => *exists == leaves.any(|leaf| !leaf.is_null() && **leaf != ""),
            Self::Is(pattern) => leaves.any(|leaf| pattern.matches(leaf)),
            Self::AnythingBut(pattern) => leaves.any(|leaf| !pattern.matches(leaf)),
        }
    }

    /// What it counts toward SNS's limit on wildcards, if it has one.
    pub fn wildcard_points(&self) -> Option<usize> {
        match self {
            Self::Is(Pattern::Wildcard(parts)) if parts.len() > 2 => Some(3 * (parts.len() - 1)),
            Self::Is(Pattern::Wildcard(_)) | Self::AnythingBut(Pattern::Wildcard(_)) => Some(1),
            _ => None,
        }
    }
}

fn only_field(fields: &Map<String, Value>) -> Result<(&str, &Value), String> {
    match fields.iter().next() {
        Some((operator, operand)) if fields.len() == 1 => Ok((operator, operand)),
        _ => Err("an object in a key's array must have exactly one operator".into()),
    }
}

fn excluded(operand: &Value) -> Result<Pattern, String> {
    let rule =
        "anything-but takes a string, a number, a list of those, or a prefix, suffix or wildcard";
    let values = match operand {
        Value::Array(values) if !values.is_empty() => &values[..],
        Value::Object(fields) => {
            return match only_field(fields)? {
                (operator @ ("prefix" | "suffix" | "wildcard"), operand) if operand != "" => {
                    Pattern::parse(operator, operand)
                }
                _ => Err(rule.into()),
            };
        }
        value => std::slice::from_ref(value),
    };
    if !values.iter().all(|value| value.is_string() || value.is_number()) {
        return Err(rule.into());
    }
    let strings = values.iter().filter_map(Value::as_str).map(str::to_owned);
    Ok(Pattern::OneOf(strings.collect(), values.iter().filter_map(Exact::of).collect()))
}

impl Pattern {
    fn literal(value: &Value) -> Result<Self, String> {
        match (value, Exact::of(value)) {
            (_, Some(number)) => Ok(Self::Number(number)),
            (Value::Array(_), _) => Err("a key's array must not hold another array".into()),
            _ => Ok(Self::Equal(value.clone())),
        }
    }

    fn parse(operator: &str, operand: &Value) -> Result<Self, String> {
        let text = || operand.as_str().ok_or_else(|| format!("{operator} takes a string"));
        Ok(match operator {
            "prefix" => Self::Prefix(text()?.into()),
            "suffix" => Self::Suffix(text()?.into()),
            "equals-ignore-case" => Self::AnyCase(text()?.to_lowercase()),
            "wildcard" if text()?.matches('*').count() > STARS_PER_WILDCARD => {
                return Err(format!("a wildcard may have {STARS_PER_WILDCARD} stars"));
            }
            "wildcard" => Self::Wildcard(text()?.split('*').map(str::to_owned).collect()),
            "cidr" => Self::Network(
                text()?.parse().map_err(|_| "cidr takes a network, such as 10.0.0.0/24")?,
            ),
            "numeric" => range(operand).ok_or(
                r#"numeric takes a comparison, such as [">=", 5], or a range, such as [">", 0, "<=", 5]"#,
            )?,
            _ => {
                return Err(format!(
                    "'{operator:.64}' is not an operator; they are {}",
                    OPERATORS.join(", ")
                ));
            }
        })
    }

    fn matches(&self, leaf: &Value) -> bool {
        match (self, leaf.as_str()) {
            (Self::Equal(value), _) => value == leaf,
            (Self::Number(number), _) => Exact::of(leaf).as_ref() == Some(number),
            (Self::OneOf(strings, _), Some(text)) => strings.contains(text),
            (Self::OneOf(_, numbers), None) => {
                Exact::of(leaf).is_some_and(|number| numbers.contains(&number))
            }
            (Self::Range(low, high), _) => {
                leaf.as_f64().is_some_and(|n| (*low, *high).contains(&n))
            }
            (Self::Prefix(start), Some(text)) => text.starts_with(start),
            (Self::Suffix(end), Some(text)) => text.ends_with(end),
            (Self::AnyCase(lower), Some(text)) => {
                // No character is over four times as long as its lower case.
                text.len() <= 4 * lower.len() && text.to_lowercase() == *lower
            }
            (Self::Wildcard(parts), Some(text)) => fits(parts, text).is_some(),
            (Self::Network(network), Some(text)) => {
                text.parse::<IpAddr>().is_ok_and(|address| network.contains(&address))
            }
            (_, None) => false,
        }
    }
}

fn range(operand: &Value) -> Option<Pattern> {
    let comparison = |operator: &Value, number: &Value| {
        let number = number.as_f64()?;
        Some(match operator.as_str()? {
            ">" => (Excluded(number), Unbounded),
            ">=" => (Included(number), Unbounded),
            "<" => (Unbounded, Excluded(number)),
            "<=" => (Unbounded, Included(number)),
            _ => return None,
        })
    };
    match &operand.as_array()?[..] {
        [operator, number] if operator == "=" => Exact::of(number).map(Pattern::Number),
        [operator, number] => {
            comparison(operator, number).map(|(low, high)| Pattern::Range(low, high))
        }
        [above, low, below, high] if low.as_f64() < high.as_f64() => {
            match (comparison(above, low)?, comparison(below, high)?) {
                ((low, Unbounded), (Unbounded, high)) => Some(Pattern::Range(low, high)),
                _ => None,
            }
        }
        _ => None,
    }
}

/// Taking each inner part at its first place leaves the most for the rest, so nothing is tried twice.
fn fits(parts: &[String], text: &str) -> Option<()> {
    let [first, inner @ .., last] = parts else { return (parts == [text]).then_some(()) };
    let between = text.strip_prefix(first)?.strip_suffix(last)?;
    inner.iter().try_fold(between, |rest, part| Some(rest.split_once(part)?.1)).map(drop)
}
