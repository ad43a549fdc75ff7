//! Finds the batches in a range of a segment file from their headers, so that the records need not be read.

use std::collections::BTreeSet;
use std::io;
use std::ops::RangeInclusive;

use super::share_partition::LogBatch;
use crate::host::FileRange;
use crate::replica::ReadLimit;
use crate::wire::batch::{BatchHeader, HEADER_BYTES};
use crate::wire::{Offset, ProducerId};

/// After a batch below this size, one read of [`READ_AHEAD_BYTES`] is cheaper than one for each header.
const SMALL_BATCH_BYTES: usize = 1024;
const READ_AHEAD_BYTES: usize = 16 * 1024;

pub(super) struct LogBatches {
    pub batches: Vec<LogBatch>,
    /// Where each batch starts in `range`, and where the last ends.
    positions: Vec<usize>,
    range: FileRange,
    /// Whether `range` has only one complete batch.
    is_single: bool,
}

impl LogBatches {
    /// Reads the headers of complete batches, up to the offset that `last_needed` gives for the first base offset.
    /// `aborted` has the producer and the first offset of each aborted transaction.
    pub fn read(
        range: FileRange,
        limit: ReadLimit,
        aborted: Vec<(ProducerId, Offset)>,
        last_needed: impl Fn(Offset) -> Offset,
    ) -> io::Result<Self> {
        let mut aborted = BTreeSet::from_iter(aborted);
        let mut headers = HeaderReader { range: &range, position: 0, buffer: Vec::new(), start: 0, read_ahead: 0 };
        let (mut batches, mut positions) = (Vec::<LogBatch>::new(), vec![0]);
        let mut last_offset = None;
        while let Some(header) = headers.next()? {
            let began = |id| aborted.range((id, 0)..=(id, header.last_offset())).next().copied();
            let transaction = header.transactional_producer_id().and_then(began);
            if let Some(ended) = transaction.filter(|_| header.is_control()) {
                aborted.remove(&ended);
            }
            let is_aborted = transaction.is_some() && !header.is_control();
            let base_offset = header.base_offset();
            batches.push(LogBatch { base_offset, last_offset: header.last_offset(), is_aborted });
            positions.push(headers.position);
            if header.last_offset() >= *last_offset.get_or_insert_with(|| last_needed(base_offset)) {
                break;
            }
        }
        if batches.is_empty() {
            return Err(damaged(range.position));
        }
        let is_single = batches.len() == 1 && range.len >= limit.max_bytes && headers.next()?.is_none();
        Ok(Self { batches, positions, range, is_single })
    }

    /// Returns the batches that have `offsets`. Like Kafka, it does not cut off an incomplete batch after a single one.
    pub fn slice(self, offsets: RangeInclusive<Offset>) -> FileRange {
        if self.is_single {
            return self.range;
        }
        let count_up_to = |offset: &Offset| self.batches.partition_point(|batch| batch.base_offset <= *offset).max(1);
        let (start, end) =
            (self.positions[count_up_to(offsets.start()) - 1], self.positions[count_up_to(offsets.end())]);
        FileRange { position: self.range.position + start as u64, len: end - start, ..self.range }
    }
}

struct HeaderReader<'a> {
    range: &'a FileRange,
    /// Where the next batch starts in the range.
    position: usize,
    buffer: Vec<u8>,
    /// Where the buffer starts in the range.
    start: usize,
    read_ahead: usize,
}

impl HeaderReader<'_> {
    /// Returns None at the end of the range, or at a batch that the range cuts short.
    fn next(&mut self) -> io::Result<Option<BatchHeader>> {
        let left = self.range.len - self.position;
        let file_position = self.range.position + self.position as u64;
        if left < HEADER_BYTES {
            return Ok(None);
        }
        if self.position + HEADER_BYTES > self.start + self.buffer.len() {
            self.start = self.position;
            self.buffer.resize(self.read_ahead.clamp(HEADER_BYTES, left), 0);
            self.range.file.read_exact_at(&mut self.buffer, file_position)?;
        }
        let header = BatchHeader::parse(&self.buffer[self.position - self.start..]);
        let header = header.filter(|it| (0..=it.last_offset()).contains(&it.base_offset()));
        let header = header.ok_or_else(|| damaged(file_position))?;
        if header.size() > left {
            return Ok(None);
        }
        self.position += header.size();
        self.read_ahead = if header.size() < SMALL_BATCH_BYTES { READ_AHEAD_BYTES } else { 0 };
        Ok(Some(header))
    }
}

fn damaged(position: u64) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the batch at byte {position} is damaged"))
}
