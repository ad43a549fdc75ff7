use proptest::collection::vec;
use proptest::prelude::proptest;

use super::*;
use crate::coordinator::group::streams::{
    Endpoint, InternalTopic, StatusCode, StreamsHeartbeatParams, StreamsHeartbeatResult, Subtopology, TaskRole, Tasks,
    Topology,
};

const CHANGELOG: TopicSummary<'_> = TopicSummary { name: "totals", id: TopicId(Uuid::from_u128(2)), partitions: 4 };

impl TestShard {
    /// A shard of 4.4 that gives each stateful task one standby, in a cluster that has the changelog.
    fn for_streams() -> Self {
        let mut shard = Self::with(|config| {
            *config = config_of(KafkaVersion::V4_4);
            config.streams.assignment.num_standby_replicas = 1;
            config.streams.assignment_interval_ms = 0;
            config.streams.initial_rebalance_delay_ms = 0;
        });
        shard.topics.0.push(CHANGELOG);
        shard
    }

    fn streams(&mut self, heartbeat: StreamsHeartbeatParams<'_>) -> Result<StreamsHeartbeatResult, ErrorCode> {
        heartbeat.validate(GROUP).unwrap();
        let result = self.run(|coordinator, context| coordinator.streams_group_heartbeat(context, GROUP, &heartbeat));
        result.map_err(|error| error.code)
    }

    /// Returns everything that the group's records store.
    fn stored(&self) -> String {
        let Some(group) = self.coordinator.membership(GROUP).as_streams() else { return String::new() };
        let members = group.members().iter().map(|(id, it)| (id, &it.metadata, it.target(), &it.current));
        format!("{:#?}", (group.state(), group.subtopologies(), Vec::from_iter(members)))
    }
}

fn beat(member_id: &str, epoch: i32) -> StreamsHeartbeatParams<'_> {
    StreamsHeartbeatParams {
        member: dynamic(member_id),
        epoch,
        endpoint_information_epoch: 0,
        client: client(),
        rack_id: None,
        rebalance_timeout_ms: None,
        topology: None,
        owned: [None, None, None],
        process_id: None,
        user_endpoint: None,
        client_tags: None,
        task_offsets: None,
        task_end_offsets: None,
        shutdown_application: false,
    }
}

fn owning<'a>(member_id: &'a str, epoch: i32, tasks: &Tasks) -> StreamsHeartbeatParams<'a> {
    StreamsHeartbeatParams { owned: TaskRole::ALL.map(|role| Some(tasks.list(role))), ..beat(member_id, epoch) }
}

/// The first heartbeat of a process whose one subtopology reads `orders` and has a state store.
fn first_beat(member_id: &str) -> StreamsHeartbeatParams<'_> {
    let subtopology = Subtopology {
        id: "0".into(),
        source_topics: vec!["orders".into()],
        state_changelog_topics: vec![InternalTopic { name: CHANGELOG.name.into(), ..Default::default() }],
        ..Default::default()
    };
    StreamsHeartbeatParams {
        rebalance_timeout_ms: Some(1000),
        topology: Some(Topology::new(0, vec![subtopology]).into()),
        process_id: Some(member_id),
        ..owning(member_id, 0, &Tasks::default())
    }
}

fn active(result: Result<StreamsHeartbeatResult, ErrorCode>) -> Vec<i32> {
    result.unwrap().assignment.unwrap().ids(TaskRole::Active).map(|task| task.partition).collect()
}

#[test]
fn a_silent_members_tasks_move_when_its_session_ends() {
    let mut shard = TestShard::for_streams();
    shard.streams(first_beat("a")).unwrap();
    shard.streams(first_beat("b")).unwrap();

    shard.advance(SESSION_TIMEOUT - ONE_MS);
    assert_eq!(shard.streams(beat("b", 3)).unwrap().assignment, None);
    shard.advance(ONE_MS);

    assert_eq!(active(shard.streams(beat("b", 3))), [0, 1, 2, 3]);
}

#[test]
fn a_revocation_is_still_timed_after_a_reload() {
    let mut shard = TestShard::for_streams();
    shard.streams(first_beat("a")).unwrap();
    shard.streams(first_beat("b")).unwrap();
    assert_eq!(active(shard.streams(beat("a", 2))).len(), 2);

    shard.reload();
    shard.advance(Duration::from_secs(1));

    assert_eq!(shard.streams(beat("a", 2)).unwrap_err(), ErrorCode::UnknownMemberId);
    assert_eq!(active(shard.streams(beat("b", 3))), [0, 1, 2, 3]);
}

#[test]
fn a_reload_notices_an_internal_topic_that_was_deleted_meanwhile() {
    let mut shard = TestShard::for_streams();
    shard.streams(first_beat("a")).unwrap();
    shard.topics.0.pop();

    shard.reload();

    let result = shard.streams(beat("a", 2)).unwrap();
    assert_eq!(result.statuses[0].code, StatusCode::MissingInternalTopics);
    assert_eq!((&*result.missing_topics[0].name, result.missing_topics[0].partitions), ("totals", 4));
    assert_eq!(shard.state(), "NotReady");
}

#[test]
fn a_heartbeat_that_changes_nothing_writes_nothing() {
    let mut shard = TestShard::for_streams();
    let tasks = shard.streams(first_beat("a")).unwrap().assignment.unwrap();
    let written = shard.log.len();

    shard.streams(owning("a", 2, &tasks)).unwrap();
    shard.reload();
    shard.streams(beat("a", 2)).unwrap();

    assert_eq!(shard.log.len(), written);
}

