//! SaslHandshake. After version 0 the tokens come bare, and after version 1 in SaslAuthenticate.

use kafka_protocol::messages::{SaslHandshakeRequest, SaslHandshakeResponse};

use crate::api::convert::code;
use crate::api::{Context, Handler, Needs};
use crate::wire::{ErrorCode, KafkaError};

impl Handler for SaslHandshakeRequest {
    fn needs(&self, _: &mut Needs<'_>) {}

    fn refuse(&self, _: &mut Context<'_>, error: &KafkaError) -> SaslHandshakeResponse {
        SaslHandshakeResponse::default().with_error_code(error.code.code())
    }

    async fn handle(&self, context: &mut Context<'_>) -> Result<SaslHandshakeResponse, KafkaError> {
        let Some(sasl) = &context.session.sasl else {
            let (client, listener) = (context.session.client, &context.session.listener);
            tracing::warn!(
                "the client at {client} speaks SASL, and listener {listener} has none: see its security.protocol"
            );
            return Err(ErrorCode::IllegalSaslState.into());
        };
        let (outcome, mechanisms) = sasl.lock().handshake(&self.mechanism, context.version == 0);
        Ok(SaslHandshakeResponse::default()
            .with_error_code(code(&outcome))
            .with_mechanisms(mechanisms.into_iter().map(Into::into).collect()))
    }
}
