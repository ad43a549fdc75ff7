//! OffsetCommit, OffsetFetch, OffsetDelete and offset expiration, like Kafka's `OffsetMetadataManager`.
//!
//! The rules here depend on the group's membership. `offsets` stores the offsets themselves.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::membership::Membership;
use super::offsets::{GroupOffsets, OffsetAndMetadata, OffsetCommitParams, OffsetCommitValue};
use super::records::check_string_lengths;
use super::{Group, GroupContext, GroupCoordinatorShard, GroupEventKind, OperationContext};
use crate::wire::{ErrorCode, TopicPartition};

impl GroupCoordinatorShard {
    /// Handles OffsetCommit and TxnOffsetCommit. Returns a result for each partition, or one error for the whole
    /// request.
    pub fn commit_offsets(
        &mut self,
        context: &mut OperationContext<'_>,
        group_id: &str,
        commit: OffsetCommitParams<'_>,
    ) -> Result<Vec<Result<(), ErrorCode>>, ErrorCode> {
        check_string_lengths([group_id])?;
        let existing = self.groups.get(group_id).map_or(GroupOffsets::NONE, |group| &group.offsets);
        let added = commit.offsets.iter().filter(|(partition, _)| !existing.contains(partition)).count();
        let growth = existing.growth(&commit);
        self.check_count_limits(group_id, 0, added)
            .and_then(|()| self.check_memory_growth(group_id, growth))
            .map_err(|error| error.code)?;
        self.with_group(context, group_id, |group, context| {
            group.membership.validate_offset_commit(context, &commit)?;
            context.operation.result.transaction = commit.transaction;
            let now_ms = context.operation.now.wall_ms;
            let expire_ms = commit.retention_ms.map(|retention_ms| now_ms.wrapping_add(retention_ms));
            let outcomes = commit.offsets.into_iter().map(|(partition, offset_and_metadata)| {
                validate_offset(context, &partition, &offset_and_metadata)?;
                let commit_ms = commit.commit_times_ms.get(&partition).copied().unwrap_or(now_ms);
                group.offsets.write(
                    context,
                    partition,
                    Some(OffsetCommitValue { offset_and_metadata, commit_ms, expire_ms }),
                );
                Ok(())
            });
            Ok(outcomes.collect())
        })
    }

    /// Handles OffsetFetch: validates the member and returns the group's offsets. An unknown group has no offsets, and
    /// is not an error.
    pub fn fetch_offsets(
        &self,
        group_id: &str,
        member_id: Option<&str>,
        member_epoch: i32,
    ) -> Result<&GroupOffsets, ErrorCode> {
        match self.membership(group_id) {
            Membership::Absent | Membership::Classic(_) | Membership::Share(_) => {}
            Membership::Consumer(group) => group.validate_offset_fetch(member_id, member_epoch)?,
            Membership::Streams(group) => group.validate_offset_fetch(member_id, member_epoch)?,
        }
        Ok(self.groups.get(group_id).map_or(GroupOffsets::NONE, |group| &group.offsets))
    }

    /// Handles OffsetDelete. Returns a result for each partition, or one error for the whole request.
    pub fn delete_offsets(
        &mut self,
        context: &mut OperationContext<'_>,
        group_id: &str,
        partitions: &[TopicPartition],
    ) -> Result<Vec<Result<(), ErrorCode>>, ErrorCode> {
        self.with_group(context, group_id, |group, context| {
            match &group.membership {
                Membership::Absent | Membership::Share(_) => return Err(ErrorCode::GroupIdNotFound),
                Membership::Classic(group) if !group.is_empty() && !group.uses_consumer_protocol_type() => {
                    return Err(ErrorCode::NonEmptyGroup);
                }
                Membership::Classic(_) | Membership::Consumer(_) | Membership::Streams(_) => {}
            }
            let in_use = group.membership.topics_in_use(partitions.iter());
            let outcomes = partitions.iter().map(|partition| {
                if in_use.contains(&partition.topic) {
                    return Err(ErrorCode::GroupSubscribedToTopic);
                }
                group.offsets.delete(context, partition);
                Ok(())
            });
            let outcomes: Vec<_> = outcomes.collect();
            if context.config.is_old_coordinator() && outcomes.contains(&Ok(())) {
                group.delete_if_unused(context);
            }
            Ok(outcomes)
        })
    }

