//! Helpers to create topics, produce to their partitions, and read them without a group.

use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError::MessageConsumption;
use rdkafka::error::RDKafkaErrorCode::{BrokerTransportFailure, CoordinatorNotAvailable, NotCoordinator};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::message::{BorrowedMessage, OwnedMessage};
use rdkafka::producer::{DeliveryFuture, FutureProducer, FutureRecord};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::{Servers, TIMEOUT, block_on, eventually};

pub struct Topic<'a> {
    pub servers: &'a Servers,
    /// The requested name plus a random suffix, because tests that run against Kafka share one cluster.
    pub name: String,
}

impl<'a> Topic<'a> {
    pub fn create(servers: &'a Servers, name: &str, partitions: i32, configs: &[(&str, &str)]) -> Self {
        let topic = Self { servers, name: format!("{name}-{:08x}", fastrand::u32(..)) };
        let mut request = NewTopic::new(&topic.name, partitions, TopicReplication::Fixed(1));
        request.config = configs.to_vec();
        block_on(topic.admin().create_topics([&request], &AdminOptions::new())).unwrap().remove(0).unwrap();
        topic.wait_until_served(partitions);
        topic
    }

    pub fn grow_to(&self, partitions: i32) {
        let request = NewPartitions::new(&self.name, partitions as usize);
        block_on(self.admin().create_partitions([&request], &AdminOptions::new())).unwrap().remove(0).unwrap();
        self.wait_until_served(partitions);
    }

    pub fn partition(&self, index: i32) -> Partition<'_> {
        Partition { topic: self, index }
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.servers.config(&[]).create().unwrap()
    }

    /// Waits until every partition is served. Kafka acknowledges a new partition slightly before that.
    fn wait_until_served(&self, partitions: i32) {
        eventually(|| self.partition(partitions - 1).try_end_offset());
    }
}

pub struct Partition<'a> {
    topic: &'a Topic<'a>,
    index: i32,
}

