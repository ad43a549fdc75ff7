//! The client's side of each SASL mechanism.

use std::time::{Duration, Instant, SystemTime};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use bytes::Bytes;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use serde_json::{Map, Value};

use super::connection::Connection;
use super::text;
use crate::cli::client::error::{Error, Result, check, check_with, require};
use crate::cli::client::output::joined;
use crate::cli::client::properties::{self, Properties};
use crate::cli::environment;
use crate::config::{self, jaas_file_of, text_file};
use crate::security::{self, Scram, jaas};
use crate::wire::ErrorCode;

/// The entry of a JAAS file that Kafka's clients read.
const CLIENT_ENTRY: &str = "KafkaClient";
const TOKEN_LIFETIME_SECONDS: u64 = 3600;

#[derive(Clone)]
pub(super) enum Credentials {
    Plain(User),
    Scram(Scram, User),
    /// The options of Kafka's login module for unsecured tokens.
    Token(config::Properties),
}

#[derive(Clone)]
pub(super) struct User {
    name: String,
    password: String,
}

struct Exchange<'a> {
    connection: &'a mut Connection,
    lifetime: Option<Duration>,
}

impl Credentials {
    pub fn take(properties: &mut Properties) -> Result<Self> {
        let mechanism = properties.take::<String>("sasl.mechanism")?.unwrap_or_else(|| "GSSAPI".to_owned());
        for name in ["sasl.login.callback.handler.class", "sasl.client.callback.handler.class", "sasl.login.class"] {
            require(properties.text(name).is_none(), format_args!("{name} names a Java class, which cannot run here"))?;
        }
        match (mechanism.as_str(), Scram::named(&mechanism)) {
            (_, Some(scram)) => Ok(Self::Scram(scram, User::of(login_options(properties)?)?)),
            ("PLAIN", _) => Ok(Self::Plain(User::of(login_options(properties)?)?)),
            ("OAUTHBEARER", _) => Ok(Self::Token(login_options(properties)?)),
            _ => Err(Error::Invalid(format!(
                "the SASL mechanism {mechanism:?} is not supported: set sasl.mechanism to PLAIN, SCRAM-SHA-256, \
                 SCRAM-SHA-512 or OAUTHBEARER"
            ))),
        }
    }

    /// Says until when the connection may be used, where the broker ends sessions.
    pub fn authenticate(&self, connection: &mut Connection) -> Result<Option<Instant>> {
        let started = Instant::now();
        let mut exchange = Exchange::begin(connection, self.mechanism())?;
        match self {
            Self::Plain(User { name, password }) => drop(exchange.step(format!("\0{name}\0{password}"))?),
            Self::Scram(scram, user) => exchange.prove(*scram, user)?,
            Self::Token(options) => exchange.present(&unsecured_token(options)?)?,
        }
        // The margin is for a request that is on its way when the session ends.
        Ok(exchange.lifetime.and_then(|lifetime| started.checked_add(lifetime.mul_f64(0.8))))
    }

    fn mechanism(&self) -> &'static str {
        match self {
            Self::Plain(_) => "PLAIN",
            Self::Scram(scram, _) => scram.name(),
            Self::Token(_) => "OAUTHBEARER",
        }
    }
}

impl User {
    fn of(mut options: config::Properties) -> Result<Self> {
        let mut option = |name| {
            options.remove(name).ok_or_else(|| Error::Invalid(format!("the JAAS entry needs the option {name}")))
        };
        Ok(Self { name: option("username")?, password: option("password")? })
    }
}

impl<'a> Exchange<'a> {
    fn begin(connection: &'a mut Connection, mechanism: &str) -> Result<Self> {
        let answer = connection.call(&SaslHandshakeRequest::default().with_mechanism(text(mechanism)))?;
        let address = &connection.address;
        match ErrorCode::try_from_code(answer.error_code) {
            Some(ErrorCode::UnsupportedSaslMechanism) => Err(Error::Invalid(format!(
                "{address} does not take the SASL mechanism {mechanism}, only {}",
                joined(&answer.mechanisms, ", ")
            ))),
            Some(ErrorCode::IllegalSaslState) => {
                Err(Error::Invalid(format!("the listener at {address} has no SASL: check security.protocol")))
            }
            _ => check(answer.error_code).map(|()| Self { connection, lifetime: None }),
        }
    }

