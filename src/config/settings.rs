//! The settings that a cluster starts from: the options of all sources, merged and validated.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::net::IpAddr;
use std::path::PathBuf;

use super::key::{BrokerKey, KeyType};
use super::validation::{self, Tolerated};
use super::{
    Address, AuthorizerSettings, BrokerConfig, ConfigError, ListenerConfig, Properties, RegistryOption, StartupOptions,
    TopicSpec, broker_keys, listeners, merge, security, strict,
};
use crate::release::KafkaVersion;
use crate::wire::BrokerId;

/// The limit exists because all brokers share one process, with its ports and open files.
const MAX_BROKERS: usize = 100;
/// The port of Confluent's schema registry.
const REGISTRY_PORT: u16 = 8081;

#[derive(Clone, Debug)]
pub(crate) struct ClusterSettings {
    /// The number of brokers. If None, an existing data directory keeps the brokers that it had, and a new one gets
    /// one.
    pub brokers: Option<usize>,
    pub first_node_id: BrokerId,
    pub data_dir: DataDir,
    /// The id to give a new cluster. If None, it is random.
    pub cluster_id: Option<String>,
    /// See [`crate::host::Host::forwarders`].
    pub forwarders: Vec<IpAddr>,
    /// The static broker properties.
    pub properties: Properties,
    /// The client listeners. There is at least one.
    pub listeners: Vec<ListenerConfig>,
    /// None if ACLs are not enforced.
    pub authorizer: Option<AuthorizerSettings>,
    pub topics: Vec<TopicSpec>,
    /// The directory of a snapshot to start from.
    pub restore: Option<PathBuf>,
    /// The release of Kafka to answer as.
    pub kafka_version: KafkaVersion,
    /// Whether to keep Kafka's timing and lose its races, for `--strict`.
    pub strict: bool,
    /// The seed for `--chaos`.
    pub chaos: Option<u64>,
    /// The password of each `--sasl-user`, by name. These users can log in with PLAIN and both SCRAM mechanisms.
    pub sasl_users: BTreeMap<String, String>,
    /// SCRAM credentials to store. If two are for the same user and mechanism, the later one wins.
    pub add_scram: Vec<ScramSpec>,
    /// Whether to generate certificates, for `--tls`.
    pub generate_certificates: bool,
    pub registry: RegistryOption,
    /// For [`Self::report_violations`].
    pub tolerated: Tolerated,
}

/// One entry of [`StartupOptions::add_scram`] or [`StartupOptions::transient_scram`].
#[derive(Clone, Debug)]
pub(crate) struct ScramSpec {
    pub text: String,
    pub is_transient: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum DataDir {
    /// A temporary directory, removed when the cluster stops.
    Ephemeral,
    At(PathBuf),
}

impl ClusterSettings {
    /// Merges and validates `sources`, weakest first. A setting that is suspicious but harmless is logged as a warning.
    pub fn resolve(sources: &[StartupOptions]) -> Result<Self, ConfigError> {
        let kafka_version = sources.iter().rev().find_map(|source| source.kafka_version).unwrap_or_default();
        let mut properties = merge::properties(kafka_version, sources)?;
        strict::add_properties(sources, &mut properties);
        let config = BrokerConfig::new(kafka_version, &properties);
        check_consistency(&config)?;
        let mut settings = Self {
            brokers: sources.iter().rev().find_map(|source| source.brokers),
            first_node_id: first_node_id(&config)?,
            cluster_id: sources.iter().rev().find_map(|source| source.cluster_id.clone()),
            forwarders: sources.iter().flat_map(|source| source.forwarders.clone()).collect(),
            data_dir: sources.iter().rev().find_map(|source| source.data_dir.clone()).unwrap_or(DataDir::Ephemeral),
            listeners: listeners::resolve(sources, &config)?,
            authorizer: AuthorizerSettings::resolve(&properties)?,
            topics: merge_topics(sources, &config)?,
            restore: sources.iter().rev().find_map(|source| source.restore.clone()),
            kafka_version,
            strict: config.is_strict(),
            chaos: sources.iter().rev().find_map(|source| source.chaos),
            sasl_users: security::users(sources)?,
            add_scram: sources.iter().flat_map(scram_specs).collect(),
            generate_certificates: sources.iter().any(|source| source.tls),
            registry: sources.iter().rev().find_map(|source| source.registry.clone()).unwrap_or(RegistryOption::Off),
            tolerated: Tolerated::default(),
            properties,
        };
        settings.apply_security_options()?;
        settings.check_broker_count(settings.brokers.unwrap_or(1))?;
        settings.tolerated = validation::check(sources, &settings, &config)?;
        Ok(settings)
    }

