//! Members of a consumer group that still use the classic protocol, as happens during a rolling upgrade.
//!
//! Each such member runs its own cycle of JoinGroup and SyncGroup. It is never the leader, and never waits for other
//! members. Its member epoch serves as its generation id.

use std::sync::Arc;

use super::{ClassicMemberMetadata, ConsumerGroup, ConsumerGroupMember, MemberMetadata, ValidatedMember};
use crate::coordinator::group::classic::{
    ClassicGroupReply, JoinGroupError, JoinGroupParams, JoinGroupResult, SyncGroupParams, SyncGroupResult,
};
use crate::coordinator::group::modern::{MemberState, member_id_or_new};
use crate::coordinator::group::timer_queue::MemberTimeout;
use crate::coordinator::group::{Assignment, GroupContext, MemberIdentity, RebalanceReason, embedded_protocol};
use crate::coordinator::shard::DeferredReplyId;
use crate::release::switches::groups::{
    ASSIGNMENTS_ARE_BATCHED, DISABLED_MIGRATION_REFUSES_CLASSIC_MEMBERS, INVALID_LENGTHS_ARE_MALFORMED,
};
use crate::wire::ErrorCode;

/// A classic member's JoinGroup after the member was added or updated, and before the response is built.
pub(in crate::coordinator::group) struct PendingClassicJoin {
    pub member_id: Arc<str>,
    pub owned: Assignment,
    /// Set if the member's subscription requires a rebalance.
    pub cause: Option<RebalanceReason>,
    /// Whether it took over the instance id of a member that used the consumer protocol.
    pub replaced_consumer_protocol_member: bool,
}

impl ConsumerGroup {
    /// The first half of JoinGroup: validates the member, and adds or updates it. Afterwards the group may have only
    /// classic members, in which case the caller may downgrade it.
    pub fn begin_classic_join(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        join: &JoinGroupParams<'_>,
    ) -> Result<PendingClassicJoin, JoinGroupError> {
        let validated = self.validate_classic_join(context, join)?;
        let classic =
            ClassicMemberMetadata { session_timeout_ms: join.session_timeout_ms, protocols: join.protocols.clone() };
        let is_caught = context.has(INVALID_LENGTHS_ARE_MALFORMED);
        let subscription = embedded_protocol::read_subscription(classic.subscription(), context.operation.metadata)
            .or(Err(if is_caught { ErrorCode::InconsistentGroupProtocol } else { ErrorCode::UnknownServerError }))?;
        let owner = join.member.instance_id.and_then(|instance_id| self.modern.static_member(instance_id));
        let replaced_consumer_protocol_member = owner.is_some_and(|(_, owner)| owner.metadata.classic.is_none());
        let update = self.upsert_member(context, &validated, |known| MemberMetadata {
            instance_id: join.member.instance_id.map(Arc::from).or(known.instance_id),
            rack_id: subscription.rack_id.or(known.rack_id),
            client: join.client.clone(),
            subscribed_topic_names: subscription.topics,
            subscribed_topic_regex: None,
            rebalance_timeout_ms: join.rebalance_timeout_ms,
            server_assignor: known.server_assignor,
            classic: Some(classic),
        });
        Ok(PendingClassicJoin {
            member_id: validated.member_id,
            owned: subscription.owned,
            cause: update.cause,
            replaced_consumer_protocol_member,
        })
    }

    /// The second half of JoinGroup: updates the target assignment, reconciles the member and starts its timeouts.
    pub fn finish_classic_join(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        join: &JoinGroupParams<'_>,
        pending: PendingClassicJoin,
    ) -> JoinGroupResult {
        let PendingClassicJoin { member_id, owned, cause, .. } = pending;
        let subscription_changed = cause.is_some();
        self.update_target_assignment(context, cause);
        self.reconcile(context, &member_id, Some(&owned), subscription_changed);
        self.reschedule_session_timeout(context, &member_id);
        context.cancel_member_timeout(&member_id, MemberTimeout::Join);
        context.schedule_member_timeout(&member_id, MemberTimeout::Sync, join.rebalance_timeout_ms);
        self.resolve_regexes(context, join.authorizer);
        self.classic_join_result(join, &member_id)
    }

    pub fn classic_join_result(&self, join: &JoinGroupParams<'_>, member_id: &Arc<str>) -> JoinGroupResult {
        JoinGroupResult {
            member_id: member_id.clone(),
            generation: self.current_assignment_of(member_id).epoch,
            protocol_type: Some(embedded_protocol::PROTOCOL_TYPE.into()),
            protocol: join.protocols.first().map(|protocol| protocol.name.clone()),
            leader: None,
            members: Vec::new(),
            skip_assignment: false,
        }
    }

