//! `--chaos` lets a correct application through, and catches one that is not.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::producer::{FutureProducer, FutureRecord, Producer};
use rdkafka::{ClientContext, Message, Offset, TopicPartitionList};

use crate::support::{
    EmbeddedCluster, NO_REBOOTSTRAP, Servers, TIMEOUT, for_each_seed, is_refused_offset_fetch, next_record,
    poll_records, value_of,
};

const SEEDS: std::ops::Range<u64> = 0..20;
/// How long input is written. Long enough for about a dozen steps of chaos.
const INPUT_TIME: Duration = Duration::from_secs(8);
/// The pause between two input records, which keeps twenty clusters at once from taking the whole machine.
const INPUT_INTERVAL: Duration = Duration::from_millis(100);
/// How often the application may be started. It ends when a transaction must be aborted, as after a rebalance. A fatal
/// error fails the test.
const MAX_INSTANCES: usize = 10;
/// A producer that asks the brokers nothing for this long, in the middle of a call, is stuck inside librdkafka.
const MAX_SILENCE: Duration = Duration::from_secs(10);
/// Client settings that shorten librdkafka's pauses.
const SHORT_BACKOFFS: [(&str, &str); 4] = [
    ("enable.sparse.connections", "false"),
    ("retry.backoff.ms", "20"),
    ("retry.backoff.max.ms", "100"),
    ("linger.ms", "0"),
];

#[test]
fn an_exactly_once_application_is_exact_under_every_seed() {
    under_chaos(|kafka| {
        let producer = kafka.servers.producer(&[&SHORT_BACKOFFS[..], &[("enable.idempotence", "true")]].concat());
        let end = Instant::now() + INPUT_TIME;
        let inputs = OnceLock::new();
        thread::scope(|scope| {
            scope.spawn(|| inputs.set(write_input(kafka, &producer, |_| Instant::now() < end)));
            assert!((0..MAX_INSTANCES).any(|_| run_instance(kafka, &inputs)), "the application makes no progress");
        });
        let count = *inputs.wait();
        assert_eq!(
            read(kafka, "output", count + 1),
            Vec::from_iter((0..count).map(|number| number.to_string()).chain(["end".into()]))
        );
    });
}

#[test]
fn a_producer_without_idempotence_is_caught_making_duplicates_under_every_seed() {
    under_chaos(|kafka| {
        let producer = kafka.servers.producer(&SHORT_BACKOFFS);
        let end = Instant::now() + TIMEOUT;
        let has_more_than = |sent| kafka.wait_for_topic("input", sent as u64 + 1, Duration::ZERO).is_ok();

        let count = write_input(kafka, &producer, |sent| !has_more_than(sent) && Instant::now() < end);

        let values = read(kafka, "input", count + 1);
        assert!(BTreeSet::from_iter(&values).len() < values.len(), "no duplicate in {values:?}");
    });
}

fn under_chaos(test: impl Fn(&EmbeddedCluster) + Sync) {
    for_each_seed(SEEDS, |seed| {
        test(&EmbeddedCluster::start(|builder| {
            builder
                .brokers(3)
                .set("default.replication.factor", 3)
                .set("offsets.topic.num.partitions", 2)
                .set("transaction.state.log.num.partitions", 2)
                .topic("input", 1)
                .topic("output", 1)
                .chaos(seed)
        }))
    });
}

/// Writes numbers to `input` while `should_continue` accepts the count so far, and then writes `end`. Returns the count.
fn write_input(kafka: &EmbeddedCluster, producer: &FutureProducer, should_continue: impl Fn(usize) -> bool) -> usize {
    let input = kafka.topic("input");
    let send = |value: &str| input.partition(0).produce_through(producer, value);
    let mut count = 0;
    while should_continue(count) {
        send(&count.to_string());
        thread::sleep(INPUT_INTERVAL);
        count += 1;
    }
    send("end");
    count
}

/// What the application reports to the test.
#[derive(Debug, PartialEq)]
enum Progress {
    Starting,
    Polling,
    SendingOffsets,
    Committing,
    Committed,
    Failed(KafkaError),
}

/// Runs one instance of the application until it has copied `end` or has failed, and returns whether it has copied `end`.
///
/// An instance that stops committing fails the test, with one exception. After the group's coordinator has been stopped
/// cleanly, librdkafka can hang in `send_offsets_to_transaction` without sending a request, as it does on Kafka. That
/// counts as a failure of the instance, once librdkafka's statistics show that it is not waiting for any broker.
fn run_instance(kafka: &EmbeddedCluster, inputs: &OnceLock<usize>) -> bool {
    let servers = Servers::at(kafka.bootstrap_servers());
    let (sender, reports) = mpsc::channel();
    let monitor = RequestMonitor::default();
    let context = monitor.clone();
    thread::spawn(move || run_application(&servers, context, &sender));

    let is_done =
        || inputs.get().is_some_and(|count| kafka.wait_for_topic("output", *count as u64 + 1, Duration::ZERO).is_ok());
    let mut progress = Progress::Starting;
    let mut last_report = Instant::now();
    let mut last_commit = Instant::now();
    while !is_done() {
        assert!(last_commit.elapsed() < TIMEOUT, "the application commits nothing, and was last {progress:?}");
        match reports.recv_timeout(INPUT_INTERVAL) {
            Ok(Progress::Failed(error)) => {
                println!("the application ends while {progress:?}: {error}");
                assert!(is_recoverable(&error), "a fatal error while {progress:?}: {error}");
                break;
            }
            Ok(report) => {
                progress = report;
                last_report = Instant::now();
                if progress == Progress::Committed {
                    last_commit = last_report;
                }
            }
            Err(RecvTimeoutError::Timeout) => {
                let is_stuck = progress == Progress::SendingOffsets && last_report.elapsed() > MAX_SILENCE;
                if is_stuck && monitor.idle_time() > MAX_SILENCE {
                    println!("librdkafka hangs without a request to any broker");
                    break;
                }
            }
            Err(RecvTimeoutError::Disconnected) => panic!("the application has panicked"),
        }
    }
    is_done()
}

