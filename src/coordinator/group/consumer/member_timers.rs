//! Schedules the session timeout and the rebalance timeout of a consumer group's members. When one expires, the parent
//! module's `timeouts` removes the member.

use std::sync::Arc;

use super::{ConsumerGroup, ConsumerGroupMember};
use crate::config::group_keys;
use crate::coordinator::group::GroupContext;
use crate::coordinator::group::timer_queue::MemberTimeout;

impl ConsumerGroup {
    /// Starts every member's timeouts.
    pub fn on_loaded(&self, context: &mut GroupContext<'_, '_>) {
        for (member_id, member) in self.members() {
            self.reschedule_session_timeout(context, member_id);
            update_rebalance_timeout(context, member_id, member);
        }
    }

    /// Restarts a member's session timeout. A classic member chooses its own timeout, while other members use the
    /// group's.
    pub(super) fn reschedule_session_timeout(&self, context: &mut GroupContext<'_, '_>, member_id: &Arc<str>) {
        let timeout_ms = match self.members().get(member_id).and_then(|member| member.metadata.classic.as_ref()) {
            Some(classic) => classic.session_timeout_ms,
            None => context.group_config(
                group_keys::CONSUMER_SESSION_TIMEOUT_MS,
                context.config.group_consumer_session_timeout_ms,
            ),
        };
        context.schedule_member_timeout(member_id, MemberTimeout::Session, timeout_ms);
    }
}

/// Starts the rebalance timeout if the member has partitions to revoke, and cancels it otherwise. A classic member
/// revokes by rejoining, which the join timeout covers.
pub(super) fn update_rebalance_timeout(
    context: &mut GroupContext<'_, '_>,
    member_id: &Arc<str>,
    member: &ConsumerGroupMember,
) {
    if member.current.pending_revocation.is_empty() || member.metadata.classic.is_some() {
        context.cancel_member_timeout(member_id, MemberTimeout::Rebalance);
    } else {
        context.schedule_member_timeout(member_id, MemberTimeout::Rebalance, member.metadata.rebalance_timeout_ms);
    }
}

pub(super) fn heartbeat_interval_ms(context: &GroupContext<'_, '_>) -> i32 {
    context
        .group_config(group_keys::CONSUMER_HEARTBEAT_INTERVAL_MS, context.config.group_consumer_heartbeat_interval_ms)
}

pub(super) fn assignment_interval_ms(context: &GroupContext<'_, '_>) -> i32 {
    context
        .group_config(group_keys::CONSUMER_ASSIGNMENT_INTERVAL_MS, context.config.group_consumer_assignment_interval_ms)
}
