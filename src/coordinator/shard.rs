//! The interface between a coordinator's state machine and the runtime that drives it, like Kafka's `CoordinatorShard`.
//!
//! A shard is synchronous and does no I/O. Each write operation gets an [`OperationContext`], which provides the time
//! and collects records, responses and events. Durable state changes only by applying a record: an operation applies
//! each record as it emits it, with the same code that [`CoordinatorShard::replay`] runs at load.
//!
//! The runtime appends an operation's records as one batch, unless the operation allows a split, and holds its
//! responses until the high watermark has passed them. If the append fails, the runtime unloads the shard. A read
//! operation gets a [`ReadView`] of the committed state.

use std::collections::BTreeMap;
use std::time::Instant;

use bytes::Bytes;

use crate::config::GroupOverrides;
use crate::host::{Now, Random};
use crate::wire::{Offset, ProducerEpoch, ProducerId, TopicId};

/// The size at which records are split into batches. It makes a batch's header negligible, and is far below any
/// sensible `message.max.bytes`.
const SPLIT_BYTES: usize = 16 * 1024;

/// The state kept in one partition of an internal topic.
pub(crate) trait CoordinatorShard: Sized + Send + 'static {
    /// A deferred response, which a later operation than the request's own may complete.
    type Reply: Send + 'static;
    /// Something that the broker should act on or log. It is delivered without waiting for the operation's records to
    /// be committed.
    type Event: Send + 'static;

    /// Applies a record that was read from the log. `transaction` is the producer whose transaction contains the
    /// record. A record of an unknown type is skipped.
    fn replay(
        &mut self,
        offset: Offset,
        transaction: Option<ProducerId>,
        record: &CoordinatorRecord,
    ) -> anyhow::Result<()>;

    /// Applies a transaction marker, at load or when it is written.
    fn end_transaction(&mut self, producer: ProducerId, committed: bool);

    /// Tells the shard how far its log is committed. The runtime calls it before each operation and each inspection.
    fn set_high_watermark(&mut self, _: Offset) {}

    /// Runs once, after the last record has been replayed.
    fn on_loaded(&mut self, context: &mut OperationContext<'_, Self>);

    /// Returns when [`CoordinatorShard::run_timers`] next has work. The runtime asks after every operation, so it must
    /// be cheap.
    fn next_deadline(&self) -> Option<Instant>;

    /// Handles every timeout that is due at the operation's time.
    fn run_timers(&mut self, context: &mut OperationContext<'_, Self>);

    /// Whether a deferred response must wait until the records before it are committed.
    fn waits_for_commit(_: &Self::Reply) -> bool {
        true
    }
}

/// One record of an internal topic. No value means a tombstone.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CoordinatorRecord {
    pub key: Bytes,
    pub value: Option<Bytes>,
}

/// Identifies a request whose response is deferred, such as a JoinGroup that waits for the rebalance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct DeferredReplyId(pub u64);

/// The state that a read operation sees. Both fields are the same shard unless commits lag.
pub(crate) struct ReadView<'a, M> {
    /// The state as of the high watermark.
    pub committed: &'a M,
    /// The state at the end of the log. Only this one has the data that no record stores, such as timers.
    pub latest: &'a M,
    /// The offset of the first record that `committed` has not applied.
    pub committed_offset: Offset,
}

/// The inputs and the outputs of one operation.
pub(crate) struct OperationContext<'a, M: CoordinatorShard> {
    pub now: Now,
    pub random: &'a Random,
    pub metadata: &'a dyn MetadataView,
    /// The offset that the first of `effects.records` will get.
    pub base_offset: Offset,
    pub result: OperationResult<M>,
}

impl<M: CoordinatorShard> OperationContext<'_, M> {
    /// Queues a record that the shard has already applied, and returns the offset that it will get.
    pub fn append(&mut self, record: CoordinatorRecord) -> Offset {
        self.result.records.push(record);
        self.end_offset() - 1
    }

    /// Returns the log end offset after the records that are queued so far.
    pub fn end_offset(&self) -> Offset {
        self.base_offset + self.result.records.len() as Offset
    }

    /// Marks a point where the records may be split into batches, because those so far are consistent without the rest.
    /// An operation whose size no request bounds must call it, or its batch could exceed `max.message.bytes` at every
    /// attempt.
    pub fn allow_split(&mut self) {
        self.result.splits.push(self.result.records.len());
    }

    /// Sends a deferred response once the whole log, including this operation's records, is committed.
    pub fn reply(&mut self, reply_id: DeferredReplyId, reply: M::Reply) {
        self.result.replies.push((reply_id, reply));
    }

    /// Sends a deferred response once the records before `end_offset` are committed, even if later ones are not.
    pub fn reply_after(&mut self, end_offset: Offset, reply_id: DeferredReplyId, reply: M::Reply) {
        self.result.reply_offsets.insert(reply_id, end_offset);
        self.reply(reply_id, reply);
    }

    /// Sends a deferred response without waiting for any commit.
    pub fn reply_at_once(&mut self, reply_id: DeferredReplyId, reply: M::Reply) {
        self.reply_after(0, reply_id, reply);
    }

    pub fn emit(&mut self, event: M::Event) {
        self.result.events.push(event);
    }
}

/// The outputs of one operation, which the runtime carries out.
pub(crate) struct OperationResult<M: CoordinatorShard> {
    pub records: Vec<CoordinatorRecord>,
    /// The indexes in `records` at which a batch may end, in ascending order.
    splits: Vec<usize>,
    /// The producer whose open transaction the records belong to, if any.
    pub transaction: Option<(ProducerId, ProducerEpoch)>,
    pub replies: Vec<(DeferredReplyId, M::Reply)>,
    /// For each reply that need not wait for the whole log, the offset that the high watermark must reach.
    pub reply_offsets: BTreeMap<DeferredReplyId, Offset>,
    pub events: Vec<M::Event>,
}

impl<M: CoordinatorShard> OperationResult<M> {
    /// Splits the records into batches, at the first allowed point after each [`SPLIT_BYTES`]. No batch is empty.
    pub fn batches(&self) -> Vec<&[CoordinatorRecord]> {
        let mut batches = Vec::new();
        let mut start = 0;
        let mut bytes = 0;
        for (record, end) in self.records.iter().zip(1..) {
            bytes += record.key.len() + record.value.as_ref().map_or(0, Bytes::len);
            if end == self.records.len() || (bytes >= SPLIT_BYTES && self.splits.binary_search(&end).is_ok()) {
                batches.push(&self.records[start..end]);
                start = end;
                bytes = 0;
            }
        }
        batches
    }
}

impl<M: CoordinatorShard> Default for OperationResult<M> {
    fn default() -> Self {
        Self {
            records: Vec::new(),
            splits: Vec::new(),
            transaction: None,
            replies: Vec::new(),
            reply_offsets: BTreeMap::new(),
            events: Vec::new(),
        }
    }
}

/// The cluster metadata that an operation may read. It does not change during the operation.
pub(crate) trait MetadataView {
    fn topic(&self, name: &str) -> Option<TopicSummary<'_>>;
    fn topic_by_id(&self, id: TopicId) -> Option<TopicSummary<'_>>;
    /// Returns every topic, sorted by name.
    fn topics(&self) -> Box<dyn Iterator<Item = TopicSummary<'_>> + '_>;
    /// Returns the configs that were set for one group, if any.
    fn group_overrides(&self, group: &str) -> Option<&GroupOverrides>;
    fn feature_level(&self, name: &str) -> i16;
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct TopicSummary<'a> {
    pub name: &'a str,
    pub id: TopicId,
    pub partitions: i32,
}
