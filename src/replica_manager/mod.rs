//! The replicas of one broker, like Kafka's `ReplicaManager`: appends, fetches, replication and cleaning.
//!
//! The [`ReplicaManager`] keeps a [`Partition`] for each replica that the controller assigns to this broker. A
//! `Partition` adds a role, a lock and waiting requests to the log that `replica` implements.
//!
//! | Path | Files |
//! |---|---|
//! | Writes | `append`, `verification_guard` |
//! | Reads | `fetch`, `fetch_session`, `share_read`, `offsets`, `scan`, `duplicate_scan` |
//! | Replication | `replica_fetcher`, `isr`, `leader_state`, `peers` |
//! | Background work | `replica_tasks`, `log_cleaner`, `high_watermark_checkpoint`, `log_dirs` |

mod append;
mod duplicate_scan;
mod fetch;
mod fetch_session;
mod high_watermark_checkpoint;
mod isr;
mod leader_state;
mod log_cleaner;
mod log_dirs;
mod offsets;
mod partition;
mod peers;
mod replica_fetcher;
mod replica_tasks;
mod scan;
mod share_read;
mod verification_guard;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use dashmap::DashMap;
use parking_lot::Mutex;

pub(crate) use self::append::{Acks, LeaderAppend, LogPosition};
pub(crate) use self::fetch::{FetchParams, FetchPartition, FetchedPartition, Fetcher, MAX_COPIED_BYTES, to_record_set};
pub(crate) use self::fetch_session::{FetchContext, FetchSessionCache, SessionRequest};
use self::log_cleaner::ChangedFlags;
pub(crate) use self::offsets::OffsetQuery;
use self::partition::Role;
pub(crate) use self::partition::{Partition, ReplicaState, RequiredRole};
pub(crate) use self::peers::ReplicaPeers;
use self::replica_tasks::ReplicaTask;
pub(crate) use self::share_read::ShareRead;
pub(crate) use self::verification_guard::VerificationGuard;
use crate::config::{BrokerConfig, broker_keys, topic_keys};
use crate::controller::{MetadataDelta, MetadataImage, MetadataStore, TopicImage};
use crate::log::{Storage, StorageError};
use crate::replica::{LogConfig, OutcomeEvidence, Replica};
use crate::services::Services;
use crate::task::{HandoffMutex, Timers};
use crate::wire::{BrokerId, ErrorCode, TopicId, TopicPartition};

/// A topic id and a partition index. Using the id keeps a topic apart from a deleted one with the same name.
pub(crate) type PartitionKey = (TopicId, i32);

/// A topic as a request identifies it: by name or by id.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TopicRef {
    Name(Arc<str>),
    Id(TopicId),
}

pub(crate) struct ReplicaManager {
    pub context: Arc<ReplicaContext>,
    /// While true, this broker fetches nothing from leaders. The lock is held during each replica fetch, so none is
    /// still running once it is set.
    stalled: HandoffMutex<bool>,
    partitions: DashMap<PartitionKey, Arc<Partition>>,
    /// The removed replicas whose directories have yet to be deleted.
    removed: Mutex<Vec<TopicPartition>>,
    pub storage: Storage,
}

/// The settings, services and schedules that all partitions of one broker share.
pub(crate) struct ReplicaContext {
    pub broker: BrokerId,
    pub dir: PathBuf,
    pub metadata: Arc<MetadataStore>,
    pub services: Arc<Services>,
    peers: Arc<ReplicaPeers>,
    tasks: Timers<ReplicaTask>,
    keys_with_records: Mutex<BTreeSet<PartitionKey>>,
    changed: ChangedFlags,
    max_lag: Duration,
    checkpoint_interval: Duration,
}

impl TopicRef {
    pub fn resolve<'a>(&self, image: &'a MetadataImage) -> Result<&'a TopicImage, ErrorCode> {
        match self {
            Self::Name(name) => image.topic(name).ok_or(ErrorCode::UnknownTopicOrPartition),
            Self::Id(id) => image.topic_by_id(*id).ok_or(ErrorCode::UnknownTopicId),
        }
    }
}

