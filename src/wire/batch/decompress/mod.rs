//! Streaming decompression of a batch's records.
//!
//! Memory holds only one decompressed block and the record being read, in a buffer (the window) that each thread
//! reuses. So a small batch that decompresses to gigabytes cannot exhaust memory.
//!
//! Each codec accepts the streams that its Java counterpart does, since those are the ones that Kafka stores.

mod gzip;
mod lz4;
mod snappy;
mod zstd;

use std::cell::Cell;
use std::io;

use self::gzip::GzipDecoder;
use self::lz4::Lz4Decoder;
use self::snappy::SnappyDecoder;
use self::zstd::ZstdDecoder;
use super::record::RecordInput;
use super::{Codec, MalformedBatch};

/// How much to read at a time from gzip and zstd, which are read as streams. It is small enough to stay in the CPU
/// cache.
const CHUNK_BYTES: usize = 64 * 1024;
/// A window or a zstd context that has grown beyond this size is freed after use, and not reused.
const MAX_REUSED_BYTES: usize = 9 * 1024 * 1024;
/// Kafka decompresses this much of snappy before it reads a record, so damage in there precedes a record's error.
const SNAPPY_READ_AHEAD_BYTES: usize = 2048;

thread_local! {
    static WINDOW: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// Calls `read` with a stream of the decompressed bytes of `compressed`, which come from the message format `magic`. The
/// stream fails after `max_total` bytes.
pub(super) fn with_decompressed<E: From<MalformedBatch>>(
    codec: Codec,
    magic: u8,
    compressed: &[u8],
    max_total: usize,
    read: impl FnOnce(&mut DecompressedInput<'_>) -> Result<(), E>,
) -> Result<(), E> {
    let read = |source: &mut dyn BlockDecoder, read_ahead: usize| {
        let window = Window { bytes: WINDOW.take(), start: 0, end: 0, max_total };
        let mut expanded = DecompressedInput { source: Some(source), error: None, window, total: 0 };
        let result = expanded.read_ahead(read_ahead).map_err(E::from).and_then(|()| read(&mut expanded));
        if expanded.window.bytes.len() <= MAX_REUSED_BYTES {
            WINDOW.set(expanded.window.bytes);
        }
        result
    };
    match codec {
        Codec::None => unreachable!("uncompressed records are read in place"),
        Codec::Gzip => read(&mut GzipDecoder::new(compressed).map_err(MalformedBatch::from)?, 0),
        Codec::Snappy => read(&mut SnappyDecoder::new(compressed), SNAPPY_READ_AHEAD_BYTES),
        Codec::Lz4 => read(&mut Lz4Decoder::new(compressed, magic > 0).map_err(MalformedBatch::from)?, 0),
        Codec::Zstd => {
            let mut decoder = ZstdDecoder::new(compressed);
            let result = read(&mut decoder, 0);
            decoder.recycle();
            result
        }
    }
}

pub(super) struct DecompressedInput<'a> {
    /// `None` once the compressed input is exhausted, or has failed.
    source: Option<&'a mut dyn BlockDecoder>,
    /// Why the compressed input failed. As in Kafka, that counts only once the bytes before the damage have been read.
    error: Option<MalformedBatch>,
    window: Window,
    total: usize,
}

impl RecordInput for DecompressedInput<'_> {
    #[inline]
    fn peek(&mut self, wanted: usize) -> Result<&[u8], MalformedBatch> {
        while self.window.unread() < wanted && self.fill_window()? {}
        Ok(&self.window.bytes[self.window.start..self.window.end])
    }

    #[inline]
    fn skip(&mut self, mut length: usize) -> Result<(), MalformedBatch> {
        while self.window.unread() < length {
            length -= self.window.unread();
            self.window.start = self.window.end;
            if !self.fill_window()? {
                return Err(self.premature_end());
            }
        }
        self.window.start += length;
        Ok(())
    }

    fn check_source(&mut self) -> Result<(), MalformedBatch> {
        self.error.take().map_or(Ok(()), Err)
    }
}

impl DecompressedInput<'_> {
    fn read_ahead(&mut self, size: usize) -> Result<(), MalformedBatch> {
        self.peek(size)?;
        self.check_source()
    }

    /// Decompresses one more block into the window. Returns false at the end of the input, and where it is damaged.
    fn fill_window(&mut self) -> Result<bool, MalformedBatch> {
        let Some(source) = &mut self.source else { return Ok(false) };
        let added = match source.decompress_block(&mut self.window) {
            Err(error @ (MalformedBatch::Compression(_) | MalformedBatch::TruncatedChecksum)) => {
                self.error = Some(error);
                None
            }
            result => result?,
        };
        let Some(added) = added else {
            self.source = None;
            return Ok(false);
        };
        self.window.end += added;
        self.total += added;
        if self.total > self.window.max_total { Err(MalformedBatch::TooLarge(self.window.max_total)) } else { Ok(true) }
    }
}

/// A buffer of decompressed bytes, of which `start..end` are unread.
struct Window {
    bytes: Vec<u8>,
    start: usize,
    end: usize,
    /// The limit on the total decompressed size.
    max_total: usize,
}

impl Window {
    fn unread(&self) -> usize {
        self.end - self.start
    }

    /// Returns a slice of `size` writable bytes after the unread ones, moving or growing the buffer as needed.
    fn reserve(&mut self, size: usize) -> &mut [u8] {
        let waiting = self.unread();
        if self.bytes.len() < waiting + size {
            // Allocate anew and do not resize: fresh zeroed pages use no memory until they are written.
            let mut larger = vec![0; (2 * waiting).min(self.max_total) + size];
            larger[..waiting].copy_from_slice(&self.bytes[self.start..self.end]);
            self.bytes = larger;
        } else if self.start > 0 {
            self.bytes.copy_within(self.start..self.end, 0);
        }
        self.start = 0;
        self.end = waiting;
        &mut self.bytes[waiting..waiting + size]
    }
}

trait BlockDecoder {
    /// Decompresses the next block into the window, and returns its size. Returns `None` at the end of the input.
    fn decompress_block(&mut self, window: &mut Window) -> Result<Option<usize>, MalformedBatch>;
}

fn take<'a>(bytes: &mut &'a [u8], length: usize) -> io::Result<&'a [u8]> {
    bytes.split_off(..length).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
}
