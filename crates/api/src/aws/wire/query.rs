//! Turns the Query protocol's flat parameters into the shape that the JSON protocol sends.

use std::collections::BTreeMap;

use percent_encoding::percent_decode;
use serde_json::{Map, Value};

use crate::aws::{
    Service,
    fault::{AwsResult, Fault},
};

/// A full batch has about 3,000; the rest is room to count the entries of one that is too long.
const PARAMETERS: usize = 5000;
const NAME_SEGMENTS: usize = 8;

#[derive(Clone, Copy)]
enum Shape {
    /// `Name.1`, `Name.2`, …
    List,
    /// `Name.1.<key field>` with `Name.1.<value field>`, …
    Map(&'static str, &'static str),
}

/// A repeated parameter's name in the Query protocol, its name in JSON, and its shape.
type Repeated = (&'static str, &'static str, Shape);

const REPEATED_IN_SQS: &[Repeated] = &[
    ("Attribute", "Attributes", Shape::Map("Name", "Value")),
    ("MessageAttribute", "MessageAttributes", Shape::Map("Name", "Value")),
    ("MessageSystemAttribute", "MessageSystemAttributes", Shape::Map("Name", "Value")),
    ("Tag", "Tags", Shape::Map("Key", "Value")),
    ("AttributeName", "AttributeNames", Shape::List),
    ("MessageAttributeName", "MessageAttributeNames", Shape::List),
    ("MessageSystemAttributeName", "MessageSystemAttributeNames", Shape::List),
    ("TagKey", "TagKeys", Shape::List),
    ("AWSAccountId", "AWSAccountIds", Shape::List),
    ("ActionName", "Actions", Shape::List),
    ("SendMessageBatchRequestEntry", "Entries", Shape::List),
    ("DeleteMessageBatchRequestEntry", "Entries", Shape::List),
    ("ChangeMessageVisibilityBatchRequestEntry", "Entries", Shape::List),
];

/// Here a list's numbers come after `.member`, and a map's after `.entry`.
const REPEATED_IN_SNS: &[Repeated] = &[
    ("Attributes", "Attributes", Shape::Map("key", "value")),
    ("MessageAttributes", "MessageAttributes", Shape::Map("Name", "Value")),
    ("Tags", "Tags", Shape::List),
    ("TagKeys", "TagKeys", Shape::List),
    ("AWSAccountId", "AWSAccountIds", Shape::List),
    ("ActionName", "Actions", Shape::List),
    ("PublishBatchRequestEntries", "Entries", Shape::List),
];

/// SDKs write an empty list under its JSON name.
fn repeated(service: Service, name: &str) -> Option<(&'static str, Shape)> {
    let table = if service == Service::Sqs { REPEATED_IN_SQS } else { REPEATED_IN_SNS };
    let row = table.iter().find(|(query, json, _)| name == *query || name == *json);
    row.map(|(_, json, shape)| (*json, *shape))
}

/// Decodes to bytes. The usual decoders replace bad UTF-8, which would change a message silently.
pub fn form_pairs(form: &[u8]) -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> {
    let decode = |text: &[u8]| {
        let spaced: Vec<_> =
            text.iter().map(|byte| if *byte == b'+' { b' ' } else { *byte }).collect();
        percent_decode(&spaced).collect()
    };
    form.split(|byte| *byte == b'&').filter(|pair| !pair.is_empty()).map(move |pair| {
        let mut halves = pair.splitn(2, |byte| *byte == b'=');
        (decode(halves.next().unwrap_or_default()), decode(halves.next().unwrap_or_default()))
    })
}

/// Parameters, arranged by the dot-separated segments of their names.
#[derive(Default)]
struct Node {
    text: String,
    children: BTreeMap<String, Node>,
}

pub fn parse(
    service: Service,
    pairs: impl Iterator<Item = (Vec<u8>, Vec<u8>)>,
) -> AwsResult<Value> {
    let mut root = Node::default();
    for (count, (name, value)) in pairs.enumerate() {
        if count == PARAMETERS {
            return Err(Fault::invalid(format!("a request may have {PARAMETERS} parameters")));
        }
        let name = String::from_utf8_lossy(&name);
        let segments = name.splitn(NAME_SEGMENTS, '.');
        let node = segments
            .fold(&mut root, |node, segment| node.children.entry(segment.into()).or_default());
        node.text =
            String::from_utf8(value).map_err(|_| Fault::invalid(format!("{name} is not UTF-8")))?;
    }
    root.into_object(service).map(Value::Object)
}

impl Node {
    fn into_value(self, service: Service) -> AwsResult<Value> {
        if self.children.is_empty() {
            Ok(self.text.into())
        } else {
            self.into_object(service).map(Value::Object)
        }
    }

