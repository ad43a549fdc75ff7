//! The share coordinator (KIP-932), which stores how far each share group has consumed each partition.
//!
//! A [`ShareCoordinatorShard`] holds the share partitions of one partition of `__share_group_state`. The group
//! coordinator initializes and deletes their state, and each topic partition's leader reads and writes it. That topic is
//! not compacted. Instead every share partition has a snapshot now and then, and `pruning` finds the records that the
//! snapshots have made redundant.

mod key;
mod pruning;
mod record;
mod state;
mod state_batch;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Instant;

pub(crate) use self::key::SharePartitionKey;
use self::record::{ShareRecord, Snapshot};
pub(crate) use self::state::{
    LeaderPosition, ShareProgress, ShareState, UNINITIALIZED_START_OFFSET, UNKNOWN_DELIVERY_COMPLETE_COUNT,
};
pub(crate) use self::state_batch::StateBatch;
use self::state_batch::combine;
use super::shard::{self, CoordinatorRecord, CoordinatorShard, MetadataView};
use crate::config::invalid_request;
use crate::limit::{Limits, Usage};
use crate::release::KafkaVersion;
use crate::release::switches::share_groups::{
    FENCED_STATE_EPOCH_NAMES_NO_SHARE_GROUP, SHARE_STATE_COUNTS_COMPLETE_DELIVERIES, SHARE_STATE_EPOCHS_ARE_REQUIRED,
    SHARE_STATE_WRITES_ONLY_ADVANCE,
};
use crate::wire::schema::MAX_STRING_BYTES;
use crate::wire::{ErrorCode, KafkaError, Offset, ProducerId};

/// The most batches that a share partition may have. Their snapshot then fits the default `message.max.bytes`.
const MAX_STATE_BATCHES: usize = 50_000;
/// A share partition may have this many batches even when `ottla.max.coordinator.bytes` is reached, so that its
/// consumers carry on.
const RESERVED_STATE_BATCHES: usize = 16;

pub(crate) type OperationContext<'a> = shard::OperationContext<'a, ShareCoordinatorShard>;

/// The share partitions of one partition of `__share_group_state`.
pub(crate) struct ShareCoordinatorShard {
    kafka_version: KafkaVersion,
    updates_per_snapshot: usize,
    partitions: BTreeMap<SharePartitionKey, StoredPartition>,
    /// Each share partition counts as a committed offset.
    count: Usage,
    bytes: Usage,
}

#[derive(Default)]
struct StoredPartition {
    /// The last snapshot, with the updates since then applied.
    current: Snapshot,
    snapshot_offset: Offset,
    updates_since_snapshot: usize,
    /// The highest leader epoch so far. Unlike the state's own, it survives another initialization.
    highest_leader_epoch: i32,
}

impl ShareCoordinatorShard {
    pub fn new(kafka_version: KafkaVersion, updates_per_snapshot: usize, limits: &Limits) -> Self {
        Self {
            kafka_version,
            updates_per_snapshot,
            partitions: BTreeMap::new(),
            count: limits.committed_offsets.new_usage(),
            bytes: limits.coordinator_bytes.new_usage(),
        }
    }

    /// Handles InitializeShareGroupState, which replaces any earlier state.
    pub fn initialize_state(
        &mut self,
        context: &mut OperationContext<'_>,
        key: &SharePartitionKey,
        state_epoch: i32,
        start_offset: Offset,
    ) -> Result<(), KafkaError> {
        check_partition_index(key)?;
        self.check_epoch_is_given("state", state_epoch)?;
        let stored = self.partitions.get(key);
        stored.map_or(Ok(()), |stored| stored.check_state_epoch(state_epoch, self.kafka_version))?;
        check_partition_exists(context.metadata, key)?;
        if key.group_id.len() > MAX_STRING_BYTES {
            return Err(KafkaError::with_default_message(ErrorCode::UnknownServerError));
        }
        if stored.is_none() {
            self.count.check_room_for(1)?;
            self.bytes.check_room_for(estimate_bytes(key, 0))?;
        }
        let snapshot_epoch = stored.map_or(0, |stored| stored.current.snapshot_epoch.wrapping_add(1));
        let mut state = ShareState { state_epoch, start_offset, ..ShareState::default() };
        if start_offset != UNINITIALIZED_START_OFFSET && self.kafka_version.has(SHARE_STATE_COUNTS_COMPLETE_DELIVERIES)
        {
            state.delivery_complete_count = 0;
        }
        self.write(context, key, new_snapshot(context, snapshot_epoch, state));
        Ok(())
    }

