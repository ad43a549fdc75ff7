//! DescribeAcls.

use kafka_protocol::messages::{DescribeAclsRequest, DescribeAclsResponse};

use crate::api::{Context, Handler, Needs, Operation, Resource};
use crate::wire::KafkaError;

impl Handler for DescribeAclsRequest {
    fn needs(&self, needs: &mut Needs<'_>) {
        needs.whole(Operation::Describe, Resource::Cluster);
    }

    fn refuse(&self, _: &mut Context<'_>, error: &KafkaError) -> DescribeAclsResponse {
        DescribeAclsResponse::default().with_error_code(error.code.code()).with_error_message(error.wire_message())
    }

    async fn handle(&self, context: &mut Context<'_>) -> Result<DescribeAclsResponse, KafkaError> {
        let codes = [self.resource_type_filter, self.pattern_type_filter, self.operation, self.permission_type];
        Err(super::security_disabled(context, codes.into_iter(), "No Authorizer is configured on the broker"))
    }
}
