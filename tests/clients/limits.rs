//! Each documented limit rejects what exceeds it, and nothing else. The limits are set low here; `benches/scale` tests
//! the defaults.

use bytes::{Buf, BufMut, Bytes};
use kafka_protocol::ResponseError::{
    FetchSessionIdNotFound, GroupMaxSizeReached, InvalidTopicException, MemberIdRequired, MessageTooLarge,
    PolicyViolation,
};
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::CreatableTopicConfig;
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupHeartbeatRequest, CreatePartitionsRequest, DeleteGroupsRequest,
    DeleteTopicsRequest, DescribeGroupsRequest, DescribeProducersRequest, InitProducerIdRequest, MetadataRequest,
    SyncGroupRequest,
};
use ottla::{Builder, Cluster};

use crate::support::requests::{
    FETCH_VERSION, batch, config_describing, creation, expanding_batch, fetching, joining, offset_fetching, patient,
    text,
};
use crate::support::{Connection, Program, eventually};

const MIB: usize = 1 << 20;

fn start(builder: Builder) -> (Cluster, Connection) {
    let kafka = builder.topic("orders", 3).set("offsets.topic.num.partitions", 3).start().unwrap();
    let mut client = connect(&kafka);
    assert_eq!(client.find_coordinator(0), 0);
    (kafka, client)
}

fn limited(property: &str, most: usize) -> (Cluster, Connection) {
    start(Cluster::builder().set(property, most))
}

fn connect(kafka: &Cluster) -> Connection {
    Connection::to(kafka.bootstrap_servers().split(',').next().unwrap())
}

fn first_heartbeat(group: &str, member: &str) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest::default()
        .with_group_id(text(group))
        .with_member_id(text(member))
        .with_rebalance_timeout_ms(60_000)
        .with_subscribed_topic_names(Some(vec![text("orders")]))
        .with_topic_partitions(Some(Vec::new()))
}

#[test]
fn a_request_for_the_most_partitions_that_it_can_name_is_refused() {
    let (_kafka, mut client) = start(Cluster::builder());
    let growth = CreatePartitionsTopic::default().with_name(text("orders")).with_count(i32::MAX).with_assignments(None);

    let grown = client.call(3, &CreatePartitionsRequest::default().with_topics(vec![growth]));

    assert_eq!(grown.results[0].error_code, PolicyViolation.code());
    assert_eq!(client.create_topic("huge", i32::MAX), PolicyViolation.code());
}

#[test]
fn a_full_cluster_refuses_new_partitions_and_still_makes_its_own_topics() {
    let (_kafka, mut client) = limited("ottla.max.partitions", 10);

    let created = client.call(7, &creation(["a", "b", "c"], 2)).topics;

    assert_eq!(Vec::from_iter(created.iter().map(|topic| topic.error_code)), [0, 0, PolicyViolation.code()]);
    assert!(created[2].error_message.as_ref().unwrap().contains("raise ottla.max.partitions"));
    assert_eq!(client.find_coordinator(1), 0);
    let asked = vec![MetadataRequestTopic::default().with_name(Some(text("automatic")))];
    let described = client.call(12, &MetadataRequest::default().with_topics(Some(asked)));
    assert_eq!(described.topics[0].error_code, PolicyViolation.code());
}

#[test]
fn the_longest_name_makes_a_topic_and_no_name_leaves_the_data_directory() {
    let home = tempfile::tempdir().unwrap();
    let longest = "x".repeat(249);
    let open = || start(Cluster::builder().data_dir(home.path().join("data")));
    let (kafka, mut client) = open();
    for name in ["../../escape", "..", "a/b", "a\0b", &"x".repeat(250)] {
        assert_eq!(client.create_topic(name, 1), InvalidTopicException.code());
    }
    assert_eq!(client.commit("../../escape", "orders", 0, ""), 0);
    assert_eq!((client.create_topic(&longest, 101), client.produce(&longest, 100..101, &batch(1, -1))), (0, 0));
    drop(kafka);
    let (_kafka, mut client) = open();
    assert_eq!(client.fetch(&fetching([&longest], 100..101, 0)), [batch(1, -1).len()]);

    let deleted = client.call(5, &DeleteTopicsRequest::default().with_topic_names(vec![text(&longest)]));

    assert_eq!(deleted.responses[0].error_code, 0);
    assert!(!home.path().join(format!("data/broker-1/{longest}-100")).exists());
    assert_eq!(home.path().read_dir().unwrap().count(), 1);
}

