//! The schema registry's topic in this cluster. It is read and written at its leader, without a client, so faults,
//! ACLs and quotas do not apply.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};

use super::records::await_commit;
use super::topics::TopicAdmin;
use crate::cluster::lifecycle::BrokerLifecycle;
use crate::cluster::query;
use crate::config::{AlterConfigOp, ConfigAlteration, broker_keys, topic_keys};
use crate::controller::{NewTopic, TopicImage, TopicLayout};
use crate::fault::error_name;
use crate::registry::{BoxFuture, Freshness, SchemaTopic, TopicError, TopicPage, TopicPosition, TopicRecord};
use crate::replica::FetchIsolation;
use crate::replica_manager::{Acks, LogPosition, Partition, VerificationGuard};
use crate::task::block_in_place;
use crate::wire::{ErrorCode, KafkaError, TopicId, batch};

/// Not `_schemas`, which a user's own registry may be using in this cluster.
const TOPIC: &str = "_ottla_schemas";
/// The topic's configs, whatever the broker's defaults are. A record can be several times the size of its schema,
/// because of JSON's escapes.
const CONFIGS: [(&str, &str); 3] = [
    (topic_keys::CLEANUP_POLICY.name, "compact"),
    (topic_keys::MAX_MESSAGE_BYTES.name, "16777216"),
    (topic_keys::UNCLEAN_LEADER_ELECTION_ENABLE.name, "false"),
];
const MAX_REPLICAS: usize = 3;
/// Only a deletion has many records, and they are small.
const MAX_BATCH_RECORDS: usize = 1000;
const PAGE_BYTES: usize = 256 * 1024;
/// How long a look-up waits for a leader that is being started or stopped, before it is answered from memory.
const MAX_CACHED_READ_WAIT: Duration = Duration::from_millis(20);
const RETRY_BACKOFF: Duration = Duration::from_millis(10);

pub(crate) struct LocalSchemaTopic {
    lifecycle: Arc<BrokerLifecycle>,
    topics: TopicAdmin,
}

/// Why one attempt at a read or a write has failed.
enum Failure {
    /// It may succeed once the partition has a leader and enough replicas.
    Retriable(ErrorCode),
    Fatal(TopicError),
}

impl SchemaTopic for LocalSchemaTopic {
    fn read(&self, from: TopicPosition, freshness: Freshness) -> BoxFuture<'_, Result<TopicPage, TopicError>> {
        Box::pin(async move {
            match freshness {
                Freshness::Settled => self.with_retries(|deadline| self.try_read(from, Some(deadline))).await,
                Freshness::Cached => match timeout(MAX_CACHED_READ_WAIT, self.try_read(from, None)).await {
                    Ok(Ok(page)) => Ok(page),
                    Ok(Err(_)) | Err(_) => Err(TopicError::Unavailable(format!("{TOPIC} cannot be read"))),
                },
            }
        })
    }

    fn append(&self, after: TopicPosition, records: Vec<TopicRecord>) -> BoxFuture<'_, Result<(), TopicError>> {
        Box::pin(async move {
            let topic_id = self.prepare_topic(after)?;
            for records in records.chunks(MAX_BATCH_RECORDS) {
                // A retry may store the records twice, which changes nothing when they are replayed.
                self.with_retries(|deadline| self.try_append(topic_id, records, deadline)).await?;
            }
            Ok(())
        })
    }

    fn highest_id(&self, context: &str) -> i32 {
        self.lifecycle.metadata.image().highest_schema_id(context)
    }

    fn record_id(&self, context: &str, id: i32) -> Result<(), TopicError> {
        if id <= self.highest_id(context) {
            return Ok(());
        }
        let recorded = self.lifecycle.metadata.change_ahead(|transaction| transaction.record_schema_id(context, id));
        recorded.map_err(unavailable)
    }
}

impl LocalSchemaTopic {
    pub(in crate::cluster) fn new(lifecycle: &Arc<BrokerLifecycle>) -> Self {
        Self { lifecycle: lifecycle.clone(), topics: TopicAdmin::new(lifecycle) }
    }

