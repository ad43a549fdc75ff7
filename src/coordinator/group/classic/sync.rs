//! SyncGroup in a classic group: stores the leader's assignment, and gives each member its part.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use super::{ClassicGroup, ClassicGroupMember, ClassicGroupReply, ClassicGroupState};
use crate::coordinator::group::timer_queue::GroupTimer;

use crate::coordinator::group::{GroupContext, GroupEventKind, MemberIdentity};
use crate::coordinator::shard::DeferredReplyId;
use crate::wire::ErrorCode;

/// A SyncGroup request.
#[derive(Debug)]
pub(crate) struct SyncGroupParams<'a> {
    pub member: MemberIdentity<'a>,
    pub generation: i32,
    pub protocol_type: Option<&'a str>,
    pub protocol: Option<&'a str>,
    /// The assignment of each member, by member id. Ignored unless the sender is the leader.
    pub assignments: BTreeMap<&'a str, &'a [u8]>,
}

/// The content of a successful SyncGroup response.
#[derive(Debug, PartialEq)]
pub(crate) struct SyncGroupResult {
    pub protocol_type: Option<Arc<str>>,
    pub protocol: Option<Arc<str>>,
    pub assignment: Bytes,
}

impl SyncGroupParams<'_> {
    /// Checks that the protocol type and name match the group's, if the request has them (KIP-559).
    pub(in crate::coordinator::group) fn check_protocol(
        &self,
        protocol_type: &str,
        protocol: Option<&str>,
    ) -> Result<(), ErrorCode> {
        let agrees = self.protocol_type.is_none_or(|named| named == protocol_type)
            && self.protocol.zip(protocol).is_none_or(|(named, protocol)| named == protocol);
        agrees.then_some(()).ok_or(ErrorCode::InconsistentGroupProtocol)
    }
}

impl ClassicGroup {
    /// Handles SyncGroup. On `Ok`, the group sends the reply, either now or when the leader's assignment arrives. On
    /// `Err`, the caller must send it.
    pub fn sync(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        sync: SyncGroupParams<'_>,
        reply_id: DeferredReplyId,
    ) -> Result<(), ErrorCode> {
        let (member_id, member) = self.find_member_in_generation(sync.member, sync.generation)?;
        sync.check_protocol(&self.protocol_type(), self.protocol.as_deref())?;
        match self.state {
            ClassicGroupState::Stable => {
                context.operation.reply_after(self.record_end_offset, reply_id, self.sync_reply(member));
                if context.config.is_old_coordinator() {
                    member.reschedule_session_timeout(context, member_id);
                }
            }
            ClassicGroupState::CompletingRebalance => {}
            ClassicGroupState::Empty | ClassicGroupState::PreparingRebalance(_) => {
                return Err(ErrorCode::RebalanceInProgress);
            }
        }
        if let Some(member) = self.members.get_mut(sync.member.member_id) {
            member.is_pending_sync = false;
            if self.state == ClassicGroupState::CompletingRebalance {
                member.fail_awaiting_sync(context, ErrorCode::RebalanceInProgress);
                member.awaiting_sync = Some(reply_id);
            }
        }
        if !self.members.values().any(|member| member.is_pending_sync) {
            context.cancel_timer(GroupTimer::SyncPhase);
        }
        if self.state == ClassicGroupState::CompletingRebalance && self.is_leader(sync.member.member_id) {
            self.complete_sync(context, &sync.assignments);
        }
        Ok(())
    }

    /// Stores the leader's assignment and replies to every waiting SyncGroup. A member that the leader omitted gets an
    /// empty assignment.
    fn complete_sync(&mut self, context: &mut GroupContext<'_, '_>, assignments: &BTreeMap<&str, &[u8]>) {
        for (member_id, member) in &mut self.members {
            member.assignment = Bytes::copy_from_slice(assignments.get(&**member_id).copied().unwrap_or_default());
        }
        self.write_record(context);
        for (member_id, member) in &self.members {
            if let Some(reply_id) = member.awaiting_sync {
                context.operation.reply(reply_id, self.sync_reply(member));
                member.reschedule_session_timeout(context, member_id);
            }
        }
        self.members.values_mut().for_each(|member| member.awaiting_sync = None);
        context.emit_event(GroupEventKind::RebalanceEnded { generation: self.generation, members: self.members.len() });
    }

    fn sync_reply(&self, member: &ClassicGroupMember) -> ClassicGroupReply {
        ClassicGroupReply::Sync(Ok(SyncGroupResult {
            protocol_type: self.protocol_type.clone(),
            protocol: self.protocol.clone(),
            assignment: member.assignment.clone(),
        }))
    }
}
