//! The SASL APIs, with which a client logs in, and the APIs for SCRAM credentials.

mod alter_user_scram_credentials;
mod describe_user_scram_credentials;
mod sasl_authenticate;
mod sasl_handshake;
#[cfg(test)]
mod tests;

use super::ClientSession;
use crate::security::sasl::SaslResponse;
use crate::wire::KafkaError;

/// Passes a client's token to the connection's SASL exchange. Returns None if the exchange expects no token.
pub(super) fn exchange(session: &ClientSession, token: &[u8]) -> Option<Result<SaslResponse, KafkaError>> {
    let credential = |user: &str, mechanism| session.broker.image().credential(user, mechanism).cloned();
    session.sasl.as_ref()?.lock().evaluate_token(
        token,
        credential,
        session.broker.host.now(),
        session.broker.services.kafka_version,
    )
}
