//! Converts JSON to a key or a value of a schema.

use super::framing::split_indexes;
use super::lookup::SchemaCache;
use super::{LookupError, Part, SchemaChoice, SchemaId, SchemaQuery, SchemaSource};
use crate::registry::schema::SchemaType;

/// A subject's latest version stays the one that the encoder found first.
pub(crate) struct Encoder {
    schemas: SchemaCache,
}

pub(crate) struct Encoded {
    pub bytes: Vec<u8>,
    /// The value of the header [`Part::header`], if the schema was chosen by its GUID.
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
        Self { schemas: SchemaCache::new(source) }
    }

    pub fn encode(
        &mut self,
        topic: &str,
        part: Part,
        choice: &SchemaChoice,
        json: &[u8],
    ) -> Result<Encoded, EncodeError> {
        let found = query(choice, part.subject(topic)).and_then(|query| self.schemas.find(query));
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
