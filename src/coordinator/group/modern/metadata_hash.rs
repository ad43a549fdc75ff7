//! Detects changes to a group's subscribed topics by a hash of their metadata (KIP-1101).
//!
//! The hash is stored with the group epoch, so a new coordinator also notices changes from before it took over.

use std::collections::BTreeSet;

use super::ModernGroup;
use crate::coordinator::shard::MetadataView;

const FNV_PRIME: i64 = 0x0100_0000_01b3;

/// Hashes the id and the partition count of each of `topics` that exists, so the result changes when a topic is
/// created, gains partitions or is deleted. It is FNV-1a but starts from zero, which is thus the hash of no topics.
pub(in crate::coordinator::group) fn metadata_hash(topics: BTreeSet<&str>, metadata_view: &dyn MetadataView) -> i64 {
    let topics = topics.into_iter().filter_map(|name| metadata_view.topic(name));
    let bytes = topics.flat_map(|topic| topic.id.0.into_bytes().into_iter().chain(topic.partitions.to_be_bytes()));
    bytes.fold(0, |hash, byte| (hash ^ i64::from(byte)).wrapping_mul(FNV_PRIME))
}

impl<M, K> ModernGroup<M, K> {
    /// Returns the hash that was stored with the current group epoch.
    pub fn metadata_hash(&self) -> i64 {
        self.metadata_hash
    }

    /// Whether a topic may have changed since the hash was last checked. True for a group that was just loaded.
    pub fn needs_metadata_refresh(&self) -> bool {
        !self.is_metadata_current
    }

    pub fn request_metadata_refresh(&mut self) {
        self.is_metadata_current = false;
    }

    pub fn mark_metadata_refreshed(&mut self) {
        self.is_metadata_current = true;
    }
}
