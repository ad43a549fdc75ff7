//! Transactions through librdkafka: exactly once whatever dies, and fenced as on Kafka.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use ottla::Cluster;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::producer::{FutureProducer, Producer};
use rdkafka::{Message, Offset, TopicPartitionList};

use crate::support::{EmbeddedCluster, Servers, TIMEOUT, TestCluster, Topic, for_each_seed, poll_records, value_of};

const PARTITIONS: i32 = 3;
const INPUTS_PER_PARTITION: i64 = 60;
const INPUTS_PER_TRANSACTION: usize = 8;
const MAX_CRASHES: usize = 10;
/// How often the application may be started. Far more than the kills and the broker crashes can use up.
const MAX_INSTANCES: usize = 60;
/// How long one step of the application may take. It is shorter than the timeout of librdkafka's calls, so that a call
/// which gets no response fails the test, and is not taken for an error that a restart may mend.
const STEP_TIMEOUT: Duration = TIMEOUT.saturating_sub(Duration::from_secs(10));

#[test]
fn each_input_has_one_output_though_the_application_and_the_brokers_die() {
    let seed = u64::from(fastrand::u32(..));
    for_each_seed(seed..seed + 1, check_exactly_once);
}

fn check_exactly_once(seed: u64) {
    let cluster = EmbeddedCluster::start(|builder| {
        let builder = builder.brokers(3).set("default.replication.factor", 3).set("min.insync.replicas", 2);
        builder.topic("input", PARTITIONS).topic("output", PARTITIONS)
    });
    let [input, output] = ["input", "output"].map(|name| cluster.topic(name));
    let inputs = |index| (0..INPUTS_PER_PARTITION).map(move |number| format!("record {number} of {index}"));
    (0..PARTITIONS)
        .for_each(|index| input.partition(index).produce_with(&[("enable.idempotence", "true")], inputs(index)));

    thread::scope(|scope| {
        let mut random = Rng::with_seed(seed);
        let crash_random = random.fork();
        let (crash, crash_requests) = mpsc::channel();
        scope.spawn(|| crash_brokers(&cluster, crash_requests, crash_random));
        let finished = (0..MAX_INSTANCES).any(|_| run_instance(cluster.bootstrap_servers(), &crash, random.fork()));
        assert!(finished, "the application makes no progress");
    });

    for index in 0..PARTITIONS {
        let wanted: Vec<_> = inputs(index).map(|value| value.to_uppercase()).collect();
        assert_eq!(output.partition(index).consume_committed(), wanted);
    }
}

#[test]
fn a_second_producer_with_the_same_id_fences_the_first() {
    let cluster = TestCluster::start();
    let orders = cluster.topic("orders", 1);
    let zombie = begin_with(&orders, "lost", &[]);

    let successor = begin_with(&orders, "kept", &[]);
    successor.commit_transaction(TIMEOUT).unwrap();

    assert_eq!(code_of(zombie.commit_transaction(TIMEOUT)), RDKafkaErrorCode::Fenced);
    assert_eq!(orders.partition(0).consume_committed(), ["kept"]);
}

#[test]
fn a_transaction_that_stays_open_is_aborted() {
    let cluster = EmbeddedCluster::start(|builder| {
        builder.set("transaction.abort.timed.out.transaction.cleanup.interval.ms", 50)
    });
    let orders = cluster.servers.topic("orders", 1);
    let slow = begin_with(&orders, "late", &[("transaction.timeout.ms", "5000")]);
    orders.partition(0).produce(["plain"]);

    assert_eq!(orders.partition(0).consume_committed(), ["plain"]);
    assert_eq!(code_of(slow.commit_transaction(TIMEOUT)), RDKafkaErrorCode::Fenced);
}

#[test]
fn a_commit_whose_marker_could_not_be_written_is_completed_after_a_restart() {
    let data = tempfile::tempdir().unwrap();
    let start = || {
        EmbeddedCluster::start(|builder| {
            builder.brokers(2).set("transaction.state.log.min.isr", 1).topic("orders", 2).data_dir(data.path())
        })
    };
    let cluster = start();
    let orders = cluster.topic("orders");
    let producer = begin_with(&orders, "a", &[]);
    orders.partition(1).produce_through(&producer, "b");

    // Each broker has the only replica of one partition.
    cluster.crash_broker(2).unwrap();
    producer.commit_transaction(TIMEOUT).unwrap();
    cluster.crash_broker(1).unwrap();
    drop((producer, cluster));

    let cluster = start();
    let orders = cluster.topic("orders");
    assert_eq!([0, 1].map(|index| orders.partition(index).consume_committed()), [["a"], ["b"]]);
}

