//! COORDINATOR_LOAD_IN_PROGRESS, which Kafka answers from when a broker becomes a coordinator until it has read its log.
//!
//! Here a shard loads within the operation that needs it, so clients normally never see that error. Under
//! `ottla.propagation.delay.ms` they get it for that long. Timers and transaction markers are not held up.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use super::{CoordinatorRuntime, ShardContext};
use crate::coordinator::shard::CoordinatorShard;
use crate::wire::ErrorCode;

pub(super) struct LoadDelay {
    end: Instant,
    is_skipped: AtomicBool,
}

impl<M: CoordinatorShard> CoordinatorRuntime<M> {
    /// Ends the load delay of the shard that owns `key`, for a control operation.
    pub fn finish_loading(&self, key: &str) {
        if let Ok(shard) = self.shard_for(key)
            && let Some(delay) = &shard.load_delay
        {
            delay.is_skipped.store(true, Relaxed);
        }
    }

    pub(super) fn start_load_delay(&self) -> Option<LoadDelay> {
        let delay = self.replicas.context.metadata.propagation_delay()?;
        Some(LoadDelay { end: self.now() + delay, is_skipped: AtomicBool::new(false) })
    }

    /// Returns the shard that owns `key`, unless it is still loading.
    pub(super) fn active_shard_for(&self, key: &str) -> Result<Arc<ShardContext<M>>, ErrorCode> {
        let shard = self.shard_for(key)?;
        self.check_active(&shard).map(|()| shard)
    }

    pub(super) fn check_active(&self, shard: &ShardContext<M>) -> Result<(), ErrorCode> {
        match &shard.load_delay {
            Some(delay) if self.now() < delay.end && !delay.is_skipped.load(Relaxed) => {
                Err(ErrorCode::CoordinatorLoadInProgress)
            }
            _ => Ok(()),
        }
    }
}
