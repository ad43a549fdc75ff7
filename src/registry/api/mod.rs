//! Confluent's REST API.
//!
//! A request passes the [`access`] check, is routed to an [`Endpoint`], has its body read, meets the injected faults,
//! and is answered by [`reads`] or [`writes`]. Every error, even for an unknown route, has the registry's JSON form,
//! because clients parse it.

mod access;
mod bodies;
mod endpoint;
mod json;
mod query;
mod reads;
mod writes;

use std::io;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::Request;
use axum::http::header::{ACCEPT, CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};

use self::access::AccessPolicy;
pub(crate) use self::access::Logins;
use self::bodies::BodyLimiter;
use self::endpoint::{Endpoint, Route};
use super::{Registry, RegistryError};
use crate::config::Address;
use crate::event::Event;
use crate::fault::{DelayOutcome, RegistryFaultAction};
use crate::http_server::{AllowedHosts, HttpPorts, Token};
use crate::services::Services;

/// The types of a response. The first is the default.
const MEDIA_TYPES: [&str; 3] =
    ["application/vnd.schemaregistry.v1+json", "application/vnd.schemaregistry+json", "application/json"];

/// A registry's HTTP server, whose ports are bound but not served yet.
pub(crate) struct RegistryServer(HttpPorts);

/// What a server takes from the cluster that it is part of. The default is for a registry that runs alone.
#[derive(Default)]
pub(crate) struct ServerOptions {
    pub token: Option<Token>,
    /// If present, each request needs one of these logins or the token.
    pub logins: Option<Logins>,
    /// For faults and findings.
    pub services: Option<Arc<Services>>,
    /// For `/v1/metadata/id`.
    pub kafka_cluster_id: String,
}

struct Api {
    registry: Arc<Registry>,
    access: AccessPolicy,
    bodies: BodyLimiter,
    services: Option<Arc<Services>>,
    kafka_cluster_id: String,
}

/// Ends a request by closing its connection.
#[derive(Debug, thiserror::Error)]
#[error("an injected fault has closed it")]
struct Disconnect;

/// The body of a successful response, or `None` for status 204.
type Reply = Result<Option<Vec<u8>>, RegistryError>;

impl RegistryServer {
    /// Binds each of `addresses`. The first one gives the URL. `host_names` are further names to accept in `Host`.
    pub fn bind(addresses: &[Address], host_names: Vec<String>) -> io::Result<Self> {
        HttpPorts::bind(addresses, host_names).map(Self)
    }

    pub fn url(&self) -> &str {
        &self.0.url
    }

    /// Serves requests in the background, on the current runtime.
    pub fn serve(self, registry: Arc<Registry>, options: ServerOptions) -> io::Result<()> {
        let api = Api::new(registry, self.0.hosts.clone(), options);
        self.0.serve(move |request| api.clone().respond(request))
    }
}

/// Answers one request as a registry that runs alone does.
#[cfg(any(test, fuzzing))]
pub(crate) async fn respond_without_socket(registry: Arc<Registry>, request: Request) -> Response {
    let api = Api::new(registry, AllowedHosts::default(), ServerOptions::default());
    api.respond(request).await.expect("only a fault closes a connection")
}

impl Api {
    fn new(registry: Arc<Registry>, hosts: AllowedHosts, options: ServerOptions) -> Arc<Self> {
        let ServerOptions { token, logins, services, kafka_cluster_id } = options;
        let access = AccessPolicy { hosts, token, logins };
        Arc::new(Self { registry, access, bodies: BodyLimiter::default(), services, kafka_cluster_id })
    }

    async fn respond(self: Arc<Self>, request: Request) -> Result<Response, Disconnect> {
        let (head, body) = request.into_parts();
        let received = async {
            self.access.check(&head.headers).await?;
            // The body is read even for an unknown route, so that the connection stays open.
            let body = self.bodies.read(body).await?;
            Ok((Route::parse(&head.method, &head.uri)?, body))
        };
        let reply = match received.await {
            Ok((route, body)) => self.handle_with_faults(route, &head, &body).await?,
            Err(error) => Err(error),
        };
        let body = reply.and_then(|body| body.map(|body| self.bodies.hold(body)).transpose());
        Ok(to_response(body, &head.headers))
    }