    fn step(&mut self, message: String) -> Result<Bytes> {
        let answer = self.connection.call(&SaslAuthenticateRequest::default().with_auth_bytes(message.into()))?;
        check_with(answer.error_code, &answer.error_message)?;
        self.lifetime = answer.session_lifetime_ms.try_into().ok().filter(|ms| *ms > 0).map(Duration::from_millis);
        Ok(answer.auth_bytes)
    }

    /// RFC 5802. The broker proves in turn that it knows the user.
    fn prove(&mut self, scram: Scram, user: &User) -> Result<()> {
        let nonce = security::nonce();
        let first = format!("n={},r={nonce}", user.name.replace('=', "=3D").replace(',', "=2C"));
        let challenge = String::from_utf8_lossy(&self.step(format!("n,,{first}"))?).into_owned();
        let attribute = |name| challenge.split(',').find_map(|it| it.strip_prefix(name));
        let (Some(nonce), Some(salt), Some(iterations)) = (
            attribute("r=").filter(|both| both.starts_with(&nonce)),
            attribute("s=").and_then(|salt| BASE64_STANDARD.decode(salt).ok()),
            attribute("i=").and_then(|count| count.parse().ok()).filter(|count| Scram::ITERATIONS.contains(count)),
        ) else {
            return Err(Error::invalid("the broker's SCRAM challenge is malformed"));
        };
        let (salted, last) = (scram.salted_password(&user.password, &salt, iterations), format!("c=biws,r={nonce}"));
        let signed = format!("{first},{challenge},{last}");
        let verdict =
            self.step(format!("{last},p={}", BASE64_STANDARD.encode(scram.client_proof(&salted, &signed))))?;
        let expected = format!("v={}", BASE64_STANDARD.encode(scram.server_signature(&salted, &signed)));
        require(verdict.starts_with(expected.as_bytes()), "the broker could not prove that it knows this user")
    }

    /// RFC 7628. A broker that objects says why, and fails the exchange once that is acknowledged.
    fn present(&mut self, token: &str) -> Result<()> {
        let objection = self.step(format!("n,,\x01auth=Bearer {token}\x01\x01"))?;
        if objection.is_empty() {
            return Ok(());
        }
        self.step("\x01".to_owned())?;
        Err(Error::invalid("the broker refused the token"))
    }
}

/// From `sasl.jaas.config`, or else from the file that `KAFKA_OPTS` names, as for Kafka's scripts.
fn login_options(properties: &mut Properties) -> Result<config::Properties> {
    if let Some(entry) = properties.text("sasl.jaas.config") {
        return Ok(jaas::parse(&entry).map_err(|error| error.within("sasl.jaas.config"))?.options);
    }
    let java_options = environment::variable::<String>("KAFKA_OPTS")?.unwrap_or_default();
    let path = jaas_file_of(&java_options).ok_or_else(|| Error::invalid("SASL needs sasl.jaas.config"))?.as_ref();
    let content = text_file::read(path).map_err(|error| properties::unreadable(path, error))?;
    let mut entries = jaas::parse_file(&content).map_err(|error| properties::unreadable(path, error))?;
    let login = entries.remove(CLIENT_ENTRY).into_iter().flatten().next();
    login.map(|login| login.options).ok_or_else(|| Error::Invalid(format!("{path:?} has no entry {CLIENT_ENTRY}")))
}

fn unsecured_token(options: &config::Properties) -> Result<String> {
    let number = |name: &str, value: &str| {
        value.parse::<f64>().map_err(|_| Error::Invalid(format!("the JAAS option {name} must be a number")))
    };
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let mut claims =
        Map::from_iter([("iat".into(), now.into()), ("exp".into(), (now + TOKEN_LIFETIME_SECONDS).into())]);
    for (name, value) in options {
        let (claim, value): (_, Value) = match name.split_once('_').unwrap_or((name, "")) {
            ("unsecuredLoginStringClaim", claim) => (claim, value.as_str().into()),
            ("unsecuredLoginNumberClaim", claim) => (claim, number(name, value)?.into()),
            // The first character is the separator.
            ("unsecuredLoginListClaim", claim) => {
                (claim, value.split(value.chars().next().unwrap_or(',')).skip(1).collect())
            }
            ("unsecuredLoginLifetimeSeconds", _) => ("exp", (now as f64 + number(name, value)?).into()),
            _ => continue,
        };
        claims.insert(claim.to_owned(), value);
    }
    let [header, claims] =
        [r#"{"alg":"none"}"#.to_owned(), Value::from(claims).to_string()].map(|it| BASE64_URL_SAFE_NO_PAD.encode(it));
    Ok(format!("{header}.{claims}."))
}
