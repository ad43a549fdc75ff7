//! Applies the injected faults that match a request. Kafka has no counterpart.
//!
//! Every matching delay is waited for. Then the first other fault takes effect: an error, a disconnect or a lost response.

use std::time::Duration;

use super::decode::DecodedRequest;
use super::handle;
use crate::api::authorization::{Denials, RequiredAcl, Scope};
use crate::api::{RequestContext, RequiredAcls};
use crate::event::{CloseReason, InjectedFault, InjectedFaults, VersionedApi};
use crate::fault::{DelayOutcome, FaultAction, FaultTarget, RequestInfo};
use crate::wire::ErrorCode;

/// How often a delayed request checks whether its client has left. It is short, so that the request then takes effect
/// before the next test begins.
const DISCONNECT_CHECK_INTERVAL: Duration = Duration::from_millis(25);

/// Applies the matching faults, and records them in `injected`. An injected error goes into the context's denials. A
/// lost response takes effect after the handler, in [`check_lost_response`].
pub(super) async fn apply(
    request: &DecodedRequest<'_>,
    context: &mut RequestContext<'_>,
    injected: &mut InjectedFaults,
) -> Result<(), CloseReason> {
    let broker = context.broker;
    let acls = request.required_acls();
    let resources = acls.resources();
    let info =
        RequestInfo { api: request.api.key, client_id: context.client_id, broker: broker.id, resources: &resources };
    let actions = broker.services.faults.match_request(&info, &broker.host.random);
    for action in &actions {
        if let FaultAction::Delay(delay) = action {
            injected.was_delayed = true;
            // Kafka handles a request that has arrived even if its client has left, so a disconnect only ends the delay.
            let disconnect = request.session.wait_for_disconnect(DISCONNECT_CHECK_INTERVAL);
            if delay.wait(disconnect).await == DelayOutcome::Reset {
                return Err(CloseReason::Fault(request.api, "a request from before the reset is dropped"));
            }
        }
    }
    match actions.into_iter().find(|action| !matches!(action, FaultAction::Delay(_))) {
        Some(FaultAction::Disconnect) => {
            injected.failure = Some(InjectedFault::Disconnect);
            return Err(CloseReason::Fault(request.api, "the request is dropped"));
        }
        Some(FaultAction::LoseResponse) => injected.failure = Some(InjectedFault::LoseResponse),
        Some(FaultAction::Error { code, applied, target }) => {
            injected.failure = Some(InjectedFault::Error(code));
            let error = TargetedError::new(acls, &target, code);
            // Run the targeted items first and discard that response, then run the others, so that no item runs twice.
            if applied && request.entry.can_run_twice {
                let mut first_pass = RequestContext::new(
                    context.session,
                    context.version,
                    context.client_id,
                    context.non_idempotent_batches,
                );
                first_pass.denials = context.denials.clone();
                error.fail_other_items(&mut first_pass.denials);
                handle::call_handler(request, &mut first_pass).await;
            }
            error.fail_targets(&mut context.denials);
        }
        Some(FaultAction::Delay(_)) | None => {}
    }
    Ok(())
}

/// Closes the connection in place of the response, if a fault asks for that.
pub(super) fn check_lost_response(api: VersionedApi, injected: InjectedFaults) -> Result<(), CloseReason> {
    match injected.failure {
        Some(InjectedFault::LoseResponse) => Err(CloseReason::Fault(api, "the reply is lost")),
        _ => Ok(()),
    }
}

/// An injected error, and the parts of a request that it is for.
struct TargetedError<'a> {
    code: ErrorCode,
    targets: Vec<&'a RequiredAcl>,
    others: Vec<&'a RequiredAcl>,
}

impl<'a> TargetedError<'a> {
    fn new(acls: &'a RequiredAcls<'_>, target: &FaultTarget, code: ErrorCode) -> Self {
        let is_target = |acl: &&RequiredAcl| {
            target.is_whole_request() || acl.key.fault_resource().is_some_and(|resource| target.covers(resource))
        };
        let (targets, others) = acls.iter().partition(is_target);
        Self { code, targets, others }
    }

    /// Kafka puts an error on the items where it can. An error about a fetch or share session belongs to no item.
    fn is_for_whole_request(&self) -> bool {
        self.targets.is_empty()
            || self.targets.iter().any(|acl| acl.scope == Scope::Request)
            || matches!(self.code, ErrorCode::FetchSessionIdNotFound | ErrorCode::InvalidFetchSessionEpoch)
            || matches!(self.code, ErrorCode::ShareSessionNotFound | ErrorCode::InvalidShareSessionEpoch)
    }

    /// Fails the targeted items, or the whole request. An authorization error of the whole request takes precedence.
    fn fail_targets(&self, denials: &mut Denials) {
        if self.is_for_whole_request() {
            denials.request_error.get_or_insert_with(|| self.code.into());
        } else {
            denials.injected.extend(self.targets.iter().map(|acl| (acl.key.clone(), self.code)));
        }
    }

    /// Fails the items that are of the targets' resource type but are not targeted, so that only the targets run.
    fn fail_other_items(&self, denials: &mut Denials) {
        if !self.is_for_whole_request() {
            let resource_type = self.targets[0].key.resource_type;
            let items =
                self.others.iter().filter(|acl| acl.scope == Scope::Item && acl.key.resource_type == resource_type);
            denials.injected.extend(items.map(|acl| (acl.key.clone(), self.code)));
        }
    }
}
