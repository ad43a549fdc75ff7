//! How share groups meet Ottla's own features: findings, faults, limits, snapshots and resets. The `rdkafka` crate has no
//! share consumer, so members send raw requests. Kafka's own rules are in `tests/conformance`.

use std::ops::RangeInclusive;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::share_fetch_request::{AcknowledgementBatch, FetchPartition, FetchTopic, ForgottenTopic};
use kafka_protocol::messages::share_fetch_response::PartitionData;
use kafka_protocol::messages::{
    FindCoordinatorRequest, ShareFetchRequest, ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse,
};
use ottla::{Builder, Fault, FindingKind};
use rdkafka::producer::Producer;
use uuid::Uuid;

use crate::support::requests::text;
use crate::support::{Connection, EmbeddedCluster, Group, Protocol, TIMEOUT, eventually};

const JOBS: &str = "jobs";
const GROUP: &str = "workers";
const ACCEPT: i8 = 1;
const RELEASE: i8 = 2;

/// A member that consumes partition 0 of [`JOBS`], on a cluster of one broker.
struct Member {
    id: &'static str,
    connection: Connection,
    topic_id: Uuid,
    session_epoch: i32,
}

#[test]
fn a_group_that_starts_at_the_end_gets_a_finding() {
    let kafka = EmbeddedCluster::start(|builder| builder.topic(JOBS, 1));
    produce(&kafka, ["a", "b"]);

    assert_eq!(Member::join(&kafka, "ann").fetch(), []);

    assert!(only_finding(&kafka, FindingKind::SkippedRecords).contains("never get the 2 earlier records"));
}

#[test]
fn after_a_wait_for_members_a_group_gets_every_later_record_even_from_a_new_leader() {
    let kafka = EmbeddedCluster::start(|builder| builder.topic(JOBS, 1));
    produce(&kafka, ["earlier"]);
    let mut ann = Member::join(&kafka, "ann");
    assert_eq!(ann.fetch(), []);

    kafka.wait_for_members(GROUP, 1, TIMEOUT).unwrap();

    produce(&kafka, ["later"]);
    kafka.crash_broker(1).unwrap();
    kafka.start_broker(1).unwrap();
    assert_eq!(Member::join(&kafka, "bob").next_records(), [(1, 1)]);
}

#[test]
fn a_read_committed_group_stays_caught_up_once_its_leader_has_forgotten_the_aborted_records() {
    let kafka = start_with([], |builder| builder);
    kafka.servers.set_group_config(GROUP, "share.isolation.level", "read_committed");
    let producer = kafka.servers.transactional("writer", &[]);
    for commits in [true, false, true, false] {
        producer.begin_transaction().unwrap();
        kafka.topic(JOBS).partition(0).produce_through(&producer, "job");
        if commits { producer.commit_transaction(TIMEOUT) } else { producer.abort_transaction(TIMEOUT) }.unwrap();
    }
    let mut ann = Member::join(&kafka, "ann");
    // Each record is followed by its marker.
    let mut held = Vec::new();
    while !held.contains(&(4, 1)) {
        held.extend(ann.next_records());
    }
    assert_eq!(ann.acknowledge(4..=4, ACCEPT), 0);
    assert!(kafka.wait_until_caught_up(GROUP, Duration::ZERO).is_err());
    assert_eq!(ann.acknowledge(0..=0, ACCEPT), 0);

    kafka.crash_broker(1).unwrap();
    kafka.start_broker(1).unwrap();

    kafka.wait_until_caught_up(GROUP, TIMEOUT).unwrap();
}

#[test]
fn a_member_id_that_kafka_4_1_cannot_parse_gets_a_finding() {
    let kafka = start_with([], |builder| builder.kafka_version("4.1").set("group.share.enable", true));
    let mut member = Member::join(&kafka, "AAAAAAAAAA+AAAAAAAAAAA");

    for _ in 0..5 {
        let request = member.in_session(member.request([FetchPartition::default()]));
        assert_eq!(member.connection.call(1, &request).error_code, ResponseError::UnknownServerError.code());
    }

    assert!(only_finding(&kafka, FindingKind::RejectedRequests).contains("UNKNOWN_SERVER_ERROR for its ShareFetch"));
    assert!(kafka.insights()[0].remedy.contains("has a + or a /"));
}

