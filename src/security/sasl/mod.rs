//! SASL on one connection, as a state machine: the handshake, the mechanism's tokens, and doing both again before
//! the session ends (KIP-368).
//!
//! A connection has a principal only once a mechanism has accepted its tokens, and keeps that principal for life.
//! After a failure nothing more is admitted.

pub(crate) mod bearer;
mod offer;
pub(crate) mod plain;
pub(crate) mod scram;

use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::messages::ApiKey;
pub(crate) use offer::Offer;
use offer::{Mechanism, Verifier};

use super::{Credential, Scram};
use crate::host::Now;
use crate::wire::{ErrorCode, KafkaError};

/// Kafka takes a handshake that follows the last re-authentication sooner than this for a mistake.
const MIN_REAUTHENTICATION_INTERVAL: Duration = Duration::from_secs(1);
/// How much of a client's text a log line repeats.
const MAX_SHOWN: usize = 100;

pub(crate) struct Authentication {
    offer: Arc<Offer>,
    state: State,
    /// Who the client has shown itself to be.
    identity: Option<Identity>,
    last_reauthentication: Option<Instant>,
}

enum State {
    /// Before the handshake. ApiVersions is answered once.
    Greeting {
        knows_versions: bool,
    },
    /// After a handshake of version 0, tokens are `bare`: they come without a request around them.
    Exchanging {
        mechanism: Arc<Mechanism>,
        bare: bool,
        pending: Option<Pending>,
    },
    Authenticated,
    /// The handshake is answered, and whatever follows is not.
    Doomed(String),
    Failed(String),
}

/// What a mechanism remembers between two tokens.
enum Pending {
    Proof(scram::Challenge),
    /// The client has been told what is wrong with its bearer token, and is to acknowledge that.
    Acknowledgement(Denial),
}

struct Identity {
    principal: Arc<str>,
    mechanism: &'static str,
    expires: Option<Instant>,
}

/// What a mechanism makes of a token.
enum Step {
    Challenge(String, Pending),
    Accept { user: String, reply: String, expires_ms: Option<i64> },
}

/// Why a token is refused.
pub(crate) struct Denial {
    /// What the client is told, where Kafka says more than that the credentials are invalid.
    told: Option<String>,
    /// For the log.
    reason: String,
}

/// What is to be done with a frame.
#[derive(Debug, PartialEq)]
pub(crate) enum Admission {
    Request,
    BareToken,
    /// The request is answered with this error, and not handled.
    Refusal(KafkaError),
    /// It gets no answer.
    Failure,
}

/// The answer to a token.
pub(crate) struct Reply {
    pub token: Vec<u8>,
    /// 0 where the session never ends, or has not begun.
    pub lifetime_ms: i64,
}

/// Where a connection stands.
pub(crate) enum Standing {
    Unknown,
    Known(Arc<str>),
    /// It is to be closed, for this reason.
    Failed(String),
}

impl Authentication {
    pub fn new(offer: Arc<Offer>) -> Self {
        Self { offer, state: State::Greeting { knows_versions: false }, identity: None, last_reauthentication: None }
    }

    pub fn standing(&self) -> Standing {
        match (&self.state, &self.identity) {
            (State::Failed(reason), _) => Standing::Failed(reason.clone()),
            (_, Some(identity)) => Standing::Known(identity.principal.clone()),
            (_, None) => Standing::Unknown,
        }
    }

    /// Screens each frame. `api` is what it would be, if it were a request.
    pub fn admit(&mut self, api: Option<ApiKey>, now: Instant) -> Admission {
        let sent = || api.map_or("something that is no Kafka request".to_owned(), |api| format!("{api:?}"));
        let reason = match (&self.state, api) {
            (State::Authenticated, _) => return self.admit_in_session(api, now),
            (State::Exchanging { bare: true, .. }, _) => return Admission::BareToken,
            (State::Greeting { .. }, Some(ApiKey::SaslHandshake))
            | (State::Greeting { knows_versions: false }, Some(ApiKey::ApiVersions))
            | (State::Exchanging { .. }, Some(ApiKey::SaslAuthenticate)) => return Admission::Request,
            (State::Exchanging { .. }, Some(api)) => {
                self.state = State::Failed(format!("the client sent {} where a SASL token was due", sent()));
                let message = format!("Unexpected Kafka request of type {} during SASL authentication.", constant(api));
                return Admission::Refusal(KafkaError::new(ErrorCode::IllegalSaslState, message));
            }
            (State::Exchanging { .. }, None) => format!("the client sent {} where a SASL token was due", sent()),
            (State::Greeting { .. }, _) => format!(
                "the client sent {} without authenticating, and this listener needs SASL: set its security.protocol",
                sent()
            ),
            (State::Doomed(reason) | State::Failed(reason), _) => reason.clone(),
        };
        self.state = State::Failed(reason);
        Admission::Failure
    }

