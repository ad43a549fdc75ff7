//! The APIs of the share coordinator, which Kafka's brokers send to each other. Ottla's brokers call each other directly,
//! so only tools and tests send them here.
//!
//! All five name a group and some partitions, and run one operation for each partition on its shard. So each file
//! implements [`ShareStateRequest`], from which its [`Handler`] follows.

mod delete_share_group_state;
mod initialize_share_group_state;
mod read_share_group_state;
mod read_share_group_state_summary;
mod write_share_group_state;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use kafka_protocol::protocol::Request;
use uuid::Uuid;

use super::throttle_time::ThrottleTime;
use super::{AclOperation, Handler, RequestContext, RequiredAcls, Resource};
use crate::coordinator::share::{OperationContext, ShareCoordinatorShard, SharePartitionKey};
use crate::wire::{KafkaError, TopicId};

/// The outcome for each partition of each topic.
type Outcomes<T> = BTreeMap<Uuid, BTreeMap<i32, Result<T, KafkaError>>>;

pub(super) trait ShareStateRequest: Request<Response: ThrottleTime + Send> + Send + Sync + 'static {
    type Partition: Sync;
    type Output: Send;

    const SERVED_VERSIONS: RangeInclusive<i16>;
    /// What the request does, in the words of Kafka's error messages.
    const ACTION: &str;
    /// Whether a topic without partitions makes Kafka ignore the whole request.
    const NEEDS_PARTITIONS: bool = true;

    fn group_id(&self) -> &str;

    fn topics(&self) -> Vec<(Uuid, &[Self::Partition])>;

    fn index(partition: &Self::Partition) -> i32;

    fn run(
        shard: &mut ShareCoordinatorShard,
        context: &mut OperationContext<'_>,
        key: &SharePartitionKey,
        partition: &Self::Partition,
    ) -> Result<Self::Output, KafkaError>;

    /// Returns the memory that an output takes in the response, beyond what the request's own fields have reserved.
    fn output_bytes(_: &Self::Output) -> usize {
        0
    }

    fn response(outcomes: Outcomes<Self::Output>) -> Self::Response;

    fn partition_error_codes(response: &Self::Response) -> impl Iterator<Item = i16>;
}

impl<R: ShareStateRequest> Handler for R {
    const VERSIONS: RangeInclusive<i16> = R::SERVED_VERSIONS;

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        acls.require(AclOperation::ClusterAction, Resource::Cluster);
    }

    fn error_response(&self, _: &mut RequestContext<'_>, error: &KafkaError) -> R::Response {
        let failed = |partition| (R::index(partition), Err(KafkaError::with_default_message(error.code)));
        R::response(
            self.topics().into_iter().map(|(id, partitions)| (id, partitions.iter().map(failed).collect())).collect(),
        )
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<R::Response, KafkaError> {
        let mut outcomes = Outcomes::new();
        let topics = self.topics();
        if self.group_id().is_empty()
            || (R::NEEDS_PARTITIONS && topics.iter().any(|(_, partitions)| partitions.is_empty()))
        {
            return Ok(R::response(outcomes));
        }
        let group_id = Arc::<str>::from(self.group_id());
        for (topic_id, partitions) in topics {
            for partition in partitions {
                let key = SharePartitionKey::new(group_id.clone(), TopicId(topic_id), R::index(partition));
                let (coordinator, coordinator_key) = (&context.broker.share_coordinator, key.to_string());
                let outcome =
                    coordinator.write(&coordinator_key, |shard, operation| R::run(shard, operation, &key, partition));
                let outcome = outcome.await.unwrap_or_else(|code| {
                    Err(KafkaError::new(
                        code,
                        format!("Unable to {}: {}", R::ACTION, KafkaError::with_default_message(code)),
                    ))
                });
                context.reserve_response_bytes(outcome.as_ref().map_or(0, R::output_bytes))?;
                outcomes.entry(topic_id).or_default().insert(key.partition, outcome);
            }
        }
        Ok(R::response(outcomes))
    }

    fn error_codes(response: &R::Response) -> impl IntoIterator<Item = i16> {
        R::partition_error_codes(response)
    }
}