#[test]
fn groups_are_counted_through_a_restart_until_they_are_deleted() {
    let (kafka, mut client) = limited("ottla.max.groups", 2);
    assert_eq!((client.commit("a", "orders", 0, ""), client.join("b", Bytes::new())), (0, 0));
    drop(client);
    kafka.crash_broker(1).unwrap();
    kafka.start_broker(1).unwrap();
    let mut client = connect(&kafka);

    assert_eq!(client.commit("c", "orders", 0, ""), PolicyViolation.code());
    assert_eq!(client.join("c", Bytes::new()), PolicyViolation.code());
    assert!(client.call(1, &first_heartbeat("c", "ann")).error_message.unwrap().contains("ottla.max.groups"));
    assert_eq!(client.commit("a", "orders", 1, ""), 0);

    client.call(2, &DeleteGroupsRequest::default().with_groups_names(vec![text("a")]));
    assert_eq!(client.commit("c", "orders", 0, ""), 0);
}

#[test]
fn the_brokers_of_a_cluster_share_one_limit() {
    let (kafka, _) = start(Cluster::builder().brokers(3).set("ottla.max.groups", 2));
    let mut clients: Vec<_> = kafka.bootstrap_servers().split(',').map(Connection::to).collect();

    // Each of these groups has a different coordinator. The other two brokers respond with NOT_COORDINATOR.
    let mut is_taken = |group| clients.iter_mut().any(|client| client.commit(group, "orders", 0, "") == 0);

    assert_eq!(["a", "b", "c"].map(&mut is_taken), [true, true, false]);
}

#[test]
fn members_of_both_protocols_and_promised_ids_count_as_members() {
    let (_kafka, mut client) = limited("ottla.max.group.members", 3);
    assert_eq!(client.join("a", Bytes::new()), 0);
    assert_eq!(client.call(4, &joining("b", Bytes::new())).error_code, MemberIdRequired.code());
    assert_eq!(client.call(1, &first_heartbeat("c", "ann")).error_code, 0);

    assert_eq!(client.join("d", Bytes::new()), GroupMaxSizeReached.code());
    assert_eq!(client.call(1, &first_heartbeat("c", "bob")).error_code, GroupMaxSizeReached.code());

    assert_eq!(client.call(1, &first_heartbeat("c", "ann").with_member_epoch(-1)).error_code, 0);
    assert_eq!(client.call(1, &first_heartbeat("c", "bob")).error_code, 0);
}

#[test]
fn the_bytes_of_members_are_counted_until_the_members_leave() {
    let (_kafka, mut client) = limited("ottla.max.coordinator.bytes", 100_000);
    let metadata = |bytes| Bytes::from(vec![0; bytes]);
    let subscribing =
        first_heartbeat("modern", "ann").with_subscribed_topic_names(Some(vec![text(&"x".repeat(30_000))]));
    assert_eq!(client.join("oversized", metadata(30_000)), GroupMaxSizeReached.code());
    assert_eq!(client.call(1, &subscribing).error_code, 0);

    let codes = ["a", "b", "c", "d"].map(|group| client.join(group, metadata(20_000)));

    assert_eq!(codes, [0, 0, 0, GroupMaxSizeReached.code()]);
    let refused = client.call(1, &subscribing.clone().with_member_id(text("bob")));
    assert!(refused.error_message.unwrap().contains("ottla.max.coordinator.bytes"));
    assert_eq!(client.call(1, &subscribing.with_member_epoch(-1)).error_code, 0);
    assert_eq!(client.join("d", metadata(20_000)), 0);
}

