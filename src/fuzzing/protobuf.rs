//! Fuzzes Protobuf schemas. The input is four chunks: a schema, a second one that the first can import as `other`, a
//! record, and a record as JSON. A schema's chunk is tried both as text and as a descriptor.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{join_chunks, split_chunks};
use crate::registry::schema::{Comparison, Import, ParsedSchema, SchemaType};

const BACKWARD: Comparison = Comparison { reader_is_new: true, lenient: false };

const PROTO3: &str = r#"syntax = "proto3"; package p; import "other"; import "confluent/meta.proto";
    message M {
      reserved 20 to max, 15; reserved "old"; option deprecated = true;
      optional int64 id = 1 [json_name = "ID", (confluent.field_meta).tags = ["a"], (x).(y.z) = { k: [1, 2.5] m <> }];
      map<string, M> children = 2; repeated E states = 3; Other other = 4; google.protobuf.Any any = 5;
      oneof choice { bytes raw = 6; double size = 7; google.protobuf.Value value = 8; }
      enum E { A = 0; B = 1; }
    }
    service S { rpc Get(M) returns (stream M) { option deprecated = true; } }"#;

const PROTO2: &str = r#"syntax = 'proto2'; /* comment */
    message Other {
      required sint32 id = 1 [default = -0x10]; optional string name = 2 [default = "a\n\001"];
      repeated group Part = 3 { optional bytes raw = 4 [default = "\xff"]; }
      optional google.protobuf.Timestamp at = 5; extensions 100 to 199, 300 [verification = UNVERIFIED];
    }
    extend Other { optional float extra = 100; }"#;

const RECORD: &str = r#"{"ID":"7","children":{"a":{"size":0.5},"b":{"value":{"k":[null]}}},"states":["B"],
    "other":{"id":1,"part":[{"raw":"AA=="}],"at":"2020-01-02T03:04:05Z"},"any":{"@type":"x/p.M","raw":"AQ=="}}"#;

pub(super) fn run(input: &[u8]) {
    let mut chunks = split_chunks(input);
    let [first, second, data, json] = std::array::from_fn(|_| chunks.next().unwrap_or_default());
    let other = parse_either_form(second, &[]);
    let imports: Vec<_> = other.iter().map(|it| Import { name: "other".into(), text: it.canonical().into() }).collect();
    let Some(schema) = parse_either_form(first, &imports) else { return };

    let stored = parse(schema.canonical(), &imports).expect("the stored text parses");
    assert_eq!(stored.canonical(), schema.canonical());
    assert_eq!(stored.incompatibilities(&schema, BACKWARD), [""; 0]);
    let forms = [schema.normalized().unwrap_or_default(), schema.formatted("serialized")];
    let forms = forms.iter().filter_map(|text| parse(text, &imports));
    for related in forms.chain(parse(&schema.formatted("ignore_extensions"), &imports)).chain(other) {
        assert_eq!(schema.same_as(&related), related.same_as(&schema));
        drop(schema.incompatibilities(&related, BACKWARD));
    }

    if let Ok(json) = schema.decode(data, None) {
        drop(schema.encode(&json, schema.message_name(data, None).as_deref()));
    }
    if let Ok(data) = schema.encode(&String::from_utf8_lossy(json), None) {
        drop(schema.decode(&data, None));
    }
}

fn parse_either_form(chunk: &[u8], imports: &[Import]) -> Option<ParsedSchema> {
    parse(&String::from_utf8_lossy(chunk), imports).or_else(|| parse(&BASE64_STANDARD.encode(chunk), imports))
}

fn parse(text: &str, imports: &[Import]) -> Option<ParsedSchema> {
    ParsedSchema::parse(SchemaType::Protobuf, text, imports).ok()
}

pub(super) fn seeds() -> Vec<Vec<u8>> {
    let schema = parse(PROTO3, &[Import { name: "other".into(), text: PROTO2.into() }]).unwrap();
    let descriptor = BASE64_STANDARD.decode(schema.formatted("serialized")).unwrap();
    let data = schema.encode(RECORD, None).unwrap();
    let firsts = [PROTO3.as_bytes(), &descriptor, PROTO2.as_bytes()];
    firsts.map(|first| join_chunks([first, PROTO2.as_bytes(), &data, RECORD.as_bytes()])).into()
}
