//! One connection. It handles one request at a time, so pipelined requests are answered in order.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::OwnedSemaphorePermit;

use super::Budget;
use super::inbound::Inbound;
use crate::api::{self, Injected, Session};
use crate::broker::Line;
use crate::host::platform;
use crate::wire::Frame;

pub(super) struct Socket {
    reader: OwnedReadHalf,
    writer: Arc<OwnedWriteHalf>,
}

/// The socket, and a way to ask from elsewhere whether its client is still there.
pub(super) fn share(stream: TcpStream) -> (Socket, Arc<Line>) {
    let (reader, writer) = stream.into_split();
    let writer = Arc::new(writer);
    let watched = Arc::downgrade(&writer);
    let is_open = move || watched.upgrade().is_some_and(|writer| !platform::has_hung_up((*writer).as_ref()));
    (Socket { reader, writer }, Line::new(is_open))
}

pub(super) async fn serve(mut socket: Socket, session: Session, budget: Arc<Budget>, _seat: OwnedSemaphorePermit) {
    match converse(&mut socket, &session, &budget).await {
        Ok(()) => {}
        // Clients drop their connections all the time.
        Err(error) if error.is::<io::Error>() => {
            tracing::debug!("lost the connection from {}: {error}", session.client)
        }
        Err(error) if error.is::<Injected>() => {
            tracing::info!("closing the connection from {}: {error:#}", session.client)
        }
        Err(error) => tracing::warn!("closing the connection from {}: {error:#}", session.client),
    }
}

async fn converse(socket: &mut Socket, session: &Session, budget: &Budget) -> anyhow::Result<()> {
    let (reader, socket): (_, &TcpStream) = (&mut socket.reader, (*socket.writer).as_ref());
    socket.set_nodelay(true)?;
    let config = session.broker.config();
    let max_idle = u64::try_from(config.int("connections.max.idle.ms")).map_or(Duration::MAX, Duration::from_millis);
    let mut inbound = Inbound::new(budget.claim(), config.int("socket.request.max.bytes") as usize, max_idle);
    while let Some(request) = inbound.next_frame(reader).await? {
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