    /// Creates a simple group unless the group exists, as the old coordinator does first for any TxnOffsetCommit.
    pub fn ensure_group_exists(&mut self, context: &mut OperationContext<'_>, group_id: &str) -> Result<(), ErrorCode> {
        check_string_lengths([group_id])?;
        self.check_count_limits(group_id, 0, 0).map_err(|error| error.code)?;
        self.with_group(context, group_id, |group, _| group.membership.ensure_exists());
        Ok(())
    }
}

impl Group {
    /// Deletes expired offsets, and then the group itself if it has neither members nor offsets.
    pub(super) fn delete_expired_offsets(&mut self, context: &mut GroupContext<'_, '_>) {
        let in_use = self.membership.topics_in_use(self.offsets.partitions());
        let expired = self.offsets.without_pending().filter(|(partition, committed)| {
            !in_use.contains(&partition.topic) && self.membership.has_expired(context, committed)
        });
        let expired: Vec<_> = expired.map(|(partition, _)| partition.clone()).collect();
        expired.iter().for_each(|partition| self.offsets.delete(context, partition));
        if !expired.is_empty() {
            context.emit_event(GroupEventKind::OffsetsExpired { count: expired.len() });
        }
        self.delete_if_unused(context);
    }

    /// Deletes the group if it has neither members nor offsets. As in Kafka, a share group stays until a client deletes it.
    pub(super) fn delete_if_unused(&mut self, context: &mut GroupContext<'_, '_>) {
        if self.offsets.is_empty() && self.membership.is_empty() && self.membership.as_share().is_none() {
            self.membership.delete(context);
            context.emit_event(GroupEventKind::Expired);
        }
    }
}

impl Membership {
    fn validate_offset_commit(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        commit: &OffsetCommitParams<'_>,
    ) -> Result<(), ErrorCode> {
        match self {
            Self::Classic(group) => group.validate_offset_commit(context, commit),
            Self::Consumer(group) => group.validate_offset_commit(context, commit),
            Self::Share(_) => Err(ErrorCode::GroupIdNotFound),
            Self::Streams(group) => group.validate_offset_commit(context, commit),
            Self::Absent if commit.generation < 0 => {
                self.ensure_exists();
                Ok(())
            }
            Self::Absent if commit.supports_member_epoch && !context.config.is_old_coordinator() => {
                Err(ErrorCode::GroupIdNotFound)
            }
            Self::Absent => Err(ErrorCode::IllegalGeneration),
        }
    }

    /// Returns topics that the group subscribes to, among them all such topics of `partitions`.
    fn topics_in_use<'a>(&self, partitions: impl Iterator<Item = &'a TopicPartition>) -> BTreeSet<Arc<str>> {
        let topics = partitions.map(|partition| &partition.topic);
        match self {
            Self::Absent | Self::Share(_) => BTreeSet::new(),
            Self::Classic(group) => topics.filter(|topic| group.is_subscribed_to_topic(topic)).cloned().collect(),
            Self::Consumer(group) => {
                let subscribed = group.subscribed_topics();
                topics.filter(|topic| subscribed.contains(&***topic)).cloned().collect()
            }
            Self::Streams(group) => group.subscribed_topics().cloned().collect(),
        }
    }

    /// Whether an offset has outlived `offsets.retention.minutes`, or the retention time that its commit asked for.
    fn has_expired(&self, context: &GroupContext<'_, '_>, committed: &OffsetCommitValue) -> bool {
        let start_ms = match self {
            Self::Classic(group) => group.retention_start_ms(committed.commit_ms),
            Self::Absent | Self::Consumer(_) | Self::Share(_) | Self::Streams(_) => Some(committed.commit_ms),
        };
        let retention_ms = context.config.offsets_retention_minutes * 60_000;
        start_ms.is_some_and(|start_ms| {
            context.operation.now.wall_ms >= committed.expire_ms.unwrap_or(start_ms.saturating_add(retention_ms))
        })
    }
}

fn validate_offset(
    context: &GroupContext<'_, '_>,
    partition: &TopicPartition,
    offset_and_metadata: &OffsetAndMetadata,
) -> Result<(), ErrorCode> {
    // The topic may have been deleted since the handler checked it. Nothing would then remove this offset.
    if context.operation.metadata.topic(&partition.topic).is_none() {
        return Err(ErrorCode::UnknownTopicOrPartition);
    }
    if !offset_and_metadata.has_valid_metadata(context.config) {
        return Err(ErrorCode::OffsetMetadataTooLarge);
    }
    check_string_lengths([&*offset_and_metadata.metadata])
}
