//! Reads both forms of snappy as snappy-java's `SnappyInputStream` does: Java clients send blocks in xerial framing, and
//! librdkafka sends one raw block.

use std::io;

use super::{BlockDecoder, Window, take};
use crate::wire::batch::MalformedBatch;
use crate::wire::batch::codec::XERIAL_HEADER;

const MAGIC: &[u8] = XERIAL_HEADER.split_at(8).0;
/// Snappy's best case expands 3 bytes to 64, so a block that declares a higher ratio is invalid.
const MAX_RATIO: usize = 22;

pub(super) struct SnappyDecoder<'a> {
    /// The one block of a stream that has no framing, until it has been read.
    raw_block: Option<&'a [u8]>,
    framed_blocks: &'a [u8],
}

impl<'a> SnappyDecoder<'a> {
    pub fn new(stream: &'a [u8]) -> Self {
        match stream.get(XERIAL_HEADER.len()..).filter(|_| stream.starts_with(MAGIC)) {
            Some(framed_blocks) => Self { raw_block: None, framed_blocks },
            None => Self { raw_block: Some(stream), framed_blocks: &[] },
        }
    }

    /// Returns the next compressed block. Streams may be concatenated, and bytes that are too few for a block's length
    /// are ignored.
    fn next_block(&mut self) -> io::Result<Option<&'a [u8]>> {
        let rest = &mut self.framed_blocks;
        while rest.starts_with(&MAGIC[..4]) {
            // Only the version in a later header is checked.
            if let Some(&[a, b, c, d, ..]) = take(rest, XERIAL_HEADER.len())?.strip_prefix(MAGIC)
                && i32::from_be_bytes([a, b, c, d]) < 1
            {
                return Err(io::Error::other("a snappy stream's version is less than 1"));
            }
        }
        let Some((length, after_length)) = rest.split_first_chunk() else { return Ok(self.raw_block.take()) };
        *rest = after_length;
        take(rest, u32::from_be_bytes(*length) as usize).map(Some)
    }
}

impl BlockDecoder for SnappyDecoder<'_> {
    fn decompress_block(&mut self, window: &mut Window) -> Result<Option<usize>, MalformedBatch> {
        let Some(block) = self.next_block()? else { return Ok(None) };
        let size = snap::raw::decompress_len(block).map_err(io::Error::from)?;
        if size / MAX_RATIO > block.len() {
            return Err(io::Error::other("a snappy block declares more than it can hold").into());
        }
        if size > window.max_total {
            return Err(MalformedBatch::TooLarge(window.max_total));
        }
        Ok(Some(snap::raw::Decoder::new().decompress(block, window.reserve(size)).map_err(io::Error::from)?))
    }
}
