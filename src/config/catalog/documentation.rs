//! The line of documentation that DescribeConfigs gives for a config. The text is indexed when it is first asked for.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use crate::config::ConfigResourceKind;
use crate::release::KafkaVersion;

/// The lines, by section and config name.
static LINES: LazyLock<BTreeMap<(&str, &str), &str>> = LazyLock::new(|| {
    let mut section = "";
    let mut lines = BTreeMap::new();
    for line in include_str!("documentation.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if line.starts_with('[') {
            section = line;
        } else {
            let (name, text) = line.split_once(' ').unwrap_or((line, ""));
            lines.insert((section, name), text);
        }
    }
    lines
});

impl ConfigResourceKind {
    /// Returns None where Kafka has no documentation: for a name that the release does not define, which includes one
    /// with a listener's prefix, and for the replication throttles.
    pub fn documentation(self, kafka_version: KafkaVersion, name: &str) -> Option<&'static str> {
        let definition = super::find(self.table(), name)?.under(kafka_version)?;
        let key = definition.inherits.map_or((self.section(), definition.name), |name| (Self::Broker.section(), name));
        LINES.get(&key).copied()
    }

    fn section(self) -> &'static str {
        match self {
            Self::AllBrokers | Self::Broker => "[broker]",
            Self::Topic => "[topic]",
            Self::Group => "[group]",
            Self::ClientMetrics => "[client-metrics]",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::ConfigResourceKind::{Broker, ClientMetrics, Group, Topic};
    use crate::config::catalog::{definitions, find};

    #[test]
    fn every_config_that_kafka_documents_has_a_line() {
        let undocumented_in_kafka = [
            "follower.replication.throttled.rate",
            "leader.replication.throttled.rate",
            "replica.alter.log.dirs.io.max.bytes.per.second",
            "unstable.api.versions.enable",
            "unstable.feature.versions.enable",
        ];
        for kafka_version in KafkaVersion::ALL {
            let missing = [Broker, Topic, Group, ClientMetrics].into_iter().flat_map(|kind| {
                let names = definitions(kind.table(), kafka_version).map(|definition| definition.name);
                names.filter(move |name| {
                    !name.starts_with("ottla.") && kind.documentation(kafka_version, name).is_none_or(str::is_empty)
                })
            });
            assert_eq!(Vec::from_iter(missing), undocumented_in_kafka, "{kafka_version}");
        }
    }

    #[test]
    fn every_line_belongs_to_a_config() {
        for (section, name) in LINES.keys() {
            let kind = [Broker, Topic, Group, ClientMetrics].into_iter().find(|kind| kind.section() == *section);
            assert!(find(kind.unwrap().table(), name).is_some_and(|row| row.inherits.is_none()), "{name}");
        }
    }
}
