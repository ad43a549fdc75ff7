//! A Streams group in the HTTP API, the metrics and the console, and through a reset to a snapshot. `kafka-protocol` has
//! no StreamsGroupHeartbeat, so the tests encode the one request that they need.

use std::io::{Read, Write};
use std::net::TcpStream;

use bytes::BufMut;
use kafka_protocol::messages::FindCoordinatorRequest;
use serde_json::{Value, json};

use crate::support::{Server, WorkDir, api, call, get, run_ok, wait_for};

const STREAMS_GROUP_HEARTBEAT: i16 = 88;
const INVALID_REQUEST: i16 = 42;
const CHANGELOG: &str = "words-totals-changelog";
/// The lengths of compact arrays and strings.
const NULL: u8 = 0;
const EMPTY: u8 = 1;
const ONE: u8 = 2;
const NO_TAGS: u8 = 0;

/// Has a process join the group `words`, with one subtopology that reads `source` and has a store. Returns the error
/// code. A member may join again, which it does here instead of tracking its epoch.
fn join(server: &Server, member_id: &str, source: &str) -> i16 {
    let string = |text: &str| [&[text.len() as u8 + 1], text.as_bytes()].concat();
    let changelog = [&string(CHANGELOG)[..], &[0; 6], &[EMPTY, NO_TAGS]].concat();
    let subtopology =
        [&string("0")[..], &[ONE], &string(source), &[EMPTY, ONE], &changelog, &[EMPTY, EMPTY, EMPTY, NO_TAGS]]
            .concat();
    let mut frame = Vec::new();
    frame.put_i16(STREAMS_GROUP_HEARTBEAT);
    frame.put_i16(1); // The version.
    frame.put_i32(0); // The correlation id.
    frame.put_slice(&[0, 0, NO_TAGS]); // An empty client id.
    frame.extend([string("words"), string(member_id)].concat());
    frame.put_slice(&[0; 8]); // The member epoch and the endpoint information epoch.
    frame.put_slice(&[NULL, NULL]); // The instance id and the rack.
    frame.put_i32(600_000); // The rebalance timeout.
    frame.extend([&[1, 0, 0, 0, 0, ONE], &subtopology[..], &[NO_TAGS]].concat()); // A topology of epoch 0.
    frame.put_slice(&[EMPTY; 3]); // The tasks.
    frame.extend(string(member_id)); // The process id.
    frame.put_slice(&[0xff, NULL, NULL, NULL, 0, NO_TAGS]); // No endpoint, tags, task offsets or shutdown.

    let mut stream = TcpStream::connect(&server.bootstrap).unwrap();
    stream.write_all(&[&(frame.len() as u32).to_be_bytes(), &frame[..]].concat()).unwrap();
    // The error code follows the size, the header and the throttle time.
    let mut start = [0; 15];
    stream.read_exact(&mut start).unwrap();
    i16::from_be_bytes([start[13], start[14]])
}

fn serve(home: &WorkDir, options: &str) -> Server {
    let long = "--set group.streams.session.timeout.ms=600000 --set group.streams.max.session.timeout.ms=600000";
    let server = home.serve(&format!("{long} {options}"));
    call(&server.bootstrap, 3, &FindCoordinatorRequest::default().with_key("words".into()));
    server
}

fn group(server: &Server) -> Value {
    api(server, "GET /v1/groups/words", Value::Null)
}

fn join_until_stable(server: &Server, member_ids: &[&str]) {
    wait_for("a stable group", || {
        member_ids.iter().for_each(|member_id| assert_eq!(join(server, member_id, "lines"), 0));
        (group(server)["state"] == "Stable").then_some(())
    });
}

fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part} in {text}"));
}

#[test]
fn the_api_the_metrics_and_the_console_show_each_members_tasks() {
    let home = WorkDir::new();
    let server = serve(&home, "--topic lines --set group.streams.num.standby.replicas=1");

    join_until_stable(&server, &["ann"]);
    join_until_stable(&server, &["ann", "bob"]);

    let group = group(&server);
    assert_eq!(group["protocol"], "streams");
    assert_eq!(group["members"][0]["tasks"], json!({"process_id": "ann", "active": ["0_0"], "standby": []}));
    assert_eq!(group["members"][1]["tasks"], json!({"process_id": "bob", "active": [], "standby": ["0_0"]}));
    let metrics = [
        r#"ottla_streams_group_state{group="words",state="Stable"} 1"#,
        r#"ottla_streams_tasks{group="words",role="active"} 1"#,
        r#"ottla_streams_tasks{group="words",role="standby"} 1"#,
    ];
    assert_has(&get(server.url(), "/metrics"), &metrics);
    let page = get(server.url(), "/console/group?id=words");
    assert_has(&page, &["streams protocol", "2 members", ">0_0<"]);
    assert!(!page.contains("Idle"), "{page}");
}

#[test]
fn the_api_the_metrics_and_the_console_show_that_a_group_is_not_ready() {
    let home = WorkDir::new();
    let server = serve(&home, "");

    assert_eq!(join(&server, "ann", "lines"), 0);

    assert_eq!(group(&server)["not_ready_reason"], "Source topics lines are missing.");
    assert_has(&get(server.url(), "/metrics"), &[r#"ottla_streams_group_state{group="words",state="NotReady"} 1"#]);
    assert_has(&get(server.url(), "/console/group?id=words"), &["Source topics lines are missing."]);
}

#[test]
fn a_group_that_is_deleted_as_the_finding_says_takes_another_topology() {
    let home = WorkDir::new();
    let server = serve(&home, "--topic lines");
    assert_eq!(join(&server, "ann", "misspelt"), 0);
    wait_for("an empty group", || {
        api(&server, "POST /v1/groups/words/expire", Value::Null);
        (group(&server)["state"] == "Empty").then_some(())
    });
    assert_eq!(join(&server, "ann", "lines"), INVALID_REQUEST);

    run_ok(&home, &format!("groups --delete --group words --bootstrap-server {}", server.bootstrap));

    join_until_stable(&server, &["ann"]);
}

#[test]
fn each_reset_gives_a_streams_group_the_topology_and_offsets_of_the_snapshot_and_no_members() {
    let home = WorkDir::new();
    let first = serve(&home, "--topic lines");
    api(&first, "POST /v1/topics/lines/records", json!({"records": vec![json!({"value": "word"}); 10]}));
    join_until_stable(&first, &["ann"]);
    wait_for("an empty group", || {
        api(&first, "POST /v1/groups/words/expire", Value::Null);
        (group(&first)["state"] == "Empty").then_some(())
    });
    api(&first, "POST /v1/groups/words/offsets", json!({"to": "latest", "topic": "lines"}));
    join_until_stable(&first, &["ann"]);
    run_ok(&home, "snapshot saved");
    first.stop();

    let server = serve(&home, "--ephemeral --restore saved");

    for _ in 0..3 {
        let restored = group(&server);
        assert_eq!((&restored["protocol"], &restored["members"]), (&json!("streams"), &json!([])));
        assert_eq!(restored["offsets"], json!([{"topic": "lines", "partition": 0, "committed": 10, "lag": 0}]));
        api(&server, &format!("GET /v1/topics/{CHANGELOG}"), Value::Null);
        assert_eq!(join(&server, "bob", "other"), INVALID_REQUEST);
        assert_eq!(join(&server, "bob", "lines"), 0);
        assert_eq!(group(&server)["members"][0]["tasks"]["active"], json!(["0_0"]));
        api(&server, "POST /v1/reset", Value::Null);
    }
}
