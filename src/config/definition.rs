//! The definition of one config in every release. Kafka's counterpart is `ConfigDef.ConfigKey`.

use super::invalid_config;
use super::key::BrokerKey;
use super::validator::{ListRule, Validator, invalid_value};
use super::value::{ConfigType, Value};
use crate::release::KafkaVersion;
use crate::wire::KafkaError;

/// One row of the catalog. It is Kafka 4.1's definition, if that release has the config, and [`Self::under`] gives
/// that of any release.
#[derive(Clone, Copy, Debug)]
pub(super) struct ConfigDefinition {
    pub name: &'static str,
    pub config_type: ConfigType,
    pub default: Option<&'static str>,
    /// The broker property that gives a topic or group config its default.
    pub inherits: Option<&'static str>,
    /// Where the parsed value is stored, if the row has a [key](super::key).
    pub slot: Option<u8>,
    /// The slot of the broker property that `inherits` names.
    pub inherited_slot: Option<u8>,
    pub validator: Validator,
    pub update_mode: UpdateMode,
    /// Whether DescribeConfigs leaves the config out unless it is set.
    pub internal: bool,
    list_rule: ListRule,
    first_release: KafkaVersion,
    last_release: KafkaVersion,
    /// What the key reads under a release that lacks the config, where the default would change its behaviour.
    value_when_absent: Option<&'static str>,
    /// What the key reads in place of a negative number, which tells Kafka to choose for itself.
    value_when_negative: Option<&'static str>,
    in_3_9: &'static [Difference],
    in_4_4: &'static [Difference],
}

/// Whether a broker property can be changed dynamically. Kafka's documentation calls this the update mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum UpdateMode {
    ReadOnly,
    PerBroker,
    /// It can be set as the default of all brokers, or for one broker.
    ClusterWide,
    /// Like `ClusterWide`, but DescribeConfigs calls it read-only.
    Quota,
}

/// One way in which a release defines a config otherwise than its row does.
#[derive(Clone, Copy, Debug)]
pub(super) enum Difference {
    Type(ConfigType),
    Default(&'static str),
    /// A group config that takes its default from the broker.
    NoDefault,
    Valid(Validator),
    Items(ListRule),
    Mode(UpdateMode),
    Internal,
}

impl ConfigDefinition {
    /// Returns the config as a release defines it, or None if the release lacks it.
    pub fn under(&self, kafka_version: KafkaVersion) -> Option<Self> {
        let is_defined = (self.first_release as u8..=self.last_release as u8).contains(&(kafka_version as u8));
        is_defined.then(|| self.differences(kafka_version).iter().fold(*self, Self::with_difference))
    }

    /// Whether a value that one release has stored might be unknown to another, or refused by it.
    pub fn varies_by_release(&self) -> bool {
        KafkaVersion::ALL.into_iter().any(|it| !self.differences(it).is_empty() || self.under(it).is_none())
    }

    /// Returns what the config's key reads under a release, given the `text` that is set. A release that lacks the
    /// config ignores the text.
    pub fn key_value(&self, kafka_version: KafkaVersion, text: Option<&str>) -> Option<Value> {
        let Some(definition) = self.under(kafka_version) else { return self.value(self.value_when_absent) };
        match definition.value(text)? {
            // A key has one type, though a release may have turned its string into a list.
            list @ Value::List(_) if self.config_type == ConfigType::String => Some(Value::Text(list.to_string())),
            Value::Integer(..0) if self.value_when_negative.is_some() => self.value(self.value_when_negative),
            value => Some(value),
        }
    }

    pub fn check(&self, text: &str) -> Result<(), KafkaError> {
        let value = self.config_type.parse(text).map_err(|reason| invalid_value(self.name, text, reason))?;
        self.validator.check(self.name, &value, self.list_rule)
    }

    /// Like [`Self::check`], for a dynamic broker property. A repeated item that would be dropped is refused instead.
    pub fn check_dynamic(&self, text: &str) -> Result<(), KafkaError> {
        if self.config_type == ConfigType::List && self.config_type.parse(text).ok() != self.parse(text) {
            return Err(invalid_config(format!("Configuration '{}' values must not be duplicated.", self.name)));
        }
        self.check(text)
    }

    /// Parses `text`, or else the default. Returns None if there is neither.
    pub fn value(&self, text: Option<&str>) -> Option<Value> {
        [text, self.default].into_iter().flatten().find_map(|text| self.parse(text))
    }

    /// Parses `text` as this config's type, without running the validator.
    pub fn parse(&self, text: &str) -> Option<Value> {
        self.config_type.parse(text).ok().map(|value| self.list_rule.normalise(value))
    }

