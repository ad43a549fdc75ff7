//! A folder of segment files that hold batches in the order of their offsets.
//!
//! The batches are the truth: indexes and snapshots only save time, and are rebuilt when they are missing or wrong.
//! Bytes that were readable once never change, because whatever removes batches writes a new file and renames it.
//! After a failed operation, memory still agrees with the files. Nothing is written on drop.

mod draft;
mod error;
mod gaps;
mod index;
mod names;
mod read;
mod read_only;
mod reader;
mod recovery;
mod removal;
mod rewrite;
mod segment;
mod snapshot;
mod storage;
mod sync;
#[cfg(test)]
mod tests;
mod trailer;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Weak;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::wire::batch::Batch;
use crate::wire::{LeaderEpoch, Offset};
use error::During;
pub(crate) use error::StorageError;
pub(crate) use gaps::Gap;
pub(crate) use read::{Limit, TimedOffset};
pub(crate) use reader::Batches;
pub(crate) use rewrite::{Rewrite, Rewritten, Verdict};
pub(crate) use segment::Segment;
use segment::{DEFAULT_INDEX_INTERVAL, SegmentFiles};
pub(crate) use storage::Storage;
pub(crate) use sync::{PendingSync, Synced};

/// Reading this much at a start is quicker than writing a file at each stop that would spare it.
const SMALL_BYTES: u64 = 16 * 1024;
/// How many of the newest batches are found without reading anything. Tailing consumers and followers ask for these.
const RECENT_BATCHES: usize = 16;

pub(crate) struct Log {
    dir: PathBuf,
    storage: Storage,
    /// Oldest first. The last is the active one. There is none before the first write.
    segments: Vec<Segment>,
    bounds: Bounds,
    /// The offsets that have a snapshot, ascending.
    snapshots: Vec<Offset>,
    /// The bytes that a start would have to replay after the newest snapshot.
    bytes_since_snapshot: u64,
    /// For the newest batches of the active segment: the log's end offset before the batch, and its position.
    recent: VecDeque<(Offset, u64)>,
    index_interval: u64,
    /// The disk has said that it holds the batches before this offset.
    synced_offset: Offset,
    /// Alive while a rewrite is under way. Forgetting it calls the rewrite off.
    rewrite: Weak<()>,
    /// Files that a merge has yet to remove, last first. Nothing else is removed before they are gone.
    leftovers: Vec<PathBuf>,
    /// For each segment that opening scanned, the last few runs of offsets that it skips.
    skipped: Vec<std::ops::Range<Offset>>,
    /// What the `gaps` file holds.
    gaps: Vec<Gap>,
    had_torn_tail: bool,
    /// The newest snapshot and its offset, where opening removed it because the log no longer reaches it.
    snapshot_past_end: Option<Box<(serde_json::Value, Offset)>>,
}

/// The two offsets that the batches do not tell.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Bounds {
    /// Records before this offset were deleted on request.
    start_offset: Offset,
    /// Records before this offset have been compacted.
    clean_offset: Offset,
}

impl Log {
    /// A log in a folder that does not exist yet. Nothing is created before the first append.
    pub fn empty(dir: PathBuf, storage: Storage) -> Self {
        Self {
            dir,
            storage,
            segments: Vec::new(),
            bounds: Bounds::default(),
            snapshots: Vec::new(),
            bytes_since_snapshot: 0,
            recent: VecDeque::new(),
            index_interval: DEFAULT_INDEX_INTERVAL,
            synced_offset: 0,
            rewrite: Weak::new(),
            leftovers: Vec::new(),
            skipped: Vec::new(),
            gaps: Vec::new(),
            had_torn_tail: false,
            snapshot_past_end: None,
        }
    }

    pub fn set_index_interval(&mut self, bytes: u64) {
        self.index_interval = bytes;
    }

