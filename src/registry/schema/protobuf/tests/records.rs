use prost_reflect::prost::encoding::bytes;

use super::*;

#[track_caller]
fn round_trip(schema: &ProtobufSchema, json: &str) {
    assert_eq!(schema.decode(&schema.encode(json, None).unwrap(), None).unwrap(), json);
}

fn mismatch(schema: &ProtobufSchema, data: &[u8]) -> String {
    schema.decode(data, Some(&[0])).unwrap_err().to_string()
}

fn delimited(number: u32, content: Vec<u8>) -> Vec<u8> {
    let mut field = Vec::new();
    bytes::encode(number, &content, &mut field);
    field
}

#[test]
fn a_record_reads_as_the_json_mapping_with_its_defaults() {
    let schema = proto3(
        "message M { string user_name = 1; int64 id = 2; repeated E e = 3; bool on = 4; M next = 5; }
         enum E { A = 0; B = 1; }",
    );
    let data = [0, 0x0a, 1, b'x', 0x10, 7, 0x1a, 2, 1, 0];
    assert_eq!(schema.decode(&data, None).unwrap(), r#"{"userName":"x","id":"7","e":["B","A"],"on":false}"#);
    assert_eq!(schema.encode(r#"{"user_name":"x","id":7,"e":["B",0]}"#, None).unwrap(), data);
}

#[test]
fn maps_are_sorted_and_doubles_keep_every_bit() {
    let schema = proto3("message M { map<string, double> m = 1; }");
    round_trip(
        &schema,
        r#"{"m":{"a":0.1,"b":2.2250738585072014e-308,"c":123456789.12345679,"d":0.9238829120510785,"e":"NaN"}}"#,
    );
}

#[test]
fn imported_and_built_in_types_are_converted() {
    let body = "message M {
        Part part = 1; google.protobuf.Timestamp at = 2; google.type.Money price = 3; google.protobuf.Any any = 4;
    }";
    let schema = with_imports(body, &[("part", "message Part { confluent.type.Decimal d = 1; }")]).unwrap();
    let json = r#"{"part":{"d":{"value":"AQ==","precision":2,"scale":1}},"at":"2020-01-02T03:04:05Z",
        "price":{"currencyCode":"EUR","units":"3","nanos":0},"any":{"@type":"type.googleapis.com/Part"}}"#;
    round_trip(&schema, &json.replace(['\n', ' '], ""));
}

#[test]
fn every_built_in_file_compiles() {
    let imports: String = built_in::paths().map(|path| format!("import '{path}';")).collect();
    assert_eq!(imports.matches(';').count(), 30);
    round_trip(&proto3(&format!("{imports} message M {{}}")), "{}");
}

#[test]
fn groups_and_extensions_are_converted() {
    let schema = proto2(
        "message M { optional group G = 1 { optional int32 a = 2; } extensions 9; } extend M { optional int32 x = 9; }",
    );
    assert_eq!(schema.decode(&[0, 0x0b, 0x10, 5, 0x0c, 0x48, 1], None).unwrap(), r#"{"g":{"a":5},"[x]":1}"#);
}

#[test]
fn indexes_select_the_message() {
    let schema = proto3(
        "package p; enum E { Z = 0; } message A {} message B { map<int32, int32> m = 1; message C { int32 c = 1; } }",
    );
    assert_eq!(schema.encode("{}", None).unwrap(), [0]);
    assert_eq!(schema.encode("{}", Some("p.B")).unwrap(), [2, 2]);
    assert_eq!(schema.encode(r#"{"c":1}"#, Some("B.C")).unwrap(), [4, 2, 0, 8, 1]);
    assert_eq!(schema.message_name(&[4, 2, 0, 8, 1], None).unwrap(), "p.B.C");
    assert_eq!(schema.decode(&[8, 1], Some(&[4, 2, 0])).unwrap(), r#"{"c":1}"#);
    assert_eq!(schema.encode("{}", Some("D")).unwrap_err().to_string(), "the schema has no message 'D'");
}

#[test]
fn bad_indexes_are_a_mismatch() {
    let schema = proto3("message A {}");
    let error = |data| schema.decode(data, None).unwrap_err().to_string();
    assert_eq!(error(&[2, 2]), "the schema has no message at the index 1");
    assert_eq!(error(&[0xfe, 0xff, 0xff, 0xff, 0x0f, 0, 0]), "'A' has no message at the index 0");
    assert_eq!([error(&[]), error(&[1])], ["the message indexes are malformed"; 2]);
}

#[test]
fn a_schema_that_is_one_public_import_stands_for_that_file() {
    round_trip(
        &with_imports("import public 'a';", &[("a", "package p; message A { int32 a = 1; }")]).unwrap(),
        r#"{"a":1}"#,
    );
}

#[test]
fn a_mismatch_names_the_field() {
    let schema =
        proto2("message M { optional In in = 1; } message In { optional string s = 1; required int32 r = 2; }");
    assert_eq!(mismatch(&schema, &[0x0a, 2, 8, 1]), "at /in/s: the wire type 0 does not fit the field's type");
    assert_eq!(mismatch(&schema, &[0x0a, 3, 0x0a, 1, 0xff]), "at /in/s: the string is not UTF-8");
    assert_eq!(mismatch(&schema, &[0x0a, 9]), "at /in: the record ends inside the value");
    assert_eq!(mismatch(&schema, &[0x0a, 0]), "at /in/r: the required field is missing");
    assert_eq!(mismatch(&schema, &[0x18, 1]), "'M' has no field 3");
    let error = |json| schema.encode(json, None).unwrap_err().to_string();
    assert!(error(r#"{"in":{"s":1}}"#).starts_with("at /in/s: invalid type"), "{}", error(r#"{"in":{"s":1}}"#));
    assert!(error(r#"{"other":1}"#).contains("'other'"));
    assert_eq!(error(r#"{"in":{}}"#), "at /in/r: the required field is missing");
}

#[test]
fn a_schema_that_a_compiler_refuses_converts_no_record() {
    let schema = proto3("message M {} enum A { NONE = 0; } enum B { NONE = 0; }");
    assert_eq!(mismatch(&schema, &[]), "the schema does not compile: name 'NONE' is defined twice");
}

#[test]
fn the_depth_of_a_record_is_limited_even_through_any() {
    let schema = proto3("message M { repeated M next = 1; google.protobuf.Any any = 2; }");
    let nest = |depth, wrap: &dyn Fn(Vec<u8>) -> Vec<u8>| (0..depth).fold(Vec::new(), |inner, _| wrap(inner));
    let deepest = nest(59, &|inner| delimited(1, inner));
    assert_eq!(schema.encode(&schema.decode(&deepest, Some(&[0])).unwrap(), None).unwrap()[1..], deepest);
    let in_any = |inner| delimited(2, [delimited(1, b"type.googleapis.com/M".into()), delimited(2, inner)].concat());
    round_trip(&schema, &schema.decode(&nest(29, &in_any), Some(&[0])).unwrap());
    for data in [delimited(1, deepest), nest(1000, &in_any)] {
        assert!(mismatch(&schema, &data).ends_with("nested more than 60 messages deep"));
    }
}

#[test]
fn the_size_of_a_converted_record_is_limited() {
    let schema = proto3(&format!("message M {{ repeated M m = 1; int32 {} = 2; }}", "a".repeat(500)));
    assert!(mismatch(&schema, &[0x0a, 0].repeat(100_000)).ends_with("more than 1000000 values"));
    let schema =
        proto3(&format!("message M {{ repeated M m = 1; int32 a = 2 [json_name = '{}']; }}", "a".repeat(9000)));
    assert!(mismatch(&schema, &[0x0a, 0].repeat(100)).contains("bytes as JSON"));
}

#[test]
fn a_message_that_only_claims_to_be_a_map_entry_is_a_plain_message() {
    for (fields, json) in [("int32 key = 1;", r#"{"key":1}"#), ("float key = 1; M value = 2;", r#"{"key":1.5}"#)] {
        let schema =
            proto3(&format!("message M {{ repeated E e = 1; message E {{ option map_entry = true; {fields} }} }}"));
        round_trip(&schema, &format!(r#"{{"e":[{json}]}}"#));
    }
}

#[test]
fn an_integer_is_stored_exactly_in_any_notation() {
    let schema = proto3("message M { repeated int64 i = 1; repeated fixed64 u = 2; }");
    let json =
        r#"{"i":[9007199254740993.0,-9223372036854775808,9.223372036854775807e18,-0],"u":[18446744073709551615.0]}"#;
    assert_eq!(
        schema.decode(&schema.encode(json, None).unwrap(), None).unwrap(),
        r#"{"i":["9007199254740993","-9223372036854775808","9223372036854775807","0"],"u":["18446744073709551615"]}"#
    );
}

#[test]
fn a_number_that_would_change_is_refused_wherever_it_is() {
    let schema = proto2(
        "message M {
            optional int64 i = 1; repeated uint64 u = 2; map<string, int32> m = 3; optional float f = 4;
            optional google.protobuf.Int64Value w = 5; optional google.protobuf.Struct s = 6;
            optional google.protobuf.Any a = 7; optional google.protobuf.Timestamp t = 8; extensions 9;
        }
        extend M { optional double x = 9; }",
    );
    for (json, start) in [
        (r#"{"i":-9223372036854775809}"#, "at /i: expected an integer from -9223372036854775808 to "),
        (r#"{"i":9223372036854775808.0}"#, "at /i: expected an integer"),
        (r#"{"i":"9223372036854775808"}"#, "at /i: number too large"),
        (r#"{"u":[0,18446744073709551616]}"#, "at /u/1: expected an integer from 0 to "),
        (r#"{"m":{"k":1.00000000000000000001}}"#, "at /m/k: expected an integer"),
        (r#"{"f":16777217}"#, "at /f: a float would round 16777217 to 16777216.0"),
        (r#"{"f":"1e39"}"#, "at /f: 1e39 is outside the range of a float"),
        (r#"{"f":"many"}"#, "at /f: expected a number"),
        (r#"{"w":1e-400}"#, "at /w: expected an integer"),
        (r#"{"s":{"k":[9007199254740993]}}"#, "at /s/k/0: a double would round"),
        (r#"{"a":{"f":1e-60,"@type":"type.googleapis.com/M"}}"#, "at /a/f: a float would round"),
        (r#"{"a":{"@type":"a/google.protobuf.Int64Value","value":1e19}}"#, "at /a/value: expected an integer"),
        (r#"{"t":"2020-01-02T03:04:05.0000000001Z"}"#, r#"at /t: "2020-01-02T03:04:05.0000000001Z" is more precise"#),
        (r#"{"[x]":9007199254740993}"#, "at /[x]: a double would round"),
    ] {
        let error = schema.encode(json, None).unwrap_err().to_string();
        assert!(error.starts_with(start), "{json}: {error}");
    }
    round_trip(
        &proto3("message M { google.protobuf.Any a = 1; google.protobuf.FloatValue f = 2; }"),
        r#"{"a":{"@type":"type.googleapis.com/google.protobuf.FloatValue","value":0.1},"f":3.4028235e+38}"#,
    );
}

#[test]
fn a_float_that_is_shown_is_written_back_with_every_bit() {
    let schema = proto3("message M { repeated float f = 1; repeated double d = 2; google.protobuf.ListValue l = 3; }");
    let mut random = fastrand::Rng::with_seed(1);
    // Powers of two have neighbours at two distances, and short fractions can be halfway between two printed forms.
    let floats = (1..255).flat_map(|exponent| [0, 1 << 15, random.u32(..1 << 23)].map(|bits| exponent << 23 | bits));
    let floats: Vec<_> = floats.chain([1, f32::MAX.to_bits()]).flat_map(u32::to_le_bytes).collect();
    let doubles: Vec<_> = (1..2047)
        .flat_map(|exponent| [0, random.u64(..1 << 52)].map(|bits| (exponent << 52 | bits).to_le_bytes()))
        .collect();
    let values = doubles.iter().flat_map(|double| delimited(1, [&[0x11], &double[..]].concat())).collect();
    let data = [vec![0], delimited(1, floats), delimited(2, doubles.concat()), delimited(3, values)].concat();
    assert!(schema.encode(&schema.decode(&data, None).unwrap(), None).unwrap() == data);
}

#[test]
fn the_depth_of_the_json_to_write_is_limited() {
    let schema = proto3("message M { M m = 1; }");
    let error = |depth| {
        let json = format!("{}{{}}{}", r#"{"m":"#.repeat(depth), "}".repeat(depth));
        schema.encode(&json, None).unwrap_err().to_string()
    };
    assert!(error(127).ends_with("nested more than 60 messages deep"));
    assert!(error(128).ends_with("nested more than 128 deep"));
}
