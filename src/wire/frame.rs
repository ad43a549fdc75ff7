//! Encoding a response so that its records are sent straight from their segment files, as with Kafka's `FileRecords`
//! and `SendBuilder`.
//!
//! `kafka-protocol` can only encode records that are in memory. So the handler puts a placeholder in the response's
//! `records` field, and registers the file range in [`ZeroCopyRanges`]. When the encoder writes a placeholder,
//! [`FrameWriter`] substitutes the next range's length and notes the position. The connection then sends the range at
//! that position with `sendfile`.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::LazyLock;

use anyhow::ensure;
use bytes::buf::UninitSlice;
use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::messages::ResponseHeader;
use kafka_protocol::protocol::buf::ByteBufMut;
use kafka_protocol::protocol::{Encodable, HeaderVersion};
use tokio::sync::OwnedSemaphorePermit;

use super::varint::put_unsigned;
use crate::host::FileRange;

/// Stands in for a file range in a response. [`FrameWriter`] recognizes it by its address. It is on the heap, because an
/// optimised build may give a static array the address of an equal constant, such as the `[0]` that ends a struct.
static PLACEHOLDER: LazyLock<Vec<u8>> = LazyLock::new(|| vec![0]);
/// The length of the size field that starts every frame.
pub(crate) const SIZE_PREFIX: usize = 4;

/// An encoded response: `bytes`, with each file range to be sent at its position in them.
pub(crate) struct ResponseFrame {
    pub bytes: BytesMut,
    pub file_ranges: Vec<(usize, FileRange)>,
    /// The permits for the open files, which are released when the frame is dropped.
    fd_permits: Vec<OwnedSemaphorePermit>,
}

/// The records that a fetch read from one partition.
pub(crate) enum FetchedRecords {
    /// Still in the segment file, with the permit to keep that file open. Kafka's `FileRecords`.
    File(FileRange, OwnedSemaphorePermit),
    /// Copied into memory, because no permit was free. Kafka's `MemoryRecords`.
    Memory(Bytes),
}

/// The file ranges of one response. They are matched to placeholders by position, so they must be registered in the
/// order in which they are encoded.
#[derive(Default)]
pub(crate) struct ZeroCopyRanges(VecDeque<(FileRange, OwnedSemaphorePermit)>);

impl FetchedRecords {
    pub fn size(&self) -> usize {
        match self {
            Self::File(range, _) => range.len,
            Self::Memory(bytes) => bytes.len(),
        }
    }
}

impl ZeroCopyRanges {
    /// Registers the records, and returns the value for the response's `records` field: a placeholder for a file range,
    /// or else the bytes themselves.
    pub fn register(&mut self, records: FetchedRecords) -> Bytes {
        match records {
            FetchedRecords::File(range, fd_permit) => {
                self.0.push_back((range, fd_permit));
                Bytes::from_static(&PLACEHOLDER)
            }
            FetchedRecords::Memory(bytes) => bytes,
        }
    }
}

impl ResponseFrame {
    pub fn encode<M: Encodable + HeaderVersion>(
        correlation_id: i32,
        message: &M,
        version: i16,
        ranges: ZeroCopyRanges,
    ) -> anyhow::Result<Self> {
        let header_version = M::header_version(version);
        let mut writer = FrameWriter::start(correlation_id, header_version, ranges)?;
        message.encode(&mut writer, version)?;
        writer.finish()
    }

    pub fn size(&self) -> usize {
        self.bytes.len() + self.file_ranges.iter().map(|(_, range)| range.len).sum::<usize>()
    }
}

impl From<BytesMut> for ResponseFrame {
    fn from(bytes: BytesMut) -> Self {
        Self { bytes, file_ranges: Vec::new(), fd_permits: Vec::new() }
    }
}

/// The buffer that `kafka-protocol` encodes a response into.
struct FrameWriter {
    frame: ResponseFrame,
    ranges: ZeroCopyRanges,
    flexible: bool,
}

