//! The bearer token of a cluster's HTTP servers.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::rand::{SecureRandom, SystemRandom};
use subtle::ConstantTimeEq;

/// A bearer token. It has no `Debug`, so it cannot be logged by accident.
#[derive(Clone)]
pub(crate) struct Token(String);

impl Token {
    /// Returns `None` if the secret has characters that an HTTP header cannot carry unescaped.
    pub fn new(secret: String) -> Option<Self> {
        secret.bytes().all(|byte| byte.is_ascii_graphic()).then_some(Self(secret))
    }

    /// Generates a token of 192 random bits, in URL-safe characters.
    pub fn generate() -> Self {
        let mut bytes = [0; 24];
        SystemRandom::new().fill(&mut bytes).expect("the operating system has random numbers");
        Self(BASE64_URL_SAFE_NO_PAD.encode(bytes))
    }

    pub fn secret(&self) -> &str {
        &self.0
    }

    /// The value of an `Authorization` header.
    pub fn header(&self) -> String {
        format!("Bearer {}", self.0)
    }

    /// Whether an `Authorization` header carries this token.
    pub fn matches_header(&self, header: &str) -> bool {
        let Some((scheme, given)) = header.split_once(' ') else { return false };
        scheme.eq_ignore_ascii_case("bearer") && self.matches(given)
    }

    /// Whether `secret` is this token. The comparison takes constant time.
    pub fn matches(&self, secret: &str) -> bool {
        secret.as_bytes().ct_eq(self.0.as_bytes()).into()
    }
}
