//! AlterReplicaLogDirs and DescribeLogDirs. Version 0 of each has the bytes of 1, and DescribeLogDirs 5 adds
//! `is_cordoned`.

use kafka_protocol::protocol::StrBytes;

use super::{AlterReplicaLogDirsRequest, AlterReplicaLogDirsResponse, DescribeLogDirsRequest, Extended, TopicName};

api!(key 34, versions 0..=2, flexible from 2: Extended<AlterReplicaLogDirsRequest> => Extended<AlterReplicaLogDirsResponse>);

extend!(AlterReplicaLogDirsRequest);

extend!(AlterReplicaLogDirsResponse);

api!(key 35, versions 0..=5, flexible from 2: Extended<DescribeLogDirsRequest> => DescribeLogDirsResponse);

extend!(DescribeLogDirsRequest);

declare! {
    DescribeLogDirsResponse {
        throttle_time_ms: i32,
        error_code: i16 [3..],
        results: Vec<DescribeLogDirsResult>,
    }
    DescribeLogDirsResult {
        error_code: i16,
        log_dir: StrBytes,
        topics: Vec<DescribeLogDirsTopic>,
        total_bytes: i64 [4..] = -1,
        usable_bytes: i64 [4..] = -1,
        is_cordoned: bool [5..],
    }
    DescribeLogDirsTopic {
        name: TopicName,
        partitions: Vec<DescribeLogDirsPartition>,
    }
    DescribeLogDirsPartition {
        partition_index: i32,
        partition_size: i64,
        offset_lag: i64,
        is_future_key: bool,
    }
}
