//! The group coordinator: group membership, partition assignment and committed offsets.
//!
//! A [`GroupCoordinatorShard`] holds the groups of one partition of `__consumer_offsets`. As in Kafka, its requests are
//! handled by `group_metadata_manager` (members) and `offset_metadata_manager` (offsets). A group is either a `classic`
//! group or a KIP-848 `consumer` group, and `migration` converts between the two. `modern` has the part of a KIP-848
//! group that is not specific to consumers. Offsets belong to the group id, so they survive a migration. `timeouts` is
//! the entry point for session expiry and rebalance timeouts.
//!
//! Invariants:
//! - A request that fails writes no member or offset record, because all checks come before the first write.
//! - Every waiting JoinGroup or SyncGroup gets a reply, at the latest when its member or group is removed.
//! - Only the [`TimerQueue`] and the offset retention check cause work without a request.

mod assignment;
mod assignor;
mod classic;
mod committed_view;
mod config;
mod consumer;
mod context;
pub(crate) mod embedded_protocol;
mod event;
mod group_metadata_manager;
mod hidden_groups;
mod member;
mod membership;
mod memory_limit;
mod migration;
mod modern;
mod offset_metadata_manager;
mod offsets;
mod overview;
mod records;
mod replay;
mod share;
mod share_group_manager;
mod state;
pub(crate) mod streams;
#[cfg(test)]
mod tests;
mod timeouts;
mod timer_queue;
mod usage;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

pub(crate) use assignment::Assignment;
pub(crate) use classic::{
    ClassicGroupDescription, ClassicGroupReply, JoinGroupError, JoinGroupParams, JoinGroupResult, SupportedProtocol,
    SyncGroupParams,
};
pub(crate) use config::GroupCoordinatorConfig;
pub(crate) use consumer::{
    ConsumerGroupDescription, ConsumerHeartbeatParams, ConsumerHeartbeatResult, MemberDescription, TopicAssignment,
    compile_pattern,
};
use context::GroupContext;
pub(crate) use event::{GroupEvent, GroupEventKind, LeaveReason, RebalanceReason};
pub(crate) use group_metadata_manager::GroupListing;
use hidden_groups::HiddenGroups;
pub(crate) use member::{ClientInfo, MemberIdentity, TopicAuthorizer};
use membership::Membership;
pub(crate) use offsets::{GroupOffsets, OffsetAndMetadata, OffsetCommitParams};
pub(crate) use overview::{GroupOverview, MemberOverview};
pub(crate) use share::{
    ShareGroupDescription, ShareHeartbeatParams, ShareHeartbeatResult, ShareMemberDescription, StartOffsets,
    StateChange,
};
pub(crate) use state::{GroupState, GroupType};
use timer_queue::{TimerQueue, millis};
use usage::{GroupUsage, ShardUsage};

use crate::coordinator::shard::{self, CoordinatorRecord, CoordinatorShard};
use crate::limit::Limits;
use crate::wire::{KafkaError, Offset, ProducerId};

type OperationContext<'a> = shard::OperationContext<'a, GroupCoordinatorShard>;

/// The groups of one partition of `__consumer_offsets`.
pub(crate) struct GroupCoordinatorShard {
    config: Arc<GroupCoordinatorConfig>,
    groups: BTreeMap<Arc<str>, Group>,
    hidden_groups: HiddenGroups,
    usage: ShardUsage,
    timers: TimerQueue,
    next_retention_check: Option<Instant>,
    /// The high watermark of the shard's partition.
    high_watermark: Offset,
}

/// Everything stored under one group id.
#[derive(Default)]
struct Group {
    membership: Membership,
    /// The estimated memory of `membership`. It is recomputed after operations that may grow it or that change the
    /// number of members.
    membership_bytes: usize,
    offsets: GroupOffsets,
}

impl GroupCoordinatorShard {
    pub fn new(config: Arc<GroupCoordinatorConfig>, limits: &Limits) -> Self {
        let usage = ShardUsage::new(limits);
        Self {
            config,
            groups: BTreeMap::new(),
            hidden_groups: HiddenGroups::default(),
            usage,
            timers: TimerQueue::default(),
            next_retention_check: None,
            high_watermark: Offset::MAX,
        }
    }

    /// Reacts to a metadata change. `changed` has the topics that were created or gained partitions. Offsets of
    /// `deleted` topics are removed.
    pub fn on_topics_changed(
        &mut self,
        context: &mut OperationContext<'_>,
        changed: &[Arc<str>],
        deleted: &[Arc<str>],
    ) {
        for group in self.groups.values_mut() {
            match &mut group.membership {
                // The members of a classic group watch the metadata themselves, and rejoin.
                Membership::Absent | Membership::Classic(_) => {}
                Membership::Share(group) => group.request_metadata_refresh(),
                Membership::Consumer(group) => {
                    group.request_metadata_refresh();
                    if !changed.is_empty() {
                        group.request_regex_refresh();
                    }
                }
                Membership::Streams(group) => group.request_metadata_refresh(),
            }
        }
        if !deleted.is_empty() {
            self.with_each_group(context, |group, context| {
                group.offsets.delete_where(context, |partition| deleted.contains(&partition.topic));
                if let Membership::Share(group) = &mut group.membership {
                    group.forget_deleted_topics(context);
                }
                if context.config.is_old_coordinator() {
                    group.delete_if_unused(context);
                }
            });
        }
    }

