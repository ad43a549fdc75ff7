//! A new version of a segment, written beside the old one and then renamed over it.

use std::ops::Range;
use std::path::Path;

use super::names::Name;
use super::reader::Reader;
use super::segment::SegmentFiles;
use super::{Segment, Storage, StorageError};
use crate::wire::Offset;

pub(super) struct Draft {
    /// Names the file of batches.
    pub number: u64,
    pub segment: Segment,
}

impl Draft {
    pub fn create(storage: &Storage, dir: &Path, base_offset: Offset) -> Result<Self, StorageError> {
        let [number, index_number] = [(); 2].map(|()| storage.unique_number());
        let files = SegmentFiles::at(storage, Name::Draft(number).in_dir(dir), Name::Draft(index_number).in_dir(dir));
        Ok(Self { number, segment: Segment::create(base_offset, files)? })
    }

    /// Adds a range of whole batches from another segment.
    pub fn copy(&mut self, source: &mut Reader, range: Range<u64>, index_interval: u64) -> Result<(), StorageError> {
        let start = self.segment.size();
        let file = &self.segment.files.log;
        source.pieces(range.clone(), |position, piece| file.write(start + position - range.start, [piece]))?;
        let mut position = range.start;
        while position < range.end {
            let header = source.header(position)?;
            self.segment.note(&header, index_interval);
            position += header.size() as u64;
        }
        Ok(())
    }

    /// Makes sure that a loss of power cannot leave the segment's name on an empty file.
    pub fn sync(&self) -> Result<(), StorageError> {
        self.segment.files.log.sync()
    }

    /// Takes the place of the segment with the same base offset, in one step. After an error that segment is still there.
    pub fn install(&mut self, dir: &Path) -> Result<Segment, StorageError> {
        let drafted = self.segment.files.clone();
        let storage = drafted.log.storage();
        let base_offset = self.segment.base_offset;
        let files = SegmentFiles::named(storage, dir, base_offset);
        files.index.file.remove()?;
        storage.rename(drafted.log.path(), files.log.path())?;

        match storage.rename(drafted.index.file.path(), files.index.file.path()) {
            Ok(()) if !drafted.index.is_lost() => {}
            Err(error) if error.is_not_found() && !drafted.index.is_lost() => {}
            _ => files.index.abandon(),
        }
        let mut segment = std::mem::replace(&mut self.segment, Segment::blank(base_offset, drafted));
        segment.files = files;
        segment.save_index();
        Ok(segment)
    }

    pub fn discard(&self) {
        let files = &self.segment.files;
        files.index.abandon();
        files.log.storage().tidy(files.log.path());
    }
}
