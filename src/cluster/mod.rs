//! The brokers of this process as one cluster, and everything that a test can do to it without a Kafka client.
//!
//! Each module uses only those below it:
//!
//! | Module | Job |
//! |---|---|
//! | `registry` | Connects the schema registry to the cluster's topic, users, faults and events |
//! | `runtime` | [`ClusterRuntime`]: owns the threads and the data directory, and stops the cluster when dropped |
//! | `state` | [`ClusterState`]: holds the parts below, and starts them in order |
//! | `admin` | Changes topics, records, offsets and faults. Writes snapshots, resets, and runs chaos |
//! | `findings` | Runs the checks for findings that need to query the brokers |
//! | `schema_ids` | Samples the schema ids of new records, for one of those checks |
//! | `query` | Answers read-only questions, and waits for conditions |
//! | `lifecycle` | Starts, stops and crashes brokers, and checks their health |
//! | `data_dir` | Locks the data directory, and copies the files in it |

mod admin;
mod data_dir;
mod error;
mod findings;
mod lifecycle;
mod query;
#[cfg(feature = "registry")]
mod registry;
mod runtime;
#[cfg(feature = "registry")]
mod schema_ids;
#[cfg(test)]
mod simulation;
mod state;
#[cfg(test)]
mod tests;

pub(crate) use error::ControlError;
#[cfg(any(test, fuzzing))]
pub(crate) use lifecycle::Shutdown;
pub(crate) use lifecycle::{BrokerRunState, BrokerStatus};
#[cfg(feature = "registry")]
pub(crate) use query::search;
pub(crate) use query::{LogStats, OffsetSpec, ReplicaStats, WaitCondition};
#[cfg(feature = "registry")]
pub(crate) use registry::{BoundRegistry, RegistryEndpoint};
pub(crate) use runtime::{ClusterRuntime, StartError};
pub(crate) use state::ClusterState;
