//! One loaded [`SharePartition`], with its lock, the fetches that wait for it, and the task that does its I/O.
//!
//! The task reads the stored state, and then stores transitions, ends locks and writes dead letters. It makes one write at
//! a time, so that a retried write cannot overwrite a later one. Transitions that start meanwhile share the next write.

use std::sync::{Arc, Weak};

use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;

use super::dead_letters::{self, DeadLetters};
use super::persistence::StateUpdate;
use super::share_partition::{RecordState, SharePartition, Transition};
use super::{DeliveryConfig, InFlightRecords, events, persistence};
use crate::broker::Broker;
use crate::coordinator::share::LeaderPosition;
use crate::limit::Usage;
use crate::replica_manager::{Partition, PartitionKey};
use crate::task::HandoffMutex;
use crate::wire::{ErrorCode, KafkaError, LeaderEpoch, Offset};

/// The memory of a share partition with no record in flight, most of which is its task.
const SHARE_PARTITION_BYTES: usize = 4096;

pub(super) struct SharePartitionHandle {
    pub group_id: Arc<str>,
    pub key: PartitionKey,
    pub partition: Arc<Partition>,
    /// The leader epoch at the time of loading, with which the share coordinator fences earlier leaders.
    pub leader_epoch: LeaderEpoch,
    /// The epoch in which this broker became the leader.
    pub leader_start_epoch: LeaderEpoch,
    state: HandoffMutex<HandleState>,
    has_writes: Notify,
    lock_expiry_changed: Notify,
    has_dead_letters: Notify,
    fenced: CancellationToken,
    _usage: [Usage; 2],
}

#[derive(Default)]
struct HandleState {
    status: Status,
    /// The state epoch at the time of loading.
    state_epoch: i32,
    /// The offset that the last fetch read from.
    last_fetch_offset: Option<Offset>,
    waiters: Vec<Weak<Notify>>,
    /// The transitions for the next write, and those who wait for it.
    transitions: Vec<Transition>,
    replies: Vec<WriteReply>,
    dead_letters: Vec<DeadLetters>,
    is_writing_dead_letters: bool,
    unloads_when_idle: bool,
}

#[derive(Default)]
enum Status {
    #[default]
    Loading,
    Active(SharePartition),
    Fenced(Option<ErrorCode>),
}

/// What the task that stores transitions does next.
enum WriterStep {
    Write(StateUpdate, Vec<WriteReply>),
    UnloadIfUnused,
    Wait,
    Stop,
}

/// Why a share partition cannot be used.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Inactive {
    Loading,
    FailedToLoad(ErrorCode),
    Unloaded,
}

/// Transitions that are queued to be stored. The write begins when this is awaited or dropped, so a fetch in the same
/// request makes its first attempt before it, as in Kafka.
pub(crate) struct PendingWrite(Option<(Arc<SharePartitionHandle>, WriteOutcome)>);

type WriteReply = oneshot::Sender<Result<(), KafkaError>>;
type WriteOutcome = oneshot::Receiver<Result<(), KafkaError>>;

impl SharePartitionHandle {
    pub fn new(
        broker: &Broker,
        group_id: &str,
        key: PartitionKey,
        partition: Arc<Partition>,
    ) -> Result<Arc<Self>, ErrorCode> {
        let (leader_start_epoch, leader_epoch) = {
            let mut replica = partition.lock();
            (replica.leader_state()?.leader_start_epoch, replica.leader_epoch)
        };
        let limits = &broker.services.limits;
        let mut usage = [limits.share_partitions.new_usage(), limits.share_bytes.new_usage()];
        for (usage, amount) in usage.iter_mut().zip([1, SHARE_PARTITION_BYTES + group_id.len()]) {
            usage.check_room_for(amount).map_err(|error| error.code)?;
            usage.set(amount);
        }
        Ok(Arc::new(Self {
            group_id: group_id.into(),
            key,
            partition,
            leader_epoch,
            leader_start_epoch,
            state: HandoffMutex::default(),
            has_writes: Notify::new(),
            lock_expiry_changed: Notify::new(),
            has_dead_letters: Notify::new(),
            fenced: CancellationToken::new(),
            _usage: usage,
        }))
    }

    /// Whether this broker has led the partition ever since the state was loaded.
    pub fn is_leader(&self) -> bool {
        self.partition.lock().leader_state().is_ok_and(|it| it.leader_start_epoch == self.leader_start_epoch)
    }

    /// Notes the offset that a fetch will read from, and returns whether the fetch before it read from there too.
    pub fn repeats_fetch_offset(&self, offset: Offset) -> bool {
        self.state.lock().last_fetch_offset.replace(offset) == Some(offset)
    }

