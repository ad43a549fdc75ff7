//! One broker: its replicas, waiting requests, coordinators, replication and timers.
//!
//! A [`Broker`] owns all of these and reaches other brokers only through the [`Fabric`]. Halting it
//! cancels and joins every task that it started. Dropping it writes nothing, as in a crash.

mod activity;
mod attendance;
mod browse;
mod checkpoint;
mod chores;
mod cleaning;
mod coordinator;
mod crashes;
mod evictions;
mod fabric;
mod fetch;
mod fetch_session;
mod folders;
mod groups;
mod leadership;
mod locks;
mod offsets;
mod partition;
mod produce;
mod replicas;
mod replication;
mod tasks;
mod timers;
mod traffic;
mod transactions;
mod twins;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

pub(crate) use attendance::Line;
pub(crate) use coordinator::{Coordinator, partition_for};
pub(crate) use evictions::Caller;
pub(crate) use fabric::{Exclusive, Fabric};
pub(crate) use fetch::{FetchParams, FetchedPartition, Fetcher, WantedPartition};
pub(crate) use fetch_session::{FetchSessions, SessionRequest};
pub(crate) use offsets::OffsetQuery;
pub(crate) use partition::Partition;
pub(crate) use produce::{Acks, Written};
pub(crate) use replicas::{Replicas, TopicRef};
pub(crate) use tasks::{Tasks, off_reactor};
pub(crate) use transactions::{Marker, Outcomes, Permit, Writer};

use self::fabric::Peer;
use self::locks::HandoffMutex;
use self::transactions::{Answer, Enlistment, Transactions};
use crate::config::{BrokerConfig, Properties};
use crate::controller::{Changes, Image, NewTopic, Record, Registration};
use crate::group;
use crate::host::Host;
use crate::log::{Storage, StorageError};
use crate::wire::{BrokerId, ErrorCode, KafkaError, Offset, ProducerId, TopicPartition};

pub(crate) struct Broker {
    pub id: BrokerId,
    pub host: Host,
    pub fabric: Arc<Fabric>,
    pub replicas: Arc<Replicas>,
    pub groups: Coordinator<group::Coordinator>,
    pub group_settings: Arc<group::Settings>,
    pub transactions: Transactions,
    pub fetch_sessions: FetchSessions,
    pub attendance: attendance::Attendance,
    pub tasks: Tasks,
    pub fetch_max_bytes: usize,
    /// The properties that it was started with.
    pub fixed: Properties,
    /// What clients last set through the BROKER_LOGGER resource.
    pub root_log_level: Mutex<&'static str>,
    config: watch::Sender<Arc<BrokerConfig>>,
    producer_ids: HandoffMutex<Range<i64>>,
}

impl Broker {
    /// Recovers from the files in `dir` and joins the cluster. It must be called within a runtime.
    pub fn start(
        registration: Registration,
        own_properties: Properties,
        dir: PathBuf,
        storage: Storage,
        fabric: &Arc<Fabric>,
    ) -> anyhow::Result<Arc<Self>> {
        let id = registration.id;
        // Recovery may take long, so the metadata goes on changing meanwhile.
        let image = fabric.image();
        let fixed = Properties::clone(&image.fixed).into_iter().chain(own_properties).collect();
        let config = image.broker_config(id, &fixed);
        let replicas = Arc::new(Replicas::recover(id, dir, storage, fabric.clone(), &image, &config)?);
        drop(image);
        let broker = fabric.join(registration, |image| {
            replicas.remove_unassigned(image)?;
            let config = image.broker_config(id, &fixed);
            let group_settings = Arc::new(group::Settings::from_config(&config));
            Ok(Arc::new(Self {
                id,
                host: fabric.host.clone(),
                fabric: fabric.clone(),
                groups: groups::coordinator(replicas.clone(), &config, group_settings.clone()),
                group_settings,
                transactions: Transactions::new(replicas.clone(), &config),
                replicas,
                fetch_sessions: FetchSessions::new(
                    config.int("max.incremental.fetch.session.cache.slots") as usize,
                    fabric.limits.fetch_session_partitions.clone(),
                ),
                attendance: Default::default(),
                tasks: Tasks::new(fabric.task_panics.clone()),
                fetch_max_bytes: config.int("fetch.max.bytes") as usize,
                fixed,
                root_log_level: Mutex::new("INFO"),
                config: watch::Sender::new(Arc::new(config)),
                producer_ids: HandoffMutex::new(0..0),
            }))
        })?;
        broker.spawn(|broker| async move { broker.replicas.run_chores().await });
        broker.spawn(|broker| async move { broker.groups.run_timers().await });
        broker.spawn(Self::follow_groups);
        broker.spawn(|broker| async move { broker.transactions.coordinator.run_timers().await });
        broker.spawn(Self::follow_transactions);
        broker.start_cleaning();
        Ok(broker)
    }