    fn admit_in_session(&mut self, api: Option<ApiKey>, now: Instant) -> Admission {
        let Some(expires) = self.identity.as_ref().and_then(|identity| identity.expires) else {
            return Admission::Request;
        };
        let is_due = self.last_reauthentication.is_none_or(|last| now >= last + MIN_REAUTHENTICATION_INTERVAL);
        if api == Some(ApiKey::SaslHandshake) && is_due {
            (self.state, self.last_reauthentication) = (State::Greeting { knows_versions: true }, Some(now));
        } else if now > expires {
            self.state = State::Failed("its SASL session has ended, and the client did not authenticate again".into());
            return Admission::Failure;
        }
        Admission::Request
    }

    /// Notes that ApiVersions was answered without an error.
    pub fn tell_versions(&mut self) {
        if let State::Greeting { knows_versions } = &mut self.state {
            *knows_versions = true;
        }
    }

    /// Begins an exchange, and gives the mechanisms to list in the answer.
    pub fn handshake(&mut self, name: &str, bare: bool) -> (Result<(), ErrorCode>, Vec<&'static str>) {
        if !matches!(self.state, State::Greeting { .. }) {
            return (Err(ErrorCode::IllegalSaslState), Vec::new());
        }
        let offered = self.offer.names();
        let Some(mechanism) = self.offer.find(name) else {
            let wanted = if name == "GSSAPI" { "GSSAPI (Kerberos)".to_owned() } else { shown(name) };
            self.state = State::Failed(format!(
                "the client asks for the SASL mechanism {wanted}, and this listener has {}: set its sasl.mechanism",
                offered.join(", ")
            ));
            return (Err(ErrorCode::UnsupportedSaslMechanism), offered);
        };
        self.state = match self.identity.as_ref().filter(|identity| identity.mechanism != name) {
            Some(first) => State::Doomed(format!("the client began with {}, and went on with {name}", first.mechanism)),
            None => State::Exchanging { mechanism, bare, pending: None },
        };
        (Ok(()), offered)
    }

    /// Takes the client's next token. None where none is due.
    pub fn exchange(
        &mut self,
        token: &[u8],
        credential: impl FnOnce(&str, Scram) -> Option<Credential>,
        now: Now,
    ) -> Option<Result<Reply, KafkaError>> {
        let State::Exchanging { mechanism, pending, .. } = &mut self.state else { return None };
        let (mechanism, token) = (mechanism.clone(), String::from_utf8_lossy(token));
        let step = match (&mechanism.verifier, pending.take()) {
            (_, Some(Pending::Proof(challenge))) => challenge.verify(&token),
            (_, Some(Pending::Acknowledgement(denial))) if token == bearer::SEPARATOR => Err(denial),
            (Verifier::Plain(users), _) => users.verify(&token),
            (Verifier::Scram(hash), _) => scram::challenge(*hash, &token, credential),
            (Verifier::Bearer(rules), _) => rules.verify(&token, now.wall_ms),
        };
        let reply = step.and_then(|step| match step {
            Step::Challenge(reply, next) => {
                if let State::Exchanging { pending, .. } = &mut self.state {
                    *pending = Some(next);
                }
                Ok(Reply { token: reply.into_bytes(), lifetime_ms: 0 })
            }
            Step::Accept { user, reply, expires_ms } => {
                let lifetime_ms = self.begin_session(&user, &mechanism, expires_ms, now)?;
                Ok(Reply { token: reply.into_bytes(), lifetime_ms })
            }
        });
        Some(reply.map_err(|denial| self.deny(denial, mechanism.name)))
    }

    /// Gives the session's lifetime. It ends with its credential, or after `connections.max.reauth.ms`.
    fn begin_session(&mut self, user: &str, by: &Mechanism, expires_ms: Option<i64>, now: Now) -> Result<i64, Denial> {
        let principal = format!("User:{user}");
        if let Some(first) = self.identity.as_ref().filter(|identity| *identity.principal != principal) {
            let first = first.principal.replacen(':', ".", 1);
            let told = format!("Cannot change principals during re-authentication from {first}: User.{user}");
            return Err(Denial::telling(told, format!("the client came back as another user, {}", shown(user))));
        }
        let left_ms = expires_ms.map(|expires_ms| expires_ms.saturating_sub(now.wall_ms).max(0));
        let lifetime_ms = left_ms.into_iter().chain(by.max_session_ms).min();
        let expires = lifetime_ms.and_then(|ms| now.instant.checked_add(Duration::from_millis(ms as u64)));
        self.identity = Some(Identity { principal: principal.into(), mechanism: by.name, expires });
        self.state = State::Authenticated;
        Ok(lifetime_ms.unwrap_or(0))
    }

    fn deny(&mut self, denial: Denial, mechanism: &str) -> KafkaError {
        let phase = if self.identity.is_some() { "re-authentication" } else { "authentication" };
        self.state = State::Failed(format!("{mechanism} {phase} failed: {}", denial.reason));
        let vague = || {
            format!("Authentication failed during {phase} due to invalid credentials with SASL mechanism {mechanism}")
        };
        KafkaError::new(ErrorCode::SaslAuthenticationFailed, denial.told.unwrap_or_else(vague))
    }
}