    fn into_object(self, service: Service) -> AwsResult<Map<String, Value>> {
        let field = |(name, node): (String, Node)| match repeated(service, &name) {
            None => Ok((name, node.into_value(service)?)),
            Some((plural, Shape::List)) => {
                let items = node.into_items().map(|item| item.into_value(service));
                Ok((plural.to_owned(), items.collect::<AwsResult<_>>()?))
            }
            Some((plural, Shape::Map(key_field, value_field))) => {
                let entries = node.into_items().map(|mut entry| {
                    let key = entry.children.remove(key_field);
                    let key =
                        key.ok_or_else(|| Fault::missing(&format!("{name}.N.{key_field}")))?;
                    Ok((
                        key.text,
                        entry
                            .children
                            .remove(value_field)
                            .unwrap_or_default()
                            .into_value(service)?,
                    ))
                });
                Ok((plural.to_owned(), Value::Object(entries.collect::<AwsResult<_>>()?)))
            }
        };
        self.children.into_iter().map(field).collect()
    }

    /// The numbered children in order. A lone item may go without its number.
    fn into_items(mut self) -> impl Iterator<Item = Self> {
        if let Some(inner) =
            self.children.remove("member").or_else(|| self.children.remove("entry"))
        {
            self = inner;
        }
        let mut items = Vec::new();
        for (name, child) in std::mem::take(&mut self.children) {
            match name.parse::<u32>() {
                Ok(number) => items.push((number, child)),
                Err(_) => _ = self.children.insert(name, child),
            }
        }
        if !self.text.is_empty() || !self.children.is_empty() {
            items.push((0, self));
        }
        items.sort_by_key(|(number, _)| *number);
        items.into_iter().map(|(_, item)| item)
    }
}

#[cfg(test)]
mod tests {
    use rand::{
        RngExt, SeedableRng,
        rngs::StdRng,
        seq::{IndexedRandom, SliceRandom},
    };
    use serde_json::json;

    use super::*;

    fn read(form: &str) -> AwsResult<Value> {
        parse(Service::Sqs, form_pairs(form.as_bytes()))
    }

    fn random_text(random: &mut StdRng) -> String {
        let pieces = ["a", "1", ".", "&", "=", "+", " ", "%", "%41", "\r\n", "주문", "🚚"];
        (0..random.random_range(1..6)).map(|_| *pieces.choose(random).unwrap()).collect()
    }

    #[test]
    fn a_batch_reads_the_same_as_its_json_in_any_order() {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..300 {
            let (mut pairs, mut entries) = (Vec::new(), Vec::new());
            for n in 1..=random.random_range(1..=12) {
                let (prefix, body) =
                    (format!("SendMessageBatchRequestEntry.{n}"), random_text(&mut random));
                let mut entry = json!({"MessageBody": body});
                pairs.push((format!("{prefix}.MessageBody"), body));
                for m in 1..=random.random_range(0..3) {
                    let (name, value) =
                        (format!("{m}{}", random_text(&mut random)), random_text(&mut random));
                    entry["MessageAttributes"][&name] = json!({"StringValue": value});
                    pairs.push((format!("{prefix}.MessageAttribute.{m}.Name"), name));
                    pairs.push((format!("{prefix}.MessageAttribute.{m}.Value.StringValue"), value));
                }
                entries.push(entry);
            }
            pairs.shuffle(&mut random);
            let form = serde_urlencoded::to_string(&pairs).unwrap();
            assert_eq!(read(&form).unwrap(), json!({"Entries": entries}));
        }
    }

    #[test]
    fn any_jumble_gives_an_object_or_the_senders_fault() {
        let pieces = [
            "Attribute",
            "Tag",
            "TagKey",
            "Name",
            "Value",
            ".",
            ".",
            "1",
            "99999999999",
            "=",
            "&",
            "%",
            "%ff",
        ];
        let mut random = StdRng::seed_from_u64(2);
        for _ in 0..5000 {
            let form: String = (0..30).map(|_| *pieces.choose(&mut random).unwrap()).collect();
            assert!(
                read(&form).map_or_else(|fault| fault.code.is_senders(), |tree| tree.is_object())
            );
        }
        assert!(read(&"a.".repeat(1_000_000)).is_ok());
        assert!(read(&"a=1&".repeat(PARAMETERS + 1)).is_err());
    }

    #[test]
    fn short_forms_are_understood() {
        assert_eq!(
            read("Attribute.Name=Policy&Attribute.Value=&AttributeName=All&TagKey=&Action=X")
                .unwrap(),
            json!({"Attributes": {"Policy": ""}, "AttributeNames": ["All"], "TagKeys": [], "Action": "X"})
        );
        assert!(read("MessageBody=%ff").is_err());
    }
}
