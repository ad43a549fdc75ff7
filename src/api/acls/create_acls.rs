//! CreateAcls. Version 1 adds the pattern type, which is LITERAL before that.

use std::ops::RangeInclusive;

use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::create_acls_response::AclCreationResult;
use kafka_protocol::messages::{CreateAclsRequest, CreateAclsResponse};

use super::{Codes, require_authorizer, require_known};
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource};
use crate::config::invalid_request;
use crate::release::switches::security::{ACL_HOSTS_MAY_BE_RANGES, ACLS_HAVE_TWO_PHASE_COMMIT};
use crate::security::acl::{
    ANY, AccessControlEntry, AclBinding, AclPermissionType, CLUSTER_NAME, HostRange, PatternType, PatternTypeFilter,
    ResourcePattern, ResourceType,
};
use crate::wire::messages::Extended;
use crate::wire::{ErrorCode, KafkaError};

impl Handler for Extended<CreateAclsRequest> {
    const VERSIONS: RangeInclusive<i16> = 0..=3;

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        acls.require(AclOperation::Alter, Resource::Cluster);
    }

    fn error_response(&self, context: &mut RequestContext<'_>, error: &KafkaError) -> Self::Response {
        _ = require_known(context, self.creations.iter().map(codes_of));
        Extended(CreateAclsResponse::default().with_results(vec![failure(error); self.creations.len()]))
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<Self::Response, KafkaError> {
        require_known(context, self.creations.iter().map(codes_of))?;
        require_authorizer(context, "No Authorizer is configured.")?;
        if self.creations.iter().any(has_filter_code) {
            tracing::warn!("{:?} cannot create an ACL with ANY or MATCH, which are for filters", context.client_id);
            return Err(ErrorCode::UnknownServerError.into());
        }
        let acls: Vec<_> = self.creations.iter().map(|creation| parse_acl(context, creation)).collect();
        context.broker.metadata.change(|transaction| transaction.create_acls(acls.iter().flatten()))??;
        let results = acls.iter().map(|acl| acl.as_ref().err().map(failure).unwrap_or_default());
        Ok(Extended(CreateAclsResponse::default().with_results(results.collect())))
    }

    fn error_codes(response: &Self::Response) -> impl IntoIterator<Item = i16> {
        response.results.iter().map(|result| result.error_code)
    }
}

fn codes_of(creation: &AclCreation) -> Codes {
    [creation.resource_type, creation.resource_pattern_type, creation.operation, creation.permission_type]
}

fn has_filter_code(creation: &AclCreation) -> bool {
    codes_of(creation).contains(&ANY) || creation.resource_pattern_type == PatternTypeFilter::MATCH
}

fn parse_acl(context: &RequestContext<'_>, creation: &AclCreation) -> Result<AclBinding, KafkaError> {
    let AclCreation { resource_name: name, principal, host, .. } = creation;
    let resource_type = ResourceType::from_code(creation.resource_type);
    if resource_type == Some(ResourceType::Cluster) && name.as_str() != CLUSTER_NAME {
        return Err(invalid_request(format!("The only valid name for the CLUSTER resource is {CLUSTER_NAME}")));
    }
    if name.is_empty() {
        return Err(invalid_request("Invalid empty resource name"));
    }
    let unknown = |part| invalid_request(format!("Invalid {part} UNKNOWN"));
    let pattern = ResourcePattern {
        resource_type: resource_type.ok_or_else(|| unknown("resourceType"))?,
        name: name.to_string(),
        pattern_type: PatternType::from_code(creation.resource_pattern_type).ok_or_else(|| unknown("patternType"))?,
    };
    let is_in_release = |operation: &AclOperation| {
        *operation != AclOperation::TwoPhaseCommit || context.kafka_version().has(ACLS_HAVE_TWO_PHASE_COMMIT)
    };
    let entry = AccessControlEntry {
        principal: principal.to_string(),
        host: host.to_string(),
        operation: AclOperation::from_code(creation.operation)
            .filter(is_in_release)
            .ok_or_else(|| unknown("operation"))?,
        permission: AclPermissionType::from_code(creation.permission_type).ok_or_else(|| unknown("permissionType"))?,
    };
    if !principal.contains(':') {
        return Err(invalid_request(format!(
            "Could not parse principal from `{principal}` (no colon is present separating the principal type from the \
             principal name)"
        )));
    }
    if context.kafka_version().has(ACL_HOSTS_MAY_BE_RANGES) {
        validate_host(host)?;
    }
    Ok(AclBinding { pattern, entry })
}

fn validate_host(host: &str) -> Result<(), KafkaError> {
    if host.is_empty() {
        return Err(invalid_request("Host pattern cannot be null or empty"));
    }
    if host.contains('/') {
        HostRange::parse(host)
            .map_err(|reason| invalid_request(format!("Invalid CIDR notation '{host}': {reason}")))?;
    }
    Ok(())
}

fn failure(error: &KafkaError) -> AclCreationResult {
    AclCreationResult::default().with_error_code(error.code.code()).with_error_message(error.wire_message())
}
