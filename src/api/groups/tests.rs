//! Coordinators with a stalled follower, and `expire group`, on a simulated clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{
    ConsumerGroupHeartbeatRequest, JoinGroupRequest, JoinGroupResponse, ListTransactionsRequest, OffsetCommitRequest,
    OffsetFetchRequest, SyncGroupRequest,
};
use kafka_protocol::protocol::Request;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use crate::api::convert::{text, topic_name};
use crate::api::tests::call;
use crate::api::{ClientSession, dispatch, samples};
use crate::broker::ConnectionHandle;
use crate::cluster::ClusterState;
use crate::config::{ClusterSettings, StartupOptions, properties};
use crate::controller::{OFFSETS_TOPIC, ReplicationFactorChange, TRANSACTIONS_TOPIC};
use crate::coordinator::transaction::TransactionStatus;
use crate::host::Host;
use crate::wire::{BrokerId, ErrorCode, TopicPartition, TransactionVersion};

const TOPIC: &str = "orders";
/// Broker 3 is a follower of the offsets partition of these two groups.
const LAGGING: &str = "b";
const ALSO_LAGGING: &str = "d";
/// Broker 3 has no replica of this group's offsets partition.
const HEALTHY: &str = "a";
const COMMIT_TIMED_OUT: i16 = 15;

#[tokio::test(start_paused = true)]
async fn offset_fetch_shows_what_is_committed_until_the_follower_resumes() {
    let (cluster, session) = start(&[]).await;
    commit(&session, LAGGING, 7).await;
    stall(&cluster, true).await;
    assert_eq!(commit(&session, LAGGING, 8).await, COMMIT_TIMED_OUT);

    assert_eq!(committed(&session, LAGGING).await, Ok(7));

    stall(&cluster, false).await;
    assert_eq!(committed(&session, LAGGING).await, Ok(8));
}

#[tokio::test(start_paused = true)]
async fn a_sync_lingers_only_in_a_group_of_several_members() {
    let (_cluster, session) = start(&[]).await;
    let join_as = |name| join(HEALTHY).with_group_instance_id(Some(text(name)));
    let sync = |joined: JoinGroupResponse| {
        let assignments = joined.members.into_iter().map(|member| member.member_id);
        SyncGroupRequest::default()
            .with_group_id(text(HEALTHY).into())
            .with_member_id(joined.member_id)
            .with_generation_id(joined.generation_id)
            .with_assignments(assignments.map(|id| SyncGroupRequestAssignment::default().with_member_id(id)).collect())
    };
    let alone = call(&session, join_as("a")).await;
    let rejoin = join_as("a").with_member_id(alone.member_id.clone());
    assert!(send(&session, sync(alone), 3).await.is_finished());
    send(&session, join_as("b"), 5).await;

    let leader = send(&session, sync(call(&session, rejoin).await), 3).await;

    assert!(!leader.is_finished());
    sleep(Duration::from_millis(10)).await;
    assert!(leader.is_finished());
}

#[tokio::test(start_paused = true)]
async fn the_overview_of_a_group_shows_no_uncommitted_offset() {
    let (cluster, session) = start(&[]).await;
    let positions =
        async || Vec::from_iter(cluster.query.group(LAGGING).await.unwrap().committed_offsets.into_values());
    commit(&session, LAGGING, 7).await;
    stall(&cluster, true).await;
    commit(&session, LAGGING, 8).await;
    commit(&session, LAGGING, 9).await;

    assert_eq!(positions().await, [Some(7)]);

    stall(&cluster, false).await;
    assert_eq!(positions().await, [Some(9)]);
}

