//! JoinGroup in a classic group: validates the member, adds or updates it, and decides whether to rebalance.

use std::sync::Arc;

use super::{
    ClassicGroup, ClassicGroupMember, ClassicGroupReply, ClassicGroupState, MemberSummary, SupportedProtocol,
    common_protocols,
};
use crate::coordinator::group::timer_queue::MemberTimeout;
use crate::release::switches::groups::INVALID_LENGTHS_ARE_MALFORMED;

use crate::coordinator::group::embedded_protocol::ParseError;
use crate::coordinator::group::records::check_string_lengths;
use crate::coordinator::group::{
    ClientInfo, GroupContext, GroupCoordinatorConfig, GroupEventKind, LeaveReason, MemberIdentity, RebalanceReason,
    TopicAuthorizer, embedded_protocol,
};
use crate::coordinator::shard::DeferredReplyId;
use crate::wire::ErrorCode;

/// How long a new member may wait for its first generation, regardless of its session timeout.
const NEW_MEMBER_TIMEOUT_MS: i32 = 5 * 60 * 1000;

/// A JoinGroup request.
#[derive(Clone)]
pub(crate) struct JoinGroupParams<'a> {
    pub member: MemberIdentity<'a>,
    pub client: ClientInfo,
    pub authorizer: &'a dyn TopicAuthorizer,
    pub session_timeout_ms: i32,
    pub rebalance_timeout_ms: i32,
    pub protocol_type: &'a str,
    pub protocols: Vec<SupportedProtocol>,
    /// Whether the client can handle MEMBER_ID_REQUIRED by joining again with the id that it is given (KIP-394).
    pub accepts_member_id_required: bool,
    /// Whether the client can be the leader without computing an assignment (KIP-814).
    pub can_skip_assignment: bool,
}

/// The content of a successful JoinGroup response.
#[derive(Debug, PartialEq)]
pub(crate) struct JoinGroupResult {
    pub member_id: Arc<str>,
    pub generation: i32,
    pub protocol_type: Option<Arc<str>>,
    pub protocol: Option<Arc<str>>,
    /// The leader's member id. None in a consumer group, where the coordinator computes the assignment.
    pub leader: Option<Arc<str>>,
    /// All members with their subscriptions, for the leader. Empty for the other members.
    pub members: Vec<MemberSummary>,
    pub skip_assignment: bool,
}

/// The content of a JoinGroup error response: the error, and the member id that the client should use next.
#[derive(Debug, PartialEq)]
pub(crate) struct JoinGroupError {
    pub code: ErrorCode,
    pub member_id: Arc<str>,
}

impl JoinGroupParams<'_> {
    /// Validates the request itself. Every broker does this, whether or not it coordinates the group.
    pub fn validate(&self, group_id: &str, config: &GroupCoordinatorConfig) -> Result<(), JoinGroupError> {
        let sessions = config.group_min_session_timeout_ms..=config.group_max_session_timeout_ms;
        if group_id.is_empty() {
            return Err(JoinGroupError::of(self, ErrorCode::InvalidGroupId));
        }
        if !sessions.contains(&self.session_timeout_ms.into()) {
            return Err(JoinGroupError::of(self, ErrorCode::InvalidSessionTimeout));
        }
        let names = [group_id, self.member.member_id, self.protocol_type].into_iter().chain(self.member.instance_id);
        Ok(check_string_lengths(names.chain(self.protocols.iter().map(|protocol| &*protocol.name)))?)
    }

    /// Whether the response must be MEMBER_ID_REQUIRED, which makes a new dynamic member join again with an id.
    pub(in crate::coordinator::group) fn needs_member_id(&self) -> bool {
        self.accepts_member_id_required && self.member.member_id.is_empty() && self.member.instance_id.is_none()
    }

    /// Whether the protocol type is `consumer` and every protocol's subscription has an invalid length. Kafka would
    /// throw when parsing it, whichever protocol were selected.
    fn has_corrupt_subscription(&self) -> bool {
        let is_corrupt = |protocol: &SupportedProtocol| {
            matches!(embedded_protocol::read_topics(&protocol.metadata), Err(ParseError::InvalidLength(_)))
        };
        self.protocol_type == embedded_protocol::PROTOCOL_TYPE && self.protocols.iter().all(is_corrupt)
    }

    /// Whether the joining member supports a protocol that all of `members` support too.
    pub(in crate::coordinator::group) fn has_common_protocol<'a>(
        &'a self,
        members: impl Iterator<Item = &'a [SupportedProtocol]>,
    ) -> bool {
        !common_protocols(members.chain([&*self.protocols])).is_empty()
    }
}

impl JoinGroupError {
    pub fn of(join: &JoinGroupParams<'_>, code: ErrorCode) -> Self {
        Self { code, member_id: join.member.member_id.into() }
    }
}

