//! Streams groups (KIP-1071), like Kafka's `StreamsGroup`: KIP-848's reconciliation, over tasks instead of partitions.
//!
//! The epochs, the members and their assignments are in [`ModernGroup`]. The first member brings the application's
//! `topology`. `internal_topics` fits it to the cluster's topics, and until they all fit the group is `NotReady` and
//! assigns nothing. The handler creates the internal topics that a heartbeat's result names.
//!
//! Invariants:
//! - A task is active on at most one member, counting those that have yet to revoke it.
//! - No member is given a task that another member of its process has, since they share a state directory.

mod assignor;
mod config;
mod describe;
mod endpoints;
mod heartbeat;
mod internal_topics;
mod member;
mod memory;
mod offsets;
mod reconciliation;
pub(super) mod records;
mod refined_assignment;
mod request;
mod status;
mod target_assignment;
mod task;
mod task_processes;
mod topology;
mod topology_cache;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use assignor::ASSIGNOR_NAME;
use config::AssignmentConfigs;
pub(crate) use config::StreamsGroupConfig;
pub(crate) use describe::{StreamsGroupDescription, StreamsMemberDescription};
pub(crate) use endpoints::EndpointPartitions;
pub(crate) use heartbeat::{StreamsHeartbeatResult, is_refused_topology_update};
use internal_topics::ConfiguredTopology;
pub(crate) use member::Endpoint;
use member::{MemberTaskOffsets, StreamsGroupMember, StreamsMemberMetadata};
pub(super) use records::StreamsGroupRecord;
use refined_assignment::RefinedAssignment;
pub(crate) use request::StreamsHeartbeatParams;
pub(crate) use status::{Status, StatusCode};
use task::Task;
pub(crate) use task::{TaskId, TaskList, TaskOffsets, TaskRole, Tasks};
use task_processes::TaskProcesses;
pub(crate) use topology::{CopartitionGroup, InternalTopic, Subtopology, Topology, invalid_topology};
use topology_cache::TopologyCache;

use super::modern::ModernGroup;
use super::timer_queue::MemberTimeout;
use super::{GroupContext, GroupEventKind, GroupState, LeaveReason, RebalanceReason};

/// Enough for three topics with an error each.
const MAX_CREATION_FAILURE_BYTES: usize = 1500;

#[derive(Clone)]
pub(super) struct StreamsGroup {
    modern: ModernGroup<StreamsMemberMetadata, Task>,
    task_processes: TaskProcesses,
    /// It is None only while the group's first member joins, or its records are replayed.
    topology: Option<Arc<Topology>>,
    /// The epoch of the topology, if all its topics were in order when the group epoch was bumped.
    validated_topology_epoch: Option<i32>,
    assignment_configs: Option<AssignmentConfigs>,
    unstored: UnstoredState,
}

/// The state that no record stores, so a new coordinator starts without it.
#[derive(Clone, Default)]
struct UnstoredState {
    configured_topology: TopologyCache,
    /// The group epoch of the last heartbeat that bumped it, unless the topics have changed since. As in Kafka, a group
    /// that has reached this epoch takes its stored metadata hash to be current, even if that heartbeat failed.
    metadata_checked_at_epoch: Option<i32>,
    /// Why the missing internal topics could not be created, unless the topics have changed since.
    creation_failure: Option<String>,
    refined_assignment: Option<RefinedAssignment>,
    task_offsets: BTreeMap<Arc<str>, MemberTaskOffsets>,
    /// The first member that asked all to shut down. The request stands until the group is empty.
    shutdown_requested_by: Option<Arc<str>>,
    /// Is bumped when an endpoint or its tasks change. A member that sends another value gets the list of endpoints.
    endpoint_information_epoch: i32,
}

/// The value of the record that has the group epoch.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct StreamsGroupMetadata {
    epoch: i32,
    metadata_hash: i64,
    validated_topology_epoch: Option<i32>,
    assignment_configs: Option<AssignmentConfigs>,
}

/// A new group is at epoch 1 with an empty assignment, so its first member gets epoch 2.
impl Default for StreamsGroup {
    fn default() -> Self {
        let mut modern = ModernGroup::default();
        modern.set_group_epoch(1, 0);
        modern.set_assignment_epoch(1, 0);
        Self {
            modern,
            task_processes: TaskProcesses::default(),
            topology: None,
            validated_topology_epoch: None,
            assignment_configs: None,
            unstored: UnstoredState::default(),
        }
    }
}

impl StreamsGroup {
    pub fn apply(&mut self, record: StreamsGroupRecord) {
        match record {
            StreamsGroupRecord::GroupMetadata(value) => {
                let metadata = value.unwrap_or_default();
                self.modern.set_group_epoch(metadata.epoch, metadata.metadata_hash);
                self.validated_topology_epoch = metadata.validated_topology_epoch;
                self.assignment_configs = metadata.assignment_configs;
            }
            StreamsGroupRecord::Topology(topology) => self.topology = topology,
            StreamsGroupRecord::AssignmentEpoch(value) => {
                let (assignment_epoch, timestamp_ms) = value.unwrap_or_default();
                self.modern.set_assignment_epoch(assignment_epoch, timestamp_ms);
            }
            StreamsGroupRecord::MemberMetadata(id, Some(metadata)) => {
                self.change_member(&id, |modern| modern.set_member_metadata(id.clone(), Some(metadata)))
            }
            StreamsGroupRecord::MemberMetadata(id, None) => {
                self.unstored.task_offsets.remove(&id);
                self.change_member(&id, |modern| modern.set_member_metadata(id.clone(), None));
                if self.is_empty() {
                    self.unstored.shutdown_requested_by = None;
                }
            }
            StreamsGroupRecord::TargetAssignment(id, target) => self.modern.set_target_assignment(id, target),
            StreamsGroupRecord::CurrentAssignment(id, current) => {
                self.change_member(&id, |modern| modern.set_current_assignment(id.clone(), current))
            }
        }
    }

