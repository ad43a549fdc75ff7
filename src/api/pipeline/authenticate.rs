//! Checks a frame against the state of its connection's SASL exchange, as Kafka's `SaslServerAuthenticator` does.

use bytes::{BufMut, BytesMut};

use super::Outcome;
use crate::api::{ClientSession, authentication};
use crate::security::sasl::FrameAction;
use crate::wire::{KafkaError, ResponseFrame};

pub(super) enum AuthenticationResult {
    /// The listener has no SASL, the client has logged in, or the request is part of logging in.
    Allowed,
    /// The client has not logged in. The request is decoded only to give the error response its shape.
    Rejected(KafkaError),
    /// The frame is not decoded: it was a raw SASL token, or it has failed the exchange.
    Consumed(Outcome),
}

pub(super) fn check(session: &ClientSession, frame: &[u8]) -> AuthenticationResult {
    let Some(sasl) = &session.sasl else { return AuthenticationResult::Allowed };
    let key = frame.first_chunk().map(|key| i16::from_be_bytes(*key));
    let admission = sasl.lock().check_frame(key, session.broker.host.now().instant);
    match admission {
        FrameAction::Handle => AuthenticationResult::Allowed,
        FrameAction::ErrorResponse(error) => AuthenticationResult::Rejected(error),
        FrameAction::RawToken => {
            let response = exchange_raw_token(session, frame);
            AuthenticationResult::Consumed(response.map_or(Outcome::NoResponse, Outcome::Send))
        }
        FrameAction::Close => AuthenticationResult::Consumed(Outcome::NoResponse),
    }
}

/// After SaslHandshake v0, tokens are framed by their size alone, with no header. Returns the server's token, or None
/// on a failure, for which this framing has no response.
fn exchange_raw_token(session: &ClientSession, token: &[u8]) -> Option<ResponseFrame> {
    let challenge = authentication::exchange(session, token)?.ok()?;
    let mut bytes = BytesMut::new();
    bytes.put_u32(challenge.token.len() as u32);
    bytes.put_slice(&challenge.token);
    Some(bytes.into())
}
