//! The one path that every request takes. Kafka's counterpart is `KafkaApis.handle`, with `RequestChannel` around it.
//!
//! | Step | What it does |
//! |---|---|
//! | [`authenticate`] | On a SASL listener, lets only the SASL exchange through until the client has logged in |
//! | [`decode`] | Finds the API in the table, reserves memory for the request and decodes it |
//! | [`authorize`] | Checks the request's ACLs, which can fail the whole request or single topics and partitions |
//! | [`faults`] | Applies the injected faults that match: delays, errors, disconnects and lost responses |
//! | [`handle`] | Calls the handler, and encodes its response |
//! | [`propagation`] | Under `--strict` and `--chaos`, reports a request that was served before a change reached the broker |
//! | [`throttle`] | Counts the request's time, and tells a client that is over a quota to wait |
//! | [`observe`] | Emits one `RequestCompleted` event, whichever step the request ended in |
//!
//! Every request ends in an [`Outcome`], which its connection carries out.

mod authenticate;
pub(super) mod authorize;
mod decode;
mod faults;
mod handle;
mod observe;
mod propagation;
#[cfg(test)]
mod tests;
mod throttle;

use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;

use self::authenticate::AuthenticationResult;
use self::observe::InFlightRequest;
pub(crate) use self::propagation::COMMAND_CLIENT_ID;
use super::thread_time::ThreadTime;
use super::throttle::RequestThrottle;
use super::{ClientSession, RequestContext, table};
use crate::event::CloseReason;
use crate::wire::ResponseFrame;

/// What a connection must do once a request has been through the pipeline.
pub(crate) enum Outcome {
    Send(ResponseFrame),
    /// Read the next request. The client expects no response, as for a Produce with `acks=0`, or it has failed SASL.
    NoResponse,
    Close(CloseReason),
}

/// Runs one request frame, without its size prefix, through the pipeline.
pub(crate) async fn dispatch(session: &ClientSession, frame: Bytes) -> Outcome {
    // Boxed, or the task of every idle connection would have room for a request.
    Box::pin(async move {
        let mut in_flight = InFlightRequest::new(session, &frame);
        let thread_time = ThreadTime::if_limited(&session.broker);
        let outcome = {
            let steps = pin!(run_steps(&mut in_flight, &frame, thread_time.clone()));
            ThreadTime::measure(thread_time.as_deref(), steps).await.unwrap_or_else(Outcome::Close)
        };
        in_flight.complete(&outcome);
        outcome
    })
    .await
}

/// Each step leaves its result in `in_flight`, so that the event has it even if a later step never ends.
async fn run_steps(
    in_flight: &mut InFlightRequest<'_>,
    frame: &Bytes,
    thread_time: Option<Arc<ThreadTime>>,
) -> Result<Outcome, CloseReason> {
    let session = in_flight.session;
    let authentication_error = match authenticate::check(session, frame) {
        AuthenticationResult::Allowed => None,
        AuthenticationResult::Rejected(error) => Some(error),
        AuthenticationResult::Consumed(outcome) => return Ok(outcome),
    };

    let (api, correlation_id) = decode::read_header_start(frame)?;
    in_flight.api = Some(api);
    let entry = table::find(api.key).ok_or(CloseReason::UnsupportedApi(api.key))?;
    in_flight.emit_received(api);
    let kafka_version = session.broker.services.kafka_version;
    if !entry.versions(kafka_version).contains(&api.version) {
        decode::report_unsupported_version(session, entry, api, frame);
        let response = in_flight.response.insert(decode::unsupported_version(kafka_version, entry, api)?);
        return handle::send(&**response, decode::API_VERSIONS_V0, correlation_id, Default::default());
    }
    let request = &*in_flight.request.insert(decode::decode(session, entry, api, frame).await?);

    let mut context =
        RequestContext::new(session, api.version, request.client_id(), &mut in_flight.non_idempotent_batches);
    if let Some(error) = authentication_error {
        let response = in_flight.response.insert(request.body.error_response(&mut context, &error));
        return handle::send(&**response, api, correlation_id, context.attachments);
    }
    observe::emit_address_reached(request);

    context.throttle = RequestThrottle::new(frame.len(), thread_time);
    context.denials = authorize::authorize(request);

    if session.broker.services.faults.has_active_faults() {
        Box::pin(faults::apply(request, &mut context, &mut in_flight.faults)).await?;
    }

    let pending_changes = session.broker.metadata.pending_changes();
    let response = in_flight.response.insert(handle::handle(request, &mut context).await?);
    if session.broker.metadata.propagation_delay().is_some() {
        propagation::after_handler(request, &**response, &context, pending_changes);
    }
    throttle::apply(api.key, &mut context, &mut **response);
    faults::check_lost_response(api, in_flight.faults)?;
    in_flight.is_served = true;
    handle::respond(request, &**response, context)
}

#[cfg(any(test, fuzzing))]
impl Outcome {
    /// Returns the response if there is one, or the reason for closing as an error.
    pub fn into_result(self) -> Result<Option<ResponseFrame>, CloseReason> {
        match self {
            Self::Send(frame) => Ok(Some(frame)),
            Self::NoResponse => Ok(None),
            Self::Close(reason) => Err(reason),
        }
    }
}
