//! The effective configuration of one broker: its static properties, overridden by dynamic ones. Kafka's counterparts
//! are `KafkaConfig` and `DynamicBrokerConfig`.

use std::collections::BTreeSet;

use super::definition::{ConfigDefinition, UpdateMode};
use super::key::{BrokerKey, KeyType};
use super::value::{ConfigType, Value};
use super::{ConfigEntry, ConfigResourceKind, ConfigSource, ConfigSynonym, Properties, broker_keys, catalog, strict};
use crate::release::KafkaVersion;
use crate::release::switches::configs::MIN_ISR_IS_CLUSTER_WIDE;

/// Ottla's default heartbeat interval for consumer, share and Streams groups. A rebalance takes a few heartbeats, so a
/// short interval makes it finish quickly.
const HEARTBEAT_INTERVAL_MS: i32 = 100;

/// While one of these is unlimited, Kafka 3.9 uses `log.message.timestamp.difference.max.ms` in its place.
const TIMESTAMP_LIMITS: [&str; 2] =
    [broker_keys::LOG_MESSAGE_TIMESTAMP_BEFORE_MAX_MS.name, broker_keys::LOG_MESSAGE_TIMESTAMP_AFTER_MAX_MS.name];

/// One broker's properties, in three layers. It is immutable: a dynamic change resolves a new one.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct BrokerConfig {
    kafka_version: KafkaVersion,
    /// The properties that the broker was started with. The weakest layer.
    pub(super) static_config: Properties,
    /// The dynamic defaults of all brokers.
    pub(super) cluster_wide: Properties,
    /// The dynamic properties of this broker alone. The strongest layer.
    pub(super) this_broker: Properties,
    /// The effective value of each property that has a key, by slot.
    values: Box<[Option<Value>]>,
    /// Kafka's default for `group.streams.heartbeat.interval.ms`, if Ottla's has replaced it.
    unshortened_streams_heartbeat_interval_ms: Option<i32>,
}

impl BrokerConfig {
    /// Resolves the config of a broker that has no dynamic properties.
    pub fn new(kafka_version: KafkaVersion, static_config: &Properties) -> Self {
        Self::resolve(kafka_version, static_config, &Properties::new(), &Properties::new())
    }

    /// Like [`Self::new`] under the default release, for reading properties that mean the same in all.
    pub fn from_static(static_config: &Properties) -> Self {
        Self::new(KafkaVersion::default(), static_config)
    }

    /// Layers the dynamic properties over the static ones, and parses the result. Each must have been validated, the
    /// dynamic ones by any release.
    pub fn resolve(
        kafka_version: KafkaVersion,
        static_config: &Properties,
        cluster_wide: &Properties,
        this_broker: &Properties,
    ) -> Self {
        let mut config = Self {
            kafka_version,
            static_config: static_config.clone(),
            cluster_wide: ConfigResourceKind::AllBrokers.in_force(kafka_version, cluster_wide).into_owned(),
            this_broker: ConfigResourceKind::Broker.in_force(kafka_version, this_broker).into_owned(),
            values: Box::default(),
            unshortened_streams_heartbeat_interval_ms: None,
        };
        config.preset_defaults();
        if kafka_version.has(MIN_ISR_IS_CLUSTER_WIDE) {
            let min_isr = config.parse(broker_keys::MIN_INSYNC_REPLICAS);
            let name = broker_keys::MIN_INSYNC_REPLICAS.name;
            config.cluster_wide.entry(name.to_owned()).or_insert_with(|| min_isr.to_string());
        }

        let keyed = catalog::BROKER.iter().filter(|definition| definition.slot.is_some());
        config.values = keyed.map(|definition| config.effective_value(definition)).collect();
        config
    }