impl Denial {
    fn new(reason: impl Into<String>) -> Self {
        Self { told: None, reason: reason.into() }
    }

    fn telling(told: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { told: Some(told.into()), reason: reason.into() }
    }

    fn impersonation(user: &str) -> Self {
        Self::telling(
            "Authentication failed: Client requested an authorization id that is different from username",
            format!("{} asks to act as another user", shown(user)),
        )
    }
}

/// Parts a message into the authorization id of its GS2 header (RFC 5801), which may be empty, and the rest.
fn split_header(message: &str) -> Option<(&str, &str)> {
    match message.strip_prefix("n,")?.split_once(',')? {
        ("", rest) => Some(("", rest)),
        (id, rest) => Some((id.strip_prefix("a=").filter(|id| unescape_name(id).is_some())?, rest)),
    }
}

/// A name in a SASL message is ASCII, and spells its commas and equals signs out.
fn unescape_name(name: &str) -> Option<String> {
    let is_escaped = name.split('=').skip(1).all(|rest| rest.starts_with("2C") || rest.starts_with("3D"));
    (is_escaped && is_value(name)).then(|| name.replace("=2C", ",").replace("=3D", "="))
}

fn is_value(text: &str) -> bool {
    !text.is_empty() && text.is_ascii() && !text.contains('\0')
}

/// Reads `KEY=VALUE`, where a key is letters.
fn attribute(text: &str) -> Option<(&str, &str)> {
    let is_key = |key: &str| !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphabetic());
    text.split_once('=').filter(|(key, value)| is_key(key) && is_value(value))
}

/// A client's text, made fit for a log line.
fn shown(text: &str) -> String {
    format!("{:?}", text.chars().take(MAX_SHOWN).collect::<String>())
}

/// As in `LIST_OFFSETS`.
fn constant(api: ApiKey) -> String {
    let name = format!("{api:?}");
    let spell = |(index, letter): (usize, char)| {
        (index > 0 && letter.is_ascii_uppercase()).then_some('_').into_iter().chain([letter.to_ascii_uppercase()])
    };
    name.char_indices().flat_map(spell).collect()
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

    use super::*;
    use crate::config::{Options, Settings};
    use crate::security::Guards;

    fn connection(max_session_ms: u32) -> Authentication {
        let set = ["sasl.enabled.mechanisms=OAUTHBEARER".into(), format!("connections.max.reauth.ms={max_session_ms}")];
        let set = set.iter().map(|text| text.parse().unwrap()).collect();
        let settings = Settings::resolve(&[Options { set, sasl_users: vec!["a:b".into()], ..Options::default() }]);
        let guards = Guards::load(&settings.unwrap(), "/".as_ref(), std::iter::empty()).unwrap();
        Authentication::new(guards.of("PLAINTEXT").sasl.clone().unwrap())
    }

    /// Gives the session's lifetime. The token expires a minute after the epoch.
    fn log_in(connection: &mut Authentication, now: Now) -> Result<i64, ErrorCode> {
        let [header, claims] =
            [r#"{"alg":"none"}"#, r#"{"sub":"a","exp":60}"#].map(|it| BASE64_STANDARD_NO_PAD.encode(it));
        assert_eq!(connection.admit(Some(ApiKey::SaslHandshake), now.instant), Admission::Request);
        connection.handshake("OAUTHBEARER", false).0?;
        let token = format!("n,,\x01auth=Bearer {header}.{claims}.\x01\x01");
        Ok(connection.exchange(token.as_bytes(), |_, _| None, now).unwrap().unwrap().lifetime_ms)
    }

    fn clock() -> impl Fn(u64) -> Now {
        let start = Now { wall_ms: 0, instant: Instant::now() };
        move |ms| start + Duration::from_millis(ms)
    }

    #[test]
    fn a_session_ends_with_its_token_or_at_the_brokers_limit() {
        let at = clock();
        for (limit, lifetime) in [(0, 50_000), (70_000, 50_000), (5000, 5000)] {
            let mut connection = connection(limit);
            assert_eq!(log_in(&mut connection, at(10_000)), Ok(lifetime as i64));

            let admissions =
                [0, 1].map(|late| connection.admit(Some(ApiKey::Fetch), at(10_000 + lifetime + late).instant));

            assert_eq!(admissions, [Admission::Request, Admission::Failure]);
        }
    }

    #[test]
    fn a_session_can_be_renewed_once_a_second_and_after_its_end() {
        let (mut connection, at) = (connection(5000), clock());

        let outcomes = [0, 1, 1000, 1001, 30_000].map(|ms| log_in(&mut connection, at(ms)));

        assert_eq!(outcomes, [Ok(5000), Ok(5000), Err(ErrorCode::IllegalSaslState), Ok(5000), Ok(5000)]);
        assert_eq!(connection.admit(Some(ApiKey::Fetch), at(35_000).instant), Admission::Request);
    }
}
