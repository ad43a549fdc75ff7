//! Merges the broker properties of all sources. It validates each value, and warns about unknown names.

use std::collections::BTreeMap;

use super::definition::ConfigDefinition;
use super::{
    ConfigError, Properties, PropertySetting, StartupOptions, authorizer, broker, catalog, listeners, security,
};
use crate::release::KafkaVersion;

/// Prefixes of properties from older Kafka versions or other distributions. They are ignored without a warning.
const OTHER_KAFKA_PREFIXES: [&str; 12] = [
    "advertised.host.name",
    "advertised.port",
    "broker.id.generation.enable",
    "config.providers",
    "confluent.",
    "controlled.shutdown.",
    "host.name",
    "inter.broker.protocol.version",
    "leader.imbalance.per.broker.percentage",
    "offsets.commit.required.acks",
    "reserved.broker.max.id",
    "zookeeper.",
];

/// Merges the properties of `sources`, weakest first.
pub(super) fn properties(kafka_version: KafkaVersion, sources: &[StartupOptions]) -> Result<Properties, ConfigError> {
    let mut properties = Properties::new();
    for PropertySetting { name, value, origin } in strongest_settings(sources).into_values() {
        match broker::definition(name) {
            Some(row) => match row.under(kafka_version) {
                Some(it) => check_value(&it, value).map_err(|error| error.with_context(origin))?,
                None if is_silently_ignored(name) => {}
                None => warn_of_other_release(kafka_version, row, origin),
            },
            None if is_security_plugin_property(name) => {}
            None => warn_of_unknown(name, origin),
        }
        match name.as_str() {
            "listeners" => {
                drop(listeners::endpoints(value).map_err(|error| error.with_context(name).with_context(origin))?)
            }
            "advertised.listeners" => {
                let check = || {
                    listeners::endpoints(value)?
                        .into_iter()
                        .try_for_each(|it| listeners::check_advertisable(it.1).map(drop))
                };
                check().map_err(|error| error.with_context(name).with_context(origin))?;
            }
            "log.dirs" | "log.dir" | "metadata.log.dir" => {
                tracing::warn!("{origin}: {name} is ignored, since it may hold Kafka's own data; use --data-dir");
                continue;
            }
            "create.topic.policy.class.name" | "alter.config.policy.class.name" => {
                tracing::warn!("{origin}: {name} has no effect, since Ottla cannot load Java classes");
            }
            _ => {}
        }
        properties.insert(name.clone(), value.clone());
    }
    Ok(properties)
}

/// Returns the setting that decides each property.
pub(super) fn strongest_settings(sources: &[StartupOptions]) -> BTreeMap<&str, &PropertySetting> {
    let mut merged = BTreeMap::<&str, &PropertySetting>::new();
    for source in sources {
        // A stronger source's `log.retention.hours` must beat a weaker one's `log.retention.ms`.
        merged.retain(|name, _| !synonyms_of(name).any(|synonym| source.sets_property(synonym)));
        merged.extend(source.set.iter().map(|assignment| (assignment.name.as_str(), assignment)));
    }
    merged
}

fn synonyms_of(name: &str) -> impl Iterator<Item = &'static str> {
    let node_id = ["node.id", "broker.id"];
    let durations = catalog::duration_synonyms(name).iter().map(|synonym| synonym.0);
    durations.chain(node_id.contains(&name).then_some(node_id).into_iter().flatten())
}

/// Whether this is a security property that Ottla reads but the catalog lacks, because Kafka leaves it to the JVM or to
/// a plug-in.
pub(super) fn is_security_plugin_property(name: &str) -> bool {
    name == security::JAAS_FILE || authorizer::PROPERTIES.contains(&name)
}

/// Checks a value as Kafka does, and adds the remedy where Kafka's message does not show it.
fn check_value(definition: &ConfigDefinition, value: &str) -> Result<(), ConfigError> {
    definition.check(value).map_err(|error| match value.trim_end().strip_suffix(',') {
        Some(list) if definition.check(list).is_ok() => ConfigError::new(format!("{error} Remove the last comma.")),
        _ => ConfigError::from(error),
    })
}

/// Whether an older Kafka or another distribution defines the property.
pub(super) fn is_from_other_kafka(name: &str) -> bool {
    OTHER_KAFKA_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// Whether the property comes from another Kafka, and would have no effect under any `--kafka-version`.
pub(super) fn is_silently_ignored(name: &str) -> bool {
    is_from_other_kafka(name) && catalog::broker(name).is_none_or(ConfigDefinition::varies_by_release)
}

fn warn_of_other_release(kafka_version: KafkaVersion, row: &ConfigDefinition, origin: &str) {
    let releases = KafkaVersion::ALL.into_iter().filter(|it| row.under(*it).is_some()).map(KafkaVersion::name);
    tracing::warn!(
        "{origin}: Kafka {kafka_version} has no property {}, so it is ignored; --kafka-version {} has it",
        row.name,
        Vec::from_iter(releases).join(" or ")
    );
}

fn warn_of_unknown(name: &str, origin: &str) {
    if is_from_other_kafka(name) {
        return;
    }
    let hint = most_similar_property(name).map(|nearest| format!("; did you mean {nearest}?")).unwrap_or_default();
    if hint.is_empty() && may_be_secret(name) {
        tracing::warn!("{origin} is not a Kafka broker property, and is ignored; does the line before lack its \\?");
    } else {
        tracing::warn!("{origin}: {name:?} is not a Kafka broker property, and is ignored{hint}");
    }
}

/// Whether an unknown name might be part of a secret. In a properties file, a line of a PEM key or a quoted password is
/// parsed as a name if the previous line lacks its backslash.
fn may_be_secret(name: &str) -> bool {
    let is_base64 = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(&byte));
    name.contains(['"', '\'']) || (is_base64 && name.bytes().any(|byte| byte.is_ascii_uppercase()))
}

fn most_similar_property(name: &str) -> Option<&'static str> {
    /// Below this similarity, a suggestion misleads more often than it helps.
    const MIN_SIMILARITY: f64 = 0.6;
    let name = name.to_ascii_lowercase().replace(['_', '-'], ".");
    let name = name.strip_prefix("kafka.").unwrap_or(&name);
    catalog::find(catalog::TOPIC, name).and_then(|topic_config| topic_config.inherits).or_else(|| {
        let similarity =
            catalog::BROKER.iter().map(|known| (strsim::normalized_damerau_levenshtein(name, known.name), known.name));
        similarity.filter(|pair| pair.0 >= MIN_SIMILARITY).max_by(|a, b| a.0.total_cmp(&b.0)).map(|pair| pair.1)
    })
}
