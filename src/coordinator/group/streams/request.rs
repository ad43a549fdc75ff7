//! A StreamsGroupHeartbeat request, and the checks that need no group.

use std::sync::Arc;

use super::topology::first_duplicate;
use super::{Endpoint, StreamsMemberMetadata, TaskId, TaskList, TaskRole, Topology};
use crate::config::invalid_request;
use crate::coordinator::group::modern::{
    JOIN_GROUP_MEMBER_EPOCH, LEAVE_GROUP_MEMBER_EPOCH, LEAVE_GROUP_STATIC_MEMBER_EPOCH, is_blank,
};
use crate::coordinator::group::records::check_string_lengths;
use crate::coordinator::group::{ClientInfo, MemberIdentity};
use crate::wire::KafkaError;

/// A field that is None is unchanged since the member's previous heartbeat.
#[derive(Clone)]
pub(crate) struct StreamsHeartbeatParams<'a> {
    pub member: MemberIdentity<'a>,
    pub epoch: i32,
    pub endpoint_information_epoch: i32,
    pub client: ClientInfo,
    pub rack_id: Option<&'a str>,
    pub rebalance_timeout_ms: Option<i32>,
    pub topology: Option<Arc<Topology>>,
    /// The tasks that the member currently owns, for each of [`TaskRole::ALL`].
    pub owned: [Option<TaskList>; 3],
    pub process_id: Option<&'a str>,
    pub user_endpoint: Option<Endpoint>,
    pub client_tags: Option<Vec<(Arc<str>, Arc<str>)>>,
    pub task_offsets: Option<Vec<(TaskId, i64)>>,
    pub task_end_offsets: Option<Vec<(TaskId, i64)>>,
    pub shutdown_application: bool,
}

impl StreamsHeartbeatParams<'_> {
    /// Validates the request itself. Every broker does this, whether or not it coordinates the group.
    pub fn validate(&self, group_id: &str) -> Result<(), KafkaError> {
        let joining = self.is_joining();
        let may_own = |role: TaskRole| joining && self.owned[role as usize].as_ref().is_none_or(|it| !it.is_empty());
        reject_first([
            (is_blank(self.member.member_id), "MemberId can't be empty."),
            (is_blank(group_id), "GroupId can't be empty."),
            (self.member.instance_id.is_some_and(is_blank), "InstanceId can't be empty."),
            (self.rack_id.is_some_and(is_blank), "RackId can't be empty."),
            (joining && self.rebalance_timeout_ms.is_none(), "RebalanceTimeoutMs must be provided in first request."),
            (may_own(TaskRole::Active), "ActiveTasks must be empty when (re-)joining."),
            (may_own(TaskRole::Standby), "StandbyTasks must be empty when (re-)joining."),
            (may_own(TaskRole::Warmup), "WarmupTasks must be empty when (re-)joining."),
            (joining && self.topology.is_none(), "Topology must be non-null when (re-)joining."),
            (self.is_leaving_temporarily() && self.member.instance_id.is_none(), "InstanceId can't be null."),
        ])?;
        if self.epoch < LEAVE_GROUP_STATIC_MEMBER_EPOCH {
            let epoch = self.epoch;
            return Err(invalid_request(format!("MemberEpoch is {epoch}, but must be greater than or equal to -2.")));
        }
        reject_first([
            (matches!(self.owned_lists().count(), 1 | 2), "If one task-type is non-null, all must be non-null."),
            (!joining && self.topology.is_some(), "Topology can only be provided when (re-)joining."),
        ])?;
        if let Some(topology) = &self.topology {
            topology.check_changelogs()?;
            topology.check_structure()?;
        }
        if let Some(key) = first_duplicate(self.client_tags.iter().flatten().map(|(key, _)| key)) {
            return Err(invalid_request(format!("The client tag {key} is listed twice.")));
        }
        Ok(check_string_lengths([group_id, self.member.member_id])?)
    }

    pub(in crate::coordinator::group) fn is_joining(&self) -> bool {
        self.epoch == JOIN_GROUP_MEMBER_EPOCH
    }

    pub(in crate::coordinator::group) fn is_leaving(&self) -> bool {
        self.epoch == LEAVE_GROUP_MEMBER_EPOCH || self.is_leaving_temporarily()
    }

    pub(super) fn is_leaving_temporarily(&self) -> bool {
        self.epoch == LEAVE_GROUP_STATIC_MEMBER_EPOCH
    }

    /// Returns the owned tasks of each role. A valid request has either all roles or none.
    pub(super) fn owned_lists(&self) -> impl Iterator<Item = (TaskRole, &TaskList)> {
        TaskRole::ALL.into_iter().zip(&self.owned).filter_map(|(role, list)| Some((role, list.as_ref()?)))
    }

    pub(super) fn reports_owned_tasks(&self) -> bool {
        self.owned_lists().next().is_some()
    }

    /// Returns the member's metadata with this heartbeat's changes applied.
    pub(super) fn updated_metadata(&self, known: StreamsMemberMetadata) -> StreamsMemberMetadata {
        StreamsMemberMetadata {
            instance_id: self.member.instance_id.map(Arc::from).or(known.instance_id),
            rack_id: self.rack_id.map(Arc::from).or(known.rack_id),
            client: self.client.clone(),
            rebalance_timeout_ms: self.rebalance_timeout_ms.unwrap_or(known.rebalance_timeout_ms),
            topology_epoch: self.topology.as_ref().map_or(known.topology_epoch, |topology| topology.epoch),
            process_id: self.process_id.map_or(known.process_id, Arc::from),
            // A member that joins without an endpoint has none, whatever it had before.
            user_endpoint: self.user_endpoint.clone().or(known.user_endpoint.filter(|_| !self.is_joining())),
            client_tags: self.client_tags.as_ref().map_or(known.client_tags, |tags| tags.iter().cloned().collect()),
        }
    }

    pub(super) fn check_task_offsets(&self) -> Result<(), KafkaError> {
        let mut lists = [&self.task_offsets, &self.task_end_offsets].into_iter().flatten();
        match lists.find_map(|offsets| first_duplicate(offsets.iter().map(|(task, _)| task))) {
            Some(TaskId { subtopology_id, partition }) => Err(invalid_request(format!(
                "Task offsets contain a duplicate entry for subtopology {subtopology_id} and partition {partition}."
            ))),
            None => Ok(()),
        }
    }
}

/// Fails with the message of the first rule that is broken.
fn reject_first<const N: usize>(rules: [(bool, &str); N]) -> Result<(), KafkaError> {
    rules.into_iter().find(|(is_broken, _)| *is_broken).map_or(Ok(()), |(_, reason)| Err(invalid_request(reason)))
}
