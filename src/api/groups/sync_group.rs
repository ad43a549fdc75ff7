//! SyncGroup. Version 3 adds static members, and 5 the protocol type and name in both the request and the response.

use std::ops::RangeInclusive;

use kafka_protocol::messages::{SyncGroupRequest, SyncGroupResponse};

use super::{linger, member_identity, require_group_id};
use crate::api::convert::text;
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource, evicted_members};
use crate::coordinator::group::SyncGroupParams;
use crate::fault::FaultFilter;
use crate::wire::{ErrorCode, KafkaError};

impl Handler for SyncGroupRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=5;
    const FAULT_FILTERS: &[FaultFilter] = &[FaultFilter::Group];
    const HAS_BYTE_FIELDS: bool = true;

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        // Kafka checks the protocol fields before the ACLs.
        acls.skip_authorization_if(require_protocol(self, acls.version).is_err());
        acls.require(AclOperation::Read, Resource::Group(&self.group_id));
    }

    fn error_response(&self, _: &mut RequestContext<'_>, error: &KafkaError) -> SyncGroupResponse {
        SyncGroupResponse::default().with_error_code(error.code.code())
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<SyncGroupResponse, KafkaError> {
        context.track_member(&self.member_id);
        require_protocol(self, context.version)?;
        let group_id = require_group_id(&self.group_id)?;
        evicted_members::check_member(context, group_id, &self.member_id)?;
        let sync = SyncGroupParams {
            member: member_identity(&self.member_id, &self.group_instance_id),
            generation: self.generation_id,
            protocol_type: self.protocol_type.as_deref(),
            protocol: self.protocol_name.as_deref(),
            assignments: self.assignments.iter().map(|given| (&*given.member_id, &*given.assignment)).collect(),
        };
        let reply = context.broker.group_coordinator.write_deferred(group_id, |shard, operation, reply_id| {
            shard.classic_group_sync(operation, group_id, sync, reply_id)
        });
        let synced = reply.await?.into_sync()?;
        evicted_members::on_assignment(context, group_id);
        // Kafka's write of the assignment gives the other members time to sync. Without that pause, a cooperative member
        // that revokes and rejoins at once would more often cost a slower one its assignment of this round.
        let is_only_member = self.assignments.len() == 1;
        if !is_only_member {
            linger(context.broker).await;
        }
        Ok(SyncGroupResponse::default()
            .with_protocol_type(synced.protocol_type.as_deref().map(text))
            .with_protocol_name(synced.protocol.as_deref().map(text))
            .with_assignment(synced.assignment))
    }

    fn error_codes(response: &SyncGroupResponse) -> impl IntoIterator<Item = i16> {
        [response.error_code]
    }
}

fn require_protocol(request: &SyncGroupRequest, version: i16) -> Result<(), ErrorCode> {
    let is_missing = version >= 5 && (request.protocol_type.is_none() || request.protocol_name.is_none());
    if is_missing { Err(ErrorCode::InconsistentGroupProtocol) } else { Ok(()) }
}
