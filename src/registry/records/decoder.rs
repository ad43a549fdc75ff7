//! Converts the keys and values that name a schema to JSON.

use std::time::{Duration, Instant};

use super::lookup::SchemaCache;
use super::{Framed, LookupError, Part, SchemaChoice, SchemaId, SchemaQuery, SchemaSource};
use crate::wire::batch::Record;

/// How long the records of one page may take to decode. A schema's limits bound only the work for each record.
const PAGE_TIME: Duration = Duration::from_secs(2);

pub(crate) struct Decoder {
    schemas: SchemaCache,
    time_spent: Duration,
}

/// A record's key and value as data. Each is `None` if it names no schema.
#[derive(Default)]
pub(crate) struct DecodedRecord {
    key: Option<Box<Decoded>>,
    value: Option<Box<Decoded>>,
}

pub(crate) enum Decoded {
    /// The JSON is on one line.
    Data { json: String, schema: SchemaChoice },
    /// Why the bytes cannot be shown as data.
    Failed(String),
}

impl Decoder {
    pub fn new(source: impl SchemaSource + 'static) -> Self {
        Self { schemas: SchemaCache::new(source), time_spent: Duration::ZERO }
    }

    /// Fails only if the registry is unavailable.
    pub fn decode(&mut self, topic: &str, record: &Record<'_>) -> Result<DecodedRecord, LookupError> {
        self.decode_only(topic, record, |_| true)
    }

    /// Treats a part that is not wanted as one that names no schema.
    pub fn decode_only(
        &mut self,
        topic: &str,
        record: &Record<'_>,
        is_wanted: impl Fn(Part) -> bool,
    ) -> Result<DecodedRecord, LookupError> {
        let mut decode = |part| match is_wanted(part) {
            true => self.decode_part(topic, record, part).map(|decoded| decoded.map(Box::new)),
            false => Ok(None),
        };
        Ok(DecodedRecord { key: decode(Part::Key)?, value: decode(Part::Value)? })
    }

    pub fn decode_part(&mut self, topic: &str, record: &Record, part: Part) -> Result<Option<Decoded>, LookupError> {
        let Some(framed) = Framed::of(record, part) else { return Ok(None) };
        let began = Instant::now();
        let decoded = self.decode_framed(&framed, part.subject(topic));
        self.time_spent += began.elapsed();
        match decoded {
            Err(LookupError::Unusable(reason)) => Ok(Some(Decoded::Failed(reason))),
            decoded => decoded.map(Some),
        }
    }

    /// Returns true once a page should end, and leave further records to the next.
    pub fn has_used_page_time(&self) -> bool {
        self.time_spent >= PAGE_TIME
    }

    fn decode_framed(&mut self, framed: &Framed<'_>, subject: String) -> Result<Decoded, LookupError> {
        let Framed { id, header_indexes, data } = *framed;
        let found = self.schemas.find(SchemaQuery::of(id, subject))?;
        let json = match found.parsed.decode(data, header_indexes) {
            Ok(json) => json,
            Err(mismatch) => {
                return Ok(Decoded::Failed(format!("it does not match the schema with the {id}: {mismatch}")));
            }
        };
        // Written back, a null would delete the key's records from a compacted topic.
        if json.trim_ascii() == "null" {
            return Ok(Decoded::Failed(format!(
                "it is a null of the schema with the {id}, which as JSON would look like a tombstone or a missing key"
            )));
        }
        let mut schema = SchemaChoice {
            schema_type: Some(found.schema_type),
            message: found.parsed.message_name(data, header_indexes),
            ..SchemaChoice::default()
        };
        match id {
            SchemaId::Number(id) => schema.id = Some(id),
            SchemaId::Guid(guid) => schema.guid = Some(guid),
        }
        // In JSON a line break can only be white space between tokens.
        let json = if json.contains(['\n', '\r']) { json.replace(['\n', '\r'], "") } else { json };
        Ok(Decoded::Data { json, schema })
    }
}

impl DecodedRecord {
    pub fn part(&self, part: Part) -> Option<&Decoded> {
        match part {
            Part::Key => self.key.as_deref(),
            Part::Value => self.value.as_deref(),
        }
    }

    pub fn json(&self, part: Part) -> Option<&str> {
        match self.part(part)? {
            Decoded::Data { json, .. } => Some(json),
            Decoded::Failed(_) => None,
        }
    }

    /// The bytes of text that it holds.
    pub fn size(&self) -> usize {
        let size = |decoded: &Decoded| match decoded {
            Decoded::Data { json, schema } => json.len() + schema.message.as_ref().map_or(0, String::len),
            Decoded::Failed(reason) => reason.len(),
        };
        Part::BOTH.into_iter().filter_map(|part| self.part(part)).map(size).sum()
    }
}
