//! Transaction verification (KIP-890), like Kafka's `AddPartitionsToTxnManager`.
//!
//! Before a producer's first write to a partition in a transaction, the leader asks the coordinator whether the
//! partition is part of that transaction. Otherwise no marker might ever follow the write, and `read_committed`
//! consumers would hang. `replica_manager::verification_guard` handles a transaction that ends while the leader asks.

use std::sync::Arc;
use std::time::Duration;

use super::PartitionResults;
use crate::broker::Broker;
use crate::config::{BrokerKey, broker_keys};
use crate::controller::TRANSACTIONS_TOPIC;
use crate::coordinator::partition_for;
use crate::replica_manager::{Partition, VerificationGuard};
use crate::wire::{ErrorCode, ProducerIdAndEpoch, TopicPartition, TransactionVersion};

const BACKOFF: BrokerKey<Duration> = broker_keys::ADD_PARTITIONS_TO_TXN_RETRY_BACKOFF_MS;
const MAX_BACKOFF: BrokerKey<Duration> = broker_keys::ADD_PARTITIONS_TO_TXN_RETRY_BACKOFF_MAX_MS;

/// A transactional producer, as its Produce or TxnOffsetCommit request identifies it.
#[derive(Clone, Copy)]
pub(crate) struct TransactionalWriter<'a> {
    pub transactional_id: &'a str,
    pub producer: ProducerIdAndEpoch,
    pub version: TransactionVersion,
}

/// A leader's request to a coordinator. Under transaction version 2 it adds the partitions, and under version 1 it only
/// verifies them.
pub(crate) struct AddPartitionsToTxn {
    pub transactional_id: Arc<str>,
    pub producer: ProducerIdAndEpoch,
    pub version: TransactionVersion,
    pub partitions: Vec<TopicPartition>,
}

impl Broker {
    /// Verifies a transactional write, and returns a guard for each partition. `writes` pairs each partition with the
    /// first sequence number of its batch.
    pub async fn verify_partitions_in_transaction(
        &self,
        TransactionalWriter { transactional_id, producer, version }: TransactionalWriter<'_>,
        writes: &[(Arc<Partition>, i32)],
    ) -> Vec<Result<VerificationGuard, ErrorCode>> {
        let verifies = self.config().get(broker_keys::TRANSACTION_PARTITION_VERIFICATION_ENABLE);
        if !verifies && version == TransactionVersion::V1 {
            return vec![Ok(VerificationGuard::Unchecked); writes.len()];
        }
        let begin =
            |(partition, sequence): &(Arc<Partition>, i32)| partition.start_verification(producer, *sequence, version);
        let mut guards: Vec<_> = writes.iter().map(begin).collect();
        let is_new = |guard: &Result<VerificationGuard, _>| matches!(guard, Ok(VerificationGuard::UntilNextBatch(_)));
        let new = writes.iter().zip(&guards).filter(|(_, guard)| is_new(guard));
        let partitions: Vec<_> = new.map(|((partition, _), _)| partition.name.clone()).collect();
        if !partitions.is_empty() {
            let count = partitions.len();
            let transactional_id = transactional_id.into();
            let response =
                self.send_to_coordinator(AddPartitionsToTxn { transactional_id, producer, version, partitions }).await;
            let outcomes = response.unwrap_or_else(|error| vec![Err(error); count]);
            for (guard, outcome) in guards.iter_mut().filter(|guard| is_new(guard)).zip(outcomes) {
                *guard = outcome.and(guard.clone());
            }
        }
        guards
            .into_iter()
            .map(|guard| if verifies { guard } else { guard.and(Ok(VerificationGuard::Unchecked)) })
            .collect()
    }

    /// The coordinator's side of the request. Under transaction version 2, it retries for a short time while the
    /// previous transaction completes.
    async fn add_or_verify_partitions(&self, request: AddPartitionsToTxn) -> PartitionResults {
        let AddPartitionsToTxn { transactional_id: id, producer, version, partitions } = request;
        if version == TransactionVersion::V1 {
            return self.verify_transaction(&id, producer, &partitions).await;
        }
        let started = self.host.now().instant;
        loop {
            let added = self.add_partitions_to_transaction(&id, producer, &partitions, version).await;
            let is_late = || self.host.now().instant >= started + self.config().get(MAX_BACKOFF);
            if added != Err(ErrorCode::ConcurrentTransactions) || is_late() {
                return added.map(|()| vec![Ok(()); partitions.len()]);
            }
            tokio::time::sleep(self.config().get(BACKOFF)).await;
        }
    }

    async fn send_to_coordinator(&self, request: AddPartitionsToTxn) -> PartitionResults {
        let coordinator = {
            let image = self.image();
            let topic = image.topic(TRANSACTIONS_TOPIC).ok_or(ErrorCode::CoordinatorNotAvailable)?;
            let index = partition_for(&request.transactional_id, topic.partitions.len());
            self.leader_of(&image, TRANSACTIONS_TOPIC, index).or(Err(ErrorCode::CoordinatorNotAvailable))?
        };
        match coordinator.call(|broker| async move { broker.add_or_verify_partitions(request).await }).await {
            // Produce reports a fenced producer as INVALID_PRODUCER_EPOCH, which clients of all versions expect.
            Ok(Err(ErrorCode::ProducerFenced)) => Err(ErrorCode::InvalidProducerEpoch),
            Ok(outcomes) => outcomes,
            Err(_) => Err(ErrorCode::NetworkException),
        }
    }
}
