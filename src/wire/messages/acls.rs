//! Version 0 of DescribeAcls, CreateAcls and DeleteAcls, in which every pattern is literal.

use super::create_acls_request::AclCreation;
use super::delete_acls_request::DeleteAclsFilter;
use super::delete_acls_response::{DeleteAclsFilterResult, DeleteAclsMatchingAcl};
use super::describe_acls_response::{AclDescription, DescribeAclsResource};
use super::{
    CreateAclsRequest, CreateAclsResponse, DeleteAclsRequest, DeleteAclsResponse, DescribeAclsRequest,
    DescribeAclsResponse, Extended,
};

api!(key 29, versions 0..=3, flexible from 2: Extended<DescribeAclsRequest> => Extended<DescribeAclsResponse>);

extend! {
    DescribeAclsRequest {
        resource_type_filter,
        resource_name_filter,
        principal_filter,
        host_filter,
        operation,
        permission_type,
    }
}

extend! {
    DescribeAclsResponse {
        throttle_time_ms,
        error_code,
        error_message,
        resources,
    }
    DescribeAclsResource {
        resource_type,
        resource_name,
        acls,
    }
    AclDescription {
        principal,
        host,
        operation,
        permission_type,
    }
}

api!(key 30, versions 0..=3, flexible from 2: Extended<CreateAclsRequest> => Extended<CreateAclsResponse>);

extend! {
    CreateAclsRequest {
        creations,
    }
    AclCreation {
        resource_type,
        resource_name,
        principal,
        host,
        operation,
        permission_type,
    }
}

extend!(CreateAclsResponse);

api!(key 31, versions 0..=3, flexible from 2: Extended<DeleteAclsRequest> => Extended<DeleteAclsResponse>);

extend! {
    DeleteAclsRequest {
        filters,
    }
    DeleteAclsFilter {
        resource_type_filter,
        resource_name_filter,
        principal_filter,
        host_filter,
        operation,
        permission_type,
    }
}

extend! {
    DeleteAclsResponse {
        throttle_time_ms,
        filter_results,
    }
    DeleteAclsFilterResult {
        error_code,
        error_message,
        matching_acls,
    }
    DeleteAclsMatchingAcl {
        error_code,
        error_message,
        resource_type,
        resource_name,
        principal,
        host,
        operation,
        permission_type,
    }
}
