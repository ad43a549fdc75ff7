//! The events that handlers emit, built from their own types. `crate::event` says what each means.

use kafka_protocol::messages::offset_fetch_response::OffsetFetchResponseTopics;

use super::RequestContext;
use crate::broker::share_partitions::SessionPartition;
use crate::controller::TopicImage;
use crate::event::{AcknowledgedBatch, DisabledFeature, Event, FetchPosition, NonIdempotentBatch};
use crate::replica_manager::{FetchPartition, FetchedPartition, LeaderAppend, OffsetQuery, Partition};
use crate::wire::batch::BatchHeader;
use crate::wire::{ErrorCode, Offset, TopicPartition};

/// Call this when a response sends the client to a leader or a coordinator.
pub(super) fn address_advertised(context: &RequestContext<'_>) {
    let Some(node) = context.live_node(&context.broker.image(), context.broker.id) else { return };
    let client_id = context.client_id;
    emit(
        context,
        Event::AddressAdvertised { connection: context.session, client_id, host: &node.host, port: node.port },
    );
}

/// Call this for each batch that a Produce request appends, before anything else is awaited, unless `acks` is 0. A
/// batch without a producer id is also kept for the request's completion event.
pub(super) fn batch_appended(
    context: &mut RequestContext<'_>,
    partition: &Partition,
    records: &[u8],
    written: &LeaderAppend,
) {
    let Some(header) = BatchHeader::parse(records).filter(|header| header.producer_id().is_none()) else { return };
    let batch = NonIdempotentBatch {
        partition: partition.name.clone(),
        base_offset: written.appended.base_offset,
        base_timestamp: header.base_timestamp(),
    };
    emit(context, Event::NonIdempotentBatchAppended { client_id: context.client_id, batch: &batch });
    context.non_idempotent_batches.push(batch);
}

/// Call this once a batch has as many replicas as `acks` asks for.
pub(super) fn batch_acknowledged(
    context: &RequestContext<'_>,
    acks: i16,
    topic: &TopicImage,
    partition: &Partition,
    written: &LeaderAppend,
) {
    let Some(state) = topic.partition(partition.name.partition).filter(|_| acks != 0) else { return };
    let batch = AcknowledgedBatch {
        client_id: context.client_id,
        topic_id: topic.id,
        partition: &partition.name,
        replication_factor: state.replicas.len(),
        acks,
        leader_epoch: written.position.leader_epoch,
        end_offset: written.position.end_offset,
    };
    emit(context, Event::BatchAcknowledged(&batch));
}

/// Call this before a fetch reads or waits.
pub(super) fn fetch_started(context: &RequestContext<'_>, partitions: &[&FetchPartition]) {
    let positions = |visit: &mut dyn FnMut(FetchPosition<'_>)| {
        for requested in partitions {
            if let Some(topic) = &requested.topic_name {
                visit(FetchPosition { topic, partition: requested.index, fetch_offset: requested.offset });
            }
        }
    };
    emit(context, Event::FetchStarted { client_id: context.client_id, positions: &positions });
}

/// A ShareFetch names no offsets, so its positions have -1.
pub(super) fn share_fetch_started(context: &RequestContext<'_>, partitions: &[SessionPartition]) {
    let positions = |visit: &mut dyn FnMut(FetchPosition<'_>)| {
        for SessionPartition { key: (_, partition), topic } in partitions {
            if let Some(topic) = topic {
                visit(FetchPosition { topic, partition: *partition, fetch_offset: -1 });
            }
        }
    };
    emit(context, Event::FetchStarted { client_id: context.client_id, positions: &positions });
}

/// Call this with the results of a `read_committed` fetch. It emits an event for each partition that is blocked by an
/// open transaction.
pub(super) fn fetched_read_committed(
    context: &RequestContext<'_>,
    results: &[(&FetchPartition, Result<FetchedPartition, ErrorCode>)],
) {
    for (requested, result) in results {
        let (Some(topic), Ok(fetched)) = (&requested.topic_name, result) else { continue };
        let last_stable_offset = fetched.last_stable_offset;
        if last_stable_offset < fetched.high_watermark && last_stable_offset <= requested.offset {
            let partition = &TopicPartition::new(topic.clone(), requested.index);
            let client_id = context.client_id;
            emit(context, Event::FetchBlockedByTransaction { client_id, partition, last_stable_offset });
        }
    }
}

/// Call this with a group's part of an OffsetFetch response. It emits an event for each partition without an offset.
pub(super) fn offsets_fetched(context: &RequestContext<'_>, group_id: &str, topics: &[OffsetFetchResponseTopics]) {
    let client_id = context.client_id;
    for topic in topics {
        for missing in topic.partitions.iter().filter(|it| it.committed_offset < 0 && it.error_code == 0) {
            let partition = missing.partition_index;
            emit(context, Event::CommittedOffsetMissing { client_id, group_id, topic: &topic.name, partition });
        }
    }
}

/// Call this for each offset that ListOffsets returns.
pub(super) fn offset_listed(context: &RequestContext<'_>, partition: &Partition, query: OffsetQuery, offset: Offset) {
    let client_id = context.client_id;
    let event = match query {
        OffsetQuery::Latest => {
            let broker = context.broker;
            if broker.metadata.propagation_delay().is_some() && broker.brokers.delayed_markers.contains(&partition.name)
            {
                emit(context, Event::EndOffsetListedBeforeMarker { client_id, partition: &partition.name });
            }
            let log_start_offset = partition.log_start_offset();
            Event::LatestOffsetListed { client_id, partition: &partition.name, log_start_offset, offset }
        }
        _ => Event::OtherOffsetListed { client_id, partition: &partition.name },
    };
    emit(context, event);
}

fn emit(context: &RequestContext<'_>, event: Event<'_>) {
    context.broker.services.events.emit(event);
}

/// Call this when a member's heartbeat is refused because its kind of group is off. A config that turns it off is no event.
pub(super) fn feature_disabled(context: &RequestContext<'_>, feature: DisabledFeature) {
    if context.broker.image().feature_level(feature.name()) == 0 {
        let (client_id, kafka_version) = (context.client_id, context.kafka_version());
        context.broker.services.events.emit(Event::FeatureDisabled { client_id, feature, kafka_version });
    }
}