#[tokio::test(start_paused = true)]
async fn a_read_of_committed_state_takes_nothing_from_the_limits() {
    let (cluster, session) = start(&[("ottla.max.groups", "2")]).await;
    commit(&session, LAGGING, 7).await;
    stall(&cluster, true).await;
    commit(&session, LAGGING, 8).await;

    assert_eq!(committed(&session, LAGGING).await, Ok(7));

    assert_eq!(commit(&session, HEALTHY, 1).await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_new_coordinator_waits_only_for_the_groups_whose_records_are_in_doubt() {
    let (cluster, session) = start(&[]).await;
    commit(&session, LAGGING, 7).await;
    commit(&session, ALSO_LAGGING, 3).await;
    stall(&cluster, true).await;
    commit(&session, LAGGING, 8).await;

    cluster.lifecycle.lead(BrokerId(2), OFFSETS_TOPIC, 0).await.unwrap();

    let (session, _) = connect(&cluster, 2).await;
    assert_eq!(committed(&session, ALSO_LAGGING).await, Ok(3));
    assert_eq!(committed(&session, LAGGING).await, Err(COMMIT_TIMED_OUT));
}

#[tokio::test(start_paused = true)]
async fn transactions_are_described_listed_and_verified_from_what_is_committed() {
    let (cluster, session) = start(&[("replica.lag.time.max.ms", "600000")]).await;
    let broker = &session.broker;
    let partitions = [TopicPartition::new(TOPIC, 0)];
    let producer = broker.init_transactional_producer("open", 600_000, None).await.unwrap();
    broker.add_partitions_to_transaction("open", producer, &partitions, TransactionVersion::V1).await.unwrap();
    stall(&cluster, true).await;
    broker.end_transaction("open", producer, true, TransactionVersion::V1).await.unwrap_err();
    broker.init_transactional_producer("new", 600_000, None).await.unwrap_err();

    assert_eq!(broker.describe_transaction("open").await.map(|found| found.state), Ok(TransactionStatus::Ongoing));
    assert_eq!(broker.describe_transaction("new").await.err(), Some(ErrorCode::TransactionalIdNotFound));
    assert_eq!(broker.verify_transaction("open", producer, &partitions).await, Ok(vec![Ok(())]));
    let listed = call(&session, ListTransactionsRequest::default()).await.transaction_states;
    assert_eq!(Vec::from_iter(listed.iter().map(|it| it.transaction_state.as_str())), ["Ongoing"]);
}

#[tokio::test(start_paused = true)]
async fn a_stalled_follower_neither_delays_nor_loses_events() {
    let (cluster, session) = start(&[]).await;
    stall(&cluster, true).await;
    let _waiting = send(&session, joining_heartbeat(LAGGING), 0).await;

    call(&session, joining_heartbeat(HEALTHY).with_member_id(text("ann"))).await;

    run_ready_tasks().await;
    assert_eq!(cluster.findings.rebalances(HEALTHY).len(), 1);
    sleep(Duration::from_secs(10)).await;
    stall(&cluster, false).await;
    assert_eq!(cluster.findings.rebalances(LAGGING).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn expire_group_spares_a_member_that_waits_in_its_first_join_until_it_hangs_up() {
    for (version, instance_id) in [(3, None), (9, Some(text("static")))] {
        let (cluster, first) = start(&[]).await;
        send(&first, join(HEALTHY), 3).await.await.unwrap();
        let (second, is_open) = connect(&cluster, 1).await;
        let waiting = send(&second, join(HEALTHY).with_group_instance_id(instance_id), version).await;

        assert_eq!(cluster.admin.coordinators.expire_group(HEALTHY).await.unwrap(), 0);

        assert!(!waiting.is_finished());
        is_open.store(false, Relaxed);
        assert_eq!(cluster.admin.coordinators.expire_group(HEALTHY).await.unwrap(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn expire_group_spares_a_consumer_that_was_just_given_its_id() {
    let (cluster, session) = start(&[]).await;
    send(&session, joining_heartbeat(HEALTHY), 0).await.await.unwrap();

    assert_eq!(cluster.admin.coordinators.expire_group(HEALTHY).await.unwrap(), 0);
}

/// Starts three brokers, of which broker 1 coordinates everything, and connects to broker 1.
async fn start(overrides: &[(&str, &str)]) -> (Arc<ClusterState>, Arc<ClientSession>) {
    let mut settings =
        ClusterSettings::resolve(&[StartupOptions { brokers: Some(3), ..StartupOptions::default() }]).unwrap();
    settings.listeners.clear();
    let partitions = [("offsets.topic.num.partitions", "2"), ("transaction.state.log.num.partitions", "1")];
    settings.properties.extend(properties(partitions));
    settings.properties.extend(overrides.iter().map(|(name, value)| (name.to_string(), value.to_string())));
    let cluster = ClusterState::start(&settings, "/data".as_ref(), Host::simulated(0, Arc::default())).await.unwrap();
    let (session, _) = connect(&cluster, 1).await;
    for topic in [TOPIC, OFFSETS_TOPIC, TRANSACTIONS_TOPIC] {
        session.broker.auto_create_topic(topic).unwrap();
    }
    for (topic, index, brokers) in [(OFFSETS_TOPIC, 0, 3), (OFFSETS_TOPIC, 1, 2), (TRANSACTIONS_TOPIC, 0, 3)] {
        let replicas = (1..=brokers).map(BrokerId).collect();
        cluster
            .metadata
            .change(|transaction| {
                transaction.alter_reassignment(topic, index, Some(replicas), ReplicationFactorChange::Allowed)
            })
            .unwrap()
            .unwrap();
        cluster.lifecycle.lead(BrokerId(1), topic, index).await.unwrap();
    }
    (cluster, session)
}

/// Connects to a broker. Clear the returned flag to simulate a disconnect.
async fn connect(cluster: &ClusterState, broker: i32) -> (Arc<ClientSession>, Arc<AtomicBool>) {
    let broker = cluster.lifecycle.broker(BrokerId(broker)).await.unwrap();
    let address = "127.0.0.1:1".parse().unwrap();
    let is_open = Arc::new(AtomicBool::new(true));
    let seen_open = is_open.clone();
    let line = ConnectionHandle::new(move || seen_open.load(Relaxed));
    (Arc::new(ClientSession::new(broker, "PLAINTEXT".into(), address, address, line)), is_open)
}

async fn stall(cluster: &ClusterState, is_stalled: bool) {
    run_ready_tasks().await;
    cluster.lifecycle.set_stalled(BrokerId(3), is_stalled).await.unwrap();
    run_ready_tasks().await;
}

/// Returns once every task is idle, because the paused clock advances only then.
async fn run_ready_tasks() {
    sleep(Duration::from_millis(1)).await;
}

/// Sends a request in a task, and returns once the broker has it. The task ends when the response is ready.
async fn send<R: Request>(session: &Arc<ClientSession>, request: R, version: i16) -> JoinHandle<()> {
    let session = session.clone();
    let frame = samples::encode_request(&request, version);
    let task = tokio::spawn(async move { drop(dispatch(&session, frame).await) });
    run_ready_tasks().await;
    task
}

fn join(group_id: &str) -> JoinGroupRequest {
    JoinGroupRequest::default()
        .with_group_id(text(group_id).into())
        .with_session_timeout_ms(45_000)
        .with_rebalance_timeout_ms(45_000)
        .with_protocol_type(text("connect"))
        .with_protocols(vec![JoinGroupRequestProtocol::default().with_name(text("default"))])
}

fn joining_heartbeat(group_id: &str) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest::default()
        .with_group_id(text(group_id).into())
        .with_rebalance_timeout_ms(45_000)
        .with_subscribed_topic_names(Some(vec![topic_name(TOPIC)]))
        .with_topic_partitions(Some(Vec::new()))
}

/// Commits an offset, and returns the error code.
async fn commit(session: &ClientSession, group_id: &str, offset: i64) -> i16 {
    let partition = OffsetCommitRequestPartition::default().with_committed_offset(offset);
    let topic = OffsetCommitRequestTopic::default().with_name(topic_name(TOPIC)).with_partitions(vec![partition]);
    let request = OffsetCommitRequest::default().with_group_id(text(group_id).into()).with_topics(vec![topic]);
    call(session, request).await.topics[0].partitions[0].error_code
}

async fn committed(session: &ClientSession, group_id: &str) -> Result<i64, i16> {
    let group = OffsetFetchRequestGroup::default().with_group_id(text(group_id).into()).with_topics(None);
    let group = call(session, OffsetFetchRequest::default().with_groups(vec![group])).await.groups.remove(0);
    if group.error_code == 0 { Ok(group.topics[0].partitions[0].committed_offset) } else { Err(group.error_code) }
}
