//! Producing records without a client.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use crate::broker::Broker;
use crate::cluster::error::ControlError;
use crate::cluster::lifecycle::BrokerLifecycle;
use crate::cluster::query::{self, ClusterQuery};
use crate::controller;
use crate::controller::MetadataStore;
use crate::fault::error_name;
use crate::replica_manager::{Acks, LogPosition, Partition, VerificationGuard};
use crate::services::Services;
use crate::wire::{ErrorCode, KafkaError, Offset};

/// A producer's default `request.timeout.ms`.
const REPLICATION_TIMEOUT: Duration = Duration::from_secs(30);

/// Writes records straight to the partition leaders.
pub(crate) struct RecordAdmin {
    lifecycle: Arc<BrokerLifecycle>,
    metadata: Arc<MetadataStore>,
    services: Arc<Services>,
    query: ClusterQuery,
}

impl RecordAdmin {
    pub(super) fn new(lifecycle: &Arc<BrokerLifecycle>, query: &ClusterQuery) -> Self {
        Self {
            lifecycle: lifecycle.clone(),
            metadata: lifecycle.metadata.clone(),
            services: lifecycle.services.clone(),
            query: query.clone(),
        }
    }

    /// Appends batches with `acks=all`, and returns the base offset of each. All are validated before any is appended.
    pub async fn produce(&self, topic: &str, batches: Vec<(i32, Bytes)>) -> Result<Vec<Offset>, ControlError> {
        if controller::is_internal(topic) {
            return Err(ControlError::Invalid(format!("topic: only the broker writes to {topic}")));
        }
        let mut checked = Vec::new();
        for (index, batch) in batches {
            let partition = self.query.require_leader_replica(topic, index).await?;
            let batch = partition
                .validate(batch, Acks::All)
                .map_err(|rejection| to_control_error(&partition, rejection.error))?;
            checked.push((partition, batch));
        }
        let mut written = Vec::new();
        for (partition, batch) in checked {
            // The broker cannot crash while its slot is locked, so this never appends to a log that a restart has
            // reopened.
            let index = partition.name.partition;
            let leader = query::leader_id(&self.metadata.image(), topic, index);
            let slot = self.lifecycle.lock_slot(leader.ok_or_else(|| ControlError::offline(topic, index))?).await?;
            let broker = slot.broker.clone().ok_or_else(|| ControlError::offline(topic, index))?;
            let current = broker.replica_manager.find_by_name(&broker.image(), topic, index).ok();
            let partition = current
                .filter(|current| Arc::ptr_eq(current, &partition))
                .ok_or_else(|| ControlError::offline(topic, index))?;
            written.push((
                partition
                    .append(batch, Acks::All, &VerificationGuard::Unchecked)
                    .map_err(|error| to_control_error(&partition, error))?,
                partition,
                broker,
            ));
        }
        let deadline = self.services.host.now().instant + REPLICATION_TIMEOUT;
        for (write, partition, broker) in &written {
            await_commit(broker, partition, write.position, deadline)
                .await
                .map_err(|code| to_control_error(partition, code.into()))?;
        }
        Ok(written.iter().map(|(write, ..)| write.appended.base_offset).collect())
    }
}

/// Waits for a commit from outside the broker's tasks. A broker that halts only cancels those, and wakes no other waiter.
pub(super) async fn await_commit(
    broker: &Broker,
    partition: &Partition,
    position: LogPosition,
    deadline: Instant,
) -> Result<(), ErrorCode> {
    let committed = broker.tasks.run_until_cancelled(partition.await_commit(position, deadline)).await;
    committed.unwrap_or(Err(ErrorCode::NotLeaderOrFollower))
}

fn to_control_error(partition: &Partition, error: KafkaError) -> ControlError {
    let detail = error.message.map(|message| format!(": {message}")).unwrap_or_default();
    let reason = format!("records: {} answered {}{detail}", partition.name, error_name(error.code));
    if error.code.is_retriable() && error.code != ErrorCode::CorruptMessage {
        ControlError::Unavailable(reason)
    } else {
        ControlError::Invalid(reason)
    }
}
