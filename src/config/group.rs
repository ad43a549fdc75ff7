//! The configs of a group, which override the broker's `group.*` properties. Kafka's counterpart is `GroupConfig`.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt::Display;

use super::definition::ConfigDefinition;
use super::key::{BrokerKey, GroupKey, GroupOverrides, KeyType};
use super::value::{ConfigType, Value};
use super::{
    BrokerConfig, ConfigEntry, ConfigResourceKind, ConfigSource, ConfigSynonym, Properties, broker_keys, catalog,
    group_keys, invalid_config,
};
use crate::release::switches::configs::{GROUP_CONFIGS_ARE_CHECKED_ONLY_IF_SET, GROUP_CONFIGS_HAVE_BROKER_SYNONYMS};
use crate::wire::KafkaError;

/// A group config, its counterpart among the broker's properties, and the two properties that bound both.
pub(super) struct Bounded {
    group: GroupKey<i32>,
    pub broker: BrokerKey<i32>,
    pub min: BrokerKey<i32>,
    pub max: BrokerKey<i32>,
}

/// In the order in which Kafka checks them.
pub(super) const BOUNDED: [Bounded; 12] = [
    Bounded {
        group: group_keys::CONSUMER_HEARTBEAT_INTERVAL_MS,
        broker: broker_keys::GROUP_CONSUMER_HEARTBEAT_INTERVAL_MS,
        min: broker_keys::GROUP_CONSUMER_MIN_HEARTBEAT_INTERVAL_MS,
        max: broker_keys::GROUP_CONSUMER_MAX_HEARTBEAT_INTERVAL_MS,
    },
    Bounded {
        group: group_keys::CONSUMER_SESSION_TIMEOUT_MS,
        broker: broker_keys::GROUP_CONSUMER_SESSION_TIMEOUT_MS,
        min: broker_keys::GROUP_CONSUMER_MIN_SESSION_TIMEOUT_MS,
        max: broker_keys::GROUP_CONSUMER_MAX_SESSION_TIMEOUT_MS,
    },
    Bounded {
        group: group_keys::CONSUMER_ASSIGNMENT_INTERVAL_MS,
        broker: broker_keys::GROUP_CONSUMER_ASSIGNMENT_INTERVAL_MS,
        min: broker_keys::GROUP_CONSUMER_MIN_ASSIGNMENT_INTERVAL_MS,
        max: broker_keys::GROUP_CONSUMER_MAX_ASSIGNMENT_INTERVAL_MS,
    },
    Bounded {
        group: group_keys::SHARE_HEARTBEAT_INTERVAL_MS,
        broker: broker_keys::GROUP_SHARE_HEARTBEAT_INTERVAL_MS,
        min: broker_keys::GROUP_SHARE_MIN_HEARTBEAT_INTERVAL_MS,
        max: broker_keys::GROUP_SHARE_MAX_HEARTBEAT_INTERVAL_MS,
    },
    Bounded {
        group: group_keys::SHARE_SESSION_TIMEOUT_MS,
        broker: broker_keys::GROUP_SHARE_SESSION_TIMEOUT_MS,
        min: broker_keys::GROUP_SHARE_MIN_SESSION_TIMEOUT_MS,
        max: broker_keys::GROUP_SHARE_MAX_SESSION_TIMEOUT_MS,
    },
    Bounded {
        group: group_keys::SHARE_RECORD_LOCK_DURATION_MS,
        broker: broker_keys::GROUP_SHARE_RECORD_LOCK_DURATION_MS,
        min: broker_keys::GROUP_SHARE_MIN_RECORD_LOCK_DURATION_MS,
        max: broker_keys::GROUP_SHARE_MAX_RECORD_LOCK_DURATION_MS,
    },
    Bounded {
        group: group_keys::SHARE_DELIVERY_COUNT_LIMIT,
        broker: broker_keys::GROUP_SHARE_DELIVERY_COUNT_LIMIT,
        min: broker_keys::GROUP_SHARE_MIN_DELIVERY_COUNT_LIMIT,
        max: broker_keys::GROUP_SHARE_MAX_DELIVERY_COUNT_LIMIT,
    },
    Bounded {
        group: group_keys::SHARE_PARTITION_MAX_RECORD_LOCKS,
        broker: broker_keys::GROUP_SHARE_PARTITION_MAX_RECORD_LOCKS,
        min: broker_keys::GROUP_SHARE_MIN_PARTITION_MAX_RECORD_LOCKS,
        max: broker_keys::GROUP_SHARE_MAX_PARTITION_MAX_RECORD_LOCKS,
    },
    Bounded {
        group: group_keys::SHARE_ASSIGNMENT_INTERVAL_MS,
        broker: broker_keys::GROUP_SHARE_ASSIGNMENT_INTERVAL_MS,
        min: broker_keys::GROUP_SHARE_MIN_ASSIGNMENT_INTERVAL_MS,
        max: broker_keys::GROUP_SHARE_MAX_ASSIGNMENT_INTERVAL_MS,
    },
    Bounded {
        group: group_keys::STREAMS_HEARTBEAT_INTERVAL_MS,
        broker: broker_keys::GROUP_STREAMS_HEARTBEAT_INTERVAL_MS,
        min: broker_keys::GROUP_STREAMS_MIN_HEARTBEAT_INTERVAL_MS,
        max: broker_keys::GROUP_STREAMS_MAX_HEARTBEAT_INTERVAL_MS,
    },
    Bounded {
        group: group_keys::STREAMS_SESSION_TIMEOUT_MS,
        broker: broker_keys::GROUP_STREAMS_SESSION_TIMEOUT_MS,
        min: broker_keys::GROUP_STREAMS_MIN_SESSION_TIMEOUT_MS,
        max: broker_keys::GROUP_STREAMS_MAX_SESSION_TIMEOUT_MS,
    },
    Bounded {
        group: group_keys::STREAMS_ASSIGNMENT_INTERVAL_MS,
        broker: broker_keys::GROUP_STREAMS_ASSIGNMENT_INTERVAL_MS,
        min: broker_keys::GROUP_STREAMS_MIN_ASSIGNMENT_INTERVAL_MS,
        max: broker_keys::GROUP_STREAMS_MAX_ASSIGNMENT_INTERVAL_MS,
    },
];

