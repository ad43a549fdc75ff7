//! Each kind of finding, as librdkafka provokes it.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ConsumerGroupHeartbeatRequest;
use ottla::FindingKind::{self, *};
use ottla::{Fault, Finding};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{FutureRecord, Producer};
use socket2::{Domain, Socket, Type};

use crate::support::requests::text;
use crate::support::{Connection, EmbeddedCluster, Group, Protocol, TIMEOUT, block_on, eventually};

const ORDERS: &str = "orders";
const SHOP: (&str, &str) = ("client.id", "shop");

#[test]
fn idle_consumers_and_uneven_assignment() {
    let cluster = EmbeddedCluster::start(|builder| {
        // librdkafka gives a heartbeat one interval, and stalls if it drops a response that holds an assignment.
        let builder = builder.set("group.consumer.heartbeat.interval.ms", 1000);
        builder.set("group.consumer.max.session.timeout.ms", 120_000).topic(ORDERS, 1).topic("events", 3)
    });
    let orders = cluster.topic(ORDERS);
    let events = cluster.topic("events");
    let mut crowded = Group::new(&orders, "crowded", Protocol::Eager);
    let mut uneven = Group::new(&events, "uneven", Protocol::Consumer);

    ["a", "b"].into_iter().for_each(|name| [&mut crowded, &mut uneven].into_iter().for_each(|group| group.join(name)));
    crowded.wait_for_partition_counts([1, 0]);
    uneven.wait_for_partition_counts([2, 1]);

    assert_says(&found(&cluster, IdleConsumers), "\"crowded-of-orders\" has 2 consumers for the 1 partition of");
    assert_says(&found(&cluster, UnevenAssignment), "2 or 4 partitions, or 1 or 3 consumers");
    drop((crowded, uneven));
    assert_eq!(kinds(&cluster), [IdleConsumers, UnevenAssignment]);
}

#[test]
fn hot_partition() {
    let cluster = EmbeddedCluster::start(|builder| builder.topic(ORDERS, 4));
    let record = || FutureRecord::to(ORDERS).key("the only customer").payload("a");

    cluster.topic(ORDERS).partition(0).send(&[], (0..500).map(|_| record()));

    assert_says(&found(&cluster, HotPartition), "of \"orders\" has taken 500 of the topic's 500 records");
}

#[test]
fn skipped_records() {
    let cluster = EmbeddedCluster::start(|builder| builder.topic(ORDERS, 1));
    cluster.topic(ORDERS).partition(0).produce(["a", "b", "c"]);

    let consumer = subscribe(&cluster, ORDERS, &[]);

    let finding = found_while_polling(&cluster, SkippedRecords, &consumer);
    assert_says(&finding, "the 3 earlier records there. Set auto.offset.reset=earliest");
    assert_eq!((finding.group.as_deref(), finding.topic.as_deref()), (Some("billing"), Some(ORDERS)));
}

#[test]
fn unfed_topic_until_it_is_written() {
    let cluster = EmbeddedCluster::start(|builder| builder.topic(ORDERS, 1));
    cluster.topic(ORDERS).partition(0).produce(["a"]);
    // Auto-create the misspelled topic with a Metadata request. Java's consumer would do that on subscribing, but
    // librdkafka's does not.
    cluster.servers.producer(&[]).client().fetch_metadata(Some("ordres"), TIMEOUT).unwrap();

    let consumer = subscribe(&cluster, "ordres", &[]);

    assert_says(&found_while_polling(&cluster, UnfedTopic, &consumer), "Did you mean \"orders\"");
    cluster.topic("ordres").partition(0).produce(["a"]);
    assert!(!kinds(&cluster).contains(&UnfedTopic));
}

#[test]
fn duplicate_records_only_without_idempotence() {
    let applied = Fault::error("NOT_ENOUGH_REPLICAS_AFTER_APPEND").applied();
    for (fault, codec) in [(Fault::lose_reply(), "none"), (applied, "lz4")] {
        let cluster = EmbeddedCluster::start(|builder| builder.topic(ORDERS, 1));
        let orders = cluster.topic(ORDERS);
        let value = "a".repeat(100);
        let produce = |idempotence| {
            cluster.add_fault(fault.clone().api("Produce")).unwrap();
            let settings = [SHOP, ("enable.idempotence", idempotence), ("compression.type", codec)];
            orders.partition(0).produce_with(&settings, [&value]);
        };

        produce("true");
        assert_eq!(kinds(&cluster), []);
        produce("false");

        assert_says(&found(&cluster, DuplicateRecords), "orders-0 holds the same 1 record at offset 1 and at offset 2");
    }
}