    /// Whether the key reads a number of 0 or more under every release.
    pub const fn is_never_negative(&self) -> bool {
        const fn allows_them(differences: &[Difference]) -> bool {
            match differences {
                [] => false,
                [Difference::Valid(validator), ..] => !validator.rejects_negative_numbers(),
                [_, rest @ ..] => allows_them(rest),
            }
        }
        self.value_when_negative.is_some()
            || (self.validator.rejects_negative_numbers() && !allows_them(self.in_3_9) && !allows_them(self.in_4_4))
    }

    fn differences(&self, kafka_version: KafkaVersion) -> &'static [Difference] {
        match kafka_version {
            KafkaVersion::V3_9 => self.in_3_9,
            KafkaVersion::V4_1 => &[],
            KafkaVersion::V4_4 => self.in_4_4,
        }
    }

    fn with_difference(self, difference: &Difference) -> Self {
        match *difference {
            Difference::Type(config_type) => Self { config_type, ..self },
            Difference::Default(default) => self.default(default),
            Difference::NoDefault => Self { default: None, ..self },
            Difference::Valid(validator) => self.validator(validator),
            Difference::Items(rule) => self.items(rule),
            Difference::Mode(update_mode) => Self { update_mode, ..self },
            Difference::Internal => self.internal(),
        }
    }
}

macro_rules! constructors {
    ($($function:ident: $kind:ident),*) => {$(
        pub(super) const fn $function(name: &'static str) -> ConfigDefinition {
            ConfigDefinition {
                name,
                config_type: ConfigType::$kind,
                default: None,
                inherits: None,
                slot: None,
                inherited_slot: None,
                validator: Validator::Any,
                update_mode: UpdateMode::ReadOnly,
                internal: false,
                list_rule: ListRule::Any,
                first_release: KafkaVersion::ALL[0],
                last_release: KafkaVersion::ALL[KafkaVersion::ALL.len() - 1],
                value_when_absent: None,
                value_when_negative: None,
                in_3_9: &[],
                in_4_4: &[],
            }
        }
    )*};
}

constructors! {
    boolean: Boolean, string: String, int: Int, short: Short, long: Long, double: Double, list: List, class: Class,
    password: Password
}

/// The builder methods with which the catalog's rows are written.
impl ConfigDefinition {
    pub const fn default(self, default: &'static str) -> Self {
        Self { default: Some(default), ..self }
    }

    pub const fn inherits<T>(self, broker_key: BrokerKey<T>) -> Self {
        Self { inherits: Some(broker_key.name), inherited_slot: Some(broker_key.slot), ..self }
    }

    pub const fn with_slot(self, slot: u8) -> Self {
        Self { slot: Some(slot), ..self }
    }

    pub const fn validator(self, validator: Validator) -> Self {
        Self { validator, ..self }
    }

    pub const fn at_least(self, min: i32) -> Self {
        self.validator(Validator::AtLeast(min))
    }

    pub const fn between(self, min: i32, max: i32) -> Self {
        self.validator(Validator::Between(min, max))
    }

    pub const fn one_of(self, words: &'static [&'static str]) -> Self {
        self.validator(Validator::OneOf(words))
    }

    pub const fn items(self, list_rule: ListRule) -> Self {
        Self { list_rule, ..self }
    }

    pub const fn per_broker(self) -> Self {
        Self { update_mode: UpdateMode::PerBroker, ..self }
    }

    pub const fn cluster_wide(self) -> Self {
        Self { update_mode: UpdateMode::ClusterWide, ..self }
    }

    pub const fn quota(self) -> Self {
        Self { update_mode: UpdateMode::Quota, ..self }
    }

    pub const fn internal(self) -> Self {
        Self { internal: true, ..self }
    }

    pub const fn since(self, first_release: KafkaVersion) -> Self {
        Self { first_release, ..self }
    }

    pub const fn until(self, last_release: KafkaVersion) -> Self {
        Self { last_release, ..self }
    }

    pub const fn when_absent(self, value: &'static str) -> Self {
        Self { value_when_absent: Some(value), ..self }
    }

    pub const fn when_negative(self, value: &'static str) -> Self {
        Self { value_when_negative: Some(value), ..self }
    }

    pub const fn in_3_9(self, in_3_9: &'static [Difference]) -> Self {
        Self { in_3_9, ..self }
    }

    pub const fn in_4_4(self, in_4_4: &'static [Difference]) -> Self {
        Self { in_4_4, ..self }
    }
}
