//! Where a connection to an HTTP server comes from.

use std::net::IpAddr;

use tokio::net::TcpStream;

#[derive(Clone, Copy)]
pub(crate) struct HttpPeer {
    pub is_loopback: bool,
    /// Whether the peer is on this machine: its address is loopback, or is the address that it connected to.
    pub is_local: bool,
}

impl HttpPeer {
    pub fn of(stream: &TcpStream, remote: IpAddr) -> Self {
        let is_loopback = remote.to_canonical().is_loopback();
        Self { is_loopback, is_local: is_loopback || stream.local_addr().is_ok_and(|local| local.ip() == remote) }
    }
}
