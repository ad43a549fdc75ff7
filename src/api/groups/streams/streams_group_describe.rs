//! StreamsGroupDescribe. Version 1 adds the assignor's name, and topology descriptions, which need a Java plug-in.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::{require_streams_protocol, task_ids, wire_endpoint};
use crate::api::convert::{text, topic_name};
use crate::api::groups::require_group_id;
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource};
use crate::coordinator::group::streams::{
    ASSIGNOR_NAME, InternalTopic, StreamsGroupDescription, StreamsMemberDescription, Subtopology, TaskOffsets,
    TaskRole, Tasks, Topology,
};
use crate::fault::FaultFilter;
use crate::java::hash_map_order;
use crate::wire::KafkaError;
use crate::wire::messages::streams_group_describe::{
    Assignment, DescribedGroup, DescribedSubtopology, DescribedTopology, Member,
};
use crate::wire::messages::streams_group_heartbeat::{KeyValue, TaskOffset, TopicInfo};
use crate::wire::messages::{GroupId, StreamsGroupDescribeRequest, StreamsGroupDescribeResponse};

/// The status of a topology description that was asked for.
const NOT_STORED: i8 = 1;

impl Handler for StreamsGroupDescribeRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;
    const FAULT_FILTERS: &[FaultFilter] = &[FaultFilter::Group];

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        for group_id in &self.group_ids {
            acls.require_for_items(AclOperation::Describe, Resource::Group(group_id));
        }
    }

    fn error_response(&self, _: &mut RequestContext<'_>, error: &KafkaError) -> StreamsGroupDescribeResponse {
        let groups = self.group_ids.iter().map(|group_id| failure(group_id, error.code.into()));
        StreamsGroupDescribeResponse { groups: groups.collect(), ..Default::default() }
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<StreamsGroupDescribeResponse, KafkaError> {
        require_streams_protocol(context.broker)?;
        let mut response = StreamsGroupDescribeResponse::default();
        for group_id in &self.group_ids {
            let group = match describe(context, group_id).await {
                Ok(group) => DescribedGroup {
                    authorized_operations: context
                        .authorized_operations(self.include_authorized_operations, Resource::Group(group_id)),
                    topology_description_status: if self.include_topology_description { NOT_STORED } else { 0 },
                    ..described_group(group_id, group)
                },
                Err(error) => failure(group_id, error),
            };
            let mut part = StreamsGroupDescribeResponse { groups: vec![group], ..Default::default() };
            context.reserve_response_memory(&part)?;
            response.groups.append(&mut part.groups);
        }
        Ok(response)
    }

    fn error_codes(response: &StreamsGroupDescribeResponse) -> impl IntoIterator<Item = i16> {
        response.groups.iter().map(|group| group.error_code)
    }
}

async fn describe(context: &RequestContext<'_>, group_id: &str) -> Result<StreamsGroupDescription, KafkaError> {
    context.authorize(Resource::Group(group_id))?;
    let coordinator = &context.broker.group_coordinator;
    let group = coordinator.read(require_group_id(group_id)?, |view| view.describe_streams_group(group_id)).await??;
    for topic in group.topology.iter().flat_map(Topology::topics) {
        context.session.authorize(AclOperation::Describe, Resource::Topic(topic)).map_err(|code| {
            KafkaError::new(code, "The described group uses topics that the client is not authorized to describe.")
        })?;
    }
    Ok(group)
}

fn described_group(group_id: &GroupId, group: StreamsGroupDescription) -> DescribedGroup {
    let topology = group.topology.map(|topology| DescribedTopology {
        epoch: topology.epoch,
        subtopologies: Some(topology.subtopologies.iter().map(subtopology).collect()),
    });
    DescribedGroup {
        group_id: group_id.clone(),
        group_state: text(group.state.name()),
        group_epoch: group.group_epoch,
        assignment_epoch: group.assignment_epoch,
        topology,
        members: group.members.iter().map(member).collect(),
        assignor_name: Some(text(ASSIGNOR_NAME)),
        ..Default::default()
    }
}

fn subtopology(subtopology: &Subtopology) -> DescribedSubtopology {
    let names = |names: &[Arc<str>]| names.iter().map(|name| topic_name(name)).collect();
    DescribedSubtopology {
        subtopology_id: text(&subtopology.id),
        source_topics: names(&subtopology.source_topics),
        repartition_sink_topics: names(&subtopology.repartition_sink_topics),
        state_changelog_topics: subtopology.state_changelog_topics.iter().map(topic_info).collect(),
        repartition_source_topics: subtopology.repartition_source_topics.iter().map(topic_info).collect(),
    }
}

fn topic_info(topic: &InternalTopic) -> TopicInfo {
    TopicInfo {
        name: topic_name(&topic.name),
        partitions: topic.partitions,
        replication_factor: topic.replication_factor,
        topic_configs: topic.configs.iter().map(|(key, value)| key_value(key, value)).collect(),
    }
}

fn member(member: &StreamsMemberDescription) -> Member {
    let metadata = &member.metadata;
    let client_tags = metadata.client_tags.iter().map(|(key, value)| key_value(key, value));
    Member {
        member_id: text(&member.member_id),
        member_epoch: member.epoch,
        instance_id: metadata.instance_id.as_deref().map(text),
        rack_id: metadata.rack_id.as_deref().map(text),
        client_id: text(&metadata.client.id),
        client_host: text(&metadata.client.host),
        topology_epoch: metadata.topology_epoch,
        process_id: text(&metadata.process_id),
        user_endpoint: metadata.user_endpoint.as_ref().map(wire_endpoint),
        client_tags: hash_map_order::sorted(client_tags, |tag| &tag.key),
        task_offsets: task_offsets(&member.task_offsets.offsets),
        task_end_offsets: task_offsets(&member.task_offsets.end_offsets),
        assignment: assignment(&member.assigned),
        target_assignment: assignment(&member.target),
        is_classic: false,
    }
}

fn task_offsets(offsets: &TaskOffsets) -> Vec<TaskOffset> {
    let offsets = offsets.iter().map(|(task, &offset)| TaskOffset {
        subtopology_id: text(&task.subtopology_id),
        partition: task.partition,
        offset,
    });
    offsets.collect()
}

fn assignment(tasks: &Tasks) -> Assignment {
    let [active_tasks, standby_tasks, warmup_tasks] = TaskRole::ALL.map(|role| task_ids(tasks, role));
    Assignment { active_tasks, standby_tasks, warmup_tasks }
}

fn key_value(key: &str, value: &str) -> KeyValue {
    KeyValue { key: text(key), value: text(value) }
}

fn failure(group_id: &GroupId, error: KafkaError) -> DescribedGroup {
    DescribedGroup {
        group_id: group_id.clone(),
        error_code: error.code.code(),
        error_message: error.wire_message(),
        ..Default::default()
    }
}
