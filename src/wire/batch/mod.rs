//! Record batches in message format 2: the unit that producers send, the log stores and fetches return.
//!
//! A [`RecordBatch`] is a view of borrowed bytes, so a batch can be validated and stored without being copied or
//! re-encoded. No declared length or count is trusted: memory grows only with bytes that are really there, and
//! decompression stops at a limit.

mod builder;
mod client;
mod codec;
mod decompress;
mod header;
pub(crate) mod legacy;
mod record;
#[cfg(any(test, fuzzing))]
pub(crate) mod testing;
#[cfg(test)]
mod tests;

use std::ops::Deref;

pub(crate) use builder::{BatchBuilder, build, build_marker};
pub(crate) use codec::Codec;
pub(crate) use header::{BatchHeader, HEADER_BYTES, MAGIC, NO_TIMESTAMP};
use record::RecordInput;
pub(crate) use record::{OwnedRecord, PartialRecord, Record};

/// The default limit on the decompressed size of one batch. Kafka has no limit other than its heap.
const MAX_EXPANDED_BYTES: usize = 256 * 1024 * 1024;

/// Why the records of a batch cannot be read.
#[derive(Debug, thiserror::Error)]
pub(crate) enum MalformedBatch {
    #[error("a record is missing, or its fields do not add up to its length")]
    InvalidRecord,
    #[error("a record's length is not a varint of at most five bytes")]
    OverlongLength,
    #[error("a compressed record has more than {0} bytes (max.decompressed.message.bytes)")]
    RecordTooLarge(usize),
    #[error("a message inside a compressed one is shorter than any valid message")]
    ShortMessage,
    #[error("there are bytes after the records that the batch declares")]
    TrailingBytes,
    #[error("the records cannot be decompressed: {0}")]
    Compression(#[from] std::io::Error),
    #[error("an lz4 frame ends inside a checksum")]
    TruncatedChecksum,
    #[error("the records expand to more than {0} bytes")]
    TooLarge(usize),
}

/// A complete record batch. It dereferences to its [`BatchHeader`].
#[derive(Clone, Copy)]
pub(crate) struct RecordBatch<'a> {
    header: BatchHeader,
    body: &'a [u8],
    max_expanded: usize,
    max_record_bytes: Option<usize>,
}

/// The content of a transaction marker.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct EndTransactionMarker {
    pub committed: bool,
    pub coordinator_epoch: i32,
}

/// Iterates over the batches in `bytes`, and stops at the first that is incomplete or has an invalid header.
pub(crate) fn complete_batches(mut bytes: &[u8]) -> impl Iterator<Item = RecordBatch<'_>> {
    std::iter::from_fn(move || {
        let batch = RecordBatch::parse(bytes)?;
        bytes = &bytes[batch.size()..];
        Some(batch)
    })
}

/// Whether `bytes` starts with an uncompressed batch of format 2.
pub(crate) fn is_uncompressed(bytes: &[u8]) -> bool {
    BatchHeader::parse(bytes).is_some_and(|header| header.codec() == Some(Codec::None))
}

