//! Records as data: keys and values that name a schema are converted to JSON, and JSON to such keys and values.
//!
//! This is the work of Confluent's serializers. It needs only a [`SchemaSource`], so the commands do it with a registry
//! that they reach over HTTP, and the HTTP API with the one in this process.

mod decoder;
mod encoder;
mod framing;
mod lookup;

use serde::{Deserialize, Serialize};

pub(crate) use self::decoder::{Decoded, DecodedRecord, Decoder};
pub(crate) use self::encoder::{EncodeError, Encoder};
pub(crate) use self::framing::{Framed, Part, SchemaId};
pub(crate) use self::lookup::{FoundSchema, LookupError, SchemaQuery, SchemaSource};
use super::schema::SchemaType;

/// The schema of a key or a value. To write, give at most one of `subject`, `id` and `guid`. With none, the subject is
/// `TOPIC-key` or `TOPIC-value`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a schema, as in {\"subject\":\"orders-value\"}")]
pub(crate) struct SchemaChoice {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// Of the subject. The default is its latest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<i32>,
    /// The record names its schema in a header, and not before its data.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "http", schemars(with = "Option<String>"))]
    pub guid: Option<uuid::Uuid>,
    /// AVRO, PROTOBUF or JSON. It has no effect on a write.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "http", schemars(with = "Option<String>"))]
    pub schema_type: Option<SchemaType>,
    /// The full name of a Protobuf message. The default is the schema's first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}
