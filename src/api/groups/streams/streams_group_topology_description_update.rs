//! StreamsGroupTopologyDescriptionUpdate. Kafka stores a description only through a Java plug-in, and without one it
//! refuses the request. A client sends it only when a heartbeat's response asks for it.

use std::ops::RangeInclusive;

use super::{require_streams_protocol, unsupported_before_denial};
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource};
use crate::fault::FaultFilter;
use crate::wire::messages::{
    StreamsGroupTopologyDescriptionUpdateRequest, StreamsGroupTopologyDescriptionUpdateResponse,
};
use crate::wire::{ErrorCode, KafkaError};

impl Handler for StreamsGroupTopologyDescriptionUpdateRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const FAULT_FILTERS: &[FaultFilter] = &[FaultFilter::Group];

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        acls.require(AclOperation::Read, Resource::Group(&self.group_id));
    }

    fn error_response(&self, context: &mut RequestContext<'_>, error: &KafkaError) -> Self::Response {
        let error = unsupported_before_denial(context.broker, error);
        StreamsGroupTopologyDescriptionUpdateResponse {
            error_code: error.code.code(),
            error_message: error.wire_message(),
            ..Default::default()
        }
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<Self::Response, KafkaError> {
        require_streams_protocol(context.broker)?;
        let message = "The broker has no streams group topology description plugin configured.";
        Err(KafkaError::new(ErrorCode::UnsupportedVersion, message))
    }

    fn error_codes(response: &Self::Response) -> impl IntoIterator<Item = i16> {
        [response.error_code]
    }
}
