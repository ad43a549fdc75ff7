//! Kafka's rules for a Produce request, as in `ReplicaManager.handleProduceAppend`.
//!
//! A request goes through four stages, each for all of its partitions before the next begins:
//!
//! 1. Precheck: the partition exists, and has one batch in a format that the request's version allows.
//! 2. Transaction verification: the coordinator confirms that the partitions belong to the transaction (KIP-890).
//! 3. Append: the batch is validated and written to the leader's log.
//! 4. With `acks=all`, wait until the high watermark has passed the batch, as Kafka's `DelayedProduce` does.
//!
//! Each partition succeeds or fails on its own.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use smallvec::SmallVec;

use super::{Broker, TransactionalWriter};
use crate::controller::{self, TopicImage};
use crate::replica::{self, RecordValidationError};
use crate::replica_manager::{Acks, LeaderAppend, Partition, VerificationGuard};
use crate::wire::batch::BatchHeader;
use crate::wire::{ErrorCode, KafkaError, Offset, ProducerIdAndEpoch, TopicPartition, TransactionVersion};

/// The one client id that Kafka lets write to internal topics.
const ADMIN_CLIENT_ID: &str = "__admin_client";
/// Earlier versions may carry any record set, in any message format.
const FIRST_VERSION_WITH_ONE_BATCH: i16 = 3;
const FIRST_VERSION_WITH_TRANSACTION_ABORTABLE: i16 = 11;
const FIRST_VERSION_WITH_TRANSACTION_V2: i16 = 12;

/// What applies to every partition of a Produce request.
pub(crate) struct ProduceParams<'a> {
    /// The version of the request, which decides the allowed codecs, the error codes and the transaction version.
    pub version: i16,
    /// As the client sent it. An invalid value fails each partition that passes the earlier checks.
    pub acks: i16,
    pub client_id: &'a str,
    pub transactional_id: Option<&'a str>,
    /// When the wait for `acks=all` times out.
    pub deadline: Instant,
}

/// What a Produce request holds for one partition.
pub(crate) struct ProduceEntry<'a> {
    /// The topic, or the error if it is unknown or the client may not write to it.
    pub topic: Result<&'a TopicImage, ErrorCode>,
    pub index: i32,
    /// One record set, unless the request lists the partition more than once.
    pub record_sets: SmallVec<[&'a Bytes; 1]>,
}

/// A batch in the leader's log.
pub(crate) struct ProducedBatch<'a> {
    pub topic: &'a TopicImage,
    pub partition: Arc<Partition>,
    /// The batch as the client sent it.
    pub records: &'a Bytes,
    pub written: LeaderAppend,
}

/// Why a partition's batch was not appended, with the details that Kafka reports.
pub(crate) struct ProduceError {
    pub error: KafkaError,
    pub log_start_offset: Option<Offset>,
    /// The invalid records, by their index in the batch, each with its reason.
    pub record_errors: Vec<(i32, Option<String>)>,
}