#[test]
fn a_heartbeat_that_cannot_list_endpoints_writes_nothing_and_the_member_it_would_replace_still_expires() {
    let mut shard = TestShard::for_streams();
    let instance = |member_id| MemberIdentity { member_id, instance_id: Some("one") };
    shard.streams(StreamsHeartbeatParams { member: instance("a"), ..first_beat("a") }).unwrap();
    shard.streams(StreamsHeartbeatParams { member: instance("a"), ..beat("a", -2) }).unwrap();
    shard.topics.0.clear();
    shard.reload();
    let before = (shard.stored(), shard.log.len());

    let user_endpoint = Some(Endpoint { host: "b".into(), port: 1 });
    let result = shard.streams(StreamsHeartbeatParams { member: instance("b"), user_endpoint, ..first_beat("b") });

    assert_eq!(result.unwrap_err(), ErrorCode::UnknownServerError);
    assert_eq!((shard.stored(), shard.log.len()), before);
    shard.advance(SESSION_TIMEOUT);
    assert_eq!(shard.state(), "Empty");
    // Three tombstones and two epochs: no timer was left for the member that did not join.
    assert_eq!(shard.log.len(), before.1 + 5);
}

#[test]
fn an_older_release_shows_the_offsets_and_keeps_the_rest() {
    for release in [KafkaVersion::V3_9, KafkaVersion::V4_1] {
        let mut shard = TestShard::for_streams();
        shard.streams(first_beat("a")).unwrap();
        shard.commit(OffsetCommitParams { member: dynamic("a"), generation: 2, ..commit(7) }).unwrap();
        let before = shard.stored();

        let latest = std::mem::replace(&mut shard.config, config_of(release));
        shard.reload();
        assert_eq!(shard.committed(true), Ok(Some(7)));

        shard.config = latest;
        shard.reload();
        assert_eq!(shard.stored(), before);
    }
}

#[test]
fn a_deleted_group_that_had_offsets_is_gone_under_an_older_release_too() {
    let mut shard = TestShard::for_streams();
    shard.streams(first_beat("a")).unwrap();
    shard.commit(OffsetCommitParams { member: dynamic("a"), generation: 2, ..commit(7) }).unwrap();
    shard.streams(beat("a", -1)).unwrap();
    shard.run(|coordinator, context| coordinator.delete_group(context, GROUP)).unwrap();

    for release in [KafkaVersion::V3_9, KafkaVersion::V4_1] {
        shard.config = config_of(release);
        shard.reload();
        assert_eq!(shard.state(), "Dead");
    }
}

#[test]
fn a_deleted_group_leaves_only_tombstones() {
    let mut shard = TestShard::for_streams();
    shard.streams(first_beat("a")).unwrap();
    shard.streams(beat("a", -1)).unwrap();

    shard.run(|coordinator, context| coordinator.delete_group(context, GROUP)).unwrap();

    shard.compact();
    assert!(shard.log.iter().all(|entry| matches!(entry, LogEntry::Record(_, record) if record.value.is_none())));
    shard.reload();
    assert_eq!(shard.state(), "Dead");
}

/// The threads of an application. Two of them share a process.
#[derive(Default)]
struct Application(BTreeMap<&'static str, (i32, Tasks)>);

const THREADS: [(&str, &str); 4] = [("a", "p"), ("b", "p"), ("c", "q"), ("d", "r")];

impl Application {
    /// Has a thread join, or report that it has exactly what it was last assigned.
    fn step(&mut self, shard: &mut TestShard, (id, process): (&'static str, &'static str)) {
        let heartbeat = match self.0.get(id) {
            Some((epoch, tasks)) => owning(id, *epoch, tasks),
            None => StreamsHeartbeatParams { process_id: Some(process), ..first_beat(id) },
        };
        let result = shard.streams(heartbeat).unwrap();
        let (epoch, tasks) = self.0.entry(id).or_default();
        *epoch = result.epoch;
        *tasks = result.assignment.unwrap_or(tasks.clone());
    }

    fn partitions(&self, threads: &[&str], roles: &[TaskRole]) -> Vec<i32> {
        let tasks = threads.iter().filter_map(|id| self.0.get(id)).flat_map(|(_, tasks)| tasks.iter());
        let mut partitions = Vec::from_iter(tasks.filter(|it| roles.contains(&it.role)).map(|it| it.id.partition));
        partitions.sort();
        partitions
    }
}

proptest! {
    #[test]
    fn no_task_is_active_twice_or_twice_in_a_process_and_reloads_change_nothing(steps in vec((0..4_usize, 0..8), 1..60)) {
        let (mut shard, mut application) = (TestShard::for_streams(), Application::default());
        let everyone = THREADS.map(|(id, _)| id);
        for (thread, action) in steps {
            match action {
                0 if application.0.remove(THREADS[thread].0).is_some() => {
                    shard.streams(beat(THREADS[thread].0, -1)).unwrap();
                }
                1 => {
                    let before = shard.stored();
                    shard.compact();
                    shard.reload();
                    assert_eq!(shard.stored(), before);
                }
                _ => application.step(&mut shard, THREADS[thread]),
            }
            assert!(application.partitions(&everyone, &[TaskRole::Active]).is_sorted_by(|a, b| a < b));
            assert!(application.partitions(&["a", "b"], &TaskRole::ALL).is_sorted_by(|a, b| a < b));
        }

        (0..6).flat_map(|_| THREADS).for_each(|thread| application.step(&mut shard, thread));

        assert_eq!(shard.state(), "Stable");
        assert_eq!(application.partitions(&everyone, &[TaskRole::Active]), [0, 1, 2, 3]);
        assert_eq!(application.partitions(&everyone, &[TaskRole::Standby]), [0, 1, 2, 3]);
    }
}
