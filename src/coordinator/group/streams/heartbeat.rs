//! StreamsGroupHeartbeat. A member uses this one API to join, to report its tasks, to receive its assignment and to
//! leave.
//!
//! [`StreamsGroup::validate_heartbeat`] makes every check. [`StreamsGroup::heartbeat`] then fails only where Kafka 4.4
//! throws: when it has to list endpoints, and the topology has a configuration error.

use std::sync::Arc;

use super::{
    ConfiguredTopology, EndpointPartitions, InternalTopic, Status, StatusCode, StreamsGroup, StreamsGroupConfig,
    StreamsGroupMember, StreamsGroupMetadata, StreamsGroupRecord, StreamsHeartbeatParams, StreamsMemberMetadata, Tasks,
    Topology, UnstoredState,
};
use crate::config::invalid_request;
use crate::coordinator::group::modern::{
    CurrentAssignment, LEAVE_GROUP_STATIC_MEMBER_EPOCH, metadata_hash, unreleased_instance_id,
};
use crate::coordinator::group::timer_queue::{GroupTimer, MemberTimeout};
use crate::coordinator::group::{
    GroupContext, GroupCoordinatorConfig, GroupEventKind, GroupState, GroupType, LeaveReason, OperationContext,
    RebalanceReason,
};
use crate::wire::{ErrorCode, KafkaError};

const TOPOLOGY_UPDATE_REFUSAL: &str = "Topology updates are not supported yet.";

/// The content of a successful StreamsGroupHeartbeat response.
#[derive(Debug, Default)]
pub(crate) struct StreamsHeartbeatResult {
    pub epoch: i32,
    /// The group's configs, some of which the member follows. None if it has left.
    pub config: Option<StreamsGroupConfig>,
    pub statuses: Vec<Status>,
    /// The member's tasks. None if the member already knows them.
    pub assignment: Option<Tasks>,
    pub endpoint_information_epoch: i32,
    /// None if the member already knows them.
    pub endpoints: Option<Vec<EndpointPartitions>>,
    /// The internal topics that the handler must create.
    pub missing_topics: Vec<InternalTopic>,
}

/// What the checks of a heartbeat have worked out.
pub(in crate::coordinator::group) struct ValidatedHeartbeat {
    pub adds_member: bool,
    /// The estimated memory that the heartbeat adds to the group.
    pub growth: usize,
    member_id: Arc<str>,
    /// The static member with the same instance id, which has left and which this one replaces.
    replaced_member_id: Option<Arc<str>>,
    metadata: StreamsMemberMetadata,
    topology: Arc<Topology>,
    configured: Arc<ConfiguredTopology>,
    config: StreamsGroupConfig,
}

impl ValidatedHeartbeat {
    /// Fails if this heartbeat would create a group, and then fail as [`StreamsGroup::heartbeat`] does.
    pub fn check_new_group(
        &self,
        context: &mut GroupContext<'_, '_>,
        heartbeat: &StreamsHeartbeatParams<'_>,
    ) -> Result<(), KafkaError> {
        // The first endpoint takes the endpoint information epoch to 1.
        let lists_endpoint = self.metadata.user_endpoint.is_some() && heartbeat.endpoint_information_epoch != 1;
        match self.configured.configuration_error().filter(|_| lists_endpoint) {
            Some(problem) => Err(cannot_list_endpoints(context, problem)),
            None => Ok(()),
        }
    }
}

