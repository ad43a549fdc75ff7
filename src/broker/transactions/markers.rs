//! Writes the commit or abort markers of a transaction to its partitions, like Kafka's
//! `TransactionMarkerChannelManager`.
//!
//! Under transaction version 1, a late marker would end the producer's next transaction. Three rules prevent that. A
//! broker makes one attempt at a time for each transactional id. An attempt waits for the result of every marker that
//! it sent. And partitions fence a previous coordinator by its epoch.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::PendingCall;
use crate::broker::Broker;
use crate::controller::OFFSETS_TOPIC;
use crate::coordinator::transaction::PendingMarkers;
use crate::replica::{Replica, ValidatedBatch};
use crate::replica_manager::{Acks, LogPosition, Partition};
use crate::wire::{ErrorCode, ProducerIdAndEpoch, TopicPartition, batch};

/// How long the EndTxn response waits for the markers to be replicated. Kafka does not wait, and makes the producer's
/// next request back off instead, which takes far longer than markers take here.
const MARKER_WAIT_TIMEOUT: Duration = Duration::from_millis(200);
/// How long a control operation waits for the markers of the transactions that were decided before it.
const COMPLETION_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug)]
pub(crate) struct TxnMarker {
    pub producer: ProducerIdAndEpoch,
    pub commit: bool,
    pub coordinator_epoch: i32,
    /// As WriteTxnMarkers gives it. From 2, a marker may not end a transaction of its own producer epoch, since it is
    /// then a late copy of the previous transaction's. The coordinator's markers are never late, and have 0.
    pub transaction_version: i8,
}

/// The running attempts to write markers, by transactional id. Each token is cancelled when its attempt ends.
pub(super) type MarkerAttempts = Mutex<BTreeMap<Arc<str>, CancellationToken>>;

impl Broker {
    /// Appends a marker to a partition that this broker leads. The returned future waits until the marker is
    /// replicated.
    pub fn write_marker(
        &self,
        name: &TopicPartition,
        marker: TxnMarker,
    ) -> impl Future<Output = Result<(), ErrorCode>> + use<> {
        let appended = self.append_marker(name, marker);
        let deadline = self.host.now().instant + self.transactions.request_timeout;
        async move {
            let (partition, commit) = appended?;
            partition.await_commit(commit, deadline).await
        }
    }

    pub(super) async fn await_markers_briefly(self: &Arc<Self>, id: &str) {
        let _ended_in_time =
            tokio::time::timeout(MARKER_WAIT_TIMEOUT, self.start_writing_markers(id).cancelled()).await;
    }

    /// Writes the markers of every transaction that this coordinator has decided, however long they are to be delayed.
    /// A partition that cannot take its marker holds this up only briefly.
    pub async fn complete_prepared_transactions(self: &Arc<Self>) {
        let mut ids = Vec::new();
        self.transactions.runtime.inspect_all(|coordinator| ids.extend(coordinator.prepared_ids().cloned()));
        let attempts = Vec::from_iter(ids.iter().map(|id| self.start_writing_markers(id)));
        let all_ended = async {
            for attempt in attempts {
                attempt.cancelled().await;
            }
        };
        let _ended_in_time = tokio::time::timeout(COMPLETION_TIMEOUT, all_ended).await;
    }

    /// Starts an attempt to write the markers, unless one is running. The coordinator requests further attempts until
    /// the transaction is complete.
    pub(super) fn start_writing_markers(self: &Arc<Self>, id: &str) -> CancellationToken {
        let mut attempts = self.transactions.marker_attempts.lock();
        if let Some(ended) = attempts.get(id) {
            return ended.clone();
        }
        let id = Arc::<str>::from(id);
        let ended = CancellationToken::new();
        attempts.insert(id.clone(), ended.clone());
        drop(attempts);
        let cancel_on_drop = ended.clone().drop_guard();
        self.spawn(|broker| async move {
            if let Err(error) = broker.send_markers(&id).await {
                tracing::debug!("cannot complete the transaction of {id:?} here: {error}");
            }
            broker.transactions.marker_attempts.lock().remove(&id);
            drop(cancel_on_drop);
        });
        ended
    }

