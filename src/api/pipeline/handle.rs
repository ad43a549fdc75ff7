//! Calls a request's handler, and turns its response into an [`Outcome`].

use std::pin::pin;
use std::time::Duration;

use super::Outcome;
use super::decode::DecodedRequest;
use crate::api::RequestContext;
use crate::api::context::ResponseAction;
use crate::api::handler::AnyResponse;
use crate::event::{CloseReason, VersionedApi};
use crate::wire::ZeroCopyRanges;

/// How often a waiting request checks whether its client is still connected. Most fetches end sooner.
const DISCONNECT_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Waits for the handler's response. Gives up if other requests need this one's memory, or if a client that expects a
/// response has disconnected.
pub(super) async fn handle(
    request: &DecodedRequest<'_>,
    context: &mut RequestContext<'_>,
) -> Result<Box<dyn AnyResponse>, CloseReason> {
    let handling = pin!(call_handler(request, context));
    let handling = pin!(request.memory.hold_during(handling));
    tokio::select! {
        biased;
        response = handling => response.map_err(|error| CloseReason::OutOfMemory(request.api, format!("{error:#}"))),
        () = request.session.wait_for_disconnect(DISCONNECT_CHECK_INTERVAL), if request.body.expects_response() => {
            Err(CloseReason::ClientDisconnected(request.api))
        }
    }
}

/// Returns the handler's response, or the API's error response if the whole request is denied or fails.
pub(super) async fn call_handler(
    request: &DecodedRequest<'_>,
    context: &mut RequestContext<'_>,
) -> Box<dyn AnyResponse> {
    let result = match context.denials.request_error.take() {
        Some(error) => Err(error),
        None => request.body.handle(context).await,
    };
    result.unwrap_or_else(|error| request.body.error_response(context, &error))
}

/// Sends the response, unless the handler has asked to send nothing or to close the connection.
pub(super) fn respond(
    request: &DecodedRequest<'_>,
    response: &dyn AnyResponse,
    context: RequestContext<'_>,
) -> Result<Outcome, CloseReason> {
    match context.response_action {
        ResponseAction::Send => send(response, request.api, request.header.correlation_id, context.attachments),
        ResponseAction::NoResponse => Ok(Outcome::NoResponse),
        ResponseAction::Close(reason) => Err(CloseReason::ClosedByHandler(request.api, reason)),
    }
}

/// Encodes a response for the connection to send.
pub(super) fn send(
    response: &dyn AnyResponse,
    api: VersionedApi,
    correlation_id: i32,
    attachments: ZeroCopyRanges,
) -> Result<Outcome, CloseReason> {
    let frame = response.encode_frame(correlation_id, api.version, attachments);
    frame.map(Outcome::Send).map_err(|error| CloseReason::UnencodableResponse(api, format!("{error:#}")))
}
