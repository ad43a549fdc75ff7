//! Sets `throttle_time_ms` in a response of any API, like Kafka's `maybeSetThrottleTimeMs`.

use crate::wire::messages::{self, Extended};

pub(super) trait ThrottleTime {
    /// Does nothing for an API without the field. A version without it leaves it out when it is encoded.
    fn set_throttle_time_ms(&mut self, _time_ms: i32) {}
}

impl<M: ThrottleTime> ThrottleTime for Extended<M> {
    fn set_throttle_time_ms(&mut self, time_ms: i32) {
        self.0.set_throttle_time_ms(time_ms);
    }
}

impl ThrottleTime for messages::DeleteShareGroupStateResponse {}
impl ThrottleTime for messages::DescribeQuorumResponse {}
impl ThrottleTime for messages::InitializeShareGroupStateResponse {}
impl ThrottleTime for messages::ReadShareGroupStateResponse {}
impl ThrottleTime for messages::ReadShareGroupStateSummaryResponse {}
impl ThrottleTime for messages::SaslAuthenticateResponse {}
impl ThrottleTime for messages::SaslHandshakeResponse {}
impl ThrottleTime for messages::WriteShareGroupStateResponse {}
impl ThrottleTime for messages::WriteTxnMarkersResponse {}

macro_rules! with_throttle_time {
    ($($response:ident,)*) => {$(
        impl ThrottleTime for messages::$response {
            fn set_throttle_time_ms(&mut self, time_ms: i32) {
                self.throttle_time_ms = time_ms;
            }
        }
    )*};
}

with_throttle_time! {
    AddOffsetsToTxnResponse, AddPartitionsToTxnResponse, AlterClientQuotasResponse, AlterConfigsResponse,
    AlterPartitionReassignmentsResponse, AlterReplicaLogDirsResponse, AlterUserScramCredentialsResponse,
    ApiVersionsResponse, ConsumerGroupDescribeResponse, ConsumerGroupHeartbeatResponse, CreateAclsResponse,
    CreatePartitionsResponse, CreateTopicsResponse, DeleteAclsResponse, DeleteGroupsResponse, DeleteRecordsResponse,
    DeleteTopicsResponse, DescribeAclsResponse, DescribeClientQuotasResponse, DescribeClusterResponse,
    DescribeConfigsResponse, DescribeGroupsResponse, DescribeLogDirsResponse, DescribeProducersResponse,
    DescribeTopicPartitionsResponse, DescribeTransactionsResponse, DescribeUserScramCredentialsResponse,
    ElectLeadersResponse, EndTxnResponse, FetchResponse, FindCoordinatorResponse, HeartbeatResponse,
    IncrementalAlterConfigsResponse, InitProducerIdResponse, JoinGroupResponse, LeaveGroupResponse,
    ListConfigResourcesResponse, ListGroupsResponse, ListOffsetsResponse, ListPartitionReassignmentsResponse,
    ListTransactionsResponse, MetadataResponse, OffsetCommitResponse, OffsetDeleteResponse, OffsetFetchResponse,
    OffsetForLeaderEpochResponse, ProduceResponse, SyncGroupResponse, TxnOffsetCommitResponse,
    UnregisterBrokerResponse, UnregisterControllerResponse, UpdateFeaturesResponse,
    StreamsGroupDescribeResponse, StreamsGroupHeartbeatResponse, StreamsGroupTopologyDescriptionUpdateResponse,
}

with_throttle_time! {
    AlterShareGroupOffsetsResponse, DeleteShareGroupOffsetsResponse, DescribeShareGroupOffsetsResponse,
    ShareAcknowledgeResponse, ShareFetchResponse, ShareGroupDescribeResponse, ShareGroupHeartbeatResponse,
}
