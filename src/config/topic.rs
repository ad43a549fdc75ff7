//! The configs of a topic, which override the broker's properties, and the validation of topic names.

use std::borrow::Cow;

use super::definition::ConfigDefinition;
use super::key::{KeyType, TopicKey, TopicOverrides};
use super::value::Value;
use super::{
    BrokerConfig, ConfigEntry, ConfigResourceKind, ConfigSource, Properties, catalog, invalid_config, topic_keys,
};
use crate::wire::{ErrorCode, KafkaError};

/// With `-` and the partition number appended, the name must fit the 255 bytes that a directory name may have.
pub(crate) const MAX_TOPIC_NAME_LENGTH: usize = 249;

/// A topic's effective configs. Kafka calls this `LogConfig`.
///
/// Resolving parses the overrides, so it belongs where a config changes or is described. Produce and Fetch read the
/// `LogConfig` that is made from this.
pub(crate) struct TopicConfig<'a> {
    broker: &'a BrokerConfig,
    /// The stored overrides that are in force.
    overrides: Cow<'a, Properties>,
    /// The parsed overrides, and the defaults of the configs that inherit none.
    own_values: TopicOverrides,
}

impl<'a> TopicConfig<'a> {
    pub fn resolve(broker: &'a BrokerConfig, overrides: &'a Properties) -> Self {
        let kafka_version = broker.kafka_version();
        let overrides = ConfigResourceKind::Topic.in_force(kafka_version, overrides);
        let own_value =
            |row: &ConfigDefinition| row.key_value(kafka_version, overrides.get(row.name).map(String::as_str));
        let own_values = TopicOverrides::collect(catalog::TOPIC, own_value);
        Self { broker, overrides, own_values }
    }

    /// Returns the topic's override, or else the broker's value or the default.
    pub fn get<T: KeyType>(&self, key: TopicKey<T>) -> T::Output<'_> {
        key.read(self.own_values.value(key.slot).or_else(|| self.broker.value(key.inherited_slot?)))
    }

    /// Describes the configs for DescribeConfigs. Values are normalised, except that of the internal config.
    pub fn describe(&self) -> Vec<ConfigEntry> {
        let describe = |definition: &ConfigDefinition| {
            let own = self.overrides.get(definition.name);
            let value = if definition.internal { own.cloned() } else { self.normalised_value(definition) };
            let inherited = definition.inherits.map(|name| self.broker.synonyms(name)).unwrap_or_default();
            ConfigEntry::from_definition(definition, value, own.map(|_| ConfigSource::Topic), inherited)
        };
        self.listed().iter().map(describe).collect()
    }

    /// Describes the configs for a CreateTopics response. Values are as they were written, unless they come from a
    /// synonym in another unit.
    pub fn describe_created(&self) -> Vec<ConfigEntry> {
        let describe = |definition: &ConfigDefinition| {
            let own = self.overrides.get(definition.name);
            let inherited = definition.inherits.map(|name| self.broker.all_synonyms(name)).unwrap_or_default();
            let written = inherited.first().filter(|setting| Some(&*setting.name) == definition.inherits);
            let value = own.cloned().or_else(|| written?.value.clone()).or_else(|| self.normalised_value(definition));
            ConfigEntry::from_definition(definition, value, own.map(|_| ConfigSource::Topic), inherited)
        };
        self.listed().iter().map(describe).collect()
    }

    fn listed(&self) -> Vec<ConfigDefinition> {
        let is_listed =
            |definition: &ConfigDefinition| !definition.internal || self.overrides.contains_key(definition.name);
        let mut listed: Vec<_> =
            catalog::definitions(catalog::TOPIC, self.broker.kafka_version()).filter(is_listed).collect();
        listed.sort_by_key(|definition| definition.name);
        listed
    }

    fn normalised_value(&self, definition: &ConfigDefinition) -> Option<String> {
        definition.inherited_value(&self.overrides, self.broker).map(|value| value.to_string())
    }
}

