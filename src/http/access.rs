//! Who may call the HTTP API.
//!
//! A web page from elsewhere reaches a local port in two ways. It sends a request across origins,
//! which carries its `Origin`; or it points its own name at this machine (DNS rebinding), and the
//! request carries that name as its `Host`. Both are refused.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::rand::{SecureRandom, SystemRandom};
use subtle::ConstantTimeEq;

use super::{HEALTH, Peer, Refusal, SNAPSHOT};

/// Nobody can register a name under these, which containers and pods use for each other.
const PRIVATE_SUFFIXES: [&str; 3] = [".internal", ".svc", ".cluster.local"];

pub(super) struct Access {
    /// The names that this machine was given in the settings, in lower case.
    pub names: Vec<String>,
    pub token: Option<Token>,
    pub on_loopback: bool,
}

/// A bearer token. It has no `Debug`, so it cannot be logged by accident.
#[derive(Clone)]
pub(crate) struct Token(String);

pub(super) async fn check(
    State(access): State<Arc<Access>>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    request: Request,
    next: Next,
) -> Response {
    match access.admit(request.uri().path(), request.headers(), peer) {
        Ok(()) => next.run(request).await,
        Err(refusal @ Refusal(StatusCode::UNAUTHORIZED, _)) => {
            ([(WWW_AUTHENTICATE, "Bearer")], refusal).into_response()
        }
        Err(refusal) => refusal.into_response(),
    }
}

impl Access {
    fn admit(&self, path: &str, headers: &HeaderMap, peer: Peer) -> Result<(), Refusal> {
        let header = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let host = header(HOST).unwrap_or_default();
        let has_token = self.token.as_ref().zip(header(AUTHORIZATION)).is_some_and(|(token, given)| token.is_in(given));
        if header(ORIGIN)
            .is_some_and(|origin| !origin.split_once("://").is_some_and(|it| it.1.eq_ignore_ascii_case(host)))
        {
            return Err(Refusal::new(StatusCode::FORBIDDEN, "a web page from another origin may not call this API"));
        }
        // No page from elsewhere has the token, so with it any name will do.
        if !has_token && !self.answers_to(host) {
            let remedy = "use an IP address, localhost or an advertised host, or set OTTLA_HTTP_TOKEN on both sides";
            return Err(Refusal::new(StatusCode::FORBIDDEN, format!("this API does not answer to {host:?}: {remedy}")));
        }
        if !has_token && self.token.is_some() && path != HEALTH {
            let message = "this cluster needs its bearer token: set OTTLA_HTTP_TOKEN to the one that it was started with, \
                or to the one in its console link or ready file";
            return Err(Refusal::new(StatusCode::UNAUTHORIZED, message));
        }
        // The caller chooses where the files are written.
        if !has_token && !peer.is_loopback && path == SNAPSHOT {
            let message = "a snapshot is written only for a caller on loopback, or one with a token: run `ottla snapshot` \
                where Ottla runs, as with `docker exec`, or set OTTLA_HTTP_TOKEN on both sides";
            return Err(Refusal::new(StatusCode::FORBIDDEN, message));
        }
        Ok(())
    }

    fn answers_to(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let name = authority.host().trim_matches(['[', ']']).to_ascii_lowercase();
        let is_local = name.parse::<IpAddr>().is_ok() || name == "localhost" || name.ends_with(".localhost");
        let is_private = !name.contains('.') || PRIVATE_SUFFIXES.iter().any(|suffix| name.ends_with(suffix));
        is_local || self.names.contains(&name) || (is_private && !self.on_loopback)
    }
}

impl Token {
    /// None unless a header can carry it as it is.
    pub fn new(secret: String) -> Option<Self> {
        secret.bytes().all(|byte| byte.is_ascii_graphic()).then_some(Self(secret))
    }

    /// 192 random bits, in characters that a URL can carry as they are.
    pub fn generate() -> Self {
        let mut bytes = [0; 24];
        SystemRandom::new().fill(&mut bytes).expect("the operating system has random numbers");
        Self(BASE64_URL_SAFE_NO_PAD.encode(bytes))
    }

    pub fn secret(&self) -> &str {
        &self.0
    }

    /// The value of an `Authorization` header.
    pub fn header(&self) -> String {
        format!("Bearer {}", self.0)
    }

    /// The time taken does not tell how much of a guess was right.
    fn is_in(&self, header: &str) -> bool {
        let Some((scheme, given)) = header.split_once(' ') else { return false };
        scheme.eq_ignore_ascii_case("bearer") && given.as_bytes().ct_eq(self.0.as_bytes()).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the API answers to `host` when it is bound to loopback, and when it is not.
    fn answers(host: &str) -> [bool; 2] {
        [true, false]
            .map(|on_loopback| Access { names: vec!["kafka.test".into()], token: None, on_loopback }.answers_to(host))
    }

    #[test]
    fn addresses_and_configured_names_are_always_answered() {
        for host in ["127.0.0.1:9080", "[::1]:9080", "10.0.0.7", "LOCALHOST:1", "app.localhost", "Kafka.Test:9080"] {
            assert_eq!(answers(host), [true, true], "{host}");
        }
    }

    #[test]
    fn the_names_of_containers_are_answered_only_beyond_loopback() {
        for host in ["kafka:9080", "host.docker.internal", "kafka.ci.svc.cluster.local:9080"] {
            assert_eq!(answers(host), [false, true], "{host}");
        }
    }

    #[test]
    fn a_snapshot_needs_a_loopback_peer_or_a_token() {
        let headers = HeaderMap::from_iter(
            [(HOST, "localhost"), (AUTHORIZATION, "Bearer sesame")].map(|(name, value)| (name, value.parse().unwrap())),
        );
        let admitted = |is_loopback, token: Option<&str>| {
            let token = token.and_then(|token| Token::new(token.to_owned()));
            let access = Access { names: Vec::new(), token, on_loopback: false };
            [SNAPSHOT, "/v1/brokers"]
                .map(|path| access.admit(path, &headers, Peer { is_loopback, is_local: true }).is_ok())
        };

        assert_eq!(admitted(false, None), [false, true]);
        assert_eq!([admitted(true, None), admitted(false, Some("sesame"))], [[true; 2]; 2]);
    }

    #[test]
    fn a_name_that_anyone_could_register_is_never_answered() {
        for host in ["", "example.com", "localhost.example.com", "127.0.0.1.example.com:9080", "localhost@example.com"]
        {
            assert_eq!(answers(host), [false, false], "{host}");
        }
    }
}