impl ReplicaManager {
    /// Opens the replicas that have files, and deletes the directories of those that are no longer assigned to this
    /// broker.
    pub fn recover(
        broker: BrokerId,
        dir: PathBuf,
        storage: Storage,
        metadata: Arc<MetadataStore>,
        services: Arc<Services>,
        peers: Arc<ReplicaPeers>,
        config: &BrokerConfig,
    ) -> anyhow::Result<Self> {
        // Recovery may take long, so it works from this image while the metadata goes on changing.
        let image = metadata.image();
        let disk = services.host.disk.clone();
        let listing = disk.create_dir_all(&dir).and_then(|()| disk.list(&dir));
        let dir_names = listing.with_context(|| format!("cannot read {}", dir.display()))?;
        let context = ReplicaContext {
            broker,
            dir,
            metadata,
            services,
            peers,
            tasks: Timers::default(),
            keys_with_records: Mutex::default(),
            changed: ChangedFlags::default(),
            max_lag: config.get(broker_keys::REPLICA_LAG_TIME_MAX_MS).unwrap_or_default(),
            checkpoint_interval: config
                .get(broker_keys::REPLICA_HIGH_WATERMARK_CHECKPOINT_INTERVAL_MS)
                .unwrap_or_default(),
        };
        let replicas = Self {
            context: Arc::new(context),
            stalled: HandoffMutex::default(),
            partitions: DashMap::default(),
            removed: Mutex::default(),
            storage,
        };
        let stale = image.brokers.get(&broker).map(|broker| &broker.missed_deletions);
        for name in dir_names.iter().filter_map(|dir_name| parse_dir_name(dir_name)) {
            let was_deleted = stale.is_some_and(|stale| stale.contains(&name.topic));
            match image.topic(&name.topic).filter(|topic| topic.partition(name.partition).is_some()) {
                Some(topic) if !was_deleted && replicas.is_assigned(topic, name.partition) => {
                    replicas.open(topic, name, config)?
                }
                None if !was_deleted => replicas.move_to_stray(&name)?,
                _ => replicas.removed.lock().push(name),
            }
        }
        replicas.finish_deletions(&dir_names);
        replicas.delete_removed_dirs()?;
        Ok(replicas)
    }

    /// Returns this broker's replica of a partition, or the error that Kafka returns if the broker has none.
    pub fn find(&self, topic: &TopicImage, index: i32) -> Result<Arc<Partition>, ErrorCode> {
        topic.partition(index).ok_or(ErrorCode::UnknownTopicOrPartition)?;
        self.get((topic.id, index)).ok_or(ErrorCode::NotLeaderOrFollower)
    }

    pub fn find_by_name(&self, image: &MetadataImage, topic: &str, index: i32) -> Result<Arc<Partition>, ErrorCode> {
        self.find(image.topic(topic).ok_or(ErrorCode::UnknownTopicOrPartition)?, index)
    }

    pub fn get(&self, key: PartitionKey) -> Option<Arc<Partition>> {
        self.partitions.get(&key).map(|partition| partition.clone())
    }

    /// Returns every replica, sorted by topic and partition.
    pub fn all(&self) -> Vec<Arc<Partition>> {
        let mut all: Vec<_> = self.partitions.iter().map(|partition| partition.clone()).collect();
        all.sort_by(|left, right| left.name.cmp(&right.name));
        all
    }

    /// Returns the replicas that have ever held a record. Only those need cleaning or a checkpoint.
    fn partitions_with_records(&self) -> Vec<Arc<Partition>> {
        let keys = self.context.keys_with_records.lock().clone();
        keys.into_iter().filter_map(|key| self.get(key)).collect()
    }

    /// Looks for a deleted segment file in `count` of the written replicas. Successive values of `round` cover all
    /// replicas.
    pub fn missing_segment(&self, count: usize, round: usize) -> Option<PathBuf> {
        let written = self.partitions_with_records();
        let chunks: Vec<_> = written.chunks(count).collect();
        chunks.get(round.checked_rem(chunks.len())?)?.iter().find_map(|partition| {
            let state = partition.lock();
            if state.is_removed() { None } else { state.replica.missing_segment() }
        })
    }

    pub fn dir(&self) -> &Path {
        &self.context.dir
    }

    /// Creates, removes and reconfigures replicas, and changes their roles, as a metadata change requires.
    pub fn apply_delta(&self, image: &MetadataImage, delta: &MetadataDelta, config: &BrokerConfig) {
        for topic in &delta.deleted {
            topic
                .indexed_partitions()
                .for_each(|(index, _)| self.remove_replica((topic.id, index), ErrorCode::UnknownTopicOrPartition));
        }
        let changed_topics: BTreeSet<_> =
            if delta.broker_configs { image.topics().map(|topic| topic.id).collect() } else { delta.topics.clone() };
        for topic in changed_topics.iter().filter_map(|id| image.topic_by_id(*id)) {
            self.update_partitions(topic, topic.indexed_partitions().map(|(index, _)| index), config);
        }
        for same_topic in Vec::from_iter(&delta.partitions).chunk_by(|left, right| left.0 == right.0) {
            if let Some(topic) = image.topic_by_id(same_topic[0].0) {
                self.update_partitions(topic, same_topic.iter().map(|(_, index)| *index), config);
            }
        }
    }

    /// Removes the replicas that were deleted, or moved to other brokers, while this broker recovered.
    pub fn remove_unassigned(&self, image: &MetadataImage) -> Result<(), StorageError> {
        for (id, index) in self.all().iter().map(|partition| partition.key) {
            if !image.topic_by_id(id).is_some_and(|topic| self.is_assigned(topic, index)) {
                self.remove_replica((id, index), ErrorCode::NotLeaderOrFollower);
            }
        }
        self.delete_removed_dirs()
    }

