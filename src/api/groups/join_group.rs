//! JoinGroup. Version 1 adds the rebalance timeout, 4 MEMBER_ID_REQUIRED, 5 static members, 7 the protocol type in the
//! response, and 9 `skip_assignment` for the leader.

use std::ops::RangeInclusive;

use bytes::Bytes;
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};
use kafka_protocol::protocol::StrBytes;

use super::{client, member_identity, track_new_members};
use crate::api::convert::text;
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource, evicted_members};
use crate::coordinator::group::{JoinGroupError, JoinGroupParams, JoinGroupResult, SupportedProtocol};
use crate::fault::FaultFilter;
use crate::wire::{ErrorCode, KafkaError};

impl Handler for JoinGroupRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=9;
    const FAULT_FILTERS: &[FaultFilter] = &[FaultFilter::Group];
    const HAS_BYTE_FIELDS: bool = true;

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        acls.require(AclOperation::Read, Resource::Group(&self.group_id));
    }

    fn error_response(&self, context: &mut RequestContext<'_>, error: &KafkaError) -> JoinGroupResponse {
        failure(error.code.into(), context.version)
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<JoinGroupResponse, KafkaError> {
        context.track_member(&self.member_id);
        let join = join_params(self, context);
        let group_id = self.group_id.as_str();
        // Only the old coordinator repeats the member id when it does not coordinate the group.
        let is_old = context.broker.group_coordinator_config.is_old_coordinator();
        let refusal =
            |code| JoinGroupError { code, member_id: if is_old { self.member_id.as_str() } else { "" }.into() };
        if let Err(error) = join.validate(group_id, &context.broker.group_coordinator_config) {
            let error = match error.code {
                // The old coordinator checks the timeout only for its own groups.
                ErrorCode::InvalidSessionTimeout if is_old => {
                    context.broker.group_coordinator.read(group_id, |_| ()).await.err().map_or(error, refusal)
                }
                _ => error,
            };
            return Ok(failure(error, context.version));
        }
        if self.member_id.is_empty() {
            evicted_members::await_other_joins(context, group_id).await?;
        } else {
            evicted_members::check_member(context, group_id, &self.member_id)?;
        }
        let reply = context.broker.group_coordinator.write_deferred(group_id, |shard, operation, reply_id| {
            shard.classic_group_join(operation, group_id, join, reply_id);
            track_new_members(context, operation);
        });
        match reply.await.map_err(refusal).and_then(|reply| reply.into_join()) {
            Ok(joined) => Ok(success(joined, context.version)),
            Err(error) => Ok(failure(error, context.version)),
        }
    }

    fn error_codes(response: &JoinGroupResponse) -> impl IntoIterator<Item = i16> {
        [response.error_code]
    }
}

fn join_params<'a>(request: &'a JoinGroupRequest, context: &RequestContext<'a>) -> JoinGroupParams<'a> {
    let protocols = request.protocols.iter().map(|protocol| SupportedProtocol {
        name: protocol.name.as_str().into(),
        metadata: Bytes::copy_from_slice(&protocol.metadata),
    });
    JoinGroupParams {
        member: member_identity(&request.member_id, &request.group_instance_id),
        client: client(context),
        authorizer: context.session,
        session_timeout_ms: request.session_timeout_ms,
        rebalance_timeout_ms: if context.version == 0 {
            request.session_timeout_ms
        } else {
            request.rebalance_timeout_ms
        },
        protocol_type: &request.protocol_type,
        protocols: protocols.collect(),
        accepts_member_id_required: context.version >= 4,
        can_skip_assignment: context.version >= 9,
    }
}

fn success(joined: JoinGroupResult, version: i16) -> JoinGroupResponse {
    let members = joined.members.into_iter().map(|member| {
        JoinGroupResponseMember::default()
            .with_member_id(text(&member.member_id))
            .with_group_instance_id(member.instance_id.as_deref().map(text))
            .with_metadata(member.metadata)
    });
    JoinGroupResponse::default()
        .with_member_id(text(&joined.member_id))
        .with_generation_id(joined.generation)
        .with_protocol_type(joined.protocol_type.as_deref().map(text))
        .with_protocol_name(protocol_name(&joined.protocol.unwrap_or_default(), version))
        .with_leader(text(&joined.leader.unwrap_or_default()))
        .with_skip_assignment(joined.skip_assignment)
        .with_members(members.collect())
}

fn failure(error: JoinGroupError, version: i16) -> JoinGroupResponse {
    JoinGroupResponse::default()
        .with_error_code(error.code.code())
        .with_member_id(text(&error.member_id))
        .with_protocol_name(protocol_name("", version))
}

/// Returns the `protocol_name` field. From version 7, an empty name is sent as null.
fn protocol_name(name: &str, version: i16) -> Option<StrBytes> {
    (version < 7 || !name.is_empty()).then(|| text(name))
}
