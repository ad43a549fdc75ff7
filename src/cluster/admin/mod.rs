//! Operations that change what a running cluster holds, for the library and the HTTP API.
//!
//! They cover what Kafka's admin client and tools do, and what only a test needs: faults, snapshots and resets. They
//! call the controller and the brokers directly instead of sending requests, so faults and ACLs do not apply to them.

mod chaos;
mod coordinators;
mod declared_topics;
mod faults;
mod records;
mod reset;
mod saved_share_state;
#[cfg(feature = "registry")]
mod schema_topic;
mod snapshot;
mod topics;

use std::sync::Arc;

pub(super) use self::chaos::Chaos;
use self::coordinators::CoordinatorAdmin;
use self::faults::FaultAdmin;
use self::records::RecordAdmin;
pub(super) use self::reset::InitialState;
use self::reset::Resetter;
#[cfg(feature = "registry")]
pub(super) use self::schema_topic::LocalSchemaTopic;
use self::snapshot::SnapshotWriter;
use self::topics::TopicAdmin;
use super::findings::FindingsMonitor;
use super::lifecycle::BrokerLifecycle;
use super::query::ClusterQuery;

/// The admin operations, grouped by what they act on.
pub(crate) struct ClusterAdmin {
    pub topics: TopicAdmin,
    pub records: RecordAdmin,
    pub coordinators: CoordinatorAdmin,
    pub faults: FaultAdmin,
    pub snapshot: SnapshotWriter,
    pub reset: Resetter,
}

impl ClusterAdmin {
    pub(super) fn new(
        lifecycle: &Arc<BrokerLifecycle>,
        query: &ClusterQuery,
        findings: &FindingsMonitor,
        initial_state: InitialState,
    ) -> Self {
        Self {
            topics: TopicAdmin::new(lifecycle),
            records: RecordAdmin::new(lifecycle, query),
            coordinators: CoordinatorAdmin::new(query),
            faults: FaultAdmin::new(lifecycle),
            snapshot: SnapshotWriter::new(lifecycle),
            reset: Resetter::new(lifecycle, query, findings, initial_state),
        }
    }
}
