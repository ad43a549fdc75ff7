//! Converts JSON to a key or a value of a schema.

use lru::LruCache;

use super::framing::split_indexes;
use super::lookup::{MAX_CACHED, SchemaCache};
use super::{FoundSchema, LookupError, Part, SchemaChoice, SchemaId, SchemaQuery, SchemaSource};
use crate::registry::schema::SchemaType;

/// A subject's latest version stays the one that the encoder found first.
pub(crate) struct Encoder {
    schemas: SchemaCache,
    /// The schema for each query and subject of a topic, with the id that its records get.
    chosen: LruCache<(SchemaQuery, String), FoundSchema>,
}

pub(crate) struct Encoded {
    pub bytes: Vec<u8>,
    /// The value of the header [`Part::header`], if the record names its schema by the GUID.
    pub header: Option<Vec<u8>>,
}

/// It prints with the name of the record's field that is at fault.
#[derive(Debug, thiserror::Error)]
pub(crate) enum EncodeError {
    #[error("{}_schema: {}", .0.name(), .1)]
    Schema(Part, String),
    #[error("{}: {}", .0.name(), .1)]
    Data(Part, String),
}

impl Encoder {
    pub fn new(source: impl SchemaSource + 'static) -> Self {
        Self { schemas: SchemaCache::new(source), chosen: LruCache::sparse(MAX_CACHED) }
    }

    pub fn encode(
        &mut self,
        topic: &str,
        part: Part,
        choice: &SchemaChoice,
        json: &[u8],
    ) -> Result<Encoded, EncodeError> {
        let found = query(choice, part.subject(topic)).and_then(|query| {
            self.chosen.try_get_or_insert_with_key((query, part.subject(topic)), |(query, topic_subject)| {
                choose(&mut self.schemas, query, topic_subject)
            })
        });
        let found = found.map_err(|error| EncodeError::Schema(part, error.to_string()))?;
        let is_protobuf = found.schema_type == SchemaType::Protobuf;
        if choice.message.is_some() && !is_protobuf {
            return Err(EncodeError::Schema(part, "only a Protobuf schema has a message to choose".to_owned()));
        }
        let json = str::from_utf8(json).map_err(|_| EncodeError::Data(part, "it is not JSON, nor UTF-8".to_owned()))?;
        let data = found.parsed.encode(json, choice.message.as_deref()).map_err(|mismatch| {
            EncodeError::Data(part, format!("it does not match the schema with the {}: {mismatch}", found.id))
        })?;
        if let SchemaId::Number(_) = found.id {
            return Ok(Encoded { bytes: found.id.followed_by(&data), header: None });
        }
        let (indexes, bare) = if is_protobuf { split_indexes(&data) } else { (&[][..], &data[..]) };
        Ok(Encoded { bytes: bare.to_vec(), header: Some(found.id.followed_by(indexes)) })
    }
}

/// Each context has its own ids, and a reader chooses the context by the topic's subject. Where the id would not lead it
/// to this schema, the result has the GUID in place of the id.
fn choose(schemas: &mut SchemaCache, query: &SchemaQuery, topic_subject: &str) -> Result<FoundSchema, LookupError> {
    let found = schemas.find(query.clone())?.clone();
    match schemas.find(SchemaQuery::of(found.id, topic_subject.to_owned())) {
        Ok(read) if read.guid == found.guid && read.text == found.text => Ok(found),
        Err(error @ LookupError::Unavailable(_)) => Err(error),
        Ok(_) | Err(LookupError::Unusable(_)) => match found.guid {
            Some(guid) => Ok(FoundSchema { id: SchemaId::Guid(guid), ..found }),
            None => Err(LookupError::Unusable(format!(
                "a reader of this topic would look for the {} in another context, and the registry gives no GUID: \
                 end the registry's URL with /contexts/NAME",
                found.id
            ))),
        },
    }
}

fn query(choice: &SchemaChoice, topic_subject: String) -> Result<SchemaQuery, LookupError> {
    match (&choice.subject, choice.version, choice.id, choice.guid) {
        (subject, version, None, None) => {
            Ok(SchemaQuery::Version { subject: subject.clone().unwrap_or(topic_subject), version })
        }
        (None, None, Some(id), None) => Ok(SchemaQuery::Id { id, subject: topic_subject }),
        (None, None, None, Some(guid)) => Ok(SchemaQuery::Guid(guid)),
        _ => Err(LookupError::Unusable("give only one of a subject with its version, an id and a guid".to_owned())),
    }
}
