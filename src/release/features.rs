//! The versioned features of each release (KIP-584).

use super::KafkaVersion;

pub(crate) const ELIGIBLE_LEADER_REPLICAS_VERSION: &str = "eligible.leader.replicas.version";
pub(crate) const GROUP_VERSION: &str = "group.version";
pub(crate) const KRAFT_VERSION: &str = "kraft.version";
pub(crate) const METADATA_VERSION: &str = "metadata.version";
pub(crate) const SHARE_VERSION: &str = "share.version";
pub(crate) const STREAMS_VERSION: &str = "streams.version";
pub(crate) const TRANSACTION_VERSION: &str = "transaction.version";

pub(crate) struct Feature {
    pub name: &'static str,
    pub min: i16,
    pub max: i16,
    /// The level in a newly formatted Kafka cluster.
    pub initial: i16,
}

/// The levels of `metadata.version` that changed Kafka's metadata format. A downgrade may not leave one of them behind.
pub(crate) const METADATA_FORMAT_CHANGES: &[i16] = &[2, 3, 5, 6, 7, 8, 11, 13, 14, 15, 17, 23, 30, 32, 33];

const FEATURES_3_9: &[Feature] = &[
    Feature { name: KRAFT_VERSION, min: 0, max: 1, initial: 0 },
    // From 3.0-IV1 to 3.9-IV0.
    Feature { name: METADATA_VERSION, min: 1, max: 21, initial: 21 },
];

const FEATURES_4_1: &[Feature] = &[
    Feature { name: ELIGIBLE_LEADER_REPLICAS_VERSION, min: 0, max: 1, initial: 1 },
    Feature { name: GROUP_VERSION, min: 0, max: 1, initial: 1 },
    Feature { name: KRAFT_VERSION, min: 0, max: 1, initial: 0 },
    // From 3.3-IV3 to 4.1-IV1.
    Feature { name: METADATA_VERSION, min: 7, max: 27, initial: 27 },
    Feature { name: SHARE_VERSION, min: 0, max: 1, initial: 0 },
    // It knows this feature, but has no production level of it.
    Feature { name: STREAMS_VERSION, min: 0, max: 0, initial: 0 },
    Feature { name: TRANSACTION_VERSION, min: 0, max: 2, initial: 2 },
];

const FEATURES_4_4: &[Feature] = &[
    Feature { name: ELIGIBLE_LEADER_REPLICAS_VERSION, min: 0, max: 1, initial: 1 },
    Feature { name: GROUP_VERSION, min: 0, max: 1, initial: 1 },
    Feature { name: KRAFT_VERSION, min: 0, max: 1, initial: 0 },
    // From 3.3-IV3 to 4.4-IV2.
    Feature { name: METADATA_VERSION, min: 7, max: 33, initial: 33 },
    Feature { name: SHARE_VERSION, min: 0, max: 2, initial: 2 },
    Feature { name: STREAMS_VERSION, min: 0, max: 1, initial: 1 },
    Feature { name: TRANSACTION_VERSION, min: 0, max: 2, initial: 2 },
];

impl KafkaVersion {
    /// Returns the features that this release knows, sorted by name. One whose highest level is 0 is not advertised.
    pub fn features(self) -> &'static [Feature] {
        match self {
            Self::V3_9 => FEATURES_3_9,
            Self::V4_1 => FEATURES_4_1,
            Self::V4_4 => FEATURES_4_4,
        }
    }

    pub fn feature(self, name: &str) -> Option<&'static Feature> {
        self.features().iter().find(|feature| feature.name == name)
    }
}
