//! Keeps the state in step with the topic, and lets one write at a time decide on it. Confluent's counterpart is
//! `KafkaStore`.
//!
//! A write reads the topic to its end, decides, appends, and reads its own records back. Look-ups never wait for it.

use std::ops::Deref;
use std::time::Duration;

use parking_lot::RwLockReadGuard;
use tokio::sync::Mutex;

use super::record::RegistryRecord;
use super::state::RegistryState;
use super::{Freshness, RegistryError, SchemaTopic, TopicError, TopicPage, TopicPosition, subject};
use crate::task::{HandoffRwLock, block_in_place};

/// How long a request may wait for the writes, or the load, ahead of it.
const MAX_QUEUE_TIME: Duration = Duration::from_secs(30);
/// How often a write decides again because the topic was replaced under it.
const MAX_ATTEMPTS: usize = 5;
/// A replay may exceed the limit on the state's size, which may have been higher when the topic was written. It stops
/// at this size, or at twice the limit.
const MIN_REPLAY_LIMIT_BYTES: usize = 1 << 30;

pub(super) struct Store {
    topic: Box<dyn SchemaTopic>,
    replayed: HandoffRwLock<Replayed>,
    max_replayed_bytes: usize,
    /// Held for the whole of a write, and of a replay from the start.
    turn: Mutex<()>,
}

#[derive(Default)]
struct Replayed {
    state: RegistryState,
    position: TopicPosition,
    /// Whether the replay has reached the end of this topic, so that the state has every acknowledged write.
    is_loaded: bool,
    /// Counts the changes of the other fields, so that a page is applied only to the state that it was read for.
    changes: u64,
}

/// What a write has decided: the records to append, and what to answer once they are committed.
pub(super) struct Change<T> {
    pub records: Vec<RegistryRecord>,
    pub result: T,
}

/// A read lock on the state. Do not parse a schema, or take a second one, while it is held.
pub(super) struct StateGuard<'a>(RwLockReadGuard<'a, Replayed>);

impl Store {
    pub fn new(topic: Box<dyn SchemaTopic>, max_bytes: usize) -> Self {
        let max_replayed_bytes = max_bytes.saturating_mul(2).max(MIN_REPLAY_LIMIT_BYTES);
        Self { topic, replayed: HandoffRwLock::new(Replayed::default()), max_replayed_bytes, turn: Mutex::default() }
    }

    pub fn state(&self) -> StateGuard<'_> {
        StateGuard(self.replayed.read())
    }

    /// Returns the highest id that a context has ever had, or 0.
    pub fn highest_id(&self, context: &str) -> i32 {
        let replayed = self.state().highest_id(context);
        replayed.max(self.topic.highest_id(context))
    }

    pub async fn refresh(&self) -> Result<(), RegistryError> {
        while self.is_loaded() {
            match self.replay_page(Freshness::Cached).await {
                Ok(false) => {}
                Ok(true) | Err(_) if self.is_loaded() => return Ok(()),
                Ok(true) | Err(_) => break,
            }
        }
        let _turn = self.wait_for_turn().await?;
        if self.is_loaded() { Ok(()) } else { self.replay_to_end().await }
    }

    /// Calls `decide` on a state that has every earlier write, and stores its records.
    pub async fn write<T, F>(&self, decide: impl Fn() -> F) -> Result<T, RegistryError>
    where
        F: Future<Output = Result<Change<T>, RegistryError>>,
    {
        let _turn = self.wait_for_turn().await?;
        for _ in 0..MAX_ATTEMPTS {
            self.replay_to_end().await?;
            let position = self.replayed.read().position;
            let Change { records, result } = decide().await?;
            if records.is_empty() {
                return Ok(result);
            }
            let records = block_in_place(|| {
                self.record_ids(&records).map(|()| records.into_iter().map(RegistryRecord::encode).collect())
            })?;
            match self.topic.append(position, records).await {
                Err(TopicError::Replaced) => {}
                Err(error) => return Err(error.into()),
                Ok(()) => return self.replay_to_end().await.map(|()| result),
            }
        }
        Err(TopicError::Replaced.into())
    }

    fn record_ids(&self, records: &[RegistryRecord]) -> Result<(), TopicError> {
        records.iter().try_for_each(|record| match record {
            RegistryRecord::Schema { subject, value: Some(value), .. } => {
                self.topic.record_id(subject::context_of(subject), value.id)
            }
            _ => Ok(()),
        })
    }

    async fn wait_for_turn(&self) -> Result<tokio::sync::MutexGuard<'_, ()>, RegistryError> {
        let turn = tokio::time::timeout(MAX_QUEUE_TIME, self.turn.lock()).await;
        turn.map_err(|_| RegistryError::timed_out("earlier requests are still waiting for the registry's topic"))
    }

    fn is_loaded(&self) -> bool {
        self.replayed.read().is_loaded
    }

    async fn replay_to_end(&self) -> Result<(), RegistryError> {
        while !self.replay_page(Freshness::Settled).await? {}
        Ok(())
    }

    /// Reads and applies one page. Returns true if that has reached the end.
    async fn replay_page(&self, freshness: Freshness) -> Result<bool, RegistryError> {
        let (position, changes, is_loaded, bytes) = {
            let replayed = self.replayed.read();
            (replayed.position, replayed.changes, replayed.is_loaded, replayed.state.bytes())
        };
        let page = self.topic.read(position, freshness).await?;
        if page.from == position && page.next == position && is_loaded {
            return Ok(page.is_last);
        }
        if page.from == position && bytes > self.max_replayed_bytes {
            let limit = self.max_replayed_bytes;
            return Err(RegistryError::store(format!("the registry's topic holds more than {limit} bytes of schemas")));
        }
        Ok(block_in_place(|| {
            let records = decode(&page);
            // Others may have written ids to the topic. Look-ups go on even if those cannot be stored.
            drop(self.record_ids(&records));
            let mut replayed = self.replayed.write();
            if replayed.changes != changes {
                return false;
            }
            if page.from != position {
                *replayed = Replayed::default();
            }
            records.into_iter().for_each(|record| replayed.state.apply(record));
            replayed.position = page.next;
            replayed.is_loaded |= page.is_last && freshness == Freshness::Settled;
            replayed.changes = changes + 1;
            page.is_last
        }))
    }
}

/// Skips what cannot be read, since any client that may write to the topic can put anything there.
fn decode(page: &TopicPage) -> Vec<RegistryRecord> {
    let mut skipped = None;
    let records = page.records.iter().filter_map(|record| {
        RegistryRecord::decode(record).unwrap_or_else(|error| {
            skipped.get_or_insert((0, error)).0 += 1;
            None
        })
    });
    let records = records.collect();
    if let Some((count, error)) = skipped {
        let offset = page.next.offset;
        let error = error.to_string();
        let error = error[..error.floor_char_boundary(200)].escape_debug();
        tracing::warn!("the schema registry skips {count} record(s) before offset {offset} of its topic: {error}");
    }
    records
}

impl Deref for StateGuard<'_> {
    type Target = RegistryState;

    fn deref(&self) -> &RegistryState {
        &self.0.state
    }
}
