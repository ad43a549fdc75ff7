//! The operations on a share group that need both its group coordinator, which is this broker, and the share
//! coordinators of its partitions. Kafka has them in `GroupCoordinatorService`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::Broker;
use super::share_state::is_retriable;
use crate::coordinator::group::{StartOffsets, StateChange};
use crate::coordinator::share::{
    OperationContext, ShareCoordinatorShard, SharePartitionKey, ShareState, UNINITIALIZED_START_OFFSET,
    UNKNOWN_DELIVERY_COMPLETE_COUNT,
};
use crate::wire::{ErrorCode, KafkaError, Offset, TopicId};

/// The pause after a failed initialization, before a heartbeat may start another.
const INITIALIZATION_BACKOFF: Duration = Duration::from_secs(1);

/// The error of each partition for which a change failed.
type Failures = BTreeMap<(TopicId, i32), KafkaError>;

/// One partition in a DescribeShareGroupOffsets response.
pub(crate) struct SharePartitionOffsets {
    pub start_offset: Offset,
    pub leader_epoch: i32,
    pub lag: Option<i64>,
}

impl Broker {
    /// Initializes the partitions that a heartbeat found without state. As in Kafka, the heartbeat does not wait.
    pub fn start_share_initialization(self: &Arc<Self>, group_id: &str, change: StateChange<Offset>) {
        let group_id = Arc::<str>::from(group_id);
        self.spawn(|broker| async move {
            let failures = broker.initialize_share_partitions(&group_id, &change).await;
            if let Some(error) = failures.ok().and_then(|failures| failures.into_values().next()) {
                tracing::warn!("cannot initialize the state of the share group {group_id:?}: {error}");
                tokio::time::sleep(INITIALIZATION_BACKOFF).await;
            }
        });
    }

    /// Replaces the state of partitions of a group without members, as AlterShareGroupOffsets does.
    pub async fn alter_share_group_offsets(
        &self,
        group_id: &str,
        start_offsets: StartOffsets,
    ) -> Result<Failures, KafkaError> {
        let begun = self.group_coordinator.write(group_id, |groups, context| {
            groups.begin_alter_share_group_offsets(context, group_id, start_offsets)
        });
        match begun.await?? {
            Some(change) => Ok(self.initialize_share_partitions(group_id, &change).await?),
            None => Ok(Failures::new()),
        }
    }

    /// Gives a group the state that its partitions had in a snapshot.
    pub async fn restore_share_state(
        &self,
        group_id: &str,
        states: BTreeMap<(TopicId, i32), ShareState>,
    ) -> Result<(), KafkaError> {
        let start_offsets = states.iter().map(|(partition, state)| (*partition, state.start_offset)).collect();
        self.group_coordinator.finish_loading(group_id);
        let begun = self
            .group_coordinator
            .write(group_id, |groups, context| groups.begin_restoring_share_state(context, group_id, start_offsets));
        let change = begun.await??;
        if let Some(error) = self.initialize_share_partitions(group_id, &change).await?.into_values().next() {
            return Err(error);
        }
        for ((topic_id, index), state) in states.into_iter().filter(|(_, state)| !state.batches.is_empty()) {
            let update = ShareState { state_epoch: change.state_epoch, leader_epoch: 0, ..state };
            self.write_share_state(&SharePartitionKey::new(group_id, topic_id, index), update).await?;
        }
        Ok(())
    }

    /// Deletes the state of topics from a group without members. The result has only the topics that had state.
    pub async fn delete_share_group_offsets(
        &self,
        group_id: &str,
        topics: &BTreeSet<TopicId>,
    ) -> Result<BTreeMap<TopicId, Result<(), ErrorCode>>, KafkaError> {
        let begun = self
            .group_coordinator
            .write(group_id, |groups, context| groups.begin_delete_share_group_offsets(context, group_id, topics));
        let change = begun.await??;
        let failures = self.delete_share_partitions(group_id, &change).await;
        let mut outcomes = BTreeMap::from_iter(change.partitions.keys().map(|(topic, _)| (*topic, Ok(()))));
        outcomes.extend(failures.into_iter().map(|((topic, _), error)| (topic, Err(error.code))));
        let deleted = outcomes.iter().filter(|(_, outcome)| outcome.is_ok()).map(|(topic, _)| *topic).collect();
        let complete = self
            .group_coordinator
            .write(group_id, |groups, context| groups.complete_share_deletion(context, group_id, &deleted));
        complete.await?;
        Ok(outcomes)
    }

