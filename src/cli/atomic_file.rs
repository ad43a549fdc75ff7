//! Files that appear whole or not at all.

use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;

/// Who may read a file.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Readers {
    Owner,
    /// Whoever the umask allows.
    Anyone,
}

/// Writes a new file beside `path`, for the caller to `persist` there. It has its permissions from the moment that it
/// exists, and nobody who has the old file open sees the new content.
pub(super) fn draft(path: &Path, content: &str, readers: Readers) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(if readers == Readers::Owner {
        0o600
    } else {
        0o666
    }));
    #[cfg(not(unix))]
    let _ = readers;
    let mut draft = builder.prefix(".ottla-").tempfile_in(path.parent().ok_or(io::ErrorKind::InvalidInput)?)?;
    draft.write_all(content.as_bytes()).map(|()| draft)
}
