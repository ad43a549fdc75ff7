//! Puts a certificate in a form that webpki can judge.
//!
//! webpki stops at some things that Java accepts: version 1, a leaf that is marked as a CA, an authority's extended key
//! usage, critical policies, and names that differ in case or in their type of string. So it is given a copy without
//! them. A copy is made from its original alone, and its signature is checked against the original's bytes.

use rustls::pki_types::{
    AlgorithmIdentifier, CertificateDer, InvalidSignature, IpAddr, ServerName, SignatureVerificationAlgorithm,
    TrustAnchor,
};
use x509_parser::der_parser::asn1_rs::Tag;
use x509_parser::oid_registry::OID_X509_EXT_SUBJECT_ALT_NAME;
use x509_parser::prelude::{AttributeTypeAndValue, GeneralName, ParsedExtension, X509Certificate, X509Name};

use super::der::{self, SEQUENCE, element};

const VERSION_3: &[u8] = b"\xa0\x03\x02\x01\x02";
const INTEGER: u8 = 0x02;
const OCTET_STRING: u8 = 0x04;
const OBJECT_IDENTIFIER: u8 = 0x06;
const UTF8_STRING: u8 = 0x0c;
const SET: u8 = 0x31;
const EXTENSIONS: u8 = 0xa3;
// The tags of alternative names.
const EMAIL_ADDRESS: u8 = 0x81;
const DNS_NAME: u8 = 0x82;
const IP_ADDRESS: u8 = 0x87;

#[derive(Debug)]
pub(super) struct WebpkiForm<'a> {
    pub der: CertificateDer<'static>,
    /// The part of the copy that webpki takes for signed, and the part of the original that is.
    content: Vec<u8>,
    signed_content: &'a [u8],
}

impl<'a> WebpkiForm<'a> {
    /// Copies the certificate at `position` in its chain, where the leaf is at 0. The position becomes the serial
    /// number, so that no two copies are equal. Returns `None` if the certificate is malformed.
    pub fn new(certificate: &'a X509Certificate<'_>, position: u8) -> Option<Self> {
        let [signed_content, algorithm, signature] =
            Vec::from_iter(der::children(certificate.as_raw())).try_into().ok()?;
        let mut sequences = der::children(signed_content).filter(|field| field.starts_with(&[SEQUENCE]));
        let [inner_algorithm, _issuer, validity] = [sequences.next()?, sequences.next()?, sequences.next()?];
        let fields = [
            VERSION_3,
            &element(INTEGER, &[position]),
            inner_algorithm,
            &element(SEQUENCE, &canonical_name(certificate.issuer())),
            validity,
            &element(SEQUENCE, &canonical_name(certificate.subject())),
            certificate.public_key().raw,
            &element(EXTENSIONS, &element(SEQUENCE, &extensions(certificate, position == 0)?)),
        ];
        let content = element(SEQUENCE, &fields.concat());
        let der = element(SEQUENCE, &[&content, algorithm, signature].concat()).into();
        Some(Self { der, content, signed_content })
    }
}

/// Java takes only the name and the key of a trusted certificate, and none of its constraints.
pub(super) fn anchor<'a>(certificate: &'a X509Certificate<'_>) -> TrustAnchor<'a> {
    TrustAnchor {
        subject: canonical_name(certificate.subject()).into(),
        subject_public_key_info: der::content(certificate.public_key().raw).into(),
        name_constraints: None,
    }
}

/// An algorithm that checks the signature of a copy against the bytes of its original.
#[derive(Debug)]
pub(super) struct OverOriginals<'a> {
    pub algorithm: &'a dyn SignatureVerificationAlgorithm,
    pub copies: &'a [WebpkiForm<'a>],
}

impl SignatureVerificationAlgorithm for OverOriginals<'_> {
    fn verify_signature(&self, key: &[u8], content: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        let copy = self.copies.iter().find(|copy| copy.content == content).ok_or(InvalidSignature)?;
        self.algorithm.verify_signature(key, copy.signed_content, signature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.public_key_alg_id()
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.signature_alg_id()
    }
}

