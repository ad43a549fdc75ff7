//! A client's `security.protocol`, and the `ssl.*` and `sasl.*` properties that go with it, by the Java client's names.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, StreamOwned};

use super::sasl::Credentials;
use crate::cli::client::error::{Error, Result};
use crate::cli::client::properties::Properties;
use crate::cli::environment;
use crate::config::{Address, Protocol};
use crate::security::tls;

#[derive(Clone)]
pub(super) struct Security {
    tls: Option<Arc<ClientConfig>>,
    pub credentials: Option<Credentials>,
}

pub(super) trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

impl Security {
    pub fn take(properties: &mut Properties) -> Result<Self> {
        let protocol: Option<Protocol> = properties.take("security.protocol")?;
        Ok(Self {
            tls: protocol.is_some_and(Protocol::has_tls).then(|| tls_config(properties)).transpose()?,
            credentials: protocol.is_some_and(Protocol::has_sasl).then(|| Credentials::take(properties)).transpose()?,
        })
    }

    /// A TLS handshake takes place at the stream's first use.
    pub fn wrap(&self, socket: TcpStream, address: &Address) -> Result<Box<dyn Stream>> {
        let Some(config) = &self.tls else { return Ok(Box::new(socket)) };
        let name = ServerName::try_from(address.host.clone())
            .map_err(|_| Error::Invalid(format!("no certificate can be for the host {:?}", address.host)))?;
        Ok(Box::new(StreamOwned::new(ClientConnection::new(config.clone(), name).map_err(Error::invalid)?, socket)))
    }
}

/// With no trust store of its own, a client trusts the authority of `ottla run --tls`, or else those of the system.
fn tls_config(properties: &mut Properties) -> Result<Arc<ClientConfig>> {
    let mut ssl = properties.take_family("ssl.");
    if !["ssl.truststore.location", "ssl.truststore.certificates"].iter().any(|name| ssl.contains_key(*name)) {
        let authorities = environment::path("OTTLA_CA_FILE").or_else(|| openssl_probe::probe().cert_file);
        let authorities = authorities.ok_or_else(|| Error::invalid("TLS needs ssl.truststore.location"))?;
        ssl.insert("ssl.truststore.location".to_owned(), authorities.to_string_lossy().into_owned());
        ssl.insert("ssl.truststore.type".to_owned(), "PEM".to_owned());
    }
    Ok(Arc::new(tls::client_config(&ssl)?))
}