    /// Waits for every matching delay. Then the first other fault takes effect, as for a Kafka request.
    async fn handle_with_faults(&self, route: Route, head: &Parts, body: &[u8]) -> Result<Reply, Disconnect> {
        let services = self.services.as_ref().filter(|services| services.faults.has_active_faults());
        let actions = services.map(|it| it.faults.match_registry_request(&route.fault_info(), &it.host.random));
        let mut failure = None;
        for action in actions.into_iter().flatten() {
            match action {
                // A client that leaves ends the wait by cancelling the request.
                RegistryFaultAction::Delay(delay) => {
                    if delay.wait(std::future::pending()).await == DelayOutcome::Reset {
                        return Err(Disconnect);
                    }
                }
                other => failure = Some(other),
            }
        }
        let reply = self.handle(route, head, body);
        match failure {
            None | Some(RegistryFaultAction::Delay(_)) => Ok(reply.await),
            Some(RegistryFaultAction::Disconnect) => Err(Disconnect),
            Some(RegistryFaultAction::LoseResponse) => {
                drop(reply.await);
                Err(Disconnect)
            }
            Some(RegistryFaultAction::Error { code, applied }) => {
                if applied {
                    drop(reply.await);
                }
                Ok(Err(RegistryError::new(code, "An injected fault has failed this request")))
            }
        }
    }

    async fn handle(&self, mut route: Route, head: &Parts, body: &[u8]) -> Reply {
        if !body.is_empty() {
            check_content_type(&head.headers)?;
        }
        self.registry.refresh().await?;
        route.resolve_aliases(&self.registry);
        let Route { endpoint, subject, query } = &route;
        let reply = match endpoint {
            Endpoint::Read(read) if read.is_quick(query) => reads::answer(self, read, subject, query, body),
            Endpoint::Read(read) => {
                self.registry.run_blocking(|| reads::answer(self, read, subject, query, body)).await
            }
            Endpoint::Write(write) => writes::answer(&self.registry, write, subject, query, body).await,
        };
        reply.inspect_err(|error| self.emit_incompatibility(subject, error))
    }

    fn emit_incompatibility(&self, subject: &str, error: &RegistryError) {
        if let Some((services, found)) = self.services.as_ref().zip(error.incompatibility.as_ref()) {
            let level = &found.level.to_string();
            let reason = &found.reasons[0];
            services.events.emit(Event::IncompatibleSchema { subject, level, earlier_version: found.version, reason });
        }
    }
}

fn check_content_type(headers: &HeaderMap) -> Result<(), RegistryError> {
    let Some(given) = headers.get(CONTENT_TYPE) else { return Ok(()) };
    let is_known = |name: &str| MEDIA_TYPES.contains(&name) || name == "application/octet-stream";
    match media_types(given).any(|name| is_known(&name)) {
        true => Ok(()),
        false => Err(RegistryError::new(415, format!("HTTP 415 Unsupported Media Type: send {}", MEDIA_TYPES[0]))),
    }
}

/// Returns the types in a header, in lower case and without their parameters.
fn media_types(header: &HeaderValue) -> impl Iterator<Item = String> {
    let listed = header.to_str().unwrap_or_default().split(',');
    listed.map(|item| item.split(';').next().unwrap_or_default().trim().to_ascii_lowercase())
}

fn to_response(reply: Result<Option<Bytes>, RegistryError>, request: &HeaderMap) -> Response {
    let accepted = Vec::from_iter(request.get(ACCEPT).into_iter().flat_map(media_types));
    let media_type = MEDIA_TYPES.into_iter().find(|known| accepted.iter().any(|name| name == known));
    let content_type = [(CONTENT_TYPE, media_type.unwrap_or(MEDIA_TYPES[0]))];
    match reply {
        Ok(Some(body)) => (content_type, body).into_response(),
        Ok(None) => StatusCode::NO_CONTENT.into_response(),
        Err(error) => {
            let status = StatusCode::from_u16(error.status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
            let challenge =
                (status == StatusCode::UNAUTHORIZED).then_some([(WWW_AUTHENTICATE, "Basic realm=\"Ottla\"")]);
            (status, content_type, challenge, serde_json::to_vec(&error).unwrap_or_default()).into_response()
        }
    }
}
