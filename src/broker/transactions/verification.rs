//! A partition's first write in a transaction needs the coordinator's word that it belongs to one (KIP-890).
//! Otherwise no marker would ever follow it, and `read_committed` consumers would wait for ever.
//!
//! The transaction may end between that word and the write. So the leader takes a [`Permit`] before it asks, and a
//! marker voids the permit under the same lock that the write needs.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use super::Outcomes;
use crate::broker::partition::State;
use crate::broker::{Broker, Partition, partition_for};
use crate::controller::TRANSACTIONS_TOPIC;
use crate::partition::Admitted;
use crate::transaction::{Producer, Protocol};
use crate::wire::{ErrorCode, ProducerEpoch, ProducerId, TopicPartition};

const BACKOFF: &str = "add.partitions.to.txn.retry.backoff.ms";
const MAX_BACKOFF: &str = "add.partitions.to.txn.retry.backoff.max.ms";

/// A transactional producer, as its write names it.
#[derive(Clone, Copy)]
pub(crate) struct Writer<'a> {
    pub transactional_id: &'a str,
    pub producer: Producer,
    pub protocol: Protocol,
}

/// A leader's question to a coordinator. Under the second protocol it adds the partitions, and else it only asks.
pub(crate) struct Enlistment {
    pub transactional_id: Arc<str>,
    pub producer: Producer,
    pub protocol: Protocol,
    pub partitions: Vec<TopicPartition>,
}

/// What lets a write into a partition.
#[derive(Clone)]
pub(crate) enum Permit {
    /// Verification is turned off.
    Unchecked,
    /// Good only while the producer has a transaction open on the partition.
    WhileOpen,
    /// Good until the producer's next batch or marker, or a change of leader.
    UntilNextBatch(Weak<()>),
}

/// The producers that have asked to begin a transaction on one leader, and have written nothing since.
#[derive(Default)]
pub(in crate::broker) struct Verifications(BTreeMap<ProducerId, Verification>);

struct Verification {
    permits: Arc<()>,
    protocol: Protocol,
    epoch: ProducerEpoch,
    /// A later batch must not overtake this one while it is retried, even where any first sequence would do.
    lowest_sequence: i32,
    since_ms: i64,
}

impl Broker {
    /// Gets a permit for each partition, which comes with the first sequence of its batch.
    pub async fn permit_writes(
        &self,
        Writer { transactional_id, producer, protocol }: Writer<'_>,
        writes: &[(Arc<Partition>, i32)],
    ) -> Vec<Result<Permit, ErrorCode>> {
        let verifies = self.config().bool("transaction.partition.verification.enable");
        if !verifies && protocol == Protocol::Classic {
            return vec![Ok(Permit::Unchecked); writes.len()];
        }
        let begin =
            |(partition, sequence): &(Arc<Partition>, i32)| partition.take_permit(producer, *sequence, protocol);
        let mut permits: Vec<_> = writes.iter().map(begin).collect();
        let is_new = |permit: &Result<Permit, _>| matches!(permit, Ok(Permit::UntilNextBatch(_)));
        let new = writes.iter().zip(&permits).filter(|(_, permit)| is_new(permit));
        let partitions: Vec<_> = new.map(|((partition, _), _)| partition.name.clone()).collect();
        if !partitions.is_empty() {
            let (count, transactional_id) = (partitions.len(), transactional_id.into());
            let answer = self.ask_coordinator(Enlistment { transactional_id, producer, protocol, partitions }).await;
            if answer == Err(ErrorCode::InvalidProducerIdMapping) {
                writes.iter().for_each(|(partition, _)| partition.forget_unknown(producer.id));
            }
            let outcomes = answer.unwrap_or_else(|error| vec![Err(error); count]);
            for (permit, outcome) in permits.iter_mut().filter(|permit| is_new(permit)).zip(outcomes) {
                *permit = outcome.and(permit.clone());
            }
        }
        permits.into_iter().map(|permit| if verifies { permit } else { permit.and(Ok(Permit::Unchecked)) }).collect()
    }

    /// The coordinator's side. Under the second protocol it gives the previous transaction some time to complete.
    pub(in crate::broker) async fn enlist_here(&self, enlistment: Enlistment) -> Outcomes {
        let Enlistment { transactional_id: id, producer, protocol, partitions } = enlistment;
        if protocol == Protocol::Classic {
            return self.verify_transaction(&id, producer, &partitions).await;
        }
        let started = self.host.now().instant;
        loop {
            let added = self.add_to_transaction(&id, producer, &partitions, protocol).await;
            let is_late = || self.host.now().instant >= started + self.config().duration(MAX_BACKOFF);
            if added != Err(ErrorCode::ConcurrentTransactions) || is_late() {
                return added.map(|()| vec![Ok(()); partitions.len()]);
            }
            tokio::time::sleep(self.config().duration(BACKOFF)).await;
        }
    }

