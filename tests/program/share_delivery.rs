//! What the console and the metrics show of a share group's records, and a reset of its offsets.

use std::net::TcpStream;

use kafka_protocol::messages::share_fetch_request::{AcknowledgementBatch, FetchPartition, FetchTopic};
use kafka_protocol::messages::{
    FindCoordinatorRequest, GroupId, ShareFetchRequest, ShareGroupHeartbeatRequest, TopicName,
};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::support::{Server, WorkDir, api, call, connect, exchange, get, run_ok, send_json, wait_for};

const ACCEPT: i8 = 1;
const RELEASE: i8 = 2;

#[test]
fn the_console_and_the_metrics_show_records_in_flight_and_their_attempts() {
    let home = WorkDir::new();
    let (server, mut ann) = serve_three_jobs(&home);

    ann.fetch(0, &[]);
    ann.fetch(1, &[ACCEPT, RELEASE, RELEASE]);

    let (_, page) = send_json(&server, "GET /console/group?id=workers", &Value::Null);
    let card = page.split_once("Records in flight").expect(&page).1;
    assert!(["2 records", ">1 to 2<", "Acquired", "\"number\">2<"].iter().all(|text| card.contains(text)), "{card}");
    let metrics = get(server.url(), "/metrics");
    for (outcome, count) in [("acquired", 5), ("accepted", 1), ("released", 2)] {
        assert!(
            metrics.contains(&format!("ottla_share_records_total{{outcome=\"{outcome}\"}} {count}\n")),
            "{metrics}"
        );
    }
}

#[test]
fn a_reset_of_offsets_takes_effect_although_a_consumer_that_has_left_keeps_its_session() {
    let home = WorkDir::new();
    let (server, mut ann) = serve_three_jobs(&home);
    assert_eq!(ann.fetch(0, &[]), [(0, 2)]);
    api(&server, "POST /v1/topics/jobs/records", json!({"records": [{"value": 4}]}));
    assert_eq!(ann.fetch(1, &[ACCEPT]), [(3, 3)]);
    assert_eq!(call(&server.bootstrap, 1, &heartbeat().with_member_epoch(-1)).error_code, 0);

    let group = api(&server, "POST /v1/groups/workers/offsets", json!({"to": "earliest"}));

    assert_eq!(group["offsets"], json!([{"topic": "jobs", "partition": 0, "committed": 0, "lag": 4}]));
    assert_eq!(ann.fetch(2, &[]), [(0, 3)]);
}

struct Member {
    connection: TcpStream,
    topic_id: Uuid,
}

/// Returns a server whose topic `jobs` has three records, and a member of a group that starts at the first.
fn serve_three_jobs(home: &WorkDir) -> (Server, Member) {
    let server = home.serve("--topic jobs:1");
    let earliest = "configs --alter --group workers --add-config share.auto.offset.reset=earliest";
    run_ok(home, &format!("{earliest} --bootstrap-server {}", server.bootstrap));
    api(&server, "POST /v1/topics/jobs/records", json!({"records": [{"value": 1}, {"value": 2}, {"value": 3}]}));
    call(&server.bootstrap, 3, &FindCoordinatorRequest::default().with_key("workers".into()));
    let join = heartbeat().with_subscribed_topic_names(Some(vec![TopicName("jobs".into())]));
    let topic_id = wait_for("an assignment", || {
        Some(call(&server.bootstrap, 1, &join).assignment?.topic_partitions.first()?.topic_id)
    });
    let member = Member { connection: connect(&server.bootstrap), topic_id };
    (server, member)
}

fn heartbeat() -> ShareGroupHeartbeatRequest {
    ShareGroupHeartbeatRequest::default().with_group_id(GroupId("workers".into())).with_member_id("ann".into())
}

impl Member {
    /// Acknowledges the first three records with `types`, if there are any. Returns the ranges of offsets that it acquires.
    fn fetch(&mut self, epoch: i32, types: &[i8]) -> Vec<(i64, i64)> {
        let batch = AcknowledgementBatch::default().with_last_offset(2).with_acknowledge_types(types.to_vec());
        let batches = Vec::from_iter((!types.is_empty()).then_some(batch));
        let partitions = vec![FetchPartition::default().with_acknowledgement_batches(batches)];
        let topic = FetchTopic::default().with_topic_id(self.topic_id).with_partitions(partitions);
        let request = ShareFetchRequest::default().with_group_id(Some(GroupId("workers".into())));
        let request =
            request.with_member_id(Some("ann".into())).with_share_session_epoch(epoch).with_topics(vec![topic]);
        let request = request.with_max_records(10).with_batch_size(10).with_min_bytes(1).with_max_wait_ms(30_000);
        let response = exchange(&mut self.connection, 1, &request).unwrap();
        let acquired =
            response.responses.iter().flat_map(|topic| &topic.partitions).flat_map(|it| &it.acquired_records);
        acquired.map(|records| (records.first_offset, records.last_offset)).collect()
    }
}
