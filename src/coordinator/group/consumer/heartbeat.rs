//! ConsumerGroupHeartbeat. A member uses this one API to join, to report the partitions that it owns, to receive its
//! assignment and to leave.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::member_timers::heartbeat_interval_ms;
use super::{ConsumerGroup, ConsumerGroupMember, MemberMetadata, re2};
use crate::coordinator::group::modern::{
    CurrentAssignment, JOIN_GROUP_MEMBER_EPOCH, LEAVE_GROUP_MEMBER_EPOCH, LEAVE_GROUP_STATIC_MEMBER_EPOCH, is_blank,
    member_id_or_new, unreleased_instance_id,
};
use crate::coordinator::group::records::check_string_lengths;
use crate::coordinator::group::{
    Assignment, ClientInfo, GroupContext, GroupCoordinatorConfig, GroupType, MemberIdentity, RebalanceReason,
    TopicAuthorizer,
};
use crate::java::hash_map_order;
use crate::release::switches::groups::{
    ASSIGNOR_CHANGE_BUMPS_GROUP_EPOCH, COMMITS_ARE_FENCED_BY_ASSIGNMENT_EPOCH, KNOWN_MEMBERS_MAY_REJOIN,
};
use crate::wire::{ErrorCode, KafkaError, TopicId};

/// A ConsumerGroupHeartbeat request. A field that is None is unchanged since the member's previous heartbeat.
#[derive(Clone)]
pub(crate) struct ConsumerHeartbeatParams<'a> {
    pub member: MemberIdentity<'a>,
    pub epoch: i32,
    pub client: ClientInfo,
    pub authorizer: &'a dyn TopicAuthorizer,
    pub rack_id: Option<&'a str>,
    pub rebalance_timeout_ms: Option<i32>,
    pub topics: Option<BTreeSet<Arc<str>>>,
    /// The subscribed regular expression. An empty string removes it.
    pub regex: Option<&'a str>,
    pub assignor: Option<&'a str>,
    /// The partitions that the member currently owns, by topic.
    pub owned: Option<Vec<(TopicId, Vec<i32>)>>,
}

/// The content of a successful ConsumerGroupHeartbeat response.
#[derive(Debug, PartialEq)]
pub(crate) struct ConsumerHeartbeatResult {
    pub member_id: Arc<str>,
    pub epoch: i32,
    pub heartbeat_interval_ms: i32,
    /// The member's assignment. None if the member already has it.
    pub assignment: Option<Assignment>,
}

/// The identity of a member whose join or heartbeat has passed validation.
pub(in crate::coordinator::group) struct ValidatedMember {
    pub(super) member_id: Arc<str>,
    /// The current member with the same instance id, which this one replaces.
    pub(super) replaced_member_id: Option<Arc<str>>,
}

