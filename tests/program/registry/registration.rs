//! Registering schemas, and reading them back.

use ottla::Cluster;
use serde_json::{Value, json};

use super::{record, referring_to, start, with};
use crate::support::http;

#[test]
fn an_id_names_the_same_content_in_every_subject() {
    let (_cluster, registry) = start(Cluster::builder());
    // The MD5 of `"string"`, with its quotes.
    let guid = "095d71cf-1255-6b9d-5e33-0ad575b3df5d";
    let content = json!({ "guid": guid, "schemaType": "AVRO", "schema": "\"string\"" });
    let stored = with(content.clone(), json!({ "subject": "a", "version": 1, "id": 1 }));

    let answer = registry.ok("POST /subjects/a/versions", json!({ "schema": r#"{ "type": "string" }"#, "unknown": 1 }));
    let ids = [("a", "\"string\""), ("b%2Fc", "\"string\""), ("d", "\"int\"")]
        .map(|(subject, text)| registry.register(subject, json!({ "schema": text, "references": null })));

    assert_eq!((answer, ids), (with(content.clone(), json!({ "id": 1, "version": 1 })), [1, 1, 2]));
    assert_eq!(registry.get("/subjects"), json!(["a", "b/c", "d"]));
    assert_eq!(registry.get("/subjects/a/versions"), json!([1]));
    for version in ["1", "latest", "-1"] {
        assert_eq!(registry.get(&format!("/subjects/a/versions/{version}")), stored);
    }
    assert_eq!(registry.ok("POST /subjects/a", json!({ "schema": "\"string\"" })), stored);
    assert_eq!(
        [registry.get("/schemas/ids/1"), registry.get(&format!("/schemas/guids/{guid}"))],
        [content.clone(), content]
    );
    assert_eq!([registry.get("/schemas/ids/1/schema"), registry.get("/subjects/a/versions/1/schema")], ["string"; 2]);
    assert_eq!(registry.get("/schemas/ids/1/subjects"), json!(["a", "b/c"]));
    assert_eq!(registry.get("/schemas/ids/1/versions")[1], json!({ "subject": "b/c", "version": 1 }));
    assert_eq!(registry.get("/schemas/ids/1?fetchMaxId=True")["maxId"], 2);
    assert_eq!(registry.get(&format!("/schemas/guids/{guid}/ids")), json!([{ "context": ".", "id": 1 }]));
}

#[test]
fn every_failure_has_confluents_code_and_form() {
    let (_cluster, registry) = start(Cluster::builder());
    registry.register("a", record(&["x"]));

    for (request, body, code, words) in [
        ("GET /subjects/b/versions", Value::Null, 40401, "Subject 'b' not found."),
        ("POST /subjects/b", record(&["x"]), 40401, "Subject 'b' not found."),
        ("GET /subjects/a/versions/2", Value::Null, 40402, "Version 2 not found."),
        ("GET /schemas/ids/7", Value::Null, 40403, "Schema 7 not found"),
        ("GET /schemas/guids/nonsense", Value::Null, 40403, "not found"),
        ("POST /subjects/a", record(&["y"]), 40403, "Schema not found"),
        ("POST /subjects/b/versions", json!({ "schema": "{" }), 42201, "Invalid schema"),
        ("POST /subjects/b/versions", json!({}), 42201, "Empty schema"),
        ("POST /subjects/b/versions", json!({ "schema": "{}", "schemaType": "XML" }), 42201, "type XML"),
        ("POST /subjects/b/versions", referring_to("a", 2), 42201, "subject \"a\" and version 2"),
        ("GET /subjects/a/versions/0", Value::Null, 42202, "'0' is not a valid version id"),
        ("POST /subjects/__GLOBAL/versions", record(&[]), 42208, "reserved"),
        ("POST /subjects/a%00/versions", record(&[]), 42208, "control character"),
        ("POST /subjects/b/versions", Value::Null, 422, "body"),
        ("POST /subjects/b/versions", json!({ "schema": {} }), 400, "malformed"),
        ("GET /associations/resources/-/orders", Value::Null, 404, "Not Found"),
        ("PUT /subjects", Value::Null, 405, "Not Allowed"),
    ] {
        let message = registry.assert_fails(request, body, code);
        assert!(message.contains(words), "{request}: {message}");
    }
    assert_eq!(registry.get("/subjects?deleted=true"), json!(["a"]));
}

#[test]
fn requests_and_responses_have_the_registrys_media_types() {
    let (_cluster, registry) = start(Cluster::builder());
    let post = |header| http(&registry.url, "POST /subjects/a/versions", &[header], &record(&[]).to_string());

    for header in
        ["Content-Type: application/json; charset=utf-8", "Content-Type: application/octet-stream", "Accept: */*"]
    {
        let response = post(header);
        assert!(
            response.contains(" 200 ") && response.contains("type: application/vnd.schemaregistry.v1+json"),
            "{response}"
        );
    }
    assert!(post("Accept: application/json").contains("content-type: application/json\r\n"));
    assert!(post("Content-Type: text/plain").contains(r#"{"error_code":415,"#));
    assert_eq!([registry.get("/"), registry.get("/schemas/types")], [json!({}), json!(["JSON", "PROTOBUF", "AVRO"])]);
}

#[test]
fn lists_are_filtered_and_paged() {
    let (_cluster, registry) = start(Cluster::builder());
    for (subject, fields) in [("aa", &["x"][..]), ("aa", &["x", "y?"]), ("ab", &["x"]), ("b", &["z"])] {
        registry.register(subject, record(fields));
    }
    let listed = |query: &str| {
        let all = registry.get(&format!("/schemas?{query}"));
        Vec::from_iter(
            all.as_array().unwrap().iter().map(|it| format!("{}{}", it["subject"].as_str().unwrap(), it["version"])),
        )
    };

    assert_eq!(registry.get("/subjects?subjectPrefix=a&limit=-1"), json!(["aa", "ab"]));
    assert_eq!(registry.get("/subjects?offset=1&limit=1"), json!(["ab"]));
    assert_eq!(registry.get("/subjects/aa/versions?offset=1"), json!([2]));
    assert_eq!(listed("offset=1&limit=2"), ["aa2", "ab1"]);
    assert_eq!(listed("latestOnly=true&subjectPrefix=a"), ["aa2", "ab1"]);
}

#[test]
fn references_are_resolved_and_a_schema_with_them_inlined_is_the_same_version() {
    let (_cluster, registry) = start(Cluster::builder());
    registry.register("order", record(&["x"]));

    let id = registry.register("invoice", referring_to("order", -1));
    let resolved = registry.get(&format!("/schemas/ids/{id}?format=resolved"));

    assert_eq!(resolved["references"], referring_to("order", 1)["references"]);
    assert!(resolved["schema"].as_str().unwrap().contains(record(&["x"])["schema"].as_str().unwrap()));
    assert_eq!(registry.register("invoice", json!({ "schema": resolved["schema"] })), id);
    assert_eq!(registry.get("/subjects/order/versions/1/referencedby"), json!([id]));
}

#[test]
fn a_protobuf_descriptor_finds_the_version_of_its_text_and_is_answered_as_a_descriptor() {
    let (_cluster, registry) = start(Cluster::builder());
    let protobuf = |schema: Value| json!({ "schemaType": "PROTOBUF", "schema": schema });
    let id =
        registry.register("a", protobuf("syntax = \"proto3\"; message Order { map<string, int32> x = 1; }".into()));

    let descriptor = registry.get(&format!("/schemas/ids/{id}?format=serialized"))["schema"].take();

    assert!(!descriptor.as_str().unwrap().contains(' '));
    let answer = registry.ok("POST /subjects/a/versions", protobuf(descriptor.clone()));
    assert_eq!((&answer["id"], &answer["schema"]), (&json!(id), &descriptor));
}

#[test]
fn normalisation_is_asked_for_by_the_request_or_the_config() {
    let (_cluster, registry) = start(Cluster::builder());
    let [sorted, unsorted] = [r#"{"title":"a","type":"string"}"#, r#"{"type": "string", "title": "a"}"#]
        .map(|text| json!({ "schemaType": "JSON", "schema": text }));
    let id = registry.register("a", sorted);

    registry.assert_fails("POST /subjects/a", unsorted.clone(), 40403);
    assert_eq!(registry.ok("POST /subjects/a?normalize=true", unsorted.clone())["id"], id);
    registry.ok("PUT /config", json!({ "normalize": true }));
    assert_eq!(registry.register("a", unsorted), id);
}

#[test]
fn each_context_has_its_own_ids_and_is_named_by_the_subject_or_the_path() {
    let (_cluster, registry) = start(Cluster::builder());
    registry.register("order", record(&["x"]));

    assert_eq!(registry.register(":.team:order", record(&["y"])), 1);
    assert_eq!(registry.ok("POST /contexts/.team/subjects/invoice/versions", referring_to("order", 1))["id"], 2);

    assert_eq!(registry.get("/contexts"), json!([".", ".team"]));
    assert_eq!(registry.get("/subjects"), json!([":.team:invoice", ":.team:order", "order"]));
    assert_eq!(registry.get("/contexts/team/subjects"), json!([":.team:invoice", ":.team:order"]));
    assert_eq!(registry.get("/subjects?subjectPrefix=:.:"), json!(["order"]));
    assert_eq!(registry.get("/schemas/ids/1")["schema"], record(&["x"])["schema"]);
    for path in ["/schemas/ids/1?subject=:.team:", "/contexts/.team/schemas/ids/1"] {
        assert_eq!(registry.get(path)["schema"], record(&["y"])["schema"]);
    }
    assert_eq!(registry.get("/schemas/ids/2?subject=invoice")["subject"], ":.team:invoice");
    registry.assert_fails("GET /schemas/ids/2", Value::Null, 40403);
    assert_eq!(registry.get("/subjects/:.team:order/versions/1/referencedby"), json!([2]));
    assert_eq!(registry.get("/subjects/order/versions/1/referencedby"), json!([]));
}

#[test]
fn metadata_and_rules_are_part_of_the_content_and_pass_to_the_next_version() {
    let (_cluster, registry) = start(Cluster::builder());
    let contract = json!({
        "metadata": { "properties": { "owner": "ann" } },
        "ruleSet": { "domainRules": [{ "name": "positive", "type": "CEL", "expr": "message.x > 0", "disabled": false }] },
    });
    let plain = registry.register("a", record(&["x"]));

    let with_contract = registry.register("a", contract.clone());
    let next = registry.register("a", record(&["x", "y?"]));

    assert_eq!([plain, with_contract, next, registry.register("a", record(&["x", "y?"]))], [1, 2, 3, 3]);
    let found = registry.get("/subjects/a/metadata?key=owner&value=ann");
    assert_eq!(
        [&found["id"], &found["metadata"], &found["ruleSet"]],
        [&json!(3), &contract["metadata"], &contract["ruleSet"]]
    );
    assert_eq!(registry.ok("POST /subjects/a", record(&["x", "y?"]))["version"], 3);
    registry.assert_fails("POST /subjects/a/versions", with(record(&["x"]), json!({ "version": 9 })), 42201);
}

#[test]
fn concurrent_registrations_agree_on_ids_and_versions() {
    let (_cluster, registry) = start(Cluster::builder());
    let register_all =
        || Vec::from_iter((0..10).map(|number| registry.register("a", record(&[&format!("f{number}?")]))));

    let ids = std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(register_all)).map(|it| it.join().unwrap()));

    assert_eq!(ids, [(); 4].map(|()| Vec::from_iter(1..=10)));
    assert_eq!(registry.get("/subjects/a/versions"), json!(ids[0]));
}
