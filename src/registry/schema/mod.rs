//! Schemas of the three formats: parsing, the text to store, compatibility, and records as JSON.
//!
//! Nothing here does I/O or uses the rest of the crate. Every operation is bounded in time, memory and stack by
//! [`limits`], whatever the schema or the record holds.

mod avro;
mod decimal;
mod document;
mod float;
mod json;
pub(crate) mod limits;
mod protobuf;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::avro::AvroSchema;
use self::json::JsonSchema;
use self::protobuf::ProtobufSchema;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum SchemaType {
    #[default]
    Avro,
    Protobuf,
    Json,
}

/// A resolved reference. A list of them is transitive, with each schema after those that it refers to.
#[derive(Clone, Debug)]
pub(crate) struct Import {
    pub(crate) name: String,
    pub(crate) text: Arc<str>,
}

/// Why a text is not a schema: the place, and then the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct InvalidSchema(String);

/// Why a record does not match its schema: the place, and then the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Mismatch(String);

/// The options of one check that a reader's schema can read a writer's data.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Comparison {
    /// True for a backward check and false for a forward one. It only decides which schema a message calls "new".
    pub(crate) reader_is_new: bool,
    /// The `LENIENT` compatibility policy, which only JSON Schema has.
    pub(crate) lenient: bool,
}

impl Comparison {
    /// What messages call the reader's schema and the writer's.
    fn ages(self) -> (&'static str, &'static str) {
        if self.reader_is_new { ("new", "old") } else { ("old", "new") }
    }
}

/// A valid schema, with all that it refers to.
pub(crate) struct ParsedSchema(Format);

enum Format {
    Avro(AvroSchema),
    Protobuf(Box<ProtobufSchema>),
    Json(JsonSchema),
}

/// Returns the `format` that `text` is in, or None if it is plain text.
pub(crate) fn format_of(schema_type: SchemaType, text: &str) -> Option<&'static str> {
    (schema_type == SchemaType::Protobuf && protobuf::is_descriptor(text)).then_some("serialized")
}

impl ParsedSchema {
    pub(crate) fn parse(schema_type: SchemaType, text: &str, imports: &[Import]) -> Result<Self, InvalidSchema> {
        let schema = Self::parse_text(schema_type, text, imports)?;
        if schema.canonical() != text {
            // The stored text is parsed again after a restart. It can be longer, and Avro's names can mean other types.
            Self::parse_text(schema_type, schema.canonical(), imports)
                .map_err(|invalid| InvalidSchema(format!("in the form that would be stored: {invalid}")))?;
        }
        Ok(schema)
    }

    fn parse_text(schema_type: SchemaType, text: &str, imports: &[Import]) -> Result<Self, InvalidSchema> {
        limits::check_size(text, imports)?;
        if text.starts_with('\u{feff}') {
            // Confluent's parsers refuse it too. An editor does not show it, so the message names it.
            let cause = "the text starts with a byte order mark (BOM, U+FEFF); save it as UTF-8 without one";
            return Err(InvalidSchema(format!("line 1, column 1: {cause}")));
        }
        Ok(Self(match schema_type {
            SchemaType::Avro => Format::Avro(AvroSchema::parse(text, imports)?),
            SchemaType::Protobuf => Format::Protobuf(ProtobufSchema::parse(text, imports)?.into()),
            SchemaType::Json => Format::Json(JsonSchema::parse(text, imports)?),
        }))
    }

    /// The text that Confluent's registry stores.
    pub(crate) fn canonical(&self) -> &str {
        match &self.0 {
            Format::Avro(schema) => schema.canonical(),
            Format::Protobuf(schema) => schema.canonical(),
            Format::Json(schema) => schema.canonical(),
        }
    }

    /// The text that Confluent's registry stores under `normalize`, which also checks Avro's defaults.
    pub(crate) fn normalized(&self) -> Result<String, InvalidSchema> {
        match &self.0 {
            Format::Avro(schema) => schema.normalized(),
            Format::Protobuf(schema) => schema.normalized(),
            Format::Json(schema) => schema.normalized(),
        }
    }

    /// The text for a request's `format` parameter. An unknown format gives the stored text.
    pub(crate) fn formatted(&self, format: &str) -> String {
        match &self.0 {
            Format::Avro(schema) if format.eq_ignore_ascii_case("resolved") => schema.resolved(),
            Format::Protobuf(schema) => schema.formatted(format),
            _ => self.canonical().to_owned(),
        }
    }

    /// Whether a look-up of one finds the other, although their stored texts may differ.
    pub(crate) fn same_as(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Format::Avro(this), Format::Avro(other)) => this.same_as(other),
            (Format::Protobuf(this), Format::Protobuf(other)) => this.same_as(other),
            (Format::Json(this), Format::Json(other)) => this.canonical() == other.canonical(),
            _ => false,
        }
    }

    /// Why this schema cannot read the data of `writer`, in Confluent's form of message. Empty if it can.
    pub(crate) fn incompatibilities(&self, writer: &Self, comparison: Comparison) -> Vec<String> {
        match (&self.0, &writer.0) {
            (Format::Avro(reader), Format::Avro(writer)) => reader.incompatibilities(writer, comparison),
            (Format::Protobuf(reader), Format::Protobuf(writer)) => reader.incompatibilities(writer, comparison),
            (Format::Json(reader), Format::Json(writer)) => reader.incompatibilities(writer, comparison),
            _ => vec!["Incompatible because of different schema type".into()],
        }
    }

    /// Converts the bytes after a record's schema id to JSON text. `indexes` are Protobuf's, if a header held them.
    pub(crate) fn decode(&self, data: &[u8], indexes: Option<&[u8]>) -> Result<String, Mismatch> {
        match &self.0 {
            Format::Avro(schema) => schema.decode(data),
            Format::Protobuf(schema) => schema.decode(data, indexes),
            Format::Json(schema) => schema.decode(data),
        }
    }

    /// The full name of the Protobuf message that a record's indexes select. Other formats have none.
    pub(crate) fn message_name(&self, data: &[u8], indexes: Option<&[u8]>) -> Option<String> {
        match &self.0 {
            Format::Protobuf(schema) => schema.message_name(data, indexes),
            _ => None,
        }
    }

    /// Converts JSON text to the bytes after a record's schema id. `message` names a Protobuf message.
    pub(crate) fn encode(&self, json: &str, message: Option<&str>) -> Result<Vec<u8>, Mismatch> {
        match &self.0 {
            Format::Avro(schema) => schema.encode(json),
            Format::Protobuf(schema) => schema.encode(json, message),
            Format::Json(schema) => schema.encode(json),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_is_refused_by_name() {
        for (schema_type, text) in
            [(SchemaType::Avro, "\"int\""), (SchemaType::Json, "{}"), (SchemaType::Protobuf, "message M {}")]
        {
            assert!(ParsedSchema::parse(schema_type, text, &[]).is_ok());
            let invalid = ParsedSchema::parse(schema_type, &format!("\u{feff}{text}"), &[]).err().unwrap();
            assert!(invalid.to_string().contains("starts with a byte order mark"), "{invalid}");
        }
    }
}