#[test]
fn assignments_past_the_limit_are_refused() {
    let (_kafka, mut client) = limited("ottla.max.coordinator.bytes", 100_000);
    let joined = client.call(3, &joining("a", Bytes::new()));
    let sync = |bytes| {
        let own = SyncGroupRequestAssignment::default().with_member_id(joined.member_id.clone());
        SyncGroupRequest::default()
            .with_group_id(text("a"))
            .with_member_id(joined.member_id.clone())
            .with_generation_id(joined.generation_id)
            .with_assignments(vec![own.with_assignment(vec![0; bytes].into())])
    };

    assert_eq!([30_000, 20_000].map(|bytes| client.call(3, &sync(bytes)).error_code), [GroupMaxSizeReached.code(), 0]);
}

#[test]
fn the_bytes_of_group_ids_and_offset_metadata_are_counted_through_a_restart() {
    let (kafka, mut client) = limited("ottla.max.coordinator.bytes", 40_000);
    let long_id = "g".repeat(30_000);
    let metadata = "x".repeat(4000);
    assert_eq!([0, 1].map(|partition| client.commit(&long_id, "orders", partition, &metadata)), [0, 0]);
    drop(client);
    kafka.crash_broker(1).unwrap();
    kafka.start_broker(1).unwrap();
    let mut client = connect(&kafka);

    assert_eq!(
        [2, 0].map(|partition| client.commit(&long_id, "orders", partition, &metadata)),
        [PolicyViolation.code(), 0]
    );

    client.call(2, &DeleteGroupsRequest::default().with_groups_names(vec![text(&long_id)]));
    assert_eq!([0, 1, 2].map(|partition| client.commit("short", "orders", partition, &metadata)), [0; 3]);
}

#[test]
fn known_offsets_can_move_when_new_ones_are_refused() {
    let (_kafka, mut client) = limited("ottla.max.committed.offsets", 2);

    let codes = [0, 1, 2, 0].map(|partition| client.commit("a", "orders", partition, ""));

    assert_eq!(codes, [0, 0, PolicyViolation.code(), 0]);
}

#[test]
fn a_known_transactional_id_works_when_new_ones_are_refused() {
    let (_kafka, mut client) = limited("ottla.max.transactional.ids", 2);
    client.find_coordinator(1);
    let request = InitProducerIdRequest::default().with_transaction_timeout_ms(1000);

    let codes = ["a", "b", "c", "a"]
        .map(|id| client.call(4, &request.clone().with_transactional_id(Some(text(id)))).error_code);

    assert_eq!(codes, [0, 0, PolicyViolation.code(), 0]);
}

#[test]
fn a_known_producer_writes_when_new_ones_are_refused() {
    let (_kafka, mut client) = limited("ottla.max.partition.producers", 2);

    let codes = [1, 2, 3, 1, -1].map(|producer| client.produce("orders", 0..1, &batch(1, producer)));

    assert_eq!(codes, [0, 0, PolicyViolation.code(), 0, 0]);
}

#[test]
fn the_producers_of_all_partitions_share_a_limit() {
    let (_kafka, mut client) = limited("ottla.max.producers", 2);

    let codes = [(0, 1), (1, 2), (2, 3), (0, 1), (2, -1)]
        .map(|(index, producer)| client.produce("orders", index..index + 1, &batch(1, producer)));

    assert_eq!(codes, [0, 0, PolicyViolation.code(), 0, 0]);
}

#[test]
fn the_bytes_of_transactional_ids_are_limited() {
    let (_kafka, mut client) = limited("ottla.max.coordinator.bytes", 50_000);
    client.find_coordinator(1);
    let request = InitProducerIdRequest::default().with_transaction_timeout_ms(1000);

    let codes = ["a", "b", "c", "a"]
        .map(|id| client.call(4, &request.clone().with_transactional_id(Some(text(&id.repeat(20_000))))).error_code);

    assert_eq!(codes, [0, 0, PolicyViolation.code(), 0]);
}

#[test]
fn the_bytes_of_configs_are_limited_until_some_are_removed() {
    let (_kafka, mut client) = limited("ottla.max.metadata.bytes", 50_000);
    let create = |client: &mut Connection, name| {
        let replicas = CreatableTopicConfig::default()
            .with_name(text("leader.replication.throttled.replicas"))
            .with_value(Some(text(&Vec::from_iter((1000..4000).map(|index| format!("{index}:1"))).join(","))));
        let mut request = creation([name], 1);
        request.topics[0].configs.push(replicas);
        client.call(7, &request).topics[0].error_code
    };

    assert_eq!(["a", "b", "c"].map(|name| create(&mut client, name)), [0, 0, PolicyViolation.code()]);
    assert_eq!(client.create_topic("plain", 1), 0);

    client.call(5, &DeleteTopicsRequest::default().with_topic_names(vec![text("a")]));
    assert_eq!(create(&mut client, "c"), 0);
}

