//! A connection, with or without TLS, that can log in.

use std::io::{self, Read, Write};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use kafka_protocol::messages::{MetadataRequest, SaslAuthenticateRequest, SaslHandshakeRequest};
use kafka_protocol::protocol::Request;
use ring::{digest, hmac, pbkdf2};
use rustls::{ClientConfig, ClientConnection, StreamOwned};

use crate::support::{connect, exchange};

pub trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

pub struct Client(pub Box<dyn Stream>);

impl Client {
    pub fn plaintext(address: &str) -> Self {
        Self(Box::new(connect(address)))
    }

    pub fn tls(address: &str, host: &str, config: ClientConfig) -> Self {
        let connection = ClientConnection::new(Arc::new(config), host.to_owned().try_into().unwrap()).unwrap();
        Self(Box::new(StreamOwned::new(connection, connect(address))))
    }

    pub fn is_served(&mut self) -> bool {
        self.call(12, &MetadataRequest::default()).is_ok()
    }

    pub fn plain(&mut self, user: &str, password: &str) -> bool {
        self.begin("PLAIN") && self.token(format!("\0{user}\0{password}")).is_some()
    }

    /// Logs in with SCRAM, and also verifies the server's signature.
    pub fn scram(&mut self, mechanism: &str, user: &str, password: &str) -> bool {
        self.scram_with_nonce_prefix(mechanism, user, password, "")
    }

    /// Like [`Self::scram`], with `prefix` in front of the server's nonce in the final message.
    pub fn scram_with_nonce_prefix(&mut self, mechanism: &str, user: &str, password: &str, prefix: &str) -> bool {
        let (derivation, algorithm) = match mechanism {
            "SCRAM-SHA-256" => (pbkdf2::PBKDF2_HMAC_SHA256, hmac::HMAC_SHA256),
            _ => (pbkdf2::PBKDF2_HMAC_SHA512, hmac::HMAC_SHA512),
        };
        let sign = |key: &[u8], text: &str| hmac::sign(&hmac::Key::new(algorithm, key), text.as_bytes());
        let first = format!("n={user},r=nonce");
        assert!(self.begin(mechanism));
        let Some(challenge) = self.token(format!("n,,{first}")) else { return false };
        let [nonce, salt, iterations] = Vec::from_iter(challenge.split(',').map(|part| &part[2..])).try_into().unwrap();
        let salt = BASE64_STANDARD.decode(salt).unwrap();
        let mut salted = vec![0; algorithm.digest_algorithm().output_len()];
        pbkdf2::derive(derivation, iterations.parse().unwrap(), &salt, password.as_bytes(), &mut salted);

        let key = sign(&salted, "Client Key");
        let signed = format!("{first},{challenge},c=biws,r={prefix}{nonce}");
        let signature = sign(digest::digest(algorithm.digest_algorithm(), key.as_ref()).as_ref(), &signed);
        let proof = Vec::from_iter(key.as_ref().iter().zip(signature.as_ref()).map(|(left, right)| left ^ right));
        let outcome = self.token(format!("c=biws,r={prefix}{nonce},p={}", BASE64_STANDARD.encode(proof)));
        let expected = BASE64_STANDARD.encode(sign(sign(&salted, "Server Key").as_ref(), &signed));
        outcome.inspect(|verifier| assert_eq!(verifier[2..], expected)).is_some()
    }

    pub fn begin(&mut self, mechanism: &str) -> bool {
        let request = SaslHandshakeRequest::default().with_mechanism(mechanism.to_owned().into());
        self.call(1, &request).is_ok_and(|answer| answer.error_code == 0)
    }

    pub fn token(&mut self, token: String) -> Option<String> {
        let answer = self.call(2, &SaslAuthenticateRequest::default().with_auth_bytes(token.into())).unwrap();
        (answer.error_code == 0).then(|| String::from_utf8(answer.auth_bytes.into()).unwrap())
    }

    pub fn call<R: Request>(&mut self, version: i16, request: &R) -> io::Result<R::Response> {
        exchange(&mut self.0, version, request)
    }
}