    /// Registers `waiter` to be notified when records may have become available, or the status has changed.
    pub fn watch(&self, waiter: &Arc<Notify>) {
        let waiter = Arc::downgrade(waiter);
        let waiters = &mut self.state.lock().waiters;
        waiters.retain(|other| other.strong_count() > 0 && !other.ptr_eq(&waiter));
        waiters.push(waiter);
    }

    /// Runs an operation that starts no transition.
    pub fn with_partition<T>(&self, operation: impl FnOnce(&mut SharePartition) -> T) -> Result<T, Inactive> {
        self.run_operation(&mut self.state.lock(), operation)
    }

    /// Runs an operation, and queues the transitions that it starts.
    pub fn change(
        self: &Arc<Self>,
        operation: impl FnOnce(&mut SharePartition) -> Result<Vec<Transition>, KafkaError>,
    ) -> Result<PendingWrite, KafkaError> {
        let mut state = self.state.lock();
        let transitions = self.run_operation(&mut state, operation).map_err(|inactive| match inactive {
            Inactive::Loading => KafkaError::new(
                ErrorCode::InvalidRecordState,
                "Batch record not found. The request batch offsets are not found in the cache.",
            ),
            _ => KafkaError::with_default_message(ErrorCode::UnknownTopicOrPartition),
        })??;
        if transitions.is_empty() {
            return Ok(PendingWrite(None));
        }
        state.transitions.extend(transitions);
        Ok(self.queue_write(&mut state))
    }

    /// Queues a write even if there is no transition, which stores the start offset. None unless the state is loaded.
    pub fn store_start_offset(self: &Arc<Self>) -> Option<PendingWrite> {
        let mut state = self.state.lock();
        matches!(state.status, Status::Active(_)).then(|| self.queue_write(&mut state))
    }

    pub fn position(&self) -> Option<LeaderPosition> {
        let state = self.state.lock();
        let Status::Active(partition) = &state.status else { return None };
        Some(LeaderPosition { state_epoch: state.state_epoch, start_offset: partition.start_offset() })
    }

    pub fn release(self: &Arc<Self>, config: &DeliveryConfig, is_gone: impl Fn(&str) -> bool) -> PendingWrite {
        self.change(|partition| Ok(partition.release_members(config, is_gone))).unwrap_or(PendingWrite(None))
    }

    pub fn unfinished_records(&self) -> Vec<InFlightRecords> {
        self.with_partition(|partition| partition.unfinished_records().collect()).unwrap_or_default()
    }

    /// Has the task unload this share partition once all its writes are done, if its group is then still unused.
    pub fn unload_when_idle(&self) {
        self.state.lock().unloads_when_idle = true;
        self.has_writes.notify_one();
    }

    pub fn fence(&self, error: Option<ErrorCode>) {
        let fenced = HandleState { status: Status::Fenced(error), ..HandleState::default() };
        let before = std::mem::replace(&mut *self.state.lock(), fenced);
        self.fenced.cancel();
        wake(before.waiters);
    }

    /// The share partition's task.
    pub async fn run(self: Arc<Self>, broker: Arc<Broker>) {
        let serve = async {
            let error = match Box::pin(self.load(&broker)).await {
                Ok(()) => tokio::select! {
                    biased;
                    () = self.store_transitions(&broker) => None,
                    () = self.expire_locks(&broker) => None,
                    () = self.write_dead_letters(&broker) => None,
                },
                Err(error) => Some(error.code),
            };
            broker.share_partitions.unload(&self, error);
        };
        self.fenced.run_until_cancelled(serve).await;
    }

    fn queue_write(self: &Arc<Self>, state: &mut HandleState) -> PendingWrite {
        let (sender, receiver) = oneshot::channel();
        state.replies.push(sender);
        PendingWrite(Some((self.clone(), receiver)))
    }

    fn run_operation<T>(
        &self,
        state: &mut HandleState,
        operation: impl FnOnce(&mut SharePartition) -> T,
    ) -> Result<T, Inactive> {
        let partition = match &mut state.status {
            Status::Active(partition) => partition,
            Status::Loading => return Err(Inactive::Loading),
            Status::Fenced(error) => return Err(error.map_or(Inactive::Unloaded, Inactive::FailedToLoad)),
        };
        let lock_expiry = partition.next_lock_expiry();
        let result = operation(partition);
        if partition.next_lock_expiry() != lock_expiry {
            self.lock_expiry_changed.notify_one();
        }
        Ok(result)
    }

