//! Which broker properties may change while the cluster runs, and to what.

use super::definition::Scope;
use super::{BrokerConfig, Properties, broker, catalog, invalid_request, listeners};
use crate::wire::KafkaError;

/// Kafka 4 fixes this at start-up. Kafka 3 did not, and a Testcontainers module relies on that.
const ADVERTISED_LISTENERS: &str = "advertised.listeners";

/// The listener settings that may be given for all brokers at once.
const CLUSTER_WIDE_PER_LISTENER: [&str; 3] = ["max.connections", "max.connection.creation.rate", "num.network.threads"];

/// The TLS settings, which change only for one listener at a time.
const KEYS_AND_CERTIFICATES: [&str; 3] = ["ssl.keystore.", "ssl.truststore.", "ssl.key.password"];

/// Kafka resizes these by at most a factor of two at a time.
const THREAD_POOLS: [&str; 4] =
    ["background.threads", "num.io.threads", "num.recovery.threads.per.data.dir", "num.replica.fetchers"];

impl BrokerConfig {
    /// Checks `properties` as the whole new set of cluster-wide properties.
    pub fn validate_cluster_wide(&self, properties: &Properties) -> Result<(), KafkaError> {
        check_each(properties, None)?;
        let for_one_broker = |name: &str| match catalog::listener_override(name) {
            Some(property) => !CLUSTER_WIDE_PER_LISTENER.contains(&property),
            None => scope(name) == Some(Scope::PerBroker),
        };
        refuse(
            properties,
            for_one_broker,
            "Cannot update these configs at default cluster level, broker id must be specified: Set",
        )?;
        self.check_change(&Self::resolve(&self.fixed, properties, &self.this_broker))
    }

    /// Checks `properties` as the whole new set of this broker's own.
    pub fn validate_own(&self, properties: &Properties) -> Result<(), KafkaError> {
        check_each(properties, Some(ADVERTISED_LISTENERS))?;
        let new = Self::resolve(&self.fixed, &self.cluster_wide, properties);
        self.check_change(&new)?;
        let listeners = listeners::from_properties(&new).map_err(|error| invalid_request(error.to_string()))?;
        if listeners.iter().filter_map(|listener| listener.advertise.as_ref()).any(|address| address.port == 0) {
            return Err(invalid_request(format!("No client can dial port 0: give {ADVERTISED_LISTENERS} a real port")));
        }
        Ok(())
    }

    fn check_change(&self, new: &Self) -> Result<(), KafkaError> {
        new.check_durations().map_err(|error| invalid_request(format!("requirement failed: {error}")))?;
        if let Some(name) = ["listeners", "listener.security.protocol.map"]
            .into_iter()
            .find(|name| self.string(name) != new.string(name))
        {
            return Err(invalid_request(format!("Ottla binds its listeners at start-up: restart it to change {name}")));
        }
        if let Some(name) = self.changed_security(new) {
            return Err(invalid_request(format!(
                "Ottla secures its listeners at start-up: restart it to change {name}"
            )));
        }
        let problem = THREAD_POOLS.into_iter().find_map(|name| pool_problem(name, self.int(name), new.int(name)));
        let problem =
            problem.or_else(|| ["ms", "bytes"].into_iter().find_map(|unit| local_retention_problem(new, unit)));
        match problem.or_else(|| cleaner_problem(self.int("log.cleaner.threads"), new.int("log.cleaner.threads"))) {
            Some(problem) => Err(invalid_request(format!(
                "Invalid value org.apache.kafka.common.config.ConfigException: {problem} for configuration Invalid \
                 dynamic configuration"
            ))),
            None => Ok(()),
        }
    }
}

/// Names that Kafka does not define pass, as they may be a plug-in's.
fn check_each(properties: &Properties, exempt: Option<&str>) -> Result<(), KafkaError> {
    let read_only = |name: &str| scope(name) == Some(Scope::ReadOnly) && Some(name) != exempt;
    refuse(properties, read_only, "Cannot update these configs dynamically: Set")?;
    let needs_listener =
        |name: &str| scope(name).is_some() && KEYS_AND_CERTIFICATES.iter().any(|start| name.starts_with(start));
    refuse(
        properties,
        needs_listener,
        "These security configs can be dynamically updated only per-listener using the listener prefix: HashSet",
    )?;
    properties.iter().try_for_each(|(name, value)| match broker::definition(name) {
        Some(definition) => definition.check(value).map_err(|error| invalid_request(error.to_string())),
        None => Ok(()),
    })
}

fn scope(name: &str) -> Option<Scope> {
    catalog::broker(name).map(|definition| definition.scope)
}

/// Kafka's message ends in the offending names as Scala prints a set, so `refusal` ends in that set's class.
fn refuse(properties: &Properties, offends: impl Fn(&str) -> bool, refusal: &str) -> Result<(), KafkaError> {
    let names: Vec<&str> = properties.keys().map(String::as_str).filter(|name| offends(name)).collect();
    if names.is_empty() { Ok(()) } else { Err(invalid_request(format!("{refusal}({})", names.join(", ")))) }
}

fn pool_problem(name: &str, old: i64, new: i64) -> Option<String> {
    let limit = match new {
        _ if new == old => return None,
        ..=0 => "value should be at least 1".to_owned(),
        _ if new < old / 2 => format!("value should be at least half the current value {old}"),
        _ if new > old * 2 => format!("value should not be greater than double the current value {old}"),
        _ => return None,
    };
    Some(format!("Dynamic thread count update validation failed for {name}={new}, {limit}"))
}

/// What tiered storage would keep locally may not exceed the whole. -1 is unlimited, and -2 the same as the whole.
fn local_retention_problem(config: &BrokerConfig, unit: &str) -> Option<String> {
    let (name, whole_name) = (format!("log.local.retention.{unit}"), format!("log.retention.{unit}"));
    let (local, whole) = (config.int(&name), config.int(&whole_name));
    let reason = match local {
        -1 if whole >= 0 => format!("Value must not be -1 as {whole_name} value is set as {whole}."),
        _ if (0..local).contains(&whole) => format!("Value must not be more than {whole_name} property value: {whole}"),
        _ => return None,
    };
    Some(format!("Invalid value {local} for configuration {name}: {reason}"))
}

fn cleaner_problem(old: i64, new: i64) -> Option<String> {
    match new {
        _ if new == old => None,
        ..=0 => Some("Log cleaner threads should be at least 1".to_owned()),
        _ if new < old / 2 => {
            Some(format!("Log cleaner threads cannot be reduced to less than half the current value {old}"))
        }
        _ if new > old * 2 => {
            Some(format!("Log cleaner threads cannot be increased to more than double the current value {old}"))
        }
        _ => None,
    }
}
