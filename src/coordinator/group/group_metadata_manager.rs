//! The requests about groups and their members, like Kafka's `GroupMetadataManager`.
//!
//! Each request is checked against the cluster's limits here, and then passed to the module of the
//! group's type. This file also decides when a request creates a group or changes its type.

use std::sync::Arc;

use super::classic::ClassicGroup;
use super::membership::Membership;
use super::memory_limit::group_is_full;
use super::streams::{StreamsGroup, StreamsHeartbeatParams, StreamsHeartbeatResult};
use super::{
    ClassicGroupDescription, ClassicGroupReply, ConsumerGroupDescription, ConsumerHeartbeatParams,
    ConsumerHeartbeatResult, GroupContext, GroupCoordinatorShard, GroupEventKind, GroupState, GroupType,
    JoinGroupError, JoinGroupParams, LeaveReason, MemberIdentity, OperationContext, SyncGroupParams, embedded_protocol,
};
use crate::coordinator::shard::{DeferredReplyId, MetadataView};
use crate::wire::{ErrorCode, KafkaError};

/// One group in a ListGroups response.
#[derive(Debug, PartialEq)]
pub(crate) struct GroupListing {
    pub group_id: Arc<str>,
    pub protocol_type: Arc<str>,
    pub state: GroupState,
    pub group_type: GroupType,
}

impl GroupCoordinatorShard {
    /// Handles a JoinGroup that has passed [`JoinGroupParams::validate`]. The reply may come in a later operation.
    pub fn classic_group_join(
        &mut self,
        context: &mut OperationContext<'_>,
        group_id: &str,
        join: JoinGroupParams<'_>,
        reply_id: DeferredReplyId,
    ) {
        let is_new_member = join.member.member_id.is_empty();
        let within_limits = if is_new_member { self.check_count_limits(group_id, 1, 0) } else { Ok(()) };
        if let Err(error) = within_limits.and_then(|()| self.check_memory_for_join(group_id, &join)) {
            return context.reply(reply_id, ClassicGroupReply::Join(Err(error.code.into())));
        }
        self.with_group(context, group_id, |group, context| {
            if let Err(error) = group.membership.classic_group_join(context, join, reply_id) {
                context.operation.reply(reply_id, ClassicGroupReply::Join(Err(error)));
            }
            group.update_membership_bytes();
        });
        if !self.membership(group_id).is_empty() {
            self.hidden_groups.delete(context, group_id);
        }
    }

    /// Handles SyncGroup. The reply may come in a later operation.
    pub fn classic_group_sync(
        &mut self,
        context: &mut OperationContext<'_>,
        group_id: &str,
        sync: SyncGroupParams<'_>,
        reply_id: DeferredReplyId,
    ) {
        if let Err(error) = self.check_memory_for_sync(group_id, &sync) {
            return context.reply(reply_id, ClassicGroupReply::Sync(Err(error.code)));
        }
        let has_assignments = !sync.assignments.is_empty();
        self.with_group(context, group_id, |group, context| {
            let accepted = match &mut group.membership {
                Membership::Absent | Membership::Share(_) | Membership::Streams(_) => Err(ErrorCode::UnknownMemberId),
                Membership::Classic(group) => group.sync(context, sync, reply_id),
                Membership::Consumer(group) => group.classic_sync(context, sync, reply_id),
            };
            if let Err(code) = accepted {
                context.operation.reply(reply_id, ClassicGroupReply::Sync(Err(code)));
            } else if has_assignments {
                group.update_membership_bytes();
            }
        });
    }

    /// Handles the classic protocol's Heartbeat.
    pub fn classic_group_heartbeat(
        &mut self,
        context: &mut OperationContext<'_>,
        group_id: &str,
        member: MemberIdentity<'_>,
        generation: i32,
    ) -> Result<(), ErrorCode> {
        self.with_group(context, group_id, |group, context| match &mut group.membership {
            Membership::Absent | Membership::Share(_) | Membership::Streams(_) => Err(ErrorCode::UnknownMemberId),
            Membership::Classic(group) => group.heartbeat(context, member, generation),
            Membership::Consumer(group) => group.classic_heartbeat(context, member, generation),
        })
    }

