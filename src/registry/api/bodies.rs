//! Bounds the memory of the bodies of requests and responses, however many are in flight.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::registry::RegistryError;

/// Room for the largest schema, with JSON's escapes.
const MAX_REQUEST_BYTES: usize = 4 * 1024 * 1024;
pub(super) const MAX_RESPONSE_BYTES: usize = 64 * 1024 * 1024;
/// The limits on all large requests, and on all large responses that their clients have not read yet.
const REQUEST_POOL_BYTES: usize = 8 * MAX_REQUEST_BYTES;
const RESPONSE_POOL_BYTES: usize = 2 * MAX_RESPONSE_BYTES;
/// A smaller body is bounded by the limit on connections.
const UNPOOLED_BYTES: usize = 32 * 1024;
/// How long a request may wait for memory, and then how long its body may take to arrive.
const MAX_WAIT: Duration = Duration::from_secs(30);

/// Each permit is one byte.
pub(super) struct BodyLimiter {
    requests: Arc<Semaphore>,
    responses: Arc<Semaphore>,
}

/// A body, and the memory that it has reserved.
pub(super) struct HeldBody {
    bytes: Bytes,
    _reservation: Option<OwnedSemaphorePermit>,
}

impl BodyLimiter {
    pub async fn read(&self, body: Body) -> Result<HeldBody, RegistryError> {
        let too_large = || RegistryError::new(413, format!("A request may have at most {MAX_REQUEST_BYTES} bytes"));
        let length = body.size_hint().exact().unwrap_or(MAX_REQUEST_BYTES as u64);
        if length > MAX_REQUEST_BYTES as u64 {
            return Err(too_large());
        }
        let mut reservation = None;
        if length > UNPOOLED_BYTES as u64 {
            let reserved = timeout(MAX_WAIT, self.requests.clone().acquire_many_owned(length as u32)).await;
            reservation = Some(reserved.ok().and_then(Result::ok).ok_or_else(out_of_memory)?);
        }
        let bytes = timeout(MAX_WAIT, axum::body::to_bytes(body, MAX_REQUEST_BYTES)).await;
        // The only other error is that the client has gone.
        let bytes = bytes.map_err(|_| RegistryError::new(408, "The request's body has not arrived"))?;
        let bytes = bytes.map_err(|_| too_large())?;
        // A body of unknown length has reserved the most.
        let reservation = reservation.and_then(|mut all| all.split(bytes.len()));
        Ok(HeldBody { bytes, _reservation: reservation })
    }

    /// Reserves memory for a response until it has been sent.
    pub fn hold(&self, body: Vec<u8>) -> Result<Bytes, RegistryError> {
        if body.len() <= UNPOOLED_BYTES {
            return Ok(body.into());
        }
        let reservation =
            self.responses.clone().try_acquire_many_owned(body.len() as u32).map_err(|_| out_of_memory())?;
        Ok(Bytes::from_owner(HeldBody { bytes: body.into_boxed_slice().into(), _reservation: Some(reservation) }))
    }
}

fn out_of_memory() -> RegistryError {
    RegistryError::new(503, "Other large requests hold all the registry's memory: try again")
}

impl Default for BodyLimiter {
    fn default() -> Self {
        Self {
            requests: Arc::new(Semaphore::new(REQUEST_POOL_BYTES)),
            responses: Arc::new(Semaphore::new(RESPONSE_POOL_BYTES)),
        }
    }
}

impl Deref for HeldBody {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl AsRef<[u8]> for HeldBody {
    fn as_ref(&self) -> &[u8] {
        self
    }
}
