//! One broker: its replica manager, its three coordinators and its background tasks, like Kafka's `BrokerServer`.
//!
//! This module joins those parts, and holds the operations that need several of them, such as a transactional write.
//! A [`Broker`] reaches other brokers only through the [`MetadataStore`] and the [`BrokerRegistry`]. Halting it cancels
//! and joins every task that it started. Dropping it writes nothing, as in a crash.

mod evictions;
mod groups;
mod member_connections;
mod produce;
mod registry;
mod reset;
mod share_groups;
pub(crate) mod share_partitions;
mod share_state;
mod transactions;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::watch;

pub(crate) use self::evictions::Caller;
pub(crate) use self::groups::GroupEventListener;
pub(crate) use self::member_connections::ConnectionHandle;
use self::member_connections::MemberConnections;
pub(crate) use self::produce::{ProduceCallbacks, ProduceEntry, ProduceError, ProduceParams, ProducedBatch};
pub(crate) use self::registry::BrokerRegistry;
pub(crate) use self::reset::ResetState;
pub(crate) use self::share_groups::SharePartitionOffsets;
use self::share_partitions::SharePartitionManager;
use self::transactions::{MarkerEvidence, TransactionCoordinator};
pub(crate) use self::transactions::{PartitionResults, TransactionalWriter, TxnMarker};
use crate::config::{BrokerConfig, Properties, broker_keys};
use crate::controller::{
    BrokerRegistration, MetadataDelta, MetadataImage, MetadataPublisher, MetadataRecord, MetadataStore, NewTopic,
};
use crate::coordinator::{CoordinatorRuntime, group};
use crate::event::Event;
use crate::host::Host;
use crate::log::{Storage, StorageError};
use crate::quota::QuotaManagers;
use crate::replica_manager::{FetchSessionCache, ReplicaManager};
use crate::services::Services;
use crate::task::{HandoffMutex, TaskGroup};
use crate::wire::{BrokerId, ErrorCode, KafkaError, ProducerId};

/// What every broker of a cluster is started with.
#[derive(Clone)]
pub(crate) struct BrokerDependencies {
    pub storage: Storage,
    pub metadata: Arc<MetadataStore>,
    pub services: Arc<Services>,
    pub brokers: Arc<BrokerRegistry>,
    pub reset: Arc<ResetState>,
    pub group_event_listener: Arc<dyn GroupEventListener>,
}

pub(crate) struct Broker {
    pub id: BrokerId,
    pub host: Host,
    pub metadata: Arc<MetadataStore>,
    pub services: Arc<Services>,
    pub brokers: Arc<BrokerRegistry>,
    pub reset: Arc<ResetState>,
    pub replica_manager: Arc<ReplicaManager>,
    pub group_coordinator: CoordinatorRuntime<group::GroupCoordinatorShard>,
    pub group_coordinator_config: Arc<group::GroupCoordinatorConfig>,
    pub transactions: TransactionCoordinator,
    pub share_coordinator: share_state::ShareCoordinator,
    pub fetch_sessions: FetchSessionCache,
    pub share_partitions: SharePartitionManager,
    pub member_connections: MemberConnections,
    pub quotas: QuotaManagers,
    pub tasks: TaskGroup,
    pub fetch_max_bytes: usize,
    /// The static config: the properties that this broker was started with.
    pub static_config: Properties,
    /// The root logger's level, as last set through the BROKER_LOGGER config resource.
    pub root_log_level: Mutex<&'static str>,
    config: watch::Sender<Arc<BrokerConfig>>,
    producer_ids: HandoffMutex<Range<i64>>,
    /// When a producer id was first asked for. It is set only under `ottla.propagation.delay.ms`.
    producer_ids_requested: OnceLock<Instant>,
}

impl Broker {
    /// Recovers the replicas in `dir`, registers with the controller and starts the background tasks. It must be called
    /// within a tokio runtime.
    pub fn start(
        registration: BrokerRegistration,
        own_properties: Properties,
        dir: PathBuf,
        dependencies: BrokerDependencies,
    ) -> anyhow::Result<Arc<Self>> {
        let BrokerDependencies { storage, metadata, services, brokers, reset, group_event_listener } = dependencies;
        let id = registration.id;
        let static_config =
            Properties::clone(&metadata.image().static_config).into_iter().chain(own_properties).collect();
        let config = metadata.image().broker_config(id, &static_config);
        let peers = brokers.replica_peers.clone();
        let replica_manager =
            Arc::new(ReplicaManager::recover(id, dir, storage, metadata.clone(), services.clone(), peers, &config)?);
        replica_manager.finish_recovery(&mut MarkerEvidence::new(&replica_manager));

        // The metadata may have changed during recovery. From here until the broker follows it, it cannot.
        let mut metadata_lock = metadata.lock();
        // A broker that is back before its session has timed out may have lost writes too, so it leaves its ISRs first.
        metadata_lock.change(|transaction| transaction.fence_if_crashed(id))?;
        replica_manager.remove_unassigned(&metadata.image())?;
        let config = metadata.image().broker_config(id, &static_config);
        let group_coordinator_config = Arc::new(group::GroupCoordinatorConfig::from_config(&config));
        let broker = Arc::new(Self {
            id,
            host: services.host.clone(),
            metadata: metadata.clone(),
            brokers,
            reset,
            group_coordinator: groups::new_group_coordinator(
                replica_manager.clone(),
                &config,
                group_coordinator_config.clone(),
            ),
            group_coordinator_config,
            transactions: TransactionCoordinator::new(replica_manager.clone(), &config),
            share_coordinator: share_state::new_share_coordinator(replica_manager.clone(), &config),
            replica_manager,
            fetch_sessions: FetchSessionCache::new(
                config.get(broker_keys::MAX_INCREMENTAL_FETCH_SESSION_CACHE_SLOTS),
                services.limits.fetch_session_partitions.clone(),
            ),
            share_partitions: SharePartitionManager::default(),
            member_connections: MemberConnections::default(),
            quotas: QuotaManagers::new(&config),
            tasks: TaskGroup::new(services.task_panics.clone()),
            services,
            fetch_max_bytes: config.get(broker_keys::FETCH_MAX_BYTES),
            static_config,
            root_log_level: Mutex::new("INFO"),
            config: watch::Sender::new(Arc::new(config)),
            producer_ids: HandoffMutex::new(0..0),
            producer_ids_requested: OnceLock::new(),
        });
        metadata_lock.change(|transaction| transaction.register_broker(registration))?;
        broker.quotas.on_quotas_changed(&metadata.image());
        broker.brokers.insert(broker.clone());
        metadata_lock.install_publisher(id, broker.clone());
        drop(metadata_lock);

        broker.start_background_tasks(group_event_listener);
        Ok(broker)
    }

