//! A group's configs: its overrides over the broker's `group.*` properties.

use super::definition::{Definition, check_values};
use super::value::Value;
use super::{BrokerConfig, Entry, Properties, Source, catalog, invalid_config};
use crate::wire::KafkaError;

/// The group configs that the broker bounds, as protocol and setting, in the order of Kafka's checks.
pub(super) const BOUNDED: [(&str, &str); 7] = [
    ("consumer", "heartbeat.interval.ms"),
    ("consumer", "session.timeout.ms"),
    ("share", "heartbeat.interval.ms"),
    ("share", "session.timeout.ms"),
    ("share", "record.lock.duration.ms"),
    ("streams", "heartbeat.interval.ms"),
    ("streams", "session.timeout.ms"),
];

#[derive(Clone, Copy, Debug)]
pub(crate) struct GroupConfig<'a> {
    broker: &'a BrokerConfig,
    overrides: &'a Properties,
}

impl<'a> GroupConfig<'a> {
    pub fn resolve(broker: &'a BrokerConfig, overrides: &'a Properties) -> Self {
        Self { broker, overrides }
    }

    /// A number, such as `consumer.session.timeout.ms`.
    pub fn int(&self, name: &str) -> i64 {
        match catalog::find(catalog::GROUP, name).and_then(|it| it.inherited_value(self.overrides, self.broker)) {
            Some(Value::Integer(value)) => value,
            _ => panic!("{name} is not a numeric group config"),
        }
    }

    pub fn describe(&self) -> Vec<Entry> {
        let describe = |definition: &Definition| {
            let value = definition.inherited_value(self.overrides, self.broker).map(|value| value.to_string());
            let source = if self.overrides.contains_key(definition.name) { Source::Group } else { Source::Default };
            Entry::of(definition, value, Some(source), Vec::new())
        };
        catalog::GROUP.iter().map(describe).collect()
    }

    /// Checks the whole set of the group's overrides.
    pub fn validate(&self) -> Result<(), KafkaError> {
        if let Some(name) = self.overrides.keys().find(|name| catalog::find(catalog::GROUP, name).is_none()) {
            return Err(invalid_config(format!("Unknown group config name: {name}")));
        }
        check_values(catalog::GROUP, self.overrides)?;
        for (protocol, setting) in BOUNDED {
            let name = format!("{protocol}.{setting}");
            self.at_least(&name, &format!("group.{protocol}.min.{setting}"))?;
            self.at_most(&name, &format!("group.{protocol}.max.{setting}"))?;
        }
        self.at_most("streams.num.standby.replicas", "group.streams.max.standby.replicas")?;
        ["consumer", "share", "streams"].into_iter().try_for_each(|protocol| {
            let (session, heartbeat) =
                (format!("{protocol}.session.timeout.ms"), format!("{protocol}.heartbeat.interval.ms"));
            require(self.int(&session) > self.int(&heartbeat), &session, "greater than", &heartbeat)
        })
    }

    fn at_least(&self, name: &str, bound: &str) -> Result<(), KafkaError> {
        require(self.int(name) >= self.broker.int(bound), name, "greater than or equal to", bound)
    }

    fn at_most(&self, name: &str, bound: &str) -> Result<(), KafkaError> {
        require(self.int(name) <= self.broker.int(bound), name, "less than or equal to", bound)
    }
}

fn require(holds: bool, name: &str, relation: &str, other: &str) -> Result<(), KafkaError> {
    if holds { Ok(()) } else { Err(invalid_config(format!("{name} must be {relation} {other}"))) }
}
