//! The rules across properties that a dynamic change can break. Kafka builds a new `KafkaConfig` for each change, so
//! the client gets the message of that constructor.

use super::connections::{self, LimitError, OVERRIDES, PER_IP};
use super::services::{self, CLEANER_THREADS, CORDONED, DEDUPE_BUFFER_SIZE};
use crate::config::group::{BOUNDED, Bounded};
use crate::config::value::Value;
use crate::config::{BrokerConfig, items};
use crate::java;

/// Checks the config that a change would lead to. The error is Kafka's message.
pub(in crate::config) fn check_reconfiguration(new: &BrokerConfig) -> Result<(), String> {
    let number = |name: &str| match new.definition(name)?.value(new.text(name))? {
        Value::Integer(number) => Some(number),
        _ => None,
    };
    for Bounded { broker, min, max, .. } in BOUNDED {
        let [name, min, max] = [broker.name, min.name, max.name];
        let Some(((value, lowest), highest)) = number(name).zip(number(min)).zip(number(max)) else { continue };
        if value < lowest {
            return Err(format!("{name} must be greater than or equal to {min}"));
        }
        if value > highest {
            return Err(format!("{name} must be less than or equal to {max}"));
        }
    }
    match number(DEDUPE_BUFFER_SIZE).zip(number(CLEANER_THREADS)) {
        Some((_, 0)) => return Err("/ by zero".to_owned()),
        Some((buffer, threads)) if !services::has_buffer_for_each_cleaner(buffer, threads) => {
            return Err(format!("requirement failed: {DEDUPE_BUFFER_SIZE} must be at least 1MB per cleaner thread."));
        }
        _ => {}
    }
    let cordoned = Vec::from_iter(new.definition(CORDONED).and(new.text(CORDONED)).into_iter().flat_map(items));
    if cordoned.contains(&"*") && cordoned.len() > 1 {
        return Err(format!("requirement failed: When {CORDONED} is set to *, it must not contain other values"));
    }
    let overrides = java::trim(new.text(OVERRIDES).unwrap_or_default());
    connections::check_overrides(number(PER_IP), overrides).map_err(|error| match error {
        LimitError::NoColon(entry) => {
            format!("Error parsing configuration property '{OVERRIDES}': begin 0, end -1, length {}", entry.len())
        }
        LimitError::NotANumber(count) => format!("For input string: \"{count}\""),
        LimitError::NobodyMayConnect => {
            format!("requirement failed: {PER_IP} can be set to zero only if {OVERRIDES} property is set.")
        }
        LimitError::InvalidHosts(hosts) => format!("{OVERRIDES} contains invalid addresses : {}", hosts.join(",")),
    })
}