/// Runs one instance of the application until it ends, and returns whether it processed all input. The instance is killed
/// after a random number of steps, and some of its steps set off a broker crash.
fn run_instance(bootstrap: String, crash: &mpsc::Sender<()>, mut random: Rng) -> bool {
    let (progress, steps) = mpsc::channel();
    let kill_switch = KillSwitch { steps_left: random.usize(1..30), progress };
    let instance = thread::spawn(move || copy_in_upper_case(bootstrap, kill_switch));
    loop {
        match steps.recv_timeout(STEP_TIMEOUT) {
            // Ask for a broker crash at about one step in eight. The send fails once the last crash is done, which is
            // harmless.
            Ok(()) if random.usize(..8) == 0 => crash.send(()).unwrap_or_default(),
            Ok(()) => {}
            Err(RecvTimeoutError::Timeout) => panic!("the application hangs"),
            Err(RecvTimeoutError::Disconnected) => {
                return instance.join().unwrap().inspect_err(|error| println!("{error}")).is_ok();
            }
        }
    }
}

/// A consume-transform-produce application. It ends at the first error, without aborting its transaction.
fn copy_in_upper_case(bootstrap: String, mut kill_switch: KillSwitch) -> KafkaResult<()> {
    let servers = Servers::at(bootstrap).with("enable.sparse.connections", "false").with("retry.backoff.ms", "20");
    let [input, output] = ["input", "output"].map(|name| Topic { servers: &servers, name: name.into() });
    let producer: FutureProducer = output.servers.config(&[("transactional.id", "shouter")]).create()?;
    producer.init_transactions(TIMEOUT)?;
    let settings = [
        ("group.id", "shouters"),
        // A static member takes its predecessor's place at once.
        ("group.instance.id", "only"),
        ("enable.auto.commit", "false"),
        ("auto.offset.reset", "earliest"),
    ];
    let consumer: BaseConsumer = input.servers.config(&settings).create()?;
    consumer.subscribe(&[&input.name])?;

    let mut positions = BTreeMap::new();
    while !has_committed_all(&consumer, &input)? {
        let batch = poll(&consumer, &mut positions)?;
        if batch.is_empty() {
            continue;
        }
        producer.begin_transaction()?;
        for (index, value) in batch {
            let partition = output.partition(index);
            let value = value.to_uppercase();
            producer.send_result(partition.record().payload(&value)).map_err(|(error, _)| error)?;
        }
        kill_switch.count_step()?;
        producer.flush(TIMEOUT)?;
        kill_switch.count_step()?;
        let offsets = positions.iter().map(|(index, next)| ((input.name.clone(), *index), Offset::Offset(*next)));
        let offsets = TopicPartitionList::from_topic_map(&offsets.collect())?;
        producer.send_offsets_to_transaction(&offsets, &consumer.group_metadata().unwrap(), TIMEOUT)?;
        kill_switch.count_step()?;
        producer.commit_transaction(TIMEOUT)?;
        kill_switch.count_step()?;
    }
    Ok(())
}

/// Polls the input of one transaction. Skips the records that this instance has seen, which a rebalance delivers again.
fn poll(consumer: &BaseConsumer, positions: &mut BTreeMap<i32, i64>) -> KafkaResult<Vec<(i32, String)>> {
    let fresh = poll_records(consumer, Duration::from_millis(50)).filter(|polled| {
        let Ok(record) = polled else { return true };
        let next = positions.entry(record.partition()).or_default();
        let is_fresh = record.offset() >= *next;
        *next = (record.offset() + 1).max(*next);
        is_fresh
    });
    fresh
        .take(INPUTS_PER_TRANSACTION)
        .map(|polled| polled.map(|record| (record.partition(), value_of(&record))))
        .collect()
}

fn has_committed_all(consumer: &BaseConsumer, input: &Topic) -> KafkaResult<bool> {
    let mut all = TopicPartitionList::new();
    all.add_partition_range(&input.name, 0, PARTITIONS - 1);
    let committed = consumer.committed_offsets(all, TIMEOUT)?;
    Ok(committed.elements().iter().all(|partition| partition.offset() == Offset::Offset(INPUTS_PER_PARTITION)))
}

/// Ends an instance of the application after a given number of steps.
struct KillSwitch {
    steps_left: usize,
    progress: mpsc::Sender<()>,
}

impl KillSwitch {
    /// Reports a step to the test. Returns an error when no steps are left, or when the test has ended.
    fn count_step(&mut self) -> KafkaResult<()> {
        self.steps_left = self.steps_left.checked_sub(1).ok_or(KafkaError::Canceled)?;
        self.progress.send(()).or(Err(KafkaError::Canceled))
    }
}

/// Crashes a random broker for each request, and starts it again up to half a second later.
fn crash_brokers(cluster: &Cluster, requests: mpsc::Receiver<()>, mut random: Rng) {
    for () in requests.iter().take(MAX_CRASHES) {
        let id = random.i32(1..=3);
        cluster.crash_broker(id).unwrap();
        thread::sleep(Duration::from_millis(random.u64(..500)));
        cluster.start_broker(id).unwrap();
    }
}

/// A producer with an open transaction that holds one acknowledged record, in the topic's first partition.
fn begin_with(topic: &Topic, value: &str, settings: &[(&str, &str)]) -> FutureProducer {
    let producer = topic.servers.transactional(&topic.name, settings);
    producer.begin_transaction().unwrap();
    topic.partition(0).produce_through(&producer, value);
    producer
}

fn code_of(outcome: KafkaResult<()>) -> RDKafkaErrorCode {
    outcome.unwrap_err().rdkafka_error_code().unwrap()
}
