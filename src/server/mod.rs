//! Listeners and connections: the only sockets that speak Kafka's protocol. Kafka's counterpart is `SocketServer`.
//!
//! Each listener has a task that accepts, and each connection has a task that reads a frame, passes it to
//! `api::dispatch` and writes the response.

mod acceptor;
mod connection;
mod connection_counts;
mod error;
mod frame_reader;
mod limits;
mod port;
mod socket;
mod tls;

use std::sync::Arc;

pub(crate) use limits::ConnectionLimits;
#[cfg(feature = "registry")]
pub(crate) use port::check_no_overlap;
pub(crate) use port::{Port, resolve_host};
use tokio::net::TcpListener;

use self::acceptor::Acceptor;
use crate::broker::Broker;
use crate::security::ListenerSecurity;

/// Spawns the task that accepts and serves connections on `socket`, until the broker halts.
pub(crate) fn serve(
    broker: &Arc<Broker>,
    security: Arc<ListenerSecurity>,
    socket: TcpListener,
    limits: Arc<ConnectionLimits>,
) {
    broker.spawn(|broker| Acceptor::new(broker, security, limits).run(socket));
}
