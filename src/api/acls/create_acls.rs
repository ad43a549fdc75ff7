//! CreateAcls.

use kafka_protocol::messages::create_acls_response::AclCreationResult;
use kafka_protocol::messages::{CreateAclsRequest, CreateAclsResponse};

use crate::api::{Context, Handler, Needs, Operation, Resource};
use crate::wire::KafkaError;

impl Handler for CreateAclsRequest {
    fn needs(&self, needs: &mut Needs<'_>) {
        needs.whole(Operation::Alter, Resource::Cluster);
    }

    fn refuse(&self, _: &mut Context<'_>, error: &KafkaError) -> CreateAclsResponse {
        let result =
            AclCreationResult::default().with_error_code(error.code.code()).with_error_message(error.wire_message());
        CreateAclsResponse::default().with_results(vec![result; self.creations.len()])
    }

    async fn handle(&self, context: &mut Context<'_>) -> Result<CreateAclsResponse, KafkaError> {
        let codes = self
            .creations
            .iter()
            .flat_map(|acl| [acl.resource_type, acl.resource_pattern_type, acl.operation, acl.permission_type]);
        Err(super::security_disabled(context, codes, "No Authorizer is configured."))
    }
}