#[test]
fn a_member_gets_a_finding_while_share_groups_are_off() {
    let kafka = EmbeddedCluster::start(|builder| builder.kafka_version("4.1"));
    let connection = Connection::to(&kafka.bootstrap_servers());
    let mut ann = Member { id: "ann", connection, topic_id: Uuid::nil(), session_epoch: 0 };

    assert_eq!(ann.heartbeat(0).error_code, ResponseError::UnsupportedVersion.code());

    assert!(only_finding(&kafka, FindingKind::UnsupportedVersion).contains("while share.version is 0"));
    let remedy = &kafka.insights()[0].remedy;
    assert!(remedy.contains("--feature share.version=1") && remedy.contains("--kafka-version 4.4"), "{remedy}");
}

#[test]
fn a_record_that_is_out_of_attempts_gets_a_finding() {
    let kafka = start_with(["a"], |builder| builder.set("group.share.delivery.count.limit", 2));
    let mut ann = Member::join(&kafka, "ann");

    for attempt in 1..=2 {
        assert_eq!(ann.fetch(), [(0, attempt)]);
        assert!(kafka.insights().is_empty());
        assert_eq!(ann.acknowledge(0..=0, RELEASE), 0);
    }

    assert!(only_finding(&kafka, FindingKind::DeliveryLimitReached).contains("Offset 0 of partition 0 had 2 attempts"));
}

#[test]
fn a_finding_says_why_a_record_has_no_dead_letter() {
    let kafka = start_with(["a"], |builder| builder.set("group.share.delivery.count.limit", 2));
    kafka.servers.set_group_config(GROUP, "errors.deadletterqueue.topic.name", "dlq.jobs");

    for (attempt, id) in (1..).zip(["ann", "bob"]) {
        assert_eq!(Member::join(&kafka, id).next_records(), [(0, attempt)]);
    }

    let message = only_finding(&kafka, FindingKind::DeliveryLimitReached);
    assert!(message.contains("disconnected") && message.contains("there is no topic \"dlq.jobs\""), "{message}");
}

#[test]
fn an_uneven_assignment_gets_a_finding_only_in_a_consumer_group() {
    let kafka =
        EmbeddedCluster::start(|builder| builder.set("group.consumer.max.session.timeout.ms", 120_000).topic(JOBS, 3));
    let mut members = ["ann", "bob"].map(|id| (Member::join(&kafka, id), 0));
    eventually(|| {
        let counts = members.each_mut().map(|(member, epoch)| {
            let response = member.heartbeat(*epoch);
            *epoch = response.member_epoch;
            response.assignment.iter().flat_map(|it| &it.topic_partitions).flat_map(|topic| &topic.partitions).count()
        });
        matches!(counts, [2, 1] | [1, 2]).then_some(()).ok_or(format!("{counts:?}"))
    });

    // This group becomes stable later, so its assignment is evaluated later too.
    let jobs = kafka.topic(JOBS);
    let mut readers = Group::new(&jobs, "readers", Protocol::Consumer);
    ["a", "b"].into_iter().for_each(|name| readers.join(name));
    readers.wait_for_partition_counts([2, 1]);

    assert!(only_finding(&kafka, FindingKind::UnevenAssignment).contains("readers"));
}

#[test]
fn a_fault_fails_the_heartbeats_of_its_group_only() {
    let kafka = start_with([], |builder| builder);
    let mut ann = Member::join(&kafka, "ann");
    let fencing = |group| Fault::error("FENCED_MEMBER_EPOCH").api("ShareGroupHeartbeat").group(group);

    kafka.add_fault(fencing("others")).unwrap();
    assert_eq!(ann.heartbeat(0).error_code, 0);

    kafka.add_fault(fencing(GROUP)).unwrap();
    assert_eq!(ann.heartbeat(0).error_code, ResponseError::FencedMemberEpoch.code());
}

#[test]
fn heartbeats_come_as_seldom_as_on_kafka_only_under_strict() {
    let interval = |kafka: EmbeddedCluster| Member::join(&kafka, "ann").heartbeat(0).heartbeat_interval_ms;

    assert_eq!(interval(EmbeddedCluster::start(|builder| builder.topic(JOBS, 1))), 100);
    assert_eq!(interval(EmbeddedCluster::start(|builder| builder.topic(JOBS, 1).strict())), 5000);
}

#[test]
fn a_fault_fails_an_acknowledgement_and_the_record_stays_acquired() {
    let kafka = start_with(["a"], |builder| builder);
    let mut ann = Member::join(&kafka, "ann");
    assert_eq!(ann.fetch(), [(0, 1)]);
    kafka.add_fault(Fault::error("KAFKA_STORAGE_ERROR").api("ShareFetch").topic(JOBS)).unwrap();

    assert_eq!(ann.acknowledge(0..=0, ACCEPT), ResponseError::KafkaStorageError.code());

    assert_eq!(ann.acknowledge(0..=0, RELEASE), 0);
    assert_eq!(ann.fetch(), [(0, 2)]);
}

