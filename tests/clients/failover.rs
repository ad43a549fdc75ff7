//! Replication and failover as librdkafka sees them, on three brokers that stall, crash and restart.

use std::collections::BTreeSet;
use std::net::TcpStream;
use std::ops::Deref;
use std::time::Duration;

use kafka_protocol::messages::DescribeLogDirsRequest;
use ottla::{Builder, Cluster};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::FutureRecord;

use crate::support::{
    Connection, EmbeddedCluster, NO_REBOOTSTRAP, Servers, TIMEOUT, Topic, block_on, eventually, next_record,
    poll_records, value_of, wait_for_delivery,
};

const ORDERS: &str = "orders";
const IDEMPOTENT: &[(&str, &str)] = &[("enable.idempotence", "true")];
const QUICK: &[(&str, &str)] = &[
    ("retry.backoff.ms", "10"),
    ("retry.backoff.max.ms", "50"),
    ("fetch.error.backoff.ms", "10"),
    ("fetch.wait.max.ms", "10"),
];

#[test]
fn a_record_acknowledged_by_the_leader_alone_is_lost_with_it() {
    let cluster = ThreeBrokers::start(|builder| builder);
    let orders = cluster.orders();
    orders.partition(0).produce(["kept"]);
    cluster.stall_followers();

    orders.partition(0).produce_with(&[("acks", "1")], ["lost"]);
    cluster.crash_broker(1).unwrap();
    cluster.resume_followers();

    assert_eq!(orders.partition(0).consume(), ["kept"]);
    orders.partition(0).produce(["later"]);
    cluster.start_broker(1).unwrap();
    cluster.lead(1, ORDERS, 0).unwrap();
    assert_eq!(orders.partition(0).consume(), ["kept", "later"]);
}

#[test]
fn a_record_sent_with_acks_all_is_retried_at_the_next_leader() {
    let cluster = ThreeBrokers::start(|builder| builder);
    let orders = cluster.orders();
    cluster.stall_followers();
    let producer = cluster.servers.producer(&[("acks", "all")]);

    let delivery = producer.send_result(orders.partition(0).record().payload("a")).unwrap();
    eventually(|| (cluster.bytes_on(1) > 0).then_some(()).ok_or("the leader has nothing".to_owned()));
    assert_eq!(orders.partition(0).end_offset(), 0);
    cluster.crash_broker(1).unwrap();
    cluster.resume_followers();

    wait_for_delivery(delivery);
    assert_eq!(orders.partition(0).consume(), ["a"]);
}

#[test]
fn below_the_minimum_isr_acks_all_is_refused_and_acks_1_stays_invisible() {
    let cluster =
        ThreeBrokers::start(|builder| builder.set("min.insync.replicas", 2).set("replica.lag.time.max.ms", 500));
    let orders = cluster.orders();
    cluster.stall_followers();

    orders.partition(0).produce_with(&[("acks", "1")], ["a"]);
    cluster.wait_for_isr(&[1]);
    let producer = cluster.servers.producer(&[("acks", "all"), ("retries", "0")]);
    let refusal = block_on(producer.send_result(orders.partition(0).record().payload("b")).unwrap()).unwrap();

    assert_eq!(refusal.unwrap_err().0, KafkaError::MessageProduction(RDKafkaErrorCode::NotEnoughReplicas));
    assert_eq!(orders.partition(0).end_offset(), 0);
    cluster.resume_followers();
    cluster.wait_for_isr(&[1, 2, 3]);
    assert_eq!(orders.partition(0).consume(), ["a"]);
}

#[test]
fn a_consumer_goes_back_when_an_unclean_election_truncates_what_it_has_read() {
    let cluster = ThreeBrokers::start(|builder| builder.set("unclean.leader.election.enable", true));
    let orders = cluster.orders();
    orders.partition(0).produce(["a"]);
    [2, 3].into_iter().for_each(|id| cluster.stop_broker(id).unwrap());
    orders.partition(0).produce(["lost"]);
    let consumer = cluster.consumer(&[]);
    consumer.assign(&orders.partition(0).at(0)).unwrap();
    assert_eq!([(); 2].map(|()| value_of(&next_record(&consumer))), ["a", "lost"]);

    cluster.crash_broker(1).unwrap();
    cluster.start_broker(2).unwrap();
    orders.partition(0).produce(["b", "c"]);

    assert_eq!([(); 2].map(|()| value_of(&next_record(&consumer))), ["b", "c"]);
}