#[test]
fn a_fetch_that_no_session_has_room_for_is_served_without_one() {
    let (_kafka, mut client) = limited("ottla.max.fetch.session.partitions", 2);
    let mut fetch = |partitions, id, epoch| {
        let request = fetching(["orders"], partitions, 0).with_session_id(id).with_session_epoch(epoch);
        let response = client.call(FETCH_VERSION, &request);
        (response.error_code, response.session_id, response.responses.len())
    };
    let (_, id, _) = fetch(0..2, 0, 0);

    assert_eq!(fetch(2..3, 0, 0), (0, 0, 1));
    assert_eq!(fetch(0..2, id, 1), (0, id, 0));
    assert_eq!(fetch(2..3, id, 2).0, FetchSessionIdNotFound.code());
    assert_ne!(fetch(2..3, 0, 0).1, 0);
}

#[test]
fn a_batch_may_expand_up_to_its_limit() {
    let (_kafka, mut client) = limited("ottla.max.expanded.batch.bytes", 5 * MIB);

    let codes = [1, 4, 5, 2000].map(|mebibytes| client.produce("orders", 0..1, &expanding_batch(mebibytes)));

    assert_eq!(codes, [0, 0, MessageTooLarge.code(), MessageTooLarge.code()]);
}

#[test]
fn a_small_request_for_a_huge_answer_is_refused() {
    let (_kafka, mut client) = limited("ottla.max.working.bytes", MIB);
    let refused = PolicyViolation.code();
    let long = "x".repeat(4000);
    client.commit("offsets", "orders", 0, &long);
    client.join("classic", long.clone().into());
    client.call(1, &first_heartbeat("modern", &long));
    (1..=100).for_each(|producer| assert_eq!(client.produce("orders", 0..1, &batch(1, producer)), 0));

    for (times, expected) in [(2, 0), (200, refused)] {
        let classic = DescribeGroupsRequest::default().with_groups(vec![text("classic"); times]);
        let modern = ConsumerGroupDescribeRequest::default().with_group_ids(vec![text("modern"); times]);
        let topic = TopicRequest::default().with_name(text("orders")).with_partition_indexes(vec![0; times]);
        let producers = client.call(0, &DescribeProducersRequest::default().with_topics(vec![topic]));

        assert_eq!(producers.topics[0].partitions[times - 1].error_code, expected);
        assert_eq!(client.call(7, &offset_fetching("offsets", "orders", times)).error_code, expected);
        assert_eq!(client.call(5, &classic).groups[0].error_code, expected);
        assert_eq!(client.call(1, &modern).groups[0].error_code, expected);
        assert_eq!(client.call(4, &config_describing(times)).results[0].error_code, expected);
    }
}

#[test]
fn a_request_that_decodes_to_too_much_closes_its_connection_and_names_the_limit() {
    let ottla = Program::start();
    let many_items = offset_fetching("group", "orders", 400_000);
    let long_name_for_each = offset_fetching("group", &"x".repeat(30_000), 5000);

    for (count, request) in (1..).zip([many_items, long_name_for_each]) {
        let mut sender = ottla.connect();
        sender.send_request(7, &request);

        assert!(sender.is_closed());
        eventually(|| {
            (ottla.log().matches("ottla.max.working.bytes").count() == count).then_some(()).ok_or(ottla.log())
        });
    }
}

#[test]
fn a_client_that_leaves_a_response_unread_past_the_limit_is_dropped() {
    let (kafka, mut stalled_reader) =
        start(Cluster::builder().set("ottla.max.unread.response.bytes", MIB).set("max.connections", 1));
    stalled_reader.commit("offsets", "orders", 0, &"x".repeat(4000));

    // The response is larger than the socket's buffers.
    stalled_reader.send_request(7, &offset_fetching("offsets", "orders", 6000));

    assert!(connect(&kafka).is_served());
}

