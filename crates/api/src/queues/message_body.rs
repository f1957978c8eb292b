//! A message's body as a request gives it.

use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{
        ArrayBuilder, ObjectBuilder, OneOfBuilder, RefOr, Schema, Type,
        schema::{AdditionalProperties, SchemaType},
    },
};

use crate::http::HALF_A_CHARACTER;

pub struct MessageBody(pub String);

impl<'de> Deserialize<'de> for MessageBody {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let json = <&RawValue>::deserialize(input)?.get();
        match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(text) if !text.contains('\\') => Ok(Self(text.to_owned())),
            Some(_) => serde_json::from_str(json)
                .map(Self)
                .map_err(|_| de::Error::custom(HALF_A_CHARACTER)),
            None if json.starts_with(['{', '[']) => Ok(Self(json.to_owned())),
            None => Err(de::Error::custom("must be a string, an object or an array")),
        }
    }
}

impl ToSchema for MessageBody {}

impl PartialSchema for MessageBody {
    fn schema() -> RefOr<Schema> {
        let any_fields = Some(AdditionalProperties::FreeForm(true));
        OneOfBuilder::new()
            .description(Some(
                "Any text, up to 1 MiB with the attributes. It comes back byte for byte. An object or \
                 an array is taken as its JSON text, and comes back as a string.",
            ))
            .item(ObjectBuilder::new().schema_type(Type::String).min_length(Some(1)))
            .item(ObjectBuilder::new().schema_type(Type::Object).additional_properties(any_fields))
            .item(ArrayBuilder::new().items(ObjectBuilder::new().schema_type(SchemaType::AnyValue)))
            .into()
    }
}
