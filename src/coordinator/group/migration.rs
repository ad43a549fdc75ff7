//! Online migration between a classic group and a consumer group.
//!
//! A classic group is upgraded when the first member that uses the consumer protocol joins, and is downgraded when the
//! last such member leaves. The generation id becomes the group epoch and vice versa, so no member is fenced.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::classic::{ClassicGroup, ClassicGroupMember};
use super::consumer::{ClassicMemberMetadata, ConsumerGroup, ConsumerGroupRecord, MemberMetadata};
use super::embedded_protocol::ParseError;
use super::membership::Membership;
use super::modern::CurrentAssignment;
use super::{
    Assignment, ConsumerHeartbeatParams, GroupContext, GroupEventKind, JoinGroupError, JoinGroupParams,
    JoinGroupResult, LeaveReason, RebalanceReason, embedded_protocol,
};
use crate::coordinator::shard::MetadataView;
use crate::release::switches::groups::{
    COMMITS_ARE_FENCED_BY_ASSIGNMENT_EPOCH, CONSUMER_GROUPS_START_AT_EPOCH_1, INVALID_LENGTHS_ARE_MALFORMED,
};
use crate::wire::{ErrorCode, KafkaError};

impl Membership {
    /// Replaces an absent or classic group with a consumer group. Changes nothing if the consumer group would reject
    /// `heartbeat`.
    pub fn upgrade(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        heartbeat: &ConsumerHeartbeatParams<'_>,
    ) -> Result<(), KafkaError> {
        let records = match self {
            Self::Classic(group) if !group.is_empty() => as_consumer_group(group, context, heartbeat)?,
            Self::Absent | Self::Classic(_) => Vec::new(),
            Self::Consumer(_) | Self::Share(_) | Self::Streams(_) => return Ok(()),
        };
        ConsumerGroup::from_iter(records.clone()).validate_heartbeat(context, heartbeat)?;

        if !self.is_empty() {
            context.emit_event(GroupEventKind::Upgraded);
        }
        self.delete(context);
        let mut group = ConsumerGroup::at_epoch(context.has(CONSUMER_GROUPS_START_AT_EPOCH_1).into());
        records.into_iter().for_each(|record| group.write(context, record));
        group.on_loaded(context);
        *self = Self::Consumer(group);
        Ok(())
    }

    /// Removes members from a consumer group. Then downgrades the group if only classic members remain, or else bumps
    /// its epoch.
    pub fn remove_consumer_members(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        member_ids: BTreeSet<Arc<str>>,
        leave_reason: LeaveReason,
    ) {
        let Some(group) = self.as_consumer_mut() else { return };
        let Some(first) = member_ids.first() else { return };
        let cause = RebalanceReason::MemberRemoved(first.clone(), leave_reason);
        member_ids.iter().for_each(|member_id| group.remove_member(context, member_id, leave_reason));
        if can_downgrade(group, context) {
            self.downgrade(context, Some(cause));
        } else {
            group.bump_group_epoch(context, cause);
        }
    }

    /// Handles JoinGroup in a consumer group. Downgrades the group if a static member replaces the last member that
    /// used the consumer protocol.
    pub fn join_consumer_group(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        join: JoinGroupParams<'_>,
    ) -> Result<JoinGroupResult, JoinGroupError> {
        let Some(group) = self.as_consumer_mut() else { return Err(ErrorCode::UnknownMemberId.into()) };
        let pending = group.begin_classic_join(context, &join)?;
        if !(pending.replaced_consumer_protocol_member && can_downgrade(group, context)) {
            return Ok(group.finish_classic_join(context, &join, pending));
        }
        if pending.cause.is_none() {
            group.reconcile(context, &pending.member_id, Some(&pending.owned), false);
        }
        let joined = group.classic_join_result(&join, &pending.member_id);
        // Rebalance if reconciliation is unfinished. Otherwise some members would never receive their target
        // assignment.
        let unfinished = (!group.is_rebalance_complete()).then_some(RebalanceReason::Downgraded);
        self.downgrade(context, pending.cause.or(unfinished));
        Ok(joined)
    }

    fn downgrade(&mut self, context: &mut GroupContext<'_, '_>, rebalance: Option<RebalanceReason>) {
        let Some(group) = self.as_consumer() else { return };
        let generation = group.group_epoch();
        let members = as_classic_members(group, context.operation.metadata);
        self.delete(context);
        context.emit_event(GroupEventKind::Downgraded);
        *self = Self::Classic(ClassicGroup::from_consumer_group(context, generation, members, rebalance));
    }
}

/// Whether the migration policy allows a downgrade, and the members are all classic and fit in a classic group.
fn can_downgrade(group: &ConsumerGroup, context: &GroupContext<'_, '_>) -> bool {
    context.config.group_consumer_migration_policy.downgrade
        && (1..=context.config.group_max_size).contains(&group.members().len())
        && group.members().values().all(|member| member.metadata.classic.is_some())
}

