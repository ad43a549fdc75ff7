//! Resetting a running cluster to its initial state: the declared topics, and the snapshot of `--restore`.
//!
//! A reset is all or nothing. Every check that can reject it runs before anything is deleted. From then on the reset
//! holds every broker slot's lock, so no crash, stop, snapshot or other reset can run between its steps.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::declared_topics;
use super::saved_share_state::SavedShareState;
use crate::broker::Broker;
use crate::cluster::data_dir::files::{self, StagingDir};
use crate::cluster::data_dir::restore::{self, RestoredSnapshot};
use crate::cluster::error::ControlError;
use crate::cluster::findings::FindingsMonitor;
use crate::cluster::lifecycle::BrokerLifecycle;
use crate::cluster::query::{self, ClusterQuery};
use crate::config::TopicSpec;
use crate::controller::{MetadataImage, MetadataLock, MetadataRecord, MetadataStore, OFFSETS_TOPIC, TopicImage};
use crate::services::Services;
use crate::task::block_in_place;
use crate::wire::{BrokerId, KafkaError, LeaderEpoch, Offset, TopicId, TopicPartition};

/// How long the followers of restored partitions have to catch up.
const REPLICATION_TIMEOUT: Duration = Duration::from_secs(30);
/// The pause before retrying a group's coordinator that has moved.
const RETRY_BACKOFF: Duration = Duration::from_millis(10);

/// What the cluster holds right after it starts, and again after each reset.
pub(crate) struct InitialState {
    /// The topics that the settings declare.
    pub topics: Vec<TopicSpec>,
    /// The snapshot of `--restore`, and the metadata image that it holds.
    pub snapshot: Option<(RestoredSnapshot, MetadataImage)>,
}

/// Puts the cluster into its initial state, when it starts and at each reset.
pub(crate) struct Resetter {
    lifecycle: Arc<BrokerLifecycle>,
    metadata: Arc<MetadataStore>,
    services: Arc<Services>,
    query: ClusterQuery,
    findings: FindingsMonitor,
    initial_state: InitialState,
    share_state: OnceLock<SavedShareState>,
}

impl Resetter {
    pub(super) fn new(
        lifecycle: &Arc<BrokerLifecycle>,
        query: &ClusterQuery,
        findings: &FindingsMonitor,
        initial_state: InitialState,
    ) -> Self {
        Self {
            lifecycle: lifecycle.clone(),
            metadata: lifecycle.metadata.clone(),
            services: lifecycle.services.clone(),
            query: query.clone(),
            findings: findings.clone(),
            initial_state,
            share_state: OnceLock::new(),
        }
    }

    /// Deletes topics, groups, transactions, faults and findings, starts every broker, and recreates the initial state.
    ///
    /// Connections stay open. To their clients it looks as if the topics were deleted and created again.
    pub async fn run(&self) -> Result<(), ControlError> {
        self.lifecycle.check_data_dir()?;
        let snapshot = self.initial_state.snapshot.as_ref();
        let staged = snapshot
            .map(|(snapshot, _)| block_in_place(|| snapshot.stage_again(&self.services.host, &self.lifecycle.dir)));
        let staged =
            staged.transpose().map_err(|error| ControlError::Conflict(format!("nothing was reset: {error:#}")))?;
        // Run the pending checks for findings before their evidence is deleted. They need running brokers.
        for id in self.lifecycle.broker_ids() {
            self.lifecycle.start_without_waiting(id).await?;
        }
        self.findings.check().await;

        let _no_findings_check = self.lifecycle.observers.findings.check_lock.lock().await;
        let mut slots = self.lifecycle.lock_all_slots().await;
        for slot in &mut slots {
            self.lifecycle.start_slot(slot)?;
        }
        let brokers: Vec<_> = slots.iter().filter_map(|slot| slot.broker.clone()).collect();
        let no_metadata_requests = self.lifecycle.reset.lock.write().await;
        block_in_place(|| self.replace_topics(&brokers, staged))
            .map_err(|error| ControlError::Failed(error.context("cannot reset the cluster")))?;
        let share_state = self.restore_share_state(&brokers).await;
        drop(no_metadata_requests);
        self.lifecycle.observers.findings.reset();
        self.finish_restore(&brokers).await.and(share_state)
    }

