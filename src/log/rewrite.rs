//! Replacing a log's oldest segments with filtered copies, while appends and reads continue. This is the file handling
//! of compaction; the replica decides which records stay.
//!
//! 1. [`Log::start_rewrite`] selects the segments, under the partition's lock.
//! 2. [`SegmentRewrite::write`] copies them to temporary segments, without the lock.
//! 3. [`Log::replace_segments`] swaps the copies in, under the lock. It goes oldest first, so a crash leaves a log
//!    whose start is rewritten and whose remainder is unchanged.

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;

use super::error::IoResultExt;
use super::file_name::LogFileName;
use super::reader::SegmentRange;
use super::temp_segment::TempSegment;
use super::{BatchIterator, Log, LogBounds, Storage, StorageError};
use crate::wire::Offset;
use crate::wire::batch::{MalformedBatch, RecordBatch};

/// What a rewrite does with one batch.
pub(crate) enum BatchRetention {
    Retain,
    Delete,
    Replace(Bytes),
}

/// A rewrite in progress, of the log's oldest segments. It never includes the active segment.
pub(crate) struct SegmentRewrite {
    dir: PathBuf,
    storage: Storage,
    sources: Vec<SourceSegment>,
    index_interval: u64,
    token: Arc<()>,
}

struct SourceSegment {
    segment_range: SegmentRange,
    base_offset: Offset,
    next_base_offset: Offset,
    written_ms: Option<i64>,
}

/// The result of a rewrite: temporary segments that are ready to be swapped in, each with the end offset of the
/// segments that it replaces.
pub(crate) struct RewrittenSegments {
    temp_segments: Vec<(TempSegment, Offset)>,
    first_dirty_offset: Offset,
    token: Arc<()>,
}

impl Log {
    /// Starts a rewrite of the oldest `count` segments. Returns `None` if another rewrite is in progress.
    pub fn start_rewrite(&mut self, count: usize) -> Option<SegmentRewrite> {
        if self.active_rewrite.strong_count() > 0 {
            return None;
        }
        let token = Arc::new(());
        self.active_rewrite = Arc::downgrade(&token);
        let sources = self.segments.array_windows().take(count).map(|[segment, next]| SourceSegment {
            segment_range: segment.range_from(0),
            base_offset: segment.base_offset,
            next_base_offset: next.base_offset,
            written_ms: segment.summary.written_ms,
        });
        let dir = self.dir.clone();
        let storage = self.storage.clone();
        Some(SegmentRewrite { dir, storage, sources: sources.collect(), index_interval: self.index_interval, token })
    }

    /// Whether the rewrite is still valid. Deleting, truncating or repairing segments in the meantime cancels it.
    pub fn is_rewrite_valid(&self, rewritten: &RewrittenSegments) -> bool {
        self.active_rewrite.ptr_eq(&Arc::downgrade(&rewritten.token))
    }

    /// Swaps the rewritten segments in, and advances the first dirty offset. If the rewrite was cancelled, it only
    /// deletes them.
    pub fn replace_segments(&mut self, mut rewritten: RewrittenSegments) -> Result<(), StorageError> {
        if !self.is_rewrite_valid(&rewritten) {
            rewritten.discard();
            return Ok(());
        }
        rewritten.temp_segments.reverse();
        while let Some((mut temp, end)) = rewritten.temp_segments.pop() {
            if let Err(error) = self.swap_in_segment(&mut temp, end) {
                rewritten.discard();
                return Err(error);
            }
        }
        self.delete_pending_files()?;
        self.set_bounds(LogBounds { first_dirty_offset: rewritten.first_dirty_offset, ..self.bounds })
    }