    /// Returns where to serve the schema registry, or `None` if it is off.
    pub fn registry_address(&self) -> Option<Address> {
        let has_free_ports = self.listeners.iter().any(|listener| listener.bind_port(0) == 0);
        match &self.registry {
            RegistryOption::Off => None,
            RegistryOption::DefaultAddress => Some(Address::loopback(if has_free_ports { 0 } else { REGISTRY_PORT })),
            RegistryOption::At(address) => Some(address.clone()),
        }
    }

    /// Returns the hosts that the listeners advertise, which are names of this machine.
    pub fn advertised_hosts(&self) -> Vec<String> {
        self.listeners.iter().filter_map(|listener| Some(listener.advertise.as_ref()?.host.clone())).collect()
    }

    /// Checks that there are node ids and ports for this many brokers.
    pub fn check_broker_count(&self, brokers: usize) -> Result<(), ConfigError> {
        if !(1..=MAX_BROKERS).contains(&brokers) {
            return Err(ConfigError::new(format!("cannot run {brokers} brokers: ask for 1 to {MAX_BROKERS}")));
        }
        if self.first_node_id.0.checked_add(brokers as i32 - 1).is_none() {
            return Err(ConfigError::new(format!("node.id leaves no room for {brokers} brokers: choose a lower one")));
        }
        listeners::check_ports(&self.listeners, brokers)
    }
}

fn scram_specs(source: &StartupOptions) -> impl Iterator<Item = ScramSpec> {
    let transient = source.transient_scram.iter().map(|text| ScramSpec { text: text.clone(), is_transient: true });
    let stored = source.add_scram.iter().map(|text| ScramSpec { text: text.clone(), is_transient: false });
    transient.chain(stored)
}

/// Rejects durations that Kafka refuses, and internal topics that exceed a limit of Ottla's.
fn check_consistency(config: &BrokerConfig) -> Result<(), ConfigError> {
    config.check_durations()?;
    check_order(config, broker_keys::OFFSETS_TOPIC_NUM_PARTITIONS, broker_keys::OTTLA_MAX_REQUEST_PARTITIONS)?;
    check_order(config, broker_keys::TRANSACTION_STATE_LOG_NUM_PARTITIONS, broker_keys::OTTLA_MAX_REQUEST_PARTITIONS)
}

/// Checks that the property `lower` does not exceed the property `upper`.
fn check_order<T>(config: &BrokerConfig, lower: BrokerKey<T>, upper: BrokerKey<T>) -> Result<(), ConfigError>
where
    T: for<'a> KeyType<Output<'a> = T> + PartialOrd + Display,
{
    let low: T = config.get(lower);
    let high: T = config.get(upper);
    if low > high {
        return Err(ConfigError::new(format!(
            "{} ({low}) is above {} ({high}): change either",
            lower.name, upper.name
        )));
    }
    Ok(())
}

impl BrokerConfig {
    /// Validates the durations that have synonyms in other units, using their effective values.
    pub(super) fn check_durations(&self) -> Result<(), ConfigError> {
        let problem = if self.get(broker_keys::LOG_ROLL_MS) < 1 {
            "log.roll.ms must be greater than or equal to 1"
        } else if self.get(broker_keys::LOG_ROLL_JITTER_MS) < 0 {
            "log.roll.jitter.ms must be greater than or equal to 0"
        } else if self.get(broker_keys::LOG_RETENTION_MS) == 0 {
            "log.retention.ms must be unlimited (-1) or, greater than or equal to 1"
        } else {
            return Ok(());
        };
        Err(ConfigError::new(problem))
    }
}

fn first_node_id(config: &BrokerConfig) -> Result<BrokerId, ConfigError> {
    match (config.get(broker_keys::NODE_ID).unwrap_or(-1), config.get(broker_keys::BROKER_ID)) {
        (..0, ..0) => Ok(BrokerId(1)),
        (node_id @ 0.., broker_id @ 0..) if node_id != broker_id => {
            Err(ConfigError::new(format!("node.id is {node_id} and broker.id is {broker_id}: set only node.id")))
        }
        (node_id, broker_id) => Ok(BrokerId(node_id.max(broker_id))),
    }
}

fn merge_topics(sources: &[StartupOptions], config: &BrokerConfig) -> Result<Vec<TopicSpec>, ConfigError> {
    let topics = sources.iter().flat_map(|source| &source.topics).map(|topic| (&topic.name, topic));
    let by_name: BTreeMap<_, _> = topics.collect();
    by_name.into_values().map(|topic| topic.validate(config).map(|()| topic.clone())).collect()
}
