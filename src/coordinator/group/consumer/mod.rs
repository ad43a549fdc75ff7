//! Consumer groups (KIP-848), like Kafka's `ConsumerGroup`: the coordinator computes the assignment, and each member
//! converges on it through its own heartbeats, with no group-wide barrier.
//!
//! The epochs, the members and the target assignment are in [`ModernGroup`]. This module adds what is specific to
//! consumers: exclusive ownership of partitions, static members, subscriptions by regular expression, and members that
//! use the classic protocol.
//!
//! Invariant: a partition is assigned to a member only if no other member has it assigned or pending revocation.

mod classic_members;
mod describe;
mod heartbeat;
mod member;
mod member_timers;
mod re2;
mod reconciliation;
pub(super) mod records;
mod regex_subscription;
mod target_assignment;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use describe::{ConsumerGroupDescription, MemberDescription, TopicAssignment};
use heartbeat::ValidatedMember;
pub(crate) use heartbeat::{ConsumerHeartbeatParams, ConsumerHeartbeatResult};
pub(super) use member::{ClassicMemberMetadata, ConsumerGroupMember, MemberMetadata};
pub(crate) use re2::compile as compile_pattern;
pub(super) use records::ConsumerGroupRecord;
use regex_subscription::ResolvedRegex;

use super::modern::{CurrentAssignment, ModernGroup};
use super::offsets::OffsetCommitParams;
use super::{GroupContext, GroupEventKind, LeaveReason, MemberIdentity, RebalanceReason};
use crate::release::switches::groups::{COMMITS_ARE_FENCED_BY_ASSIGNMENT_EPOCH, STATIC_MEMBERS_RETURN_TO_FULL_GROUPS};
use crate::wire::{ErrorCode, KafkaError};

pub(super) struct ConsumerGroup {
    modern: ModernGroup<MemberMetadata>,
    /// The topics that each subscribed regular expression matched. An expression is missing until it is resolved.
    resolved_regexes: BTreeMap<Arc<str>, ResolvedRegex>,
    /// True if no topic or regular expression has been added since `resolved_regexes` was computed.
    regexes_are_resolved: bool,
}

/// What follows from a change to a member's metadata.
#[derive(Default)]
struct MemberUpdate {
    /// The reason to rebalance, if the change requires it.
    cause: Option<RebalanceReason>,
    subscription_changed: bool,
}

impl ConsumerGroup {
    /// Creates a group without members, whose empty target assignment is for `epoch`.
    pub fn at_epoch(epoch: i32) -> Self {
        let mut modern = ModernGroup::default();
        modern.set_group_epoch(epoch, 0);
        modern.set_assignment_epoch(epoch, 0);
        Self { modern, resolved_regexes: BTreeMap::new(), regexes_are_resolved: false }
    }

    /// Appends a record and applies it.
    pub fn write(&mut self, context: &mut GroupContext<'_, '_>, record: ConsumerGroupRecord) {
        context.operation.append(records::encode(context.group_id, &record));
        self.apply(record);
    }

    pub fn apply(&mut self, record: ConsumerGroupRecord) {
        match record {
            ConsumerGroupRecord::GroupEpoch(value) => {
                let (group_epoch, metadata_hash) = value.unwrap_or_default();
                self.modern.set_group_epoch(group_epoch, metadata_hash);
            }
            ConsumerGroupRecord::AssignmentEpoch(value) => {
                let (assignment_epoch, timestamp_ms) = value.unwrap_or_default();
                self.modern.set_assignment_epoch(assignment_epoch, timestamp_ms);
            }
            ConsumerGroupRecord::MemberMetadata(id, metadata) => self.modern.set_member_metadata(id, metadata),
            ConsumerGroupRecord::TargetAssignment(id, target) => self.modern.set_target_assignment(id, target),
            ConsumerGroupRecord::CurrentAssignment(id, current) => self.modern.set_current_assignment(id, current),
            ConsumerGroupRecord::ResolvedRegex(regex, Some(resolved)) => {
                _ = self.resolved_regexes.insert(regex, resolved)
            }
            ConsumerGroupRecord::ResolvedRegex(regex, None) => _ = self.resolved_regexes.remove(&regex),
            ConsumerGroupRecord::PartitionMetadataTombstone => {}
        }
    }

