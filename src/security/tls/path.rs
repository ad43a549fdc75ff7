//! Validates a certificate chain, as Java's `PKIXValidator` and `EndEntityChecker` do.
//!
//! webpki finds the path, and checks its signatures, periods of validity, basic constraints, name constraints and the
//! leaf's extended key usage. This file has the further rules of Java.

use std::sync::Arc;

use rustls::pki_types::{SignatureVerificationAlgorithm, UnixTime};
use rustls::{CertificateError, OtherError};
use webpki::{EndEntityCert, KeyUsage, VerifiedPath};
use x509_parser::prelude::{ParsedExtension, X509Certificate, X509Extension, X509Version};

use super::signatures::FURTHER_ALGORITHMS;
use super::webpki_form::{self, OverOriginals, WebpkiForm, canonical_name};

/// The most authorities between a leaf and a trusted certificate, if Java has to put the chain in order.
const MAX_UNORDERED_AUTHORITIES: usize = 5;

/// Which side of a connection a certificate is to identify.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Client,
    Server,
}

/// Checks that signatures lead from the first certificate of `chain` to one of `trusted`.
pub(super) fn validate(
    chain: &[X509Certificate<'_>],
    trusted: &[X509Certificate<'_>],
    now: UnixTime,
    purpose: Purpose,
    algorithms: &[&dyn SignatureVerificationAlgorithm],
) -> Result<(), CertificateError> {
    check_leaf(&chain[0], purpose)?;
    // Java takes a chain that is in order as it is, and searches only one that is not.
    let ordered = ordered_path(chain, trusted);
    let mut copies = Vec::new();
    for (position, certificate) in (0..).zip(ordered.unwrap_or(chain)) {
        match check_extensions(certificate, position == 0) {
            Err(_) if position > 0 && ordered.is_none() => continue,
            checked => checked?,
        }
        copies.push(WebpkiForm::new(certificate, position).ok_or(CertificateError::BadEncoding)?);
    }
    let may_be_anchor = |anchor: &&X509Certificate<'_>| {
        may_issue(anchor) && ordered.and_then(<[_]>::last).is_none_or(|top| matches_authority_key_id(anchor, top))
    };
    let anchors = Vec::from_iter(trusted.iter().filter(may_be_anchor).map(webpki_form::anchor));
    let lengths = ordered.map_or(0..=MAX_UNORDERED_AUTHORITIES, |path| path.len() - 1..=path.len() - 1);
    let check_length = |path: &VerifiedPath<'_>| {
        lengths.contains(&path.intermediate_certificates().count()).then_some(()).ok_or(webpki::Error::UnknownIssuer)
    };

    let algorithms = FURTHER_ALGORITHMS.iter().chain(algorithms);
    let algorithms = Vec::from_iter(algorithms.map(|&algorithm| OverOriginals { algorithm, copies: &copies }));
    let algorithms = Vec::from_iter(algorithms.iter().map(|it| it as &dyn SignatureVerificationAlgorithm));
    let others = Vec::from_iter(copies[1..].iter().map(|copy| copy.der.clone()));
    let usage = if purpose == Purpose::Client { KeyUsage::client_auth() } else { KeyUsage::server_auth() };
    let leaf = EndEntityCert::try_from(&copies[0].der).map_err(to_certificate_error)?;
    let path = leaf.verify_for_usage(&algorithms, &anchors, &others, now, usage, None, Some(&check_length));
    path.map(drop).map_err(to_certificate_error)
}

pub(super) fn refusal(reason: &'static str) -> CertificateError {
    CertificateError::Other(OtherError(Arc::from(Box::<dyn std::error::Error + Send + Sync>::from(reason))))
}

/// Returns the certificates of `chain` below the first trusted one, if each names the next as its issuer and the last
/// names a trusted one.
fn ordered_path<'a, 'b>(
    chain: &'a [X509Certificate<'b>],
    trusted: &[X509Certificate<'_>],
) -> Option<&'a [X509Certificate<'b>]> {
    let issuers_of = |certificate: &X509Certificate<'_>| {
        let issuer = canonical_name(certificate.issuer());
        trusted.iter().filter(move |anchor| canonical_name(anchor.subject()) == issuer)
    };
    for (length, (below, above)) in (1..).zip(chain.iter().zip(&chain[1..])) {
        if canonical_name(below.issuer()) != canonical_name(above.subject()) {
            return None;
        }
        if issuers_of(below).any(|anchor| anchor.public_key().raw == above.public_key().raw) {
            return Some(&chain[..length]);
        }
    }
    issuers_of(chain.last()?).next().map(|_| chain)
}