    /// Moves this broker's replicas of a snapshot's topic out of `source`, and opens them. Call it just before the
    /// topic is created.
    pub fn import(&self, topic: &TopicImage, source: &Path, config: &BrokerConfig) -> anyhow::Result<()> {
        for (index, _) in topic.indexed_partitions().filter(|(index, _)| self.is_assigned(topic, *index)) {
            let name = TopicPartition::new(topic.name.clone(), index);
            let disk = self.storage.disk();
            let from = source.join(name.to_string());
            let to = self.replica_dir(&name);
            // A partition that was never written has no directory.
            if disk.metadata(&from).is_ok() {
                disk.rename(&from, &to).with_context(|| format!("cannot move {from:?} to {to:?}"))?;
                self.open(topic, name, config)?;
            }
        }
        Ok(())
    }

    /// Gives each replica its checkpointed high watermark, and rewrites the transaction markers that its log has lost.
    /// Call it after [`Self::recover`], and after [`Self::import`] once every broker has imported its own replicas.
    pub fn finish_recovery(&self, evidence: &mut impl OutcomeEvidence) {
        high_watermark_checkpoint::restore(self, evidence);
    }

    pub fn close(&self) {
        high_watermark_checkpoint::save(self);
        for partition in self.partitions_with_records() {
            if let Err(error) = partition.lock().replica.close() {
                tracing::warn!("the next start will scan {}: {error}", partition.name);
            }
        }
    }

    fn update_partitions(&self, topic: &TopicImage, indexes: impl Iterator<Item = i32>, config: &BrokerConfig) {
        // Kafka 3.9 lets a broker have a minimum of its own, which the image's defaults do not include.
        let own_min_isr = topic.overrides.get(topic_keys::MIN_INSYNC_REPLICAS);
        let min_isr = own_min_isr.unwrap_or_else(|| config.get(broker_keys::MIN_INSYNC_REPLICAS));
        let config = Arc::new(LogConfig::resolve(config, &topic.configs));
        indexes.for_each(|index| self.update_partition(topic, index, &config, min_isr));
    }

    fn update_partition(&self, topic: &TopicImage, index: i32, config: &Arc<LogConfig>, min_isr: usize) {
        let key = (topic.id, index);
        let assigned = &topic.partitions[index as usize];
        if !self.is_assigned(topic, index) {
            return self.remove_replica(key, ErrorCode::NotLeaderOrFollower);
        }
        let partition = self.get(key).unwrap_or_else(|| {
            let name = TopicPartition::new(topic.name.clone(), index);
            let now_ms = self.context.services.host.now().wall_ms;
            let replica =
                Replica::empty(self.replica_dir(&name), name.clone(), config.clone(), self.storage.clone(), now_ms);
            self.insert(name, key, replica)
        });
        partition.lock().replica.set_config(config.clone());
        partition.become_leader_or_follower(assigned, assigned.replicas.len().min(min_isr));
    }

    fn open(&self, topic: &TopicImage, name: TopicPartition, config: &BrokerConfig) -> anyhow::Result<()> {
        let config = Arc::new(LogConfig::resolve(config, &topic.configs));
        let now_ms = self.context.services.host.now().wall_ms;
        let replica = Replica::open(self.replica_dir(&name), name.clone(), config, self.storage.clone(), now_ms)?;
        let key = (topic.id, name.partition);
        self.insert(name, key, replica);
        self.context.keys_with_records.lock().insert(key);
        Ok(())
    }

    fn insert(&self, name: TopicPartition, key: PartitionKey, replica: Replica) -> Arc<Partition> {
        let partition = Arc::new(Partition::new(name, key, replica, self.context.clone()));
        self.partitions.insert(key, partition.clone());
        partition
    }

    fn remove_replica(&self, key: PartitionKey, error: ErrorCode) {
        if let Some((_, partition)) = self.partitions.remove(&key) {
            partition.update(|state| state.role = Role::Removed(error));
            self.context.keys_with_records.lock().remove(&key);
            self.removed.lock().push(partition.name.clone());
        }
    }

    fn is_assigned(&self, topic: &TopicImage, index: i32) -> bool {
        topic.partition(index).is_some_and(|partition| partition.replicas.contains(&self.context.broker))
    }

    pub fn replica_dir(&self, name: &TopicPartition) -> PathBuf {
        self.context.dir.join(name.to_string())
    }
}

/// Parses a directory name of the form `topic-partition`.
fn parse_dir_name(dir_name: &str) -> Option<TopicPartition> {
    let (topic, index) = dir_name.rsplit_once('-')?;
    Some(TopicPartition::new(topic, index.parse().ok()?)).filter(|name| name.to_string() == dir_name)
}
