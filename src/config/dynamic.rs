//! Validates dynamic changes to broker properties, like Kafka's `DynamicBrokerConfig`.

use super::definition::UpdateMode;
use super::key::BrokerKey;
use super::{BrokerConfig, Properties, broker, broker_keys, catalog, invalid_request, listeners, validation};
use crate::java::hash_map_order;
use crate::release::switches::configs::REFUSED_PROPERTIES_PRINT_AS_JAVA_SET;
use crate::wire::KafkaError;

/// Read-only in Kafka 4, but dynamic in Kafka 3. A Testcontainers module relies on changing it, so Ottla allows that.
const ADVERTISED_LISTENERS: &str = broker_keys::ADVERTISED_LISTENERS.name;

/// The per-listener properties that may also be set as a default of all brokers.
const CLUSTER_WIDE_PER_LISTENER: [&str; 3] = ["max.connections", "max.connection.creation.rate", "num.network.threads"];

/// Prefixes of the TLS properties that can be changed only with a `listener.name.` prefix.
const PER_LISTENER_TLS_PREFIXES: [&str; 3] = ["ssl.keystore.", "ssl.truststore.", "ssl.key.password"];

/// Thread pool sizes, which Kafka lets change by at most a factor of two at a time.
const THREAD_POOLS: [BrokerKey<i64>; 9] = [
    broker_keys::BACKGROUND_THREADS,
    broker_keys::NUM_IO_THREADS,
    broker_keys::NUM_RECOVERY_THREADS_PER_DATA_DIR,
    broker_keys::NUM_REPLICA_FETCHERS,
    broker_keys::REMOTE_LOG_MANAGER_FOLLOWER_THREAD_POOL_SIZE,
    broker_keys::REMOTE_LOG_MANAGER_EXPIRATION_THREAD_POOL_SIZE,
    broker_keys::REMOTE_LOG_MANAGER_COPIER_THREAD_POOL_SIZE,
    broker_keys::REMOTE_LOG_READER_THREADS,
    broker_keys::NUM_NETWORK_THREADS,
];

/// Each limit on local retention under tiered storage, with the limit on total retention that it must not exceed.
const LOCAL_RETENTIONS: [(BrokerKey<i64>, BrokerKey<i64>); 2] = [
    (broker_keys::LOG_LOCAL_RETENTION_MS, broker_keys::LOG_RETENTION_MS),
    (broker_keys::LOG_LOCAL_RETENTION_BYTES, broker_keys::LOG_RETENTION_BYTES),
];

/// The delay of the copy to tiered storage that each of [`LOCAL_RETENTIONS`] limits.
const REMOTE_COPY_LAGS: [BrokerKey<i64>; 2] =
    [broker_keys::LOG_REMOTE_COPY_LAG_MS, broker_keys::LOG_REMOTE_COPY_LAG_BYTES];

impl BrokerConfig {
    /// Validates `properties` as the complete new set of dynamic defaults for all brokers.
    pub fn validate_cluster_wide(&self, properties: &Properties) -> Result<(), KafkaError> {
        self.check_each_property(properties, None)?;
        let for_one_broker = |name: &str| match catalog::listener_override(name) {
            Some(property) => !CLUSTER_WIDE_PER_LISTENER.contains(&property),
            None => self.update_mode(name) == Some(UpdateMode::PerBroker),
        };
        let message = "Cannot update these configs at default cluster level, broker id must be specified";
        self.reject_if_any(properties, for_one_broker, message, "Set")?;
        self.check_change(&Self::resolve(self.kafka_version(), &self.static_config, properties, &self.this_broker))
    }

    /// Validates `properties` as the complete new set of this broker's own dynamic properties.
    pub fn validate_per_broker(&self, properties: &Properties) -> Result<(), KafkaError> {
        self.check_each_property(properties, Some(ADVERTISED_LISTENERS))?;
        let new = Self::resolve(self.kafka_version(), &self.static_config, &self.cluster_wide, properties);
        self.check_change(&new)?;
        let listeners = listeners::from_properties(&new).map_err(|error| invalid_request(error.to_string()))?;
        if listeners.iter().filter_map(|listener| listener.advertise.as_ref()).any(|address| address.port == 0) {
            return Err(invalid_request(format!("No client can dial port 0: give {ADVERTISED_LISTENERS} a real port")));
        }
        Ok(())
    }

