//! The share coordinator of a broker, and the calls by which any broker reaches the state of a share partition. Kafka's
//! counterparts are `ShareCoordinatorService` and `DefaultStatePersister`.

use std::sync::Arc;
use std::time::Duration;

use super::Broker;
use crate::config::{BrokerConfig, broker_keys};
use crate::controller::{MetadataDelta, MetadataImage, SHARE_STATE_TOPIC};
use crate::coordinator::share::{OperationContext, ShareCoordinatorShard, SharePartitionKey, ShareState};
use crate::coordinator::{CoordinatorRuntime, partition_for};
use crate::limit::Limits;
use crate::release::features::SHARE_VERSION;
use crate::replica_manager::ReplicaManager;
use crate::wire::{ErrorCode, KafkaError, LeaderEpoch};

/// How long a call is retried while no coordinator answers. Kafka's five attempts take about as long.
const RETRY_TIMEOUT: Duration = Duration::from_secs(15);
const FIRST_BACKOFF: Duration = Duration::from_millis(5);
const MAX_BACKOFF: Duration = Duration::from_millis(200);

pub(crate) type ShareCoordinator = CoordinatorRuntime<ShareCoordinatorShard>;

pub(super) fn new_share_coordinator(replicas: Arc<ReplicaManager>, config: &BrokerConfig) -> ShareCoordinator {
    let kafka_version = config.kafka_version();
    let updates_per_snapshot = config.get(broker_keys::SHARE_COORDINATOR_SNAPSHOT_UPDATE_RECORDS_PER_SNAPSHOT);
    let new_shard = move |limits: &Limits| ShareCoordinatorShard::new(kafka_version, updates_per_snapshot, limits);
    let commit_timeout = config.get(broker_keys::SHARE_COORDINATOR_WRITE_TIMEOUT_MS);
    CoordinatorRuntime::new(SHARE_STATE_TOPIC, replicas, commit_timeout, new_shard)
}

impl Broker {
    /// Whether clients may use share groups.
    pub fn share_groups_are_enabled(&self) -> bool {
        self.image().feature_level(SHARE_VERSION) > 0 || self.config().get(broker_keys::GROUP_SHARE_ENABLE)
    }

    /// Reads a share partition's state for its leader, and fences the leaders of earlier epochs. The error is
    /// INVALID_REQUEST until the group coordinator has initialized the state.
    pub async fn read_share_state(
        &self,
        key: &SharePartitionKey,
        leader_epoch: LeaderEpoch,
    ) -> Result<ShareState, KafkaError> {
        self.at_share_coordinator(key, move |shard, context, key| shard.read_state(context, key, leader_epoch.0)).await
    }

    /// Merges `update` into a share partition's state, and returns once that is committed.
    pub async fn write_share_state(&self, key: &SharePartitionKey, update: ShareState) -> Result<(), KafkaError> {
        self.at_share_coordinator(key, move |shard, context, key| shard.write_state(context, key, update)).await
    }

    /// Runs an operation on the coordinator of `key`, wherever that is, and retries while there is none. The operation
    /// must be safe to repeat. The first call creates `__share_group_state`.
    pub async fn at_share_coordinator<T: Send + 'static>(
        &self,
        key: &SharePartitionKey,
        operation: impl FnOnce(
            &mut ShareCoordinatorShard,
            &mut OperationContext<'_>,
            &SharePartitionKey,
        ) -> Result<T, KafkaError>
        + Clone
        + Send
        + 'static,
    ) -> Result<T, KafkaError> {
        let deadline = self.host.now().instant + RETRY_TIMEOUT;
        let mut backoff = FIRST_BACKOFF;
        loop {
            let coordinator_key = key.to_string();
            let outcome = match self.find_share_coordinator(&coordinator_key) {
                None => Err(ErrorCode::CoordinatorNotAvailable),
                Some(coordinator) => {
                    let (key, operation) = (key.clone(), operation.clone());
                    let run = |broker: Arc<Broker>| async move {
                        let runtime = &broker.share_coordinator;
                        runtime.write(&coordinator_key, |shard, context| operation(shard, context, &key)).await
                    };
                    if coordinator.id == self.id {
                        run(coordinator).await
                    } else {
                        coordinator.call(run).await.unwrap_or(Err(ErrorCode::CoordinatorNotAvailable))
                    }
                }
            };
            match outcome {
                Ok(result) => return result,
                Err(code) if is_retriable(code) && self.host.now().instant < deadline => {
                    tokio::time::sleep(backoff).await;
                    backoff = MAX_BACKOFF.min(2 * backoff);
                }
                Err(code) => return Err(KafkaError::with_default_message(code)),
            }
        }
    }

    fn find_share_coordinator(&self, coordinator_key: &str) -> Option<Arc<Broker>> {
        if let Err(error) = self.auto_create_topic(SHARE_STATE_TOPIC) {
            tracing::warn!("cannot create {SHARE_STATE_TOPIC}: {error}");
        }
        let image = self.image();
        let index = partition_for(coordinator_key, image.topic(SHARE_STATE_TOPIC)?.partitions.len());
        self.leader_of(&image, SHARE_STATE_TOPIC, index).ok()
    }

    /// Retries the loads of shards, snapshots the cold share partitions and prunes the log, each on Kafka's schedule.
    pub(super) async fn run_share_coordinator(self: Arc<Self>) {
        let coordinator = &self.share_coordinator;
        let snapshot_cold_partitions = async {
            let interval = self.config().get(broker_keys::SHARE_COORDINATOR_COLD_PARTITION_SNAPSHOT_INTERVAL_MS);
            loop {
                tokio::time::sleep(interval).await;
                let interval_ms = interval.as_millis() as i64;
                coordinator.write_all(|shard, context| shard.snapshot_cold_partitions(context, interval_ms));
            }
        };
        let prune = async {
            let interval = self.config().get(broker_keys::SHARE_COORDINATOR_STATE_TOPIC_PRUNE_INTERVAL_MS);
            loop {
                tokio::time::sleep(interval).await;
                coordinator.prune(|shard, context| shard.last_redundant_offset(context)).await;
            }
        };
        tokio::join!(biased; coordinator.run_timers(), snapshot_cold_partitions, prune);
    }
}

pub(super) fn on_metadata_changed(coordinator: &ShareCoordinator, image: &MetadataImage, delta: &MetadataDelta) {
    coordinator.on_leadership_change(image, delta);
    if !delta.deleted.is_empty() {
        coordinator.write_all(ShareCoordinatorShard::delete_state_of_deleted_topics);
    }
}

pub(super) fn is_retriable(code: ErrorCode) -> bool {
    matches!(
        code,
        ErrorCode::CoordinatorNotAvailable
            | ErrorCode::CoordinatorLoadInProgress
            | ErrorCode::NotCoordinator
            | ErrorCode::NotEnoughReplicas
            | ErrorCode::NotEnoughReplicasAfterAppend
    )
}
