//! Batching and sending. A partition has one batch under way at most, so records keep their order, and with `acks=all`
//! a batch that is sent again is not written twice.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use jiff::Timestamp;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{InitProducerIdRequest, ProduceRequest};

use super::bad_line;
use crate::cli::client::error::{Error, Result, check, check_with, require};
use crate::cli::client::net::{Leaders, Session, To, leader_of, leaders, milliseconds, text};
use crate::cli::client::output::warn;
use crate::cli::client::properties::Properties;
use crate::wire::batch::{Builder, Codec, HEADER_BYTES};
use crate::wire::json::NewRecord;
use crate::wire::{ErrorCode, ProducerEpoch, ProducerId, TopicPartition, partition_of};

const ALL: i16 = -1;
/// Refusals that one record can bring on its whole batch. Nothing of the batch has been written.
const FAULTS_OF_A_RECORD: [ErrorCode; 5] = [
    ErrorCode::MessageTooLarge,
    ErrorCode::RecordListTooLarge,
    ErrorCode::InvalidRecord,
    ErrorCode::InvalidTimestamp,
    ErrorCode::CorruptMessage,
];

pub(super) struct Settings {
    acks: i16,
    idempotent: bool,
    codec: Codec,
    batch_size: usize,
    max_request_size: usize,
    pub buffer_memory: usize,
    linger: Duration,
    retries: u32,
    max_block: Duration,
    delivery_timeout: Duration,
    metadata_max_age: Duration,
}

impl Settings {
    pub fn take(properties: &mut Properties) -> Result<Self> {
        let acks = properties.take_with("acks", |acks| match acks {
            "all" | "-1" => Ok(ALL),
            "0" => Ok(0),
            "1" => Ok(1),
            _ => Err("write 0, 1 or all"),
        })?;
        let codec = properties.take_with("compression.type", |name| match name {
            "none" => Ok(Codec::None),
            name => Codec::from_config(name).ok_or("write none, gzip, snappy, lz4 or zstd"),
        })?;
        let (acks, retries) = (acks.unwrap_or(ALL), properties.take("retries")?.unwrap_or(u32::MAX));
        let may_be_idempotent = acks == ALL && retries > 0;
        let idempotent = properties.switch("enable.idempotence", may_be_idempotent)?;
        require(may_be_idempotent || !idempotent, "enable.idempotence needs acks=all, and retries above 0")?;
        let max_request_size = properties.take("max.request.size")?.unwrap_or(1 << 20);
        Ok(Self {
            acks,
            idempotent,
            codec: codec.unwrap_or(Codec::None),
            batch_size: properties.take("batch.size")?.unwrap_or(16 << 10).min(max_request_size),
            max_request_size,
            buffer_memory: properties.take("buffer.memory")?.unwrap_or(32 << 20),
            linger: properties.milliseconds("linger.ms", 5)?,
            retries,
            max_block: properties.milliseconds("max.block.ms", 60_000)?,
            delivery_timeout: properties.milliseconds("delivery.timeout.ms", 120_000)?,
            metadata_max_age: properties.milliseconds("metadata.max.age.ms", 300_000)?,
        })
    }
}

pub(super) struct Producer {
    session: Session,
    settings: Settings,
    progress: ProgressBar,
    identity: Option<(ProducerId, ProducerEpoch)>,
    topics: BTreeMap<Arc<str>, Topic>,
    queues: BTreeMap<TopicPartition, Queue>,
    queued_bytes: usize,
    /// When the oldest record that waits has lingered long enough.
    due: Option<Instant>,
    pub accepted: u64,
    pub refused: u64,
}

struct Topic {
    /// Never empty.
    leaders: Leaders,
    learnt: Instant,
    /// Takes the records that have no key, until its batch is sent.
    sticky: Option<i32>,
}

#[derive(Default)]
struct Queue {
    /// Each after the number of its line.
    records: Vec<(u64, NewRecord)>,
    bytes: usize,
    next_sequence: i32,
}

