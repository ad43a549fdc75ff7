//! Produce. Version 7 allows zstd, 8 adds error messages, 10 leader hints, and 13 names topics by id.

use std::sync::Arc;

use kafka_protocol::messages::produce_request::PartitionProduceData;
use kafka_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, LeaderIdAndEpoch, NodeEndpoint, PartitionProduceResponse, TopicProduceResponse,
};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse, TopicName};
use uuid::Uuid;

use super::LeaderHints;
use crate::api::context::Delivery;
use crate::api::convert::{by_topic, wire_broker};
use crate::api::{Context, Handler, Needs, Operation, Resource};
use crate::broker::{Acks, Partition, Written};
use crate::controller::{self, Image, Topic};
use crate::partition::{self, Rejection};
use crate::wire::{ErrorCode, KafkaError, LeaderEpoch, TopicId, TopicPartition};

/// The one client that Kafka lets write to internal topics.
const ADMIN_CLIENT: &str = "__admin_client";

impl Handler for ProduceRequest {
    fn needs(&self, needs: &mut Needs<'_>) {
        if let Some(id) = &self.transactional_id {
            needs.whole(Operation::Write, Resource::TransactionalId(id));
        }
        self.topic_data.iter().for_each(|topic| needs.topic(Operation::Write, &topic.name, topic.topic_id));
    }

    fn refuse(&self, context: &mut Context<'_>, error: &KafkaError) -> ProduceResponse {
        let answer = |index| failure(error.code).with_index(index).with_error_message(error.wire_message());
        let topics = items(self).map(|(topic, partitions)| topic_response(topic, partitions.into_keys().map(answer)));
        deliver(self, context, ProduceResponse::default().with_responses(topics.collect()))
    }

    async fn handle(&self, context: &mut Context<'_>) -> Result<ProduceResponse, KafkaError> {
        let (image, deadline) = (context.broker.image(), context.deadline(self.timeout_ms));
        // Everything is appended before anything is awaited, so that partitions replicate side by side.
        let mut topics = Vec::new();
        for (named, partitions) in items(self) {
            let topic = resolve(context, &image, named);
            let mut writes = Vec::with_capacity(partitions.len());
            for (index, data) in partitions {
                writes.push((index, write(self, context, topic, data).await));
            }
            topics.push((named, topic.ok(), writes));
        }

        let (mut response, mut hints) = (ProduceResponse::default(), LeaderHints::default());
        for (named, topic, writes) in topics {
            let mut answers = Vec::with_capacity(writes.len());
            for (index, write) in writes {
                let mut answer = match write {
                    Ok((partition, written)) => acknowledge(self.acks, &partition, &written, deadline).await,
                    Err(answer) => *answer,
                };
                if let Some(topic) = topic
                    .filter(|_| context.version >= 10 && answer.error_code == ErrorCode::NotLeaderOrFollower.code())
                {
                    let (leader, epoch) = hints.hint(context, &context.broker.image(), topic, index);
                    answer.current_leader = LeaderIdAndEpoch::default()
                        .with_leader_id(wire_broker(leader))
                        .with_leader_epoch(LeaderEpoch::to_wire(epoch));
                }
                answers.push(answer.with_index(index));
            }
            response.responses.push(topic_response(named, answers));
        }
        response.node_endpoints.extend(hints.nodes.into_iter().map(|node| {
            NodeEndpoint::default().with_node_id(node.id).with_host(node.host).with_port(node.port).with_rack(node.rack)
        }));
        Ok(deliver(self, context, response))
    }
}

type Named<'a> = (&'a TopicName, Uuid);
type Refusal = Box<PartitionProduceResponse>;

fn items(
    request: &ProduceRequest,
) -> impl Iterator<Item = (Named<'_>, std::collections::BTreeMap<i32, &PartitionProduceData>)> {
    let flat = request
        .topic_data
        .iter()
        .flat_map(|topic| topic.partition_data.iter().map(|data| ((&topic.name, topic.topic_id), data.index, data)));
    by_topic(flat).into_iter()
}

fn resolve<'a>(context: &Context<'_>, image: &'a Image, (name, id): Named<'_>) -> Result<&'a Topic, ErrorCode> {
    let name = match context.version {
        13.. => &image.topic_by_id(TopicId(id)).ok_or(ErrorCode::UnknownTopicId)?.name,
        _ => name.as_str(),
    };
    context.admit(Resource::Topic(name))?;
    image.topic(name).ok_or(ErrorCode::UnknownTopicOrPartition)
}