/// Encodes a name so that two are equal where Java's `X500Principal` says so.
pub(super) fn canonical_name(name: &X509Name<'_>) -> Vec<u8> {
    let parts = name.iter().flat_map(|part| {
        let mut attributes = Vec::from_iter(part.iter().map(canonical_attribute));
        attributes.sort();
        element(SET, &attributes.concat())
    });
    parts.collect()
}

fn canonical_attribute(attribute: &AttributeTypeAndValue<'_>) -> Vec<u8> {
    let value = match (attribute.attr_value().tag(), attribute.as_str()) {
        (Tag::PrintableString | Tag::Utf8String, Ok(text)) => {
            let words = Vec::from_iter(text.split(' ').filter(|word| !word.is_empty()));
            element(UTF8_STRING, words.join(" ").to_lowercase().as_bytes())
        }
        (Tag(tag), _) => element(tag as u8, attribute.as_slice()),
    };
    element(SEQUENCE, &[element(OBJECT_IDENTIFIER, attribute.attr_type().as_bytes()), value].concat())
}

/// Encodes the extensions that webpki is to judge.
fn extensions(certificate: &X509Certificate<'_>, is_leaf: bool) -> Option<Vec<u8>> {
    let encode = |id: &[u8], value: &[u8]| {
        element(SEQUENCE, &[element(OBJECT_IDENTIFIER, id), element(OCTET_STRING, value)].concat())
    };
    let kept = certificate.extensions().iter().filter(|extension| match extension.parsed_extension() {
        ParsedExtension::BasicConstraints(_) | ParsedExtension::NameConstraints(_) => !is_leaf,
        ParsedExtension::ExtendedKeyUsage(usage) => is_leaf && !usage.any,
        _ => false,
    });
    let mut encoded = Vec::from_iter(kept.flat_map(|extension| encode(extension.oid.as_bytes(), extension.value)));
    let names = element(SEQUENCE, &constrained_names(certificate)?);
    encoded.extend(encode(OID_X509_EXT_SUBJECT_ALT_NAME.as_bytes(), &names));
    Some(encoded)
}

/// Encodes the names to which Java applies name constraints: the alternative names, and those in the subject that stand
/// in for a kind of which there is none.
fn constrained_names(certificate: &X509Certificate<'_>) -> Option<Vec<u8>> {
    let subject = certificate.subject();
    let encoded = certificate.get_extension_unique(&OID_X509_EXT_SUBJECT_ALT_NAME).ok()?;
    let mut names = encoded.map_or(&[][..], |extension| der::content(extension.value)).to_vec();
    if names.is_empty() {
        names.extend(subject.iter_email().flat_map(|address| element(EMAIL_ADDRESS, address.as_slice())));
    }
    let listed = certificate.subject_alternative_name().ok().flatten();
    let has = |is_of_kind: fn(&GeneralName<'_>) -> bool| {
        listed.as_ref().is_some_and(|it| it.value.general_names.iter().any(is_of_kind))
    };
    let common_name = subject.iter_common_name().last().and_then(|name| name.as_str().ok());
    match common_name.and_then(|name| ServerName::try_from(name).ok()) {
        Some(ServerName::DnsName(name)) if !has(|name| matches!(name, GeneralName::DNSName(_))) => {
            names.extend(element(DNS_NAME, name.as_ref().as_bytes()));
        }
        Some(ServerName::IpAddress(address)) if !has(|name| matches!(name, GeneralName::IPAddress(_))) => {
            names.extend(match &address {
                IpAddr::V4(address) => element(IP_ADDRESS, address.as_ref()),
                IpAddr::V6(address) => element(IP_ADDRESS, address.as_ref()),
            });
        }
        _ => {}
    }
    Some(names)
}
