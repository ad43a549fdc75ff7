//! Serves consumers' fetches, and parks a fetch until there is enough to read, like Kafka's `DelayedFetch`.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::{Notify, OwnedSemaphorePermit};

use super::ReplicaManager;
use super::TopicRef;
use super::partition::{ReplicaState, RequiredRole};
use crate::config::broker_keys;
use crate::controller::{MetadataImage, TopicImage};
use crate::host::FileRange;
use crate::replica::{FetchIsolation, ReadLimit};
use crate::wire::{BrokerId, ErrorCode, FetchedRecords, LeaderEpoch, Offset, ProducerId, TopicPartition};

/// The most bytes that one response copies into memory when it cannot keep any more files open. The next fetch gets the
/// rest.
pub(crate) const MAX_COPIED_BYTES: usize = 4 * 1024 * 1024;

pub(crate) struct FetchParams<'a> {
    pub fetcher: Fetcher<'a>,
    pub isolation: FetchIsolation,
    pub min_bytes: usize,
    pub max_bytes: usize,
    /// Whether even the first batch must fit into its limit, as before Fetch 3 (KIP-74).
    pub hard_max_bytes_limit: bool,
    pub deadline: Instant,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fetcher<'a> {
    /// A consumer whose Fetch version has no rack id (before KIP-392). Only the leader serves it.
    ConsumerWithoutRack,
    Consumer {
        rack: &'a str,
    },
    /// A client that sends a replica id. It may read up to the log end offset, but does not affect the ISR or the high
    /// watermark.
    Replica(BrokerId),
}

#[derive(Clone)]
pub(crate) struct FetchPartition {
    pub topic: TopicRef,
    /// The topic's name when the partition was first requested. A fetch session keeps it even after the topic is
    /// deleted.
    pub topic_name: Option<Arc<str>>,
    pub index: i32,
    pub offset: Offset,
    pub max_bytes: usize,
    pub leader_epoch: Option<LeaderEpoch>,
    pub last_fetched_epoch: Option<LeaderEpoch>,
}

pub(crate) struct FetchedPartition {
    pub log_start_offset: Offset,
    pub high_watermark: Offset,
    pub last_stable_offset: Offset,
    pub records: Option<FetchedRecords>,
    /// The aborted transactions among the records, by producer and first offset. Set only for `read_committed`.
    pub aborted: Option<Vec<(ProducerId, Offset)>>,
    pub diverging_epoch: Option<DivergingEpoch>,
    pub preferred_replica: Option<BrokerId>,
    /// More records are available now, in the next segment or beyond this response's limit, so the fetch must not wait.
    has_more: bool,
}

/// The last leader epoch that the fetcher's log shares with this one, and that epoch's end offset here (KIP-595).
#[derive(Clone, Copy)]
pub(crate) struct DivergingEpoch {
    pub epoch: LeaderEpoch,
    pub end_offset: Offset,
}

type FetchResult = Result<FetchedPartition, ErrorCode>;

impl ReplicaManager {
    /// Reads the partitions, and returns one result for each. It waits until they hold `min_bytes` in all, a partition
    /// has an error or a redirect, or the deadline passes.
    pub async fn fetch(&self, params: &FetchParams<'_>, requested: &[&FetchPartition]) -> Vec<FetchResult> {
        let waiter = Arc::new(Notify::new());
        loop {
            let outcomes = self.read_all(params, requested, &waiter);
            let bytes: usize = outcomes.iter().flatten().map(FetchedPartition::size).sum();
            let is_complete =
                outcomes.iter().any(|outcome| outcome.as_ref().map_or(true, FetchedPartition::completes_fetch));
            if requested.is_empty()
                || is_complete
                || bytes >= params.min_bytes
                || self.context.services.host.now().instant >= params.deadline
            {
                return outcomes;
            }
            // Drop the records while waiting for more. Otherwise they would hold files or memory for as long as the
            // client chooses to wait.
            let unchanged = (bytes == 0).then_some(outcomes);
            if tokio::time::timeout_at(params.deadline.into(), waiter.notified()).await.is_err() {
                return unchanged.unwrap_or_else(|| self.read_all(params, requested, &waiter));
            }
        }
    }

    fn read_all(
        &self,
        params: &FetchParams<'_>,
        requested: &[&FetchPartition],
        waiter: &Arc<Notify>,
    ) -> Vec<FetchResult> {
        let image = self.context.metadata.image();
        let mut taken = 0;
        let mut copied = 0;
        let read = |requested: &FetchPartition| {
            let partition = self.find(requested.resolve(&image)?, requested.index)?;
            let fd_permit = self.storage.try_acquire_fd_permit();
            let room = if fd_permit.is_some() { usize::MAX } else { MAX_COPIED_BYTES.saturating_sub(copied) };
            let max_bytes = requested.max_bytes.min(params.max_bytes.saturating_sub(taken));
            let min_one_batch = taken == 0 && !params.hard_max_bytes_limit;
            let limit = ReadLimit { max_bytes: max_bytes.min(room), min_one_batch };
            let mut state = partition.lock();
            let (mut fetched, range) = state.fetch(&image, params, requested, limit)?;
            let size = range.as_ref().map_or(0, |range| range.len);
            if taken + size < params.min_bytes {
                state.watch(waiter);
            }
            drop(state);
            taken += size;
            if fd_permit.is_none() {
                copied += size;
            }
            fetched.has_more |= room < max_bytes && copied > 0;
            fetched.records = range.map(|range| to_record_set(range, fd_permit, &partition.name)).transpose()?;
            Ok(fetched)
        };
        requested.iter().copied().map(read).collect()
    }
}