/// Receives each partition's result as soon as it is known, since the request may be cancelled at any later wait.
///
/// `position` is the index of the partition's [`ProduceEntry`]. Each entry gets one call of `on_error`, `on_empty` or
/// `on_complete`.
pub(crate) trait ProduceCallbacks {
    /// Called when a batch has been appended, before it is replicated.
    fn on_append(&mut self, batch: &ProducedBatch<'_>);

    /// Called when an entry has failed.
    fn on_error(&mut self, position: usize, error: ProduceError);

    /// Called when an entry of Produce 0 to 2 holds no whole message, which is no error.
    fn on_empty(&mut self, position: usize);

    /// Called when an appended batch has the acknowledgements that `acks` asks for, or the wait for them has failed.
    fn on_complete(&mut self, position: usize, batch: &ProducedBatch<'_>, replicated: Result<(), ErrorCode>);
}

/// A batch that has passed the precheck.
struct PendingAppend<'a> {
    position: usize,
    topic: &'a TopicImage,
    index: i32,
    records: &'a Bytes,
    /// The result of transaction verification.
    guard: Result<VerificationGuard, ErrorCode>,
    /// True if a duplicate of this entry failed the precheck. The client gets that error, whatever the append does.
    is_error_reported: bool,
}

impl Broker {
    /// Appends a Produce request's batches and waits for their replication. An `Err` fails the whole request, and then
    /// nothing was appended.
    pub async fn handle_produce_append(
        &self,
        params: &ProduceParams<'_>,
        entries: &[ProduceEntry<'_>],
        callbacks: &mut impl ProduceCallbacks,
    ) -> Result<(), KafkaError> {
        let mut appends = Vec::with_capacity(entries.len());
        for (position, entry) in entries.iter().enumerate() {
            appends.extend(precheck(params.version, position, entry, callbacks));
        }
        if params.version < FIRST_VERSION_WITH_ONE_BATCH {
            appends.iter().try_for_each(|append| replica::check_framing(append.records))?;
        }
        if let Some(transactional_id) = params.transactional_id {
            self.verify_transactional_appends(transactional_id, params.version, &mut appends).await?;
        }

        // Append to every partition before waiting for any, so that they replicate in parallel.
        let mut appended = Vec::with_capacity(appends.len());
        for append in &appends {
            let result = self.append_to_local_log(params, append).await;
            result.iter().flatten().for_each(|batch| callbacks.on_append(batch));
            match result {
                _ if append.is_error_reported => {}
                Ok(Some(batch)) => appended.push((append.position, batch)),
                Ok(None) => callbacks.on_empty(append.position),
                Err(error) => callbacks.on_error(append.position, error),
            }
        }
        for (position, batch) in appended {
            let replicated = match required_acks(params.acks) {
                Ok(Acks::All) => batch.partition.await_commit(batch.written.position, params.deadline).await,
                _ => Ok(()),
            };
            callbacks.on_complete(position, &batch, replicated);
        }
        Ok(())
    }

    /// Gets a verification guard for each transactional batch, with one call to the transaction coordinator.
    async fn verify_transactional_appends(
        &self,
        transactional_id: &str,
        version: i16,
        appends: &mut [PendingAppend<'_>],
    ) -> Result<(), KafkaError> {
        let mut producers = BTreeSet::new();
        let mut first_sequences = Vec::new();
        let mut guards = Vec::new();
        for append in appends {
            let Some(header) = BatchHeader::parse(append.records) else { continue };
            let Some(id) = header.transactional_producer_id() else { continue };
            producers.insert(ProducerIdAndEpoch { id, epoch: header.producer_epoch() });
            match self.replica_manager.find(append.topic, append.index) {
                Ok(partition) => {
                    first_sequences.push((partition, header.base_sequence()));
                    guards.push(&mut append.guard);
                }
                Err(error) => append.guard = Err(error),
            }
        }
        let Some(producer) = producers.pop_first() else { return Ok(()) };
        if !producers.is_empty() {
            let message = "Transactional records contained more than one producer ID";
            return Err(KafkaError::new(ErrorCode::InvalidProducerIdMapping, message));
        }
        let protocol = TransactionVersion::for_api_version(version, FIRST_VERSION_WITH_TRANSACTION_V2);
        let results = self
            .verify_partitions_in_transaction(
                TransactionalWriter { transactional_id, producer, version: protocol },
                &first_sequences,
            )
            .await;
        guards.into_iter().zip(results).for_each(|(guard, result)| *guard = result);
        Ok(())
    }

    /// Validates one batch and appends it to the leader's log. The checks are in Kafka's order. Returns `None` if there
    /// is nothing to append.
    async fn append_to_local_log<'a>(
        &self,
        params: &ProduceParams<'_>,
        append: &PendingAppend<'a>,
    ) -> Result<Option<ProducedBatch<'a>>, ProduceError> {
        let PendingAppend { topic, index, records, .. } = *append;
        let guard = append.guard.as_ref().map_err(|error| verification_error(*error, params.version))?;
        let acks = required_acks(params.acks)?;
        if controller::is_internal(&topic.name) && params.client_id != ADMIN_CLIENT_ID {
            return Err(ErrorCode::InvalidTopicException.into());
        }
        let partition = self.replica_manager.find(topic, index)?;
        if params.version < FIRST_VERSION_WITH_ONE_BATCH && !replica::has_complete_entry(records) {
            partition.lock().check_writable(acks)?;
            return Ok(None);
        }
        let validated = partition.validate_cooperatively(records.clone(), acks).await;
        match validated.and_then(|batch| Ok(partition.append(batch, acks, guard)?)) {
            Ok(written) => Ok(Some(ProducedBatch { topic, partition, records, written })),
            Err(rejection) => Err(append_error(&partition, rejection)),
        }
    }
}

/// Makes the checks that Kafka makes before it reads a batch's records, and reports a failure to `callbacks`.
///
/// For a partition that is listed more than once, Kafka appends the last record set that passes and reports the last
/// error, so both can happen.
fn precheck<'a>(
    version: i16,
    position: usize,
    entry: &ProduceEntry<'a>,
    callbacks: &mut impl ProduceCallbacks,
) -> Option<PendingAppend<'a>> {
    let index = entry.index;
    let check = |records: &Bytes| {
        let topic = entry.topic?;
        topic.partition(index).ok_or(ErrorCode::UnknownTopicOrPartition)?;
        if version >= FIRST_VERSION_WITH_ONE_BATCH {
            let name = TopicPartition::new(topic.name.clone(), index);
            replica::check_produce_version(records, &name, version).map_err(|error| error.code)?;
        }
        Ok::<_, ErrorCode>(topic)
    };
    let mut last_valid = None;
    let mut last_error = None;
    for &records in &entry.record_sets {
        match check(records) {
            Ok(topic) => last_valid = Some((topic, records)),
            Err(error) => last_error = Some(error),
        }
    }
    if let Some(error) = last_error {
        callbacks.on_error(position, error.into());
    }
    let (topic, records) = last_valid?;
    let guard = Ok(VerificationGuard::Unchecked);
    Some(PendingAppend { position, topic, index, records, guard, is_error_reported: last_error.is_some() })
}

