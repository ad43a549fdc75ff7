//! Tells a command which cluster it has reached, in a header of `/health`, which needs no token.
//!
//! The command uses it to decide whether to act on an address that it guessed, and to find the token in the data
//! directory.

use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::{HEALTH, HttpPeer};
use crate::cluster::ClusterRuntime;

/// The header that holds a [`ClusterIdentity`] as Base64-encoded JSON.
const HEADER: &str = "ottla-identity";

/// Identifies a cluster. The default is what a command assumes if the server sends no such header.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ClusterIdentity {
    pub is_ephemeral: bool,
    /// Sent only to peers on the same machine.
    pub data_dir: Option<PathBuf>,
    /// The directory that Ottla was started in. Sent only to peers on the same machine.
    pub working_dir: Option<PathBuf>,
}

impl ClusterIdentity {
    pub(super) fn of(runtime: &ClusterRuntime) -> Self {
        // JSON cannot hold a path that is not UTF-8.
        let utf8 = |path: std::io::Result<PathBuf>| path.ok().filter(|path| path.to_str().is_some());
        Self {
            is_ephemeral: !runtime.state.is_persistent,
            data_dir: utf8(std::path::absolute(runtime.data_dir())),
            working_dir: utf8(std::env::current_dir()),
        }
    }

    pub fn from_headers(headers: &HeaderMap) -> Option<Self> {
        serde_json::from_slice(&BASE64_STANDARD.decode(headers.get(HEADER)?).ok()?).ok()
    }

    fn to_header(&self) -> Option<HeaderValue> {
        BASE64_STANDARD.encode(serde_json::to_vec(self).ok()?).try_into().ok()
    }
}

/// The middleware that adds the header to `/health`, even if every broker is down. A request that is rejected for its
/// `Host` or `Origin` does not get it.
pub(super) async fn add_to_health(
    State(identity): State<Arc<ClusterIdentity>>,
    ConnectInfo(peer): ConnectInfo<HttpPeer>,
    request: Request,
    next: Next,
) -> Response {
    let is_health = request.uri().path() == HEALTH;
    let mut response = next.run(request).await;
    if is_health && response.status() != StatusCode::FORBIDDEN {
        let without_paths = ClusterIdentity { is_ephemeral: identity.is_ephemeral, ..ClusterIdentity::default() };
        let header = if peer.is_local { identity.to_header() } else { without_paths.to_header() };
        if let Some(value) = header {
            response.headers_mut().insert(HEADER, value);
        }
    }
    response
}
