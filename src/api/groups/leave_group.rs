//! LeaveGroup. Up to version 2 it is about one member, and from 3 about a batch, each with its own outcome.

use kafka_protocol::messages::leave_group_response::MemberResponse;
use kafka_protocol::messages::{LeaveGroupRequest, LeaveGroupResponse};

use super::{identity, named, run_with_linger};
use crate::api::convert::code;
use crate::api::{Context, Handler, Needs, Operation, Resource, evictions};
use crate::wire::KafkaError;

impl Handler for LeaveGroupRequest {
    fn needs(&self, needs: &mut Needs<'_>) {
        needs.whole(Operation::Read, Resource::Group(&self.group_id));
    }

    fn refuse(&self, _: &mut Context<'_>, error: &KafkaError) -> LeaveGroupResponse {
        LeaveGroupResponse::default().with_error_code(error.code.code())
    }

    async fn handle(&self, context: &mut Context<'_>) -> Result<LeaveGroupResponse, KafkaError> {
        let (group_id, is_batch) = (named(&self.group_id)?, context.version >= 3);
        let leavers: Vec<_> = if is_batch {
            self.members.iter().map(|member| identity(&member.member_id, &member.group_instance_id)).collect()
        } else {
            vec![identity(&self.member_id, &None)]
        };
        leavers.iter().for_each(|leaver| evictions::note_leave(context, group_id, leaver.member_id));
        let outcomes =
            run_with_linger(context.broker, group_id, |groups, step| groups.leave(step, group_id, &leavers)).await?;
        if !is_batch {
            return Ok(LeaveGroupResponse::default().with_error_code(outcomes.first().map_or(0, code)));
        }
        let members = self.members.iter().zip(&outcomes).map(|(member, outcome)| {
            MemberResponse::default()
                .with_member_id(member.member_id.clone())
                .with_group_instance_id(member.group_instance_id.clone())
                .with_error_code(code(outcome))
        });
        Ok(LeaveGroupResponse::default().with_members(members.collect()))
    }
}