    /// Swaps in one temporary segment. The rename is the commit point. The merge file, created before it, tells
    /// recovery which other segments the rename made obsolete.
    fn swap_in_segment(&mut self, temp: &mut TempSegment, end: Offset) -> Result<(), StorageError> {
        self.delete_pending_files().inspect_err(|_| temp.discard())?;
        let base = temp.segment.base_offset;
        let replaced = self.floor_segment_index(base)..self.floor_segment_index(end);
        let merge = LogFileName::Merge { base, end, temp: temp.number }.in_dir(&self.dir);
        let created = self.storage.with_descriptor(|disk| disk.create(&merge)).during("create", &merge);
        match created.and_then(|_| temp.swap_in(&self.dir)) {
            Ok(segment) => {
                self.pending_deletions.push(merge);
                for obsolete in self.segments.splice(replaced, [segment]).skip(1) {
                    self.pending_deletions.extend(obsolete.paths().into_iter().rev());
                }
                Ok(())
            }
            Err(error) => {
                // Delete the merge file first. If it outlived the temporary segment, recovery would conclude that the
                // rename had happened.
                temp.segment.files.index.invalidate();
                self.pending_deletions.extend([temp.segment.files.log.path().to_owned(), merge]);
                self.delete_pending_files().and(Err(error))
            }
        }
    }

    pub(super) fn delete_pending_files(&mut self) -> Result<(), StorageError> {
        while let Some(path) = self.pending_deletions.last() {
            self.storage.remove(path)?;
            self.pending_deletions.pop();
        }
        Ok(())
    }
}

impl SegmentRewrite {
    /// The offset after the last segment being rewritten.
    pub fn end_offset(&self) -> Offset {
        self.sources.last().map_or(0, |source| source.next_base_offset)
    }

    /// Iterates over the source segments, from the first batch that ends at or after `from`.
    pub fn batches(&self, from: Offset) -> BatchIterator {
        let later = self.sources.iter().filter(|source| source.next_base_offset > from);
        BatchIterator::new(later.map(|source| source.segment_range.clone()).collect(), from)
    }

    /// Wraps an error in a batch's records in an error that names this log.
    pub fn malformed_batch_error(&self, cause: MalformedBatch) -> StorageError {
        StorageError::new("compact", &self.dir, std::io::Error::other(cause))
    }

    /// Copies the segments that start below `first_dirty_offset` through `filter`. Adjacent segments whose total size fits in
    /// `segment_bytes` are merged, as in Kafka's `groupSegmentsBySize`.
    pub fn write(
        &self,
        first_dirty_offset: Offset,
        segment_bytes: u64,
        mut filter: impl FnMut(RecordBatch<'_>) -> Result<BatchRetention, MalformedBatch>,
    ) -> Result<RewrittenSegments, StorageError> {
        let mut rewritten =
            RewrittenSegments { temp_segments: Vec::new(), first_dirty_offset, token: self.token.clone() };
        let mut sources =
            &self.sources[..self.sources.partition_point(|source| source.base_offset < first_dirty_offset)];
        while !sources.is_empty() {
            let mut size = 0;
            let fitting = sources.iter().take_while(|source| {
                size += source.segment_range.range.end;
                size <= segment_bytes
            });
            let group;
            (group, sources) = sources.split_at(fitting.count().max(1));
            match self.write_group(group, &mut filter) {
                Ok(temp) => rewritten.temp_segments.push(temp),
                Err(error) => {
                    rewritten.discard();
                    return Err(error);
                }
            }
        }
        Ok(rewritten)
    }

    fn write_group(
        &self,
        group: &[SourceSegment],
        filter: &mut impl FnMut(RecordBatch<'_>) -> Result<BatchRetention, MalformedBatch>,
    ) -> Result<(TempSegment, Offset), StorageError> {
        let first = &group[0];
        let last = &group[group.len() - 1];
        let mut temp = TempSegment::create(&self.storage, &self.dir, first.base_offset)?;
        temp.segment.summary.written_ms = last.written_ms;
        let mut batches = BatchIterator::new(group.iter().map(|source| source.segment_range.clone()).collect(), 0);
        let mut fill = || {
            while let Some(batch) = batches.next()? {
                let retention = filter(batch).map_err(|cause| self.malformed_batch_error(cause))?;
                let kept = match &retention {
                    BatchRetention::Retain => Some(batch),
                    BatchRetention::Delete => None,
                    BatchRetention::Replace(bytes) => RecordBatch::parse(bytes),
                };
                kept.map_or(Ok(()), |batch| temp.segment.append(batch, self.index_interval))?;
            }
            temp.sync()
        };
        fill().inspect_err(|_| temp.discard())?;
        Ok((temp, last.next_base_offset))
    }
}

impl RewrittenSegments {
    pub fn discard(self) {
        self.temp_segments.iter().for_each(|(temp, _)| temp.discard());
    }
}
