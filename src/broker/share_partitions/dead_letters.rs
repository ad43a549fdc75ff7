//! Writes a record to a share group's dead-letter topic for each that was rejected or ran out of attempts (KIP-1191).
//! Kafka's counterpart is `ShareGroupDLQStateManager`.
//!
//! As in Kafka, a record is archived even if its dead letter cannot be written, and the reason is logged.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, RangeInclusive};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use bytes::Bytes;

use super::config::dead_letter_topic;
use super::handle::SharePartitionHandle;
use super::share_partition::{RecordRange, RecordState, Transition};
use super::{DeliveryConfig, events};
use crate::broker::Broker;
use crate::config::{broker_keys, group_keys, topic_keys};
use crate::controller::{NewTopic, TopicLayout};
use crate::event::ShareOutcome;
use crate::replica_manager::{Acks, VerificationGuard};
use crate::task::block_in_place;
use crate::wire::batch::{BatchBuilder, Codec, HEADER_BYTES, OwnedRecord};
use crate::wire::{ErrorCode, KafkaError, Offset};

/// For how long a batch of dead letters is retried, while its partition has no leader or too few replicas.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_BACKOFF: Duration = Duration::from_millis(100);
/// A batch ends at this size, unless its topic allows less or its only record is larger.
const MAX_BATCH_BYTES: usize = 1024 * 1024;
/// The most that a record's lengths, offset and timestamp take, with the lengths of its six headers.
const MAX_RECORD_OVERHEAD: usize = 64;

/// Consecutive records that are given up for one reason.
pub(super) struct DeadLetters {
    records: RecordRange,
    exceeds_delivery_count: bool,
    last_attempt: Option<ShareOutcome>,
}

impl DeadLetters {
    pub fn of(transition: &Transition) -> Option<Self> {
        let (records, exceeds_delivery_count) = (transition.records, transition.exceeds_delivery_count());
        let last_attempt = events::outcome_of(transition);
        (records.state == RecordState::Archiving).then_some(Self { records, exceeds_delivery_count, last_attempt })
    }

    /// For records that an earlier leader left in the state `Archiving`. The reason is not stored.
    pub fn resumed(records: RecordRange, config: &DeliveryConfig) -> Self {
        Self {
            records,
            exceeds_delivery_count: records.delivery_count >= config.delivery_count_limit,
            last_attempt: None,
        }
    }

    pub fn offsets(&self) -> RangeInclusive<Offset> {
        self.records.first_offset..=self.records.last_offset
    }
}

pub(super) async fn write(broker: &Broker, source: &SharePartitionHandle, letters: &DeadLetters) {
    let (mut offset, last_offset) = letters.offsets().into_inner();
    while offset <= last_offset {
        let (next_offset, outcome) = match Destination::find(broker, source) {
            Ok(destination) => {
                let (batch, count) = block_in_place(|| destination.build_batch(broker, source, letters, offset));
                (offset + count, destination.append(broker, batch).await)
            }
            Err(error) => (last_offset + 1, Err(error)),
        };
        let records = RecordRange { first_offset: offset, last_offset: next_offset - 1, ..letters.records };
        match outcome.map_err(|error| format!("{error:#}")) {
            Ok(()) => events::count(broker, ShareOutcome::DeadLettered, records.count()),
            Err(error) => {
                let (group, name, last) = (&source.group_id, &source.partition.name, records.last_offset);
                tracing::warn!(
                    "the group {group:?} has no dead letters for offsets {offset} to {last} of {name}: {error}"
                );
                if letters.exceeds_delivery_count {
                    events::on_exhausted(broker, source, records, letters.last_attempt, Some(&error));
                }
            }
        }
        offset = next_offset;
    }
}

struct Destination {
    topic: String,
    max_message_bytes: usize,
    /// The index of the source partition, which decides the partition here.
    source_index: i32,
    copies_records: bool,
}

impl Destination {
    /// Checks the group's dead-letter topic, and creates it if the broker may.
    fn find(broker: &Broker, source: &SharePartitionHandle) -> anyhow::Result<Self> {
        let (image, config) = (broker.image(), broker.config());
        let name = dead_letter_topic(&image, &source.group_id).context("it no longer has a dead-letter topic")?;
        let prefix_key = broker_keys::ERRORS_DEADLETTERQUEUE_TOPIC_NAME_PREFIX;
        let prefix = config.get(prefix_key);
        ensure!(name.starts_with(prefix), "the topic {name:?} does not begin with {prefix:?} ({})", prefix_key.name);
        let enable_key = topic_keys::ERRORS_DEADLETTERQUEUE_GROUP_ENABLE;
        let topic = image.topic(name);
        if let Some(topic) = topic {
            let is_enabled =
                topic.configs.get(enable_key.name).is_some_and(|it| it.trim().eq_ignore_ascii_case("true"));
            ensure!(is_enabled, "the topic {name:?} lacks {}=true", enable_key.name);
        } else {
            let create_key = broker_keys::ERRORS_DEADLETTERQUEUE_AUTO_CREATE_TOPICS_ENABLE;
            ensure!(config.get(create_key), "there is no topic {name:?}: create it, or set {}", create_key.name);
            let configs = [(enable_key.name, "true"), (topic_keys::MESSAGE_TIMESTAMP_TYPE.name, "CreateTime")];
            let configs = configs.map(|(key, value)| (key.to_owned(), Some(value.to_owned()))).into();
            let new = NewTopic { name: name.to_owned(), layout: TopicLayout::default(), configs };
            broker.metadata.change(|transaction| match transaction.image.topic(name) {
                Some(_) => Ok(()),
                None => transaction.create_topic(&new).map(drop),
            })??;
        }
        let own_max_bytes = topic.and_then(|topic| topic.overrides.get(topic_keys::MAX_MESSAGE_BYTES));
        let copy_key = group_keys::ERRORS_DEADLETTERQUEUE_COPY_RECORD_ENABLE;
        Ok(Self {
            topic: name.to_owned(),
            max_message_bytes: own_max_bytes.unwrap_or_else(|| config.get(broker_keys::MESSAGE_MAX_BYTES).into())
                as usize,
            source_index: source.key.1,
            copies_records: image.group_overrides(&source.group_id).and_then(|it| it.get(copy_key)) == Some(true),
        })
    }