impl ConsumerHeartbeatParams<'_> {
    /// Validates the request itself. Every broker does this, whether or not it coordinates the group.
    /// `client_generates_member_id` is true from version 1 on, where even a joining member must send an id (KIP-1082).
    pub fn validate(
        &self,
        group_id: &str,
        client_generates_member_id: bool,
        config: &GroupCoordinatorConfig,
    ) -> Result<(), KafkaError> {
        if let Some(reason) = self.invalid_reason(group_id, client_generates_member_id) {
            return Err(KafkaError::new(ErrorCode::InvalidRequest, reason));
        }
        if let Some(name) = self.assignor.filter(|name| config.assignor(name).is_none()) {
            let mut names: Vec<_> = config.group_consumer_assignors.iter().map(|assignor| assignor.name()).collect();
            hash_map_order::sort(&mut names, |name| name);
            let message = format!("ServerAssignor {name} is not supported. Supported assignors: {}.", names.join(", "));
            return Err(KafkaError::new(ErrorCode::UnsupportedAssignor, message));
        }
        let optional = [self.member.instance_id, self.rack_id, self.regex].into_iter().flatten();
        let topics = self.topics.iter().flatten().map(|topic| &**topic);
        Ok(check_string_lengths([group_id, self.member.member_id].into_iter().chain(optional).chain(topics))?)
    }

    pub(in crate::coordinator::group) fn is_joining(&self) -> bool {
        self.epoch == JOIN_GROUP_MEMBER_EPOCH
    }

    pub(in crate::coordinator::group) fn is_leaving(&self) -> bool {
        self.epoch == LEAVE_GROUP_MEMBER_EPOCH || self.is_leaving_temporarily()
    }

    pub(in crate::coordinator::group) fn is_leaving_temporarily(&self) -> bool {
        self.epoch == LEAVE_GROUP_STATIC_MEMBER_EPOCH
    }

    /// Returns Kafka's message for the first rule that the request breaks, if any.
    fn invalid_reason(&self, group_id: &str, client_generates_member_id: bool) -> Option<&'static str> {
        let needs_member_id = client_generates_member_id
            || self.epoch > JOIN_GROUP_MEMBER_EPOCH
            || self.epoch == LEAVE_GROUP_MEMBER_EPOCH;
        let joining = self.is_joining();
        let rules = [
            (needs_member_id && is_blank(self.member.member_id), "MemberId can't be empty."),
            (is_blank(group_id), "GroupId can't be empty."),
            (self.member.instance_id.is_some_and(is_blank), "InstanceId can't be empty."),
            (self.rack_id.is_some_and(is_blank), "RackId can't be empty."),
            (joining && self.rebalance_timeout_ms.is_none(), "RebalanceTimeoutMs must be provided in first request."),
            (
                joining && self.owned.as_ref().is_none_or(|owned| !owned.is_empty()),
                "TopicPartitions must be empty when (re-)joining.",
            ),
            (
                joining && !self.has_subscription(),
                "Either SubscribedTopicNames or SubscribedTopicRegex must be non-null when (re-)joining.",
            ),
            (self.is_leaving_temporarily() && self.member.instance_id.is_none(), "InstanceId can't be null."),
            (self.epoch < LEAVE_GROUP_STATIC_MEMBER_EPOCH, "MemberEpoch is invalid."),
        ];
        rules.into_iter().find_map(|(broken, reason)| broken.then_some(reason))
    }

    fn has_subscription(&self) -> bool {
        self.topics.is_some() || self.regex.is_some()
    }

    /// Whether every field is set. A client does that when it joins and after an error, and then needs a full response.
    fn is_full(&self) -> bool {
        self.rebalance_timeout_ms.is_some() && self.has_subscription() && self.owned.is_some()
    }

    /// A cheap test, true of most heartbeats, that the member's metadata does not grow. It does not compare
    /// subscriptions, so false does not prove a change.
    pub(in crate::coordinator::group) fn adds_nothing_to(&self, known: &MemberMetadata) -> bool {
        let is_instance_known = self.member.instance_id.is_none_or(|id| known.instance_id.as_deref() == Some(id));
        !self.has_subscription() && self.rack_id.is_none() && is_instance_known && self.client == known.client
    }

    /// Returns the member's metadata with this heartbeat's changes applied.
    pub(in crate::coordinator::group) fn updated_metadata(&self, known: MemberMetadata) -> MemberMetadata {
        let or_known = |sent: Option<&str>, known: Option<Arc<str>>| sent.map(Arc::from).or(known);
        MemberMetadata {
            instance_id: or_known(self.member.instance_id, known.instance_id),
            rack_id: or_known(self.rack_id, known.rack_id),
            client: self.client.clone(),
            subscribed_topic_names: self.topics.clone().unwrap_or(known.subscribed_topic_names),
            subscribed_topic_regex: or_known(self.regex, known.subscribed_topic_regex)
                .filter(|regex| !regex.is_empty()),
            rebalance_timeout_ms: self.rebalance_timeout_ms.unwrap_or(known.rebalance_timeout_ms),
            server_assignor: or_known(self.assignor, known.server_assignor),
            classic: None,
        }
    }

    fn check_epoch(&self, current: &CurrentAssignment) -> Result<(), KafkaError> {
        current.check_heartbeat_epoch(GroupType::Consumer, self.epoch, || {
            let is_assigned = |(topic, partitions): &(TopicId, Vec<i32>)| current.assigned.covers(*topic, partitions);
            self.owned.as_ref().is_some_and(|owned| owned.iter().all(is_assigned))
        })
    }
}

impl ConsumerHeartbeatResult {
    pub(in crate::coordinator::group) fn after_leave(member_id: Arc<str>, epoch: i32) -> Self {
        Self { member_id, epoch, heartbeat_interval_ms: 0, assignment: None }
    }
}

