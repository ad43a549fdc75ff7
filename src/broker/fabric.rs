//! All that joins the brokers of a process: the controller, and the few calls they make on each other.
//!
//! Changes of metadata are made one at a time. Each is stored, then adopted by every live broker, and
//! only then seen by anyone, so a change is in force everywhere when its maker hears of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::{MutexGuard, RwLock};

use super::activity::Activity;
use super::attendance::Orphans;
use super::crashes::CrashTimes;
use super::evictions::Evictions;
use super::locks::{HandoffMutex, HandoffRwLock};
use super::off_reactor;
use super::replicas::PartitionKey;
use super::replication::{Copied, CopyRequest};
use super::tasks::Panics;
use super::traffic::Traffic;
use super::transactions::{Answer, Enlistment, Marker, Outcomes};
use crate::config::AuthorizerSettings;
use crate::controller::{Changes, ConfigResource, Draft, Image, Journal, Record, Registration, Topic};
use crate::fault::Faults;
use crate::host::Host;
use crate::insight::Insights;
use crate::limit::Limits;
use crate::log::StorageError;
use crate::wire::{BrokerId, ErrorCode, KafkaError, Offset, TopicPartition};

/// Brokers adopt a change of this many partitions in about a millisecond.
const LARGE_CHANGE: usize = 500;

/// What a broker offers the controller and the other brokers.
pub(crate) trait Peer: Send + Sync {
    /// Gets ready for a change that is not stored yet. An error calls it off.
    fn prepare(&self, image: &Image, records: &[Record]) -> Result<(), StorageError>;
    /// Takes on new roles and configs. Readers of the image may wait meanwhile, so it must be quick, and
    /// must not ask the fabric for the image.
    fn adopt(&self, image: &Image, changes: &Changes);
    /// Does the slower work that a change brings. It must not make another change.
    fn follow_up(&self, image: &Image, changes: &Changes);
    /// The leader of a partition that this broker follows has news.
    fn nudge(&self, partition: PartitionKey);
    fn serve_follower(&self, request: &CopyRequest) -> Result<Copied, KafkaError>;
    /// None where this broker has no replica of the partition.
    fn log_end_offset(&self, partition: PartitionKey) -> Option<Offset>;
    /// Asks a transaction's coordinator whether it holds some partitions, or to add them.
    fn enlist(self: Arc<Self>, enlistment: Enlistment) -> Answer<Outcomes>;
    /// Has a partition's leader end a transaction there. The answer comes once the marker is replicated.
    fn take_marker(self: Arc<Self>, partition: TopicPartition, marker: Marker) -> Answer<Result<(), ErrorCode>>;
}

pub(crate) struct Fabric {
    pub host: Host,
    /// With none, every request is allowed.
    pub authorizer: Option<AuthorizerSettings>,
    pub faults: Faults,
    pub limits: Limits,
    pub traffic: Traffic,
    pub activity: Activity,
    pub insights: Insights,
    pub orphans: Orphans,
    pub evictions: Evictions,
    pub(super) crash_times: CrashTimes,
    /// A reset writes it while it replaces the topics, and Metadata reads it, so that no client sees them missing.
    pub reset_lock: tokio::sync::RwLock<()>,
    /// The panics in the background tasks of all brokers.
    pub task_panics: Arc<Panics>,
    /// Held for the whole of a change. No coordinator's or partition's lock may be held when taking it.
    journal: HandoffMutex<Journal>,
    image: HandoffRwLock<Arc<Image>>,
    peers: RwLock<BTreeMap<BrokerId, Arc<dyn Peer>>>,
}

/// While it is held, nobody else changes the metadata.
pub(crate) struct Exclusive<'a> {
    fabric: &'a Fabric,
    journal: MutexGuard<'a, Journal>,
}

impl Exclusive<'_> {
    /// See [`Fabric::change`].
    pub fn change<T>(&mut self, operation: impl FnOnce(&mut Draft<'_>) -> T) -> Result<T, KafkaError> {
        let (result, reconfigured) = self.fabric.commit(&mut self.journal, |draft| {
            (operation(draft), draft.records.iter().any(|record| matches!(record, Record::Configs { .. })))
        })?;
        if reconfigured {
            self.fabric.commit(&mut self.journal, |draft| draft.follow_configs())?;
        }
        Ok(result)
    }
}

impl Fabric {
    pub fn new(host: Host, journal: Journal, image: Image, authorizer: Option<AuthorizerSettings>) -> Self {
        Self {
            insights: Insights::new(host.clock.clone()),
            host,
            authorizer,
            limits: Limits::new(&image.defaults),
            reset_lock: Default::default(),
            task_panics: Arc::default(),
            journal: HandoffMutex::new(journal),
            image: HandoffRwLock::new(Arc::new(image)),
            peers: RwLock::default(),
            faults: Faults::default(),
            traffic: Traffic::default(),
            activity: Activity::default(),
            orphans: Orphans::default(),
            evictions: Evictions::default(),
            crash_times: CrashTimes::default(),
        }
    }

    /// The metadata as it stands. Holding it across a change makes that change copy it.
    pub fn image(&self) -> Arc<Image> {
        self.image.read().clone()
    }

    /// Runs a controller operation, and puts what it drafted into force. It fails only if that cannot be stored.
    pub fn change<T>(&self, operation: impl FnOnce(&mut Draft<'_>) -> T) -> Result<T, KafkaError> {
        off_reactor(|| self.exclusive().change(operation))
    }

    pub fn exclusive(&self) -> Exclusive<'_> {
        Exclusive { fabric: self, journal: self.journal.lock() }
    }

