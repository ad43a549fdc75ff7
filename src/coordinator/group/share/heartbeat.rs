//! ShareGroupHeartbeat. A member uses this one API to join, to receive its assignment and to leave.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{
    ShareGroup, ShareGroupRecord, ShareMemberMetadata, StateChange, assignor, hashing_assignor,
    reschedule_session_timeout,
};
use crate::config::group_keys;
use crate::coordinator::group::modern::{
    CurrentAssignment, JOIN_GROUP_MEMBER_EPOCH, LEAVE_GROUP_MEMBER_EPOCH, is_blank, metadata_hash,
};
use crate::coordinator::group::records::check_string_lengths;
use crate::coordinator::group::{
    Assignment, ClientInfo, GroupContext, GroupEventKind, LeaveReason, MemberIdentity, RebalanceReason,
};
use crate::coordinator::shard::MetadataView;
use crate::release::switches::groups::{ASSIGNMENTS_ARE_BATCHED, KNOWN_MEMBERS_MAY_REJOIN};
use crate::release::switches::share_groups::SHARE_MEMBERS_ARE_HASHED_TO_PARTITIONS;
use crate::wire::{ErrorCode, KafkaError, Offset};

/// A ShareGroupHeartbeat request. A field that is None is unchanged since the member's previous heartbeat.
#[derive(Clone)]
pub(crate) struct ShareHeartbeatParams<'a> {
    pub member_id: &'a str,
    pub epoch: i32,
    pub client: ClientInfo,
    pub rack_id: Option<&'a str>,
    pub topics: Option<BTreeSet<Arc<str>>>,
}

/// The content of a successful ShareGroupHeartbeat response, and the work that must follow it.
#[derive(Debug)]
pub(crate) struct ShareHeartbeatResult {
    pub epoch: i32,
    pub heartbeat_interval_ms: i32,
    /// The member's assignment. None if the member already has it.
    pub assignment: Option<Assignment>,
    /// The subscribed partitions that have no state yet, each with its first start offset.
    pub initialization: Option<StateChange<Offset>>,
}

impl ShareHeartbeatParams<'_> {
    /// Validates the request itself. Every broker does this, whether or not it coordinates the group.
    pub fn validate(&self, group_id: &str) -> Result<(), KafkaError> {
        let rules = [
            (is_blank(self.member_id), "MemberId can't be empty."),
            (is_blank(group_id), "GroupId can't be empty."),
            (self.rack_id.is_some_and(is_blank), "RackId can't be empty."),
            (
                self.is_joining() && self.topics.as_ref().is_none_or(BTreeSet::is_empty),
                "SubscribedTopicNames must be set in first request.",
            ),
            (self.epoch < LEAVE_GROUP_MEMBER_EPOCH, "MemberEpoch is invalid."),
        ];
        if let Some((_, reason)) = rules.into_iter().find(|(is_broken, _)| *is_broken) {
            return Err(KafkaError::new(ErrorCode::InvalidRequest, reason));
        }
        let topics = self.topics.iter().flatten().map(|topic| &**topic);
        Ok(check_string_lengths([group_id, self.member_id].into_iter().chain(self.rack_id).chain(topics))?)
    }

    pub(in crate::coordinator::group) fn is_joining(&self) -> bool {
        self.epoch == JOIN_GROUP_MEMBER_EPOCH
    }

    pub(in crate::coordinator::group) fn is_leaving(&self) -> bool {
        self.epoch == LEAVE_GROUP_MEMBER_EPOCH
    }

    /// Returns the member's metadata with this heartbeat's changes applied, or None if it changes nothing.
    pub(in crate::coordinator::group) fn changed_metadata(
        &self,
        known: &ShareMemberMetadata,
    ) -> Option<ShareMemberMetadata> {
        let rack_id = self.rack_id.or(known.rack_id.as_deref());
        let topics = self.topics.as_ref().filter(|topics| **topics != known.subscribed_topic_names);
        (topics.is_some() || rack_id != known.rack_id.as_deref() || self.client != known.client).then(|| {
            ShareMemberMetadata {
                rack_id: rack_id.map(Arc::from),
                client: self.client.clone(),
                subscribed_topic_names: topics.unwrap_or(&known.subscribed_topic_names).clone(),
            }
        })
    }
}

