//! Applies a request's throttle, as Kafka has since KIP-219: the response says how long the client should wait and is
//! sent at once, and the connection is muted for that time. That is so in every version, even without a field for it.

use kafka_protocol::messages::ApiKey;

use crate::api::RequestContext;
use crate::api::handler::AnyResponse;
use crate::event::{Event, ThrottledParty};
use crate::security::sasl::AuthenticationStatus;

pub(super) fn apply(api_key: i16, context: &mut RequestContext<'_>, response: &mut dyn AnyResponse) {
    if context.broker.quotas.request.is_enabled() && !is_exempt(api_key, context) {
        context.record_request_time();
    }
    let Some(throttle) = context.throttle.longest() else { return };
    response.set_throttle_time_ms(throttle.time_ms);
    context.session.mute(throttle);
    let party = ThrottledParty::Client(context.session.quota_client(context.client_id));
    context.broker.services.events.emit(Event::Throttled { party, throttle });
}

/// Kafka counts neither the time of logging in, nor that of what only brokers send.
fn is_exempt(api_key: i16, context: &RequestContext<'_>) -> bool {
    let is_logging_in =
        context.session.sasl_status().is_some_and(|status| !matches!(status, AuthenticationStatus::Authenticated(_)));
    is_logging_in
        || matches!(
            ApiKey::try_from(api_key),
            Ok(ApiKey::SaslHandshake | ApiKey::SaslAuthenticate | ApiKey::WriteTxnMarkers)
        )
}
