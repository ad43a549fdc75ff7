//! Configs, compatibility levels and modes.

use ottla::Cluster;
use serde_json::{Value, json};

use super::{record, start, with};

#[test]
fn each_level_compares_its_versions_in_its_direction() {
    let (_cluster, registry) = start(Cluster::builder());
    // Against the versions [x], and then [x?, y]. The columns are the candidates.
    let candidates =
        [record(&["x?", "y"]), record(&["x?"]), record(&["y", "z"]), record(&["x", "y?"]), record(&["x?", "y?"])];
    registry.ok("PUT /config", json!({ "compatibility": "NONE" }));
    registry.register("a", record(&["x"]));
    registry.register("a", record(&["x?", "y"]));

    for (level, expected) in [
        ("NONE", [true, true, true, true, true]),
        ("BACKWARD", [true, true, false, true, true]),
        ("BACKWARD_TRANSITIVE", [false, true, false, true, true]),
        ("FORWARD", [true, false, true, true, true]),
        ("FORWARD_TRANSITIVE", [true, false, false, true, true]),
        ("FULL", [true, false, false, true, true]),
        ("FULL_TRANSITIVE", [false, false, false, true, true]),
    ] {
        registry.ok("PUT /config/a", json!({ "compatibility": level }));
        let verdicts = candidates.clone().map(|it| registry.ok("POST /compatibility/subjects/a/versions", it));
        assert_eq!(verdicts, expected.map(|it| json!({ "is_compatible": it })), "{level}");
    }
}

#[test]
fn a_refusal_names_the_field_and_stores_nothing() {
    let (_cluster, registry) = start(Cluster::builder());
    registry.register("a", record(&["x"]));
    let dry_run =
        |path: &str, schema| registry.ok(&format!("POST /compatibility/subjects/{path}?verbose=true"), schema);

    let message = registry.assert_fails("POST /subjects/a/versions", record(&["x", "price"]), 409);

    assert!(message.starts_with("Schema being registered is incompatible with an earlier schema for subject \"a\""));
    assert!(message.contains("'price'") && message.contains("{oldSchemaVersion: 1}"), "{message}");
    assert!(dry_run("a/versions/1", record(&["price"]))["messages"][0].as_str().unwrap().contains("'price'"));
    assert_eq!(dry_run("a/versions/1", json!({ "schema": "{" }))["is_compatible"], false);
    assert_eq!(dry_run("b/versions/latest", record(&[])), json!({ "is_compatible": true, "messages": [] }));
    registry.assert_fails("POST /compatibility/subjects/a/versions/2", record(&[]), 40402);
    registry.assert_fails("POST /subjects/a/versions", json!({ "schemaType": "JSON", "schema": "{}" }), 409);
    assert_eq!(registry.register("b", record(&["y"])), 2);
}

#[test]
fn a_subject_takes_the_config_of_its_nearest_scope() {
    let (_cluster, registry) = start(Cluster::builder());
    let level =
        |scope: &str| registry.get(&format!("/config/{scope}?defaultToGlobal=true"))["compatibilityLevel"].take();
    assert_eq!(registry.get("/config"), json!({ "compatibilityLevel": "BACKWARD" }));
    registry.assert_fails("GET /config/a", Value::Null, 40408);
    registry.assert_fails("DELETE /config/a", Value::Null, 40401);
    registry.assert_fails("PUT /config", json!({ "compatibility": "SIDEWAYS" }), 42203);

    for (scope, level) in [("", "full"), ("a", "NONE"), (":.team:", "FORWARD"), (":.__GLOBAL:", "FULL_TRANSITIVE")] {
        let answer = registry.ok(&format!("PUT /config/{scope}"), json!({ "compatibility": level }));
        assert_eq!(answer, json!({ "compatibility": level.to_uppercase() }));
    }

    assert_eq!(["a", "b", ":.team:a", ":.other:a"].map(level), ["NONE", "FULL", "FORWARD", "FULL_TRANSITIVE"]);
    registry.ok("PUT /config/a", json!({ "normalize": true }));
    assert_eq!(registry.delete("/config/a"), json!({ "compatibilityLevel": "NONE", "normalize": true }));
    assert_eq!(level("a"), "FULL");
}

#[test]
fn an_alias_leads_to_another_subject_and_a_group_limits_what_is_compared() {
    let (_cluster, registry) = start(Cluster::builder());
    let in_major =
        |fields, major: &str| with(record(fields), json!({ "metadata": { "properties": { "major": major } } }));
    registry.ok("PUT /config/short", json!({ "alias": "orders" }));
    registry.ok("PUT /config/orders", json!({ "compatibilityGroup": "major" }));

    registry.register("short", in_major(&["x"], "1"));
    registry.assert_fails("POST /subjects/short/versions", in_major(&["y"], "1"), 409);
    registry.register("short", in_major(&["y"], "2"));

    assert_eq!(
        [registry.get("/subjects"), registry.get("/subjects/short/versions")],
        [json!(["orders"]), json!([1, 2])]
    );
}

#[test]
fn a_read_only_registry_still_finds_what_is_registered() {
    let (_cluster, registry) = start(Cluster::builder());
    registry.register("a", record(&["x"]));
    registry.assert_fails("GET /mode/a", Value::Null, 40409);
    registry.assert_fails("PUT /mode", json!({ "mode": "SOMETIMES" }), 42204);

    assert_eq!(registry.ok("PUT /mode", json!({ "mode": "READONLY" })), json!({ "mode": "READONLY" }));

    assert_eq!(registry.register("a", record(&["x"])), 1);
    for (request, body) in
        [("POST /subjects/b/versions", record(&[])), ("DELETE /subjects/a", Value::Null), ("PUT /config", json!({}))]
    {
        registry.assert_fails(request, body, 42205);
    }
    registry.ok("PUT /mode/b", json!({ "mode": "READWRITE" }));
    registry.register("b", record(&["y"]));
    registry.ok("PUT /mode", json!({ "mode": "READONLY_OVERRIDE" }));
    registry.assert_fails("POST /subjects/b/versions", record(&[]), 42205);
}

#[test]
fn an_import_keeps_ids_and_versions_and_later_ids_are_above_them() {
    let (_cluster, registry) = start(Cluster::builder());
    let numbered = |fields, id: i32, version: i32| with(record(fields), json!({ "id": id, "version": version }));
    registry.register("old", record(&["x"]));
    registry.assert_fails("POST /subjects/a/versions", numbered(&["y"], 50, 1), 42205);
    registry.assert_fails("PUT /mode", json!({ "mode": "IMPORT" }), 42205);
    registry.delete("/subjects/old");

    registry.ok("PUT /mode", json!({ "mode": "IMPORT" }));
    let ids =
        [numbered(&["y"], 50, 7), numbered(&["z"], 1, 3), numbered(&["y"], 50, 7)].map(|it| registry.register("a", it));

    assert_eq!((ids, registry.get("/subjects/a/versions")), ([50, 1, 50], json!([3, 7])));
    assert_eq!(registry.get("/subjects?deleted=true"), json!(["a"]));
    registry.assert_fails("POST /subjects/b/versions", numbered(&["other"], 50, 1), 42205);
    registry.assert_fails("POST /subjects/b/versions", record(&["other"]), 42205);
    assert_eq!(registry.delete("/mode"), json!({ "mode": "IMPORT" }));
    let next = registry.ok("POST /subjects/a/versions", record(&["y?"]));
    assert_eq!([&next["id"], &next["version"]], [51, 8]);
    registry.ok("PUT /mode/a?force=true", json!({ "mode": "IMPORT" }));
}
