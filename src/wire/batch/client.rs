//! Building a producer's batch, as a client or the writer of dead letters does.

use super::record::put_header;
use super::{BatchBuilder, BatchHeader, Record};
use crate::wire::varint::put_varlong;
use crate::wire::{ProducerEpoch, ProducerId};

impl BatchBuilder {
    /// Starts a producer's batch. An idempotent producer passes its id, its epoch and the batch's base sequence.
    pub fn for_producer(identity: Option<(ProducerId, ProducerEpoch, i32)>) -> Self {
        let mut header = BatchHeader::empty();
        if let Some((id, epoch, sequence)) = identity {
            header.set_producer(id, epoch, sequence);
        }
        Self::from_header(&header, None)
    }

    /// Encodes a new record, and appends it at the next sequential offset.
    pub fn append_new<'a>(
        &mut self,
        timestamp: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: impl ExactSizeIterator<Item = (&'a [u8], Option<&'a [u8]>)>,
    ) {
        let mut encoded = Vec::new();
        put_varlong(headers.len() as i64, &mut encoded);
        headers.for_each(|(name, value)| put_header(name, value, &mut encoded));
        self.append(Record { offset: 0, timestamp, key, value, headers: &encoded });
    }
}
