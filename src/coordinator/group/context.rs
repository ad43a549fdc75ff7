//! The context of an operation on one group.

use std::sync::Arc;

use super::timer_queue::{GroupTimer, MemberTimeout, TimerQueue, millis};
use super::{GroupCoordinatorConfig, GroupEvent, GroupEventKind, OperationContext};
use crate::config::GroupKey;
use crate::release::switches::Switch;
use crate::wire::Offset;

/// What a group needs from its shard during one operation: somewhere to put records, replies and events, the
/// configuration, and its timers.
pub(super) struct GroupContext<'a, 'o> {
    pub group_id: &'a Arc<str>,
    pub operation: &'a mut OperationContext<'o>,
    pub config: &'a GroupCoordinatorConfig,
    pub timers: &'a mut TimerQueue,
    pub high_watermark: Offset,
}

impl GroupContext<'_, '_> {
    /// Whether the release that Ottla answers as has this behaviour.
    pub fn has(&self, switch: Switch) -> bool {
        self.config.kafka_version.has(switch)
    }

    /// Returns the value of a group config, or `default` if it is not set for this group.
    pub fn group_config(&self, key: GroupKey<i32>, default: i32) -> i32 {
        let overrides = self.operation.metadata.group_overrides(self.group_id);
        overrides.and_then(|overrides| overrides.get(key)).unwrap_or(default)
    }

    pub fn emit_event(&mut self, kind: GroupEventKind) {
        self.operation.emit(GroupEvent { group_id: self.group_id.clone(), kind });
    }

    /// Schedules a timer to expire `timeout_ms` from now, replacing any earlier deadline.
    pub fn schedule_timer(&mut self, timer: GroupTimer, timeout_ms: impl Into<i64>) {
        self.timers.set((self.group_id.clone(), timer), self.operation.now.instant + millis(timeout_ms));
    }

    pub fn is_timer_scheduled(&self, timer: GroupTimer) -> bool {
        self.timers.is_set(&(self.group_id.clone(), timer))
    }

    pub fn cancel_timer(&mut self, timer: GroupTimer) {
        self.timers.cancel((self.group_id.clone(), timer));
    }

    pub fn cancel_all_timers(&mut self) {
        self.timers.cancel_group(self.group_id);
    }

    /// Schedules one of a member's timeouts, replacing any earlier deadline.
    pub fn schedule_member_timeout(&mut self, member_id: &Arc<str>, timeout: MemberTimeout, timeout_ms: i32) {
        self.schedule_timer(GroupTimer::Member(member_id.clone(), timeout), timeout_ms);
    }

    pub fn is_member_timeout_scheduled(&self, member_id: &Arc<str>, timeout: MemberTimeout) -> bool {
        self.is_timer_scheduled(GroupTimer::Member(member_id.clone(), timeout))
    }

    pub fn cancel_member_timeout(&mut self, member_id: &Arc<str>, timeout: MemberTimeout) {
        self.cancel_timer(GroupTimer::Member(member_id.clone(), timeout));
    }

    pub fn cancel_member_timeouts(&mut self, member_id: &Arc<str>) {
        for timeout in [MemberTimeout::Session, MemberTimeout::Rebalance, MemberTimeout::Join, MemberTimeout::Sync] {
            self.cancel_member_timeout(member_id, timeout);
        }
    }
}
