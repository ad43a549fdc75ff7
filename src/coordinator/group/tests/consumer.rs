use proptest::collection::vec;
use proptest::prelude::proptest;
use proptest::sample::select;

use super::*;

fn static_member(member_id: &str) -> MemberIdentity<'_> {
    MemberIdentity { member_id, instance_id: Some("one") }
}

#[test]
fn a_silent_members_partitions_move_when_its_session_ends() {
    let mut shard = TestShard::new();
    shard.consumer_heartbeat(first_heartbeat("a")).unwrap();
    shard.consumer_heartbeat(first_heartbeat("b")).unwrap();

    shard.advance(SESSION_TIMEOUT - ONE_MS);
    assert_eq!(shard.consumer_heartbeat(heartbeat("b", 2)).unwrap().assignment, None);
    shard.advance(ONE_MS);

    assert_eq!(shard.consumer_heartbeat(heartbeat("b", 2)).unwrap().assignment, orders(0..4));
}

#[test]
fn a_static_member_that_left_temporarily_is_removed_when_its_session_expires() {
    let mut shard = TestShard::new();
    shard.consumer_heartbeat(ConsumerHeartbeatParams { member: static_member("a"), ..first_heartbeat("a") }).unwrap();
    shard.consumer_heartbeat(ConsumerHeartbeatParams { member: static_member("a"), ..heartbeat("a", -2) }).unwrap();

    shard.advance(SESSION_TIMEOUT - ONE_MS);
    assert_eq!(shard.state(), "Reconciling");
    shard.advance(ONE_MS);

    assert_eq!(shard.state(), "Empty");
}

#[test]
fn a_revocation_is_still_timed_after_a_reload() {
    let mut shard = TestShard::new();
    shard
        .consumer_heartbeat(ConsumerHeartbeatParams { rebalance_timeout_ms: Some(1000), ..first_heartbeat("a") })
        .unwrap();
    shard.consumer_heartbeat(first_heartbeat("b")).unwrap();
    assert_eq!(shard.consumer_heartbeat(heartbeat("a", 1)).unwrap().assignment, orders(0..2));

    shard.reload();
    assert_eq!(shard.consumer_heartbeat(heartbeat("b", 2)).unwrap().assignment, None);
    shard.advance(Duration::from_secs(1));

    assert_eq!(shard.consumer_heartbeat(heartbeat("a", 1)).unwrap_err().code, ErrorCode::UnknownMemberId);
    assert_eq!(shard.consumer_heartbeat(heartbeat("b", 2)).unwrap().assignment, orders(0..4));
}

#[test]
fn a_reload_rebalances_only_if_topics_changed_meanwhile() {
    let mut shard = TestShard::new();
    shard.consumer_heartbeat(first_heartbeat("a")).unwrap();

    shard.reload();
    assert_eq!(shard.consumer_heartbeat(heartbeat("a", 1)).unwrap().epoch, 1);
    shard.topics.0[0].partitions = 5;
    shard.reload();

    assert_eq!(shard.consumer_heartbeat(heartbeat("a", 1)).unwrap().assignment, orders(0..5));
}

#[test]
fn a_heartbeat_that_changes_nothing_writes_nothing() {
    let mut shard = TestShard::new();
    shard.consumer_heartbeat(ConsumerHeartbeatParams { regex: Some("ord.*"), ..first_heartbeat("a") }).unwrap();
    shard.consumer_heartbeat(heartbeat("a", 1)).unwrap();
    let written = shard.log.len();

    shard
        .consumer_heartbeat(ConsumerHeartbeatParams {
            epoch: 2,
            owned: Some(vec![(ORDERS, vec![0, 1, 2, 3])]),
            ..first_heartbeat("a")
        })
        .unwrap();

    assert_eq!(shard.log.len(), written);
}

#[test]
fn new_topics_are_matched_after_a_pause_of_two_heartbeats_or_kafkas_ten_seconds() {
    for (interval_ms, pause_ms) in [(100, 200), (15_000, 10_000)] {
        let mut shard = TestShard::with(|config| config.group_consumer_heartbeat_interval_ms = interval_ms);
        let orders = shard.topics.0.remove(0);
        shard
            .consumer_heartbeat(ConsumerHeartbeatParams { topics: None, regex: Some("ord.*"), ..first_heartbeat("a") })
            .unwrap();
        shard.topics.0.push(orders);
        shard.run(|coordinator, context| coordinator.on_topics_changed(context, &["orders".into()], &[]));

        let states = [Duration::from_millis(pause_ms), ONE_MS].map(|time| {
            shard.advance(time);
            shard.consumer_heartbeat(heartbeat("a", 1)).unwrap();
            shard.state()
        });

        assert_eq!(states, ["Stable", "Assigning"]);
    }
}

