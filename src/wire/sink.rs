//! Encoding a response whose record sets stay in their files.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::buf::UninitSlice;
use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::messages::ResponseHeader;
use kafka_protocol::protocol::buf::ByteBufMut;
use kafka_protocol::protocol::{Encodable, HeaderVersion};
use tokio::sync::OwnedSemaphorePermit;

use super::varint::put_unsigned;
use crate::host::FileRange;

/// Stands in a message for a range of a file. The sink knows it by its address.
static PLACEHOLDER: [u8; 1] = [0];
/// Every frame starts with its size.
pub(crate) const SIZE_PREFIX: usize = 4;

/// A response as it goes to the socket: `bytes`, with each file range spliced in at its position.
pub(crate) struct Frame {
    pub bytes: BytesMut,
    pub splices: Vec<(usize, FileRange)>,
    /// Given back with the frame.
    loans: Vec<OwnedSemaphorePermit>,
}

/// What a fetch read from one partition.
pub(crate) enum RecordSet {
    /// Left in its file, with the right to keep that open.
    Lent(FileRange, OwnedSemaphorePermit),
    Copied(Bytes),
}

/// The record sets of a response, in the order in which they are encoded.
#[derive(Default)]
pub(crate) struct Attachments(VecDeque<(FileRange, OwnedSemaphorePermit)>);

impl RecordSet {
    pub fn size(&self) -> usize {
        match self {
            Self::Lent(range, _) => range.len,
            Self::Copied(bytes) => bytes.len(),
        }
    }
}

impl Attachments {
    /// Gives the value to put in the message's `records` field.
    pub fn attach(&mut self, records: RecordSet) -> Bytes {
        match records {
            RecordSet::Lent(range, loan) => {
                self.0.push_back((range, loan));
                Bytes::from_static(&PLACEHOLDER)
            }
            RecordSet::Copied(bytes) => bytes,
        }
    }
}

impl Frame {
    pub fn encode<M: Encodable + HeaderVersion>(
        correlation_id: i32,
        message: &M,
        version: i16,
        attachments: Attachments,
    ) -> anyhow::Result<Self> {
        let header_version = M::header_version(version);
        let mut sink = Sink::start(correlation_id, header_version, attachments)?;
        message.encode(&mut sink, version)?;
        sink.finish()
    }

    pub fn size(&self) -> usize {
        self.bytes.len() + self.splices.iter().map(|(_, range)| range.len).sum::<usize>()
    }
}

impl From<BytesMut> for Frame {
    fn from(bytes: BytesMut) -> Self {
        Self { bytes, splices: Vec::new(), loans: Vec::new() }
    }
}

struct Sink {
    frame: Frame,
    attachments: Attachments,
    flexible: bool,
}

impl Sink {
    fn start(correlation_id: i32, header_version: i16, attachments: Attachments) -> anyhow::Result<Self> {
        let mut bytes = BytesMut::with_capacity(256);
        bytes.put_bytes(0, SIZE_PREFIX);
        ResponseHeader::default().with_correlation_id(correlation_id).encode(&mut bytes, header_version)?;
        Ok(Self { frame: bytes.into(), attachments, flexible: header_version > 0 })
    }

    fn finish(self) -> anyhow::Result<Frame> {
        let mut frame = self.frame;
        let size = i32::try_from(frame.size() - SIZE_PREFIX)?;
        frame.bytes[..SIZE_PREFIX].copy_from_slice(&size.to_be_bytes());
        Ok(frame)
    }

    /// Replaces the placeholder's length, which has just been written, with the range's.
    fn splice(&mut self, range: FileRange) {
        let bytes = &mut self.frame.bytes;
        if self.flexible {
            bytes.truncate(bytes.len() - 1);
            put_unsigned(range.len as u64 + 1, bytes);
        } else {
            bytes.truncate(bytes.len() - 4);
            bytes.put_u32(range.len as u32);
        }
        self.frame.splices.push((bytes.len(), range));
    }
}

// SAFETY: the three required methods forward to `BytesMut`.
unsafe impl BufMut for Sink {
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
            && let Some((range, loan)) = self.attachments.0.pop_front()
        {
            self.frame.loans.push(loan);
            self.splice(range);
        } else {
            self.frame.bytes.put_slice(slice);
        }
    }
}

impl ByteBufMut for Sink {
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
