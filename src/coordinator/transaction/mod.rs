//! The transaction coordinator, like Kafka's `TransactionCoordinator` and `TransactionStateManager`.
//!
//! A [`TransactionCoordinatorShard`] holds the transactional ids of one partition of `__transaction_state`. For each id
//! it knows the current producer id and epoch, and the status of the transaction:
//!
//! ```text
//! Empty ──AddPartitionsToTxn──▶ Ongoing ──EndTxn, timeout or fencing──▶ Prepare ──all markers──▶ Complete
//! ```
//!
//! The shard does not write the markers. It emits [`TransactionEvent::Prepared`], and the broker writes them.
//!
//! Invariants:
//! - A prepared commit or abort is never reversed, and nothing else changes its transactional id until it is complete.
//! - The `Prepared` event is repeated until the transaction is complete, so any one event may be lost.
//! - While no transaction is in progress, the only timer is the one that expires transactional ids.

mod add_partitions;
mod end_txn;
mod history;
mod init_producer_id;
mod metadata;
mod record;
#[cfg(test)]
mod tests;
mod timeouts;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) use end_txn::PendingMarkers;
pub(crate) use history::{TransactionHistory, TransactionLookup};
pub(crate) use metadata::{TransactionMetadata, TransactionStatus};

use super::shard::{self, CoordinatorRecord, CoordinatorShard};
use crate::config::{BrokerConfig, broker_keys};
use crate::limit::{Limits, Usage};
use crate::release::KafkaVersion;
use crate::wire::{ErrorCode, Offset, ProducerId, TopicPartition};

type OperationContext<'a> = shard::OperationContext<'a, TransactionCoordinatorShard>;

/// The interval at which `Prepared` events are repeated, and so at which writing the markers is retried.
const MARKER_RETRY_INTERVAL: Duration = Duration::from_millis(100);
const TRANSACTION_VERSION_FEATURE: &str = "transaction.version";

/// The transactional ids of one partition of `__transaction_state`.
pub(crate) struct TransactionCoordinatorShard {
    config: TransactionConfig,
    transactions: BTreeMap<Arc<str>, TransactionMetadata>,
    /// This shard's part of the cluster's limits on transactional ids and on coordinator memory.
    ids: Usage,
    bytes: Usage,
    /// The transactional ids in `PrepareCommit` or `PrepareAbort`, each with the offset of that record.
    prepared: BTreeMap<Arc<str>, Offset>,
    ongoing: BTreeSet<Arc<str>>,
    next_marker_retry: Option<Instant>,
    next_timeout_check: Option<Instant>,
    next_expiry_check: Option<Instant>,
}

/// The broker configs of the transaction coordinator.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TransactionConfig {
    pub kafka_version: KafkaVersion,
    /// `transaction.max.timeout.ms`
    pub max_timeout_ms: i64,
    /// `transaction.abort.timed.out.transaction.cleanup.interval.ms`
    pub timeout_check_interval_ms: i64,
    /// `transactional.id.expiration.ms`
    pub id_expiration_ms: i64,
    /// `transaction.remove.expired.transaction.cleanup.interval.ms`
    pub expiry_check_interval_ms: i64,
}

#[derive(Debug, PartialEq)]
pub(crate) enum TransactionEvent {
    /// The transaction of this transactional id is prepared, and needs its markers written.
    Prepared(Arc<str>),
    /// A transaction outlived its timeout, and is being aborted.
    TimedOut { id: Arc<str>, timeout_ms: i32 },
}

/// The error of an operation that may allocate a producer id.
#[derive(Debug, PartialEq)]
pub(crate) enum TransactionError {
    Code(ErrorCode),
    /// Nothing has changed, and the caller must retry with an unused producer id. The shard cannot allocate one itself,
    /// because that must not happen under its lock.
    NeedsProducerId,
}

impl From<ErrorCode> for TransactionError {
    fn from(code: ErrorCode) -> Self {
        Self::Code(code)
    }
}

impl TransactionConfig {
    pub fn from_config(config: &BrokerConfig) -> Self {
        Self {
            kafka_version: config.kafka_version(),
            max_timeout_ms: config.get(broker_keys::TRANSACTION_MAX_TIMEOUT_MS),
            timeout_check_interval_ms: config
                .get(broker_keys::TRANSACTION_ABORT_TIMED_OUT_TRANSACTION_CLEANUP_INTERVAL_MS),
            id_expiration_ms: config.get(broker_keys::TRANSACTIONAL_ID_EXPIRATION_MS),
            expiry_check_interval_ms: config
                .get(broker_keys::TRANSACTION_REMOVE_EXPIRED_TRANSACTION_CLEANUP_INTERVAL_MS),
        }
    }

    /// Checks a producer's `transaction.timeout.ms` against `transaction.max.timeout.ms`.
    pub fn check_timeout(&self, timeout_ms: i32) -> Result<(), ErrorCode> {
        let allowed = (1..=self.max_timeout_ms).contains(&timeout_ms.into());
        allowed.then_some(()).ok_or(ErrorCode::InvalidTransactionTimeout)
    }
}

impl TransactionCoordinatorShard {
    pub fn new(config: TransactionConfig, limits: &Limits) -> Self {
        Self {
            config,
            transactions: BTreeMap::new(),
            ids: limits.transactional_ids.new_usage(),
            bytes: limits.coordinator_bytes.new_usage(),
            prepared: BTreeMap::new(),
            ongoing: BTreeSet::new(),
            next_marker_retry: None,
            next_timeout_check: None,
            next_expiry_check: None,
        }
    }

