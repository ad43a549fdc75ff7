//! Read operations, which see only committed state and respond even while the shard's log cannot commit.
//!
//! A shard's state is always at the end of its log. Normally the high watermark follows at once, so a read uses that
//! state and waits for the commit. If the commit takes too long, the shard replays its log up to the high watermark
//! into a second copy, the [`CommittedSnapshot`]. Reads use that copy until the log is fully committed again.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use super::{CoordinatorRuntime, LoadedShard, ShardContext, Uncommitted, replay};
use crate::coordinator::coordinator_error;
use crate::coordinator::shard::{CoordinatorShard, ReadView};
use crate::limit::Limits;
use crate::replica::FetchIsolation;
use crate::replica_manager::LogPosition;
use crate::task::block_in_place;
use crate::wire::schema::SchemaReader;
use crate::wire::{ErrorCode, Offset};

/// How long a read waits for a commit before it builds a snapshot. Healthy followers replicate much sooner.
const MAX_COMMIT_WAIT: Duration = Duration::from_millis(100);

/// A shard's state as of its high watermark.
pub(super) struct CommittedSnapshot<M> {
    state: M,
    /// The offset of the first record that the snapshot has not applied.
    end_offset: Offset,
}

impl<M: CoordinatorShard> CoordinatorRuntime<M> {
    /// Reads the committed state of the shard that owns `key`. `read` may be called twice.
    ///
    /// A read never returns older state than a previous coordinator acknowledged. So if a previous coordinator wrote a
    /// record for `key` that is not yet known to be committed, the read waits for that record, as a write would.
    pub async fn read<T>(&self, key: &str, read: impl Fn(ReadView<'_, M>) -> T) -> Result<T, ErrorCode> {
        // One request may name any number of keys, so yield to other connections now and then.
        tokio::task::consume_budget().await;
        self.events.wait_for_room().await;
        let shard = self.active_shard_for(key)?;
        let latest = self.read_latest(&shard, &read)?;
        if let Some(value) = once_committed(latest, self.now() + MAX_COMMIT_WAIT).await {
            return Ok(value);
        }
        if let Some(position) =
            self.run_operation(&shard, |loaded, _| self.previous_leader_write(&shard, loaded, key))?.value?
        {
            self.await_commit(shard.pending((), position)).await?;
        }
        self.read_snapshot(&shard, &read)
    }

    /// Reads the committed state of every active shard. Shards that cannot be loaded are left out. Fails while one
    /// is loading.
    pub async fn read_all<T>(&self, read: impl Fn(ReadView<'_, M>) -> T) -> Result<Vec<T>, ErrorCode> {
        self.events.wait_for_room().await;
        let shards: Vec<_> = self.shards.lock().values().cloned().collect();
        shards.iter().try_for_each(|shard| self.check_active(shard))?;
        let deadline = self.now() + MAX_COMMIT_WAIT;
        let mut values = Vec::new();
        let started: Vec<_> = shards.iter().map(|shard| self.read_latest(shard, &read)).collect();
        for (shard, latest) in shards.iter().zip(started) {
            let Ok(latest) = latest else { continue };
            values.extend(once_committed(latest, deadline).await.or_else(|| self.read_snapshot(shard, &read).ok()));
        }
        Ok(values)
    }

    /// Reads the state at the end of the log. The value is None if the shard already has a snapshot, because its
    /// commits lag.
    fn read_latest<T>(
        &self,
        shard: &ShardContext<M>,
        read: &impl Fn(ReadView<'_, M>) -> T,
    ) -> Result<Uncommitted<Option<T>>, ErrorCode> {
        self.run_operation(shard, |LoadedShard { state, snapshot, .. }, context| {
            let view = ReadView { committed: &*state, latest: &*state, committed_offset: context.base_offset };
            snapshot.is_none().then(|| read(view))
        })
    }

    fn read_snapshot<T>(&self, shard: &ShardContext<M>, read: &impl Fn(ReadView<'_, M>) -> T) -> Result<T, ErrorCode> {
        let result = self.run_operation(shard, |loaded, _| {
            let snapshot = self.update_snapshot(shard, &mut loaded.snapshot)?;
            Ok(read(ReadView {
                committed: &snapshot.state,
                latest: &loaded.state,
                committed_offset: snapshot.end_offset,
            }))
        });
        result?.value
    }

    /// Creates the snapshot if there is none, and replays the log into it up to the high watermark.
    fn update_snapshot<'a>(
        &self,
        shard: &ShardContext<M>,
        slot: &'a mut Option<CommittedSnapshot<M>>,
    ) -> Result<&'a CommittedSnapshot<M>, ErrorCode> {
        let mut snapshot = slot.take().unwrap_or_else(|| {
            // The snapshot gets its own limits. Otherwise the shard's contents would count twice against the cluster's.
            let limits = Limits::new(&self.replicas.context.metadata.image().broker_defaults);
            CommittedSnapshot { state: (self.new_shard)(&limits), end_offset: 0 }
        });
        if snapshot.end_offset < shard.high_watermark() {
            let CommittedSnapshot { state, end_offset } = &mut snapshot;
            *end_offset = replay(&shard.partition, state, *end_offset, FetchIsolation::HighWatermark)?;
        }
        Ok(slot.insert(snapshot))
    }

    /// Finds the last record for `key` that a previous leader wrote and the snapshot lacks. A read must wait for its
    /// commit. A transaction marker has no such key, so it counts for every key.
    fn previous_leader_write(
        &self,
        shard: &ShardContext<M>,
        loaded: &mut LoadedShard<M>,
        key: &str,
    ) -> Result<Option<LogPosition>, ErrorCode> {
        let from = self.update_snapshot(shard, &mut loaded.snapshot)?.end_offset;
        let inherited_end = shard.partition.lock().leader_state().map_err(coordinator_error)?.leader_start_offset;
        if from >= inherited_end {
            return Ok(None);
        }
        let mut end_offset = None;
        let scanned = block_in_place(|| {
            shard.partition.scan(from, FetchIsolation::LogEnd, |batch| {
                if batch.base_offset() >= inherited_end {
                    return Ok(ControlFlow::Break(()));
                }
                let mut is_for_key = batch.is_control();
                batch.visit_records(|record| {
                    is_for_key |= record.key.is_some_and(|stored| starts_with_id(stored, key))
                })?;
                end_offset = is_for_key.then(|| batch.next_offset()).or(end_offset);
                Ok(ControlFlow::Continue(()))
            })
        });
        scanned.or(Err(ErrorCode::CoordinatorNotAvailable))?;
        Ok(end_offset.map(|end_offset| LogPosition { leader_epoch: shard.coordinator_epoch, end_offset }))
    }
}

/// Waits for the commit, and returns the value. Returns None if there is no value, or if the deadline passes first.
async fn once_committed<T>(pending: Uncommitted<Option<T>>, deadline: Instant) -> Option<T> {
    let value = pending.value?;
    pending.partition.await_commit(pending.position, deadline).await.ok().map(|()| value)
}

/// Whether a record is about `id`. In both internal topics, a key starts with a version and then the group id or
/// transactional id.
fn starts_with_id(record_key: &[u8], id: &str) -> bool {
    SchemaReader::versioned(record_key).and_then(|(_, mut reader)| reader.string()).is_ok_and(|stored| &*stored == id)
}