    /// Handles a classic member's SyncGroup. In a consumer group it does not wait for other members, so on `Ok` the
    /// reply is already queued.
    pub fn classic_sync(
        &self,
        context: &mut GroupContext<'_, '_>,
        sync: SyncGroupParams<'_>,
        reply_id: DeferredReplyId,
    ) -> Result<(), ErrorCode> {
        let (member_id, member, classic) = self.find_classic_member(sync.member, sync.generation)?;
        sync.check_protocol(embedded_protocol::PROTOCOL_TYPE, classic.protocol())?;
        // A member that is behind must rejoin, unless it has partitions to revoke: it needs this response to
        // learn which.
        if self.is_behind(context, member) && member.current.state != MemberState::UnrevokedPartitions {
            return Err(request_rejoin(context, member_id, member));
        }
        context.cancel_member_timeout(member_id, MemberTimeout::Sync);
        self.reschedule_session_timeout(context, member_id);
        let synced = SyncGroupResult {
            protocol_type: sync.protocol_type.map(Arc::from),
            protocol: sync.protocol.map(Arc::from),
            assignment: embedded_protocol::write_assignment(
                &member.current.assigned,
                classic.subscription(),
                context.operation.metadata,
            ),
        };
        context.operation.reply(reply_id, ClassicGroupReply::Sync(Ok(synced)));
        Ok(())
    }

    /// Handles Heartbeat. Returns REBALANCE_IN_PROGRESS whenever rejoining would move the member closer to its target
    /// assignment.
    pub fn classic_heartbeat(
        &self,
        context: &mut GroupContext<'_, '_>,
        identity: MemberIdentity<'_>,
        generation: i32,
    ) -> Result<(), ErrorCode> {
        let (member_id, member, _) = self.find_classic_member(identity, generation)?;
        self.reschedule_session_timeout(context, member_id);
        let can_advance = match member.current.state {
            MemberState::Stable => false,
            MemberState::UnrevokedPartitions => true,
            MemberState::UnreleasedPartitions => self.unreleased_partitions(member_id, member).is_empty(),
        };
        if can_advance || self.is_behind(context, member) {
            Err(request_rejoin(context, member_id, member))
        } else {
            Ok(())
        }
    }

    /// Returns the member id for one entry of LeaveGroup. Admin clients use that API to remove members of either
    /// protocol, and may name a static member by its instance id alone.
    pub fn find_leaving_member(&self, identity: MemberIdentity<'_>) -> Result<Arc<str>, ErrorCode> {
        let found = match identity.instance_id.filter(|_| identity.member_id.is_empty()) {
            Some(instance_id) => self.modern.static_member(instance_id).ok_or(ErrorCode::UnknownMemberId),
            None => self.find_member_or_code(identity),
        };
        found.map(|(member_id, _)| member_id.clone())
    }

    /// Whether a JoinGroup would give the member a later epoch.
    fn is_behind(&self, context: &GroupContext<'_, '_>, member: &ConsumerGroupMember) -> bool {
        let is_batched = context.has(ASSIGNMENTS_ARE_BATCHED);
        member.current.epoch < if is_batched { self.modern.assignment_epoch() } else { self.group_epoch() }
    }

    fn validate_classic_join(
        &self,
        context: &GroupContext<'_, '_>,
        join: &JoinGroupParams<'_>,
    ) -> Result<ValidatedMember, JoinGroupError> {
        if context.config.group_consumer_migration_policy.is_disabled()
            && context.has(DISABLED_MIGRATION_REFUSES_CLASSIC_MEMBERS)
        {
            return Err(ErrorCode::InconsistentGroupProtocol.into());
        }
        let member_id = member_id_or_new(join.member.member_id, context.operation.random);
        self.check_group_size(context, join.member).map_err(|error| error.code)?;
        let others = self.members().values().filter_map(|member| Some(&*member.metadata.classic.as_ref()?.protocols));
        if join.protocol_type != embedded_protocol::PROTOCOL_TYPE || !join.has_common_protocol(others) {
            return Err(ErrorCode::InconsistentGroupProtocol.into());
        }
        let replaced_member_id = match join.member.instance_id {
            None if join.needs_member_id() => {
                return Err(JoinGroupError { code: ErrorCode::MemberIdRequired, member_id });
            }
            None => None,
            Some(_) if !join.member.member_id.is_empty() => self.find_member_or_code(join.member).map(|_| None)?,
            Some(instance_id) => self.modern.static_member(instance_id).map(|(owner_id, _)| owner_id.clone()),
        };
        Ok(ValidatedMember { member_id, replaced_member_id })
    }

    fn find_classic_member(
        &self,
        identity: MemberIdentity<'_>,
        generation: i32,
    ) -> Result<(&Arc<str>, &ConsumerGroupMember, &ClassicMemberMetadata), ErrorCode> {
        let (member_id, member) = self.find_member_or_code(identity)?;
        let classic = member.metadata.classic.as_ref().ok_or(ErrorCode::UnknownMemberId)?;
        member.check_epoch(generation)?;
        Ok((member_id, member, classic))
    }

    /// Like `find_member`, but returns only the error code, because classic responses have no error message.
    fn find_member_or_code(
        &self,
        identity: MemberIdentity<'_>,
    ) -> Result<(&Arc<str>, &ConsumerGroupMember), ErrorCode> {
        self.find_member("", identity).map_err(|error| error.code)
    }
}

/// Returns the error that makes a classic member rejoin. The first call starts the rebalance timeout within which it
/// must do so.
fn request_rejoin(context: &mut GroupContext<'_, '_>, member_id: &Arc<str>, member: &ConsumerGroupMember) -> ErrorCode {
    if !context.is_member_timeout_scheduled(member_id, MemberTimeout::Join) {
        context.schedule_member_timeout(member_id, MemberTimeout::Join, member.metadata.rebalance_timeout_ms);
    }
    ErrorCode::RebalanceInProgress
}
