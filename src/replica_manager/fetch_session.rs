//! Incremental fetch sessions (KIP-227), like Kafka's `FetchSessionCache`.
//!
//! The broker remembers a client's partitions. Later requests list only the partitions whose fetch position changed,
//! and responses list only those with records, an error or new offsets.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{FetchPartition, FetchedPartition, TopicRef};
use crate::config::MAX_TOPIC_NAME_LENGTH;
use crate::host::Host;
use crate::limit::{SharedCounter, Usage};
use crate::wire::{ErrorCode, Offset};

/// The session epoch of a request that creates a session, and of one that closes its session or uses none.
const INITIAL_EPOCH: i32 = 0;
const FINAL_EPOCH: i32 = -1;
/// How long a session must have been unused before a new one may take its slot, as in Kafka.
const EVICTABLE_AFTER: Duration = Duration::from_secs(120);

type Key = (TopicRef, i32);

pub(crate) struct FetchSessionCache {
    slots: usize,
    /// Counts the partitions in the sessions of all brokers, which have a common limit.
    cached_partitions: Arc<SharedCounter>,
    sessions: Mutex<BTreeMap<i32, FetchSession>>,
}

pub(crate) struct SessionRequest {
    pub id: i32,
    pub epoch: i32,
    pub uses_topic_ids: bool,
    pub partitions: Vec<FetchPartition>,
    pub forgotten: Vec<Key>,
}

/// One fetch in progress, with every partition that it reads, including those that come from its session.
pub(crate) struct FetchContext {
    /// The session id, or zero for a fetch without a session.
    pub id: i32,
    pub partitions: Vec<FetchPartition>,
    pub incremental: bool,
}

struct FetchSession {
    next_epoch: i32,
    uses_topic_ids: bool,
    last_used: Instant,
    partitions: BTreeMap<Key, CachedPartition>,
    usage: Usage,
    last_position: u64,
}

struct CachedPartition {
    requested: FetchPartition,
    /// Partitions are read in ascending order of this, which starts as the order of the session's first response. A
    /// partition that returns records moves to the end, so that none starves.
    position: u64,
    /// The log start offset and high watermark that were last sent to the client.
    reported: Option<(Offset, Offset)>,
}

impl FetchSessionCache {
    pub fn new(slots: usize, cached: Arc<SharedCounter>) -> Self {
        Self { slots, cached_partitions: cached, sessions: Mutex::default() }
    }

    pub fn begin(&self, request: SessionRequest, host: &Host) -> Result<FetchContext, ErrorCode> {
        if (request.id, request.epoch) == (0, FINAL_EPOCH) {
            return Ok(FetchContext::sessionless(request.partitions));
        }
        let now = host.now().instant;
        let mut sessions = self.sessions.lock();
        if matches!(request.epoch, INITIAL_EPOCH | FINAL_EPOCH) {
            sessions.remove(&request.id);
            if request.epoch == FINAL_EPOCH
                || !self.make_room(&mut sessions, 1, &Vec::from_iter(&request.partitions), now)
            {
                return Ok(FetchContext::sessionless(request.partitions));
            }
            let mut ids = std::iter::repeat_with(|| host.random.in_range(1..i32::MAX as usize) as i32);
            let id = ids.find(|id| !sessions.contains_key(id)).unwrap_or_default();
            let session = sessions.entry(id).or_insert(FetchSession::new(
                request.uses_topic_ids,
                self.cached_partitions.new_usage(),
                now,
            ));
            return Ok(FetchContext {
                id,
                partitions: session.apply_request(request.partitions, &[], now),
                incremental: false,
            });
        }
        let session = sessions.get_mut(&request.id).ok_or(ErrorCode::FetchSessionIdNotFound)?;
        session.check(&request)?;
        session.last_used = now;
        let is_new =
            |requested: &&FetchPartition| !session.partitions.contains_key(&(requested.topic.clone(), requested.index));
        let added = Vec::from_iter(request.partitions.iter().filter(is_new));
        if !self.make_room(&mut sessions, 0, &added, now) {
            // The client falls back to full fetches, as it does after any session eviction.
            sessions.remove(&request.id);
        }
        let session = sessions.get_mut(&request.id).ok_or(ErrorCode::FetchSessionIdNotFound)?;
        let requested = session.apply_request(request.partitions.clone(), &request.forgotten, now);
        if requested.is_empty() {
            sessions.remove(&request.id);
            return Ok(FetchContext::sessionless(request.partitions));
        }
        Ok(FetchContext { id: request.id, partitions: requested, incremental: true })
    }

    /// Returns the partitions that an incremental fetch with this session id and epoch reads without listing them.
    pub fn partitions_of(&self, id: i32, epoch: i32) -> Vec<(Arc<str>, i32)> {
        let sessions = self.sessions.lock();
        let cached = sessions
            .get(&id)
            .filter(|session| session.next_epoch == epoch)
            .into_iter()
            .flat_map(|session| session.partitions.values());
        cached.filter_map(|cached| Some((cached.requested.topic_name.clone()?, cached.requested.index))).collect()
    }

