//! DeleteGroups. Version 3 adds an error message, which Kafka sets only if a plugin for Streams groups fails.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use crate::api::convert::error_code_of;
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource};
use crate::fault::FaultFilter;
use crate::wire::messages::delete_groups::DeletableGroupResult;
use crate::wire::messages::{DeleteGroupsRequest, DeleteGroupsResponse, Extended, GroupId};
use crate::wire::{ErrorCode, KafkaError};

impl Handler for Extended<DeleteGroupsRequest> {
    const VERSIONS: RangeInclusive<i16> = 0..=3;
    const FAULT_FILTERS: &[FaultFilter] = &[FaultFilter::Group];

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        self.groups_names
            .iter()
            .for_each(|group_id| acls.require_for_items(AclOperation::Delete, Resource::Group(group_id)));
    }

    fn error_response(&self, _: &mut RequestContext<'_>, error: &KafkaError) -> DeleteGroupsResponse {
        let results = self.groups_names.iter().map(|group_id| result(group_id, Err(error.code)));
        DeleteGroupsResponse { results: results.collect(), ..Default::default() }
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<DeleteGroupsResponse, KafkaError> {
        let mut results = Vec::new();
        for group_id in BTreeSet::from_iter(&self.groups_names) {
            results.push(result(group_id, delete(context, group_id).await));
        }
        Ok(DeleteGroupsResponse { results, ..Default::default() })
    }

    fn error_codes(response: &DeleteGroupsResponse) -> impl IntoIterator<Item = i16> {
        response.results.iter().map(|result| result.error_code)
    }
}

async fn delete(context: &RequestContext<'_>, group_id: &str) -> Result<(), ErrorCode> {
    context.authorize(Resource::Group(group_id))?;
    context.broker.delete_group(group_id).await
}

fn result(group_id: &GroupId, outcome: Result<(), ErrorCode>) -> DeletableGroupResult {
    DeletableGroupResult { group_id: group_id.clone(), error_code: error_code_of(&outcome), error_message: None }
}
