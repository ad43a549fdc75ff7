//! Message formats 0 and 1, which Produce 0 to 2 may carry and Fetch 0 to 3 returns. The log never holds them.
//!
//! A message set is a sequence of messages, each of which is one record. A compressed set is a single message, the
//! wrapper, whose value is a compressed message set. Format 1 adds a timestamp to format 0.

mod down_conversion;
#[cfg(test)]
mod tests;

use bytes::Buf;
use crc_fast::CrcAlgorithm;
pub(crate) use down_conversion::down_convert;

use super::decompress::with_decompressed;
use super::record::RecordInput;
use super::{Codec, MalformedBatch, NO_TIMESTAMP, PartialRecord, Record};
use crate::wire::Offset;

/// The bytes of the offset and the length, with which a message or a batch of any format starts.
pub(crate) const LOG_OVERHEAD: usize = 12;
/// The smallest valid length: that of an empty message in format 0.
pub(crate) const MIN_LENGTH: i32 = 14;

// The position of each field that all messages have. The checksum covers everything after it.
const LENGTH: usize = 8;
const CHECKSUM: usize = 12;
const MAGIC_BYTE: usize = 16;
const ATTRIBUTES: usize = 17;

// Bits of the attributes.
const CODEC: u8 = 0x07;
const LOG_APPEND_TIME: u8 = 0x08;

/// A view of one message, from its offset on. It is Kafka's `LegacyRecord`.
#[derive(Clone, Copy)]
pub(crate) struct LegacyMessage<'a>(&'a [u8]);

impl<'a> LegacyMessage<'a> {
    /// Takes all of `bytes` for one message. Returns `None` if they are too few.
    pub fn new(bytes: &'a [u8]) -> Option<Self> {
        (bytes.len() >= LOG_OVERHEAD + MIN_LENGTH as usize).then_some(Self(bytes))
    }

    pub fn offset(self) -> Offset {
        (&self.0[..LENGTH]).get_i64()
    }

    pub fn magic(self) -> u8 {
        self.0[MAGIC_BYTE]
    }

    pub fn has_valid_checksum(self) -> bool {
        (&self.0[CHECKSUM..]).get_u32() == checksum(&self.0[MAGIC_BYTE..])
    }

    /// The codec of the value, or `None` if its id is unknown.
    pub fn codec(self) -> Option<Codec> {
        Codec::from_id(self.0[ATTRIBUTES] & CODEC)
    }

    pub fn has_log_append_time(self) -> bool {
        self.magic() > 0 && self.0[ATTRIBUTES] & LOG_APPEND_TIME != 0
    }

    /// Returns `None` if the key or the value extends past the message. As in Kafka, any bytes may follow the value.
    pub fn to_record(self) -> Option<Record<'a>> {
        let (timestamp, mut fields) = self.split_timestamp()?;
        let mut nullable_bytes = || match usize::try_from(fields.try_get_i32().ok()?) {
            Ok(length) => fields.split_off(..length).map(Some),
            Err(_) => Some(None),
        };
        Some(Record::new(self.offset(), timestamp, nullable_bytes()?, nullable_bytes()?))
    }

    /// Reads only what validation needs, so the key's size is the declared one and the value's is left out.
    pub fn to_partial(self) -> Option<PartialRecord> {
        let (timestamp, mut fields) = self.split_timestamp()?;
        let key_size = usize::try_from(fields.try_get_i32().ok()?).ok();
        Some(PartialRecord { offset: self.offset(), timestamp, key_size, value_size: None })
    }

    /// Returns the timestamp, and the bytes from the key's length on.
    fn split_timestamp(self) -> Option<(i64, &'a [u8])> {
        let mut fields = &self.0[ATTRIBUTES + 1..];
        let timestamp = if self.magic() == 0 { NO_TIMESTAMP } else { fields.try_get_i64().ok()? };
        Some((timestamp, fields))
    }

    /// Calls `visit` with each message in this wrapper's value. Only one is in memory at a time. As in Kafka, a last
    /// message that is cut short is ignored.
    pub fn visit_inner_messages(
        self,
        max_expanded: usize,
        mut visit: impl FnMut(LegacyMessage<'_>),
    ) -> Result<(), MalformedBatch> {
        let codec = self.codec().filter(|codec| matches!(codec, Codec::Gzip | Codec::Snappy | Codec::Lz4));
        let (Some(codec), Some(compressed)) = (codec, self.to_record().and_then(|record| record.value)) else {
            return Err(MalformedBatch::InvalidRecord);
        };
        with_decompressed(codec, self.magic(), compressed, max_expanded, |input| {
            while let Some(mut length) = input.peek(LOG_OVERHEAD)?.get(LENGTH..LOG_OVERHEAD) {
                let length = length.get_i32();
                if length < MIN_LENGTH {
                    return Err(MalformedBatch::ShortMessage);
                }
                let size = LOG_OVERHEAD + length as usize;
                let Some(bytes) = input.peek(size)?.get(..size) else { break };
                visit(LegacyMessage(bytes));
                input.skip(size)?;
            }
            input.check_source()
        })
    }
}

/// Encodes a record as a message. Its headers are left out, and in format 0 its timestamp too.
fn write_message(magic: u8, attributes: u8, record: &Record<'_>, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend(record.offset.to_be_bytes());
    out.resize(start + MAGIC_BYTE, 0);
    out.extend([magic, attributes]);
    if magic > 0 {
        out.extend(record.timestamp.to_be_bytes());
    }
    for field in [record.key, record.value] {
        out.extend(field.map_or(-1, |bytes| bytes.len() as i32).to_be_bytes());
        out.extend_from_slice(field.unwrap_or_default());
    }
    let (header, checked) = out[start..].split_at_mut(MAGIC_BYTE);
    header[LENGTH..CHECKSUM].copy_from_slice(&((MAGIC_BYTE - CHECKSUM + checked.len()) as u32).to_be_bytes());
    header[CHECKSUM..].copy_from_slice(&checksum(checked).to_be_bytes());
}

/// Recomputes the checksum of the message that `bytes` holds.
#[cfg(any(test, fuzzing))]
pub(crate) fn repair_checksum(bytes: &mut [u8]) {
    if let Some((header, checked)) = bytes.split_at_mut_checked(MAGIC_BYTE) {
        header[CHECKSUM..].copy_from_slice(&checksum(checked).to_be_bytes());
    }
}

fn checksum(bytes: &[u8]) -> u32 {
    crc_fast::checksum(CrcAlgorithm::Crc32IsoHdlc, bytes) as u32
}
