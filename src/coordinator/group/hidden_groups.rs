//! The groups in a log that is opened with a release, or the old coordinator, that has no groups of their type.
//!
//! Their records stay as they are, for a release that can show them. Their offsets belong to a simple group meanwhile.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::OperationContext;
use super::consumer::{self, ConsumerGroup};
use super::membership::Membership;
use super::share::{self, ShareGroup};
use super::streams::{self, StreamsGroup};

#[derive(Default)]
pub(super) struct HiddenGroups(BTreeMap<Arc<str>, Membership>);

impl HiddenGroups {
    /// Returns whether the group exists after the record.
    pub fn apply(&mut self, group_id: &Arc<str>, apply_record: impl FnOnce(&mut Membership)) -> bool {
        let membership = self.0.entry(group_id.clone()).or_default();
        apply_record(membership);
        let exists = !membership.is_absent();
        if !exists {
            self.0.remove(group_id);
        }
        exists
    }

    /// Writes the tombstones of a hidden group whose id a classic group takes over, or a client deletes.
    pub fn delete(&mut self, context: &mut OperationContext<'_>, group_id: &str) {
        let hidden = self.0.remove(group_id);
        for tombstone in hidden.iter().filter_map(Membership::as_consumer).flat_map(ConsumerGroup::tombstones) {
            context.append(consumer::records::encode(group_id, &tombstone));
        }
        for tombstone in hidden.iter().filter_map(Membership::as_share).flat_map(ShareGroup::tombstones) {
            context.append(share::records::encode(group_id, &tombstone));
        }
        for tombstone in hidden.iter().filter_map(Membership::as_streams).flat_map(StreamsGroup::tombstones) {
            context.append(streams::records::encode(group_id, &tombstone));
        }
    }
}
