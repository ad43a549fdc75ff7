//! Applies an AlterConfigs or IncrementalAlterConfigs request to the configs of one resource.

use super::definition::ConfigDefinition;
use super::{ConfigResourceKind, ConfigType, Properties, catalog, invalid_config};
use crate::release::KafkaVersion;
use crate::release::switches::configs::{LONG_VALUES_ARE_EXPLAINED, UNKNOWN_EDITS_ARE_EXPLAINED};
use crate::wire::{ErrorCode, KafkaError};

/// The longest value that Kafka's metadata records can hold.
const MAX_VALUE_LENGTH: usize = i16::MAX as usize;

/// A requested change to the configs of one resource.
#[derive(Clone, Debug)]
pub(crate) enum ConfigAlteration {
    /// AlterConfigs: replaces all of the resource's configs, so one that is left out goes back to its default.
    Replace(Properties),
    /// IncrementalAlterConfigs: changes only the configs that it names.
    Incremental(Vec<(String, AlterConfigOp)>),
}

#[derive(Clone, Debug)]
pub(crate) enum AlterConfigOp {
    Set(String),
    Delete,
    /// Appends to a list the items that are not in it yet.
    Append(String),
    Subtract(String),
}

impl ConfigAlteration {
    /// Returns the resource's configs after this alteration. The caller must still validate the values.
    pub fn apply(
        &self,
        kafka_version: KafkaVersion,
        kind: ConfigResourceKind,
        current: &Properties,
    ) -> Result<Properties, KafkaError> {
        let altered = match self {
            Self::Replace(properties) => properties.clone(),
            Self::Incremental(operations) => {
                let mut properties = current.clone();
                for (name, operation) in operations {
                    let old = properties.remove(name);
                    properties.extend(operation.apply(kafka_version, kind, name, old)?.map(|new| (name.clone(), new)));
                }
                properties
            }
        };
        altered.values().try_for_each(|value| check_length(kafka_version, value))?;
        Ok(altered)
    }

    pub fn mentions(&self, name: &str) -> bool {
        match self {
            Self::Replace(properties) => properties.contains_key(name),
            Self::Incremental(operations) => operations.iter().any(|edit| edit.0 == name),
        }
    }

    pub fn removes(&self, name: &str) -> bool {
        match self {
            Self::Replace(properties) => !properties.contains_key(name),
            Self::Incremental(operations) => {
                operations.iter().any(|edit| edit.0 == name && matches!(edit.1, AlterConfigOp::Delete))
            }
        }
    }
}

impl AlterConfigOp {
    fn apply(
        &self,
        kafka_version: KafkaVersion,
        kind: ConfigResourceKind,
        name: &str,
        old: Option<String>,
    ) -> Result<Option<String>, KafkaError> {
        let (append, given) = match self {
            Self::Set(value) => return Ok(Some(value.clone())),
            Self::Delete => return Ok(None),
            Self::Append(items) => (true, items),
            Self::Subtract(items) => (false, items),
        };
        let definition = kind.list_definition(kafka_version, name, if append { "append" } else { "subtract" })?;
        // Editing is quadratic in the length of the lists, so bound the length first.
        check_length(kafka_version, given)?;
        let mut items: Vec<&str> =
            old.as_deref().or(built_in_default(kafka_version, &definition)).unwrap_or_default().split(',').collect();
        items.retain(|item| !item.is_empty());
        for item in split_like_java(given) {
            match items.iter().position(|present| *present == item) {
                None if append => items.push(item),
                Some(index) if !append => drop(items.remove(index)),
                _ => {}
            }
        }
        Ok(Some(items.join(",")))
    }
}

fn check_length(kafka_version: KafkaVersion, value: &str) -> Result<(), KafkaError> {
    if value.encode_utf16().count() <= MAX_VALUE_LENGTH {
        return Ok(());
    }
    if !kafka_version.has(LONG_VALUES_ARE_EXPLAINED) {
        return Err(ErrorCode::UnknownServerError.into());
    }
    Err(invalid_config(format!(
        "The configuration value cannot be added because it exceeds the maximum value size of {MAX_VALUE_LENGTH} bytes."
    )))
}

/// Returns the value that APPEND and SUBTRACT start from when a list is unset. It is Kafka's built-in default, whatever
/// the broker's properties say.
fn built_in_default(kafka_version: KafkaVersion, definition: &ConfigDefinition) -> Option<&'static str> {
    definition.default.or_else(|| catalog::broker(definition.inherits?)?.under(kafka_version)?.default)
}

/// Splits on commas like Java's `String.split`: trailing empty items are dropped, but an empty string is one empty
/// item.
pub(super) fn split_like_java(text: &str) -> impl Iterator<Item = &str> {
    let trimmed = text.trim_end_matches(',');
    trimmed.split(',').filter(move |_| text.is_empty() || !trimmed.is_empty())
}

impl ConfigResourceKind {
    /// Returns the definition of the list config `name`, or Kafka's error for applying the operation `verb` to a
    /// non-list.
    fn list_definition(
        self,
        kafka_version: KafkaVersion,
        name: &str,
        verb: &str,
    ) -> Result<ConfigDefinition, KafkaError> {
        // Kafka's controller treats no config of a group or of a client-metrics subscription as a list.
        let table = if matches!(self, Self::Group | Self::ClientMetrics) { &[] } else { self.table() };
        match (self, catalog::find(table, name).and_then(|row| row.under(kafka_version))) {
            (_, Some(definition)) if definition.config_type == ConfigType::List => Ok(definition),
            (Self::AllBrokers | Self::Broker, None) if kafka_version.has(UNKNOWN_EDITS_ARE_EXPLAINED) => {
                Err(invalid_config(format!("Unknown config name: {name}")))
            }
            (Self::AllBrokers | Self::Broker, None) => Err(ErrorCode::UnknownServerError.into()),
            (Self::AllBrokers | Self::Broker, _) => {
                Err(invalid_config(format!("Config value {verb} is not allowed for config key: {name}")))
            }
            _ => Err(invalid_config(format!(
                "Can't {} to key {name} because its type is not LIST.",
                verb.to_uppercase()
            ))),
        }
    }
}
