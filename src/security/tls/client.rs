//! The client's side of TLS, for `crate::client`.

use std::net::IpAddr;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::sign::SingleCertAndKey;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use x509_parser::prelude::{GeneralName, X509Certificate};

use super::path::Purpose;
use super::trust::{self, TrustManager};
use super::{get, no_cipher_suite, provider, stores, versions};
use crate::config::{ConfigError, Properties};

pub(crate) fn client_config(properties: &Properties) -> Result<ClientConfig, ConfigError> {
    let provider = provider(properties)?;
    let trusted = stores::trusted(properties)?
        .ok_or_else(|| ConfigError::new("no certificate authority is trusted: set ssl.truststore.location"))?;
    let checks_name = get(properties, "ssl.endpoint.identification.algorithm") != Some("");
    let verifier = ServerVerifier { trust: TrustManager::new(trusted, &provider), checks_name };
    let identity = stores::identity(properties, &provider)?;
    let builder = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&versions(properties)?)
        .map_err(no_cipher_suite)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    Ok(match identity {
        Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
        None => builder.with_no_client_auth(),
    })
}

#[derive(Debug)]
struct ServerVerifier {
    trust: TrustManager,
    checks_name: bool,
}

impl ServerCertVerifier for ServerVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        others: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.trust.verify(leaf, others, now, Purpose::Server)?;
        if self.checks_name && !matches_host(&trust::parse(leaf)?, &name.to_str()) {
            return Err(CertificateError::NotValidForName.into());
        }
        Ok(ServerCertVerified::assertion())
    }

    trust::check_signatures_with_trust!();
}

/// Returns true if the certificate is valid for `host`. As in Java, the common name is used if the certificate lists no
/// DNS name.
fn matches_host(certificate: &X509Certificate<'_>, host: &str) -> bool {
    let alternatives = certificate.subject_alternative_name().ok().flatten();
    let alternatives = alternatives.map_or(&[][..], |extension| &extension.value.general_names);
    match host.parse() {
        Ok(IpAddr::V4(address)) => return alternatives.contains(&GeneralName::IPAddress(&address.octets())),
        Ok(IpAddr::V6(address)) => return alternatives.contains(&GeneralName::IPAddress(&address.octets())),
        Err(_) => {}
    }
    let listed =
        alternatives.iter().filter_map(|name| if let GeneralName::DNSName(name) = name { Some(*name) } else { None });
    let mut names: Vec<_> = listed.collect();
    if names.is_empty() {
        names.extend(certificate.subject().iter_common_name().last().and_then(|name| name.as_str().ok()));
    }
    let wildcard = host.split_once('.').map(|(_, domain)| format!("*.{domain}"));
    names.iter().any(|name| [host].into_iter().chain(wildcard.as_deref()).any(|form| name.eq_ignore_ascii_case(form)))
}
