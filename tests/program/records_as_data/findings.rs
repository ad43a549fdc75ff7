//! The finding `unknown-schema-id`. Listing the findings first checks the new records.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{ORDER, Stack, TEA, framed};
use crate::support::api;

impl Stack {
    fn unknown_ids(&self) -> Vec<String> {
        let findings = api(&self.server, "GET /v1/insights", Value::Null);
        let of_kind = findings.as_array().unwrap().iter().filter(|finding| finding["kind"] == "unknown-schema-id");
        of_kind.map(|finding| finding["message"].as_str().unwrap().to_owned()).collect()
    }

    #[track_caller]
    fn assert_reports(&self, words: &str) {
        let messages = self.unknown_ids();
        assert!(matches!(&messages[..], [only] if only.contains(words)), "{messages:?}");
    }
}

#[test]
fn an_unknown_id_is_logged_where_the_topic_has_a_subject() {
    let stack = Stack::with_orders();

    stack.write(
        json!([{"value_base64": framed(1, TEA)}, {"key_base64": framed(8, TEA), "value_base64": framed(9, TEA)}]),
    );

    stack.server.wait_for_log("unknown-schema-id");
    stack.assert_reports(r#"The value at offset 1 of partition 0 of "orders" names the schema with the id 9"#);
}

#[test]
fn numbers_that_start_with_a_zero_byte_are_not_ids() {
    let stack = Stack::start("");
    stack.register("shop.Order", "AVRO", ORDER);
    let numbers = [5, (1_i64 << 24) + 0x7f7f7f, 2 << 24, 1_700_000_000_000];

    stack.write(numbers.map(|number| json!({"value_base64": BASE64_STANDARD.encode(number.to_be_bytes())})).into());
    assert_eq!(stack.unknown_ids(), [""; 0]);

    // The topic has no subject, but a record that matches its schema shows that it uses the registry.
    stack.write(json!([{"value_base64": framed(1, TEA)}, {"value_base64": framed(9, TEA)}]));
    stack.assert_reports("id 9");
}

#[test]
fn an_unknown_guid_in_a_header_needs_no_other_evidence() {
    let stack = Stack::start("");
    let header = json!({"key": "__key_schema_id", "value_base64": BASE64_STANDARD.encode([1; 17])});

    stack.write(json!([{"key": "a", "value": "b", "headers": [header]}]));

    stack.assert_reports("GUID 01010101-");
}

#[test]
fn an_id_that_a_serializer_has_kept_over_a_reset_is_reported() {
    let stack = Stack::with_orders();
    stack.write(json!([{"value_base64": framed(1, TEA)}]));
    api(&stack.server, "POST /v1/reset", json!({"yes": true}));
    assert_eq!(stack.unknown_ids(), [""; 0]);

    stack.write(json!([{"value_base64": framed(1, TEA)}]));

    stack.assert_reports("id 1, which the registry no longer has");
}
