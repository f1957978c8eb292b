//! Reads a body as JSON for a filter. JSON allows more than `Value` can hold: half of a surrogate pair, as
//! in a text that was cut short; a number beyond a float; and any depth. None of those may hide the rest.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde_json::{Value, from_str, value::RawValue};

/// Each level reads its part of the body again.
const DEEPEST_MENDED: usize = 16;

/// `None` unless it is a JSON object.
pub fn read(body: &str) -> Option<Value> {
    let value = from_str(body).ok().or_else(|| mend(from_str(body).ok()?, DEEPEST_MENDED));
    value.filter(Value::is_object)
}

fn mend(json: &RawValue, levels: usize) -> Option<Value> {
    let (json, levels) = (json.get(), levels.checked_sub(1)?);
    let part = |json: &RawValue| from_str(json.get()).ok().or_else(|| mend(json, levels));
    let text = |bytes: Bytes| String::from_utf8_lossy(&bytes).into_owned();
    Some(match json.chars().next()? {
        '{' => {
            let fields = from_str::<BTreeMap<Bytes, &RawValue>>(json).ok()?.into_iter();
            fields.filter_map(|(name, json)| Some((text(name), part(json)?))).collect()
        }
        '[' => from_str::<Vec<&RawValue>>(json).ok()?.into_iter().filter_map(part).collect(),
        '"' => text(from_str(json).ok()?).into(),
        _ => json.parse::<f64>().ok()?.clamp(f64::MIN, f64::MAX).into(),
    })
}
