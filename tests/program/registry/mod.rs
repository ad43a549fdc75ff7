//! The schema registry: its REST API, its topic, its limits, and what controls it.

mod access;
mod controls;
mod deletion;
mod limits;
mod registration;
mod settings;
mod storage;

use std::fs;

use ottla::{Builder, Cluster};
use serde_json::{Value, json};

use crate::support::{Server, WorkDir, http};

const TOPIC: &str = "_ottla_schemas";

/// A registry's REST API.
struct Client {
    url: String,
}

impl Client {
    /// Sends `METHOD PATH`, and returns the response's status and its body, which must be JSON or empty.
    fn call(&self, request: &str, body: Value) -> (u16, Value) {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let response = http(&self.url, request, &["Content-Type: application/vnd.schemaregistry.v1+json"], &body);
        let body = response.split_once("\r\n\r\n").unwrap().1;
        (
            response[9..12].parse().unwrap(),
            if body.is_empty() { Value::Null } else { serde_json::from_str(body).unwrap() },
        )
    }

    #[track_caller]
    fn ok(&self, request: &str, body: Value) -> Value {
        let (status, answer) = self.call(request, body);
        assert_eq!(status, 200, "{request}: {answer}");
        answer
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        self.ok(&format!("GET {path}"), Value::Null)
    }

    #[track_caller]
    fn delete(&self, path: &str) -> Value {
        self.ok(&format!("DELETE {path}"), Value::Null)
    }

    /// Returns the id.
    #[track_caller]
    fn register(&self, subject: &str, schema: Value) -> i64 {
        self.ok(&format!("POST /subjects/{subject}/versions"), schema)["id"].as_i64().unwrap()
    }

    /// Asserts that the request fails with this code and the status that goes with it, and returns the message.
    #[track_caller]
    fn assert_fails(&self, request: &str, body: Value, code: u32) -> String {
        let (status, answer) = self.call(request, body);
        assert_eq!((&answer["error_code"], &*status.to_string()), (&json!(code), &code.to_string()[..3]), "{answer}");
        answer["message"].as_str().unwrap().to_owned()
    }
}

/// Starts a cluster in this process.
fn start(builder: Builder) -> (Cluster, Client) {
    let cluster = builder.registry().start().unwrap();
    let url = cluster.registry_url().unwrap().to_owned();
    (cluster, Client { url })
}

/// Starts the program.
fn serve(home: &WorkDir, arguments: &str) -> (Server, Client) {
    let server = home.serve(&format!("--registry --ready-file ready {arguments}"));
    (server, Client { url: ready_file(home)["registry"].as_str().unwrap().to_owned() })
}

fn ready_file(home: &WorkDir) -> Value {
    serde_json::from_slice(&fs::read(home.path("ready")).unwrap()).unwrap()
}

/// A request for an Avro record with these fields, as it is stored. A name that ends in `?` has a default.
fn record(fields: &[&str]) -> Value {
    let field = |name: &&str| match name.strip_suffix('?') {
        Some(name) => format!(r#"{{"name":"{name}","type":"int","default":0}}"#),
        None => format!(r#"{{"name":"{name}","type":"int"}}"#),
    };
    let fields = Vec::from_iter(fields.iter().map(field)).join(",");
    json!({ "schema": format!(r#"{{"type":"record","name":"Order","fields":[{fields}]}}"#) })
}

/// A request for an Avro record with one field of the type `Order`, which it takes from `subject`.
fn referring_to(subject: &str, version: i32) -> Value {
    json!({
        "schema": r#"{"type":"record","name":"Invoice","fields":[{"name":"order","type":"Order"}]}"#,
        "references": [{ "name": "Order", "subject": subject, "version": version }],
    })
}

/// Adds fields to a request.
fn with(mut request: Value, fields: Value) -> Value {
    request.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    request
}
