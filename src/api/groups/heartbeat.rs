//! Heartbeat, of the classic protocol. Version 3 adds static members.

use std::ops::RangeInclusive;

use kafka_protocol::messages::{HeartbeatRequest, HeartbeatResponse};

use super::{member_identity, require_group_id};
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource, evicted_members};
use crate::fault::FaultFilter;
use crate::wire::{ErrorCode, KafkaError};

impl Handler for HeartbeatRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=4;
    const FAULT_FILTERS: &[FaultFilter] = &[FaultFilter::Group];

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        acls.require(AclOperation::Read, Resource::Group(&self.group_id));
    }

    fn error_response(&self, _: &mut RequestContext<'_>, error: &KafkaError) -> HeartbeatResponse {
        HeartbeatResponse::default().with_error_code(error.code.code())
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<HeartbeatResponse, KafkaError> {
        context.track_member(&self.member_id);
        let group_id = require_group_id(&self.group_id)?;
        let member = member_identity(&self.member_id, &self.group_instance_id);
        evicted_members::check_member(context, group_id, &self.member_id)?;
        let outcome = context
            .broker
            .group_coordinator
            .write(group_id, |shard, operation| {
                shard.classic_group_heartbeat(operation, group_id, member, self.generation_id)
            })
            .await;
        // While it is loading, Kafka lets every member carry on.
        if !matches!(outcome, Err(ErrorCode::CoordinatorLoadInProgress)) {
            outcome??;
        }
        Ok(HeartbeatResponse::default())
    }

    fn error_codes(response: &HeartbeatResponse) -> impl IntoIterator<Item = i16> {
        [response.error_code]
    }
}
