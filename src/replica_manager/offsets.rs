//! Looks up offsets for ListOffsets and OffsetForLeaderEpoch, and moves the log start offset for DeleteRecords.

use std::sync::Arc;
use std::time::Instant;

use super::ReplicaManager;
use super::partition::{Partition, RequiredRole};
use crate::controller::{self, MetadataImage};
use crate::replica::{FetchIsolation, TimestampAndOffset};
use crate::task::block_in_place;
use crate::wire::{ErrorCode, KafkaError, LeaderEpoch, Offset};

#[derive(Clone, Copy)]
pub(crate) enum OffsetQuery {
    Earliest,
    Latest,
    /// The last offset in tiered storage, or the first that waits to go there. Ottla has no tiered storage, so
    /// it finds nothing.
    LatestTiered,
    /// The record with the greatest timestamp.
    MaxTimestamp,
    /// The first record whose timestamp is at or after this time.
    Time(i64),
}

impl ReplicaManager {
    /// Advances a partition's log start offset for DeleteRecords, which Kafka forbids on internal topics. Returns the
    /// partition with the result of [`Partition::delete_records`].
    pub fn delete_records_on_local_log(
        &self,
        image: &MetadataImage,
        topic: &str,
        index: i32,
        offset: Option<Offset>,
    ) -> Result<(Arc<Partition>, Offset), ErrorCode> {
        let topic = image.topic(topic).filter(|topic| topic.partition(index).is_some());
        let topic = topic.ok_or(ErrorCode::UnknownTopicOrPartition)?;
        if controller::is_internal(&topic.name) {
            return Err(ErrorCode::InvalidTopicException);
        }
        let partition = self.find(topic, index)?;
        partition.delete_records(offset).map(|offset| (partition, offset))
    }
}

impl Partition {
    /// Looks up the offset for a query. Returns None if no record that is visible under `isolation` matches.
    pub fn find_offset(
        &self,
        query: OffsetQuery,
        isolation: FetchIsolation,
        current_leader_epoch: Option<LeaderEpoch>,
        required: RequiredRole,
    ) -> Result<Option<TimestampAndOffset>, ErrorCode> {
        let mut state = self.lock();
        state.check_epoch_and_role(current_leader_epoch, required)?;
        let visible_end = state.replica.max_visible_offset(isolation);
        // A new leader's high watermark may trail the old one's, and offsets must never go back (KIP-207).
        let high_watermark = state.replica.high_watermark();
        let is_behind_old_leader =
            state.leader_state().is_ok_and(|leader_state| leader_state.leader_start_offset > high_watermark);
        let not_found = if is_behind_old_leader && isolation != FetchIsolation::LogEnd {
            Err(ErrorCode::OffsetNotAvailable)
        } else {
            Ok(None)
        };
        let untimed = |offset, leader_epoch| Some(TimestampAndOffset { offset, timestamp: -1, leader_epoch });
        let start = state.replica.log_start_offset();
        let leader_epoch = state.leader_epoch;
        let replica = &mut state.replica;
        let found = match query {
            OffsetQuery::Earliest => return Ok(untimed(start, replica.epoch_for_offset(start))),
            OffsetQuery::Latest => return not_found.and(Ok(untimed(visible_end, Some(leader_epoch)))),
            OffsetQuery::LatestTiered => return Ok(None),
            OffsetQuery::MaxTimestamp => block_in_place(|| replica.offset_of_max_timestamp()),
            OffsetQuery::Time(timestamp) => block_in_place(|| replica.offset_for_timestamp(timestamp)),
        };
        match found.map_err(|error| KafkaError::from(error).code)? {
            Some(found) if found.offset < visible_end => Ok(Some(found)),
            _ => not_found,
        }
    }

    /// Looks up at most `max_count` of [`Replica::segment_boundaries`](crate::replica::Replica::segment_boundaries),
    /// the newest first, for version 0 of ListOffsets. The first is the last one that the query matches.
    pub fn find_segment_offsets(
        &self,
        query: OffsetQuery,
        max_count: i32,
        isolation: FetchIsolation,
        required: RequiredRole,
    ) -> Result<Vec<Offset>, ErrorCode> {
        let state = self.lock();
        state.check_epoch_and_role(None, required)?;
        let max_count = usize::try_from(max_count).or(Err(ErrorCode::UnknownServerError))?;
        let boundaries = block_in_place(|| state.replica.segment_boundaries(self.now_ms()));
        let boundaries = boundaries.map_err(|error| KafkaError::from(error).code)?;
        let matching = match query {
            OffsetQuery::Earliest => 1,
            OffsetQuery::Time(timestamp) => {
                boundaries.iter().rposition(|(_, modified_ms)| *modified_ms <= timestamp).map_or(0, |last| last + 1)
            }
            _ => boundaries.len(),
        };
        let mut offsets: Vec<_> =
            boundaries[..matching].iter().rev().take(max_count).map(|(offset, _)| *offset).collect();
        let visible_end = state.replica.max_visible_offset(isolation);
        let hidden = offsets.iter().take_while(|offset| **offset > visible_end).count();
        if hidden > 0 {
            offsets.splice(..hidden, [visible_end]);
        }
        Ok(offsets)
    }

    /// Returns the largest leader epoch up to `epoch` with its end offset, or None if there is none. Only the leader
    /// serves this.
    pub fn last_offset_for_leader_epoch(
        &self,
        current_leader_epoch: Option<LeaderEpoch>,
        epoch: Option<LeaderEpoch>,
    ) -> Result<Option<(LeaderEpoch, Offset)>, ErrorCode> {
        let state = self.lock();
        state.check_epoch_and_role(current_leader_epoch, RequiredRole::Leader)?;
        Ok(epoch.and_then(|epoch| state.replica.end_offset_for_epoch(epoch)))
    }

    /// Advances the log start offset to `offset`, or to the high watermark if that is None. Returns the offset that it
    /// used.
    pub fn delete_records(&self, offset: Option<Offset>) -> Result<Offset, ErrorCode> {
        self.update(|state| {
            state.leader_state()?;
            if !state.replica.config().delete {
                return Err(ErrorCode::PolicyViolation);
            }
            let offset = offset.unwrap_or(state.replica.high_watermark());
            state.replica.delete_records(offset).map(|()| offset).map_err(|error| error.code)
        })
    }

    /// Waits until the in-sync followers have also deleted up to `offset`. Returns the low watermark, which is their
    /// lowest log start offset, and an error if it is still below `offset`.
    pub async fn await_low_watermark(&self, offset: Offset, deadline: Instant) -> (Offset, Option<ErrorCode>) {
        let mut low_watermark = -1;
        let outcome = self.wait_for(deadline, |state| {
            let start = state.replica.log_start_offset();
            let reached = state.leader_state().map(|leader_state| leader_state.low_watermark(start));
            low_watermark = reached.unwrap_or(-1);
            reached.map(|reached| (reached >= offset).then_some(())).transpose()
        });
        let error = outcome.await.err();
        (low_watermark, error)
    }
}
