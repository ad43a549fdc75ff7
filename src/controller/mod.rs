//! The controller, which owns the cluster's metadata: brokers, topics, replica placement, leaders, ISRs, configs and
//! ACLs.
//!
//! It works like Kafka's KRaft controller, but with one voter and so without Raft. A change goes through these steps:
//!
//! 1. An operation, which is a method of [`MetadataTransaction`], reads the current [`MetadataImage`] and produces
//!    [`MetadataRecord`]s. It does no I/O.
//! 2. The [`MetadataLog`] stores those records as one batch.
//! 3. The records are applied to the image, and a [`MetadataDelta`] tells the brokers what changed. Under
//!    `ottla.propagation.delay.ms` the brokers get them later than the controller.
//!
//! The image changes only by applying stored records, so a restart runs the same code as normal operation.

mod acls;
mod broker_sessions;
mod brokers;
mod configs;
mod credentials;
mod election;
mod features;
mod image;
mod memory_usage;
mod metadata_log;
mod pending_change;
mod placement;
mod propagation;
mod quotas;
mod reassignment;
mod record;
mod schema_ids;
mod snapshot;
mod store;
mod topics;

pub(crate) use brokers::ShutdownKind;
pub(crate) use credentials::{CredentialChange, CredentialUpsertion};
pub(crate) use election::{Election, IsrChange};
pub(crate) use features::UpgradeType;
pub(crate) use image::{MetadataDelta, MetadataImage, TopicImage};
pub(crate) use metadata_log::MetadataLog;
pub(crate) use pending_change::{PendingChange, TopicChange};
pub(crate) use quotas::{NameFilter, QuotaFilter};
pub(crate) use reassignment::ReplicationFactorChange;
pub(crate) use record::{
    BrokerRegistration, ConfigResource, Endpoint, MetadataRecord, PartitionRegistration, QuotaEntity,
};
pub(crate) use store::{MetadataListener, MetadataLock, MetadataPublisher, MetadataStore};
pub(crate) use topics::{
    METADATA_TOPIC, NewTopic, OFFSETS_TOPIC, SHARE_STATE_TOPIC, TRANSACTIONS_TOPIC, TopicLayout, is_internal,
};

use crate::host::{Host, Random};
use crate::wire::ProducerId;

/// How many producer ids a broker is given at a time, as in Kafka.
const PRODUCER_ID_BLOCK: i64 = 1000;

/// Collects the records of one metadata change, which take effect together or not at all. Each operation reads the
/// image from before the change, so operations do not see each other's records.
pub(crate) struct MetadataTransaction<'a> {
    pub image: &'a MetadataImage,
    pub random: &'a Random,
    pub records: Vec<MetadataRecord>,
    /// How many partitions those records add.
    added_partitions: usize,
    /// How many bytes of configs, quotas, ACLs and users those records add.
    added_bytes: usize,
    /// See [`Host::is_case_insensitive`].
    folds_case: bool,
}

impl<'a> MetadataTransaction<'a> {
    pub fn new(image: &'a MetadataImage, host: &'a Host) -> Self {
        Self {
            image,
            random: &host.random,
            records: Vec::new(),
            added_partitions: 0,
            added_bytes: 0,
            folds_case: host.is_case_insensitive,
        }
    }

    /// Runs an operation, and drops its records if it fails.
    pub fn all_or_nothing<T, E>(&mut self, operation: impl FnOnce(&mut Self) -> Result<T, E>) -> Result<T, E> {
        let (records, partitions, bytes) = (self.records.len(), self.added_partitions, self.added_bytes);
        operation(self).inspect_err(|_| {
            self.records.truncate(records);
            (self.added_partitions, self.added_bytes) = (partitions, bytes);
        })
    }

    /// Allocates a block of producer ids. No id is ever allocated twice.
    pub fn allocate_producer_ids(&mut self) -> std::ops::Range<i64> {
        let first = self.image.next_producer_id.0;
        self.records.push(MetadataRecord::ProducerIds { next: ProducerId(first + PRODUCER_ID_BLOCK) });
        first..first + PRODUCER_ID_BLOCK
    }
}
