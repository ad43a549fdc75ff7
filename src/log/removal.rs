//! Taking records off either end of a log. Each step leaves a log that a restart can open.

use std::sync::Weak;

use super::draft::Draft;
use super::reader::SCAN_BYTES;
use super::{Bounds, Log, StorageError};
use crate::wire::Offset;

impl Log {
    /// Hides the records before `offset`, for good. Their segments stay until [`Self::remove_oldest`].
    pub fn advance_start(&mut self, offset: Offset) -> Result<(), StorageError> {
        debug_assert!(offset <= self.end_offset());
        if offset <= self.start_offset() {
            return Ok(());
        }
        self.set_bounds(Bounds { start_offset: offset, ..self.bounds })
    }

    /// Removes the oldest `count` segments. The active one stays, so that the log keeps its end offset.
    pub fn remove_oldest(&mut self, count: usize) -> Result<(), StorageError> {
        self.prepare_removal()?;
        let mut removed = 0;
        let oldest = &self.segments[..count.min(self.segments.len().saturating_sub(1))];
        let outcome = oldest.iter().try_for_each(|segment| segment.remove_files().inspect(|()| removed += 1));
        self.segments.drain(..removed);
        outcome
    }

    /// Removes the batch that reaches `offset` and all after it. Call [`Self::settle`] next, even after an error.
    pub fn truncate_to(&mut self, offset: Offset) -> Result<(), StorageError> {
        if offset >= self.end_offset() {
            return Ok(());
        }
        if self.segments.first().is_some_and(|first| offset < first.base_offset) {
            return self.restart_at(offset);
        }
        self.remove_newest(self.segment_holding(offset) + 1)?;
        let Some(active) = self.segments.last_mut() else { return Ok(()) };
        let size = active.position_of(offset)?;
        if size == active.size() {
            return Ok(());
        }
        let mut draft = Draft::create(&self.storage, &self.dir, active.base_offset)?;
        draft.segment.summary.written_ms = active.summary.written_ms;
        let mut replace = || {
            draft.copy(&mut active.reader(SCAN_BYTES)?, 0..size, self.index_interval)?;
            draft.sync()?;
            draft.install(&self.dir)
        };
        *active = replace().inspect_err(|_| draft.discard())?;
        Ok(())
    }

    /// Removes everything, and lets the log go on at `offset`. Call [`Self::settle`] next, even after an error.
    pub fn restart_at(&mut self, offset: Offset) -> Result<(), StorageError> {
        self.remove_snapshots(|_| true)?;
        self.remove_newest(0)?;
        self.set_bounds(Bounds::default())?;
        self.start_segment(offset)
    }

    /// Forgets what was saved about offsets that the log no longer has, before other records get them.
    pub fn settle(&mut self) -> Result<(), StorageError> {
        let (first, end) = (self.segments.first().map_or(0, |first| first.base_offset), self.end_offset());
        // The active segment may be a new file, or hold what a killed process had no time to sync.
        self.synced_offset = self.synced_offset.min(self.segments.last().map_or(0, |active| active.base_offset));
        self.remove_snapshots(|offset| offset < first || offset > end)?;
        let Bounds { start_offset, clean_offset } = self.bounds;
        self.set_bounds(Bounds { start_offset: start_offset.min(end), clean_offset: clean_offset.min(end) })
    }

    fn remove_newest(&mut self, keep: usize) -> Result<(), StorageError> {
        self.prepare_removal()?;
        self.recent.clear();
        while let Some(newest) = self.segments.get(keep..).and_then(<[_]>::last) {
            newest.remove_files()?;
            self.segments.pop();
        }
        Ok(())
    }

    fn prepare_removal(&mut self) -> Result<(), StorageError> {
        self.rewrite = Weak::new();
        self.remove_leftovers()
    }
}
