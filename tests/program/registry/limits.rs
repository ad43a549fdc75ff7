//! The registry's limits.

use std::io::{BufRead, BufReader, Write};

use ottla::Cluster;
use serde_json::{Value, json};

use super::{record, start, with};
use crate::support::connect;

#[test]
fn a_schema_a_name_or_a_body_that_is_too_large_is_refused() {
    let (_cluster, registry) = start(Cluster::builder());
    let described =
        |bytes| json!({ "schemaType": "JSON", "schema": json!({ "title": "x".repeat(bytes) }).to_string() });

    registry.assert_fails("POST /subjects/a/versions", described(1 << 20), 42209);
    registry.assert_fails(&format!("POST /subjects/{}/versions", "a".repeat(1025)), record(&[]), 42208);
    registry.assert_fails("PUT /config", json!({ "alias": "a".repeat(70_000) }), 42209);
    let mut socket = connect(&registry.url["http://".len()..]);
    write!(socket, "POST /subjects/a/versions HTTP/1.1\r\nHost: localhost\r\nContent-Length: 5000000\r\n\r\n").unwrap();

    assert!(BufReader::new(socket).lines().next().unwrap().unwrap().contains(" 413 "));
    assert_eq!(registry.register("a", described(1_000_000)), 1);
}

#[test]
fn references_are_limited_in_depth_and_a_cycle_ends() {
    let (_cluster, registry) = start(Cluster::builder());
    let after = |version: i32| {
        let references = json!([{ "name": format!("v{version}"), "subject": "a", "version": version }]);
        json!({ "schemaType": "JSON", "schema": "{}", "references": references })
    };
    registry.ok("PUT /config", json!({ "compatibility": "NONE" }));
    registry.register("a", json!({ "schemaType": "JSON", "schema": "{}" }));
    for version in 1..=100 {
        registry.register("a", after(version));
    }

    assert!(registry.assert_fails("POST /subjects/a/versions", after(101), 42201).contains("more than 100 deep"));

    // An import can overwrite a version with one that refers to its own referrer.
    registry.ok("PUT /mode?force=true", json!({ "mode": "IMPORT" }));
    registry.register("a", with(after(2), json!({ "id": 500, "version": 1 })));
    assert_eq!(registry.get("/schemas/ids/500?format=resolved")["schemaType"], "JSON");
}

#[test]
fn a_full_registry_refuses_until_something_is_deleted_permanently() {
    for (property, limit) in [("ottla.max.registry.versions", 2), ("ottla.max.registry.bytes", 2500)] {
        let (_cluster, registry) = start(Cluster::builder().set(property, limit));
        registry.register("a", record(&["a"]));
        registry.register("b", record(&["b"]));
        registry.delete("/subjects/a");

        assert!(registry.assert_fails("POST /subjects/c/versions", record(&["c"]), 42205).contains(property));
        assert_eq!(registry.register("b", record(&["b"])), 2);

        registry.ok("DELETE /subjects/a?permanent=true", Value::Null);
        assert_eq!(registry.register("c", record(&["c"])), 3);
    }
}
