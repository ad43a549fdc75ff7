//! `--strict` as a program: its log, its finding, and the commands. `src/api/tests/strict.rs` tests each window.

use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::{CreateTopicsRequest, TopicName};
use serde_json::{Value, json};

use crate::support::{Server, WorkDir, api, call, get, run_ok};

/// Longer than any test, so that a test is inside the window however slowly it runs.
const LONG_WINDOW: &str = "--strict --set ottla.propagation.delay.ms=3600000";

fn create(server: &Server, name: &'static str) {
    let topic = CreatableTopic::default().with_name(TopicName(name.into())).with_num_partitions(1);
    let request = CreateTopicsRequest::default().with_topics(vec![topic.with_replication_factor(1)]);
    assert_eq!(call(&server.bootstrap, 7, &request).topics[0].error_code, 0);
}

fn topics(server: &Server) -> Vec<String> {
    server.metadata().topics.iter().map(|topic| topic.name.as_deref().unwrap().to_string()).collect()
}

#[test]
fn a_lost_race_is_a_finding_and_a_control_operation_ends_the_window() {
    let home = WorkDir::new();
    let server = home.serve(&format!("{LONG_WINDOW} --topic declared"));

    create(&server, "orders");

    assert_eq!(topics(&server), ["declared"]);
    let findings: Value = serde_json::from_str(&run_ok(&home, "insights --json")).unwrap();
    assert_eq!((&findings[0]["kind"], &findings[0]["topic"]), (&json!("stale-read"), &json!("orders")));
    api(&server, "POST /v1/topics", json!({"name": "prices"}));
    assert_eq!(topics(&server), ["declared", "orders", "prices"]);
}

#[test]
fn records_are_written_and_read_over_http_inside_the_window() {
    let home = WorkDir::new();
    let server = home.serve(LONG_WINDOW);

    create(&server, "orders");
    let written = api(&server, "POST /v1/topics/orders/records", json!({"records": [{"value": "a"}]}));
    create(&server, "prices");
    let read = get(server.url(), "/v1/topics/prices/partitions/0/records");

    assert_eq!(written[0]["offset"], 0);
    assert!(read.contains(r#""records":[]"#), "{read}");
}

#[test]
fn one_command_sees_the_change_of_the_one_before() {
    let home = WorkDir::new();
    let server = home.serve(LONG_WINDOW);
    let run = |line: &str| run_ok(&home, &format!("{line} --bootstrap-server {}", server.bootstrap));

    run("topics --create --topic orders");
    run("topics --alter --topic orders --partitions 3");
    run("configs --alter --topic orders --add-config retention.ms=5");

    let described = run("topics --describe --topic orders");
    assert!(described.contains("PartitionCount: 3") && described.contains("retention.ms=5"), "{described}");
    run("topics --delete --topic orders");
    assert_eq!(run("topics --list"), "");
}

#[test]
fn the_logged_seed_repeats_the_placement() {
    let start = |options: &str| {
        let home = WorkDir::new();
        let server = home.serve(&format!("--strict --brokers 5 --topic orders:1:5 --topic prices:1:5 {options}"));
        let replicas = server.metadata().topics.into_iter().map(|topic| topic.partitions[0].replica_nodes.clone());
        (Vec::from_iter(replicas), server.process.log())
    };

    let (placement, log) = start("");

    let seed = log.split_whitespace().find(|word| word.starts_with("ottla.placement.seed=")).expect(&log);
    assert_eq!(start(&format!("--set {seed}")).0, placement);
}
