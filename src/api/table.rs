//! The table of every API that Ottla serves. ApiVersions is built from it, so only what is served is advertised.
//!
//! To add an API, implement [`super::Handler`] for its request in a file of its own, and add one line here.

use super::ApiEntry;
use crate::fault::ServedApi;
use crate::wire::messages::{self, Extended};

/// It is searched in order, so the busiest APIs come first.
const APIS: &[ApiEntry] = &[
    // Records
    ApiEntry::of::<Extended<messages::ProduceRequest>>(),
    ApiEntry::of::<Extended<messages::FetchRequest>>(),
    ApiEntry::of::<messages::ShareFetchRequest>(),
    ApiEntry::of::<messages::ShareAcknowledgeRequest>(),
    ApiEntry::of::<messages::ListOffsetsRequest>(),
    ApiEntry::of::<Extended<messages::OffsetForLeaderEpochRequest>>(),
    ApiEntry::of::<messages::DeleteRecordsRequest>(),
    ApiEntry::of::<messages::DescribeProducersRequest>(),
    // Groups and their offsets
    ApiEntry::of::<messages::OffsetCommitRequest>(),
    ApiEntry::of::<Extended<messages::OffsetFetchRequest>>(),
    ApiEntry::of::<messages::JoinGroupRequest>(),
    ApiEntry::of::<messages::HeartbeatRequest>(),
    ApiEntry::of::<messages::LeaveGroupRequest>(),
    ApiEntry::of::<messages::SyncGroupRequest>(),
    ApiEntry::of::<messages::DescribeGroupsRequest>(),
    ApiEntry::of::<messages::ListGroupsRequest>(),
    ApiEntry::of::<Extended<messages::DeleteGroupsRequest>>(),
    ApiEntry::of::<messages::OffsetDeleteRequest>(),
    ApiEntry::of::<messages::ConsumerGroupHeartbeatRequest>(),
    ApiEntry::of::<messages::ConsumerGroupDescribeRequest>(),
    // Streams groups
    ApiEntry::of::<messages::StreamsGroupHeartbeatRequest>(),
    ApiEntry::of::<messages::StreamsGroupDescribeRequest>(),
    ApiEntry::of::<messages::StreamsGroupTopologyDescriptionUpdateRequest>(),
    // Share groups, their offsets, and the state that brokers keep for them
    ApiEntry::of::<messages::ShareGroupHeartbeatRequest>(),
    ApiEntry::of::<messages::ShareGroupDescribeRequest>(),
    ApiEntry::of::<Extended<messages::DescribeShareGroupOffsetsRequest>>(),
    ApiEntry::of::<messages::AlterShareGroupOffsetsRequest>(),
    ApiEntry::of::<messages::DeleteShareGroupOffsetsRequest>(),
    ApiEntry::of::<messages::InitializeShareGroupStateRequest>(),
    ApiEntry::of::<messages::ReadShareGroupStateRequest>(),
    ApiEntry::of::<messages::WriteShareGroupStateRequest>(),
    ApiEntry::of::<messages::DeleteShareGroupStateRequest>(),
    ApiEntry::of::<Extended<messages::ReadShareGroupStateSummaryRequest>>(),
    // The cluster
    ApiEntry::of::<messages::ApiVersionsRequest>(),
    ApiEntry::of::<messages::FindCoordinatorRequest>(),
    ApiEntry::of::<messages::DescribeClusterRequest>(),
    ApiEntry::of::<messages::DescribeQuorumRequest>(),
    ApiEntry::of::<messages::UpdateFeaturesRequest>(),
    ApiEntry::of::<messages::UnregisterBrokerRequest>(),
    ApiEntry::of::<messages::UnregisterControllerRequest>(),
    // Topics
    ApiEntry::of::<messages::MetadataRequest>(),
    ApiEntry::of::<messages::DescribeTopicPartitionsRequest>(),
    ApiEntry::of::<Extended<messages::CreateTopicsRequest>>(),
    ApiEntry::of::<Extended<messages::DeleteTopicsRequest>>(),
    ApiEntry::of::<messages::CreatePartitionsRequest>(),
    // Transactions
    ApiEntry::of::<messages::InitProducerIdRequest>(),
    ApiEntry::of::<messages::AddPartitionsToTxnRequest>(),
    ApiEntry::of::<messages::AddOffsetsToTxnRequest>(),
    ApiEntry::of::<messages::EndTxnRequest>(),
    ApiEntry::of::<messages::WriteTxnMarkersRequest>(),
    ApiEntry::of::<messages::TxnOffsetCommitRequest>(),
    ApiEntry::of::<messages::DescribeTransactionsRequest>(),
    ApiEntry::of::<messages::ListTransactionsRequest>(),
    // Configs and client quotas
    ApiEntry::of::<Extended<messages::DescribeConfigsRequest>>(),
    ApiEntry::of::<messages::AlterConfigsRequest>(),
    ApiEntry::of::<messages::IncrementalAlterConfigsRequest>(),
    ApiEntry::of::<messages::ListConfigResourcesRequest>(),
    ApiEntry::of::<messages::DescribeClientQuotasRequest>(),
    ApiEntry::of::<messages::AlterClientQuotasRequest>(),
    // Replicas
    ApiEntry::of::<Extended<messages::DescribeLogDirsRequest>>(),
    ApiEntry::of::<Extended<messages::AlterReplicaLogDirsRequest>>(),
    ApiEntry::of::<messages::ElectLeadersRequest>(),
    ApiEntry::of::<messages::AlterPartitionReassignmentsRequest>(),
    ApiEntry::of::<messages::ListPartitionReassignmentsRequest>(),
    // ACLs
    ApiEntry::of::<Extended<messages::DescribeAclsRequest>>(),
    ApiEntry::of::<Extended<messages::CreateAclsRequest>>(),
    ApiEntry::of::<Extended<messages::DeleteAclsRequest>>(),
    // Authentication
    ApiEntry::of::<messages::SaslHandshakeRequest>(),
    ApiEntry::of::<messages::SaslAuthenticateRequest>(),
    ApiEntry::of::<messages::DescribeUserScramCredentialsRequest>(),
    ApiEntry::of::<messages::AlterUserScramCredentialsRequest>(),
];

#[cfg(any(test, fuzzing))]
pub(super) fn entries() -> impl Iterator<Item = &'static ApiEntry> {
    APIS.iter()
}

pub(super) fn find(key: i16) -> Option<&'static ApiEntry> {
    APIS.iter().find(|api| api.key == key)
}

/// Describes every API that is served, so that faults can be validated against them.
pub(crate) fn served_apis() -> Vec<ServedApi> {
    let describe =
        |api: &ApiEntry| ServedApi { key: api.key, filters: api.fault_filters, can_run_twice: api.can_run_twice };
    APIS.iter().map(describe).collect()
}
