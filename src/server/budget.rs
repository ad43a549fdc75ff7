//! The memory and the descriptors that connections may hold between them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use crate::config::BrokerConfig;

/// What each connection may hold without asking, so that small requests are served however large ones stall.
pub(super) const ALLOWANCE: usize = 64 * 1024;
/// Room for two requests of Kafka's largest size, and then some.
const DEFAULT_BYTES: usize = 256 * 1024 * 1024;
/// How long a connection waits for memory. Those that wait hold some, so they cannot all wait for ever.
const PATIENCE: Duration = Duration::from_secs(10);
const UNIT: usize = 1024;

pub(crate) struct Budget {
    bytes: usize,
    memory: Semaphore,
    seats: Arc<Semaphore>,
}

/// Memory that one buffer has drawn. Dropping it gives it back.
pub(super) struct Claim<'a> {
    budget: &'a Budget,
    drawn: Option<SemaphorePermit<'a>>,
}

impl Budget {
    pub fn new(config: &BrokerConfig, max_connections: usize) -> Self {
        let bytes = usize::try_from(config.int("queued.max.request.bytes")).ok().filter(|bytes| *bytes > 0);
        let bytes = bytes.unwrap_or(DEFAULT_BYTES).max(config.int("socket.request.max.bytes") as usize + ALLOWANCE);
        let seats = max_connections.min(config.int("max.connections") as usize).clamp(1, Semaphore::MAX_PERMITS);
        Self { bytes, memory: Semaphore::new(bytes.div_ceil(UNIT)), seats: Arc::new(Semaphore::new(seats)) }
    }

    /// Waits until there is room for one more connection.
    pub(super) async fn seat(&self) -> OwnedSemaphorePermit {
        if self.seats.available_permits() == 0 {
            tracing::warn!("no more connections are accepted until one closes: raise `ulimit -n` or max.connections");
        }
        self.seats.clone().acquire_owned().await.expect("the semaphore is never closed")
    }

    pub(super) fn claim(&self) -> Claim<'_> {
        Claim { budget: self, drawn: None }
    }
}

impl Claim<'_> {
    /// Makes this cover a buffer of `bytes`.
    pub async fn grow_to(&mut self, bytes: usize) -> anyhow::Result<()> {
        let limit = self.budget.bytes;
        ensure!(
            bytes <= limit,
            "a message of {bytes} bytes is more than all connections may hold: {limit} (queued.max.request.bytes)"
        );
        let held = self.drawn.as_ref().map_or(0, SemaphorePermit::num_permits);
        let missing = bytes.saturating_sub(ALLOWANCE).div_ceil(UNIT).saturating_sub(held);
        if missing > 0 {
            let more = tokio::time::timeout(PATIENCE, self.budget.memory.acquire_many(missing as u32)).await.context(
                "other connections hold all the memory for unfinished requests (queued.max.request.bytes)",
            )??;
            match &mut self.drawn {
                Some(drawn) => drawn.merge(more),
                None => self.drawn = Some(more),
            }
        }
        Ok(())
    }

    pub fn release(&mut self) {
        self.drawn = None;
    }
}
