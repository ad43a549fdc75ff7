//! Limits on what clients can make the cluster hold. `docs/limits.md` lists them.
//!
//! A [`Limit`] or a [`SharedCounter`] bounds a number of things, such as groups. A [`MemoryPool`] bounds the memory of
//! requests and responses. A limit rejects only new things: what the cluster already holds is loaded and served,
//! however low the limit is.

mod counter;
mod pool;

use std::sync::Arc;

pub(crate) use counter::{SharedCounter, Usage};
pub(crate) use pool::{MemoryPool, Reservation, UNPOOLED_BYTES};
use tokio::sync::Semaphore;

use crate::config::{BrokerConfig, BrokerKey, broker_keys};
use crate::wire::{ErrorCode, KafkaError};

/// The limits that all brokers of a cluster share, since they share one process's memory.
pub(crate) struct Limits {
    pub groups: Arc<SharedCounter>,
    pub group_members: Arc<SharedCounter>,
    pub committed_offsets: Arc<SharedCounter>,
    pub transactional_ids: Arc<SharedCounter>,
    /// The bytes of names, metadata and assignments in groups, offsets and transactions.
    pub coordinator_bytes: Arc<SharedCounter>,
    /// The idempotent producers that partition leaders keep state for.
    pub producers: Arc<SharedCounter>,
    pub fetch_session_partitions: Arc<SharedCounter>,
    /// The pairs of a share group and a partition that leaders have loaded.
    pub share_partitions: Arc<SharedCounter>,
    /// The memory of share sessions, share partitions and their records in flight.
    pub share_bytes: Arc<SharedCounter>,
    /// The memory for decoded requests, and for responses while they are being built.
    pub working_memory: MemoryPool,
    /// Has one permit, so that batches which decompress to a large size are validated one at a time.
    pub large_decompressions: Semaphore,
}

/// The maximum number of something, and the broker property that sets it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limit {
    property: &'static str,
    /// What is counted, in the plural, for the error message.
    unit: &'static str,
    max: usize,
}

impl Limits {
    pub fn new(config: &BrokerConfig) -> Self {
        let counter = |key, unit| SharedCounter::new(Limit::from_config(config, key, unit));
        Self {
            groups: counter(broker_keys::OTTLA_MAX_GROUPS, "groups"),
            group_members: counter(broker_keys::OTTLA_MAX_GROUP_MEMBERS, "members in all groups"),
            committed_offsets: counter(broker_keys::OTTLA_MAX_COMMITTED_OFFSETS, "committed offsets"),
            transactional_ids: counter(broker_keys::OTTLA_MAX_TRANSACTIONAL_IDS, "transactional ids"),
            coordinator_bytes: counter(
                broker_keys::OTTLA_MAX_COORDINATOR_BYTES,
                "bytes of groups, offsets and transactions",
            ),
            producers: counter(broker_keys::OTTLA_MAX_PRODUCERS, "producers in all partitions"),
            fetch_session_partitions: counter(
                broker_keys::OTTLA_MAX_FETCH_SESSION_PARTITIONS,
                "partitions in fetch sessions",
            ),
            share_partitions: counter(broker_keys::OTTLA_MAX_SHARE_PARTITIONS, "share partitions"),
            share_bytes: counter(broker_keys::OTTLA_MAX_SHARE_BYTES, "bytes of share sessions and records in flight"),
            working_memory: MemoryPool::from_config(config, broker_keys::OTTLA_MAX_WORKING_BYTES),
            large_decompressions: Semaphore::new(1),
        }
    }
}

impl Limit {
    pub fn from_config(config: &BrokerConfig, key: BrokerKey<usize>, unit: &'static str) -> Self {
        Self { property: key.name, unit, max: config.get(key) }
    }

    /// Returns POLICY_VIOLATION if `count` exceeds the limit.
    pub fn check(self, count: usize) -> Result<(), KafkaError> {
        let Self { property, unit, max } = self;
        if count <= max {
            return Ok(());
        }
        let message = format!("Ottla holds at most {max} {unit}. Remove some, or raise {property}.");
        Err(KafkaError::new(ErrorCode::PolicyViolation, message))
    }
}
