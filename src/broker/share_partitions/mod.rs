//! Delivers the records of the partitions that a broker leads to share groups (KIP-932), like Kafka's `kafka.server.share`.
//!
//! | File | Holds |
//! |---|---|
//! | `share_partition` | The state machine: which records are available, acquired or finished |
//! | `manager`, `session` | The broker's share sessions, and which share partitions are loaded |
//! | `handle`, `persistence` | A loaded share partition's lock and task, and its calls to the share coordinator |
//! | `fetch`, `log_batches` | Waiting for records, and finding the batches to send |
//! | `dead_letters` | Records that are given up |
//! | `events`, `reset` | What observers are told, and what keeps running consumers from skipping records at a reset |
//!
//! Nothing is allocated, and no task runs, until the first ShareFetch. Membership is not checked, as in Kafka.

mod config;
mod dead_letters;
mod events;
mod fetch;
mod handle;
mod log_batches;
mod manager;
mod persistence;
mod reset;
mod session;
mod share_partition;

pub(crate) use self::config::DeliveryConfig;
pub(crate) use self::fetch::{ShareFetchParams, ShareFetchResults, ShareRecords};
pub(crate) use self::handle::PendingWrite;
pub(crate) use self::manager::{ShareConnection, ShareFetchContext, SharePartitionManager};
pub(crate) use self::reset::ShareConsumersAtReset;
pub(crate) use self::session::{FINAL_EPOCH, INITIAL_EPOCH, SessionPartition, ShareSessionKey};
pub(crate) use self::share_partition::{
    AcknowledgeType, AcknowledgementBatch, AcquireMode, AcquireRequest, AcquiredRecords, InFlightRecords, RecordState,
};
