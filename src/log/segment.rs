//! A log segment: one file of record batches, with its index and a summary of its content. It is Kafka's `LogSegment`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::file_name::LogFileName;
use super::index::{IndexEntry, IndexFile, SegmentIndex};
use super::reader::{SegmentRange, SegmentReader};
use super::storage::CachedFile;
use super::{CHEAP_SCAN_BYTES, Storage, StorageError};
use crate::wire::Offset;
use crate::wire::batch::{BatchHeader, HEADER_BYTES, NO_TIMESTAMP, RecordBatch};

/// Kafka's default `index.interval.bytes`, used where no topic config applies.
pub(super) const DEFAULT_INDEX_INTERVAL: u64 = 4096;

pub(crate) struct LogSegment {
    pub(super) base_offset: Offset,
    pub(super) files: Arc<SegmentFiles>,
    pub(super) summary: SegmentSummary,
    pub(super) index: SegmentIndex,
    /// Whether the index file is up to date with the segment.
    is_index_saved: bool,
    /// Whether a failed write may have left bytes after the last complete batch.
    has_partial_write: bool,
}

pub(super) struct SegmentFiles {
    pub log: CachedFile,
    pub index: IndexFile,
}

impl SegmentFiles {
    pub fn for_base_offset(storage: &Storage, dir: &Path, base_offset: Offset) -> Arc<Self> {
        Self::from_paths(
            storage,
            LogFileName::Segment(base_offset).in_dir(dir),
            LogFileName::Index(base_offset).in_dir(dir),
        )
    }

    pub fn from_paths(storage: &Storage, log: PathBuf, index: PathBuf) -> Arc<Self> {
        Arc::new(Self { log: storage.file(log), index: IndexFile::new(storage.file(index)) })
    }
}

/// Facts about a segment's content, saved with its index so that a restart need not scan it. The field names are stored
/// in the index file.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SegmentSummary {
    pub size: u64,
    pub end_offset: Offset,
    pub last_position: u64,
    first_timestamp: i64,
    max_timestamp: i64,
    /// The wall-clock time of the last append. A scan cannot recover it.
    pub written_ms: Option<i64>,
    /// The log file's modification time when the index was saved. If it has changed since, the index is stale.
    pub modified: Option<Duration>,
    indexed_position: u64,
    indexed_timestamp: i64,
    /// How many entries Kafka's offset index and time index would have, so that `segment.index.bytes` rolls the segment
    /// where Kafka would.
    offset_entries: u64,
    time_entries: u64,
}

impl LogSegment {
    pub fn base_offset(&self) -> Offset {
        self.base_offset
    }

    pub fn size(&self) -> u64 {
        self.summary.size
    }

    /// The max timestamp of the first batch, from which `segment.ms` counts. `None` if that batch has no timestamp.
    pub fn first_timestamp(&self) -> Option<i64> {
        Some(self.summary.first_timestamp).filter(|timestamp| *timestamp >= 0)
    }

    pub fn max_timestamp(&self) -> i64 {
        self.summary.max_timestamp
    }

    /// The time from which retention ages the segment: its largest record timestamp, or else the time of its last
    /// append.
    pub fn largest_timestamp(&self) -> Option<i64> {
        Some(self.max_timestamp()).filter(|timestamp| *timestamp >= 0).or(self.summary.written_ms)
    }

    /// The time of the last append, which is the file's modification time if the segment was recovered by a scan.
    pub fn last_modified_ms(&self) -> Result<i64, StorageError> {
        self.summary.written_ms.map_or_else(|| Ok(self.files.log.modified()?.as_millis() as i64), Ok)
    }

    /// Whether Kafka's offset index or time index would be full at a size of `max_bytes`.
    pub fn is_index_full(&self, max_bytes: u64) -> bool {
        self.summary.offset_entries >= max_bytes / 8 || self.summary.time_entries + 1 >= max_bytes / 12
    }

    /// Returns a segment with no batches. It touches no file.
    pub(super) fn empty(base_offset: Offset, files: Arc<SegmentFiles>) -> Self {
        let summary = SegmentSummary {
            size: 0,
            end_offset: base_offset,
            last_position: 0,
            first_timestamp: NO_TIMESTAMP,
            max_timestamp: NO_TIMESTAMP,
            written_ms: None,
            modified: None,
            indexed_position: 0,
            indexed_timestamp: NO_TIMESTAMP,
            offset_entries: 0,
            time_entries: 0,
        };
        Self::from_saved_index(base_offset, files, SegmentIndex::default(), summary)
    }

    pub(super) fn from_saved_index(
        base_offset: Offset,
        files: Arc<SegmentFiles>,
        index: SegmentIndex,
        summary: SegmentSummary,
    ) -> Self {
        Self { base_offset, files, summary, index, is_index_saved: true, has_partial_write: false }
    }

    pub(super) fn create(base_offset: Offset, files: Arc<SegmentFiles>) -> Result<Self, StorageError> {
        files.log.create()?;
        Ok(Self::empty(base_offset, files))
    }

