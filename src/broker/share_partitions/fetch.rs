//! Reads and acquires records for a ShareFetch, and parks it until there are some, like Kafka's `DelayedShareFetch`.
//!
//! A waiting fetch is woken when a partition's high watermark moves, and when a share partition's transitions complete.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::Notify;

use super::handle::{Inactive, SharePartitionHandle};
use super::log_batches::LogBatches;
use super::share_partition::SharePartition;
use super::{AcquireRequest, AcquiredRecords, DeliveryConfig, ShareFetchContext, events};
use crate::broker::Broker;
use crate::event::{Event, ShareOutcome};
use crate::host::FileRange;
use crate::release::switches::share_fetch::FETCHES_FOR_NO_RECORDS_ARE_SKIPPED;
use crate::replica::ReadLimit;
use crate::replica_manager::{MAX_COPIED_BYTES, PartitionKey, ShareRead, to_record_set};
use crate::wire::{ErrorCode, FetchedRecords, Offset};

pub(crate) struct ShareFetchParams<'a> {
    pub client_id: &'a str,
    pub session: &'a ShareFetchContext<'a>,
    pub config: &'a DeliveryConfig,
    pub acquire: AcquireRequest,
    pub min_bytes: usize,
    pub max_bytes: usize,
    pub deadline: Instant,
}

/// Whole batches, and the offsets in them that the member has acquired.
pub(crate) struct ShareRecords {
    pub records: FetchedRecords,
    pub acquired: Vec<AcquiredRecords>,
}

/// A partition that is loading, or has as many records in flight as it may, has no result.
pub(crate) type ShareFetchResults = BTreeMap<PartitionKey, Result<Option<ShareRecords>, ErrorCode>>;

struct DelayedShareFetch<'a> {
    broker: &'a Broker,
    params: &'a ShareFetchParams<'a>,
    handles: Vec<Arc<SharePartitionHandle>>,
    /// The share partitions that this fetch has begun to load.
    newly_loaded: BTreeSet<PartitionKey>,
    waiter: Arc<Notify>,
}

/// What one attempt has read so far.
#[derive(Default)]
struct FetchAttempt {
    bytes: usize,
    copied_bytes: usize,
    records: i64,
    /// Whether the response is due, whatever it has.
    must_respond: bool,
}

impl Broker {
    pub async fn share_fetch(
        self: &Arc<Self>,
        params: &ShareFetchParams<'_>,
        mut partitions: Vec<PartitionKey>,
    ) -> ShareFetchResults {
        let mut errors = ShareFetchResults::new();
        let wants_nothing =
            params.acquire.max_records == 0 && params.config.kafka_version.has(FETCHES_FOR_NO_RECORDS_ARE_SKIPPED);
        if partitions.is_empty() || params.max_bytes == 0 || wants_nothing {
            return errors;
        }
        // Each request starts at another partition, so that none is starved.
        let first = params.session.epoch.max(0) as usize % partitions.len();
        partitions.rotate_left(first);
        let mut fetch = DelayedShareFetch {
            broker: self,
            params,
            handles: Vec::new(),
            newly_loaded: BTreeSet::new(),
            waiter: Arc::default(),
        };
        let image = self.image();
        for key in partitions {
            match self.load_share_partition(&image, params.session.key.group_id, key) {
                Ok((handle, is_new)) => {
                    fetch.newly_loaded.extend(is_new.then_some(key));
                    fetch.handles.push(handle);
                }
                Err(error) => {
                    errors.insert(key, Err(error));
                }
            }
        }
        drop(image);
        if !fetch.handles.is_empty() {
            fetch.wait_until_loaded().await;
            errors.append(&mut fetch.run().await);
        }
        errors
    }
}

