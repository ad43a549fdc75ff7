//! Decides whether a peer is trusted, as Java's `X509TrustManager` does, and checks its signature of the handshake.
//!
//! rustls's own verifiers reject two things that the usual `openssl` and `keytool` recipes produce and Kafka accepts:
//! X.509 version 1 certificates, and leaf certificates that are marked as CAs.

use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};
use x509_parser::prelude::{FromDer, X509Certificate};

use super::path::{self, Purpose, refusal};

/// Java's limit on a chain's length.
const MAX_CHAIN_LENGTH: usize = 10;

#[derive(Debug)]
pub(super) struct TrustManager {
    anchors: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

pub(super) fn parse<'a>(certificate: &'a CertificateDer<'_>) -> Result<X509Certificate<'a>, Error> {
    X509Certificate::from_der(certificate).map(|(_, parsed)| parsed).map_err(|_| CertificateError::BadEncoding.into())
}

impl TrustManager {
    pub fn new(anchors: Vec<CertificateDer<'static>>, provider: &CryptoProvider) -> Self {
        Self { anchors, algorithms: provider.signature_verification_algorithms }
    }

    /// Checks that `leaf` is in the truststore, or that a chain of signatures leads from it, through some of `others`,
    /// to a certificate that is.
    pub fn verify(
        &self,
        leaf: &CertificateDer<'_>,
        others: &[CertificateDer<'_>],
        now: UnixTime,
        purpose: Purpose,
    ) -> Result<(), Error> {
        if others.len() >= MAX_CHAIN_LENGTH {
            return Err(refusal("its chain has more than ten certificates").into());
        }
        if self.anchors.iter().any(|anchor| anchor == leaf) {
            return Ok(());
        }
        let anchors: Vec<_> = self.anchors.iter().filter_map(|anchor| parse(anchor).ok()).collect();
        let chain = [leaf].into_iter().chain(others).map(parse).collect::<Result<Vec<_>, _>>()?;
        Ok(path::validate(&chain, &anchors, now, purpose, self.algorithms.all)?)
    }

    pub fn verify_tls12(
        &self,
        message: &[u8],
        signer: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let of_scheme = self.algorithms.mapping.iter().find(|(scheme, _)| *scheme == signature.scheme);
        let signer = parse(signer)?;
        let key = &signer.public_key().subject_public_key.data;
        let mut algorithms = of_scheme.into_iter().flat_map(|entry| entry.1);
        if algorithms.any(|algorithm| algorithm.verify_signature(key, message, signature.signature()).is_ok()) {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            Err(CertificateError::BadSignature.into())
        }
    }

    pub fn verify_tls13(
        &self,
        message: &[u8],
        signer: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature_with_raw_key(
            message,
            &parse(signer)?.public_key().raw.into(),
            signature,
            &self.algorithms,
        )
    }

    pub fn schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// Implements the methods that rustls requires of both the client and the server verifier, for a type with a `trust`
/// field.
macro_rules! check_signatures_with_trust {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            signer: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            self.trust.verify_tls12(message, signer, signature)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            signer: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            self.trust.verify_tls13(message, signer, signature)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.trust.schemes()
        }
    };
}
pub(super) use check_signatures_with_trust;

#[derive(Debug)]
pub(super) struct ClientVerifier {
    trust: TrustManager,
    /// The subjects of the trusted CAs, which are sent to the client. A Java client presents a certificate only if one
    /// of them issued it.
    root_subjects: Vec<DistinguishedName>,
    is_required: bool,
}

impl ClientVerifier {
    pub fn new(trust: TrustManager, is_required: bool) -> Self {
        let subject = |anchor| parse(anchor).ok().map(|anchor| anchor.subject().as_raw().to_vec().into());
        Self { root_subjects: trust.anchors.iter().filter_map(subject).collect(), trust, is_required }
    }
}

impl ClientCertVerifier for ClientVerifier {
    fn client_auth_mandatory(&self) -> bool {
        self.is_required
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.root_subjects
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        others: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.trust.verify(leaf, others, now, Purpose::Client).map(|()| ClientCertVerified::assertion())
    }

    check_signatures_with_trust!();
}
