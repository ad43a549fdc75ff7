//! `ottla fault`, `wait`, `expire`, `clean`, `snapshot` and `reset`, and the routes that only HTTP has.

use serde_json::{Value, json};

use crate::control::done;
use crate::support::{FREE_PORT, Home, Process, Server, get, http, outcome};

#[test]
fn a_fault_is_added_counted_and_cleared() {
    let home = Home::new();
    let server = home.serve("--topic orders");

    assert_eq!(done(&home, "fault add --api metadata --topic orders --error leader_not_available --times 2"), "1");
    assert_eq!(done(&home, "fault add --api Metadata --delay 1ms --probability 1"), "2");
    server.metadata();

    let listed = "ID  FIRED  FAULT\n1   0      --api metadata --error leader_not_available --times 2 --topic orders\n\
        2   1      --api Metadata --delay 1ms --probability 1.0";
    assert_eq!(done(&home, "fault list"), listed);
    assert_eq!(done(&home, "fault clear 2"), "cleared fault 2");
    assert_eq!(done(&home, "fault clear"), "cleared 1 fault(s)");
    assert_eq!(done(&home, "fault list --json"), "[]");
}

#[test]
fn misuse_exits_with_2_and_a_failure_with_1() {
    let home = Home::new();
    let _server = home.serve("--topic orders");
    for (command, code, reason) in [
        ("fault add --api Produse --disconnect", 2, "did you mean Produce?"),
        ("fault add --delay 5secs", 2, "did you mean 5s?"),
        ("fault add --api Produce", 2, "--error"),
        ("fault clear 7", 1, "there is no fault 7"),
        (
            "wait topic orders --records 2 --timeout 20ms",
            1,
            "timed out after 20ms: the topic \"orders\" has 0 of 2 records",
        ),
        ("wait group a/b?c --members 1 --timeout 0s", 1, "no live broker knows the group \"a/b?c\""),
        ("wait group billing", 2, "--members"),
        ("expire group billing", 1, "no live broker knows the group \"billing\""),
        ("expire transaction t", 1, "no live broker knows the transactional id \"t\""),
        ("clean order", 1, "there is no topic \"order\""),
        ("reset", 1, "confirm with --yes"),
    ] {
        let (exit, output) = outcome(&mut home.ottla(command));
        assert!(exit == code && output.contains(reason), "{command}: {exit}, {output}");
    }
}

#[test]
fn waiting_for_ready_may_begin_before_the_cluster_does() {
    let (home, elsewhere) = (Home::new(), Home::new());
    let running = elsewhere.serve("");
    done(&elsewhere, "broker crash 1");
    let mut waiter = Process::spawn(&mut home.ottla(&format!("wait ready --timeout 60s --url {}", url(&running))));

    done(&elsewhere, "broker start 1");

    assert_eq!(waiter.exit_code(), Some(0));
}

#[test]
fn reset_never_takes_the_default_address() {
    let (code, output) = outcome(&mut Home::new().ottla("reset --yes"));

    assert!(code == 2 && output.contains("give --url or OTTLA_URL"), "{output}");
}

#[test]
fn a_snapshot_is_restored_and_reset_to() {
    let home = Home::new();
    let server = home.serve("--topic orders:2");
    write(&server, json!([{"value": "a"}]));
    assert!(done(&home, "snapshot saved").starts_with("wrote "));
    assert_eq!(done(&home, "reset --yes"), format!("reset {}", url(&server)));
    assert_eq!(outcome(&mut home.ottla("wait topic orders --records 1 --timeout 0s")).0, 1);
    server.stop();

    let restored = Server::start(&mut home.ottla(&format!("--listen {FREE_PORT} --ephemeral --restore saved")));

    let at = format!("--url {}", url(&restored));
    assert_eq!(done(&home, &format!("reset {at}")), format!("reset {}", url(&restored)));
    assert_eq!(
        done(&home, &format!("wait topic orders --records 1 {at}")),
        "the topic orders has at least 1 record(s)"
    );
    assert_eq!(done(&home, &format!("clean orders {at}")), "cleaned orders");
}

