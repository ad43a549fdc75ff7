//! The versioned features of Kafka 4.1 (KIP-584), and their levels in this cluster.

use super::Image;

pub(crate) struct Feature {
    pub name: &'static str,
    pub min: i16,
    pub max: i16,
    /// The level of a newly formatted Kafka.
    initial: i16,
}

pub(crate) const FEATURES: &[Feature] = &[
    Feature { name: "eligible.leader.replicas.version", min: 0, max: 1, initial: 1 },
    Feature { name: "group.version", min: 0, max: 1, initial: 1 },
    Feature { name: "kraft.version", min: 0, max: 1, initial: 0 },
    // From 3.3-IV3 to 4.1-IV1.
    Feature { name: "metadata.version", min: 7, max: 27, initial: 27 },
    Feature { name: "share.version", min: 0, max: 1, initial: 0 },
    Feature { name: "transaction.version", min: 0, max: 2, initial: 2 },
];

impl Image {
    pub fn feature_level(&self, name: &str) -> i16 {
        let initial = || FEATURES.iter().find(|feature| feature.name == name).map_or(0, |feature| feature.initial);
        self.features.get(name).copied().unwrap_or_else(initial)
    }
}