/// Whether an abort, a retry or a new subscription would cure the error. A send fails with `State` once its transaction must be aborted.
fn is_recoverable(error: &KafkaError) -> bool {
    match error {
        KafkaError::Transaction(error) => !error.is_fatal() && (error.txn_requires_abort() || error.is_retriable()),
        other => *other == KafkaError::MessageProduction(RDKafkaErrorCode::State) || is_refused_offset_fetch(other),
    }
}

/// The application: copies `input` to `output` in transactions. It ends at the first error, or when the test stops listening.
fn run_application(servers: &Servers, monitor: RequestMonitor, progress: &mpsc::Sender<Progress>) {
    let mut config = servers.config(&SHORT_BACKOFFS);
    config.set("transactional.id", "copier").set("statistics.interval.ms", "1000");
    let producer: FutureProducer<_> = config.create_with_context(monitor).unwrap();
    let report = |step| progress.send(step).is_ok();
    let mut subscribed = None;
    let outcome = producer
        .init_transactions(TIMEOUT)
        .and_then(|()| copy(&producer, subscribed.insert(consumer(servers)), report));
    // The error is reported before the clients are dropped, so the test does not wait for them to close.
    if let Err(error) = outcome {
        report(Progress::Failed(error));
    }
}

fn copy(
    producer: &FutureProducer<RequestMonitor>,
    consumer: &BaseConsumer,
    report: impl Fn(Progress) -> bool,
) -> KafkaResult<()> {
    consumer.subscribe(&["input"])?;
    let mut next = 0;
    while report(Progress::Polling) {
        if let Some((code, _)) = consumer.client().fatal_error() {
            return Err(KafkaError::MessageConsumption(code));
        }
        let polled = poll_records(consumer, INPUT_INTERVAL / 4).take(20).collect::<KafkaResult<Vec<_>>>()?;
        // Records that a rebalance delivers again are skipped.
        let records =
            BTreeMap::from_iter(polled.iter().map(|record| (record.offset(), value_of(record)))).split_off(&next);
        let Some((last, _)) = records.last_key_value() else { continue };
        next = last + 1;
        producer.begin_transaction()?;
        for value in records.values() {
            producer.send_result(FutureRecord::<str, str>::to("output").payload(value)).map_err(|(error, _)| error)?;
        }
        let offsets = TopicPartitionList::from_topic_map(&[(("input".to_owned(), 0), Offset::Offset(next))].into())?;
        let group = consumer.group_metadata().unwrap();
        report(Progress::SendingOffsets);
        producer.send_offsets_to_transaction(&offsets, &group, TIMEOUT)?;
        report(Progress::Committing);
        producer.commit_transaction(TIMEOUT)?;
        report(Progress::Committed);
    }
    Ok(())
}

/// Reads from a producer's statistics whether `send_offsets_to_transaction` is waiting for a broker, or retrying.
#[derive(Clone, Default)]
struct RequestMonitor(Arc<Mutex<RequestActivity>>);

#[derive(Default)]
struct RequestActivity {
    /// How many AddOffsetsToTxn and TxnOffsetCommit requests have been sent to each broker.
    sent: BTreeMap<String, i64>,
    /// When the statistics last showed a new one of those requests.
    last_sent: Option<Instant>,
    /// When the statistics last showed no request of any kind in flight.
    last_idle: Option<Instant>,
}

impl RequestMonitor {
    /// Returns the time from the last AddOffsetsToTxn or TxnOffsetCommit request to the last moment when no request was in flight.
    fn idle_time(&self) -> Duration {
        let activity = self.0.lock();
        activity.last_idle.zip(activity.last_sent).map_or(Duration::ZERO, |(idle, sent)| idle.duration_since(sent))
    }
}

impl ClientContext for RequestMonitor {
    fn stats_raw(&self, statistics: &[u8]) {
        let statistics: serde_json::Value = serde_json::from_slice(statistics).unwrap();
        let brokers = statistics["brokers"].as_object().unwrap();
        let now = Instant::now();
        let mut activity = self.0.lock();
        activity.last_sent.get_or_insert(now);
        for (name, broker) in brokers {
            let count = |api: &str| broker["req"][api].as_i64().unwrap_or_default();
            let sent = count("AddOffsetsToTxn") + count("TxnOffsetCommit");
            if activity.sent.insert(name.clone(), sent).unwrap_or_default() < sent {
                activity.last_sent = Some(now);
            }
        }
        if brokers.values().all(|broker| broker["waitresp_cnt"] == 0) {
            activity.last_idle = Some(now);
        }
    }
}

fn read(kafka: &EmbeddedCluster, topic: &str, count: usize) -> Vec<String> {
    let consumer = consumer(&kafka.servers);
    consumer.assign(&kafka.topic(topic).partition(0).at(0)).unwrap();
    (0..count).map(|_| value_of(&next_record(&consumer))).collect()
}

fn consumer(servers: &Servers) -> BaseConsumer {
    let settings = [
        ("group.id", "copiers"),
        ("group.instance.id", "only"),
        ("enable.auto.commit", "false"),
        ("auto.offset.reset", "earliest"),
        NO_REBOOTSTRAP,
    ];
    servers.config(&settings).set("heartbeat.interval.ms", "200").set("fetch.error.backoff.ms", "20").create().unwrap()
}
