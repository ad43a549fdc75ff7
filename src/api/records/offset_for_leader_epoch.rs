//! OffsetForLeaderEpoch, with which a consumer detects that the log was truncated below its position (KIP-320).

use std::ops::RangeInclusive;

use kafka_protocol::messages::offset_for_leader_epoch_request::OffsetForLeaderPartition;
use kafka_protocol::messages::offset_for_leader_epoch_response::{EpochEndOffset, OffsetForLeaderTopicResult};
use kafka_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};

use crate::api::convert::{error_code_of, move_denied_to_end};
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource};
use crate::fault::FaultFilter;
use crate::wire::messages::Extended;
use crate::wire::{ErrorCode, KafkaError, LeaderEpoch, Offset};

impl Handler for Extended<OffsetForLeaderEpochRequest> {
    const VERSIONS: RangeInclusive<i16> = 0..=4;
    const FAULT_FILTERS: &[FaultFilter] = &[FaultFilter::Topic, FaultFilter::Partition];

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        acls.skip_authorization_if(acls.session.is_authorized(AclOperation::ClusterAction, Resource::Cluster));
        for topic in &self.topics {
            acls.require_for_partitions(
                AclOperation::Describe,
                &topic.topic,
                topic.partitions.iter().map(|item| item.partition),
            );
        }
    }

    fn error_response(&self, _: &mut RequestContext<'_>, error: &KafkaError) -> Self::Response {
        respond(self, |_, _| Err(error.code))
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<Self::Response, KafkaError> {
        let image = context.broker.image();
        Ok(respond(self, |topic, requested| {
            context.authorize_partition(topic, requested.partition)?;
            let partition = context.broker.replica_manager.find_by_name(&image, topic, requested.partition)?;
            let current_leader_epoch = LeaderEpoch::from_wire(requested.current_leader_epoch);
            partition.last_offset_for_leader_epoch(current_leader_epoch, LeaderEpoch::from_wire(requested.leader_epoch))
        }))
    }

    fn error_codes(response: &Self::Response) -> impl IntoIterator<Item = i16> {
        let partitions = response.topics.iter().flat_map(|topic| &topic.partitions);
        partitions.map(|partition| partition.error_code)
    }
}

fn respond(
    request: &OffsetForLeaderEpochRequest,
    look_up: impl Fn(&str, &OffsetForLeaderPartition) -> Result<Option<(LeaderEpoch, Offset)>, ErrorCode>,
) -> Extended<OffsetForLeaderEpochResponse> {
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|requested| {
            let outcome = look_up(&topic.topic, requested);
            let (epoch, end_offset) = outcome.ok().flatten().unzip();
            EpochEndOffset::default()
                .with_partition(requested.partition)
                .with_error_code(error_code_of(&outcome))
                .with_leader_epoch(LeaderEpoch::to_wire(epoch))
                .with_end_offset(end_offset.unwrap_or(-1))
        });
        OffsetForLeaderTopicResult::default().with_topic(topic.topic.clone()).with_partitions(partitions.collect())
    });
    let mut topics = Vec::from_iter(topics);
    move_denied_to_end(&mut topics, |topic| Some(topic.partitions.first()?.error_code));
    Extended(OffsetForLeaderEpochResponse::default().with_topics(topics))
}