impl StreamsGroup {
    /// Makes the checks that depend on the group, for a member that is joining or staying. It changes only the cached
    /// [`ConfiguredTopology`] and refined assignment.
    pub fn validate_heartbeat(
        &mut self,
        group_id: &str,
        heartbeat: &StreamsHeartbeatParams<'_>,
        config: &GroupCoordinatorConfig,
        operation: &OperationContext<'_>,
    ) -> Result<ValidatedHeartbeat, KafkaError> {
        let config = config.streams.for_group(operation.metadata, group_id);
        self.relabel_refined_assignment(heartbeat);
        let replaced_member_id = self.validate_member(group_id, heartbeat, config.max_size)?;
        let topology = self.validate_topology(heartbeat)?;
        let configured = self.configure(&topology, operation)?;
        if configured.is_ready() {
            check_owned_tasks(heartbeat, &configured)?;
        }
        heartbeat.check_task_offsets()?;

        let member_id: Arc<str> = heartbeat.member.member_id.into();
        let known = self.members().get(replaced_member_id.as_ref().unwrap_or(&member_id)).map(|it| &it.metadata);
        let metadata = heartbeat.updated_metadata(known.cloned().unwrap_or_default());
        let growth = self.member_growth(heartbeat, known, &metadata)
            + self.topology_growth(&topology, &configured, &config.assignment);
        let adds_member = known.is_none();
        Ok(ValidatedHeartbeat {
            adds_member,
            growth,
            member_id,
            replaced_member_id,
            metadata,
            topology,
            configured,
            config,
        })
    }

    pub fn heartbeat(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        heartbeat: &StreamsHeartbeatParams<'_>,
        validated: &ValidatedHeartbeat,
    ) -> Result<StreamsHeartbeatResult, KafkaError> {
        let ValidatedHeartbeat { member_id, replaced_member_id, configured, metadata, .. } = validated;
        self.note_shutdown_request(heartbeat);
        self.note_task_offsets(member_id, heartbeat);
        let has_endpoints = || {
            metadata.user_endpoint.is_some() || self.members().values().any(|it| it.metadata.user_endpoint.is_some())
        };
        let before =
            configured.configuration_error().filter(|_| has_endpoints()).map(|problem| (problem, self.clone()));

        let result = self.apply_heartbeat(context, heartbeat, validated);

        if let Some((problem, before)) = before.filter(|_| result.endpoints.as_ref().is_some_and(|it| !it.is_empty())) {
            self.revert_heartbeat(context, member_id, before);
            return Err(cannot_list_endpoints(context, problem));
        }
        match replaced_member_id {
            // The tombstone of the old member also takes the task offsets that were just reported.
            Some(replaced_id) if replaced_id == member_id => _ = self.unstored.task_offsets.remove(member_id),
            Some(replaced_id) => context.cancel_member_timeouts(replaced_id),
            None => {}
        }
        Ok(result)
    }

    /// Takes back the records of a heartbeat that has failed. As in Kafka, what no record stores stays changed.
    fn revert_heartbeat(&mut self, context: &mut GroupContext<'_, '_>, member_id: &Arc<str>, before: Self) {
        let after = std::mem::replace(self, before).unstored;
        self.unstored.endpoint_information_epoch = after.endpoint_information_epoch;
        self.unstored.metadata_checked_at_epoch = after.metadata_checked_at_epoch;
        self.unstored.refined_assignment = after.refined_assignment;
        self.unstored.refined_assignment.iter_mut().for_each(|refined| refined.may_differ = true);
        context.operation.result.records.clear();
        context.operation.result.events.clear();
        if !self.members().contains_key(member_id) {
            context.cancel_member_timeouts(member_id);
        }
    }