#[test]
fn a_consumer_reads_from_the_follower_in_its_rack() {
    let selector = "org.apache.kafka.common.replica.RackAwareReplicaSelector";
    let cluster =
        ThreeBrokers::start(|builder| builder.set("broker.rack", "a,b,c").set("replica.selector.class", selector));
    let orders = cluster.orders();
    orders.partition(0).produce(["a"]);
    let consumer = cluster.consumer(&[("client.rack", "c")]);

    consumer.assign(&orders.partition(0).at(0)).unwrap();

    let record = consumer.poll(TIMEOUT).unwrap().unwrap();
    // SAFETY: the message is alive, and the call only reads it.
    let source = unsafe { rdkafka::bindings::rd_kafka_message_broker_id(record.ptr()) };
    assert_eq!((value_of(&record).as_str(), source), ("a", 3));
}

#[test]
fn a_crashed_broker_refuses_connections_and_returns_on_its_port() {
    let cluster = ThreeBrokers::start(|builder| builder);

    cluster.crash_broker(2).unwrap();
    assert_eq!(TcpStream::connect(cluster.address_of(2)).unwrap_err().kind(), std::io::ErrorKind::ConnectionRefused);

    cluster.start_broker(2).unwrap();
    assert!(Connection::to(&cluster.address_of(2)).is_served());
}

#[test]
fn a_broker_that_missed_a_deletion_does_not_bring_the_old_records_back() {
    let cluster = ThreeBrokers::start(|builder| builder);
    let orders = cluster.orders();
    orders.partition(0).produce(["old"]);
    cluster.stop_broker(3).unwrap();

    let admin = cluster.servers.config(&[]).create::<AdminClient<DefaultClientContext>>().unwrap();
    let options = AdminOptions::new();
    block_on(admin.delete_topics(&[ORDERS], &options)).unwrap().remove(0).unwrap();
    block_on(admin.create_topics([&NewTopic::new(ORDERS, 1, TopicReplication::Fixed(3))], &options))
        .unwrap()
        .remove(0)
        .unwrap();
    orders.partition(0).produce(["new"]);
    cluster.start_broker(3).unwrap();
    cluster.lead(3, ORDERS, 0).unwrap();

    assert_eq!(orders.partition(0).consume(), ["new"]);
}

#[test]
fn a_data_directory_keeps_its_brokers_and_may_gain_more_but_not_lose_any() {
    let dir = tempfile::tempdir().unwrap();
    let builder = || Cluster::builder().data_dir(dir.path());
    ThreeBrokers::start(|builder| builder.data_dir(dir.path())).orders().partition(0).produce(["a"]);

    assert_eq!(builder().start().unwrap().brokers().len(), 3);
    assert!(builder().brokers(2).start().unwrap_err().to_string().contains("--brokers 3"));

    let grown = builder().brokers(4).start().unwrap();
    let servers = Servers::at(grown.bootstrap_servers());
    assert_eq!(grown.brokers().len(), 4);
    assert_eq!(Topic { servers: &servers, name: ORDERS.to_owned() }.partition(0).consume(), ["a"]);
}

#[test]
fn an_idempotent_producer_and_a_group_come_through_100_rolling_crashes() {
    const CRASHES: usize = 100;
    const PER_CRASH: usize = 30;
    const RECORDS: usize = (CRASHES + 1) * PER_CRASH;
    let cluster = ThreeBrokers::start(|builder| builder.set("min.insync.replicas", 2).topic("numbers", 3));
    let producer = cluster.servers.producer(&[IDEMPOTENT, QUICK].concat());
    let members = [(); 2].map(|()| cluster.consumer(&[QUICK, &[NO_REBOOTSTRAP]].concat()));
    members.iter().for_each(|member| member.subscribe(&["numbers"]).unwrap());
    let send = |number: usize| {
        let value = number.to_string();
        let record = FutureRecord::<str, str>::to("numbers").partition(number as i32 % 3).payload(&value);
        producer.send_result(record).unwrap()
    };
    let mut seen = BTreeSet::new();
    // The crashes begin once both members read their last assignment, because librdkafka does not survive a coordinator
    // that moves just as it asks for the committed offsets.
    eventually(|| {
        members.iter().for_each(|member| drain(member, &mut seen));
        let counts = members.each_ref().map(|member| member.assignment().unwrap().count());
        matches!(counts, [1, 2] | [2, 1]).then_some(()).ok_or(format!("the members have {counts:?} partitions"))
    });
    (0..PER_CRASH).map(send).for_each(wait_for_delivery);
    wait_until_read(&members, &mut seen, PER_CRASH);

    for (round, victim) in (1..=CRASHES).zip([1, 2, 3].into_iter().cycle()) {
        let mut in_flight = (round * PER_CRASH..(round + 1) * PER_CRASH).map(send).collect::<Vec<_>>().into_iter();
        wait_for_delivery(in_flight.next().unwrap());
        members.iter().for_each(commit);
        cluster.crash_broker(victim).unwrap();
        members.iter().for_each(|member| drain(member, &mut seen));
        cluster.start_broker(victim).unwrap();
        cluster.lead(victim, "numbers", victim - 1).unwrap();
        in_flight.for_each(wait_for_delivery);
    }

    wait_until_read(&members, &mut seen, RECORDS);
    eventually(|| {
        members.iter().for_each(|member| drain(member, &mut seen));
        members.iter().for_each(commit);
        cluster.wait_until_caught_up("readers", Duration::from_millis(100)).map_err(|error| error.to_string())
    });
    for index in 0..3 {
        let expected: Vec<_> = (index..RECORDS).step_by(3).map(|number| number.to_string()).collect();
        assert_eq!(cluster.topic("numbers").partition(index as i32).consume(), expected);
    }
}