#[test]
fn records_are_written_and_read_with_keys_headers_and_binary_values() {
    let home = Home::new();
    let server = home.serve("--topic orders:3");
    let record = json!({"partition": 2, "timestamp": 1700000000000i64, "key": "k", "value_base64": "/wA=",
        "headers": [{"key": "a", "value": "1"}, {"key": "a", "value": null}]});

    assert_eq!(
        write(&server, json!([{"partition": 2, "value": "first"}, record]))[1],
        json!({"partition": 2, "offset": 1})
    );

    let page = read(&server, "/v1/topics/orders/partitions/2/records?offset=1");
    assert_eq!(page["next_offset"], 2);
    record.as_object().unwrap().iter().for_each(|(field, value)| assert_eq!(&page["records"][0][field], value));
    assert_eq!(read(&server, "/v1/topics/orders/partitions/2/records?limit=1")["next_offset"], 1);
    assert_eq!(read(&server, "/v1/topics")[0]["partitions"][2]["end_offset"], 2);
}

#[test]
fn a_bad_request_is_refused_in_json_with_the_fields_name() {
    let home = Home::new();
    let server = home.serve("--topic orders");
    for (request, body, reason) in [
        ("POST /v1/faults", r#"{"disconnect": true, "times": "twice"}"#, "times: invalid type"),
        ("POST /v1/faults", r#"{"disconect": true}"#, "unknown field `disconect`"),
        ("POST /v1/faults", "{", "the body is not JSON"),
        ("POST /v1/snapshot", r#"{"directory": "here"}"#, "directory: "),
        (
            "POST /v1/topics/orders/records",
            r#"{"records": [{"value": "a"}, {"partition": 1, "value": "b"}]}"#,
            "records[1].partition: ",
        ),
        ("GET /v1/wait/topics/orders?timeout=5", "", "timeout: \"5\" is not a duration: did you mean 5ms?"),
        ("GET /v1/topics/orders/partitions/first/records", "", "`partition`"),
    ] {
        let answer = http(url(&server), request, &[], body);
        assert!(
            answer.starts_with("HTTP/1.1 400") && body_of(&answer)["error"].as_str().unwrap().contains(reason),
            "{answer}"
        );
    }
    assert_eq!(read(&server, "/v1/topics/orders")["partitions"][0]["end_offset"], 0);
}

#[test]
fn metrics_count_requests_errors_and_lagging_replicas() {
    let home = Home::new();
    let server = home.serve("--brokers 2 --topic orders:1:2");
    done(&home, "broker crash 2");
    server.metadata();
    done(&home, "fault add --api Metadata --error UNKNOWN_SERVER_ERROR");
    server.metadata();

    let metrics = get(url(&server), "/metrics");

    for line in [
        "ottla_requests_total{api=\"Metadata\"} 2\n",
        "ottla_errors_total{api=\"Metadata\",error=\"UNKNOWN_SERVER_ERROR\"} 1\n",
        "ottla_under_replicated_partitions 1\n",
        "# TYPE ottla_sent_bytes_total counter\n",
    ] {
        assert!(metrics.contains(line), "{line} is not in {metrics}");
    }
}

#[test]
fn the_manual_has_every_route_of_the_openapi_document() {
    let home = Home::new();
    let document = read(&home.serve(""), "/v1/openapi.json");
    let manual = [include_str!("../../docs/control.md"), include_str!("../../docs/http.md")].concat();

    for (path, methods) in document["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            assert!(manual.contains(&format!("`{} {path}", method.to_uppercase())), "{method} {path}");
        }
    }
    assert_eq!(document["components"]["schemas"]["Fault"]["properties"]["lose_reply"]["type"], "boolean");
}

fn url(server: &Server) -> &str {
    server.url.as_deref().unwrap()
}

fn write(server: &Server, records: Value) -> Value {
    body_of(&http(url(server), "POST /v1/topics/orders/records", &[], &json!({"records": records}).to_string()))
}

fn read(server: &Server, path: &str) -> Value {
    body_of(&get(url(server), path))
}

fn body_of(answer: &str) -> Value {
    serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap()
}
