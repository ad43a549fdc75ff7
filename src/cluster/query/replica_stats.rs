//! The offsets and sizes of many replicas at once, for listings and the console.
//!
//! Capturing a [`ReplicaStats`] locks each broker's slot once. Each lookup then locks one replica and reads no file.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::broker::Broker;
use crate::cluster::error::ControlError;
use crate::controller::{MetadataImage, OFFSETS_TOPIC, TopicImage};
use crate::coordinator::group::GroupOverview;
use crate::replica_manager::Partition;
use crate::wire::{BrokerId, Offset, TopicPartition};

/// The metadata image and the running brokers, captured together. Offsets and sizes are read at each lookup.
pub(crate) struct ReplicaStats {
    pub image: Arc<MetadataImage>,
    brokers: BTreeMap<BrokerId, Arc<Broker>>,
}

/// The offsets and size of one replica's log.
#[derive(Clone, Copy, Default)]
pub(crate) struct LogStats {
    pub log_start_offset: Offset,
    pub high_watermark: Offset,
    pub log_end_offset: Offset,
    pub size_bytes: u64,
}

impl ReplicaStats {
    pub(super) fn new(brokers: Vec<Arc<Broker>>, image: Arc<MetadataImage>) -> Self {
        Self { image, brokers: brokers.into_iter().map(|broker| (broker.id, broker)).collect() }
    }

    pub fn topic(&self, name: &str) -> Result<&TopicImage, ControlError> {
        self.image.topic(name).ok_or_else(|| ControlError::no_topic(name))
    }

    /// Returns the range of partitions to work on: only `index` if it is given, or else all of the topic's.
    pub fn partitions(&self, name: &str, index: Option<i32>) -> Result<Range<i32>, ControlError> {
        let topic = self.topic(name)?;
        match index {
            None => Ok(0..topic.partitions.len() as i32),
            Some(index) if topic.partition(index).is_some() => Ok(index..index + 1),
            Some(index) => Err(ControlError::no_partition(topic, index)),
        }
    }

    /// Whether some group coordinator is down, so that a list of groups may be incomplete.
    pub fn has_offline_coordinators(&self) -> bool {
        let mut partitions = self.image.topic(OFFSETS_TOPIC).into_iter().flat_map(|topic| &topic.partitions);
        self.brokers.is_empty() || partitions.any(|state| state.leader.is_none())
    }

    /// Returns the offsets and size of the leader's log, or `None` if the partition has no leader.
    pub fn leader_log(&self, topic: &TopicImage, index: i32) -> Option<LogStats> {
        self.replica_log(topic.partition(index)?.leader?, topic, index)
    }

    /// Returns the offsets and size of one broker's replica, or `None` if the broker is down or has no such replica.
    pub fn replica_log(&self, broker: BrokerId, topic: &TopicImage, index: i32) -> Option<LogStats> {
        let partition = self.replica(broker, topic, index)?;
        let replica = &partition.lock().replica;
        Some(LogStats {
            log_start_offset: replica.log_start_offset(),
            high_watermark: replica.high_watermark(),
            log_end_offset: replica.log_end_offset(),
            size_bytes: replica.size(),
        })
    }

    /// Like [`Self::leader_log`], for a partition given by name.
    pub fn leader_log_of(&self, name: &TopicPartition) -> Option<LogStats> {
        self.leader_log(self.image.topic(&name.topic)?, name.partition)
    }

    /// Returns the high watermark minus the group's committed offset, or `None` if either is unknown. The records after
    /// that offset that a share group has finished do not count.
    pub fn lag(&self, group: &GroupOverview, name: &TopicPartition) -> Option<i64> {
        let committed = (*group.committed_offsets.get(name)?)?;
        let finished = group.finished_ahead.get(name).copied().unwrap_or(0);
        Some(self.leader_log_of(name)?.high_watermark.saturating_sub(committed).saturating_sub(finished))
    }

    /// Returns the leader's replica, or `None` if the partition has no leader.
    pub fn leader(&self, topic: &TopicImage, index: i32) -> Option<Arc<Partition>> {
        self.replica(topic.partition(index)?.leader?, topic, index)
    }

    fn replica(&self, broker: BrokerId, topic: &TopicImage, index: i32) -> Option<Arc<Partition>> {
        self.brokers.get(&broker)?.replica_manager.find(topic, index).ok()
    }
}

impl LogStats {
    /// The number of offsets below the high watermark. It includes transaction markers and records removed by
    /// compaction.
    pub fn offset_count(self) -> i64 {
        self.high_watermark - self.log_start_offset
    }
}
