use super::*;
use crate::coordinator::group::GroupType;
use crate::release::KafkaVersion::{V3_9, V4_1, V4_4};

impl TestShard {
    fn reopen_as(&mut self, kafka_version: KafkaVersion) {
        self.config = config_of(kafka_version);
        self.reload();
    }

    fn group_types(&self) -> Vec<GroupType> {
        self.coordinator.list_groups().iter().map(|group| group.group_type).collect()
    }
}

fn commit_at(epoch: i32, offset: Offset) -> OffsetCommitParams<'static> {
    OffsetCommitParams { member: dynamic("a"), generation: epoch, ..commit(offset) }
}

#[test]
fn an_assignment_waits_for_the_interval_even_across_a_reload() {
    let mut shard = TestShard::of(V4_4);
    assert_eq!(shard.consumer_heartbeat(first_heartbeat("a")).unwrap().epoch, 2);
    assert_eq!(shard.consumer_heartbeat(first_heartbeat("b")).unwrap().epoch, 2);
    shard.reload();

    let epochs = [Duration::from_millis(999), ONE_MS].map(|time| {
        shard.advance(time);
        shard.consumer_heartbeat(heartbeat("b", 2)).unwrap().epoch
    });

    assert_eq!(epochs, [2, 3]);
}

#[test]
fn assignment_epochs_survive_a_reload() {
    let mut shard = TestShard::of(V4_4);
    shard.consumer_heartbeat(first_heartbeat("a")).unwrap();
    shard.advance(Duration::from_secs(1));
    shard.topics.0[0].partitions = 5;
    shard.reload();
    assert_eq!(shard.consumer_heartbeat(heartbeat("a", 2)).unwrap().epoch, 3);

    shard.reload();

    assert_eq!([1, 2].map(|epoch| shard.commit(commit_at(epoch, 7))), [Err(ErrorCode::StaleMemberEpoch), Ok(())]);
}

#[test]
fn a_consumer_keeps_its_epoch_and_partitions_from_one_release_to_another() {
    for (first, second) in [(V4_1, V4_4), (V4_4, V4_1)] {
        // Under 4.4, a member without topics leaves the group without a record of its epoch.
        for topics in [["orders".into()].into(), [].into()] {
            let mut shard = TestShard::of(first);
            let join = ConsumerHeartbeatParams { topics: Some(topics), ..first_heartbeat("a") };
            let epoch = shard.consumer_heartbeat(join).unwrap().epoch;
            let before = shard.description();

            shard.reopen_as(second);

            assert_eq!(shard.consumer_heartbeat(heartbeat("a", epoch)).unwrap().epoch, epoch);
            assert_eq!(shard.description(), before);
            assert_eq!(shard.commit(commit_at(epoch, 7)), Ok(()));
        }
    }
}

#[test]
fn the_old_coordinator_shows_a_consumer_groups_offsets_and_keeps_the_rest() {
    let mut shard = TestShard::of(V4_4);
    shard.consumer_heartbeat(first_heartbeat("a")).unwrap();
    shard.commit(commit_at(2, 7)).unwrap();
    let before = shard.description();

    shard.reopen_as(V3_9);
    shard.advance(Duration::from_secs(3600));
    assert_eq!((shard.group_types(), shard.state()), (vec![GroupType::Classic], "Empty"));
    assert_eq!(shard.committed(true), Ok(Some(7)));

    shard.compact();
    shard.reopen_as(V4_4);
    assert_eq!(shard.description(), before);
}

#[test]
fn a_hidden_consumer_group_does_not_return_once_a_classic_group_has_had_its_id() {
    let mut shard = TestShard::of(V4_4);
    shard.consumer_heartbeat(first_heartbeat("a")).unwrap();
    shard.reopen_as(V3_9);
    assert_eq!(shard.group_types(), []);

    let member = shard.stable_group_of_one();
    shard.leave(&member.member_id);
    shard.run(|coordinator, context| coordinator.delete_group(context, GROUP)).unwrap();

    shard.compact();
    shard.reopen_as(V4_4);
    assert_eq!(shard.group_types(), []);
}

#[test]
fn the_old_coordinator_drops_empty_groups_without_offsets_when_any_topic_is_deleted() {
    let states = [V3_9, V4_1].map(|kafka_version| {
        let mut shard = TestShard::of(kafka_version);
        let member = shard.stable_group_of_one();
        shard.leave(&member.member_id);
        shard.run(|coordinator, context| coordinator.on_topics_changed(context, &[], &["other".into()]));
        shard.reload();
        shard.state()
    });

    assert_eq!(states, ["Dead", "Empty"]);
}
