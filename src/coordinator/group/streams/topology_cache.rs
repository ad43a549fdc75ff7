//! A group's latest [`ConfiguredTopology`], and the one that a read sees.
//!
//! No record stores it, but Kafka keeps it with the state that reads see as of the committed offset. So a new one is
//! described only once a later record, of any group in the shard, is committed.

use std::sync::Arc;

use super::ConfiguredTopology;
use crate::wire::Offset;

#[derive(Clone, Default)]
pub(super) struct TopologyCache {
    /// None until a heartbeat computes it.
    latest: Option<Arc<ConfiguredTopology>>,
    /// The log end offset when `latest` was set.
    set_at: Offset,
    /// The one that was the latest when the log reached `set_at`.
    previous: Option<Arc<ConfiguredTopology>>,
}

impl TopologyCache {
    pub fn latest(&self) -> Option<&Arc<ConfiguredTopology>> {
        self.latest.as_ref()
    }

    pub fn as_of(&self, committed_offset: Offset) -> Option<&ConfiguredTopology> {
        if committed_offset > self.set_at { self.latest.as_deref() } else { self.previous.as_deref() }
    }

    pub fn set(&mut self, configured: Arc<ConfiguredTopology>, log_end_offset: Offset) {
        let replaced = self.latest.replace(configured);
        if log_end_offset > self.set_at {
            (self.previous, self.set_at) = (replaced, log_end_offset);
        }
    }
}
