//! ShareAcknowledge. Version 2 adds the renewal of locks, and tells their duration.

use std::iter;
use std::ops::RangeInclusive;

use super::acknowledgements::Acknowledgements;
use super::{
    MEMORY_PER_FIELD, check_authorizable, current_leader, node_endpoints, request_error_code, require_acls, session_key,
};
use crate::api::convert::{error_code_and_message, group_by_topic};
use crate::api::records::LeaderHints;
use crate::api::{Handler, RequestContext, RequiredAcls};
use crate::broker::share_partitions::FINAL_EPOCH;
use crate::fault::FaultFilter;
use crate::wire::KafkaError;
use crate::wire::messages::share_fetch::{AcknowledgePartitionData, ShareAcknowledgeTopicResponse};
use crate::wire::messages::{ShareAcknowledgeRequest, ShareAcknowledgeResponse};

impl Handler for ShareAcknowledgeRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=2;
    const FAULT_FILTERS: &[FaultFilter] = &[FaultFilter::Group, FaultFilter::Topic, FaultFilter::Partition];
    /// A second run would advance the share session again.
    const CAN_RUN_TWICE: bool = false;

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        require_acls(acls, self.group_id.as_deref(), &self.topics);
    }

    fn error_response(&self, context: &mut RequestContext<'_>, error: &KafkaError) -> ShareAcknowledgeResponse {
        ShareAcknowledgeResponse { error_code: request_error_code(context, error), ..Default::default() }
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<ShareAcknowledgeResponse, KafkaError> {
        let broker = context.broker;
        let session = session_key(context, &self.group_id, &self.member_id)?;
        broker.share_partitions.acknowledge_session_update(session, self.share_session_epoch)?;
        check_authorizable(context, &self.topics, &[])?;
        let config = broker.delivery_config(session.group_id);
        let results = Acknowledgements::start(context, session, &config, &self.topics, self.is_renew_ack).wait().await;
        if self.share_session_epoch == FINAL_EPOCH {
            broker.close_share_session(session).await;
        }

        let mut hints = LeaderHints::default();
        let topics = group_by_topic(results.into_iter().map(|(key, result)| {
            let (error_code, error_message) = error_code_and_message(&result);
            let current_leader = current_leader(context, &mut hints, key, result.err().map(|error| error.code));
            (
                key.0,
                key.1,
                AcknowledgePartitionData { partition_index: key.1, error_code, error_message, current_leader },
            )
        }));
        let responses = topics.into_iter().map(|(topic_id, partitions)| ShareAcknowledgeTopicResponse {
            topic_id: topic_id.0,
            partitions: partitions.into_values().collect(),
        });
        Ok(ShareAcknowledgeResponse {
            acquisition_lock_timeout_ms: config.record_lock_duration.as_millis() as i32,
            responses: responses.collect(),
            node_endpoints: node_endpoints(hints),
            ..Default::default()
        })
    }

    fn error_codes(response: &ShareAcknowledgeResponse) -> impl IntoIterator<Item = i16> {
        let partitions = response.responses.iter().flat_map(|topic| &topic.partitions);
        iter::once(response.error_code).chain(partitions.map(|partition| partition.error_code))
    }

    fn memory_per_field(_version: i16) -> usize {
        MEMORY_PER_FIELD
    }
}
