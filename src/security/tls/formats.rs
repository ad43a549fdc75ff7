//! Reads keys and certificates from PEM, JKS and PKCS#12. An error gives only the cause, and the caller puts the
//! store's name before it.
//!
//! Java reads JKS and PKCS#12 under either `ssl.*.type`, so those two are told apart by their content.

use base64::prelude::{BASE64_STANDARD, Engine};
use p12_keystore::error::Error as Pkcs12Error;
use p12_keystore::{KeyStoreEntry, Pkcs12Archive, Pkcs12ImportPolicy};
use pkcs8::der::{AnyRef, Decode};
use pkcs8::{EncryptedPrivateKeyInfoRef, PrivateKeyInfoRef};
use rustls::pki_types::CertificateDer;

use super::der::element;
use super::{jks, trust};

pub(super) type Chain = Vec<CertificateDer<'static>>;

const WRONG_PASSWORD: &str = "the password is wrong, or the file is damaged";
const WRONG_KEY_PASSWORD: &str = "ssl.key.password does not unlock its key";
const NO_KEY: &str = "it holds no private key";

/// Reads a private key, which it returns as PKCS#8, and its certificate chain from PEM.
pub(super) fn pem_identity(text: &str, password: Option<&str>) -> Result<(Vec<u8>, Chain), String> {
    let keys: Vec<_> = sections(text).filter(|(label, _)| label.ends_with("PRIVATE KEY")).collect();
    let key = match (&keys[..], password) {
        ([], _) => return Err(NO_KEY.into()),
        ([("PRIVATE KEY", body)], None) => decode(body)?,
        ([("PRIVATE KEY", _)], Some(_)) => return Err("its key is not encrypted, so remove ssl.key.password".into()),
        ([("ENCRYPTED PRIVATE KEY", _)], None) => return Err("its key is encrypted, so set ssl.key.password".into()),
        ([("ENCRYPTED PRIVATE KEY", body)], Some(password)) => {
            decrypt(&decode(body)?, password).ok_or(WRONG_KEY_PASSWORD)?
        }
        ([_], _) => return Err("Kafka reads only PKCS#8 keys, so convert it with `openssl pkcs8 -topk8`".into()),
        _ => return Err("it holds several private keys".into()),
    };
    Ok((key, pem_certificates(text)?))
}

pub(super) fn pem_certificates(text: &str) -> Result<Chain, String> {
    let bodies = sections(text).filter(|(label, _)| label.ends_with("CERTIFICATE"));
    let chain: Chain = bodies.map(|(_, body)| decode(body).map(Into::into)).collect::<Result<_, _>>()?;
    checked(chain, "it holds no certificate in PEM")
}

fn checked(certificates: Chain, if_none: &str) -> Result<Chain, String> {
    if certificates.iter().any(|certificate| trust::parse(certificate).is_err()) {
        return Err("a certificate in it is damaged".into());
    }
    if certificates.is_empty() { Err(if_none.into()) } else { Ok(certificates) }
}

/// Returns each PEM section's label and Base64 body. Line breaks are optional, since a property often joins the lines
/// with spaces.
fn sections(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split("-BEGIN").skip(1).filter_map(|section| {
        let (label, rest) = section.split_once('-')?;
        Some((label.trim(), rest.split_once("-END")?.0.trim_matches('-')))
    })
}

fn decode(body: &str) -> Result<Vec<u8>, &'static str> {
    BASE64_STANDARD.decode(String::from_iter(body.split_whitespace())).map_err(|_| "its PEM is not valid Base64")
}

/// Decrypts a PKCS#8 key. Kafka's documentation encrypts keys with a PKCS#12 scheme that only the PKCS#12 reader
/// supports, so such a key is first wrapped in a PKCS#12 file.
fn decrypt(key: &[u8], password: &str) -> Option<Vec<u8>> {
    match EncryptedPrivateKeyInfoRef::try_from(key) {
        Ok(key) => Some(key.decrypt(password).ok()?.as_bytes().to_vec()),
        Err(_) => {
            Some(Pkcs12Archive::from_pkcs12(&wrap_in_pkcs12(key), password).ok()?.keys.pop()?.key.as_der().into())
        }
    }
}