    fn start_background_tasks(self: &Arc<Self>, group_event_listener: Arc<dyn GroupEventListener>) {
        self.spawn(|broker| async move { broker.replica_manager.run_tasks().await });
        self.spawn(|broker| async move { broker.group_coordinator.run_timers().await });
        self.spawn(|broker| broker.publish_group_events(group_event_listener));
        self.spawn(|broker| async move { broker.transactions.runtime.run_timers().await });
        self.spawn(Self::handle_transaction_events);
        self.spawn(Self::run_share_coordinator);
        self.replica_manager.start_log_cleaner(&self.tasks, &self.config);
    }

    /// Cancels all tasks and stops following the metadata. It writes nothing to disk, so on its own it is a crash.
    pub async fn halt(&self) {
        self.tasks.cancel_and_join().await;
        let mut metadata = self.metadata.lock();
        metadata.remove_publisher(self.id);
        self.brokers.remove(self.id);
    }

    /// Completes a clean shutdown after [`Broker::halt`], by writing the checkpoints that let the next start skip
    /// recovery.
    pub fn close(&self) {
        self.replica_manager.close();
    }

    /// Restores the high watermarks and lost transaction markers of the replicas that were imported from a snapshot.
    pub fn finish_import(&self) {
        self.replica_manager.finish_recovery(&mut MarkerEvidence::new(&self.replica_manager));
    }

    pub fn image(&self) -> Arc<MetadataImage> {
        self.metadata.image()
    }

    pub fn config(&self) -> Arc<BrokerConfig> {
        self.config.borrow().clone()
    }

    /// Returns a receiver that sees each dynamic change of the config.
    pub fn watch_config(&self) -> watch::Receiver<Arc<BrokerConfig>> {
        self.config.subscribe()
    }

    /// Runs a task until it ends or the broker halts.
    pub fn spawn<F: Future<Output = ()> + Send + 'static>(self: &Arc<Self>, task: impl FnOnce(Arc<Self>) -> F) {
        self.tasks.spawn(task(self.clone()));
    }

    /// Auto-creates a topic with the broker's defaults, unless it exists.
    pub fn auto_create_topic(&self, name: &str) -> Result<(), KafkaError> {
        if self.image().topic(name).is_some() {
            return Ok(());
        }
        self.metadata.change(|transaction| match transaction.image.topic(name) {
            Some(_) => Ok(()),
            None => {
                transaction.create_topic(&NewTopic::for_auto_creation(name, transaction.image))?;
                // This happens before the topic is visible, and so before any write to it.
                if !crate::controller::is_internal(name) {
                    self.services.events.emit(Event::TopicAutoCreated { topic: name });
                }
                Ok(())
            }
        })?
    }

    /// Returns an unused producer id. Kafka's broker asks the controller for its first block only when a client needs an
    /// id, and tells that client to retry. This does so too under `ottla.propagation.delay.ms`.
    pub fn next_producer_id(&self) -> Result<ProducerId, KafkaError> {
        if let Some(delay) = self.metadata.propagation_delay() {
            let now = self.host.now().instant;
            if now < *self.producer_ids_requested.get_or_init(|| now) + delay {
                return Err(ErrorCode::CoordinatorLoadInProgress.into());
            }
        }
        let mut block = self.producer_ids.lock();
        if block.is_empty() {
            *block = self.metadata.change_ahead(|transaction| transaction.allocate_producer_ids())?;
        }
        block.start += 1;
        Ok(ProducerId(block.start - 1))
    }
}

impl MetadataPublisher for Broker {
    fn prepare(&self, image: &MetadataImage, records: &[MetadataRecord]) -> Result<(), StorageError> {
        self.replica_manager.free_dir_names(image, records)
    }

    fn apply_delta(&self, image: &MetadataImage, delta: &MetadataDelta) {
        if delta.broker_configs {
            self.config.send_replace(Arc::new(image.broker_config(self.id, &self.static_config)));
        }
        if delta.client_quotas {
            self.quotas.on_quotas_changed(image);
        }
        self.replica_manager.apply_delta(image, delta, &self.config());
    }

    fn after_publish(&self, image: &MetadataImage, delta: &MetadataDelta) {
        if let Err(error) = self.replica_manager.delete_removed_dirs() {
            tracing::error!("{error}");
        }
        self.group_coordinator.on_leadership_change(image, delta);
        self.transactions.runtime.on_leadership_change(image, delta);
        share_state::on_metadata_changed(&self.share_coordinator, image, delta);
        self.unload_share_partitions(image, delta);
        groups::on_topics_changed(&self.group_coordinator, image, delta);
    }
}