    async fn ask_coordinator(&self, enlistment: Enlistment) -> Outcomes {
        let coordinator = {
            let image = self.image();
            let topic = image.topic(TRANSACTIONS_TOPIC).ok_or(ErrorCode::CoordinatorNotAvailable)?;
            let index = partition_for(&enlistment.transactional_id, topic.partitions.len());
            self.leader_of(&image, TRANSACTIONS_TOPIC, index).or(Err(ErrorCode::CoordinatorNotAvailable))?
        };
        match coordinator.enlist(enlistment).await {
            // Producers have always heard of fencing by this code from a partition.
            Ok(Err(ErrorCode::ProducerFenced)) => Err(ErrorCode::InvalidProducerEpoch),
            Ok(outcomes) => outcomes,
            Err(_) => Err(ErrorCode::NetworkException),
        }
    }
}

impl Partition {
    fn take_permit(&self, producer: Producer, sequence: i32, protocol: Protocol) -> Result<Permit, ErrorCode> {
        let (now_ms, mut state) = (self.now_ms(), self.lock());
        state.leadership()?;
        state.replica.check_producer_epoch(producer.id, producer.epoch).map_err(|error| error.code)?;
        if state.replica.has_ongoing_transaction(producer.id, producer.epoch) {
            return Ok(Permit::WhileOpen);
        }
        self.check_room_for_producer(&mut state, producer.id)?;
        let cutoff_ms = now_ms.saturating_sub(state.replica.config().producer_id_expiration_ms);
        let Verifications(pending) = &mut state.leadership()?.verifications;
        // Sweeping only at these sizes keeps the cost of many refused producers linear.
        if pending.len().is_power_of_two() {
            pending.retain(|_, verification| verification.since_ms > cutoff_ms);
        }
        let (epoch, permits) = (producer.epoch, Arc::default());
        let new = Verification { permits, protocol, epoch, lowest_sequence: sequence, since_ms: now_ms };
        let verification = pending.entry(producer.id).or_insert(new);
        if epoch > verification.epoch || (epoch == verification.epoch && sequence < verification.lowest_sequence) {
            (verification.epoch, verification.lowest_sequence) = (epoch, sequence);
        }
        let permit = Permit::UntilNextBatch(Arc::downgrade(&verification.permits));
        self.count_producers(&mut state);
        Ok(permit)
    }

    /// Forgets a producer that its coordinator does not know, since no write or marker of it will follow.
    fn forget_unknown(&self, producer: ProducerId) {
        let mut state = self.lock();
        if let Ok(leadership) = state.leadership() {
            leadership.verifications.0.remove(&producer);
        }
        self.count_producers(&mut state);
    }
}

impl Permit {
    /// Whether the producer may write to its transaction now. It holds for as long as no marker can be written.
    pub fn check(&self, state: &State, producer: Producer) -> Result<(), ErrorCode> {
        state.replica.check_producer_epoch(producer.id, producer.epoch).map_err(|error| error.code)?;
        let holds = match self {
            Self::Unchecked => true,
            Self::WhileOpen => false,
            Self::UntilNextBatch(permit) => permit.strong_count() > 0,
        };
        let is_open = || state.replica.has_ongoing_transaction(producer.id, producer.epoch);
        (holds || is_open()).then_some(()).ok_or(ErrorCode::InvalidTxnState)
    }

    /// The checks of a client's batch that depend on verification.
    pub(in crate::broker) fn check_batch(&self, state: &mut State, batch: Admitted) -> Result<Admitted, ErrorCode> {
        let Some((id, epoch)) = batch.producer() else { return Ok(batch) };
        let pending = state.leadership()?.verifications.0.get(&id);
        let pending = pending.map(|verification| (verification.protocol, verification.lowest_sequence));
        if (pending.is_none() && !batch.is_transactional()) || state.replica.is_duplicate(&batch) {
            return Ok(batch);
        }
        if batch.is_transactional() { self } else { &Self::Unchecked }.check(state, Producer { id, epoch })?;
        match pending {
            Some((_, lowest)) if batch.base_sequence() > lowest => Err(ErrorCode::OutOfOrderSequenceNumber),
            Some((Protocol::EpochBumps, _)) => Ok(batch.under_transactions_v2()),
            _ => Ok(batch),
        }
    }
}

impl Verifications {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn contains(&self, id: ProducerId) -> bool {
        self.0.contains_key(&id)
    }

    /// Takes note of a transactional batch or a marker.
    pub fn appended(&mut self, id: ProducerId, epoch: ProducerEpoch, is_marker: bool) {
        // Under the second protocol a marker already has the epoch of the next transaction, which may be waiting.
        let is_for_next =
            |next: &Verification| is_marker && next.protocol == Protocol::EpochBumps && next.epoch == epoch;
        if !self.0.get(&id).is_some_and(is_for_next) {
            self.0.remove(&id);
        }
    }
}
