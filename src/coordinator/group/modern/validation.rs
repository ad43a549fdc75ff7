//! Finds the member that a request comes from, and checks its epoch.

use std::cmp::Ordering;
use std::sync::Arc;

use super::{CurrentAssignment, ModernGroup, ModernGroupMember, ModernMemberMetadata};
use crate::coordinator::group::{GroupType, MemberIdentity, OffsetCommitParams};
use crate::wire::{ErrorCode, KafkaError};

impl<M: ModernMemberMetadata, K> ModernGroup<M, K> {
    /// Looks up the sender of a request. If it has an instance id, that must belong to the same member.
    pub fn find_member(
        &self,
        group_id: &str,
        identity: MemberIdentity<'_>,
    ) -> Result<(&Arc<str>, &ModernGroupMember<M, K>), KafkaError> {
        let MemberIdentity { member_id, instance_id } = identity;
        let unknown = |message| KafkaError::new(ErrorCode::UnknownMemberId, message);
        let found = self.members.get_key_value(member_id);
        let Some(instance_id) = instance_id else {
            return found.ok_or_else(|| unknown(format!("Member {member_id} is not a member of group {group_id}.")));
        };
        let found = found.filter(|(_, member)| member.metadata.instance_id() == Some(instance_id));
        found.ok_or_else(|| match self.static_member(instance_id) {
            None => unknown(format!("Instance id {instance_id} is unknown.")),
            Some((owner, _)) => KafkaError::new(
                ErrorCode::FencedInstanceId,
                format!("Static member {member_id} with instance id {instance_id} was fenced by member {owner}."),
            ),
        })
    }

    /// Returns the static member with this instance id.
    pub fn static_member(&self, instance_id: &str) -> Option<(&Arc<str>, &ModernGroupMember<M, K>)> {
        self.members.iter().find(|(_, member)| member.metadata.instance_id() == Some(instance_id))
    }

    /// Returns the member that sent an offset commit, or None if the commit may come from outside the group: the group
    /// is empty, or the commit is transactional and names no member.
    pub fn committing_member(
        &self,
        commit: &OffsetCommitParams<'_>,
    ) -> Result<Option<&ModernGroupMember<M, K>>, ErrorCode> {
        let anonymous =
            commit.generation == -1 && commit.member.member_id.is_empty() && commit.member.instance_id.is_none();
        if (commit.generation < 0 && self.members.is_empty()) || (commit.transaction.is_some() && anonymous) {
            return Ok(None);
        }
        self.members.get(commit.member.member_id).map(Some).ok_or(ErrorCode::UnknownMemberId)
    }

    /// Returns the member that sent an OffsetFetch, or None for an admin client, which sends neither an id nor an epoch.
    pub fn fetching_member(
        &self,
        member_id: Option<&str>,
        epoch: i32,
    ) -> Result<Option<&ModernGroupMember<M, K>>, ErrorCode> {
        match member_id {
            None if epoch < 0 => Ok(None),
            // An epoch without a member id. Kafka has no more specific error for this.
            None => Err(ErrorCode::UnknownServerError),
            Some(member_id) => self.members.get(member_id).map(Some).ok_or(ErrorCode::UnknownMemberId),
        }
    }
}

impl<K> CurrentAssignment<K> {
    /// Checks the member epoch of a heartbeat. The previous epoch is accepted if the member owns only what is still
    /// assigned to it, since it may have missed the response with the new epoch.
    pub fn check_heartbeat_epoch(
        &self,
        group_type: GroupType,
        epoch: i32,
        owns_only_assigned: impl FnOnce() -> bool,
    ) -> Result<(), KafkaError> {
        let relation = match epoch.cmp(&self.epoch) {
            Ordering::Greater => "greater",
            Ordering::Less if epoch != self.previous_epoch || !owns_only_assigned() => "smaller",
            Ordering::Less | Ordering::Equal => return Ok(()),
        };
        let message = format!(
            "The {group_type} group member has a {relation} member epoch ({epoch}) than the one known by the group \
             coordinator ({}). The member must abandon all its partitions and rejoin.",
            self.epoch
        );
        Err(KafkaError::new(ErrorCode::FencedMemberEpoch, message))
    }
}

/// Returns the error for a static member that joins while the member `owner_id` still uses its instance id.
pub(in crate::coordinator::group) fn unreleased_instance_id(
    member_id: &str,
    instance_id: &str,
    owner_id: &str,
) -> KafkaError {
    let message = format!(
        "Static member {member_id} with instance id {instance_id} cannot join the group because the instance id is \
         owned by {owner_id} member."
    );
    KafkaError::new(ErrorCode::UnreleasedInstanceId, message)
}

/// Whether Java's `trim` leaves nothing of a name, which makes Kafka reject it as empty.
pub(in crate::coordinator::group) fn is_blank(text: &str) -> bool {
    text.chars().all(|character| character <= ' ')
}
