//! The console's pages of the registry, and its records as data. `compat/suites/console` tests them in a browser.

use serde_json::{Value, json};

use super::{SHOP, Stack, TEA, framed};
use crate::support::{Server, WorkDir, send_json};

const MARKUP: &str = "<u a=b>";
const ESCAPED: &str = "&lt;u a=b&gt;";
const IN_URL: &str = "%3Cu%20a%3Db%3E";

#[track_caller]
fn assert_shows(server: &Server, path: &str, status: u16, texts: &[&str]) {
    let (found, html) = send_json(server, &format!("GET /console{path}"), &Value::Null);
    assert!(found == status && texts.iter().all(|text| html.contains(text)), "{path}: {found} {html}");
    assert!(!html.contains(MARKUP), "{path}: {html}");
}

#[test]
fn subjects_versions_and_differences_keep_markup_as_text() {
    let stack = Stack::with_orders();
    let order = json!({"name": "order", "type": "Order"});
    for fields in [json!([order]), json!([order, {"name": "note", "type": "string", "default": MARKUP}])] {
        let schema = json!({"type": "record", "name": "Line", "doc": MARKUP, "fields": fields}).to_string();
        let references = json!([{"name": MARKUP, "subject": "orders-value", "version": 1}]);
        stack.ask_registry(
            &format!("POST /subjects/{IN_URL}/versions"),
            json!({"schema": schema, "references": references}),
        );
    }
    stack.register("gone", "PROTOBUF", SHOP);
    stack.ask_registry("DELETE /subjects/gone", Value::Null);

    for (path, status, texts) in [
        ("/subjects", 200, &[ESCAPED, "orders-value", "BACKWARD"][..]),
        ("/subjects?show=deleted", 200, &["gone", "Protobuf"]),
        ("/subject?name=gone", 200, &["Deleted", "message Refund"]),
        ("/subject?name=orders-value", 200, &["Referred to by", ESCAPED, "/console/topics/orders"]),
        (&format!("/subject?name={IN_URL}&version=1"), 200, &[ESCAPED, "Compare with 1", "References"]),
        (
            &format!("/difference?subject={IN_URL}&from=1&to=2"),
            200,
            &[ESCAPED, "5 lines added, 0 removed", "2 can read"],
        ),
        (&format!("/difference?subject={IN_URL}&from=2&to=2"), 200, &["the same text"]),
        (&format!("/difference?subject={IN_URL}&from=1&to=3"), 404, &["Version 3 not found"]),
        ("/schema?id=2", 200, &["Schema 2", ESCAPED]),
        ("/schema", 400, &["one of id and guid"]),
        (&format!("/subject?name=no{IN_URL}"), 404, &[ESCAPED]),
    ] {
        assert_shows(&stack.server, path, status, texts);
    }
}

#[test]
fn records_are_decoded_by_default() {
    let stack = Stack::with_orders();
    stack.write(json!([{"value": {"id": 21, "item": MARKUP}, "value_schema": {}}, {"value_base64": framed(9, TEA)}]));

    for (path, texts) in [
        ("", &[ESCAPED, "Avro, id 1", "no schema with the id 9", "JSON, as a schema"][..]),
        ("?contains=%22id%22:21", &["1 record found"]),
        ("?contains=%22id%22:+21,+%22item", &["1 record found"]),
        ("?contains=%22id%22:21&show=raw", &["No record matches"]),
        ("/0/0", &["&quot;item&quot;", "/console/schema?id=1"]),
        ("/0/0?show=raw", &["00 00 00 00 01 2a"]),
    ] {
        assert_shows(&stack.server, &format!("/topics/orders/records{path}"), 200, texts);
    }
}

#[test]
fn without_a_registry_the_page_names_the_option() {
    let home = WorkDir::new();
    assert_shows(&home.serve(""), "/subjects", 200, &["--registry"]);
}
