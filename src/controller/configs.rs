//! Alters the configs of topics, brokers, groups and client-metrics subscriptions, like Kafka's
//! `ConfigurationControlManager`.

use std::collections::BTreeSet;

use super::{ConfigResource, MetadataImage, MetadataRecord, MetadataTransaction};
use crate::config::{
    self, BrokerConfig, ConfigAlteration, ConfigResourceKind, GroupConfig, Properties, broker_keys, invalid_config,
    invalid_request,
};
use crate::release::switches::configs::MIN_ISR_IS_CLUSTER_WIDE;
use crate::wire::{ErrorCode, KafkaError};

const MIN_ISR: &str = broker_keys::MIN_INSYNC_REPLICAS.name;

impl MetadataTransaction<'_> {
    /// Alters the configs of one resource. Broker properties are validated against `receiver`, the config of the broker
    /// that received the request.
    pub fn alter_configs(
        &mut self,
        resource: ConfigResource,
        alteration: &ConfigAlteration,
        receiver: &BrokerConfig,
    ) -> Result<(), KafkaError> {
        let kafka_version = self.image.kafka_version();
        let kind = resource.kind();
        let current = self.image.configs_of(&resource);
        let in_force = kind.in_force(kafka_version, current);
        let mut configs = alteration.apply(kafka_version, kind, &in_force)?;
        match &resource {
            ConfigResource::Topic(name) => self.check_topic_configs(name, &configs)?,
            ConfigResource::Broker(None) => check_cluster_configs(receiver, &configs, alteration)?,
            ConfigResource::Broker(Some(_)) => check_broker_configs(receiver, &configs, alteration)?,
            ConfigResource::Group(name) => {
                require_name(name, "Default group resources are not allowed.")?;
                GroupConfig::validate(&self.image.broker_defaults, &configs)?;
            }
            ConfigResource::ClientMetrics(name) => {
                require_name(name, "Subscription name can't be empty")?;
                config::client_metrics::validate(kafka_version, &configs)?;
            }
        }
        // What another release stored, and this one cannot show, stays unless the request names it.
        let hidden = current.iter().filter(|(name, _)| !in_force.contains_key(*name) && !alteration.mentions(name));
        configs.extend(hidden.map(|(name, value)| (name.clone(), value.clone())));
        if configs != *current {
            self.add_within_limit([MetadataRecord::Configs { resource, configs }])?;
        }
        Ok(())
    }

    fn check_topic_configs(&self, name: &str, configs: &Properties) -> Result<(), KafkaError> {
        require_name(name, "Default topic resources are not allowed.")?;
        config::check_topic_name(name)?;
        config::validate_topic(configs, &self.image.broker_defaults)?;
        let missing =
            || KafkaError::new(ErrorCode::UnknownTopicOrPartition, format!("The topic '{name}' does not exist."));
        self.image.topic(name).map(drop).ok_or_else(missing)
    }
}

/// Validates the dynamic defaults of all brokers. Eligible leader replicas (KIP-966) need every broker to agree on the
/// minimum ISR, so it cannot be removed here.
fn check_cluster_configs(
    receiver: &BrokerConfig,
    configs: &Properties,
    alteration: &ConfigAlteration,
) -> Result<(), KafkaError> {
    receiver.validate_cluster_wide(configs)?;
    if alteration.removes(MIN_ISR) && receiver.kafka_version().has(MIN_ISR_IS_CLUSTER_WIDE) {
        return Err(invalid_config(format!("Cluster-level {MIN_ISR} cannot be removed while ELR is enabled.")));
    }
    Ok(())
}

fn check_broker_configs(
    receiver: &BrokerConfig,
    configs: &Properties,
    alteration: &ConfigAlteration,
) -> Result<(), KafkaError> {
    receiver.validate_per_broker(configs)?;
    if alteration.mentions(MIN_ISR) && receiver.kafka_version().has(MIN_ISR_IS_CLUSTER_WIDE) {
        return Err(invalid_config(format!("Broker-level {MIN_ISR} cannot be altered while ELR is enabled.")));
    }
    Ok(())
}

impl ConfigResource {
    pub fn kind(&self) -> ConfigResourceKind {
        match self {
            Self::Topic(_) => ConfigResourceKind::Topic,
            Self::Broker(None) => ConfigResourceKind::AllBrokers,
            Self::Broker(Some(_)) => ConfigResourceKind::Broker,
            Self::Group(_) => ConfigResourceKind::Group,
            Self::ClientMetrics(_) => ConfigResourceKind::ClientMetrics,
        }
    }
}

impl MetadataImage {
    /// Warns of the stored configs that have no effect under this release, since a default takes the place of each.
    pub fn warn_of_hidden_configs(&self) {
        let kafka_version = self.kafka_version();
        let topics = self.topics().map(|topic| (ConfigResourceKind::Topic, &topic.configs));
        let others = self.configs.iter().map(|(resource, stored)| (resource.kind(), stored));
        let mut hidden = BTreeSet::new();
        for (kind, stored) in topics.chain(others) {
            let in_force = kind.in_force(kafka_version, stored);
            hidden.extend(stored.keys().filter(|name| !in_force.contains_key(*name)).map(String::as_str));
        }
        if !hidden.is_empty() {
            tracing::warn!(
                "another --kafka-version stored values of {} that Kafka {kafka_version} does not accept; they are kept, \
                 and have no effect",
                config::printable(&Vec::from_iter(hidden).join(", "))
            );
        }
    }
}

fn require_name(name: &str, otherwise: &str) -> Result<(), KafkaError> {
    if name.is_empty() { Err(invalid_request(otherwise)) } else { Ok(()) }
}
