//! Adding, listing and clearing injected faults.

use std::sync::Arc;

use crate::api;
use crate::cluster::error::ControlError;
use crate::cluster::lifecycle::BrokerLifecycle;
use crate::fault::{AddedFault, Fault, FaultRule};
use crate::services::Services;

/// Adds, lists and clears injected faults.
pub(crate) struct FaultAdmin {
    lifecycle: Arc<BrokerLifecycle>,
    services: Arc<Services>,
}

impl FaultAdmin {
    pub(super) fn new(lifecycle: &Arc<BrokerLifecycle>) -> Self {
        Self { lifecycle: lifecycle.clone(), services: lifecycle.services.clone() }
    }

    pub fn add(&self, fault: Fault) -> Result<AddedFault, ControlError> {
        let rule = validate(&self.lifecycle, fault)?;
        if rule.is_for_registry() && !self.lifecycle.has_registry {
            return Err(ControlError::Invalid(
                "api: this cluster has no schema registry: start it with --registry".into(),
            ));
        }
        self.services.faults.add(rule).map_err(ControlError::Conflict)
    }

    pub fn clear(&self, id: u64) -> Result<AddedFault, ControlError> {
        self.services
            .faults
            .clear(Some(id))
            .pop()
            .ok_or_else(|| ControlError::Unknown(format!("there is no fault {id}")))
    }

    /// Removes every fault, and returns the removed ones.
    pub fn clear_all(&self) -> Vec<AddedFault> {
        self.services.faults.clear(None)
    }

    /// Returns the faults that were added and not cleared.
    pub fn list(&self) -> Vec<AddedFault> {
        self.services.faults.list()
    }
}

/// Turns a fault into a rule. Fails if the fault is malformed or can never match a request to these brokers.
pub(super) fn validate(lifecycle: &BrokerLifecycle, fault: Fault) -> Result<FaultRule, ControlError> {
    FaultRule::validate(fault, &api::served_apis(), &lifecycle.broker_ids()).map_err(ControlError::Invalid)
}
