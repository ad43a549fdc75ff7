//! Listeners and connections: the only sockets that speak Kafka.

mod budget;
mod connection;
mod inbound;
mod port;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use budget::Budget;
pub(crate) use port::Port;
use tokio::net::TcpListener;

use crate::api::Session;
use crate::broker::Broker;

/// The pause after a failed accept, which usually means that the process is out of descriptors.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

/// Serves the connections that arrive at `socket`, until the broker halts.
pub(crate) fn serve(broker: &Arc<Broker>, listener: Arc<str>, socket: TcpListener, budget: Arc<Budget>) {
    broker.spawn(|broker| async move {
        loop {
            let (seat, accepted) = (budget.seat().await, socket.accept().await);
            match accepted.and_then(|(stream, client)| Ok((stream.local_addr()?, stream, client))) {
                Ok((local, stream, client)) => {
                    let (socket, line) = connection::share(stream);
                    let session = Session::new(broker.clone(), listener.clone(), client, local, line);
                    broker.tasks.spawn(connection::serve(socket, session, budget.clone(), seat));
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(ACCEPT_BACKOFF).await;
                }
            }
        }
    });
}
