//! Differences in the group coordinator.

use super::Switch;
use crate::release::KafkaVersion::{V4_1, V4_4};

/// The consumer protocol (KIP-848) needs `group.version`, besides its place in `group.coordinator.rebalance.protocols`.
pub(crate) const CONSUMER_PROTOCOL_IS_A_FEATURE: Switch = Switch(&[V4_1, V4_4]);
/// A new consumer group is at epoch 1 with an empty assignment, so its first member gets epoch 2.
pub(crate) const CONSUMER_GROUPS_START_AT_EPOCH_1: Switch = Switch(&[V4_4]);
