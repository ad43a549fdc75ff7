//! SCRAM's cryptography (RFC 5802), as in Kafka's `ScramFormatter`, and the credentials that are stored instead of
//! passwords.

use std::fmt;
use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::rand::SystemRandom;
use ring::{digest, hmac, pbkdf2};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use crate::config::{ClusterSettings, ConfigError, Properties};

/// A SCRAM mechanism, numbered as in the admin APIs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum ScramMechanism {
    #[serde(rename = "SCRAM-SHA-256")]
    Sha256 = 1,
    #[serde(rename = "SCRAM-SHA-512")]
    Sha512 = 2,
}

/// What the server stores for a user: enough to verify a password, but not enough to log in.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ScramCredential {
    pub iterations: u32,
    pub(super) salt: Vec<u8>,
    stored_key: Vec<u8>,
    server_key: Vec<u8>,
    /// Whether the credential comes from an option such as `--sasl-user`, and so is deleted when the cluster starts
    /// without that option.
    #[serde(default)]
    #[serde(rename = "follows_option")]
    pub from_startup_option: bool,
}

/// What an admin client sends instead of a password. The server derives a credential from it.
pub(crate) struct SaltedPassword {
    pub mechanism: ScramMechanism,
    pub iterations: u32,
    pub salt: Vec<u8>,
    pub bytes: Vec<u8>,
}

/// A user's credential from `--sasl-user` or `--add-scram`.
pub(crate) struct ScramUser {
    pub name: String,
    pub mechanism: ScramMechanism,
    pub credential: ScramCredential,
}

/// Returns a cryptographically random string of printable characters.
pub(crate) fn nonce() -> String {
    let random = ring::rand::generate::<[u8; 18]>(&SystemRandom::new());
    BASE64_STANDARD.encode(random.expect("the operating system gives random bytes").expose())
}

impl ScramMechanism {
    pub const ALL: [Self; 2] = [Self::Sha256, Self::Sha512];
    /// The range of iteration counts that Kafka accepts.
    pub const ITERATIONS: RangeInclusive<u32> = 4096..=16384;
    const DEFAULT_ITERATIONS: u32 = *Self::ITERATIONS.start();

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|mechanism| mechanism.name() == name)
    }

    pub fn from_code(code: i8) -> Option<Self> {
        Self::ALL.into_iter().find(|mechanism| mechanism.code() == code)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Sha256 => "SCRAM-SHA-256",
            Self::Sha512 => "SCRAM-SHA-512",
        }
    }

    pub fn code(self) -> i8 {
        self as i8
    }

    /// Parses an iteration count, or returns the default if there is none.
    pub fn parse_iterations(text: Option<&str>) -> Result<u32, &'static str> {
        let count = text.map_or(Some(Self::DEFAULT_ITERATIONS), |text| text.parse().ok());
        count.filter(|count| Self::ITERATIONS.contains(count)).ok_or("iterations must be from 4096 to 16384")
    }

    /// Salts a password, with a new random salt unless one is given.
    pub fn salt(self, password: &str, salt: Option<Vec<u8>>, iterations: u32) -> SaltedPassword {
        let salt = salt.unwrap_or_else(|| nonce().into_bytes());
        SaltedPassword { mechanism: self, iterations, bytes: self.salted_password(password, &salt, iterations), salt }
    }

    pub fn salted_password(self, password: &str, salt: &[u8], iterations: u32) -> Vec<u8> {
        let algorithm = match self {
            Self::Sha256 => pbkdf2::PBKDF2_HMAC_SHA256,
            Self::Sha512 => pbkdf2::PBKDF2_HMAC_SHA512,
        };
        let mut salted = vec![0; self.hmac().digest_algorithm().output_len()];
        let iterations = NonZeroU32::new(iterations).unwrap_or(NonZeroU32::MIN);
        pbkdf2::derive(algorithm, iterations, salt, password.as_bytes(), &mut salted);
        salted
    }

    pub fn credential(self, salted_password: &[u8], salt: &[u8], iterations: u32) -> ScramCredential {
        let stored_key = self.hash(&self.sign(salted_password, "Client Key"));
        let server_key = self.sign(salted_password, "Server Key");
        ScramCredential { iterations, salt: salt.to_vec(), stored_key, server_key, from_startup_option: false }
    }

    /// Whether `credential` was made from this password.
    pub(super) fn verify_password(self, credential: &ScramCredential, password: &str) -> bool {
        let ScramCredential { iterations, salt, stored_key, .. } = credential;
        let given = self.credential(&self.salted_password(password, salt, *iterations), salt, *iterations);
        given.stored_key.ct_eq(stored_key).into()
    }

    /// Verifies the client's proof. Returns the server's signature, or `None` if the password is wrong.
    pub(super) fn verify(self, credential: &ScramCredential, auth_message: &str, proof: &[u8]) -> Option<Vec<u8>> {
        let signature = self.sign(&credential.stored_key, auth_message);
        let is_right = self.hash(&xor(proof, &signature)).ct_eq(&credential.stored_key);
        (bool::from(is_right) && proof.len() == signature.len())
            .then(|| self.sign(&credential.server_key, auth_message))
    }

    fn sign(self, key: &[u8], text: &str) -> Vec<u8> {
        hmac::sign(&hmac::Key::new(self.hmac(), key), text.as_bytes()).as_ref().to_vec()
    }

    fn hash(self, bytes: &[u8]) -> Vec<u8> {
        digest::digest(self.hmac().digest_algorithm(), bytes).as_ref().to_vec()
    }

    fn hmac(self) -> hmac::Algorithm {
        match self {
            Self::Sha256 => hmac::HMAC_SHA256,
            Self::Sha512 => hmac::HMAC_SHA512,
        }
    }
}

