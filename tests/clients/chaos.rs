//! `--chaos` lets a correct application through, and catches one that is not.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{OnceLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaResult;
use rdkafka::producer::{FutureProducer, FutureRecord, Producer};
use rdkafka::{Message, Offset, TopicPartitionList};

use crate::support::{Controlled, PATIENCE, STEADY, Servers, next, value_of};

const SEEDS: std::ops::Range<u64> = 0..20;
/// Long enough for about a dozen steps.
const EXPOSURE: Duration = Duration::from_secs(8);
/// Keeps twenty clusters at once from taking the whole machine.
const PACE: Duration = Duration::from_millis(100);
/// After a coordinator's orderly stop, librdkafka may wait for it for ever, as it does on Kafka. A life that is silent for
/// this long is given up.
const WATCHDOG: Duration = Duration::from_secs(15);
const QUICK: [(&str, &str); 4] = [
    ("enable.sparse.connections", "false"),
    ("retry.backoff.ms", "20"),
    ("retry.backoff.max.ms", "100"),
    ("linger.ms", "0"),
];

#[test]
fn an_exactly_once_application_is_exact_under_every_seed() {
    under_each_seed(|kafka| {
        let producer = kafka.servers.producer(&[&QUICK[..], &[("enable.idempotence", "true")]].concat());
        let end = Instant::now() + EXPOSURE;
        let inputs = OnceLock::new();
        thread::scope(|scope| {
            scope.spawn(|| inputs.set(feed(kafka, &producer, |_| Instant::now() < end)));
            assert!((0..10).any(|_| live(kafka, &inputs)), "the application makes no progress");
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
    under_each_seed(|kafka| {
        let (producer, end) = (kafka.servers.producer(&QUICK), Instant::now() + PATIENCE);
        let has_more_than = |sent| kafka.wait_for_topic("input", sent as u64 + 1, Duration::ZERO).is_ok();

        let count = feed(kafka, &producer, |sent| !has_more_than(sent) && Instant::now() < end);

        let values = read(kafka, "input", count + 1);
        assert!(BTreeSet::from_iter(&values).len() < values.len(), "no duplicate in {values:?}");
    });
}

fn under_each_seed(test: impl Fn(&Controlled) + Sync) {
    thread::scope(|scope| {
        for seed in SEEDS {
            let test = &test;
            let run = move || {
                test(&Controlled::start(|builder| {
                    let small =
                        builder.set("offsets.topic.num.partitions", 2).set("transaction.state.log.num.partitions", 2);
                    small
                        .brokers(3)
                        .set("default.replication.factor", 3)
                        .topic("input", 1)
                        .topic("output", 1)
                        .chaos(seed)
                }))
            };
            thread::Builder::new().name(format!("seed {seed}")).spawn_scoped(scope, run).unwrap();
        }
    });
}

/// Writes numbers to `input` for as long as `goes_on` says of how many it has written, and then `end`.
fn feed(kafka: &Controlled, producer: &FutureProducer, goes_on: impl Fn(usize) -> bool) -> usize {
    let input = kafka.topic("input");
    let send = |value: &str| input.partition(0).produce_through(producer, value);
    let mut count = 0;
    while goes_on(count) {
        send(&count.to_string());
        thread::sleep(PACE);
        count += 1;
    }
    send("end");
    count
}

/// Runs the application until it fails, stands still or has copied `end`, and says whether it has.
fn live(kafka: &Controlled, inputs: &OnceLock<usize>) -> bool {
    let (bootstrap, (pulse, pulses)) = (kafka.bootstrap_servers(), mpsc::channel());
    thread::spawn(move || copy(&Servers::at(bootstrap), &pulse).inspect_err(|end| println!("{end}")));
    let is_done =
        || inputs.get().is_some_and(|count| kafka.wait_for_topic("output", *count as u64 + 1, Duration::ZERO).is_ok());
    let end = Instant::now() + PATIENCE;
    while !is_done() && Instant::now() < end && pulses.recv_timeout(WATCHDOG).is_ok() {}
    is_done()
}

/// Copies `input` to `output`, for as long as somebody takes its pulse. Any error ends it.
fn copy(servers: &Servers, pulse: &mpsc::Sender<()>) -> KafkaResult<()> {
    let producer: FutureProducer = servers.config(&QUICK).set("transactional.id", "copier").create()?;
    producer.init_transactions(PATIENCE)?;
    let (consumer, mut next) = (consumer(servers), 0);
    consumer.subscribe(&["input"])?;
    while pulse.send(()).is_ok() {
        // Lost connections mend themselves, and a rebalance may deliver again what this life has had.
        let polled = std::iter::from_fn(|| consumer.poll(PACE / 4)).flatten().take(20);
        let records = BTreeMap::from_iter(polled.map(|record| (record.offset(), value_of(&record)))).split_off(&next);
        if let Some((last, _)) = records.last_key_value() {
            next = last + 1;
            producer.begin_transaction()?;
            for value in records.values() {
                producer
                    .send_result(FutureRecord::<str, str>::to("output").payload(value))
                    .map_err(|(error, _)| error)?;
            }
            let offsets =
                TopicPartitionList::from_topic_map(&[(("input".to_owned(), 0), Offset::Offset(next))].into())?;
            producer.send_offsets_to_transaction(&offsets, &consumer.group_metadata().unwrap(), PATIENCE)?;
            producer.commit_transaction(PATIENCE)?;
        }
    }
    Ok(())
}

fn read(kafka: &Controlled, topic: &str, count: usize) -> Vec<String> {
    let consumer = consumer(&kafka.servers);
    consumer.assign(&kafka.topic(topic).partition(0).at(0)).unwrap();
    (0..count).map(|_| value_of(&next(&consumer))).collect()
}

fn consumer(servers: &Servers) -> BaseConsumer {
    let settings = [
        ("group.id", "copiers"),
        ("group.instance.id", "only"),
        ("enable.auto.commit", "false"),
        ("auto.offset.reset", "earliest"),
        STEADY,
    ];
    servers.config(&settings).set("heartbeat.interval.ms", "200").set("fetch.error.backoff.ms", "20").create().unwrap()
}
