//! `decode=true` and `value_schema` in the HTTP API.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{PERSON, SHOP, Stack, TEA, framed, value_bytes};
use crate::support::{WorkDir, api, send_json};

#[test]
fn each_format_is_written_in_its_wire_form_and_read_as_json() {
    let stack = Stack::with_orders();
    stack.register("shop", "PROTOBUF", SHOP);
    stack.register("people", "JSON", PERSON);
    stack.register("orders-key", "AVRO", r#""string""#);
    let data = [json!({"id": 21, "item": "tea"}), json!({"why": "cold"}), json!({"age": 7})];

    stack.write(json!([
        {"key": "ann", "key_schema": {}, "value": data[0], "value_schema": {}},
        {"value": data[1], "value_schema": {"subject": "shop", "version": 1, "message": "shop.Refund"}},
        {"value": data[2], "value_schema": {"id": 3}},
        {"key": "bob", "value": null, "value_schema": {}},
    ]));

    let raw = stack.read("");
    let wire: [&[u8]; 3] =
        [b"\0\0\0\0\x01\x2a\x06tea", b"\0\0\0\0\x02\x02\x02\x0a\x04cold", b"\0\0\0\0\x03{\"age\":7}"];
    assert_eq!(Vec::from_iter(raw[..3].iter().map(value_bytes)), wire);
    assert_eq!((&raw[0]["key"], raw[0].get("value_schema")), (&json!("\0\0\0\0\x04\x06ann"), None));
    let decoded = stack.read("decode=true");
    assert_eq!(Vec::from_iter(decoded[..3].iter().map(|record| record["value"].clone())), data);
    assert_eq!((&decoded[0]["key"], &decoded[0]["key_schema"]), (&json!("ann"), &json!({"id": 4, "type": "AVRO"})));
    assert_eq!(decoded[1]["value_schema"], json!({"id": 2, "type": "PROTOBUF", "message": "shop.Refund"}));
    assert_eq!(decoded[3], raw[3]);
}

#[test]
fn a_guid_goes_in_a_header_with_the_message_indexes() {
    let stack = Stack::start("");
    let guid = stack.register("shop", "PROTOBUF", SHOP)["guid"].clone();
    let schema = json!({"guid": guid, "type": "PROTOBUF", "message": "shop.Refund"});
    let stale = json!([{"key": "__value_schema_id", "value": "stale"}]);

    stack.write(json!([{"value": {"why": "cold"}, "value_schema": schema, "headers": stale}]));

    let raw = &stack.read("")[0];
    let guid: uuid::Uuid = guid.as_str().unwrap().parse().unwrap();
    assert_eq!((value_bytes(raw), raw["headers"].as_array().unwrap().len()), (b"\x0a\x04cold".to_vec(), 1));
    assert_eq!(value_bytes(&raw["headers"][0]), [&[1][..], guid.as_bytes(), &[2, 2]].concat());
    let decoded = &stack.read("decode=true")[0];
    assert_eq!((&decoded["value"], &decoded["value_schema"]), (&json!({"why": "cold"}), &schema));
}

#[test]
fn a_record_that_does_not_match_stays_bytes_with_the_reason() {
    let stack = Stack::with_orders();
    stack.register("nulls", "AVRO", r#"{"type":"array","items":"null"}"#);
    let endless = framed(2, &[0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f, 0]);
    let values = [framed(1, &TEA[..3]), framed(9, TEA), endless];
    stack.write(values.iter().map(|value| json!({"value_base64": value})).collect());

    let records = stack.read("decode=true");

    for ((record, value), reason) in records.iter().zip(&values).zip(["item", "no schema with the id 9", "id 2"]) {
        assert_eq!((&record["value_base64"], record.get("value_schema")), (&json!(value), None));
        assert!(record["value_error"].as_str().unwrap().contains(reason), "{record}");
    }
}

#[test]
fn a_search_finds_what_only_the_json_holds() {
    let stack = Stack::with_orders();
    stack.write(json!([{"value_base64": framed(1, TEA)}, {"value": {"id": 5, "item": "jam"}, "value_schema": {}}]));
    let search = |query: &str| api(&stack.server, &format!("GET /v1/topics/orders/search?{query}"), Value::Null);

    assert_eq!(search("contains=%22ID%22:21")["matches"], json!([]));
    for direction in ["", "&backwards=true"] {
        let found = search(&format!("contains=%22ID%22:21&decode=true{direction}"));
        let [only] = &found["matches"].as_array().unwrap()[..] else { panic!("{found}") };
        assert_eq!(only["record"]["value"], json!({"id": 21, "item": "tea"}));
    }
    let one = api(&stack.server, "GET /v1/topics/orders/partitions/0/records/1?decode=true", Value::Null);
    assert_eq!(one["record"]["value"]["item"], "jam");
}

#[test]
fn a_search_finds_a_string_whatever_its_json_escapes() {
    let stack = Stack::with_orders();
    stack.register("people", "JSON", PERSON);
    stack.write(json!([
        {"value": {"id": 1, "item": "a \"q\" in C:\\tea"}, "value_schema": {}},
        {"value_base64": framed(2, br#"{"age":7,"name":"Ren\u00e9"}"#)},
        {"value": {"id": 2, "item": "a q"}, "value_schema": {}},
    ]));

    for (text, offset) in [("%22q%22", 0), ("C:%5Ctea", 0), ("ren%C3%A9", 1)] {
        let request = format!("GET /v1/topics/orders/search?decode=true&contains={text}");
        let found = api(&stack.server, &request, Value::Null);
        let [only] = &found["matches"].as_array().unwrap()[..] else { panic!("{text}: {found}") };
        assert_eq!(only["record"]["offset"], offset);
    }
}

#[test]
fn a_refusal_names_the_field_and_nothing_is_written() {
    let stack = Stack::with_orders();
    stack.register("people", "JSON", PERSON);
    let good = json!({"value": {"id": 1, "item": "tea"}, "value_schema": {}});

    for (record, words) in [
        (json!({"value": {"id": "one", "item": "tea"}, "value_schema": {}}), &["records[1].value: ", "id", "long"][..]),
        (json!({"value": {}, "value_schema": {"subject": "people"}}), &["records[1].value: ", "age"]),
        (json!({"value_base64": BASE64_STANDARD.encode("{"), "value_schema": {}}), &["records[1].value: "]),
        (json!({"key": 1, "key_schema": {}, "value": null}), &["records[1].key_schema: ", "no subject", "orders-key"]),
        (json!({"value": 1, "value_schema": {"version": 2}}), &["records[1].value_schema: ", "no version 2"]),
        (json!({"value": 1, "value_schema": {"id": 1, "subject": "a"}}), &["value_schema: give only one"]),
        (json!({"value": 1, "value_schema": {"message": "M"}}), &["value_schema: only a Protobuf"]),
        (json!({"value": 1, "value_schema": "orders-value"}), &["records[1]: ", "expected a schema"]),
    ] {
        let (status, body) =
            send_json(&stack.server, "POST /v1/topics/orders/records", &json!({"records": [good, record]}));
        assert!(status == 400 && words.iter().all(|word| body.contains(word)), "{record}: {status} {body}");
    }
    assert!(stack.read("").is_empty());
}

#[test]
fn without_a_registry_the_refusal_names_the_option() {
    let home = WorkDir::new();
    let server = home.serve("--topic orders");

    for (request, body) in [
        ("GET /v1/topics/orders/search?decode=true", Value::Null),
        ("POST /v1/topics/orders/records", json!({"records": [{"value": 1, "value_schema": {}}]})),
    ] {
        let (status, answer) = send_json(&server, request, &body);
        assert!(status == 409 && answer.contains("--registry"), "{request}: {answer}");
    }
}