impl ShareGroup {
    pub fn heartbeat(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        heartbeat: ShareHeartbeatParams<'_>,
    ) -> Result<ShareHeartbeatResult, KafkaError> {
        let member_id = self.validate_heartbeat(context, &heartbeat)?;
        if heartbeat.is_leaving() {
            self.remove_member(context, &member_id, LeaveReason::Left);
            let epoch = heartbeat.epoch;
            return Ok(ShareHeartbeatResult {
                epoch,
                heartbeat_interval_ms: 0,
                assignment: None,
                initialization: None,
            });
        }
        let subscription_change = self.upsert_member(context, &member_id, &heartbeat);
        let may_have_unsubscribed = subscription_change.is_some();
        self.update_target_assignment(context, subscription_change);
        let has_changed = self.reconcile(context, &member_id, may_have_unsubscribed);
        reschedule_session_timeout(context, &member_id);

        let initialization = self.initialize_subscribed_partitions(context);
        let current = &self.members()[&member_id].current;
        Ok(ShareHeartbeatResult {
            epoch: current.epoch,
            heartbeat_interval_ms: context.group_config(
                group_keys::SHARE_HEARTBEAT_INTERVAL_MS,
                context.config.group_share_heartbeat_interval_ms,
            ),
            assignment: (has_changed || heartbeat.topics.is_some()).then(|| current.assigned.clone()),
            initialization,
        })
    }

    /// Makes the checks that depend on the group's state, and returns the member id.
    fn validate_heartbeat(
        &self,
        context: &GroupContext<'_, '_>,
        heartbeat: &ShareHeartbeatParams<'_>,
    ) -> Result<Arc<str>, KafkaError> {
        if !self.members().contains_key(heartbeat.member_id) && !heartbeat.is_leaving() {
            let max_size = context.config.group_share_max_size;
            if self.members().len() >= max_size {
                let message = format!("The share group has reached its maximum capacity of {max_size} members.");
                return Err(KafkaError::new(ErrorCode::GroupMaxSizeReached, message));
            }
            if heartbeat.is_joining() {
                return Ok(heartbeat.member_id.into());
            }
        }
        let identity = MemberIdentity { member_id: heartbeat.member_id, instance_id: None };
        let (member_id, member) = self.modern.find_member(context.group_id, identity)?;
        let may_rejoin = heartbeat.is_joining() && context.has(KNOWN_MEMBERS_MAY_REJOIN);
        if !heartbeat.is_leaving() && !may_rejoin {
            check_member_epoch(&member.current, heartbeat.epoch)?;
        }
        Ok(member_id.clone())
    }

    /// Adds the member or updates its metadata. Returns the reason to rebalance, if its subscription has changed.
    fn upsert_member(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        member_id: &Arc<str>,
        heartbeat: &ShareHeartbeatParams<'_>,
    ) -> Option<RebalanceReason> {
        let known = self.members().get(member_id).map(|member| &member.metadata);
        let metadata = match known {
            Some(known) => heartbeat.changed_metadata(known)?,
            None => heartbeat.changed_metadata(&ShareMemberMetadata::default())?,
        };
        let cause = match known {
            Some(known) => (known.subscribed_topic_names != metadata.subscribed_topic_names)
                .then(|| RebalanceReason::SubscriptionChanged(member_id.clone())),
            None => {
                let client = metadata.client.clone();
                context.emit_event(GroupEventKind::MemberJoined { member_id: member_id.clone(), client });
                Some(RebalanceReason::MemberJoined(member_id.clone()))
            }
        };
        self.write(context, ShareGroupRecord::MemberMetadata(member_id.clone(), Some(metadata)));
        cause
    }

