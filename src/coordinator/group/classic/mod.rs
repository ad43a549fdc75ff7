//! The classic group protocol, like Kafka's `ClassicGroup`: all members send JoinGroup, the leader computes the
//! assignment, and each member fetches its part with SyncGroup.
//!
//! ```text
//! Empty ──join──▶ PreparingRebalance ──all joined──▶ CompletingRebalance ──leader's sync──▶ Stable
//!   ▲──nobody joined──┘      ▲───────────────────────────────┴── a member joins, changes or leaves ──┘
//! ```
//!
//! The coordinator passes subscriptions and assignments along as opaque bytes, so it treats eager and cooperative
//! consumers, Connect and Streams alike. Only `Empty` and `Stable` are written to the log. If a failover interrupts a
//! rebalance, the new coordinator starts from the last generation that was written.

mod join;
mod member;
mod rebalance;
mod rebalance_timeout;
pub(super) mod record;
mod reply;
mod session_expiry;
mod sync;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
pub(crate) use join::{JoinGroupError, JoinGroupParams, JoinGroupResult};
pub(super) use member::ClassicGroupMember;
pub(crate) use member::SupportedProtocol;
use member::common_protocols;
pub(crate) use reply::ClassicGroupReply;
pub(crate) use sync::{SyncGroupParams, SyncGroupResult};

use super::offsets::OffsetCommitParams;
use super::{
    ClientInfo, GroupContext, GroupCoordinatorConfig, GroupState, MemberIdentity, RebalanceReason, embedded_protocol,
};
use crate::wire::{ErrorCode, Offset};

/// A group that uses JoinGroup, SyncGroup and Heartbeat.
#[derive(Default)]
pub(super) struct ClassicGroup {
    state: ClassicGroupState,
    /// When the group last became empty or stable. The offsets of an empty group are retained from this time.
    state_timestamp_ms: Option<i64>,
    /// A log offset past the group's latest record. A SyncGroup response waits until the high watermark reaches it.
    record_end_offset: Offset,
    generation: i32,
    /// For example `consumer` or `connect`. It is kept when the group becomes empty, and is None for a group that has
    /// only ever stored offsets.
    protocol_type: Option<Arc<str>>,
    protocol: Option<Arc<str>>,
    leader: Option<Arc<str>>,
    members: BTreeMap<Arc<str>, ClassicGroupMember>,
    /// Member ids that were returned with MEMBER_ID_REQUIRED and have not yet been used to join (KIP-394).
    pending_members: BTreeSet<Arc<str>>,
    /// The topics that this generation subscribes to. None if the members are not consumers, or if a subscription
    /// cannot be parsed.
    subscribed_topics: Option<BTreeSet<Arc<str>>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum ClassicGroupState {
    #[default]
    Empty,
    /// The join phase. The first rebalance after `Empty` has an initial delay and ends on a timer, because the number
    /// of members to wait for is unknown.
    PreparingRebalance(Option<InitialDelay>),
    CompletingRebalance,
    Stable,
}

/// The state of `group.initial.rebalance.delay.ms`, which is extended as long as new members keep joining (KIP-134).
#[derive(Clone, Copy, Debug, PartialEq)]
struct InitialDelay {
    /// How much of the rebalance timeout is left after the current delay.
    remaining_ms: i64,
    new_member_added: bool,
}

/// The value of a classic group's record: one generation with all its members.
#[derive(Debug, Default, PartialEq)]
pub(super) struct GroupMetadataValue {
    pub protocol_type: Option<Arc<str>>,
    pub generation: i32,
    pub protocol: Option<Arc<str>>,
    pub leader: Option<Arc<str>>,
    pub timestamp_ms: Option<i64>,
    pub members: Vec<MemberSummary>,
}

/// A member of one generation, as it appears in the group's record and in JoinGroup and DescribeGroups responses.
#[derive(Debug, PartialEq)]
pub(crate) struct MemberSummary {
    pub member_id: Arc<str>,
    pub instance_id: Option<Arc<str>>,
    pub client: ClientInfo,
    pub rebalance_timeout_ms: i32,
    pub session_timeout_ms: i32,
    /// The member's metadata for the selected protocol. For a consumer, this is its subscription.
    pub metadata: Bytes,
    pub assignment: Bytes,
}

/// One group in a DescribeGroups response. The protocol and the members' metadata are empty unless the group is stable.
#[derive(Debug)]
pub(crate) struct ClassicGroupDescription {
    pub state: GroupState,
    pub protocol_type: Arc<str>,
    pub protocol: Arc<str>,
    pub members: Vec<MemberSummary>,
}

impl ClassicGroup {
    /// Creates an empty group and writes its first record, which the old coordinator does not.
    pub fn create(context: &mut GroupContext<'_, '_>) -> Self {
        let mut group = Self::default();
        if !context.config.is_old_coordinator() {
            group.write_record(context);
        }
        group
    }