    /// Writes a batch at the end of the file and indexes it. After an error the segment is unchanged.
    pub(super) fn append(&mut self, batch: RecordBatch<'_>, index_interval: u64) -> Result<(), StorageError> {
        self.truncate_partial_write()?;
        if let Err(error) = self.files.log.write(self.size(), [batch.as_bytes(), batch.body()]) {
            self.has_partial_write = self.files.log.truncate(self.size()).is_err();
            return Err(error);
        }
        self.track_batch(&batch, index_interval);
        Ok(())
    }

    /// Updates the summary and the index for a batch that is already in the file, at the segment's end. Index entries
    /// are added at the same batches as in Kafka.
    pub(super) fn track_batch(&mut self, header: &BatchHeader, index_interval: u64) {
        let summary = &mut self.summary;
        let position = summary.size;
        let max_timestamp_before = summary.max_timestamp;
        if position == 0 {
            summary.first_timestamp = header.max_timestamp();
        }
        summary.size += header.size() as u64;
        summary.end_offset = header.next_offset();
        summary.last_position = position;
        summary.max_timestamp = max_timestamp_before.max(header.max_timestamp());
        self.is_index_saved = false;
        if position - summary.indexed_position > index_interval
            && let Ok(short_position) = u32::try_from(position)
        {
            summary.offset_entries += 1;
            summary.time_entries += u64::from(summary.max_timestamp > summary.indexed_timestamp);
            summary.indexed_position = position;
            summary.indexed_timestamp = summary.max_timestamp;
            let base_offset = header.base_offset();
            let last_offset_delta = header.last_offset_delta();
            let entry = IndexEntry { base_offset, last_offset_delta, position: short_position, max_timestamp_before };
            self.index.push(entry, &self.files.index);
        }
    }

    /// Truncates any bytes that a failed write left after the last batch.
    pub(super) fn truncate_partial_write(&mut self) -> Result<(), StorageError> {
        if self.has_partial_write {
            self.files.log.truncate(self.size())?;
            self.has_partial_write = false;
        }
        Ok(())
    }

    /// Saves the index and the summary, so that the next start need not scan the segment. A small segment is skipped,
    /// unless its records have no timestamps and retention needs its write time.
    pub(super) fn save_index(&mut self) {
        let needs_write_time = self.max_timestamp() < 0 && self.summary.written_ms.is_some();
        if !self.is_index_saved && (self.size() > CHEAP_SCAN_BYTES || needs_write_time) {
            self.summary.modified = self.files.log.modified().ok();
            self.index.save(&self.summary, &self.files.index);
            self.is_index_saved = true;
        }
    }

    /// Deletes both files. The index goes first, so that it can never be mistaken for the index of a later segment with
    /// the same base offset.
    pub(super) fn remove_files(&self) -> Result<(), StorageError> {
        self.paths().iter().try_for_each(|path| self.files.log.storage().remove(path))
    }

    /// The files that the segment may have, in the order in which to delete them. A failed replacement can leave a
    /// `.replaced` file. If that outlived the log file, recovery would bring the segment back.
    pub(super) fn paths(&self) -> [PathBuf; 3] {
        let log = self.files.log.path();
        let replaced = LogFileName::Replaced(self.base_offset).in_dir(log.parent().unwrap_or(log));
        [self.files.index.file.path().to_owned(), replaced, log.to_owned()]
    }

    /// The file position of the first batch that ends at or after `offset`, or the segment's size if there is none. It
    /// is Kafka's `translateOffset`.
    pub(super) fn position_of(&self, offset: Offset) -> Result<u64, StorageError> {
        if offset <= self.base_offset {
            return Ok(0);
        }
        if offset >= self.summary.end_offset {
            return Ok(self.size());
        }
        let (entry, _) = self.index.lookup(&self.files.index, |entry| entry.base_offset <= offset);
        let mut position = entry.map_or(0, |entry| entry.position.into());
        if entry.is_some_and(|entry| offset <= entry.last_offset()) {
            return Ok(position);
        }
        // All batches between two index entries start within one index interval, so one read usually covers their
        // headers.
        let mut reader = self.reader(DEFAULT_INDEX_INTERVAL as usize + HEADER_BYTES)?;
        loop {
            let header = reader.read_header(position)?;
            if header.last_offset() >= offset {
                return Ok(position);
            }
            position += header.size() as u64;
        }
    }

    /// Where to start a search for `timestamp`: every record before this position has a smaller timestamp.
    pub(super) fn position_before_timestamp(&self, timestamp: i64) -> u64 {
        let (entry, _) = self.index.lookup(&self.files.index, |entry| entry.max_timestamp_before < timestamp);
        entry.filter(|_| timestamp > NO_TIMESTAMP).map_or(0, |entry| entry.position.into())
    }

    /// The last offset of the first indexed batch at or after `position`, if there is one.
    pub(super) fn indexed_offset_from(&self, position: u64) -> Option<Offset> {
        let (_, entry) = self.index.lookup(&self.files.index, |entry| u64::from(entry.position) < position);
        entry.map(|entry| entry.last_offset())
    }

    pub(super) fn reader(&self, read_ahead: usize) -> Result<SegmentReader, StorageError> {
        SegmentReader::new(&self.files, self.size(), read_ahead)
    }

    pub(super) fn range_from(&self, position: u64) -> SegmentRange {
        SegmentRange { files: self.files.clone(), range: position..self.size() }
    }
}
