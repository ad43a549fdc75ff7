//! How far a share group has got. Its group coordinator does not know that, so it is read from the share coordinators
//! and the partitions' leaders.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::{coordinator_id, leader_id};
use crate::broker::Broker;
use crate::controller::{MetadataImage, SHARE_STATE_TOPIC};
use crate::coordinator::group::{GroupOverview, GroupType};
use crate::coordinator::share::{SharePartitionKey, ShareProgress};
use crate::replica::FetchIsolation;
use crate::replica_manager::Partition;
use crate::task::block_in_place;
use crate::wire::batch::RecordBatch;
use crate::wire::{BrokerId, Offset, TopicPartition};

/// Fills in the offsets of a share group. A partition has none before its first fetch, or while its coordinator is down.
pub(super) fn fill_in(group: &mut GroupOverview, id: &str, brokers: &[Arc<Broker>], image: &MetadataImage) {
    if group.group_type != GroupType::Share {
        return;
    }
    let id = Arc::<str>::from(id);
    for (name, offset) in &mut group.committed_offsets {
        if let Some(progress) = progress_in(name, &id, brokers, image) {
            *offset = Some(progress.first_unfinished);
            group.finished_ahead.insert(name.clone(), progress.finished_ahead());
        }
    }
}

/// Makes sure that the group's start offset in a partition is stored, so that it outlives the leader's memory. The error
/// says why it is not.
pub(super) async fn store_start_offset(
    name: &TopicPartition,
    id: &str,
    brokers: &[Arc<Broker>],
    image: &MetadataImage,
) -> Result<(), String> {
    let failure = |reason: &str| format!("the share group {id:?} has no stored start offset for {name}: {reason}");
    let topic = image.topic(&name.topic).ok_or_else(|| failure("the topic is gone"))?;
    let key = SharePartitionKey::new(id, topic.id, name.partition);
    // Without a leader, any broker can tell whether the offset is stored already.
    let broker = find(brokers, leader_id(image, &name.topic, name.partition)).or(brokers.first());
    let broker = broker.ok_or_else(|| failure("every broker is down"))?;
    let stored = broker.call(|broker| async move { broker.store_share_start_offset(&key).await });
    match stored.await.unwrap_or(Ok(false)) {
        Ok(true) => Ok(()),
        Ok(false) => Err(failure("no member has fetched from its leader")),
        Err(error) => Err(failure(&error.to_string())),
    }
}

fn progress_in(
    name: &TopicPartition,
    id: &Arc<str>,
    brokers: &[Arc<Broker>],
    image: &MetadataImage,
) -> Option<ShareProgress> {
    let partition_key = (image.topic(&name.topic)?.id, name.partition);
    let key = SharePartitionKey::new(id.clone(), partition_key.0, name.partition);
    let coordinator_key = key.to_string();
    let leader = find(brokers, leader_id(image, &name.topic, name.partition));
    let at_leader = leader.and_then(|it| it.share_partitions.position(id, partition_key));
    let coordinator = find(brokers, coordinator_id(image, SHARE_STATE_TOPIC, &coordinator_key))?;
    let mut progress =
        coordinator.share_coordinator.inspect(&coordinator_key, |shard| shard.state(&key)?.progress(at_leader))??;
    if let Some(leader) = leader
        && let Some(partition) = leader.replica_manager.get(partition_key)
    {
        skip_undeliverable(&mut progress, &partition, leader.delivery_config(id).isolation);
    }
    Some(progress)
}

/// Moves past the offsets that the group will never get, of which the stored state says nothing: deleted records,
/// transaction markers and, under `read_committed`, aborted records.
fn skip_undeliverable(progress: &mut ShareProgress, partition: &Partition, isolation: FetchIsolation) {
    progress.skip_to(partition.log_start_offset());
    let may_have_gaps = matches!(isolation, FetchIsolation::TxnCommitted) || progress.finished_ahead() > 0;
    if !may_have_gaps {
        return;
    }
    let mut found = None;
    let scanned = block_in_place(|| {
        partition.scan(progress.first_unfinished, isolation, |batch| {
            found = first_unfinished_record(progress, batch)?;
            Ok(if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })
    });
    // If the log cannot be read, its offsets count as unfinished.
    if let Ok(end_offset) = scanned {
        progress.skip_to(found.unwrap_or(end_offset));
    }
}

fn first_unfinished_record(progress: &ShareProgress, batch: &RecordBatch<'_>) -> anyhow::Result<Option<Offset>> {
    let next = progress.next_unfinished(batch.base_offset());
    if batch.is_control() || next > batch.last_offset() {
        return Ok(None);
    }
    let is_compacted = (batch.record_count() as i64) < batch.next_offset() - batch.base_offset();
    if !is_compacted {
        return Ok(Some(next));
    }
    let mut found = None;
    batch.visit_records(|record| {
        found = found.or((progress.next_unfinished(record.offset) == record.offset).then_some(record.offset));
    })?;
    Ok(found)
}

fn find(brokers: &[Arc<Broker>], id: Option<BrokerId>) -> Option<&Arc<Broker>> {
    brokers.iter().find(|broker| Some(broker.id) == id)
}
