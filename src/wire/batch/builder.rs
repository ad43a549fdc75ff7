//! Building record batches: the broker's own, and recompressed or compacted copies of a client's. Kafka's counterpart
//! is `MemoryRecordsBuilder`.

use bytes::Bytes;

use super::record::put_header;
use super::{BatchHeader, Codec, HEADER_BYTES, NO_TIMESTAMP, Record};
use crate::wire::varint::put_varlong;
use crate::wire::{ProducerEpoch, ProducerId};

/// Builds an uncompressed batch of keys and values, for an internal topic or the metadata log. `records` must not be
/// empty.
pub(crate) fn build<'a>(
    records: impl IntoIterator<Item = (Option<&'a [u8]>, Option<&'a [u8]>)>,
    timestamp: i64,
    transaction: Option<(ProducerId, ProducerEpoch)>,
) -> Bytes {
    let mut header = BatchHeader::empty();
    if let Some((producer, epoch)) = transaction {
        header.set_producer(producer, epoch, 0);
        header.set_transactional();
    }
    let mut builder = BatchBuilder::from_header(&header, None);
    for (key, value) in records {
        builder.append(Record::new(0, timestamp, key, value));
    }
    builder.finish(Codec::None, None)
}

/// Builds a transaction marker: the control batch that commits or aborts a transaction on one partition.
pub(crate) fn build_marker(
    producer: ProducerId,
    epoch: ProducerEpoch,
    committed: bool,
    coordinator_epoch: i32,
    timestamp: i64,
) -> Bytes {
    let mut header = BatchHeader::empty();
    header.set_producer(producer, epoch, -1);
    header.set_transactional();
    header.set_control();
    let key = [0, 0, 0, committed.into()];
    let value = [&[0, 0][..], &coordinator_epoch.to_be_bytes()].concat();
    let mut builder = BatchBuilder::from_header(&header, None);
    builder.append(Record::new(0, timestamp, Some(&key), Some(&value)));
    builder.finish(Codec::None, None)
}

/// Builds a batch one record at a time, starting from an existing header.
pub(crate) struct BatchBuilder {
    header: BatchHeader,
    /// Space for the header, followed by the encoded records.
    bytes: Vec<u8>,
    count: i32,
    max_timestamp: i64,
    delete_horizon: Option<i64>,
}

impl BatchBuilder {
    /// Starts a batch with the offsets, leader epoch, producer and timestamp type of `header`.
    pub fn from_header(header: &BatchHeader, delete_horizon: Option<i64>) -> Self {
        Self { header: *header, bytes: vec![0; HEADER_BYTES], count: 0, max_timestamp: NO_TIMESTAMP, delete_horizon }
    }

    /// Appends a record, keeping its own offset.
    pub fn append_with_offset(&mut self, record: Record<'_>) {
        if self.count == 0 {
            match self.delete_horizon {
                Some(horizon) => self.header.set_delete_horizon(horizon),
                None => self.header.set_base_timestamp(record.timestamp),
            }
        }
        let repaired = headers_with_valid_names(&record);
        let record = Record { headers: repaired.as_deref().unwrap_or(record.headers), ..record };
        record.write(self.header.base_offset(), self.header.base_timestamp(), &mut self.bytes);
        self.max_timestamp = self.max_timestamp.max(record.timestamp);
        self.count += 1;
    }

    /// Appends a record at the next sequential offset, which becomes the batch's last offset.
    pub fn append(&mut self, mut record: Record<'_>) {
        record.offset = self.header.base_offset().wrapping_add(self.count.into());
        self.header.set_last_offset_delta(self.count);
        self.append_with_offset(record);
    }

    /// Compresses the records and returns the encoded batch. An empty batch keeps its offsets, sequence numbers and max
    /// timestamp, and is never compressed.
    pub fn finish(mut self, codec: Codec, level: Option<i32>) -> Bytes {
        let codec = if self.count == 0 { Codec::None } else { codec };
        if self.count == 0 {
            self.header.set_base_timestamp(NO_TIMESTAMP);
        } else {
            self.header.set_max_timestamp(self.max_timestamp);
        }
        if codec != Codec::None {
            self.bytes = codec.compress(&self.bytes[HEADER_BYTES..], level, vec![0; HEADER_BYTES]);
        }
        self.header.set_codec(codec);
        self.header.clear_unused_attributes();
        self.header.set_record_count(self.count);
        self.header.update_length_and_checksum(&self.bytes[HEADER_BYTES..]);
        self.bytes[..HEADER_BYTES].copy_from_slice(self.header.as_bytes());
        self.bytes.into()
    }
}

/// Kafka holds a header's name as text, so a rewrite puts in replacement characters where it is not UTF-8. Returns `None`
/// if the record's headers need no change.
fn headers_with_valid_names(record: &Record<'_>) -> Option<Vec<u8>> {
    record.headers().find(|(name, _)| str::from_utf8(name).is_err())?;
    let mut encoded = Vec::new();
    put_varlong(record.headers().count() as i64, &mut encoded);
    for (name, value) in record.headers() {
        put_header(String::from_utf8_lossy(name).as_bytes(), value, &mut encoded);
    }
    Some(encoded)
}