    /// Deletes an empty group of any type. A share group's state goes first, and the group stays if that fails.
    pub async fn delete_group(&self, group_id: &str) -> Result<(), ErrorCode> {
        let coordinator = &self.group_coordinator;
        let begun =
            coordinator.write(group_id, |groups, context| match groups.begin_delete_share_group(context, group_id) {
                Some(change) => Ok(Some(change)),
                None => groups.delete_group(context, group_id).map(|()| None),
            });
        let Some(change) = begun.await?? else { return Ok(()) };
        if let Some(error) = self.delete_share_partitions(group_id, &change).await.into_values().next() {
            return Err(error.code);
        }
        coordinator.write(group_id, |groups, context| groups.delete_group(context, group_id)).await?
    }

    /// Returns a share partition's stored start offset, and its lag. The error is that of the topic partition's leader.
    /// As in Kafka, a partition whose state cannot be read looks like one without state.
    pub async fn share_partition_offsets(&self, key: &SharePartitionKey) -> Result<SharePartitionOffsets, ErrorCode> {
        let summary = self.at_share_coordinator(key, |shard, context, key| shard.state_summary(context.metadata, key));
        let ShareState { start_offset, leader_epoch, delivery_complete_count, .. } = summary.await.unwrap_or_default();
        if start_offset == UNINITIALIZED_START_OFFSET || delivery_complete_count == UNKNOWN_DELIVERY_COMPLETE_COUNT {
            return Ok(SharePartitionOffsets { start_offset, leader_epoch, lag: None });
        }
        let image = self.image();
        let topic = image.topic_by_id(key.topic_id).ok_or(ErrorCode::UnknownTopicOrPartition)?;
        let leader = self.leader_of(&image, &topic.name, key.partition)?;
        let partition = leader.replica_manager.get((topic.id, key.partition)).ok_or(ErrorCode::NotLeaderOrFollower)?;
        let high_watermark = partition.lock().replica.high_watermark();
        let lag = high_watermark.wrapping_sub(start_offset).wrapping_sub(delivery_complete_count.into());
        Ok(SharePartitionOffsets { start_offset, leader_epoch, lag: Some(lag) })
    }

    /// Stores the state of each partition, and then tells the group which partitions have it.
    async fn initialize_share_partitions(
        &self,
        group_id: &str,
        change: &StateChange<Offset>,
    ) -> Result<Failures, ErrorCode> {
        let initialize =
            self.change_share_partitions(group_id, change, |shard, context, key, state_epoch, start_offset| {
                shard.initialize_state(context, key, state_epoch, start_offset)
            });
        let failures = initialize.await;
        let initialized = Vec::from_iter(change.partitions.keys().copied().filter(|it| !failures.contains_key(it)));
        let complete = self
            .group_coordinator
            .write(group_id, |groups, context| groups.complete_share_initialization(context, group_id, &initialized));
        complete.await.map(|()| failures)
    }

    async fn delete_share_partitions(&self, group_id: &str, change: &StateChange) -> Failures {
        self.change_share_partitions(group_id, change, |shard, context, key, _, ()| shard.delete_state(context, key))
            .await
    }

    /// Runs `operation` for each partition at its share coordinator. Once a coordinator has stayed unavailable, the
    /// remaining partitions fail with it, so that a request waits through the retries only once.
    async fn change_share_partitions<T: Copy + Send + Sync + 'static>(
        &self,
        group_id: &str,
        change: &StateChange<T>,
        operation: fn(
            &mut ShareCoordinatorShard,
            &mut OperationContext<'_>,
            &SharePartitionKey,
            i32,
            T,
        ) -> Result<(), KafkaError>,
    ) -> Failures {
        let (group_id, state_epoch) = (Arc::<str>::from(group_id), change.state_epoch);
        let mut failures = Failures::new();
        let mut unavailable = None;
        for (&(topic_id, index), &value) in &change.partitions {
            let key = SharePartitionKey::new(group_id.clone(), topic_id, index);
            let outcome = match unavailable {
                Some(code) => Err(KafkaError::with_default_message(code)),
                None => {
                    self.at_share_coordinator(&key, move |shard, context, key| {
                        operation(shard, context, key, state_epoch, value)
                    })
                    .await
                }
            };
            if let Err(error) = outcome {
                unavailable = is_retriable(error.code).then_some(error.code);
                failures.insert((topic_id, index), error);
            }
        }
        failures
    }
}
