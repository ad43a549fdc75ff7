//! Forcing a log's writes onto the disk, which is slow and so happens without the log.
//!
//! Writes count as synced only once the disk has said so. Until then, whoever waits for them syncs them too.

use std::path::PathBuf;
use std::sync::Arc;

use super::error::During;
use super::segment::SegmentFiles;
use super::{Log, Storage, StorageError};
use crate::wire::Offset;

/// A partition's folder, its broker's, and the data directory.
const FOLDER_DEPTH: usize = 3;

/// Writes that are due to be forced onto the disk.
#[must_use]
pub(crate) struct PendingSync {
    storage: Storage,
    segments: Vec<Arc<SegmentFiles>>,
    /// The folders that may have gained a name.
    dirs: Vec<PathBuf>,
    end_offset: Offset,
}

/// Writes that the disk has.
#[must_use]
pub(crate) struct Synced(PendingSync);

impl Log {
    /// How many offsets a loss of power could take.
    pub fn unsynced_records(&self) -> i64 {
        self.end_offset() - self.synced_offset
    }

    pub fn start_sync(&self) -> PendingSync {
        let unsynced = &self.segments[self.segment_holding(self.synced_offset)..];
        let has_new_file = unsynced.last().is_some_and(|active| active.base_offset >= self.synced_offset);
        let dirs = self.dir.ancestors().take(if has_new_file { FOLDER_DEPTH } else { 0 }).map(PathBuf::from).collect();
        let segments = unsynced.iter().map(|segment| segment.files.clone()).collect();
        PendingSync { storage: self.storage.clone(), segments, dirs, end_offset: self.end_offset() }
    }

    /// It counts for nothing if the active segment is another by now, since a truncation may have come between.
    pub fn finish_sync(&mut self, Synced(sync): Synced) {
        let mut last_two = self.segments.last().into_iter().zip(sync.segments.last());
        if last_two.any(|(active, synced)| Arc::ptr_eq(&active.files, synced)) {
            self.synced_offset = self.synced_offset.max(sync.end_offset);
        }
    }
}

impl PendingSync {
    /// Blocks until the disk has the writes. A file that was removed in the meantime needs nothing.
    pub fn sync(self) -> Result<Synced, StorageError> {
        let files = self.segments.iter().map(|files| files.log.sync());
        let dirs = self.dirs.iter().map(|dir| self.storage.sync_dir(dir).during("sync", dir));
        let failure = files.chain(dirs).filter_map(Result::err).find(|error| !error.is_not_found());
        failure.map_or(Ok(Synced(self)), Err)
    }
}
