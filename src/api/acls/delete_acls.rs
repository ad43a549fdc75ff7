//! DeleteAcls.

use kafka_protocol::messages::delete_acls_response::DeleteAclsFilterResult;
use kafka_protocol::messages::{DeleteAclsRequest, DeleteAclsResponse};

use crate::api::{Context, Handler, Needs, Operation, Resource};
use crate::wire::KafkaError;

impl Handler for DeleteAclsRequest {
    fn needs(&self, needs: &mut Needs<'_>) {
        needs.whole(Operation::Alter, Resource::Cluster);
    }

    fn refuse(&self, _: &mut Context<'_>, error: &KafkaError) -> DeleteAclsResponse {
        let result = DeleteAclsFilterResult::default()
            .with_error_code(error.code.code())
            .with_error_message(error.wire_message());
        DeleteAclsResponse::default().with_filter_results(vec![result; self.filters.len()])
    }

    async fn handle(&self, context: &mut Context<'_>) -> Result<DeleteAclsResponse, KafkaError> {
        let codes = self
            .filters
            .iter()
            .flat_map(|acl| [acl.resource_type_filter, acl.pattern_type_filter, acl.operation, acl.permission_type]);
        Err(super::security_disabled(context, codes, "No Authorizer is configured."))
    }
}
