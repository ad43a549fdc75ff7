//! Differences in the membership of share groups, and in the share coordinator.

use super::Switch;
use crate::release::KafkaVersion::V4_4;

/// The share coordinator refuses a negative leader epoch or state epoch, and does not take -1 to mean any.
pub(crate) const SHARE_STATE_EPOCHS_ARE_REQUIRED: Switch = Switch(&[V4_4]);
/// A write of share state changes neither epoch, and never moves the start offset back.
pub(crate) const SHARE_STATE_WRITES_ONLY_ADVANCE: Switch = Switch(&[V4_4]);
/// Share state has the number of records after the start offset whose delivery is complete (KIP-1226).
pub(crate) const SHARE_STATE_COUNTS_COMPLETE_DELIVERIES: Switch = Switch(&[V4_4]);
