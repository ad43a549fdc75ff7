//! The settings of a subject or a context: its config, with the compatibility level, and its mode.

use std::fmt;
use std::str::FromStr;

use serde::de::value::{Error, StrDeserializer};
use serde::{Deserialize, Serialize};

use super::RegistryError;
use super::content::{Metadata, RuleSet};

/// It serializes as in the topic, and as `GET /config` gives it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Config {
    /// Another subject, which requests for this one go to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alias: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub normalize: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validate_fields: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validate_rules: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compatibility_level: Option<CompatibilityLevel>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compatibility_policy: Option<CompatibilityPolicy>,
    /// A property of the metadata. Only versions with the same value of it are compared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compatibility_group: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_metadata: Option<Metadata>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub override_metadata: Option<Metadata>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_rule_set: Option<RuleSet>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub override_rule_set: Option<RuleSet>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum CompatibilityLevel {
    None,
    Backward,
    BackwardTransitive,
    Forward,
    ForwardTransitive,
    Full,
    FullTransitive,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(super) enum CompatibilityPolicy {
    Strict,
    /// An object of a JSON Schema may gain and lose properties, whether it is open or closed.
    Lenient,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum Mode {
    Readwrite,
    Readonly,
    /// Set on the default context, it overrides the mode of every subject.
    ReadonlyOverride,
    Import,
}

impl Config {
    /// Whether the config adds metadata or rules to each new version.
    pub fn changes_content(&self) -> bool {
        self.default_metadata.is_some()
            || self.override_metadata.is_some()
            || self.default_rule_set.is_some()
            || self.override_rule_set.is_some()
    }

    /// Returns the estimated size in memory.
    pub fn bytes(&self) -> usize {
        let names = [&self.alias, &self.compatibility_group].into_iter().flatten().map(String::len);
        let metadata = [&self.default_metadata, &self.override_metadata].into_iter().flatten().map(Metadata::bytes);
        let rules = [&self.default_rule_set, &self.override_rule_set].into_iter().flatten().map(RuleSet::bytes);
        size_of::<Self>() + names.chain(metadata).chain(rules).sum::<usize>()
    }
}

impl CompatibilityLevel {
    /// Whether a new schema must read the data of earlier ones.
    pub(super) fn is_backward(self) -> bool {
        matches!(self, Self::Backward | Self::BackwardTransitive | Self::Full | Self::FullTransitive)
    }

    /// Whether earlier schemas must read the data of a new one.
    pub(super) fn is_forward(self) -> bool {
        matches!(self, Self::Forward | Self::ForwardTransitive | Self::Full | Self::FullTransitive)
    }

    /// Returns how many of the latest versions a new schema is compared with.
    pub(super) fn compared_versions(self) -> usize {
        match self {
            Self::None => 0,
            Self::Backward | Self::Forward | Self::Full => 1,
            Self::BackwardTransitive | Self::ForwardTransitive | Self::FullTransitive => usize::MAX,
        }
    }
}

impl FromStr for CompatibilityLevel {
    type Err = RegistryError;

    fn from_str(text: &str) -> Result<Self, RegistryError> {
        from_name(text).ok_or_else(RegistryError::invalid_compatibility_level)
    }
}

impl FromStr for CompatibilityPolicy {
    type Err = RegistryError;

    fn from_str(text: &str) -> Result<Self, RegistryError> {
        let message = "Invalid compatibility policy. Valid values are strict and lenient";
        from_name(text).ok_or_else(|| RegistryError::new(42203, message))
    }
}

impl FromStr for Mode {
    type Err = RegistryError;

    fn from_str(text: &str) -> Result<Self, RegistryError> {
        from_name(text).ok_or_else(RegistryError::invalid_mode)
    }
}

impl fmt::Display for CompatibilityLevel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// Parses the name of a variant, in any letter case.
pub(super) fn from_name<T: for<'a> Deserialize<'a>>(text: &str) -> Option<T> {
    T::deserialize(StrDeserializer::<Error>::new(&text.to_ascii_uppercase())).ok()
}
