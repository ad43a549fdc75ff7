//! The records of the metadata log. They are stored as JSON, so their serde names are part of the data format.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::image::{RegisteredBroker, TopicImage};
use crate::config::Properties;
use crate::security::acl::AclBinding;
use crate::security::{ScramCredential, ScramMechanism};
use crate::wire::{BrokerId, LeaderEpoch, ProducerId, TopicId};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum MetadataRecord {
    /// Creates the cluster. It is the first record in the log.
    Cluster {
        id: String,
    },
    /// A metadata snapshot, which replaces all earlier records. Applying `records` rebuilds what the other fields do
    /// not hold.
    #[serde(rename = "checkpoint")]
    Snapshot {
        version: i64,
        boots: i32,
        brokers: Vec<RegisteredBroker>,
        records: Vec<MetadataRecord>,
    },
    /// The process restarted. Every partition gets a new leader epoch, since a power loss may have truncated its log.
    Restart,
    /// The cluster was reset, and new partitions now start at this leader epoch. A connected client would ignore a
    /// leader whose epoch is lower than one that it has seen for the same topic name.
    Reset {
        first_epoch: LeaderEpoch,
    },
    /// A broker has started, and is unfenced.
    #[serde(rename = "register")]
    RegisterBroker(BrokerRegistration),
    /// A broker has crashed, and stays unfenced until its session has timed out. Only `--strict` waits for that.
    #[serde(rename = "crash")]
    BrokerCrashed {
        broker: BrokerId,
    },
    /// A broker has stopped or crashed.
    #[serde(rename = "fence")]
    FenceBroker {
        broker: BrokerId,
        #[serde(rename = "orderly")]
        controlled_shutdown: bool,
    },
    #[serde(rename = "unregister")]
    UnregisterBroker {
        broker: BrokerId,
    },
    CreateTopic {
        id: TopicId,
        name: Arc<str>,
        configs: Properties,
        partitions: Vec<PartitionRegistration>,
    },
    AddPartitions {
        topic: TopicId,
        partitions: Vec<PartitionRegistration>,
    },
    #[serde(rename = "partition")]
    PartitionChange {
        topic: TopicId,
        index: i32,
        state: PartitionRegistration,
    },
    DeleteTopic {
        id: TopicId,
    },
    /// Replaces all dynamic configs of a resource.
    Configs {
        resource: ConfigResource,
        configs: Properties,
    },
    /// Replaces all of an entity's quotas.
    #[serde(rename = "quotas")]
    ClientQuotas {
        entity: QuotaEntity,
        quotas: BTreeMap<String, f64>,
    },
    CreateAcl(AclBinding),
    DeleteAcl(AclBinding),
    /// Sets or deletes a user's SCRAM credential.
    #[serde(rename = "credential")]
    UserScramCredential {
        user: String,
        mechanism: ScramMechanism,
        credential: Option<ScramCredential>,
    },
    #[serde(rename = "feature")]
    FeatureLevel {
        name: String,
        level: i16,
    },
    ProducerIds {
        next: ProducerId,
    },
    /// The schema registry has used this id in a context. A reset keeps it, because clients cache ids.
    SchemaId {
        context: String,
        highest: i32,
    },
}

impl From<TopicImage> for MetadataRecord {
    fn from(TopicImage { id, name, configs, partitions, .. }: TopicImage) -> Self {
        Self::CreateTopic { id, name, configs, partitions }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct BrokerRegistration {
    pub id: BrokerId,
    pub rack: Option<String>,
    pub endpoints: Vec<Endpoint>,
}

/// The address that a broker advertises to the clients of one listener.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Endpoint {
    pub listener: String,
    /// If None, each client is told the address on which its connection arrived.
    pub host: Option<String>,
    pub port: u16,
}

/// A partition's replicas, ISR and leader.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PartitionRegistration {
    /// The first replica is the preferred leader.
    pub replicas: Vec<BrokerId>,
    pub isr: Vec<BrokerId>,
    pub leader: Option<BrokerId>,
    pub leader_epoch: LeaderEpoch,
    /// Bumped by every change, so that a leader cannot alter the ISR on the basis of stale state.
    pub partition_epoch: i32,
    /// The eligible leader replicas (KIP-966): not in the ISR, but known to have every committed record.
    #[serde(rename = "eligible", default, skip_serializing_if = "Vec::is_empty")]
    pub elr: Vec<BrokerId>,
    /// The previous leader, while the partition has none.
    #[serde(rename = "last_leader", default, skip_serializing_if = "Option::is_none")]
    pub last_known_leader: Option<BrokerId>,
    /// The replicas that a reassignment in progress adds.
    #[serde(rename = "adding", default, skip_serializing_if = "Vec::is_empty")]
    pub adding_replicas: Vec<BrokerId>,
    /// The replicas that a reassignment in progress removes.
    #[serde(rename = "removing", default, skip_serializing_if = "Vec::is_empty")]
    pub removing_replicas: Vec<BrokerId>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ConfigResource {
    Topic(String),
    /// One broker, or with None the dynamic defaults of all brokers.
    Broker(Option<BrokerId>),
    Group(String),
    ClientMetrics(String),
}

/// Maps each entity type (`user`, `client-id`, `ip`) to a name, or to None for the default entity.
pub(crate) type QuotaEntity = BTreeMap<String, Option<String>>;