    /// Stops all activity and leaves the fabric. What was not written stays unwritten.
    pub async fn halt(&self) {
        self.tasks.cancel_and_join().await;
        self.fabric.leave(self.id);
    }

    /// After [`Broker::halt`], saves what makes the next start quick.
    pub fn close(&self) {
        self.replicas.close();
    }

    pub fn image(&self) -> Arc<Image> {
        self.fabric.image()
    }

    pub fn config(&self) -> Arc<BrokerConfig> {
        self.config.borrow().clone()
    }

    /// Runs a task until it ends or the broker halts.
    pub fn spawn<F: Future<Output = ()> + Send + 'static>(self: &Arc<Self>, task: impl FnOnce(Arc<Self>) -> F) {
        self.tasks.spawn(task(self.clone()));
    }

    /// Creates a topic with the broker's defaults, unless it exists.
    pub fn ensure_topic(&self, name: &str) -> Result<(), KafkaError> {
        if self.image().topic(name).is_some() {
            return Ok(());
        }
        self.fabric.change(|draft| match draft.image.topic(name) {
            Some(_) => Ok(()),
            None => {
                draft.create_topic(&NewTopic::automatic(name, draft.image))?;
                // Before anyone can write to it.
                if !crate::controller::is_internal(name) {
                    self.fabric.insights.tell(|rules, _| rules.unfed.auto_created(name));
                }
                Ok(())
            }
        })?
    }

    pub fn next_producer_id(&self) -> Result<ProducerId, KafkaError> {
        let mut block = self.producer_ids.lock();
        if block.is_empty() {
            *block = self.fabric.change(|draft| draft.allocate_producer_ids())?;
        }
        block.start += 1;
        Ok(ProducerId(block.start - 1))
    }
}

impl Peer for Broker {
    fn prepare(&self, image: &Image, records: &[Record]) -> Result<(), StorageError> {
        self.replicas.make_room(image, records)
    }

    fn adopt(&self, image: &Image, changes: &Changes) {
        if changes.broker_configs {
            self.config.send_replace(Arc::new(image.broker_config(self.id, &self.fixed)));
        }
        self.replicas.adopt(image, changes, &self.config());
    }

    fn follow_up(&self, image: &Image, changes: &Changes) {
        if let Err(error) = self.replicas.remove_retired() {
            tracing::error!("{error}");
        }
        self.groups.follow_leadership(image, changes);
        self.transactions.coordinator.follow_leadership(image, changes);
        groups::report_topics(&self.groups, image, changes);
    }

    fn nudge(&self, partition: replicas::PartitionKey) {
        self.replicas.schedule_copy(partition);
    }

    fn serve_follower(&self, request: &replication::CopyRequest) -> Result<replication::Copied, KafkaError> {
        self.replicas.serve_follower(request)
    }

    fn log_end_offset(&self, partition: replicas::PartitionKey) -> Option<Offset> {
        Some(self.replicas.get(partition)?.lock().replica.log_end_offset())
    }

    fn enlist(self: Arc<Self>, enlistment: Enlistment) -> Answer<Outcomes> {
        self.answer(|broker| async move { broker.enlist_here(enlistment).await })
    }

    fn take_marker(self: Arc<Self>, partition: TopicPartition, marker: Marker) -> Answer<Result<(), ErrorCode>> {
        self.answer(|broker| async move { broker.write_marker(&partition, marker).await })
    }
}