#[test]
fn a_stalled_request_gives_its_memory_to_one_that_needs_it() {
    let (kafka, mut client) =
        start(Cluster::builder().set("socket.request.max.bytes", MIB).set("queued.max.request.bytes", MIB));
    let mut stalled = connect(&kafka);
    stalled.send(&[&(MIB as u32).to_be_bytes()[..], &[0; 70_000]].concat());

    eventually(|| {
        assert_eq!(client.produce("orders", 0..1, &batch(MIB / 2, -1)), 0);
        stalled.is_refusing().then_some(()).ok_or("the stalled connection is open".into())
    });
}

#[test]
fn a_client_that_hangs_up_while_it_waits_frees_its_place() {
    let (kafka, mut client) = limited("max.connections", 1);
    client.send_request(FETCH_VERSION, &patient(fetching(["orders"], 0..1, 0)));

    drop(client);

    assert!(connect(&kafka).is_served());
}

#[test]
fn each_broker_has_its_own_count_of_connections() {
    let kafka = Cluster::builder().brokers(3).set("max.connections", 1).start().unwrap();

    let mut clients: Vec<_> = kafka.bootstrap_servers().split(',').map(Connection::to).collect();

    assert!(clients.iter_mut().all(Connection::is_served));
}

#[test]
fn one_request_creates_only_so_many_topics_by_naming_them() {
    let builder = Cluster::builder().set("ottla.max.request.partitions", 4).set("num.partitions", 2);
    let (_kafka, mut client) = start(builder.set("transaction.state.log.num.partitions", 1));
    let named = ["a", "b", "c", "orders"].map(|name| MetadataRequestTopic::default().with_name(Some(text(name))));
    let request = MetadataRequest::default().with_topics(Some(named.into()));
    let mut partitions = || Vec::from_iter(client.call(9, &request).topics.iter().map(|topic| topic.partitions.len()));

    // The request that creates a topic does not describe it.
    assert_eq!(partitions(), [0, 0, 0, 3]);
    assert_eq!(partitions(), [2, 2, 0, 3]);
    assert_eq!(partitions(), [2, 2, 2, 3]);
}

/// Sends Fetch version 2, which `kafka-protocol` lacks, for all of `orders`. Returns the size of each partition's messages.
fn fetch_messages(client: &mut Connection, offsets: [i64; 3]) -> [usize; 3] {
    // The header, then a consumer's replica id, no wait, no minimum, and one topic of three partitions.
    let mut request =
        b"\0\x01\0\x02\0\0\0\0\0\0\xff\xff\xff\xff\0\0\0\0\0\0\0\0\0\0\0\x01\0\x06orders\0\0\0\x03".to_vec();
    for (index, offset) in (0..).zip(offsets) {
        request.put_i32(index);
        request.put_i64(offset);
        request.put_i32(i32::MAX);
    }
    client.send_frame(&request);
    let mut response = client.receive_frame().split_off(24);
    [0, 1, 2].map(|index| {
        assert_eq!((response.get_i32(), response.get_i16()), (index, 0));
        let _high_watermark = response.get_i64();
        let size = response.get_u32() as usize;
        response.advance(size);
        size
    })
}

#[test]
fn a_fetch_of_an_old_message_format_converts_only_so_much_but_at_least_one_batch() {
    let (_kafka, mut client) = start(Cluster::builder().kafka_version("3.9").set("message.max.bytes", 10 * MIB));
    let [small, large] = [5, 9].map(|mebibytes| batch(mebibytes * MIB, -1));
    for (partitions, batch) in [(0..1, &large), (0..3, &small)] {
        assert_eq!(client.produce("orders", partitions, batch), 0);
    }

    assert_eq!(fetch_messages(&mut client, [0, 0, 0]), [large.len(), 0, 0]);
    assert_eq!(fetch_messages(&mut client, [1, 0, 0]), [small.len(), small.len(), 0]);
    assert_eq!(fetch_messages(&mut client, [2, 1, 0]), [0, 0, small.len()]);
}
