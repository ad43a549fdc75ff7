//! What is known of one property, and the check of a value against it.

use std::fmt::Display;
use std::sync::LazyLock;

use regex::Regex;

use super::value::{Kind, Value};
use super::{Properties, invalid_config};
use crate::wire::KafkaError;

/// One row of the catalog.
#[derive(Debug)]
pub(super) struct Definition {
    pub name: &'static str,
    pub kind: Kind,
    pub default: Option<&'static str>,
    /// The broker property that gives a topic or group config its default.
    pub inherits: Option<&'static str>,
    pub rule: Rule,
    pub scope: Scope,
    /// DescribeConfigs lists it only where it is set.
    pub internal: bool,
}

/// Where a broker property may change while the cluster runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scope {
    ReadOnly,
    PerBroker,
    /// For all brokers at once, or for one.
    ClusterWide,
}

/// What a value must be, beyond its type.
#[derive(Clone, Copy, Debug)]
pub(super) enum Rule {
    Any,
    AtLeast(i32),
    Between(i32, i32),
    /// For a list, this holds of each item.
    OneOf(&'static [&'static str]),
    OneOfAnyCase(&'static [&'static str]),
    NotEmpty,
    GzipLevel,
    /// `*`, or a list of `PARTITION:BROKER`.
    Replicas,
    /// `earliest`, `latest`, or `by_duration:` and an ISO 8601 duration.
    OffsetReset,
}

/// Checks each of `properties` that `table` defines, in the table's order.
pub(super) fn check_values(table: &[Definition], properties: &Properties) -> Result<(), KafkaError> {
    table
        .iter()
        .try_for_each(|definition| properties.get(definition.name).map_or(Ok(()), |text| definition.check(text)))
}

impl Definition {
    pub fn check(&self, text: &str) -> Result<(), KafkaError> {
        let value = self.kind.parse(text).map_err(|reason| self.refusal(text, reason))?;
        match (self.rule, &value) {
            (_, Value::Integer(number)) => self.check_number(*number as f64).map_err(|why| self.refusal(&value, why)),
            (_, Value::Double(number)) => self.check_number(*number).map_err(|why| self.refusal(&value, why)),
            (Rule::Replicas, Value::List(items)) => self.check_replicas(items),
            (_, Value::List(items)) => items.iter().try_for_each(|item| self.check_word(item)),
            (_, Value::Text(word)) => self.check_word(word),
            (_, Value::Boolean(_)) => Ok(()),
        }
    }

    /// The value that `text` stands for, or else the default.
    pub fn value<'a>(&self, text: Option<&'a str>) -> Option<Value<'a>> {
        [text, self.default].into_iter().flatten().find_map(|text| self.kind.parse(text).ok())
    }

    fn check_number(&self, number: f64) -> Result<(), String> {
        match self.rule {
            Rule::AtLeast(least) | Rule::Between(least, _) if number < least.into() => {
                Err(format!("Value must be at least {least}"))
            }
            Rule::Between(_, most) if number > most.into() => Err(format!("Value must be no more than {most}")),
            Rule::GzipLevel if number != -1.0 && !(1.0..=9.0).contains(&number) => {
                Err("Value must be between 1 and 9 or equal to -1".to_owned())
            }
            _ => Ok(()),
        }
    }

    fn check_word(&self, word: &str) -> Result<(), KafkaError> {
        let reason = match self.rule {
            Rule::OneOf(words) if !words.contains(&word) => format!("String must be one of: {}", words.join(", ")),
            Rule::OneOfAnyCase(words) if !words.iter().any(|allowed| allowed.eq_ignore_ascii_case(word)) => {
                format!("String must be one of (case insensitive): {}", words.join(", "))
            }
            Rule::NotEmpty if word.is_empty() => "String must be non-empty".to_owned(),
            Rule::OffsetReset if !is_offset_reset(word) => format!(
                "Invalid value `{word}` for configuration {}. The value must be either 'earliest', 'latest' or of \
                 the format 'by_duration:<PnDTnHnMn.nS>'.",
                self.name
            ),
            _ => return Ok(()),
        };
        Err(self.refusal(word, reason))
    }

    fn check_replicas(&self, items: &[&str]) -> Result<(), KafkaError> {
        let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        let is_replica =
            |item: &str| item.split_once(':').is_some_and(|(left, right)| is_number(left) && is_number(right));
        if items.iter().all(|item| item.is_empty() || is_replica(item)) || items.concat() == "*" {
            return Ok(());
        }
        let reason = format!(
            "{} must be the literal '*' or a list of replicas in the following format: \
             [partitionId]:[brokerId],[partitionId]:[brokerId],...",
            self.name
        );
        Err(self.refusal(format!("[{}]", items.join(", ")), reason))
    }

    fn refusal(&self, value: impl Display, reason: impl Display) -> KafkaError {
        invalid_config(format!("Invalid value {value} for configuration {}: {reason}", self.name))
    }
}

fn is_offset_reset(word: &str) -> bool {
    static BY_DURATION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^by_duration:(?i-u)\+?P(\d+D)?(T(\d+H)?(\d+M)?(\d+([.,]\d{0,9})?S)?)?$").expect("a valid pattern")
    });
    matches!(word, "earliest" | "latest") || (BY_DURATION.is_match(word) && !word.ends_with(['P', 'p', 'T', 't']))
}

macro_rules! constructors {
    ($($function:ident: $kind:ident),*) => {$(
        pub(super) const fn $function(name: &'static str) -> Definition {
            let (rule, scope) = (Rule::Any, Scope::ReadOnly);
            Definition { name, kind: Kind::$kind, default: None, inherits: None, rule, scope, internal: false }
        }
    )*};
}

constructors! {
    boolean: Boolean, string: String, int: Int, short: Short, long: Long, double: Double, list: List, class: Class,
    password: Password
}

/// The words in which the catalog is written.
impl Definition {
    pub const fn default(self, default: &'static str) -> Self {
        Self { default: Some(default), ..self }
    }

    pub const fn inherits(self, broker_property: &'static str) -> Self {
        Self { inherits: Some(broker_property), ..self }
    }

    pub const fn rule(self, rule: Rule) -> Self {
        Self { rule, ..self }
    }

    pub const fn at_least(self, least: i32) -> Self {
        self.rule(Rule::AtLeast(least))
    }

    pub const fn between(self, least: i32, most: i32) -> Self {
        self.rule(Rule::Between(least, most))
    }

    pub const fn one_of(self, words: &'static [&'static str]) -> Self {
        self.rule(Rule::OneOf(words))
    }

    pub const fn per_broker(self) -> Self {
        Self { scope: Scope::PerBroker, ..self }
    }

    pub const fn cluster_wide(self) -> Self {
        Self { scope: Scope::ClusterWide, ..self }
    }

    pub const fn internal(self) -> Self {
        Self { internal: true, ..self }
    }
}
