//! Writing batches: the broker's own, and new versions of a client's.

use bytes::Bytes;

use super::{Codec, HEADER_BYTES, Header, NO_TIMESTAMP, Record};
use crate::wire::{ProducerEpoch, ProducerId};

/// An uncompressed batch of keys and values, for the broker's own topics. It needs at least one record.
pub(crate) fn build<'a>(
    records: impl IntoIterator<Item = (Option<&'a [u8]>, Option<&'a [u8]>)>,
    timestamp: i64,
    transaction: Option<(ProducerId, ProducerEpoch)>,
) -> Bytes {
    let mut header = Header::blank();
    if let Some((producer, epoch)) = transaction {
        header.set_producer(producer, epoch, 0);
        header.set_transactional(false);
    }
    let mut builder = Builder::like(&header, None);
    for (key, value) in records {
        builder.push_next(Record::new(0, timestamp, key, value));
    }
    builder.finish(Codec::None, None)
}

/// The control batch that ends a transaction on one partition.
pub(crate) fn marker(
    producer: ProducerId,
    epoch: ProducerEpoch,
    committed: bool,
    coordinator_epoch: i32,
    timestamp: i64,
) -> Bytes {
    let mut header = Header::blank();
    header.set_producer(producer, epoch, -1);
    header.set_transactional(true);
    let key = [0, 0, 0, committed.into()];
    let value = [&[0, 0][..], &coordinator_epoch.to_be_bytes()].concat();
    let mut builder = Builder::like(&header, None);
    builder.push_next(Record::new(0, timestamp, Some(&key), Some(&value)));
    builder.finish(Codec::None, None)
}

/// Collects records under a header that is taken from another batch.
pub(crate) struct Builder {
    header: Header,
    /// Room for the header, then the records.
    bytes: Vec<u8>,
    count: i32,
    max_timestamp: i64,
    delete_horizon: Option<i64>,
}

impl Builder {
    /// Starts a batch with the offsets, epoch, producer and timestamp type of `header`.
    pub fn like(header: &Header, delete_horizon: Option<i64>) -> Self {
        Self { header: *header, bytes: vec![0; HEADER_BYTES], count: 0, max_timestamp: NO_TIMESTAMP, delete_horizon }
    }

    /// Adds a record at the offset that it has.
    pub fn push(&mut self, record: Record<'_>) {
        if self.count == 0 {
            let base_timestamp = self.delete_horizon.unwrap_or(record.timestamp);
            self.header.set_base_timestamp(base_timestamp, self.delete_horizon.is_some());
        }
        record.write(self.header.base_offset(), self.header.base_timestamp(), &mut self.bytes);
        self.max_timestamp = self.max_timestamp.max(record.timestamp);
        self.count += 1;
    }

    /// Adds a record at the offset after the one before, where the batch now ends.
    pub fn push_next(&mut self, mut record: Record<'_>) {
        record.offset = self.header.base_offset().wrapping_add(self.count.into());
        self.header.set_last_offset_delta(self.count);
        self.push(record);
    }

    /// A batch left without records keeps its offsets, sequences and max timestamp, and is never compressed.
    pub fn finish(mut self, codec: Codec, level: Option<i32>) -> Bytes {
        let codec = if self.count == 0 { Codec::None } else { codec };
        if self.count == 0 {
            self.header.set_base_timestamp(NO_TIMESTAMP, false);
        } else {
            self.header.set_max_timestamp(self.max_timestamp, self.header.has_log_append_time());
        }
        if codec != Codec::None {
            self.bytes = codec.compress(&self.bytes[HEADER_BYTES..], level, vec![0; HEADER_BYTES]);
        }
        self.header.set_codec(codec);
        self.header.set_record_count(self.count);
        self.header.seal(&self.bytes[HEADER_BYTES..]);
        self.bytes[..HEADER_BYTES].copy_from_slice(self.header.as_bytes());
        self.bytes.into()
    }
}
