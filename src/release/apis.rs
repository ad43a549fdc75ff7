//! The APIs that each release's brokers serve by default, with their versions.

use std::ops::RangeInclusive;

use super::KafkaVersion;

const PRODUCE: i16 = 0;
/// The versions of an API that a release does not have.
const NONE: RangeInclusive<i16> = RangeInclusive::new(0, -1);

struct Api {
    key: i16,
    name: &'static str,
    /// In the order of [`KafkaVersion::ALL`].
    versions: [RangeInclusive<i16>; KafkaVersion::ALL.len()],
}

const fn api(key: i16, name: &'static str, versions: [RangeInclusive<i16>; KafkaVersion::ALL.len()]) -> Api {
    Api { key, name, versions }
}

/// Sorted by key, with the versions of 3.9, 4.1 and 4.4.
const APIS: &[Api] = &[
    api(0, "Produce", [0..=11, 3..=13, 3..=13]),
    api(1, "Fetch", [0..=17, 4..=18, 4..=18]),
    api(2, "ListOffsets", [0..=9, 1..=10, 1..=11]),
    api(3, "Metadata", [0..=12, 0..=13, 0..=13]),
    api(8, "OffsetCommit", [0..=9, 2..=9, 2..=10]),
    api(9, "OffsetFetch", [0..=9, 1..=9, 1..=10]),
    api(10, "FindCoordinator", [0..=6, 0..=6, 0..=6]),
    api(11, "JoinGroup", [0..=9, 0..=9, 0..=9]),
    api(12, "Heartbeat", [0..=4, 0..=4, 0..=4]),
    api(13, "LeaveGroup", [0..=5, 0..=5, 0..=5]),
    api(14, "SyncGroup", [0..=5, 0..=5, 0..=5]),
    api(15, "DescribeGroups", [0..=5, 0..=6, 0..=6]),
    api(16, "ListGroups", [0..=5, 0..=5, 0..=5]),
    api(17, "SaslHandshake", [0..=1, 0..=1, 0..=1]),
    api(18, "ApiVersions", [0..=4, 0..=4, 0..=5]),
    api(19, "CreateTopics", [0..=7, 2..=7, 2..=7]),
    api(20, "DeleteTopics", [0..=6, 1..=6, 1..=6]),
    api(21, "DeleteRecords", [0..=2, 0..=2, 0..=2]),
    api(22, "InitProducerId", [0..=5, 0..=5, 0..=5]),
    api(23, "OffsetForLeaderEpoch", [0..=4, 2..=4, 2..=4]),
    api(24, "AddPartitionsToTxn", [0..=5, 0..=5, 0..=5]),
    api(25, "AddOffsetsToTxn", [0..=4, 0..=4, 0..=4]),
    api(26, "EndTxn", [0..=4, 0..=5, 0..=5]),
    api(27, "WriteTxnMarkers", [0..=1, 1..=1, 1..=2]),
    api(28, "TxnOffsetCommit", [0..=4, 0..=5, 0..=6]),
    api(29, "DescribeAcls", [0..=3, 1..=3, 1..=3]),
    api(30, "CreateAcls", [0..=3, 1..=3, 1..=3]),
    api(31, "DeleteAcls", [0..=3, 1..=3, 1..=3]),
    api(32, "DescribeConfigs", [0..=4, 1..=4, 1..=4]),
    api(33, "AlterConfigs", [0..=2, 0..=2, 0..=2]),
    api(34, "AlterReplicaLogDirs", [0..=2, 1..=2, 1..=2]),
    api(35, "DescribeLogDirs", [0..=4, 1..=4, 1..=5]),
    api(36, "SaslAuthenticate", [0..=2, 0..=2, 0..=2]),
    api(37, "CreatePartitions", [0..=3, 0..=3, 0..=3]),
    api(38, "CreateDelegationToken", [0..=3, 1..=3, 1..=3]),
    api(39, "RenewDelegationToken", [0..=2, 1..=2, 1..=2]),
    api(40, "ExpireDelegationToken", [0..=2, 1..=2, 1..=2]),
    api(41, "DescribeDelegationToken", [0..=3, 1..=3, 1..=3]),
    api(42, "DeleteGroups", [0..=2, 0..=2, 0..=3]),
    api(43, "ElectLeaders", [0..=2, 0..=2, 0..=2]),
    api(44, "IncrementalAlterConfigs", [0..=1, 0..=1, 0..=1]),
    api(45, "AlterPartitionReassignments", [0..=0, 0..=1, 0..=1]),
    api(46, "ListPartitionReassignments", [0..=0, 0..=0, 0..=0]),
    api(47, "OffsetDelete", [0..=0, 0..=0, 0..=0]),
    api(48, "DescribeClientQuotas", [0..=1, 0..=1, 0..=1]),
    api(49, "AlterClientQuotas", [0..=1, 0..=1, 0..=1]),
    api(50, "DescribeUserScramCredentials", [0..=0, 0..=0, 0..=0]),
    api(51, "AlterUserScramCredentials", [0..=0, 0..=0, 0..=0]),
    api(55, "DescribeQuorum", [0..=2, 0..=2, 0..=2]),
    api(57, "UpdateFeatures", [0..=1, 0..=2, 0..=2]),
    api(60, "DescribeCluster", [0..=1, 0..=2, 0..=2]),
    api(61, "DescribeProducers", [0..=0, 0..=0, 0..=0]),
    api(64, "UnregisterBroker", [0..=0, 0..=0, 0..=0]),
    api(65, "DescribeTransactions", [0..=0, 0..=0, 0..=0]),
    api(66, "ListTransactions", [0..=1, 0..=2, 0..=2]),
    api(68, "ConsumerGroupHeartbeat", [0..=0, 0..=1, 0..=1]),
    api(69, "ConsumerGroupDescribe", [0..=0, 0..=1, 0..=1]),
    api(74, "ListConfigResources", [0..=0, 0..=1, 0..=1]),
    api(75, "DescribeTopicPartitions", [0..=0, 0..=0, 0..=0]),
    api(76, "ShareGroupHeartbeat", [NONE, 1..=1, 1..=1]),
    api(77, "ShareGroupDescribe", [NONE, 1..=1, 1..=1]),
    api(78, "ShareFetch", [NONE, 1..=1, 1..=2]),
    api(79, "ShareAcknowledge", [NONE, 1..=1, 1..=2]),
    api(80, "AddRaftVoter", [0..=0, 0..=0, 0..=1]),
    api(81, "RemoveRaftVoter", [0..=0, 0..=0, 0..=0]),
    api(83, "InitializeShareGroupState", [NONE, 0..=0, 0..=0]),
    api(84, "ReadShareGroupState", [NONE, 0..=0, 0..=0]),
    api(85, "WriteShareGroupState", [NONE, 0..=0, 0..=1]),
    api(86, "DeleteShareGroupState", [NONE, 0..=0, 0..=0]),
    api(87, "ReadShareGroupStateSummary", [NONE, 0..=0, 0..=1]),
    api(88, "StreamsGroupHeartbeat", [NONE, NONE, 0..=1]),
    api(89, "StreamsGroupDescribe", [NONE, NONE, 0..=1]),
    api(90, "DescribeShareGroupOffsets", [NONE, 0..=0, 0..=1]),
    api(91, "AlterShareGroupOffsets", [NONE, 0..=0, 0..=0]),
    api(92, "DeleteShareGroupOffsets", [NONE, 0..=0, 0..=0]),
    api(93, "StreamsGroupTopologyDescriptionUpdate", [NONE, NONE, 0..=0]),
    api(94, "UnregisterController", [NONE, NONE, 0..=0]),
];

impl KafkaVersion {
    /// Returns the versions of an API that this release accepts. They are empty if it lacks the API.
    pub fn api_versions(self, key: i16) -> RangeInclusive<i16> {
        find(key).map_or(NONE, |api| api.versions[self as usize].clone())
    }

    /// Returns the lowest version to advertise for an API whose lowest accepted version is `lowest`.
    ///
    /// Older librdkafka turns compression off unless Produce is advertised from version 0 (KAFKA-18659).
    pub fn lowest_advertised_version(self, key: i16, lowest: i16) -> i16 {
        if key == PRODUCE { 0 } else { lowest }
    }

    /// Returns the key and the name of each API of this release.
    pub fn apis(self) -> impl Iterator<Item = (i16, &'static str)> {
        APIS.iter().filter(move |api| !api.versions[self as usize].is_empty()).map(|api| (api.key, api.name))
    }
}

fn find(key: i16) -> Option<&'static Api> {
    APIS.iter().find(|api| api.key == key)
}
