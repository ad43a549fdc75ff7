//! Reading a partition as a consumer would see it, for the broker's own use.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use super::Partition;
use crate::partition::{Isolation, Limit};
use crate::wire::Offset;
use crate::wire::batch::{self, Batch};

/// How much of the log is in memory at a time.
const STRETCH: Limit = Limit { max_bytes: 256 * 1024, at_least_one: true };

impl Partition {
    /// Visits the batches of records from the one that holds `offset`, leaving out markers and aborted
    /// transactions. It gives the offset after the last batch that it passed.
    pub fn browse(
        &self,
        mut offset: Offset,
        mut visit: impl FnMut(&Batch<'_>) -> anyhow::Result<ControlFlow<()>>,
    ) -> anyhow::Result<Offset> {
        loop {
            let read = {
                let mut state = self.lock();
                state.check(None, false)?;
                offset = offset.clamp(state.replica.log_start_offset(), state.replica.log_end_offset());
                state.replica.read(offset, STRETCH, Isolation::Committed)?
            };
            let Some(range) = read.records else { return Ok(offset) };
            let mut aborted = BTreeSet::from_iter(read.aborted);
            for batch in batch::whole_batches(&range.read()?) {
                let began = batch
                    .transaction()
                    .and_then(|id| aborted.range((id, 0)..=(id, batch.last_offset())).next().copied());
                match began {
                    Some(transaction) if batch.is_control() => drop(aborted.remove(&transaction)),
                    None if !batch.is_control() && visit(&batch)?.is_break() => return Ok(offset),
                    _ => {}
                }
                offset = batch.next_offset();
            }
        }
    }

    /// Visits the batches of records that reach into `offsets`, each with the fate of its transaction if it has one.
    #[cfg(feature = "http")]
    pub fn browse_uncommitted(
        &self,
        mut offsets: std::ops::Range<Offset>,
        mut visit: impl FnMut(&Batch<'_>, Option<crate::partition::Fate>) -> anyhow::Result<ControlFlow<()>>,
    ) -> anyhow::Result<()> {
        // Most callers want a few records.
        let mut stretch = Limit { max_bytes: STRETCH.max_bytes / 16, ..STRETCH };
        while !offsets.is_empty() {
            let read = {
                let mut state = self.lock();
                state.check(None, false)?;
                let offset = offsets.start.clamp(state.replica.log_start_offset(), state.replica.log_end_offset());
                state.replica.read(offset, stretch, Isolation::HighWatermark)?
            };
            let (Some(range), before) = (read.records, offsets.start) else { break };
            for batch in batch::whole_batches(&range.read()?) {
                if batch.base_offset() >= offsets.end {
                    return Ok(());
                }
                let fate =
                    || batch.transaction().map(|producer| self.lock().replica.fate(producer, batch.base_offset()));
                if !batch.is_control() && visit(&batch, fate())?.is_break() {
                    return Ok(());
                }
                offsets.start = batch.next_offset();
            }
            anyhow::ensure!(offsets.start > before, "{} has no whole batch at offset {before}", self.name);
            stretch = STRETCH;
        }
        Ok(())
    }

    /// Counts the records from `offset`, stopping once there are `enough`. It also gives the offset to go on from.
    pub fn count_records(&self, offset: Offset, enough: u64) -> anyhow::Result<(u64, Offset)> {
        let (first, mut count) = (offset.max(self.lock().replica.log_start_offset()), 0);
        let next = self.browse(first, |batch| {
            if count >= enough {
                return Ok(ControlFlow::Break(()));
            }
            if batch.base_offset() >= first {
                count += batch.record_count() as u64;
            } else {
                batch.walk(|record| count += u64::from(record.offset >= first))?;
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok((count, next))
    }
}
