//! How a key or a value names its schema: in five bytes before its data, or in a header.

use std::fmt;

use uuid::Uuid;

use crate::wire::batch::Record;
use crate::wire::varint::varint;

/// The first byte of a schema's id, and that of its GUID.
const ID_MAGIC: u8 = 0;
const GUID_MAGIC: u8 = 1;
/// The message indexes of a Protobuf schema's first message.
const FIRST_MESSAGE: &[u8] = &[0];

/// A record's key or its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Part {
    Key,
    Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum SchemaId {
    Number(i32),
    Guid(Uuid),
}

/// A key or a value that names a schema.
#[derive(Debug, PartialEq)]
pub(crate) struct Framed<'a> {
    pub id: SchemaId,
    /// Protobuf's message indexes, if the id came in a header. Otherwise they are at the start of `data`.
    pub header_indexes: Option<&'a [u8]>,
    pub data: &'a [u8],
}

impl Part {
    pub const BOTH: [Self; 2] = [Self::Key, Self::Value];

    pub fn name(self) -> &'static str {
        match self {
            Self::Key => "key",
            Self::Value => "value",
        }
    }

    /// The name of the header that may hold this part's schema id.
    pub fn header(self) -> &'static [u8] {
        match self {
            Self::Key => b"__key_schema_id",
            Self::Value => b"__value_schema_id",
        }
    }

    /// The subject under Confluent's default `TopicNameStrategy`.
    pub fn subject(self, topic: &str) -> String {
        format!("{topic}-{}", self.name())
    }

    pub fn of<'a>(self, record: &Record<'a>) -> Option<&'a [u8]> {
        match self {
            Self::Key => record.key,
            Self::Value => record.value,
        }
    }
}

impl<'a> Framed<'a> {
    /// Looks in the last header of the part's name, and then before the data, as Confluent's deserializers do.
    pub fn of(record: &Record<'a>, part: Part) -> Option<Self> {
        let header = record.headers().filter(|(name, _)| *name == part.header()).last();
        Self::parse(part.of(record)?, header.and_then(|(_, value)| value))
    }

    fn parse(bytes: &'a [u8], header: Option<&'a [u8]>) -> Option<Self> {
        if let Some((id, indexes)) = header.and_then(|header| split_id(header).or_else(|| split_guid(header))) {
            let indexes = if indexes.is_empty() { FIRST_MESSAGE } else { indexes };
            return Some(Self { id, header_indexes: Some(indexes), data: bytes });
        }
        split_id(bytes).map(|(id, data)| Self { id, header_indexes: None, data })
    }
}

impl SchemaId {
    /// Returns the bytes that stand for the id, followed by `rest`.
    pub(super) fn followed_by(self, rest: &[u8]) -> Vec<u8> {
        match self {
            Self::Number(id) => [&[ID_MAGIC][..], &id.to_be_bytes(), rest].concat(),
            Self::Guid(guid) => [&[GUID_MAGIC][..], guid.as_bytes(), rest].concat(),
        }
    }
}

impl fmt::Display for SchemaId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(id) => write!(formatter, "id {id}"),
            Self::Guid(guid) => write!(formatter, "GUID {guid}"),
        }
    }
}

/// Ids count from 1. So a small number in eight bytes, which starts with five zeros, names no schema.
fn split_id(bytes: &[u8]) -> Option<(SchemaId, &[u8])> {
    let (id, rest) = bytes.strip_prefix(&[ID_MAGIC])?.split_first_chunk()?;
    Some(i32::from_be_bytes(*id)).filter(|id| *id > 0).map(|id| (SchemaId::Number(id), rest))
}

fn split_guid(bytes: &[u8]) -> Option<(SchemaId, &[u8])> {
    let (guid, rest) = bytes.strip_prefix(&[GUID_MAGIC])?.split_first_chunk()?;
    Some((SchemaId::Guid(Uuid::from_bytes(*guid)), rest))
}

/// Splits an encoded Protobuf message into its message indexes and the rest.
pub(super) fn split_indexes(encoded: &[u8]) -> (&[u8], &[u8]) {
    let mut rest = encoded;
    for _ in 0..varint(&mut rest).unwrap_or(0) {
        varint(&mut rest);
    }
    encoded.split_at(encoded.len() - rest.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_comes_before_the_prefix_unless_it_is_malformed() {
        let guid = SchemaId::Guid(Uuid::from_u128(9));
        let prefixed = SchemaId::Number(7).followed_by(b"x");
        let header = guid.followed_by(&[2, 4]);

        let in_header = Framed { id: guid, header_indexes: Some(&[2, 4]), data: &prefixed };
        assert_eq!(Framed::parse(&prefixed, Some(&header)), Some(in_header));
        let in_prefix = Framed { id: SchemaId::Number(7), header_indexes: None, data: b"x" };
        assert_eq!(Framed::parse(&prefixed, Some(&header[..16])), Some(in_prefix));
    }

    #[test]
    fn text_short_data_and_small_numbers_name_no_schema() {
        for bytes in [&b"hello"[..], b"", &[0, 0, 0, 1], &5_i64.to_be_bytes(), &[0, 0xff, 0, 0, 1]] {
            assert_eq!(Framed::parse(bytes, None), None, "{bytes:?}");
        }
    }

    #[test]
    fn message_indexes_are_a_count_and_a_path() {
        assert_eq!(split_indexes(&[0, 8, 1]), (&[0][..], &[8, 1][..]));
        assert_eq!(split_indexes(&[4, 2, 0, 8]), (&[4, 2, 0][..], &[8][..]));
    }
}
