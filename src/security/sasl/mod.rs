//! The server's side of SASL on one connection, as a state machine without I/O: Kafka's `SaslServerAuthenticator`.
//!
//! A client sends SaslHandshake, and then the tokens of its mechanism. It may do both again to re-authenticate before
//! its session expires (KIP-368). A connection has a principal only once a mechanism has accepted its tokens, and the
//! principal never changes. After a failure, no further request is handled.

mod config;
pub(crate) mod oauthbearer;
pub(crate) mod plain;
pub(crate) mod scram;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) use config::SaslConfig;
use config::{Mechanism, Verifier};

use super::{ScramCredential, ScramMechanism};
use crate::host::Now;
use crate::release::KafkaVersion;
use crate::wire::messages::{ApiKey, api_name};
use crate::wire::{ErrorCode, KafkaError};

/// As in Kafka, a SaslHandshake that comes sooner than this after the last re-authentication does not start another.
const MIN_REAUTHENTICATION_INTERVAL: Duration = Duration::from_secs(1);
/// The most characters of a client's text that a log line quotes.
const MAX_QUOTED_CHARS: usize = 100;

pub(crate) struct SaslServerAuthenticator {
    config: Arc<SaslConfig>,
    state: SaslState,
    /// The result of the last successful authentication.
    identity: Option<Identity>,
    last_reauthentication: Option<Instant>,
}

/// How SASL tokens travel, which depends on the version of SaslHandshake.
#[derive(Clone, Copy)]
pub(crate) enum TokenFraming {
    /// After version 0: each token has only a size prefix, and no request header.
    Raw,
    /// After version 1: inside SaslAuthenticate requests and responses.
    SaslAuthenticate,
}

enum SaslState {
    /// Before SaslHandshake. One successful ApiVersions request is allowed here.
    AwaitingHandshake {
        has_sent_api_versions: bool,
    },
    /// After SaslHandshake, while the mechanism's tokens are exchanged.
    Authenticating {
        mechanism: Arc<Mechanism>,
        framing: TokenFraming,
        pending: Option<PendingExchange>,
    },
    Authenticated,
    /// The client tried to re-authenticate with another mechanism. It gets the handshake's response, and its next
    /// request closes the connection.
    ReauthBadMechanism(String),
    Failed(String),
}

/// What a mechanism remembers between two tokens from the client.
enum PendingExchange {
    ScramProof(scram::Challenge),
    /// OAUTHBEARER has sent an error status. The authentication fails once the client acknowledges it.
    ErrorAcknowledgement(AuthenticationFailure),
}

struct Identity {
    principal: Arc<str>,
    mechanism: &'static str,
    expires: Option<Instant>,
}

/// The result of a token that a mechanism has not rejected.
enum MechanismStep {
    Challenge(String, PendingExchange),
    Complete { user: String, response: String, expires_ms: Option<i64> },
}

/// Why a mechanism rejected a token.
pub(crate) struct AuthenticationFailure {
    /// The error message for the client, where Kafka says more than that the credentials are invalid.
    client_message: Option<String>,
    /// The reason for the log.
    reason: String,
}

/// What the connection must do with an incoming frame, given its SASL state.
#[derive(Debug, PartialEq)]
pub(crate) enum FrameAction {
    /// Handle it as a Kafka request.
    Handle,
    /// Treat the whole frame as a SASL token. See [`TokenFraming::Raw`].
    RawToken,
    /// Respond with this error, without handling the request.
    ErrorResponse(KafkaError),
    /// Send no response. Authentication has failed, so the connection must be closed.
    Close,
}

/// The server's response to a client's token.
pub(crate) struct SaslResponse {
    pub token: Vec<u8>,
    /// The session's lifetime, or 0 if it never expires or authentication is not complete.
    pub lifetime_ms: i64,
}

/// Whether a connection has authenticated.
pub(crate) enum AuthenticationStatus {
    Unauthenticated,
    Authenticated(Arc<str>),
    /// The connection must be closed. Holds the reason, for the log.
    Failed(String),
}

impl SaslServerAuthenticator {
    pub fn new(config: Arc<SaslConfig>) -> Self {
        Self {
            config,
            state: SaslState::AwaitingHandshake { has_sent_api_versions: false },
            identity: None,
            last_reauthentication: None,
        }
    }

