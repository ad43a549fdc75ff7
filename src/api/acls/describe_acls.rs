//! DescribeAcls. Version 1 adds the pattern type. Version 0 matches only literal patterns.

use std::ops::RangeInclusive;

use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use kafka_protocol::messages::{DescribeAclsRequest, DescribeAclsResponse};

use super::{codes_of, filter, require_authorizer, require_known};
use crate::api::convert::text;
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource};
use crate::security::acl::AclBinding;
use crate::wire::KafkaError;
use crate::wire::messages::Extended;

impl Handler for Extended<DescribeAclsRequest> {
    const VERSIONS: RangeInclusive<i16> = 0..=3;

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        acls.require(AclOperation::Describe, Resource::Cluster);
    }

    fn error_response(&self, context: &mut RequestContext<'_>, error: &KafkaError) -> Self::Response {
        _ = require_known(context, [codes_of(&as_filter(self))]);
        let response = DescribeAclsResponse::default().with_error_code(error.code.code());
        Extended(response.with_error_message(error.wire_message()))
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<Self::Response, KafkaError> {
        let wire_filter = as_filter(self);
        require_known(context, [codes_of(&wire_filter)])?;
        require_authorizer(context, "No Authorizer is configured on the broker")?;
        // A filter with an unrecognized code matches no ACL.
        let Ok(filter) = filter(&wire_filter) else { return Ok(Extended::default()) };
        let image = context.broker.image();
        let acls: Vec<_> = image.acls.iter().filter(|acl| filter.matches(acl)).collect();
        let resources = acls.chunk_by(|one, next| one.pattern == next.pattern).map(resource);
        Ok(Extended(DescribeAclsResponse::default().with_resources(resources.collect())))
    }

    fn error_codes(response: &Self::Response) -> impl IntoIterator<Item = i16> {
        [response.error_code]
    }
}

fn as_filter(request: &DescribeAclsRequest) -> DeleteAclsFilter {
    DeleteAclsFilter::default()
        .with_resource_type_filter(request.resource_type_filter)
        .with_resource_name_filter(request.resource_name_filter.clone())
        .with_pattern_type_filter(request.pattern_type_filter)
        .with_principal_filter(request.principal_filter.clone())
        .with_host_filter(request.host_filter.clone())
        .with_operation(request.operation)
        .with_permission_type(request.permission_type)
}

/// Describes one resource pattern. `acls` must be non-empty, and all have that pattern.
fn resource(acls: &[&AclBinding]) -> DescribeAclsResource {
    let entries = acls.iter().map(|AclBinding { entry, .. }| {
        AclDescription::default()
            .with_principal(text(&entry.principal))
            .with_host(text(&entry.host))
            .with_operation(entry.operation as i8)
            .with_permission_type(entry.permission as i8)
    });
    let pattern = &acls[0].pattern;
    DescribeAclsResource::default()
        .with_resource_type(pattern.resource_type as i8)
        .with_resource_name(text(&pattern.name))
        .with_pattern_type(pattern.pattern_type as i8)
        .with_acls(entries.collect())
}
