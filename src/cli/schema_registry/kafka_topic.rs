//! The registry's topic in another Kafka cluster, through the crate's own client.
//!
//! A look-up must notice that the topic has changed or is gone, and must not wait for a Kafka that is down. So a thread
//! polls the end of the topic. A look-up asks it for a poll only while Kafka answers, and reads only if the end differs.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::Duration;

use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{CreateTopicsRequest, DescribeConfigsRequest, ProduceRequest};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::client::consumer::{Fetcher, OffsetReset, RecordSink, StartPosition};
use crate::client::{
    ClientError, ClientProperties, CommonClientConfig, Destination, EARLIEST_TIMESTAMP, IsolationLevel,
    LATEST_TIMESTAMP, Leaders, NetworkClient, Result, TopicCreation, check_error_with_message, leader_of, leaders,
    require, wire_millis, wire_string,
};
use crate::registry::{BoxFuture, Freshness, SchemaTopic, TopicError, TopicPage, TopicPosition, TopicRecord};
use crate::task::block_in_place;
use crate::wire::batch::{BatchBuilder, Codec, Record, RecordBatch};
use crate::wire::{ErrorCode, TopicPartition};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// How long a look-up waits for a poll or for the connection, before it is answered from memory.
const MAX_CACHED_READ_WAIT: Duration = Duration::from_secs(1);
/// How many look-ups may wait for the next poll. Others are answered from memory.
const MAX_POLL_REQUESTS: usize = 4096;
const CLEANUP_POLICY: &str = "cleanup.policy";
const TOPIC_RESOURCE: i8 = 2;
const ACKS_ALL: i16 = -1;
/// The key of a record that changes nothing.
const MARKER_KEY: &[u8] = br#"{"keytype":"NOOP","magic":0}"#;

pub(super) struct StoreSettings {
    pub topic: String,
    /// For a new topic. It is lowered to the number of brokers.
    pub replication_factor: i16,
    pub client: CommonClientConfig,
    /// The addresses, for messages.
    pub bootstrap: String,
    pub start_timeout: Duration,
}

pub(super) struct KafkaSchemaTopic {
    connection: tokio::sync::Mutex<TopicClient>,
    poll_requests: SyncSender<PollRequest>,
    /// False from a poll or a look-up's read that has failed or is late, until a poll succeeds.
    is_reachable: Arc<AtomicBool>,
    /// The highest id of each context. If Kafka comes back empty, clients still have the earlier ids.
    highest_ids: Mutex<BTreeMap<String, i32>>,
}

/// Gets the end of the topic from a poll that starts after the request. It is dropped if that poll fails.
type PollRequest = oneshot::Sender<TopicPosition>;

struct TopicClient {
    client: NetworkClient,
    partition: TopicPartition,
    replication_factor: i16,
    /// Whether the last append has failed, and may still be committed.
    is_unsettled: bool,
}

/// Where a topic that exists is led, and where it ends.
struct TopicEnd {
    leaders: Leaders,
    position: TopicPosition,
}

#[derive(Default)]
struct PageSink(Vec<TopicRecord>);

impl KafkaSchemaTopic {
    /// Waits for Kafka, creates the topic if it is missing, and checks that it can hold a registry's state. Also returns the
    /// cluster's id.
    pub fn open(settings: StoreSettings) -> Result<(Self, String)> {
        let mut first = TopicClient::new(&settings);
        first.client.config.api_timeout = settings.start_timeout;
        first.with_retries(TopicClient::existing_end)?;
        first.check_cleanup_policy()?;
        let cluster_id = first.client.describe_cluster()?.cluster_id.unwrap_or_default().to_string();

        let is_reachable = Arc::new(AtomicBool::new(true));
        let (poll_requests, requests) = mpsc::sync_channel(MAX_POLL_REQUESTS);
        let (poller, shared) = (TopicClient::new(&settings), is_reachable.clone());
        thread::spawn(move || poller.poll(&requests, &shared));
        let connection = TopicClient::new(&settings).into();
        Ok((Self { connection, poll_requests, is_reachable, highest_ids: Mutex::default() }, cluster_id))
    }

    /// Returns `None` if the topic ends at `from`, or if Kafka does not answer.
    async fn read_news(&self, from: TopicPosition) -> Option<TopicPage> {
        let (request, end) = oneshot::channel();
        if !self.is_reachable.load(SeqCst) || self.poll_requests.try_send(request).is_err() {
            return None;
        }
        let page = match timeout(MAX_CACHED_READ_WAIT, end).await {
            Ok(Ok(end)) if end == from => return None,
            Ok(Ok(_)) => {
                let connection = timeout(MAX_CACHED_READ_WAIT, self.connection.lock()).await;
                connection.ok().and_then(|mut connection| block_in_place(|| connection.read(from)).ok())
            }
            Ok(Err(_)) | Err(_) => None,
        };
        if page.is_none() {
            self.is_reachable.store(false, SeqCst);
        }
        page
    }
}

