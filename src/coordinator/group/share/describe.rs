//! ShareGroupDescribe.

use std::sync::Arc;

use super::{ShareGroup, assignor};
use crate::coordinator::group::{ClientInfo, GroupState, TopicAssignment};
use crate::coordinator::shard::MetadataView;

/// One group in a ShareGroupDescribe response.
#[derive(Debug)]
pub(crate) struct ShareGroupDescription {
    pub state: GroupState,
    pub group_epoch: i32,
    pub assignment_epoch: i32,
    pub assignor: &'static str,
    pub members: Vec<ShareMemberDescription>,
}

#[derive(Debug)]
pub(crate) struct ShareMemberDescription {
    pub member_id: Arc<str>,
    pub rack_id: Option<Arc<str>>,
    pub client: ClientInfo,
    pub epoch: i32,
    pub topics: Vec<Arc<str>>,
    pub assigned: Vec<TopicAssignment>,
}

impl ShareGroup {
    pub fn describe(&self, metadata_view: &dyn MetadataView) -> ShareGroupDescription {
        let members = self.members().iter().map(|(member_id, member)| ShareMemberDescription {
            member_id: member_id.clone(),
            rack_id: member.metadata.rack_id.clone(),
            client: member.metadata.client.clone(),
            epoch: member.current.epoch,
            topics: member.metadata.subscribed_topic_names.iter().cloned().collect(),
            assigned: member.current.assigned.describe(metadata_view),
        });
        ShareGroupDescription {
            state: self.state(),
            group_epoch: self.modern.group_epoch(),
            assignment_epoch: self.modern.assignment_epoch(),
            assignor: assignor::NAME,
            members: members.collect(),
        }
    }
}
