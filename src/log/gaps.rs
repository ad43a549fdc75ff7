//! Offsets that a log has lost to damage. They are recorded on disk until the log's owner has checked what they held.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Weak;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::draft::Draft;
use super::names::Name;
use super::reader::SCAN_BYTES;
use super::{Log, StorageError, trailer};
use crate::wire::Offset;
use crate::wire::batch::Batch;

/// More unreadable bytes than this are not examined.
const MAX_EXAMINED_BYTES: u64 = 16 * 1024 * 1024;

/// The `gaps` file stores it, so these names are part of the data format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Gap {
    pub start: Offset,
    /// None at the end of the log, where nothing says how many offsets were lost.
    pub end: Option<Offset>,
    /// The name of the `.damaged` file that holds the unreadable bytes. None where the bytes are gone.
    damaged_file: Option<String>,
    is_checked: bool,
}

impl Gap {
    pub fn new(start: Offset, end: Option<Offset>, damaged_file: Option<String>) -> Self {
        Self { start, end, damaged_file, is_checked: false }
    }

    pub fn offsets(&self) -> Range<Offset> {
        self.start..self.end.unwrap_or(Offset::MAX)
    }

    pub fn has_damaged_bytes(&self) -> bool {
        self.damaged_file.is_some()
    }
}

impl Log {
    /// The gaps that are not checked yet, in order. In a compacted log only unreadable bytes make a gap, because
    /// compaction skips offsets too.
    pub fn unchecked_gaps(&self, is_compacted: bool) -> Vec<Gap> {
        let is_recorded = |missing: &Range<Offset>| {
            self.gaps.iter().any(|gap| gap.start <= missing.start && gap.end.is_some_and(|end| missing.end <= end))
        };
        let missing = if is_compacted { Vec::new() } else { self.missing_offsets() };
        let missing =
            missing.into_iter().filter(|it| !is_recorded(it)).map(|it| Gap::new(it.start, Some(it.end), None));
        // A gap at the end is closed by the next append.
        let is_due = |gap: &&Gap| !gap.is_checked && (gap.end.is_some() || gap.start == self.end_offset());
        let mut gaps: Vec<_> = self.gaps.iter().filter(is_due).cloned().chain(missing).collect();
        gaps.sort_by_key(|gap| gap.start);
        gaps
    }

    /// Records that no later start needs to check these gaps.
    pub fn mark_checked(&mut self, checked: &[Gap]) -> Result<(), StorageError> {
        checked.iter().try_for_each(|gap| self.record_gap(Gap { is_checked: true, ..gap.clone() }))
    }

    /// The unreadable bytes of a gap, unless they are gone or too many.
    pub fn damaged_bytes(&self, gap: &Gap) -> Option<Vec<u8>> {
        let file = self.storage.file(self.dir.join(gap.damaged_file.as_ref()?));
        let size = file.size().ok().filter(|size| *size <= MAX_EXAMINED_BYTES)?;
        file.read(0, size as usize).ok()
    }

    /// Whether opening cut an unfinished write off the end.
    pub fn had_torn_tail(&self) -> bool {
        self.had_torn_tail
    }

    /// Puts batches at their own offsets, which must lie before the end offset. A batch that is in the way moves to a
    /// `.damaged` file.
    pub fn insert(&mut self, batches: &BTreeMap<Offset, Bytes>) -> Result<(), StorageError> {
        self.rewrite = Weak::new();
        self.recent.clear();
        let batches: Vec<_> = batches.values().filter_map(|bytes| Batch::parse(bytes)).collect();
        let mut by_segment = BTreeMap::<_, Vec<_>>::new();
        for batch in batches {
            by_segment.entry(self.segment_holding(batch.base_offset())).or_default().push(batch);
        }
        for (number, batches) in by_segment {
            let mut draft = Draft::create(&self.storage, &self.dir, self.segments[number].base_offset)?;
            let merged = self.merge(number, &batches, &mut draft).and_then(|()| draft.install(&self.dir));
            self.segments[number] = merged.inspect_err(|_| draft.discard())?;
        }
        Ok(())
    }

    /// Adds a gap to the `gaps` file, in place of an entry for the same offsets.
    pub(super) fn record_gap(&mut self, gap: Gap) -> Result<(), StorageError> {
        let others = self.gaps.iter().filter(|other| other.offsets() != gap.offsets()).cloned();
        let gaps: Vec<_> = others.chain([gap.clone()]).collect();
        trailer::save(&self.storage, &self.dir, Name::Gaps, &gaps)?;
        self.gaps = gaps;
        Ok(())
    }

    /// Writes a segment's batches and the new ones to `draft`, in the order of their offsets.
    fn merge(&self, number: usize, new: &[Batch<'_>], draft: &mut Draft) -> Result<(), StorageError> {
        let segment = &self.segments[number];
        let (mut reader, mut position, mut pending) = (segment.reader(SCAN_BYTES)?, 0, new.iter().peekable());
        draft.segment.summary.written_ms = segment.summary.written_ms;
        while position < segment.size() {
            let header = reader.header(position)?;
            while let Some(batch) = pending.next_if(|batch| batch.base_offset() <= header.last_offset()) {
                draft.segment.append(*batch, self.index_interval)?;
            }
            let bytes = position..position + header.size() as u64;
            position = bytes.end;
            if draft.segment.summary.end_offset > header.base_offset() {
                self.set_aside(&mut reader, segment.base_offset, bytes)?;
            } else {
                draft.copy(&mut reader, bytes, self.index_interval)?;
            }
        }
        pending.try_for_each(|batch| draft.segment.append(*batch, self.index_interval))?;
        draft.sync()
    }
}
