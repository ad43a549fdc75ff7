//! What the HTTP API and the schema registry share: their ports, connections and rules of access.

mod connections;
mod hosts;
mod peer;
mod token;

use std::error::Error;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};

use axum::extract::Request;
use axum::response::Response;

pub(crate) use self::hosts::{AllowedHosts, is_cross_origin};
pub(crate) use self::peer::HttpPeer;
pub(crate) use self::token::Token;
use crate::config::Address;
use crate::server::check_no_overlap;

/// The ports of one HTTP server, which are bound but not served yet.
pub(crate) struct HttpPorts {
    listeners: Vec<TcpListener>,
    /// The URL at which a client on this machine reaches the first port.
    pub url: String,
    pub hosts: AllowedHosts,
}

impl HttpPorts {
    /// Binds each of `addresses`, of which there is at least one. `host_names` are further names of this machine.
    pub fn bind(addresses: &[Address], host_names: Vec<String>) -> io::Result<Self> {
        let bind = |address: &Address| {
            let host = if address.host.is_empty() { "0.0.0.0" } else { &address.host };
            let candidates: Vec<_> = (host, address.port).to_socket_addrs()?.collect();
            candidates.iter().copied().try_for_each(check_no_overlap)?;
            let listener = TcpListener::bind(&candidates[..])?;
            listener.set_nonblocking(true).map(|()| listener)
        };
        let listeners: Vec<_> = addresses.iter().map(bind).collect::<io::Result<_>>()?;
        let bound: Vec<_> = listeners.iter().map(TcpListener::local_addr).collect::<io::Result<_>>()?;
        let names = host_names.iter().chain(addresses.iter().map(|address| &address.host));
        let hosts = AllowedHosts {
            names: names.map(|name| name.to_ascii_lowercase()).collect(),
            on_loopback: bound.iter().all(|address| address.ip().is_loopback()),
        };
        Ok(Self { listeners, url: format!("http://{}", reachable(bound[0])), hosts })
    }

    /// Handles each request with `respond`, in the background on the current runtime. An error closes the connection
    /// without a response.
    pub fn serve<F, E>(self, respond: impl Fn(Request) -> F + Clone + Send + 'static) -> io::Result<()>
    where
        F: Future<Output = Result<Response, E>> + Send + 'static,
        E: Error + Send + Sync + 'static,
    {
        for listener in self.listeners {
            tokio::spawn(connections::serve(tokio::net::TcpListener::from_std(listener)?, respond.clone()));
        }
        Ok(())
    }
}

/// Replaces a wildcard address with loopback.
fn reachable(mut bound: SocketAddr) -> SocketAddr {
    if bound.ip().is_unspecified() {
        bound.set_ip(if bound.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    bound
}
