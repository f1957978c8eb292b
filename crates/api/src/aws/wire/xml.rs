//! Writes the Query protocol's replies.

use std::fmt::Write;

use serde_json::{Map, Value, json};
use usher_domain::queues::is_sqs_char;

use crate::aws::Service;

/// Gives a JSON result the names of SQS's Query protocol, in which lists and maps repeat an element.
pub fn flattened(action: &str, value: Value) -> Value {
    let entries = |map: Map<String, Value>, key_field: &str| -> Value {
        map.into_iter().map(|(key, value)| json!({key_field: key, "Value": value})).collect()
    };
    let field = |(name, value): (String, Value)| match (name.as_str(), value) {
        ("Attributes", Value::Object(map)) => ("Attribute".into(), entries(map, "Name")),
        ("MessageAttributes", Value::Object(map)) => {
            ("MessageAttribute".into(), entries(map, "Name"))
        }
        ("Tags", Value::Object(map)) => ("Tag".into(), entries(map, "Key")),
        ("Messages", list) => ("Message".into(), flattened(action, list)),
        ("QueueUrls" | "queueUrls", list) => ("QueueUrl".into(), list),
        ("Successful" | "Results", list) => (format!("{action}ResultEntry"), list),
        ("Failed", list) => ("BatchResultErrorEntry".into(), list),
        (_, value) => (name, value),
    };
    match value {
        Value::Array(items) => items.into_iter().map(|item| flattened(action, item)).collect(),
        Value::Object(fields) => Value::Object(fields.into_iter().map(field).collect()),
        value => value,
    }
}

/// The same for the other services, in which a list has members and a map has entries.
pub fn with_members(value: Value) -> Value {
    let field = |(name, value): (String, Value)| match (name.as_str(), value) {
        ("Attributes", Value::Object(map)) => {
            let entries = map.into_iter().map(|(key, value)| json!({"key": key, "value": value}));
            (name, json!({"entry": Value::from_iter(entries)}))
        }
        (_, value) => (name, with_members(value)),
    };
    match value {
        Value::Array(items) => {
            json!({"member": Value::from_iter(items.into_iter().map(with_members))})
        }
        Value::Object(fields) => Value::Object(fields.into_iter().map(field).collect()),
        value => value,
    }
}

pub fn document(service: Service, root: &str, content: &Value) -> String {
    let namespace = match service {
        Service::Sqs => "http://queue.amazonaws.com/doc/2012-11-05/",
        Service::Sns => "http://sns.amazonaws.com/doc/2010-03-31/",
        Service::Sts => "https://sts.amazonaws.com/doc/2011-06-15/",
    };
    let mut xml = format!(r#"<?xml version="1.0"?><{root} xmlns="{namespace}">"#);
    write_content(&mut xml, content);
    xml + "</" + root + ">"
}

/// XML 1.0 has no way to write some characters that a REST message may hold.
pub fn writable(text: &str) -> String {
    text.replace(|c| !is_sqs_char(c), "\u{FFFD}")
}

fn write_content(xml: &mut String, value: &Value) {
    match value {
        Value::Object(fields) => {
            // The metadata comes last, as it does from SQS.
            let (metadata, rest): (Vec<_>, Vec<_>) =
                fields.iter().partition(|(name, _)| *name == "ResponseMetadata");
            rest.into_iter()
                .chain(metadata)
                .for_each(|(name, value)| write_element(xml, name, value));
        }
        // A parser would read a bare carriage return as a line feed.
        Value::String(text) => {
            let lines: Vec<_> = writable(text)
                .split('\r')
                .map(|line| quick_xml::escape::escape(line).into_owned())
                .collect();
            xml.push_str(&lines.join("&#xD;"));
        }
        other => _ = write!(xml, "{other}"),
    }
}

fn write_element(xml: &mut String, name: &str, value: &Value) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| write_element(xml, name, item)),
        _ if value == "" || value.as_object().is_some_and(Map::is_empty) => {
            _ = write!(xml, "<{name}/>")
        }
        _ => {
            let _ = write!(xml, "<{name}>");
            write_content(xml, value);
            let _ = write!(xml, "</{name}>");
        }
    }
}
