//! How requests treat the group members that a cluster reset has evicted.
//!
//! A reset deletes groups under running consumers, which cannot happen on Kafka. Handlers call these functions so that
//! such a consumer rejoins quickly and gets each new record once. The broker's `Evictions` has the rules and the state.

use std::time::Instant;

use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::offset_fetch_response::OffsetFetchResponseTopics;

use super::RequestContext;
use crate::broker::Caller;
use crate::controller::OFFSETS_TOPIC;
use crate::coordinator::group::OffsetAndMetadata;
use crate::replica::TimestampAndOffset;
use crate::replica_manager::{FetchPartition, FetchedPartition, OffsetQuery, Partition};
use crate::wire::{ErrorCode, KafkaError, LeaderEpoch, TopicPartition};

/// Fails with UNKNOWN_MEMBER_ID if the member id is from before the reset. Any broker does this, since the coordinator
/// may have moved.
pub(super) fn check_member(context: &RequestContext<'_>, group_id: &str, member_id: &str) -> Result<(), KafkaError> {
    if !context.broker.reset.evictions.update(group_id, |group| group.notify(caller(context, member_id))) {
        return Ok(());
    }
    // Wait for a reset in progress, or the member could rejoin the group that is about to be deleted.
    context.broker.metadata.wait_for_lock_holder();
    // Create the offsets topic now, which may save the member a FindCoordinator. If this fails, FindCoordinator logs
    // why.
    context.broker.auto_create_topic(OFFSETS_TOPIC).unwrap_or_default();
    Err(KafkaError::new(ErrorCode::UnknownMemberId, "The cluster was reset."))
}

/// Treats the heartbeat of a KIP-848 group as a leave, a join or a sign of life, according to its member epoch.
pub(super) fn on_heartbeat(
    context: &RequestContext<'_>,
    group_id: &str,
    member_id: &str,
    epoch: i32,
) -> Result<(), KafkaError> {
    match epoch {
        ..0 => on_leave(context, group_id, member_id),
        0 => _ = on_join(context, group_id, member_id),
        1.. => check_member(context, group_id, member_id)?,
    }
    Ok(())
}

/// Replaces the error for a group that a reset has deleted. Clients treat GROUP_ID_NOT_FOUND as fatal, but rejoin on
/// UNKNOWN_MEMBER_ID.
pub(super) fn after_reset(context: &RequestContext<'_>, member_id: &str, error: KafkaError) -> KafkaError {
    let was_reset = error.code == ErrorCode::GroupIdNotFound && context.broker.reset.lost_members.contains(member_id);
    if was_reset { KafkaError::new(ErrorCode::UnknownMemberId, "The cluster was reset.") } else { error }
}

/// Records a request to join. Returns true if it is from an evicted member and this broker is the group's coordinator.
pub(super) fn on_join(context: &RequestContext<'_>, group_id: &str, member_id: &str) -> bool {
    let evictions = &context.broker.reset.evictions;
    let is_at_coordinator = context.broker.is_coordinator_of(group_id);
    evictions.update(group_id, |group| group.join(caller(context, member_id), is_at_coordinator)) && is_at_coordinator
}

/// Holds an evicted member's JoinGroup until the other evicted members have sent theirs, so that all join in one
/// rebalance. Fails with NOT_COORDINATOR if the cluster is reset again meanwhile.
pub(super) async fn await_other_joins(context: &RequestContext<'_>, group_id: &str) -> Result<(), ErrorCode> {
    let broker = context.broker;
    let evictions = &context.broker.reset.evictions;
    let first_epoch = broker.image().initial_leader_epoch;
    if !on_join(context, group_id, "") {
        return Ok(());
    }
    let is_reset_again = || broker.image().initial_leader_epoch != first_epoch;
    let awaits_joins = |now| evictions.inspect(group_id, |group| group.awaits_joins(now)) == Some(true);
    evictions.wait_while(&broker.host, |now| awaits_joins(now) && !is_reset_again()).await;
    if is_reset_again() { Err(ErrorCode::NotCoordinator) } else { Ok(()) }
}

