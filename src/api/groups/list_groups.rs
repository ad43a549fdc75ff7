//! ListGroups, which lists the groups that this broker coordinates. Version 4 adds states and 5 types, each with a
//! filter.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::{ListGroupsRequest, ListGroupsResponse};

use crate::api::convert::text;
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource};
use crate::coordinator::group::GroupListing;
use crate::wire::KafkaError;

impl Handler for ListGroupsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=5;

    /// No ACL is required. The response leaves out the groups that the client may not describe.
    fn required_acls(&self, _: &mut RequiredAcls<'_>) {}

    fn error_response(&self, _: &mut RequestContext<'_>, error: &KafkaError) -> ListGroupsResponse {
        ListGroupsResponse::default().with_error_code(error.code.code())
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<ListGroupsResponse, KafkaError> {
        let trims = !context.broker.group_coordinator_config.is_old_coordinator();
        let states = self.states_filter.iter().map(|state| if trims { state.trim() } else { state.as_str() });
        let states: BTreeSet<_> = states.map(str::to_lowercase).collect();
        let types: BTreeSet<_> = self.types_filter.iter().map(|name| name.to_lowercase()).collect();
        let matches_filter =
            |filter: &BTreeSet<String>, value: &str| filter.is_empty() || filter.contains(&value.to_lowercase());
        let may_describe = |resource: Resource<'_>| context.session.is_authorized(AclOperation::Describe, resource);
        let sees_all = may_describe(Resource::Cluster);

        let groups = context.broker.group_coordinator.read_all(|view| view.list_groups()).await?.into_iter().flatten();
        let matching = groups.filter(|group| {
            matches_filter(&states, group.state.filter_name()) && matches_filter(&types, group.group_type.name())
        });
        let visible = matching.filter(|group| sees_all || may_describe(Resource::Group(&group.group_id)));
        Ok(ListGroupsResponse::default().with_groups(visible.map(to_listed_group).collect()))
    }

    fn error_codes(response: &ListGroupsResponse) -> impl IntoIterator<Item = i16> {
        [response.error_code]
    }
}

fn to_listed_group(group: GroupListing) -> ListedGroup {
    ListedGroup::default()
        .with_group_id(text(&group.group_id).into())
        .with_protocol_type(text(&group.protocol_type))
        .with_group_state(text(group.state.name()))
        .with_group_type(text(group.group_type.name()))
}
