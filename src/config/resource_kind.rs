//! The kinds of resource that have stored configs, and which of those configs are in force under a release.
//!
//! A data directory may hold configs that another release stored. One that this release lacks, or would refuse, stays
//! stored, but has no effect and is not described. A list whose only fault is a repeated item is in force without it.

use std::borrow::Cow;

use super::definition::{ConfigDefinition, UpdateMode};
use super::value::Value;
use super::{Properties, broker, broker_keys, catalog};
use crate::release::KafkaVersion;
use crate::release::switches::configs::MIN_ISR_IS_CLUSTER_WIDE;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ConfigResourceKind {
    Topic,
    /// The dynamic defaults of all brokers.
    AllBrokers,
    Broker,
    Group,
    ClientMetrics,
}

impl ConfigResourceKind {
    /// Returns those of a resource's `stored` configs that are in force.
    pub fn in_force(self, kafka_version: KafkaVersion, stored: &Properties) -> Cow<'_, Properties> {
        let mut configs = Cow::Borrowed(stored);
        for (name, text) in stored.iter().filter(|(name, text)| !self.is_in_force(kafka_version, name, text)) {
            match self.without_repeated_items(kafka_version, name, text) {
                Some(list) => configs.to_mut().insert(name.clone(), list),
                None => configs.to_mut().remove(name),
            };
        }
        configs
    }

    /// Returns a broker's list as this release reads it, if the release accepts that form.
    fn without_repeated_items(self, kafka_version: KafkaVersion, name: &str, text: &str) -> Option<String> {
        let row = broker::definition(name).filter(|_| matches!(self, Self::AllBrokers | Self::Broker))?;
        let Value::List(items) = row.under(kafka_version)?.parse(text)? else { return None };
        Some(items.join(",")).filter(|list| self.is_in_force(kafka_version, name, list))
    }

    pub(super) fn table(self) -> &'static [ConfigDefinition] {
        match self {
            Self::Topic => catalog::TOPIC,
            Self::AllBrokers | Self::Broker => catalog::BROKER,
            Self::Group => catalog::GROUP,
            Self::ClientMetrics => catalog::CLIENT_METRICS,
        }
    }

    fn is_in_force(self, kafka_version: KafkaVersion, name: &str, text: &str) -> bool {
        if matches!(self, Self::AllBrokers | Self::Broker) {
            return self.is_broker_property_in_force(kafka_version, name, text);
        }
        catalog::find(self.table(), name).is_some_and(|row| {
            !row.varies_by_release() || row.under(kafka_version).is_some_and(|it| it.check(text).is_ok())
        })
    }

    /// A broker accepts any name that it does not define, so those are in force, as a plug-in's would be.
    fn is_broker_property_in_force(self, kafka_version: KafkaVersion, name: &str, text: &str) -> bool {
        if self == Self::Broker && name == broker_keys::MIN_INSYNC_REPLICAS.name {
            return !kafka_version.has(MIN_ISR_IS_CLUSTER_WIDE);
        }
        let varying = broker::definition(name).filter(|row| row.varies_by_release());
        varying.and_then(|row| row.under(kafka_version)).is_none_or(|definition| {
            let is_dynamic = match definition.update_mode {
                _ if name != definition.name || name == broker_keys::ADVERTISED_LISTENERS.name => true,
                UpdateMode::ReadOnly => false,
                UpdateMode::PerBroker => self == Self::Broker,
                UpdateMode::ClusterWide | UpdateMode::Quota => true,
            };
            is_dynamic && definition.check_dynamic(text).is_ok()
        })
    }
}