    /// Handles ReadShareGroupState. A higher leader epoch is stored, which fences the earlier leaders.
    pub fn read_state(
        &mut self,
        context: &mut OperationContext<'_>,
        key: &SharePartitionKey,
        leader_epoch: i32,
    ) -> Result<ShareState, KafkaError> {
        check_partition_index(key)?;
        self.check_epoch_is_given("leader", leader_epoch)?;
        let stored = self.initialized(key, "Read")?;
        // Unlike a write, a read does not take -1 to mean any epoch.
        if leader_epoch < stored.highest_leader_epoch {
            return Err(KafkaError::with_default_message(ErrorCode::FencedLeaderEpoch));
        }
        check_partition_exists(context.metadata, key)?;
        let state = stored.current.state.clone();
        if leader_epoch > stored.highest_leader_epoch {
            let record = self.record_for(context, stored, ShareState { leader_epoch, batches: Vec::new(), ..state });
            self.write(context, key, record);
        }
        Ok(state)
    }

    /// Handles WriteShareGroupState.
    pub fn write_state(
        &mut self,
        context: &mut OperationContext<'_>,
        key: &SharePartitionKey,
        mut update: ShareState,
    ) -> Result<(), KafkaError> {
        check_partition_index(key)?;
        self.check_epoch_is_given("leader", update.leader_epoch)?;
        self.check_epoch_is_given("state", update.state_epoch)?;
        let stored = self.initialized(key, "Write")?;
        stored.check_leader_epoch(update.leader_epoch)?;
        stored.check_state_epoch(update.state_epoch, self.kafka_version)?;
        check_partition_exists(context.metadata, key)?;
        let current = &stored.current.state;
        self.check_room_for(current, &update)?;
        if self.kafka_version.has(SHARE_STATE_WRITES_ONLY_ADVANCE) {
            update.delivery_complete_count = match update.start_offset.cmp(&current.start_offset) {
                Ordering::Less => current.delivery_complete_count,
                Ordering::Equal => current.delivery_complete_count.max(update.delivery_complete_count),
                Ordering::Greater => update.delivery_complete_count,
            };
            update.start_offset = update.start_offset.max(current.start_offset);
            (update.leader_epoch, update.state_epoch) = (current.leader_epoch, current.state_epoch);
        }
        let record = self.record_for(context, stored, update);
        self.write(context, key, record);
        Ok(())
    }

    /// Handles ReadShareGroupStateSummary. A share partition without state has the default one.
    pub fn state_summary(
        &self,
        metadata_view: &dyn MetadataView,
        key: &SharePartitionKey,
    ) -> Result<ShareState, KafkaError> {
        check_partition_index(key)?;
        check_partition_exists(metadata_view, key)?;
        Ok(self.state(key).map_or_else(ShareState::default, |state| ShareState { batches: Vec::new(), ..*state }))
    }

    /// Handles DeleteShareGroupState.
    pub fn delete_state(
        &mut self,
        context: &mut OperationContext<'_>,
        key: &SharePartitionKey,
    ) -> Result<(), KafkaError> {
        check_partition_index(key)?;
        check_partition_exists(context.metadata, key)?;
        if self.partitions.contains_key(key) {
            self.write(context, key, ShareRecord::Tombstone);
        }
        Ok(())
    }

    pub fn delete_state_of_deleted_topics(&mut self, context: &mut OperationContext<'_>) {
        let orphans = self.partitions.keys().filter(|key| context.metadata.topic_by_id(key.topic_id).is_none());
        for key in orphans.cloned().collect::<Vec<_>>() {
            self.write(context, &key, ShareRecord::Tombstone);
            context.allow_split();
        }
    }