    /// Creates or updates the topics that the settings declare.
    pub fn create_declared_topics(&self) -> anyhow::Result<()> {
        declared_topics::apply(&self.initial_state.topics, &mut self.metadata.lock())
    }

    /// Removes the copy of the snapshot, if the cluster started from one. The cluster must be shut down.
    pub fn undo_restore(&self) {
        if self.initial_state.snapshot.is_some() {
            restore::undo(&*self.services.host.disk, &self.lifecycle.dir);
        }
    }

    fn replace_topics(&self, brokers: &[Arc<Broker>], staged: Option<StagingDir>) -> anyhow::Result<()> {
        brokers.iter().for_each(|broker| broker.replica_manager.set_stalled(false));
        // Held to the end, so that no client can create a topic with the name of one of the initial topics.
        let mut metadata = self.metadata.lock();
        let members = self.query.groups_on(brokers).into_values().flat_map(|group| group.members);
        self.lifecycle.reset.evictions.evict_all(brokers, self.initial_state.snapshot.as_ref().map(|(_, saved)| saved));
        self.lifecycle.reset.share_consumers.record(brokers);
        self.delete_topics(&mut metadata)?;
        self.services.faults.reset();
        // A member that has only just joined is not in the group's overview yet, but its connection knows it.
        let connected = brokers.iter().flat_map(|broker| broker.member_connections.connected_members());
        self.lifecycle.reset.lost_members.add(members.map(|member| Box::from(&*member.id)).chain(connected));
        if let Some(((_, saved), staged)) = self.initial_state.snapshot.as_ref().zip(staged.as_ref()) {
            self.restore_topics(&mut metadata, brokers, saved, staged)?;
        }
        declared_topics::apply(&self.initial_state.topics, &mut metadata)
    }

    /// Deletes every topic. Partitions created later start at a leader epoch above all earlier ones, because clients
    /// ignore metadata with a lower epoch than they have seen.
    fn delete_topics(&self, metadata: &mut MetadataLock<'_>) -> Result<(), KafkaError> {
        metadata.change(|transaction| {
            let saved = self.initial_state.snapshot.iter().flat_map(|(_, saved)| saved.topics());
            let partitions = transaction.image.topics().chain(saved).flat_map(|topic| &topic.partitions);
            let latest = partitions
                .map(|partition| partition.leader_epoch)
                .fold(transaction.image.initial_leader_epoch, Ord::max);
            transaction.records.push(MetadataRecord::Reset { first_epoch: LeaderEpoch(latest.0 + 1) });
            transaction.image.topics().for_each(|topic| transaction.delete_topic(topic.id));
        })
    }

    /// Recreates the snapshot's topics with new topic ids, from the partition directories in `staged`.
    fn restore_topics(
        &self,
        metadata: &mut MetadataLock<'_>,
        brokers: &[Arc<Broker>],
        saved: &MetadataImage,
        staged: &StagingDir,
    ) -> anyhow::Result<()> {
        let first_epoch = self.metadata.image().initial_leader_epoch;
        let renewed =
            |topic: &TopicImage| TopicImage { id: TopicId::random(&self.services.host.random), ..topic.clone() };
        let mut topics: Vec<_> = saved.topics().map(renewed).collect();
        topics.iter_mut().flat_map(|topic| &mut topic.partitions).for_each(|it| it.leader_epoch = first_epoch);
        for broker in brokers {
            let source = files::broker_dir(&staged.path, broker.id);
            let config = broker.config();
            // A broker that was down when the snapshot was taken may still hold a deleted topic of the same name.
            let stale = saved.brokers.get(&broker.id).map(|state| &state.missed_deletions);
            for topic in topics.iter().filter(|topic| !stale.is_some_and(|stale| stale.contains(&topic.name))) {
                broker.replica_manager.import(topic, &source, &config)?;
            }
        }
        brokers.iter().for_each(|broker| broker.finish_import());
        metadata.change(|transaction| transaction.records.extend(topics.into_iter().map(MetadataRecord::from)))?;
        Ok(metadata.change(|transaction| transaction.reevaluate_partitions())?)
    }

