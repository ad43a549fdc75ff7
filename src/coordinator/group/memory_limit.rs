//! Estimates the memory of a group's members, and checks requests against `ottla.max.coordinator.bytes`.
//!
//! The estimate counts the parts whose size a client controls. A request that adds no bytes is never rejected.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::classic::ClassicGroupMember;
use super::consumer::{ConsumerGroupMember, MemberMetadata};
use super::{
    ConsumerHeartbeatParams, GroupCoordinatorShard, JoinGroupParams, Membership, SupportedProtocol, SyncGroupParams,
};
use crate::wire::{ErrorCode, KafkaError};

/// The overhead of one name in a set, on top of its text.
const NAME_BYTES: usize = 48;
/// The size of one partition in an assignment.
pub(super) const PARTITION_BYTES: usize = 32;
/// The length of the dash and UUID that turn a client id or an instance id into a member id.
const MEMBER_ID_SUFFIX_BYTES: usize = 37;

impl GroupCoordinatorShard {
    pub(super) fn check_memory_for_join(&self, group_id: &str, join: &JoinGroupParams<'_>) -> Result<(), KafkaError> {
        let member_id = join.member.member_id;
        let instance_id = join.member.instance_id;
        let known = match self.membership(group_id) {
            Membership::Classic(group) => {
                let is_same = |member: &&ClassicGroupMember| member.instance_id.as_deref() == instance_id;
                let returning = || instance_id.and_then(|_| group.members().values().find(is_same));
                group.members().get(member_id).or_else(returning).map(|member| protocols_bytes(&member.protocols))
            }
            Membership::Consumer(group) => {
                let classic = group.members().get(member_id).and_then(|member| member.metadata.classic.as_ref());
                classic.map(|classic| protocols_bytes(&classic.protocols))
            }
            Membership::Absent | Membership::Share(_) | Membership::Streams(_) => None,
        };
        let prefix = instance_id.unwrap_or(&join.client.id);
        let names = [member_id, prefix, &join.client.id, join.protocol_type].map(str::len).iter().sum::<usize>();
        let new_names = if known.is_none() { names + MEMBER_ID_SUFFIX_BYTES } else { 0 };
        self.check_classic_memory_growth(
            group_id,
            (new_names + protocols_bytes(&join.protocols)).saturating_sub(known.unwrap_or(0)),
        )
    }

    /// Checks the growth from a SyncGroup. Only a classic group stores the request's assignments, in place of the
    /// previous ones.
    pub(super) fn check_memory_for_sync(&self, group_id: &str, sync: &SyncGroupParams<'_>) -> Result<(), KafkaError> {
        let Some(group) = self.membership(group_id).as_classic() else { return Ok(()) };
        let replaced = sync.assignments.iter().filter_map(|(id, given)| Some((group.members().get(*id)?, given)));
        let (before, after) = replaced
            .fold((0, 0), |(before, after), (member, given)| (before + member.assignment.len(), after + given.len()));
        self.check_classic_memory_growth(group_id, after.saturating_sub(before))
    }

    pub(super) fn check_memory_for_heartbeat(
        &self,
        group_id: &str,
        heartbeat: &ConsumerHeartbeatParams<'_>,
    ) -> Result<(), KafkaError> {
        let known = match self.membership(group_id) {
            Membership::Consumer(group) => group.members().get(heartbeat.member.member_id).map(|it| &it.metadata),
            Membership::Absent | Membership::Classic(_) | Membership::Share(_) | Membership::Streams(_) => None,
        };
        let growth = match known {
            _ if heartbeat.is_leaving() => 0,
            Some(known) if heartbeat.adds_nothing_to(known) => 0,
            Some(known) => member_metadata_bytes(&heartbeat.updated_metadata(known.clone()))
                .saturating_sub(member_metadata_bytes(known)),
            None if !heartbeat.is_joining() && heartbeat.member.instance_id.is_none() => 0,
            None => {
                heartbeat.member.member_id.len()
                    + member_metadata_bytes(&heartbeat.updated_metadata(MemberMetadata::default()))
            }
        };
        self.check_memory_growth(group_id, growth).map_err(group_is_full)
    }

