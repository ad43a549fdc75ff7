//! The console's pages over plain HTTP, and the routes that its forms call. `compat/suites/console` tests it in a
//! browser.

use std::io::{Read, Write};

use kafka_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kafka_protocol::messages::{FindCoordinatorRequest, GroupId, OffsetCommitRequest, RequestHeader, TopicName};
use kafka_protocol::protocol::Encodable;
use serde_json::{Value, json};

use crate::support::{FREE_PORT, Server, WorkDir, api, call, connect, get, http, run_ok, send_json};

const MARKUP: &str = "<u a=\"b\">";
const ESCAPED: &str = "&lt;u a=&quot;b&quot;&gt;";
const IN_URL: &str = "%3Cu%20a%3D%22b%22%3E";

fn commit(server: &Server, group: &'static str, offset: i64) {
    call(&server.bootstrap, 3, &FindCoordinatorRequest::default().with_key(group.into()));
    let partitions = vec![OffsetCommitRequestPartition::default().with_committed_offset(offset)];
    let topic = OffsetCommitRequestTopic::default().with_name(TopicName("orders".into())).with_partitions(partitions);
    let request = OffsetCommitRequest::default().with_group_id(GroupId(group.into())).with_topics(vec![topic]);
    assert_eq!(call(&server.bootstrap, 8, &request).topics[0].partitions[0].error_code, 0);
}

fn page(server: &Server, path: &str) -> (u16, String) {
    send_json(server, &format!("GET /console{path}"), &Value::Null)
}

#[test]
fn every_page_answers_and_keeps_markup_as_text() {
    let home = WorkDir::new();
    let server = home.serve("--topic orders:2");
    let headers = json!([{"key": MARKUP, "value": MARKUP}]);
    let record = json!({"partition": 0, "key": MARKUP, "value": {MARKUP: MARKUP}, "headers": headers});
    api(&server, "POST /v1/topics/orders/records", json!({"records": [record]}));
    commit(&server, MARKUP, i64::MIN);
    api(&server, "POST /v1/faults", json!({"client_id": MARKUP, "disconnect": true}));

    for (path, wanted, shown) in [
        ("", 200, "Consumer lag"),
        (&format!("/topics?filter={IN_URL}"), 200, ESCAPED),
        ("/topics?show=internal&page=99", 200, "__consumer_offsets"),
        ("/topics/orders?show=size", 200, ESCAPED),
        ("/topics/orders/configs", 200, "retention.ms"),
        ("/topics/orders/records?tail=true&partition=", 200, ESCAPED),
        (&format!("/topics/orders/records?from=time&time=2001-01-01T00:00&contains={IN_URL}"), 200, "1 record found"),
        ("/topics/orders/records/0/0", 200, ESCAPED),
        ("/topics/__consumer_offsets/records", 200, "binary"),
        ("/groups", 200, ESCAPED),
        (&format!("/group?id={IN_URL}"), 200, ESCAPED),
        ("/faults", 200, ESCAPED),
        (&format!("/topics/{IN_URL}"), 404, "&lt;u a="),
        (&format!("/topics/orders/records?from={IN_URL}"), 400, ESCAPED),
        ("/group?id=nobody", 404, "Not found"),
    ] {
        let (status, html) = page(&server, path);
        assert!(status == wanted && html.starts_with("<!DOCTYPE html>") && html.contains(shown), "{path}: {html}");
        assert!(!html.contains("<u a="), "{path}: {html}");
    }
}

#[test]
fn a_control_character_in_a_name_is_shown() {
    let home = WorkDir::new();
    let server = home.serve("--topic orders");
    commit(&server, "billing\r", 0);
    api(&server, "POST /v1/faults", json!({"client_id": "billing\r", "disconnect": true}));

    for path in ["/topics/orders", "/groups", "/group?id=billing%0D", "/faults"] {
        let (_, html) = page(&server, path);
        assert!(html.contains(r">billing\r<"), "{path}: {html}");
    }
}

