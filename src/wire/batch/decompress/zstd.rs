//! Reads zstd as zstd-jni's `ZstdInputStream` does: any number of frames, of which a later one may be cut short.

use std::cell::Cell;
use std::io;

use zstd::zstd_safe::{self, DCtx, InBuffer, OutBuffer, ResetDirective};

use super::{BlockDecoder, CHUNK_BYTES, MAX_REUSED_BYTES, Window};
use crate::wire::batch::MalformedBatch;

/// zstd-jni reads its input in pieces of this size. It misses that the input is cut short if a frame has ended in the
/// last piece.
const JAVA_INPUT_BYTES: usize = 131_075;

thread_local! {
    static CONTEXT: Cell<Option<DCtx<'static>>> = const { Cell::new(None) };
}

pub(super) struct ZstdDecoder<'a> {
    context: DCtx<'static>,
    input: InBuffer<'a>,
    /// The position in the input after the last complete frame.
    end_of_frames: usize,
}

impl<'a> ZstdDecoder<'a> {
    pub fn new(stream: &'a [u8]) -> Self {
        Self { context: CONTEXT.take().unwrap_or_default(), input: InBuffer::around(stream), end_of_frames: 0 }
    }

    /// Keeps the context for this thread's next stream.
    pub fn recycle(mut self) {
        if self.context.sizeof() <= MAX_REUSED_BYTES && self.context.reset(ResetDirective::SessionOnly).is_ok() {
            CONTEXT.set(Some(self.context));
        }
    }
}

impl BlockDecoder for ZstdDecoder<'_> {
    fn decompress_block(&mut self, window: &mut Window) -> Result<Option<usize>, MalformedBatch> {
        let length = self.input.src.len();
        if self.end_of_frames == length {
            return Ok(None);
        }
        let mut output = OutBuffer::around(window.reserve(CHUNK_BYTES));
        let wanted = self.context.decompress_stream(&mut output, &mut self.input);
        if wanted.map_err(|code| io::Error::other(zstd_safe::get_error_name(code)))? == 0 {
            self.end_of_frames = self.input.pos();
        } else if output.pos() == 0 && self.input.pos() == length {
            let last_piece = (length - 1) / JAVA_INPUT_BYTES * JAVA_INPUT_BYTES;
            let cut_short = io::Error::from(io::ErrorKind::UnexpectedEof);
            return if self.end_of_frames > last_piece { Ok(None) } else { Err(cut_short.into()) };
        }
        Ok(Some(output.pos()))
    }
}
