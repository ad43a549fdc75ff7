//! Under `--chaos` a share group gets every record, and none again whose acceptance was confirmed.

use std::collections::BTreeSet;
use std::error::Error;
use std::time::Duration;

use kafka_protocol::messages::share_fetch_request::{AcknowledgementBatch, FetchPartition, FetchTopic};
use kafka_protocol::messages::{FindCoordinatorRequest, ShareFetchRequest, ShareGroupHeartbeatRequest};
use uuid::Uuid;

use crate::support::requests::{batch, production, text};
use crate::support::{Connection, EmbeddedCluster, eventually, for_each_seed};

const JOBS: &str = "jobs";
const GROUP: &str = "workers";
const ACCEPT: i8 = 1;
/// Records are written until chaos has ended so many sessions.
const LOST_SESSIONS: usize = 2;

/// A member's share session, on a connection of its own.
struct Session {
    connection: Connection,
    member_id: String,
    topic_id: Uuid,
    epoch: i32,
    held: Vec<i64>,
}

/// Offsets, by what the members have been told of them.
#[derive(Default)]
struct History {
    written: BTreeSet<i64>,
    delivered: BTreeSet<i64>,
    accepted: BTreeSet<i64>,
}

#[test]
fn no_record_is_lost_and_none_comes_again_once_accepted() {
    let snapshot = tempfile::tempdir().unwrap();
    let calm = EmbeddedCluster::start(|builder| builder.topic(JOBS, 1));
    calm.servers.set_group_config(GROUP, "share.auto.offset.reset", "earliest");
    calm.topic(JOBS).partition(0).produce(["first"]);
    calm.snapshot(snapshot.path()).unwrap();

    for_each_seed(0..3, |seed| {
        let kafka = EmbeddedCluster::start(|builder| builder.restore(snapshot.path()).chaos(seed));
        let mut history = History { written: [0].into(), ..History::default() };

        for number in 0.. {
            let mut session = eventually(|| Session::join(&kafka, number).map_err(|error| error.to_string()));
            let is_writing = number < LOST_SESSIONS;
            let is_done = eventually(|| match session.step(&mut history, is_writing) {
                Err(_) => Ok(false),
                Ok(()) if is_writing => Err("chaos has not ended the session".to_owned()),
                Ok(()) => kafka.wait_until_caught_up(GROUP, Duration::ZERO).map(|()| true).map_err(|it| it.to_string()),
            });
            if is_done {
                break;
            }
        }

        assert_eq!(Vec::from_iter(history.written.difference(&history.delivered)), Vec::<&i64>::new());
    });
}

impl Session {
    fn join(kafka: &EmbeddedCluster, number: usize) -> Result<Self, Box<dyn Error>> {
        let mut connection = Connection::try_to(&kafka.bootstrap_servers())?;
        let member_id = format!("member-{number}");
        let heartbeat = ShareGroupHeartbeatRequest::default()
            .with_group_id(text(GROUP))
            .with_member_id(text(&member_id))
            .with_subscribed_topic_names(Some(vec![text(JOBS)]));
        connection.try_call(3, &FindCoordinatorRequest::default().with_key(text(GROUP)))?;
        let assignment = connection.try_call(1, &heartbeat)?.assignment.unwrap_or_default();
        let topic_id = assignment.topic_partitions.first().ok_or("no assignment")?.topic_id;
        Ok(Self { connection, member_id, topic_id, epoch: 0, held: Vec::new() })
    }

    /// Writes a record if `is_writing`, accepts those that the member holds, and acquires more. Fails if the session is lost.
    fn step(&mut self, history: &mut History, is_writing: bool) -> Result<(), Box<dyn Error>> {
        if is_writing {
            let response = self.connection.try_call(9, &production([JOBS], 0..1, &batch(1, -1)))?;
            let partition = &response.responses[0].partition_responses[0];
            history.written.extend((partition.error_code == 0).then_some(partition.base_offset));
        }
        let held = std::mem::take(&mut self.held);
        let response = self.connection.try_call(1, &self.fetch_accepting(&held))?;
        self.epoch += 1;
        for partition in response.responses.iter().flat_map(|topic| &topic.partitions) {
            self.held.extend(partition.acquired_records.iter().flat_map(|it| it.first_offset..=it.last_offset));
            history.delivered.extend(&self.held);
            if partition.acknowledge_error_code != 0 {
                return Err("an acknowledgement failed".into());
            }
            history.accepted.extend(&held);
        }
        assert!(!self.held.iter().any(|offset| history.accepted.contains(offset)), "{:?} came again", self.held);
        if response.error_code == 0 { Ok(()) } else { Err("the fetch failed".into()) }
    }

    fn fetch_accepting(&self, offsets: &[i64]) -> ShareFetchRequest {
        let accept = |&offset| {
            let batch = AcknowledgementBatch::default().with_first_offset(offset).with_last_offset(offset);
            batch.with_acknowledge_types(vec![ACCEPT])
        };
        let partition = FetchPartition::default().with_acknowledgement_batches(offsets.iter().map(accept).collect());
        ShareFetchRequest::default()
            .with_group_id(Some(text(GROUP)))
            .with_member_id(Some(text(&self.member_id)))
            .with_share_session_epoch(self.epoch)
            .with_topics(vec![FetchTopic::default().with_topic_id(self.topic_id).with_partitions(vec![partition])])
            .with_max_records(100)
            .with_batch_size(100)
            .with_min_bytes(1)
            .with_max_wait_ms(50)
    }
}
