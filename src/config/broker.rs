//! The effective configuration of one broker: its static properties, overridden by dynamic ones. Kafka's counterparts
//! are `KafkaConfig` and `DynamicBrokerConfig`.

use std::collections::BTreeSet;

use super::definition::{ConfigDefinition, UpdateMode};
use super::key::{BrokerKey, KeyType};
use super::value::{ConfigType, Value};
use super::{ConfigEntry, ConfigSource, ConfigSynonym, Properties, broker_keys, catalog, strict};

/// Ottla's default KIP-848 heartbeat interval. A rebalance takes a few heartbeats, so a short interval makes it finish
/// quickly.
const HEARTBEAT_INTERVAL_MS: i32 = 100;

/// One broker's properties, in three layers. It is immutable: a dynamic change resolves a new one.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct BrokerConfig {
    /// The properties that the broker was started with. The weakest layer.
    pub(super) static_config: Properties,
    /// The dynamic defaults of all brokers.
    pub(super) cluster_wide: Properties,
    /// The dynamic properties of this broker alone. The strongest layer.
    pub(super) this_broker: Properties,
    /// The effective value of each property that has a key, by slot.
    values: Box<[Option<Value>]>,
}

impl BrokerConfig {
    /// Resolves the config of a broker that has no dynamic properties.
    pub fn from_static(static_config: &Properties) -> Self {
        Self::resolve(static_config, &Properties::new(), &Properties::new())
    }

    /// Layers the dynamic properties over the static ones, and parses the result. All must have been validated already.
    pub fn resolve(static_config: &Properties, cluster_wide: &Properties, this_broker: &Properties) -> Self {
        let mut config = Self {
            static_config: static_config.clone(),
            cluster_wide: cluster_wide.clone(),
            this_broker: this_broker.clone(),
            values: Box::default(),
        };
        config.preset_defaults();
        // With eligible leader replicas (KIP-966), Kafka always holds this as a cluster-wide setting.
        let min_isr = config.parse(broker_keys::MIN_INSYNC_REPLICAS);
        let name = broker_keys::MIN_INSYNC_REPLICAS.name;
        config.cluster_wide.entry(name.to_owned()).or_insert_with(|| min_isr.to_string());

        let keyed = catalog::BROKER.iter().filter(|definition| definition.slot.is_some());
        config.values = keyed.map(|definition| config.effective_value(definition)).collect();
        config
    }

    /// Returns the effective value of a property. It was parsed when this config was resolved, so a request may call
    /// this.
    pub fn get<T: KeyType>(&self, key: BrokerKey<T>) -> T::Output<'_> {
        key.read(self.value(key.slot))
    }

    pub(super) fn value(&self, slot: u8) -> Option<&Value> {
        self.values[usize::from(slot)].as_ref()
    }

    /// Applies the defaults in which Ottla differs from Kafka. They become static properties, so DescribeConfigs
    /// reports them as it would on a Kafka that was started with them.
    fn preset_defaults(&mut self) {
        const MINIMUM: BrokerKey<i32> = broker_keys::GROUP_CONSUMER_MIN_HEARTBEAT_INTERVAL_MS;
        const INTERVAL: BrokerKey<i32> = broker_keys::GROUP_CONSUMER_HEARTBEAT_INTERVAL_MS;
        let short = HEARTBEAT_INTERVAL_MS.min(self.parse(broker_keys::GROUP_CONSUMER_MAX_HEARTBEAT_INTERVAL_MS));
        self.preset("process.roles", "broker,controller");
        // The rest shortens Kafka's waits.
        if strict::is_set_in(&self.static_config) {
            return;
        }
        self.preset(broker_keys::GROUP_INITIAL_REBALANCE_DELAY_MS.name, 0);
        self.preset(MINIMUM.name, short.min(self.parse(INTERVAL)));
        self.preset(INTERVAL.name, short.max(self.parse(MINIMUM)));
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
            _ => definition.value(self.text(name)),
        }
    }

    /// Parses what is set under exactly this name, or else the default.
    fn own_value(&self, name: &str) -> Option<Value> {
        catalog::broker(name)?.value(self.text(name))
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
        let listed = catalog::BROKER.iter().filter(|definition| !definition.internal).map(|definition| definition.name);
        let set = self.layers().into_iter().flat_map(|(_, layer)| layer.keys().map(String::as_str));
        let set = set.filter(|name| !strict::PROPERTIES.contains(name));
        let describe = |name| {
            let value = match catalog::broker(name).filter(|definition| !definition.internal) {
                Some(definition) => definition.value(self.text(name)).map(|value| value.to_string()),
                None => self.text(name).map(str::to_owned),
            };
            entry(name, value, self.synonyms(name))
        };
        listed.chain(set).collect::<BTreeSet<_>>().into_iter().map(describe).collect()
    }

    /// Describes the dynamic defaults of all brokers, for DescribeConfigs with an empty broker name.
    pub fn describe_cluster_wide(&self) -> Vec<ConfigEntry> {
        let describe = |(name, text): (&String, &String)| {
            let mut synonyms = self.synonyms(name);
            synonyms.retain(|synonym| synonym.source == ConfigSource::DynamicDefaultBroker);
            entry(name, Some(text.clone()), synonyms)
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
        let default = |name: &&str| Some(synonym(name, catalog::broker(name)?.default?, ConfigSource::Default));
        settings.extend(synonym_names.iter().filter_map(default));
        settings
    }

    /// Returns the synonyms that DescribeConfigs lists for `name`. Like Kafka, it skips those that come before the
    /// first setting of `name` itself.
    pub(super) fn synonyms(&self, name: &str) -> Vec<ConfigSynonym> {
        self.all_synonyms(name).into_iter().skip_while(|synonym| synonym.name != name).collect()
    }
}

