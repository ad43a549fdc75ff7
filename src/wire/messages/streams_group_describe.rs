//! StreamsGroupDescribe.

use kafka_protocol::protocol::StrBytes;

use super::streams_group_heartbeat::{Endpoint, KeyValue, TaskIds, TaskOffset, TopicInfo};
use super::streams_group_topology_description_update::TopologyDescription;
use super::{GroupId, TopicName};

api!(key 89, versions 0..=1, flexible from 0: StreamsGroupDescribeRequest => StreamsGroupDescribeResponse);

declare! {
    StreamsGroupDescribeRequest {
        group_ids: Vec<GroupId>,
        include_authorized_operations: bool,
        include_topology_description: bool [1..],
    }
}

declare! {
    StreamsGroupDescribeResponse {
        throttle_time_ms: i32,
        groups: Vec<DescribedGroup>,
    }
    DescribedGroup {
        error_code: i16,
        error_message: Option<StrBytes>,
        group_id: GroupId,
        group_state: StrBytes,
        group_epoch: i32,
        assignment_epoch: i32,
        topology: Option<DescribedTopology>,
        members: Vec<Member>,
        authorized_operations: i32 = i32::MIN,
        topology_description: Option<TopologyDescription> [1..],
        topology_description_status: i8 [1..],
        assignor_name: Option<StrBytes> [1..],
    }
    DescribedTopology {
        epoch: i32,
        subtopologies: Option<Vec<DescribedSubtopology>>,
    }
    DescribedSubtopology {
        subtopology_id: StrBytes,
        source_topics: Vec<TopicName>,
        repartition_sink_topics: Vec<TopicName>,
        state_changelog_topics: Vec<TopicInfo>,
        repartition_source_topics: Vec<TopicInfo>,
    }
    Member {
        member_id: StrBytes,
        member_epoch: i32,
        instance_id: Option<StrBytes>,
        rack_id: Option<StrBytes>,
        client_id: StrBytes,
        client_host: StrBytes,
        topology_epoch: i32,
        process_id: StrBytes,
        user_endpoint: Option<Endpoint>,
        client_tags: Vec<KeyValue>,
        task_offsets: Vec<TaskOffset>,
        task_end_offsets: Vec<TaskOffset>,
        assignment: Assignment,
        target_assignment: Assignment,
        is_classic: bool,
    }
    Assignment {
        active_tasks: Vec<TaskIds>,
        standby_tasks: Vec<TaskIds>,
        warmup_tasks: Vec<TaskIds>,
    }
}
