//! Snapshots: what the log's owner has learnt from the batches before an offset, saved so that it need not read them again.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::names::Name;
use super::{Log, SMALL_BYTES, Segment, StorageError, trailer};
use crate::wire::Offset;

impl Log {
    /// Saves `state` as of the end offset. Those at the start of the last two segments stay too, for a truncation.
    pub fn save_snapshot(&mut self, state: &impl Serialize) -> Result<(), StorageError> {
        let end = self.end_offset();
        let Some(newest_two) = self.segments.rchunks(2).next() else { return Ok(()) };
        let bases: Vec<_> = newest_two.iter().map(Segment::base_offset).collect();
        trailer::save(&self.storage, &self.dir, Name::Snapshot(end), state)?;
        if self.snapshots.last() != Some(&end) {
            self.snapshots.push(end);
        }
        self.bytes_since_snapshot = 0;
        self.remove_snapshots(|offset| offset != end && !bases.contains(&offset))
    }

    /// Saves `state` as the only snapshot, for when the batches that the older ones lead up to are about to change.
    pub fn replace_snapshots(&mut self, state: &impl Serialize) -> Result<(), StorageError> {
        self.save_snapshot(state)?;
        let end = self.end_offset();
        self.remove_snapshots(|offset| offset != end)
    }

    /// Whether a snapshot now would save the next start more than it costs.
    pub fn is_snapshot_worthwhile(&self) -> bool {
        self.bytes_since_snapshot > SMALL_BYTES
    }

    /// The newest intact snapshot, and the offset from which batches have to be applied to it.
    pub fn load_snapshot<T: DeserializeOwned + Default>(&mut self) -> Result<(T, Offset), StorageError> {
        let (state, offset) = loop {
            let Some(&offset) = self.snapshots.last() else { break (T::default(), 0) };
            let file = self.storage.file(Name::Snapshot(offset).in_dir(&self.dir));
            if let Some(state) = trailer::read(&file)? {
                break (state, offset);
            }
            tracing::warn!("{:?} is scrambled, and is rebuilt from the batches", file.path());
            self.remove_snapshots(|other| other == offset)?;
        };
        let later = self.segments.iter().filter(|segment| segment.summary.end_offset > offset);
        self.bytes_since_snapshot = later.map(Segment::size).sum();
        Ok((state, offset))
    }

    /// The snapshot that opening found beyond the end of the log, and its offset. It knows of the lost batches.
    pub fn snapshot_past_end<T: DeserializeOwned>(&mut self) -> Option<(T, Offset)> {
        let (state, offset) = *self.snapshot_past_end.take()?;
        Some((serde_json::from_value(state).ok()?, offset))
    }

    /// Reads the newest snapshot into memory if it lies beyond the end, before [`Self::settle`] removes it.
    pub(super) fn keep_snapshot_past_end(&mut self) -> Result<(), StorageError> {
        if let Some(&offset) = self.snapshots.iter().max().filter(|offset| **offset > self.end_offset()) {
            let state = trailer::read(&self.storage.file(Name::Snapshot(offset).in_dir(&self.dir)))?;
            self.snapshot_past_end = state.map(|state| Box::new((state, offset)));
        }
        Ok(())
    }

    pub fn remove_snapshots(&mut self, is_unwanted: impl Fn(Offset) -> bool) -> Result<(), StorageError> {
        while let Some(number) = self.snapshots.iter().position(|offset| is_unwanted(*offset)) {
            self.storage.remove(&Name::Snapshot(self.snapshots[number]).in_dir(&self.dir))?;
            self.snapshots.remove(number);
        }
        Ok(())
    }
}
