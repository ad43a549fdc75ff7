//! Share groups (KIP-932), like Kafka's `ShareGroup`: members read the same partitions, and the leader of each partition
//! hands its records out among them.
//!
//! The epochs, the members and the target assignment are in [`ModernGroup`]. No partition has one owner, so nothing is
//! revoked, and a member gets its whole target assignment with its next heartbeat. The group has no committed offsets.
//! The share coordinator stores its progress, and `state_partitions` tracks for which partitions it does.
//!
//! Invariant: a partition is assigned only once its state is initialized.

mod assignor;
mod describe;
mod hashing_assignor;
mod heartbeat;
mod memory;
pub(super) mod records;
mod state_partitions;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

pub(crate) use describe::{ShareGroupDescription, ShareMemberDescription};
pub(crate) use heartbeat::{ShareHeartbeatParams, ShareHeartbeatResult};
pub(super) use memory::Growth;
pub(super) use records::ShareGroupRecord;
use state_partitions::StatePartitions;
pub(crate) use state_partitions::{StartOffsets, StateChange};

use super::modern::{ModernGroup, ModernGroupMember, ModernMemberMetadata, metadata_hash};
use super::timer_queue::MemberTimeout;
use super::{ClientInfo, GroupContext, GroupEventKind, GroupState, LeaveReason, RebalanceReason};
use crate::config::group_keys;
use crate::coordinator::shard::MetadataView;
use crate::release::KafkaVersion;
use crate::release::switches::groups::{ASSIGNMENTS_ARE_BATCHED, CONSUMER_GROUPS_START_AT_EPOCH_1};

pub(super) type ShareGroupMember = ModernGroupMember<ShareMemberMetadata>;

/// What a member reports about itself: Kafka's `ShareGroupMemberMetadataValue`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct ShareMemberMetadata {
    pub rack_id: Option<Arc<str>>,
    pub client: ClientInfo,
    pub subscribed_topic_names: BTreeSet<Arc<str>>,
}

pub(super) struct ShareGroup {
    modern: ModernGroup<ShareMemberMetadata>,
    state_partitions: StatePartitions,
    /// False while a subscribed partition may lack state.
    has_all_state: bool,
    /// Alive while the broker carries out a [`StateChange`] of this group.
    state_change: Weak<()>,
}

impl ShareGroup {
    /// Creates a group without members, whose empty target assignment is for its first epoch.
    pub fn new(kafka_version: KafkaVersion) -> Self {
        let epoch = kafka_version.has(CONSUMER_GROUPS_START_AT_EPOCH_1).into();
        let mut modern = ModernGroup::default();
        modern.set_group_epoch(epoch, 0);
        modern.set_assignment_epoch(epoch, 0);
        Self { modern, state_partitions: StatePartitions::default(), has_all_state: false, state_change: Weak::new() }
    }

    pub fn apply(&mut self, record: ShareGroupRecord) {
        match record {
            ShareGroupRecord::GroupEpoch(value) => {
                let (group_epoch, metadata_hash) = value.unwrap_or_default();
                self.modern.set_group_epoch(group_epoch, metadata_hash);
            }
            ShareGroupRecord::AssignmentEpoch(value) => {
                let (assignment_epoch, timestamp_ms) = value.unwrap_or_default();
                self.modern.set_assignment_epoch(assignment_epoch, timestamp_ms);
            }
            ShareGroupRecord::MemberMetadata(id, metadata) => self.modern.set_member_metadata(id, metadata),
            ShareGroupRecord::TargetAssignment(id, target) => self.modern.set_target_assignment(id, target),
            ShareGroupRecord::CurrentAssignment(id, current) => self.modern.set_current_assignment(id, current),
            ShareGroupRecord::StatePartitions(partitions) => {
                self.state_partitions = partitions.unwrap_or_default();
                self.modern.request_metadata_refresh();
            }
        }
    }