    /// The controller's active segment, if its file is lost.
    pub fn missing_segment(&self) -> Option<std::path::PathBuf> {
        self.journal.lock().missing_segment()
    }

    /// Sleeps until the metadata meets a condition.
    pub async fn wait_until(&self, condition: impl Fn(&Image) -> bool) {
        let watch = self.activity.watch();
        loop {
            let changed = watch.next();
            if condition(&self.image()) {
                return;
            }
            changed.await;
        }
    }

    /// Lets `build` finish a recovered broker while the metadata stands still, and registers it.
    pub(super) fn join<P: Peer + 'static>(
        &self,
        registration: Registration,
        build: impl FnOnce(&Image) -> anyhow::Result<Arc<P>>,
    ) -> anyhow::Result<Arc<P>> {
        let (id, mut journal) = (registration.id, self.journal.lock());
        let peer = build(&self.image())?;
        self.commit(&mut journal, |draft| draft.register(registration))?;
        let image = self.image();
        let everything = Changes { topics: image.topics().map(|topic| topic.id).collect(), ..Changes::default() };
        self.peers.write().insert(id, peer.clone());
        peer.adopt(&image, &everything);
        peer.follow_up(&image, &everything);
        self.activity.signal();
        Ok(peer)
    }

    /// After this, no change reaches the broker.
    pub(super) fn leave(&self, broker: BrokerId) {
        let _no_change_under_way = self.journal.lock();
        self.peers.write().remove(&broker);
    }

    /// Where a partition's log ends on its leader. None where it has no leader.
    pub fn log_end_offset(&self, partition: &TopicPartition) -> Option<Offset> {
        let image = self.image();
        let topic = image.topic(&partition.topic)?;
        self.peer(topic.partition(partition.partition)?.leader?)?.log_end_offset((topic.id, partition.partition))
    }

    pub(super) fn peer(&self, broker: BrokerId) -> Option<Arc<dyn Peer>> {
        self.peers.read().get(&broker).cloned()
    }

    fn commit<T>(&self, journal: &mut Journal, operation: impl FnOnce(&mut Draft<'_>) -> T) -> Result<T, KafkaError> {
        let (result, records) = {
            let image = self.image();
            let mut draft = Draft::new(&image, &self.host);
            (operation(&mut draft), draft.records)
        };
        self.enact(journal, records).map(|()| result)
    }

    /// Stores the records, applies them, and has every live broker adopt the result.
    fn enact(&self, journal: &mut Journal, records: Vec<Record>) -> Result<(), KafkaError> {
        if records.is_empty() {
            return Ok(());
        }
        let now = self.host.now();
        let peers: Vec<_> = self.peers.read().values().cloned().collect();
        peers.iter().try_for_each(|peer| peer.prepare(&self.image(), &records))?;
        journal.append(&records, now.wall_ms)?;
        // The change is in the log even if this fails, so it has to take effect.
        let synced = if journal.needs_sync() { off_reactor(|| journal.sync()) } else { Ok(()) };
        for record in &records {
            if let Record::CreateTopic { name, .. } = record {
                self.faults.note_new_topic(name, now.instant);
            }
        }

        self.crash_times.note(&records, now.instant);
        let changes = self.publish(records, &peers);
        if !changes.topics.is_empty() || !changes.deleted.is_empty() {
            self.insights.topics_changed(changes.deleted.iter().map(|it| (it.id, &*it.name, it.partitions.len())));
        }

        let image = self.image();
        peers.iter().for_each(|peer| peer.follow_up(&image, &changes));
        self.activity.signal();
        if journal.is_due_for_checkpoint() {
            off_reactor(|| journal.checkpoint(&image, now.wall_ms));
        }
        Ok(synced?)
    }

    /// Applies the records, has every broker adopt the result, and only then shows it to readers.
    ///
    /// A small change edits the image in place while readers wait. A large one edits a copy while they go on reading
    /// the old image. A partition may then refuse what the old image promises, as on Kafka while a change spreads.
    fn publish(&self, records: Vec<Record>, peers: &[Arc<dyn Peer>]) -> Changes {
        let size: usize = records.iter().map(|record| partitions_touched(&self.image(), record).max(1)).sum();
        let apply = |image: &mut Image| {
            let mut changes = Changes::default();
            records.into_iter().for_each(|record| image.apply(record, &mut changes));
            peers.iter().for_each(|peer| peer.adopt(image, &changes));
            changes
        };
        if size < LARGE_CHANGE {
            return apply(Arc::make_mut(&mut self.image.write()));
        }
        let old = self.image();
        let mut image = Image::clone(&old);
        let changes = apply(&mut image);
        *self.image.write() = Arc::new(image);
        changes
    }
}

/// How many partitions each broker has to look at when it adopts a record.
fn partitions_touched(image: &Image, record: &Record) -> usize {
    let size = |topic: &Topic| topic.partitions.len();
    match record {
        Record::CreateTopic { partitions, .. } => partitions.len(),
        Record::AddPartitions { topic, partitions } => image.topic_by_id(*topic).map_or(0, size) + partitions.len(),
        Record::DeleteTopic { id } => image.topic_by_id(*id).map_or(0, size),
        Record::Configs { resource: ConfigResource::Topic(name), .. } => image.topic(name).map_or(0, size),
        Record::Configs { resource: ConfigResource::Broker(_), .. } => image.topics().map(size).sum(),
        Record::Partition { .. } => 1,
        _ => 0,
    }
}