    async fn send_markers(&self, id: &str) -> Result<(), ErrorCode> {
        let coordinator = &self.transactions.runtime;
        // The epoch is read first, so that it is never newer than the decision.
        let coordinator_epoch = coordinator.coordinator_epoch(id)?.0;
        let Some(mut decision) = coordinator.write(id, |coordinator, _| coordinator.pending_markers(id)).await? else {
            return Ok(());
        };
        let PendingMarkers { producer, commit, .. } = decision;
        let marker = TxnMarker { producer, commit, coordinator_epoch, transaction_version: 0 };
        for (name, sent) in self.send_to_each(std::mem::take(&mut decision.partitions), marker) {
            let outcome = match sent {
                Ok(call) => call.await.unwrap_or(Err(ErrorCode::NetworkException)),
                // The partition's topic was deleted, so it needs no marker.
                Err(ErrorCode::UnknownTopicOrPartition) => Ok(()),
                Err(error) => Err(error),
            };
            match outcome {
                // A partition that has seen a later producer epoch will never accept the marker, so it counts as done.
                Ok(()) | Err(ErrorCode::InvalidProducerEpoch) => decision.partitions.push(name),
                Err(error) => tracing::debug!("{name} has no marker yet for the transaction of {id:?}: {error}"),
            }
        }
        coordinator.write(id, |coordinator, context| coordinator.on_markers_written(context, id, &decision)).await
    }

    fn send_to_each(&self, partitions: Vec<TopicPartition>, marker: TxnMarker) -> Vec<(TopicPartition, SentMarker)> {
        let image = self.image();
        let send = |name: TopicPartition| {
            let leader = self.leader_of(&image, &name.topic, name.partition);
            (
                name.clone(),
                leader.map(|leader| leader.call(|broker| async move { broker.write_marker(&name, marker).await })),
            )
        };
        partitions.into_iter().map(send).collect()
    }

    fn append_marker(
        &self,
        name: &TopicPartition,
        marker: TxnMarker,
    ) -> Result<(Arc<Partition>, LogPosition), ErrorCode> {
        let found = self.replica_manager.find_by_name(&self.image(), &name.topic, name.partition);
        let partition = found.or(Err(ErrorCode::UnknownTopicOrPartition))?;
        let TxnMarker { producer, commit, coordinator_epoch, .. } = marker;
        let control =
            batch::build_marker(producer.id, producer.epoch, commit, coordinator_epoch, self.host.now().wall_ms);
        let control =
            ValidatedBatch::from_coordinator(control).with_timestamp_type_of(partition.lock().replica.config());
        let append = || {
            partition
                .append_with(Acks::All, |state| marker.check_transaction_version(&state.replica).map(|()| control))
                .map(|written| written.position)
                .map_err(|error| error.code)
        };
        let commit = if &*name.topic == OFFSETS_TOPIC {
            let ended = self.group_coordinator.end_transaction(partition.clone(), producer.id, commit, append);
            ended.unwrap_or(Err(ErrorCode::NotLeaderOrFollower))
        } else {
            append()
        }?;
        Ok((partition, commit))
    }
}

impl TxnMarker {
    fn check_transaction_version(&self, replica: &Replica) -> Result<(), ErrorCode> {
        let ProducerIdAndEpoch { id, epoch } = self.producer;
        match self.transaction_version {
            -1 => Err(ErrorCode::UnknownServerError),
            // The highest epoch cannot be raised.
            2.. if replica.has_ongoing_transaction(id, epoch) && epoch.0 < i16::MAX => {
                Err(ErrorCode::InvalidProducerEpoch)
            }
            _ => Ok(()),
        }
    }
}

type SentMarker = Result<PendingCall<Result<(), ErrorCode>>, ErrorCode>;