    /// Returns the tombstones that delete every record of the group.
    pub fn tombstones(&self) -> Vec<ShareGroupRecord> {
        let members = self.members().keys().flat_map(ShareGroupRecord::member_tombstones);
        let group = [
            ShareGroupRecord::AssignmentEpoch(None),
            ShareGroupRecord::StatePartitions(None),
            ShareGroupRecord::GroupEpoch(None),
        ];
        members.chain(group).collect()
    }

    /// Starts every member's session, and drops the topics that were deleted while the group had no coordinator.
    pub fn on_loaded(&mut self, context: &mut GroupContext<'_, '_>) {
        self.members().keys().for_each(|member_id| reschedule_session_timeout(context, member_id));
        self.forget_deleted_topics(context);
    }

    /// Makes the next heartbeat check whether the subscribed topics have changed.
    pub fn request_metadata_refresh(&mut self) {
        self.modern.request_metadata_refresh();
    }

    pub fn remove_member(&mut self, context: &mut GroupContext<'_, '_>, member_id: &Arc<str>, reason: LeaveReason) {
        ShareGroupRecord::member_tombstones(member_id).into_iter().for_each(|record| self.write(context, record));
        context.cancel_member_timeouts(member_id);
        context.emit_event(GroupEventKind::MemberLeft { member_id: member_id.clone(), reason });
        self.bump_group_epoch(context, RebalanceReason::MemberRemoved(member_id.clone(), reason));
    }

    pub fn members(&self) -> &BTreeMap<Arc<str>, ShareGroupMember> {
        self.modern.members()
    }

    pub fn is_empty(&self) -> bool {
        self.members().is_empty()
    }

    /// A share group with members is always reported as stable.
    pub fn state(&self) -> GroupState {
        if self.is_empty() { GroupState::Empty } else { GroupState::Stable }
    }

    /// Whether every subscribed partition is assigned, and every member has received its assignment.
    pub fn is_rebalance_complete(&self, metadata_view: &dyn MetadataView) -> bool {
        self.is_empty()
            || (self.modern.is_stable()
                && self.partitions_without_state(metadata_view).is_empty()
                && !self.has_unassigned_partitions(metadata_view))
    }

    pub fn subscribed_topics(&self) -> BTreeSet<&str> {
        self.modern.subscribed_topic_names().map(|topic| &**topic).collect()
    }

    /// Appends a record and applies it.
    fn write(&mut self, context: &mut GroupContext<'_, '_>, record: ShareGroupRecord) {
        context.operation.append(records::encode(context.group_id, &record));
        self.apply(record);
    }

    /// Bumps the group epoch. The next heartbeat computes the target assignment for it.
    fn bump_group_epoch(&mut self, context: &mut GroupContext<'_, '_>, cause: RebalanceReason) {
        let epoch = self.modern.group_epoch().saturating_add(1);
        let hash = metadata_hash(self.subscribed_topics(), context.operation.metadata);
        self.write(context, ShareGroupRecord::GroupEpoch(Some((epoch, hash))));
        if self.is_empty() && context.has(ASSIGNMENTS_ARE_BATCHED) {
            // The next member then has no assignment interval to wait for.
            self.write(context, ShareGroupRecord::AssignmentEpoch(Some((epoch, 0))));
        }
        self.has_all_state = false;
        context.emit_event(match self.members().len() {
            0 => GroupEventKind::RebalanceEnded { generation: epoch, members: 0 },
            _ => GroupEventKind::RebalanceStarted(cause),
        });
    }
}

impl ModernMemberMetadata for ShareMemberMetadata {
    fn subscribed_topic_names(&self) -> &BTreeSet<Arc<str>> {
        &self.subscribed_topic_names
    }

    fn instance_id(&self) -> Option<&str> {
        None
    }
}

fn reschedule_session_timeout(context: &mut GroupContext<'_, '_>, member_id: &Arc<str>) {
    let timeout_ms =
        context.group_config(group_keys::SHARE_SESSION_TIMEOUT_MS, context.config.group_share_session_timeout_ms);
    context.schedule_member_timeout(member_id, MemberTimeout::Session, timeout_ms);
}