/// The session timeout and the heartbeat interval of each group protocol.
const TIMEOUTS_AND_INTERVALS: [(GroupKey<i32>, GroupKey<i32>); 3] = [
    (group_keys::CONSUMER_SESSION_TIMEOUT_MS, group_keys::CONSUMER_HEARTBEAT_INTERVAL_MS),
    (group_keys::SHARE_SESSION_TIMEOUT_MS, group_keys::SHARE_HEARTBEAT_INTERVAL_MS),
    (group_keys::STREAMS_SESSION_TIMEOUT_MS, group_keys::STREAMS_HEARTBEAT_INTERVAL_MS),
];

const RACK_TAGS: &str = "streams.rack.aware.assignment.tags";

/// A group's effective configs, for validating and describing them. Heartbeats read its [`GroupOverrides`] instead.
pub(crate) struct GroupConfig<'a> {
    broker: &'a BrokerConfig,
    /// The stored overrides that are in force.
    overrides: Cow<'a, Properties>,
    /// The parsed overrides, and the defaults of the configs that inherit none.
    own_values: GroupOverrides,
}

impl<'a> GroupConfig<'a> {
    pub fn resolve(broker: &'a BrokerConfig, overrides: &'a Properties) -> Self {
        let kafka_version = broker.kafka_version();
        let overrides = ConfigResourceKind::Group.in_force(kafka_version, overrides);
        let own_value =
            |row: &ConfigDefinition| row.key_value(kafka_version, overrides.get(row.name).map(String::as_str));
        let own_values = GroupOverrides::collect(catalog::GROUP, own_value);
        Self { broker, overrides, own_values }
    }

