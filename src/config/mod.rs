//! Kafka's configs, and the settings that a cluster starts from.
//!
//! Four types carry configuration from the user to the code that obeys it:
//!
//! | Type | Holds |
//! |---|---|
//! | [`Properties`] | Kafka's config names and their values as text, exactly as they were set and are stored |
//! | [`StartupOptions`] | The options from one source, such as a file or the flags, not yet validated |
//! | [`ClusterSettings`] | The options of all sources, merged and validated. A cluster starts from these |
//! | [`BrokerConfig`] | One broker's effective properties: defaults, then static, then dynamic. Kafka's `KafkaConfig` |
//!
//! [`TopicConfig`] and [`GroupConfig`] layer the overrides of a topic or a group over a [`BrokerConfig`].
//!
//! A value is validated against the `catalog` where it comes in, and parsed when a config is resolved. Code reads it by
//! a typed key, as in `config.get(broker_keys::FETCH_MAX_BYTES)`, which cannot fail and parses nothing. Only overrides
//! are stored, so a topic without any costs nothing.

mod address;
mod alteration;
mod authorizer;
mod broker;
mod catalog;
pub(crate) mod client_metrics;
mod connections;
mod definition;
mod dynamic;
mod entry;
mod error;
mod from_env;
mod group;
mod key;
mod list;
mod listeners;
mod merge;
mod offset_reset;
mod options;
mod resource_kind;
mod security;
mod settings;
mod strict;
pub(crate) mod text_file;
mod topic;
mod topic_spec;
mod validation;
mod validator;
mod value;

use std::collections::BTreeMap;

pub(crate) use address::Address;
pub(crate) use alteration::{AlterConfigOp, ConfigAlteration};
pub(crate) use authorizer::AuthorizerSettings;
pub(crate) use broker::BrokerConfig;
pub(crate) use catalog::{broker_keys, group_keys, topic_keys};
pub(crate) use entry::{ConfigEntry, ConfigSource, ConfigSynonym};
pub(crate) use error::{ConfigError, is_hidden, printable};
pub(crate) use from_env::{EnvVariables, FromEnv, jaas_file_of, property_name};
pub(crate) use group::GroupConfig;
pub(crate) use key::{BrokerKey, GroupKey, GroupOverrides, TopicOverrides};
pub(crate) use list::{items, split_outside_brackets};
pub(crate) use listeners::ListenerConfig;
pub(crate) use offset_reset::OffsetResetStrategy;
pub(crate) use options::{PropertySetting, RegistryOption, StartupOptions};
pub(crate) use resource_kind::ConfigResourceKind;
pub(crate) use security::{JAAS_FILE, SecurityProtocol};
pub(crate) use settings::{ClusterSettings, DataDir};
pub(crate) use topic::{MAX_TOPIC_NAME_LENGTH, TopicConfig, check_topic_name, validate_topic};
pub(crate) use topic_spec::{IfExists, TopicSpec};
pub(crate) use validation::Violation;
pub(crate) use value::ConfigType;

use crate::wire::{ErrorCode, KafkaError};

/// Configs that somebody set, by Kafka's names, with their values as they were written. Like Java's `Properties`.
pub(crate) type Properties = BTreeMap<String, String>;

#[cfg(any(test, fuzzing))]
pub(crate) fn broker_defaults() -> impl Iterator<Item = (&'static str, &'static str)> {
    catalog::BROKER.iter().map(|definition| (definition.name, definition.default.unwrap_or("1")))
}

pub(crate) fn invalid_config(message: impl Into<String>) -> KafkaError {
    KafkaError::new(ErrorCode::InvalidConfig, message)
}

pub(crate) fn invalid_request(message: impl Into<String>) -> KafkaError {
    KafkaError::new(ErrorCode::InvalidRequest, message)
}

#[cfg(test)]
pub(crate) fn properties<const N: usize>(pairs: [(&str, &str); N]) -> Properties {
    pairs.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}
