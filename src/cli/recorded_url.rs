//! The address of the HTTP API, kept in the data directory for the commands that are run beside it.
//!
//! The cluster holds a lock on the file, and the file counts only while it is held: after a kill,
//! another project's cluster may have taken that address.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::path::Path;

const FILE: &str = "ottla.url";

/// The record is valid until the returned file is dropped.
pub(super) fn write(data_dir: &Path, url: &str) -> io::Result<File> {
    let mut file = File::options().read(true).write(true).create(true).truncate(true).open(data_dir.join(FILE))?;
    file.write_all(url.as_bytes())?;
    // Shared, since on Windows an exclusive lock would keep others from reading.
    file.lock_shared()?;
    Ok(file)
}

pub(super) fn read(data_dir: &Path) -> Option<String> {
    let file = File::open(data_dir.join(FILE)).ok()?;
    matches!(file.try_lock(), Err(TryLockError::WouldBlock)).then(|| io::read_to_string(&file).ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_counts_only_while_its_cluster_runs() {
        let directory = tempfile::tempdir().unwrap();
        assert_eq!(read(directory.path()), None);

        let record = write(directory.path(), "http://127.0.0.1:1").unwrap();
        assert_eq!(read(directory.path()).as_deref(), Some("http://127.0.0.1:1"));

        drop(record);
        assert_eq!(read(directory.path()), None);
    }
}
