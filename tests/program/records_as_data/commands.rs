//! `ottla consume --decode`, and `ottla produce` with a subject.

use std::fs::File;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::{SHOP, Stack, TEA, framed, value_bytes};
use crate::support::{FAILED, WorkDir, api, run_to_exit};

const READ: &str = "consume --topic orders --partition 0 --offset earliest --max-messages";

impl Stack {
    /// Runs a command against this cluster, and returns its exit code and its output.
    fn run(&self, arguments: &str, input: &str) -> (i32, String) {
        std::fs::write(self.home.path("input"), input).unwrap();
        let mut command = self.home.ottla(arguments);
        command.env("OTTLA_BOOTSTRAP", &self.server.bootstrap).env("OTTLA_REGISTRY_URL", &self.registry);
        run_to_exit(command.stdin(File::open(self.home.path("input")).unwrap()))
    }
}

#[test]
fn lines_of_json_are_written_as_a_subject_and_printed_again() {
    let stack = Stack::with_orders();
    stack.register("names", "AVRO", r#""string""#);
    let line = "\"ann\"\t{\"id\":9007199254740993,\"item\":\"tea\"}\n";

    let flags = "--topic orders --property parse.key=true --key-subject names --value-subject orders-value";
    assert_eq!(stack.run(&format!("produce {flags}"), line), (0, String::new()));

    assert_eq!(value_bytes(&stack.read("")[0]), b"\0\0\0\0\x01\x82\x80\x80\x80\x80\x80\x80\x20\x06tea");
    let (code, output) = stack.run(&format!("{READ} 1 --decode --property print.key=true"), "");
    assert!(code == 0 && output.starts_with(line), "{output}");
    assert!(stack.run(&format!("{READ} 1 --json"), "").1.contains("value_base64"));
}

#[test]
fn decoded_records_are_written_back_as_the_same_bytes() {
    let stack = Stack::with_orders();
    let guid = stack.register("shop", "PROTOBUF", SHOP)["guid"].clone();
    let line = json!({"type": "record", "name": "Line", "fields": [{"name": "order", "type": "Order"}]}).to_string();
    let basket = json!({"type": "array", "items": "Line"}).to_string();
    for (subject, schema, name, referred) in
        [("lines", line, "Order", "orders-value"), ("a%2Fb", basket, "Line", "lines")]
    {
        let references = json!([{"name": name, "subject": referred, "version": 1}]);
        stack.ask_registry(
            &format!("POST /subjects/{subject}/versions"),
            json!({"schema": schema, "references": references}),
        );
    }
    stack.write(json!([
        {"value": [{"order": {"id": 1, "item": "tea"}}], "value_schema": {"subject": "a/b"}},
        {"value": {"why": "cold"}, "value_schema": {"guid": guid, "message": "shop.Refund"}},
        {"value_base64": framed(9, TEA)},
        {"value": "plain"},
    ]));

    let (_, output) = stack.run(&format!("{READ} 4 --decode --json"), "");
    let lines = output.rsplit_once("Processed").unwrap().0;
    assert!(lines.contains(r#""value":[{"order":{"id":1,"item":"tea"}}]"#) && lines.contains("value_error"), "{lines}");
    assert_eq!(stack.run("produce --json", lines), (0, String::new()));

    let records = Vec::from_iter(stack.read("").iter().map(|record| (value_bytes(record), record["headers"].clone())));
    assert_eq!(records[..4], records[4..]);
}

#[test]
fn a_record_is_read_with_the_schema_that_it_was_written_as_in_any_context() {
    let stack = Stack::start("");
    let record = |name: &str, field: &str, kind: &str| {
        json!({"type": "record", "name": name, "fields": [{"name": field, "type": kind}]}).to_string()
    };
    // The same bytes fit each of these, and each has the id 1.
    for (subject, field) in [("zzz", "plain"), (":.u:zzz", "in_u"), (":.v:orders-value", "in_v")] {
        stack.register(subject, "AVRO", &record("Inner", field, "int"));
    }
    let references = json!([{"name": "Inner", "subject": "zzz", "version": 1}]);
    let outer = json!({"schema": record("Outer", "inner", "Inner"), "references": references});
    stack.ask_registry("POST /subjects/:.u:outer/versions", outer);
    let in_u = format!("--registry-url {}/contexts/.u", stack.registry);
    let writes = [
        (":.u:zzz", r#"{"in_u":1}"#),
        (":.u:outer", r#"{"inner":{"in_u":2}}"#),
        ("zzz", r#"{"plain":3}"#),
        (":.v:orders-value", r#"{"in_v":4}"#),
        (&format!("zzz {in_u}"), r#"{"in_u":5}"#),
    ];

    for (subject, line) in writes {
        assert_eq!(stack.run(&format!("produce --topic orders --value-subject {subject}"), line), (0, String::new()));
    }

    let has_header = Vec::from_iter(stack.read("").iter().map(|record| record["headers"] != json!([])));
    assert_eq!(has_header, [true, true, true, false, false]);
    let lines = writes.map(|(_, line)| line);
    let (code, output) = stack.run(&format!("{READ} 4 --decode"), "");
    assert!(code == 0 && output.starts_with(&lines[..4].join("\n")), "{output}");
    let decoded = stack.read("decode=true");
    assert_eq!(Vec::from_iter(decoded[..4].iter().map(|record| record["value"].to_string())), lines[..4]);
    let (code, output) = stack.run(&format!("{READ} 5 --decode {in_u}"), "");
    assert!(code == 0 && output.contains(lines[4]), "{output}");
}

#[test]
fn a_deserializer_turns_decoding_off_for_its_side() {
    let stack = Stack::with_orders();
    // The second key also starts with the id of a schema.
    let keys = [1_700_000_000_000_i64, 0x0100_0000 + 0x2a_0261];
    let records = keys
        .map(|key| json!({"key_base64": BASE64_STANDARD.encode(key.to_be_bytes()), "value_base64": framed(1, TEA)}));
    stack.write(json!(records));

    let long = "--key-deserializer org.apache.kafka.common.serialization.LongDeserializer";
    let (code, output) = stack.run(&format!("{READ} 2 --decode --property print.key=true {long}"), "");

    let lines = keys.map(|key| format!("{key}\t{{\"id\":21,\"item\":\"tea\"}}\n")).concat();
    assert!(code == 0 && output.starts_with(&lines) && !output.contains("not decoded"), "{output}");
}

#[test]
fn null_is_a_tombstone_in_text_as_in_json_and_a_schemas_null_is_never_taken_for_one() {
    let stack = Stack::with_orders();
    stack.register("maybe", "AVRO", r#"["null","int"]"#);
    stack.write(json!([{"key_base64": framed(2, &[0]), "value_base64": framed(2, &[0])}]));

    let (_, output) = stack.run(&format!("{READ} 1 --decode --json"), "");
    assert!(output.contains("it is a null of the schema with the id 2"), "{output}");
    assert_eq!(stack.run("produce --json", output.rsplit_once("Processed").unwrap().0), (0, String::new()));
    let flags = "--topic orders --property parse.key=true --key-subject maybe --value-subject orders-value";
    assert_eq!(stack.run(&format!("produce {flags}"), "\n \nnull\tnull\n"), (0, String::new()));

    let records = Vec::from_iter(stack.read("").iter().map(|record| json!([record["key"], record["value"]])));
    let bytes = "\0\0\0\0\x02\0";
    assert_eq!(records, [json!([bytes, bytes]), json!([bytes, bytes]), json!([null, null])]);
}

#[test]
fn no_message_about_a_url_quotes_its_password() {
    let stack = Stack::start("");
    let address = stack.registry.strip_prefix("http://").unwrap();
    let consume = format!("{READ} 0 --decode --bootstrap-server {}", stack.server.bootstrap);

    for start in ["http://ann:s3cret", "https://ann:a@s3cret", "ann:s3cret", &format!("http://{address}/s3cret")] {
        let url = format!("{start}@{address}");
        let in_variable = run_to_exit(stack.home.ottla(&consume).env("OTTLA_REGISTRY_URL", &url));
        for (code, output) in [stack.run(&format!("{consume} --registry-url {url}"), ""), in_variable] {
            assert!(
                code == FAILED && output.contains("basic.auth.user.info") && !output.contains("s3cret"),
                "{output}"
            );
        }
        let (_, output) = stack.run(&format!("{consume} {url}"), "");
        assert!(output.contains("belongs to no flag") && !output.contains("s3cret"), "{output}");
    }
}

#[test]
fn a_line_that_does_not_match_ends_the_input_and_a_record_that_does_not_is_printed_as_bytes() {
    let stack = Stack::with_orders();
    let input = "{\"id\":21,\"item\":\"tea\"}\n{\"id\":2}\n{\"id\":3,\"item\":\"jam\"}\n";

    let (code, output) = stack.run("produce --topic orders --value-subject orders-value", input);
    assert!(code == FAILED && output.contains("line 2: value: ") && output.contains("item"), "{output}");
    assert_eq!(stack.read("").len(), 1);

    stack.write(json!([{"value_base64": framed(1, &TEA[..3])}]));
    let (code, output) = stack.run(&format!("{READ} 2 --decode"), "");
    assert!(code == 0 && output.contains("\0\0\0\0\x01\x2a\x06t\n"), "{output:?}");
    assert!(output.contains("offset 1 of orders-0 has a value that is not decoded"), "{output:?}");
}

#[test]
fn a_failing_registry_stops_the_consumer_before_it_commits_the_record() {
    let stack = Stack::with_orders();
    stack.write(json!([{"value_base64": framed(1, TEA)}]));
    api(&stack.server, "POST /v1/faults", json!({"api": "GetSchema", "error": "503"}));
    let consume = "consume --topic orders --group billing --from-beginning --max-messages 1 --decode";

    let (code, output) = stack.run(consume, "");
    assert!(code == FAILED && output.contains("answers 503"), "{output}");

    let (code, output) = stack.run(consume, "");
    assert!(code == 0 && output.contains(r#""item":"tea""#), "{output}");
}

#[test]
fn a_wrong_address_is_named_before_any_record_is_read() {
    let stack = Stack::start("");

    for (url, words) in [(stack.server.url(), "is not a schema registry"), ("https://127.0.0.1:1", "HTTPS")] {
        let (code, output) = stack.run(&format!("{READ} 1 --decode --registry-url {url}"), "");
        assert!(code == FAILED && output.contains(words), "{output}");
    }
}

#[test]
fn the_commands_of_a_run_find_a_secured_registry() {
    let login = r#"org.apache.kafka.common.security.plain.PlainLoginModule required username="ann" password="secret";"#;
    let properties = format!("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.jaas.config={login}\n");
    let home = WorkDir::new().with_file("client", properties);
    let ottla = env!("CARGO_BIN_EXE_ottla");
    let read = format!("{ottla} {READ} 0 --decode --consumer.config client");
    let script = format!(
        "{read} && unset OTTLA_HTTP_TOKEN && {read} --consumer-property basic.auth.user.info=ann:secret && ! {read}"
    );

    let (code, output) =
        run_to_exit(home.ottla("run --registry --topic orders --sasl-user ann:secret -- sh -c").arg(script));

    assert!(code == 0 && output.contains("needs a valid login"), "{output}");
}
