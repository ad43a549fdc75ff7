//! The HTTP API. It runs on the cluster's own threads from the moment that the cluster is ready,
//! and stops with it.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};

use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::cluster::Running;
use crate::config::Address;

/// A bound port that is not yet served.
pub(crate) struct HttpServer {
    listener: TcpListener,
}

impl HttpServer {
    pub fn bind(address: &Address) -> io::Result<Self> {
        let host = if address.host.is_empty() { "0.0.0.0" } else { &address.host };
        let listener = TcpListener::bind((host, address.port))?;
        listener.set_nonblocking(true)?;
        Ok(Self { listener })
    }

    /// Serves for as long as `cluster` runs, and gives the URL at which this machine reaches it.
    pub fn serve(self, cluster: &Running) -> io::Result<String> {
        let url = format!("http://{}", reachable(self.listener.local_addr()?));
        let _runtime = cluster.runtime().enter();
        let listener = tokio::net::TcpListener::from_std(self.listener)?;
        tokio::spawn(axum::serve(listener, routes()).into_future());
        Ok(url)
    }
}

fn routes() -> Router {
    Router::new().route("/health", get(health))
}

async fn health() -> Json<Value> {
    Json(json!({ "status": "ok" }))
}

fn reachable(mut bound: SocketAddr) -> SocketAddr {
    if bound.ip().is_unspecified() {
        bound.set_ip(if bound.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    bound
}
