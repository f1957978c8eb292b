//! SNS's filter policies. `parse.rs` turns one into alternatives, each of which is a list of keys
//! that must all match, and this file tries them on a message.

mod body;
mod condition;
mod parse;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Number, Value};
use utoipa::ToSchema;

use self::condition::Condition;
use crate::queues::{AttributeValue, NewMessage};

/// What a filter policy looks at.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", remote = "Self")]
pub enum FilterScope {
    #[default]
    Attributes,
    Body,
}

crate::read_in_any_case!(FilterScope);

#[derive(Debug)]
pub struct Filter {
    scope: FilterScope,
    alternatives: Vec<Vec<Arc<Key>>>,
}

/// A leaf of a policy. One of its conditions must hold.
#[derive(Debug)]
struct Key {
    /// The names that lead to it, joined by dots.
    path: String,
    conditions: Vec<Condition>,
}

/// What filters need of one message. It is worked out once, however many filters ask.
#[derive(Debug, Default)]
pub struct Candidate {
    attributes: OnceLock<Option<Value>>,
    body: OnceLock<Option<Value>>,
}

impl Filter {
    /// The most conditions that it tries on any one value of a message.
    pub fn cost(&self) -> usize {
        self.alternatives.iter().flatten().map(|key| key.conditions.len()).sum()
    }

    /// `candidate` must be used with no other message.
    pub fn passes(&self, message: &NewMessage, candidate: &Candidate) -> bool {
        if self.alternatives.iter().any(Vec::is_empty) {
            return true;
        }
        let object = match self.scope {
            FilterScope::Attributes => candidate.attributes.get_or_init(|| attributes_of(message)),
            FilterScope::Body => candidate.body.get_or_init(|| body::read(&message.body)),
        };
        object.as_ref().is_some_and(|object| {
            self.alternatives.iter().any(|keys| {
                all_match(object, &Vec::from_iter(keys.iter().map(|key| (&*key.path, &**key))))
            })
        })
    }
}

/// A message with no attributes passes no filter on them, not even one that asks for an absence.
fn attributes_of(message: &NewMessage) -> Option<Value> {
    let value_of = |attribute: &AttributeValue| match attribute.base_type() {
        "Binary" => None,
        "Number" => {
            let whole = attribute.value.parse().ok().and_then(Number::from_i128);
            whole.or_else(|| Number::from_f64(attribute.value.parse().ok()?)).map(Value::Number)
        }
        _ if attribute.data_type == "String.Array" => serde_json::from_str(&attribute.value)
            .map_or_else(|_| Some(attribute.value.as_str().into()), Some),
        _ => Some(attribute.value.as_str().into()),
    };
    let values = message.attributes.iter();
    let values = values.filter_map(|(name, attribute)| Some((name.clone(), value_of(attribute)?)));
    (!message.attributes.is_empty()).then(|| Value::Object(values.collect()))
}

/// Each key comes with what is left of its path. In an array, one member must match them all.
fn all_match(value: &Value, keys: &[(&str, &Key)]) -> bool {
    match value {
        Value::Object(fields) => fields_match(fields, keys),
        Value::Array(members) if !members.is_empty() => {
            members.iter().any(|member| all_match(member, keys))
        }
        _ => keys.iter().all(|(_, key)| key.matches(&[])),
    }
}

fn fields_match(fields: &Map<String, Value>, keys: &[(&str, &Key)]) -> bool {
    let mut deeper: BTreeMap<&str, Vec<(&str, &Key)>> = BTreeMap::new();
    for &(path, key) in keys {
        match step(fields, path) {
            Some((name, Some(rest))) => deeper.entry(name).or_default().push((rest, key)),
            Some((name, None)) if key.matches(&leaves_of(&fields[name])) => {}
            None if key.matches(&[]) => {}
            _ => return false,
        }
    }
    deeper.into_iter().all(|(name, keys)| all_match(&fields[name], &keys))
}

/// The field that a path goes through, and the rest of the path. A name may itself have dots, so
/// several may fit; then the one that leads to something is taken.
fn step<'a>(fields: &'a Map<String, Value>, path: &'a str) -> Option<(&'a str, Option<&'a str>)> {
    if fields.contains_key(path) {
        return Some((path, None));
    }
    let fitting = Vec::from_iter(ways_down(fields, path));
    let (name, rest) = match fitting[..] {
        [only] => only,
        _ => fitting.into_iter().find(|(name, rest)| leads_somewhere(&fields[*name], rest))?,
    };
    Some((name, Some(rest)))
}

fn ways_down<'a>(
    fields: &'a Map<String, Value>,
    path: &'a str,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    fields.keys().filter_map(|name| Some((&**name, path.strip_prefix(name)?.strip_prefix('.')?)))
}

fn leads_somewhere(value: &Value, path: &str) -> bool {
    match value {
        Value::Object(fields) => {
            fields.contains_key(path)
                || ways_down(fields, path).any(|(name, rest)| leads_somewhere(&fields[name], rest))
        }
        Value::Array(members) => members.iter().any(|member| leads_somewhere(member, path)),
        _ => false,
    }
}

fn leaves_of(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(members) => members.iter().flat_map(leaves_of).collect(),
        Value::Object(_) => Vec::new(),
        leaf => vec![leaf],
    }
}

impl Key {
    fn matches(&self, leaves: &[&Value]) -> bool {
        self.conditions.iter().any(|condition| condition.holds_for(leaves))
    }
}