    fn apply_heartbeat(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        heartbeat: &StreamsHeartbeatParams<'_>,
        validated: &ValidatedHeartbeat,
    ) -> StreamsHeartbeatResult {
        let ValidatedHeartbeat { member_id, topology, configured, config, .. } = validated;
        let is_new_group = self.topology.is_none();
        self.start_initial_rebalance_delay(context, config);
        let shutdown_requested_by = self.unstored.shutdown_requested_by.clone();
        let held = self.task_processes.clone();
        if let Some(replaced_member_id) = &validated.replaced_member_id {
            self.replace_static_member(context, replaced_member_id, member_id);
        }
        let previous = self.members().get(member_id);
        let endpoint_changed =
            previous.and_then(|it| it.metadata.user_endpoint.as_ref()) != validated.metadata.user_endpoint.as_ref();

        let cause = self.update_member(context, heartbeat, validated);
        if is_new_group {
            self.write(context, StreamsGroupRecord::Topology(Some(topology.clone())));
        }
        self.update_group_epoch(context, cause, validated, is_new_group);
        let delay = self.update_target_assignment(context, config, configured);
        self.refine_assignment(config);
        let owned = heartbeat.reports_owned_tasks().then(|| Tasks::from_lists(heartbeat.owned_lists()));
        let tasks_changed = self.reconcile(context, member_id, owned.as_ref(), held);
        context.schedule_member_timeout(member_id, MemberTimeout::Session, config.session_timeout_ms);
        self.report_if_stable(context);

        if endpoint_changed || (tasks_changed && validated.metadata.user_endpoint.is_some()) {
            self.unstored.endpoint_information_epoch = self.unstored.endpoint_information_epoch.wrapping_add(1);
        }
        let statuses = statuses(validated, delay, shutdown_requested_by);
        let result = self.heartbeat_result(context, heartbeat, validated, statuses, tasks_changed);
        if is_new_group {
            // Kafka builds a new group from the records of its first heartbeat, and so forgets all else.
            self.unstored = UnstoredState::default();
        }
        result
    }

    fn start_initial_rebalance_delay(&self, context: &mut GroupContext<'_, '_>, config: &StreamsGroupConfig) {
        let delay_ms = config.initial_rebalance_delay_ms;
        if self.is_empty() && delay_ms > 0 && !context.is_timer_scheduled(GroupTimer::JoinPhase) {
            context.schedule_timer(GroupTimer::JoinPhase, delay_ms);
        }
    }

    /// Emits the end of a rebalance, if this heartbeat has changed the group and left it stable.
    fn report_if_stable(&self, context: &mut GroupContext<'_, '_>) {
        if !context.operation.result.records.is_empty() && self.state() == GroupState::Stable {
            let (generation, members) = (self.modern.group_epoch(), self.members().len());
            context.emit_event(GroupEventKind::RebalanceEnded { generation, members });
        }
    }

    fn heartbeat_result(
        &self,
        context: &GroupContext<'_, '_>,
        heartbeat: &StreamsHeartbeatParams<'_>,
        ValidatedHeartbeat { member_id, configured, config, .. }: &ValidatedHeartbeat,
        statuses: Vec<Status>,
        tasks_changed: bool,
    ) -> StreamsHeartbeatResult {
        let endpoint_information_epoch = self.unstored.endpoint_information_epoch;
        let current = &self.members()[member_id].current;
        let lacks_source_topics = statuses.iter().any(|status| status.code == StatusCode::MissingSourceTopics);
        StreamsHeartbeatResult {
            epoch: current.epoch,
            statuses,
            assignment: (heartbeat.is_joining() || tasks_changed).then(|| current.assigned.clone()),
            endpoint_information_epoch,
            endpoints: (heartbeat.endpoint_information_epoch != endpoint_information_epoch)
                .then(|| self.endpoint_partitions(context.operation.metadata)),
            missing_topics: configured.missing_topics.clone(),
            config: Some(if lacks_source_topics { config.without_source_topics() } else { config.clone() }),
        }
    }

    /// Handles the heartbeat of a member that leaves. A static member that leaves temporarily keeps its tasks until its
    /// session expires.
    pub fn leave(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        heartbeat: &StreamsHeartbeatParams<'_>,
    ) -> Result<StreamsHeartbeatResult, KafkaError> {
        // As in Kafka, even a member that has been removed can stop the application.
        self.note_shutdown_request(heartbeat);
        let (member_id, member) = self.modern.find_member(context.group_id, heartbeat.member)?;
        let member_id = member_id.clone();
        if heartbeat.is_leaving_temporarily() {
            let mut current = member.current.clone();
            current.epoch = LEAVE_GROUP_STATIC_MEMBER_EPOCH;
            current.pending_revocation.clear();
            // Its successor starts at epoch 0.
            current.set_active_task_epochs(|_| 0);
            self.write_current_assignment(context, &member_id, current);
        } else {
            self.remove_member(context, &member_id, LeaveReason::Left);
        }
        Ok(StreamsHeartbeatResult { epoch: heartbeat.epoch, ..StreamsHeartbeatResult::default() })
    }

