//! The constraints on a config's value, with Kafka's messages. Kafka's counterpart is `ConfigDef.Validator`.

use std::collections::BTreeSet;
use std::fmt::Display;

use super::OffsetResetStrategy;
use super::invalid_config;
use super::value::Value;
use crate::wire::KafkaError;

/// The names of the metadata versions that Kafka 3.9 knows.
const METADATA_VERSIONS: &str = "\
    0.8.0 0.8.1 0.8.2 0.9.0 0.10.0-IV0 0.10.0-IV1 0.10.1-IV0 0.10.1-IV1 0.10.1-IV2 0.10.2-IV0 0.11.0-IV0 \
    0.11.0-IV1 0.11.0-IV2 1.0-IV0 1.1-IV0 2.0-IV0 2.0-IV1 2.1-IV0 2.1-IV1 2.1-IV2 2.2-IV0 2.2-IV1 2.3-IV0 \
    2.3-IV1 2.4-IV0 2.4-IV1 2.5-IV0 2.6-IV0 2.7-IV0 2.7-IV1 2.7-IV2 2.8-IV0 2.8-IV1 3.0-IV0 3.0-IV1 3.1-IV0 \
    3.2-IV0 3.3-IV0 3.3-IV1 3.3-IV2 3.3-IV3 3.4-IV0 3.5-IV0 3.5-IV1 3.5-IV2 3.6-IV0 3.6-IV1 3.6-IV2 3.7-IV0 \
    3.7-IV1 3.7-IV2 3.7-IV3 3.7-IV4 3.8-IV0 3.9-IV0 4.0-IV0 4.0-IV1";

/// A constraint on a value, beyond its type.
#[derive(Clone, Copy, Debug)]
pub(super) enum Validator {
    Any,
    AtLeast(i32),
    Between(i32, i32),
    /// Above 0, or -1.
    PositiveOrUnset,
    /// One of these strings. For a list, each item must be.
    OneOf(&'static [&'static str]),
    OneOfAnyCase(&'static [&'static str]),
    NotEmpty,
    GzipLevel,
    /// `*`, or a list of `PARTITION:BROKER`.
    Replicas,
    /// `earliest`, `latest`, or `by_duration:` and an ISO 8601 duration.
    OffsetReset,
    /// A version such as `2.8`, `2.8.1` or `2.8-IV1`.
    MetadataVersion,
}

/// A constraint on a list as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ListRule {
    Any,
    /// A repeated item is dropped, and an empty item is refused.
    Distinct,
    DistinctAndNotEmpty,
}

impl Validator {
    /// Validates the value of the config `name`.
    pub fn check(self, name: &str, value: &Value, list_rule: ListRule) -> Result<(), KafkaError> {
        match (self, value) {
            (_, Value::Integer(number)) => {
                self.check_number(*number as f64).map_err(|why| invalid_value(name, value, why))
            }
            (_, Value::Double(number)) => self.check_number(*number).map_err(|why| invalid_value(name, value, why)),
            (Self::Replicas, Value::List(items)) => check_replicas(name, items),
            (_, Value::List(items)) => self.check_list(name, items, list_rule),
            (_, Value::Text(word)) => self.check_string(name, word),
            (_, Value::Boolean(_)) => Ok(()),
        }
    }

    pub const fn rejects_negative_numbers(self) -> bool {
        matches!(self, Self::AtLeast(0..) | Self::Between(0.., _))
    }

    fn check_number(self, number: f64) -> Result<(), String> {
        match self {
            Self::AtLeast(min) | Self::Between(min, _) if number < min.into() => {
                Err(format!("Value must be at least {min}"))
            }
            Self::Between(_, max) if number > max.into() => Err(format!("Value must be no more than {max}")),
            Self::PositiveOrUnset if number != -1.0 && number < 1.0 => {
                Err("Value can be -1 or greater than 0".to_owned())
            }
            Self::GzipLevel if number != -1.0 && !(1.0..=9.0).contains(&number) => {
                Err("Value must be between 1 and 9 or equal to -1".to_owned())
            }
            _ => Ok(()),
        }
    }

    fn check_list(self, name: &str, items: &[String], list_rule: ListRule) -> Result<(), KafkaError> {
        if items.is_empty() && list_rule == ListRule::DistinctAndNotEmpty {
            let valid = match self {
                Self::OneOf(words) => format!("[{}]", words.join(", ")),
                _ => "any non-empty value".to_owned(),
            };
            return Err(invalid_config(format!(
                "Configuration '{name}' must not be empty. Valid values include: {valid}"
            )));
        }
        items.iter().try_for_each(|item| {
            if item.is_empty() && list_rule != ListRule::Any {
                return Err(invalid_config(format!("Configuration '{name}' values must not be empty.")));
            }
            self.check_string(name, item)
        })
    }

    fn check_string(self, name: &str, word: &str) -> Result<(), KafkaError> {
        let reason = match self {
            Self::OneOf(words) if !words.contains(&word) => format!("String must be one of: {}", words.join(", ")),
            Self::OneOfAnyCase(words) if !words.iter().any(|allowed| allowed.eq_ignore_ascii_case(word)) => {
                format!("String must be one of (case insensitive): {}", words.join(", "))
            }
            Self::NotEmpty if word.is_empty() => "String must be non-empty".to_owned(),
            Self::OffsetReset if OffsetResetStrategy::parse(word).is_none() => format!(
                "Invalid value `{word}` for configuration {name}. The value must be either 'earliest', 'latest' or of \
                 the format 'by_duration:<PnDTnHnMn.nS>'."
            ),
            Self::MetadataVersion if !is_metadata_version(word) => format!("Version {word} is not a valid version"),
            _ => return Ok(()),
        };
        Err(invalid_value(name, word, reason))
    }
}

impl ListRule {
    /// Drops the repeated items of a list, if the rule says so.
    pub fn normalise(self, mut value: Value) -> Value {
        if let (Self::Distinct | Self::DistinctAndNotEmpty, Value::List(items)) = (self, &mut value) {
            let mut seen = BTreeSet::new();
            items.retain(|item| seen.insert(item.clone()));
        }
        value
    }
}

pub(super) fn invalid_value(name: &str, value: impl Display, reason: impl Display) -> KafkaError {
    invalid_config(format!("Invalid value {value} for configuration {name}: {reason}"))
}

fn check_replicas(name: &str, items: &[String]) -> Result<(), KafkaError> {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let is_replica = |item: &str| item.split_once(':').is_some_and(|(left, right)| is_number(left) && is_number(right));
    if items.iter().all(|item| item.is_empty() || is_replica(item)) || items.concat() == "*" {
        return Ok(());
    }
    let reason = format!(
        "{name} must be the literal '*' or a list of replicas in the following format: \
         [partitionId]:[brokerId],[partitionId]:[brokerId],..."
    );
    Err(invalid_value(name, format!("[{}]", items.join(", ")), reason))
}

/// Kafka ignores whatever follows a version's second number, or its third if the first is 0. The version without its
/// `-IV` suffix is accepted too, except for 4.0, which Kafka 3.9 regards as unreleased.
fn is_metadata_version(word: &str) -> bool {
    let significant = if word.starts_with("0.") { 3 } else { 2 };
    let has_more = word.trim_end_matches('.').split('.').count() > significant;
    let key = if has_more { word.split('.').take(significant).collect::<Vec<_>>().join(".") } else { word.to_owned() };
    key != "4.0" && METADATA_VERSIONS.split(' ').any(|known| known == key || known.split('-').next() == Some(&key))
}
