//! A count that many holders add up to, such as the groups of all coordinator shards.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Limit;
use crate::wire::{ErrorCode, KafkaError};

/// Holders that check at the same moment may pass the limit together, each by one request's worth.
#[derive(Debug)]
pub(crate) struct Tally {
    limit: Limit,
    total: AtomicUsize,
}

/// One holder's part of a tally. Dropping it takes that part out.
#[derive(Debug)]
pub(crate) struct Share {
    tally: Arc<Tally>,
    own: usize,
}

impl Tally {
    pub(super) fn new(limit: Limit) -> Arc<Self> {
        Arc::new(Self { limit, total: AtomicUsize::new(0) })
    }

    pub fn share(self: &Arc<Self>) -> Share {
        Share { tally: self.clone(), own: 0 }
    }

    pub fn has_room_for(&self, more: usize) -> bool {
        more == 0 || self.total.load(Relaxed) + more <= self.limit.most
    }
}

impl Share {
    /// The refusal is logged too, since few of the responses that carry it have a place for its message.
    pub fn check_room_for(&self, more: usize) -> Result<(), KafkaError> {
        if self.tally.has_room_for(more) {
            return Ok(());
        }
        self.tally.limit.check(usize::MAX).inspect_err(|error| tracing::warn!("refused a request: {error}"))
    }

    /// Refuses one thing, such as a group, that would take more than a quarter of the limit.
    pub fn check_quarter(&self, thing: &str, size: usize) -> Result<(), KafkaError> {
        let Limit { property, most, .. } = self.tally.limit;
        if size <= most / 4 {
            return Ok(());
        }
        let message = format!("One {thing} may take {} bytes, which is a quarter of {property}.", most / 4);
        tracing::warn!("refused a request: {message}");
        Err(KafkaError::new(ErrorCode::PolicyViolation, message))
    }

    pub fn set(&mut self, count: usize) {
        self.replace(self.own, count);
    }

    /// Notes that something which counted for `before` now counts for `after`.
    pub fn replace(&mut self, before: usize, after: usize) {
        if before != after {
            let change = after.wrapping_sub(before);
            self.own = self.own.wrapping_add(change);
            self.tally.total.fetch_add(change, Relaxed);
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.set(0);
    }
}