impl SchemaTopic for KafkaSchemaTopic {
    fn read(&self, from: TopicPosition, freshness: Freshness) -> BoxFuture<'_, Result<TopicPage, TopicError>> {
        Box::pin(async move {
            if freshness == Freshness::Settled {
                let mut connection = self.connection.lock().await;
                return Ok(block_in_place(|| {
                    connection.with_retries(|topic| topic.settle().and_then(|()| topic.read(from)))
                })?);
            }
            let unchanged = TopicPage { from, records: Vec::new(), next: from, is_last: true };
            Ok(self.read_news(from).await.unwrap_or(unchanged))
        })
    }

    fn append(&self, after: TopicPosition, records: Vec<TopicRecord>) -> BoxFuture<'_, Result<(), TopicError>> {
        Box::pin(async move {
            let mut connection = self.connection.lock().await;
            block_in_place(|| {
                let end = connection.with_retries(TopicClient::existing_end)?;
                if end.position.topic_id != after.topic_id {
                    return Err(TopicError::Replaced);
                }
                Ok(connection.append(&end, &records)?)
            })
        })
    }

    fn highest_id(&self, context: &str) -> i32 {
        self.highest_ids.lock().get(context).copied().unwrap_or(0)
    }

    fn record_id(&self, context: &str, id: i32) -> Result<(), TopicError> {
        self.highest_ids
            .lock()
            .entry(context.to_owned())
            .and_modify(|highest| *highest = id.max(*highest))
            .or_insert(id);
        Ok(())
    }
}

impl TopicClient {
    fn new(settings: &StoreSettings) -> Self {
        Self {
            client: NetworkClient::new(settings.client.clone()),
            partition: TopicPartition::new(settings.topic.as_str(), 0),
            replication_factor: settings.replication_factor,
            is_unsettled: false,
        }
    }

    /// Polls on request and at intervals, until the topic is dropped. It logs when Kafka goes and comes back.
    fn poll(mut self, requests: &Receiver<PollRequest>, is_reachable: &AtomicBool) {
        let mut has_answered = true;
        loop {
            let waiting = match requests.recv_timeout(POLL_INTERVAL) {
                Ok(first) => Vec::from_iter([first].into_iter().chain(requests.try_iter().take(MAX_POLL_REQUESTS))),
                Err(RecvTimeoutError::Timeout) => Vec::new(),
                Err(RecvTimeoutError::Disconnected) => return,
            };
            let end = self.end();
            match (&end, std::mem::replace(&mut has_answered, end.is_ok())) {
                (Err(error), true) => {
                    tracing::warn!("cannot reach the topic, so schemas are served from memory: {error}")
                }
                (Ok(_), false) => tracing::info!("reached the topic again"),
                _ => {}
            }
            is_reachable.store(has_answered, SeqCst);
            let Ok(end) = end else { continue };
            // A topic that is missing ends at the default position.
            let position = end.map(|end| end.position).unwrap_or_default();
            for request in waiting {
                let _ = request.send(position);
            }
        }
    }

