//! Typed keys for the configs that Ottla reads.
//!
//! A row of the catalog gets a key by ending in `=> NAME: Type`. The compiler checks the type against the row, so
//! reading a config cannot fail. Under a release that lacks the config, the key reads a value that leaves that
//! release's behaviour unchanged. Each key has a slot, which is where its value is stored once it has been parsed.

use std::marker::PhantomData;
use std::time::Duration;

use super::definition::ConfigDefinition;
use super::value::{ConfigType, Value};
use super::{ConfigResourceKind, Properties, catalog};
use crate::release::KafkaVersion;

/// A broker property that reads as `T`. The keys are in [`broker_keys`](super::broker_keys).
pub(crate) type BrokerKey<T> = ConfigKey<ForBroker, T>;
/// A topic config that reads as `T`. The keys are in [`topic_keys`](super::topic_keys).
pub(crate) type TopicKey<T> = ConfigKey<ForTopic, T>;
/// A group config that reads as `T`. The keys are in [`group_keys`](super::group_keys).
pub(crate) type GroupKey<T> = ConfigKey<ForGroup, T>;

/// The parsed configs that are set on one topic.
pub(crate) type TopicOverrides = Overrides<ForTopic>;
/// The parsed configs that are set on one group.
pub(crate) type GroupOverrides = Overrides<ForGroup>;

#[derive(Clone)]
pub(crate) enum ForBroker {}
#[derive(Clone)]
pub(crate) enum ForTopic {}
#[derive(Clone)]
pub(crate) enum ForGroup {}

/// One config of the kind of resource `R`, which reads as `T`.
pub(crate) struct ConfigKey<R, T> {
    /// Kafka's name for the config.
    pub name: &'static str,
    pub(super) slot: u8,
    /// The slot of the broker property that gives a topic or group config its default.
    pub(super) inherited_slot: Option<u8>,
    types: PhantomData<fn() -> (R, T)>,
}

impl<R, T> Clone for ConfigKey<R, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R, T> Copy for ConfigKey<R, T> {}

impl<R, T: KeyType> ConfigKey<R, T> {
    /// Makes the key for a row of the catalog. It runs at compile time, so a failed assertion is a compile error.
    pub(super) const fn new(definition: ConfigDefinition, constant_name: &str, slot: u8) -> Self {
        assert!(is_constant_name_of(constant_name, definition.name), "a key is its config's name in upper case");
        assert!(T::CONFIG_TYPES & bit(definition.config_type) != 0, "the key's type does not fit the config's type");
        let always_has_value = definition.default.is_some()
            || definition.inherits.is_some()
            || catalog::falls_back_to_synonym(definition.name);
        assert!(always_has_value || T::IS_OPTIONAL, "the config has no default, so its key must be an Option");
        assert!(
            definition.is_never_negative() || !T::IS_UNSIGNED,
            "the config may be negative, so its key must be signed or an Option"
        );
        Self { name: definition.name, slot, inherited_slot: definition.inherited_slot, types: PhantomData }
    }

    /// Converts the config's parsed value to the key's type.
    pub(super) fn read(self, value: Option<&Value>) -> T::Output<'_> {
        let output = T::read(value);
        debug_assert!(output.is_some(), "{} has the invalid value {value:?}", self.name);
        output.unwrap_or_default()
    }
}

/// Whether `constant_name` is `name` in upper case, with underscores for dots.
const fn is_constant_name_of(constant_name: &str, name: &str) -> bool {
    let mut index = 0;
    while index < name.len() && index < constant_name.len() {
        let expected = match name.as_bytes()[index] {
            b'.' => b'_',
            byte => byte.to_ascii_uppercase(),
        };
        if constant_name.as_bytes()[index] != expected {
            return false;
        }
        index += 1;
    }
    name.len() == constant_name.len()
}