    /// Checks that the cluster's limits allow `members` more members and `offsets` more offsets, and the group itself
    /// if it is new.
    fn check_count_limits(&self, group_id: &str, members: usize, offsets: usize) -> Result<(), KafkaError> {
        let groups = usize::from(!self.groups.contains_key(group_id));
        self.usage.check_room_for(GroupUsage { groups, members, offsets, ..GroupUsage::default() })
    }

    /// Runs `action` on a group, creating the group if necessary, and updates the usage counts. A group that is left
    /// with no membership and no offsets is dropped.
    fn with_group<T>(
        &mut self,
        operation: &mut OperationContext<'_>,
        group_id: &str,
        action: impl FnOnce(&mut Group, &mut GroupContext<'_, '_>) -> T,
    ) -> T {
        let (group_id, mut group) =
            self.groups.remove_entry(group_id).unwrap_or_else(|| (group_id.into(), Group::default()));
        let mut context = GroupContext {
            group_id: &group_id,
            operation,
            config: &self.config,
            timers: &mut self.timers,
            high_watermark: self.high_watermark,
        };
        let before = group.usage(&group_id);
        let result = action(&mut group, &mut context);
        if group.usage(&group_id).members != before.members {
            group.update_membership_bytes();
        }
        self.usage.replace(before, group.usage(&group_id));
        if !group.has_no_state() {
            self.groups.insert(group_id, group);
        }
        result
    }

    /// Like `with_group`, for every group. The records of different groups may go into different batches.
    fn with_each_group(
        &mut self,
        operation: &mut OperationContext<'_>,
        mut action: impl FnMut(&mut Group, &mut GroupContext<'_, '_>),
    ) {
        self.groups.retain(|group_id, group| {
            let mut context = GroupContext {
                group_id,
                operation,
                config: &self.config,
                timers: &mut self.timers,
                high_watermark: self.high_watermark,
            };
            let before = group.usage(group_id);
            action(group, &mut context);
            group.update_membership_bytes();
            self.usage.replace(before, group.usage(group_id));
            operation.allow_split();
            !group.has_no_state()
        });
    }

    fn schedule_retention_check(&mut self, context: &OperationContext<'_>) {
        let interval = millis(self.config.offsets_retention_check_interval_ms);
        self.next_retention_check = context.now.instant.checked_add(interval);
    }
}

impl CoordinatorShard for GroupCoordinatorShard {
    type Reply = ClassicGroupReply;
    type Event = GroupEvent;

    fn replay(
        &mut self,
        offset: Offset,
        transaction: Option<ProducerId>,
        record: &CoordinatorRecord,
    ) -> anyhow::Result<()> {
        self.replay_record(offset, transaction, record)
    }

    fn end_transaction(&mut self, producer: ProducerId, committed: bool) {
        for (group_id, group) in &mut self.groups {
            let before = group.usage(group_id);
            group.offsets.end_transaction(producer, committed, self.high_watermark);
            self.usage.replace(before, group.usage(group_id));
        }
    }

    fn set_high_watermark(&mut self, high_watermark: Offset) {
        self.high_watermark = high_watermark;
    }

    fn on_loaded(&mut self, context: &mut OperationContext<'_>) {
        let metadata_view = context.metadata;
        self.with_each_group(context, |group, context| {
            // A topic may have been deleted while this partition had no coordinator.
            group.offsets.delete_where(context, |partition| metadata_view.topic(&partition.topic).is_none());
            group.membership.on_loaded(context);
        });
        self.schedule_retention_check(context);
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.timers.next().into_iter().chain(self.next_retention_check).min()
    }

    fn run_timers(&mut self, context: &mut OperationContext<'_>) {
        self.run_expired_timers(context);
        if self.next_retention_check.is_some_and(|check| check <= context.now.instant) {
            self.with_each_group(context, Group::delete_expired_offsets);
            self.schedule_retention_check(context);
        }
    }

    /// As in Kafka, an error response to JoinGroup or SyncGroup does not wait for a commit. If MEMBER_ID_REQUIRED were
    /// lost to a commit timeout, the pending member would block the next rebalance until its session timed out.
    fn waits_for_commit(reply: &ClassicGroupReply) -> bool {
        !matches!(reply, ClassicGroupReply::Join(Err(_)) | ClassicGroupReply::Sync(Err(_)))
    }
}

impl Group {
    fn has_no_state(&self) -> bool {
        self.membership.is_absent() && self.offsets.is_empty()
    }
}