    pub fn get(&self, transactional_id: &str) -> Option<&TransactionMetadata> {
        self.transactions.get(transactional_id)
    }

    /// Returns every transactional id with its metadata, sorted by id.
    pub fn all(&self) -> impl Iterator<Item = (&Arc<str>, &TransactionMetadata)> {
        self.transactions.iter()
    }

    /// Like `get`, but returns INVALID_PRODUCER_ID_MAPPING for an unknown transactional id.
    fn find(&self, transactional_id: &str) -> Result<&TransactionMetadata, ErrorCode> {
        self.get(transactional_id).ok_or(ErrorCode::InvalidProducerIdMapping)
    }

    /// Appends and applies a record that makes `next` the metadata of the transactional id.
    fn write(&mut self, context: &mut OperationContext<'_>, transactional_id: &str, mut next: TransactionMetadata) {
        if let Some(&TransactionMetadata { state: TransactionStatus::Prepare { commit }, .. }) =
            self.get(transactional_id)
        {
            debug_assert_eq!(
                next.state,
                TransactionStatus::Complete { commit },
                "a prepared transaction can only complete"
            );
        }
        next.last_update_ms = context.now.wall_ms;
        next.previous_producer_id =
            self.get(transactional_id).map(|last| last.producer.id).filter(|last| *last != next.producer.id);
        let feature_level = context.metadata.feature_level(TRANSACTION_VERSION_FEATURE);
        let offset = context.append(record::encode(transactional_id, &next, feature_level, self.config.kafka_version));
        self.apply(offset, transactional_id, Some(next));
        self.schedule_timers(context);
    }

    fn apply(&mut self, offset: Offset, transactional_id: &str, next: Option<TransactionMetadata>) {
        let size =
            |transaction: &TransactionMetadata| transactional_id.len() + partitions_bytes(&transaction.partitions);
        self.bytes.replace(self.get(transactional_id).map_or(0, size), next.as_ref().map_or(0, size));
        let removed = self.transactions.remove_entry(transactional_id);
        let transactional_id = removed.map_or_else(|| transactional_id.into(), |(key, _)| key);
        self.ids.set(self.transactions.len() + usize::from(next.is_some()));
        self.prepared.remove(&transactional_id);
        self.ongoing.remove(&transactional_id);
        let Some(next) = next else { return };
        match next.state {
            TransactionStatus::Ongoing => drop(self.ongoing.insert(transactional_id.clone())),
            TransactionStatus::Prepare { .. } => drop(self.prepared.insert(transactional_id.clone(), offset)),
            TransactionStatus::Empty | TransactionStatus::Complete { .. } => {}
        }
        self.transactions.insert(transactional_id, next);
    }

    /// Starts each timer that has work to do and is not already running.
    fn schedule_timers(&mut self, context: &OperationContext<'_>) {
        // Check at fixed intervals, as Kafka does. The delay in noticing a timeout therefore varies, and applications
        // must cope with that.
        let next_check = |interval_ms: i64| {
            let remaining_ms = interval_ms - context.now.wall_ms.rem_euclid(interval_ms);
            context.now.instant + Duration::from_millis(remaining_ms as u64)
        };
        if !self.prepared.is_empty() {
            self.next_marker_retry.get_or_insert(context.now.instant + MARKER_RETRY_INTERVAL);
        }
        if !self.ongoing.is_empty() {
            self.next_timeout_check.get_or_insert(next_check(self.config.timeout_check_interval_ms));
        }
        if !self.transactions.is_empty() {
            self.next_expiry_check.get_or_insert(next_check(self.config.expiry_check_interval_ms));
        }
    }

    fn emit_prepared_events(&self, context: &mut OperationContext<'_>) {
        self.prepared
            .keys()
            .for_each(|transactional_id| context.emit(TransactionEvent::Prepared(transactional_id.clone())));
    }
}

/// Estimates the memory of a transaction's partitions.
fn partitions_bytes<'a>(partitions: impl IntoIterator<Item = &'a TopicPartition>) -> usize {
    partitions.into_iter().map(|partition| 2 * size_of::<TopicPartition>() + partition.topic.len()).sum()
}

impl CoordinatorShard for TransactionCoordinatorShard {
    type Reply = std::convert::Infallible;
    type Event = TransactionEvent;

    fn replay(&mut self, offset: Offset, _: Option<ProducerId>, record: &CoordinatorRecord) -> anyhow::Result<()> {
        if let Some((transactional_id, transaction)) = record::decode(record)? {
            self.apply(offset, &transactional_id, transaction);
        }
        Ok(())
    }

    /// Does nothing, because `__transaction_state` has no transactional records.
    fn end_transaction(&mut self, _: ProducerId, _: bool) {}

    fn on_loaded(&mut self, context: &mut OperationContext<'_>) {
        self.emit_prepared_events(context);
        self.schedule_timers(context);
    }

    fn next_deadline(&self) -> Option<Instant> {
        [self.next_marker_retry, self.next_timeout_check, self.next_expiry_check].into_iter().flatten().min()
    }

    fn run_timers(&mut self, context: &mut OperationContext<'_>) {
        let now = context.now.instant;
        let is_due = |timer: &mut Option<Instant>| timer.take_if(|deadline| *deadline <= now).is_some();
        if is_due(&mut self.next_marker_retry) {
            self.emit_prepared_events(context);
        }
        if is_due(&mut self.next_timeout_check) {
            self.abort_timed_out_transactions(context);
        }
        if is_due(&mut self.next_expiry_check) {
            self.remove_expired_transactional_ids(context);
        }
        self.schedule_timers(context);
    }
}
