//! Share groups: sessions, reloads, and changes of state that are cut off halfway.

use super::*;
use crate::coordinator::group::{ShareHeartbeatParams, ShareHeartbeatResult, StateChange};

impl TestShard {
    fn share_heartbeat(&mut self, member_id: &str, epoch: i32) -> Result<ShareHeartbeatResult, KafkaError> {
        let topics = (epoch == 0).then(|| ["orders".into()].into());
        let heartbeat = ShareHeartbeatParams { member_id, epoch, client: client(), rack_id: None, topics };
        self.run(|groups, context| groups.share_group_heartbeat(context, GROUP, heartbeat))
    }

    fn complete(&mut self, change: StateChange<Offset>) {
        let partitions = Vec::from_iter(change.partitions.keys().copied());
        self.run(|groups, context| groups.complete_share_initialization(context, GROUP, &partitions));
    }

    /// Returns the epoch of the member `a`, which has all of `orders`.
    fn share_group_of_one(&mut self) -> i32 {
        let joined = self.share_heartbeat("a", 0).unwrap();
        self.complete(joined.initialization.unwrap());
        self.share_heartbeat("a", joined.epoch).unwrap().epoch
    }

    fn share_description(&self) -> String {
        let partitions = self.coordinator.initialized_share_partitions(GROUP);
        format!("{:?} {partitions:?}", self.coordinator.describe_share_group(&self.topics, GROUP))
    }

    fn is_share_group_settled(&self) -> bool {
        self.coordinator.overview(&self.topics, GROUP).unwrap().is_rebalance_complete
    }
}

#[test]
fn a_partition_is_assigned_only_once_it_has_state() {
    let mut shard = TestShard::of(KafkaVersion::V4_4);
    let joined = shard.share_heartbeat("a", 0).unwrap();

    let waiting = shard.share_heartbeat("a", joined.epoch).unwrap();
    assert!(waiting.assignment.is_none() && waiting.initialization.is_none() && !shard.is_share_group_settled());
    shard.complete(joined.initialization.unwrap());

    assert_eq!(shard.share_heartbeat("a", joined.epoch).unwrap().assignment, orders(0..4));
    assert!(shard.is_share_group_settled());
}

#[test]
fn the_next_coordinator_finishes_an_initialization() {
    let mut shard = TestShard::of(KafkaVersion::V4_4);
    let joined = shard.share_heartbeat("a", 0).unwrap();

    shard.reload();

    let again = shard.share_heartbeat("a", joined.epoch).unwrap().initialization.unwrap();
    assert_eq!(again.partitions, joined.initialization.unwrap().partitions);
}

#[test]
fn a_share_group_is_the_same_after_compaction_and_a_reload() {
    for release in [KafkaVersion::V4_1, KafkaVersion::V4_4] {
        let mut shard = TestShard::of(release);
        let epoch = shard.share_group_of_one();
        shard.share_heartbeat("b", 0).unwrap();
        shard.share_heartbeat("c", 0).unwrap();
        shard.share_heartbeat("a", epoch).unwrap();
        shard.share_heartbeat("b", -1).unwrap();
        let before = shard.share_description();

        shard.compact();
        shard.reload();

        assert_eq!(shard.share_description(), before);
    }
}

#[test]
fn a_group_that_altering_offsets_created_is_the_same_after_a_reload() {
    let mut shard = TestShard::of(KafkaVersion::V4_4);
    let offsets = [((ORDERS, 1), 7)].into();
    let change = shard.run(|groups, context| groups.begin_alter_share_group_offsets(context, GROUP, offsets));
    shard.complete(change.unwrap().unwrap());
    let before = shard.share_description();

    shard.reload();

    assert_eq!(shard.share_description(), before);
}

#[test]
fn a_silent_member_expires_but_its_empty_group_never_does() {
    let mut shard = TestShard::of(KafkaVersion::V4_4);
    shard.share_group_of_one();
    shard.reload();

    shard.advance(SESSION_TIMEOUT - ONE_MS);
    assert_eq!(shard.state(), "Stable");
    shard.advance(ONE_MS);
    assert_eq!(shard.state(), "Empty");
    shard.advance(Duration::from_secs(30 * 24 * 3600));

    assert_eq!(Some(shard.coordinator.initialized_share_partitions(GROUP).clone()), orders(0..4));
}

#[test]
fn a_deletion_that_was_cut_off_is_repeated_and_leaves_no_record() {
    let mut shard = TestShard::of(KafkaVersion::V4_4);
    shard.share_group_of_one();
    shard.share_heartbeat("a", -1).unwrap();
    shard.run(|groups, context| groups.begin_delete_share_group(context, GROUP)).unwrap();
    shard.reload();

    let again = shard.run(|groups, context| groups.begin_delete_share_group(context, GROUP)).unwrap();
    assert_eq!(again.partitions.len(), 4);
    shard.run(|groups, context| groups.delete_group(context, GROUP)).unwrap();

    shard.compact();
    assert!(shard.log.iter().all(|entry| matches!(entry, LogEntry::Record(_, record) if record.value.is_none())));
    shard.reload();
    assert_eq!(shard.coordinator.list_groups(), []);
}

#[test]
fn a_topic_that_was_deleted_without_a_coordinator_is_forgotten() {
    let mut shard = TestShard::of(KafkaVersion::V4_4);
    shard.share_group_of_one();

    shard.topics.0.clear();
    shard.reload();

    assert!(shard.coordinator.initialized_share_partitions(GROUP).is_empty());
}

#[test]
fn kafka_3_9_hides_a_share_group_and_keeps_its_records() {
    let mut shard = TestShard::of(KafkaVersion::V4_4);
    shard.share_group_of_one();
    let before = shard.share_description();

    shard.config = config_of(KafkaVersion::V3_9);
    shard.reload();
    shard.advance(Duration::from_secs(3600));
    assert_eq!(shard.coordinator.list_groups(), []);
    shard.config = config_of(KafkaVersion::V4_4);
    shard.reload();

    assert_eq!(shard.share_description(), before);
}

#[test]
fn a_member_or_partitions_beyond_the_limits_are_refused_and_leave_no_group() {
    let limits = [
        ("ottla.max.committed.offsets", "3", ErrorCode::PolicyViolation),
        ("ottla.max.coordinator.bytes", "1024", ErrorCode::GroupMaxSizeReached),
    ];
    for (name, value, code) in limits {
        let mut shard = TestShard::of(KafkaVersion::V4_4);
        let config = BrokerConfig::new(KafkaVersion::V4_4, &Properties::from([(name.into(), value.into())]));
        shard.coordinator = GroupCoordinatorShard::new(Arc::new(shard.config.clone()), &Limits::new(&config));

        assert_eq!(shard.share_heartbeat(&"a".repeat(1024), 0).unwrap_err().code, code, "{name}");
        assert!(shard.log.is_empty() && shard.coordinator.list_groups().is_empty());
    }
}
