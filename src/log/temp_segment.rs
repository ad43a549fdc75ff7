//! A temporary segment: a new version of a segment, written beside the old one and then renamed over it.
//!
//! Compaction, truncation and recovery all replace a segment this way, so a fetch that still has the old file open
//! never sees its bytes change. The `.draft` files play the part of Kafka's `.cleaned` files.

use std::ops::Range;
use std::path::Path;

use super::file_name::LogFileName;
use super::reader::SegmentReader;
use super::segment::SegmentFiles;
use super::{LogSegment, Storage, StorageError};
use crate::wire::Offset;

pub(super) struct TempSegment {
    /// The number in the name of the temporary log file, `N.draft`.
    pub number: u64,
    pub segment: LogSegment,
}

impl TempSegment {
    pub fn create(storage: &Storage, dir: &Path, base_offset: Offset) -> Result<Self, StorageError> {
        let [number, index_number] = [(); 2].map(|()| storage.unique_number());
        let files = SegmentFiles::from_paths(
            storage,
            LogFileName::Temp(number).in_dir(dir),
            LogFileName::Temp(index_number).in_dir(dir),
        );
        Ok(Self { number, segment: LogSegment::create(base_offset, files)? })
    }

    /// Appends the batches in a byte range of another segment, and indexes them. The range must hold complete batches.
    pub fn copy_batches(
        &mut self,
        source: &mut SegmentReader,
        range: Range<u64>,
        index_interval: u64,
    ) -> Result<(), StorageError> {
        let start = self.segment.size();
        let file = &self.segment.files.log;
        source.for_each_chunk(range.clone(), |position, piece| file.write(start + position - range.start, [piece]))?;
        let mut position = range.start;
        while position < range.end {
            let header = source.read_header(position)?;
            self.segment.track_batch(&header, index_interval);
            position += header.size() as u64;
        }
        Ok(())
    }

    /// Flushes the file. Call this before [`Self::swap_in`], or a power loss could leave an empty file under the
    /// segment's name.
    pub fn sync(&self) -> Result<(), StorageError> {
        self.segment.files.log.sync()
    }

    /// Atomically replaces the segment that has the same base offset, and returns the new segment. After an error the
    /// old segment is still in place, or the next start puts it back.
    pub fn swap_in(&mut self, dir: &Path) -> Result<LogSegment, StorageError> {
        let temp_files = self.segment.files.clone();
        let storage = temp_files.log.storage();
        let base_offset = self.segment.base_offset;
        let files = SegmentFiles::for_base_offset(storage, dir, base_offset);
        files.index.file.remove()?;
        match storage.rename(temp_files.log.path(), files.log.path()) {
            Err(error) if error.is_permission_denied() => self.replace_in_two_steps(dir)?,
            outcome => outcome?,
        }

        match storage.rename(temp_files.index.file.path(), files.index.file.path()) {
            Ok(()) if !temp_files.index.is_invalidated() => {}
            Err(error) if error.is_not_found() && !temp_files.index.is_invalidated() => {}
            _ => files.index.invalidate(),
        }
        let mut segment = std::mem::replace(&mut self.segment, LogSegment::empty(base_offset, temp_files));
        segment.files = files;
        segment.save_index();
        Ok(segment)
    }

    /// Moves the old segment away, and then gives this one its name. Windows can always rename an open file, but can
    /// replace one only on a local NTFS volume, and not under Wine. Recovery undoes a crash between the steps.
    fn replace_in_two_steps(&self, dir: &Path) -> Result<(), StorageError> {
        let temp = &self.segment.files.log;
        let storage = temp.storage();
        let base = self.segment.base_offset;
        let [segment, replaced] =
            [LogFileName::Segment(base), LogFileName::Replaced(base)].map(|name| name.in_dir(dir));
        storage.rename(&segment, &replaced)?;
        if let Err(error) = storage.rename(temp.path(), &segment) {
            return storage.rename(&replaced, &segment).and(Err(error));
        }
        // A deleted file keeps its name there until it is closed, and the next replacement needs that name.
        let obsolete = LogFileName::Temp(storage.unique_number()).in_dir(dir);
        storage.remove_best_effort(if storage.rename(&replaced, &obsolete).is_ok() { &obsolete } else { &replaced });
        Ok(())
    }

    /// Deletes the temporary files. A failure is ignored, because the next start deletes them too.
    pub fn discard(&self) {
        let files = &self.segment.files;
        files.index.invalidate();
        files.log.storage().remove_best_effort(files.log.path());
    }
}