/// Records that a member has left, so that no request waits for it to rejoin.
pub(super) fn on_leave(context: &RequestContext<'_>, group_id: &str, member_id: &str) {
    context.broker.reset.evictions.update(group_id, |group| group.leave(member_id));
}

/// Lets a group's members fetch again, if the assignment that was just sent has made the group stable.
pub(super) fn on_assignment(context: &RequestContext<'_>, group_id: &str) {
    let broker = context.broker;
    let evictions = &context.broker.reset.evictions;
    if evictions.inspect(group_id, |group| group.has_joining_members()) != Some(true) {
        return;
    }
    let image = broker.image();
    let overview = broker.group_coordinator.inspect(group_id, |groups| groups.overview(&*image, group_id)).flatten();
    if let Some(stable) = overview.filter(|overview| overview.is_rebalance_complete) {
        evictions.update(group_id, |group| group.complete(&stable, broker.host.now().instant));
    }
}

/// Returns whether a commit is from an evicted member, in which case all of its offsets are from before the reset.
pub(super) fn is_evicted(context: &RequestContext<'_>, group_id: &str, member_id: &str, generation: i32) -> bool {
    let evictions = &context.broker.reset.evictions;
    evictions.inspect(group_id, |group| group.is_evicted(caller(context, member_id), generation >= 0)) == Some(true)
}

/// Removes from a rejoined member's commit the offsets that are from before the reset. Returns their indexes, in order.
pub(super) fn drop_stale_offsets(
    context: &RequestContext<'_>,
    group_id: &str,
    offsets: &mut Vec<(TopicPartition, OffsetAndMetadata)>,
) -> Vec<usize> {
    let mut dropped = Vec::new();
    let mut index = 0;
    offsets.retain(|(partition, position)| {
        let is_dropped = has_rejoined(context, group_id, &partition.topic) && is_stale(context, partition, position);
        dropped.extend(is_dropped.then_some(index));
        index += 1;
        !is_dropped
    });
    dropped
}

/// Returns whether an offset is from before the reset. An old leader epoch proves it, except in a topic restored from a
/// snapshot, whose records keep their epochs. For clients that commit no epoch, only an offset past the log end proves
/// it.
fn is_stale(context: &RequestContext<'_>, partition: &TopicPartition, position: &OffsetAndMetadata) -> bool {
    let broker = context.broker;
    let image = context.broker.image();
    let has_old_epoch = position.leader_epoch.is_some_and(|epoch| epoch < image.initial_leader_epoch);
    (has_old_epoch && !broker.reset.evictions.is_restored(&partition.topic))
        || broker.brokers.replica_peers.leader_end_offset(&image, partition).is_some_and(|end| position.offset > end)
}

/// Adjusts an OffsetFetch response so that a rejoined member without a committed offset does not skip the records
/// written since the reset.
///
/// For a topic that started empty, the offset is 0, whatever `auto.offset.reset` says. For a topic restored from a
/// snapshot that setting matters, and only the member's next ListOffsets reveals it: see [`adjust_listed_offset`].
pub(super) fn fill_missing_offsets(
    context: &RequestContext<'_>,
    group_id: &str,
    topics: &mut [OffsetFetchResponseTopics],
) {
    let evictions = &context.broker.reset.evictions;
    evictions.update(group_id, |group| group.on_offset_fetch(caller(context, "")));
    for topic in topics.iter_mut().filter(|topic| has_rejoined(context, group_id, &topic.name)) {
        let is_restored = evictions.is_restored(&topic.name);
        let image = context.broker.image();
        let exists = |index| image.topic(&topic.name).is_some_and(|found| found.partition(index).is_some());
        let missing = topic.partitions.iter_mut().filter(|it| it.error_code == 0 && it.committed_offset < 0);
        for missing_offset in missing.filter(|missing_offset| exists(missing_offset.partition_index)) {
            if is_restored {
                let partition = TopicPartition::new(topic.name.as_str(), missing_offset.partition_index);
                evictions.update(group_id, |group| {
                    group.expect_offset_reset(caller(context, ""), partition);
                    false
                });
            } else {
                missing_offset.committed_offset = 0;
            }
        }
    }
}

