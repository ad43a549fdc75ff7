//! Avro and JSON schemas, through parsing, printing and comparison, and records through them.
//!
//! An input is a schema, a record's bytes, a record's JSON, a second schema, and one that both may refer to as
//! `import`.

use super::{join_chunks, split_chunks};
use crate::registry::schema::{Comparison, Import, ParsedSchema, SchemaType};

pub(super) fn run_avro(input: &[u8]) {
    run(SchemaType::Avro, input);
}

pub(super) fn run_json(input: &[u8]) {
    run(SchemaType::Json, input);
}

fn run(schema_type: SchemaType, input: &[u8]) {
    let chunks: Vec<_> = split_chunks(input).collect();
    let text = |index: usize| chunks.get(index).map(|chunk| String::from_utf8_lossy(chunk));
    let imports = Vec::from_iter(text(4).map(|text| Import { name: "import".into(), text: text.into() }));
    let parse = |text: &str| ParsedSchema::parse(schema_type, text, &imports);
    let Some(Ok(schema)) = text(0).map(|text| parse(&text)) else { return };

    assert!(schema.same_as(&schema) && !schema.formatted("resolved").is_empty());
    drop(schema.normalized());
    check_reads_itself(&schema);
    if let Some(Ok(other)) = text(3).map(|text| parse(&text)) {
        let refuses = |reader: &ParsedSchema, writer, lenient| {
            !reader.incompatibilities(writer, Comparison { reader_is_new: true, lenient }).is_empty()
        };
        refuses(&schema, &other, false);
        refuses(&other, &schema, true);
    }
    if let Some(Ok(shown)) = chunks.get(1).map(|data| schema.decode(data, None)) {
        check_round_trip(&schema, &schema.encode(&shown, None).expect("what is shown can be written"));
    }
    if let Some(Ok(data)) = text(2).map(|json| schema.encode(&json, None)) {
        // A default is written unchecked, and may be a decimal beyond its precision.
        drop(schema.decode(&data, None));
    }
}

/// Only a limit, or an alias for a second field, can refuse a schema as its own reader.
fn check_reads_itself(schema: &ParsedSchema) {
    for message in schema.incompatibilities(schema, Comparison { reader_is_new: true, lenient: false }) {
        assert!(message.contains("LIMIT_EXCEEDED") || message.contains("matches multiple fields"), "{message}");
    }
}

/// `data` was written from what was shown, so it has only one form.
fn check_round_trip(schema: &ParsedSchema, data: &[u8]) {
    match schema.decode(data, None) {
        Ok(shown) => assert_eq!(schema.encode(&shown, None).unwrap(), data, "{shown}"),
        // The limit follows the size of the data, which may have shrunk.
        Err(mismatch) => assert!(mismatch.to_string().contains("more than"), "{mismatch}"),
    }
}

pub(super) fn avro_seeds() -> Vec<Vec<u8>> {
    let order = r#"{"type":"record","name":"a.Order","doc":"\u00e9","aliases":["Old"],"fields":[
        {"name":"id","type":"long","default":1,"order":"ignore","aliases":["key"],"x":[1.5e3,{}]},
        {"name":"next","type":["null","Order",{"type":"map","values":"double"}],"default":null}, // A comment.
        {"name":"unit","type":{"type":"array","items":"b.Unit"}}]}"#;
    let logical = r#"{"type":"array","items":[{"type":"int","logicalType":"date"},"float","string",
        {"type":"long","logicalType":"timestamp-micros"},
        {"type":"bytes","logicalType":"decimal","precision":9,"scale":2},
        {"type":"fixed","name":"F","size":4,"logicalType":"decimal","precision":5},"boolean"]}"#;
    let unit = r#"{"type":"enum","name":"b.Unit","symbols":["A","B"],"default":"A"}"#;
    let records = [
        (order, r#"{"next":{"map":{"k":1}},"unit":["B"]}"#),
        (logical, r#"["2030-01-31",{"F":7},{"bytes":1.5},true]"#),
    ];
    records.into_iter().map(|(schema, json)| seed(SchemaType::Avro, schema, json, unit)).collect()
}

pub(super) fn json_seeds() -> Vec<Vec<u8>> {
    let classic = r##"{"$id":"http://a/b","type":["object","null"],"required":["a"],"dependencies":{"a":["b"],"b":{}},
        "properties":{"a":{"$ref":"import#/definitions/n"},
        "b":{"items":[{"enum":[1.0,"x"]}],"additionalItems":{"$ref":"#"}}},
        "patternProperties":{"^(?!a)\\w{2,}":{"oneOf":[{"maxLength":3},{"not":{"const":1}}]}},
        "additionalProperties":false}"##;
    let modern = r##"{"$schema":"https://json-schema.org/draft/2020-12/schema","prefixItems":[{"$ref":"#x"}],
        "$defs":{"x":{"$anchor":"x","if":{"type":"string"},"then":{"pattern":"[a-z]+"},"unevaluatedProperties":false}},
        "anyOf":[{"contains":{"minimum":1},"maxContains":2},{"allOf":[{"uniqueItems":true}]}],"unevaluatedItems":{}}"##;
    let number = r#"{"definitions":{"n":{"type":"number","multipleOf":0.5,"exclusiveMaximum":1e3,"default":0}}}"#;
    let records = [(classic, r#"{"a":1.5,"b":[1,null],"cd":1}"#), (modern, r#"["a",2,{}]"#)];
    records.into_iter().map(|(schema, json)| seed(SchemaType::Json, schema, json, number)).collect()
}

fn seed(schema_type: SchemaType, schema: &str, json: &str, import: &str) -> Vec<u8> {
    let imports = [Import { name: "import".into(), text: import.into() }];
    let data = ParsedSchema::parse(schema_type, schema, &imports).unwrap().encode(json, None).unwrap();
    join_chunks([schema.as_bytes(), &data, json.as_bytes(), schema.as_bytes(), import.as_bytes()])
}