/// Builds the smallest PKCS#12 file (RFC 7292) that holds an encrypted key.
fn wrap_in_pkcs12(key: &[u8]) -> Vec<u8> {
    const VERSION_3: &[u8] = b"\x02\x01\x03";
    const DATA: &[u8] = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01";
    const SHROUDED_KEY_BAG: &[u8] = b"\x06\x0b\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01\x02";
    let typed = |kind: &[u8], content: &[u8]| element(0x30, &[kind, &element(0xa0, content)].concat());
    let data_with = |item: &[u8]| typed(DATA, &element(0x04, &element(0x30, item)));
    element(0x30, &[VERSION_3, &data_with(&data_with(&typed(SHROUDED_KEY_BAG, key)))].concat())
}

/// Converts a PKCS#8 EC key to SEC 1 (RFC 5915), and adds its public key. Java leaves that out, and `ring` needs it.
pub(super) fn to_sec1_with_public_key(key: &[u8], public: &[u8]) -> Option<Vec<u8>> {
    const VERSION_1: &[u8] = b"\x02\x01\x01";
    let key = PrivateKeyInfoRef::try_from(key).ok()?;
    let fields = AnyRef::from_der(key.private_key.as_bytes()).ok()?.value();
    let (private, _) = AnyRef::from_der_partial(fields.strip_prefix(VERSION_1)?).ok()?;
    let public = element(0xa1, &element(0x03, &[&[0], public].concat()));
    Some(element(0x30, &[VERSION_1, &element(0x04, private.value()), &public].concat()))
}

/// Reads the private key with the first alias, and its certificate chain, from JKS or PKCS#12.
pub(super) fn stored_identity(
    content: &[u8],
    password: &str,
    key_password: Option<&str>,
) -> Result<(Vec<u8>, Chain), String> {
    if content.starts_with(&jks::MAGIC) {
        let mut entries = read_jks(content, Some(password))?.into_iter();
        let (key, chain) = entries.find_map(|entry| Some((entry.encrypted_key?, entry.certificates))).ok_or(NO_KEY)?;
        let key = jks::decrypt_key(key, key_password.unwrap_or(password)).ok_or(WRONG_KEY_PASSWORD)?;
        return Ok((key, chain.into_iter().map(|it| it.to_vec().into()).collect()));
    }
    let store = read_pkcs12(content, password)?;
    let (_, entry) = store.private_key_chain().ok_or(NO_KEY)?;
    if key_password.is_some_and(|key_password| key_password != password) {
        return Err(format!("{WRONG_KEY_PASSWORD}, which in PKCS#12 has the store's password"));
    }
    Ok((entry.key().as_der().to_vec(), entry.certs().iter().map(|it| it.as_der().to_vec().into()).collect()))
}

/// Reads the certificates that Java trusts in a JKS or PKCS#12 store: those marked as trusted, and each private key's
/// own.
pub(super) fn stored_certificates(content: &[u8], password: Option<&str>) -> Result<Chain, String> {
    let certificates: Chain = if content.starts_with(&jks::MAGIC) {
        let entries = read_jks(content, password)?;
        entries.iter().filter_map(|entry| entry.certificates.first()).map(|it| it.to_vec().into()).collect()
    } else {
        let store = read_pkcs12(content, password.unwrap_or_default())?;
        let certificates = store.entries().filter_map(|(_, entry)| match entry {
            KeyStoreEntry::Certificate(certificate) => Some(certificate),
            KeyStoreEntry::PrivateKeyChain(chain) => chain.certs().first(),
            KeyStoreEntry::Secret(_) => None,
        });
        certificates.map(|certificate| certificate.as_der().to_vec().into()).collect()
    };
    checked(certificates, "it holds no certificate that Java would trust, so add one with `keytool -importcert`")
}

/// Reads a JKS store. As in Java, its checksum is verified only if there is a password.
fn read_jks<'a>(content: &'a [u8], password: Option<&str>) -> Result<Vec<jks::JksEntry<'a>>, &'static str> {
    let entries = jks::entries(content).ok_or("it is damaged or cut short")?;
    if password.is_none_or(|it| jks::has_valid_checksum(content, it)) { Ok(entries) } else { Err(WRONG_PASSWORD) }
}

fn read_pkcs12(content: &[u8], password: &str) -> Result<p12_keystore::KeyStore, String> {
    p12_keystore::KeyStore::from_pkcs12(content, password, Pkcs12ImportPolicy::Strict).map_err(|error| match error {
        Pkcs12Error::MacError(_) if password.is_empty() => "it needs its password".into(),
        Pkcs12Error::MacError(_) => WRONG_PASSWORD.into(),
        _ if sections(&String::from_utf8_lossy(content)).next().is_some() => "it is PEM, so set its type to PEM".into(),
        _ => format!("it is neither JKS nor PKCS#12 that Ottla can read ({error})"),
    })
}