async fn write(
    request: &ProduceRequest,
    context: &Context<'_>,
    topic: Result<&Topic, ErrorCode>,
    data: &PartitionProduceData,
) -> Result<(Arc<Partition>, Written), Refusal> {
    let (partition, acks) = locate(request, context, topic, data).map_err(failure)?;
    let written = partition.admit(data.records.clone().unwrap_or_default(), acks).and_then(|batch| {
        if batch.is_transactional() {
            return Err(KafkaError::from(ErrorCode::InvalidTxnState).into());
        }
        Ok(partition.append(batch, acks)?)
    });
    match written {
        Ok(written) => Ok((partition, written)),
        Err(rejection) => Err(reject(&partition, rejection).into()),
    }
}

/// The checks that Kafka makes before it looks into a batch, in its order.
fn locate(
    request: &ProduceRequest,
    context: &Context<'_>,
    topic: Result<&Topic, ErrorCode>,
    data: &PartitionProduceData,
) -> Result<(Arc<Partition>, Acks), ErrorCode> {
    let topic = topic?;
    topic.partition(data.index).ok_or(ErrorCode::UnknownTopicOrPartition)?;
    let (name, records) = (TopicPartition::new(topic.name.clone(), data.index), data.records.as_deref());
    partition::check_produce_version(records.unwrap_or_default(), &name, context.version)
        .map_err(|error| error.code)?;
    let acks = match request.acks {
        -1 => Acks::All,
        0 | 1 => Acks::Leader,
        _ => return Err(ErrorCode::InvalidRequiredAcks),
    };
    if controller::is_internal(&topic.name) && context.client_id != ADMIN_CLIENT {
        return Err(ErrorCode::InvalidTopicException);
    }
    Ok((context.broker.replicas.find(topic, data.index)?, acks))
}

fn reject(partition: &Partition, rejection: Rejection) -> PartitionProduceResponse {
    use ErrorCode::*;
    let Rejection { error, record_errors } = rejection;
    let mut answer = failure(error.code);
    let routine = [
        UnknownTopicOrPartition,
        NotLeaderOrFollower,
        MessageTooLarge,
        RecordListTooLarge,
        CorruptMessage,
        KafkaStorageError,
    ];
    if !routine.contains(&error.code) {
        answer.log_start_offset = partition.lock().replica.log_start_offset();
    }
    // Kafka gives a reason only where it can point at records.
    answer.error_message = error.wire_message().filter(|_| !record_errors.is_empty());
    answer.record_errors.extend(record_errors.into_iter().map(|(index, message)| {
        BatchIndexAndErrorMessage::default()
            .with_batch_index(index)
            .with_batch_index_error_message(message.map(Into::into))
    }));
    answer
}

async fn acknowledge(
    acks: i16,
    partition: &Partition,
    written: &Written,
    deadline: std::time::Instant,
) -> PartitionProduceResponse {
    let replicated = if acks == -1 { partition.committed(written.commit, deadline).await } else { Ok(()) };
    PartitionProduceResponse::default()
        .with_error_code(crate::api::convert::code(&replicated))
        .with_base_offset(written.appended.base_offset)
        .with_log_append_time_ms(written.appended.log_append_time.unwrap_or(-1))
        .with_log_start_offset(written.log_start_offset)
}

fn failure(error: ErrorCode) -> PartitionProduceResponse {
    PartitionProduceResponse::default().with_error_code(error.code()).with_base_offset(-1)
}

fn topic_response(
    (name, id): Named<'_>,
    partitions: impl IntoIterator<Item = PartitionProduceResponse>,
) -> TopicProduceResponse {
    let partitions = partitions.into_iter().collect();
    TopicProduceResponse::default().with_name(name.clone()).with_topic_id(id).with_partition_responses(partitions)
}

/// With `acks=0` there is no answer, so a closed connection is the only word of a failure.
fn deliver(request: &ProduceRequest, context: &mut Context<'_>, response: ProduceResponse) -> ProduceResponse {
    if request.acks == 0 {
        let mut answers = response.responses.iter().flat_map(|topic| &topic.partition_responses);
        context.delivery = match answers.find_map(|answer| ErrorCode::try_from_code(answer.error_code)) {
            Some(error) => Delivery::Close(format!("a write with acks=0 failed with {error}")),
            None => Delivery::Withhold,
        };
    }
    response
}
