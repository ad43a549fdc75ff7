//! Differences in the controller, and in what a broker says about the cluster.

use super::Switch;
use crate::release::KafkaVersion::{V3_9, V4_4};

/// The controller accepts level 0 of a feature that it does not know.
pub(crate) const UNKNOWN_FEATURES_CAN_BE_DISABLED: Switch = Switch(&[V3_9]);
/// The refusal of a downgrade of `metadata.version` names the current level too.
pub(crate) const REFUSED_DOWNGRADE_NAMES_BOTH_LEVELS: Switch = Switch(&[V4_4]);
