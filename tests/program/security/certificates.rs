//! Test certificates, the key stores that hold them, and TLS clients that use them.

use std::sync::Arc;
use std::time::SystemTime;

use p12_keystore::{KeyStoreEntry, PrivateKey, PrivateKeyChain};
use p256::ecdsa::signature::hazmat::PrehashSigner;
use rcgen::{BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair, SigningKey};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore, SupportedProtocolVersion};
use x509_parser::prelude::{FromDer, X509Certificate};

/// Key derivation iterations. Real tools use far more, which is slow in a debug build.
const ITERATIONS: u32 = 2;
const ECDSA_WITH_SHA_256: &[u8] = b"\x30\x0a\x06\x08\x2a\x86\x48\xce\x3d\x04\x03\x02";
const ECDSA_WITH_SHA_512: &[u8] = b"\x30\x0a\x06\x08\x2a\x86\x48\xce\x3d\x04\x03\x04";
static CURVE: &rcgen::SignatureAlgorithm = &rcgen::PKCS_ECDSA_P256_SHA256;

pub struct Identity {
    params: CertificateParams,
    pub key: KeyPair,
    /// The certificate chain, starting with the identity's own.
    pub chain: Vec<CertificateDer<'static>>,
}

/// The subject is `CN=name,O=Tests`.
pub fn params(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, "Tests");
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

