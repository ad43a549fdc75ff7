//! The server's side of a SCRAM exchange (RFC 5802), without channel binding, as in Kafka.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{
    AuthenticationFailure, MechanismStep, PendingExchange, attribute, quote_for_log, split_gs2_header, unescape_name,
};
use crate::release::KafkaVersion;
use crate::release::switches::security::SCRAM_NONCE_MAY_HAVE_A_PREFIX;
use crate::security::{ScramCredential, ScramMechanism, nonce};

/// The state of an exchange after the server-first message, which is needed to verify the client's proof.
pub(super) struct Challenge {
    mechanism: ScramMechanism,
    user: String,
    credential: ScramCredential,
    nonce: String,
    /// The messages so far, which are the start of the AuthMessage that both sides sign.
    transcript: String,
}

pub(crate) struct ClientFirst<'a> {
    authorization_id: &'a str,
    user: String,
    nonce: &'a str,
    is_delegation_token: bool,
    /// The RFC's `client-first-message-bare`, which is the part that is signed.
    bare: &'a str,
}

pub(crate) struct ClientFinal<'a> {
    channel_binding: &'a str,
    nonce: &'a str,
    proof: Vec<u8>,
}

pub(super) fn challenge(
    mechanism: ScramMechanism,
    token: &str,
    credential: impl FnOnce(&str, ScramMechanism) -> Option<ScramCredential>,
) -> Result<MechanismStep, AuthenticationFailure> {
    let first =
        ClientFirst::parse(token).ok_or_else(|| AuthenticationFailure::new("the first message is malformed"))?;
    if first.is_delegation_token {
        return Err(AuthenticationFailure::new("the client has a delegation token, and Ottla does not provide those"));
    }
    let user = first.user;
    let unknown =
        || AuthenticationFailure::new(format!("{} has no credential for this mechanism", quote_for_log(&user)));
    let credential = credential(&user, mechanism).ok_or_else(unknown)?;
    if !["", &user].contains(&first.authorization_id) {
        return Err(AuthenticationFailure::impersonation(&user));
    }
    let nonce = format!("{}{}", first.nonce, nonce());
    let response = format!("r={nonce},s={},i={}", BASE64_STANDARD.encode(&credential.salt), credential.iterations);
    let transcript = format!("{},{response}", first.bare);
    Ok(MechanismStep::Challenge(
        response,
        PendingExchange::ScramProof(Challenge { mechanism, user, credential, nonce, transcript }),
    ))
}

impl Challenge {
    pub fn verify(self, token: &str, kafka_version: KafkaVersion) -> Result<MechanismStep, AuthenticationFailure> {
        let last =
            ClientFinal::parse(token).ok_or_else(|| AuthenticationFailure::new("the final message is malformed"))?;
        let may_have_prefix = kafka_version.has(SCRAM_NONCE_MAY_HAVE_A_PREFIX);
        if last.nonce.strip_suffix(&self.nonce).is_none_or(|prefix| !prefix.is_empty() && !may_have_prefix) {
            return Err(AuthenticationFailure::new(
                "the client changed the nonce, as librdkafka before 2.6.1 does: upgrade it, or use --kafka-version 3.9",
            ));
        }
        let auth_message = format!("{},c={},r={}", self.transcript, last.channel_binding, last.nonce);
        let wrong = || AuthenticationFailure::new(format!("the password of {} is wrong", quote_for_log(&self.user)));
        let signature = self.mechanism.verify(&self.credential, &auth_message, &last.proof).ok_or_else(wrong)?;
        let response = format!("v={}", BASE64_STANDARD.encode(signature));
        Ok(MechanismStep::Complete { user: self.user, response, expires_ms: None })
    }
}

impl<'a> ClientFirst<'a> {
    pub fn parse(message: &'a str) -> Option<Self> {
        let (authorization_id, rest) = split_gs2_header(message)?;
        let bare = rest.strip_prefix("m=").map_or(Some(rest), |reserved| Some(reserved.split_once(',')?.1))?;
        let mut attributes = bare.split(',').map(attribute);
        let (("n", user), ("r", nonce)) = (attributes.next()??, attributes.next()??) else { return None };
        let is_delegation_token = attributes.try_fold(false, |found, extension| {
            extension.map(|(key, value)| found || (key == "tokenauth" && value.eq_ignore_ascii_case("true")))
        })?;
        let user = unescape_name(user).filter(|_| nonce.bytes().all(|byte| byte.is_ascii_graphic()))?;
        Some(Self { authorization_id, user, nonce, is_delegation_token, bare })
    }
}

impl<'a> ClientFinal<'a> {
    pub fn parse(message: &'a str) -> Option<Self> {
        let (rest, proof) = message.rsplit_once(",p=")?;
        let mut parts = rest.split(',');
        let channel_binding = parts.next()?.strip_prefix("c=")?;
        let nonce = parts.next()?.strip_prefix("r=")?;
        let is_valid = BASE64_STANDARD.decode(channel_binding).is_ok() && parts.all(|part| attribute(part).is_some());
        let proof = BASE64_STANDARD.decode(proof).ok().filter(|_| is_valid)?;
        Some(Self { channel_binding, nonce, proof })
    }
}