    pub fn status(&self) -> AuthenticationStatus {
        match (&self.state, &self.identity) {
            (SaslState::Failed(reason), _) => AuthenticationStatus::Failed(reason.clone()),
            (_, Some(identity)) => AuthenticationStatus::Authenticated(identity.principal.clone()),
            (_, None) => AuthenticationStatus::Unauthenticated,
        }
    }

    /// Decides what to do with an incoming frame. Call it for every frame. `key` is the frame's first two bytes read as
    /// an API key, or `None` if it is shorter.
    pub fn check_frame(&mut self, key: Option<i16>, now: Instant) -> FrameAction {
        let api = key.and_then(|key| ApiKey::try_from(key).ok());
        let name = || key.and_then(api_name);
        let sent = || name().unwrap_or_else(|| "something that is no Kafka request".to_owned());
        let reason = match (&self.state, api) {
            (SaslState::Authenticated, _) => return self.check_frame_when_authenticated(api, now),
            (SaslState::Authenticating { framing: TokenFraming::Raw, .. }, _) => return FrameAction::RawToken,
            (SaslState::AwaitingHandshake { .. }, Some(ApiKey::SaslHandshake))
            | (SaslState::AwaitingHandshake { has_sent_api_versions: false }, Some(ApiKey::ApiVersions))
            | (SaslState::Authenticating { .. }, Some(ApiKey::SaslAuthenticate)) => return FrameAction::Handle,
            (SaslState::Authenticating { .. }, _) if name().is_some() => {
                self.state = SaslState::Failed(format!("the client sent {} where a SASL token was due", sent()));
                let message =
                    format!("Unexpected Kafka request of type {} during SASL authentication.", java_api_name(&sent()));
                return FrameAction::ErrorResponse(KafkaError::new(ErrorCode::IllegalSaslState, message));
            }
            (SaslState::Authenticating { .. }, _) => {
                format!("the client sent {} where a SASL token was due", sent())
            }
            (SaslState::AwaitingHandshake { .. }, _) => format!(
                "the client sent {} without authenticating, and this listener needs SASL: set its security.protocol",
                sent()
            ),
            (SaslState::ReauthBadMechanism(reason) | SaslState::Failed(reason), _) => reason.clone(),
        };
        self.state = SaslState::Failed(reason);
        FrameAction::Close
    }

    fn check_frame_when_authenticated(&mut self, api: Option<ApiKey>, now: Instant) -> FrameAction {
        let Some(expires) = self.identity.as_ref().and_then(|identity| identity.expires) else {
            return FrameAction::Handle;
        };
        let is_due = self.last_reauthentication.is_none_or(|last| now >= last + MIN_REAUTHENTICATION_INTERVAL);
        if api == Some(ApiKey::SaslHandshake) && is_due {
            self.state = SaslState::AwaitingHandshake { has_sent_api_versions: true };
            self.last_reauthentication = Some(now);
        } else if now > expires {
            self.state =
                SaslState::Failed("its SASL session has ended, and the client did not authenticate again".into());
            return FrameAction::Close;
        }
        FrameAction::Handle
    }

    /// Records that ApiVersions got a successful response. A second one before SaslHandshake is then not allowed.
    pub fn on_api_versions_response(&mut self) {
        if let SaslState::AwaitingHandshake { has_sent_api_versions } = &mut self.state {
            *has_sent_api_versions = true;
        }
    }

    /// Handles SaslHandshake. Returns its outcome, and the mechanisms to list in the response.
    pub fn handshake(&mut self, name: &str, framing: TokenFraming) -> (Result<(), ErrorCode>, Vec<&'static str>) {
        if !matches!(self.state, SaslState::AwaitingHandshake { .. }) {
            return (Err(ErrorCode::IllegalSaslState), Vec::new());
        }
        let offered = self.config.mechanism_names();
        let Some(mechanism) = self.config.find(name) else {
            let wanted = if name == "GSSAPI" { "GSSAPI (Kerberos)".to_owned() } else { quote_for_log(name) };
            self.state = SaslState::Failed(format!(
                "the client asks for the SASL mechanism {wanted}, and this listener has {}: set its sasl.mechanism",
                offered.join(", ")
            ));
            return (Err(ErrorCode::UnsupportedSaslMechanism), offered);
        };
        self.state = match self.identity.as_ref().filter(|identity| identity.mechanism != name) {
            Some(first) => SaslState::ReauthBadMechanism(format!(
                "the client began with {}, and went on with {name}",
                first.mechanism
            )),
            None => SaslState::Authenticating { mechanism, framing, pending: None },
        };
        (Ok(()), offered)
    }