    /// Whether the group's deletion needs a tombstone.
    pub fn has_record(&self, config: &GroupCoordinatorConfig) -> bool {
        !config.is_old_coordinator() || self.has_been_written()
    }

    /// False for a simple group that only an offset commit has created.
    pub fn has_been_written(&self) -> bool {
        self.generation > 0 || self.state_timestamp_ms.is_some()
    }

    /// Creates the classic group that replaces a downgraded consumer group. It is stable unless `rebalance` gives a
    /// reason.
    ///
    /// A group that must rebalance is written without a leader, which makes a new coordinator rebalance it too.
    /// Otherwise a failover would lose the rebalance, and the partitions of the member that left would stay unassigned.
    pub fn from_consumer_group(
        context: &mut GroupContext<'_, '_>,
        generation: i32,
        members: Vec<(Arc<str>, ClassicGroupMember)>,
        rebalance: Option<RebalanceReason>,
    ) -> Self {
        let mut group = Self {
            generation,
            protocol_type: Some(embedded_protocol::PROTOCOL_TYPE.into()),
            leader: members.first().filter(|_| rebalance.is_none()).map(|(member_id, _)| member_id.clone()),
            members: members.into_iter().collect(),
            ..Self::default()
        };
        group.protocol = group.select_protocol(context);
        group.write_record(context);
        group.leader = group.members.keys().next().cloned();
        group.on_loaded(context);
        if let Some(cause) = rebalance {
            group.rebalance(context, cause);
        }
        group
    }

    /// Applies the group's record. Existing members keep the state that the record lacks: their other protocols and
    /// their waiting requests.
    pub fn apply(&mut self, value: GroupMetadataValue) {
        let mut known = std::mem::take(&mut self.members);
        for summary in value.members {
            let member_id = summary.member_id.clone();
            let mut member = known.remove(&member_id).unwrap_or_default();
            member.apply(summary, value.protocol.clone().unwrap_or_default());
            self.members.insert(member_id, member);
        }
        self.state = if self.members.is_empty() { ClassicGroupState::Empty } else { ClassicGroupState::Stable };
        self.state_timestamp_ms = value.timestamp_ms;
        self.generation = value.generation;
        self.protocol_type = value.protocol_type;
        self.protocol = value.protocol;
        self.leader = value.leader;
        self.subscribed_topics = self.compute_subscribed_topics();
    }

    /// Starts every member's session timeout. Rebalances if the group is too large, or was written without a leader.
    pub fn on_loaded(&mut self, context: &mut GroupContext<'_, '_>) {
        self.record_end_offset = context.operation.end_offset();
        self.members.iter().for_each(|(member_id, member)| member.reschedule_session_timeout(context, member_id));
        if self.members.len() > context.config.group_max_size {
            self.rebalance(context, RebalanceReason::OverCapacity);
        } else if !self.members.is_empty() && self.leader.is_none() {
            self.rebalance(context, RebalanceReason::Downgraded);
        }
    }

    /// Handles Heartbeat: extends the session, and returns REBALANCE_IN_PROGRESS if the member must rejoin.
    pub fn heartbeat(
        &self,
        context: &mut GroupContext<'_, '_>,
        member: MemberIdentity<'_>,
        generation: i32,
    ) -> Result<(), ErrorCode> {
        let (member_id, member) = self.find_member_in_generation(member, generation)?;
        member.reschedule_session_timeout(context, member_id);
        match self.state {
            ClassicGroupState::PreparingRebalance(_) => Err(ErrorCode::RebalanceInProgress),
            ClassicGroupState::Empty | ClassicGroupState::CompletingRebalance | ClassicGroupState::Stable => Ok(()),
        }
    }

