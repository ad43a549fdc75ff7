//! Connects the transaction coordinator to partitions, which may be on other brokers.
//!
//! Two kinds of call pass between brokers, with no lock held. A partition's leader asks the coordinator whether a write
//! belongs to a transaction (`verification`), and the coordinator sends the leader the marker that ends one
//! (`markers`). The receiving broker runs each call in a task of its own, so if it crashes, the call is cancelled and
//! the caller notices at once.

mod delayed_markers;
mod marker_evidence;
mod markers;
mod offsets;
mod verification;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;

pub(super) use self::delayed_markers::DelayedMarkers;
pub(super) use self::marker_evidence::MarkerEvidence;
use self::markers::MarkerAttempts;
pub(crate) use self::markers::TxnMarker;
pub(crate) use self::verification::TransactionalWriter;
use super::Broker;
use crate::config::{BrokerConfig, broker_keys};
use crate::controller::{MetadataImage, TRANSACTIONS_TOPIC};
use crate::coordinator::CoordinatorRuntime;
use crate::coordinator::shard::OperationContext;
use crate::coordinator::transaction::{self, TransactionConfig, TransactionError, TransactionEvent};
use crate::limit::Limits;
use crate::replica_manager::ReplicaManager;
use crate::wire::{ErrorCode, ProducerId, ProducerIdAndEpoch, TopicPartition, TransactionVersion};

/// A result for each partition of a request, or one error for all of them.
pub(crate) type PartitionResults = Result<Vec<Result<(), ErrorCode>>, ErrorCode>;
/// The pending result of a call to another broker. The channel closes if that broker crashes.
pub(crate) type PendingCall<T> = oneshot::Receiver<T>;

pub(crate) struct TransactionCoordinator {
    pub runtime: CoordinatorRuntime<transaction::TransactionCoordinatorShard>,
    settings: TransactionConfig,
    /// How long a transaction log record or a marker may take to be replicated.
    request_timeout: Duration,
    marker_attempts: MarkerAttempts,
}

impl TransactionCoordinator {
    pub(super) fn new(replicas: Arc<ReplicaManager>, config: &BrokerConfig) -> Self {
        let settings = TransactionConfig::from_config(config);
        let request_timeout = config.get(broker_keys::REQUEST_TIMEOUT_MS).unwrap_or_default();
        let new_shard = move |limits: &Limits| transaction::TransactionCoordinatorShard::new(settings, limits);
        let runtime = CoordinatorRuntime::new(TRANSACTIONS_TOPIC, replicas, request_timeout, new_shard);
        Self { runtime, settings, request_timeout, marker_attempts: MarkerAttempts::default() }
    }
}

impl Broker {
    pub async fn init_transactional_producer(
        self: &Arc<Self>,
        id: &str,
        timeout_ms: i32,
        producer: Option<ProducerIdAndEpoch>,
    ) -> Result<ProducerIdAndEpoch, ErrorCode> {
        validate_transactional_id(id)?;
        self.transactions.settings.check_timeout(timeout_ms)?;
        self.run_and_write_markers(id, |coordinator, context, unused_id| {
            coordinator.init_producer_id(context, id, timeout_ms, producer, unused_id)
        })
        .await
    }

    /// Commits or aborts a transaction. Under transaction version 2, it returns the producer's next id and epoch.
    pub async fn end_transaction(
        self: &Arc<Self>,
        id: &str,
        producer: ProducerIdAndEpoch,
        commit: bool,
        version: TransactionVersion,
    ) -> Result<Option<ProducerIdAndEpoch>, ErrorCode> {
        validate_transactional_id(id)?;
        self.run_and_write_markers(id, |coordinator, context, unused_id| match version {
            TransactionVersion::V1 => Ok(coordinator.end_txn_v1(context, id, producer, commit).map(|()| None)?),
            TransactionVersion::V2 => coordinator.end_txn_v2(context, id, producer, commit, unused_id).map(Some),
        })
        .await
    }

    pub async fn add_partitions_to_transaction(
        &self,
        id: &str,
        producer: ProducerIdAndEpoch,
        partitions: &[TopicPartition],
        version: TransactionVersion,
    ) -> Result<(), ErrorCode> {
        validate_transactional_id(id)?;
        self.write_transaction(id, |coordinator, context| {
            coordinator.add_partitions(context, id, producer, partitions, version)
        })
        .await?
    }

    pub async fn verify_transaction(
        &self,
        id: &str,
        producer: ProducerIdAndEpoch,
        partitions: &[TopicPartition],
    ) -> PartitionResults {
        validate_transactional_id(id)?;
        self.transactions.runtime.read(id, |view| view.committed.verify_partitions(id, producer, partitions)).await?
    }

