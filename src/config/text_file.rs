//! The text files that users save. Each reads the same with a byte order mark, or in UTF-16 that has one.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;

/// For a parser that takes bytes. Those of a file without a mark pass unchanged.
#[cfg(feature = "cli")]
pub(crate) fn open(path: impl AsRef<Path>) -> io::Result<impl Read> {
    File::open(path).map(DecodeReaderBytes::new)
}

pub(crate) fn read(path: impl AsRef<Path>) -> io::Result<String> {
    decode(File::open(path)?)
}

/// As in Java, a byte that is not UTF-8 spoils only itself, so it does no harm in a comment.
pub(crate) fn decode(file: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    DecodeReaderBytes::new(file).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
