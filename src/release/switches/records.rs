//! Differences in which records a broker stores and serves.

use super::Switch;
use crate::release::KafkaVersion::{V3_9, V4_4};

/// The length that a compressed record declares must be between 0 and `max.decompressed.message.bytes`.
pub(crate) const COMPRESSED_RECORDS_HAVE_A_SIZE_LIMIT: Switch = Switch(&[V4_4]);
/// A topic with `compression.type=zstd` refuses the versions of Fetch that are older than that codec.
pub(crate) const ZSTD_TOPICS_REFUSE_OLD_FETCHES: Switch = Switch(&[V3_9]);
