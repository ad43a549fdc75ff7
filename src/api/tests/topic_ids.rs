//! What the observers make of requests that name a topic by its id.

use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::offset_fetch_request::{OffsetFetchRequestGroup, OffsetFetchRequestTopics};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};

use super::{call, sample_topic, start_as};
use crate::api::convert::{text, topic_name};
use crate::api::samples::NAME;
use crate::controller::OFFSETS_TOPIC;
use crate::observe::findings::FindingKind;
use crate::release::KafkaVersion;
use crate::wire::batch::testing::TestBatch;
use crate::wire::messages::list_offsets::{ListOffsetsPartition, ListOffsetsTopic};
use crate::wire::messages::{Extended, FetchRequest, ListOffsetsRequest, OffsetFetchRequest, ProduceRequest};

#[tokio::test]
async fn a_group_that_skips_records_is_found_by_its_topics_name() {
    let (cluster, session) = start_as(KafkaVersion::V4_4, None).await;
    let id = sample_topic(&session).0;
    session.broker.auto_create_topic(OFFSETS_TOPIC).unwrap();
    let data = PartitionProduceData::default().with_records(Some(TestBatch::of(["a=b"]).build()));
    let topic = TopicProduceData::default().with_topic_id(id).with_partition_data(vec![data]);
    call(&session, ProduceRequest::default().with_acks(-1).with_topic_data(vec![topic])).await;

    let topic = OffsetFetchRequestTopics::default().with_topic_id(id).with_partition_indexes(vec![0]);
    let group = OffsetFetchRequestGroup::default().with_group_id(text("billing").into()).with_topics(Some(vec![topic]));
    call(&session, Extended(OffsetFetchRequest::default().with_groups(vec![group]))).await;
    let partitions = vec![ListOffsetsPartition { timestamp: -1, ..Default::default() }];
    let topics = vec![ListOffsetsTopic { name: topic_name(NAME), partitions }];
    call(&session, ListOffsetsRequest { replica_id: (-1).into(), topics, ..Default::default() }).await;
    let topic =
        FetchTopic::default().with_topic_id(id).with_partitions(vec![FetchPartition::default().with_fetch_offset(1)]);
    call(&session, FetchRequest::default().with_topics(vec![topic])).await;

    let findings = cluster.findings.list().await;
    let skipped = findings.iter().find(|finding| finding.kind == FindingKind::SkippedRecords).unwrap();
    assert_eq!((skipped.topic.as_deref(), skipped.group.as_deref()), (Some(NAME), Some("billing")));
}
