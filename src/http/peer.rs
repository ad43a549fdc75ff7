//! Where a connection to the HTTP API comes from.

use std::net::IpAddr;

use tokio::net::TcpStream;

#[derive(Clone, Copy)]
pub(super) struct Peer {
    pub is_loopback: bool,
    /// It comes from loopback, or from the very address that it arrived at.
    pub is_local: bool,
}

impl Peer {
    pub fn of(stream: &TcpStream, remote: IpAddr) -> Self {
        let is_loopback = remote.to_canonical().is_loopback();
        Self { is_loopback, is_local: is_loopback || stream.local_addr().is_ok_and(|local| local.ip() == remote) }
    }
}