/// Polls the members until they have seen exactly the numbers below `count`.
fn wait_until_read(members: &[BaseConsumer], seen: &mut BTreeSet<usize>, count: usize) {
    eventually(|| {
        members.iter().for_each(|member| drain(member, seen));
        seen.iter().copied().eq(0..count).then_some(()).ok_or(format!("the group has read {}", seen.len()))
    });
}

/// Adds the records that the member has already fetched to `seen`.
fn drain(member: &BaseConsumer, seen: &mut BTreeSet<usize>) {
    seen.extend(
        poll_records(member, Duration::ZERO).map(|record| value_of(&record.unwrap()).parse::<usize>().unwrap()),
    );
}

/// Commits the member's position. A commit that is lost in a crash does no harm, because the next one covers it.
fn commit(member: &BaseConsumer) {
    drop(member.commit_consumer_state(CommitMode::Async));
}

/// Three brokers with the topic `orders`, whose only partition is led by broker 1.
struct ThreeBrokers(EmbeddedCluster);

impl ThreeBrokers {
    fn start(configure: impl FnOnce(Builder) -> Builder) -> Self {
        let cluster = EmbeddedCluster::start(|builder| {
            configure(builder.brokers(3).set("default.replication.factor", 3).topic(ORDERS, 1))
        });
        cluster.lead(1, ORDERS, 0).unwrap();
        Self(cluster)
    }

    fn orders(&self) -> Topic<'_> {
        self.topic(ORDERS)
    }

    fn consumer(&self, settings: &[(&str, &str)]) -> BaseConsumer {
        let mut config = self.servers.config(settings);
        config
            .set("group.id", "readers")
            .set("auto.offset.reset", "earliest")
            .set("heartbeat.interval.ms", "100")
            .create()
            .unwrap()
    }

    fn stall_followers(&self) {
        [2, 3].into_iter().for_each(|id| self.stall_broker(id).unwrap());
    }

    fn resume_followers(&self) {
        [2, 3].into_iter().for_each(|id| self.resume_broker(id).unwrap());
    }

    fn address_of(&self, id: usize) -> String {
        self.bootstrap_servers().split(',').nth(id - 1).unwrap().to_owned()
    }

    fn bytes_on(&self, id: usize) -> i64 {
        let answer = Connection::to(&self.address_of(id)).call(4, &DescribeLogDirsRequest::default().with_topics(None));
        answer.results[0].topics.iter().find(|topic| topic.name.as_str() == ORDERS).unwrap().partitions[0]
            .partition_size
    }

    fn wait_for_isr(&self, wanted: &[i32]) {
        let client = self.consumer(&[]);
        eventually(|| {
            let metadata = client.fetch_metadata(Some(ORDERS), TIMEOUT).unwrap();
            let isr = BTreeSet::from_iter(metadata.topics()[0].partitions()[0].isr());
            isr.iter().copied().eq(wanted).then_some(()).ok_or(format!("the ISR is {isr:?}"))
        });
    }
}

impl Deref for ThreeBrokers {
    type Target = EmbeddedCluster;

    fn deref(&self) -> &EmbeddedCluster {
        &self.0
    }
}
