//! The broker properties of all sources as one set. Each value is checked, and a name that means nothing is warned of.

use std::collections::BTreeMap;

use super::{Assignment, ConfigError, Options, Properties, authorizer, broker, catalog, listeners, security};

/// The starts of names that older Kafkas or other distributions define, and that mean nothing here.
const FOREIGN_PREFIXES: [&str; 14] = [
    "advertised.host.name",
    "advertised.port",
    "broker.id.generation.enable",
    "config.providers",
    "confluent.",
    "controlled.shutdown.",
    "host.name",
    "inter.broker.protocol.version",
    "leader.imbalance.per.broker.percentage",
    "log.message.format.version",
    "log.message.timestamp.difference.max.ms",
    "offsets.commit.required.acks",
    "reserved.broker.max.id",
    "zookeeper.",
];

/// The properties that `sources`, weakest first, leave in force.
pub(super) fn properties(sources: &[Options]) -> Result<Properties, ConfigError> {
    let mut merged = BTreeMap::<&str, &Assignment>::new();
    for source in sources {
        // A stronger source's `log.retention.hours` must beat a weaker one's `log.retention.ms`.
        merged.retain(|name, _| !same_setting(name).any(|spelling| source.sets(spelling)));
        merged.extend(source.set.iter().map(|assignment| (assignment.name.as_str(), assignment)));
    }
    let mut properties = Properties::new();
    for Assignment { name, value, origin } in merged.into_values() {
        match broker::definition(name) {
            Some(definition) => definition.check(value).map_err(|error| ConfigError::from(error).within(origin))?,
            None if is_for_security(name) => {}
            None => warn_of_unknown(name, origin),
        }
        match name.as_str() {
            "listeners" => drop(listeners::endpoints(value).map_err(|error| error.within(name).within(origin))?),
            "advertised.listeners" => {
                let check =
                    || listeners::endpoints(value)?.into_iter().try_for_each(|it| listeners::dialable(it.1).map(drop));
                check().map_err(|error| error.within(name).within(origin))?;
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

fn same_setting(name: &str) -> impl Iterator<Item = &'static str> {
    let node_id = ["node.id", "broker.id"];
    let durations = catalog::duration_synonyms(name).iter().map(|synonym| synonym.0);
    durations.chain(node_id.contains(&name).then_some(node_id).into_iter().flatten())
}

/// Whether Ottla reads a property that Kafka leaves to the JVM or to a plug-in, and so has in no catalog.
pub(super) fn is_for_security(name: &str) -> bool {
    name == security::JAAS_FILE || authorizer::PROPERTIES.contains(&name)
}

/// Whether an older Kafka or another distribution defines the property.
pub(super) fn is_foreign(name: &str) -> bool {
    FOREIGN_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

fn warn_of_unknown(name: &str, origin: &str) {
    if is_foreign(name) {
        return;
    }
    let hint = nearest_name(name).map(|nearest| format!("; did you mean {nearest}?")).unwrap_or_default();
    if hint.is_empty() && may_be_secret(name) {
        tracing::warn!("{origin} is not a Kafka broker property, and is ignored; does the line before lack its \\?");
    } else {
        tracing::warn!("{origin}: {name:?} is not a Kafka broker property, and is ignored{hint}");
    }
}

/// A line of a PEM key, or a quoted password, is read as a name where the line before it lacks its backslash.
fn may_be_secret(name: &str) -> bool {
    let is_base64 = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(&byte));
    name.contains(['"', '\'']) || (is_base64 && name.bytes().any(|byte| byte.is_ascii_uppercase()))
}

fn nearest_name(name: &str) -> Option<&'static str> {
    /// Below this, a suggestion misleads more often than it helps.
    const LEAST_LIKENESS: f64 = 0.6;
    let name = name.to_ascii_lowercase().replace(['_', '-'], ".");
    let name = name.strip_prefix("kafka.").unwrap_or(&name);
    catalog::find(catalog::TOPIC, name).and_then(|topic_config| topic_config.inherits).or_else(|| {
        let likeness =
            catalog::BROKER.iter().map(|known| (strsim::normalized_damerau_levenshtein(name, known.name), known.name));
        likeness.filter(|pair| pair.0 >= LEAST_LIKENESS).max_by(|a, b| a.0.total_cmp(&b.0)).map(|pair| pair.1)
    })
}