    /// Updates the session, and removes the results that an incremental response leaves out because nothing has
    /// changed.
    pub fn finish(
        &self,
        fetch: &FetchContext,
        outcomes: &mut Vec<(&FetchPartition, Result<FetchedPartition, ErrorCode>)>,
    ) {
        if fetch.id != 0
            && let Some(session) = self.sessions.lock().get_mut(&fetch.id)
        {
            outcomes.retain(|(requested, outcome)| {
                session.update_response_data(requested, outcome.as_ref().ok(), fetch.incremental)
            });
        }
    }

    /// Ends a fetch whose results are not sent, in place of [`Self::finish`]. Returns the session id for its empty
    /// response: an existing session goes on, and a new one is dropped.
    pub fn abandon(&self, fetch: &FetchContext) -> i32 {
        if fetch.incremental {
            return fetch.id;
        }
        self.sessions.lock().remove(&fetch.id);
        0
    }

    /// Returns true if the cache can take `slots` more sessions and these partitions. If it is full, it first evicts
    /// the sessions that have long been unused.
    fn make_room(
        &self,
        sessions: &mut BTreeMap<i32, FetchSession>,
        slots: usize,
        partitions: &[&FetchPartition],
        now: Instant,
    ) -> bool {
        let fits = |taken: usize| taken + slots <= self.slots && self.cached_partitions.has_room_for(partitions.len());
        if !fits(sessions.len()) {
            sessions.retain(|_, session| now - session.last_used < EVICTABLE_AFTER);
        }
        // Names longer than any topic's are not cached: one could take a hundred times the memory of its partition's
        // entry.
        let mut names = partitions.iter().filter_map(|requested| requested.topic_name.as_ref());
        fits(sessions.len()) && names.all(|name| name.len() <= MAX_TOPIC_NAME_LENGTH)
    }
}

impl FetchContext {
    /// Creates a fetch without a session. A partition that is listed twice keeps its first position and its last
    /// parameters.
    fn sessionless(requested: Vec<FetchPartition>) -> Self {
        let mut places = BTreeMap::new();
        let mut distinct = Vec::with_capacity(requested.len());
        for partition in requested {
            match *places.entry((partition.topic.clone(), partition.index)).or_insert(distinct.len()) {
                place if place < distinct.len() => distinct[place] = partition,
                _ => distinct.push(partition),
            }
        }
        Self { id: 0, partitions: distinct, incremental: false }
    }
}

impl FetchSession {
    fn new(uses_topic_ids: bool, usage: Usage, now: Instant) -> Self {
        Self {
            next_epoch: INITIAL_EPOCH,
            uses_topic_ids,
            last_used: now,
            partitions: BTreeMap::new(),
            usage,
            last_position: 0,
        }
    }

    fn check(&self, request: &SessionRequest) -> Result<(), ErrorCode> {
        if request.epoch != self.next_epoch {
            Err(ErrorCode::InvalidFetchSessionEpoch)
        } else if request.uses_topic_ids != self.uses_topic_ids {
            Err(ErrorCode::FetchSessionTopicIdError)
        } else {
            Ok(())
        }
    }

    /// Applies a request's added and forgotten partitions, and returns all partitions to read, in order.
    fn apply_request(&mut self, changed: Vec<FetchPartition>, forgotten: &[Key], now: Instant) -> Vec<FetchPartition> {
        self.next_epoch = self.next_epoch.checked_add(1).unwrap_or(1);
        self.last_used = now;
        for requested in changed {
            self.last_position += 1;
            let fresh = CachedPartition { requested: requested.clone(), position: self.last_position, reported: None };
            let key = (requested.topic.clone(), requested.index);
            let cached = &mut self.partitions.entry(key).or_insert(fresh).requested;
            *cached = FetchPartition { topic_name: cached.topic_name.take().or(requested.topic_name), ..requested };
        }
        for key in forgotten {
            self.partitions.remove(key);
        }
        self.usage.set(self.partitions.len());
        let mut cached: Vec<_> = self.partitions.values().collect();
        cached.sort_by_key(|cached| cached.position);
        cached.into_iter().map(|cached| cached.requested.clone()).collect()
    }

    /// Records a partition's result, where `fetched` is None for an error. Returns true if the response must include
    /// the partition.
    fn update_response_data(
        &mut self,
        requested: &FetchPartition,
        fetched: Option<&FetchedPartition>,
        incremental: bool,
    ) -> bool {
        let Some(cached) = self.partitions.get_mut(&(requested.topic.clone(), requested.index)) else { return true };
        let offsets = fetched.map(|fetched| (fetched.log_start_offset, fetched.high_watermark));
        let moved = std::mem::replace(&mut cached.reported, offsets) != offsets;
        let has_records = fetched.is_some_and(|fetched| fetched.size() > 0);
        if has_records || !incremental {
            self.last_position += 1;
            cached.position = self.last_position;
        }
        !incremental || moved || has_records || fetched.is_none_or(FetchedPartition::is_redirect)
    }
}
