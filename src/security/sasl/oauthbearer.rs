//! OAUTHBEARER (RFC 7628) with unsecured JSON web tokens, which Kafka provides for development.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_PAD_INDIFFERENT, URL_SAFE_PAD_INDIFFERENT};
use serde_json::{Map, Value};

use super::{AuthenticationFailure, MechanismStep, PendingExchange, attribute, quote_for_log, split_gs2_header};
use crate::config::{ConfigError, Properties};
use crate::release::KafkaVersion;
use crate::release::switches::security::TOKENS_ARE_BASE64_URL;
use crate::security::jaas::LoginModule;

pub(super) const SEPARATOR: &str = "\x01";
const MISSING_SCOPE: &str = "the token lacks a scope of unsecuredValidatorRequiredScope";

/// Validates tokens by the login module's `unsecuredValidator*` options, as Kafka's
/// `OAuthBearerUnsecuredValidatorCallbackHandler` does.
pub(super) struct UnsecuredValidator {
    principal_claim: String,
    scope_claim: String,
    required_scopes: Vec<String>,
    clock_skew_ms: u32,
}

impl UnsecuredValidator {
    pub fn of(logins: &[LoginModule]) -> Result<Self, ConfigError> {
        let options = match logins {
            [] => &Properties::new(),
            [login] => &login.options,
            _ => {
                let remedy = "give it a sasl.jaas.config of its own";
                return Err(ConfigError::new(format!("OAUTHBEARER takes one login module, and has several: {remedy}")));
            }
        };
        let option = |name: &str| {
            options
                .get(&format!("unsecuredValidator{name}"))
                .map(|value| value.trim())
                .filter(|value| !value.is_empty())
        };
        let clock_skew_ms = option("AllowableClockSkewMs").map_or(Ok(0), str::parse);
        Ok(Self {
            principal_claim: option("PrincipalClaimName").unwrap_or("sub").to_owned(),
            scope_claim: option("ScopeClaimName").unwrap_or("scope").to_owned(),
            required_scopes: option("RequiredScope")
                .unwrap_or_default()
                .split_whitespace()
                .map(str::to_owned)
                .collect(),
            clock_skew_ms: clock_skew_ms
                .map_err(|_| ConfigError::new("unsecuredValidatorAllowableClockSkewMs must be a number, 0 or more"))?,
        })
    }

    pub fn verify(
        &self,
        message: &str,
        now_ms: i64,
        kafka_version: KafkaVersion,
    ) -> Result<MechanismStep, AuthenticationFailure> {
        let (authorization_id, token) =
            parse(message).ok_or_else(|| AuthenticationFailure::new("the first message is malformed"))?;
        match self.check(token, now_ms, kafka_version) {
            Ok((user, _)) if !["", &user].contains(&authorization_id) => {
                Err(AuthenticationFailure::with_client_message(
                    format!(
                        "Authentication failed: Client requested an authorization id ({authorization_id}) that is \
                     different from the token's principal name ({user})"
                    ),
                    format!("{} asks to act as another user", quote_for_log(&user)),
                ))
            }
            Ok((user, expires_ms)) => {
                Ok(MechanismStep::Complete { user, response: String::new(), expires_ms: Some(expires_ms) })
            }
            Err(reason) => {
                let status = match reason {
                    MISSING_SCOPE => {
                        format!(r#"{{"status":"insufficient_scope", "scope":"[{}]"}}"#, self.required_scopes.join(", "))
                    }
                    _ => r#"{"status":"invalid_token"}"#.to_owned(),
                };
                Ok(MechanismStep::Challenge(
                    status.clone(),
                    PendingExchange::ErrorAcknowledgement(AuthenticationFailure::with_client_message(status, reason)),
                ))
            }
        }
    }

    /// Validates a token. Returns its user, and its expiry time in milliseconds since the Unix epoch.
    fn check(&self, token: &str, now_ms: i64, kafka_version: KafkaVersion) -> Result<(String, i64), &'static str> {
        let claims =
            claims(token, kafka_version).ok_or("the token is not an unsecured JWT, the only kind that Ottla checks")?;
        let time_ms = |name| claims.get(name).map(|seconds| seconds.as_f64().map(|seconds| seconds * 1000.0));
        let expires_ms = time_ms("exp").flatten().ok_or("the token has no number in its exp claim")?;
        let issued_ms = time_ms("iat").unwrap_or(Some(f64::MIN)).ok_or("the token has no number in its iat claim")?;
        let user = claims.get(&self.principal_claim).and_then(Value::as_str).filter(|user| !user.trim().is_empty());
        let user = user.ok_or("the token has no name in its principal claim")?;
        let now_ms = now_ms as f64;
        let skew_ms = f64::from(self.clock_skew_ms);
        if issued_ms > now_ms + skew_ms {
            return Err("the token was issued in the future");
        }
        if expires_ms <= (now_ms - skew_ms).max(issued_ms) {
            return Err("the token has expired");
        }
        // Kafka treats a string claim as a single scope, even if it contains spaces.
        let scopes = match claims.get(&self.scope_claim) {
            Some(Value::Array(scopes)) => &scopes[..],
            Some(Value::Number(_)) => return Err("the token has a number in its scope claim"),
            other => other.map_or(&[][..], std::slice::from_ref),
        };
        let has = |scope: &String| scopes.iter().filter_map(Value::as_str).any(|given| given.trim() == scope);
        self.required_scopes.iter().all(has).then(|| (user.to_owned(), expires_ms.round() as i64)).ok_or(MISSING_SCOPE)
    }
}

/// Parses a client's first message into its authorization id and its token.
pub(crate) fn parse(message: &str) -> Option<(&str, &str)> {
    let (authorization_id, rest) = split_gs2_header(message)?;
    let pairs = rest.strip_prefix(SEPARATOR)?.strip_suffix(SEPARATOR)?.strip_suffix(SEPARATOR)?;
    let is_text = |value: &str| value.bytes().all(|byte| byte.is_ascii_graphic() || b" \t\r\n".contains(&byte));
    let mut authorization = None;
    for pair in pairs.split(SEPARATOR) {
        if let ("auth", value) = attribute(pair).filter(|(_, value)| is_text(value))? {
            authorization = Some(value);
        }
    }
    let (scheme, token) = authorization?.split_once(' ')?;
    let token = token.trim_start_matches(' ');
    let body = token.trim_end_matches('=');
    let is_token =
        !body.is_empty() && body.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_~+/.".contains(&byte));
    (scheme.eq_ignore_ascii_case("bearer") && is_token).then_some((authorization_id, token))
}

/// Returns the claims of an unsecured JWT, `HEADER.CLAIMS.`. Returns `None` unless the header's `alg` is `none`.
fn claims(token: &str, kafka_version: KafkaVersion) -> Option<Map<String, Value>> {
    let base64 =
        if kafka_version.has(TOKENS_ARE_BASE64_URL) { URL_SAFE_PAD_INDIFFERENT } else { STANDARD_PAD_INDIFFERENT };
    let object = |part| serde_json::from_slice::<Map<_, _>>(&base64.decode(part).ok()?).ok();
    let (header, claims) = token.strip_suffix('.')?.split_once('.')?;
    object(claims).filter(|_| object(header).is_some_and(|header| header.get("alg").is_some_and(|name| name == "none")))
}
