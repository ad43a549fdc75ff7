//! The BROKER_LOGGER config resource. Of Kafka's Java loggers, Ottla has only `root`. As in Kafka, its level is kept
//! until the broker stops. The level has no effect, because a library must not change its process's logging.

use super::config_changes::{APPEND, DELETE, Edit, SET, SUBTRACT, node_id};
use crate::broker::Broker;
use crate::config::{ConfigEntry, ConfigSource, invalid_config, invalid_request};
use crate::release::KafkaVersion;
use crate::release::switches::configs::{LOGGER_REFUSAL_REPEATS_OWN_ID, UNKNOWN_EDITS_ARE_EXPLAINED};
use crate::wire::{ErrorCode, KafkaError};

const ROOT: &str = "root";
const LEVELS: [&str; 6] = ["DEBUG", "ERROR", "FATAL", "INFO", "TRACE", "WARN"];

pub(super) fn describe(broker: &Broker) -> Vec<ConfigEntry> {
    let level = broker.root_log_level.lock().to_string();
    vec![ConfigEntry { source: ConfigSource::BrokerLogger, ..ConfigEntry::new(ROOT, None, Some(level), Vec::new()) }]
}

pub(super) fn alter(broker: &Broker, name: &str, edits: &[Edit<'_>], validate_only: bool) -> Result<(), KafkaError> {
    let id = node_id(name)?;
    let kafka_version = broker.services.kafka_version;
    if id != broker.id {
        let id = if kafka_version.has(LOGGER_REFUSAL_REPEATS_OWN_ID) { broker.id } else { id };
        return Err(invalid_request(format!("Unexpected node id. Expected {}, but received {id}", broker.id)));
    }
    let levels = edits.iter().map(|edit| new_level(kafka_version, edit)).collect::<Result<Vec<_>, _>>()?;
    if let Some(level) = levels.last().filter(|_| !validate_only) {
        *broker.root_log_level.lock() = level;
    }
    Ok(())
}

fn new_level(kafka_version: KafkaVersion, edit: &Edit<'_>) -> Result<&'static str, KafkaError> {
    let not_allowed =
        |operation| invalid_request(format!("{operation} operation is not allowed for the BROKER_LOGGER resource"));
    let level = edit.value.unwrap_or_default();
    match edit.operation {
        SET | DELETE if edit.name != ROOT => Err(invalid_config(format!("Logger {} does not exist!", edit.name))),
        SET => LEVELS.into_iter().find(|known| *known == level).ok_or_else(|| {
            invalid_config(format!(
                "Cannot set the log level of {ROOT} to {level} as it is not a supported log level. Valid log levels are {}",
                LEVELS.join(", ")
            ))
        }),
        DELETE => Err(invalid_request("Removing the log level of the root logger is not allowed")),
        APPEND => Err(not_allowed("APPEND")),
        SUBTRACT => Err(not_allowed("SUBTRACT")),
        unknown if kafka_version.has(UNKNOWN_EDITS_ARE_EXPLAINED) => Err(invalid_request(format!(
            "Unknown operation type {unknown} is not allowed for the BROKER_LOGGER resource"
        ))),
        _ => Err(ErrorCode::UnknownServerError.into()),
    }
}