#[test]
fn no_page_lets_text_reorder_what_is_around_it() {
    let home = WorkDir::new();
    let name = "a\u{202e}b";
    let server = home.serve(&format!("--topic orders --set broker.rack={name}"));
    let record = json!({"key": name, "value": {name: name}, "headers": [{"key": name, "value": name}]});
    api(&server, "POST /v1/topics/orders/records", json!({"records": [record]}));
    commit(&server, name, 0);
    api(&server, "POST /v1/faults", json!({"client_id": name, "disconnect": true}));

    let of_records = ["/topics/orders/records", "/topics/orders/records/0/0", "/topics/orders/records?from=%E2%80%AE"];
    for path in ["", "/topics/orders", "/groups", "/group?id=a%E2%80%AEb", "/faults"].into_iter().chain(of_records) {
        let (_, html) = page(&server, path);
        assert!(html.contains(r"\u{202e}") && !html.contains('\u{202e}'), "{path}: {html}");
    }
}

#[test]
fn the_console_obeys_the_access_rules() {
    let home = WorkDir::new();
    let open = home.serve("--ephemeral --topic orders");
    let url = open.url();
    for header in ["Origin: http://example.com", "Host: example.com"] {
        let refusal = http(url, "GET /console/topics", &[header], "");
        assert!(refusal.starts_with("HTTP/1.1 403 ") && !refusal.contains("orders"), "{refusal}");
    }
    assert!(get(url, "/").contains("location: /console\r\n"));
    assert!(get(url, "/console").contains("content-security-policy: default-src 'none'; script-src 'self'; "));

    let closed =
        Server::start(home.ottla("--topic orders").env("OTTLA_LISTEN", FREE_PORT).env("OTTLA_HTTP_TOKEN", "sesame"));
    for path in ["", "/topics", "/topics?token=sesame", "/faults", "/console.js/../topics"] {
        let (status, html) = page(&closed, path);
        assert!(status == 401 && html.contains("needs its token") && !html.contains("orders"), "{path}: {html}");
    }
    assert_eq!(page(&closed, "/console.js").0, 200);
    let allowed = http(closed.url(), "GET /console/topics", &["Authorization: Bearer sesame"], "");
    assert!(allowed.contains(">orders<") && !allowed.contains("sesame"), "{allowed}");
}

