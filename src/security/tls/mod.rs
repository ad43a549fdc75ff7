//! TLS, configured by Kafka's `ssl.*` properties and following Java's rules for keystores and certificates. Kafka's
//! counterpart is `SslFactory`.

mod client;
mod der;
mod formats;
mod jks;
mod local_ca;
mod path;
mod principal;
mod signatures;
mod stores;
mod trust;
mod webpki_form;

use std::sync::Arc;

pub(crate) use client::client_config;
pub(super) use local_ca::LocalCa;
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::CertificateDer;
use rustls::server::NoClientAuth;
use rustls::server::danger::ClientCertVerifier;
use rustls::sign::SingleCertAndKey;
use rustls::version::{TLS12, TLS13};
use rustls::{ServerConfig, SupportedCipherSuite, SupportedProtocolVersion};

use self::principal::SslPrincipalMapper;
use self::trust::{ClientVerifier, TrustManager};
use crate::config::{ConfigError, Properties, items};

/// Protocols that Java has disabled. Listing them has no effect in Kafka either, so they are ignored.
const DISABLED_PROTOCOLS: [&str; 4] = ["SSLv2Hello", "SSLv3", "TLSv1", "TLSv1.1"];

/// One listener's TLS configuration.
pub(crate) struct ServerTls {
    pub config: Arc<ServerConfig>,
    principal_mapper: SslPrincipalMapper,
}

impl ServerTls {
    pub(super) fn load(properties: &Properties) -> Result<Self, ConfigError> {
        let provider = provider(properties)?;
        let identity = stores::identity(properties, &provider)?.ok_or_else(|| {
            ConfigError::new("it has no certificate: set ssl.keystore.location, or give --tls to have one made")
        })?;
        let trusted = stores::trusted(properties)?;
        let verifier: Arc<dyn ClientCertVerifier> = match (get(properties, "ssl.client.auth"), trusted) {
            (None | Some("none"), _) => Arc::new(NoClientAuth),
            (Some("required"), None) => {
                return Err(ConfigError::new(
                    "ssl.client.auth is required, and no authority is trusted: set ssl.truststore.location",
                ));
            }
            (Some(mode), trusted) => Arc::new(ClientVerifier::new(
                TrustManager::new(trusted.unwrap_or_default(), &provider),
                mode == "required",
            )),
        };
        let config = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&versions(properties)?)
            .map_err(no_cipher_suite)?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity)));
        let rules = get(properties, "ssl.principal.mapping.rules").unwrap_or("DEFAULT");
        let principal_mapper =
            SslPrincipalMapper::parse(rules).map_err(|error| error.with_context("ssl.principal.mapping.rules"))?;
        Ok(Self { config: Arc::new(config), principal_mapper })
    }

    /// Returns the principal of a client's verified certificate.
    pub fn principal(&self, certificate: &CertificateDer<'_>) -> anyhow::Result<Arc<str>> {
        let subject = principal::distinguished_name(trust::parse(certificate)?.subject());
        match self.principal_mapper.apply(&subject) {
            Some(name) => Ok(format!("User:{name}").into()),
            None => anyhow::bail!("none of ssl.principal.mapping.rules matches the certificate of {subject:?}"),
        }
    }
}

fn provider(properties: &Properties) -> Result<Arc<CryptoProvider>, ConfigError> {
    #[expect(deprecated, reason = "it lacks post-quantum key exchange, as Java does, and the other is slow to build")]
    let mut provider = ring::default_provider();
    let wanted = list(properties, "ssl.cipher.suites");
    if !wanted.is_empty() {
        let java_name = |suite: &SupportedCipherSuite| format!("{:?}", suite.suite()).replace("TLS13_", "TLS_");
        provider.cipher_suites.retain(|suite| wanted.contains(&java_name(suite).as_str()));
    }
    if provider.cipher_suites.is_empty() { Err(no_cipher_suite(())) } else { Ok(Arc::new(provider)) }
}

fn no_cipher_suite<E>(_: E) -> ConfigError {
    ConfigError::new(
        "ssl.cipher.suites has none that Ottla provides for ssl.enabled.protocols: list one of TLS 1.3, or one of \
         TLS 1.2 with ECDHE and GCM or ChaCha20",
    )
}

fn versions(properties: &Properties) -> Result<Vec<&'static SupportedProtocolVersion>, ConfigError> {
    let names = list(properties, "ssl.enabled.protocols");
    if names.is_empty() {
        return Ok(vec![&TLS13, &TLS12]);
    }
    let version = |name: &&str| match *name {
        "TLSv1.3" => Some(&TLS13),
        "TLSv1.2" => Some(&TLS12),
        _ => None,
    };
    let versions: Option<Vec<_>> =
        names.iter().filter(|name| !DISABLED_PROTOCOLS.contains(name)).map(version).collect();
    versions.filter(|versions| !versions.is_empty()).ok_or_else(|| {
        ConfigError::new(format!("ssl.enabled.protocols is {:?}: list TLSv1.2, TLSv1.3 or both", names.join(",")))
    })
}

fn get<'a>(properties: &'a Properties, name: &str) -> Option<&'a str> {
    properties.get(name).map(|value| value.trim())
}

fn list<'a>(properties: &'a Properties, name: &str) -> Vec<&'a str> {
    items(get(properties, name).unwrap_or_default()).collect()
}