    /// Checks that the sender may join, or is a member with a valid epoch. Returns the static member that it replaces.
    fn validate_member(
        &self,
        group_id: &str,
        heartbeat: &StreamsHeartbeatParams<'_>,
        max_size: usize,
    ) -> Result<Option<Arc<str>>, KafkaError> {
        let member_id = heartbeat.member.member_id;
        if !heartbeat.is_joining() {
            let current = &self.modern.find_member(group_id, heartbeat.member)?.1.current;
            current.check_heartbeat_epoch(GroupType::Streams, heartbeat.epoch, || {
                heartbeat.reports_owned_tasks()
                    && heartbeat.owned_lists().all(|(role, list)| {
                        list.iter().all(|(id, partitions)| current.assigned.covers_tasks(role, id, partitions))
                    })
            })?;
        } else if let Some(instance_id) = heartbeat.member.instance_id
            && let Some((owner_id, owner)) = self.modern.static_member(instance_id)
        {
            return match owner.current.epoch {
                LEAVE_GROUP_STATIC_MEMBER_EPOCH => Ok(Some(owner_id.clone())),
                _ => Err(unreleased_instance_id(member_id, instance_id, owner_id)),
            };
        } else if self.members().len() >= max_size && !self.members().contains_key(member_id) {
            let message = format!("The streams group has reached its maximum capacity of {max_size} members.");
            return Err(KafkaError::new(ErrorCode::GroupMaxSizeReached, message));
        }
        Ok(None)
    }

    /// Returns the group's topology, which its first member sets. A member with an older epoch may have another.
    fn validate_topology(&self, heartbeat: &StreamsHeartbeatParams<'_>) -> Result<Arc<Topology>, KafkaError> {
        match (&self.topology, &heartbeat.topology) {
            (Some(known), Some(sent)) if sent.epoch >= known.epoch && sent != known => {
                Err(invalid_request(TOPOLOGY_UPDATE_REFUSAL))
            }
            (Some(topology), _) | (None, Some(topology)) => Ok(topology.clone()),
            // The topology's record was lost with a damaged log. Joining again brings it back.
            (None, None) => Err(KafkaError::new(ErrorCode::UnknownMemberId, "The group has no topology.")),
        }
    }

    /// Fits the topology to the topics, unless they are the same as at the last time.
    fn configure(
        &mut self,
        topology: &Topology,
        operation: &OperationContext<'_>,
    ) -> Result<Arc<ConfiguredTopology>, KafkaError> {
        let hash = || metadata_hash(topology.required_topics(), operation.metadata);
        let cached = self.unstored.configured_topology.latest().filter(|_| self.topology.is_some()).cloned();
        let configured = match cached.filter(|it| !self.modern.needs_metadata_refresh() || it.metadata_hash == hash()) {
            Some(configured) => configured,
            None => {
                let configured = Arc::new(ConfiguredTopology::new(topology, hash(), operation.metadata)?);
                self.unstored.configured_topology.set(configured.clone(), operation.base_offset);
                self.unstored.metadata_checked_at_epoch = None;
                self.unstored.creation_failure = None;
                configured
            }
        };
        self.modern.mark_metadata_refreshed();
        Ok(configured)
    }

    fn note_shutdown_request(&mut self, heartbeat: &StreamsHeartbeatParams<'_>) {
        if heartbeat.shutdown_application {
            self.unstored.shutdown_requested_by.get_or_insert_with(|| heartbeat.member.member_id.into());
        }
    }

