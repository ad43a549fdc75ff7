//! Session expiry and rebalance timeouts: runs the timers that are due, and passes each to its group.
//!
//! | Timeout | Classic group | Consumer group |
//! |---|---|---|
//! | Session | `classic::session_expiry` | Scheduled in `consumer::member_timers`, and handled here |
//! | Rebalance | `classic::rebalance_timeout` | Scheduled in `consumer::member_timers`, and handled here |
//!
//! A consumer group's timeouts are handled here because removing a member may downgrade the group.

use std::sync::Arc;

use super::membership::Membership;
use super::timer_queue::{GroupTimer, MemberTimeout};
use super::{GroupContext, GroupCoordinatorShard, LeaveReason, OperationContext};

impl GroupCoordinatorShard {
    /// Expires the session of each member whose id matches `should_expire`, without waiting for its timeout. Returns how
    /// many it expired, or None if the group does not exist.
    pub fn expire_sessions(
        &mut self,
        context: &mut OperationContext<'_>,
        group_id: &str,
        should_expire: impl Fn(&str) -> bool,
    ) -> Option<usize> {
        let mut members = self.overview(context.metadata, group_id)?.members;
        members.retain(|member| should_expire(&member.id));
        self.with_group(context, group_id, |group, context| {
            for member in &members {
                group.membership.expire_session(context, &member.id);
            }
        });
        Some(members.len())
    }

    /// Handles every timer whose deadline has passed.
    pub(super) fn run_expired_timers(&mut self, context: &mut OperationContext<'_>) {
        while let Some((group_id, timer)) = self.timers.pop_due(context.now.instant) {
            self.with_group(context, &group_id, |group, context| group.membership.on_timeout(context, timer));
            context.allow_split();
        }
    }
}

impl Membership {
    fn on_timeout(&mut self, context: &mut GroupContext<'_, '_>, timer: GroupTimer) {
        match self {
            Self::Absent => {}
            Self::Classic(group) => match timer {
                GroupTimer::JoinPhase => group.on_join_timeout(context),
                GroupTimer::SyncPhase => group.on_sync_timeout(context),
                // The session timeout is the only one that a classic group keeps per member.
                GroupTimer::Member(member_id, _) => group.on_session_timeout(context, member_id),
            },
            Self::Consumer(_) => match timer {
                GroupTimer::JoinPhase | GroupTimer::SyncPhase => {}
                GroupTimer::Member(member_id, timeout) => {
                    self.remove_consumer_members(context, [member_id].into(), leave_reason(timeout));
                }
            },
            Self::Share(group) => match timer {
                GroupTimer::JoinPhase | GroupTimer::SyncPhase => {}
                GroupTimer::Member(member_id, timeout) => {
                    group.remove_member(context, &member_id, leave_reason(timeout))
                }
            },
            Self::Streams(group) => match timer {
                GroupTimer::JoinPhase => group.on_initial_delay_passed(context),
                GroupTimer::SyncPhase => {}
                GroupTimer::Member(member_id, timeout) => {
                    group.remove_member(context, &member_id, leave_reason(timeout))
                }
            },
        }
    }

    fn expire_session(&mut self, context: &mut GroupContext<'_, '_>, member_id: &Arc<str>) {
        match self {
            Self::Absent => {}
            Self::Classic(group) => group.expire_session(context, member_id),
            Self::Consumer(_) => {
                self.remove_consumer_members(context, [member_id.clone()].into(), LeaveReason::SessionExpired);
            }
            Self::Share(group) => group.remove_member(context, member_id, LeaveReason::SessionExpired),
            Self::Streams(group) => group.remove_member(context, member_id, LeaveReason::SessionExpired),
        }
    }
}

fn leave_reason(timeout: MemberTimeout) -> LeaveReason {
    match timeout {
        MemberTimeout::Session => LeaveReason::SessionExpired,
        MemberTimeout::Rebalance => LeaveReason::RevocationTimedOut,
        MemberTimeout::Join => LeaveReason::JoinTimedOut,
        MemberTimeout::Sync => LeaveReason::SyncTimedOut,
    }
}
