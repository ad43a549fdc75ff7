//! DescribeGroups and ListGroups, which must not show state whose records are still above the high watermark.
//!
//! As in Kafka, the committed records determine which groups exist and the whole state of a consumer group. A classic
//! group's rebalance is not written to the log, so its state and members come from the latest in-memory state.

use super::classic::ClassicGroup;
use super::streams::StreamsGroupDescription;
use super::{ClassicGroupDescription, GroupCoordinatorShard, GroupListing, GroupState, GroupType};
use crate::coordinator::shard::ReadView;
use crate::wire::KafkaError;

impl ReadView<'_, GroupCoordinatorShard> {
    /// Handles DescribeGroups for one group.
    pub fn describe_classic_group(&self, group_id: &str) -> Result<ClassicGroupDescription, KafkaError> {
        let mut group = match self.classic(group_id) {
            Some((committed, latest)) => latest.describe_committed(committed),
            None => self.committed.describe_classic_group(group_id)?,
        };
        if self.latest.config.is_old_coordinator() && group.state != GroupState::Stable {
            group.members.iter_mut().for_each(|member| member.assignment.clear());
        }
        Ok(group)
    }

    /// Handles StreamsGroupDescribe for one group.
    pub fn describe_streams_group(&self, group_id: &str) -> Result<StreamsGroupDescription, KafkaError> {
        let membership = self.committed.membership(group_id);
        let group = membership.as_streams().ok_or_else(|| membership.group_not_found(GroupType::Streams, group_id))?;
        Ok(group.describe(self.latest.membership(group_id).as_streams().unwrap_or(group), self.committed_offset))
    }

    /// Handles ListGroups for this shard.
    pub fn list_groups(&self) -> Vec<GroupListing> {
        let update = |listing: GroupListing| match self.classic(&listing.group_id) {
            Some((committed, latest)) => GroupListing {
                protocol_type: latest.protocol_type(),
                state: latest.visible_state(committed),
                ..listing
            },
            None => listing,
        };
        self.committed.list_groups().into_iter().map(update).collect()
    }

    /// Returns the committed and the latest state of a group, if it is a classic group in both.
    fn classic(&self, group_id: &str) -> Option<(&ClassicGroup, &ClassicGroup)> {
        self.committed.membership(group_id).as_classic().zip(self.latest.membership(group_id).as_classic())
    }
}