    /// Passes the client's next token to the mechanism. Returns `None` if no token is expected in this state.
    pub fn evaluate_token(
        &mut self,
        token: &[u8],
        credential: impl FnOnce(&str, ScramMechanism) -> Option<ScramCredential>,
        now: Now,
        kafka_version: KafkaVersion,
    ) -> Option<Result<SaslResponse, KafkaError>> {
        let SaslState::Authenticating { mechanism, pending, .. } = &mut self.state else { return None };
        let mechanism = mechanism.clone();
        let token = String::from_utf8_lossy(token);
        let step = match (&mechanism.verifier, pending.take()) {
            (_, Some(PendingExchange::ScramProof(challenge))) => challenge.verify(&token, kafka_version),
            (_, Some(PendingExchange::ErrorAcknowledgement(failure))) if token == oauthbearer::SEPARATOR => {
                Err(failure)
            }
            (Verifier::Plain(users), _) => users.verify(&token),
            (Verifier::Scram(hash), _) => scram::challenge(*hash, &token, credential),
            (Verifier::OAuthBearer(validator), _) => validator.verify(&token, now.wall_ms, kafka_version),
        };
        let response = step.and_then(|step| match step {
            MechanismStep::Challenge(response, next) => {
                if let SaslState::Authenticating { pending, .. } = &mut self.state {
                    *pending = Some(next);
                }
                Ok(SaslResponse { token: response.into_bytes(), lifetime_ms: 0 })
            }
            MechanismStep::Complete { user, response, expires_ms } => {
                let lifetime_ms = self.begin_session(&user, &mechanism, expires_ms, now)?;
                Ok(SaslResponse { token: response.into_bytes(), lifetime_ms })
            }
        });
        Some(response.map_err(|failure| self.fail(failure, mechanism.name)))
    }

    /// Completes the authentication, and returns the session's lifetime, or 0 if it never expires. The session expires
    /// with its credential or after `connections.max.reauth.ms`, whichever is first.
    fn begin_session(
        &mut self,
        user: &str,
        mechanism: &Mechanism,
        expires_ms: Option<i64>,
        now: Now,
    ) -> Result<i64, AuthenticationFailure> {
        let principal = format!("User:{user}");
        if let Some(first) = self.identity.as_ref().filter(|identity| *identity.principal != principal) {
            let first = first.principal.replacen(':', ".", 1);
            let client_message = format!("Cannot change principals during re-authentication from {first}: User.{user}");
            return Err(AuthenticationFailure::with_client_message(
                client_message,
                format!("the client came back as another user, {}", quote_for_log(user)),
            ));
        }
        let left_ms = expires_ms.map(|expires_ms| expires_ms.saturating_sub(now.wall_ms).max(0));
        let lifetime_ms = left_ms.into_iter().chain(mechanism.max_session_ms).min();
        let expires = lifetime_ms.and_then(|ms| now.instant.checked_add(Duration::from_millis(ms as u64)));
        self.identity = Some(Identity { principal: principal.into(), mechanism: mechanism.name, expires });
        self.state = SaslState::Authenticated;
        Ok(lifetime_ms.unwrap_or(0))
    }

    fn fail(&mut self, failure: AuthenticationFailure, mechanism: &str) -> KafkaError {
        let phase = if self.identity.is_some() { "re-authentication" } else { "authentication" };
        self.state = SaslState::Failed(format!("{mechanism} {phase} failed: {}", failure.reason));
        let default_message = || {
            format!("Authentication failed during {phase} due to invalid credentials with SASL mechanism {mechanism}")
        };
        KafkaError::new(ErrorCode::SaslAuthenticationFailed, failure.client_message.unwrap_or_else(default_message))
    }
}

impl AuthenticationFailure {
    fn new(reason: impl Into<String>) -> Self {
        Self { client_message: None, reason: reason.into() }
    }

    fn with_client_message(client_message: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { client_message: Some(client_message.into()), reason: reason.into() }
    }

    fn impersonation(user: &str) -> Self {
        Self::with_client_message(
            "Authentication failed: Client requested an authorization id that is different from username",
            format!("{} asks to act as another user", quote_for_log(user)),
        )
    }
}

