//! The certificate authority (CA) that `--tls` generates. It is kept in the data directory, so clients can keep
//! trusting it across restarts. The brokers' certificate is issued again at each start, since their addresses may have
//! changed.

use std::collections::BTreeSet;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, KeyUsagePurpose};
use rustls::pki_types::{CertificateDer, UnixTime};
use tempfile::NamedTempFile;

use super::path::Purpose;
use super::trust::TrustManager;
use super::{formats, provider};
use crate::config::Properties;

/// The directory of the keys and certificates, under the data directory.
const LOCAL_DIR: &str = "tls";
const THIS_MACHINE: [&str; 3] = ["localhost", "127.0.0.1", "::1"];
/// P-256, because every client supports it and its keys are the quickest to generate.
static CURVE: &rcgen::SignatureAlgorithm = &rcgen::PKCS_ECDSA_P256_SHA256;

pub(in crate::security) struct LocalCa {
    /// The file with the CA's certificate, for clients to trust.
    pub file: PathBuf,
    certificate: String,
    /// The brokers' private key and certificate, in PEM.
    server: String,
}

impl LocalCa {
    pub fn open(data_dir: &Path, hosts: impl Iterator<Item = String>) -> anyhow::Result<Self> {
        let dir = data_dir.join(LOCAL_DIR);
        Self::make(&dir, hosts).with_context(|| format!("cannot make the certificates of --tls in {dir:?}"))
    }

    fn make(dir: &Path, hosts: impl Iterator<Item = String>) -> anyhow::Result<Self> {
        std::fs::create_dir_all(dir)?;
        let file = dir.join("ca.pem");
        let key_file = dir.join("ca-key.pem");
        let (key, certificate) = match read(&key_file)? {
            Some(key) => (KeyPair::from_pem(&key).context("ca-key.pem is damaged, so remove it")?, read(&file)?),
            None => (KeyPair::generate_for(CURVE)?, None),
        };
        let mut authority = named("Ottla local authority", CertificateParams::default());
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let certificate = match certificate {
            Some(certificate) => certificate,
            None => {
                let certificate = authority.self_signed(&key)?.pem();
                std::fs::write(&file, &certificate)?;
                write_secret(&key_file, &key.serialize_pem())?;
                certificate
            }
        };

        let hosts: BTreeSet<_> = hosts.chain(THIS_MACHINE.map(String::from)).collect();
        let mut brokers = named("Ottla", CertificateParams::new(Vec::from_iter(hosts))?);
        let own_key = KeyPair::generate_for(CURVE)?;
        brokers.use_authority_key_identifier_extension = true;
        let signed = brokers.signed_by(&own_key, &Issuer::new(authority, key))?;
        ensure!(
            would_trust(&certificate, signed.der())?,
            "ca.pem is damaged, or is not what Ottla made for ca-key.pem, so remove it"
        );
        let server = own_key.serialize_pem() + &signed.pem();
        write_secret(&dir.join("server.pem"), &server)?;
        Ok(Self { file, certificate, server })
    }

    /// Adds the generated keystore and truststore to a listener's properties, each unless the listener has its own.
    pub fn add_missing_stores(&self, properties: &mut Properties) {
        let (key, chain) = self.server.split_at(self.server.find("-----BEGIN CERTIFICATE").unwrap_or_default());
        let key_store = [("key", key), ("certificate.chain", chain)];
        for (store, inline) in [("keystore", &key_store[..]), ("truststore", &[("certificates", &*self.certificate)])] {
            let name = |property: &str| format!("ssl.{store}.{property}");
            if !["location", inline[0].0].iter().any(|property| properties.contains_key(&name(property))) {
                let settings = inline.iter().chain(&[("type", "PEM")]);
                properties.extend(settings.map(|(property, value)| (name(property), value.to_string())));
            }
        }
    }
}

/// Returns true if a client that trusts `authority`, a PEM certificate, would accept `server`.
fn would_trust(authority: &str, server: &CertificateDer<'_>) -> anyhow::Result<bool> {
    let trust =
        TrustManager::new(formats::pem_certificates(authority).unwrap_or_default(), &*provider(&Properties::new())?);
    Ok(trust.verify(server, &[], UnixTime::now(), Purpose::Server).is_ok())
}

fn named(name: &str, mut params: CertificateParams) -> CertificateParams {
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

fn read(path: &Path) -> std::io::Result<Option<String>> {
    match std::fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(|text| Some(text).filter(|text| !text.is_empty())),
    }
}

/// Writes a file atomically, readable only by its owner.
fn write_secret(path: &Path, content: &str) -> std::io::Result<()> {
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(content.as_bytes())?;
    file.persist(path).map(drop).map_err(|error| error.error)
}