impl Producer {
    pub fn new(session: Session, settings: Settings, progress: ProgressBar) -> Self {
        let (topics, queues) = Default::default();
        Self {
            session,
            settings,
            progress,
            identity: None,
            topics,
            queues,
            queued_bytes: 0,
            due: None,
            accepted: 0,
            refused: 0,
        }
    }

    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    pub fn add(&mut self, topic: Arc<str>, line: u64, mut record: NewRecord) -> Result<()> {
        self.accepted += 1;
        let (size, most) = (record.size(), self.settings.max_request_size);
        if HEADER_BYTES + size > most {
            self.refuse(line, format_args!("the record is larger than max.request.size, {most} bytes"));
            return Ok(());
        }
        record.timestamp.get_or_insert_with(|| Timestamp::now().as_millisecond());
        let place = self.place(topic, &record).map_err(|error| bad_line(line, error))?;
        if self.queues.get(&place).is_some_and(|queue| HEADER_BYTES + queue.bytes + size > self.settings.batch_size) {
            self.send_queue(&place)?;
        }
        let queue = self.queues.entry(place).or_default();
        queue.records.push((line, record));
        queue.bytes += size;
        self.queued_bytes += size;
        let now = Instant::now();
        // Under a steady stream the reader never pauses, and a quiet partition must not wait for that.
        let is_overdue = now > *self.due.get_or_insert(now + self.settings.linger) + Duration::from_secs(1);
        if is_overdue || self.queued_bytes > self.settings.buffer_memory { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        self.due = None;
        Vec::from_iter(self.queues.keys().cloned()).iter().try_for_each(|place| self.send_queue(place))
    }

    fn place(&mut self, name: Arc<str>, record: &NewRecord) -> Result<TopicPartition> {
        if self.topics.get(&name).is_none_or(|topic| topic.learnt.elapsed() > self.settings.metadata_max_age) {
            self.session.settings.patience = self.settings.max_block;
            let topic = self.session.retrying(|session| Topic::learn(session, &name))?;
            self.topics.insert(name.clone(), topic);
        }
        let Topic { leaders, sticky, .. } = self.topics.get_mut(&name).expect("it has just been learnt");
        let count = leaders.len();
        let partition = match (record.partition, &record.key) {
            (Some(partition), _) => {
                let exists = usize::try_from(partition).is_ok_and(|partition| partition < count);
                require(
                    exists,
                    format_args!(
                        "{name} has no partition {partition}: it has {count}, from 0. Give it more, or leave out \"partition\""
                    ),
                )?;
                partition
            }
            (None, Some(key)) => partition_of(key, count) as i32,
            (None, None) => *sticky.get_or_insert_with(|| {
                let led = leaders.iter().filter(|(_, leader)| leader.is_some()).map(|(place, _)| place.partition);
                fastrand::choice(Vec::from_iter(led)).unwrap_or(0)
            }),
        };
        Ok(TopicPartition::new(name, partition))
    }

    fn send_queue(&mut self, place: &TopicPartition) -> Result<()> {
        let queue = self.queues.entry(place.clone()).or_default();
        let (records, bytes) = (std::mem::take(&mut queue.records), std::mem::take(&mut queue.bytes));
        self.queued_bytes -= bytes;
        // As in Kafka, it takes a full batch to move on, so a few lines keep their order.
        if let Some(topic) = self.topics.get_mut(&place.topic).filter(|_| bytes * 2 > self.settings.batch_size) {
            topic.sticky.take_if(|sticky| *sticky == place.partition);
        }
        self.send(place, &records).inspect_err(|_| self.queues.clear())
    }

    /// Halves a batch that is refused for one of its records, until that record is alone.
    fn send(&mut self, place: &TopicPartition, records: &[(u64, NewRecord)]) -> Result<()> {
        let Some((line, _)) = records.first() else { return Ok(()) };
        match self.deliver(place, records) {
            Err(Error::Refused(error)) if FAULTS_OF_A_RECORD.contains(&error.code) => {
                match records.split_at(records.len() / 2) {
                    ([], _) => {
                        self.refuse(*line, error);
                        Ok(())
                    }
                    (front, back) => self.send(place, front).and_then(|()| self.send(place, back)),
                }
            }
            Err(error) => {
                let waiting = self.queues.values().filter_map(|queue| queue.records.first());
                let line = waiting.map(|(line, _)| line).fold(line, Ord::min);
                Err(Error::Invalid(format!(
                    "cannot write to {place}: {error}; from line {line} on, records may be missing"
                )))
            }
            Ok(()) => Ok(()),
        }
    }

    fn deliver(&mut self, place: &TopicPartition, records: &[(u64, NewRecord)]) -> Result<()> {
        self.session.settings.patience = self.settings.delivery_timeout;
        let request = self.request(place, records)?;
        let (Settings { acks, retries, .. }, topics) = (&self.settings, &mut self.topics);
        let mut failures = 0;
        self.session.retrying(|session| {
            let mut attempt = || {
                if failures > 0 {
                    topics.insert(place.topic.clone(), Topic::learn(session, &place.topic)?);
                }
                let leader = To::Broker(leader_of(&topics[&place.topic].leaders, place)?);
                if *acks == 0 {
                    return session.send(leader, &request).map(|pending| session.release(pending));
                }
                let response = session.call(leader, &request)?;
                let mut answers = response.responses.iter().flat_map(|topic| &topic.partition_responses);
                answers.try_for_each(|it| {
                    let reason = it.record_errors.first().map_or(&it.error_message, |it| &it.batch_index_error_message);
                    check_with(it.error_code, reason).map_err(Error::of_known_partition)
                })
            };
            attempt().map_err(|error| {
                failures += 1;
                if error.is_passing() && failures > *retries { Error::TimedOut(error.to_string()) } else { error }
            })
        })?;
        let sequence = &mut self.queues.entry(place.clone()).or_default().next_sequence;
        *sequence = sequence.wrapping_add(records.len() as i32) & i32::MAX;
        Ok(())
    }

    fn request(&mut self, place: &TopicPartition, records: &[(u64, NewRecord)]) -> Result<ProduceRequest> {
        if self.settings.idempotent && self.identity.is_none() {
            let request =
                InitProducerIdRequest::default().with_transactional_id(None).with_transaction_timeout_ms(i32::MAX);
            let granted = self.session.ask(To::Any, &request, |it| check(it.error_code).map(|()| it))?;
            self.identity = Some((ProducerId(granted.producer_id.0), ProducerEpoch(granted.producer_epoch)));
        }
        let sequence = self.queues.get(place).map_or(0, |queue| queue.next_sequence);
        let mut batch = Builder::of_producer(self.identity.map(|(id, epoch)| (id, epoch, sequence)));
        for (_, record) in records {
            let headers = record.headers.iter().map(|(name, value)| (&name[..], value.as_deref()));
            batch.push_new(
                record.timestamp.unwrap_or_default(),
                record.key.as_deref(),
                record.value.as_deref(),
                headers,
            );
        }
        let batch = batch.finish(self.settings.codec, None);
        let partition = PartitionProduceData::default().with_index(place.partition).with_records(Some(batch));
        Ok(ProduceRequest::default()
            .with_acks(self.settings.acks)
            .with_timeout_ms(milliseconds(self.session.settings.request_timeout))
            .with_topic_data(vec![
                TopicProduceData::default().with_name(text(&place.topic)).with_partition_data(vec![partition]),
            ]))
    }

    fn refuse(&mut self, line: u64, reason: impl std::fmt::Display) {
        self.refused += 1;
        self.progress.suspend(|| warn(format_args!("line {line} was not written: {reason}")));
    }
}

impl Topic {
    /// One attempt. A missing topic is waited for, since the broker or someone else may be creating it.
    fn learn(session: &mut Session, name: &str) -> Result<Self> {
        let leaders = leaders(&session.expected_topic(name, true)?);
        match leaders.is_empty() {
            true => Err(Error::Unavailable(format!("the topic {name} does not exist"))),
            false => Ok(Self { leaders, learnt: Instant::now(), sticky: None }),
        }
    }
}