    pub async fn describe_transaction(&self, id: &str) -> Result<transaction::TransactionMetadata, ErrorCode> {
        validate_transactional_id(id)?;
        let found = self.transactions.runtime.read(id, |view| view.committed.get(id).cloned()).await?;
        found.ok_or(ErrorCode::TransactionalIdNotFound)
    }

    /// Aborts the open transaction of `id` as if it had timed out. Returns whether one was open, or None if the id is
    /// unknown.
    pub async fn expire_transaction(self: &Arc<Self>, id: &str) -> Result<Option<bool>, ErrorCode> {
        self.transactions.runtime.finish_loading(id);
        let was_open =
            self.write_transaction(id, |coordinator, context| coordinator.abort_as_timed_out(context, id)).await?;
        if was_open == Some(true) {
            let _ended_in_time =
                tokio::time::timeout(self.transactions.request_timeout, self.start_writing_markers(id).cancelled())
                    .await;
            if self.transactions.runtime.write(id, |coordinator, _| coordinator.is_prepared(id)).await? {
                return Err(ErrorCode::ConcurrentTransactions);
            }
        }
        Ok(was_open)
    }

    pub(super) async fn handle_transaction_events(self: Arc<Self>) {
        // An event may arrive before its records are committed. The attempt to write markers waits for that commit
        // itself.
        loop {
            match self.transactions.runtime.next_event().await {
                TransactionEvent::Prepared(id) => match self.metadata.propagation_delay() {
                    None => drop(self.start_writing_markers(&id)),
                    Some(delay) => self.spawn(|broker| broker.delay_markers(delay, id)),
                },
                TransactionEvent::TimedOut { id, timeout_ms } => {
                    tracing::info!("aborting the transaction of {id:?}: it was open for more than {timeout_ms} ms");
                }
            }
        }
    }

    /// Runs an operation that may commit or abort a transaction, and then waits briefly for the markers, unless
    /// they are delayed. If the operation needs a new producer id, it is run again with one.
    async fn run_and_write_markers<T>(
        self: &Arc<Self>,
        id: &str,
        operation: impl Fn(&mut Shard, &mut OperationContext<'_, Shard>, Option<ProducerId>) -> Result<T, TransactionError>,
    ) -> Result<T, ErrorCode> {
        let mut unused_id = None;
        loop {
            let (outcome, decided) = self
                .write_transaction(id, |coordinator, context| {
                    let outcome = operation(coordinator, context, unused_id);
                    (outcome, coordinator.is_prepared(id) && !context.result.records.is_empty())
                })
                .await?;
            if decided {
                match self.metadata.propagation_delay() {
                    None => self.await_markers_briefly(id).await,
                    Some(delay) => self.clone().delay_markers(delay, id.into()).await,
                }
            }
            match outcome {
                Ok(value) => return Ok(value),
                Err(TransactionError::Code(code)) => return Err(code),
                Err(TransactionError::NeedsProducerId) => {
                    unused_id = Some(self.next_producer_id().or(Err(ErrorCode::CoordinatorLoadInProgress))?);
                }
            }
        }
    }

    /// Runs a write operation. Kafka writes these records with `acks=all`, so it fails at once if the ISR is too small.
    async fn write_transaction<T>(
        &self,
        id: &str,
        operation: impl FnOnce(&mut Shard, &mut OperationContext<'_, Shard>) -> T,
    ) -> Result<T, ErrorCode> {
        self.transactions.runtime.check_min_isr(id)?;
        self.transactions.runtime.write(id, operation).await
    }

    /// Runs `work` as one of this broker's tasks, so that a crash cancels it as it would cancel a request.
    pub fn call<F>(self: &Arc<Self>, work: impl FnOnce(Arc<Self>) -> F) -> PendingCall<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let (sender, receiver) = oneshot::channel();
        let work = work(self.clone());
        self.tasks.spawn(async move { drop(sender.send(work.await)) });
        receiver
    }

    /// Returns a partition's leader. The error is `UnknownTopicOrPartition` only if the partition does not exist.
    pub fn leader_of(&self, image: &MetadataImage, topic: &str, index: i32) -> Result<Arc<Broker>, ErrorCode> {
        let partition = image.topic(topic).and_then(|topic| topic.partition(index));
        let leader = partition.ok_or(ErrorCode::UnknownTopicOrPartition)?.leader;
        leader.and_then(|leader| self.brokers.get(leader)).ok_or(ErrorCode::LeaderNotAvailable)
    }
}

type Shard = transaction::TransactionCoordinatorShard;

fn validate_transactional_id(id: &str) -> Result<(), ErrorCode> {
    if id.is_empty() { Err(ErrorCode::InvalidRequest) } else { Ok(()) }
}
