//! What clients may make a cluster hold: counts of things, and memory. `docs/limits.md` states each limit.
//!
//! A limit refuses only what is new. Whatever the cluster holds already is loaded and served, however low it is set.

mod pool;
mod tally;

use std::sync::Arc;

pub(crate) use pool::{ALLOWANCE, Claim, Pool};
pub(crate) use tally::{Share, Tally};
use tokio::sync::Semaphore;

use crate::config::BrokerConfig;
use crate::wire::{ErrorCode, KafkaError};

/// The limits that all brokers of a cluster share, since they share one process's memory.
pub(crate) struct Limits {
    pub groups: Arc<Tally>,
    pub group_members: Arc<Tally>,
    pub committed_offsets: Arc<Tally>,
    pub transactional_ids: Arc<Tally>,
    /// The names, metadata and assignments that all of those hold.
    pub coordinator_bytes: Arc<Tally>,
    /// The producers that partitions' leaders remember.
    pub producers: Arc<Tally>,
    pub fetch_session_partitions: Arc<Tally>,
    /// For requests in their decoded form, and for answers while they are made.
    pub working_memory: Pool,
    /// Batches that expand to much are checked one at a time.
    pub large_expansions: Semaphore,
}

/// The most that there may be of something, with the property that says so.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limit {
    property: &'static str,
    /// What is counted, in the plural.
    things: &'static str,
    most: usize,
}

impl Limits {
    pub fn new(config: &BrokerConfig) -> Self {
        let tally = |property, things| Tally::new(Limit::of(config, property, things));
        Self {
            groups: tally("ottla.max.groups", "groups"),
            group_members: tally("ottla.max.group.members", "members in all groups"),
            committed_offsets: tally("ottla.max.committed.offsets", "committed offsets"),
            transactional_ids: tally("ottla.max.transactional.ids", "transactional ids"),
            coordinator_bytes: tally("ottla.max.coordinator.bytes", "bytes of groups, offsets and transactions"),
            producers: tally("ottla.max.producers", "producers in all partitions"),
            fetch_session_partitions: tally("ottla.max.fetch.session.partitions", "partitions in fetch sessions"),
            working_memory: Pool::of(config, "ottla.max.working.bytes"),
            large_expansions: Semaphore::new(1),
        }
    }
}

impl Limit {
    pub fn of(config: &BrokerConfig, property: &'static str, things: &'static str) -> Self {
        Self { property, things, most: usize::try_from(config.int(property)).unwrap_or(usize::MAX) }
    }

    pub fn check(self, count: usize) -> Result<(), KafkaError> {
        let Self { property, things, most } = self;
        if count <= most {
            return Ok(());
        }
        let message = format!("Ottla holds at most {most} {things}. Remove some, or raise {property}.");
        Err(KafkaError::new(ErrorCode::PolicyViolation, message))
    }
}
