//! The properties that `--strict` and `--chaos` set. Code asks a [`BrokerConfig`] for them, and not for the options.

use super::{BrokerConfig, Properties, StartupOptions, broker_keys};
use crate::host::Random;

/// Far longer than a client needs for its next request, and far shorter than its time-outs.
const PROPAGATION_DELAY_MS: u32 = 250;
/// Keeps a random seed short enough to type.
const RANDOM_SEEDS: std::ops::Range<usize> = 0..1_000_000;

/// DescribeConfigs leaves these out, since they may be set unasked and no Kafka has them.
pub(super) const PROPERTIES: [&str; 3] = [
    broker_keys::OTTLA_STRICT.name,
    broker_keys::OTTLA_PROPAGATION_DELAY_MS.name,
    broker_keys::OTTLA_PLACEMENT_SEED.name,
];

/// Adds the properties that the options imply. A delay or a seed that was set explicitly stays.
pub(super) fn add_properties(sources: &[StartupOptions], properties: &mut Properties) {
    let chaos_seed = sources.iter().rev().find_map(|source| source.chaos);
    if sources.iter().any(|source| source.strict) {
        properties.insert(broker_keys::OTTLA_STRICT.name.to_owned(), true.to_string());
    }
    let is_strict = is_set_in(properties);
    let mut preset = |name: &str, value: String| _ = properties.entry(name.to_owned()).or_insert(value);
    if is_strict || chaos_seed.is_some() {
        preset(broker_keys::OTTLA_PROPAGATION_DELAY_MS.name, PROPAGATION_DELAY_MS.to_string());
    }
    if is_strict {
        // The seed of `--chaos` alone must repeat a run.
        let seed = chaos_seed.unwrap_or_else(|| Random::from_entropy().in_range(RANDOM_SEEDS) as u64);
        preset(broker_keys::OTTLA_PLACEMENT_SEED.name, (seed as i64).to_string());
    }
}

/// Like [`BrokerConfig::is_strict`], for static properties that are not resolved yet.
pub(super) fn is_set_in(properties: &Properties) -> bool {
    properties.get(broker_keys::OTTLA_STRICT.name).is_some_and(|text| text.trim().eq_ignore_ascii_case("true"))
}

impl BrokerConfig {
    /// Whether the cluster keeps the waits of Kafka that Ottla otherwise skips.
    pub fn is_strict(&self) -> bool {
        self.get(broker_keys::OTTLA_STRICT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::properties;

    fn implied<const N: usize>(strict: bool, chaos: Option<u64>, set: [(&str, &str); N]) -> Properties {
        let mut all = properties(set);
        add_properties(&[StartupOptions { strict, chaos, ..Default::default() }], &mut all);
        all
    }

    #[test]
    fn only_strict_and_chaos_imply_a_window_and_explicit_settings_win() {
        let (delay, seed) = ("ottla.propagation.delay.ms", "ottla.placement.seed");
        let strict = ("ottla.strict", "true");

        assert_eq!(implied(false, None, []), properties([]));
        assert_eq!(implied(false, Some(7), []), properties([(delay, "250")]));
        assert_eq!(implied(true, Some(7), []), properties([strict, (delay, "250"), (seed, "7")]));
        assert_eq!(implied(true, None, [(delay, "0"), (seed, "1")]), properties([strict, (delay, "0"), (seed, "1")]));
    }
}
