//! Differences in how a partition is read, written and compacted.

use super::Switch;
use crate::release::KafkaVersion::{V3_9, V4_4};

/// Compaction keeps an empty batch that ends at the high watermark. Other releases keep the last one of each round.
pub(crate) const CLEANER_KEEPS_BATCH_AT_HIGH_WATERMARK: Switch = Switch(&[V4_4]);
/// ListOffsets answers each entry of the request, even a repeated partition or a topic without partitions.
pub(crate) const LIST_OFFSETS_ANSWERS_EVERY_ENTRY: Switch = Switch(&[V3_9]);
/// A producer with an open transaction on a partition writes to it unverified, even with a later epoch.
pub(crate) const OPEN_TRANSACTIONS_COVER_LATER_EPOCHS: Switch = Switch(&[V3_9]);
/// A transactional write with an old producer epoch is refused only when it is appended, and not before it is verified.
pub(crate) const EPOCH_IS_CHECKED_AFTER_VERIFICATION: Switch = Switch(&[V3_9]);