fn check_leaf(leaf: &X509Certificate<'_>, purpose: Purpose) -> Result<(), CertificateError> {
    leaf.extensions().iter().try_for_each(|extension| match extension.parsed_extension() {
        ParsedExtension::KeyUsage(usage) if !usage.digital_signature() => {
            Err(refusal("its keyUsage lacks digitalSignature"))
        }
        ParsedExtension::NSCertType(kind) if purpose == Purpose::Client && !kind.ssl_client() => {
            Err(refusal("its nsCertType lacks client"))
        }
        ParsedExtension::NSCertType(kind) if purpose == Purpose::Server && !kind.ssl_server() => {
            Err(refusal("its nsCertType lacks server"))
        }
        _ => Ok(()),
    })
}

/// Policies matter only where an authority requires one. That is not implemented, so such a chain is refused.
fn check_extensions(certificate: &X509Certificate<'_>, is_leaf: bool) -> Result<(), CertificateError> {
    let is_understood = |extension: &X509Extension<'_>| match extension.parsed_extension() {
        ParsedExtension::BasicConstraints(_)
        | ParsedExtension::KeyUsage(_)
        | ParsedExtension::ExtendedKeyUsage(_)
        | ParsedExtension::SubjectAlternativeName(_)
        | ParsedExtension::NameConstraints(_)
        | ParsedExtension::PolicyMappings(_)
        | ParsedExtension::InhibitAnyPolicy(_) => true,
        ParsedExtension::PolicyConstraints(constraints) => constraints.require_explicit_policy.is_none(),
        ParsedExtension::CertificatePolicies(policies) => {
            !extension.critical || policies.iter().all(|policy| policy.policy_qualifiers.is_none())
        }
        _ => !extension.critical,
    };
    if certificate.extensions_map().is_err() {
        Err(CertificateError::BadEncoding)
    } else if !certificate.extensions().iter().all(is_understood) {
        Err(CertificateError::UnhandledCriticalExtension)
    } else if is_leaf || may_issue(certificate) {
        Ok(())
    } else {
        Err(refusal("a certificate in its chain may not sign others"))
    }
}

/// A version 1 certificate has no extensions to mark it as a CA, so a trusted one always may issue. webpki refuses one
/// that is only in the chain.
fn may_issue(issuer: &X509Certificate<'_>) -> bool {
    (issuer.version() == X509Version::V1 || issuer.is_ca())
        && issuer.key_usage().is_ok_and(|usage| usage.is_none_or(|usage| usage.value.key_cert_sign()))
}

/// Whether `anchor` has the key id and the serial number by which `issued` names its authority, as far as both have them.
fn matches_authority_key_id(anchor: &X509Certificate<'_>, issued: &X509Certificate<'_>) -> bool {
    let own_id = anchor.extensions().iter().find_map(|extension| match extension.parsed_extension() {
        ParsedExtension::SubjectKeyIdentifier(id) => Some(id.0),
        _ => None,
    });
    issued.extensions().iter().all(|extension| {
        let ParsedExtension::AuthorityKeyIdentifier(named) = extension.parsed_extension() else { return true };
        named.key_identifier.as_ref().zip(own_id).is_none_or(|(named, own)| named.0 == own)
            && (anchor.version() == X509Version::V1
                || named.authority_cert_serial.is_none_or(|serial| serial == anchor.raw_serial()))
    })
}

fn to_certificate_error(error: webpki::Error) -> CertificateError {
    match error {
        webpki::Error::UnknownIssuer => CertificateError::UnknownIssuer,
        webpki::Error::CertExpired { time, not_after } => CertificateError::ExpiredContext { time, not_after },
        webpki::Error::CertNotValidYet { time, not_before } => {
            CertificateError::NotValidYetContext { time, not_before }
        }
        webpki::Error::InvalidSignatureForPublicKey => CertificateError::BadSignature,
        webpki::Error::RequiredEkuNotFoundContext(_) => CertificateError::InvalidPurpose,
        other => CertificateError::Other(OtherError(Arc::new(other))),
    }
}
