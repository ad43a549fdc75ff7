//! Read-only questions about a running cluster: leaders, coordinators, groups, offsets and records, and waits for them.
//!
//! A query looks up the responsible broker in the metadata image and reads that broker's state directly. It sends no
//! request, so faults and ACLs do not apply to it.

mod offset_spec;
mod replica_stats;
#[cfg(feature = "registry")]
pub(crate) mod search;
mod share_progress;
mod wait;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use self::offset_spec::OffsetSpec;
pub(crate) use self::replica_stats::{LogStats, ReplicaStats};
#[cfg(feature = "registry")]
use self::search::{FoundRecord, Search, SearchPage};
pub(crate) use self::wait::WaitCondition;
use self::wait::Waiter;
use super::error::ControlError;
use super::lifecycle::BrokerLifecycle;
use crate::broker::Broker;
use crate::broker::share_partitions::InFlightRecords;
use crate::config::{ConfigEntry, TopicConfig};
use crate::controller::{MetadataImage, MetadataStore, OFFSETS_TOPIC};
use crate::coordinator::group::{GroupOverview, GroupType};
use crate::coordinator::partition_for;
use crate::fault::HumanDuration;
#[cfg(feature = "registry")]
use crate::registry::records::Decoder;
use crate::replica_manager::Partition;
use crate::services::Services;
use crate::task::block_in_place;
use crate::wire::{BrokerId, Offset, TopicPartition};

/// Answers read-only questions about the cluster.
#[derive(Clone)]
pub(crate) struct ClusterQuery {
    lifecycle: Arc<BrokerLifecycle>,
    metadata: Arc<MetadataStore>,
    services: Arc<Services>,
}

impl ClusterQuery {
    pub(super) fn new(lifecycle: &Arc<BrokerLifecycle>) -> Self {
        Self {
            lifecycle: lifecycle.clone(),
            metadata: lifecycle.metadata.clone(),
            services: lifecycle.services.clone(),
        }
    }

    /// Returns the leader's replica, or `None` if the partition is offline or unknown.
    pub(super) async fn leader_replica(&self, topic: &str, index: i32) -> Option<Arc<Partition>> {
        let id = leader_id(&self.metadata.image(), topic, index)?;
        let broker = self.lifecycle.broker(id).await?;
        broker.replica_manager.find_by_name(&broker.image(), topic, index).ok()
    }

    /// Returns the broker that coordinates `key`, a group id or transactional id stored in the internal `topic`.
    /// Returns `None` if that topic has not been created yet, in which case no key exists.
    pub(super) async fn coordinator(&self, topic: &str, key: &str) -> Result<Option<Arc<Broker>>, ControlError> {
        self.lifecycle.check_serving()?;
        if self.metadata.image().topic(topic).is_none() {
            return Ok(None);
        }
        let down = || ControlError::Unavailable(format!("the coordinator of {key:?} is down"));
        let id = coordinator_id(&self.metadata.image(), topic, key).ok_or_else(down)?;
        self.lifecycle.broker(id).await.ok_or_else(down).map(Some)
    }

    pub(super) async fn live_brokers(&self) -> Vec<Arc<Broker>> {
        self.lifecycle.live_brokers().await
    }

    /// Describes a group. Fails with `Unknown` if it does not exist, and with `Unavailable` if its coordinator is down.
    pub async fn group(&self, id: &str) -> Result<GroupOverview, ControlError> {
        let broker = self.coordinator(OFFSETS_TOPIC, id).await?;
        let image = self.metadata.image();
        let found =
            broker.and_then(|broker| broker.group_coordinator.inspect(id, |groups| groups.overview(&*image, id))?);
        let mut group = found.ok_or_else(|| ControlError::no_group(id))?;
        if group.group_type == GroupType::Share {
            share_progress::fill_in(&mut group, id, &self.lifecycle.live_brokers().await, &image);
        }
        Ok(group)
    }

    /// Describes the groups whose coordinators are up, by id.
    pub async fn groups(&self) -> BTreeMap<Arc<str>, GroupOverview> {
        self.groups_on(&self.lifecycle.live_brokers().await)
    }

