//! DescribeLogDirs. A broker has one log directory. Version 3 adds a top-level error code, 4 the disk's space, and
//! 5 whether the directory is cordoned, which it never is.

use std::collections::BTreeSet;
use std::iter;
use std::ops::RangeInclusive;

use crate::api::convert::{group_by_topic, text, topic_name};
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource};
use crate::host::platform;
use crate::replica_manager::Partition;
use crate::wire::KafkaError;
use crate::wire::messages::log_dirs::{DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic};
use crate::wire::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse, Extended};

impl Handler for Extended<DescribeLogDirsRequest> {
    const VERSIONS: RangeInclusive<i16> = 0..=5;

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        acls.require(AclOperation::Describe, Resource::Cluster);
    }

    fn error_response(&self, _: &mut RequestContext<'_>, error: &KafkaError) -> DescribeLogDirsResponse {
        DescribeLogDirsResponse { error_code: error.code.code(), ..Default::default() }
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<DescribeLogDirsResponse, KafkaError> {
        let requested: Option<BTreeSet<_>> = self.topics.as_ref().map(|topics| {
            topics
                .iter()
                .flat_map(|topic| topic.partitions.iter().map(|index| (topic.topic.as_str(), *index)))
                .collect()
        });
        let replicas = context.broker.replica_manager.all();
        let dir = context.broker.replica_manager.dir();
        let local = replicas.iter().map(|replica| (&*replica.name.topic, replica.name.partition, replica));
        let selected = local.filter(|(topic, index, _)| {
            requested.as_ref().is_none_or(|requested| requested.contains(&(topic, *index)))
        });
        let topics = group_by_topic(selected).into_iter().map(|(name, partitions)| {
            let partitions = partitions.into_values().map(|partition| describe(partition));
            DescribeLogDirsTopic { name: topic_name(name), partitions: partitions.collect() }
        });
        let (total_bytes, usable_bytes) =
            platform::disk_space(dir).map_or((-1, -1), |(total, usable)| (total as i64, usable as i64));
        let log_dir = text(&dir.to_string_lossy());
        let result = DescribeLogDirsResult {
            log_dir,
            topics: topics.collect(),
            total_bytes,
            usable_bytes,
            ..Default::default()
        };
        Ok(DescribeLogDirsResponse { results: vec![result], ..Default::default() })
    }

    fn error_codes(response: &DescribeLogDirsResponse) -> impl IntoIterator<Item = i16> {
        iter::once(response.error_code).chain(response.results.iter().map(|result| result.error_code))
    }
}

/// Describes one replica. `offset_lag` is always 0 and `is_future_key` false, since no replica moves between
/// directories.
fn describe(partition: &Partition) -> DescribeLogDirsPartition {
    let partition_size = partition.lock().replica.size() as i64;
    DescribeLogDirsPartition { partition_index: partition.name.partition, partition_size, ..Default::default() }
}
