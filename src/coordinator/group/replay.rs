//! Rebuilds a shard's groups from the records of `__consumer_offsets`.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::classic::{self, GroupMetadataValue};
use super::consumer::{self, ConsumerGroupRecord};
use super::offsets::{self, OffsetCommitValue};
use super::records::RecordReader;
use super::share::{self, ShareGroupRecord};
use super::streams::{self, StreamsGroupRecord};
use super::{GroupCoordinatorShard, records};
use crate::coordinator::shard::CoordinatorRecord;
use crate::release::switches::groups::STREAMS_GROUPS_ARE_UNKNOWN;
use crate::release::switches::share_groups::SHARE_GROUPS_ARE_UNKNOWN;
use crate::wire::schema::SchemaReader;
use crate::wire::{Offset, ProducerId, TopicPartition};

/// A decoded record of `__consumer_offsets`, without its group id. None is a tombstone.
enum GroupRecord {
    Offset(TopicPartition, Option<OffsetCommitValue>),
    Classic(Option<GroupMetadataValue>),
    Consumer(ConsumerGroupRecord),
    Share(ShareGroupRecord),
    Streams(StreamsGroupRecord),
}

impl GroupCoordinatorShard {
    /// Applies the record at `offset`. `transaction` is its producer, if the record is part of a transaction.
    pub(super) fn replay_record(
        &mut self,
        offset: Offset,
        transaction: Option<ProducerId>,
        record: &CoordinatorRecord,
    ) -> Result<()> {
        let Some((group_id, record)) = decode(record)? else { return Ok(()) };
        let group = self.groups.entry(group_id.clone()).or_default();
        let before = group.usage(&group_id);
        let kafka_version = self.config.kafka_version;
        match record {
            GroupRecord::Offset(partition, value) => {
                if value.is_some() {
                    group.membership.ensure_exists();
                }
                group.offsets.apply(offset, transaction, partition, value, self.high_watermark);
            }
            GroupRecord::Classic(value) => group.membership.apply_classic(value),
            GroupRecord::Consumer(record) if self.config.is_old_coordinator() => {
                let exists = self.hidden_groups.apply(&group_id, |hidden| hidden.apply_consumer(record));
                group.follow_hidden_group(exists);
            }
            GroupRecord::Consumer(record) => group.membership.apply_consumer(record),
            GroupRecord::Share(record) if kafka_version.has(SHARE_GROUPS_ARE_UNKNOWN) => {
                self.hidden_groups.apply(&group_id, |hidden| hidden.apply_share(record, kafka_version));
            }
            GroupRecord::Share(record) => group.membership.apply_share(record, kafka_version),
            GroupRecord::Streams(record) if self.config.kafka_version.has(STREAMS_GROUPS_ARE_UNKNOWN) => {
                let exists = self.hidden_groups.apply(&group_id, |hidden| hidden.apply_streams(record));
                group.follow_hidden_group(exists);
            }
            GroupRecord::Streams(record) => group.membership.apply_streams(record),
        }
        self.usage.replace(before, group.usage(&group_id));
        if group.has_no_state() {
            self.groups.remove(&group_id);
        }
        Ok(())
    }
}

impl super::Group {
    /// Keeps a simple group for the offsets of a hidden group, and removes it once both are gone.
    fn follow_hidden_group(&mut self, exists: bool) {
        if !self.offsets.is_empty() {
            self.membership.ensure_exists();
        } else if !exists && self.membership.as_classic().is_some_and(|group| !group.has_been_written()) {
            self.membership.apply_classic(None);
        }
    }
}

/// Returns the group id and the decoded record, or None if the record belongs to a group type that Ottla does not
/// support.
fn decode(record: &CoordinatorRecord) -> Result<Option<(Arc<str>, GroupRecord)>> {
    let (record_type, mut key) = SchemaReader::versioned(&record.key)?;
    let decode: fn(RecordReader<'_>) -> Result<GroupRecord> = match record_type {
        records::LEGACY_OFFSET_COMMIT | records::OFFSET_COMMIT => {
            |reader| offsets::record::decode(reader).map(|(partition, value)| GroupRecord::Offset(partition, value))
        }
        records::GROUP_METADATA => |reader| classic::record::decode(reader).map(GroupRecord::Classic),
        records::CONSUMER_GROUP_METADATA..=records::CONSUMER_GROUP_CURRENT_MEMBER_ASSIGNMENT
        | records::CONSUMER_GROUP_REGULAR_EXPRESSION => {
            |reader| consumer::records::decode(reader).map(GroupRecord::Consumer)
        }
        records::SHARE_GROUP_MEMBER_METADATA..=records::SHARE_GROUP_STATE_PARTITION_METADATA => {
            |reader| share::records::decode(reader).map(GroupRecord::Share)
        }
        records::STREAMS_GROUP_METADATA | records::STREAMS_GROUP_MEMBER_METADATA..=records::STREAMS_GROUP_TOPOLOGY => {
            |reader| streams::records::decode(reader).map(GroupRecord::Streams)
        }
        _ => return Ok(None),
    };
    let group_id = key.string()?;
    let decoded = decode(RecordReader { record_type, key, value: record.value.as_deref() })
        .with_context(|| format!("cannot read a record of type {record_type} for group {group_id:?}"))?;
    Ok(Some((group_id, decoded)))
}