    async fn restore_share_state(&self, brokers: &[Arc<Broker>]) -> Result<(), ControlError> {
        let Some((saved, any_broker)) = self.share_state.get().zip(brokers.first()) else { return Ok(()) };
        saved.write(any_broker).await.map_err(|error| {
            ControlError::Conflict(format!(
                "the snapshot's topics are back, but its share groups have lost their offsets: {error}"
            ))
        })
    }

    /// Waits until consumers can read the snapshot's records, and expires the group members that the snapshot recorded.
    /// Does nothing if the cluster did not start from a snapshot.
    pub async fn finish_restore(&self, brokers: &[Arc<Broker>]) -> Result<(), ControlError> {
        if self.initial_state.snapshot.is_none() {
            return Ok(());
        }
        self.share_state.get_or_init(|| SavedShareState::read(brokers));
        let finish = async {
            self.wait_for_high_watermarks(brokers).await;
            for broker in brokers {
                broker.complete_prepared_transactions().await;
            }
            self.expire_saved_members(brokers).await;
        };
        tokio::time::timeout(REPLICATION_TIMEOUT, finish).await.map_err(|_| {
            ControlError::Conflict(format!(
                "the snapshot's topics are back, but their replicas have not caught up within {REPLICATION_TIMEOUT:?}"
            ))
        })
    }

    /// Waits for each high watermark to reach the restored log end offset, which needs a fetch from every follower.
    async fn wait_for_high_watermarks(&self, brokers: &[Arc<Broker>]) {
        let offsets = |image: &MetadataImage, name: &TopicPartition| -> Option<(Offset, Offset)> {
            let leader = find_broker(brokers, query::leader_id(image, &name.topic, name.partition))?;
            let partition = leader.replica_manager.find_by_name(image, &name.topic, name.partition).ok()?;
            let replica = &partition.lock().replica;
            Some((replica.high_watermark(), replica.log_end_offset()))
        };
        let replicas = brokers.iter().flat_map(|broker| broker.replica_manager.all());
        let restored_ends: BTreeMap<_, _> = replicas
            .filter_map(|partition| Some((partition.name.clone(), offsets(&self.metadata.image(), &partition.name)?.1)))
            .collect();
        for (name, restored_end) in restored_ends {
            let is_readable = |(high_watermark, log_end): (Offset, Offset)| high_watermark >= log_end.min(restored_end);
            self.metadata.wait_until(|image| offsets(image, &name).is_none_or(is_readable)).await;
        }
    }

    /// Expires the members recorded in the snapshot, which would otherwise hold their partitions until their sessions
    /// time out.
    async fn expire_saved_members(&self, brokers: &[Arc<Broker>]) {
        let coordinator_of =
            |id: &str| find_broker(brokers, query::coordinator_id(&self.metadata.image(), OFFSETS_TOPIC, id));
        for (id, _) in self.query.groups_on(brokers).iter().filter(|(_, group)| !group.members.is_empty()) {
            while let Some(coordinator) = coordinator_of(id)
                && coordinator.expire_disconnected_members(id).await.is_err()
            {
                tokio::time::sleep(RETRY_BACKOFF).await;
            }
        }
    }
}

/// Finds a broker without locking its slot, since a reset already holds that lock.
fn find_broker(brokers: &[Arc<Broker>], id: Option<BrokerId>) -> Option<&Broker> {
    brokers.iter().map(Arc::as_ref).find(|broker| Some(broker.id) == id)
}