/// Splits a message into the authorization id of its GS2 header (RFC 5801), which may be empty, and the rest.
fn split_gs2_header(message: &str) -> Option<(&str, &str)> {
    match message.strip_prefix("n,")?.split_once(',')? {
        ("", rest) => Some(("", rest)),
        (id, rest) => Some((id.strip_prefix("a=").filter(|id| unescape_name(id).is_some())?, rest)),
    }
}

/// Decodes a `saslname`, which is ASCII with `=2C` for a comma and `=3D` for an equals sign.
fn unescape_name(name: &str) -> Option<String> {
    let is_escaped = name.split('=').skip(1).all(|rest| rest.starts_with("2C") || rest.starts_with("3D"));
    (is_escaped && is_value(name)).then(|| name.replace("=2C", ",").replace("=3D", "="))
}

fn is_value(text: &str) -> bool {
    !text.is_empty() && text.is_ascii() && !text.contains('\0')
}

/// Parses `KEY=VALUE`, where the key consists of ASCII letters.
fn attribute(text: &str) -> Option<(&str, &str)> {
    let is_key = |key: &str| !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphabetic());
    text.split_once('=').filter(|(key, value)| is_key(key) && is_value(value))
}

/// Quotes, escapes and truncates a client's text for a log line.
fn quote_for_log(text: &str) -> String {
    format!("{:?}", text.chars().take(MAX_QUOTED_CHARS).collect::<String>())
}

/// Returns an API's name in Java's `ApiKeys` enum, such as `LIST_OFFSETS`.
fn java_api_name(name: &str) -> String {
    let spell = |(index, letter): (usize, char)| {
        (index > 0 && letter.is_ascii_uppercase()).then_some('_').into_iter().chain([letter.to_ascii_uppercase()])
    };
    name.char_indices().flat_map(spell).collect()
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

    use super::*;
    use crate::config::{ClusterSettings, StartupOptions};
    use crate::security::SecurityByListener;

    fn connection(max_session_ms: u32) -> SaslServerAuthenticator {
        let set = ["sasl.enabled.mechanisms=OAUTHBEARER".into(), format!("connections.max.reauth.ms={max_session_ms}")];
        let set = set.iter().map(|text| text.parse().unwrap()).collect();
        let settings = ClusterSettings::resolve(&[StartupOptions {
            set,
            sasl_users: vec!["a:b".into()],
            ..StartupOptions::default()
        }]);
        let listener_security = SecurityByListener::load(&settings.unwrap(), "/".as_ref(), std::iter::empty()).unwrap();
        SaslServerAuthenticator::new(listener_security.for_listener("PLAINTEXT").sasl.clone().unwrap())
    }

    /// Authenticates with a token that expires a minute after the Unix epoch. Returns the session's lifetime.
    fn log_in(connection: &mut SaslServerAuthenticator, now: Now) -> Result<i64, ErrorCode> {
        let [header, claims] =
            [r#"{"alg":"none"}"#, r#"{"sub":"a","exp":60}"#].map(|it| BASE64_STANDARD_NO_PAD.encode(it));
        assert_eq!(connection.check_frame(Some(ApiKey::SaslHandshake as i16), now.instant), FrameAction::Handle);
        connection.handshake("OAUTHBEARER", TokenFraming::SaslAuthenticate).0?;
        let token = format!("n,,\x01auth=Bearer {header}.{claims}.\x01\x01");
        Ok(connection
            .evaluate_token(token.as_bytes(), |_, _| None, now, KafkaVersion::default())
            .unwrap()
            .unwrap()
            .lifetime_ms)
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

            let dispositions = [0, 1]
                .map(|late| connection.check_frame(Some(ApiKey::Fetch as i16), at(10_000 + lifetime + late).instant));

            assert_eq!(dispositions, [FrameAction::Handle, FrameAction::Close]);
        }
    }

    #[test]
    fn a_session_can_be_renewed_once_a_second_and_after_its_end() {
        let mut connection = connection(5000);
        let at = clock();

        let outcomes = [0, 1, 1000, 1001, 30_000].map(|ms| log_in(&mut connection, at(ms)));

        assert_eq!(outcomes, [Ok(5000), Ok(5000), Err(ErrorCode::IllegalSaslState), Ok(5000), Ok(5000)]);
        assert_eq!(connection.check_frame(Some(ApiKey::Fetch as i16), at(35_000).instant), FrameAction::Handle);
    }
}
