//! Waiting, expiring, cleaning, snapshots and resets, with librdkafka on the other side.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, FindCoordinatorRequest, GroupId};
use ottla::{Cluster, Fault};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::producer::{FutureProducer, Producer};

use crate::support::{
    Connection, Controlled, Group, PATIENCE, Protocol, block_on, confirm, eventually, next, value_of,
};

const NOW: Duration = Duration::ZERO;

#[test]
fn waiting_for_records_counts_neither_markers_nor_aborted_ones() {
    let kafka = Controlled::start(|builder| builder.topic("orders", 2));
    let (orders, producer) = (kafka.topic("orders"), transactional(&kafka, "writer"));
    for commit in [true, false] {
        producer.begin_transaction().unwrap();
        confirm(producer.send_result(orders.partition(0).record().payload("a")).unwrap());
        if commit { producer.commit_transaction(PATIENCE) } else { producer.abort_transaction(PATIENCE) }.unwrap();
    }
    kafka.wait_for_topic("orders", 1, PATIENCE).unwrap();
    assert!(kafka.wait_for_topic("orders", 2, NOW).unwrap_err().to_string().ends_with("has 1 of 2 records"));

    thread::scope(|scope| {
        scope.spawn(|| orders.partition(1).produce(["b"]));
        kafka.wait_for_topic("orders", 2, PATIENCE).unwrap();
    });
}

#[test]
fn a_group_is_awaited_and_its_dead_member_expired_under_each_protocol() {
    for protocol in [Protocol::Eager, Protocol::Consumer] {
        let kafka = Controlled::start(|builder| {
            builder.set("group.consumer.max.session.timeout.ms", 120_000).topic("orders", 2)
        });
        let orders = kafka.topic("orders");
        let (mut group, id) = (Group::new(&orders, "billing", protocol), "billing-of-orders");
        ["ann", "bob"].into_iter().for_each(|name| group.join(name));
        group.settles_with([1, 1]);
        kafka.wait_for_members(id, 2, PATIENCE).unwrap();
        assert_eq!(kafka.expire_group(id).unwrap(), 0);

        group.kill("bob");
        assert!(kafka.wait_for_members(id, 1, NOW).unwrap_err().to_string().contains("is Stable with 2 of 1 members"));
        // A child that another test is starting holds a copy of the socket for a moment.
        let expire = || Some(kafka.expire_group(id).unwrap()).filter(|expired| *expired > 0);
        assert_eq!(eventually(|| expire().ok_or("bob is still connected".to_owned())), 1);

        group.settles_with([2]);
        kafka.wait_for_members(id, 1, PATIENCE).unwrap();
    }
}

#[test]
fn a_group_has_caught_up_once_it_has_committed_its_last_record_though_a_marker_follows() {
    let kafka = Controlled::start(|builder| builder.topic("orders", 2));
    let (orders, producer) = (kafka.topic("orders"), transactional(&kafka, "writer"));
    producer.begin_transaction().unwrap();
    confirm(producer.send_result(orders.partition(0).record().payload("a")).unwrap());
    producer.commit_transaction(PATIENCE).unwrap();
    let consumer = subscriber(&kafka, "orders");
    let record = next(&consumer);

    let behind = kafka.wait_until_caught_up("readers", NOW).unwrap_err().to_string();
    assert!(behind.ends_with("has committed nothing for orders-0, which ends at 2"), "{behind}");
    consumer.commit_message(&record, CommitMode::Async).unwrap();

    kafka.wait_until_caught_up("readers", PATIENCE).unwrap();
}

