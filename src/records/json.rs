//! Records as JSON: the JSON Lines that `ottla consume` writes and `ottla produce` reads, and the records of the HTTP
//! API.
//!
//! Bytes that are valid UTF-8 go in a field such as `value`, and other bytes go in `value_base64`, so no record is
//! ambiguous. Beside a `value_schema`, the value is data of that schema.

use std::sync::Arc;

use base64::display::Base64Display;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::IgnoredAny;
use serde::ser::{Error as _, SerializeMap, Serializer};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use crate::registry::records::{Decoded, DecodedRecord, EncodeError, Encoder, Part, SchemaChoice};
use crate::wire::TopicPartition;
use crate::wire::batch::Record;

/// A record to be produced. The producer chooses the topic, partition and timestamp where they are `None`.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct ProducerRecord {
    pub topic: Option<Arc<str>>,
    pub partition: Option<i32>,
    pub timestamp: Option<i64>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

/// The schemas that a record's key and value are still to be written as. A key or value that has one is JSON.
#[derive(Clone, Default)]
pub(crate) struct RecordSchemas {
    pub key: Option<SchemaChoice>,
    pub value: Option<SchemaChoice>,
}

/// A consumed record, in the form in which it is written as JSON.
#[derive(Serialize)]
pub(crate) struct RecordJson<'a> {
    topic: &'a str,
    partition: i32,
    offset: i64,
    timestamp: Option<i64>,
    #[serde(flatten)]
    content: Content<'a>,
    headers: HeadersJson<'a>,
}

/// Serializes a record's headers without collecting them, since there can be millions.
struct HeadersJson<'a>(Record<'a>);

/// Serializes bytes as Base64, without an intermediate string.
struct Base64<'a>(&'a [u8]);

/// The key and value of a record.
struct Content<'a>(Record<'a>, &'a DecodedRecord);

/// The key and value of a header.
struct KeyValue<'a>(&'a [u8], Option<&'a [u8]>);

impl<'a> RecordJson<'a> {
    pub fn new(partition: &'a TopicPartition, record: &Record<'a>, decoded: &'a DecodedRecord) -> Self {
        Self {
            topic: &partition.topic,
            partition: partition.partition,
            offset: record.offset,
            timestamp: Some(record.timestamp).filter(|time| *time >= 0),
            content: Content(*record, decoded),
            headers: HeadersJson(*record),
        }
    }
}

impl Serialize for HeadersJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.headers().map(|(name, value)| KeyValue(name, value)))
    }
}

impl Serialize for Base64<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&Base64Display::new(self.0, &BASE64_STANDARD))
    }
}

impl Serialize for KeyValue<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_map(Some(2))?;
        serialize_bytes(&mut fields, "key", Some(self.0))?;
        serialize_bytes(&mut fields, "value", self.1)?;
        fields.end()
    }
}

impl Serialize for Content<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_map(None)?;
        for part in Part::BOTH {
            let name = part.name();
            match self.1.part(part) {
                None => serialize_bytes(&mut fields, name, part.of(&self.0))?,
                Some(Decoded::Data { json, schema }) => {
                    fields.serialize_entry(name, serde_json::from_str::<&RawValue>(json).map_err(S::Error::custom)?)?;
                    fields.serialize_entry(&format!("{name}_schema"), schema)?;
                }
                // Always Base64, so that bytes which happen to be UTF-8 are not taken for a string of data.
                Some(Decoded::Failed(reason)) => {
                    fields.serialize_entry(&format!("{name}_base64"), &part.of(&self.0).map(Base64))?;
                    fields.serialize_entry(&format!("{name}_error"), reason)?;
                }
            }
        }
        fields.end()
    }
}

