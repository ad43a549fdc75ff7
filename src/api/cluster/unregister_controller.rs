//! UnregisterController, which removes the registration of a controller that has left the quorum.
//!
//! Ottla's one controller is always the active one, which cannot be unregistered. So every request fails.

use std::ops::RangeInclusive;

use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource};
use crate::config::invalid_request;
use crate::release::features::METADATA_VERSION;
use crate::wire::messages::{CONTROLLER_ID_NOT_REGISTERED, UnregisterControllerRequest, UnregisterControllerResponse};
use crate::wire::{BrokerId, ErrorCode, KafkaError};

/// The level of `metadata.version` 4.4-IV2.
const FIRST_METADATA_VERSION: i16 = 33;

impl Handler for UnregisterControllerRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        acls.require(AclOperation::Alter, Resource::Cluster);
    }

    fn error_response(&self, _: &mut RequestContext<'_>, error: &KafkaError) -> UnregisterControllerResponse {
        let (error_code, error_message) = (error.code.code(), error.wire_message());
        UnregisterControllerResponse { error_code, error_message, ..Default::default() }
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<UnregisterControllerResponse, KafkaError> {
        let image = context.broker.image();
        let id = self.controller_id;
        // DescribeQuorum reports the first broker as the only voter.
        Err(if image.brokers.keys().next() == Some(&BrokerId(id)) {
            invalid_request("Controller cannot unregister itself while it is active.")
        } else if image.feature_level(METADATA_VERSION) < FIRST_METADATA_VERSION {
            let message = "The current MetadataVersion is too old to support controller unregistration.";
            KafkaError::new(ErrorCode::UnsupportedVersion, message)
        } else {
            KafkaError::new(CONTROLLER_ID_NOT_REGISTERED, format!("Controller ID {id} is not currently registered."))
        })
    }

    fn error_codes(response: &UnregisterControllerResponse) -> impl IntoIterator<Item = i16> {
        [response.error_code]
    }
}
