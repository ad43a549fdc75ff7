//! Forcing a log's writes onto the disk, which is slow and so happens without the log.

use std::path::PathBuf;
use std::sync::Arc;

use super::error::During;
use super::segment::SegmentFiles;
use super::{Log, Storage, StorageError};

/// Writes that are due to be forced onto the disk.
#[must_use]
pub(crate) struct PendingSync {
    storage: Storage,
    segments: Vec<Arc<SegmentFiles>>,
    /// The folders that may have gained a name.
    dirs: Vec<PathBuf>,
}

impl Log {
    /// How many offsets were appended since the last [`Self::start_sync`].
    pub fn unsynced_records(&self) -> i64 {
        self.end_offset() - self.synced_offset
    }

    pub fn start_sync(&mut self) -> PendingSync {
        let unsynced = &self.segments[self.segment_holding(self.synced_offset)..];
        let has_new_file = unsynced.last().is_some_and(|active| active.base_offset >= self.synced_offset);
        let dirs = self.dir.ancestors().take(if has_new_file { 2 } else { 0 }).map(PathBuf::from).collect();
        let segments = unsynced.iter().map(|segment| segment.files.clone()).collect();
        self.synced_offset = self.end_offset();
        PendingSync { storage: self.storage.clone(), segments, dirs }
    }
}

impl PendingSync {
    /// Blocks until the disk has the writes. A file that was removed in the meantime needs nothing.
    pub fn sync(self) -> Result<(), StorageError> {
        let files = self.segments.iter().map(|files| files.log.sync());
        let dirs = self.dirs.iter().map(|dir| self.storage.disk().sync_dir(dir).during("sync", dir));
        files.chain(dirs).filter_map(Result::err).find(|error| !error.is_not_found()).map_or(Ok(()), Err)
    }
}