/// The client's side.
impl ScramMechanism {
    pub fn client_proof(self, salted_password: &[u8], auth_message: &str) -> Vec<u8> {
        let client_key = self.sign(salted_password, "Client Key");
        xor(&client_key, &self.sign(&self.hash(&client_key), auth_message))
    }

    pub fn server_signature(self, salted_password: &[u8], auth_message: &str) -> Vec<u8> {
        self.sign(&self.sign(salted_password, "Server Key"), auth_message)
    }
}

fn xor(left: &[u8], right: &[u8]) -> Vec<u8> {
    left.iter().zip(right).map(|(left, right)| left ^ right).collect()
}

impl SaltedPassword {
    fn credential(&self) -> ScramCredential {
        self.mechanism.credential(&self.bytes, &self.salt, self.iterations)
    }

    /// Formats this as a value of `--add-scram`, which [`ScramUser::parse`] reads.
    pub fn to_add_scram_option(&self, user: &str) -> String {
        let [salt, salted] = [&self.salt, &self.bytes].map(|bytes| BASE64_STANDARD.encode(bytes));
        let mechanism = self.mechanism.name();
        let iterations = self.iterations;
        format!("{mechanism}=[name={user},iterations={iterations},salt={salt},saltedpassword={salted}]")
    }
}

impl fmt::Debug for ScramCredential {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Credential").finish_non_exhaustive()
    }
}

impl ScramUser {
    /// Returns the credentials of `--sasl-user` and `--add-scram`. For the same user and mechanism, the later one wins.
    pub fn from_settings(settings: &ClusterSettings) -> Result<Vec<Self>, ConfigError> {
        let mut users = Vec::new();
        for (name, password) in &settings.sasl_users {
            users.extend(ScramMechanism::ALL.map(|mechanism| {
                let salted = mechanism.salt(password, None, ScramMechanism::DEFAULT_ITERATIONS);
                let credential = ScramCredential { from_startup_option: true, ..salted.credential() };
                Self { name: name.clone(), mechanism, credential }
            }));
        }
        for spec in &settings.add_scram {
            let mut user = Self::from_option(&spec.text)?;
            user.credential.from_startup_option = spec.is_transient;
            users.push(user);
        }
        Ok(users)
    }

