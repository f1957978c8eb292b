//! Message attributes as SQS and SNS write them, and the digests that SDKs check.

use std::collections::BTreeMap;

use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};
use usher_domain::{
    limits::MESSAGE_ATTRIBUTES,
    queues::{AttributeValue, MessageAttributes},
};

use crate::aws::fault::{AwsResult, Fault};

pub type WireAttributes = BTreeMap<String, WireValue>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct WireValue {
    #[serde(default)]
    pub data_type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    string_value: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    binary_value: Option<String>,
}

pub fn from_wire(wire: Option<WireAttributes>) -> AwsResult<MessageAttributes> {
    from_wire_up_to(MESSAGE_ATTRIBUTES, wire)
}

pub fn from_wire_up_to(most: usize, wire: Option<WireAttributes>) -> AwsResult<MessageAttributes> {
    let mut attributes = MessageAttributes::default();
    for (name, WireValue { data_type, string_value, binary_value }) in wire.unwrap_or_default() {
        let mut attribute = AttributeValue { data_type, value: String::new() };
        let (value, other) = if attribute.is_binary() {
            (binary_value, string_value)
        } else {
            (string_value, binary_value)
        };
        if other.is_some_and(|other| !other.is_empty()) {
            return Err(Fault::invalid(format!(
                "attribute '{name}': its value is not of its DataType"
            )));
        }
        attribute.value = value.unwrap_or_default();
        attributes.insert_up_to(most, name, attribute)?;
    }
    Ok(attributes)
}

pub fn to_wire(attributes: &MessageAttributes) -> WireAttributes {
    let wire_value = |attribute: &AttributeValue| WireValue {
        data_type: attribute.data_type.clone(),
        string_value: (!attribute.is_binary()).then(|| attribute.value.clone()),
        binary_value: attribute.is_binary().then(|| attribute.value.clone()),
    };
    attributes.iter().map(|(name, attribute)| (name.clone(), wire_value(attribute))).collect()
}

/// Whether any of a receive's filters asks for the attribute. `Hel.*` asks for `Hello`.
pub fn is_wanted(filters: &[String], name: &str) -> bool {
    filters.iter().any(|filter| match filter.as_str() {
        "All" | "*" => true,
        filter => {
            filter == name || filter.strip_suffix(".*").is_some_and(|start| name.starts_with(start))
        }
    })
}

pub fn body_digest(body: &str) -> String {
    hex::encode(Md5::digest(body))
}

pub fn digest(attributes: &MessageAttributes) -> Option<String> {
    let sized = |md5: Md5, bytes: &[u8]| {
        md5.chain_update((bytes.len() as u32).to_be_bytes()).chain_update(bytes)
    };
    let md5 = attributes.iter().fold(Md5::new(), |md5, (name, attribute)| {
        let md5 = sized(sized(md5, name.as_bytes()), attribute.data_type.as_bytes());
        sized(md5.chain_update([if attribute.is_binary() { 2 } else { 1 }]), &attribute.bytes())
    });
    (!attributes.is_empty()).then(|| hex::encode(md5.finalize()))
}
