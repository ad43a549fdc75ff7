//! The APIs that say and change where replicas are, and which of them leads.

mod alter_partition_reassignments;
mod alter_replica_log_dirs;
mod describe_log_dirs;
mod elect_leaders;
mod list_partition_reassignments;

use kafka_protocol::messages::{
    AlterPartitionReassignmentsRequest, AlterReplicaLogDirsRequest, DescribeLogDirsRequest, ElectLeadersRequest,
    ListPartitionReassignmentsRequest,
};

use super::Row;

pub(super) const ROWS: &[Row] = &[
    Row::of::<DescribeLogDirsRequest>(),
    Row::of::<AlterReplicaLogDirsRequest>(),
    Row::of::<ElectLeadersRequest>(),
    Row::of::<AlterPartitionReassignmentsRequest>(),
    Row::of::<ListPartitionReassignmentsRequest>(),
];