impl<'a> RecordBatch<'a> {
    /// Parses the first batch in `bytes`. Returns `None` if it is incomplete or its header is invalid. The checksum is
    /// not verified.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let header = BatchHeader::parse(bytes)?;
        Some(Self::from_parts(header, bytes.get(HEADER_BYTES..header.size())?))
    }

    /// Makes a batch from a header and the body that it describes.
    pub fn from_parts(header: BatchHeader, body: &'a [u8]) -> Self {
        debug_assert_eq!(header.size(), HEADER_BYTES + body.len());
        Self { header, body, max_expanded: MAX_EXPANDED_BYTES, max_record_bytes: None }
    }

    /// Sets the limit on the decompressed size of the records.
    pub fn with_max_expanded_bytes(self, max_expanded: usize) -> Self {
        Self { max_expanded, ..self }
    }

    /// Sets the limit on the length that a compressed record declares. With a limit, a negative length is invalid too.
    pub fn with_max_record_bytes(self, max_record_bytes: Option<usize>) -> Self {
        Self { max_record_bytes, ..self }
    }

    /// The bytes after the header: the encoded records, which may be compressed.
    pub fn body(&self) -> &'a [u8] {
        self.body
    }

    pub fn has_valid_checksum(&self) -> bool {
        self.checksum_with(self.body) == self.checksum()
    }

    /// Calls `visit` with each record, and stops at its first error.
    pub fn try_visit_records(&self, mut visit: impl FnMut(Record<'_>) -> anyhow::Result<()>) -> anyhow::Result<()> {
        self.read_records(&mut visit)
    }

    /// Calls `visit` with each record. Fails unless the declared records fill the batch exactly. The length that a
    /// compressed record declares is not checked, since Kafka stores such a record with any length.
    pub fn visit_records(&self, mut visit: impl FnMut(Record<'_>)) -> Result<(), MalformedBatch> {
        self.read_records(|record| {
            visit(record);
            Ok(())
        })
    }

    /// Like [`Self::visit_records`], but each record must have the length that it declares, as in Kafka's
    /// `streamingIterator`.
    pub fn visit_records_checking_lengths(&self, mut visit: impl FnMut(Record<'_>)) -> Result<(), MalformedBatch> {
        match self.known_codec()? {
            Codec::None => self.visit_records(visit),
            codec => decompress::with_decompressed(codec, MAGIC, self.body, self.max_expanded, |input| {
                input.read_all(self, |input| {
                    input.read_record(self, |record| {
                        visit(record);
                        Ok(())
                    })
                })
            }),
        }
    }

    /// Like [`Self::visit_records`], but skips keys, values and headers, and so needs constant memory. It is Kafka's
    /// `skipKeyValueIterator`.
    pub fn visit_partial_records(&self, mut visit: impl FnMut(PartialRecord)) -> Result<(), MalformedBatch> {
        match self.known_codec()? {
            Codec::None => self.visit_records(|record| visit(record.to_partial())),
            codec => decompress::with_decompressed(codec, MAGIC, self.body, self.max_expanded, |input| {
                input.read_all(self, |input| input.read_partial_record(self).map(&mut visit))
            }),
        }
    }

    fn read_records<E: From<MalformedBatch>>(
        &self,
        mut visit: impl FnMut(Record<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        match self.known_codec()? {
            Codec::None => { self.body }.read_all(self, |input| input.read_record(self, &mut visit)),
            codec => decompress::with_decompressed(codec, MAGIC, self.body, self.max_expanded, |input| {
                input.read_all(self, |input| input.read_record_by_fields(self, &mut visit))
            }),
        }
    }

    fn known_codec(&self) -> Result<Codec, MalformedBatch> {
        Ok(self.codec().ok_or_else(|| std::io::Error::other("unknown codec"))?)
    }

    /// For a transaction marker, whether it commits. Returns `None` for any other batch.
    pub fn marker_commits(&self) -> Option<bool> {
        self.end_transaction_marker().map(|marker| marker.committed)
    }

    pub fn is_abort_marker(&self) -> bool {
        self.marker_commits() == Some(false)
    }

    /// Parses the batch as a transaction marker. Returns `None` for any other batch, and for a marker that compaction
    /// has emptied.
    pub fn end_transaction_marker(&self) -> Option<EndTransactionMarker> {
        if !self.is_control() {
            return None;
        }
        let mut marker = None;
        self.visit_records(|record| marker = EndTransactionMarker::parse(&record)).ok()?;
        marker
    }
}

impl Deref for RecordBatch<'_> {
    type Target = BatchHeader;

    fn deref(&self) -> &BatchHeader {
        &self.header
    }
}

impl EndTransactionMarker {
    /// The key is a version and the control record type, two bytes each. The value is a two-byte version and the
    /// coordinator epoch.
    fn parse(record: &Record<'_>) -> Option<Self> {
        let committed = match record.key?.get(2..4)? {
            [0, 0] => false,
            [0, 1] => true,
            _ => return None,
        };
        Some(Self { committed, coordinator_epoch: i32::from_be_bytes(*record.value?.get(2..)?.first_chunk()?) })
    }
}