    async fn with_retries<T, F>(&self, attempt: impl Fn(Instant) -> F) -> Result<T, TopicError>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let limit = self.lifecycle.metadata.image().broker_defaults.get(broker_keys::OTTLA_REGISTRY_TIMEOUT_MS);
        let deadline = Instant::now() + limit;
        loop {
            let code = match timeout_at(deadline, attempt(deadline)).await {
                Ok(Ok(result)) => return Ok(result),
                Ok(Err(Failure::Fatal(error))) => return Err(error),
                Ok(Err(Failure::Retriable(code))) => code,
                Err(_) => ErrorCode::RequestTimedOut,
            };
            if Instant::now() >= deadline {
                let reason =
                    format!("{TOPIC} answered {} after {limit:?}: start or resume its brokers", error_name(code));
                return Err(TopicError::TimedOut(reason));
            }
            tokio::time::sleep(RETRY_BACKOFF).await;
        }
    }

    /// With a deadline, it first waits until all that the leader has appended is committed.
    async fn try_read(&self, from: TopicPosition, settle_by: Option<Instant>) -> Result<TopicPage, Failure> {
        let topic_id = self.topic_id();
        let start = TopicPosition { topic_id: topic_id.map(|id| id.0), offset: 0 };
        let empty = |at, is_last| TopicPage { from: at, records: Vec::new(), next: at, is_last };
        if topic_id.is_none() || from.topic_id != start.topic_id {
            return Ok(empty(start, topic_id.is_none()));
        }
        let leader =
            query::leader_id(&self.lifecycle.metadata.image(), TOPIC, 0).ok_or(ErrorCode::LeaderNotAvailable)?;
        let broker = self.lifecycle.broker(leader).await.ok_or(ErrorCode::LeaderNotAvailable)?;
        let partition = broker.replica_manager.find_by_name(&broker.image(), TOPIC, 0).ok();
        let partition = partition.filter(|_| self.topic_id() == topic_id);
        let partition = partition.ok_or(ErrorCode::LeaderNotAvailable)?;
        let end = {
            let state = partition.lock();
            LogPosition { leader_epoch: state.leader_epoch, end_offset: state.replica.log_end_offset() }
        };
        // Only an unclean election takes committed records away.
        if from.offset > end.end_offset {
            return Ok(empty(start, false));
        } else if from.offset == end.end_offset {
            return Ok(empty(from, true));
        }
        if let Some(deadline) = settle_by {
            await_commit(&broker, &partition, end, deadline.into_std()).await?;
        }
        block_in_place(|| read_page(&partition, from)).map_err(|error| match error.downcast_ref::<ErrorCode>() {
            Some(code) => Failure::from(*code),
            None => Failure::Fatal(unavailable(format!("cannot read {TOPIC}: {error:#}"))),
        })
    }

    /// Creates the topic if the writer has found none, and returns its id.
    fn prepare_topic(&self, after: TopicPosition) -> Result<TopicId, TopicError> {
        let image = self.lifecycle.metadata.image();
        match (image.topic(TOPIC), after.topic_id) {
            (Some(topic), Some(id)) if topic.id.0 == id => self.keep_compacted(topic).map(|()| topic.id),
            (None, None) => self.create_topic(image.brokers.len().min(MAX_REPLICAS) as i16),
            _ => Err(TopicError::Replaced),
        }
    }

    fn create_topic(&self, replicas: i16) -> Result<TopicId, TopicError> {
        let layout = TopicLayout { partitions: Some(1), replication_factor: Some(replicas), assignments: Vec::new() };
        let configs = CONFIGS.map(|(name, value)| (name.to_owned(), Some(value.to_owned()))).into();
        let topic = NewTopic { name: TOPIC.to_owned(), layout, configs };
        match block_in_place(|| self.lifecycle.metadata.change_now(|transaction| transaction.create_topic(&topic))) {
            Ok(Ok(created)) => Ok(created.id),
            Ok(Err(error)) if error.code == ErrorCode::TopicAlreadyExists => Err(TopicError::Replaced),
            Ok(Err(error)) | Err(error) => Err(unavailable(format!("cannot create {TOPIC}: {error}"))),
        }
    }

    /// A client that asks for the topic before the first write creates it with the broker's retention.
    fn keep_compacted(&self, topic: &TopicImage) -> Result<(), TopicError> {
        if topic.configs.get(topic_keys::CLEANUP_POLICY.name).is_some_and(|policy| policy == "compact") {
            return Ok(());
        }
        let edits = CONFIGS.map(|(name, value)| (name.to_owned(), AlterConfigOp::Set(value.to_owned())));
        self.topics.alter_configs(TOPIC, &ConfigAlteration::Incremental(edits.into())).map_err(unavailable)
    }

    async fn try_append(&self, topic_id: TopicId, records: &[TopicRecord], deadline: Instant) -> Result<(), Failure> {
        if self.topic_id() != Some(topic_id) {
            return Err(Failure::Fatal(TopicError::Replaced));
        }
        let leader =
            query::leader_id(&self.lifecycle.metadata.image(), TOPIC, 0).ok_or(ErrorCode::LeaderNotAvailable)?;
        // The broker can neither crash nor be reset while its slot is locked.
        let slot = self.lifecycle.lock_slot(leader).await.map_err(|error| Failure::Fatal(unavailable(error)))?;
        let broker = slot.broker.clone().ok_or(ErrorCode::LeaderNotAvailable)?;
        let image = broker.image();
        let topic = image.topic_by_id(topic_id).ok_or(ErrorCode::UnknownTopicId)?;
        let partition = broker.replica_manager.find(topic, 0)?;
        let written = block_in_place(|| {
            let pairs = records.iter().map(|record| (Some(&record.key[..]), record.value.as_deref()));
            let batch = batch::build(pairs, broker.host.now().wall_ms, None);
            let batch = partition.validate(batch, Acks::All).map_err(|rejection| rejection.error)?;
            partition.append(batch, Acks::All, &VerificationGuard::Unchecked)
        })?;
        drop(slot);
        Ok(await_commit(&broker, &partition, written.position, deadline.into_std()).await?)
    }

    fn topic_id(&self) -> Option<TopicId> {
        self.lifecycle.metadata.image().topic(TOPIC).map(|topic| topic.id)
    }
}