    pub fn state(&self, key: &SharePartitionKey) -> Option<&ShareState> {
        self.partitions.get(key).map(|stored| &stored.current.state)
    }

    pub fn states(&self) -> impl Iterator<Item = (&SharePartitionKey, &ShareState)> {
        self.partitions.iter().map(|(key, stored)| (key, &stored.current.state))
    }

    fn initialized(&self, key: &SharePartitionKey, operation: &str) -> Result<&StoredPartition, KafkaError> {
        let refusal =
            || invalid_request(format!("{operation} operation on uninitialized share partition not allowed."));
        self.partitions.get(key).ok_or_else(refusal)
    }

    fn check_epoch_is_given(&self, kind: &str, epoch: i32) -> Result<(), KafkaError> {
        if epoch < 0 && self.kafka_version.has(SHARE_STATE_EPOCHS_ARE_REQUIRED) {
            return Err(invalid_request(format!("The {kind} epoch cannot be a negative number.")));
        }
        Ok(())
    }

    fn check_room_for(&self, current: &ShareState, update: &ShareState) -> Result<(), KafkaError> {
        // Each written batch may split a stored one in two.
        let growth = 2 * update.batches.len();
        let passed = current.batches.partition_point(|batch| batch.last_offset < update.start_offset);
        match current.batches.len() - passed + growth {
            count if count <= RESERVED_STATE_BATCHES => Ok(()),
            ..=MAX_STATE_BATCHES => self.bytes.check_room_for(growth.saturating_sub(passed) * size_of::<StateBatch>()),
            _ => Err(KafkaError::new(
                ErrorCode::PolicyViolation,
                format!("Ottla holds at most {MAX_STATE_BATCHES} state batches for a share partition."),
            )),
        }
    }

    /// Returns an update, or a snapshot if one is due or the state epoch changes, which an update cannot store.
    fn record_for(
        &self,
        context: &OperationContext<'_>,
        stored: &StoredPartition,
        mut update: ShareState,
    ) -> ShareRecord {
        if !self.kafka_version.has(SHARE_STATE_COUNTS_COMPLETE_DELIVERIES) {
            update.delivery_complete_count = UNKNOWN_DELIVERY_COMPLETE_COUNT;
        }
        let Snapshot { snapshot_epoch, state: current, .. } = &stored.current;
        if stored.updates_since_snapshot >= self.updates_per_snapshot || update.state_epoch > current.state_epoch {
            let state =
                ShareState { state_epoch: update.state_epoch.max(current.state_epoch), ..merge(current, &update) };
            return new_snapshot(context, snapshot_epoch.wrapping_add(1), state);
        }
        update.batches = combine(&[], &update.batches, update.start_offset);
        ShareRecord::Update(Snapshot { snapshot_epoch: *snapshot_epoch, state: update, ..Snapshot::default() })
    }

    fn write(&mut self, context: &mut OperationContext<'_>, key: &SharePartitionKey, record: ShareRecord) {
        let offset = context.append(record::encode(key, &record));
        self.apply(offset, key, record);
    }

    fn apply(&mut self, offset: Offset, key: &SharePartitionKey, record: ShareRecord) {
        let before = self.bytes_of(key);
        match record {
            ShareRecord::Tombstone => drop(self.partitions.remove(key)),
            ShareRecord::Snapshot(snapshot) => {
                let stored = self.partitions.entry(key.clone()).or_default();
                let highest_leader_epoch = stored.highest_leader_epoch.max(snapshot.state.leader_epoch);
                *stored = StoredPartition {
                    current: snapshot,
                    snapshot_offset: offset,
                    updates_since_snapshot: 0,
                    highest_leader_epoch,
                };
            }
            // If its snapshot was pruned, a later snapshot or a tombstone follows.
            ShareRecord::Update(update) => {
                let stored = self.partitions.entry(key.clone()).or_default();
                stored.highest_leader_epoch = stored.highest_leader_epoch.max(update.state.leader_epoch);
                stored.current.state = merge(&stored.current.state, &update.state);
                stored.updates_since_snapshot += 1;
            }
        }
        self.bytes.replace(before, self.bytes_of(key));
        self.count.set(self.partitions.len());
    }