    pub fn start_offset(&self) -> Offset {
        let first = self.segments.first().map_or(0, Segment::base_offset);
        self.bounds.start_offset.min(self.end_offset()).max(first)
    }

    /// The offset that the next record gets.
    pub fn end_offset(&self) -> Offset {
        self.segments.last().map_or(0, |segment| segment.summary.end_offset)
    }

    /// Where the records that compaction has not seen begin.
    pub fn first_dirty_offset(&self) -> Offset {
        self.bounds.clean_offset.max(self.start_offset())
    }

    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    pub fn size(&self) -> u64 {
        self.segments.iter().map(Segment::size).sum()
    }

    /// The active segment's path, if its file was removed or replaced by a shorter one, so that appends are lost.
    pub fn missing_segment(&self) -> Option<PathBuf> {
        let active = self.segments.last()?;
        let path = active.files.log.path();
        let is_missing = match self.storage.disk().metadata(path) {
            Ok(found) => found.size < active.size(),
            Err(error) => error.kind() == std::io::ErrorKind::NotFound,
        };
        is_missing.then(|| path.to_owned())
    }

    /// Appends a batch that starts at or after the end offset, in one write. `now_ms` ages records without a timestamp.
    pub fn append(&mut self, batch: Batch<'_>, now_ms: i64) -> Result<(), StorageError> {
        debug_assert!(batch.base_offset() >= self.end_offset());
        if self.segments.is_empty() {
            self.start_segment(0)?;
        }
        let active = self.segments.len() - 1;
        let active = &mut self.segments[active];
        let before = (active.summary.end_offset, active.size());
        active.append(batch, self.index_interval)?;
        active.summary.written_ms = Some(now_ms);
        if self.recent.len() == RECENT_BATCHES {
            self.recent.pop_front();
        }
        self.recent.push_back(before);
        self.bytes_since_snapshot += batch.size() as u64;
        Ok(())
    }

    /// Appends a batch from [`crate::wire::batch::build`] to a log that is no partition's, and gives its base offset.
    pub fn append_own(&mut self, batch: Bytes) -> Result<Offset, StorageError> {
        let batch = Batch::parse(&batch).expect("the broker builds whole batches");
        let mut header = *batch;
        header.stamp(self.end_offset(), LeaderEpoch(0));
        self.append(Batch::from_parts(header, batch.body()), header.max_timestamp())?;
        Ok(header.base_offset())
    }

    /// Starts a new segment, unless the active one is empty.
    pub fn roll(&mut self) -> Result<(), StorageError> {
        let Some(active) = self.segments.last_mut().filter(|active| active.size() > 0) else { return Ok(()) };
        active.trim()?;
        active.save_index();
        self.start_segment(self.end_offset())
    }

    /// Prepares for a start that reads no batches. The log stays usable.
    pub fn close(&mut self) -> Result<(), StorageError> {
        self.segments.iter_mut().for_each(Segment::save_index);
        self.segments.last_mut().map_or(Ok(()), Segment::trim)
    }

    fn start_segment(&mut self, base_offset: Offset) -> Result<(), StorageError> {
        if self.segments.is_empty() {
            self.storage.disk().create_dir_all(&self.dir).during("create", &self.dir)?;
            self.segments.reserve_exact(1);
        }
        self.segments.push(Segment::create(base_offset, SegmentFiles::named(&self.storage, &self.dir, base_offset))?);
        self.recent.clear();
        Ok(())
    }

    /// The number of the segment that `offset` falls in, or of the first.
    fn segment_holding(&self, offset: Offset) -> usize {
        self.segments.partition_point(|segment| segment.base_offset <= offset).saturating_sub(1)
    }

    fn set_bounds(&mut self, bounds: Bounds) -> Result<(), StorageError> {
        if bounds != self.bounds {
            trailer::save(&self.storage, &self.dir, names::Name::Bounds, &bounds)?;
            self.bounds = bounds;
        }
        Ok(())
    }
}
