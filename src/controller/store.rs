//! The running controller: the metadata log, the current image, and the brokers that follow it.
//!
//! Metadata changes are made one at a time. Each is appended to the log, then applied by every live broker, and only
//! then visible to readers. So a change is in force on all brokers by the time its response is sent.
//!
//! `ottla.propagation.delay.ms` puts a [`Propagation`] queue between the log and the brokers. There are then three ways to
//! make a change: a client's waits in the queue, a control operation empties the queue, and a broker's own overtakes it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{MutexGuard, RwLock};

use super::broker_sessions::CrashTimes;
use super::propagation::Propagation;
use super::{
    BrokerRegistration, ConfigResource, MetadataDelta, MetadataImage, MetadataLog, MetadataRecord, MetadataTransaction,
    PendingChange, TopicImage,
};
use crate::config::broker_keys;
use crate::host::{Host, Random};
use crate::log::StorageError;
use crate::task::{ChangeNotifier, HandoffMutex, HandoffRwLock, block_in_place};
use crate::wire::{BrokerId, KafkaError};

/// A change of this many partitions or more is applied to a copy of the image. Brokers need about a millisecond for it.
const LARGE_CHANGE: usize = 500;

/// A broker's part in a metadata change, like Kafka's `BrokerMetadataPublisher`.
pub(crate) trait MetadataPublisher: Send + Sync {
    /// Prepares for records that are not stored yet. An error cancels the change.
    fn prepare(&self, image: &MetadataImage, records: &[MetadataRecord]) -> Result<(), StorageError>;
    /// Takes on new roles and configs. Readers of the image may be blocked meanwhile, so this must be quick, and must
    /// not call [`MetadataStore::image`].
    fn apply_delta(&self, image: &MetadataImage, delta: &MetadataDelta);
    /// Does the slower work, such as loading coordinators, once the new image is visible. It must not change metadata.
    fn after_publish(&self, image: &MetadataImage, delta: &MetadataDelta);
}

/// Is told of each metadata change once for the whole cluster, before any broker's [`MetadataPublisher::after_publish`].
pub(crate) trait MetadataListener: Send + Sync {
    /// Called when the new image is visible.
    fn on_delta_applied(&self, delta: &MetadataDelta);
}

pub(crate) struct MetadataStore {
    host: Host,
    /// Locked for the whole of a change. No coordinator's or partition's lock may be held when taking it.
    log: HandoffMutex<MetadataLog>,
    /// The brokers' image.
    image: HandoffRwLock<Arc<MetadataImage>>,
    /// None without `ottla.propagation.delay.ms`. The controller then works from the brokers' image.
    propagation: Option<Propagation>,
    publishers: RwLock<BTreeMap<BrokerId, Arc<dyn MetadataPublisher>>>,
    listener: Arc<dyn MetadataListener>,
    change_notifier: Arc<ChangeNotifier>,
    crash_times: CrashTimes,
    /// Picks the broker that a response names as the controller, under `ottla.placement.seed`.
    controller_choice: Option<Random>,
}

/// When the brokers get a change, under `ottla.propagation.delay.ms`.
#[derive(Clone, Copy)]
enum Delivery {
    Delayed,
    Immediate,
}

/// The lock on the metadata log. While it is held, nobody else can change the metadata, and no change is on its
/// way to the brokers.
pub(crate) struct MetadataLock<'a> {
    store: &'a MetadataStore,
    log: MutexGuard<'a, MetadataLog>,
}

