//! Reads the subset of the LZ4 frame format that Kafka's `Lz4BlockInputStream` accepts: one frame of independent blocks,
//! with an end mark. The content's size and checksum are not checked, and any bytes may follow the frame.

use std::io;

use bytes::Buf;
use twox_hash::XxHash32;

use super::{BlockDecoder, Window, take};
use crate::wire::batch::MalformedBatch;

const MAGIC: u32 = 0x184D_2204;
// The flags that announce optional fields.
const CONTENT_CHECKSUM: u8 = 0x04;
const CONTENT_SIZE: u8 = 0x08;
const BLOCK_CHECKSUMS: u8 = 0x10;
/// LZ4's best case: each extra byte of a match length adds at most this many bytes of output.
const MAX_RATIO: usize = 255;

pub(super) struct Lz4Decoder<'a> {
    rest: &'a [u8],
    max_block_bytes: usize,
    flags: u8,
}

impl<'a> Lz4Decoder<'a> {
    /// Clients of message format 0 compute the header's checksum in another way (KIP-57), so there it is not checked.
    pub fn new(frame: &'a [u8], checks_header: bool) -> io::Result<Self> {
        let mut rest = frame;
        let mut opening = take(&mut rest, 6)?;
        let magic = opening.get_u32_le();
        let flags = opening.get_u8();
        let block_size = opening.get_u8();
        let is_version_1_with_independent_blocks = flags & 0b1110_0011 == 0b0110_0000;
        if magic != MAGIC || !is_version_1_with_independent_blocks || block_size & 0b1100_1111 != 0b0100_0000 {
            return Err(io::Error::other("not an lz4 frame of independent blocks"));
        }
        let _content_size = take(&mut rest, if flags & CONTENT_SIZE == 0 { 0 } else { 8 })?;
        let descriptor = &frame[4..frame.len() - rest.len()];
        if take(&mut rest, 1)? != [(XxHash32::oneshot(0, descriptor) >> 8) as u8] && checks_header {
            return Err(io::Error::other("an lz4 frame's header does not match its checksum"));
        }
        Ok(Self { rest, max_block_bytes: 1 << (8 + 2 * (block_size >> 4)), flags })
    }

    /// Reads a checksum, if the frame has the flag that announces it.
    fn read_checksum(&mut self, flag: u8) -> Result<Option<u32>, MalformedBatch> {
        let checksum = (self.flags & flag != 0).then(|| self.rest.try_get_u32_le());
        checksum.transpose().map_err(|_| MalformedBatch::TruncatedChecksum)
    }
}

impl BlockDecoder for Lz4Decoder<'_> {
    fn decompress_block(&mut self, window: &mut Window) -> Result<Option<usize>, MalformedBatch> {
        const STORED: u32 = 1 << 31;
        let word = take(&mut self.rest, 4)?.get_u32_le();
        let block = take(&mut self.rest, (word & !STORED) as usize)?;
        if block.is_empty() {
            let _checksum = self.read_checksum(CONTENT_CHECKSUM)?;
            return Ok(None);
        }
        if block.len() > self.max_block_bytes {
            return Err(io::Error::other("an lz4 block is larger than its frame allows").into());
        }
        if self.read_checksum(BLOCK_CHECKSUMS)?.is_some_and(|checksum| checksum != XxHash32::oneshot(0, block)) {
            return Err(io::Error::other("an lz4 block does not match its checksum").into());
        }
        if word & STORED != 0 {
            window.reserve(block.len()).copy_from_slice(block);
            return Ok(Some(block.len()));
        }
        let room = window.reserve(self.max_block_bytes.min(block.len() * MAX_RATIO));
        Ok(Some(lz4_flex::block::decompress_into(block, room).map_err(io::Error::other)?))
    }
}
