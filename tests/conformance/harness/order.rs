//! Sorts the lists whose order in Kafka depends on a hash map, a shuffle or a race between threads. Every other list is
//! compared in the order in which it arrived.

use super::names::Names;
use super::value::Value;
use crate::release::KafkaVersion;

/// The names of the unordered lists in an API's response, at any depth.
fn unordered(api: &str, release: KafkaVersion) -> &'static [&'static str] {
    match api {
        "Produce" => &["responses", "partition_responses"],
        "ShareFetch" | "ShareAcknowledge" => &["responses", "partitions", "node_endpoints"],
        "ListOffsets" | "DeleteRecords" | "DescribeLogDirs" => &["topics", "partitions"],
        "Metadata" => &["brokers", "topics", "partitions", "isr_nodes"],
        "DescribeTopicPartitions" => &["isr_nodes", "eligible_leader_replicas"],
        "ListPartitionReassignments" => &["topics", "partitions"],
        "DescribeCluster" => &["brokers"],
        "ApiVersions" => &["supported_features", "finalized_features"],
        "CreateTopics" => &["topics"],
        "DeleteTopics" => &["responses"],
        "CreatePartitions" | "UpdateFeatures" | "DeleteGroups" => &["results"],
        "AlterReplicaLogDirs" => &["results", "partitions"],
        "DescribeProducers" => &["active_producers"],
        "JoinGroup" => &["members"],
        "DescribeGroups" => &["groups", "members"],
        "ListGroups" => &["groups"],
        "OffsetCommit" | "TxnOffsetCommit" | "OffsetDelete" if release == KafkaVersion::V3_9 => {
            &["topics", "partitions"]
        }
        "OffsetFetch" => &["topics", "partitions"],
        "ConsumerGroupHeartbeat" => &["topic_partitions", "partitions"],
        "ConsumerGroupDescribe" => &["groups", "members", "subscribed_topic_names", "topic_partitions", "partitions"],
        "StreamsGroupHeartbeat" => &["partitions_by_user_endpoint", "active_partitions", "standby_partitions"],
        "StreamsGroupDescribe" => &["groups", "members"],
        "AddPartitionsToTxn" => {
            &["results_by_transaction", "topic_results", "results_by_topic_v3_and_below", "results_by_partition"]
        }
        "WriteTxnMarkers" => &["markers", "topics", "partitions"],
        "ShareGroupHeartbeat" => &["topic_partitions", "partitions"],
        "ShareGroupDescribe" => &["groups", "members", "subscribed_topic_names", "topic_partitions", "partitions"],
        "DescribeShareGroupOffsets" => &["topics", "partitions"],
        "DeleteShareGroupOffsets" => &["responses"],
        "InitializeShareGroupState"
        | "ReadShareGroupState"
        | "WriteShareGroupState"
        | "DeleteShareGroupState"
        | "ReadShareGroupStateSummary" => &["results", "partitions"],
        "DescribeTransactions" => &["topics", "partitions"],
        "ListTransactions" => &["transaction_states", "unknown_state_filters"],
        "DescribeAcls" => &["resources", "acls"],
        "DeleteAcls" => &["matching_acls"],
        "DescribeConfigs" => &["configs"],
        "ListConfigResources" => &["config_resources"],
        "DescribeClientQuotas" => &["entries", "entity", "values"],
        "AlterClientQuotas" => &["entries", "entity"],
        "DescribeUserScramCredentials" | "AlterUserScramCredentials" => &["results", "credential_infos"],
        _ => &[],
    }
}

/// The fields that identify a list item. Items are sorted by these first.
const KEYS: &[&str] = &[
    "name",
    "transactional_id",
    "topic",
    "topic_name",
    "group_id",
    "topic_id",
    "partition_index",
    "index",
    "client_id",
];

pub fn sort(api: &str, release: KafkaVersion, response: &mut Value, names: &Names) {
    response.each_field(&mut |field, value| match value {
        Value::List(items) if items.len() > 1 && unordered(api, release).contains(&field) => {
            items.sort_by_cached_key(|item| key(item, names.clone()));
        }
        _ => {}
    });
}

/// An item's sort key. It works on a copy of the names, so that new ids are not numbered in their unsorted order.
fn key(item: &Value, mut names: Names) -> Vec<(i64, String)> {
    let topic = item.get("topic_id").filter(|_| item.get("name").is_none()).and_then(|id| names.topic_name(id));
    let mut item = Value::of([("item", item.clone())]);
    names.rename(&mut item);
    let item = item.get("item").unwrap_or(&Value::Null);
    let parts = topic.iter().chain(KEYS.iter().filter_map(|key| item.get(key))).chain([item]);
    parts.map(|part| (part.int().unwrap_or(0), part.to_string())).collect()
}