impl MetadataLock<'_> {
    /// Like [`MetadataStore::change_now`], under a lock that is already held.
    pub fn change<T>(&mut self, operation: impl FnOnce(&mut MetadataTransaction<'_>) -> T) -> Result<T, KafkaError> {
        self.store.run_operation(&mut self.log, Delivery::Immediate, operation)
    }

    /// Applies the whole image to a broker that has just registered, and every later change too.
    pub fn install_publisher(&mut self, broker: BrokerId, publisher: Arc<dyn MetadataPublisher>) {
        let image = self.store.image();
        let everything =
            MetadataDelta { topics: image.topics().map(|topic| topic.id).collect(), ..MetadataDelta::default() };
        self.store.publishers.write().insert(broker, publisher.clone());
        publisher.apply_delta(&image, &everything);
        publisher.after_publish(&image, &everything);
        self.store.change_notifier.signal();
    }

    /// Stops applying changes to a broker.
    pub fn remove_publisher(&mut self, broker: BrokerId) {
        self.store.publishers.write().remove(&broker);
    }
}

impl MetadataStore {
    pub fn new(
        host: Host,
        log: MetadataLog,
        image: MetadataImage,
        listener: Arc<dyn MetadataListener>,
        change_notifier: Arc<ChangeNotifier>,
    ) -> Self {
        let delay = image.broker_defaults.get(broker_keys::OTTLA_PROPAGATION_DELAY_MS);
        let seed = image.broker_defaults.get(broker_keys::OTTLA_PLACEMENT_SEED);
        Self {
            host,
            propagation: (!delay.is_zero()).then(|| Propagation::new(delay, image.clone())),
            controller_choice: seed.map(|seed| Random::from_seed(seed as u64)),
            log: HandoffMutex::new(log),
            image: HandoffRwLock::new(Arc::new(image)),
            publishers: RwLock::default(),
            listener,
            change_notifier,
            crash_times: CrashTimes::default(),
        }
    }

    /// Returns the brokers' metadata image. Drop it soon: a change must copy the image if anyone still holds it.
    pub fn image(&self) -> Arc<MetadataImage> {
        self.image.read().clone()
    }

    /// Returns the controller's image, which also has the changes that are on their way to the brokers.
    pub fn controller_image(&self) -> Arc<MetadataImage> {
        self.propagation.as_ref().map_or_else(|| self.image(), Propagation::controller_image)
    }

    /// Returns `ottla.propagation.delay.ms`, or None if it is 0.
    pub fn propagation_delay(&self) -> Option<Duration> {
        self.propagation.as_ref().map(|propagation| propagation.delay)
    }

    /// Describes the changes that are on their way to the brokers.
    pub fn pending_changes(&self) -> Vec<PendingChange> {
        self.propagation.as_ref().map(Propagation::pending_changes).unwrap_or_default()
    }

