//! UnregisterBroker, which removes the registration of a decommissioned broker.

use std::ops::RangeInclusive;

use kafka_protocol::messages::{UnregisterBrokerRequest, UnregisterBrokerResponse};

use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource};
use crate::release::switches::cluster::UNREGISTER_BROKER_HAS_NO_MESSAGE;
use crate::wire::{BrokerId, KafkaError};

impl Handler for UnregisterBrokerRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        acls.require(AclOperation::Alter, Resource::Cluster);
    }

    fn error_response(&self, context: &mut RequestContext<'_>, error: &KafkaError) -> UnregisterBrokerResponse {
        let response = UnregisterBrokerResponse::default().with_error_code(error.code.code());
        if context.kafka_version().has(UNREGISTER_BROKER_HAS_NO_MESSAGE) {
            return response;
        }
        response.with_error_message(error.wire_message())
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<UnregisterBrokerResponse, KafkaError> {
        context.broker.metadata.change(|transaction| transaction.unregister_broker(BrokerId(self.broker_id.0)))??;
        Ok(UnregisterBrokerResponse::default())
    }

    fn error_codes(response: &UnregisterBrokerResponse) -> impl IntoIterator<Item = i16> {
        [response.error_code]
    }
}
