//! DeleteAcls. Version 1 adds the pattern type. Version 0 matches only literal patterns.

use std::ops::RangeInclusive;

use kafka_protocol::messages::delete_acls_response::{DeleteAclsFilterResult, DeleteAclsMatchingAcl};
use kafka_protocol::messages::{DeleteAclsRequest, DeleteAclsResponse};

use super::{codes_of, filter, require_authorizer, require_known};
use crate::api::convert::error_code_and_message;
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource};
use crate::security::acl::AclBinding;
use crate::wire::KafkaError;
use crate::wire::messages::Extended;

impl Handler for Extended<DeleteAclsRequest> {
    const VERSIONS: RangeInclusive<i16> = 0..=3;

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        acls.require(AclOperation::Alter, Resource::Cluster);
    }

    fn error_response(&self, context: &mut RequestContext<'_>, error: &KafkaError) -> Self::Response {
        _ = require_known(context, self.filters.iter().map(codes_of));
        let results = vec![filter_result(Err(error.clone())); self.filters.len()];
        Extended(DeleteAclsResponse::default().with_filter_results(results))
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<Self::Response, KafkaError> {
        require_known(context, self.filters.iter().map(codes_of))?;
        require_authorizer(context, "No Authorizer is configured.")?;
        let filters: Vec<_> = self.filters.iter().map(filter).collect();
        let mut deleted = context
            .broker
            .metadata
            .change(|transaction| transaction.delete_acls(filters.iter().flatten()))??
            .into_iter();
        let results =
            filters.into_iter().map(|filter| filter_result(filter.map(|_| deleted.next().unwrap_or_default())));
        Ok(Extended(DeleteAclsResponse::default().with_filter_results(results.collect())))
    }

    fn error_codes(response: &Self::Response) -> impl IntoIterator<Item = i16> {
        let acls = response.filter_results.iter().flat_map(|filter| &filter.matching_acls);
        response.filter_results.iter().map(|filter| filter.error_code).chain(acls.map(|acl| acl.error_code))
    }
}

fn filter_result(outcome: Result<Vec<AclBinding>, KafkaError>) -> DeleteAclsFilterResult {
    let (code, message) = error_code_and_message(&outcome);
    let deleted = outcome.into_iter().flatten().map(|AclBinding { pattern, entry }| {
        DeleteAclsMatchingAcl::default()
            .with_error_message(None)
            .with_resource_type(pattern.resource_type as i8)
            .with_resource_name(pattern.name.into())
            .with_pattern_type(pattern.pattern_type as i8)
            .with_principal(entry.principal.into())
            .with_host(entry.host.into())
            .with_operation(entry.operation as i8)
            .with_permission_type(entry.permission as i8)
    });
    let result = DeleteAclsFilterResult::default().with_error_code(code).with_error_message(message);
    result.with_matching_acls(deleted.collect())
}
