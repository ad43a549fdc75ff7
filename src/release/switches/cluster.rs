//! Differences in the controller, and in what a broker says about the cluster.

use super::Switch;
use crate::release::KafkaVersion::{V3_9, V4_4};

/// The controller accepts level 0 of a feature that it does not know.
pub(crate) const UNKNOWN_FEATURES_CAN_BE_DISABLED: Switch = Switch(&[V3_9]);
/// The refusal of a downgrade of `metadata.version` names the current level too.
pub(crate) const REFUSED_DOWNGRADE_NAMES_BOTH_LEVELS: Switch = Switch(&[V4_4]);
/// Each feature of an UpdateFeatures request succeeds or fails on its own.
pub(crate) const FEATURES_ARE_UPDATED_ONE_BY_ONE: Switch = Switch(&[V3_9]);
/// The refusals of a replication factor mention cordoned log directories (KIP-1066).
pub(crate) const LOG_DIRS_CAN_BE_CORDONED: Switch = Switch(&[V4_4]);
/// The errors of UnregisterBroker have no message.
pub(crate) const UNREGISTER_BROKER_HAS_NO_MESSAGE: Switch = Switch(&[V3_9]);
