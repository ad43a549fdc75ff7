//! Streams groups under what Kafka does not have: Ottla's limits, faults, controls and findings.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crate::api::ClientSession;
use crate::api::convert::{text, topic_name};
use crate::api::tests::call;
use crate::broker::ConnectionHandle;
use crate::cluster::{ClusterState, OffsetSpec, WaitCondition};
use crate::config::{ClusterSettings, StartupOptions};
use crate::controller::OFFSETS_TOPIC;
use crate::coordinator::group::streams::StatusCode;
use crate::fault::{Fault, HumanDuration};
use crate::host::Host;
use crate::observe::findings::FindingKind;
use crate::wire::messages::streams_group_heartbeat::{Endpoint, Subtopology, TaskOffset, TopicInfo, Topology};
use crate::wire::messages::{StreamsGroupHeartbeatRequest, StreamsGroupHeartbeatResponse};
use crate::wire::{BrokerId, ErrorCode};

const GROUP: &str = "words";
const SOURCE: &str = "lines";
const CHANGELOG: &str = "words-totals-changelog";

#[tokio::test(start_paused = true)]
async fn a_missing_source_topic_is_a_finding_until_it_is_created() {
    let cluster = start(&[]).await;
    let mut thread = Thread::connect(&cluster, "a").await;

    thread.join().await;

    let found = cluster.findings.list().await;
    assert_eq!(Vec::from_iter(found.iter().map(|it| it.kind)), [FindingKind::TopologyNotReady]);
    assert!(found[0].message.ends_with("Source topics lines are missing."), "{}", found[0].message);
    let timed_out = wait_for_members(&cluster, 1).await.unwrap_err();
    assert!(timed_out.contains("is NotReady") && timed_out.contains("lines are missing"), "{timed_out}");

    thread.session.broker.auto_create_topic(SOURCE).unwrap();
    thread.beat().await;
    assert_eq!(active_tasks(&thread.beat().await), 1);
    assert_eq!(cluster.findings.list().await, []);
    assert_eq!(wait_for_members(&cluster, 1).await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn a_finding_explains_the_error_of_a_member_with_an_endpoint() {
    let cluster = start(&[]).await;
    let mut thread = Thread::connect(&cluster, "a").await;

    assert_eq!(thread.join_with_endpoint().await.error_code, ErrorCode::UnknownServerError.code());

    // The clock is paused, so it advances only once the group's event has been handled.
    tokio::time::sleep(Duration::from_millis(1)).await;
    assert!(cluster.query.group(GROUP).await.is_err());
    assert!(cluster.findings.list().await[0].message.ends_with("Source topics lines are missing."));
    thread.session.broker.auto_create_topic(SOURCE).unwrap();
    thread.join_with_endpoint().await;
    assert_eq!(active_tasks(&thread.beat().await), 1);
    assert_eq!(cluster.findings.list().await, []);
}

#[tokio::test(start_paused = true)]
async fn internal_topics_wait_while_their_member_is_over_its_controller_mutation_rate() {
    let cluster = start(&[("num.partitions", "20")]).await;
    let (entity, quotas) = ([("user".into(), None)].into(), [("controller_mutation_rate", Some(1.0))].into());
    cluster.metadata.change(|transaction| transaction.alter_quotas(&entity, &quotas)).unwrap().unwrap();
    let mut thread = Thread::connect(&cluster, "a").await;
    thread.session.broker.auto_create_topic(SOURCE).unwrap();
    let mut request = thread.join_request();
    let second = TopicInfo { name: topic_name("words-latest-changelog"), ..Default::default() };
    request.topology.as_mut().unwrap().subtopologies[0].state_changelog_topics.push(second);

    // The first topic overdraws the burst of 11 partitions.
    let statuses = thread.send(request).await.status.unwrap();

    assert!(statuses[0].status_detail.contains("The throttling quota has been exceeded."), "{statuses:?}");
    assert_eq!(active_tasks(&thread.beat().await), 0);
    assert!(cluster.findings.list().await[0].message.contains("quota"));
    tokio::time::sleep(Duration::from_secs(10)).await;
    thread.beat().await;
    assert_eq!(active_tasks(&thread.beat().await), 20);
    assert_eq!(cluster.findings.list().await, []);
}

#[tokio::test(start_paused = true)]
async fn under_strict_a_new_group_has_kafkas_delay_and_heartbeat_interval() {
    let cluster = start(&[("ottla.strict", "true")]).await;
    let mut thread = Thread::connect(&cluster, "a").await;
    thread.session.broker.auto_create_topic(SOURCE).unwrap();
    tokio::time::sleep(Duration::from_secs(2)).await;

    assert_eq!(thread.join().await.heartbeat_interval_ms, 5000);

    tokio::time::sleep(Duration::from_secs(2)).await;
    let statuses = thread.beat().await.status.unwrap();
    assert_eq!(Vec::from_iter(statuses.iter().map(|it| it.status_code)), [StatusCode::AssignmentDelayed as i8]);
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert_eq!(active_tasks(&thread.beat().await), 1);
}

#[tokio::test(start_paused = true)]
async fn an_internal_topic_beyond_the_limit_of_partitions_is_refused_and_is_a_finding() {
    let cluster = start(&[("ottla.max.partitions", "2")]).await;
    let mut thread = Thread::connect(&cluster, "a").await;
    thread.session.broker.auto_create_topic(SOURCE).unwrap();

    let statuses = thread.join().await.status.unwrap();

    assert!(statuses[0].status_detail.contains("ottla.max.partitions"), "{statuses:?}");
    assert!(cluster.metadata.image().topic(CHANGELOG).is_none());
    assert!(cluster.findings.list().await[0].message.contains("ottla.max.partitions"));
    assert!(wait_for_members(&cluster, 1).await.unwrap_err().contains("ottla.max.partitions"));
    let caught_up = WaitCondition::CaughtUp { group: GROUP.to_owned() };
    let timed_out = cluster.query.wait(&caught_up, HumanDuration(Duration::ZERO)).await.unwrap_err();
    assert!(timed_out.to_string().contains("is NotReady"), "{timed_out}");
}

#[tokio::test(start_paused = true)]
async fn a_member_without_its_source_topic_gets_kafkas_heartbeat_interval_unless_another_is_set() {
    let explicit = [("group.streams.heartbeat.interval.ms", "100")];
    let short_session =
        [("group.streams.session.timeout.ms", "3000"), ("group.streams.min.session.timeout.ms", "3000")];
    for (overrides, interval) in [(&[][..], 5000), (&explicit, 100), (&short_session, 1500)] {
        let cluster = start(overrides).await;
        let mut thread = Thread::connect(&cluster, "a").await;

        assert_eq!(thread.join().await.heartbeat_interval_ms, interval);

        thread.session.broker.auto_create_topic(SOURCE).unwrap();
        assert_eq!(thread.beat().await.heartbeat_interval_ms, 100);
    }
}

#[tokio::test(start_paused = true)]
async fn a_changed_topology_is_a_finding_that_says_to_delete_the_group() {
    let (cluster, thread) = running_application(&[]).await;
    let mut request = thread.join_request();
    request.topology.as_mut().unwrap().subtopologies[0].state_changelog_topics.clear();

    assert_eq!(call(&thread.session, request).await.error_code, ErrorCode::InvalidRequest.code());

    let found = cluster.findings.list().await;
    assert!(found[0].message.contains("its topology is not the one"), "{found:?}");
    assert!(found[0].remedy.contains("ottla groups --delete --group words"), "{found:?}");
}

#[tokio::test(start_paused = true)]
async fn a_reset_of_offsets_leaves_repartition_topics_alone_unless_it_names_them() {
    const REPARTITION: &str = "words-by-word-repartition";
    let cluster = start(&[]).await;
    let mut thread = Thread::connect(&cluster, "a").await;
    thread.session.broker.auto_create_topic(SOURCE).unwrap();
    let mut request = thread.join_request();
    let subtopologies = &mut request.topology.as_mut().unwrap().subtopologies;
    subtopologies[0].repartition_sink_topics.push(topic_name(REPARTITION));
    let repartition_source_topics = vec![TopicInfo { name: topic_name(REPARTITION), ..Default::default() }];
    subtopologies.push(Subtopology { subtopology_id: text("1"), repartition_source_topics, ..Default::default() });
    thread.send(request).await;
    thread.is_open.store(false, Relaxed);
    let admin = &cluster.admin.coordinators;
    assert_eq!(admin.expire_group(GROUP).await.unwrap(), 1);
    let topics_with_offsets = async || {
        let offsets = cluster.query.group(GROUP).await.unwrap().committed_offsets;
        Vec::from_iter(offsets.into_keys().map(|name| name.topic.to_string()))
    };

    admin.reset_offsets(GROUP, None, OffsetSpec::Earliest).await.unwrap();
    assert_eq!(topics_with_offsets().await, [SOURCE]);

    admin.reset_offsets(GROUP, Some((REPARTITION, None)), OffsetSpec::Earliest).await.unwrap();
    assert_eq!(topics_with_offsets().await, [SOURCE, REPARTITION]);
}

#[tokio::test(start_paused = true)]
async fn a_spare_member_is_no_finding_and_takes_over_from_an_expired_one() {
    let (cluster, mut first) = running_application(&[]).await;
    let mut spare = Thread::connect(&cluster, "b").await;
    assert_eq!(active_tasks(&spare.join().await), 0);
    first.beat().await;
    assert_eq!(wait_for_members(&cluster, 2).await, Ok(()));
    tokio::time::sleep(Duration::from_secs(10)).await;
    assert_eq!(cluster.findings.list().await, []);
    assert_eq!(cluster.admin.coordinators.expire_group(GROUP).await.unwrap(), 0);

    first.is_open.store(false, Relaxed);

    assert_eq!(cluster.admin.coordinators.expire_group(GROUP).await.unwrap(), 1);
    assert_eq!(active_tasks(&spare.beat().await), 1);
}

#[tokio::test(start_paused = true)]
async fn a_member_joins_again_after_a_reset() {
    let (cluster, mut thread) = running_application(&[]).await;

    cluster.admin.reset.run().await.unwrap();

    assert_eq!(thread.beat().await.error_code, ErrorCode::UnknownMemberId.code());
    thread.session.broker.auto_create_topic(SOURCE).unwrap();
    thread.join().await;
    assert_eq!(active_tasks(&thread.beat().await), 1);
}

#[tokio::test(start_paused = true)]
async fn a_fault_selects_heartbeats_by_their_group() {
    let (cluster, mut thread) = running_application(&[]).await;
    let fault = |group| Fault::error("FENCED_MEMBER_EPOCH").api("StreamsGroupHeartbeat").group(group);

    cluster.admin.faults.add(fault("other")).unwrap();
    assert_eq!(thread.beat().await.error_code, 0);
    cluster.admin.faults.add(fault(GROUP)).unwrap();
    assert_eq!(thread.beat().await.error_code, ErrorCode::FencedMemberEpoch.code());
}

#[tokio::test(start_paused = true)]
async fn members_and_their_bytes_count_against_the_limits() {
    let limits = [("ottla.max.group.members", "2"), ("ottla.max.coordinator.bytes", "100000")];
    let (cluster, thread) = running_application(&limits).await;
    let full = ErrorCode::GroupMaxSizeReached.code();
    let reporting = |tasks| {
        let offsets = (0..tasks).map(|partition| TaskOffset { partition, ..Default::default() });
        call(
            &thread.session,
            StreamsGroupHeartbeatRequest { task_offsets: Some(offsets.collect()), ..thread.request() },
        )
    };

    assert_eq!([reporting(2000).await.error_code, reporting(1000).await.error_code], [full, 0]);
    assert_eq!(Thread::connect(&cluster, "b").await.join().await.error_code, 0);
    assert_eq!(Thread::connect(&cluster, "c").await.join().await.error_code, full);
}

#[tokio::test(start_paused = true)]
async fn a_topology_of_too_many_entries_is_refused() {
    let cluster = start(&[]).await;
    let thread = Thread::connect(&cluster, "a").await;
    let mut request = thread.join_request();
    request.topology.as_mut().unwrap().subtopologies[0].source_topics = vec![topic_name(SOURCE); 10_000];

    assert_eq!(call(&thread.session, request).await.error_code, ErrorCode::StreamsInvalidTopology.code());
    assert!(cluster.query.group(GROUP).await.is_err());
}

async fn start(overrides: &[(&str, &str)]) -> Arc<ClusterState> {
    let mut settings = ClusterSettings::resolve(&[StartupOptions::default()]).unwrap();
    settings.listeners.clear();
    let properties = [("offsets.topic.num.partitions", "1")].iter().chain(overrides);
    settings.properties.extend(properties.map(|(name, value)| (name.to_string(), value.to_string())));
    ClusterState::start(&settings, "/data".as_ref(), Host::simulated(0, Arc::default())).await.unwrap()
}

/// Returns a cluster with a stable group, whose one member has the one task.
async fn running_application(overrides: &[(&str, &str)]) -> (Arc<ClusterState>, Thread) {
    let cluster = start(overrides).await;
    let mut thread = Thread::connect(&cluster, "a").await;
    thread.session.broker.auto_create_topic(SOURCE).unwrap();
    thread.join().await;
    assert_eq!(active_tasks(&thread.beat().await), 1);
    (cluster, thread)
}

async fn wait_for_members(cluster: &ClusterState, count: usize) -> Result<(), String> {
    let condition = WaitCondition::Members { group: GROUP.to_owned(), count };
    cluster.query.wait(&condition, HumanDuration(Duration::ZERO)).await.map_err(|error| error.to_string())
}

fn active_tasks(response: &StreamsGroupHeartbeatResponse) -> usize {
    assert_eq!(response.error_code, 0, "{:?}", response.error_message);
    response.active_tasks.iter().flatten().map(|tasks| tasks.partitions.len()).sum()
}

/// A thread of an application that keeps a state store for `SOURCE`.
struct Thread {
    id: &'static str,
    epoch: i32,
    session: ClientSession,
    is_open: Arc<AtomicBool>,
}

impl Thread {
    async fn connect(cluster: &ClusterState, id: &'static str) -> Self {
        let broker = cluster.lifecycle.broker(BrokerId(1)).await.unwrap();
        broker.auto_create_topic(OFFSETS_TOPIC).unwrap();
        let address = "127.0.0.1:1".parse().unwrap();
        let is_open = Arc::new(AtomicBool::new(true));
        let seen_open = is_open.clone();
        let connection = ConnectionHandle::new(move || seen_open.load(Relaxed));
        Self {
            id,
            epoch: 0,
            session: ClientSession::new(broker, "PLAINTEXT".into(), address, address, connection),
            is_open,
        }
    }

    async fn join(&mut self) -> StreamsGroupHeartbeatResponse {
        self.send(self.join_request()).await
    }

    async fn join_with_endpoint(&mut self) -> StreamsGroupHeartbeatResponse {
        let user_endpoint = Some(Endpoint { host: text(self.id), port: 1 });
        self.send(StreamsGroupHeartbeatRequest { user_endpoint, ..self.join_request() }).await
    }

    async fn beat(&mut self) -> StreamsGroupHeartbeatResponse {
        self.send(self.request()).await
    }

    async fn send(&mut self, request: StreamsGroupHeartbeatRequest) -> StreamsGroupHeartbeatResponse {
        let response = call(&self.session, request).await;
        self.epoch = response.member_epoch;
        response
    }

    fn request(&self) -> StreamsGroupHeartbeatRequest {
        let (group_id, member_id) = (text(GROUP).into(), text(self.id));
        StreamsGroupHeartbeatRequest { group_id, member_id, member_epoch: self.epoch, ..Default::default() }
    }

    fn join_request(&self) -> StreamsGroupHeartbeatRequest {
        let subtopology = Subtopology {
            subtopology_id: text("0"),
            source_topics: vec![topic_name(SOURCE)],
            state_changelog_topics: vec![TopicInfo { name: topic_name(CHANGELOG), ..Default::default() }],
            ..Default::default()
        };
        StreamsGroupHeartbeatRequest {
            member_epoch: 0,
            rebalance_timeout_ms: 60_000,
            topology: Some(Topology { epoch: 0, subtopologies: vec![subtopology] }),
            process_id: Some(text(self.id)),
            active_tasks: Some(Vec::new()),
            standby_tasks: Some(Vec::new()),
            warmup_tasks: Some(Vec::new()),
            ..self.request()
        }
    }
}
