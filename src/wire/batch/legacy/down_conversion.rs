//! Converts stored batches to a message set, with the result of Kafka's `LazyDownConversionRecords`.
//!
//! Kafka converts while it sends, so it fixes the set's size beforehand: that of the stored bytes, or of the first
//! converted batch if that is larger. The messages are cut off at that size, or padded to it.

use twox_hash::XxHash32;

use super::{LOG_APPEND_TIME, LOG_OVERHEAD, write_message};
use crate::wire::batch::{Codec, HEADER_BYTES, MalformedBatch, NO_TIMESTAMP, Record, RecordBatch, complete_batches};
use crate::wire::{ErrorCode, KafkaError, Offset};

/// After the first batch, Kafka converts this many stored bytes at a time. It sends all of them or none.
const CHUNK_BYTES: usize = 128 * 1024;
/// The position of the header's checksum in an lz4 frame without optional fields.
const LZ4_HEADER_CHECKSUM: usize = 6;

/// Converts the complete batches in `stored` to the format `magic`. All of them together may expand to `max_expanded`
/// bytes. It fails only if the first batch cannot be converted. A later one ends the set.
pub(crate) fn down_convert(
    stored: &[u8],
    magic: u8,
    fetch_offset: Offset,
    max_expanded: usize,
) -> Result<Vec<u8>, KafkaError> {
    let mut converter = DownConverter { magic, fetch_offset, expansion_left: max_expanded, messages: Vec::new() };
    let mut size = 0;
    for batch in complete_batches(stored) {
        converter.append(&batch)?;
        if !converter.messages.is_empty() {
            size = converter.messages.len().max(stored.len());
            // Kafka goes on with the second batch, so it sends a batch twice if markers come before it.
            converter.fill_to(size, complete_batches(stored).skip(1));
            break;
        }
        size = LOG_OVERHEAD;
    }
    // The padding starts as a message that is too long for the response, which a consumer ignores.
    let mut messages = converter.messages;
    let length = (size.saturating_sub(messages.len()) + 1).max(HEADER_BYTES);
    messages.extend((-1_i64).to_be_bytes());
    messages.extend((length as u32).to_be_bytes());
    messages.resize(size, 0);
    Ok(messages)
}

struct DownConverter {
    magic: u8,
    fetch_offset: Offset,
    /// How many more bytes of messages may be compressed. It bounds both the memory and the work.
    expansion_left: usize,
    messages: Vec<u8>,
}

impl DownConverter {
    /// Appends batches until there are `size` bytes, or one cannot be converted.
    fn fill_to<'a>(&mut self, size: usize, batches: impl Iterator<Item = RecordBatch<'a>>) {
        let mut chunk_start = self.messages.len();
        let mut chunk_bytes = 0;
        for batch in batches {
            if chunk_bytes + batch.size() > CHUNK_BYTES {
                (chunk_start, chunk_bytes) = (self.messages.len(), 0);
            }
            chunk_bytes += batch.size();
            if chunk_start >= size || self.append(&batch).is_err() {
                self.messages.truncate(chunk_start);
                return;
            }
        }
    }

    /// Appends a batch's records. The old formats have no markers, so a consumer sees aborted records too.
    fn append(&mut self, batch: &RecordBatch<'_>) -> Result<(), KafkaError> {
        let describe =
            |problem: &dyn std::fmt::Display| format!("the batch at offset {}: {problem}", batch.base_offset());
        // The messages get new checksums, which would hide any damage.
        if !batch.has_valid_checksum() {
            return Err(KafkaError::new(ErrorCode::CorruptMessage, describe(&"it does not match its checksum")));
        }
        let attributes = if self.magic > 0 && batch.has_log_append_time() { LOG_APPEND_TIME } else { 0 };
        let appended = match batch.codec() {
            _ if batch.is_control() => Ok(()),
            Some(Codec::Zstd) | None => {
                return Err(KafkaError::new(ErrorCode::UnsupportedCompressionType, describe(&"zstd needs format 2")));
            }
            Some(Codec::None) => batch.visit_records(|record| {
                if record.offset >= self.fetch_offset {
                    write_message(self.magic, attributes, &record, &mut self.messages);
                }
            }),
            Some(codec) => self.append_wrapper(batch, codec, attributes),
        };
        appended.map_err(|cause| match cause {
            MalformedBatch::TooLarge(_) => KafkaError::new(
                ErrorCode::MessageTooLarge,
                describe(&format_args!("{cause} (ottla.max.expanded.batch.bytes)")),
            ),
            _ => KafkaError::new(ErrorCode::CorruptMessage, describe(&cause)),
        })
    }

    /// The wrapper has the last record's offset. In format 1 the inner offsets count from the first record's.
    fn append_wrapper(&mut self, batch: &RecordBatch<'_>, codec: Codec, attributes: u8) -> Result<(), MalformedBatch> {
        let limit = self.expansion_left;
        let mut wrapper = Record::new(0, NO_TIMESTAMP, None, None);
        let mut base_offset = (self.magic == 0).then_some(0);
        let mut plain = Vec::new();
        batch.with_max_expanded_bytes(limit).read_records(|record| {
            wrapper.offset = record.offset;
            wrapper.timestamp = wrapper.timestamp.max(record.timestamp);
            let offset = record.offset.wrapping_sub(*base_offset.get_or_insert(record.offset));
            write_message(self.magic, attributes, &Record { offset, ..record }, &mut plain);
            if plain.len() > limit { Err(MalformedBatch::TooLarge(limit)) } else { Ok(()) }
        })?;
        if plain.is_empty() {
            return Ok(());
        }
        self.expansion_left -= plain.len();
        let mut compressed = codec.compress(&plain, None, Vec::new());
        if codec == Codec::Lz4 && self.magic == 0 {
            // Clients of format 0 expect this checksum to cover the frame's magic number too (KIP-57).
            compressed[LZ4_HEADER_CHECKSUM] = (XxHash32::oneshot(0, &compressed[..LZ4_HEADER_CHECKSUM]) >> 8) as u8;
        }
        wrapper.value = Some(&compressed);
        write_message(self.magic, attributes | codec as u8, &wrapper, &mut self.messages);
        Ok(())
    }
}
