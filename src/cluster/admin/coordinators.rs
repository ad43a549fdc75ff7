//! Admin operations on groups and transactions: expiring them early, and resetting a group's committed offsets as
//! `kafka-consumer-groups --reset-offsets` does.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::broker::Broker;
use crate::cluster::error::ControlError;
use crate::cluster::query::{ClusterQuery, OffsetSpec, ReplicaStats};
use crate::controller::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use crate::coordinator::group::{GroupType, MemberIdentity, OffsetAndMetadata, OffsetCommitParams};
use crate::fault::error_name;
use crate::task::block_in_place;
use crate::wire::{ErrorCode, TopicPartition};

/// Runs operations on the group coordinator and the transaction coordinator.
pub(crate) struct CoordinatorAdmin {
    query: ClusterQuery,
}

impl CoordinatorAdmin {
    pub(super) fn new(query: &ClusterQuery) -> Self {
        Self { query: query.clone() }
    }

    /// Expires the sessions of the members whose connections have closed, and releases the records that such members of
    /// a share group hold. Returns how many members there were.
    pub async fn expire_group(&self, id: &str) -> Result<usize, ControlError> {
        let expire = |broker: Arc<Broker>, id: String| async move { broker.expire_disconnected_members(&id).await };
        let expired =
            self.at_coordinator(OFFSETS_TOPIC, id, expire).await?.ok_or_else(|| ControlError::no_group(id))?;
        for leader in self.query.live_brokers().await {
            let group_id = id.to_owned();
            let released = leader.call(|leader| async move { leader.release_disconnected_members(&group_id).await });
            // A leader that crashes meanwhile loses its locks.
            released.await.unwrap_or(Ok(())).map_err(|error| {
                let name = error_name(error.code);
                ControlError::Conflict(format!(
                    "some records of the group {id:?} stay locked, since the share coordinator answered {name}: try \
                     again once its replicas are in sync"
                ))
            })?;
        }
        Ok(expired)
    }

    /// Times out the open transaction of a transactional id. Returns whether it had one.
    pub async fn expire_transaction(&self, id: &str) -> Result<bool, ControlError> {
        let expire = |broker: Arc<Broker>, id: String| async move { broker.expire_transaction(&id).await };
        let unknown = || ControlError::Unknown(format!("no live broker knows the transactional id {id:?}"));
        self.at_coordinator(TRANSACTIONS_TOPIC, id, expire).await?.ok_or_else(unknown)
    }

    /// Resets the committed offsets of a group, which must have no members. `scope` names a topic and optionally one
    /// partition of it. Without a scope, every partition that the group reads is reset. For a Streams group those
    /// are its source topics only: it would process the records of a repartition topic twice.
    pub async fn reset_offsets(
        &self,
        id: &str,
        scope: Option<(&str, Option<i32>)>,
        spec: OffsetSpec,
    ) -> Result<(), ControlError> {
        let group = self.query.group(id).await?;
        let stats = self.query.replica_stats().await;
        let names = match scope {
            Some((topic, index)) => stats.partitions(topic, index)?.map(|it| TopicPartition::new(topic, it)).collect(),
            None if group.group_type == GroupType::Streams => {
                let topics = group.source_topics.iter().filter_map(|topic| stats.image.topic(topic));
                let partitions = topics.flat_map(|topic| {
                    (0..topic.partitions.len() as i32).map(|index| TopicPartition::new(topic.name.clone(), index))
                });
                partitions.collect()
            }
            None => BTreeSet::from_iter(group.committed_offsets.into_keys()),
        };
        if names.is_empty() {
            return Err(ControlError::Invalid(format!("topic: name one, since the group {id:?} reads none")));
        }
        let positions = block_in_place(|| {
            names.iter().map(|name| resolve_position(&stats, name.clone(), spec)).collect::<Result<_, _>>()
        })?;
        let is_reset = if group.group_type == GroupType::Share {
            let alter = |broker, id| alter_share_offsets(broker, id, positions);
            let is_reset = self.at_coordinator(OFFSETS_TOPIC, id, alter).await;
            // After an error, some partitions may have been reset.
            if !matches!(is_reset, Ok(Some(false))) {
                self.unload_share_partitions(id, &names, &stats).await;
            }
            is_reset?
        } else {
            self.at_coordinator(OFFSETS_TOPIC, id, |broker, id| commit(broker, id, positions)).await?
        };
        match is_reset {
            Some(true) => Ok(()),
            Some(false) => Err(ControlError::Conflict(format!(
                "the group {id:?} has members: stop its consumers, and expire it if they were killed"
            ))),
            None => Err(ControlError::no_group(id)),
        }
    }