fn serialize_bytes<M: SerializeMap>(fields: &mut M, name: &str, bytes: Option<&[u8]>) -> Result<(), M::Error> {
    match bytes.map(str::from_utf8).transpose() {
        Ok(text) => fields.serialize_entry(name, &text),
        Err(_) => fields.serialize_entry(&format!("{name}_base64"), &bytes.map(Base64)),
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct InputLine<'a> {
    topic: Option<Arc<str>>,
    partition: Option<i32>,
    /// Accepted so that the output of `consume` is valid input, but ignored: the broker assigns offsets.
    #[serde(rename = "offset")]
    _offset: Option<i64>,
    timestamp: Option<i64>,
    #[serde(borrow)]
    key: Option<&'a RawValue>,
    key_base64: Option<String>,
    #[serde(borrow, default, deserialize_with = "null_as_some")]
    value: Option<&'a RawValue>,
    value_base64: Option<String>,
    key_schema: Option<SchemaChoice>,
    value_schema: Option<SchemaChoice>,
    /// These two are accepted and ignored, like the offset.
    #[serde(rename = "key_error")]
    _key_error: Option<IgnoredAny>,
    #[serde(rename = "value_error")]
    _value_error: Option<IgnoredAny>,
    #[serde(borrow)]
    headers: Option<Vec<InputHeader<'a>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a header, as in {\"key\":\"name\",\"value\":\"text\"}")]
struct InputHeader<'a> {
    #[serde(borrow)]
    key: Option<&'a RawValue>,
    key_base64: Option<String>,
    #[serde(borrow)]
    value: Option<&'a RawValue>,
    value_base64: Option<String>,
}

/// Deserializes an explicit `null` as `Some`, to distinguish a tombstone from a missing value.
fn null_as_some<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Option<&'a RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

impl ProducerRecord {
    /// Parses a record, and the schemas that it names or else `defaults`.
    pub fn from_json(line: &[u8], defaults: &RecordSchemas) -> Result<(Self, RecordSchemas), String> {
        if !line.trim_ascii_start().starts_with(b"{") {
            return Err("expected one JSON object on each line, as in {\"key\":\"a\",\"value\":\"b\"}".to_owned());
        }
        // Each line is parsed alone, so serde's own line number is always 1.
        let line: InputLine =
            serde_json::from_slice(line).map_err(|error| error.to_string().replace(" at line 1 ", " at "))?;
        if line.value.is_none() && line.value_base64.is_none() {
            return Err("there is no value: write \"value\":null for a tombstone".to_owned());
        } else if line.timestamp.is_some_and(i64::is_negative) {
            return Err("the timestamp is negative".to_owned());
        }
        let header = |it: InputHeader| {
            let name = field_bytes("key", it.key, it.key_base64, false)?.ok_or("a header has no key")?;
            Ok((name, field_bytes("value", it.value, it.value_base64, false)?))
        };
        let schemas = RecordSchemas {
            key: line.key_schema.or_else(|| defaults.key.clone()),
            value: line.value_schema.or_else(|| defaults.value.clone()),
        };
        let record = Self {
            topic: line.topic,
            partition: line.partition,
            timestamp: line.timestamp,
            key: field_bytes("key", line.key, line.key_base64, schemas.key.is_some())?,
            value: field_bytes("value", line.value, line.value_base64, schemas.value.is_some())?,
            headers: line.headers.into_iter().flatten().map(header).collect::<Result<_, String>>()?,
        };
        Ok((record, schemas))
    }

    /// Replaces the JSON of the key and the value by their schemas' encoding. A null stays null.
    pub fn encode(&mut self, topic: &str, schemas: &RecordSchemas, encoder: &mut Encoder) -> Result<(), EncodeError> {
        let parts = [(Part::Key, &mut self.key, &schemas.key), (Part::Value, &mut self.value, &schemas.value)];
        for (part, bytes, schema) in parts {
            let (Some(bytes), Some(schema)) = (bytes, schema) else { continue };
            let encoded = encoder.encode(topic, part, schema, bytes)?;
            *bytes = encoded.bytes;
            // A reader would believe an old header, such as that of a record which was consumed.
            self.headers.retain(|(name, _)| name != part.header());
            self.headers.extend(encoded.header.map(|id| (part.header().to_vec(), Some(id))));
        }
        Ok(())
    }

    /// An upper bound on the record's size in an uncompressed batch.
    pub fn size(&self) -> usize {
        const FRAMING: usize = 21;
        let size = |bytes: &Option<Vec<u8>>| 5 + bytes.as_ref().map_or(0, Vec::len);
        let headers: usize = self.headers.iter().map(|(name, value)| 5 + name.len() + size(value)).sum();
        FRAMING + size(&self.key) + size(&self.value) + headers
    }
}

impl RecordSchemas {
    pub fn is_empty(&self) -> bool {
        self.key.is_none() && self.value.is_none()
    }
}

/// Returns the bytes of a key or a value. A JSON value stands for its source text, except that a string without a
/// schema stands for its content.
fn field_bytes(
    field: &str,
    json: Option<&RawValue>,
    base64: Option<String>,
    has_schema: bool,
) -> Result<Option<Vec<u8>>, String> {
    match (json.map(RawValue::get), base64) {
        (Some(_), Some(_)) => Err(format!("there is both a {field} and a {field}_base64")),
        (None, Some(text)) => {
            BASE64_STANDARD.decode(text).map(Some).map_err(|error| format!("{field}_base64 is not Base64: {error}"))
        }
        (None | Some("null"), None) => Ok(None),
        (Some(json), None) if json.starts_with('"') && !has_schema => {
            let text: String = serde_json::from_str(json).map_err(|_| format!("the {field} is not valid Unicode"))?;
            Ok(Some(text.into_bytes()))
        }
        (Some(json), None) => Ok(Some(json.as_bytes().to_vec())),
    }
}