/// Returns the records of the consumer group that replaces `group`. Each member is stable with its current assignment.
fn as_consumer_group(
    group: &ClassicGroup,
    context: &GroupContext<'_, '_>,
    heartbeat: &ConsumerHeartbeatParams<'_>,
) -> Result<Vec<ConsumerGroupRecord>, KafkaError> {
    if !context.config.group_consumer_migration_policy.upgrade {
        return Err(cannot_upgrade(context, "online upgrade is disabled"));
    }
    if !group.uses_consumer_protocol_type() {
        return Err(cannot_upgrade(context, "the group does not use the consumer embedded protocol"));
    }
    if group.members().len() > context.config.group_consumer_max_size {
        return Err(cannot_upgrade(context, "the group size exceeds the consumer group maximum size"));
    }
    let metadata_view = context.operation.metadata;
    let epoch = group.generation();
    let mut records = Vec::new();
    for (member_id, member) in group.members() {
        let (assigned, subscription) = read_member(group, member, context)?;
        let mut current = CurrentAssignment {
            epoch,
            previous_epoch: epoch,
            assigned: assigned.clone(),
            ..CurrentAssignment::default()
        };
        if context.has(COMMITS_ARE_FENCED_BY_ASSIGNMENT_EPOCH) {
            current.set_assignment_epochs(|_| epoch);
        }
        records.extend([
            ConsumerGroupRecord::MemberMetadata(member_id.clone(), Some(as_member_metadata(member, subscription))),
            ConsumerGroupRecord::TargetAssignment(member_id.clone(), Some(assigned)),
            ConsumerGroupRecord::CurrentAssignment(member_id.clone(), Some(current)),
        ]);
    }
    let metadata_hash = ConsumerGroup::from_iter(records.clone()).compute_metadata_hash(metadata_view);
    // Replacing a static member does not bump the group epoch, so a rebalance in progress would be lost. Store a wrong
    // metadata hash in that case, which makes the new member's heartbeat bump the epoch.
    let replaces_static_member =
        heartbeat.member.instance_id.is_some_and(|instance_id| group.static_member_id(instance_id).is_some());
    let metadata_hash = if replaces_static_member && !group.is_stable() { !metadata_hash } else { metadata_hash };
    records.extend([
        ConsumerGroupRecord::GroupEpoch(Some((epoch, metadata_hash))),
        ConsumerGroupRecord::AssignmentEpoch(Some((epoch, 0))),
    ]);
    Ok(records)
}

fn read_member(
    group: &ClassicGroup,
    member: &ClassicGroupMember,
    context: &GroupContext<'_, '_>,
) -> Result<(Assignment, embedded_protocol::Subscription), KafkaError> {
    let malformed = |error| match error {
        ParseError::InvalidLength(_) if !context.has(INVALID_LENGTHS_ARE_MALFORMED) => {
            ErrorCode::UnknownServerError.into()
        }
        ParseError::Malformed(_) | ParseError::InvalidLength(_) => {
            cannot_upgrade(context, "the embedded consumer protocol is malformed")
        }
    };
    let (assigned, user_data) =
        embedded_protocol::read_assignment(&member.assignment, context.operation.metadata).map_err(malformed)?;
    if !user_data.is_empty() {
        let reason = "an unsupported custom assignor is in use. Please refer to the documentation or switch to a \
                      default assignor before re-attempting the upgrade";
        return Err(cannot_upgrade(context, reason));
    }
    Ok((
        assigned,
        embedded_protocol::read_subscription(&group.metadata_of(member), context.operation.metadata)
            .map_err(malformed)?,
    ))
}

fn cannot_upgrade(context: &GroupContext<'_, '_>, reason: &str) -> KafkaError {
    let message = format!("Cannot upgrade classic group {} to consumer group because {reason}.", context.group_id);
    KafkaError::new(ErrorCode::GroupIdNotFound, message)
}

fn as_member_metadata(member: &ClassicGroupMember, subscription: embedded_protocol::Subscription) -> MemberMetadata {
    MemberMetadata {
        instance_id: member.instance_id.clone(),
        rack_id: subscription.rack_id,
        client: member.client.clone(),
        subscribed_topic_names: subscription.topics,
        rebalance_timeout_ms: member.rebalance_timeout_ms,
        classic: Some(ClassicMemberMetadata {
            session_timeout_ms: member.session_timeout_ms,
            protocols: member.protocols.clone(),
        }),
        ..MemberMetadata::default()
    }
}

/// Converts the members for a downgrade. Each member's target assignment becomes its classic assignment.
fn as_classic_members(group: &ConsumerGroup, metadata_view: &dyn MetadataView) -> Vec<(Arc<str>, ClassicGroupMember)> {
    let members = group.members().iter().filter_map(|(member_id, member)| {
        let classic = member.metadata.classic.as_ref()?;
        let member = ClassicGroupMember {
            instance_id: member.metadata.instance_id.clone(),
            client: member.metadata.client.clone(),
            session_timeout_ms: classic.session_timeout_ms,
            rebalance_timeout_ms: member.metadata.rebalance_timeout_ms,
            protocols: classic.protocols.clone(),
            assignment: embedded_protocol::write_assignment(member.target(), classic.subscription(), metadata_view),
            ..ClassicGroupMember::default()
        };
        Some((member_id.clone(), member))
    });
    members.collect()
}