impl ConfigDefinition {
    /// Parses the override of a topic or group config, or else its own default.
    pub(super) fn own_value(&self, overrides: &Properties) -> Option<Value> {
        self.value(overrides.get(self.name).map(String::as_str))
    }

    /// Returns the effective value of a topic or group config: its own value, or else the one it inherits from the
    /// broker.
    pub(super) fn inherited_value(&self, overrides: &Properties, broker: &BrokerConfig) -> Option<Value> {
        self.own_value(overrides).or_else(|| broker.value(self.inherited_slot?).cloned())
    }
}

/// Validates the complete set of a topic's overrides.
pub(crate) fn validate_topic(overrides: &Properties, broker: &BrokerConfig) -> Result<(), KafkaError> {
    if let Some(name) = catalog::first_unknown(catalog::TOPIC, broker.kafka_version(), overrides) {
        return Err(invalid_config(format!("Unknown topic config name: {name}")));
    }
    catalog::check_values(catalog::TOPIC, broker.kafka_version(), overrides)?;
    let config = TopicConfig::resolve(broker, overrides);
    let min_lag = config.get(topic_keys::MIN_COMPACTION_LAG_MS);
    let max_lag = config.get(topic_keys::MAX_COMPACTION_LAG_MS);
    if min_lag > max_lag {
        return Err(invalid_config(format!(
            "conflict topic config setting min.compaction.lag.ms ({min_lag}) > max.compaction.lag.ms ({max_lag})"
        )));
    }
    if config.get(topic_keys::REMOTE_STORAGE_ENABLE) {
        return Err(invalid_config(
            "Tiered Storage functionality is disabled in the broker. Topic cannot be configured with remote log storage.",
        ));
    }
    Ok(())
}

/// Validates a topic name. A valid name is safe to use as the start of a directory name.
pub(crate) fn check_topic_name(name: &str) -> Result<(), KafkaError> {
    let reason = if name.is_empty() {
        "the empty string is not allowed".to_owned()
    } else if name == "." || name == ".." {
        format!("'{name}' is not allowed")
    } else if name.encode_utf16().count() > MAX_TOPIC_NAME_LENGTH {
        format!("the length of '{name}' is longer than the max allowed length {MAX_TOPIC_NAME_LENGTH}")
    } else if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte)) {
        format!("'{name}' contains one or more characters other than ASCII alphanumerics, '.', '_' and '-'")
    } else {
        return Ok(());
    };
    Err(KafkaError::new(ErrorCode::InvalidTopicException, format!("Topic name is invalid: {reason}")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::properties;
    use crate::release::KafkaVersion;

    #[test]
    fn a_topic_inherits_from_the_broker_in_its_own_unit() {
        let fixed = properties([("log.retention.hours", "2"), ("log.cleanup.policy", "compact, delete")]);
        let broker = BrokerConfig::new(KafkaVersion::V4_1, &fixed);
        let overrides = properties([("segment.ms", " +0100 ")]);
        let config = TopicConfig::resolve(&broker, &overrides);

        assert_eq!(config.get(topic_keys::RETENTION_MS), 7_200_000);
        assert_eq!(config.get(topic_keys::SEGMENT_MS), 100);
        assert_eq!(config.get(topic_keys::FLUSH_MS), i64::MAX);
        assert_eq!(config.get(topic_keys::CLEANUP_POLICY), ["compact", "delete"]);
        assert_eq!(config.describe().len(), 33);
    }

    #[test]
    fn a_name_that_could_leave_the_data_directory_is_refused() {
        for name in ["", ".", "..", "../x", "a/b", "a\\b", "a\0", &"x".repeat(250)] {
            assert_eq!(check_topic_name(name).map_err(|error| error.code), Err(ErrorCode::InvalidTopicException));
        }
        assert_eq!(check_topic_name(&"x".repeat(249)), Ok(()));
    }
}
