//! Commits a group's offsets within a transaction (TxnOffsetCommit). The group's partition of `__consumer_offsets` is
//! verified like any other.

use super::{PartitionResults, TransactionalWriter};
use crate::broker::Broker;
use crate::config::broker_keys;
use crate::controller::OFFSETS_TOPIC;
use crate::coordinator::group::OffsetCommitParams;
use crate::coordinator::{coordinator_error, partition_for};
use crate::wire::{ErrorCode, TopicPartition};

/// The batches that a coordinator writes have no sequence number.
const NO_SEQUENCE: i32 = -1;

impl Broker {
    /// Returns the partition of `__consumer_offsets` that holds a group, even if that topic does not exist yet.
    pub fn offsets_partition(&self, group_id: &str) -> TopicPartition {
        let count = self.image().topic(OFFSETS_TOPIC).map(|topic| topic.partitions.len());
        let count = count.unwrap_or_else(|| self.config().get(broker_keys::OFFSETS_TOPIC_NUM_PARTITIONS));
        TopicPartition::new(OFFSETS_TOPIC, partition_for(group_id, count))
    }

    pub async fn commit_in_transaction(
        &self,
        writer: TransactionalWriter<'_>,
        group_id: &str,
        commit: OffsetCommitParams<'_>,
    ) -> PartitionResults {
        if self.group_coordinator_config.is_old_coordinator() {
            self.group_coordinator
                .write(group_id, |groups, context| groups.ensure_group_exists(context, group_id))
                .await??;
        }
        let index = self.offsets_partition(group_id).partition;
        let partition =
            self.replica_manager.find_by_name(&self.image(), OFFSETS_TOPIC, index).map_err(coordinator_error)?;
        let guard = self.verify_partitions_in_transaction(writer, &[(partition.clone(), NO_SEQUENCE)]).await.remove(0);
        let guard = guard.map_err(|error| match error {
            // Clients retry on this error without looking for another coordinator.
            ErrorCode::NetworkException => ErrorCode::CoordinatorLoadInProgress,
            other => coordinator_error(other),
        })?;
        if !writer.producer.is_valid() {
            return Err(ErrorCode::UnknownServerError);
        }
        // A marker for this partition needs the shard's lock, so none can be written between the check and the append.
        let committed = self.group_coordinator.write(group_id, |groups, context| {
            guard.check(&partition.lock(), writer.producer)?;
            groups.commit_offsets(context, group_id, commit)
        });
        committed.await.map_err(|code| self.offset_commit_error(code))?
    }

    /// Translates the error with which the write of a commit failed. The old coordinator has its own for a batch that is too
    /// large.
    pub fn offset_commit_error(&self, code: ErrorCode) -> ErrorCode {
        let is_too_large = code == ErrorCode::UnknownServerError;
        if is_too_large && self.group_coordinator_config.is_old_coordinator() {
            ErrorCode::InvalidCommitOffsetSize
        } else {
            code
        }
    }
}
