//! The records of the registry's topic, in the JSON that Confluent's registry reads and writes.
//!
//! Compaction compares the bytes of keys, so a key's fields are in Confluent's order.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::config::{Config, Mode};
use super::content::{Metadata, Reference, RuleSet, SchemaContent, null_as_default};
use super::schema::SchemaType;
use super::{TopicRecord, subject};

const TENANT: &str = "default";

/// One change of the state. A value of `None` is a tombstone, which removes what the key names.
#[derive(Debug, PartialEq)]
pub(super) enum RegistryRecord {
    Schema {
        subject: Arc<str>,
        version: i32,
        value: Option<VersionValue>,
    },
    /// Soft-deletes a subject's versions up to this one.
    DeleteSubject {
        subject: Arc<str>,
        up_to: Option<i32>,
    },
    /// Permanently deletes the soft-deleted versions in a scope.
    ClearSubject {
        scope: String,
    },
    Config {
        scope: String,
        config: Option<Box<Config>>,
    },
    Mode {
        scope: String,
        mode: Option<Mode>,
    },
    Context {
        context: String,
        exists: bool,
    },
}

#[derive(Debug, PartialEq)]
pub(super) struct VersionValue {
    pub id: i32,
    pub content: SchemaContent,
    pub deleted: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "keytype", rename_all = "SCREAMING_SNAKE_CASE")]
enum Key {
    Schema {
        subject: Arc<str>,
        version: i32,
        magic: u8,
    },
    DeleteSubject {
        subject: Arc<str>,
        magic: u8,
    },
    ClearSubject {
        subject: Option<String>,
        magic: u8,
    },
    Config {
        subject: Option<String>,
        magic: u8,
    },
    Mode {
        subject: Option<String>,
        magic: u8,
    },
    Context {
        tenant: String,
        context: String,
        magic: u8,
    },
    /// `NOOP`, or a kind that a later release of Confluent's registry has.
    #[serde(other)]
    Other,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SchemaValue {
    subject: Arc<str>,
    version: i32,
    id: i32,
    /// Absent for Avro.
    #[serde(skip_serializing_if = "Option::is_none")]
    schema_type: Option<SchemaType>,
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    references: Vec<Reference>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<Box<Metadata>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rule_set: Option<Box<RuleSet>>,
    schema: Arc<str>,
    #[serde(default)]
    deleted: bool,
}

/// The value of a key that has a subject: that subject again, and the fields of `T`.
#[derive(Serialize)]
struct WithSubject<'a, T> {
    #[serde(skip_serializing_if = "str::is_empty")]
    subject: &'a str,
    #[serde(flatten)]
    fields: T,
}

#[derive(Serialize, Deserialize)]
struct DeleteSubjectFields {
    version: i32,
}

#[derive(Serialize, Deserialize)]
struct ModeFields {
    mode: Mode,
}

#[derive(Serialize)]
struct ContextValue<'a> {
    tenant: &'a str,
    context: &'a str,
}

impl RegistryRecord {
    /// Returns `None` for a record that changes nothing.
    pub fn decode(record: &TopicRecord) -> serde_json::Result<Option<Self>> {
        let scope = |subject: Option<String>| subject::normalize(&subject.unwrap_or_default());
        Ok(Some(match serde_json::from_slice(&record.key)? {
            Key::Schema { subject, version, .. } => {
                Self::Schema { subject, version, value: decode_value(record)?.map(SchemaValue::into_version) }
            }
            Key::DeleteSubject { subject, .. } => {
                Self::DeleteSubject { subject, up_to: decode_value(record)?.map(|it: DeleteSubjectFields| it.version) }
            }
            Key::ClearSubject { subject, .. } if record.value.is_some() => Self::ClearSubject { scope: scope(subject) },
            Key::Config { subject, .. } => Self::Config { scope: scope(subject), config: decode_value(record)? },
            Key::Mode { subject, .. } => {
                Self::Mode { scope: scope(subject), mode: decode_value(record)?.map(|it: ModeFields| it.mode) }
            }
            Key::Context { context, .. } => Self::Context { context, exists: record.value.is_some() },
            Key::ClearSubject { .. } | Key::Other => return Ok(None),
        }))
    }

    pub fn encode(self) -> TopicRecord {
        let nullable = |scope: &str| Some(scope.to_owned()).filter(|scope| !scope.is_empty());
        match self {
            Self::Schema { subject, version, value } => {
                let value = value.map(|value| SchemaValue::new(subject.clone(), version, value));
                encode(Key::Schema { subject, version, magic: 1 }, value)
            }
            Self::DeleteSubject { subject, up_to } => encode(
                Key::DeleteSubject { subject: subject.clone(), magic: 0 },
                up_to.map(|version| WithSubject { subject: &subject, fields: DeleteSubjectFields { version } }),
            ),
            Self::ClearSubject { scope } => encode(
                Key::ClearSubject { subject: nullable(&scope), magic: 0 },
                Some(WithSubject { subject: &scope, fields: () }),
            ),
            Self::Config { scope, config } => encode(
                Key::Config { subject: nullable(&scope), magic: 0 },
                config.map(|fields| WithSubject { subject: &scope, fields }),
            ),
            Self::Mode { scope, mode } => encode(
                Key::Mode { subject: nullable(&scope), magic: 0 },
                mode.map(|mode| WithSubject { subject: &scope, fields: ModeFields { mode } }),
            ),
            Self::Context { context, exists } => encode(
                Key::Context { tenant: TENANT.to_owned(), context: context.clone(), magic: 0 },
                exists.then_some(ContextValue { tenant: TENANT, context: &context }),
            ),
        }
    }
}

impl SchemaValue {
    fn new(subject: Arc<str>, version: i32, VersionValue { id, content, deleted }: VersionValue) -> Self {
        let SchemaContent { schema_type, text, references, metadata, rule_set } = content;
        let schema_type = Some(schema_type).filter(|it| *it != SchemaType::Avro);
        Self { subject, version, id, schema_type, references, metadata, rule_set, schema: text, deleted }
    }

    fn into_version(self) -> VersionValue {
        let Self { id, schema_type, references, metadata, rule_set, schema, deleted, .. } = self;
        let schema_type = schema_type.unwrap_or(SchemaType::Avro);
        VersionValue {
            id,
            content: SchemaContent { schema_type, text: schema, references, metadata, rule_set },
            deleted,
        }
    }
}

fn decode_value<T: DeserializeOwned>(record: &TopicRecord) -> serde_json::Result<Option<T>> {
    record.value.as_deref().map(serde_json::from_slice).transpose()
}

fn encode(key: Key, value: Option<impl Serialize>) -> TopicRecord {
    const ALWAYS_JSON: &str = "a record has only strings as the keys of its maps";
    TopicRecord {
        key: serde_json::to_vec(&key).expect(ALWAYS_JSON),
        value: value.map(|value| serde_json::to_vec(&value).expect(ALWAYS_JSON)),
    }
}