#[test]
fn lost_records_though_the_old_leader_never_returns() {
    let cluster =
        EmbeddedCluster::start(|builder| builder.brokers(2).set("default.replication.factor", 2).topic(ORDERS, 1));
    let orders = cluster.topic(ORDERS);
    cluster.lead(2, ORDERS, 0).unwrap();
    orders.partition(0).produce(["kept"]);
    cluster.lead(1, ORDERS, 0).unwrap();
    assert_eq!(kinds(&cluster), []);
    cluster.stall_broker(2).unwrap();

    orders.partition(0).produce_with(&[SHOP, ("acks", "1")], ["lost", "too"]);
    cluster.crash_broker(1).unwrap();

    assert_says(&found(&cluster, LostRecords), "orders-0 lost 2 acknowledged records from offset 1 on");
    assert_says(&found(&cluster, LostRecords), "\"shop\" with acks=1");
}

#[test]
fn rebalance_storm() {
    let cluster = EmbeddedCluster::start(|builder| builder.topic(ORDERS, 2));
    let orders = cluster.topic(ORDERS);
    let mut group = Group::new(&orders, "billing", Protocol::Eager);
    group.join("steady");

    for _ in 0..5 {
        group.wait_for_partition_counts([2]);
        assert_eq!(kinds(&cluster), []);
        group.join("flapping");
        group.wait_for_partition_counts([1, 1]);
        group.close("flapping");
    }

    assert_says(&found(&cluster, RebalanceStorm), "the client \"flapping\" went and came back 4 times");
}

#[test]
fn open_transaction() {
    let never = ("transaction.abort.timed.out.transaction.cleanup.interval.ms", i32::MAX);
    let cluster = EmbeddedCluster::start(|builder| builder.topic(ORDERS, 1).set(never.0, never.1));
    let settings = [("transaction.timeout.ms", "3000"), ("message.timeout.ms", "0")];
    let producer = cluster.servers.transactional("checkout", &settings);
    producer.begin_transaction().unwrap();

    cluster.topic(ORDERS).partition(0).produce_through(&producer, "a");
    let consumer = subscribe(&cluster, ORDERS, &[("isolation.level", "read_committed")]);

    let finding = found_while_polling(&cluster, OpenTransaction, &consumer);
    assert_says(&finding, "of \"checkout\" has kept the read_committed client \"shop\" at offset 0 of orders-0");
}

#[test]
fn rejected_requests_until_a_reset() {
    let cluster = EmbeddedCluster::start(|builder| builder.set("message.max.bytes", 100).topic(ORDERS, 1));
    let producer = cluster.servers.producer(&[SHOP]);
    let value = "a".repeat(200);

    for _ in 0..5 {
        assert_eq!(kinds(&cluster), []);
        let delivery = producer.send_result(FutureRecord::<str, _>::to(ORDERS).payload(&value)).unwrap();
        block_on(delivery).unwrap().unwrap_err();
    }

    assert_says(&found(&cluster, RejectedRequests), "\"shop\" got MESSAGE_TOO_LARGE for its Produce requests");
    cluster.reset().unwrap();
    assert_eq!(kinds(&cluster), []);
}

#[test]
fn unreachable_address_but_not_for_a_tool() {
    // Bound and not listening, so that it refuses connections and nobody else can take it.
    let closed = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    closed.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let advertised = closed.local_addr().unwrap().as_socket().unwrap().to_string();
    let cluster = EmbeddedCluster::start(|builder| builder.advertise(&advertised).topic(ORDERS, 1));
    for _ in 0..6 {
        // The call fails if the client learns the advertised address first, and drops its bootstrap connection.
        let fetch = || cluster.servers.producer(&[]).client().fetch_metadata(None, Duration::from_secs(1));
        eventually(|| fetch().map_err(|error| error.to_string()));
    }
    assert_eq!(kinds(&cluster), []);

    // This fault changes nothing that matters. It counts the producer's Metadata requests.
    cluster.add_fault(Fault::delay(Duration::from_millis(1)).api("Metadata").client_id(SHOP.1).always()).unwrap();

    // A race in librdkafka can leave a producer dialling the advertised address without ever asking for metadata again,
    // which no broker can see. Only such a producer is replaced. One that keeps asking must raise the finding.
    let finding = eventually(|| {
        let producer = cluster.servers.producer(&[SHOP]);
        let _undelivered = producer.send_result(FutureRecord::<str, _>::to(ORDERS).payload("a")).unwrap();
        found_while_metadata_is_requested(&cluster, UnreachableAddress)
    });

    assert_says(&finding, &format!("\"shop\" at 127.0.0.1 was sent to \"{advertised}\""));
}

