//! Access control for the HTTP API: the `Origin` and `Host` headers, and the bearer token.

use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{AUTHORIZATION, HOST, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::{ErrorResponse, HEALTH, SNAPSHOT};
use crate::http_server::{AllowedHosts, HttpPeer, Token, is_cross_origin};

pub(super) struct AccessPolicy {
    pub hosts: AllowedHosts,
    pub token: Option<Token>,
}

/// The middleware that rejects requests which [`AccessPolicy`] does not allow.
pub(super) async fn check(
    State(access): State<Arc<AccessPolicy>>,
    ConnectInfo(peer): ConnectInfo<HttpPeer>,
    request: Request,
    next: Next,
) -> Response {
    match access.check_access(request.uri().path(), request.headers(), peer) {
        Ok(()) => next.run(request).await,
        Err(error @ ErrorResponse(StatusCode::UNAUTHORIZED, _)) => {
            ([(WWW_AUTHENTICATE, "Bearer")], error).into_response()
        }
        Err(error) => error.into_response(),
    }
}

impl AccessPolicy {
    fn check_access(&self, path: &str, headers: &HeaderMap, peer: HttpPeer) -> Result<(), ErrorResponse> {
        let header = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let host = header(HOST).unwrap_or_default();
        let has_token =
            self.token.as_ref().zip(header(AUTHORIZATION)).is_some_and(|(token, given)| token.matches_header(given));
        if is_cross_origin(headers) {
            return Err(ErrorResponse::new(
                StatusCode::FORBIDDEN,
                "a web page from another origin may not call this API",
            ));
        }
        // A foreign page cannot have the token, so a request that has it may use any host name.
        if !has_token && !self.hosts.allows(host) {
            let remedy = "use an IP address, localhost or an advertised host, or set OTTLA_HTTP_TOKEN on both sides";
            return Err(ErrorResponse::new(
                StatusCode::FORBIDDEN,
                format!("this API does not answer to {host:?}: {remedy}"),
            ));
        }
        if !has_token && self.token.is_some() && path != HEALTH {
            let message = "this cluster needs its bearer token: set OTTLA_HTTP_TOKEN to the one that it was started with, \
                or to the one in its console link or ready file";
            return Err(ErrorResponse::new(StatusCode::UNAUTHORIZED, message));
        }
        // Snapshots are restricted further, because the caller chooses where the files are written.
        if !has_token && !peer.is_loopback && path == SNAPSHOT {
            let message = "a snapshot is written only for a caller on loopback, or one with a token: run `ottla snapshot` \
                where Ottla runs, as with `docker exec`, or set OTTLA_HTTP_TOKEN on both sides";
            return Err(ErrorResponse::new(StatusCode::FORBIDDEN, message));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_needs_a_loopback_peer_or_a_token() {
        let headers = HeaderMap::from_iter(
            [(HOST, "localhost"), (AUTHORIZATION, "Bearer sesame")].map(|(name, value)| (name, value.parse().unwrap())),
        );
        let allowed = |is_loopback, token: Option<&str>| {
            let token = token.and_then(|token| Token::new(token.to_owned()));
            let access = AccessPolicy { hosts: AllowedHosts::default(), token };
            [SNAPSHOT, "/v1/brokers"]
                .map(|path| access.check_access(path, &headers, HttpPeer { is_loopback, is_local: true }).is_ok())
        };

        assert_eq!(allowed(false, None), [false, true]);
        assert_eq!([allowed(true, None), allowed(false, Some("sesame"))], [[true; 2]; 2]);
    }
}