#[test]
fn what_is_on_a_broker_that_is_down_is_not_taken_to_be_missing() {
    let kafka = Controlled::start(|builder| {
        let builder = builder.set("offsets.topic.num.partitions", 1).set("offsets.topic.replication.factor", 1);
        builder.brokers(2).topic("orders", 2)
    });
    let (orders, id) = (kafka.topic("orders"), "billing-of-orders");
    let mut group = Group::new(&orders, "billing", Protocol::Eager);
    group.join("ann");
    group.settles_with([2]);
    group.kill("ann");
    let coordinator = [1, 2].into_iter().find(|broker| kafka.lead(*broker, "__consumer_offsets", 0).is_ok());

    kafka.crash_broker(coordinator.unwrap()).unwrap();

    let waits = [kafka.wait_for_members(id, 0, NOW), kafka.wait_until_caught_up(id, NOW)];
    for outcome in waits.into_iter().chain([kafka.expire_group(id).map(drop)]) {
        assert!(outcome.unwrap_err().to_string().ends_with(r#"the coordinator of "billing-of-orders" is down"#));
    }
    assert!(kafka.wait_for_topic("orders", 1, NOW).unwrap_err().to_string().ends_with("has no leader"));
}

#[test]
fn an_expired_transaction_is_aborted_and_its_producer_fenced() {
    let kafka = Controlled::start(|builder| builder.topic("orders", 1));
    let (orders, producer) = (kafka.topic("orders"), transactional(&kafka, "writer"));
    assert!(!kafka.expire_transaction("writer").unwrap());
    producer.begin_transaction().unwrap();
    confirm(producer.send_result(orders.partition(0).record().payload("late")).unwrap());
    orders.partition(0).produce(["plain"]);

    assert!(kafka.expire_transaction("writer").unwrap());

    kafka.wait_for_topic("orders", 1, NOW).unwrap();
    assert!(producer.commit_transaction(PATIENCE).is_err());
    assert_eq!(orders.partition(0).consume_committed(), ["plain"]);
    assert!(kafka.expire_transaction("nobody").is_err());
}

#[test]
fn cleaning_compacts_even_the_newest_records() {
    let kafka = Controlled::start(|builder| builder.set("log.cleanup.policy", "compact").topic("prices", 1));
    let prices = kafka.topic("prices");
    let partition = prices.partition(0);
    let record = |(key, value)| partition.record().key(key).payload(value);
    partition.send(&[], [("tea", "1"), ("jam", "2"), ("tea", "3")].map(record));
    kafka.clean("prices").unwrap();
    partition.send(&[], [("jam", "4")].map(record));

    kafka.clean("prices").unwrap();

    let consumer = subscriber(&kafka, "prices");
    assert_eq!([(); 2].map(|()| value_of(&next(&consumer))), ["3", "4"]);
}

#[test]
fn a_snapshot_taken_under_transactional_load_restores_whole_transactions() {
    let kafka = Controlled::start(|builder| builder.brokers(3).set("default.replication.factor", 3).topic("pairs", 2));
    let (saved, done) = (tempfile::tempdir().unwrap(), AtomicBool::new(false));
    let snapshots = [1, 2, 3, 4].map(|number| (number * 10, saved.path().join(number.to_string())));
    thread::scope(|scope| {
        scope.spawn(|| write_pairs(&kafka, &done));
        let taken = snapshots.iter().try_for_each(|(pairs, path)| {
            kafka.wait_for_topic("pairs", 2 * pairs, PATIENCE).and_then(|()| kafka.snapshot(path))
        });
        done.store(true, SeqCst);
        taken.unwrap();
    });

    for (at_least, path) in snapshots {
        let restored = Controlled::start(|builder| builder.restore(path));
        // A new producer with the id ends whatever the snapshot caught open.
        drop(transactional(&restored, "writer"));
        let [left, right] = [0, 1].map(|index| restored.topic("pairs").partition(index).consume_committed());
        assert_eq!(left, Vec::from_iter((0..left.len().max(at_least as usize)).map(|number| number.to_string())));
        assert_eq!(left, right);
    }
}

#[test]
fn a_snapshot_overwrites_nothing_and_a_restore_takes_only_a_whole_one_into_an_empty_directory() {
    let (saved, data) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let kafka = Cluster::builder().data_dir(data.path()).start().unwrap();
    kafka.snapshot(saved.path()).unwrap();
    assert!(kafka.snapshot(saved.path()).unwrap_err().to_string().contains("never overwrites"));
    assert!(kafka.snapshot(data.path().join("copy")).unwrap_err().to_string().contains("inside the data directory"));
    drop(kafka);

    let restore = Cluster::builder().restore(saved.path());
    assert!(restore.clone().data_dir(data.path()).start().unwrap_err().to_string().contains("holds data"));
    let marker = saved.path().join("ottla.snapshot");
    std::fs::write(&marker, "\u{feff}1\r\n").unwrap();
    drop(restore.clone().start().expect("a marker that was saved on Windows is whole"));
    std::fs::remove_file(marker).unwrap();
    assert!(restore.start().unwrap_err().to_string().contains("is not a whole snapshot"));
}

#[test]
fn after_a_reset_connected_clients_carry_on_with_empty_topics() {
    carries_on_after_a_reset(&[("heartbeat.interval.ms", "100")]);
}

#[test]
fn after_a_reset_a_kip_848_consumer_joins_again() {
    carries_on_after_a_reset(&[("group.protocol", "consumer")]);
}

#[test]
fn after_a_reset_a_stranger_is_told_that_a_kip_848_group_is_missing() {
    let kafka = Controlled::start(|builder| builder);
    kafka.reset().unwrap();
    let mut connection = Connection::to(&kafka.bootstrap_servers());
    connection.call(3, &FindCoordinatorRequest::default().with_key("gone".into()));

    let heartbeat = ConsumerGroupHeartbeatRequest::default().with_group_id(GroupId("gone".into()));
    let answer = connection.call(1, &heartbeat.with_member_id("stranger".into()).with_member_epoch(3));

    assert_eq!(answer.error_code, ResponseError::GroupIdNotFound.code());
}

#[test]
fn a_request_that_is_delayed_across_a_reset_is_dropped() {
    let kafka = Controlled::start(|builder| builder.topic("orders", 1));
    kafka.add_fault(Fault::delay(Duration::from_secs(5)).api("Produce")).unwrap();
    let (orders, producer) =
        (kafka.topic("orders"), kafka.servers.producer(&[("retries", "0"), ("enable.idempotence", "false")]));
    let delivery = producer.send_result(orders.partition(0).record().payload("late")).unwrap();
    kafka.wait_for_the_fault();

    kafka.reset().unwrap();

    assert!(block_on(delivery).unwrap().is_err());
    assert!(kafka.wait_for_topic("orders", 1, NOW).is_err());
}

#[test]
fn a_restore_drops_the_members_and_a_reset_needs_the_snapshot() {
    let (saved, original) = (tempfile::tempdir().unwrap(), Controlled::start(|builder| builder.topic("orders", 1)));
    original.topic("orders").partition(0).produce(["a"]);
    let consumer = subscriber(&original, "orders");
    consumer.commit_message(&next(&consumer), CommitMode::Sync).unwrap();
    original.snapshot(saved.path()).unwrap();

    let kafka = Controlled::start(|builder| builder.restore(saved.path()));
    kafka.wait_for_members("readers", 0, NOW).unwrap();
    kafka.reset().unwrap();
    kafka.wait_for_members("readers", 0, NOW).unwrap();

    drop(saved);
    assert!(kafka.reset().unwrap_err().to_string().starts_with("nothing was reset"));
    assert_eq!(kafka.topic("orders").partition(0).consume(), ["a"]);
}

#[test]
fn a_group_has_not_caught_up_while_a_transaction_is_open() {
    let kafka = Controlled::start(|builder| builder.topic("orders", 1));
    let (orders, producer, consumer) =
        (kafka.topic("orders"), transactional(&kafka, "writer"), subscriber(&kafka, "orders"));
    orders.partition(0).produce(["a"]);
    consumer.commit_message(&next(&consumer), CommitMode::Sync).unwrap();
    producer.begin_transaction().unwrap();
    confirm(producer.send_result(orders.partition(0).record().payload("b")).unwrap());

    assert!(kafka.wait_until_caught_up("readers", NOW).unwrap_err().to_string().contains("an open transaction"));
    producer.abort_transaction(PATIENCE).unwrap();
    kafka.wait_until_caught_up("readers", PATIENCE).unwrap();
}

fn carries_on_after_a_reset(protocol: &[(&str, &str)]) {
    let kafka = Controlled::start(|builder| builder.brokers(2).set("default.replication.factor", 2).topic("orders", 1));
    [2, 1, 2, 1].into_iter().for_each(|leader| kafka.lead(leader, "orders", 0).unwrap());
    let (orders, producer) = (kafka.topic("orders"), kafka.servers.producer(&[]));
    let send = |value| confirm(producer.send_result(orders.partition(0).record().payload(value)).unwrap());
    ["old", "older"].into_iter().for_each(send);
    kafka.servers.topic("scratch", 1);
    let consumer = subscriber_with(&kafka, "orders", protocol);
    [(); 2].iter().for_each(|()| consumer.commit_message(&next(&consumer), CommitMode::Sync).unwrap());
    kafka.add_fault(Fault::disconnect().api("Produce")).unwrap();
    kafka.crash_broker(2).unwrap();

    kafka.reset().unwrap();

    assert_eq!((kafka.faults(), kafka.brokers()[1].state), (Vec::new(), ottla::BrokerState::Running));
    let topics = producer.client().fetch_metadata(None, PATIENCE).unwrap();
    assert!(!topics.topics().iter().any(|topic| topic.name().starts_with("scratch")));
    send("new");
    assert_eq!(value_of(&next(&consumer)), "new");
}

#[test]
fn a_reset_goes_back_to_the_snapshot_with_its_offsets() {
    let saved = tempfile::tempdir().unwrap();
    let original =
        Controlled::start(|builder| builder.brokers(3).set("default.replication.factor", 3).topic("orders", 1));
    let commit = |kafka: &Controlled, offset| {
        let consumer: BaseConsumer = kafka.servers.config(&[("group.id", "readers")]).create().unwrap();
        consumer.commit(&kafka.topic("orders").partition(0).at(offset), CommitMode::Sync).unwrap();
    };
    original.topic("orders").partition(0).produce(["a", "b"]);
    commit(&original, 1);
    original.snapshot(saved.path()).unwrap();
    let kafka = Controlled::start(|builder| builder.restore(saved.path()));
    kafka.topic("orders").partition(0).produce(["c"]);
    commit(&kafka, 3);

    kafka.reset().unwrap();

    assert_eq!(kafka.topic("orders").partition(0).consume(), ["a", "b"]);
    assert_eq!(value_of(&next(&subscriber(&kafka, "orders"))), "b");
}

fn write_pairs(kafka: &Controlled, done: &AtomicBool) {
    let (pairs, producer) = (kafka.topic("pairs"), transactional(kafka, "writer"));
    for number in (0..).take_while(|_| !done.load(SeqCst)).map(|number: u32| number.to_string()) {
        producer.begin_transaction().unwrap();
        [0, 1]
            .map(|index| producer.send_result(pairs.partition(index).record().payload(&number)).unwrap())
            .into_iter()
            .for_each(confirm);
        producer.commit_transaction(PATIENCE).unwrap();
    }
}

fn transactional(kafka: &Controlled, id: &str) -> FutureProducer {
    let producer: FutureProducer =
        kafka.servers.config(&[("transactional.id", id), ("linger.ms", "0")]).create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    producer
}

fn subscriber(kafka: &Controlled, topic: &str) -> BaseConsumer {
    subscriber_with(kafka, topic, &[("heartbeat.interval.ms", "100")])
}

fn subscriber_with(kafka: &Controlled, topic: &str, protocol: &[(&str, &str)]) -> BaseConsumer {
    let settings = [("group.id", "readers"), ("enable.auto.commit", "false"), ("auto.offset.reset", "earliest")];
    let consumer: BaseConsumer = kafka.servers.config(&[&settings, protocol].concat()).create().unwrap();
    consumer.subscribe(&[topic]).unwrap();
    consumer
}
