//! The requests about share groups. Each is checked against the group's type and the cluster's limits here, and then
//! passed to the `share` module.

use std::collections::BTreeSet;

use super::membership::Membership;
use super::memory_limit::group_is_full;
use super::share::{Growth, ShareGroup, StartOffsets, StateChange};
use super::{
    Assignment, GroupContext, GroupCoordinatorShard, GroupType, OperationContext, ShareGroupDescription,
    ShareHeartbeatParams, ShareHeartbeatResult, records,
};
use crate::coordinator::shard::MetadataView;
use crate::wire::{ErrorCode, KafkaError, Offset, TopicId};

impl GroupCoordinatorShard {
    /// Handles a ShareGroupHeartbeat that has passed [`ShareHeartbeatParams::validate`].
    pub fn share_group_heartbeat(
        &mut self,
        context: &mut OperationContext<'_>,
        group_id: &str,
        heartbeat: ShareHeartbeatParams<'_>,
    ) -> Result<ShareHeartbeatResult, KafkaError> {
        let is_absent = self.membership(group_id).is_absent();
        if is_absent && !heartbeat.is_joining() && !heartbeat.is_leaving() {
            return Err(KafkaError::new(ErrorCode::GroupIdNotFound, format!("Share group {group_id} not found.")));
        }
        if !(is_absent && heartbeat.is_joining()) {
            self.share_group(group_id)?;
        }
        let growth = Growth::from_heartbeat(self.membership(group_id).as_share(), &heartbeat, context.metadata);
        self.check_share_limits(group_id, growth)?;
        self.with_share_group(context, group_id, is_absent, |group, context| group.heartbeat(context, heartbeat))?
    }

    /// Handles ShareGroupDescribe for one group.
    pub fn describe_share_group(
        &self,
        metadata_view: &dyn MetadataView,
        group_id: &str,
    ) -> Result<ShareGroupDescription, KafkaError> {
        Ok(self.share_group(group_id)?.describe(metadata_view))
    }

    /// Returns the partitions that a share group has state for. Any other group has none.
    pub fn initialized_share_partitions(&self, group_id: &str) -> &Assignment {
        self.membership(group_id).as_share().map_or(Assignment::EMPTY, ShareGroup::initialized_partitions)
    }

    /// Starts AlterShareGroupOffsets, for a group without members. Returns None if there is nothing to do.
    pub fn begin_alter_share_group_offsets(
        &mut self,
        context: &mut OperationContext<'_>,
        group_id: &str,
        mut start_offsets: StartOffsets,
    ) -> Result<Option<StateChange<Offset>>, KafkaError> {
        let creates = self.membership(group_id).is_absent();
        if !creates {
            self.check_share_group_is_empty(group_id)?;
        }
        // A topic may have been deleted since the handler found it. The new group would then have no record.
        start_offsets.retain(|(topic, _), _| context.metadata.topic_by_id(*topic).is_some());
        if start_offsets.is_empty() {
            return Ok(None);
        }
        records::check_string_lengths([group_id])?;
        let growth = Growth::from_partitions(self.membership(group_id).as_share(), start_offsets.keys().copied());
        self.check_share_limits(group_id, growth)?;
        let begin = |group: &mut ShareGroup, context: &mut GroupContext<'_, '_>| {
            Some(group.begin_initialization(context, start_offsets))
        };
        self.with_share_group(context, group_id, creates, begin)
    }

    /// Starts to give an existing group the state that a snapshot had, whether or not it has members.
    pub fn begin_restoring_share_state(
        &mut self,
        context: &mut OperationContext<'_>,
        group_id: &str,
        start_offsets: StartOffsets,
    ) -> Result<StateChange<Offset>, KafkaError> {
        self.with_share_group(context, group_id, false, |group, context| {
            group.begin_initialization(context, start_offsets)
        })
    }

    /// Starts DeleteShareGroupOffsets, for a group without members. The change leaves out those of `topics` that the
    /// group has no state for.
    pub fn begin_delete_share_group_offsets(
        &mut self,
        context: &mut OperationContext<'_>,
        group_id: &str,
        topics: &BTreeSet<TopicId>,
    ) -> Result<StateChange, KafkaError> {
        self.check_share_group_is_empty(group_id)?;
        self.with_share_group(context, group_id, false, |group, context| {
            group.begin_deletion(context, |topic| topics.contains(topic))
        })
    }

    /// Starts to delete all the state of an empty share group, which must precede [`Self::delete_group`]. Returns None
    /// for any other group.
    pub fn begin_delete_share_group(
        &mut self,
        context: &mut OperationContext<'_>,
        group_id: &str,
    ) -> Option<StateChange> {
        self.check_share_group_is_empty(group_id).ok()?;
        self.with_share_group(context, group_id, false, |group, context| group.begin_deletion(context, |_| true)).ok()
    }

    /// Records that the share coordinator has stored the state of these partitions. The group may be gone by now.
    pub fn complete_share_initialization(
        &mut self,
        context: &mut OperationContext<'_>,
        group_id: &str,
        partitions: &[(TopicId, i32)],
    ) {
        drop(self.with_share_group(context, group_id, false, |group, context| {
            group.complete_initialization(context, partitions)
        }));
    }

    /// Records that the share coordinator has deleted the state of these topics. The group may be gone by now.
    pub fn complete_share_deletion(
        &mut self,
        context: &mut OperationContext<'_>,
        group_id: &str,
        topics: &BTreeSet<TopicId>,
    ) {
        drop(
            self.with_share_group(context, group_id, false, |group, context| group.complete_deletion(context, topics)),
        );
    }

    /// The share coordinator counts each share partition as a committed offset.
    fn check_share_limits(&self, group_id: &str, growth: Growth) -> Result<(), KafkaError> {
        self.check_count_limits(group_id, growth.members, growth.partitions)?;
        self.check_memory_growth(group_id, growth.bytes).map_err(group_is_full)
    }

    fn share_group(&self, group_id: &str) -> Result<&ShareGroup, KafkaError> {
        let membership = self.membership(group_id);
        membership.as_share().ok_or_else(|| membership.group_not_found(GroupType::Share, group_id))
    }

    fn check_share_group_is_empty(&self, group_id: &str) -> Result<(), KafkaError> {
        let is_empty = self.share_group(group_id)?.is_empty();
        is_empty.then_some(()).ok_or_else(|| KafkaError::with_default_message(ErrorCode::NonEmptyGroup))
    }

    /// Runs `action` on a share group. With `creates` the group must be absent, and `action` must write a record.
    fn with_share_group<T>(
        &mut self,
        context: &mut OperationContext<'_>,
        group_id: &str,
        creates: bool,
        action: impl FnOnce(&mut ShareGroup, &mut GroupContext<'_, '_>) -> T,
    ) -> Result<T, KafkaError> {
        if creates {
            self.hidden_groups.delete(context, group_id);
        }
        self.with_group(context, group_id, |group, context| {
            if creates {
                group.membership = Membership::Share(ShareGroup::new(context.config.kafka_version));
            }
            let Membership::Share(share_group) = &mut group.membership else {
                return Err(group.membership.group_not_found(GroupType::Share, group_id));
            };
            let result = action(share_group, context);
            if !context.operation.result.records.is_empty() {
                group.update_membership_bytes();
            }
            Ok(result)
        })
    }
}
