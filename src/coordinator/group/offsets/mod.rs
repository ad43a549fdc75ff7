//! One group's committed offsets, and the offsets that are pending in open transactions.

pub(super) mod record;

use std::collections::{BTreeMap, BTreeSet, btree_map};
use std::sync::Arc;

use super::{GroupContext, GroupCoordinatorConfig, MemberIdentity};
use crate::wire::{ErrorCode, LeaderEpoch, Offset, ProducerEpoch, ProducerId, TopicPartition};

/// An OffsetCommit or a TxnOffsetCommit request.
#[derive(Debug)]
pub(crate) struct OffsetCommitParams<'a> {
    pub member: MemberIdentity<'a>,
    /// The generation id or member epoch. It is negative for clients that assign partitions manually.
    pub generation: i32,
    /// Whether the request's version supports member epochs and the errors of KIP-848.
    pub supports_member_epoch: bool,
    /// The retention time that an old version of OffsetCommit asks for.
    pub retention_ms: Option<i64>,
    /// The times that version 1 of OffsetCommit may give its offsets, in place of the broker's clock.
    pub commit_times_ms: BTreeMap<TopicPartition, i64>,
    /// The producer of a TxnOffsetCommit. The offsets take effect only when its transaction commits.
    pub transaction: Option<(ProducerId, ProducerEpoch)>,
    pub offsets: Vec<(TopicPartition, OffsetAndMetadata)>,
}

/// The offset at which a group resumes in a partition, as the client commits and fetches it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OffsetAndMetadata {
    pub offset: Offset,
    pub leader_epoch: Option<LeaderEpoch>,
    pub metadata: Arc<str>,
}

/// The value of an offset's record.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct OffsetCommitValue {
    pub offset_and_metadata: OffsetAndMetadata,
    pub commit_ms: i64,
    /// Set if the request chose its own retention time, which only old versions of OffsetCommit can.
    pub expire_ms: Option<i64>,
}

/// The offsets of one group.
///
/// Of two commits for the same partition, the one with the later record wins, regardless of when their transactions
/// end. Compaction keeps the same record.
#[derive(Default)]
pub(crate) struct GroupOffsets {
    committed: OffsetEntries,
    /// The offsets of open transactions, by producer. No inner map is empty.
    pending: BTreeMap<ProducerId, OffsetEntries>,
    /// The total length of the topic names and metadata of all entries.
    bytes: usize,
}

type OffsetEntries = BTreeMap<TopicPartition, OffsetEntry>;

struct OffsetEntry {
    committed: OffsetCommitValue,
    record_offset: Offset,
    /// The latest earlier offset whose record was already replicated when this entry replaced it.
    replaced: Option<Offset>,
}

impl OffsetCommitParams<'_> {
    /// Whether this is a TxnOffsetCommit.
    pub(super) fn is_transactional(&self) -> bool {
        self.transaction.is_some()
    }
}

impl GroupOffsets {
    pub(super) const NONE: &Self = &Self { committed: BTreeMap::new(), pending: BTreeMap::new(), bytes: 0 };

    /// Returns the committed offset of a partition. With `require_stable`, returns UNSTABLE_OFFSET_COMMIT while an open
    /// transaction has an offset for it (KIP-447).
    pub fn get(
        &self,
        partition: &TopicPartition,
        require_stable: bool,
    ) -> Result<Option<&OffsetAndMetadata>, ErrorCode> {
        if require_stable && self.is_pending(partition) {
            return Err(ErrorCode::UnstableOffsetCommit);
        }
        Ok(self.committed.get(partition).map(|entry| &entry.committed.offset_and_metadata))
    }

    /// Returns the latest committed offset whose record is below `high_watermark`.
    pub(super) fn replicated_offset(&self, partition: &TopicPartition, high_watermark: Offset) -> Option<Offset> {
        self.committed.get(partition)?.replicated_offset(high_watermark)
    }

    /// Returns the partitions that have a committed offset, sorted by topic and partition.
    pub fn partitions(&self) -> impl Iterator<Item = &TopicPartition> {
        self.committed.keys()
    }

    pub(super) fn contains(&self, partition: &TopicPartition) -> bool {
        self.committed.contains_key(partition)
    }