    /// Checks that the limit allows `growth` more bytes, plus the group id if the group is new.
    pub(super) fn check_memory_growth(&self, group_id: &str, growth: usize) -> Result<(), KafkaError> {
        let id_bytes = if growth == 0 || self.groups.contains_key(group_id) { 0 } else { group_id.len() };
        self.usage.bytes.check_room_for(id_bytes + growth)
    }

    /// Like `check_memory_growth`, but also holds a classic group to a quarter of the limit. The whole group is copied
    /// into its record and into the leader's JoinGroup response.
    fn check_classic_memory_growth(&self, group_id: &str, growth: usize) -> Result<(), KafkaError> {
        if growth > 0 {
            let classic = self.groups.get(group_id).filter(|it| it.membership.as_classic().is_some());
            let size = classic.map_or(0, |group| group.membership_bytes) + growth;
            self.usage.bytes.check_item_size("classic group", size).map_err(group_is_full)?;
        }
        self.check_memory_growth(group_id, growth).map_err(group_is_full)
    }
}

impl Membership {
    /// Estimates the memory of the members. It visits every member, so `Group` caches the result.
    pub(super) fn estimate_bytes(&self) -> usize {
        match self {
            Self::Absent => 0,
            Self::Classic(group) => {
                let members = group.members().iter().map(|(id, member)| id.len() + classic_member_bytes(member));
                group.protocol_type().len() + names_bytes(group.pending_members()) + members.sum::<usize>()
            }
            Self::Consumer(group) => {
                let members = group.members().iter().map(|(id, member)| id.len() + consumer_member_bytes(member));
                let regexes = group.resolved_regexes().values().map(|resolved| names_bytes(&resolved.topics));
                members.chain(regexes).sum()
            }
            Self::Share(group) => group.estimate_bytes(),
            Self::Streams(group) => group.estimate_bytes(),
        }
    }
}

fn classic_member_bytes(member: &ClassicGroupMember) -> usize {
    let names = member.client.id.len() + member.instance_id.as_deref().map_or(0, str::len);
    names + protocols_bytes(&member.protocols) + member.assignment.len()
}

fn consumer_member_bytes(member: &ConsumerGroupMember) -> usize {
    let partitions = member.target().len() + member.current.assigned.len() + member.current.pending_revocation.len();
    member_metadata_bytes(&member.metadata) + partitions * PARTITION_BYTES
}

fn member_metadata_bytes(metadata: &MemberMetadata) -> usize {
    let optional = [&metadata.instance_id, &metadata.rack_id, &metadata.subscribed_topic_regex].into_iter().flatten();
    let classic = metadata.classic.as_ref().map_or(0, |classic| protocols_bytes(&classic.protocols));
    metadata.client.id.len()
        + optional.map(|name| name.len()).sum::<usize>()
        + names_bytes(&metadata.subscribed_topic_names)
        + classic
}

/// Estimates the memory of a member's protocols. For a consumer, this includes the set of topics that is parsed from
/// the selected subscription.
fn protocols_bytes(protocols: &[SupportedProtocol]) -> usize {
    let topic_count = |SupportedProtocol { metadata, .. }: &SupportedProtocol| {
        let declared = u32::from_be_bytes(*metadata.get(2..)?.first_chunk()?) as usize;
        (declared <= metadata.len() / 2).then_some(declared)
    };
    let sent = protocols.iter().map(|it| 2 * NAME_BYTES + it.name.len() + it.metadata.len());
    sent.sum::<usize>() + protocols.iter().filter_map(topic_count).max().unwrap_or(0) * NAME_BYTES
}

pub(super) fn names_bytes(names: &BTreeSet<Arc<str>>) -> usize {
    names.iter().map(|name| NAME_BYTES + name.len()).sum()
}

pub(super) fn group_is_full(error: KafkaError) -> KafkaError {
    KafkaError { code: ErrorCode::GroupMaxSizeReached, ..error }
}
