//! Soft and permanent deletes.

use ottla::Cluster;
use serde_json::{Value, json};

use super::{record, referring_to, start};

#[test]
fn a_soft_deleted_version_is_hidden_and_keeps_its_id() {
    let (_cluster, registry) = start(Cluster::builder());
    registry.register("a", record(&["x"]));
    let id = registry.register("a", record(&["x", "y?"]));
    registry.assert_fails("DELETE /subjects/a/versions/2?permanent=true", Value::Null, 40407);

    assert_eq!(registry.delete("/subjects/a/versions/latest"), 2);

    let lists = ["", "deleted=true", "deletedOnly=true"].map(|it| registry.get(&format!("/subjects/a/versions?{it}")));
    assert_eq!(lists, [json!([1]), json!([1, 2]), json!([2])]);
    registry.assert_fails("GET /subjects/a/versions/2", Value::Null, 40402);
    registry.assert_fails("POST /subjects/a", record(&["x", "y?"]), 40403);
    registry.assert_fails("DELETE /subjects/a/versions/2", Value::Null, 40406);
    assert_eq!(registry.ok("POST /subjects/a?deleted=true", record(&["x", "y?"]))["version"], 2);
    assert_eq!(registry.get(&format!("/schemas/ids/{id}"))["schema"], record(&["x", "y?"])["schema"]);

    assert_eq!(registry.register("a", record(&["x", "y?"])), id);
    assert_eq!(registry.get("/subjects/a/versions?deleted=true"), json!([1, 3]));
}

#[test]
fn a_subject_that_is_deleted_permanently_starts_again_without_its_settings_or_its_ids() {
    let (_cluster, registry) = start(Cluster::builder());
    let shared = registry.register("a", record(&["x"]));
    let own = registry.register("a", record(&["x", "y?"]));
    registry.register("b", record(&["x"]));
    registry.ok("PUT /config/a", json!({ "compatibility": "FULL" }));
    registry.assert_fails("DELETE /subjects/a?permanent=true", Value::Null, 40405);

    assert_eq!(registry.delete("/subjects/a"), json!([1, 2]));
    registry.assert_fails("DELETE /subjects/a", Value::Null, 40404);
    assert_eq!([registry.get("/subjects"), registry.get("/subjects?deletedOnly=true")], [json!(["b"]), json!(["a"])]);
    assert_eq!(registry.get("/config/a")["compatibilityLevel"], "FULL");
    assert_eq!(registry.delete("/subjects/a?permanent=true"), json!([1, 2]));

    registry.assert_fails("DELETE /subjects/a?permanent=true", Value::Null, 40401);
    registry.assert_fails("GET /config/a", Value::Null, 40408);
    registry.assert_fails(&format!("GET /schemas/ids/{own}"), Value::Null, 40403);
    assert_eq!(registry.get(&format!("/schemas/ids/{shared}/subjects")), json!(["b"]));
    let again = registry.ok("POST /subjects/a/versions", record(&["z"]));
    assert_eq!([&again["version"], &again["id"]], [1, 3]);
}

#[test]
fn a_version_that_a_live_schema_refers_to_cannot_be_deleted() {
    let (_cluster, registry) = start(Cluster::builder());
    registry.register("order", record(&["x"]));
    let id = registry.register("invoice", referring_to("order", 1));

    registry.assert_fails("DELETE /subjects/order/versions/1", Value::Null, 42206);
    registry.assert_fails("DELETE /subjects/order", Value::Null, 42206);
    registry.delete("/subjects/invoice");
    registry.delete("/subjects/order");

    registry.assert_fails("POST /subjects/other/versions", referring_to("order", 1), 42201);
    assert!(registry.get(&format!("/schemas/ids/{id}?format=resolved"))["schema"].as_str().unwrap().contains("\"x\""));
}

#[test]
fn only_an_empty_context_can_be_deleted() {
    let (_cluster, registry) = start(Cluster::builder());
    registry.register(":.team:a", record(&["x"]));
    registry.delete("/subjects/:.team:a");
    registry.assert_fails("DELETE /contexts/.team", Value::Null, 42211);
    registry.delete("/subjects/:.team:a?permanent=true");

    assert_eq!(registry.call("DELETE /contexts/.team", Value::Null), (204, Value::Null));

    assert_eq!(registry.get("/contexts"), json!(["."]));
    assert_eq!(registry.register(":.team:a", record(&["y"])), 2);
}
