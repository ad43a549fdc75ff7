//! Access control for the registry: the HTTP API's rules for `Origin` and `Host`, and on a secured cluster a login.

use std::sync::Arc;

use axum::http::HeaderMap;
use axum::http::header::{AUTHORIZATION, HOST};
use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::sync::Semaphore;

use crate::controller::MetadataStore;
use crate::http_server::{AllowedHosts, Token, is_cross_origin};
use crate::registry::RegistryError;
use crate::security::sasl::SaslConfig;
use crate::task::block_in_place;

/// How many passwords are checked at once. A SCRAM credential takes milliseconds of a thread.
const MAX_CONCURRENT_CHECKS: usize = 2;

pub(super) struct AccessPolicy {
    pub hosts: AllowedHosts,
    pub token: Option<Token>,
    pub logins: Option<Logins>,
}

/// The users who can log in to a cluster with a password, by PLAIN or SCRAM on any of its listeners.
pub(crate) struct Logins {
    listeners: Vec<Arc<SaslConfig>>,
    metadata: Arc<MetadataStore>,
    checks: Semaphore,
}

impl AccessPolicy {
    pub async fn check(&self, headers: &HeaderMap) -> Result<(), RegistryError> {
        if is_cross_origin(headers) {
            return Err(RegistryError::new(403, "A web page from another origin may not call this registry"));
        }
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        // A foreign page has neither the token nor a password, so a request with one may use any host name.
        if self.authenticates(header(AUTHORIZATION)).await {
            return Ok(());
        }
        if !self.hosts.allows(header(HOST)) {
            let remedy = "use an IP address, localhost or an advertised host";
            return Err(RegistryError::new(
                403,
                format!("This registry does not answer to {:?}: {remedy}", header(HOST)),
            ));
        }
        match self.logins {
            Some(_) => Err(RegistryError::new(
                401,
                "Unauthorized: send a SASL user's name and password with basic authentication, or the cluster's token",
            )),
            None => Ok(()),
        }
    }

    async fn authenticates(&self, authorization: &str) -> bool {
        let Some((user, password)) = basic_credentials(authorization) else {
            return self.token.as_ref().is_some_and(|token| token.matches_header(authorization));
        };
        // Many clients can send only a name and a password, so the token also serves as the password of any name.
        if self.token.as_ref().is_some_and(|token| token.matches(&password)) {
            return true;
        }
        match &self.logins {
            Some(logins) => logins.accepts(&user, &password).await,
            None => false,
        }
    }
}

impl Logins {
    pub fn new(listeners: Vec<Arc<SaslConfig>>, metadata: Arc<MetadataStore>) -> Self {
        Self { listeners, metadata, checks: Semaphore::new(MAX_CONCURRENT_CHECKS) }
    }

    async fn accepts(&self, user: &str, password: &str) -> bool {
        let _permit = self.checks.acquire().await;
        let scram = |mechanism| self.metadata.image().credential(user, mechanism).cloned();
        block_in_place(|| self.listeners.iter().any(|listener| listener.accepts_password(user, password, scram)))
    }
}

fn basic_credentials(authorization: &str) -> Option<(String, String)> {
    let (_, encoded) = authorization.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?;
    let decoded = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
    decoded.split_once(':').map(|(user, password)| (user.to_owned(), password.to_owned()))
}