    fn check_change(&self, new: &Self) -> Result<(), KafkaError> {
        new.check_durations().map_err(|error| invalid_request(format!("requirement failed: {error}")))?;
        validation::check_reconfiguration(new).map_err(invalid_request)?;
        if let Some(name) = [broker_keys::LISTENERS, broker_keys::LISTENER_SECURITY_PROTOCOL_MAP]
            .into_iter()
            .find_map(|key| (self.get(key) != new.get(key)).then_some(key.name))
        {
            return Err(invalid_request(format!("Ottla binds its listeners at start-up: restart it to change {name}")));
        }
        if let Some(name) = self.changed_security_property(new) {
            return Err(invalid_request(format!(
                "Ottla secures its listeners at start-up: restart it to change {name}"
            )));
        }
        let problem = THREAD_POOLS.into_iter().find_map(|key| thread_pool_error(key.name, self.get(key), new.get(key)));
        let problem = problem.or_else(|| self.listener_limit_error(new));
        let problem = problem.or_else(|| {
            LOCAL_RETENTIONS.into_iter().find_map(|(local, total)| local_retention_error(new, local, total))
        });
        let problem = problem.or_else(|| {
            REMOTE_COPY_LAGS
                .into_iter()
                .zip(LOCAL_RETENTIONS)
                .find_map(|(lag, limits)| copy_lag_error(new, lag, limits))
        });
        let cleaners = broker_keys::LOG_CLEANER_THREADS;
        match problem.or_else(|| cleaner_threads_error(self.get(cleaners), new.get(cleaners))) {
            Some(problem) => Err(invalid_request(format!(
                "Invalid value org.apache.kafka.common.config.ConfigException: {problem} for configuration Invalid \
                 dynamic configuration"
            ))),
            None => Ok(()),
        }
    }

    /// Checks that each property is dynamic, or is `exempt`, and that its value is valid. Names that Kafka does not
    /// define are accepted, as they may belong to a plug-in.
    fn check_each_property(&self, properties: &Properties, exempt: Option<&str>) -> Result<(), KafkaError> {
        let read_only = |name: &str| self.update_mode(name) == Some(UpdateMode::ReadOnly) && Some(name) != exempt;
        self.reject_if_any(properties, read_only, "Cannot update these configs dynamically", "Set")?;
        let needs_listener = |name: &str| {
            self.update_mode(name).is_some() && PER_LISTENER_TLS_PREFIXES.iter().any(|start| name.starts_with(start))
        };
        let message = "These security configs can be dynamically updated only per-listener using the listener prefix";
        self.reject_if_any(properties, needs_listener, message, "HashSet")?;
        properties.iter().try_for_each(|(name, value)| {
            let definition = broker::definition(name).and_then(|row| row.under(self.kafka_version()));
            definition.map_or(Ok(()), |it| it.check_dynamic(value).map_err(|error| invalid_request(error.to_string())))
        })
    }

    fn update_mode(&self, name: &str) -> Option<UpdateMode> {
        self.definition(name).map(|definition| definition.update_mode)
    }

    /// Fails if any property's name `offends`. Kafka's message ends with those names, printed as a Java set or as the
    /// Scala class `scala_set`.
    fn reject_if_any(
        &self,
        properties: &Properties,
        offends: impl Fn(&str) -> bool,
        message: &str,
        scala_set: &str,
    ) -> Result<(), KafkaError> {
        let names: Vec<&str> = properties.keys().map(String::as_str).filter(|name| offends(name)).collect();
        if names.is_empty() {
            Ok(())
        } else if self.kafka_version().has(REFUSED_PROPERTIES_PRINT_AS_JAVA_SET) {
            Err(invalid_request(format!("{message}: [{}]", hash_map_order::sorted(names, |name| name).join(", "))))
        } else {
            Err(invalid_request(format!("{message}: {scala_set}({})", names.join(", "))))
        }
    }
}

fn thread_pool_error(name: &str, old: i64, new: i64) -> Option<String> {
    let limit = match new {
        _ if new == old => return None,
        ..=0 => "value should be at least 1".to_owned(),
        _ if new < old / 2 => format!("value should be at least half the current value {old}"),
        _ if new > old * 2 => format!("value should not be greater than double the current value {old}"),
        _ => return None,
    };
    Some(format!("Dynamic thread count update validation failed for {name}={new}, {limit}"))
}

/// Returns Kafka's message if the local retention of tiered storage exceeds the total retention. -1 means unlimited,
/// and -2 means the same as the total.
fn local_retention_error(
    config: &BrokerConfig,
    local_key: BrokerKey<i64>,
    total_key: BrokerKey<i64>,
) -> Option<String> {
    let local = config.get(local_key);
    let total = config.get(total_key);
    let total_name = total_key.name;
    let reason = match local {
        -1 if total >= 0 => format!("Value must not be -1 as {total_name} value is set as {total}."),
        _ if (0..local).contains(&total) => format!("Value must not be more than {total_name} property value: {total}"),
        _ => return None,
    };
    Some(format!("Invalid value {local} for configuration {}: {reason}", local_key.name))
}

fn copy_lag_error(
    config: &BrokerConfig,
    lag_key: BrokerKey<i64>,
    (local_key, total_key): (BrokerKey<i64>, BrokerKey<i64>),
) -> Option<String> {
    let lag = config.get(lag_key);
    let retention = Some(config.get(local_key)).filter(|local| *local != -2).unwrap_or_else(|| config.get(total_key));
    (0..lag).contains(&retention).then(|| {
        format!(
            "Invalid value {lag} for configuration {}: Value must not exceed {} (effective value: {retention})",
            lag_key.name, local_key.name
        )
    })
}

fn cleaner_threads_error(old: i64, new: i64) -> Option<String> {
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