pub fn authority(name: &str) -> CertificateParams {
    let mut params = params(name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

impl Identity {
    pub fn self_signed(params: CertificateParams) -> Self {
        let key = KeyPair::generate_for(CURVE).unwrap();
        Self { chain: vec![params.self_signed(&key).unwrap().into()], params, key }
    }

    pub fn issue(&self, params: CertificateParams) -> Self {
        let key = KeyPair::generate_for(CURVE).unwrap();
        let certificate = params.signed_by(&key, &Issuer::from_params(&self.params, &self.key)).unwrap();
        Self { chain: [vec![certificate.into()], self.chain.clone()].concat(), params, key }
    }

    pub fn issue_for_localhost(&self) -> Self {
        self.issue(CertificateParams::new(["localhost".to_owned()]).unwrap())
    }

    /// Issues an X.509 version 1 certificate, which has no version field, as `openssl x509 -req` does.
    pub fn issue_version_1(&self, name: &str) -> Self {
        const VERSION_3: &[u8] = b"\xa0\x03\x02\x01\x02";
        let mut identity = self.issue(params(name));
        let content = X509Certificate::from_der(&identity.chain[0]).unwrap().1.tbs_certificate.as_ref().to_vec();
        let start = content.windows(VERSION_3.len()).position(|bytes| bytes == VERSION_3).unwrap();
        let content = element(0x30, &content[start + VERSION_3.len()..]);
        let signature = element(0x03, &[&[0], &self.key.sign(&content).unwrap()[..]].concat());
        identity.chain[0] = element(0x30, &[&content, ECDSA_WITH_SHA_256, &signature].concat()).into();
        identity
    }

    /// Issues a certificate whose signature covers the SHA-512 of its content, or else of `other_content`.
    pub fn issue_with_sha_512(&self, name: &str, other_content: Option<&[u8]>) -> Self {
        let mut identity = self.issue(params(name));
        let mut content = X509Certificate::from_der(&identity.chain[0]).unwrap().1.tbs_certificate.as_ref().to_vec();
        let start = content.windows(ECDSA_WITH_SHA_256.len()).position(|bytes| bytes == ECDSA_WITH_SHA_256).unwrap();
        content[start..][..ECDSA_WITH_SHA_512.len()].copy_from_slice(ECDSA_WITH_SHA_512);
        let key = p256::ecdsa::SigningKey::from_slice(&self.key.serialized_der()[36..68]).unwrap();
        let hash = ring::digest::digest(&ring::digest::SHA512, other_content.unwrap_or(&content));
        let signature: p256::ecdsa::Signature = key.sign_prehash(hash.as_ref()).unwrap();
        let signature = element(0x03, &[&[0], signature.to_der().as_bytes()].concat());
        identity.chain[0] = element(0x30, &[&content, ECDSA_WITH_SHA_512, &signature].concat()).into();
        identity
    }

    /// Issues another certificate for the key of `holder`.
    pub fn reissue(&self, holder: &Self, params: CertificateParams) -> CertificateDer<'static> {
        params.signed_by(&holder.key, &Issuer::from_params(&self.params, &self.key)).unwrap().into()
    }

    pub fn certificate_pem(&self) -> String {
        pkcs8::der::pem::encode_string("CERTIFICATE", pkcs8::LineEnding::LF, &self.chain[0]).unwrap()
    }

    pub fn encrypted_key_pem(&self, password: &str) -> String {
        let scheme =
            pkcs8::pkcs5::pbes2::Parameters::generate_pbkdf2_sha256_aes256cbc(ITERATIONS, b"pepper12", [7; 16]);
        let key = pkcs8::PrivateKeyInfoRef::try_from(self.key.serialized_der()).unwrap();
        let encrypted = key.encrypt_with_params(scheme.unwrap(), password).unwrap();
        encrypted.to_pem("ENCRYPTED PRIVATE KEY", pkcs8::LineEnding::LF).unwrap().to_string()
    }

    /// Encodes the private key as Java does, without the public half of the EC key.
    fn key_as_java_writes_it(&self) -> Vec<u8> {
        let whole = self.key.serialized_der();
        let algorithm = &whole[3..27];
        let private = &whole[31..68];
        [&[0x30, 65], algorithm, &[0x04, 39, 0x30, 37], private].concat()
    }

    /// Returns a JKS store that holds this key and trusts its CA.
    pub fn jks(&self, password: &str, key_password: &str) -> Vec<u8> {
        let certificate =
            |der: &CertificateDer<'_>| jks::Certificate { cert_type: "X.509".into(), content: der.to_vec() };
        let creation_time = SystemTime::now();
        let private_key = self.key_as_java_writes_it();
        let certificate_chain = self.chain.iter().map(certificate).collect();
        let key = jks::PrivateKeyEntry { creation_time, private_key, certificate_chain };
        let trusted = jks::TrustedCertificateEntry { creation_time, certificate: certificate(&self.chain[1]) };
        let mut store = jks::KeyStore::new();
        let mut bytes = Vec::new();
        store.set_private_key_entry("key", key, key_password.as_bytes()).unwrap();
        store.set_trusted_certificate_entry("authority", trusted).unwrap();
        store.store(&mut bytes, password.as_bytes()).unwrap();
        bytes
    }

    /// Like [`Identity::jks`], in PKCS#12 format.
    pub fn pkcs12(&self, password: &str) -> Vec<u8> {
        let certificate = |der: &CertificateDer<'_>| p12_keystore::Certificate::from_der(der).unwrap();
        let key = PrivateKey::from_der(self.key.serialized_der()).unwrap();
        let mut store = p12_keystore::KeyStore::new();
        let chain = PrivateKeyChain::new(vec![1], key, self.chain.iter().map(certificate));
        store.add_entry("key", KeyStoreEntry::PrivateKeyChain(chain));
        store.add_entry("authority", KeyStoreEntry::Certificate(certificate(&self.chain[1])));
        store.writer(password).encryption_iterations(ITERATIONS).mac_iterations(ITERATIONS).write().unwrap()
    }
}

fn element(tag: u8, content: &[u8]) -> Vec<u8> {
    match content.len() {
        length @ ..0x80 => [&[tag, length as u8], content].concat(),
        length @ ..0x100 => [&[tag, 0x81, length as u8], content].concat(),
        length => [&[tag, 0x82], &(length as u16).to_be_bytes()[..], content].concat(),
    }
}

/// Returns a client config that trusts `authority` (in PEM), and presents the certificate of `own` even if the key does
/// not match it.
pub fn client(authority: &str, own: Option<&Identity>, version: &'static SupportedProtocolVersion) -> ClientConfig {
    #[expect(deprecated, reason = "the only provider that is built")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(authority.as_bytes()).unwrap()).unwrap();
    let builder = ClientConfig::builder_with_provider(provider.clone()).with_protocol_versions(&[version]);
    let builder = builder.unwrap().with_root_certificates(roots);
    let Some(own) = own else { return builder.with_no_client_auth() };
    let key = provider.key_provider.load_private_key(PrivatePkcs8KeyDer::from(own.key.serialize_der()).into());
    builder
        .with_client_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(own.chain.clone(), key.unwrap()))))
}
