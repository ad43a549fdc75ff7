//! Where a connection to the HTTP API comes from.

use axum::extract::connect_info::Connected;
use axum::serve::IncomingStream;
use tokio::net::TcpListener;

#[derive(Clone, Copy)]
pub(super) struct Peer {
    pub is_loopback: bool,
    /// It comes from loopback, or from the very address that it arrived at.
    pub is_local: bool,
}

impl Connected<IncomingStream<'_, TcpListener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, TcpListener>) -> Self {
        let remote = stream.remote_addr().ip();
        let is_loopback = remote.to_canonical().is_loopback();
        Self { is_loopback, is_local: is_loopback || stream.io().local_addr().is_ok_and(|local| local.ip() == remote) }
    }
}
