//! The limits on the memory and the file descriptors that the connections of all brokers hold together.

use std::collections::BTreeMap;
use std::future::ready;
use std::pin::Pin;
use std::sync::Arc;

use anyhow::bail;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::connection_counts::{ConnectionCounts, ConnectionSlot};
use crate::config::{BrokerConfig, broker_keys};
use crate::limit::{MemoryPool, UNPOOLED_BYTES};
use crate::wire::BrokerId;

/// The default of `queued.max.request.bytes`, where Kafka has no limit. It fits one request of the largest size beside
/// many normal ones.
const DEFAULT_REQUEST_BYTES: usize = 128 * 1024 * 1024;
/// The memory for large frames that are being read at full speed.
const MAX_RECEIVING_BYTES: usize = 8 * 1024 * 1024;
/// The total size of the enlarged read buffers that connections may keep between frames.
const MAX_RETAINED_BUFFER_BYTES: usize = 16 * 1024 * 1024;

pub(crate) struct ConnectionLimits {
    /// The memory for request frames, from their arrival until their response is ready.
    pub(super) requests: MemoryPool,
    responses: MemoryPool,
    pub(super) buffers: BufferLimits,
    /// Shared with the other clusters in the process.
    descriptors: Arc<Semaphore>,
    counts: Mutex<BTreeMap<BrokerId, Arc<ConnectionCounts>>>,
}

/// Two limits in bytes, which keep the read buffers of many connections far below the size of the request pool.
pub(super) struct BufferLimits {
    pub receiving: Semaphore,
    pub retained: Semaphore,
}

impl Default for BufferLimits {
    fn default() -> Self {
        Self { receiving: Semaphore::new(MAX_RECEIVING_BYTES), retained: Semaphore::new(MAX_RETAINED_BUFFER_BYTES) }
    }
}

/// A connection's share of its broker's `max.connections`, and of the process's file descriptors.
pub(super) struct ConnectionPermit {
    pub slot: ConnectionSlot,
    pub _descriptor: OwnedSemaphorePermit,
}

impl ConnectionLimits {
    pub fn new(config: &BrokerConfig, descriptors: Arc<Semaphore>) -> Self {
        let bytes = config.get(broker_keys::QUEUED_MAX_REQUEST_BYTES).filter(|bytes| *bytes > 0);
        let largest = config.get(broker_keys::SOCKET_REQUEST_MAX_BYTES) + UNPOOLED_BYTES;
        Self {
            requests: MemoryPool::new(
                broker_keys::QUEUED_MAX_REQUEST_BYTES.name,
                bytes.unwrap_or(DEFAULT_REQUEST_BYTES).max(largest),
            ),
            responses: MemoryPool::from_config(config, broker_keys::OTTLA_MAX_UNREAD_RESPONSE_BYTES),
            buffers: BufferLimits::default(),
            descriptors,
            counts: Mutex::default(),
        }
    }

    /// Returns the counts that all listeners of one broker share.
    pub(super) fn counts_of(&self, broker: BrokerId) -> Arc<ConnectionCounts> {
        self.counts.lock().entry(broker).or_default().clone()
    }

    /// Waits until the process can keep one more connection open.
    pub(super) async fn acquire_descriptor(&self) -> OwnedSemaphorePermit {
        if self.descriptors.available_permits() == 0 {
            tracing::warn!("a new connection waits until another closes: raise `ulimit -n`");
        }
        self.descriptors.clone().acquire_owned().await.expect("the semaphore is never closed")
    }

    /// Runs `sending` while it charges the response's `bytes` to the response pool. The response is in memory already,
    /// so it cannot wait for room. If there is none, the write must finish at once, or it fails.
    pub(super) async fn send_response<F: Future>(
        &self,
        bytes: usize,
        sending: Pin<&mut F>,
    ) -> anyhow::Result<F::Output> {
        let reservation = self.responses.new_reservation();
        let MemoryPool { property, capacity, .. } = &self.responses;
        if reservation.try_reserve(bytes) {
            return reservation.hold_during(sending).await;
        }
        tokio::select! {
            biased;
            sent = sending => Ok(sent),
            () = ready(()) => bail!("an unread response of {bytes} bytes has no room in {property} ({capacity})"),
        }
    }
}
