//! One connection. It handles one request at a time, so pipelined requests are answered in order.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;

use super::Budget;
use super::inbound::Inbound;
use crate::api::{self, Session};
use crate::host::platform;
use crate::wire::Frame;

pub(super) async fn serve(mut socket: TcpStream, session: Session, budget: Arc<Budget>, _seat: OwnedSemaphorePermit) {
    match converse(&mut socket, &session, &budget).await {
        Ok(()) => {}
        // Clients drop their connections all the time.
        Err(error) if error.is::<io::Error>() => {
            tracing::debug!("lost the connection from {}: {error}", session.client)
        }
        Err(error) => tracing::warn!("closing the connection from {}: {error:#}", session.client),
    }
}

async fn converse(socket: &mut TcpStream, session: &Session, budget: &Budget) -> anyhow::Result<()> {
    socket.set_nodelay(true)?;
    let config = session.broker.config();
    let max_idle = u64::try_from(config.int("connections.max.idle.ms")).map_or(Duration::MAX, Duration::from_millis);
    let mut inbound = Inbound::new(budget.claim(), config.int("socket.request.max.bytes") as usize, max_idle);
    while let Some(request) = inbound.next_frame(socket).await? {
        if let Some(response) = api::dispatch(session, request).await? {
            let mut claim = budget.claim();
            claim.grow_to(response.bytes.len()).await?;
            tokio::time::timeout(max_idle, send(socket, &response))
                .await
                .context("the client does not read its response")??;
        }
    }
    Ok(())
}

async fn send(socket: &TcpStream, frame: &Frame) -> io::Result<()> {
    let mut sent = 0;
    for (position, range) in &frame.splices {
        platform::send_bytes(socket, &frame.bytes[sent..*position], true).await?;
        platform::send_range(socket, range).await?;
        sent = *position;
    }
    platform::send_bytes(socket, &frame.bytes[sent..], false).await
}