    fn bytes_of(&self, key: &SharePartitionKey) -> usize {
        self.state(key).map_or(0, |state| estimate_bytes(key, state.batches.len()))
    }
}

impl CoordinatorShard for ShareCoordinatorShard {
    type Reply = Infallible;
    type Event = Infallible;

    fn replay(&mut self, offset: Offset, _: Option<ProducerId>, record: &CoordinatorRecord) -> anyhow::Result<()> {
        if let Some((key, record)) = record::decode(record)? {
            self.apply(offset, &key, record);
        }
        Ok(())
    }

    fn end_transaction(&mut self, _: ProducerId, _: bool) {}

    /// A topic may have been deleted while this partition had no coordinator.
    fn on_loaded(&mut self, context: &mut OperationContext<'_>) {
        self.delete_state_of_deleted_topics(context);
    }

    fn next_deadline(&self) -> Option<Instant> {
        None
    }

    fn run_timers(&mut self, _: &mut OperationContext<'_>) {}
}

impl StoredPartition {
    fn check_leader_epoch(&self, epoch: i32) -> Result<(), KafkaError> {
        check_not_fenced(epoch, self.highest_leader_epoch, ErrorCode::FencedLeaderEpoch)
    }

    fn check_state_epoch(&self, epoch: i32, kafka_version: KafkaVersion) -> Result<(), KafkaError> {
        let mut outcome = check_not_fenced(epoch, self.current.state.state_epoch, ErrorCode::FencedStateEpoch);
        if let Err(error) = &mut outcome
            && kafka_version.has(FENCED_STATE_EPOCH_NAMES_NO_SHARE_GROUP)
        {
            error.message = Some("The coordinator rejected the request because the state epoch did not match.".into());
        }
        outcome
    }
}

/// An epoch of -1 is never fenced.
fn check_not_fenced(epoch: i32, stored: i32, code: ErrorCode) -> Result<(), KafkaError> {
    if epoch != -1 && epoch < stored { Err(KafkaError::with_default_message(code)) } else { Ok(()) }
}

fn check_partition_index(key: &SharePartitionKey) -> Result<(), KafkaError> {
    if key.partition < 0 { Err(invalid_request("The partition id cannot be a negative number.")) } else { Ok(()) }
}

fn check_partition_exists(metadata_view: &dyn MetadataView, key: &SharePartitionKey) -> Result<(), KafkaError> {
    match metadata_view.topic_by_id(key.topic_id) {
        Some(topic) if key.partition < topic.partitions => Ok(()),
        _ => Err(KafkaError::with_default_message(ErrorCode::UnknownTopicOrPartition)),
    }
}

/// Applies an update, in which -1 leaves the start offset or the leader epoch as it is.
fn merge(current: &ShareState, update: &ShareState) -> ShareState {
    let start_offset =
        if update.start_offset == UNINITIALIZED_START_OFFSET { current.start_offset } else { update.start_offset };
    ShareState {
        state_epoch: current.state_epoch,
        leader_epoch: if update.leader_epoch == -1 { current.leader_epoch } else { update.leader_epoch },
        start_offset,
        delivery_complete_count: update.delivery_complete_count,
        batches: combine(&current.batches, &update.batches, start_offset),
    }
}

fn new_snapshot(context: &OperationContext<'_>, snapshot_epoch: i32, state: ShareState) -> ShareRecord {
    let now_ms = context.now.wall_ms;
    ShareRecord::Snapshot(Snapshot { snapshot_epoch, state, create_timestamp_ms: now_ms, write_timestamp_ms: now_ms })
}

fn estimate_bytes(key: &SharePartitionKey, batches: usize) -> usize {
    key.group_id.len() + batches * size_of::<StateBatch>()
}
