//! Kafka's checks across broker properties: those of `KafkaConfig`, and those that stop a broker later in its start.
//!
//! The rules read what the user gave, over Kafka's defaults. What Ottla fills in, such as the roles, the voters and a
//! controller listener, breaks no rule. Properties are read by name, and a rule about a property that the release lacks
//! does not apply. `compat/suites/settings` compares all of this with Kafka.

mod connections;
mod given;
mod listeners;
mod node;
mod order;
mod reconfiguration;
mod services;
#[cfg(test)]
mod tests;
mod violation;

use self::given::GivenProperties;
pub(super) use self::reconfiguration::check_reconfiguration;
pub(crate) use self::violation::Violation;
use super::{BrokerConfig, ClusterSettings, ConfigError, StartupOptions, merge};

/// The result of one rule.
type Verdict = Result<(), Violation>;

/// What Kafka would not accept in a cluster's settings, and Ottla can run all the same.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tolerated {
    always: Vec<Violation>,
    /// Each applies only to a cluster with fewer brokers than its number.
    with_fewer_brokers: Vec<(usize, Violation)>,
}

/// Applies every rule to `sources`, of which `settings` and `config` are the result. Fails on the first violation that
/// Ottla does not tolerate, and under `--strict` on any.
pub(super) fn check(
    sources: &[StartupOptions],
    settings: &ClusterSettings,
    config: &BrokerConfig,
) -> Result<Tolerated, ConfigError> {
    let given = GivenProperties::new(merge::strongest_settings(sources), settings.kafka_version);
    if given.is_empty() {
        return Ok(Tolerated::default());
    }
    let mut violations = order::check(&given, config);
    violations.extend(services::check(&given));
    violations.extend(connections::check(&given));
    violations.extend(node::check(&given, settings));
    settings.refuse_any(violations.iter())?;
    Ok(Tolerated { always: violations, with_fewer_brokers: services::replication_factors(&given) })
}

impl ClusterSettings {
    /// Logs a warning for each setting that Kafka would not accept, or fails under `--strict`. It is called once the
    /// number of brokers and the violations of `security` are known, so that no warning precedes a refusal.
    pub fn report_violations(&self, brokers: usize, security: &[Violation]) -> Result<(), ConfigError> {
        let Tolerated { always, with_fewer_brokers } = &self.tolerated;
        let counted = with_fewer_brokers.iter().filter(|(needed, _)| brokers < *needed).map(|(_, violation)| violation);
        let violations = always.iter().chain(counted).chain(security);
        self.refuse_any(violations.clone())?;
        violations.for_each(|violation| tracing::warn!("{}", violation.message(self.kafka_version)));
        Ok(())
    }

    fn refuse_any<'a>(&self, violations: impl Iterator<Item = &'a Violation>) -> Result<(), ConfigError> {
        let Some(worst) = violations.min_by_key(|violation| violation.is_tolerated) else { return Ok(()) };
        let message = worst.message(self.kafka_version);
        match (worst.is_tolerated, self.strict) {
            (false, _) => Err(ConfigError::new(message)),
            (true, true) => Err(ConfigError::new(format!("{message}, or leave out --strict"))),
            (true, false) => Ok(()),
        }
    }
}

fn violations(verdicts: impl IntoIterator<Item = Verdict>) -> Vec<Violation> {
    verdicts.into_iter().filter_map(Result::err).collect()
}