#[test]
fn an_injected_error_about_the_session_is_for_the_whole_request() {
    let kafka = start_with(["a"], |builder| builder);
    let mut ann = Member::join(&kafka, "ann");
    kafka.add_fault(Fault::error("SHARE_SESSION_NOT_FOUND").api("ShareFetch").topic(JOBS)).unwrap();

    let request = ann.in_session(ann.request([FetchPartition::default()]));

    assert_eq!(ann.connection.call(1, &request).error_code, ResponseError::ShareSessionNotFound.code());
}

#[test]
fn a_member_that_waits_for_an_open_transaction_gets_a_finding() {
    let kafka = start_with([], |builder| builder);
    kafka.servers.set_group_config(GROUP, "share.isolation.level", "read_committed");
    let mut ann = Member::join(&kafka, "ann");
    let producer = kafka.servers.transactional("slow", &[("transaction.timeout.ms", "8000")]);
    producer.begin_transaction().unwrap();
    kafka.topic(JOBS).partition(0).produce_through(&producer, "hidden");

    assert_eq!(ann.fetch(), []);

    assert!(only_finding(&kafka, FindingKind::OpenTransaction).contains("slow"));
}

#[test]
fn expire_group_ends_the_locks_of_a_disconnected_member_only() {
    let kafka = start_with(["a"], |builder| builder);
    let [mut ann, mut bob, mut eve] = ["ann", "bob", "eve"].map(|id| Member::join(&kafka, id));
    assert_eq!(ann.fetch(), [(0, 1)]);
    produce(&kafka, ["b"]);
    assert_eq!(bob.fetch(), [(1, 1)]);
    // A closed connection releases only the records of the partitions that are still in its session.
    let forgotten = ForgottenTopic::default().with_topic_id(ann.topic_id).with_partitions(vec![0]);
    ann.call(ShareFetchRequest::default().with_forgotten_topics_data(vec![forgotten]));
    drop(ann);
    assert_eq!(eve.fetch(), []);

    eventually(|| (kafka.expire_group(GROUP).unwrap() == 1).then_some(()).ok_or("ann seems connected".to_owned()));

    assert_eq!(eve.fetch(), [(0, 2)]);
}

#[test]
fn a_snapshot_keeps_what_was_accepted_and_the_attempts() {
    let kafka = start_with(["a", "b", "c"], |builder| builder);
    let mut ann = Member::join(&kafka, "ann");
    assert_eq!(ann.fetch().len(), 3);
    assert_eq!([ann.acknowledge(0..=0, ACCEPT), ann.acknowledge(1..=1, RELEASE)], [0, 0]);
    let directory = tempfile::tempdir().unwrap();
    kafka.snapshot(directory.path()).unwrap();

    let restored = EmbeddedCluster::start(|builder| builder.restore(directory.path()));

    assert_eq!(Member::join(&restored, "bob").fetch(), [(1, 2), (2, 1)]);
}

#[test]
fn a_consumer_that_lives_through_a_reset_skips_no_later_record() {
    let kafka = EmbeddedCluster::start(|builder| builder.topic(JOBS, 1));
    let mut ann = Member::join(&kafka, "ann");
    assert_eq!(ann.fetch(), []);
    produce(&kafka, ["old", "older"]);

    kafka.reset().unwrap();
    produce(&kafka, ["new"]);

    ann.rejoin();
    assert_eq!(ann.fetch(), [(0, 1)]);
    assert!(kafka.insights().is_empty());
}

#[test]
fn records_come_under_strict_and_again_after_a_crash_unless_accepted() {
    let kafka = start_with(["a", "b"], |builder| builder.strict().set("broker.session.timeout.ms", 2500));
    let mut ann = Member::join(&kafka, "ann");
    assert_eq!(ann.next_records(), [(0, 1), (1, 1)]);
    assert_eq!(ann.acknowledge(0..=0, ACCEPT), 0);

    kafka.crash_broker(1).unwrap();
    kafka.start_broker(1).unwrap();

    // The first attempt counts if the broker saw the connection close, and stored that, before its other tasks ended.
    let records = Member::join(&kafka, "bob").next_records();
    assert!(matches!(records[..], [(1, 1 | 2)]), "{records:?}");
}

#[test]
fn share_partitions_and_the_bytes_of_sessions_are_limited() {
    let kafka = EmbeddedCluster::start(|builder| {
        builder.topic(JOBS, 2).set("ottla.max.share.partitions", 1).set("ottla.max.share.bytes", 10_000)
    });
    let mut ann = Member::join(&kafka, "ann");
    assert_eq!(ann.fetch(), []);

    let second = ann.call(ann.request([FetchPartition::default().with_partition_index(1)]));
    let many = ann.request((2..100).map(|index| FetchPartition::default().with_partition_index(index)));
    let too_many = ann.connection.call(1, &ann.in_session(many));

    assert_eq!(second.last().unwrap().error_code, ResponseError::PolicyViolation.code());
    assert_eq!(too_many.error_code, ResponseError::ShareSessionLimitReached.code());
}