    /// A leader keeps a share partition while any consumer has a session there, even one that has left the group. It
    /// would go on delivering from its old start offset.
    async fn unload_share_partitions(&self, id: &str, names: &BTreeSet<TopicPartition>, stats: &ReplicaStats) {
        let keys = names.iter().filter_map(|name| Some((stats.image.topic(&name.topic)?.id, name.partition)));
        let keys = Vec::from_iter(keys);
        for broker in self.query.live_brokers().await {
            keys.iter().for_each(|key| broker.share_partitions.unload_replaced(id, *key));
        }
    }

    /// Runs `operation` on the broker that coordinates `key`. Returns `None` if the key is unknown.
    ///
    /// It runs as one of that broker's tasks, so a crash cancels it instead of waiting for it.
    async fn at_coordinator<T, F>(
        &self,
        topic: &str,
        key: &str,
        operation: impl FnOnce(Arc<Broker>, String) -> F,
    ) -> Result<Option<T>, ControlError>
    where
        T: Send + 'static,
        F: Future<Output = Result<Option<T>, ErrorCode>> + Send + 'static,
    {
        let Some(broker) = self.query.coordinator(topic, key).await? else { return Ok(None) };
        let response = broker.call(|broker| operation(broker, key.to_owned()));
        response.await.unwrap_or(Err(ErrorCode::NotCoordinator)).map_err(|error| {
            let name = error_name(error);
            ControlError::Conflict(format!("the coordinator answered {name}: try again once its replicas are in sync"))
        })
    }
}

fn resolve_position(
    stats: &ReplicaStats,
    name: TopicPartition,
    spec: OffsetSpec,
) -> Result<(TopicPartition, OffsetAndMetadata), ControlError> {
    let leader = stats.leader(stats.topic(&name.topic)?, name.partition);
    let offset = spec.resolve(&*leader.ok_or_else(|| ControlError::offline(&name.topic, name.partition))?)?;
    Ok((name, OffsetAndMetadata { offset, leader_epoch: None, metadata: "".into() }))
}

/// Commits offsets without a member id, as an admin client does. Returns `Some(false)` if the group has members.
async fn commit(
    broker: Arc<Broker>,
    id: String,
    offsets: Vec<(TopicPartition, OffsetAndMetadata)>,
) -> Result<Option<bool>, ErrorCode> {
    let member = MemberIdentity { member_id: "", instance_id: None };
    let commit = OffsetCommitParams {
        member,
        generation: -1,
        supports_member_epoch: true,
        retention_ms: None,
        commit_times_ms: Default::default(),
        transaction: None,
        offsets,
    };
    broker.group_coordinator.finish_loading(&id);
    match broker.group_coordinator.write(&id, |groups, step| groups.commit_offsets(step, &id, commit)).await? {
        Err(ErrorCode::UnknownMemberId) => Ok(Some(false)),
        outcomes => outcomes?.into_iter().collect::<Result<(), _>>().map(|()| Some(true)),
    }
}

/// Sets a share group's start offsets, as `kafka-share-groups --reset-offsets` does. Returns `Some(false)` if the group
/// has members.
async fn alter_share_offsets(
    broker: Arc<Broker>,
    id: String,
    offsets: Vec<(TopicPartition, OffsetAndMetadata)>,
) -> Result<Option<bool>, ErrorCode> {
    let image = broker.image();
    let start_offsets =
        offsets.into_iter().filter_map(|(name, at)| Some(((image.topic(&name.topic)?.id, name.partition), at.offset)));
    broker.group_coordinator.finish_loading(&id);
    match broker.alter_share_group_offsets(&id, start_offsets.collect()).await {
        Ok(failures) => failures.into_values().next().map_or(Ok(Some(true)), |error| Err(error.code)),
        Err(error) if error.code == ErrorCode::NonEmptyGroup => Ok(Some(false)),
        Err(error) => Err(error.code),
    }
}