    /// Returns the tombstones that delete every record of the group, in Kafka's order.
    pub fn tombstones(&self) -> Vec<StreamsGroupRecord> {
        let members = self.members().keys().flat_map(StreamsGroupRecord::member_tombstones);
        let group = [
            StreamsGroupRecord::AssignmentEpoch(None),
            StreamsGroupRecord::GroupMetadata(None),
            StreamsGroupRecord::Topology(None),
        ];
        members.chain(group).collect()
    }

    /// Starts every member's timeouts.
    pub fn on_loaded(&mut self, context: &mut GroupContext<'_, '_>) {
        // In a compacted log, two members of a process may have seemed to hold a task at once.
        self.modern.members().values().for_each(|member| self.task_processes.add(member));
        let timeout_ms = context.streams_config().session_timeout_ms;
        for (member_id, member) in self.members() {
            context.schedule_member_timeout(member_id, MemberTimeout::Session, timeout_ms);
            reconciliation::update_rebalance_timeout(context, member_id, member);
        }
    }

    /// Removes a member and bumps the group epoch. The next heartbeat computes the target assignment for it.
    pub fn remove_member(&mut self, context: &mut GroupContext<'_, '_>, member_id: &Arc<str>, reason: LeaveReason) {
        self.delete_member(context, member_id, reason);
        context.cancel_member_timeouts(member_id);
        let metadata = StreamsGroupMetadata {
            epoch: self.modern.group_epoch().saturating_add(1),
            metadata_hash: self.modern.metadata_hash(),
            validated_topology_epoch: self.validated_topology_epoch,
            assignment_configs: self.assignment_configs.clone(),
        };
        let epoch = metadata.epoch;
        self.write(context, StreamsGroupRecord::GroupMetadata(Some(metadata)));
        if self.is_empty() {
            // The next member then has no assignment interval to wait for.
            self.write(context, StreamsGroupRecord::AssignmentEpoch(Some((epoch, 0))));
            context.emit_event(GroupEventKind::RebalanceEnded { generation: epoch, members: 0 });
        } else {
            let cause = RebalanceReason::MemberRemoved(member_id.clone(), reason);
            context.emit_event(GroupEventKind::RebalanceStarted(cause));
        }
    }

    /// Makes the next heartbeat check whether the topology's topics have changed.
    pub fn request_metadata_refresh(&mut self) {
        self.modern.request_metadata_refresh();
    }

    pub fn note_creation_failure(&mut self, reason: &str) {
        self.unstored.creation_failure = Some(reason[..reason.floor_char_boundary(MAX_CREATION_FAILURE_BYTES)].into());
    }

    pub fn state(&self) -> GroupState {
        if self.is_empty() {
            GroupState::Empty
        } else if self.topology.as_ref().is_none_or(|topology| Some(topology.epoch) != self.validated_topology_epoch) {
            GroupState::NotReady
        } else if self.modern.needs_target_assignment() {
            GroupState::Assigning
        } else if self.modern.is_stable() {
            GroupState::Stable
        } else {
            GroupState::Reconciling
        }
    }

    pub fn is_empty(&self) -> bool {
        self.members().is_empty()
    }

    pub fn members(&self) -> &BTreeMap<Arc<str>, StreamsGroupMember> {
        self.modern.members()
    }

    pub fn subtopologies(&self) -> &[Subtopology] {
        self.topology.as_ref().map_or(&[], |topology| &topology.subtopologies)
    }

    /// Appends a record and applies it.
    fn write(&mut self, context: &mut GroupContext<'_, '_>, record: StreamsGroupRecord) {
        context.operation.append(records::encode(context.group_id, &record));
        self.apply(record);
    }

    /// Applies a change to one member, and keeps `task_processes` up to date.
    fn change_member(&mut self, member_id: &str, change: impl FnOnce(&mut ModernGroup<StreamsMemberMetadata, Task>)) {
        if let Some(member) = self.modern.members().get(member_id) {
            self.task_processes.remove(member);
        }
        change(&mut self.modern);
        if let Some(member) = self.modern.members().get(member_id) {
            self.task_processes.add(member);
        }
    }

    /// Writes a member's tombstones.
    fn delete_member(&mut self, context: &mut GroupContext<'_, '_>, member_id: &Arc<str>, reason: LeaveReason) {
        StreamsGroupRecord::member_tombstones(member_id).into_iter().for_each(|record| self.write(context, record));
        context.emit_event(GroupEventKind::MemberLeft { member_id: member_id.clone(), reason });
    }
}

impl GroupContext<'_, '_> {
    fn streams_config(&self) -> StreamsGroupConfig {
        self.config.streams.for_group(self.operation.metadata, self.group_id)
    }
}
