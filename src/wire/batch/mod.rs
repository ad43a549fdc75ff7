//! Record batches in message format 2, the unit that clients send, the log stores and fetches return.
//!
//! A [`Batch`] is a view of bytes that someone else owns. Nothing here trusts a length or a count:
//! memory grows only with bytes that exist, and decompression stops at a bound.

mod builder;
#[cfg(feature = "http")]
mod client;
mod codec;
mod header;
mod inflate;
mod record;
#[cfg(any(test, fuzzing))]
pub(crate) mod testing;
#[cfg(test)]
mod tests;

use std::ops::Deref;

pub(crate) use builder::{Builder, build, marker};
pub(crate) use codec::Codec;
pub(crate) use header::{HEADER_BYTES, Header, MAGIC, NO_TIMESTAMP};
use record::Input;
#[cfg(feature = "http")]
pub(crate) use record::OwnedRecord;
pub(crate) use record::{Outline, Record};

/// What the records of one batch may expand to, unless it is told otherwise. Kafka has no limit but its heap.
const MAX_EXPANDED_BYTES: usize = 256 * 1024 * 1024;

/// Why the records of a batch cannot be read.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Malformed {
    #[error("a record is missing, or its fields do not add up to its length")]
    Record,
    #[error("there are bytes after the records that the batch declares")]
    Surplus,
    #[error("the records cannot be decompressed: {0}")]
    Compression(#[from] std::io::Error),
    #[error("the records expand to more than {0} bytes")]
    TooLarge(usize),
}

/// A whole batch. Its header's fields are reached through `Deref`.
#[derive(Clone, Copy)]
pub(crate) struct Batch<'a> {
    header: Header,
    body: &'a [u8],
    max_expanded: usize,
}

/// What a control batch says about a transaction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Marker {
    pub committed: bool,
    pub coordinator_epoch: i32,
}

/// The batches at the front of `bytes`, up to the first that is cut short or is no batch.
pub(crate) fn whole_batches(mut bytes: &[u8]) -> impl Iterator<Item = Batch<'_>> {
    std::iter::from_fn(move || {
        let batch = Batch::parse(bytes)?;
        bytes = &bytes[batch.size()..];
        Some(batch)
    })
}

/// Whether the first batch in `bytes` is compressed.
pub(crate) fn is_compressed(bytes: &[u8]) -> bool {
    Header::parse(bytes).is_some_and(|header| header.codec() != Some(Codec::None))
}

impl<'a> Batch<'a> {
    /// The batch at the front of `bytes`, if all of it is there. Its checksum is not looked at.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let header = Header::parse(bytes)?;
        Some(Self { header, body: bytes.get(HEADER_BYTES..header.size())?, max_expanded: MAX_EXPANDED_BYTES })
    }

    /// Joins a header to the body that it describes.
    pub fn from_parts(header: Header, body: &'a [u8]) -> Self {
        debug_assert_eq!(header.size(), HEADER_BYTES + body.len());
        Self { header, body, max_expanded: MAX_EXPANDED_BYTES }
    }

    /// Sets what its records may expand to.
    pub fn expanding_to(self, max_expanded: usize) -> Self {
        Self { max_expanded, ..self }
    }

    /// The records as they are stored, which may be compressed.
    pub fn body(&self) -> &'a [u8] {
        self.body
    }

    pub fn has_valid_checksum(&self) -> bool {
        self.checksum_with(self.body) == self.checksum()
    }

    /// Shows each record to `visit`, until it fails.
    pub fn for_each_record(&self, mut visit: impl FnMut(Record<'_>) -> anyhow::Result<()>) -> anyhow::Result<()> {
        self.try_walk(&mut visit)
    }

    /// Shows each record to `visit`, and checks that the records fill the batch exactly.
    pub fn walk(&self, mut visit: impl FnMut(Record<'_>)) -> Result<(), Malformed> {
        self.try_walk(|record| {
            visit(record);
            Ok(())
        })
    }

    /// Like [`Self::walk`], in constant memory. As in Kafka, a compressed record's own length is not checked.
    pub fn skim(&self, mut visit: impl FnMut(Outline)) -> Result<(), Malformed> {
        match self.known_codec()? {
            Codec::None => self.walk(|record| visit(record.outline())),
            codec => inflate::with_expanded(codec, self.body, self.max_expanded, |input| {
                input.read_all(self, |input| input.outline(self).map(&mut visit))
            }),
        }
    }

    fn try_walk<E: From<Malformed>>(&self, mut visit: impl FnMut(Record<'_>) -> Result<(), E>) -> Result<(), E> {
        match self.known_codec()? {
            Codec::None => { self.body }.read_all(self, |input| input.record(self, &mut visit)),
            codec => inflate::with_expanded(codec, self.body, self.max_expanded, |input| {
                input.read_all(self, |input| input.record(self, &mut visit))
            }),
        }
    }

    fn known_codec(&self) -> Result<Codec, Malformed> {
        Ok(self.codec().ok_or_else(|| std::io::Error::other("unknown codec"))?)
    }

    /// On a control batch that ends a transaction, whether it commits.
    pub fn marker(&self) -> Option<bool> {
        self.marker_record().map(|marker| marker.committed)
    }

    /// The content of a control batch. One that compaction has emptied has none.
    pub fn marker_record(&self) -> Option<Marker> {
        if !self.is_control() {
            return None;
        }
        let mut marker = None;
        self.walk(|record| marker = Marker::parse(&record)).ok()?;
        marker
    }
}

impl Deref for Batch<'_> {
    type Target = Header;

    fn deref(&self) -> &Header {
        &self.header
    }
}

impl Marker {
    /// Key and value each open with a two-byte version.
    fn parse(record: &Record<'_>) -> Option<Self> {
        let committed = match record.key?.get(2..4)? {
            [0, 0] => false,
            [0, 1] => true,
            _ => return None,
        };
        Some(Self { committed, coordinator_epoch: i32::from_be_bytes(*record.value?.get(2..)?.first_chunk()?) })
    }
}
