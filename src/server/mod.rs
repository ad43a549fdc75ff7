//! Listeners and connections: the only sockets that speak Kafka.

mod budget;
mod connection;
mod inbound;
mod port;
mod socket;
mod tls;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use budget::Budget;
pub(crate) use port::Port;
#[cfg(feature = "cli")]
pub(crate) use port::resolve_host;
use tokio::net::TcpListener;

use self::socket::Socket;
use crate::api::Session;
use crate::broker::Broker;
use crate::security::Guard;

/// The pause after a failed accept, which usually means that the process is out of descriptors.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

/// Serves the connections that arrive at `socket`, until the broker halts.
pub(crate) fn serve(broker: &Arc<Broker>, guard: Arc<Guard>, socket: TcpListener, budget: Arc<Budget>) {
    broker.spawn(|broker| async move {
        loop {
            match socket.accept().await.and_then(|(stream, client)| Ok((stream.local_addr()?, stream, client))) {
                Ok((local, stream, client)) => {
                    let seat = budget.seat(broker.id).await;
                    let (socket, line) = Socket::share(stream);
                    let session = Session::new(broker.clone(), guard.listener.clone(), client, local, line);
                    broker.tasks.spawn_isolated(connection::serve(
                        socket,
                        session,
                        guard.clone(),
                        budget.clone(),
                        seat,
                    ));
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(ACCEPT_BACKOFF).await;
                }
            }
        }
    });
}
