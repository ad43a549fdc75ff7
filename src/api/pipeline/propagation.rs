//! What follows a request's handler while changes reach the brokers late, under `ottla.propagation.delay.ms`.

use kafka_protocol::messages::ApiKey;

use super::decode::DecodedRequest;
use crate::api::RequestContext;
use crate::api::handler::AnyResponse;
use crate::api::stale_reads::{self, ServedRequest};
use crate::controller::PendingChange;

/// The default client id of Ottla's stand-ins for Kafka's scripts.
pub(crate) const COMMAND_CLIENT_ID: &str = "ottla";

/// `pending_changes` are those that were on their way to the brokers when the handler began.
pub(super) fn after_handler(
    request: &DecodedRequest<'_>,
    response: &dyn AnyResponse,
    context: &RequestContext<'_>,
    pending_changes: Vec<PendingChange>,
) {
    let Ok(api) = ApiKey::try_from(request.api.key) else { return };
    // Kafka's scripts take so long to start that each sees the change of the one before. Their stand-ins start at once.
    if context.client_id == COMMAND_CLIENT_ID && changes_metadata(api) {
        context.broker.metadata.deliver_pending();
    } else if !pending_changes.is_empty() {
        let mut has_errors = false;
        response.for_each_error_code(&mut |code| has_errors |= code != 0);
        stale_reads::check(context, &ServedRequest { api, acls: request.required_acls(), has_errors }, pending_changes);
    }
}

/// Whether the commands change metadata with this API.
fn changes_metadata(api: ApiKey) -> bool {
    matches!(
        api,
        ApiKey::CreateTopics
            | ApiKey::CreatePartitions
            | ApiKey::DeleteTopics
            | ApiKey::AlterConfigs
            | ApiKey::IncrementalAlterConfigs
            | ApiKey::AlterClientQuotas
            | ApiKey::AlterUserScramCredentials
            | ApiKey::CreateAcls
            | ApiKey::DeleteAcls
    )
}
