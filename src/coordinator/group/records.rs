//! What the records of `__consumer_offsets` have in common: the record types, and the start of each key and value.
//!
//! The formats are Kafka's. A key has the record type, the group id and then any fields of that type. A value starts
//! with its version. Records are written in the version that the chosen release writes, and read in every version.
//! Each type of group, and `offsets`, encodes and decodes its own records.

use anyhow::{Result, ensure};

use crate::wire::ErrorCode;
use crate::wire::schema::{Encoding, MAX_STRING_BYTES, SchemaReader, SchemaWriter};

pub(super) const LEGACY_OFFSET_COMMIT: i16 = 0;
pub(super) const OFFSET_COMMIT: i16 = 1;
pub(super) const GROUP_METADATA: i16 = 2;
pub(super) const CONSUMER_GROUP_METADATA: i16 = 3;
pub(super) const CONSUMER_GROUP_PARTITION_METADATA: i16 = 4;
pub(super) const CONSUMER_GROUP_MEMBER_METADATA: i16 = 5;
pub(super) const CONSUMER_GROUP_TARGET_ASSIGNMENT_METADATA: i16 = 6;
pub(super) const CONSUMER_GROUP_TARGET_ASSIGNMENT_MEMBER: i16 = 7;
pub(super) const CONSUMER_GROUP_CURRENT_MEMBER_ASSIGNMENT: i16 = 8;
pub(super) const SHARE_GROUP_MEMBER_METADATA: i16 = 10;
pub(super) const SHARE_GROUP_METADATA: i16 = 11;
pub(super) const SHARE_GROUP_TARGET_ASSIGNMENT_METADATA: i16 = 12;
pub(super) const SHARE_GROUP_TARGET_ASSIGNMENT_MEMBER: i16 = 13;
pub(super) const SHARE_GROUP_CURRENT_MEMBER_ASSIGNMENT: i16 = 14;
pub(super) const SHARE_GROUP_STATE_PARTITION_METADATA: i16 = 15;
pub(super) const CONSUMER_GROUP_REGULAR_EXPRESSION: i16 = 16;
pub(super) const STREAMS_GROUP_METADATA: i16 = 17;
pub(super) const STREAMS_GROUP_MEMBER_METADATA: i16 = 19;
pub(super) const STREAMS_GROUP_TARGET_ASSIGNMENT_METADATA: i16 = 20;
pub(super) const STREAMS_GROUP_TARGET_ASSIGNMENT_MEMBER: i16 = 21;
pub(super) const STREAMS_GROUP_CURRENT_MEMBER_ASSIGNMENT: i16 = 22;
pub(super) const STREAMS_GROUP_TOPOLOGY: i16 = 23;

/// A record being decoded. Its key has been read up to and including the group id.
pub(super) struct RecordReader<'a> {
    pub record_type: i16,
    pub key: SchemaReader<'a>,
    pub value: Option<&'a [u8]>,
}

impl RecordReader<'_> {
    /// Decodes the value with `read`, or returns None for a tombstone. `latest` must be both the latest version and the
    /// first flexible one, which is true of all these schemas.
    pub fn value<T>(
        &self,
        latest: i16,
        read: impl FnOnce(i16, &mut SchemaReader<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(value) = self.value else { return Ok(None) };
        let (version, reader) = SchemaReader::versioned(value)?;
        ensure!((0..=latest).contains(&version), "its value has the unknown version {version}");
        read(version, &mut reader.with_encoding(Encoding::for_version(version, latest))).map(Some)
    }
}

pub(super) fn key(record_type: i16, group_id: &str) -> SchemaWriter {
    let mut key = SchemaWriter::versioned(record_type, Encoding::NonFlexible);
    key.string(group_id);
    key
}

/// Converts a stored timestamp, in which -1 means none.
pub(super) fn optional_time(milliseconds: i64) -> Option<i64> {
    (milliseconds != -1).then_some(milliseconds)
}

/// Fails if a string is too long for a record. Kafka returns the same error when it fails to serialize the record.
pub(super) fn check_string_lengths<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<(), ErrorCode> {
    let fit = names.into_iter().all(|name| name.len() <= MAX_STRING_BYTES);
    fit.then_some(()).ok_or(ErrorCode::UnknownServerError)
}
