//! The properties that the user gave, as Kafka would read them.

use std::collections::BTreeMap;

use super::{Verdict, Violation};
use crate::config::definition::ConfigDefinition;
use crate::config::from_env::BITNAMI_PREFIX;
use crate::config::value::Value;
use crate::config::{PropertySetting, catalog};
use crate::java;
use crate::release::KafkaVersion;

/// The user's properties over Kafka's defaults, without the defaults in which Ottla differs. Each value has passed its
/// own validator already.
pub(super) struct GivenProperties<'a> {
    settings: BTreeMap<&'a str, &'a PropertySetting>,
    pub version: KafkaVersion,
}

impl<'a> GivenProperties<'a> {
    pub fn new(settings: BTreeMap<&'a str, &'a PropertySetting>, version: KafkaVersion) -> Self {
        Self { settings, version }
    }

    pub fn is_empty(&self) -> bool {
        self.settings.is_empty()
    }

    pub fn is_set(&self, name: &str) -> bool {
        self.settings.contains_key(name)
    }

    /// Whether a property is set by a variable that only Bitnami's image reads.
    pub fn is_set_for_bitnami(&self, name: &str) -> bool {
        self.settings.get(name).is_some_and(|setting| setting.origin.starts_with(BITNAMI_PREFIX))
    }

    /// Returns the text that the user gave, trimmed.
    pub fn text(&self, name: &str) -> Option<&'a str> {
        self.settings.get(name).map(|setting| java::trim(&setting.value))
    }

    /// Returns the user's value, or else Kafka's default. None if there is neither, or the release lacks the property.
    pub fn value(&self, name: &str) -> Option<Value> {
        self.definition(name)?.value(self.text(name))
    }

    pub fn number(&self, name: &str) -> Option<i64> {
        if let Value::Integer(number) = self.value(name)? { Some(number) } else { None }
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.value(name) == Some(Value::Boolean(true))
    }

    /// Returns the items of a list that the user gave, if the release has that property.
    pub fn list(&self, name: &str) -> Option<Vec<String>> {
        if let Value::List(items) = self.definition(name)?.parse(self.text(name)?)? { Some(items) } else { None }
    }

    pub fn definition(&self, name: &str) -> Option<ConfigDefinition> {
        catalog::broker(name)?.under(self.version)
    }

    pub fn topic_definition(&self, name: &str) -> Option<ConfigDefinition> {
        catalog::find(catalog::TOPIC, name)?.under(self.version)
    }

    /// Names a property in a message, with its value and where that came from. It must not be a password.
    pub fn describe(&self, name: &str) -> String {
        match (self.settings.get(name), self.value(name)) {
            (Some(PropertySetting { value, origin, .. }), _) => format!("{name}={} ({origin})", java::trim(value)),
            (None, Some(default)) => format!("{name}={default} (Kafka's default)"),
            (None, None) => name.to_owned(),
        }
    }

    /// Fails unless a rule about one property `holds`. `problem` continues a sentence that starts with the property.
    pub fn require(&self, holds: bool, name: &str, problem: &str, remedy: &str) -> Verdict {
        if holds { Ok(()) } else { Err(self.violation(name, problem, remedy)) }
    }

    pub fn violation(&self, name: &str, problem: &str, remedy: &str) -> Violation {
        Violation::new(format!("{} {problem}", self.describe(name)), remedy)
    }
}

/// Splits `KEY:VALUE,...` as Kafka's `Csv.parseCsvMap` does. The error is an entry that has no colon.
pub(super) fn parse_map(text: &str) -> Result<BTreeMap<&str, &str>, &str> {
    let entries = text.trim_end_matches(|next: char| next == ',' || next.is_ascii_whitespace()).split_terminator(',');
    let pairs = entries.map(|entry| entry.rsplit_once(':').ok_or(entry.trim()));
    pairs.map(|pair| pair.map(|(key, value)| (key.trim(), value.trim()))).collect()
}

/// Whether Kafka's `Utils.validHostPattern` accepts a host.
pub(super) fn is_valid_host(host: &str) -> bool {
    host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-%._:".contains(&byte))
}
