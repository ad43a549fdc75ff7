//! AlterReplicaLogDirs. A broker has one log directory, so the only valid target is the one that the replica is in.

use std::ops::RangeInclusive;
use std::path::Path;

use kafka_protocol::messages::alter_replica_log_dirs_response::{
    AlterReplicaLogDirPartitionResult, AlterReplicaLogDirTopicResult,
};
use kafka_protocol::messages::{AlterReplicaLogDirsRequest, AlterReplicaLogDirsResponse};

use crate::api::convert::{error_code_of, group_by_topic};
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource};
use crate::wire::messages::Extended;
use crate::wire::{ErrorCode, KafkaError};

impl Handler for Extended<AlterReplicaLogDirsRequest> {
    const VERSIONS: RangeInclusive<i16> = 0..=2;

    fn required_acls(&self, acls: &mut RequiredAcls<'_>) {
        acls.require(AclOperation::Alter, Resource::Cluster);
    }

    fn error_response(&self, _: &mut RequestContext<'_>, error: &KafkaError) -> Self::Response {
        respond(self, |_, _, _| Err(error.code))
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<Self::Response, KafkaError> {
        let image = context.broker.image();
        let replicas = &context.broker.replica_manager;
        Ok(respond(self, |topic, index, path| replicas.alter_replica_log_dir(&image, topic, index, Path::new(path))))
    }

    fn error_codes(response: &Self::Response) -> impl IntoIterator<Item = i16> {
        let partitions = response.results.iter().flat_map(|topic| &topic.partitions);
        partitions.map(|partition| partition.error_code)
    }
}

fn respond(
    request: &AlterReplicaLogDirsRequest,
    check: impl Fn(&str, i32, &str) -> Result<(), ErrorCode>,
) -> Extended<AlterReplicaLogDirsResponse> {
    let moves = request.dirs.iter().flat_map(|dir| {
        dir.topics.iter().flat_map(|topic| topic.partitions.iter().map(|index| (&topic.name, *index, &dir.path)))
    });
    let results = group_by_topic(moves).into_iter().map(|(name, partitions)| {
        let partitions = partitions.into_iter().map(|(index, path)| {
            AlterReplicaLogDirPartitionResult::default()
                .with_partition_index(index)
                .with_error_code(error_code_of(&check(name, index, path)))
        });
        AlterReplicaLogDirTopicResult::default().with_topic_name(name.clone()).with_partitions(partitions.collect())
    });
    Extended(AlterReplicaLogDirsResponse::default().with_results(results.collect()))
}
