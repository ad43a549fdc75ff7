//! The rules for the `Origin` and `Host` headers.
//!
//! A foreign web page can reach a local port in two ways. It can send a cross-origin request, which carries the page's
//! `Origin`. Or it can point its own domain at this machine (DNS rebinding), and the request then carries that domain
//! as its `Host`. Both are rejected.

use std::net::IpAddr;

use axum::http::HeaderMap;
use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;

/// Domain suffixes that containers and pods use for each other. Nobody can register a public name under them.
const PRIVATE_SUFFIXES: [&str; 3] = [".internal", ".svc", ".cluster.local"];

/// The names that a server answers to.
#[derive(Clone, Default)]
pub(crate) struct AllowedHosts {
    /// This machine's host names from the settings, in lower case.
    pub(super) names: Vec<String>,
    /// Whether the server is bound only to loopback addresses.
    pub(super) on_loopback: bool,
}

impl AllowedHosts {
    /// Whether a `Host` header names this machine in a way that DNS rebinding cannot produce.
    pub fn allows(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let name = authority.host().trim_matches(['[', ']']).to_ascii_lowercase();
        let is_local = name.parse::<IpAddr>().is_ok() || name == "localhost" || name.ends_with(".localhost");
        let is_private = !name.contains('.') || PRIVATE_SUFFIXES.iter().any(|suffix| name.ends_with(suffix));
        is_local || self.names.contains(&name) || (is_private && !self.on_loopback)
    }
}

/// Whether a request comes from a web page of another origin.
pub(crate) fn is_cross_origin(headers: &HeaderMap) -> bool {
    let header = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let host = header(HOST).unwrap_or_default();
    header(ORIGIN).is_some_and(|origin| !origin.split_once("://").is_some_and(|it| it.1.eq_ignore_ascii_case(host)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a server allows `host` when it is bound to loopback, and when it is not.
    fn answers(host: &str) -> [bool; 2] {
        [true, false].map(|on_loopback| AllowedHosts { names: vec!["kafka.test".into()], on_loopback }.allows(host))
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
    fn a_name_that_anyone_could_register_is_never_answered() {
        for host in ["", "example.com", "localhost.example.com", "127.0.0.1.example.com:9080", "localhost@example.com"]
        {
            assert_eq!(answers(host), [false, false], "{host}");
        }
    }
}