    /// Returns the tombstones that delete every record of the group.
    pub fn tombstones(&self) -> Vec<ConsumerGroupRecord> {
        let members = self.members().keys().flat_map(ConsumerGroupRecord::member_tombstones);
        let regexes = self.resolved_regexes.keys().map(|regex| ConsumerGroupRecord::ResolvedRegex(regex.clone(), None));
        let group = [
            ConsumerGroupRecord::AssignmentEpoch(None),
            ConsumerGroupRecord::PartitionMetadataTombstone,
            ConsumerGroupRecord::GroupEpoch(None),
        ];
        members.chain(regexes).chain(group).collect()
    }

    /// Removes a member, and any regular expression that only it used. The caller must bump the group epoch.
    pub fn remove_member(&mut self, context: &mut GroupContext<'_, '_>, member_id: &Arc<str>, reason: LeaveReason) {
        self.delete_member(context, member_id, reason);
        self.remove_unused_regexes(context);
    }

    /// Checks that the sender of an offset commit is a member with the current member epoch, or may commit from outside.
    pub fn validate_offset_commit(
        &self,
        context: &GroupContext<'_, '_>,
        commit: &OffsetCommitParams<'_>,
    ) -> Result<(), ErrorCode> {
        let Some(member) = self.modern.committing_member(commit)? else { return Ok(()) };
        if commit.is_transactional() && !commit.supports_member_epoch {
            // Older producers understand only the classic protocol's errors.
            return check_commit_epoch(context, member, commit).or(Err(ErrorCode::IllegalGeneration));
        }
        if member.metadata.classic.is_none() && !commit.supports_member_epoch {
            return Err(ErrorCode::UnsupportedVersion);
        }
        check_commit_epoch(context, member, commit)
    }

    /// Checks the member epoch of an OffsetFetch. Admin clients send neither a member id nor an epoch, and are allowed.
    pub fn validate_offset_fetch(&self, member_id: Option<&str>, epoch: i32) -> Result<(), ErrorCode> {
        self.modern.fetching_member(member_id, epoch)?.map_or(Ok(()), |member| member.check_epoch(epoch))
    }

    pub fn find_member(
        &self,
        group_id: &str,
        identity: MemberIdentity<'_>,
    ) -> Result<(&Arc<str>, &ConsumerGroupMember), KafkaError> {
        self.modern.find_member(group_id, identity)
    }

    pub fn member_count(&self) -> usize {
        self.members().len()
    }

    pub fn has_member(&self, member_id: &str) -> bool {
        self.members().contains_key(member_id)
    }

    pub fn is_empty(&self) -> bool {
        self.members().is_empty()
    }

    /// Whether no rebalance is in progress.
    pub fn is_rebalance_complete(&self) -> bool {
        self.is_empty() || self.modern.is_stable()
    }

    pub fn group_epoch(&self) -> i32 {
        self.modern.group_epoch()
    }

    pub fn members(&self) -> &BTreeMap<Arc<str>, ConsumerGroupMember> {
        self.modern.members()
    }

    pub fn resolved_regexes(&self) -> &BTreeMap<Arc<str>, ResolvedRegex> {
        &self.resolved_regexes
    }

    fn check_group_size(&self, context: &GroupContext<'_, '_>, member: MemberIdentity<'_>) -> Result<(), KafkaError> {
        let max_size = context.config.group_consumer_max_size;
        let returning = member.instance_id.filter(|_| context.has(STATIC_MEMBERS_RETURN_TO_FULL_GROUPS));
        if self.members().len() < max_size
            || self.members().contains_key(member.member_id)
            || returning.is_some_and(|instance_id| self.modern.static_member(instance_id).is_some())
        {
            return Ok(());
        }
        let message = format!("The consumer group has reached its maximum capacity of {max_size} members.");
        Err(KafkaError::new(ErrorCode::GroupMaxSizeReached, message))
    }