    /// Handles LeaveGroup. Returns a result for each member.
    pub fn classic_group_leave(
        &mut self,
        context: &mut OperationContext<'_>,
        group_id: &str,
        members: &[MemberIdentity<'_>],
    ) -> Vec<Result<(), ErrorCode>> {
        self.with_group(context, group_id, |group, context| match &mut group.membership {
            Membership::Absent | Membership::Share(_) | Membership::Streams(_) => {
                vec![Err(ErrorCode::UnknownMemberId); members.len()]
            }
            Membership::Classic(group) => group.leave(context, members),
            Membership::Consumer(consumer) => {
                let found: Vec<_> = members.iter().map(|member| consumer.find_leaving_member(*member)).collect();
                let member_ids = found.iter().flatten().cloned().collect();
                group.membership.remove_consumer_members(context, member_ids, LeaveReason::Left);
                found.into_iter().map(|member| member.map(drop)).collect()
            }
        })
    }

    /// Handles a ConsumerGroupHeartbeat that has passed [`ConsumerHeartbeatParams::validate`].
    pub fn consumer_group_heartbeat(
        &mut self,
        context: &mut OperationContext<'_>,
        group_id: &str,
        heartbeat: ConsumerHeartbeatParams<'_>,
    ) -> Result<ConsumerHeartbeatResult, KafkaError> {
        let member_id = heartbeat.member.member_id;
        let is_member = || self.membership(group_id).as_consumer().is_some_and(|group| group.has_member(member_id));
        if heartbeat.is_joining() && !is_member() {
            self.check_count_limits(group_id, 1, 0)?;
        }
        self.check_memory_for_heartbeat(group_id, &heartbeat)?;
        self.with_group(context, group_id, |group, context| {
            let result = group.membership.consumer_group_heartbeat(context, heartbeat);
            if !context.operation.result.records.is_empty() {
                group.update_membership_bytes();
            }
            result
        })
        .inspect(|_| self.hidden_groups.delete(context, group_id))
    }

    /// Handles a StreamsGroupHeartbeat that has passed [`StreamsHeartbeatParams::validate`]. A joining member creates the
    /// group if it does not exist, or is an empty classic group.
    pub fn streams_group_heartbeat(
        &mut self,
        context: &mut OperationContext<'_>,
        group_id: &str,
        heartbeat: &StreamsHeartbeatParams<'_>,
    ) -> Result<StreamsHeartbeatResult, KafkaError> {
        if heartbeat.is_leaving() {
            return self.with_group(context, group_id, |group, context| match &mut group.membership {
                Membership::Streams(group) => group.leave(context, heartbeat),
                other => Err(other.group_not_found(GroupType::Streams, group_id)),
            });
        }
        let mut created = StreamsGroup::default();
        let group = match self.groups.get_mut(group_id).map(|group| &mut group.membership) {
            Some(Membership::Streams(group)) => group,
            Some(Membership::Classic(group)) if group.is_empty() && heartbeat.is_joining() => &mut created,
            None | Some(Membership::Absent) if heartbeat.is_joining() => &mut created,
            None | Some(Membership::Absent) => {
                return Err(KafkaError::new(
                    ErrorCode::GroupIdNotFound,
                    format!("Streams group {group_id} not found."),
                ));
            }
            Some(other) => return Err(other.group_not_found(GroupType::Streams, group_id)),
        };
        let validated = group.validate_heartbeat(group_id, heartbeat, &self.config, context)?;
        self.check_count_limits(group_id, validated.adds_member.into(), 0)?;
        self.check_memory_growth(group_id, validated.growth).map_err(group_is_full)?;
        self.with_group(context, group_id, |group, context| {
            let result = if let Membership::Streams(group) = &mut group.membership {
                group.heartbeat(context, heartbeat, &validated)
            } else {
                validated.check_new_group(context, heartbeat)?;
                let is_new_id = group.membership.is_absent();
                group.membership.delete(context);
                let mut result = created.heartbeat(context, heartbeat, &validated)?;
                group.membership = Membership::Streams(created);
                if is_new_id {
                    result.endpoint_information_epoch = 0;
                }
                Ok(result)
            };
            let reports_offsets = heartbeat.task_offsets.is_some() || heartbeat.task_end_offsets.is_some();
            if reports_offsets || !context.operation.result.records.is_empty() {
                group.update_membership_bytes();
            }
            result
        })
    }

    /// Keeps the reason why a Streams group's internal topics were not created, for its overview.
    pub fn note_internal_topic_failure(&mut self, group_id: &str, reason: &str) {
        if let Some(Membership::Streams(group)) = self.groups.get_mut(group_id).map(|group| &mut group.membership) {
            group.note_creation_failure(reason);
        }
    }

    /// Describes a group for DescribeGroups, from this shard's state alone. See also `committed_view`.
    pub fn describe_classic_group(&self, group_id: &str) -> Result<ClassicGroupDescription, KafkaError> {
        let membership = self.membership(group_id);
        let group = membership.as_classic().ok_or_else(|| membership.group_not_found(GroupType::Classic, group_id))?;
        Ok(group.describe())
    }

    /// Handles ConsumerGroupDescribe for one group.
    pub fn describe_consumer_group(
        &self,
        metadata_view: &dyn MetadataView,
        group_id: &str,
    ) -> Result<ConsumerGroupDescription, KafkaError> {
        let membership = self.membership(group_id);
        let group =
            membership.as_consumer().ok_or_else(|| membership.group_not_found(GroupType::Consumer, group_id))?;
        Ok(group.describe(&self.config, metadata_view))
    }

    /// Lists the groups for ListGroups, from this shard's state alone. See also `committed_view`.
    pub fn list_groups(&self) -> Vec<GroupListing> {
        let listings = self.groups.iter().filter_map(|(group_id, group)| {
            let (protocol_type, state) = match &group.membership {
                Membership::Absent => return None,
                Membership::Classic(group) => (group.protocol_type(), group.state()),
                Membership::Consumer(group) => (embedded_protocol::PROTOCOL_TYPE.into(), group.state()),
                Membership::Share(group) => (GroupType::Share.name().into(), group.state()),
                Membership::Streams(group) => (GroupType::Streams.name().into(), group.state()),
            };
            Some(GroupListing {
                group_id: group_id.clone(),
                protocol_type,
                state,
                group_type: group.membership.group_type()?,
            })
        });
        listings.collect()
    }

    /// Handles DeleteGroups for one group, which must be empty. Its offsets are deleted with it.
    pub fn delete_group(&mut self, context: &mut OperationContext<'_>, group_id: &str) -> Result<(), ErrorCode> {
        self.with_group(context, group_id, |group, context| {
            if group.membership.is_absent() {
                return Err(ErrorCode::GroupIdNotFound);
            }
            if !group.membership.is_empty() {
                return Err(ErrorCode::NonEmptyGroup);
            }
            group.offsets.delete_where(context, |_| true);
            group.membership.delete(context);
            context.emit_event(GroupEventKind::Deleted);
            Ok(())
        })?;
        self.hidden_groups.delete(context, group_id);
        Ok(())
    }

    pub(super) fn membership(&self, group_id: &str) -> &Membership {
        self.groups.get(group_id).map_or(&Membership::Absent, |group| &group.membership)
    }
}

impl Membership {
    /// A new member creates a classic group if the group does not exist, or is an empty consumer or Streams group.
    fn classic_group_join(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        join: JoinGroupParams<'_>,
        reply_id: DeferredReplyId,
    ) -> Result<(), JoinGroupError> {
        match self {
            Self::Classic(group) => group.join(context, join, reply_id),
            Self::Consumer(group) if !group.is_empty() => {
                let result = self.join_consumer_group(context, join)?;
                context.operation.reply(reply_id, ClassicGroupReply::Join(Ok(result)));
                Ok(())
            }
            Self::Share(_) => Err(ErrorCode::InconsistentGroupProtocol.into()),
            Self::Streams(group) if !group.is_empty() => Err(ErrorCode::InconsistentGroupProtocol.into()),
            Self::Absent | Self::Consumer(_) | Self::Streams(_) => {
                if !join.member.member_id.is_empty() {
                    return Err(JoinGroupError::of(&join, ErrorCode::UnknownMemberId));
                }
                self.delete(context);
                *self = Self::Classic(ClassicGroup::create(context));
                self.classic_group_join(context, join, reply_id)
            }
        }
    }