impl DelayedShareFetch<'_> {
    /// Waits for the share partitions that this fetch has begun to load, so that each has its start offset by the response.
    async fn wait_until_loaded(&self) {
        for handle in self.handles.iter().filter(|handle| self.newly_loaded.contains(&handle.key)) {
            loop {
                handle.watch(&self.waiter);
                if handle.with_partition(|_| ()) != Err(Inactive::Loading) || !self.wait().await {
                    break;
                }
            }
        }
    }

    async fn run(&self) -> ShareFetchResults {
        let mut is_expired = self.broker.host.now().instant >= self.params.deadline;
        loop {
            if let Some(results) = self.try_complete(is_expired) {
                return results;
            }
            is_expired = !self.wait().await;
            // Records that were acquired for a closed session would be released only when their locks end.
            if !self.broker.share_partitions.is_open(self.params.session) {
                return ShareFetchResults::new();
            }
        }
    }

    /// Returns false if the deadline has passed.
    async fn wait(&self) -> bool {
        let deadline = self.params.deadline;
        self.broker.host.now().instant < deadline
            && tokio::time::timeout_at(deadline.into(), self.waiter.notified()).await.is_ok()
    }

    /// As in Kafka, a share partition that fails to load does not end the wait, which keeps its clients from spinning.
    fn try_complete(&self, is_expired: bool) -> Option<ShareFetchResults> {
        let mut results = ShareFetchResults::new();
        let mut attempt = FetchAttempt { must_respond: is_expired, ..FetchAttempt::default() };
        let mut acquirable = Vec::new();
        // As in Kafka, a partition that has advanced since the last fetch is read after those that have not.
        let mut advanced = Vec::new();
        for handle in &self.handles {
            handle.watch(&self.waiter);
            match handle.with_partition(|partition| partition.next_fetch_offset(self.params.config)) {
                Ok(Some(offset)) if handle.repeats_fetch_offset(offset) => acquirable.push((&**handle, offset)),
                Ok(Some(offset)) => advanced.push((&**handle, offset)),
                Ok(None) | Err(Inactive::Loading) => {}
                Err(Inactive::FailedToLoad(error)) => {
                    results.insert(handle.key, Err(error));
                }
                Err(Inactive::Unloaded) => attempt.must_respond = true,
            }
        }
        acquirable.append(&mut advanced);
        let partition_max_bytes = (self.params.max_bytes / acquirable.len().max(1)).max(1);
        if self.params.min_bytes > 1 && !attempt.must_respond && !self.has_min_bytes(&acquirable, partition_max_bytes) {
            return None;
        }
        attempt.must_respond |= self.params.min_bytes == 0 && !acquirable.is_empty();
        for (handle, _) in acquirable {
            // Kafka responds once one share partition has loaded and has records, and leaves the others to the next fetch.
            if attempt.records > 0 && self.newly_loaded.contains(&handle.key) {
                continue;
            }
            let result = self.fetch_partition(handle, partition_max_bytes, &mut attempt);
            attempt.must_respond |= result.is_err();
            if let Err(ErrorCode::NotLeaderOrFollower | ErrorCode::UnknownTopicOrPartition) = result {
                self.broker.share_partitions.unload(handle, None);
            } else {
                results.insert(handle.key, result);
            }
        }
        (attempt.must_respond || attempt.bytes > 0).then_some(results)
    }

    fn has_min_bytes(&self, acquirable: &[(&SharePartitionHandle, Offset)], max_bytes: usize) -> bool {
        let limit = ReadLimit { max_bytes, min_one_batch: true };
        let available = acquirable.iter().map(|(handle, offset)| match self.read(handle, *offset, limit) {
            Ok(ShareRead::Records(read)) if !read.more_in_later_segment => {
                read.records.map_or(0, |range| range.len.min(max_bytes))
            }
            Ok(ShareRead::BlockedByTransaction(_)) => 0,
            _ => self.params.min_bytes,
        });
        available.sum::<usize>() >= self.params.min_bytes
    }

    fn fetch_partition(
        &self,
        handle: &SharePartitionHandle,
        max_bytes: usize,
        attempt: &mut FetchAttempt,
    ) -> Result<Option<ShareRecords>, ErrorCode> {
        let fd_permit = self.broker.replica_manager.storage.try_acquire_fd_permit();
        let room = if fd_permit.is_some() { usize::MAX } else { MAX_COPIED_BYTES.saturating_sub(attempt.copied_bytes) };
        let max_bytes = max_bytes.min(self.params.max_bytes.saturating_sub(attempt.bytes)).min(room);
        let limit = ReadLimit { max_bytes, min_one_batch: attempt.bytes == 0 };
        let acquired = handle.with_partition(|partition| self.acquire(handle, partition, limit, attempt));
        let Some((range, acquired)) = acquired.unwrap_or(Ok(None))? else { return Ok(None) };
        let count = acquired.iter().map(AcquiredRecords::count).sum();
        events::count(self.broker, ShareOutcome::Acquired, count);
        attempt.records += count;
        attempt.copied_bytes += if fd_permit.is_none() { range.len } else { 0 };
        Ok(Some(ShareRecords { records: to_record_set(range, fd_permit, &handle.partition.name)?, acquired }))
    }

    /// Runs under the share partition's lock, so that no other fetch reads from the same offset meanwhile.
    fn acquire(
        &self,
        handle: &SharePartitionHandle,
        partition: &mut SharePartition,
        limit: ReadLimit,
        attempt: &mut FetchAttempt,
    ) -> Result<Option<(FileRange, Vec<AcquiredRecords>)>, ErrorCode> {
        let ShareFetchParams { config, acquire, .. } = self.params;
        let Some(fetch_offset) = partition.next_fetch_offset(config) else { return Ok(None) };
        let read = match self.read(handle, fetch_offset, limit)? {
            ShareRead::Records(read) => read,
            ShareRead::BelowLogStart(log_start_offset) => {
                partition.on_log_start_offset(log_start_offset);
                attempt.must_respond = true;
                return Ok(None);
            }
            ShareRead::BlockedByTransaction(last_stable_offset) => {
                let (client_id, partition) = (self.params.client_id, &handle.partition.name);
                let event = Event::FetchBlockedByTransaction { client_id, partition, last_stable_offset };
                self.broker.services.events.emit(event);
                return Ok(None);
            }
        };
        let Some(range) = read.records else { return Ok(None) };
        attempt.bytes += range.len;
        let request = AcquireRequest { max_records: acquire.max_records - attempt.records, ..acquire.clone() };
        if request.max_records <= 0 {
            return Ok(None);
        }
        let last_needed =
            |base_offset: Offset| partition.last_offset_needed(fetch_offset.max(base_offset), request.max_records);
        let log = LogBatches::read(range, limit, read.aborted_transactions, last_needed).map_err(|error| {
            tracing::error!("cannot read from {}: {error}", handle.partition.name);
            ErrorCode::KafkaStorageError
        })?;
        let now = self.broker.host.now().instant;
        let acquired =
            partition.acquire(&request, fetch_offset, &log.batches, config, now).map_err(|error| error.code)?;
        let offsets = acquired.first().zip(acquired.last()).map(|(first, last)| first.first_offset..=last.last_offset);
        Ok(offsets.map(|offsets| (log.slice(offsets), acquired)))
    }

    fn read(&self, handle: &SharePartitionHandle, offset: Offset, limit: ReadLimit) -> Result<ShareRead, ErrorCode> {
        let isolation = self.params.config.isolation;
        handle.partition.read_for_share_group(handle.leader_start_epoch, offset, limit, isolation, &self.waiter)
    }
}
