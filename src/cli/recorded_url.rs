//! The address of the HTTP API, and the token if the cluster made one, kept in the data directory for its owner's commands.
//!
//! The cluster holds a lock on the file, and the file counts only while it is held: after a kill, another project's
//! cluster may have taken that address. The two share one file, so that no link to it can pair the token with another address.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use super::atomic_file::{self, Readers};
use crate::http::Token;

const FILE: &str = "ottla.url";
/// The directory may have been named by a server that is not Ottla, so the file may be anything.
const MAX_BYTES: u64 = 1024;

pub(super) struct Record {
    pub url: String,
    pub token: Option<Token>,
}

/// The record is valid until the returned file is dropped.
pub(super) fn write(data_dir: &Path, url: &str, token: Option<&Token>) -> io::Result<File> {
    let content = token.map_or_else(|| url.to_owned(), |token| format!("{url}\n{}", token.secret()));
    let path = data_dir.join(FILE);
    let draft = atomic_file::draft(&path, &content, Readers::Owner)?;
    // On Windows an exclusive lock would keep others from reading.
    if cfg!(windows) { draft.as_file().lock_shared() } else { draft.as_file().lock() }?;
    Ok(draft.persist(path)?)
}

/// Fails with `NotFound` unless a cluster is running on the directory, and with `PermissionDenied` if it is another user's.
pub(super) fn read(data_dir: &Path) -> io::Result<Record> {
    let path = data_dir.join(FILE);
    if !path.metadata()?.is_file() {
        return Err(ErrorKind::NotFound.into());
    }
    let file = File::open(path)?;
    // Commands that run at once try a shared lock, so that none takes another's lock for the cluster's.
    let attempt = if cfg!(windows) { file.try_lock() } else { file.try_lock_shared() };
    if !matches!(attempt, Err(TryLockError::WouldBlock)) {
        return Err(ErrorKind::NotFound.into());
    }
    let content = io::read_to_string(file.take(MAX_BYTES))?;
    let mut lines = content.lines().map(str::to_owned);
    Ok(Record { url: lines.next().unwrap_or_default(), token: lines.next().and_then(Token::new) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_counts_only_while_its_cluster_runs() {
        let directory = tempfile::tempdir().unwrap();
        let url = || read(directory.path()).ok().map(|record| record.url);
        assert_eq!(url(), None);

        let record = write(directory.path(), "http://127.0.0.1:1", None).unwrap();
        assert_eq!(url().as_deref(), Some("http://127.0.0.1:1"));

        drop(record);
        assert_eq!(url(), None);

        if cfg!(unix) {
            let other_command = File::open(directory.path().join(FILE)).unwrap();
            other_command.lock_shared().unwrap();
            assert_eq!(url(), None);
        }
    }
}