    /// Checks that the sender of an offset commit is a member of the current generation, unless the group is empty. A
    /// non-transactional commit also counts as a heartbeat.
    pub fn validate_offset_commit(
        &self,
        context: &mut GroupContext<'_, '_>,
        commit: &OffsetCommitParams<'_>,
    ) -> Result<(), ErrorCode> {
        if commit.generation < 0 && self.is_empty() {
            return Ok(());
        }
        if commit.generation < 0 && commit.member.member_id.is_empty() && commit.member.instance_id.is_none() {
            // Producers from before KIP-447 send neither a member id nor a generation.
            return if commit.is_transactional() { Ok(()) } else { Err(ErrorCode::UnknownMemberId) };
        }
        let (member_id, member) = self.find_member_in_generation(commit.member, commit.generation)?;
        if commit.is_transactional() {
            return Ok(());
        }
        if self.state == ClassicGroupState::CompletingRebalance {
            return Err(ErrorCode::RebalanceInProgress);
        }
        member.reschedule_session_timeout(context, member_id);
        Ok(())
    }

    pub fn describe(&self) -> ClassicGroupDescription {
        self.describe_committed(self)
    }

    /// Describes the group, but hides an assignment that is not yet committed. `committed` is the same group replayed
    /// up to the high watermark.
    pub fn describe_committed(&self, committed: &Self) -> ClassicGroupDescription {
        let state = self.visible_state(committed);
        let protocol = self.protocol.clone().filter(|_| state == GroupState::Stable);
        let mut members = self.summarize(protocol.as_deref());
        if state != self.state() {
            for member in &mut members {
                let before = committed.members.get(&member.member_id);
                member.assignment = before.map(|before| before.assignment.clone()).unwrap_or_default();
            }
        }
        ClassicGroupDescription {
            state,
            protocol_type: self.protocol_type(),
            members,
            protocol: protocol.unwrap_or_default(),
        }
    }

    pub fn state(&self) -> GroupState {
        match self.state {
            ClassicGroupState::Empty => GroupState::Empty,
            ClassicGroupState::PreparingRebalance(_) => GroupState::PreparingRebalance,
            ClassicGroupState::CompletingRebalance => GroupState::CompletingRebalance,
            ClassicGroupState::Stable => GroupState::Stable,
        }
    }

    /// Returns the state to show to clients, which is `CompletingRebalance` instead of `Stable` until the generation's
    /// record is committed. `committed` is the same group replayed up to the high watermark.
    pub fn visible_state(&self, committed: &Self) -> GroupState {
        let is_uncommitted = self.is_stable() && self.generation != committed.generation;
        if is_uncommitted { GroupState::CompletingRebalance } else { self.state() }
    }

    /// Returns the number of members, including pending members.
    pub fn member_count(&self) -> usize {
        self.members.len() + self.pending_members.len()
    }

    pub fn is_empty(&self) -> bool {
        self.state == ClassicGroupState::Empty
    }

    pub fn is_stable(&self) -> bool {
        self.state == ClassicGroupState::Stable
    }

    /// Whether no rebalance is in progress and every member has sent SyncGroup.
    pub fn is_rebalance_complete(&self) -> bool {
        matches!(self.state, ClassicGroupState::Empty | ClassicGroupState::Stable)
            && !self.members.values().any(|member| member.is_pending_sync)
    }

    pub fn subscribed_topics(&self) -> BTreeSet<Arc<str>> {
        self.subscribed_topics.clone().unwrap_or_default()
    }

    pub fn uses_consumer_protocol_type(&self) -> bool {
        self.protocol_type.as_deref() == Some(embedded_protocol::PROTOCOL_TYPE)
    }

    pub fn protocol_type(&self) -> Arc<str> {
        self.protocol_type.clone().unwrap_or_default()
    }

    pub fn generation(&self) -> i32 {
        self.generation
    }