/// Starts a cluster whose group begins at the first of `values`.
fn start_with<const N: usize>(values: [&str; N], configure: impl FnOnce(Builder) -> Builder) -> EmbeddedCluster {
    let kafka = EmbeddedCluster::start(|builder| configure(builder.topic(JOBS, 1)));
    kafka.servers.set_group_config(GROUP, "share.auto.offset.reset", "earliest");
    produce(&kafka, values);
    kafka
}

fn produce<const N: usize>(kafka: &EmbeddedCluster, values: [&str; N]) {
    kafka.topic(JOBS).partition(0).produce(values);
}

/// Returns its message.
fn only_finding(kafka: &EmbeddedCluster, kind: FindingKind) -> String {
    eventually(|| match &kafka.insights()[..] {
        [finding] if finding.kind == kind => Ok(finding.message.clone()),
        other => Err(format!("{other:?}")),
    })
}

impl Member {
    fn join(kafka: &EmbeddedCluster, id: &'static str) -> Self {
        let connection = Connection::to(&kafka.bootstrap_servers());
        let mut member = Self { id, connection, topic_id: Uuid::nil(), session_epoch: 0 };
        member.rejoin();
        member
    }

    /// Sends heartbeats until the member has a partition. Its next fetch opens a new session.
    fn rejoin(&mut self) {
        self.session_epoch = 0;
        let mut epoch = 0;
        self.topic_id = eventually(|| {
            self.connection.call(3, &FindCoordinatorRequest::default().with_key(text(GROUP)));
            let response = self.heartbeat(epoch);
            epoch = response.member_epoch.max(0);
            let assigned = response.assignment.as_ref().and_then(|assignment| assignment.topic_partitions.first());
            assigned.map(|topic| topic.topic_id).ok_or(format!("{response:?}"))
        });
    }

    fn heartbeat(&mut self, epoch: i32) -> ShareGroupHeartbeatResponse {
        let request = ShareGroupHeartbeatRequest::default()
            .with_group_id(text(GROUP))
            .with_member_id(text(self.id))
            .with_member_epoch(epoch)
            .with_subscribed_topic_names(Some(vec![text(JOBS)]));
        self.connection.call(1, &request)
    }

    /// Returns the offset and the delivery count of each record that is available now.
    fn fetch(&mut self) -> Vec<(i64, i16)> {
        let request = self.request([FetchPartition::default()]).with_max_records(100).with_max_wait_ms(10_000);
        let acquired = self.call(request).into_iter().flat_map(|partition| partition.acquired_records);
        acquired
            .flat_map(|it| (it.first_offset..=it.last_offset).map(move |offset| (offset, it.delivery_count)))
            .collect()
    }

    fn next_records(&mut self) -> Vec<(i64, i16)> {
        eventually(|| Some(self.fetch()).filter(|records| !records.is_empty()).ok_or("no records".to_owned()))
    }

    /// Returns the error code.
    fn acknowledge(&mut self, offsets: RangeInclusive<i64>, kind: i8) -> i16 {
        let batch =
            AcknowledgementBatch::default().with_first_offset(*offsets.start()).with_last_offset(*offsets.end());
        let batches = vec![batch.with_acknowledge_types(vec![kind])];
        let request = self.request([FetchPartition::default().with_acknowledgement_batches(batches)]);
        self.call(request.with_max_records(0))[0].acknowledge_error_code
    }

    fn request(&self, partitions: impl IntoIterator<Item = FetchPartition>) -> ShareFetchRequest {
        let topic = FetchTopic::default().with_topic_id(self.topic_id).with_partitions(Vec::from_iter(partitions));
        ShareFetchRequest::default().with_topics(vec![topic]).with_max_records(1).with_batch_size(100)
    }

    fn in_session(&self, request: ShareFetchRequest) -> ShareFetchRequest {
        let request = request.with_group_id(Some(text(GROUP))).with_member_id(Some(text(self.id)));
        request.with_share_session_epoch(self.session_epoch)
    }

    fn call(&mut self, request: ShareFetchRequest) -> Vec<PartitionData> {
        let response = self.connection.call(1, &self.in_session(request));
        assert_eq!(response.error_code, 0);
        self.session_epoch += 1;
        response.responses.into_iter().flat_map(|topic| topic.partitions).collect()
    }
}