#[test]
fn a_classic_member_must_rejoin_within_its_rebalance_timeout_of_first_being_told_to() {
    let mut shard = TestShard::new();
    let old = shard.join(JoinGroupParams { rebalance_timeout_ms: 10_000, ..join("") });
    shard.sync(&old, b"");
    shard.consumer_heartbeat(first_heartbeat("new")).unwrap();

    for _ in 0..2 {
        assert_eq!(shard.heartbeat(&old), Err(ErrorCode::RebalanceInProgress));
        shard.advance(Duration::from_secs(5));
    }

    assert_eq!(shard.heartbeat(&old), Err(ErrorCode::UnknownMemberId));
}

#[test]
fn a_group_downgrades_when_its_last_consumer_protocol_member_times_out() {
    let mut shard = TestShard::new();
    shard.consumer_heartbeat(first_heartbeat("new")).unwrap();
    shard.advance(ONE_MS);
    let old = shard.join(join(""));

    shard.advance(SESSION_TIMEOUT - ONE_MS);

    assert_eq!(shard.state(), "PreparingRebalance");
    assert_eq!(shard.join(join(&old.member_id)).leader, Some(old.member_id));
}

/// Simulated members that join, leave and send heartbeats as real clients do, in any order.
#[derive(Default)]
struct Members {
    /// The member epoch and owned partitions of each member that uses the consumer protocol.
    consumers: BTreeMap<&'static str, (i32, Assignment)>,
    classic: Option<JoinGroupResult>,
}

impl Members {
    fn act(&mut self, shard: &mut TestShard, action: u8, member_id: &'static str) {
        match (action, self.consumers.remove(member_id)) {
            (0, Some(_)) => drop(shard.consumer_heartbeat(heartbeat(member_id, -1)).unwrap()),
            (0 | 1, None) => self.consumer_heartbeat(
                shard,
                ConsumerHeartbeatParams { topics: None, regex: Some("ord.*"), ..first_heartbeat(member_id) },
            ),
            (_, None) => self.consumer_heartbeat(shard, first_heartbeat(member_id)),
            (_, Some((epoch, owned))) => self.consumer_heartbeat(
                shard,
                ConsumerHeartbeatParams {
                    owned: Some(Vec::from_iter(owned.by_topic())),
                    ..heartbeat(member_id, epoch)
                },
            ),
        }
    }

    fn consumer_heartbeat(&mut self, shard: &mut TestShard, heartbeat: ConsumerHeartbeatParams<'static>) {
        let member_id = heartbeat.member.member_id;
        let owned = heartbeat.owned.clone().map(Assignment::from_topics);
        let reply = shard.consumer_heartbeat(heartbeat).unwrap();
        self.consumers.insert(member_id, (reply.epoch, reply.assignment.or(owned).unwrap()));
    }

    /// Makes the classic member leave, or else join and sync.
    fn act_classic(&mut self, shard: &mut TestShard, leaves: bool) {
        match self.classic.take() {
            Some(member) if leaves => shard.leave(&member.member_id),
            known => {
                let member = shard.join(join(known.as_ref().map_or("", |member| &member.member_id)));
                shard.sync(&member, b"");
                self.classic = Some(member);
            }
        }
    }

    fn consumed_partitions(&self) -> Vec<i32> {
        let mut read: Vec<_> =
            self.consumers.values().flat_map(|(_, owned)| owned.iter().map(|(_, number)| *number)).collect();
        read.sort();
        read
    }
}

const RELEASES: &[KafkaVersion] = &[KafkaVersion::V4_1, KafkaVersion::V4_4];
const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

proptest! {
    #[test]
    fn no_partition_ever_has_two_readers_and_all_have_one_in_the_end(
        release in select(RELEASES),
        actions in vec((0..5u8, 0..5usize), 0..60),
    ) {
        let mut shard = TestShard::of(release);
        let mut members = Members::default();

        for (action, member) in actions {
            shard.advance(Duration::from_millis(300));
            members.act(&mut shard, action, NAMES[member]);
            assert!(members.consumed_partitions().is_sorted_by(|a, b| a < b));
        }
        for name in NAMES.repeat(5) {
            shard.advance(Duration::from_millis(300));
            members.act(&mut shard, 2, name);
        }

        assert_eq!((members.consumed_partitions(), shard.state()), (vec![0, 1, 2, 3], "Stable"));
    }

    #[test]
    fn replay_restores_the_group_whether_or_not_the_log_is_compacted(
        release in select(RELEASES),
        actions in vec((0..3u8, 0..3usize), 0..30),
    ) {
        let mut shard = TestShard::of(release);
        let mut members = Members::default();
        shard.commit(commit(7)).unwrap();
        for (action, member) in actions {
            match member {
                0 => members.act_classic(&mut shard, action == 0),
                _ => members.act(&mut shard, action, NAMES[member]),
            }
        }
        if shard.state() == "PreparingRebalance" {
            members.act_classic(&mut shard, false);
        }
        let live = shard.description();

        shard.reload();
        assert_eq!(shard.description(), live);
        shard.compact();
        shard.reload();
        assert_eq!(shard.description(), live);
    }
}