/// Caps the offset that a rejoined member's `auto.offset.reset` gets at the end of the records restored from the
/// snapshot.
pub(super) fn adjust_listed_offset(
    context: &RequestContext<'_>,
    partition: &Partition,
    query: OffsetQuery,
    found: TimestampAndOffset,
) -> TimestampAndOffset {
    let broker = context.broker;
    let is_offset_reset = matches!(query, OffsetQuery::Latest | OffsetQuery::Earliest)
        && broker.reset.evictions.take_offset_reset(context.client_id, &partition.name, broker.host.now().instant);
    if !is_offset_reset {
        return found;
    }
    let last_old_epoch = LeaderEpoch(broker.image().initial_leader_epoch.0 - 1);
    let restored_end = partition.lock().replica.end_offset_for_epoch(last_old_epoch);
    TimestampAndOffset { offset: restored_end.map_or(found.offset, |(_, end)| end.min(found.offset)), ..found }
}

/// Removes the records from an evicted member's fetch, and waits until the member may read or the fetch times out.
///
/// It runs after the read, because a delayed fetch may have begun before the reset.
pub(super) async fn withhold_records(
    context: &RequestContext<'_>,
    outcomes: &mut [(&FetchPartition, Result<FetchedPartition, ErrorCode>)],
    deadline: Instant,
) {
    let broker = context.broker;
    let evictions = &context.broker.reset.evictions;
    if !evictions.may_hold_fetches() {
        return;
    }
    let now = broker.host.now().instant;
    let mut held_topic = None;
    let mut completes_fetch = false;
    for (requested, outcome) in outcomes {
        let held = requested.topic_name.clone().filter(|topic| evictions.holds_fetch(context.client_id, topic, now));
        match (held, &mut *outcome) {
            (Some(topic), Ok(fetched)) => {
                fetched.records = None;
                held_topic = Some(topic);
            }
            // The position is about to be discarded, so the client must not reset it or report the error to the
            // application.
            (Some(topic), Err(ErrorCode::OffsetOutOfRange)) => {
                *outcome = Err(ErrorCode::NotLeaderOrFollower);
                held_topic = Some(topic);
            }
            (_, Ok(fetched)) => completes_fetch |= fetched.size() > 0,
            (_, Err(_)) => completes_fetch = true,
        }
    }
    if let Some(topic) = held_topic.filter(|_| !completes_fetch) {
        let release = evictions.wait_while(&broker.host, |now| evictions.holds_fetch(context.client_id, &topic, now));
        tokio::time::timeout_at(deadline.into(), release).await.unwrap_or_default();
    }
}

/// Reports an evicted Java consumer's topics as LEADER_NOT_AVAILABLE in one Metadata response, as if they were being
/// recreated. That makes it rejoin without waiting for a heartbeat. librdkafka would not rejoin, and might report the
/// error to the application.
pub(super) fn report_topics_as_recreated(context: &RequestContext<'_>, topics: &mut [MetadataResponseTopic]) {
    let evictions = &context.broker.reset.evictions;
    if !evictions.may_hold_fetches() || !context.session.is_java_client() || topics.is_empty() {
        return;
    }
    let deleted = evictions.take_deletion_notices(context.client_id);
    for topic in topics.iter_mut().filter(|topic| topic.error_code == 0) {
        if topic.name.as_ref().is_some_and(|name| deleted.contains(name.as_str())) {
            topic.error_code = ErrorCode::LeaderNotAvailable.code();
            topic.topic_id = Default::default();
            topic.partitions.clear();
        }
    }
}

fn has_rejoined(context: &RequestContext<'_>, group_id: &str, topic: &str) -> bool {
    let evictions = &context.broker.reset.evictions;
    evictions.inspect(group_id, |group| group.has_rejoined(&context.session.connection, topic)) == Some(true)
}

fn caller<'a>(context: &'a RequestContext<'_>, member_id: &'a str) -> Caller<'a> {
    let connection = &context.session.connection;
    let now = context.broker.host.now().instant;
    Caller { member_id, client_id: context.client_id, connection, now }
}
