//! Kafka's messages: those of `kafka-protocol`, and what that crate lacks.
//!
//! The crate is generated from Kafka 4.1. So it has neither what later releases added, nor the old versions that 4.0
//! removed and 3.9 still serves. Each file here declares those for one API, with three macros:
//!
//! | Macro | For | Gives |
//! |---|---|---|
//! | `extend!` | A message whose struct in the crate has every field that is needed | [`Extended`], which passes the crate's versions on to the crate |
//! | `declare!` | Any other message | Structs with public fields, for all versions |
//! | `api!` | Each API that has such a message | The crate's traits, for the request and the response |
//!
//! Their types have the names that the crate would give them, and hide its types of the same name. When the crate
//! catches up with a message, delete its declaration.
//!
//! The conformance harness reads these files as text, so keep each field and each `api!` on a line of its own.

#[macro_use]
mod macros;

mod acls;
mod api_versions;
mod create_topics;
pub(crate) mod delete_groups;
mod delete_topics;
mod describe_configs;
mod fetch;
mod field;
pub(crate) mod list_offsets;
pub(crate) mod log_dirs;
mod names;
pub(crate) mod offset_commit;
mod offset_fetch;
mod offset_for_leader_epoch;
mod produce;
pub(crate) mod share_fetch;
pub(crate) mod share_group_offsets;
pub(crate) mod share_group_state;
pub(crate) mod streams_group_describe;
pub(crate) mod streams_group_heartbeat;
mod streams_group_topology_description_update;
#[cfg(test)]
mod tests;
pub(crate) mod txn_offset_commit;
mod unregister_controller;
pub(crate) mod write_txn_markers;

use std::ops::{Deref, DerefMut};

pub(crate) use kafka_protocol::messages::*;

pub(crate) use self::api_versions::ApiVersionsRequest;
pub(crate) use self::delete_groups::DeleteGroupsResponse;
pub(crate) use self::list_offsets::{ListOffsetsRequest, ListOffsetsResponse};
pub(crate) use self::log_dirs::DescribeLogDirsResponse;
pub(crate) use self::names::{CONTROLLER_ID_NOT_REGISTERED, api_keys, api_name, error_name};
pub(crate) use self::offset_commit::OffsetCommitRequest;
pub(crate) use self::share_fetch::{
    ShareAcknowledgeRequest, ShareAcknowledgeResponse, ShareFetchRequest, ShareFetchResponse,
};
pub(crate) use self::share_group_offsets::DescribeShareGroupOffsetsResponse;
pub(crate) use self::share_group_state::{ReadShareGroupStateSummaryResponse, WriteShareGroupStateRequest};
pub(crate) use self::streams_group_describe::{StreamsGroupDescribeRequest, StreamsGroupDescribeResponse};
pub(crate) use self::streams_group_heartbeat::{StreamsGroupHeartbeatRequest, StreamsGroupHeartbeatResponse};
pub(crate) use self::streams_group_topology_description_update::{
    StreamsGroupTopologyDescriptionUpdateRequest, StreamsGroupTopologyDescriptionUpdateResponse,
};
pub(crate) use self::txn_offset_commit::{TxnOffsetCommitRequest, TxnOffsetCommitResponse};
pub(crate) use self::unregister_controller::{UnregisterControllerRequest, UnregisterControllerResponse};
pub(crate) use self::write_txn_markers::WriteTxnMarkersRequest;

/// One of the crate's messages, with the versions that the crate lacks too.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Extended<M>(pub M);

impl<M> Deref for Extended<M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.0
    }
}

impl<M> DerefMut for Extended<M> {
    fn deref_mut(&mut self) -> &mut M {
        &mut self.0
    }
}