    /// Returns a batch with the dead letters from `first_offset` on, and how many it has, which is at least one.
    fn build_batch(
        &self,
        broker: &Broker,
        source: &SharePartitionHandle,
        letters: &DeadLetters,
        first_offset: Offset,
    ) -> (Bytes, i64) {
        let max_bytes = self.max_message_bytes.min(MAX_BATCH_BYTES);
        let (originals, last_offset) = match self.copies_records {
            true => self.read_originals(source, first_offset..=letters.records.last_offset, max_bytes),
            false => (BTreeMap::new(), letters.records.last_offset),
        };
        let message = match letters.exceeds_delivery_count {
            true => "Offset delivery count exceeded the threshold.",
            false => "Offset rejected by client.",
        };
        let name = &source.partition.name;
        let (partition, delivery_count) = (name.partition.to_string(), letters.records.delivery_count.to_string());
        let now_ms = broker.host.now().wall_ms;
        let mut builder = BatchBuilder::for_producer(None);
        let (mut size, mut count) = (HEADER_BYTES, 0);
        for offset in first_offset..=last_offset {
            let headers = [
                ("__dlq.errors.topic", &*name.topic),
                ("__dlq.errors.partition", &partition),
                ("__dlq.errors.offset", &offset.to_string()),
                ("__dlq.errors.group", &source.group_id),
                ("__dlq.errors.delivery.count", &delivery_count),
                ("__dlq.errors.message", message),
            ];
            let original = originals.get(&offset).map(OwnedRecord::as_record);
            let (key, value) = original.map_or((None, None), |original| (original.key, original.value));
            size += headers.iter().map(|(name, text)| name.len() + text.len()).sum::<usize>() + MAX_RECORD_OVERHEAD;
            size += [key, value].into_iter().flatten().map(<[u8]>::len).sum::<usize>();
            if size > max_bytes && count > 0 {
                break;
            }
            builder.append_new(
                now_ms,
                key,
                value,
                headers.iter().map(|(name, it)| (name.as_bytes(), Some(it.as_bytes()))),
            );
            count += 1;
        }
        (builder.finish(Codec::None, None), count)
    }

    /// Returns about `max_bytes` of records, and the last offset that they cover. A record that is gone, unreadable or too
    /// large for the topic is left out, and so gets a dead letter without its key and value.
    fn read_originals(
        &self,
        source: &SharePartitionHandle,
        offsets: RangeInclusive<Offset>,
        max_bytes: usize,
    ) -> (BTreeMap<Offset, OwnedRecord>, Offset) {
        let mut originals = BTreeMap::new();
        let mut size = 0;
        let scanned = source.partition.scan_uncommitted(*offsets.start()..offsets.end() + 1, |batch, _| {
            batch.visit_records(|record| {
                if offsets.contains(&record.offset)
                    && size <= max_bytes
                    && record.content_size() <= self.max_message_bytes
                {
                    size += record.content_size() + MAX_RECORD_OVERHEAD;
                    originals.insert(record.offset, OwnedRecord::copy_of(&record));
                }
            })?;
            Ok(if size > max_bytes { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        });
        if let Err(error) = scanned {
            tracing::warn!("cannot copy records of {} to {:?}: {error:#}", source.partition.name, self.topic);
        }
        let last_read = originals.last_key_value().filter(|_| size > max_bytes).map(|(offset, _)| *offset);
        (originals, last_read.unwrap_or(*offsets.end()))
    }

    async fn append(&self, broker: &Broker, batch: Bytes) -> anyhow::Result<()> {
        let deadline = broker.host.now().instant + WRITE_TIMEOUT;
        loop {
            match self.try_append(broker, batch.clone(), deadline).await {
                Err(error) if error.code.is_retriable() && broker.host.now().instant < deadline => {
                    tokio::time::sleep(RETRY_BACKOFF).await;
                }
                outcome => return outcome.with_context(|| format!("cannot write to {:?}", self.topic)),
            }
        }
    }

    async fn try_append(&self, broker: &Broker, batch: Bytes, deadline: Instant) -> Result<(), KafkaError> {
        let (leader, key) = {
            let image = broker.image();
            let topic = image.topic(&self.topic).ok_or(ErrorCode::UnknownTopicOrPartition)?;
            let index = self.source_index % topic.partitions.len() as i32;
            (broker.leader_of(&image, &self.topic, index)?, (topic.id, index))
        };
        let appended = leader.call(|leader| async move {
            let partition = leader.replica_manager.get(key).ok_or(ErrorCode::NotLeaderOrFollower)?;
            let batch = partition.validate(batch, Acks::All).map_err(|rejection| rejection.error)?;
            let written = partition.append(batch, Acks::All, &VerificationGuard::Unchecked)?;
            Ok(partition.await_commit(written.position, deadline).await?)
        });
        appended.await.unwrap_or(Err(ErrorCode::NotLeaderOrFollower.into()))
    }
}