#[test]
fn groups_are_unavailable_while_every_broker_is_down() {
    let home = WorkDir::new();
    let server = home.serve("--topic orders");
    commit(&server, "billing", 0);
    api(&server, "POST /v1/brokers/1/crash", Value::Null);
    let status = |path| send_json(&server, &format!("GET {path}"), &Value::Null).0;

    let unavailable = ["/v1/groups", "/v1/groups/billing", "/console/groups", "/console/topics/orders/records"];
    assert_eq!(unavailable.map(status), [503; 4]);
    assert_eq!(["/metrics", "/console", "/console/topics/orders", "/console/faults"].map(status), [200; 4]);
    for (path, shown) in [
        ("", "Unknown while brokers are down"),
        ("/groups", "start one with <code>ottla broker start ID</code>"),
        ("/topics/orders", r#"<dt>Records</dt><dd class="figure">–<"#),
        ("/topics/orders", r#"<dt>Groups</dt><dd class="figure">–<"#),
    ] {
        let (_, html) = page(&server, path);
        assert!(html.contains(shown), "{path}: {html}");
    }
}

#[test]
fn a_topic_is_created_configured_and_deleted() {
    let home = WorkDir::new();
    let server = home.serve("");
    let configs = json!({"retention.ms": "5", "segment.ms": "6"});

    api(&server, "POST /v1/topics", json!({"name": "orders", "partitions": 3, "configs": configs}));
    let edits = json!({"configs": {"retention.ms": null, "cleanup.policy": "compact"}});
    let listed = api(&server, "POST /v1/topics/orders/configs", edits);

    assert_eq!(server.topics(), ["orders:3:1"]);
    let names = ["retention.ms", "segment.ms", "cleanup.policy"];
    assert_eq!(names.map(|name| server.topic_config("orders", name)), ["604800000", "6", "compact"]);
    assert!(listed.as_array().unwrap().contains(&json!({"name": "segment.ms", "value": "6", "source": "topic"})));
    api(&server, "DELETE /v1/topics/orders", Value::Null);
    assert!(server.topics().is_empty());
}

#[test]
fn a_change_that_kafka_would_refuse_is_refused_with_its_cause() {
    let home = WorkDir::new();
    let server = home.serve("--topic orders --set delete.topic.enable=false");
    commit(&server, "billing", 0);

    for (request, body, wanted, cause) in [
        ("POST /v1/topics", json!({"name": "orders"}), 409, "already exists"),
        ("POST /v1/topics", json!({"name": "a b"}), 400, "invalid"),
        ("POST /v1/topics", json!({"name": "a", "replicas": 2}), 400, "replication factor"),
        ("POST /v1/topics", json!({"name": "a", "partitions": 2_000_000_000}), 400, "large number of partitions"),
        ("POST /v1/topics", json!({"name": "__transaction_state"}), 400, "only the broker"),
        ("POST /v1/topics/orders/configs", json!({"configs": {"retention.ms": "soon"}}), 400, "retention.ms"),
        ("POST /v1/topics/nothing/configs", json!({"configs": {}}), 404, "no topic"),
        ("DELETE /v1/topics/orders", Value::Null, 409, "delete.topic.enable"),
        ("POST /v1/groups/billing/offsets", json!({}), 400, "exactly one"),
        ("POST /v1/groups/billing/offsets", json!({"offset": 1, "partition": 0}), 400, "needs a topic"),
        (
            "POST /v1/groups/billing/offsets",
            json!({"offset": 1, "topic": "orders", "partition": 1}),
            404,
            "no partition",
        ),
        ("POST /v1/groups/nobody/offsets", json!({"to": "latest"}), 404, "nobody"),
    ] {
        let (status, answer) = send_json(&server, request, &body);
        assert!(status == wanted && answer.contains(cause), "{request} {body}: {status} {answer}");
    }
    assert_eq!(server.topics(), ["orders:1:1"]);
}

#[test]
fn offsets_are_reset_to_an_end_an_offset_or_a_time() {
    let home = WorkDir::new();
    let server = home.serve("--topic orders");
    let records = [10, 20, 30].map(|time| json!({"timestamp": time, "value": "v"}));
    api(&server, "POST /v1/topics/orders/records", json!({"records": records}));
    commit(&server, "billing", 1);
    let reset = |body| api(&server, "POST /v1/groups/billing/offsets", body)["offsets"][0]["committed"].clone();

    assert_eq!([json!({"to": "latest"}), json!({"to": "earliest"})].map(reset), [3, 0]);
    assert_eq!([2, 99, -1].map(|offset| reset(json!({"offset": offset}))), [2, 3, 0]);
    assert_eq!([11, 31].map(|time| reset(json!({"topic": "orders", "timestamp": time}))), [1, 3]);
}

#[test]
fn the_overview_and_the_metrics_name_a_throttled_client() {
    let home = WorkDir::new();
    let server = home.serve("");
    assert!(!page(&server, "").1.contains("Throttled clients"));
    let quota = "configs --alter --client <u> --add-config request_percentage=1e-9";
    run_ok(&home, &format!("{quota} --bootstrap-server {}", server.bootstrap));
    let header = RequestHeader::default().with_request_api_key(18).with_client_id(Some("<u>".into()));
    let mut frame = Vec::new();
    header.encode(&mut frame, 1).unwrap();
    let mut client = connect(&server.bootstrap);
    client.write_all(&[&(frame.len() as u32).to_be_bytes(), &frame[..]].concat()).unwrap();
    client.read_exact(&mut [0; 4]).unwrap();

    let (metrics, (_, overview)) = (get(server.url(), "/metrics"), page(&server, ""));

    let labels = r#"{quota="request_percentage",user="ANONYMOUS",client_id="<u>"}"#;
    assert!(metrics.contains(&format!("ottla_throttles_total{labels} 1\n")), "{metrics}");
    assert!(metrics.contains(&format!("ottla_throttle_milliseconds_total{labels} 1000\n")), "{metrics}");
    assert!(overview.contains("Throttled clients") && overview.contains("&lt;u&gt;"), "{overview}");
}