    async fn load(&self, broker: &Broker) -> Result<(), KafkaError> {
        let (partition, state_epoch) = persistence::read(broker, self).await?;
        let config = broker.delivery_config(&self.group_id);
        let mut state = self.state.lock();
        if matches!(state.status, Status::Loading) {
            let records = partition.unfinished_records().map(|unfinished| unfinished.records);
            let archiving = records.filter(|records| records.state == RecordState::Archiving);
            state.dead_letters = archiving.map(|records| DeadLetters::resumed(records, &config)).collect();
            state.state_epoch = state_epoch;
            state.status = Status::Active(partition);
        }
        let waiters = std::mem::take(&mut state.waiters);
        drop(state);
        wake(waiters);
        broker.services.change_notifier.signal();
        Ok(())
    }

    /// Returns once the share coordinator has fenced this share partition.
    async fn store_transitions(&self, broker: &Broker) {
        loop {
            let step = self.state.lock().take_next_step();
            match step {
                WriterStep::Write(update, replies) => {
                    let outcome = Box::pin(persistence::write(broker, self, &update)).await;
                    self.complete(broker, &update.transitions, outcome.is_ok());
                    if outcome.as_ref().is_err_and(persistence::is_fencing) {
                        broker.share_partitions.unload(self, None);
                    }
                    replies.into_iter().for_each(|reply| drop(reply.send(outcome.clone())));
                }
                WriterStep::UnloadIfUnused => broker.share_partitions.unload_if_unused(self),
                WriterStep::Wait => self.has_writes.notified().await,
                WriterStep::Stop => return,
            }
        }
    }

    fn complete(&self, broker: &Broker, transitions: &[Transition], is_stored: bool) {
        let effective = || transitions.iter().filter(|transition| transition.takes_effect(is_stored));
        effective().for_each(|transition| events::on_transition(broker, self, transition));
        let mut state = self.state.lock();
        self.run_operation(&mut state, |partition| partition.complete(transitions, is_stored)).unwrap_or_default();
        state.dead_letters.extend(effective().filter_map(DeadLetters::of));
        if !state.dead_letters.is_empty() {
            self.has_dead_letters.notify_one();
        }
        let waiters = std::mem::take(&mut state.waiters);
        drop(state);
        wake(waiters);
        broker.services.change_notifier.signal();
    }

    async fn expire_locks(self: &Arc<Self>, broker: &Broker) {
        while let Ok(lock_expiry) = self.with_partition(|partition| partition.next_lock_expiry()) {
            let changed = self.lock_expiry_changed.notified();
            let Some(deadline) = lock_expiry else {
                changed.await;
                continue;
            };
            if tokio::time::timeout_at(deadline.into(), changed).await.is_err() {
                let (config, now) = (broker.delivery_config(&self.group_id), broker.host.now().instant);
                drop(self.change(|partition| Ok(partition.expire_locks(&config, now))));
            }
        }
    }

    async fn write_dead_letters(self: &Arc<Self>, broker: &Broker) {
        loop {
            let all = {
                let mut state = self.state.lock();
                state.is_writing_dead_letters = !state.dead_letters.is_empty();
                std::mem::take(&mut state.dead_letters)
            };
            for letters in &all {
                Box::pin(dead_letters::write(broker, self, letters)).await;
                drop(self.change(|partition| Ok(partition.archive(letters.offsets()))));
            }
            if all.is_empty() {
                self.has_writes.notify_one();
                self.has_dead_letters.notified().await;
            }
        }
    }
}

impl HandleState {
    fn take_next_step(&mut self) -> WriterStep {
        let Status::Active(partition) = &self.status else { return WriterStep::Stop };
        if self.replies.is_empty() {
            let is_done = self.dead_letters.is_empty() && !self.is_writing_dead_letters;
            let unloads = is_done && std::mem::take(&mut self.unloads_when_idle);
            return if unloads { WriterStep::UnloadIfUnused } else { WriterStep::Wait };
        }
        let update = StateUpdate {
            state_epoch: self.state_epoch,
            start_offset: partition.start_offset(),
            delivery_complete_count: partition.delivery_complete_count(),
            transitions: std::mem::take(&mut self.transitions),
        };
        WriterStep::Write(update, std::mem::take(&mut self.replies))
    }
}

impl PendingWrite {
    /// Waits until the transitions are stored. If the share partition is unloaded first, they may or may not be.
    pub async fn wait(mut self) -> Result<(), KafkaError> {
        let Some((handle, outcome)) = self.0.take() else { return Ok(()) };
        handle.has_writes.notify_one();
        outcome.await.unwrap_or_else(|_| Err(KafkaError::with_default_message(ErrorCode::NotLeaderOrFollower)))
    }

    /// Lets the write begin.
    pub fn begin(&self) {
        self.0.iter().for_each(|(handle, _)| handle.has_writes.notify_one());
    }
}

impl Drop for PendingWrite {
    fn drop(&mut self) {
        self.begin();
    }
}

fn wake(waiters: Vec<Weak<Notify>>) {
    waiters.iter().filter_map(Weak::upgrade).for_each(|waiter| waiter.notify_one());
}
