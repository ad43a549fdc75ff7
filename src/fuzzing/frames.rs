//! Fuzzes request handling. The input is a series of request frames, which are sent to a new broker that has one topic.
//! It answers as the newest release that has the version of the last request.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{
    ConsumerGroupHeartbeatRequest, EndTxnRequest, InitProducerIdRequest, JoinGroupRequest, ProduceRequest,
    join_group_request::JoinGroupRequestProtocol,
};
use kafka_protocol::protocol::StrBytes;

use super::{join_chunks, split_chunks};
use crate::api::samples::{self, NAME, encode_request};
use crate::api::{ClientSession, dispatch};
use crate::broker::ConnectionHandle;
use crate::cluster::{ClusterState, Shutdown};
use crate::config::{ClusterSettings, StartupOptions};
use crate::controller::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use crate::host::Host;
use crate::release::KafkaVersion;
use crate::wire::BrokerId;
use crate::wire::batch::testing::TestBatch;
use crate::wire::messages::streams_group_heartbeat::{Endpoint, Subtopology, TaskOffset, TopicInfo, Topology};
use crate::wire::messages::{StreamsGroupDescribeRequest, StreamsGroupHeartbeatRequest};

/// How long a request may wait. Time is paused and jumps ahead, so the wait is instant and still lets timers fire.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_FRAMES: usize = 16;
const PROPERTIES: [&str; 5] = [
    "num.partitions=2",
    "offsets.topic.num.partitions=1",
    "transaction.state.log.num.partitions=1",
    "group.min.session.timeout.ms=1",
    "log.cleaner.backoff.ms=1000",
];

pub(super) fn run(input: &[u8]) {
    let release = split_chunks(input).take(MAX_FRAMES).last().and_then(newest_release_for).unwrap_or_default();
    with_session(release, async |session| {
        for frame in split_chunks(input).take(MAX_FRAMES) {
            // A bad frame would close the connection. Carry on as if the next frame came on a new one.
            drop(tokio::time::timeout(REQUEST_TIMEOUT, dispatch(session, Bytes::copy_from_slice(frame))).await);
        }
    });
}

/// One seed for each version of each API, preceded by requests that set up a group, a transaction or records. One
/// more runs a Streams group, which only the newest release has.
pub(super) fn seeds() -> Vec<Vec<u8>> {
    let topic = with_session(KafkaVersion::default(), async |session| session.broker.image().topic(NAME).unwrap().id);
    let setups =
        [vec![], classic_group(), consumer_group(), transaction(), vec![produce(TestBatch::of(["a=b"]), None)]];
    let of_release =
        |release| samples::all_requests(release, topic).filter(move |frame| newest_release_for(frame) == Some(release));
    let requests = KafkaVersion::ALL.into_iter().flat_map(of_release).zip(setups.iter().cycle());
    let mut seeds = Vec::from_iter(requests.map(|(request, setup)| join_chunks(setup.iter().chain([&request]))));
    seeds.push(join_chunks(streams_group().iter()));
    seeds
}

fn newest_release_for(mut frame: &[u8]) -> Option<KafkaVersion> {
    let (key, version) = (frame.try_get_i16().ok()?, frame.try_get_i16().ok()?);
    KafkaVersion::ALL.into_iter().rfind(|release| release.api_versions(key).contains(&version))
}

fn with_session<T>(release: KafkaVersion, work: impl AsyncFnOnce(&ClientSession) -> T) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let options = StartupOptions {
        kafka_version: Some(release),
        set: PROPERTIES.map(|property| property.parse().unwrap()).into(),
        ..StartupOptions::default()
    };
    let settings = ClusterSettings { listeners: Vec::new(), ..ClusterSettings::resolve(&[options]).unwrap() };
    runtime.block_on(async {
        let cluster =
            ClusterState::start(&settings, "/data".as_ref(), Host::simulated(1, Arc::default())).await.unwrap();
        let broker = cluster.lifecycle.broker(BrokerId(1)).await.unwrap();
        let address = "127.0.0.1:1".parse().unwrap();
        [NAME, OFFSETS_TOPIC, TRANSACTIONS_TOPIC].iter().for_each(|topic| broker.auto_create_topic(topic).unwrap());
        let outcome =
            work(&ClientSession::new(broker, "PLAINTEXT".into(), address, address, ConnectionHandle::new(|| true)))
                .await;
        cluster.lifecycle.shut_down(Shutdown::Clean).await;
        // The cluster must be able to restart from whatever the requests have stored.
        let host = cluster.services.host.clone();
        ClusterState::start(&settings, "/data".as_ref(), host)
            .await
            .unwrap()
            .lifecycle
            .shut_down(Shutdown::Unclean)
            .await;
        outcome
    })
}