    /// Bumps the group epoch if `cause` is set, the subscribed topics have changed or more of their partitions have
    /// state. Then computes a new target assignment if one is needed, and the assignment interval has passed.
    fn update_target_assignment(&mut self, context: &mut GroupContext<'_, '_>, mut cause: Option<RebalanceReason>) {
        let metadata_view = context.operation.metadata;
        if cause.is_none() && self.modern.needs_metadata_refresh() {
            self.has_all_state = false;
            let is_assigning = self.modern.needs_target_assignment() && context.has(ASSIGNMENTS_ARE_BATCHED);
            if metadata_hash(self.subscribed_topics(), metadata_view) != self.modern.metadata_hash() {
                cause = Some(RebalanceReason::TopicsChanged);
            } else if !is_assigning && self.has_unassigned_partitions(metadata_view) {
                cause = Some(RebalanceReason::PartitionsInitialized);
            }
        } else if cause.is_none() && !context.has(ASSIGNMENTS_ARE_BATCHED) {
            // Such a release bumps the epoch once more for the partitions that a member left behind, or unsubscribed from.
            cause = self.has_unassigned_partitions(metadata_view).then_some(RebalanceReason::PartitionsInitialized);
        }
        if let Some(cause) = cause {
            self.bump_group_epoch(context, cause);
        }
        self.modern.mark_metadata_refreshed();

        let interval_ms = context
            .group_config(group_keys::SHARE_ASSIGNMENT_INTERVAL_MS, context.config.group_share_assignment_interval_ms);
        let now_ms = context.operation.now.wall_ms;
        if self.modern.needs_target_assignment() && self.modern.has_assignment_interval_passed(interval_ms, now_ms) {
            self.write_target_assignment(context);
        }
    }

    fn write_target_assignment(&mut self, context: &mut GroupContext<'_, '_>) {
        let hashes = context.config.kafka_version.has(SHARE_MEMBERS_ARE_HASHED_TO_PARTITIONS);
        let assign = if hashes { hashing_assignor::assign } else { assignor::assign };
        let targets = assign(self.members(), self.initialized_partitions(), context.operation.metadata);
        for (member_id, target) in targets {
            if self.members()[&member_id].target.as_ref() != Some(&target) {
                self.write(context, ShareGroupRecord::TargetAssignment(member_id, Some(target)));
            }
        }
        let timestamp_ms = if context.has(ASSIGNMENTS_ARE_BATCHED) { context.operation.now.wall_ms } else { 0 };
        self.write(context, ShareGroupRecord::AssignmentEpoch(Some((self.modern.group_epoch(), timestamp_ms))));
    }

    /// Whether a subscribed partition has state but is in no member's target assignment.
    pub(super) fn has_unassigned_partitions(&self, metadata_view: &dyn MetadataView) -> bool {
        let assigned: BTreeSet<_> = self.members().values().flat_map(|member| member.target().iter()).collect();
        let topics = self.subscribed_topics().into_iter().filter_map(|name| metadata_view.topic(name));
        let mut partitions = topics.flat_map(|topic| self.initialized_partitions().of_topic(topic.id));
        partitions.any(|partition| !assigned.contains(partition))
    }

    /// Gives the member the part of its target assignment that it still subscribes to. Returns whether its partitions
    /// have changed.
    fn reconcile(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        member_id: &Arc<str>,
        may_have_unsubscribed: bool,
    ) -> bool {
        let member = &self.members()[member_id];
        let (previous, epoch) = (&member.current, self.modern.assignment_epoch());
        if previous.epoch == epoch && !may_have_unsubscribed {
            return false;
        }
        let is_subscribed = |topic_id| {
            let topic = context.operation.metadata.topic_by_id(topic_id);
            topic.is_some_and(|topic| member.metadata.subscribed_topic_names.contains(topic.name))
        };
        let current = CurrentAssignment {
            epoch,
            previous_epoch: if previous.epoch == epoch { previous.previous_epoch } else { previous.epoch },
            assigned: Assignment(member.target().iter().copied().filter(|(topic, _)| is_subscribed(*topic)).collect()),
            ..CurrentAssignment::default()
        };
        let has_changed = current.assigned != previous.assigned;
        if current != *previous {
            self.write(context, ShareGroupRecord::CurrentAssignment(member_id.clone(), Some(current)));
            if self.modern.is_stable() {
                context.emit_event(GroupEventKind::RebalanceEnded { generation: epoch, members: self.members().len() });
            }
        }
        has_changed
    }
}

/// The previous epoch is accepted, since the member may have missed the response with the new one.
fn check_member_epoch(current: &CurrentAssignment, epoch: i32) -> Result<(), KafkaError> {
    let (relation, detail) = if epoch > current.epoch {
        ("greater", String::new())
    } else if epoch < current.epoch && epoch != current.previous_epoch {
        ("smaller", format!(", and it does not match the previous member epoch ({})", current.previous_epoch))
    } else {
        return Ok(());
    };
    let message = format!(
        "The share group member has a {relation} member epoch ({epoch}) than the one known by the group coordinator \
         ({}){detail}. The member must abandon all its partitions and rejoin.",
        current.epoch
    );
    Err(KafkaError::new(ErrorCode::FencedMemberEpoch, message))
}