    pub fn from_option(text: &str) -> Result<Self, ConfigError> {
        Self::parse(text).map_err(|error| ConfigError::new(format!("--add-scram: {error}")))
    }

    /// Parses the syntax of `kafka-storage format --add-scram`.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        const FORM: &str = "write SCRAM-SHA-256=[name=NAME,password=PASSWORD]";
        let (mechanism, list) = text.trim().strip_suffix(']').and_then(|text| text.split_once("=[")).ok_or(FORM)?;
        let mechanism =
            ScramMechanism::from_name(mechanism).ok_or("the mechanism must be SCRAM-SHA-256 or SCRAM-SHA-512")?;
        let field = |field: &str| {
            let (name, value) = field.split_once('=')?;
            let unquoted = value.strip_prefix('"').and_then(|value| value.strip_suffix('"'));
            Some((name.trim().to_owned(), unquoted.unwrap_or(value).to_owned()))
        };
        let mut fields: Properties = list.split(',').map(field).collect::<Option<_>>().ok_or(FORM)?;
        let mut bytes = |name| fields.remove(name).map(|text| BASE64_STANDARD.decode(text)).transpose();
        let salt = bytes("salt").map_err(|_| "salt must be Base64")?;
        let salted = bytes("saltedpassword").map_err(|_| "saltedpassword must be Base64")?;
        let name = fields.remove("name").filter(|name| !name.is_empty()).ok_or(FORM)?;
        let iterations = ScramMechanism::parse_iterations(fields.remove("iterations").as_deref())?;
        let salted = match (fields.remove("password"), salted, salt) {
            _ if !fields.is_empty() => {
                return Err("the fields are name, password, iterations, salt and saltedpassword");
            }
            (Some(password), _, salt) => mechanism.salt(&password, salt, iterations),
            (None, Some(bytes), Some(salt)) => SaltedPassword { mechanism, iterations, salt, bytes },
            (None, ..) => return Err("give a password, or both saltedpassword and salt"),
        };
        Ok(Self { name, mechanism, credential: salted.credential() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The example of RFC 7677.
    const SALT: &str = "W22ZaJ0SNY7soEsUEjb6gQ==";
    const AUTH_MESSAGE: &str = "n=user,r=rOprNGfwEbeRWgbNEkqO,r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,\
        s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096,c=biws,r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
    const PROOF: &str = "dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=";
    const SIGNATURE: &str = "6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=";

    #[test]
    fn both_sides_agree_with_the_rfc() {
        let [salt, proof, signature] = [SALT, PROOF, SIGNATURE].map(|text| BASE64_STANDARD.decode(text).unwrap());
        let salted = ScramMechanism::Sha256.salted_password("pencil", &salt, 4096);
        assert_eq!(ScramMechanism::Sha256.client_proof(&salted, AUTH_MESSAGE), proof);
        assert_eq!(ScramMechanism::Sha256.server_signature(&salted, AUTH_MESSAGE), signature);

        for secret in ["password=\"pencil\"".to_owned(), format!("saltedpassword={}", BASE64_STANDARD.encode(salted))] {
            let user = ScramUser::parse(&format!("SCRAM-SHA-256=[name=user,salt={SALT},{secret}]")).unwrap();
            let verify = |proof: &[u8]| user.mechanism.verify(&user.credential, AUTH_MESSAGE, proof);
            assert_eq!(verify(&proof), Some(signature.clone()));
            assert_eq!([verify(&signature), verify(&[]), verify(&proof.repeat(2))], [None, None, None]);
        }
    }

    #[test]
    fn what_kafka_storage_refuses_is_refused() {
        for fields in ["name=a", "password=b", "name=a,password=b,iterations=1", "name=a,password=b,c=d", "name=a,b"] {
            assert!(ScramUser::parse(&format!("SCRAM-SHA-512=[{fields}]")).is_err(), "{fields}");
        }
        assert!(ScramUser::parse("PLAIN=[name=a,password=b]").is_err());
    }
}