    fn note_task_offsets(&mut self, member_id: &Arc<str>, heartbeat: &StreamsHeartbeatParams<'_>) {
        if let Some(offsets) = &heartbeat.task_offsets {
            self.unstored.task_offsets.entry(member_id.clone()).or_default().offsets =
                offsets.iter().cloned().collect();
        }
        if let Some(offsets) = &heartbeat.task_end_offsets {
            let reported = self.unstored.task_offsets.entry(member_id.clone()).or_default();
            reported.end_offsets = offsets.iter().cloned().collect();
        }
    }

    /// Gives a returning static member the metadata and tasks of its old member id, so that the group need not rebalance.
    fn replace_static_member(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        replaced_id: &Arc<str>,
        member_id: &Arc<str>,
    ) {
        let StreamsGroupMember { metadata, target, current } = self.members()[replaced_id].clone();
        // If the two ids are the same, this heartbeat's assignment still uses the offsets that were reported before.
        let task_offsets = self.unstored.task_offsets.remove_entry(member_id);
        self.delete_member(context, replaced_id, LeaveReason::Replaced);
        self.unstored.task_offsets.extend(task_offsets);
        context
            .emit_event(GroupEventKind::MemberJoined { member_id: member_id.clone(), client: metadata.client.clone() });
        self.write(context, StreamsGroupRecord::MemberMetadata(member_id.clone(), Some(metadata)));
        self.write(context, StreamsGroupRecord::TargetAssignment(member_id.clone(), Some(target.unwrap_or_default())));
        self.write_current_assignment(context, member_id, CurrentAssignment { epoch: 0, previous_epoch: 0, ..current });
    }

    /// Adds the member or updates what it reports. Returns the reason to rebalance, if the change requires it.
    fn update_member(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        heartbeat: &StreamsHeartbeatParams<'_>,
        ValidatedHeartbeat { member_id, metadata, .. }: &ValidatedHeartbeat,
    ) -> Option<RebalanceReason> {
        let cause = match self.members().get(member_id).map(|member| &member.metadata) {
            Some(known) if known == metadata => return None,
            Some(known) if heartbeat.member.instance_id.is_some() && !metadata.affects_assignment(known) => None,
            Some(_) => Some(RebalanceReason::MemberChanged(member_id.clone())),
            None => {
                let client = metadata.client.clone();
                context.emit_event(GroupEventKind::MemberJoined { member_id: member_id.clone(), client });
                Some(RebalanceReason::MemberJoined(member_id.clone()))
            }
        };
        self.write(context, StreamsGroupRecord::MemberMetadata(member_id.clone(), Some(metadata.clone())));
        cause
    }

    /// Bumps the group epoch if `cause` is set, the topics or the assignment's configs have changed, or the member
    /// has settled on other tasks than its target.
    fn update_group_epoch(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        cause: Option<RebalanceReason>,
        ValidatedHeartbeat { member_id, topology, configured, config, .. }: &ValidatedHeartbeat,
        is_new_group: bool,
    ) {
        let validated_topology_epoch = configured.is_ready().then_some(topology.epoch);
        let readiness_changed = validated_topology_epoch != self.validated_topology_epoch;
        let is_checked = self.unstored.metadata_checked_at_epoch.is_some_and(|at| at <= self.modern.group_epoch());
        let metadata_hash = if is_checked { self.modern.metadata_hash() } else { configured.metadata_hash };
        let topics_changed = readiness_changed || metadata_hash != self.modern.metadata_hash();
        let configs_changed = self.assignment_configs.as_ref() != Some(&config.assignment);
        let cause = cause
            .or(topics_changed.then_some(RebalanceReason::TopicsChanged))
            .or(configs_changed.then_some(RebalanceReason::ConfigsChanged))
            .or_else(|| self.needs_refinement(member_id).then_some(RebalanceReason::AssignmentRefined));
        let Some(cause) = cause else { return };
        let metadata = StreamsGroupMetadata {
            epoch: self.modern.group_epoch().saturating_add(1),
            metadata_hash,
            validated_topology_epoch,
            assignment_configs: Some(config.assignment.clone()),
        };
        self.unstored.metadata_checked_at_epoch = Some(metadata.epoch);
        self.write(context, StreamsGroupRecord::GroupMetadata(Some(metadata)));
        if cause == RebalanceReason::AssignmentRefined {
            // The target assignment stays as it is.
            let (epoch, timestamp_ms) = (self.modern.group_epoch(), self.modern.assignment_timestamp_ms());
            self.write(context, StreamsGroupRecord::AssignmentEpoch(Some((epoch, timestamp_ms))));
        }
        context.emit_event(GroupEventKind::RebalanceStarted(cause));
        match &configured.problem {
            Some(problem) if topics_changed || is_new_group => {
                context.emit_event(GroupEventKind::TopologyNotReady(problem.clone()))
            }
            None if readiness_changed => context.emit_event(GroupEventKind::TopologyReady),
            Some(_) | None => {}
        }
    }
}

