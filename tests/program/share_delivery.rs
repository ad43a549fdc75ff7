//! What the console and the metrics show of a share group's records.

use kafka_protocol::messages::share_fetch_request::{AcknowledgementBatch, FetchPartition, FetchTopic};
use kafka_protocol::messages::{
    FindCoordinatorRequest, GroupId, ShareFetchRequest, ShareGroupHeartbeatRequest, TopicName,
};
use serde_json::{Value, json};

use crate::support::{WorkDir, api, call, connect, exchange, get, run_ok, send_json, wait_for};

#[test]
fn the_console_and_the_metrics_show_records_in_flight_and_their_attempts() {
    let home = WorkDir::new();
    let server = home.serve("--topic jobs:1");
    let earliest = "configs --alter --group workers --add-config share.auto.offset.reset=earliest";
    run_ok(&home, &format!("{earliest} --bootstrap-server {}", server.bootstrap));
    api(&server, "POST /v1/topics/jobs/records", json!({"records": [{"value": 1}, {"value": 2}, {"value": 3}]}));
    let group = || GroupId("workers".into());
    call(&server.bootstrap, 3, &FindCoordinatorRequest::default().with_key("workers".into()));
    let heartbeat = ShareGroupHeartbeatRequest::default().with_group_id(group()).with_member_id("ann".into());
    let heartbeat = heartbeat.with_subscribed_topic_names(Some(vec![TopicName("jobs".into())]));
    let topic_id = wait_for("an assignment", || {
        Some(call(&server.bootstrap, 1, &heartbeat).assignment?.topic_partitions.first()?.topic_id)
    });
    let mut connection = connect(&server.bootstrap);
    let mut fetch = |epoch, batches| {
        let partitions = vec![FetchPartition::default().with_acknowledgement_batches(batches)];
        let topic = FetchTopic::default().with_topic_id(topic_id).with_partitions(partitions);
        let request = ShareFetchRequest::default().with_group_id(Some(group())).with_member_id(Some("ann".into()));
        let request = request.with_share_session_epoch(epoch).with_topics(vec![topic]).with_max_records(10);
        exchange(&mut connection, 1, &request.with_min_bytes(1).with_max_wait_ms(30_000)).unwrap()
    };

    fetch(0, Vec::new());
    fetch(1, vec![AcknowledgementBatch::default().with_last_offset(2).with_acknowledge_types(vec![1, 2, 2])]);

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