    /// Repeats `attempt` while it fails with a retriable error, for up to the client's API timeout.
    fn with_retries<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        // This client only keeps the time. It never connects.
        NetworkClient::new(self.client.config.clone())
            .with_retries(|_| attempt(self).inspect_err(|_| self.client.forget_coordinators_and_controller()))
    }

    /// Returns `None` if the topic is missing.
    fn end(&mut self) -> Result<Option<TopicEnd>> {
        let metadata = self.client.expected_topic_metadata(&self.partition.topic, TopicCreation::Forbidden)?;
        let leaders = leaders(&metadata);
        if leaders.is_empty() {
            return Ok(None);
        }
        require(leaders.len() == 1, format_args!("it has {} partitions, and must have one", leaders.len()))?;
        let topic_id = metadata.topics.first().map(|topic| topic.topic_id).filter(|id| !id.is_nil());
        let ends = self.client.list_offsets(LATEST_TIMESTAMP, [&self.partition], IsolationLevel::ReadUncommitted);
        let offset = ends.map_err(ClientError::retriable_if_unknown_partition)?.into_values().next();
        let offset = offset.ok_or_else(|| ClientError::Unavailable("its leader gives no end offset".to_owned()))?;
        Ok(Some(TopicEnd { leaders, position: TopicPosition { topic_id, offset } }))
    }

    /// Creates the topic if it is missing.
    fn existing_end(&mut self) -> Result<TopicEnd> {
        if let Some(end) = self.end()? {
            return Ok(end);
        }
        self.create()?;
        self.end()?.ok_or_else(|| ClientError::Unavailable("it is still being created".to_owned()))
    }

    fn create(&mut self) -> Result<()> {
        let brokers = i16::try_from(self.client.broker_metadata()?.brokers.len()).unwrap_or(i16::MAX);
        let policy =
            CreatableTopicConfig::default().with_name(CLEANUP_POLICY.into()).with_value(Some("compact".into()));
        let topic = CreatableTopic::default()
            .with_name(wire_string(&self.partition.topic))
            .with_num_partitions(1)
            .with_replication_factor(self.replication_factor.min(brokers))
            .with_configs(vec![policy]);
        let timeout = wire_millis(self.client.config.request_timeout);
        let request = CreateTopicsRequest::default().with_topics(vec![topic]).with_timeout_ms(timeout);
        let response = self.client.call(Destination::Controller, &request)?;
        let mut results = response.topics.iter().filter(|it| it.error_code != ErrorCode::TopicAlreadyExists.code());
        results.try_for_each(|result| check_error_with_message(result.error_code, &result.error_message))
    }

    /// Fails if retention would delete schemas. A broker that does not give the config is not an error.
    fn check_cleanup_policy(&mut self) -> Result<()> {
        let resource = DescribeConfigsResource::default()
            .with_resource_type(TOPIC_RESOURCE)
            .with_resource_name(wire_string(&self.partition.topic))
            .with_configuration_keys(Some(vec![CLEANUP_POLICY.into()]));
        let request = DescribeConfigsRequest::default().with_resources(vec![resource]);
        let response = self.client.call_with_retries(Destination::AnyBroker, &request, Ok)?;
        let configs = response.results.iter().flat_map(|result| &result.configs);
        let policy =
            configs.filter(|config| &*config.name == CLEANUP_POLICY).find_map(|config| config.value.as_deref());
        let policy = policy.unwrap_or("compact");
        require(
            policy == "compact",
            format_args!("its {CLEANUP_POLICY} is {policy}: set that to compact, or lose schemas"),
        )
    }

    /// Writes a marker after an append that has failed. Once that is committed, so is the append, or it never will be.
    fn settle(&mut self) -> Result<()> {
        if !self.is_unsettled {
            return Ok(());
        }
        let end = self.existing_end()?;
        self.append(&end, &[TopicRecord { key: MARKER_KEY.to_vec(), value: None }])
    }

    /// Makes one attempt, with all records in one batch.
    fn append(&mut self, end: &TopicEnd, records: &[TopicRecord]) -> Result<()> {
        let now_ms = jiff::Timestamp::now().as_millisecond();
        let mut batch = BatchBuilder::for_producer(None);
        for record in records {
            batch.append_new(now_ms, Some(&record.key), record.value.as_deref(), std::iter::empty());
        }
        let data = PartitionProduceData::default().with_records(Some(batch.finish(Codec::None, None)));
        let topic =
            TopicProduceData::default().with_name(wire_string(&self.partition.topic)).with_partition_data(vec![data]);
        let timeout = wire_millis(self.client.config.request_timeout);
        let request =
            ProduceRequest::default().with_acks(ACKS_ALL).with_timeout_ms(timeout).with_topic_data(vec![topic]);
        self.is_unsettled = true;
        let response = self.client.call(Destination::Broker(leader_of(&end.leaders, &self.partition)?), &request)?;
        for result in response.responses.iter().flat_map(|topic| &topic.partition_responses) {
            check_error_with_message(result.error_code, &result.error_message)
                .map_err(ClientError::retriable_if_unknown_partition)?;
        }
        self.is_unsettled = false;
        Ok(())
    }

    /// Makes one fetch.
    fn read(&mut self, asked: TopicPosition) -> Result<TopicPage> {
        let TopicEnd { leaders, position: end } = self.existing_end()?;
        let is_same_log = asked.topic_id == end.topic_id && asked.offset <= end.offset;
        let from = if is_same_log { asked } else { TopicPosition { offset: 0, ..end } };
        if from == end {
            return Ok(TopicPage { from, records: Vec::new(), next: end, is_last: true });
        }
        let mut fetcher = Fetcher::from_properties(&mut ClientProperties::new([].into()), OffsetReset::Fail)?;
        let starts =
            self.client.list_offsets(EARLIEST_TIMESTAMP, [&self.partition], IsolationLevel::ReadUncommitted)?;
        let start = starts.into_values().fold(from.offset, i64::max);
        fetcher.seek(self.partition.clone(), StartPosition::Offset(start));
        let mut sink = PageSink::default();
        fetcher.fetch(&mut self.client, &leaders, Duration::ZERO, &mut sink)?;
        let offset =
            fetcher.positions().into_values().next().map(|it| it.offset).filter(|offset| *offset > from.offset);
        let offset =
            offset.ok_or_else(|| ClientError::Unavailable(format!("its leader gives no record at offset {start}")))?;
        Ok(TopicPage { from, records: sink.0, next: TopicPosition { offset, ..end }, is_last: offset >= end.offset })
    }
}

impl RecordSink for PageSink {
    fn write(&mut self, _: &TopicPartition, _: &RecordBatch, record: &Record) -> Result<()> {
        self.0.push(TopicRecord {
            key: record.key.unwrap_or_default().to_vec(),
            value: record.value.map(<[u8]>::to_vec),
        });
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn record_count(&self) -> u64 {
        self.0.len() as u64
    }

    fn is_done(&self) -> bool {
        false
    }

    fn check_cancelled(&mut self) -> Result<()> {
        Ok(())
    }

    fn warn(&self, message: impl Display) {
        tracing::warn!("{message}");
    }
}

impl From<ClientError> for TopicError {
    fn from(error: ClientError) -> Self {
        match error {
            ClientError::TimedOut(reason) => Self::TimedOut(reason),
            error => Self::Unavailable(error.to_string()),
        }
    }
}
