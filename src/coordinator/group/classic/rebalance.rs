//! A classic group's rebalance: starting and completing the join phase, and removing members.

use std::sync::Arc;

use bytes::Bytes;

use super::{ClassicGroup, ClassicGroupMember, ClassicGroupReply, ClassicGroupState, common_protocols};
use crate::coordinator::group::timer_queue::GroupTimer;
use crate::coordinator::group::{GroupContext, GroupEventKind, LeaveReason, MemberIdentity, RebalanceReason};
use crate::java::{hash_map_order, scala_map_order};
use crate::wire::ErrorCode;

/// The shortest extension of a join phase in which no static member has rejoined. It keeps a rebalance timeout of zero
/// from causing a busy loop.
const MIN_EXTENSION_MS: i32 = 100;

impl ClassicGroup {
    /// Handles LeaveGroup, with a result for each member. An admin client may name a static member by its instance id
    /// alone.
    pub fn leave(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        members: &[MemberIdentity<'_>],
    ) -> Vec<Result<(), ErrorCode>> {
        let mut last_removed = None;
        let outcomes = members.iter().map(|identity| {
            let member_id = self.find_leaving_member(*identity)?;
            let was_pending = self.pending_members.contains(&member_id);
            self.remove_member(context, &member_id, LeaveReason::Left);
            // The old coordinator follows each removal at once, and starts no rebalance for a pending member.
            if !context.config.is_old_coordinator() {
                last_removed = Some(member_id);
            } else if !was_pending || self.is_preparing_rebalance() {
                self.rebalance(context, RebalanceReason::MemberRemoved(member_id, LeaveReason::Left));
            }
            Ok(())
        });
        let outcomes = outcomes.collect();
        if let Some(member_id) = last_removed.filter(|_| !self.is_empty()) {
            self.rebalance(context, RebalanceReason::MemberRemoved(member_id, LeaveReason::Left));
        }
        outcomes
    }

    /// Fails every waiting JoinGroup and SyncGroup with REBALANCE_IN_PROGRESS, before the group is upgraded or deleted.
    pub fn fail_awaiting_requests(&mut self, context: &mut GroupContext<'_, '_>) {
        for (member_id, member) in &mut self.members {
            member.fail_awaiting_join(context, ErrorCode::RebalanceInProgress, member_id.clone());
            member.fail_awaiting_sync(context, ErrorCode::RebalanceInProgress);
        }
    }

    /// Moves to `PreparingRebalance` if the group is not there already, and completes the join phase if there is
    /// nothing to wait for.
    pub fn rebalance(&mut self, context: &mut GroupContext<'_, '_>, cause: RebalanceReason) {
        if !self.is_preparing_rebalance() {
            context.emit_event(GroupEventKind::RebalanceStarted(cause));
            self.prepare_rebalance(context);
        }
        let is_in_initial_delay = matches!(self.state, ClassicGroupState::PreparingRebalance(Some(_)));
        let can_complete = if is_in_initial_delay {
            context.config.group_initial_rebalance_delay_ms == 0
        } else {
            self.have_all_members_joined()
        };
        if can_complete {
            self.complete_join(context);
        }
    }

    pub(super) fn is_preparing_rebalance(&self) -> bool {
        matches!(self.state, ClassicGroupState::PreparingRebalance(_))
    }

    /// Selects the group's protocol by vote. Each member votes for its most preferred protocol among those that all
    /// members support.
    pub(super) fn select_protocol(&self, context: &GroupContext<'_, '_>) -> Option<Arc<str>> {
        let lists = || self.members.values().map(|member| &*member.protocols);
        let candidates = common_protocols(lists());
        let votes = lists()
            .filter_map(|list| list.iter().map(|protocol| &*protocol.name).find(|name| candidates.contains(name)));
        let selected = match context.config.is_old_coordinator() {
            true => scala_map_order::most_voted(votes),
            false => hash_map_order::most_voted(votes),
        };
        selected.map(Arc::from)
    }

    /// Removes a member or a pending member, and fails its waiting requests. The caller must start the rebalance.
    pub(super) fn remove_member(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        member_id: &Arc<str>,
        reason: LeaveReason,
    ) {
        context.cancel_member_timeouts(member_id);
        self.pending_members.remove(member_id);
        let Some(mut member) = self.members.remove(member_id) else { return };
        member.fail_awaiting_join(context, ErrorCode::UnknownMemberId, Arc::default());
        member.fail_awaiting_sync(context, ErrorCode::UnknownMemberId);
        if self.is_leader(member_id) {
            self.leader = self.members.keys().next().cloned();
        }
        context.emit_event(GroupEventKind::MemberLeft { member_id: member_id.clone(), reason });
    }

    fn prepare_rebalance(&mut self, context: &mut GroupContext<'_, '_>) {
        context.cancel_timer(GroupTimer::SyncPhase);
        if self.state == ClassicGroupState::CompletingRebalance {
            for (member_id, member) in &mut self.members {
                member.assignment = Bytes::new();
                if member.awaiting_sync.is_some() {
                    member.fail_awaiting_sync(context, ErrorCode::RebalanceInProgress);
                    member.reschedule_session_timeout(context, member_id);
                }
            }
        }
        let timeout_ms = self.rebalance_timeout_ms();
        if self.is_empty() {
            let delay_ms = context.config.group_initial_rebalance_delay_ms;
            self.start_initial_delay(context, delay_ms, i64::from(timeout_ms) - delay_ms);
        } else {
            self.state = ClassicGroupState::PreparingRebalance(None);
            context.schedule_timer(GroupTimer::JoinPhase, timeout_ms);
        }
    }

    /// Ends the join phase and starts the next generation. Dynamic members that did not rejoin are removed, while
    /// static members stay until their sessions expire. If no remaining member has rejoined, the phase is extended.
    pub(super) fn complete_join(&mut self, context: &mut GroupContext<'_, '_>) {
        context.cancel_timer(GroupTimer::JoinPhase);
        self.remove_members_where(context, LeaveReason::JoinTimedOut, |member| {
            member.awaiting_join.is_none() && member.instance_id.is_none()
        });
        if !self.members.is_empty() && !self.elect_joined_leader() {
            return context.schedule_timer(GroupTimer::JoinPhase, self.rebalance_timeout_ms().max(MIN_EXTENSION_MS));
        }
        self.generation = self.generation.wrapping_add(1);
        self.protocol = self.select_protocol(context);
        if self.members.is_empty() {
            self.write_record(context);
            context.emit_event(GroupEventKind::RebalanceEnded { generation: self.generation, members: 0 });
        } else {
            self.start_sync_phase(context);
        }
    }

    /// Moves to `CompletingRebalance`, and replies to every waiting JoinGroup.
    fn start_sync_phase(&mut self, context: &mut GroupContext<'_, '_>) {
        self.state = ClassicGroupState::CompletingRebalance;
        self.subscribed_topics = self.compute_subscribed_topics();
        for (member_id, member) in &self.members {
            if let Some(reply_id) = member.awaiting_join {
                context.operation.reply_at_once(reply_id, ClassicGroupReply::Join(Ok(self.join_result(member_id))));
            }
            member.reschedule_session_timeout(context, member_id);
        }
        for member in self.members.values_mut() {
            member.awaiting_join = None;
            member.is_new = false;
            member.is_pending_sync = true;
        }
        context.schedule_timer(GroupTimer::SyncPhase, self.rebalance_timeout_ms());
    }

    /// Removes the members that match `should_remove`. Returns the id of the last one, if there was any.
    pub(super) fn remove_members_where(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        reason: LeaveReason,
        should_remove: impl Fn(&ClassicGroupMember) -> bool,
    ) -> Option<Arc<str>> {
        let mut removed: Vec<_> =
            self.members.iter().filter(|(_, member)| should_remove(member)).map(|(id, _)| id.clone()).collect();
        removed.iter().for_each(|member_id| self.remove_member(context, member_id, reason));
        removed.pop()
    }

    fn find_leaving_member(&self, identity: MemberIdentity<'_>) -> Result<Arc<str>, ErrorCode> {
        if identity.member_id.is_empty() {
            identity
                .instance_id
                .and_then(|instance_id| self.static_member_id(instance_id))
                .ok_or(ErrorCode::UnknownMemberId)
        } else if let Some(pending) = self.pending_members.get(identity.member_id) {
            Ok(pending.clone())
        } else {
            self.find_member(identity).map(|(member_id, _)| member_id.clone())
        }
    }

    /// Keeps the leader if it has rejoined, or else elects a member that has. Returns false if no member has rejoined.
    fn elect_joined_leader(&mut self) -> bool {
        let has_joined =
            |member_id: &&Arc<str>| self.members.get(*member_id).is_some_and(|it| it.awaiting_join.is_some());
        let Some(leader) = self.leader.iter().chain(self.members.keys()).find(has_joined) else { return false };
        self.leader = Some(leader.clone());
        true
    }

    pub(super) fn have_all_members_joined(&self) -> bool {
        self.pending_members.is_empty() && self.members.values().all(|member| member.awaiting_join.is_some())
    }
}