    /// A joining member creates a consumer group if the group does not exist, and upgrades a classic group.
    fn consumer_group_heartbeat(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        heartbeat: ConsumerHeartbeatParams<'_>,
    ) -> Result<ConsumerHeartbeatResult, KafkaError> {
        match self {
            Self::Consumer(group) if heartbeat.is_leaving() => {
                let member_id = group.find_member(context.group_id, heartbeat.member)?.0.clone();
                if heartbeat.is_leaving_temporarily() {
                    group.leave_temporarily(context, &member_id);
                } else {
                    self.remove_consumer_members(context, [member_id.clone()].into(), LeaveReason::Left);
                }
                Ok(ConsumerHeartbeatResult::after_leave(member_id, heartbeat.epoch))
            }
            Self::Consumer(group) => group.heartbeat(context, heartbeat),
            Self::Absent | Self::Classic(_) if heartbeat.is_joining() => {
                self.upgrade(context, &heartbeat)?;
                self.consumer_group_heartbeat(context, heartbeat)
            }
            Self::Absent if !heartbeat.is_leaving() => Err(KafkaError::new(
                ErrorCode::GroupIdNotFound,
                format!("Consumer group {} not found.", context.group_id),
            )),
            Self::Absent | Self::Classic(_) | Self::Share(_) | Self::Streams(_) => {
                Err(self.group_not_found(GroupType::Consumer, context.group_id))
            }
        }
    }

    /// Returns the error for a request that needs a group of type `expected`, when this one is absent or of another type.
    pub(super) fn group_not_found(&self, expected: GroupType, group_id: &str) -> KafkaError {
        let message = if self.is_absent() {
            format!("Group {group_id} not found.")
        } else {
            format!("Group {group_id} is not a {expected} group.")
        };
        KafkaError::new(ErrorCode::GroupIdNotFound, message)
    }
}
