//! StreamsGroupTopologyDescriptionUpdate.

use kafka_protocol::protocol::StrBytes;

use super::{GroupId, TopicName};

api!(key 93, versions 0..=0, flexible from 0: StreamsGroupTopologyDescriptionUpdateRequest => StreamsGroupTopologyDescriptionUpdateResponse);

declare! {
    StreamsGroupTopologyDescriptionUpdateRequest {
        group_id: GroupId,
        member_id: StrBytes,
        topology_epoch: i32,
        topology_description: TopologyDescription,
    }
    TopologyDescription {
        subtopologies: Vec<TopologyDescriptionSubtopology>,
        global_stores: Vec<TopologyDescriptionGlobalStore>,
    }
    TopologyDescriptionSubtopology {
        subtopology_id: StrBytes,
        nodes: Vec<TopologyDescriptionNode>,
    }
    TopologyDescriptionNode {
        name: StrBytes,
        node_type: i8,
        source_topics: Vec<TopicName>,
        sink_topic: Option<TopicName>,
        stores: Vec<StrBytes>,
        successors: Vec<StrBytes>,
    }
    TopologyDescriptionGlobalStore {
        source: TopologyDescriptionNode,
        processor: TopologyDescriptionNode,
    }
}

declare! {
    StreamsGroupTopologyDescriptionUpdateResponse {
        throttle_time_ms: i32,
        error_code: i16,
        error_message: Option<StrBytes>,
    }
}
