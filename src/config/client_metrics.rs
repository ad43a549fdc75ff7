//! The configs of a client-metrics subscription (KIP-714). They are stored, but no client is asked for metrics, as on a
//! Kafka without a telemetry plug-in.

use super::alteration::split_like_java;
use super::definition::ConfigDefinition;
use super::value::Value;
use super::{ConfigEntry, ConfigResourceKind, ConfigSource, Properties, catalog, invalid_config, invalid_request};
use crate::release::KafkaVersion;
use crate::release::switches::configs::CLIENT_METRICS_CONFIGS_ARE_UNTYPED;
use crate::wire::{ErrorCode, KafkaError};

const SELECTORS: [&str; 6] = [
    "client_instance_id",
    "client_id",
    "client_software_name",
    "client_software_version",
    "client_source_address",
    "client_source_port",
];

pub(crate) fn describe(kafka_version: KafkaVersion, stored: &Properties) -> Vec<ConfigEntry> {
    let overrides = ConfigResourceKind::ClientMetrics.in_force(kafka_version, stored);
    if kafka_version.has(CLIENT_METRICS_CONFIGS_ARE_UNTYPED) {
        let describe = |(name, text): (&String, &String)| ConfigEntry {
            source: ConfigSource::ClientMetrics,
            ..ConfigEntry::new(name, None, Some(text.clone()), Vec::new())
        };
        return overrides.iter().map(describe).collect();
    }
    let describe = |definition: ConfigDefinition| {
        let source = overrides.contains_key(definition.name).then_some(ConfigSource::ClientMetrics);
        let value = definition.own_value(&overrides).map(|value| value.to_string());
        ConfigEntry::from_definition(&definition, value, source, Vec::new())
    };
    catalog::definitions(catalog::CLIENT_METRICS, kafka_version).map(describe).collect()
}

/// Validates the complete set of a subscription's configs.
pub(crate) fn validate(kafka_version: KafkaVersion, overrides: &Properties) -> Result<(), KafkaError> {
    if let Some(name) = catalog::first_unknown(catalog::CLIENT_METRICS, kafka_version, overrides) {
        return Err(invalid_request(format!("Unknown client metrics configuration: {name}")));
    }
    let is_untyped = kafka_version.has(CLIENT_METRICS_CONFIGS_ARE_UNTYPED);
    if is_untyped && overrides.get("interval.ms").is_some_and(|text| text.parse::<i32>().is_err()) {
        return Err(ErrorCode::UnknownServerError.into());
    }
    catalog::check_values(catalog::CLIENT_METRICS, kafka_version, overrides)?;
    if let Some(Value::Integer(interval @ (..100 | 3_600_001..))) = value(overrides, "interval.ms") {
        return Err(invalid_request(format!(
            "Invalid value {interval} for interval.ms, interval must be between 100 and 3600000 (1 hour)"
        )));
    }
    let patterns = match (overrides.get("match"), value(overrides, "match")) {
        (Some(text), _) if is_untyped => split_like_java(text).map(str::to_owned).collect(),
        (_, Some(Value::List(patterns))) => patterns,
        _ => Vec::new(),
    };
    match patterns.iter().find(|pattern| !is_selector(pattern)) {
        Some(pattern) => Err(invalid_config(format!("Illegal client matching pattern: {pattern}"))),
        None => Ok(()),
    }
}

fn value(overrides: &Properties, name: &str) -> Option<Value> {
    catalog::find(catalog::CLIENT_METRICS, name)?.own_value(overrides)
}

/// Whether `pattern` has the form `SELECTOR=REGEX`, with no second `=`.
fn is_selector(pattern: &str) -> bool {
    pattern.trim_end_matches('=').split_once('=').is_some_and(|(selector, regex)| {
        SELECTORS.contains(&selector.trim()) && !regex.contains('=') && is_regex(regex.trim())
    })
}

/// Whether `text` is a syntactically valid regex. A size limit of 0 stops the regex compiler right after parsing.
fn is_regex(text: &str) -> bool {
    !matches!(regex::RegexBuilder::new(text).size_limit(0).build(), Err(regex::Error::Syntax(_)))
}