impl From<ErrorCode> for JoinGroupError {
    fn from(code: ErrorCode) -> Self {
        Self { code, member_id: Arc::default() }
    }
}

impl ClassicGroup {
    /// Handles JoinGroup. On `Ok`, the group sends the reply, either now or when the join phase ends. On `Err`, the
    /// caller must send it.
    pub fn join(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        join: JoinGroupParams<'_>,
        reply_id: DeferredReplyId,
    ) -> Result<(), JoinGroupError> {
        let member_id: Arc<str> = join.member.member_id.into();
        if !self.is_accepting_member(&member_id, context.config.group_max_size) {
            self.remove_member(context, &member_id, LeaveReason::GroupIsFull);
            return Err(ErrorCode::GroupMaxSizeReached.into());
        }
        if !self.supports_protocols(&join) {
            return Err(JoinGroupError::of(&join, ErrorCode::InconsistentGroupProtocol));
        }
        if !join.needs_member_id() && !context.has(INVALID_LENGTHS_ARE_MALFORMED) && join.has_corrupt_subscription() {
            // Kafka accepts the member, throws when the join phase ends, and leaves the whole group waiting. Fail only
            // this member instead.
            return Err(ErrorCode::UnknownServerError.into());
        }
        if member_id.is_empty() {
            return self.join_new_member(context, join, reply_id);
        }
        if !self.pending_members.contains(&member_id) {
            return self.join_existing_member(context, member_id, join, reply_id);
        }
        if join.member.instance_id.is_some() {
            // Only dynamic members can be pending. Kafka has no more specific error for this.
            return Err(ErrorCode::UnknownServerError.into());
        }
        self.pending_members.remove(&member_id);
        self.add_member_and_rebalance(context, member_id, join, reply_id);
        Ok(())
    }

    /// Builds the JoinGroup result of the current generation for one member.
    pub(super) fn join_result(&self, member_id: &Arc<str>) -> JoinGroupResult {
        JoinGroupResult {
            member_id: member_id.clone(),
            generation: self.generation,
            protocol_type: self.protocol_type.clone(),
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            members: if self.is_leader(member_id) { self.summarize(self.protocol.as_deref()) } else { Vec::new() },
            skip_assignment: false,
        }
    }

    /// Whether the member fits within `group.max.size`. During a rebalance only the members that have rejoined count,
    /// so the first to rejoin stay. This is how a group shrinks after the limit is lowered.
    fn is_accepting_member(&self, member_id: &str, max_size: usize) -> bool {
        let counts = |member: &ClassicGroupMember| !self.is_preparing_rebalance() || member.awaiting_join.is_some();
        self.members.len() < max_size
            || self.members.get(member_id).is_some_and(counts)
            || self.members.values().filter(|member| counts(member)).count() < max_size
    }

    fn supports_protocols(&self, join: &JoinGroupParams<'_>) -> bool {
        let type_matches = if self.is_empty() {
            !join.protocol_type.is_empty()
        } else {
            self.protocol_type.as_deref() == Some(join.protocol_type)
        };
        type_matches && join.has_common_protocol(self.members.values().map(|member| &*member.protocols))
    }

    fn join_new_member(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        join: JoinGroupParams<'_>,
        reply_id: DeferredReplyId,
    ) -> Result<(), JoinGroupError> {
        let instance_id = join.member.instance_id;
        let member_id: Arc<str> =
            format!("{}-{}", instance_id.unwrap_or(&join.client.id), context.operation.random.uuid()).into();
        check_string_lengths([&*member_id])?;
        if let Some(replaced_member_id) = instance_id.and_then(|instance_id| self.static_member_id(instance_id)) {
            self.rejoin_static_member(context, replaced_member_id, member_id, join, reply_id);
        } else if join.needs_member_id() {
            context.schedule_member_timeout(&member_id, MemberTimeout::Session, join.session_timeout_ms);
            self.pending_members.insert(member_id.clone());
            return Err(JoinGroupError { code: ErrorCode::MemberIdRequired, member_id });
        } else {
            self.add_member_and_rebalance(context, member_id, join, reply_id);
        }
        Ok(())
    }

    fn add_member_and_rebalance(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        member_id: Arc<str>,
        join: JoinGroupParams<'_>,
        reply_id: DeferredReplyId,
    ) {
        if let ClassicGroupState::PreparingRebalance(Some(delay)) = &mut self.state {
            delay.new_member_added = true;
        }
        self.protocol_type = Some(join.protocol_type.into());
        self.leader.get_or_insert_with(|| member_id.clone());
        let instance_id = join.member.instance_id.map(Arc::from);
        let client = join.client.clone();
        context.emit_event(GroupEventKind::MemberJoined { member_id: member_id.clone(), client: client.clone() });
        context.schedule_member_timeout(&member_id, MemberTimeout::Session, NEW_MEMBER_TIMEOUT_MS);
        let member = ClassicGroupMember { instance_id, client, is_new: true, ..ClassicGroupMember::default() };
        self.members.insert(member_id.clone(), member);
        self.await_join(context, &member_id, join, reply_id);
        self.rebalance(context, RebalanceReason::MemberJoined(member_id));
    }