fn required_acks(acks: i16) -> Result<Acks, ErrorCode> {
    match acks {
        -1 => Ok(Acks::All),
        0 | 1 => Ok(Acks::Leader),
        _ => Err(ErrorCode::InvalidRequiredAcks),
    }
}

/// Converts the transaction coordinator's error to one that producers of this version expect in a Produce response.
fn verification_error(error: ErrorCode, version: i16) -> KafkaError {
    let cause = match error {
        ErrorCode::TransactionAbortable if version < FIRST_VERSION_WITH_TRANSACTION_ABORTABLE => {
            return KafkaError::new(ErrorCode::InvalidTxnState, "Partition was not added to the transaction");
        }
        ErrorCode::ConcurrentTransactions if version < FIRST_VERSION_WITH_TRANSACTION_V2 => "CONCURRENT_TRANSACTIONS",
        ErrorCode::NetworkException => "NETWORK_EXCEPTION",
        ErrorCode::CoordinatorLoadInProgress => "COORDINATOR_LOAD_IN_PROGRESS",
        ErrorCode::CoordinatorNotAvailable => "COORDINATOR_NOT_AVAILABLE",
        ErrorCode::NotCoordinator => "NOT_COORDINATOR",
        _ => return error.into(),
    };
    let message =
        format!("Unable to verify the partition has been added to the transaction. Underlying error: {cause}");
    KafkaError::new(ErrorCode::NotEnoughReplicas, message)
}

/// Describes a failed validation or append as Kafka does: with a message only if there are record errors, and with the
/// log start offset unless the error is one that Kafka treats as expected.
fn append_error(partition: &Partition, rejection: RecordValidationError) -> ProduceError {
    let RecordValidationError { error, record_errors } = rejection;
    let is_expected = matches!(
        error.code,
        ErrorCode::UnknownTopicOrPartition
            | ErrorCode::NotLeaderOrFollower
            | ErrorCode::MessageTooLarge
            | ErrorCode::RecordListTooLarge
            | ErrorCode::CorruptMessage
            | ErrorCode::KafkaStorageError
    );
    let log_start_offset = (!is_expected).then(|| partition.lock().replica.log_start_offset());
    let error = if record_errors.is_empty() { error.code.into() } else { error };
    ProduceError { error, log_start_offset, record_errors }
}

impl From<KafkaError> for ProduceError {
    fn from(error: KafkaError) -> Self {
        Self { error, log_start_offset: None, record_errors: Vec::new() }
    }
}

impl From<ErrorCode> for ProduceError {
    fn from(code: ErrorCode) -> Self {
        KafkaError::from(code).into()
    }
}
