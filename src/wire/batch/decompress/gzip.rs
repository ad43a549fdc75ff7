//! Reads gzip as Java's `GZIPInputStream` does: any number of members, and then any bytes that are not a member.

use std::io;

use bytes::Buf;
use crc_fast::{CrcAlgorithm, Digest};
use flate2::{Decompress, FlushDecompress, Status};

use super::{BlockDecoder, CHUNK_BYTES, Window, take};
use crate::wire::batch::MalformedBatch;

/// The magic number, and the id of deflate.
const OPENING: [u8; 3] = [0x1f, 0x8b, 8];
// The flags that announce optional fields of a header. Java ignores the other flags.
const HEADER_CHECKSUM: u8 = 0x02;
const EXTRA: u8 = 0x04;
const NAME: u8 = 0x08;
const COMMENT: u8 = 0x10;
/// Java looks for another member only if more bytes follow than a header and a trailer take.
const MAX_IGNORED_BYTES: usize = 18;

pub(super) struct GzipDecoder<'a> {
    rest: &'a [u8],
    inflater: Decompress,
    checksum: Digest,
    /// Whether the member's content has been read, so that `rest` starts with its trailer.
    is_at_trailer: bool,
}

impl<'a> GzipDecoder<'a> {
    pub fn new(stream: &'a [u8]) -> io::Result<Self> {
        let checksum = Digest::new(CrcAlgorithm::Crc32IsoHdlc);
        Ok(Self { rest: after_header(stream)?, inflater: Decompress::new(false), checksum, is_at_trailer: false })
    }

    /// Checks a member's trailer, and starts on the next member. Returns false if there is none.
    fn next_member(&mut self) -> io::Result<bool> {
        let mut trailer = take(&mut self.rest, 8)?;
        let expected = [self.checksum.finalize_reset(), self.inflater.total_out()].map(|number| number as u32);
        if [trailer.get_u32_le(), trailer.get_u32_le()] != expected {
            return Err(io::Error::other("a gzip member does not match its checksum and length"));
        }
        if self.rest.len() <= MAX_IGNORED_BYTES {
            return Ok(false);
        }
        let Ok(content) = after_header(self.rest) else { return Ok(false) };
        self.rest = content;
        self.inflater.reset(false);
        Ok(true)
    }
}

impl BlockDecoder for GzipDecoder<'_> {
    fn decompress_block(&mut self, window: &mut Window) -> Result<Option<usize>, MalformedBatch> {
        if self.is_at_trailer && !self.next_member()? {
            return Ok(None);
        }
        let room = window.reserve(CHUNK_BYTES);
        let before = (self.inflater.total_in(), self.inflater.total_out());
        let status = self.inflater.decompress(self.rest, room, FlushDecompress::None).map_err(io::Error::from)?;
        let used = (self.inflater.total_in() - before.0) as usize;
        let size = (self.inflater.total_out() - before.1) as usize;
        self.is_at_trailer = status == Status::StreamEnd;
        if used == 0 && size == 0 && !self.is_at_trailer {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        self.rest = &self.rest[used..];
        self.checksum.update(&room[..size]);
        Ok(Some(size))
    }
}

/// Returns what follows the header of the member at the start of `member`.
fn after_header(member: &[u8]) -> io::Result<&[u8]> {
    let mut rest = member;
    let fixed = take(&mut rest, 10)?;
    if !fixed.starts_with(&OPENING) {
        return Err(io::Error::other("not a gzip stream"));
    }
    let flags = fixed[OPENING.len()];
    if flags & EXTRA != 0 {
        let length = take(&mut rest, 2)?.get_u16_le();
        take(&mut rest, length.into())?;
    }
    for text in [NAME, COMMENT] {
        while flags & text != 0 && take(&mut rest, 1)? != [0] {}
    }
    if flags & HEADER_CHECKSUM != 0 {
        let expected = crc_fast::checksum(CrcAlgorithm::Crc32IsoHdlc, &member[..member.len() - rest.len()]);
        if take(&mut rest, 2)?.get_u16_le() != expected as u16 {
            return Err(io::Error::other("a gzip header does not match its checksum"));
        }
    }
    Ok(rest)
}
