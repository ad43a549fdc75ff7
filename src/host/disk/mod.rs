//! File operations, behind traits so that tests can keep files in memory and make them fail.

#[cfg(any(test, fuzzing))]
mod memory;
mod os;
mod owned;

use std::io::{self, IoSlice};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;

#[cfg(any(test, fuzzing))]
pub(crate) use memory::MemoryDisk;
pub(crate) use os::OsDisk;
pub(crate) use owned::{DataDirLost, OwnedDisk};

pub(crate) trait Disk: Send + Sync {
    /// Opens an existing file for reading and writing.
    fn open(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>>;
    fn open_read_only(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>>;
    /// Creates an empty file, or empties the one that is there.
    fn create(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>>;
    /// Creates a directory and those above it, closed to other users.
    fn create_dir_all(&self, path: &Path) -> io::Result<()>;
    /// Closes an existing directory to other users.
    fn make_private(&self, dir: &Path) -> io::Result<()>;
    /// The names in a directory, sorted.
    fn list(&self, path: &Path) -> io::Result<Vec<String>>;
    fn metadata(&self, path: &Path) -> io::Result<Metadata>;
    /// Gives a file a second name, under which it outlives its removal or replacement.
    fn link(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Moves a file or a directory. It replaces a file at `to` in one step.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove_file(&self, path: &Path) -> io::Result<()>;
    fn remove_dir_all(&self, path: &Path) -> io::Result<()>;
    /// Makes the names in a directory survive a loss of power.
    fn sync_dir(&self, path: &Path) -> io::Result<()>;

    /// Fails once the data directory is no longer this cluster's. See [`OwnedDisk`].
    fn check_owned(&self) -> Result<(), DataDirLost> {
        Ok(())
    }

    /// Gives the data directory up for good, because a part of it is missing.
    fn disown(&self, _missing: &Path) {}
}

#[derive(PartialEq)]
pub(crate) struct Metadata {
    pub is_dir: bool,
    pub size: u64,
    pub modified: SystemTime,
}

/// An open file. It stays readable after its name is removed or replaced.
pub(crate) trait DiskFile: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    /// When it was last written to.
    fn modified(&self) -> io::Result<SystemTime>;
    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()>;
    /// Writes the slices one after another. After an error, any prefix may have been written.
    fn write_all_at(&self, slices: &mut [IoSlice<'_>], position: u64) -> io::Result<()>;
    fn set_size(&self, size: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// The operating system's file, where there is one to hand to `sendfile`.
    #[cfg(target_os = "linux")]
    fn as_os_file(&self) -> Option<&std::fs::File>;
}

/// Bytes of a file that never change, and that stay readable for as long as this value lives.
#[derive(Clone)]
pub(crate) struct FileRange {
    pub file: Arc<dyn DiskFile>,
    pub position: u64,
    pub len: usize,
}

impl FileRange {
    /// Copies the range into memory.
    pub fn read(&self) -> io::Result<Bytes> {
        let mut buffer = vec![0; self.len];
        self.file.read_exact_at(&mut buffer, self.position)?;
        Ok(buffer.into())
    }
}
