//! The one client that all brokers face: librdkafka, with its back-offs cut short so that it measures them.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};

use crate::broker::Broker;

pub const TIMEOUT: Duration = Duration::from_secs(120);
pub const BROKERS_DEFAULT: i32 = -1;

/// A new topic on a broker.
pub struct Topic {
    name: String,
    pub partitions: i32,
    config: ClientConfig,
    /// Kept, because closing it takes up to 100 ms.
    _admin: AdminClient<DefaultClientContext>,
}

impl Topic {
    pub fn create(broker: &Broker, partitions: i32) -> Result<Self> {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &broker.bootstrap).set("socket.nagle.disable", "true");
        config.set("retry.backoff.ms", "5").set("retry.backoff.max.ms", "20");
        config.set("topic.metadata.refresh.fast.interval.ms", "5");
        // Or it would leave 50 ms between one connection and the next.
        config.set("enable.sparse.connections", "false");

        let admin = config.create()?;
        let name = create_topic(&admin, partitions)?;
        let metadata = (partitions == BROKERS_DEFAULT).then(|| admin.inner().fetch_metadata(Some(&name), TIMEOUT));
        let partitions = metadata.transpose()?.map_or(partitions, |it| it.topics()[0].partitions().len() as i32);
        Ok(Self { name, partitions, config, _admin: admin })
    }

    /// Waits for all replicas, as librdkafka does by default.
    pub fn producer(&self, settings: &[(&str, &str)]) -> Result<Producer<'_>> {
        let inner = self.config_with(settings).create_with_context(Failures::default())?;
        Ok(Producer { topic: self, inner })
    }

    pub fn transactional_producer(&self) -> Result<Producer<'_>> {
        let producer = self.producer(&[("transactional.id", &self.name), ("linger.ms", "0")])?;
        producer.inner.init_transactions(TIMEOUT)?;
        Ok(producer)
    }

    /// Joins a group of its own, and starts at the beginning.
    pub fn group_member(&self) -> Result<Reader> {
        let consumer = self.consumer()?;
        consumer.subscribe(&[&self.name])?;
        Ok(Reader(consumer))
    }

    /// Reads each partition from its start, without joining a group.
    pub fn reader(&self) -> Result<Reader> {
        let (consumer, mut partitions) = (self.consumer()?, TopicPartitionList::new());
        partitions.add_partition_range(&self.name, 0, self.partitions - 1);
        assign_from_the_start(&consumer, &mut partitions)?;
        Ok(Reader(consumer))
    }

    fn consumer(&self) -> Result<BaseConsumer<FromTheStart>> {
        let settings = [
            ("group.id", &*self.name),
            ("enable.auto.commit", "false"),
            ("fetch.queue.backoff.ms", "1"),
            ("fetch.error.backoff.ms", "5"),
        ];
        Ok(self.config_with(&settings).create_with_context(FromTheStart)?)
    }

    fn config_with(&self, settings: &[(&str, &str)]) -> ClientConfig {
        let mut config = self.config.clone();
        config.extend(settings.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())));
        config
    }
}

/// Gives it a new name, and returns that.
pub fn create_topic(admin: &AdminClient<DefaultClientContext>, partitions: i32) -> Result<String> {
    static CREATED: AtomicUsize = AtomicUsize::new(0);
    let name = format!("topic-{}", CREATED.fetch_add(1, Relaxed));
    let request = NewTopic::new(&name, partitions, TopicReplication::Fixed(BROKERS_DEFAULT));
    let results = block_on(admin.create_topics([&request], &AdminOptions::new()))?;
    results.into_iter().try_for_each(|result| result.map(drop)).map_err(|(_, code)| code)?;
    Ok(name)
}

pub fn block_on<F: Future>(future: F) -> F::Output {
    tokio::runtime::Builder::new_current_thread().build().expect("a runtime without drivers").block_on(future)
}

pub struct Producer<'a> {
    topic: &'a Topic,
    inner: BaseProducer<Failures>,
}

impl Producer<'_> {
    /// Queues the record for the partition whose turn it is.
    pub fn send(&self, number: usize, value: &[u8]) -> Result<()> {
        let partition = (number % self.topic.partitions as usize) as i32;
        loop {
            match self.inner.send(BaseRecord::<(), _>::to(&self.topic.name).partition(partition).payload(value)) {
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), _)) => self.poll(),
                result => return result.map_err(|(error, _)| error.into()),
            }
        }
    }

    /// Waits for all acknowledgements. librdkafka's own flush would round the wait up to 100 ms.
    pub fn flush(&self) -> Result<()> {
        while self.inner.in_flight_count() > 0 {
            self.poll();
        }
        let failures = self.inner.context().0.load(Relaxed);
        ensure!(failures == 0, "{failures} records were not delivered");
        Ok(())
    }

    /// Sends a record in a transaction of its own.
    pub fn commit_one(&self, value: &[u8]) -> Result<()> {
        self.inner.begin_transaction()?;
        self.send(0, value)?;
        // A poll with a time-out takes all of it, and a millisecond is most of a transaction.
        while self.inner.in_flight_count() > 0 {
            std::thread::sleep(Duration::from_micros(50));
            self.inner.poll(Duration::ZERO);
        }
        Ok(self.inner.commit_transaction(TIMEOUT)?)
    }

    fn poll(&self) {
        self.inner.poll(Duration::from_millis(1));
    }
}

#[derive(Default)]
struct Failures(AtomicUsize);

impl ClientContext for Failures {}

impl ProducerContext for Failures {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if result.is_err() {
            self.0.fetch_add(1, Relaxed);
        }
    }
}

/// Starts a group's member at offset 0. With `auto.offset.reset`, librdkafka would first sleep for 100 ms.
struct FromTheStart;

impl ClientContext for FromTheStart {}

impl ConsumerContext for FromTheStart {
    fn rebalance(&self, consumer: &BaseConsumer<Self>, event: RDKafkaRespErr, partitions: &mut TopicPartitionList) {
        let outcome = match event {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS => assign_from_the_start(consumer, partitions),
            _ => consumer.unassign(),
        };
        outcome.expect("librdkafka takes its own assignment");
    }
}

fn assign_from_the_start(
    consumer: &BaseConsumer<FromTheStart>,
    partitions: &mut TopicPartitionList,
) -> KafkaResult<()> {
    partitions.set_all_offsets(Offset::Offset(0))?;
    consumer.assign(partitions)
}

pub struct Reader(BaseConsumer<FromTheStart>);

impl Reader {
    pub fn next(&self) -> Result<BorrowedMessage<'_>> {
        let started = Instant::now();
        // A rebalance ends a poll early.
        while started.elapsed() < TIMEOUT {
            if let Some(record) = self.0.poll(TIMEOUT) {
                return record.context("consuming");
            }
        }
        Err(anyhow!("no record came in {TIMEOUT:?}"))
    }

    pub fn commit(&self, record: &BorrowedMessage) -> Result<()> {
        Ok(self.0.commit_message(record, CommitMode::Sync)?)
    }
}