    /// Describes the groups that `brokers` coordinate. It locks no broker slot.
    pub(super) fn groups_on(&self, brokers: &[Arc<Broker>]) -> BTreeMap<Arc<str>, GroupOverview> {
        let image = self.metadata.image();
        let mut found = BTreeMap::new();
        for broker in brokers {
            broker.group_coordinator.inspect_all(|groups| {
                found.extend(groups.group_ids().filter_map(|id| Some((id.clone(), groups.overview(&*image, id)?))));
            });
        }
        found.iter_mut().for_each(|(id, group)| share_progress::fill_in(group, id, brokers, &image));
        found
    }

    /// Returns a share group's records that have been delivered and are not finished, for each partition that has any.
    pub async fn records_in_flight(&self, group_id: &str) -> BTreeMap<TopicPartition, Vec<InFlightRecords>> {
        let brokers = self.lifecycle.live_brokers().await;
        let partitions = brokers.iter().flat_map(|broker| broker.share_partitions.records_in_flight(group_id));
        partitions.filter(|(_, records)| !records.is_empty()).collect()
    }

    /// Like [`Self::leader_replica`], but fails with an error that says whether the partition is unknown or offline.
    pub async fn require_leader_replica(&self, topic: &str, index: i32) -> Result<Arc<Partition>, ControlError> {
        let image = self.metadata.image();
        let found = image.topic(topic).ok_or_else(|| ControlError::no_topic(topic))?;
        found.partition(index).ok_or_else(|| ControlError::no_partition(found, index))?;
        self.leader_replica(topic, index).await.ok_or_else(|| ControlError::offline(topic, index))
    }

    /// Returns a topic's configs as DescribeConfigs does, so sensitive values are omitted.
    pub fn topic_configs(&self, name: &str) -> Result<Vec<ConfigEntry>, ControlError> {
        let image = self.metadata.image();
        let topic = image.topic(name).ok_or_else(|| ControlError::no_topic(name))?;
        let mut entries = TopicConfig::resolve(&image.broker_defaults, &topic.configs).describe();
        entries.sort_by(|left, right| left.name.cmp(&right.name));
        Ok(entries)
    }

    /// Captures the metadata image and the running brokers, to read the offsets and sizes of many replicas.
    pub async fn replica_stats(&self) -> ReplicaStats {
        ReplicaStats::new(self.lifecycle.live_brokers().await, self.metadata.image())
    }

    /// Returns one page of the records of `topic` that match `search`.
    #[cfg(feature = "registry")]
    pub async fn search(
        &self,
        topic: &str,
        search: &Search,
        decoder: Option<Decoder>,
    ) -> Result<SearchPage, ControlError> {
        let stats = self.replica_stats().await;
        block_in_place(|| search.run(&stats, topic, decoder))
    }

    /// Returns the record at `offset`, even if its transaction is open or aborted.
    #[cfg(feature = "registry")]
    pub async fn record(
        &self,
        topic: &str,
        index: i32,
        offset: Offset,
        decoder: Option<Decoder>,
    ) -> Result<FoundRecord, ControlError> {
        let partition = self.require_leader_replica(topic, index).await?;
        let found = block_in_place(|| search::read_record(&partition, offset, decoder))?;
        found.ok_or_else(|| ControlError::Unknown(format!("{topic}-{index} has no record at offset {offset}")))
    }

    /// Waits until `condition` holds. After a timeout, the error describes what was seen instead.
    pub async fn wait(&self, condition: &WaitCondition, timeout: HumanDuration) -> Result<(), ControlError> {
        Waiter::new(self).wait(condition, timeout).await
    }
}

/// Returns the partition's leader, or `None` if the partition is offline or unknown.
pub(super) fn leader_id(image: &MetadataImage, topic: &str, index: i32) -> Option<BrokerId> {
    image.topic(topic)?.partition(index)?.leader
}

/// Returns the coordinator of a group id or transactional id: the leader of the partition of the internal `topic` that
/// `key` hashes to. Returns `None` if that partition is offline or the topic does not exist.
pub(super) fn coordinator_id(image: &MetadataImage, topic: &str, key: &str) -> Option<BrokerId> {
    leader_id(image, topic, partition_for(key, image.topic(topic)?.partitions.len()))
}