    pub(super) fn count(&self) -> usize {
        self.committed.len() + self.pending.values().map(OffsetEntries::len).sum::<usize>()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Returns how many bytes a commit would add. A transactional commit is stored beside the current offset, so it
    /// frees none.
    pub(super) fn growth(&self, commit: &OffsetCommitParams<'_>) -> usize {
        let growths = commit.offsets.iter().map(|(partition, offset_and_metadata)| {
            let replaced = self.committed.get(partition).filter(|_| !commit.is_transactional());
            offset_and_metadata.bytes(partition).saturating_sub(replaced.map_or(0, |entry| entry.bytes(partition)))
        });
        growths.sum()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.committed.is_empty() && self.pending.is_empty()
    }

    /// Applies an offset record. A tombstone also removes the partition's pending transactional offsets.
    pub(super) fn apply(
        &mut self,
        record_offset: Offset,
        transaction: Option<ProducerId>,
        partition: TopicPartition,
        committed: Option<OffsetCommitValue>,
        high_watermark: Offset,
    ) {
        if let Some(committed) = committed {
            self.bytes += committed.offset_and_metadata.bytes(&partition);
            let entries = transaction.map_or(&mut self.committed, |producer| self.pending.entry(producer).or_default());
            self.bytes -=
                replace(entries, partition, OffsetEntry { committed, record_offset, replaced: None }, high_watermark);
        } else {
            let bytes = |removed: Option<OffsetEntry>| removed.map_or(0, |entry| entry.bytes(&partition));
            self.bytes -= bytes(self.committed.remove(&partition));
            self.pending.retain(|_, entries| {
                self.bytes -= bytes(entries.remove(&partition));
                !entries.is_empty()
            });
        }
    }

    /// Applies a transaction marker: commits or discards the producer's pending offsets.
    pub(super) fn end_transaction(&mut self, producer: ProducerId, committed: bool, high_watermark: Offset) {
        for (partition, entry) in self.pending.remove(&producer).unwrap_or_default() {
            if committed
                && self.committed.get(&partition).is_none_or(|current| current.record_offset < entry.record_offset)
            {
                self.bytes -= replace(&mut self.committed, partition, entry, high_watermark);
            } else {
                self.bytes -= entry.bytes(&partition);
            }
        }
    }

    pub(super) fn delete_where(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        should_delete: impl Fn(&TopicPartition) -> bool,
    ) {
        let all = self.committed.keys().chain(self.pending.values().flat_map(OffsetEntries::keys));
        let partitions: BTreeSet<_> = all.filter(|partition| should_delete(partition)).cloned().collect();
        partitions.iter().for_each(|partition| self.delete(context, partition));
    }

    pub(super) fn delete(&mut self, context: &mut GroupContext<'_, '_>, partition: &TopicPartition) {
        if self.committed.contains_key(partition) || self.is_pending(partition) {
            self.write(context, partition.clone(), None);
            context.operation.allow_split();
        }
    }

    /// Appends and applies an offset record. It is part of the operation's transaction, if there is one.
    pub(super) fn write(
        &mut self,
        context: &mut GroupContext<'_, '_>,
        partition: TopicPartition,
        committed: Option<OffsetCommitValue>,
    ) {
        let record_offset = context.operation.append(record::encode(context, &partition, committed.as_ref()));
        let transaction = context.operation.result.transaction.map(|(producer, _)| producer);
        self.apply(record_offset, transaction, partition, committed, context.high_watermark);
    }

    /// Returns the committed offsets of the partitions that have no pending transactional offset.
    pub(super) fn without_pending(&self) -> impl Iterator<Item = (&TopicPartition, &OffsetCommitValue)> {
        let entries = self.committed.iter().filter(|(partition, _)| !self.is_pending(partition));
        entries.map(|(partition, entry)| (partition, &entry.committed))
    }

    fn is_pending(&self, partition: &TopicPartition) -> bool {
        self.pending.values().any(|entries| entries.contains_key(partition))
    }
}

impl OffsetAndMetadata {
    /// `offset.metadata.max.bytes` says bytes, but Kafka counts UTF-16 code units.
    pub(super) fn has_valid_metadata(&self, config: &GroupCoordinatorConfig) -> bool {
        self.metadata.encode_utf16().count() <= config.offset_metadata_max_bytes
    }

    fn bytes(&self, partition: &TopicPartition) -> usize {
        partition.topic.len() + self.metadata.len()
    }
}

impl OffsetEntry {
    fn bytes(&self, partition: &TopicPartition) -> usize {
        self.committed.offset_and_metadata.bytes(partition)
    }

    fn replicated_offset(&self, high_watermark: Offset) -> Option<Offset> {
        if self.record_offset < high_watermark {
            Some(self.committed.offset_and_metadata.offset)
        } else {
            self.replaced
        }
    }
}

/// Inserts `entry`. Returns the size in bytes of the entry that it replaces, or zero.
fn replace(
    entries: &mut OffsetEntries,
    partition: TopicPartition,
    entry: OffsetEntry,
    high_watermark: Offset,
) -> usize {
    match entries.entry(partition) {
        btree_map::Entry::Vacant(slot) => {
            slot.insert(OffsetEntry { replaced: None, ..entry });
            0
        }
        btree_map::Entry::Occupied(mut slot) => {
            let replaced = slot.insert(OffsetEntry { replaced: slot.get().replicated_offset(high_watermark), ..entry });
            replaced.bytes(slot.key())
        }
    }
}