fn name<T: From<StrBytes>>() -> T {
    StrBytes::from(NAME).into()
}

fn classic_group() -> Vec<Bytes> {
    let subscription = Bytes::from_static(b"\0\0\0\0\0\x01\0\x01a\0\0\0\0");
    let protocol = JoinGroupRequestProtocol::default().with_name(name()).with_metadata(subscription);
    let join = JoinGroupRequest::default().with_group_id(name()).with_protocol_type("consumer".into());
    vec![encode_request(
        &join.with_session_timeout_ms(3000).with_rebalance_timeout_ms(1000).with_protocols(vec![protocol]),
        3,
    )]
}

fn consumer_group() -> Vec<Bytes> {
    let join = ConsumerGroupHeartbeatRequest::default().with_group_id(name()).with_member_id(name());
    let join = join.with_rebalance_timeout_ms(1000).with_topic_partitions(Some(Vec::new()));
    vec![encode_request(
        &join.with_subscribed_topic_names(Some(vec![name()])).with_subscribed_topic_regex(Some("a.*".into())),
        1,
    )]
}

/// Requests with which two members get their internal topics and move a task, before the group is described.
fn streams_group() -> Vec<Bytes> {
    let internal = |name: &'static str| vec![TopicInfo { name: StrBytes::from(name).into(), ..Default::default() }];
    let writer = Subtopology {
        subtopology_id: "0".into(),
        source_topics: vec![name()],
        repartition_sink_topics: vec![StrBytes::from("moved").into()],
        ..Default::default()
    };
    let reader = Subtopology {
        subtopology_id: "1".into(),
        repartition_source_topics: internal("moved"),
        state_changelog_topics: internal("store"),
        ..Default::default()
    };
    let topology = Topology { epoch: 0, subtopologies: vec![writer, reader] };
    let heartbeat = |(member_id, member_epoch): (&'static str, i32)| {
        let request = StreamsGroupHeartbeatRequest {
            group_id: name(),
            member_id: member_id.into(),
            member_epoch,
            instance_id: Some(member_id.into()),
            rebalance_timeout_ms: 1000,
            topology: (member_epoch == 0).then(|| topology.clone()),
            process_id: Some(member_id.into()),
            user_endpoint: Some(Endpoint { host: member_id.into(), port: 1 }),
            active_tasks: Some(Vec::new()),
            standby_tasks: Some(Vec::new()),
            warmup_tasks: Some(Vec::new()),
            task_offsets: Some(vec![TaskOffset { subtopology_id: "1".into(), partition: 0, offset: 1 }]),
            ..Default::default()
        };
        encode_request(&request, 1)
    };
    let mut frames = Vec::from([("a", 0), ("a", 2), ("b", 0), ("a", 3), ("b", 4), ("b", -2), ("b", 0)].map(heartbeat));
    frames.push(encode_request(&StreamsGroupDescribeRequest { group_ids: vec![name()], ..Default::default() }, 1));
    frames
}

/// Requests that commit one transaction and leave a second open. They assume that the producer gets id 0.
fn transaction() -> Vec<Bytes> {
    let init = InitProducerIdRequest::default().with_transactional_id(Some(name())).with_transaction_timeout_ms(1000);
    let write = |epoch| produce(TestBatch::of(["a=b"]).with_producer(0, epoch, 0).in_transaction(), Some(name()));
    let commit = EndTxnRequest::default().with_transactional_id(name()).with_committed(true);
    vec![encode_request(&init, 4), write(0), encode_request(&commit, 5), write(1)]
}

fn produce(batch: TestBatch, transactional_id: Option<StrBytes>) -> Bytes {
    let partition = PartitionProduceData::default().with_index(1).with_records(Some(batch.build()));
    let topic = TopicProduceData::default().with_name(name()).with_partition_data(vec![partition]);
    let request = ProduceRequest::default().with_acks(-1).with_transactional_id(transactional_id.map(Into::into));
    encode_request(&request.with_topic_data(vec![topic]), 12)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::coordinator::group::{GroupState, GroupType};

    #[test]
    fn the_streams_seed_ends_with_a_stable_group() {
        let groups = with_session(KafkaVersion::V4_4, async |session| {
            for frame in streams_group() {
                drop(dispatch(session, frame).await);
            }
            session.broker.group_coordinator.inspect(NAME, |shard| shard.list_groups()).unwrap()
        });

        assert_eq!((groups[0].group_type, groups[0].state), (GroupType::Streams, GroupState::Stable));
    }
}
