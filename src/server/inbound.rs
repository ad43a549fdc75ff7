//! Cutting a connection's bytes into frames.
//!
//! The buffer grows with the bytes that have arrived, never to a size that was merely declared. It is
//! reused from frame to frame, and given back once the client goes quiet.

use std::time::Duration;

use anyhow::{bail, ensure};
use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::timeout;

use super::budget::Claim;
use crate::wire::SIZE_PREFIX;

/// How far a read may reach past the frame at hand. It takes a small request in one call, and keeps
/// short what must be moved to the front for the next frame.
const READ_AHEAD: usize = 4 * 1024;
/// How many times the bytes that have arrived a buffer may grow to.
const GROWTH: usize = 8;
/// How long a quiet connection keeps a buffer that has grown.
const KEEP_BUFFER_FOR: Duration = Duration::from_secs(1);

pub(super) struct Inbound<'a> {
    buffer: BytesMut,
    allocated: usize,
    claim: Claim<'a>,
    max_frame: usize,
    /// The property that `max_frame` comes from.
    limit: &'static str,
    max_idle: Duration,
}

impl<'a> Inbound<'a> {
    pub fn new(claim: Claim<'a>, max_frame: usize, max_idle: Duration) -> Self {
        Self { buffer: BytesMut::new(), allocated: 0, claim, max_frame, limit: "socket.request.max.bytes", max_idle }
    }

    pub fn limit_frames(&mut self, max_frame: usize, property: &'static str) {
        (self.max_frame, self.limit) = (max_frame, property);
    }

    /// None once the client has closed the connection, or left it idle for too long.
    pub async fn next_frame(&mut self, socket: &mut (impl AsyncRead + Unpin)) -> anyhow::Result<Option<Bytes>> {
        if self.allocated > 2 * READ_AHEAD && timeout(KEEP_BUFFER_FOR, self.fill(socket, SIZE_PREFIX)).await.is_err() {
            self.reallocate(SIZE_PREFIX + READ_AHEAD);
            self.claim.release();
        }
        if !self.fill(socket, SIZE_PREFIX).await? {
            return Ok(None);
        }
        let size = self.declared_size()?;
        let whole = self.fill(socket, SIZE_PREFIX + size).await?;
        ensure!(whole, "the client stopped after {} of a frame's {size} bytes", self.buffer.len() - SIZE_PREFIX);
        self.buffer.advance(SIZE_PREFIX);
        Ok(Some(self.buffer.split_to(size).freeze()))
    }

    fn declared_size(&self) -> anyhow::Result<usize> {
        let prefix = &self.buffer[..SIZE_PREFIX];
        let size = { prefix }.get_i32();
        match (usize::try_from(size), prefix) {
            (Ok(size), _) if size <= self.max_frame => Ok(size),
            (_, [0x16, 0x03, ..]) => bail!("the client speaks TLS, and this listener is plaintext"),
            (_, b"GET " | b"POST" | b"HEAD" | b"PUT ") => bail!("the client speaks HTTP, and this port speaks Kafka"),
            _ => bail!("a frame declares {size} bytes, and {} allows 0 to {}", self.limit, self.max_frame),
        }
    }

    /// Whether the buffer came to hold `wanted` bytes.
    async fn fill(&mut self, socket: &mut (impl AsyncRead + Unpin), wanted: usize) -> anyhow::Result<bool> {
        while self.buffer.len() < wanted {
            let (arrived, goal) = (self.buffer.len(), wanted + READ_AHEAD);
            let room = goal.min(self.allocated).saturating_sub(arrived).max(1);
            if !self.buffer.try_reclaim(room) && self.buffer.capacity() == arrived {
                let size = goal.min((arrived * GROWTH).max(SIZE_PREFIX + READ_AHEAD)).max(self.allocated);
                self.claim.grow_to(size).await?;
                self.reallocate(size);
            }
            match timeout(self.max_idle, socket.read_buf(&mut (&mut self.buffer).limit(goal - arrived))).await {
                Ok(Ok(0)) | Err(_) => return Ok(false),
                Ok(read) => drop(read?),
            }
        }
        Ok(true)
    }

    fn reallocate(&mut self, size: usize) {
        let mut buffer = BytesMut::with_capacity(size);
        buffer.put_slice(&self.buffer);
        (self.buffer, self.allocated) = (buffer, size);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::server::Budget;

    fn framed(body: &[u8]) -> Vec<u8> {
        [&(body.len() as u32).to_be_bytes(), body].concat()
    }

    #[tokio::test]
    async fn pipelined_frames_of_every_size_come_out_whole_and_in_order() {
        let budget = Budget::new(&Default::default(), 1);
        let mut inbound = Inbound::new(budget.claim(), usize::MAX / 2, Duration::MAX);
        let sizes = [0, 1, 4095, 4096, 4097, 1_000_000, 3, 70_000, 70_001, 5];
        let bodies = sizes.map(|size| (0..size).map(|index| (index % 251) as u8).collect::<Vec<_>>());
        let stream: Vec<_> = bodies.iter().flat_map(|body| framed(body)).collect();
        let mut socket = &stream[..];

        for body in bodies {
            assert_eq!(inbound.next_frame(&mut socket).await.unwrap().unwrap(), body);
        }
        assert_eq!(inbound.next_frame(&mut socket).await.unwrap(), None);
    }

    #[tokio::test]
    async fn a_declared_size_is_not_allocated() {
        let budget = Budget::new(&Default::default(), 1);
        let mut inbound = Inbound::new(budget.claim(), 100_000_000, Duration::MAX);
        let stream = [&100_000_000u32.to_be_bytes()[..], &[0; 5000]].concat();

        let error = inbound.next_frame(&mut &stream[..]).await.unwrap_err();

        assert_eq!(error.to_string(), "the client stopped after 5000 of a frame's 100000000 bytes");
        assert!(inbound.allocated <= stream.len() * GROWTH);
    }
}
