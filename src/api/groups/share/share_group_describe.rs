//! ShareGroupDescribe. Version 0 was only in Kafka 4.0's early access.

use std::ops::RangeInclusive;

use kafka_protocol::messages::share_group_describe_response::{Assignment, DescribedGroup, Member, TopicPartitions};
use kafka_protocol::messages::{ShareGroupDescribeRequest, ShareGroupDescribeResponse};

use super::require_share_groups;
use crate::api::convert::{text, topic_name};
use crate::api::groups::require_group_id;
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource};
use crate::coordinator::group::{ShareGroupDescription, ShareMemberDescription, TopicAssignment};
use crate::fault::FaultFilter;
use crate::wire::KafkaError;

impl Handler for ShareGroupDescribeRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=1;
    const FAULT_FILTERS: &[FaultFilter] = &[FaultFilter::Group];

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        self.group_ids
            .iter()
            .for_each(|group_id| acls.require_for_items(AclOperation::Describe, Resource::Group(group_id)));
    }

    fn error_response(&self, _: &mut RequestContext<'_>, error: &KafkaError) -> ShareGroupDescribeResponse {
        let groups = self.group_ids.iter().map(|group_id| failure(error.code.into()).with_group_id(group_id.clone()));
        ShareGroupDescribeResponse::default().with_groups(groups.collect())
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<ShareGroupDescribeResponse, KafkaError> {
        require_share_groups(context.broker)?;
        let mut groups = Vec::new();
        for group_id in &self.group_ids {
            let group = describe(context, group_id).await.map_or_else(failure, to_described_group);
            context.reserve_response_memory(&group)?;
            let include_operations = self.include_authorized_operations && group.error_code == 0;
            let operations = context.authorized_operations(include_operations, Resource::Group(group_id));
            groups.push(group.with_group_id(group_id.clone()).with_authorized_operations(operations));
        }
        Ok(ShareGroupDescribeResponse::default().with_groups(groups))
    }

    fn error_codes(response: &ShareGroupDescribeResponse) -> impl IntoIterator<Item = i16> {
        response.groups.iter().map(|group| group.error_code)
    }
}

async fn describe(context: &RequestContext<'_>, group_id: &str) -> Result<ShareGroupDescription, KafkaError> {
    context.authorize(Resource::Group(group_id))?;
    let broker = context.broker;
    let group = broker
        .group_coordinator
        .read(require_group_id(group_id)?, |view| view.committed.describe_share_group(&*broker.image(), group_id))
        .await
        .map_err(KafkaError::with_default_message)??;
    for topic in group.members.iter().flat_map(|member| &member.assigned) {
        context.session.authorize(AclOperation::Describe, Resource::Topic(&topic.name)).map_err(|code| {
            KafkaError::new(code, "The group has described topic(s) that the client is not authorized to describe.")
        })?;
    }
    Ok(group)
}

fn to_described_group(group: ShareGroupDescription) -> DescribedGroup {
    DescribedGroup::default()
        .with_group_state(text(group.state.name()))
        .with_group_epoch(group.group_epoch)
        .with_assignment_epoch(group.assignment_epoch)
        .with_assignor_name(text(group.assignor))
        .with_members(group.members.into_iter().map(member).collect())
}

fn member(member: ShareMemberDescription) -> Member {
    let topics = member.assigned.into_iter().map(|TopicAssignment { id, name, partitions }| {
        TopicPartitions::default().with_topic_id(id.0).with_topic_name(topic_name(&name)).with_partitions(partitions)
    });
    Member::default()
        .with_member_id(text(&member.member_id))
        .with_rack_id(member.rack_id.as_deref().map(text))
        .with_member_epoch(member.epoch)
        .with_client_id(text(&member.client.id))
        .with_client_host(text(&member.client.host))
        .with_subscribed_topic_names(member.topics.iter().map(|name| topic_name(name)).collect())
        .with_assignment(Assignment::default().with_topic_partitions(topics.collect()))
}

fn failure(error: KafkaError) -> DescribedGroup {
    DescribedGroup::default().with_error_code(error.code.code()).with_error_message(error.wire_message())
}