    /// Returns the effective value of a property. It was parsed when this config was resolved, so a request may call
    /// this.
    pub fn get<T: KeyType>(&self, key: BrokerKey<T>) -> T::Output<'_> {
        key.read(self.value(key.slot))
    }

    pub fn kafka_version(&self) -> KafkaVersion {
        self.kafka_version
    }

    /// Returns Kafka's default heartbeat interval for Streams groups, if Ottla's shorter default applies in its place.
    pub fn unshortened_streams_heartbeat_interval_ms(&self) -> Option<i32> {
        self.unshortened_streams_heartbeat_interval_ms
    }

    /// Returns this release's definition of the property with exactly this name.
    pub(super) fn definition(&self, name: &str) -> Option<ConfigDefinition> {
        catalog::broker(name)?.under(self.kafka_version)
    }

    pub(super) fn value(&self, slot: u8) -> Option<&Value> {
        self.values[usize::from(slot)].as_ref()
    }

    /// Applies the defaults in which Ottla differs from Kafka. They become static properties, so DescribeConfigs
    /// reports them as it would on a Kafka that was started with them.
    fn preset_defaults(&mut self) {
        use broker_keys::*;

        self.preset("process.roles", "broker,controller");
        // The rest shortens Kafka's waits.
        if strict::is_set_in(&self.static_config) {
            return;
        }
        self.preset(GROUP_INITIAL_REBALANCE_DELAY_MS.name, 0);
        self.preset_heartbeat_interval(
            GROUP_CONSUMER_HEARTBEAT_INTERVAL_MS,
            [GROUP_CONSUMER_MIN_HEARTBEAT_INTERVAL_MS, GROUP_CONSUMER_MAX_HEARTBEAT_INTERVAL_MS],
        );
        // The releases without an assignment interval have neither share groups nor Streams groups by default.
        if self.definition(GROUP_CONSUMER_ASSIGNMENT_INTERVAL_MS.name).is_none() {
            return;
        }
        self.preset_heartbeat_interval(
            GROUP_SHARE_HEARTBEAT_INTERVAL_MS,
            [GROUP_SHARE_MIN_HEARTBEAT_INTERVAL_MS, GROUP_SHARE_MAX_HEARTBEAT_INTERVAL_MS],
        );
        if self.text(GROUP_STREAMS_HEARTBEAT_INTERVAL_MS.name).is_none() {
            let default = self.parse(GROUP_STREAMS_HEARTBEAT_INTERVAL_MS);
            self.unshortened_streams_heartbeat_interval_ms =
                Some(default.min(self.parse(GROUP_STREAMS_MAX_HEARTBEAT_INTERVAL_MS)));
        }
        self.preset_heartbeat_interval(
            GROUP_STREAMS_HEARTBEAT_INTERVAL_MS,
            [GROUP_STREAMS_MIN_HEARTBEAT_INTERVAL_MS, GROUP_STREAMS_MAX_HEARTBEAT_INTERVAL_MS],
        );
        self.preset(GROUP_STREAMS_INITIAL_REBALANCE_DELAY_MS.name, 0);
        for (interval, minimum) in [
            (GROUP_CONSUMER_ASSIGNMENT_INTERVAL_MS, GROUP_CONSUMER_MIN_ASSIGNMENT_INTERVAL_MS),
            (GROUP_SHARE_ASSIGNMENT_INTERVAL_MS, GROUP_SHARE_MIN_ASSIGNMENT_INTERVAL_MS),
            (GROUP_STREAMS_ASSIGNMENT_INTERVAL_MS, GROUP_STREAMS_MIN_ASSIGNMENT_INTERVAL_MS),
        ] {
            self.preset(interval.name, self.parse(minimum));
        }
    }

    /// Shortens a heartbeat interval and its lower bound, as far as the explicit settings allow.
    fn preset_heartbeat_interval(&mut self, interval: BrokerKey<i32>, [minimum, maximum]: [BrokerKey<i32>; 2]) {
        let short = HEARTBEAT_INTERVAL_MS.min(self.parse(maximum));
        self.preset(minimum.name, short.min(self.parse(interval)));
        self.preset(interval.name, short.max(self.parse(minimum)));
    }

    fn preset(&mut self, name: &str, value: impl ToString) {
        self.static_config.entry(name.to_owned()).or_insert_with(|| value.to_string());
    }

    /// Like [`Self::get`], but reads the text, for use before `values` is filled.
    fn parse<T: for<'a> KeyType<Output<'a> = T>>(&self, key: BrokerKey<T>) -> T {
        key.read(self.own_value(key.name).as_ref())
    }

    /// Parses the effective value of a property. That of `log.retention.ms` and the like may come from a synonym in a
    /// coarser unit, such as `log.retention.hours`.
    fn effective_value(&self, definition: &ConfigDefinition) -> Option<Value> {
        let name = definition.name;
        match catalog::duration_synonyms(name) {
            synonyms @ [(finest, _), ..] if *finest == name => synonyms.iter().find_map(|&(synonym, unit)| {
                let Value::Integer(count) = self.own_value(synonym)? else { return None };
                let milliseconds = count.saturating_mul(unit);
                let is_retention = name == broker_keys::LOG_RETENTION_MS.name;
                Some(Value::Integer(if is_retention { milliseconds.max(-1) } else { milliseconds }))
            }),
            _ => match definition.key_value(self.kafka_version, self.text(name)) {
                Some(Value::Integer(i64::MAX)) if TIMESTAMP_LIMITS.contains(&name) => {
                    self.own_value(broker_keys::LOG_MESSAGE_TIMESTAMP_DIFFERENCE_MAX_MS.name)
                }
                value => value,
            },
        }
    }

    /// Parses what is set under exactly this name, or else the default.
    fn own_value(&self, name: &str) -> Option<Value> {
        catalog::broker(name)?.key_value(self.kafka_version, self.text(name))
    }

    /// Returns the text that is set for `name` in the strongest layer. A duration that is set in one unit hides its
    /// synonyms in the weaker layers.
    pub(super) fn text(&self, name: &str) -> Option<&str> {
        let synonyms = catalog::duration_synonyms(name);
        let decides =
            |layer: &Properties| layer.contains_key(name) || synonyms.iter().any(|it| layer.contains_key(it.0));
        let (_, layer) = self.layers().into_iter().find(|(_, layer)| decides(layer))?;
        layer.get(name).map(String::as_str)
    }

    fn layers(&self) -> [(ConfigSource, &Properties); 3] {
        [
            (ConfigSource::DynamicBroker, &self.this_broker),
            (ConfigSource::DynamicDefaultBroker, &self.cluster_wide),
            (ConfigSource::StaticBroker, &self.static_config),
        ]
    }

    /// Describes every property of this broker, for DescribeConfigs.
    pub fn describe(&self) -> Vec<ConfigEntry> {
        let listed =
            catalog::definitions(catalog::BROKER, self.kafka_version).filter(|it| !it.internal).map(|it| it.name);
        let set = self.layers().into_iter().flat_map(|(_, layer)| layer.keys().map(String::as_str));
        let set = set.filter(|name| !strict::PROPERTIES.contains(name));
        let describe = |name| {
            let value = match self.definition(name).filter(|definition| !definition.internal) {
                Some(definition) => definition.value(self.text(name)).map(|value| value.to_string()),
                None => self.text(name).map(str::to_owned),
            };
            self.entry(name, value, self.synonyms(name))
        };
        listed.chain(set).collect::<BTreeSet<_>>().into_iter().map(describe).collect()
    }

    /// Describes the dynamic defaults of all brokers, for DescribeConfigs with an empty broker name.
    pub fn describe_cluster_wide(&self) -> Vec<ConfigEntry> {
        let describe = |(name, text): (&String, &String)| {
            let mut synonyms = self.synonyms(name);
            synonyms.retain(|synonym| synonym.source == ConfigSource::DynamicDefaultBroker);
            self.entry(name, Some(text.clone()), synonyms)
        };
        self.cluster_wide.iter().map(describe).collect()
    }

    /// Returns every setting of `name` and of its synonyms, in order of precedence.
    pub(super) fn all_synonyms(&self, name: &str) -> Vec<ConfigSynonym> {
        let synonym_names: Vec<&str> = match catalog::duration_synonyms(name) {
            // Kafka lists the scheduler's interval under the flush interval, and not the other way round.
            synonyms @ [_, ..] if name != "log.flush.scheduler.interval.ms" => synonyms.iter().map(|it| it.0).collect(),
            _ => [name].into_iter().chain(catalog::listener_override(name)).collect(),
        };
        let synonym = |name: &str, text: &str, source| ConfigSynonym {
            name: name.to_owned(),
            value: Some(text.to_owned()),
            source,
        };
        let mut settings = Vec::new();
        for (source, layer) in self.layers() {
            settings.extend(synonym_names.iter().filter_map(|name| Some(synonym(name, layer.get(*name)?, source))));
        }
        let default = |name: &&str| Some(synonym(name, self.definition(name)?.default?, ConfigSource::Default));
        settings.extend(synonym_names.iter().filter_map(default));
        settings
    }

    /// Returns the synonyms that DescribeConfigs lists for `name`. Like Kafka, it skips those that come before the
    /// first setting of `name` itself.
    pub(super) fn synonyms(&self, name: &str) -> Vec<ConfigSynonym> {
        self.all_synonyms(name).into_iter().skip_while(|synonym| synonym.name != name).collect()
    }

    /// Builds a DescribeConfigs entry, hiding the value of a password. A property that Kafka does not define might be
    /// a plug-in's secret, so its value is hidden too.
    fn entry(&self, name: &str, value: Option<String>, synonyms: Vec<ConfigSynonym>) -> ConfigEntry {
        let config_type = definition(name).and_then(|row| row.under(self.kafka_version)).map(|it| it.config_type);
        let mut entry = ConfigEntry::new(name, config_type, value, synonyms);
        entry.read_only =
            self.definition(name).is_none_or(|it| matches!(it.update_mode, UpdateMode::ReadOnly | UpdateMode::Quota));
        entry.sensitive = matches!(entry.config_type, None | Some(ConfigType::Password));
        if entry.sensitive {
            entry.value = None;
            entry.synonyms.iter_mut().for_each(|synonym| synonym.value = None);
        }
        entry
    }
}