/// Whether a heartbeat failed because its topology is not the group's.
pub(crate) fn is_refused_topology_update(error: &KafkaError) -> bool {
    error.message.as_deref() == Some(TOPOLOGY_UPDATE_REFUSAL)
}

/// Returns Kafka's error, which has no message. The event gives the reason to the log and the findings.
fn cannot_list_endpoints(context: &mut GroupContext<'_, '_>, problem: &Status) -> KafkaError {
    context.emit_event(GroupEventKind::TopologyNotReady(problem.clone()));
    ErrorCode::UnknownServerError.into()
}

fn check_owned_tasks(
    heartbeat: &StreamsHeartbeatParams<'_>,
    configured: &ConfiguredTopology,
) -> Result<(), KafkaError> {
    for (id, partitions) in heartbeat.owned_lists().flat_map(|(_, list)| list) {
        let Some(&count) = configured.task_counts.get(id) else {
            return Err(invalid_request(format!("Subtopology {id} does not exist in the topology.")));
        };
        if let Some(partition) = partitions.iter().find(|partition| !(0..count).contains(partition)) {
            return Err(invalid_request(format!(
                "Task {partition} for subtopology {id} is invalid. Number of tasks for this subtopology: {count}"
            )));
        }
    }
    Ok(())
}

/// Lists a heartbeat's statuses in Kafka's order.
fn statuses(
    validated: &ValidatedHeartbeat,
    delay: Option<Status>,
    shutdown_requested_by: Option<Arc<str>>,
) -> Vec<Status> {
    let statuses = [
        stale_topology(validated),
        delay,
        validated.configured.problem.clone(),
        shutdown_requested_by.map(shutdown_application),
        missing_client_tags(validated),
    ];
    statuses.into_iter().flatten().collect()
}

fn stale_topology(validated: &ValidatedHeartbeat) -> Option<Status> {
    let (member, group) = (validated.metadata.topology_epoch, validated.topology.epoch);
    (member < group).then(|| {
        let detail = format!("The member's topology epoch {member} is behind the group's topology epoch {group}.");
        Status::new(StatusCode::StaleTopology, detail)
    })
}

fn shutdown_application(member_id: Arc<str>) -> Status {
    let detail = format!(
        "Streams group member {member_id} encountered a fatal error and requested a shutdown for the entire application."
    );
    Status::new(StatusCode::ShutdownApplication, detail)
}

fn missing_client_tags(validated: &ValidatedHeartbeat) -> Option<Status> {
    let required = validated.config.assignment.rack_aware_assignment_tags.iter().map(String::as_str);
    let missing = Vec::from_iter(required.filter(|tag| !validated.metadata.client_tags.contains_key(*tag)));
    (!missing.is_empty()).then(|| {
        let detail = format!(
            "Missing required client tags for rack-aware standby assignment: [{}]. Configure them via \
             'client.tag.<tagKey>' in your Streams config.",
            missing.join(", ")
        );
        Status::new(StatusCode::MissingClientTags, detail)
    })
}
