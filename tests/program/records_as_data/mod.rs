//! Records that have a schema: in the HTTP API, the commands, the console and the findings.

mod api;
mod commands;
mod console;
mod findings;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{Server, WorkDir, api, http};

const ORDER: &str =
    r#"{"type":"record","name":"Order","fields":[{"name":"id","type":"long"},{"name":"item","type":"string"}]}"#;
/// `{"id":21,"item":"tea"}` as [`ORDER`], by Avro's specification.
const TEA: &[u8] = b"\x2a\x06tea";
const SHOP: &str =
    r#"syntax = "proto3"; package shop; message Order { int32 id = 1; } message Refund { string why = 1; }"#;
const PERSON: &str = r#"{"type":"object","properties":{"age":{"type":"integer"}},"required":["age"]}"#;

/// A cluster with a registry and the topic `orders`.
struct Stack {
    server: Server,
    registry: String,
    home: WorkDir,
}

impl Stack {
    fn start(arguments: &str) -> Self {
        let home = WorkDir::new();
        let server = home.serve(&format!("--registry --ready-file ready.json --topic orders {arguments}"));
        let ready: Value = serde_json::from_slice(&std::fs::read(home.path("ready.json")).unwrap()).unwrap();
        Self { server, registry: ready["registry"].as_str().unwrap().to_owned(), home }
    }

    /// Starts with [`ORDER`] as the subject `orders-value`, with the id 1.
    fn with_orders() -> Self {
        let stack = Self::start("");
        stack.register("orders-value", "AVRO", ORDER);
        stack
    }

    #[track_caller]
    fn ask_registry(&self, request: &str, body: Value) -> Value {
        let response = http(&self.registry, request, &["Content-Type: application/json"], &body.to_string());
        assert!(response.starts_with("HTTP/1.1 200"), "{request}: {response}");
        serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap()
    }

    #[track_caller]
    fn register(&self, subject: &str, schema_type: &str, schema: &str) -> Value {
        self.ask_registry(
            &format!("POST /subjects/{subject}/versions"),
            json!({"schemaType": schema_type, "schema": schema}),
        )
    }

    #[track_caller]
    fn write(&self, records: Value) {
        api(&self.server, "POST /v1/topics/orders/records", json!({"records": records}));
    }

    fn read(&self, query: &str) -> Vec<Value> {
        let page = api(&self.server, &format!("GET /v1/topics/orders/partitions/0/records?{query}"), Value::Null);
        page["records"].as_array().unwrap().clone()
    }
}

/// Returns data after a schema's id, as Base64.
fn framed(id: i32, data: &[u8]) -> String {
    BASE64_STANDARD.encode([&[0][..], &id.to_be_bytes(), data].concat())
}

/// Returns the bytes of a raw record's value, or of a header's.
fn value_bytes(record: &Value) -> Vec<u8> {
    match record["value"].as_str() {
        Some(text) => text.into(),
        None => BASE64_STANDARD.decode(record["value_base64"].as_str().unwrap()).unwrap(),
    }
}
