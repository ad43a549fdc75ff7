//! Reads and writes a share partition's state at the share coordinator, and finds where a new one starts.

use super::handle::SharePartitionHandle;
use super::share_partition::{RecordRange, RecordState, SharePartition, Transition};
use crate::broker::Broker;
use crate::config::{OffsetResetStrategy, group_keys};
use crate::coordinator::share::{SharePartitionKey, ShareState, StateBatch, UNINITIALIZED_START_OFFSET};
use crate::event::Event;
use crate::replica::FetchIsolation;
use crate::replica_manager::{OffsetQuery, RequiredRole};
use crate::wire::{ErrorCode, KafkaError, LeaderEpoch, Offset};

/// Transitions to store, with the start offset and the delivery complete count from before they take effect.
pub(super) struct StateUpdate {
    pub state_epoch: i32,
    pub start_offset: Offset,
    pub delivery_complete_count: i64,
    pub transitions: Vec<Transition>,
}

/// Returns the share partition as it is stored, and its state epoch.
pub(super) async fn read(broker: &Broker, handle: &SharePartitionHandle) -> Result<(SharePartition, i32), KafkaError> {
    let stored = broker.read_share_state(&key_of(handle), handle.leader_epoch).await.map_err(error_for_member)?;
    let start_offset = match stored.start_offset {
        UNINITIALIZED_START_OFFSET => initial_start_offset(broker, handle)?,
        offset => offset,
    };
    let to_range = |&StateBatch { first_offset, last_offset, delivery_state, delivery_count }| {
        Some(RecordRange { first_offset, last_offset, state: RecordState::from_id(delivery_state)?, delivery_count })
    };
    let ranges: Vec<_> =
        stored.batches.iter().map(to_range).collect::<Option<_>>().ok_or(ErrorCode::UnknownServerError)?;
    let partition = SharePartition::load(start_offset, &ranges, broker.services.limits.share_bytes.new_usage());
    let partition = partition.inspect_err(|error| {
        tracing::warn!("the group {:?} cannot read {}: {error}", handle.group_id, handle.partition.name);
    });
    Ok((partition?, stored.state_epoch))
}

pub(super) async fn write(
    broker: &Broker,
    handle: &SharePartitionHandle,
    update: &StateUpdate,
) -> Result<(), KafkaError> {
    let &StateUpdate { state_epoch, start_offset, delivery_complete_count, ref transitions } = update;
    let to_batch = |transition: &Transition| {
        let RecordRange { first_offset, last_offset, state, delivery_count } = transition.records;
        StateBatch { first_offset, last_offset, delivery_state: state as i8, delivery_count }
    };
    let update = ShareState {
        state_epoch,
        leader_epoch: handle.leader_epoch.0,
        start_offset,
        delivery_complete_count: delivery_complete_count.try_into().unwrap_or(i32::MAX),
        batches: transitions.iter().map(to_batch).collect(),
    };
    let outcome = broker.write_share_state(&key_of(handle), update).await.map_err(error_for_member);
    outcome.map_err(|error| KafkaError {
        message: error.message.map(|it| format!("Error in write state RPC. {it}")),
        ..error
    })
}

/// Whether the error of a write means that the loaded state is no longer the share partition's.
pub(super) fn is_fencing(error: &KafkaError) -> bool {
    use ErrorCode::{GroupIdNotFound, NotLeaderOrFollower, UnknownTopicOrPartition};
    matches!(error.code, NotLeaderOrFollower | GroupIdNotFound | UnknownTopicOrPartition)
}

fn key_of(handle: &SharePartitionHandle) -> SharePartitionKey {
    SharePartitionKey { group_id: handle.group_id.clone(), topic_id: handle.key.0, partition: handle.key.1 }
}

/// Translates the share coordinator's error, as Kafka's `fetchPersisterError` does.
fn error_for_member(error: KafkaError) -> KafkaError {
    let code = match error.code {
        ErrorCode::NotCoordinator
        | ErrorCode::CoordinatorNotAvailable
        | ErrorCode::CoordinatorLoadInProgress
        | ErrorCode::NotEnoughReplicas
        | ErrorCode::NotEnoughReplicasAfterAppend => ErrorCode::CoordinatorNotAvailable,
        ErrorCode::FencedLeaderEpoch | ErrorCode::FencedStateEpoch => ErrorCode::NotLeaderOrFollower,
        code @ (ErrorCode::GroupIdNotFound | ErrorCode::UnknownTopicOrPartition | ErrorCode::PolicyViolation) => code,
        _ => ErrorCode::UnknownServerError,
    };
    KafkaError { code, ..error }
}

/// Applies `share.auto.offset.reset`. As in Kafka, the result is stored only with the first transition, unless
/// [`Broker::store_share_start_offset`] is called before.
fn initial_start_offset(broker: &Broker, handle: &SharePartitionHandle) -> Result<Offset, ErrorCode> {
    let (image, partition) = (broker.image(), &handle.partition);
    let strategy = image.group_overrides(&handle.group_id).and_then(|it| it.get(group_keys::SHARE_AUTO_OFFSET_RESET));
    let query = match strategy.and_then(OffsetResetStrategy::parse).unwrap_or(OffsetResetStrategy::Latest) {
        OffsetResetStrategy::Earliest => OffsetQuery::Earliest,
        OffsetResetStrategy::Latest => OffsetQuery::Latest,
        OffsetResetStrategy::ByDuration(ms) => OffsetQuery::Time(broker.host.now().wall_ms.saturating_sub(ms)),
    };
    let found = partition.find_offset(query, FetchIsolation::HighWatermark, None, RequiredRole::Leader)?;
    let offset = found.ok_or(ErrorCode::OffsetNotAvailable)?.offset;
    if !matches!(query, OffsetQuery::Latest) {
        return Ok(offset);
    }
    let log_start_offset = partition.log_start_offset();
    if broker.reset.share_consumers.was_consuming(&handle.group_id, &partition.name.topic) {
        let last_old_epoch = LeaderEpoch(image.initial_leader_epoch.0 - 1);
        let end_at_reset = partition.lock().replica.end_offset_for_epoch(last_old_epoch);
        return Ok(end_at_reset.map_or(log_start_offset, |(_, end)| end.min(offset).max(log_start_offset)));
    }
    let (group_id, skipped) = (&*handle.group_id, offset - log_start_offset);
    broker.services.events.emit(Event::ShareGroupStartedAtLatest { group_id, partition: &partition.name, skipped });
    Ok(offset)
}