    fn join_existing_member(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        member_id: Arc<str>,
        join: JoinGroupParams<'_>,
        reply_id: DeferredReplyId,
    ) -> Result<(), JoinGroupError> {
        let (_, member) = self.find_member(join.member).map_err(|code| JoinGroupError::of(&join, code))?;
        let unchanged = member.protocols == join.protocols;
        // A member that rejoins unchanged has only lost its response, and gets it again. The exception is the leader of
        // a stable group, which rejoins to trigger a new assignment, for example when a topic has grown.
        let lost_its_response = match self.state {
            ClassicGroupState::CompletingRebalance => unchanged,
            ClassicGroupState::Stable => unchanged && !self.is_leader(&member_id),
            ClassicGroupState::Empty | ClassicGroupState::PreparingRebalance(_) => false,
        };
        if lost_its_response {
            context.operation.reply_at_once(reply_id, ClassicGroupReply::Join(Ok(self.join_result(&member_id))));
        } else {
            self.await_join(context, &member_id, join, reply_id);
            let cause = if unchanged {
                RebalanceReason::MemberRejoined(member_id)
            } else {
                RebalanceReason::SubscriptionChanged(member_id)
            };
            self.rebalance(context, cause);
        }
        Ok(())
    }

    /// Lets a restarted static member replace its old member id. A stable group does not rebalance unless the selected
    /// protocol changes (KIP-345).
    fn rejoin_static_member(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        replaced_member_id: Arc<str>,
        member_id: Arc<str>,
        join: JoinGroupParams<'_>,
        reply_id: DeferredReplyId,
    ) {
        let former_leader = self.leader.clone();
        let can_skip_assignment = join.can_skip_assignment;
        self.replace_static_member(context, replaced_member_id, &member_id);
        self.await_join(context, &member_id, join, reply_id);
        if self.state != ClassicGroupState::Stable || self.select_protocol(context) != self.protocol {
            return self.rebalance(context, RebalanceReason::MemberRejoined(member_id));
        }
        self.members.entry(member_id.clone()).and_modify(|member| member.awaiting_join = None);
        self.write_record(context);
        let joined = if can_skip_assignment {
            JoinGroupResult { skip_assignment: self.is_leader(&member_id), ..self.join_result(&member_id) }
        } else {
            // An older client cannot skip the assignment, so it is given the old leader id and acts as a follower.
            JoinGroupResult { leader: former_leader, members: Vec::new(), ..self.join_result(&member_id) }
        };
        context.operation.reply(reply_id, ClassicGroupReply::Join(Ok(joined)));
    }

    /// Moves a static member to its new member id, and fences the requests that wait under the old id.
    fn replace_static_member(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        replaced_member_id: Arc<str>,
        member_id: &Arc<str>,
    ) {
        let Some(mut member) = self.members.remove(&replaced_member_id) else { return };
        member.fail_awaiting_join(context, ErrorCode::FencedInstanceId, replaced_member_id.clone());
        member.fail_awaiting_sync(context, ErrorCode::FencedInstanceId);
        member.is_new = false;
        context.cancel_member_timeouts(&replaced_member_id);
        member.reschedule_session_timeout(context, member_id);
        if self.is_leader(&replaced_member_id) {
            self.leader = Some(member_id.clone());
        }
        context.emit_event(GroupEventKind::MemberLeft { member_id: replaced_member_id, reason: LeaveReason::Replaced });
        context
            .emit_event(GroupEventKind::MemberJoined { member_id: member_id.clone(), client: member.client.clone() });
        self.members.insert(member_id.clone(), member);
    }

    /// Stores the member's protocols and timeouts, and keeps its JoinGroup waiting for the end of the join phase.
    fn await_join(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        member_id: &Arc<str>,
        join: JoinGroupParams<'_>,
        reply_id: DeferredReplyId,
    ) {
        let Some(member) = self.members.get_mut(member_id) else { return };
        // Fail an earlier JoinGroup that this retry supersedes, which frees its connection. Kafka never responds to it.
        member.fail_awaiting_join(context, ErrorCode::RebalanceInProgress, member_id.clone());
        member.awaiting_join = Some(reply_id);
        member.protocols = join.protocols;
        member.session_timeout_ms = join.session_timeout_ms;
        member.rebalance_timeout_ms = join.rebalance_timeout_ms;
    }
}