/// Returns the range to be sent from its file, or a copy of it if there is no permit to keep that open.
pub(crate) fn to_record_set(
    range: FileRange,
    fd_permit: Option<OwnedSemaphorePermit>,
    name: &TopicPartition,
) -> Result<FetchedRecords, ErrorCode> {
    if let Some(fd_permit) = fd_permit {
        return Ok(FetchedRecords::File(range, fd_permit));
    }
    range.read().map(FetchedRecords::Memory).map_err(|error| {
        tracing::error!("cannot read from {name}: {error}");
        ErrorCode::KafkaStorageError
    })
}

impl FetchPartition {
    pub fn resolve<'a>(&self, image: &'a MetadataImage) -> Result<&'a TopicImage, ErrorCode> {
        let topic = self.topic.resolve(image).or_else(|unknown| {
            image.topic(self.topic_name.as_deref().ok_or(unknown)?).ok_or(ErrorCode::UnknownTopicOrPartition)
        })?;
        topic.partition(self.index).ok_or(ErrorCode::UnknownTopicOrPartition)?;
        match self.topic {
            TopicRef::Id(id) if id != topic.id => Err(ErrorCode::InconsistentTopicId),
            _ => Ok(topic),
        }
    }
}

impl FetchedPartition {
    pub fn size(&self) -> usize {
        self.records.as_ref().map_or(0, FetchedRecords::size)
    }

    pub(super) fn is_redirect(&self) -> bool {
        self.diverging_epoch.is_some() || self.preferred_replica.is_some()
    }

    fn completes_fetch(&self) -> bool {
        self.is_redirect() || self.has_more
    }
}

impl ReplicaState {
    /// Reads one partition under its lock. The records are returned as a file range, so that any copying happens after
    /// the lock is released.
    fn fetch(
        &mut self,
        image: &MetadataImage,
        params: &FetchParams<'_>,
        requested: &FetchPartition,
        limit: ReadLimit,
    ) -> Result<(FetchedPartition, Option<FileRange>), ErrorCode> {
        let required = match params.fetcher {
            Fetcher::Consumer { .. } => RequiredRole::AnyReplica,
            Fetcher::ConsumerWithoutRack | Fetcher::Replica(_) => RequiredRole::Leader,
        };
        self.check_epoch_and_role(requested.leader_epoch, required)?;
        let mut fetched = FetchedPartition {
            log_start_offset: self.replica.log_start_offset(),
            high_watermark: self.replica.high_watermark(),
            last_stable_offset: self.replica.last_stable_offset(),
            records: None,
            aborted: None,
            diverging_epoch: None,
            preferred_replica: None,
            has_more: false,
        };
        match params.fetcher {
            Fetcher::Consumer { rack } => {
                fetched.preferred_replica = self.preferred_read_replica(image, rack, requested.offset)
            }
            Fetcher::Replica(id) if self.leader_state()?.follower(id).is_none() => {
                return Err(requested
                    .leader_epoch
                    .map_or(ErrorCode::NotLeaderOrFollower, |_| ErrorCode::UnknownLeaderEpoch));
            }
            _ => {}
        }
        if let Some(epoch) = requested.last_fetched_epoch.filter(|_| !fetched.is_redirect()) {
            fetched.diverging_epoch = self.diverging_epoch(epoch, requested.offset)?;
        }
        if fetched.is_redirect() {
            return Ok((fetched, None));
        }
        let read = self.replica.read(requested.offset, limit, params.isolation).map_err(|error| error.code)?;
        fetched.has_more = read.more_in_later_segment || (params.hard_max_bytes_limit && read.is_first_batch_too_large);
        fetched.aborted = (params.isolation == FetchIsolation::TxnCommitted && !read.is_first_batch_too_large)
            .then_some(read.aborted_transactions);
        Ok((fetched, read.records.filter(|range| range.len > 0)))
    }

    /// Checks whether a fetcher at `offset`, whose last record has `last_epoch`, holds records that this log does not.
    /// If so, it returns where to truncate.
    pub(super) fn diverging_epoch(
        &self,
        last_epoch: LeaderEpoch,
        offset: Offset,
    ) -> Result<Option<DivergingEpoch>, ErrorCode> {
        let (epoch, end_offset) = self.replica.end_offset_for_epoch(last_epoch).ok_or(ErrorCode::OffsetOutOfRange)?;
        if offset < self.replica.log_start_offset() {
            return Err(ErrorCode::OffsetOutOfRange);
        }
        Ok((epoch < last_epoch || end_offset < offset).then_some(DivergingEpoch { epoch, end_offset }))
    }

    /// Returns the follower that Kafka's `RackAwareReplicaSelector` would choose as the consumer's preferred read
    /// replica.
    fn preferred_read_replica(&mut self, image: &MetadataImage, rack: &str, offset: Offset) -> Option<BrokerId> {
        if rack.is_empty()
            || !image.broker_defaults.get(broker_keys::REPLICA_SELECTOR_CLASS)?.ends_with("RackAwareReplicaSelector")
        {
            return None;
        }
        let in_rack = |id| image.brokers.get(&id).is_some_and(|at| at.registration.rack.as_deref() == Some(rack));
        let leader_state = self.leader_state().ok()?;
        let is_follower = |id| leader_state.followers.iter().any(|follower| follower.id == id);
        if leader_state.isr.iter().any(|id| !is_follower(*id) && in_rack(*id)) {
            return None;
        }
        let same_rack = leader_state.in_sync().filter(|follower| in_rack(follower.id));
        let candidates = same_rack
            .filter(|follower| follower.offsets.is_some_and(|at| (at.start_offset..=at.end_offset).contains(&offset)));
        candidates.max_by_key(|follower| follower.end_offset()).map(|follower| follower.id)
    }
}