impl Default for BrokerConfig {
    fn default() -> Self {
        Self::from_static(&Properties::new())
    }
}

/// Returns the row of a broker property that any release has. For a `listener.name.` override, it is that of the overridden property.
pub(super) fn definition(name: &str) -> Option<&'static ConfigDefinition> {
    catalog::broker(catalog::listener_override(name).unwrap_or(name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::properties;

    fn started_with<const N: usize>(static_config: [(&str, &str); N]) -> BrokerConfig {
        BrokerConfig::from_static(&properties(static_config))
    }

    fn heartbeat(config: &BrokerConfig) -> (i32, i32) {
        (
            config.get(broker_keys::GROUP_CONSUMER_MIN_HEARTBEAT_INTERVAL_MS),
            config.get(broker_keys::GROUP_CONSUMER_HEARTBEAT_INTERVAL_MS),
        )
    }

    #[test]
    fn a_brokers_own_setting_beats_the_clusters_which_beats_the_fixed_one() {
        let static_config = properties([("log.retention.minutes", "2")]);
        let none = Properties::new();
        let cluster = properties([("log.retention.ms", "7")]);
        let own = properties([("log.retention.ms", "-5")]);

        assert_eq!(BrokerConfig::default().get(broker_keys::LOG_RETENTION_MS), 168 * 3_600_000);
        assert_eq!(
            BrokerConfig::resolve(KafkaVersion::default(), &static_config, &none, &none)
                .get(broker_keys::LOG_RETENTION_MS),
            120_000
        );
        assert_eq!(
            BrokerConfig::resolve(KafkaVersion::default(), &static_config, &cluster, &none)
                .get(broker_keys::LOG_RETENTION_MS),
            7
        );
        assert_eq!(
            BrokerConfig::resolve(KafkaVersion::default(), &static_config, &cluster, &own)
                .get(broker_keys::LOG_RETENTION_MS),
            -1
        );
    }

    #[test]
    fn the_short_heartbeat_gives_way_to_explicit_settings() {
        assert_eq!(heartbeat(&BrokerConfig::default()), (100, 100));
        assert_eq!(heartbeat(&started_with([("group.consumer.min.heartbeat.interval.ms", "2000")])), (2000, 2000));
        assert_eq!(heartbeat(&started_with([("group.consumer.heartbeat.interval.ms", "5000")])), (100, 5000));
        assert_eq!(heartbeat(&started_with([("group.consumer.heartbeat.interval.ms", "20")])), (20, 20));
    }

    #[test]
    fn a_key_reads_what_gives_each_release_its_behaviour() {
        let set = properties([
            ("group.consumer.assignment.interval.ms", "700"),
            ("log.message.timestamp.difference.max.ms", "9"),
        ]);
        let read = |kafka_version| {
            let config = BrokerConfig::new(kafka_version, &set);
            (
                config.get(broker_keys::GROUP_COORDINATOR_APPEND_LINGER_MS).as_millis(),
                config.get(broker_keys::GROUP_CONSUMER_ASSIGNMENT_INTERVAL_MS),
                config.get(broker_keys::LOG_MESSAGE_TIMESTAMP_AFTER_MAX_MS),
            )
        };

        assert_eq!(KafkaVersion::ALL.map(read), [(10, 0, 9), (5, 0, 3_600_000), (5, 700, 3_600_000)]);
    }

    #[test]
    fn only_strict_keeps_the_interval_between_assignments() {
        let interval = |strict| {
            BrokerConfig::new(KafkaVersion::V4_4, &properties([("ottla.strict", strict)]))
                .get(broker_keys::GROUP_CONSUMER_ASSIGNMENT_INTERVAL_MS)
        };

        assert_eq!(["false", "true"].map(interval), [0, 1000]);
    }

    #[test]
    fn secrets_and_unknown_properties_are_described_without_their_values() {
        let names = ["ssl.key.password", "listener.name.outside.plain.sasl.jaas.config", "plugin.token"];
        let described = started_with(names.map(|name| (name, "hunter2"))).describe();

        assert_eq!(described.iter().filter(|entry| entry.sensitive && names.contains(&&*entry.name)).count(), 3);
        assert!(!format!("{described:?}").contains("hunter2"));
    }
}