impl Default for BrokerConfig {
    fn default() -> Self {
        Self::from_static(&Properties::new())
    }
}

/// Returns the definition of a broker property. For a `listener.name.` override, it is that of the overridden property.
pub(super) fn definition(name: &str) -> Option<&'static ConfigDefinition> {
    catalog::broker(catalog::listener_override(name).unwrap_or(name))
}

/// Builds a DescribeConfigs entry, hiding the value of a password. A property that Kafka does not define might be a
/// plug-in's secret, so its value is hidden too.
fn entry(name: &str, value: Option<String>, synonyms: Vec<ConfigSynonym>) -> ConfigEntry {
    let mut entry = ConfigEntry::new(name, definition(name).map(|definition| definition.config_type), value, synonyms);
    entry.read_only =
        catalog::broker(name).is_none_or(|known| known.update_mode == UpdateMode::ReadOnly || known.internal);
    entry.sensitive = matches!(entry.config_type, None | Some(ConfigType::Password));
    if entry.sensitive {
        entry.value = None;
        entry.synonyms.iter_mut().for_each(|synonym| synonym.value = None);
    }
    entry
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
        assert_eq!(BrokerConfig::resolve(&static_config, &none, &none).get(broker_keys::LOG_RETENTION_MS), 120_000);
        assert_eq!(BrokerConfig::resolve(&static_config, &cluster, &none).get(broker_keys::LOG_RETENTION_MS), 7);
        assert_eq!(BrokerConfig::resolve(&static_config, &cluster, &own).get(broker_keys::LOG_RETENTION_MS), -1);
    }

    #[test]
    fn the_short_heartbeat_gives_way_to_explicit_settings() {
        assert_eq!(heartbeat(&BrokerConfig::default()), (100, 100));
        assert_eq!(heartbeat(&started_with([("group.consumer.min.heartbeat.interval.ms", "2000")])), (2000, 2000));
        assert_eq!(heartbeat(&started_with([("group.consumer.heartbeat.interval.ms", "5000")])), (100, 5000));
        assert_eq!(heartbeat(&started_with([("group.consumer.heartbeat.interval.ms", "20")])), (20, 20));
    }

    #[test]
    fn secrets_and_unknown_properties_are_described_without_their_values() {
        let names = ["ssl.key.password", "listener.name.outside.plain.sasl.jaas.config", "plugin.token"];
        let described = started_with(names.map(|name| (name, "hunter2"))).describe();

        assert_eq!(described.iter().filter(|entry| entry.sensitive && names.contains(&&*entry.name)).count(), 3);
        assert!(!format!("{described:?}").contains("hunter2"));
    }
}