    pub fn members(&self) -> &BTreeMap<Arc<str>, ClassicGroupMember> {
        &self.members
    }

    pub fn pending_members(&self) -> &BTreeSet<Arc<str>> {
        &self.pending_members
    }

    /// Returns the member's metadata for the selected protocol.
    pub fn metadata_of(&self, member: &ClassicGroupMember) -> Bytes {
        member.metadata(self.protocol.as_deref())
    }

    /// Whether a member subscribes to `topic`. True for every topic if the consumers' subscriptions cannot be parsed.
    pub fn is_subscribed_to_topic(&self, topic: &str) -> bool {
        self.subscribed_topics.as_ref().map_or(self.uses_consumer_protocol_type(), |topics| topics.contains(topic))
    }

    /// Returns the time from which an offset committed at `commit_ms` is retained, or None if it cannot expire in the
    /// group's current state (KIP-211).
    pub fn retention_start_ms(&self, commit_ms: i64) -> Option<i64> {
        if self.protocol_type.is_none() {
            return Some(commit_ms);
        }
        match self.state {
            ClassicGroupState::Empty => Some(self.state_timestamp_ms.unwrap_or(commit_ms)),
            ClassicGroupState::Stable => self.subscribed_topics.is_some().then_some(commit_ms),
            ClassicGroupState::PreparingRebalance(_) | ClassicGroupState::CompletingRebalance => None,
        }
    }

    /// Writes and applies the record of the current generation, which makes the group `Empty` or `Stable`.
    fn write_record(&mut self, context: &mut GroupContext<'_, '_>) {
        let value = GroupMetadataValue {
            protocol_type: self.protocol_type.clone(),
            generation: self.generation,
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            timestamp_ms: Some(context.operation.now.wall_ms),
            members: self.summarize(self.protocol.as_deref()),
        };
        context.operation.append(record::encode(context.group_id, Some(&value)));
        self.record_end_offset = context.operation.end_offset();
        self.apply(value);
    }

    fn summarize(&self, protocol: Option<&str>) -> Vec<MemberSummary> {
        self.members.iter().map(|(member_id, member)| member.summarize(member_id, protocol)).collect()
    }

    fn compute_subscribed_topics(&self) -> Option<BTreeSet<Arc<str>>> {
        let mut topics = self.uses_consumer_protocol_type().then(BTreeSet::new)?;
        for member in self.members.values() {
            topics.extend(embedded_protocol::read_topics(&self.metadata_of(member)).ok()?);
        }
        Some(topics)
    }

    /// Looks up the sender of a request. Returns FENCED_INSTANCE_ID if another member now has its instance id.
    fn find_member(&self, identity: MemberIdentity<'_>) -> Result<(&Arc<str>, &ClassicGroupMember), ErrorCode> {
        let found = self.members.get_key_value(identity.member_id);
        let Some(instance_id) = identity.instance_id else { return found.ok_or(ErrorCode::UnknownMemberId) };
        found.filter(|(_, member)| member.instance_id.as_deref() == Some(instance_id)).ok_or_else(|| {
            self.static_member_id(instance_id).map_or(ErrorCode::UnknownMemberId, |_| ErrorCode::FencedInstanceId)
        })
    }

    fn find_member_in_generation(
        &self,
        identity: MemberIdentity<'_>,
        generation: i32,
    ) -> Result<(&Arc<str>, &ClassicGroupMember), ErrorCode> {
        let found = self.find_member(identity)?;
        if generation == self.generation { Ok(found) } else { Err(ErrorCode::IllegalGeneration) }
    }

    /// Returns the member id of the static member with this instance id.
    pub fn static_member_id(&self, instance_id: &str) -> Option<Arc<str>> {
        let owner = self.members.iter().find(|(_, member)| member.instance_id.as_deref() == Some(instance_id));
        owner.map(|(member_id, _)| member_id.clone())
    }

    fn is_leader(&self, member_id: &str) -> bool {
        self.leader.as_deref() == Some(member_id)
    }
}

impl From<GroupMetadataValue> for ClassicGroup {
    fn from(value: GroupMetadataValue) -> Self {
        let mut group = Self::default();
        group.apply(value);
        group
    }
}
