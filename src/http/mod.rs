//! The HTTP API. It runs on the cluster's own threads from the moment that the cluster is ready,
//! and stops with it. Every request passes [`access`] first, and every refusal is a JSON [`Problem`].

mod access;
mod brokers;

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router, middleware};
use serde::{Deserialize, Serialize};

use self::access::Access;
pub(crate) use self::access::Token;
pub(crate) use self::brokers::{Action, Leadership};
use crate::cluster::{Nodes, Running};
use crate::config::{Address, Listener};

pub(crate) const DEFAULT_PORT: u16 = 9080;
pub(crate) const HEALTH: &str = "/health";

/// A bound port that is not yet served.
pub(crate) struct HttpServer {
    listener: TcpListener,
    access: Access,
}

impl HttpServer {
    /// The hosts that `listeners` advertise are names of this machine, so the API answers to them too.
    pub fn bind(address: &Address, listeners: &[Listener], token: Option<Token>) -> io::Result<Self> {
        let host = if address.host.is_empty() { "0.0.0.0" } else { &address.host };
        let listener = TcpListener::bind((host, address.port))?;
        listener.set_nonblocking(true)?;
        let addresses = listeners.iter().filter_map(|listener| listener.advertise.as_ref()).chain([address]);
        let names = addresses.map(|address| address.host.to_ascii_lowercase()).collect();
        let access = Access { names, token, on_loopback: listener.local_addr()?.ip().is_loopback() };
        Ok(Self { listener, access })
    }

    /// Serves for as long as `cluster` runs, and gives the URL at which this machine reaches it.
    pub fn serve(self, cluster: &Running) -> io::Result<String> {
        let url = format!("http://{}", reachable(self.listener.local_addr()?));
        let _runtime = cluster.runtime().enter();
        let listener = tokio::net::TcpListener::from_std(self.listener)?;
        tokio::spawn(axum::serve(listener, routes(cluster.nodes.clone(), self.access)).into_future());
        Ok(url)
    }
}

fn routes(nodes: Arc<Nodes>, access: Access) -> Router {
    Router::new()
        .route(HEALTH, get(health))
        .merge(brokers::routes())
        .fallback(async || Refusal::new(StatusCode::NOT_FOUND, "there is no such route"))
        .method_not_allowed_fallback(async || {
            Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "use GET to read, and POST to change")
        })
        .layer(middleware::from_fn_with_state(Arc::new(access), access::check))
        .with_state(nodes)
}

async fn health(State(nodes): State<Arc<Nodes>>) -> Result<Json<Health>, Refusal> {
    if nodes.is_serving() {
        Ok(Json(Health::Ok))
    } else {
        Err(Refusal::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "every broker is down: start one with `ottla broker start ID`",
        ))
    }
}

fn reachable(mut bound: SocketAddr) -> SocketAddr {
    if bound.ip().is_unspecified() {
        bound.set_ip(if bound.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    bound
}

/// `{"status": "ok"}`
#[derive(Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub(crate) enum Health {
    Ok,
}

/// The body of every response that is not a success.
#[derive(Serialize, Deserialize)]
pub(crate) struct Problem {
    pub error: String,
}

struct Refusal(StatusCode, Problem);

impl Refusal {
    fn new(status: StatusCode, error: impl ToString) -> Self {
        Self(status, Problem { error: error.to_string() })
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(self.1)).into_response()
    }
}