impl FrameWriter {
    fn start(correlation_id: i32, header_version: i16, ranges: ZeroCopyRanges) -> anyhow::Result<Self> {
        let mut bytes = BytesMut::with_capacity(256);
        bytes.put_bytes(0, SIZE_PREFIX);
        ResponseHeader::default().with_correlation_id(correlation_id).encode(&mut bytes, header_version)?;
        Ok(Self { frame: bytes.into(), ranges, flexible: header_version > 0 })
    }

    fn finish(self) -> anyhow::Result<ResponseFrame> {
        // Ranges are matched to placeholders by position. If one is left, a partition may have got another's records.
        let unused = self.ranges.0.len();
        ensure!(unused == 0, "{unused} file ranges have no placeholder in the response");
        let mut frame = self.frame;
        let size = i32::try_from(frame.size() - SIZE_PREFIX)?;
        frame.bytes[..SIZE_PREFIX].copy_from_slice(&size.to_be_bytes());
        Ok(frame)
    }

    /// Replaces the placeholder's length, which the encoder has just written, with the range's length, and notes where
    /// the range goes.
    fn splice(&mut self, range: FileRange) {
        let bytes = &mut self.frame.bytes;
        if self.flexible {
            bytes.truncate(bytes.len() - 1);
            put_unsigned(range.len as u64 + 1, bytes);
        } else {
            bytes.truncate(bytes.len() - 4);
            bytes.put_u32(range.len as u32);
        }
        self.frame.file_ranges.push((bytes.len(), range));
    }
}

// SAFETY: the three required methods forward to `BytesMut`.
unsafe impl BufMut for FrameWriter {
    fn remaining_mut(&self) -> usize {
        self.frame.bytes.remaining_mut()
    }

    unsafe fn advance_mut(&mut self, count: usize) {
        // SAFETY: the caller's promise is passed on unchanged.
        unsafe { self.frame.bytes.advance_mut(count) }
    }

    fn chunk_mut(&mut self) -> &mut UninitSlice {
        self.frame.bytes.chunk_mut()
    }

    fn put_slice(&mut self, slice: &[u8]) {
        if std::ptr::eq(slice, &PLACEHOLDER[..])
            && let Some((range, fd_permit)) = self.ranges.0.pop_front()
        {
            self.frame.fd_permits.push(fd_permit);
            self.splice(range);
        } else {
            self.frame.bytes.put_slice(slice);
        }
    }
}

impl ByteBufMut for FrameWriter {
    fn offset(&self) -> usize {
        self.frame.bytes.offset()
    }

    fn seek(&mut self, offset: usize) {
        self.frame.bytes.seek(offset);
    }

    fn range(&mut self, range: Range<usize>) -> &mut [u8] {
        self.frame.bytes.range(range)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use kafka_protocol::messages::FetchResponse;
    use kafka_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
    use tokio::sync::Semaphore;

    use super::*;

    /// Registers two file ranges, and encodes a response that has the placeholders of the first `used`.
    fn encode_using(used: usize) -> anyhow::Result<ResponseFrame> {
        let mut ranges = ZeroCopyRanges::default();
        let placeholders = [10, 20].map(|len| {
            let range = FileRange { file: Arc::new(tempfile::tempfile().unwrap()), position: 0, len };
            let fd_permit = Arc::new(Semaphore::new(1)).try_acquire_owned().unwrap();
            ranges.register(FetchedRecords::File(range, fd_permit))
        });
        let partitions = placeholders.into_iter().map(|records| PartitionData::default().with_records(Some(records)));
        let topic = FetchableTopicResponse::default().with_partitions(partitions.take(used).collect());
        ResponseFrame::encode(1, &FetchResponse::default().with_responses(vec![topic]), 12, ranges)
    }

    #[test]
    fn file_ranges_replace_their_placeholders_in_order() {
        let frame = encode_using(2).unwrap();

        assert_eq!(frame.file_ranges.iter().map(|(_, range)| range.len).collect::<Vec<_>>(), [10, 20]);
    }

    #[test]
    fn a_file_range_without_a_placeholder_is_an_error() {
        assert!(encode_using(1).is_err_and(|error| error.to_string().contains("no placeholder")));
    }
}