/// Defines a table of the catalog, and a module with a key for each row that ends in `=> NAME: Type`.
macro_rules! config_table {
    (
        static $table:ident;
        $(#[$doc:meta])* mod $keys:ident: $key_type:ident;
        $($row:expr $(=> $key:ident: $type:ty)?,)*
    ) => {
        pub(in crate::config) static $table: &[ConfigDefinition] = &[$($row $(.with_slot($keys::$key.slot))?),*];

        $(#[$doc])*
        pub(crate) mod $keys {
            use super::*;

            /// Numbers the keys in the order of the table.
            #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
            #[repr(u8)]
            enum Slot { $($($key,)?)* }

            $($(pub(crate) const $key: $key_type<$type> = $key_type::new($row, stringify!($key), Slot::$key as u8);)?)*
        }
    };
}
pub(super) use config_table;

/// The parsed values of the configs that are set on one topic or group. It allocates nothing if none is set.
#[derive(Clone)]
pub(crate) struct Overrides<R> {
    by_slot: Box<[(u8, Value)]>,
    resource: PhantomData<R>,
}

impl TopicOverrides {
    /// Parses the configs that all releases define alike, which include all that the controller reads.
    pub fn parse(properties: &Properties) -> Self {
        Self::collect(catalog::TOPIC, |row| row.parse(properties.get(row.name).filter(|_| !row.varies_by_release())?))
    }
}

impl GroupOverrides {
    pub fn parse(kafka_version: KafkaVersion, properties: &Properties) -> Self {
        let properties = ConfigResourceKind::Group.in_force(kafka_version, properties);
        Self::collect(catalog::GROUP, |row| row.key_value(kafka_version, Some(properties.get(row.name)?)))
    }
}

impl<R> Overrides<R> {
    /// Stores what `value_of` returns for each row of `table` that has a key.
    pub(super) fn collect(table: &[ConfigDefinition], value_of: impl Fn(&ConfigDefinition) -> Option<Value>) -> Self {
        let by_slot = table.iter().filter_map(|definition| Some((definition.slot?, value_of(definition)?))).collect();
        Self { by_slot, resource: PhantomData }
    }

    /// Returns the override, or None if the resource uses the default.
    pub fn get<T: KeyType>(&self, key: ConfigKey<R, T>) -> Option<T::Output<'_>> {
        self.value(key.slot).map(|value| key.read(Some(value)))
    }

    pub(super) fn value(&self, slot: u8) -> Option<&Value> {
        self.by_slot.iter().find_map(|(stored, value)| (*stored == slot).then_some(value))
    }
}

/// A Rust type that a key can have.
///
/// `Duration` is for a config in milliseconds. It and `usize` fit only a config whose validator rejects negative
/// numbers. For other configs, `Option<Duration>` and `Option<usize>` read a negative number, such as -1, as None.
pub(crate) trait KeyType {
    /// What reading the key returns. Text is borrowed from the config.
    type Output<'a>: Default;
    /// The config types that fit, each as its [`bit`].
    const CONFIG_TYPES: u16;
    const IS_UNSIGNED: bool = false;
    const IS_OPTIONAL: bool = false;

    /// Returns None if there is no value, or if it does not fit this type.
    fn read(value: Option<&Value>) -> Option<Self::Output<'_>>;
}

const fn bit(config_type: ConfigType) -> u16 {
    1 << config_type as u16
}

const INTEGERS: u16 = bit(ConfigType::Short) | bit(ConfigType::Int) | bit(ConfigType::Long);

impl<T: KeyType> KeyType for Option<T> {
    type Output<'a> = Option<T::Output<'a>>;
    const CONFIG_TYPES: u16 = T::CONFIG_TYPES;
    const IS_OPTIONAL: bool = true;

    fn read(value: Option<&Value>) -> Option<Self::Output<'_>> {
        Some(T::read(value))
    }
}

impl KeyType for bool {
    type Output<'a> = bool;
    const CONFIG_TYPES: u16 = bit(ConfigType::Boolean);

    fn read(value: Option<&Value>) -> Option<bool> {
        if let Value::Boolean(flag) = value? { Some(*flag) } else { None }
    }
}

impl KeyType for i64 {
    type Output<'a> = i64;
    const CONFIG_TYPES: u16 = INTEGERS;

    fn read(value: Option<&Value>) -> Option<i64> {
        if let Value::Integer(number) = value? { Some(*number) } else { None }
    }
}

impl KeyType for i32 {
    type Output<'a> = i32;
    const CONFIG_TYPES: u16 = bit(ConfigType::Short) | bit(ConfigType::Int);

    fn read(value: Option<&Value>) -> Option<i32> {
        i64::read(value)?.try_into().ok()
    }
}

impl KeyType for usize {
    type Output<'a> = usize;
    const CONFIG_TYPES: u16 = INTEGERS;
    const IS_UNSIGNED: bool = true;

    fn read(value: Option<&Value>) -> Option<usize> {
        let number = u64::try_from(i64::read(value)?).ok()?;
        Some(number.try_into().unwrap_or(usize::MAX))
    }
}

impl KeyType for Duration {
    type Output<'a> = Duration;
    const CONFIG_TYPES: u16 = INTEGERS;
    const IS_UNSIGNED: bool = true;

    fn read(value: Option<&Value>) -> Option<Duration> {
        i64::read(value)?.try_into().ok().map(Duration::from_millis)
    }
}

impl KeyType for f64 {
    type Output<'a> = f64;
    const CONFIG_TYPES: u16 = bit(ConfigType::Double);

    fn read(value: Option<&Value>) -> Option<f64> {
        if let Value::Double(number) = value? { Some(*number) } else { None }
    }
}

impl KeyType for String {
    type Output<'a> = &'a str;
    const CONFIG_TYPES: u16 = bit(ConfigType::String) | bit(ConfigType::Class) | bit(ConfigType::Password);

    fn read(value: Option<&Value>) -> Option<&str> {
        if let Value::Text(text) = value? { Some(text) } else { None }
    }
}

impl KeyType for Vec<String> {
    type Output<'a> = &'a [String];
    const CONFIG_TYPES: u16 = bit(ConfigType::List);

    fn read(value: Option<&Value>) -> Option<&[String]> {
        if let Value::List(items) = value? { Some(items) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{BrokerConfig, broker_keys, properties, topic_keys};

    #[test]
    fn a_negative_or_unset_number_reads_as_none() {
        let config = BrokerConfig::from_static(&properties([("connections.max.idle.ms", "-1")]));

        assert_eq!(config.get(broker_keys::CONNECTIONS_MAX_IDLE_MS), None);
        assert_eq!(config.get(broker_keys::QUEUED_MAX_REQUEST_BYTES), None);
        assert_eq!(config.get(broker_keys::NODE_ID), None);
        assert_eq!(config.get(broker_keys::REQUEST_TIMEOUT_MS), Some(Duration::from_secs(30)));
    }

    #[test]
    fn overrides_hold_only_what_is_set() {
        let overrides = TopicOverrides::parse(&properties([("min.insync.replicas", " +2 ")]));

        assert_eq!(overrides.get(topic_keys::MIN_INSYNC_REPLICAS), Some(2));
        assert_eq!(overrides.get(topic_keys::UNCLEAN_LEADER_ELECTION_ENABLE), None);
        assert!(TopicOverrides::parse(&Properties::new()).by_slot.is_empty());
    }
}