    /// Returns the group's override, or else the broker's value or the default.
    fn get<T: KeyType>(&self, key: GroupKey<T>) -> T::Output<'_> {
        key.read(self.own_values.value(key.slot).or_else(|| self.broker.value(key.inherited_slot?)))
    }

    pub fn describe(&self) -> Vec<ConfigEntry> {
        let is_listed = |it: &ConfigDefinition| !it.internal || self.overrides.contains_key(it.name);
        let listed = catalog::definitions(catalog::GROUP, self.broker.kafka_version()).filter(is_listed);
        listed.map(|definition| self.entry(&definition)).collect()
    }

    fn entry(&self, definition: &ConfigDefinition) -> ConfigEntry {
        let own = self.overrides.get(definition.name);
        let effective = || definition.inherited_value(&self.overrides, self.broker).map(|value| value.to_string());
        let mut value = if definition.internal { own.cloned() } else { effective() };
        let mut inherits = definition.inherits;
        // This one inherits the first item of a list.
        if definition.name == group_keys::STREAMS_ASSIGNOR_NAME.name {
            value = value.or_else(|| self.broker.get(broker_keys::GROUP_STREAMS_ASSIGNORS).first().cloned());
            inherits = Some(broker_keys::GROUP_STREAMS_ASSIGNORS.name);
        }
        let source = own.map(|_| ConfigSource::Group);
        if !self.broker.kafka_version().has(GROUP_CONFIGS_HAVE_BROKER_SYNONYMS) {
            return ConfigEntry::from_definition(definition, value, source.or(Some(ConfigSource::Default)), Vec::new());
        }
        let default = |text: &str| ConfigSynonym {
            name: definition.name.to_owned(),
            value: Some(text.to_owned()),
            source: ConfigSource::Default,
        };
        let inherited = match inherits {
            Some(name) => self.broker.synonyms(name),
            None => Vec::from_iter(definition.default.map(default)),
        };
        ConfigEntry::from_definition(definition, value, source, inherited)
    }

    /// Validates the complete set of a group's overrides.
    pub fn validate(broker: &BrokerConfig, overrides: &Properties) -> Result<(), KafkaError> {
        if let Some(name) = catalog::first_unknown(catalog::GROUP, broker.kafka_version(), overrides) {
            return Err(invalid_config(format!("Unknown group config name: {name}")));
        }
        if let Some(Ok(Value::List(tags))) = overrides.get(RACK_TAGS).map(|text| ConfigType::List.parse(text))
            && BTreeSet::from_iter(&tags).len() < tags.len()
        {
            return Err(invalid_config(format!("{RACK_TAGS} must not contain duplicate tag keys.")));
        }
        catalog::check_values(catalog::GROUP, broker.kafka_version(), overrides)?;
        let config = GroupConfig::resolve(broker, overrides);
        if broker.kafka_version().has(GROUP_CONFIGS_ARE_CHECKED_ONLY_IF_SET) {
            config.check_overrides()
        } else {
            config.check_effective_values()
        }
    }

    fn check_effective_values(&self) -> Result<(), KafkaError> {
        let at_most = |key: GroupKey<i32>, max: BrokerKey<i32>| {
            require(self.get(key) <= self.broker.get(max), key.name, "less than or equal to", max.name)
        };
        for Bounded { group, min, max, .. } in BOUNDED {
            require(self.get(group) >= self.broker.get(min), group.name, "greater than or equal to", min.name)?;
            at_most(group, max)?;
        }
        at_most(group_keys::STREAMS_NUM_STANDBY_REPLICAS, broker_keys::GROUP_STREAMS_MAX_STANDBY_REPLICAS)?;
        self.check_sessions_outlast_heartbeats()
    }

    fn check_overrides(&self) -> Result<(), KafkaError> {
        let [most @ .., streams_assignment_interval] = &BOUNDED;
        most.iter().try_for_each(|bounded| self.check_range(bounded))?;
        self.check_at_most(group_keys::STREAMS_NUM_STANDBY_REPLICAS, broker_keys::GROUP_STREAMS_MAX_STANDBY_REPLICAS)?;
        self.check_range(streams_assignment_interval)?;
        let interval = group_keys::STREAMS_TASK_OFFSET_INTERVAL_MS;
        let min = self.broker.get(broker_keys::GROUP_STREAMS_MIN_TASK_OFFSET_INTERVAL_MS);
        let is_long_enough = self.own_values.get(interval).is_none_or(|value| value >= min);
        require(is_long_enough, interval.name, "greater than or equal to", min)?;
        self.check_at_most(group_keys::STREAMS_NUM_WARMUP_REPLICAS, broker_keys::GROUP_STREAMS_MAX_WARMUP_REPLICAS)?;
        self.check_streams_assignor()?;
        self.check_sessions_outlast_heartbeats()?;
        let topic = group_keys::ERRORS_DEADLETTERQUEUE_TOPIC_NAME;
        if self.get(topic).starts_with("__") {
            return Err(invalid_config(format!("{}: DLQ topic name must not start with '__'", topic.name)));
        }
        Ok(())
    }

    fn check_range(&self, bounded: &Bounded) -> Result<(), KafkaError> {
        let (min, max) = (self.broker.get(bounded.min), self.broker.get(bounded.max));
        let holds = self.own_values.get(bounded.group).is_none_or(|value| (min..=max).contains(&value));
        require(holds, bounded.group.name, "in the range", format_args!("{min} to {max} inclusive."))
    }

    fn check_at_most(&self, key: GroupKey<i32>, max: BrokerKey<i32>) -> Result<(), KafkaError> {
        let max = self.broker.get(max);
        require(self.own_values.get(key).is_none_or(|value| value <= max), key.name, "less than or equal to", max)
    }

    fn check_streams_assignor(&self) -> Result<(), KafkaError> {
        let key = group_keys::STREAMS_ASSIGNOR_NAME;
        let registered = self.broker.get(broker_keys::GROUP_STREAMS_ASSIGNORS);
        match self.get(key) {
            Some(name) if !registered.iter().any(|known| known == name) => Err(invalid_config(format!(
                "{} '{name}' is not a registered task assignor. Registered assignors are: [{}].",
                key.name,
                registered.join(", ")
            ))),
            _ => Ok(()),
        }
    }

    fn check_sessions_outlast_heartbeats(&self) -> Result<(), KafkaError> {
        TIMEOUTS_AND_INTERVALS.into_iter().try_for_each(|(session, heartbeat)| {
            require(self.get(session) > self.get(heartbeat), session.name, "greater than", heartbeat.name)
        })
    }
}

fn require(holds: bool, name: &str, relation: &str, other: impl Display) -> Result<(), KafkaError> {
    if holds { Ok(()) } else { Err(invalid_config(format!("{name} must be {relation} {other}"))) }
}