    /// Runs a controller operation, and stores the records that it wrote. The brokers apply them after the propagation
    /// delay, which is normally none. The outer error means that they could not be stored.
    pub fn change<T>(&self, operation: impl FnOnce(&mut MetadataTransaction<'_>) -> T) -> Result<T, KafkaError> {
        block_in_place(|| self.run_operation(&mut self.log.lock(), Delivery::Delayed, operation))
    }

    /// Like [`Self::change`], for a control operation: this change and all earlier ones are in force when it returns.
    pub fn change_now<T>(&self, operation: impl FnOnce(&mut MetadataTransaction<'_>) -> T) -> Result<T, KafkaError> {
        block_in_place(|| self.lock().change(operation))
    }

    /// Like [`Self::change`], for a broker's own request, whose result Kafka's broker takes from the response. It is in
    /// force at once, and earlier changes go on waiting, so its records must be independent of theirs.
    pub fn change_ahead<T>(&self, operation: impl FnOnce(&mut MetadataTransaction<'_>) -> T) -> Result<T, KafkaError> {
        block_in_place(|| self.run_operation(&mut self.log.lock(), Delivery::Immediate, operation))
    }

    /// Locks the metadata log, and has the brokers apply the changes that are on their way.
    pub fn lock(&self) -> MetadataLock<'_> {
        let log = self.log.lock();
        while let Some(records) = self.propagation.as_ref().and_then(Propagation::pop) {
            block_in_place(|| self.deliver(records));
        }
        MetadataLock { store: self, log }
    }

    /// Has the brokers apply the changes that are on their way, without waiting until they are due.
    pub fn deliver_pending(&self) {
        block_in_place(|| drop(self.lock()));
    }

    /// Blocks until nobody holds the metadata log's lock.
    pub fn wait_for_lock_holder(&self) {
        block_in_place(|| drop(self.log.lock()));
    }

    /// Gives each delayed change to the brokers when it is due. Returns at once if changes are not delayed.
    pub async fn run_propagation(self: Arc<Self>) {
        while let Some(propagation) = &self.propagation {
            propagation.wait(&*self.host.clock).await;
            block_in_place(|| self.deliver_due(&mut self.log.lock(), propagation));
        }
    }

    /// Fences a crashed broker if its session has timed out.
    pub fn expire_session(&self, id: BrokerId) -> Result<(), KafkaError> {
        self.change(|transaction| {
            if !self.crash_times.has_session(transaction.image, id, self.host.now().instant) {
                transaction.fence_if_crashed(id);
            }
        })
    }

    /// Returns the broker that a client is told is the controller. Any live broker handles admin requests, so this is
    /// the first one. Under `ottla.placement.seed` it is a random one each time, as in Kafka.
    pub fn controller_id(&self, image: &MetadataImage) -> Option<BrokerId> {
        let pick = |random: &Random| random.in_range(0..image.live_brokers().count().max(1));
        image.live_brokers().nth(self.controller_choice.as_ref().map_or(0, pick)).map(|broker| broker.id)
    }

    /// Returns the path of the metadata log's active segment if that file has been deleted.
    pub fn missing_segment(&self) -> Option<std::path::PathBuf> {
        self.log.lock().missing_segment()
    }

    /// Sleeps until the metadata meets a condition.
    pub async fn wait_until(&self, condition: impl Fn(&MetadataImage) -> bool) {
        let watch = self.change_notifier.watch();
        loop {
            let changed = watch.next();
            if condition(&self.image()) {
                return;
            }
            changed.await;
        }
    }

    /// Whether Metadata responses list the broker: it is up, or it has crashed and its session has not timed out yet.
    pub fn is_listed(&self, image: &MetadataImage, id: BrokerId) -> bool {
        let has_session = || self.crash_times.has_session(image, id, self.host.now().instant);
        image.brokers.get(&id).is_some_and(|broker| !broker.fenced || (broker.crashed && has_session()))
    }

    pub fn listed_brokers<'a>(&'a self, image: &'a MetadataImage) -> impl Iterator<Item = &'a BrokerRegistration> {
        image.brokers.values().map(|broker| &broker.registration).filter(|broker| self.is_listed(image, broker.id))
    }

    fn run_operation<T>(
        &self,
        log: &mut MetadataLog,
        delivery: Delivery,
        operation: impl FnOnce(&mut MetadataTransaction<'_>) -> T,
    ) -> Result<T, KafkaError> {
        let (result, records) = self.collect_records(operation);
        let is_reconfigured = records.iter().any(|record| matches!(record, MetadataRecord::Configs { .. }));
        self.commit(log, delivery, records)?;
        if is_reconfigured {
            let ((), records) = self.collect_records(|transaction| transaction.reevaluate_after_config_change());
            self.commit(log, delivery, records)?;
        }
        Ok(result)
    }

    fn collect_records<T>(
        &self,
        operation: impl FnOnce(&mut MetadataTransaction<'_>) -> T,
    ) -> (T, Vec<MetadataRecord>) {
        let image = self.controller_image();
        let mut transaction = MetadataTransaction::new(&image, &self.host);
        (operation(&mut transaction), transaction.records)
    }

    /// Appends the records to the log, and gives them to every live broker or to the queue.
    fn commit(
        &self,
        log: &mut MetadataLog,
        delivery: Delivery,
        records: Vec<MetadataRecord>,
    ) -> Result<(), KafkaError> {
        if records.is_empty() {
            return Ok(());
        }
        if let Some(propagation) = &self.propagation {
            (0..propagation.batches_in_the_way(&records))
                .filter_map(|_| propagation.pop())
                .for_each(|it| self.deliver(it));
        }
        let now = self.host.now();
        self.publishers().iter().try_for_each(|publisher| publisher.prepare(&self.image(), &records))?;
        let size = log.append(&records, now.wall_ms)?;
        // The records are in the log even if the sync fails, so they are applied before that error is returned.
        let synced = if log.needs_sync() { block_in_place(|| log.sync()) } else { Ok(()) };
        self.crash_times.record_crashes(&self.controller_image(), &records, now.instant);

        match (&self.propagation, delivery) {
            (None, _) => self.deliver(records),
            (Some(propagation), Delivery::Immediate) => {
                propagation.skip_queue(&records);
                self.deliver(records);
            }
            (Some(propagation), Delivery::Delayed) => {
                propagation.push(records, size, self.host.now().instant);
                self.deliver_due(log, propagation);
            }
        }
        if log.is_due_for_snapshot() {
            block_in_place(|| log.write_snapshot(&self.controller_image(), now.wall_ms));
        }
        Ok(synced?)
    }

    /// The log is a parameter to show that its lock is held.
    fn deliver_due(&self, _: &mut MetadataLog, propagation: &Propagation) {
        while let Some(records) = propagation.pop_due(self.host.now().instant) {
            self.deliver(records);
        }
    }

    /// Puts stored records in force on every live broker.
    fn deliver(&self, records: Vec<MetadataRecord>) {
        let publishers = self.publishers();
        let delta = self.publish(records, &publishers);
        self.listener.on_delta_applied(&delta);
        let image = self.image();
        publishers.iter().for_each(|publisher| publisher.after_publish(&image, &delta));
        self.change_notifier.signal();
    }

    fn publishers(&self) -> Vec<Arc<dyn MetadataPublisher>> {
        self.publishers.read().values().cloned().collect()
    }

    /// Applies the records to the image and to every broker, and only then shows the new image to readers.
    ///
    /// A small change edits the image in place while readers wait. A large one edits a copy, and readers keep using the
    /// old image. A partition may then reject a request that the old image allows, as on Kafka while a change
    /// propagates.
    fn publish(&self, records: Vec<MetadataRecord>, publishers: &[Arc<dyn MetadataPublisher>]) -> MetadataDelta {
        let size: usize = records.iter().map(|record| partitions_touched(&self.image(), record).max(1)).sum();
        let apply = |image: &mut MetadataImage| {
            let mut delta = MetadataDelta::default();
            records.into_iter().for_each(|record| image.apply(record, &mut delta));
            publishers.iter().for_each(|publisher| publisher.apply_delta(image, &delta));
            delta
        };
        if size < LARGE_CHANGE {
            return apply(Arc::make_mut(&mut self.image.write()));
        }
        let old = self.image();
        let mut image = MetadataImage::clone(&old);
        let delta = apply(&mut image);
        *self.image.write() = Arc::new(image);
        delta
    }
}

/// Estimates the cost of a record, as the number of partitions that each broker must update for it.
fn partitions_touched(image: &MetadataImage, record: &MetadataRecord) -> usize {
    let size = |topic: &TopicImage| topic.partitions.len();
    match record {
        MetadataRecord::CreateTopic { partitions, .. } => partitions.len(),
        MetadataRecord::AddPartitions { topic, partitions } => {
            image.topic_by_id(*topic).map_or(0, size) + partitions.len()
        }
        MetadataRecord::DeleteTopic { id } => image.topic_by_id(*id).map_or(0, size),
        MetadataRecord::Configs { resource: ConfigResource::Topic(name), .. } => image.topic(name).map_or(0, size),
        MetadataRecord::Configs { resource: ConfigResource::Broker(_), .. } => image.topics().map(size).sum(),
        MetadataRecord::PartitionChange { .. } => 1,
        _ => 0,
    }
}