impl ConsumerGroup {
    /// Handles the heartbeat of a member that is joining or staying in the group.
    pub fn heartbeat(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        heartbeat: ConsumerHeartbeatParams<'_>,
    ) -> Result<ConsumerHeartbeatResult, KafkaError> {
        let validated = self.validate_heartbeat(context, &heartbeat)?;
        let may_change_assignor = heartbeat.assignor.is_some() && context.has(ASSIGNOR_CHANGE_BUMPS_GROUP_EPOCH);
        let previous_assignor = may_change_assignor.then(|| self.assignor(context.config));
        let update = self.upsert_member(context, &validated, |known| heartbeat.updated_metadata(known));
        let member_id = validated.member_id;
        let assignor_changed = previous_assignor.is_some_and(|previous| previous != self.assignor(context.config));
        let cause =
            update.cause.or_else(|| assignor_changed.then(|| RebalanceReason::SubscriptionChanged(member_id.clone())));
        let previously_assigned = self.current_assignment_of(&member_id).assigned;

        self.update_target_assignment(context, cause);
        self.reconcile(
            context,
            &member_id,
            heartbeat.owned.clone().map(Assignment::from_topics).as_ref(),
            update.subscription_changed,
        );
        self.reschedule_session_timeout(context, &member_id);
        // Resolve regular expressions last. Kafka resolves them in the background, so newly matched topics are never in
        // this response.
        self.resolve_regexes(context, heartbeat.authorizer);

        let CurrentAssignment { epoch, assigned, .. } = self.current_assignment_of(&member_id);
        Ok(ConsumerHeartbeatResult {
            member_id,
            epoch,
            heartbeat_interval_ms: heartbeat_interval_ms(context),
            assignment: (heartbeat.is_full() || assigned != previously_assigned).then_some(assigned),
        })
    }

    /// Makes all the checks of a heartbeat that depend on the group's state, without changing that state.
    pub fn validate_heartbeat(
        &self,
        context: &GroupContext<'_, '_>,
        heartbeat: &ConsumerHeartbeatParams<'_>,
    ) -> Result<ValidatedMember, KafkaError> {
        self.check_group_size(context, heartbeat.member)?;
        let member_id = member_id_or_new(heartbeat.member.member_id, context.operation.random);
        let mut replaced_member_id = None;
        if !heartbeat.is_joining() {
            heartbeat.check_epoch(&self.find_member(context.group_id, heartbeat.member)?.1.current)?;
        } else if let Some(instance_id) = heartbeat.member.instance_id {
            if let Some((owner_id, owner)) = self.modern.static_member(instance_id) {
                check_instance_id_released(owner_id, owner, &member_id, instance_id)?;
                replaced_member_id = Some(owner_id.clone());
            }
        } else if let Some(member) = self.members().get(&member_id).filter(|_| !context.has(KNOWN_MEMBERS_MAY_REJOIN)) {
            heartbeat.check_epoch(&member.current)?;
        }
        if let Some(regex) =
            heartbeat.regex.filter(|regex| !regex.is_empty() && !self.resolved_regexes.contains_key(*regex))
        {
            re2::compile(regex).map_err(|reason| {
                let message = format!("SubscribedTopicRegex `{regex}` is not a valid regular expression: {reason}.");
                KafkaError::new(ErrorCode::InvalidRegularExpression, message)
            })?;
        }
        Ok(ValidatedMember { member_id, replaced_member_id })
    }

    /// Handles a static member that leaves temporarily. It keeps its partitions until its session expires.
    pub fn leave_temporarily(&mut self, context: &mut GroupContext<'_, '_>, member_id: &Arc<str>) {
        let mut current = CurrentAssignment {
            epoch: LEAVE_GROUP_STATIC_MEMBER_EPOCH,
            pending_revocation: Assignment::new(),
            ..self.current_assignment_of(member_id)
        };
        if context.has(COMMITS_ARE_FENCED_BY_ASSIGNMENT_EPOCH) {
            // Its successor starts at epoch 0.
            current.set_assignment_epochs(|_| 0);
        }
        self.write_current_assignment(context, member_id, current);
    }
}

/// Checks that the current owner of an instance id has left temporarily, so that a new member may replace it. A classic
/// member cannot leave temporarily, so it can always be replaced.
fn check_instance_id_released(
    owner_id: &str,
    owner: &ConsumerGroupMember,
    member_id: &str,
    instance_id: &str,
) -> Result<(), KafkaError> {
    if owner.current.epoch == LEAVE_GROUP_STATIC_MEMBER_EPOCH || owner.metadata.classic.is_some() {
        return Ok(());
    }
    Err(unreleased_instance_id(member_id, instance_id, owner_id))
}