fn read_page(partition: &Partition, from: TopicPosition) -> anyhow::Result<TopicPage> {
    let mut page = TopicPage { from, records: Vec::new(), next: from, is_last: true };
    let mut bytes = 0;
    page.next.offset = partition.scan(from.offset, FetchIsolation::HighWatermark, |batch| {
        if bytes >= PAGE_BYTES {
            page.is_last = false;
            return Ok(ControlFlow::Break(()));
        }
        if !batch.is_control() {
            batch.with_max_expanded_bytes(query::search::MAX_PAGE_BYTES).visit_records(|record| {
                if let Some(key) = record.key.filter(|_| record.offset >= from.offset) {
                    bytes += size_of::<TopicRecord>() + record.content_size();
                    page.records.push(TopicRecord { key: key.to_vec(), value: record.value.map(<[u8]>::to_vec) });
                }
            })?;
        }
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(page)
}

fn unavailable(reason: impl ToString) -> TopicError {
    TopicError::Unavailable(reason.to_string())
}

impl From<ErrorCode> for Failure {
    fn from(code: ErrorCode) -> Self {
        KafkaError::from(code).into()
    }
}

impl From<KafkaError> for Failure {
    fn from(error: KafkaError) -> Self {
        match error.code.is_retriable() && error.code != ErrorCode::KafkaStorageError {
            true => Self::Retriable(error.code),
            false => Self::Fatal(unavailable(format!("{TOPIC} answered {}: {error}", error_name(error.code)))),
        }
    }
}
