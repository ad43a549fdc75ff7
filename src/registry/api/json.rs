//! The JSON of requests and responses. A response has no empty or null field, which old Java clients would refuse.

use std::io::{self, Write};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Reply;
use super::bodies::MAX_RESPONSE_BYTES;
use super::query::Query;
use crate::registry::content::{Metadata, Reference, RuleSet, null_as_default};
use crate::registry::registration::SchemaRequest;
use crate::registry::schema::SchemaType;
use crate::registry::{Registry, RegistryError, Schema, SchemaContent, SubjectVersion, VersionSpec, config};

/// A schema in a request.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SchemaBody {
    schema: Option<Arc<str>>,
    schema_type: Option<String>,
    #[serde(deserialize_with = "null_as_default")]
    references: Vec<ReferenceBody>,
    metadata: Option<Box<Metadata>>,
    rule_set: Option<Box<RuleSet>>,
    id: Option<i32>,
    version: Option<i32>,
}

#[derive(Deserialize)]
struct ReferenceBody {
    name: Option<String>,
    subject: Option<String>,
    version: Option<i32>,
}

/// A schema in a response. Each route fills in some of the optional fields.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SchemaJson<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<i32>,
    guid: Uuid,
    schema_type: SchemaType,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    references: &'a [Reference],
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<&'a Metadata>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rule_set: Option<&'a RuleSet>,
    pub schema: Arc<str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_id: Option<i32>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    deleted: bool,
}

/// Collects a response, and fails once that is too large.
struct BoundedBuffer(Vec<u8>);

impl<'a> SchemaJson<'a> {
    /// Describes a schema by its content alone, with its text in `format`.
    pub fn of_schema(registry: &Registry, schema: &'a Schema, format: Option<&str>) -> Result<Self, RegistryError> {
        let SchemaContent { schema_type, text, references, metadata, rule_set } = &schema.content;
        let formatted = format.map(|format| registry.parse(schema).map(|parsed| parsed.formatted(format)));
        Ok(Self {
            subject: None,
            version: None,
            id: None,
            guid: schema.guid,
            schema_type: *schema_type,
            references,
            metadata: metadata.as_deref(),
            rule_set: rule_set.as_deref(),
            schema: formatted.transpose()?.map_or_else(|| text.clone(), Arc::from),
            max_id: None,
            deleted: false,
        })
    }

    pub fn of_version(
        registry: &Registry,
        found: &'a SubjectVersion,
        format: Option<&str>,
    ) -> Result<Self, RegistryError> {
        let SubjectVersion { subject, version, deleted, schema } = found;
        let content = Self::of_schema(registry, schema, format)?;
        Ok(Self { subject: Some(subject), version: Some(*version), id: Some(schema.id), deleted: *deleted, ..content })
    }
}

pub(super) fn schema_request(body: &[u8], query: &Query) -> Result<SchemaRequest, RegistryError> {
    let SchemaBody { schema, schema_type, references, metadata, rule_set, id, version } = decode(body)?;
    let schema_type = match schema_type.as_deref() {
        None | Some("") => SchemaType::Avro,
        Some(name) => config::from_name(name).filter(|_| !name.contains(char::is_lowercase)).ok_or_else(|| {
            RegistryError::new(RegistryError::INVALID_SCHEMA, format!("Invalid schema type {}", shorten(name)))
        })?,
    };
    let references = references.into_iter().map(|reference| match reference {
        ReferenceBody { name: Some(name), subject: Some(subject), version: Some(version) } => {
            Ok(Reference { name, subject, version })
        }
        _ => Err(RegistryError::invalid_schema("Invalid reference: each needs a name, a subject and a version")),
    });
    let references = references.collect::<Result<_, _>>()?;
    Ok(SchemaRequest {
        content: SchemaContent { schema_type, text: schema.unwrap_or_default(), references, metadata, rule_set },
        id: id.filter(|id| *id >= 0),
        version: match version {
            None | Some(0) => None,
            Some(..0) => Some(VersionSpec::Latest),
            Some(number) => Some(VersionSpec::Number(number)),
        },
        normalize: query.flag("normalize"),
    })
}

/// Reads a body that must be a JSON object. Unknown fields are ignored.
pub(super) fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, RegistryError> {
    match body.trim_ascii() {
        b"" | b"null" => Err(RegistryError::new(422, "The request needs a body")),
        [b'{', ..] => serde_json::from_slice(body).map_err(malformed),
        _ => Err(RegistryError::new(400, "The request's body must be a JSON object")),
    }
}

pub(super) fn malformed(error: serde_json::Error) -> RegistryError {
    RegistryError::new(400, format!("The request's body is malformed: {}", shorten(&error.to_string())))
}

/// Shortens text that may quote a whole request.
fn shorten(text: &str) -> &str {
    &text[..text.floor_char_boundary(500)]
}

pub(super) fn reply(value: impl Serialize) -> Reply {
    let mut buffer = BoundedBuffer(Vec::new());
    serde_json::to_writer(&mut buffer, &value).map_err(|_| {
        RegistryError::new(422, format!("The response would exceed {MAX_RESPONSE_BYTES} bytes: set a lower limit"))
    })?;
    Ok(Some(buffer.0))
}

impl Write for BoundedBuffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_RESPONSE_BYTES {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
