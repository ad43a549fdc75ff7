//! The HTTP control API and the web [`console`]. Both run on the cluster's runtime once the cluster is ready, and stop
//! with it.
//!
//! Each group of routes has a file with a `routes` function, and `route` explains the shape of a handler. Every request
//! that can see the cluster passes the [`access`] check first. Every error response of the API is a JSON [`Problem`].

mod access;
mod brokers;
mod console;
mod faults;
mod findings;
mod identity;
mod json_body;
mod listings;
mod maintenance;
mod memory;
mod metrics;
mod offsets;
mod openapi;
mod records;
mod route;
mod schemas;
mod search;
mod topics;
mod waits;

use std::io;
use std::sync::{Arc, LazyLock};

use axum::extract::{DefaultBodyLimit, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router, middleware};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tower::ServiceExt as _;

use self::access::AccessPolicy;
pub(crate) use self::brokers::{Health, Leadership};
pub(crate) use self::console::PATH as CONSOLE;
pub(crate) use self::identity::ClusterIdentity;
pub(crate) use self::maintenance::{Expired, Reset, Snapshot};
pub(crate) use self::route::Nothing;
use self::route::Route;
pub(crate) use self::waits::DEFAULT_TIMEOUT;
use crate::cluster::{ClusterRuntime, ClusterState};
use crate::config::{Address, ClusterSettings};
pub(crate) use crate::http_server::Token;
use crate::http_server::{HttpPeer, HttpPorts};

pub(crate) const DEFAULT_PORT: u16 = 9080;
pub(crate) const HEALTH: &str = "/health";
pub(crate) const SNAPSHOT: &str = "/v1/snapshot";
const METRICS: &str = "/metrics";
/// Large enough for a few records of the maximum size that a topic accepts by default.
const MAX_BODY_BYTES: usize = 16 * 1024 * 1024;

/// An HTTP server whose ports are bound, but not served yet.
pub(crate) struct HttpServer {
    ports: HttpPorts,
    access: AccessPolicy,
}

impl HttpServer {
    /// Binds each of `addresses`. The first one gives the URL. The hosts that the Kafka listeners advertise are names
    /// of this machine, so the API accepts them in `Host` too.
    pub fn bind(addresses: &[Address], settings: &ClusterSettings, token: Option<Token>) -> io::Result<Self> {
        let ports = HttpPorts::bind(addresses, settings.advertised_hosts())?;
        Ok(Self { access: AccessPolicy { hosts: ports.hosts.clone(), token }, ports })
    }

    /// The URL at which a client on this machine reaches the server.
    pub fn url(&self) -> &str {
        &self.ports.url
    }

    /// Serves requests in the background for as long as the cluster runs.
    pub fn serve(self, runtime: &ClusterRuntime) -> io::Result<()> {
        let _guard = runtime.handle().enter();
        let cluster = runtime.state.clone();
        let identity = ClusterIdentity::of(runtime);
        // Most clusters never get an HTTP request, so building the router is kept out of start-up.
        let router = Arc::new(LazyLock::new(|| router(cluster, self.access, identity)));
        self.ports.serve(move |request: Request| Router::clone(&router).oneshot(request))
    }
}

fn routes() -> Vec<Route> {
    let groups = [
        brokers::routes,
        faults::routes,
        waits::routes,
        maintenance::routes,
        findings::routes,
        listings::routes,
        topics::routes,
        offsets::routes,
        records::routes,
        search::routes,
    ];
    groups.into_iter().flat_map(|group: fn() -> _| -> Vec<Route> { group() }).collect()
}

/// Returns the OpenAPI document.
pub(crate) fn document() -> serde_json::Value {
    openapi::document(&routes())
}

fn router(cluster: Arc<ClusterState>, access: AccessPolicy, identity: ClusterIdentity) -> Router {
    let table = routes().into_iter().fold(Router::new(), |router, route| router.route(route.path, route.handler));
    let has_token = access.token.is_some();
    let guarded = table
        .merge(console::pages(cluster.clone()))
        .route(METRICS, get(metrics::metrics))
        .route("/v1/openapi.json", get(async || Json(document())))
        .fallback(async || {
            ErrorResponse::new(StatusCode::NOT_FOUND, "there is no such route: /v1/openapi.json lists them")
        })
        .method_not_allowed_fallback(async || {
            ErrorResponse::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "use GET to read, and POST to change: /v1/openapi.json has each route's methods",
            )
        })
        .layer(middleware::from_fn_with_state(
            memory::MemoryLimiter::new(&cluster.metadata.image().broker_defaults),
            memory::limit,
        ))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(Arc::new(access), access::check))
        .layer(middleware::from_fn_with_state(Arc::new(identity), identity::add_to_health))
        .with_state(cluster);
    console::add_public_routes(guarded, has_token)
}

#[derive(Deserialize, JsonSchema)]
struct TopicPath {
    topic: String,
}

#[derive(Deserialize, JsonSchema)]
struct RecordPath {
    topic: String,
    partition: i32,
    offset: i64,
}

#[derive(Deserialize, JsonSchema)]
struct GroupPath {
    group: String,
}

/// The body of every response that is not a success.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Problem {
    pub error: String,
}

/// An HTTP error status with its JSON body.
struct ErrorResponse(StatusCode, Problem);

impl ErrorResponse {
    fn new(status: StatusCode, error: impl ToString) -> Self {
        Self(status, Problem { error: error.to_string() })
    }
}

impl IntoResponse for ErrorResponse {
    fn into_response(self) -> Response {
        (self.0, Json(self.1)).into_response()
    }
}
