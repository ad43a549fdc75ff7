//! StreamsGroupHeartbeat. StreamsGroupDescribe uses some of its structs too.

use kafka_protocol::protocol::StrBytes;

use super::{GroupId, TopicName};

api!(key 88, versions 0..=1, flexible from 0: StreamsGroupHeartbeatRequest => StreamsGroupHeartbeatResponse);

declare! {
    StreamsGroupHeartbeatRequest {
        group_id: GroupId,
        member_id: StrBytes,
        member_epoch: i32,
        endpoint_information_epoch: i32,
        instance_id: Option<StrBytes>,
        rack_id: Option<StrBytes>,
        rebalance_timeout_ms: i32 = -1,
        topology: Option<Topology>,
        active_tasks: Option<Vec<TaskIds>>,
        standby_tasks: Option<Vec<TaskIds>>,
        warmup_tasks: Option<Vec<TaskIds>>,
        process_id: Option<StrBytes>,
        user_endpoint: Option<Endpoint>,
        client_tags: Option<Vec<KeyValue>>,
        task_offsets: Option<Vec<TaskOffset>>,
        task_end_offsets: Option<Vec<TaskOffset>>,
        shutdown_application: bool,
    }
    Topology {
        epoch: i32,
        subtopologies: Vec<Subtopology>,
    }
    Subtopology {
        subtopology_id: StrBytes,
        source_topics: Vec<TopicName>,
        source_topic_regex: Vec<StrBytes>,
        state_changelog_topics: Vec<TopicInfo>,
        repartition_sink_topics: Vec<TopicName>,
        repartition_source_topics: Vec<TopicInfo>,
        copartition_groups: Vec<CopartitionGroup>,
    }
    CopartitionGroup {
        source_topics: Vec<i16>,
        source_topic_regex: Vec<i16>,
        repartition_source_topics: Vec<i16>,
    }
    TopicInfo {
        name: TopicName,
        partitions: i32,
        replication_factor: i16,
        topic_configs: Vec<KeyValue>,
    }
    KeyValue {
        key: StrBytes,
        value: StrBytes,
    }
    Endpoint {
        host: StrBytes,
        port: u16,
    }
    TaskOffset {
        subtopology_id: StrBytes,
        partition: i32,
        offset: i64,
    }
    TaskIds {
        subtopology_id: StrBytes,
        partitions: Vec<i32>,
    }
}

declare! {
    StreamsGroupHeartbeatResponse {
        throttle_time_ms: i32,
        error_code: i16,
        error_message: Option<StrBytes>,
        member_id: StrBytes,
        member_epoch: i32,
        heartbeat_interval_ms: i32,
        acceptable_recovery_lag_legacy: i32 [0],
        task_offset_interval_ms: i32,
        acceptable_recovery_lag: i64 [1..] = -1,
        status: Option<Vec<Status>> = Some(Vec::new()),
        active_tasks: Option<Vec<TaskIds>>,
        standby_tasks: Option<Vec<TaskIds>>,
        warmup_tasks: Option<Vec<TaskIds>>,
        topology_description_required: bool [1..],
        endpoint_information_epoch: i32,
        partitions_by_user_endpoint: Option<Vec<EndpointToPartitions>>,
    }
    Status {
        status_code: i8,
        status_detail: StrBytes,
    }
    EndpointToPartitions {
        user_endpoint: Endpoint,
        active_partitions: Vec<TopicPartition>,
        standby_partitions: Vec<TopicPartition>,
    }
    TopicPartition {
        topic: TopicName,
        partitions: Vec<i32>,
    }
}