#[test]
fn unsupported_version_of_the_group_protocol() {
    let cluster = EmbeddedCluster::start(|builder| builder.kafka_version("3.9").topic(ORDERS, 1));
    let heartbeat = ConsumerGroupHeartbeatRequest::default().with_group_id(text("billing"));

    let answer = Connection::to(&cluster.bootstrap_servers()).call(0, &heartbeat);

    assert_eq!(answer.error_code, ResponseError::UnsupportedVersion.code());
    let finding = found(&cluster, UnsupportedVersion);
    assert_says(&finding, "uses the consumer protocol (KIP-848), which Kafka 3.9 does not serve");
    assert_says(&finding, "--kafka-version 4.1 or --kafka-version 4.4");
}

#[test]
fn unsupported_version_of_an_api_only_if_another_release_has_it() {
    let cluster = EmbeddedCluster::start(|builder| builder.kafka_version("4.4"));
    let send_offset_commit = |version| {
        let mut connection = Connection::to(&cluster.bootstrap_servers());
        connection.send_frame(&[&[0, 8, 0, version, 0, 0, 0, 1, 0, 4], &b"shop"[..]].concat());
        assert!(connection.is_closed());
    };

    send_offset_commit(99);
    assert_eq!(kinds(&cluster), []);
    send_offset_commit(1);

    let finding = found(&cluster, UnsupportedVersion);
    assert_says(&finding, "\"shop\" sent OffsetCommit v1, which Kafka 4.4 does not serve");
    assert_says(&finding, "start Ottla with --kafka-version 3.9. If not");
}

fn subscribe(cluster: &EmbeddedCluster, topic: &str, settings: &[(&str, &str)]) -> BaseConsumer {
    let consumer: BaseConsumer =
        cluster.servers.config(settings).set("group.id", "billing").set(SHOP.0, SHOP.1).create().unwrap();
    consumer.subscribe(&[topic]).unwrap();
    consumer
}

fn kinds(cluster: &EmbeddedCluster) -> Vec<FindingKind> {
    let mut kinds: Vec<_> = cluster.insights().iter().map(|finding| finding.kind).collect();
    kinds.sort();
    kinds
}

#[track_caller]
fn found(cluster: &EmbeddedCluster, kind: FindingKind) -> Finding {
    eventually(|| find(cluster, kind))
}

#[track_caller]
fn found_while_polling(cluster: &EmbeddedCluster, kind: FindingKind, consumer: &BaseConsumer) -> Finding {
    eventually(|| {
        assert!(!matches!(consumer.poll(Duration::from_millis(50)), Some(Ok(_))), "the consumer got a record");
        find(cluster, kind)
    })
}

/// Waits for a finding, while the cluster's first fault counts Metadata requests. Returns an error once those have stopped.
#[track_caller]
fn found_while_metadata_is_requested(cluster: &EmbeddedCluster, kind: FindingKind) -> Result<Finding, String> {
    /// Longer than the gap after which the rule counts from zero, so that the requests of two producers do not add up.
    const SILENCE: Duration = Duration::from_secs(5);
    let mut requests = 0;
    let mut last_request = Instant::now();
    eventually(|| {
        let count = cluster.faults()[0].fired;
        if count > requests {
            requests = count;
            last_request = Instant::now();
        }
        match find(cluster, kind) {
            Ok(finding) => Ok(Ok(finding)),
            Err(state) if last_request.elapsed() < SILENCE => Err(format!("{requests} Metadata requests, and {state}")),
            Err(_) => Ok(Err("each producer stopped asking for metadata".to_owned())),
        }
    })
}

fn find(cluster: &EmbeddedCluster, kind: FindingKind) -> Result<Finding, String> {
    let findings = cluster.insights();
    findings.iter().find(|finding| finding.kind == kind).cloned().ok_or_else(|| format!("there are {findings:?}"))
}

#[track_caller]
fn assert_says(finding: &Finding, part: &str) {
    assert!(finding.to_string().contains(part), "{finding}");
}
