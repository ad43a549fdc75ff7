//! Runs the shards of a coordinator, like Kafka's `CoordinatorRuntime`. Each coordinator has one instance.
//!
//! There is a shard for each partition of the internal topic that this broker leads. The runtime appends an operation's
//! records, normally as one batch, and holds its response until the high watermark has passed them. After a failed append or a
//! loss of leadership it unloads the shard, and loads it from the log again when it is next needed.
//!
//! Events do not wait for a commit, so a shard whose followers lag delays no event.

mod events;
mod loading;
mod reads;

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use self::events::EventQueue;
use self::loading::LoadDelay;
use self::reads::CommittedSnapshot;
use super::shard::{CoordinatorRecord, CoordinatorShard, DeferredReplyId, OperationContext, OperationResult};
use crate::controller::{MetadataDelta, MetadataImage};
use crate::java;
use crate::limit::Limits;
use crate::replica::{FetchIsolation, ValidatedBatch};
use crate::replica_manager::{Acks, LogPosition, Partition, ReplicaManager, ReplicaState};
use crate::task::{HandoffMutex, Timers, block_in_place};
use crate::wire::{ErrorCode, KafkaError, LeaderEpoch, Offset, ProducerId, batch};

/// How soon the timer revisits a shard that failed to write, or that has a [`CommittedSnapshot`] to discard.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Creates an empty shard, whose contents count against the given limits.
type ShardFactory<M> = Box<dyn Fn(&Limits) -> M + Send + Sync>;

pub(crate) struct CoordinatorRuntime<M: CoordinatorShard> {
    topic: &'static str,
    replicas: Arc<ReplicaManager>,
    new_shard: ShardFactory<M>,
    commit_timeout: Duration,
    shards: HandoffMutex<BTreeMap<i32, Arc<ShardContext<M>>>>,
    timers: Timers<i32>,
    events: EventQueue<M::Event>,
}

struct ShardContext<M: CoordinatorShard> {
    partition: Arc<Partition>,
    /// The leader epoch in which this broker became the partition's leader.
    coordinator_epoch: LeaderEpoch,
    load_delay: Option<LoadDelay>,
    loaded: HandoffMutex<Option<LoadedShard<M>>>,
}

struct LoadedShard<M: CoordinatorShard> {
    state: M,
    /// A second copy of the state, at the high watermark. It exists only after a read has found that commits lag.
    snapshot: Option<CommittedSnapshot<M>>,
    deferred: BTreeMap<DeferredReplyId, oneshot::Sender<Uncommitted<M::Reply>>>,
    last_reply_id: u64,
}

/// A result that may be used only after the records that it depends on are committed.
struct Uncommitted<T> {
    value: T,
    partition: Arc<Partition>,
    position: LogPosition,
}

/// Returns the partition of an internal topic that holds a group id or transactional id. As in Kafka, it uses Java's
/// `String.hashCode`.
pub(crate) fn partition_for(key: &str, partitions: usize) -> i32 {
    java::string_hash(key).checked_abs().unwrap_or(0) % partitions as i32
}

impl<M: CoordinatorShard> CoordinatorRuntime<M> {
    pub fn new(
        topic: &'static str,
        replicas: Arc<ReplicaManager>,
        commit_timeout: Duration,
        new_shard: impl Fn(&Limits) -> M + Send + Sync + 'static,
    ) -> Self {
        let shards = HandoffMutex::default();
        let timers = Timers::default();
        let new_shard = Box::new(new_shard);
        Self { topic, replicas, new_shard, commit_timeout, shards, timers, events: EventQueue::default() }
    }