    /// Adds a validated member, or updates its metadata with `update`.
    fn upsert_member(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        ValidatedMember { member_id, replaced_member_id }: &ValidatedMember,
        update: impl FnOnce(MemberMetadata) -> MemberMetadata,
    ) -> MemberUpdate {
        if let Some(replaced_member_id) = replaced_member_id {
            self.replace_static_member(context, replaced_member_id, member_id);
        }
        let known = self.members().get(member_id).map(|member| &member.metadata);
        let metadata = update(known.cloned().unwrap_or_default());
        if known == Some(&metadata) {
            return MemberUpdate::default();
        }
        let regex_changed =
            metadata.subscribed_topic_regex.as_ref() != known.and_then(|known| known.subscribed_topic_regex.as_ref());
        // A regular expression that is new to the group causes a rebalance only once it is resolved.
        let is_unresolved =
            metadata.subscribed_topic_regex.as_ref().is_some_and(|regex| !self.resolved_regexes.contains_key(regex));
        let topics_changed = known.map_or(!metadata.subscribed_topic_names.is_empty(), |known| {
            known.subscribed_topic_names != metadata.subscribed_topic_names
        });
        let rebalances = self.group_epoch() == 0 || topics_changed || (regex_changed && !is_unresolved);
        let cause = if known.is_some() {
            RebalanceReason::SubscriptionChanged(member_id.clone())
        } else {
            context.emit_event(GroupEventKind::MemberJoined {
                member_id: member_id.clone(),
                client: metadata.client.clone(),
            });
            RebalanceReason::MemberJoined(member_id.clone())
        };
        self.write(context, ConsumerGroupRecord::MemberMetadata(member_id.clone(), Some(metadata)));
        self.regexes_are_resolved &= !is_unresolved;
        if regex_changed {
            self.remove_unused_regexes(context);
        }
        MemberUpdate { cause: rebalances.then_some(cause), subscription_changed: topics_changed || regex_changed }
    }

    /// Gives a returning static member the metadata and partitions of its old member id, so that the group need not
    /// rebalance (KIP-345).
    fn replace_static_member(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        replaced_member_id: &Arc<str>,
        member_id: &Arc<str>,
    ) {
        let Some(ConsumerGroupMember { metadata, target, current }) = self.members().get(replaced_member_id).cloned()
        else {
            return;
        };
        self.delete_member(context, replaced_member_id, LeaveReason::Replaced);
        context
            .emit_event(GroupEventKind::MemberJoined { member_id: member_id.clone(), client: metadata.client.clone() });
        self.write(context, ConsumerGroupRecord::MemberMetadata(member_id.clone(), Some(metadata)));
        self.write(context, ConsumerGroupRecord::TargetAssignment(member_id.clone(), Some(target.unwrap_or_default())));
        self.write_current_assignment(context, member_id, CurrentAssignment { epoch: 0, previous_epoch: 0, ..current });
    }

    /// Writes a member's tombstones and cancels its timeouts.
    fn delete_member(&mut self, context: &mut GroupContext<'_, '_>, member_id: &Arc<str>, reason: LeaveReason) {
        ConsumerGroupRecord::member_tombstones(member_id).into_iter().for_each(|record| self.write(context, record));
        context.cancel_member_timeouts(member_id);
        context.emit_event(GroupEventKind::MemberLeft { member_id: member_id.clone(), reason });
    }
}

/// Checks the epoch of a member's offset commit. Under KIP-1251 an earlier one passes if the member has had each of the
/// partitions since then.
fn check_commit_epoch(
    context: &GroupContext<'_, '_>,
    member: &ConsumerGroupMember,
    commit: &OffsetCommitParams<'_>,
) -> Result<(), ErrorCode> {
    if commit.generation < member.current.epoch && context.has(COMMITS_ARE_FENCED_BY_ASSIGNMENT_EPOCH) {
        let mut stored = commit.offsets.iter().filter(|(_, offset)| offset.has_valid_metadata(context.config));
        if stored.all(|(partition, _)| {
            let topic = context.operation.metadata.topic(&partition.topic);
            let since = topic.and_then(|topic| member.current.assignment_epoch(&(topic.id, partition.partition)));
            since.is_some_and(|epoch| epoch <= commit.generation)
        }) {
            return Ok(());
        }
    }
    member.check_epoch(commit.generation)
}

/// A group without a record of its epoch is at epoch 1, since only the releases that start there leave that record out.
impl FromIterator<ConsumerGroupRecord> for ConsumerGroup {
    fn from_iter<I: IntoIterator<Item = ConsumerGroupRecord>>(records: I) -> Self {
        let mut group = Self::at_epoch(1);
        records.into_iter().for_each(|record| group.apply(record));
        group
    }
}
