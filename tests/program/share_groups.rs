//! A share group in the HTTP API, the metrics and the console, and through a reset to a snapshot. The tests set its
//! state with the share coordinator's own API, as a partition's leader does.

use kafka_protocol::messages::alter_share_group_offsets_request::{
    AlterShareGroupOffsetsRequestPartition, AlterShareGroupOffsetsRequestTopic,
};
use kafka_protocol::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use kafka_protocol::messages::write_share_group_state_request::{PartitionData, StateBatch, WriteStateData};
use kafka_protocol::messages::{
    AlterShareGroupOffsetsRequest, DeleteRecordsRequest, FindCoordinatorRequest, GroupId, ShareGroupHeartbeatRequest,
    TopicName, WriteShareGroupStateRequest,
};
use serde_json::{Value, json};

use crate::support::{Server, WorkDir, api, call, get, run_ok, send_json, wait_for};

const ACKNOWLEDGED: i8 = 2;

/// Gives `jobs` ten records, of which the group `workers` has finished 0 to 2, 5 and 6.
fn fill(server: &Server) {
    api(server, "POST /v1/topics/jobs/records", json!({"records": vec![json!({"value": "job"}); 10]}));
    call(&server.bootstrap, 3, &FindCoordinatorRequest::default().with_key("workers".into()));
    let partitions = vec![AlterShareGroupOffsetsRequestPartition::default()];
    let topic = AlterShareGroupOffsetsRequestTopic::default()
        .with_topic_name(TopicName("jobs".into()))
        .with_partitions(partitions);
    let alter =
        AlterShareGroupOffsetsRequest::default().with_group_id(GroupId("workers".into())).with_topics(vec![topic]);
    let topic_id = call(&server.bootstrap, 0, &alter).responses[0].topic_id;

    let batches = [(0, 2), (5, 6)].map(|(first, last)| {
        StateBatch::default()
            .with_first_offset(first)
            .with_last_offset(last)
            .with_delivery_state(ACKNOWLEDGED)
            .with_delivery_count(1)
    });
    let partition = PartitionData::default().with_state_epoch(1).with_state_batches(batches.into());
    let topic = WriteStateData::default().with_topic_id(topic_id).with_partitions(vec![partition]);
    let write = WriteShareGroupStateRequest::default().with_group_id("workers".into()).with_topics(vec![topic]);
    assert_eq!(call(&server.bootstrap, 0, &write).results[0].partitions[0].error_code, 0);
}

/// Returns the member's epoch.
fn heartbeat(server: &Server, member_id: &'static str, epoch: i32) -> i32 {
    let request = ShareGroupHeartbeatRequest::default()
        .with_group_id(GroupId("workers".into()))
        .with_member_id(member_id.into())
        .with_member_epoch(epoch)
        .with_subscribed_topic_names(Some(vec![TopicName("jobs".into())]));
    let response = call(&server.bootstrap, 1, &request);
    assert_eq!(response.error_code, 0);
    response.member_epoch
}

fn offsets(server: &Server) -> Value {
    api(server, "GET /v1/groups/workers", Value::Null)["offsets"].clone()
}

fn at(committed: i64, lag: i64) -> Value {
    json!([{"topic": "jobs", "partition": 0, "committed": committed, "lag": lag}])
}

#[test]
fn the_lag_of_a_share_group_leaves_out_every_finished_record() {
    let home = WorkDir::new();
    let server = home.serve("--topic jobs");

    fill(&server);

    assert_eq!(api(&server, "GET /v1/groups", Value::Null)[0]["protocol"], "share");
    assert_eq!(offsets(&server), at(3, 5));
    assert!(get(server.url(), "/metrics").contains(r#"ottla_group_lag{group="workers",topic="jobs",partition="0"} 5"#));
    let (_, refusal) = send_json(&server, "GET /v1/wait/groups/workers?caught_up=true&timeout=1ms", &Value::Null);
    assert!(refusal.contains("has not finished offset 3 of jobs-0"), "{refusal}");
}

#[test]
fn deleted_records_are_no_lag() {
    let home = WorkDir::new();
    let server = home.serve("--topic jobs");
    fill(&server);

    for (log_start_offset, expected) in [(4, at(4, 4)), (6, at(7, 3)), (10, at(10, 0))] {
        let partitions = vec![DeleteRecordsPartition::default().with_offset(log_start_offset)];
        let topic = DeleteRecordsTopic::default().with_name(TopicName("jobs".into())).with_partitions(partitions);
        call(&server.bootstrap, 1, &DeleteRecordsRequest::default().with_topics(vec![topic]).with_timeout_ms(30_000));

        assert_eq!(offsets(&server), expected);
    }
}

#[test]
fn members_that_share_a_partition_are_not_idle_and_hold_up_a_reset_of_offsets() {
    let home = WorkDir::new();
    let server = home.serve("--topic jobs");
    fill(&server);
    let first_epoch = heartbeat(&server, "ann", 0);
    heartbeat(&server, "bob", 0);
    heartbeat(&server, "ann", first_epoch);

    api(&server, "GET /v1/wait/groups/workers?members=2", Value::Null);
    let page = get(server.url(), "/console/group?id=workers");
    assert!(page.contains("share protocol") && page.contains("2 members") && !page.contains("Idle"), "{page}");
    assert_eq!(send_json(&server, "POST /v1/groups/workers/offsets", &json!({"to": "latest"})).0, 409);

    // Each heartbeat had a connection of its own, which the broker may not yet have seen closed.
    wait_for("an empty group", || {
        api(&server, "POST /v1/groups/workers/expire", Value::Null);
        (api(&server, "GET /v1/groups/workers", Value::Null)["state"] == "Empty").then_some(())
    });
    assert_eq!(api(&server, "POST /v1/groups/workers/offsets", json!({"to": "latest"}))["offsets"], at(10, 0));
    api(&server, "GET /v1/wait/groups/workers?caught_up=true", Value::Null);
}

#[test]
fn a_wait_for_members_lasts_until_a_new_group_has_fetched() {
    let home = WorkDir::new();
    let server = home.serve("--topic jobs");
    call(&server.bootstrap, 3, &FindCoordinatorRequest::default().with_key("workers".into()));
    let wait = || send_json(&server, "GET /v1/wait/groups/workers?members=1&timeout=10ms", &Value::Null);

    let mut epoch = 0;
    wait_for("a wait that lacks only the fetch", || {
        epoch = heartbeat(&server, "ann", epoch);
        wait().1.contains("has fetched from jobs-0 yet").then_some(())
    });
}

#[test]
fn each_reset_gives_a_share_group_the_progress_of_the_snapshot() {
    let home = WorkDir::new();
    let first = home.serve("--topic jobs");
    fill(&first);
    run_ok(&home, "snapshot saved");
    first.stop();

    let server = home.serve("--ephemeral --restore saved");

    for _ in 0..3 {
        assert_eq!(offsets(&server), at(3, 5));
        api(&server, "POST /v1/groups/workers/offsets", json!({"to": "latest"}));
        api(&server, "POST /v1/reset", Value::Null);
    }
}