    /// Runs a write operation on the shard that owns `key`, and returns its result once the shard's log is committed.
    pub async fn write<T>(
        &self,
        key: &str,
        operation: impl FnOnce(&mut M, &mut OperationContext<'_, M>) -> T,
    ) -> Result<T, ErrorCode> {
        // One request may name any number of keys, so yield to other connections now and then.
        tokio::task::consume_budget().await;
        self.events.wait_for_room().await;
        let pending =
            self.run_operation(&*self.active_shard_for(key)?, |loaded, context| operation(&mut loaded.state, context))?;
        self.await_commit(pending).await
    }

    /// Runs an operation whose response may come later, as JoinGroup's does when the rebalance completes. The shard
    /// responds through the given id, in this operation or in a later one.
    pub async fn write_deferred(
        &self,
        key: &str,
        operation: impl FnOnce(&mut M, &mut OperationContext<'_, M>, DeferredReplyId),
    ) -> Result<M::Reply, ErrorCode> {
        self.events.wait_for_room().await;
        let (sender, reply) = oneshot::channel();
        self.run_operation(&*self.active_shard_for(key)?, |loaded, context| {
            loaded.last_reply_id += 1;
            loaded.deferred.insert(DeferredReplyId(loaded.last_reply_id), sender);
            operation(&mut loaded.state, context, DeferredReplyId(loaded.last_reply_id));
        })?;
        let reply = reply.await.or(Err(ErrorCode::NotCoordinator))?;
        if M::waits_for_commit(&reply.value) { self.await_commit(reply).await } else { Ok(reply.value) }
    }

    /// Runs an operation on every active shard, without waiting for commits.
    pub fn write_all(&self, mut operation: impl FnMut(&mut M, &mut OperationContext<'_, M>)) {
        let shards: Vec<_> = self.shards.lock().values().cloned().collect();
        for shard in shards {
            drop(self.run_operation(&shard, |loaded, context| operation(&mut loaded.state, context)));
        }
    }

    /// Deletes the records of each shard before the offset that `last_redundant_offset` returns. It first waits until
    /// the records that replace them are committed.
    pub async fn prune(&self, last_redundant_offset: impl Fn(&M, &OperationContext<'_, M>) -> Offset) {
        let shards: Vec<_> = self.shards.lock().values().cloned().collect();
        for shard in shards {
            let found = self.run_operation(&shard, |loaded, context| last_redundant_offset(&loaded.state, context));
            let Ok(pending) = found else { continue };
            if let Ok(offset) = self.await_commit(pending).await
                && offset > shard.log_start_offset()
                && let Err(code) = shard.partition.delete_records(Some(offset))
            {
                tracing::debug!("cannot prune {}: {code}", shard.partition.name);
            }
        }
    }

    /// Reads the latest state of the shard that owns `key`, committed or not. Returns None if that shard is not loaded
    /// on this broker.
    pub fn inspect<T>(&self, key: &str, read: impl FnOnce(&M) -> T) -> Option<T> {
        self.shard_for(key).ok()?.inspect(read)
    }

    pub fn inspect_all(&self, mut read: impl FnMut(&M)) {
        let shards: Vec<_> = self.shards.lock().values().cloned().collect();
        for shard in shards {
            shard.inspect(&mut read);
        }
    }

    /// Waits for the next event. The records of the operation that emitted it are appended, but may not be committed
    /// yet.
    pub async fn next_event(&self) -> M::Event {
        self.events.pop().await
    }

    /// Calls `append` under the shard's lock to write a transaction marker, and applies the marker to the shard if that
    /// succeeds.
    pub fn end_transaction<T, E>(
        &self,
        partition: Arc<Partition>,
        producer: ProducerId,
        committed: bool,
        append: impl FnOnce() -> Result<T, E>,
    ) -> Result<Result<T, E>, ErrorCode> {
        let ended = self.run_operation(&*self.shard_of(partition)?, |loaded, _| {
            append().inspect(|_| loaded.state.end_transaction(producer, committed))
        });
        ended.map(|pending| pending.value)
    }

    /// Returns the coordinator epoch for `key`. Transaction markers carry it, so that partitions can fence an earlier
    /// coordinator.
    pub fn coordinator_epoch(&self, key: &str) -> Result<LeaderEpoch, ErrorCode> {
        Ok(self.shard_for(key)?.coordinator_epoch)
    }

    /// Fails if the partition that holds `key` has too few in-sync replicas to commit a write.
    pub fn check_min_isr(&self, key: &str) -> Result<(), ErrorCode> {
        self.shard_for(key)?.partition.lock().check_writable(Acks::All).map_err(|code| match code {
            ErrorCode::NotEnoughReplicas => ErrorCode::CoordinatorNotAvailable,
            other => coordinator_error(other),
        })
    }

    pub async fn run_timers(&self) {
        loop {
            let index = self.timers.next(&*self.replicas.context.services.host.clock).await;
            self.events.wait_for_room().await;
            let Some(shard) = self.shards.lock().get(&index).cloned() else { continue };
            drop(self.run_operation(&shard, |_, _| ()));
        }
    }

    /// Unloads the shards whose partitions this broker no longer leads, and loads those that it has begun to lead.
    pub fn on_leadership_change(&self, image: &MetadataImage, delta: &MetadataDelta) {
        let topic = image.topic(self.topic);
        let touched = topic.is_some_and(|topic| {
            delta.topics.contains(&topic.id) || delta.partitions.iter().any(|(id, _)| *id == topic.id)
        });
        if !touched && !delta.deleted.iter().any(|deleted| &*deleted.name == self.topic) {
            return;
        }
        let held: Vec<_> = self.shards.lock().values().cloned().collect();
        for shard in held.iter().filter(|shard| coordinator_epoch_of(&shard.partition) != Ok(shard.coordinator_epoch)) {
            self.shards.lock().retain(|_, other| !Arc::ptr_eq(other, shard));
            shard.loaded.lock().take();
        }
        let Some(topic) = topic else { return };
        for partition in topic.indexed_partitions().filter_map(|(index, _)| self.replicas.get((topic.id, index))) {
            let has_records = partition.lock().replica.log_end_offset() > 0;
            // An empty shard is loaded when it is first needed, unless its load delay has to begin now.
            let is_delayed = self.replicas.context.metadata.propagation_delay().is_some();
            if (has_records || is_delayed)
                && let Ok(shard) = self.shard_of(partition)
            {
                drop(self.run_operation(&shard, |_, _| ()));
            }
        }
    }

    fn shard_for(&self, key: &str) -> Result<Arc<ShardContext<M>>, ErrorCode> {
        let image = self.replicas.context.metadata.image();
        let topic = image.topic(self.topic).ok_or(ErrorCode::NotCoordinator)?;
        let partition = self.replicas.get((topic.id, partition_for(key, topic.partitions.len())));
        self.shard_of(partition.ok_or(ErrorCode::NotCoordinator)?)
    }

    fn shard_of(&self, partition: Arc<Partition>) -> Result<Arc<ShardContext<M>>, ErrorCode> {
        let mut shards = self.shards.lock();
        let index = partition.name.partition;
        let coordinator_epoch = coordinator_epoch_of(&partition)?;
        if !shards.get(&index).is_some_and(|shard| {
            shard.coordinator_epoch == coordinator_epoch && Arc::ptr_eq(&shard.partition, &partition)
        }) {
            let load_delay = self.start_load_delay();
            let loaded = HandoffMutex::new(None);
            shards.insert(index, Arc::new(ShardContext { partition, coordinator_epoch, load_delay, loaded }));
        }
        Ok(shards[&index].clone())
    }

    fn run_operation<T>(
        &self,
        shard: &ShardContext<M>,
        operation: impl FnOnce(&mut LoadedShard<M>, &mut OperationContext<'_, M>) -> T,
    ) -> Result<Uncommitted<T>, ErrorCode> {
        let mut slot = shard.loaded.lock();
        // The state is taken out of its slot, and put back only on success. After a failure it may be ahead of its log,
        // so it is loaded again.
        let outcome = slot.take().map_or_else(|| self.load(shard), Ok).and_then(|mut loaded| {
            let high_watermark = shard.high_watermark();
            loaded.state.set_high_watermark(high_watermark);
            if loaded.snapshot.is_some() && high_watermark >= shard.end()?.end_offset {
                loaded.snapshot = None;
            }
            self.run_due_timers(shard, &mut loaded)?;
            let pending = self.execute(shard, &mut loaded, operation)?;
            *slot = Some(loaded);
            Ok(pending)
        });
        let deadline = match &*slot {
            Some(LoadedShard { state, snapshot: None, .. }) => state.next_deadline(),
            Some(loaded) => loaded.state.next_deadline().into_iter().chain([self.now() + RETRY_AFTER]).min(),
            None => Some(self.now() + RETRY_AFTER),
        };
        if let Some(deadline) = deadline {
            self.timers.schedule(shard.partition.name.partition, deadline);
        }
        self.replicas.context.services.change_notifier.signal();
        outcome
    }

    /// Runs the shard's overdue timers first, so that a response does not depend on whether its request overtook the
    /// timer task.
    fn run_due_timers(&self, shard: &ShardContext<M>, loaded: &mut LoadedShard<M>) -> Result<(), ErrorCode> {
        let now = self.now();
        if loaded.state.next_deadline().is_some_and(|deadline| deadline <= now) {
            self.execute(shard, loaded, |loaded, context| loaded.state.run_timers(context))?;
        }
        Ok(())
    }

    fn execute<T>(
        &self,
        shard: &ShardContext<M>,
        loaded: &mut LoadedShard<M>,
        operation: impl FnOnce(&mut LoadedShard<M>, &mut OperationContext<'_, M>) -> T,
    ) -> Result<Uncommitted<T>, ErrorCode> {
        let metadata = &self.replicas.context.metadata;
        let services = &self.replicas.context.services;
        let image = metadata.image();
        let now = services.host.now();
        let mut position = shard.end()?;
        let random = &*services.host.random;
        let base_offset = position.end_offset;
        let mut context =
            OperationContext { now, random, metadata: &*image, base_offset, result: OperationResult::default() };
        let value = operation(loaded, &mut context);
        for records in context.result.batches() {
            let records = records.iter().map(|record| (Some(&record.key[..]), record.value.as_deref()));
            position = shard.append(batch::build(records, now.wall_ms, context.result.transaction))?;
        }
        debug_assert!(
            context.result.records.is_empty() || position.end_offset >= context.end_offset(),
            "a record was not appended"
        );
        let OperationResult { replies, reply_offsets, events, .. } = context.result;
        for (reply_id, value) in replies {
            if let Some(sender) = loaded.deferred.remove(&reply_id) {
                let end_offset = reply_offsets.get(&reply_id).copied().unwrap_or(position.end_offset);
                drop(sender.send(shard.pending(value, LogPosition { end_offset, ..position })));
            }
        }
        self.events.push(events);
        Ok(shard.pending(value, position))
    }

    fn load(&self, shard: &ShardContext<M>) -> Result<LoadedShard<M>, ErrorCode> {
        let mut state = (self.new_shard)(&self.replicas.context.services.limits);
        state.set_high_watermark(shard.high_watermark());
        if shard.end()?.end_offset > 0 {
            replay(&shard.partition, &mut state, 0, FetchIsolation::LogEnd)?;
            // Responses will depend on these records, and the broker that wrote them may have failed to sync them.
            shard.partition.flush_if_due().map_err(|error| coordinator_error(error.code))?;
        }
        let mut loaded = LoadedShard { state, snapshot: None, deferred: BTreeMap::new(), last_reply_id: 0 };
        self.execute(shard, &mut loaded, |loaded, context| loaded.state.on_loaded(context))?;
        Ok(loaded)
    }

    async fn await_commit<T>(&self, pending: Uncommitted<T>) -> Result<T, ErrorCode> {
        let deadline = self.now() + self.commit_timeout;
        pending.partition.await_commit(pending.position, deadline).await.map_err(coordinator_error)?;
        Ok(pending.value)
    }

    fn now(&self) -> Instant {
        self.replicas.context.services.host.now().instant
    }
}

impl<M: CoordinatorShard> ShardContext<M> {
    fn inspect<T>(&self, read: impl FnOnce(&M) -> T) -> Option<T> {
        let mut slot = self.loaded.lock();
        let state = &mut slot.as_mut()?.state;
        state.set_high_watermark(self.high_watermark());
        Some(read(state))
    }

    fn high_watermark(&self) -> Offset {
        self.partition.lock().replica.high_watermark()
    }

    fn log_start_offset(&self) -> Offset {
        self.partition.lock().replica.log_start_offset()
    }

    /// Returns the end of the log, or NOT_COORDINATOR if the partition's leadership has changed since this shard was
    /// created.
    fn end(&self) -> Result<LogPosition, ErrorCode> {
        let mut state = self.partition.lock();
        self.check_coordinator_epoch(&mut state)?;
        Ok(LogPosition { leader_epoch: self.coordinator_epoch, end_offset: state.replica.log_end_offset() })
    }

    fn append(&self, batch: bytes::Bytes) -> Result<LogPosition, ErrorCode> {
        let written = self.partition.append_with(Acks::Leader, |state| {
            self.check_coordinator_epoch(state).map(|()| ValidatedBatch::from_coordinator(batch))
        });
        written.map(|written| written.position).map_err(|KafkaError { code, .. }| coordinator_error(code))
    }

    fn check_coordinator_epoch(&self, state: &mut ReplicaState) -> Result<(), ErrorCode> {
        let is_current =
            state.leader_state().is_ok_and(|leader_state| leader_state.leader_start_epoch == self.coordinator_epoch);
        is_current.then_some(()).ok_or(ErrorCode::NotCoordinator)
    }

    fn pending<T>(&self, value: T, position: LogPosition) -> Uncommitted<T> {
        Uncommitted { value, partition: self.partition.clone(), position }
    }
}

fn coordinator_epoch_of(partition: &Partition) -> Result<LeaderEpoch, ErrorCode> {
    partition
        .lock()
        .leader_state()
        .map(|leader_state| leader_state.leader_start_epoch)
        .or(Err(ErrorCode::NotCoordinator))
}

/// Replays the log into a shard's state, from `offset` to the end that `isolation` allows. Returns the offset to
/// continue from.
fn replay<M: CoordinatorShard>(
    partition: &Partition,
    state: &mut M,
    offset: Offset,
    isolation: FetchIsolation,
) -> Result<Offset, ErrorCode> {
    let apply = |batch: &batch::RecordBatch<'_>| {
        match batch.marker_commits().zip(batch.producer_id()) {
            Some((committed, producer)) => state.end_transaction(producer, committed),
            None => batch.try_visit_records(|stored| {
                let copy = bytes::Bytes::copy_from_slice;
                let record =
                    CoordinatorRecord { key: copy(stored.key.unwrap_or_default()), value: stored.value.map(copy) };
                state.replay(stored.offset, batch.transactional_producer_id(), &record)
            })?,
        }
        Ok(ControlFlow::Continue(()))
    };
    block_in_place(|| partition.scan(offset, isolation, apply)).map_err(|error| {
        tracing::error!("cannot load {}: {error:#}", partition.name);
        ErrorCode::CoordinatorNotAvailable
    })
}

/// Translates an error from the internal topic's partition into the error that Kafka's coordinators return for it.
pub(crate) fn coordinator_error(code: ErrorCode) -> ErrorCode {
    match code {
        ErrorCode::NotLeaderOrFollower | ErrorCode::KafkaStorageError => ErrorCode::NotCoordinator,
        ErrorCode::UnknownTopicOrPartition | ErrorCode::RequestTimedOut => ErrorCode::CoordinatorNotAvailable,
        ErrorCode::MessageTooLarge | ErrorCode::RecordListTooLarge => ErrorCode::UnknownServerError,
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::partition_for;

    #[test]
    fn keys_fall_where_javas_hash_puts_them() {
        // "hello" hashes to 99162322, and "polygenelubricants" to `i32::MIN`.
        assert_eq!(partition_for("hello", 50), 22);
        assert_eq!(partition_for("polygenelubricants", 50), 0);
    }
}