impl Partition<'_> {
    pub fn produce(&self, values: impl IntoIterator<Item = impl AsRef<str>>) {
        self.produce_with(&[], values);
    }

    pub fn produce_with(&self, settings: &[(&str, &str)], values: impl IntoIterator<Item = impl AsRef<str>>) {
        let values: Vec<_> = values.into_iter().collect();
        self.send(settings, values.iter().map(|value| self.record().payload(value.as_ref())));
    }

    /// Sends a value through the caller's producer, and waits for its acknowledgement.
    pub fn produce_through(&self, producer: &FutureProducer, value: &str) {
        wait_for_delivery(producer.send_result(self.record().payload(value)).unwrap());
    }

    /// A record for this partition, with a null key and a null value.
    pub fn record(&self) -> FutureRecord<'_, str, str> {
        FutureRecord::to(&self.topic.name).partition(self.index)
    }

    /// Sends the records through one producer, and waits for their acknowledgements.
    pub fn send<'r>(&self, settings: &[(&str, &str)], records: impl IntoIterator<Item = FutureRecord<'r, str, str>>) {
        let producer = self.topic.servers.producer(settings);
        let deliveries: Vec<_> = records.into_iter().map(|record| producer.send_result(record).unwrap()).collect();
        deliveries.into_iter().for_each(wait_for_delivery);
    }

    /// Returns every value that is in the partition now.
    pub fn consume(&self) -> Vec<String> {
        self.records_from(0).iter().map(value_of).collect()
    }

    /// Returns every value that a `read_committed` consumer gets, once no transaction is open.
    pub fn consume_committed(&self) -> Vec<String> {
        let [committed, uncommitted] = ["read_committed", "read_uncommitted"].map(|level| {
            let settings = [("group.id", "unused"), ("enable.partition.eof", "true"), ("isolation.level", level)];
            self.topic.servers.config(&settings).set("enable.auto.commit", "false").create::<BaseConsumer>().unwrap()
        });
        let end = |it: &BaseConsumer| it.fetch_watermarks(&self.topic.name, self.index, TIMEOUT).map(|(_, end)| end);
        eventually(|| match (end(&committed), end(&uncommitted)) {
            (Ok(stable), Ok(high)) if stable == high => Ok(()),
            ends => Err(format!("the last stable offset and the high watermark are {ends:?}")),
        });
        committed.assign(&self.at(0)).unwrap();
        let next = || match committed.poll(TIMEOUT).expect("a record or the end") {
            Err(KafkaError::PartitionEOF(_)) => None,
            polled => Some(value_of(&polled.unwrap())),
        };
        std::iter::from_fn(next).collect()
    }

    /// Returns the records from `offset` to the partition's current end, with their checksums verified.
    pub fn records_from(&self, offset: i64) -> Vec<OwnedMessage> {
        let consumer = self.consumer();
        consumer.assign(&self.at(offset)).unwrap();
        let polled = std::iter::repeat_with(|| consumer.poll(TIMEOUT).expect("a record below the end offset"));
        // Ignore reports of a broker that is down, since the others still serve.
        let records = polled.filter(|polled| !matches!(polled, Err(MessageConsumption(BrokerTransportFailure))));
        records.take((self.end_offset() - offset) as usize).map(|record| record.unwrap().detach()).collect()
    }

    /// The offset of the first record whose timestamp is `timestamp` or later.
    pub fn offset_for_time(&self, timestamp: i64) -> Option<i64> {
        let found = self.consumer().offsets_for_times(self.at(timestamp), TIMEOUT).unwrap();
        let found = &found.elements()[0];
        found.error().unwrap();
        found.offset().to_raw().filter(|offset| *offset >= 0)
    }

    pub fn end_offset(&self) -> i64 {
        self.try_end_offset().unwrap()
    }

    /// This partition with an offset, in the form that librdkafka's calls take.
    pub fn at(&self, offset: i64) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(&self.topic.name, self.index, Offset::Offset(offset)).unwrap();
        list
    }

    fn try_end_offset(&self) -> Result<i64, String> {
        let client: BaseConsumer = self.topic.servers.config(&[]).create().unwrap();
        let watermarks = client.fetch_watermarks(&self.topic.name, self.index, TIMEOUT);
        watermarks.map(|(_, high)| high).map_err(|error| error.to_string())
    }

    fn consumer(&self) -> BaseConsumer {
        let settings = [
            // librdkafka requires a group id even for a consumer that never joins the group.
            ("group.id", "unused"),
            ("enable.auto.commit", "false"),
            ("auto.offset.reset", "error"),
            ("check.crcs", "true"),
            ("fetch.queue.backoff.ms", "10"),
        ];
        self.topic.servers.config(&settings).create().unwrap()
    }
}

/// Waits for a record's acknowledgement.
pub fn wait_for_delivery(delivery: DeliveryFuture) {
    block_on(delivery).unwrap().map_err(|(error, _)| error).unwrap();
}

/// Polls until the consumer returns a record, ignoring rebalances and transient errors.
pub fn next_record(consumer: &BaseConsumer) -> BorrowedMessage<'_> {
    eventually(|| consumer.poll(TIMEOUT).ok_or("no record came")?.map_err(|error| error.to_string()))
}

/// Polls until nothing comes for `wait`. It skips the errors from which librdkafka recovers, such as a lost connection.
///
/// It yields an error when a broker that is not the coordinator refuses to give the committed offsets of a new assignment.
/// librdkafka 2.16 does not ask again and never reads those partitions, on Kafka too, so the caller must subscribe anew.
pub fn poll_records(consumer: &BaseConsumer, wait: Duration) -> impl Iterator<Item = KafkaResult<BorrowedMessage<'_>>> {
    std::iter::from_fn(move || consumer.poll(wait))
        .filter(|polled| polled.as_ref().err().is_none_or(is_refused_offset_fetch))
}

pub fn is_refused_offset_fetch(error: &KafkaError) -> bool {
    matches!(error, MessageConsumption(NotCoordinator | CoordinatorNotAvailable))
}

pub fn value_of(record: &impl Message) -> String {
    record.payload_view::<str>().expect("a value").unwrap().to_owned()
}
