use super::{quoted, record, schema};

/// Checks that `data` is shown as `json`, which is written as `data`.
#[track_caller]
fn assert_round_trip(schema_text: &str, data: &[u8], json: &str) {
    let schema = schema(schema_text);
    assert_eq!(schema.decode(data, None).unwrap(), quoted(json));
    assert_eq!(schema.encode(&quoted(json), None).unwrap(), data);
}

fn encode(schema_text: &str, json: &str) -> Result<Vec<u8>, String> {
    schema(schema_text).encode(&quoted(json), None).map_err(|mismatch| mismatch.to_string().replace('"', "'"))
}

#[track_caller]
fn mismatch(schema_text: &str, data: &[u8]) -> String {
    schema(schema_text).decode(data, None).unwrap_err().to_string()
}

fn long(number: i64) -> Vec<u8> {
    encode("'long'", &number.to_string()).unwrap()
}

fn logical(avro_type: &str, name: &str) -> String {
    format!("{{'type':'{avro_type}','logicalType':'{name}'}}")
}

#[test]
fn primitives_go_both_ways() {
    assert_round_trip("'null'", b"", "null");
    assert_round_trip("'boolean'", b"\x01", "true");
    assert_round_trip("'int'", b"\x81\x01", "-65");
    assert_round_trip("'long'", b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", "-9223372036854775808");
    assert_round_trip("'float'", &0.1f32.to_le_bytes(), "0.1");
    assert_round_trip("'double'", &1e300f64.to_le_bytes(), "1e300");
    assert_round_trip("'double'", &f64::NEG_INFINITY.to_le_bytes(), "'-Infinity'");
    assert_round_trip("'string'", "\x06é\n".as_bytes(), r"'é\n'");
}

#[test]
fn bytes_have_no_length_if_they_are_the_whole_record() {
    assert_round_trip("'bytes'", b"a\x00\xff", r"'a\u0000ÿ'");
    assert_round_trip("'bytes'", b"", "''");
    assert_round_trip("{'type':'bytes','x':1}", &[b'a'; 200], &format!("'{}'", "a".repeat(200)));
    assert_round_trip(&record("{'name':'b','type':'bytes'}"), b"\x02a", "{'b':'a'}");
    assert_round_trip("['bytes']", b"\x00\x02a", "'a'");
}

#[test]
fn a_number_goes_to_a_branch_that_does_not_change_it() {
    let union = "['null','float','double']";
    for number in ["0.123456789012", "16777217", "123456790", "1e-60", "1e39"] {
        let expected = [&[4][..], &number.parse::<f64>().unwrap().to_le_bytes()].concat();
        assert_eq!(encode(union, number).unwrap(), expected, "{number}");
    }
    for number in ["0.1", "0.10000000149011612", "16777216", "-0.0"] {
        let expected = [&[2][..], &number.parse::<f32>().unwrap().to_le_bytes()].concat();
        assert_eq!(encode(union, number).unwrap(), expected, "{number}");
    }
    assert_eq!(encode("['double','long']", "9007199254740993").unwrap()[1..], long(9_007_199_254_740_993));
    assert_round_trip("['null','float']", &[&[2][..], &123_456_792f32.to_le_bytes()].concat(), "123456790.0");
}

#[test]
fn a_number_that_would_be_rounded_is_refused_unless_it_is_a_default() {
    for (avro_type, number, cause) in [
        ("'float'", "16777217", "a float would round 16777217 to 16777216.0"),
        ("['null','float']", "0.123456789012", "a float would round 0.123456789012 to 0.12345679"),
        ("'double'", "1e-400", "a double would round 1e-400 to 0.0"),
        ("'double'", "1e400", "1e400 is outside the range of a double"),
        ("['float','double']", "9007199254740993", "none of [float, double] holds 9007199254740993 exactly"),
    ] {
        let schema = record(&format!("{{'name':'n','type':{avro_type}}}"));
        assert_eq!(encode(&schema, &format!("{{'n':{number}}}")).unwrap_err(), format!("at /n: {cause}"));
    }
    let with_default = record("{'name':'n','type':'float','default':16777217}");
    assert_eq!(encode(&with_default, "{}").unwrap(), 16_777_216f32.to_le_bytes());
}

#[test]
fn a_bare_value_may_have_the_name_of_a_branch_as_its_only_key() {
    let address = "['null',{'type':'record','name':'address','fields':[{'name':'address','type':'string'}]}]";
    let map = "['null',{'type':'map','values':'int'}]";
    for (union, bare, data, shown) in [
        (address, "{'address':'x'}", &b"\x02\x02x"[..], "{'address':{'address':'x'}}"),
        (map, "{'map':1}", b"\x02\x02\x06map\x02\x00", "{'map':{'map':1}}"),
        (map, "{'null':1}", b"\x02\x02\x08null\x02\x00", "{'map':{'null':1}}"),
    ] {
        assert_eq!(encode(union, bare).unwrap(), data);
        assert_round_trip(union, data, shown);
    }
    assert_eq!(encode(map, "{'map':{'k':'x'}}").unwrap_err(), "at /map/k: expected int, found 'x'");
    assert_eq!(encode("['null','int']", "{'int':'x'}").unwrap_err(), "at /int: expected int, found 'x'");
}

#[test]
fn a_value_that_can_be_read_both_ways_names_its_branch() {
    let union = "['int',{'type':'map','values':'int'}]";
    assert_eq!(encode(union, "{'int':1}").unwrap(), b"\x00\x02");
    assert_round_trip(union, b"\x02\x02\x06int\x02\x00", "{'map':{'int':1}}");
}

#[test]
fn a_record_is_shown_in_the_order_of_its_fields() {
    let fields = "{'name':'z','type':{'type':'array','items':'int'}},{'name':'m','type':{'type':'map','values':'int'}},\
                  {'name':'e','type':{'type':'enum','name':'E','symbols':['A','B']}},\
                  {'name':'a','type':{'type':'fixed','name':'F','size':2}}";
    assert_round_trip(
        &record(fields),
        b"\x04\x02\x04\x00\x02\x02k\x06\x00\x02hi",
        "{'z':[1,2],'m':{'k':3},'e':'B','a':'hi'}",
    );
}

#[test]
fn an_array_may_come_in_blocks_with_sizes() {
    let decoded = schema("{'type':'array','items':'int'}").decode(b"\x03\x04\x02\x04\x02\x06\x00", None);
    assert_eq!(decoded.unwrap(), "[1,2,3]");
}

#[test]
fn a_union_names_its_branch_only_where_the_value_could_be_of_another() {
    let map = "['null',{'type':'map','values':'int'}]";
    assert_round_trip("['null','string','int']", b"\x00", "null");
    assert_round_trip("['null','string','int']", b"\x02\x02a", "'a'");
    assert_round_trip("['int','long']", b"\x02\x02", "{'long':1}");
    assert_round_trip("['string','float']", &[&[2][..], &f32::NAN.to_le_bytes()].concat(), "{'float':'NaN'}");
    assert_round_trip(map, b"\x02\x02\x02k\x02\x00", "{'k':1}");
    assert_round_trip(map, b"\x02\x02\x08null\x02\x00", "{'map':{'null':1}}");
}

#[test]
fn a_value_is_written_to_the_branch_that_it_names_or_else_the_first_that_holds_it() {
    assert_eq!(encode("['null','string']", "{'string':'a'}").unwrap(), b"\x02\x02a");
    assert_eq!(encode("['int','long']", "1").unwrap(), b"\x00\x02");
    assert_eq!(encode("['int','long']", "2147483648").unwrap()[0], 2);
    assert_eq!(encode("['float','string']", "'NaN'").unwrap(), b"\x02\x06NaN");
}

#[test]
fn times_are_shown_as_text_and_also_written_from_numbers() {
    assert_round_trip(&logical("int", "date"), &long(-1), "'1969-12-31'");
    assert_round_trip(&logical("int", "time-millis"), &long(3_600_500), "'01:00:00.5'");
    assert_round_trip(&logical("long", "time-micros"), &long(-1), "-1");
    assert_round_trip(&logical("long", "timestamp-millis"), &long(1_700_000_000_123), "'2023-11-14T22:13:20.123Z'");
    assert_round_trip(&logical("long", "timestamp-millis"), &long(i64::MAX), "9223372036854775807");
    assert_round_trip(&logical("long", "local-timestamp-nanos"), &long(1), "'1970-01-01T00:00:00.000000001'");
    assert_round_trip(&logical("int", "timestamp-millis"), &long(5), "5");
    assert_eq!(encode(&logical("long", "timestamp-millis"), "'1970-01-01T01:00:01+01:00'").unwrap(), long(1000));
    assert_eq!(encode(&logical("int", "date"), "7").unwrap(), long(7));
    assert!(encode(&logical("int", "date"), "'2030-01-01T12:00'").unwrap_err().contains("more precise than its type"));
}

#[test]
fn decimals_are_exact_numbers() {
    let bytes = "{'type':'bytes','logicalType':'decimal','precision':4,'scale':2}";
    let fixed = "{'type':'fixed','name':'F','size':3,'logicalType':'decimal','precision':4,'scale':2}";
    assert_round_trip(bytes, b"\x04\xce", "12.30");
    assert_round_trip(bytes, b"\x00", "0.00");
    assert_round_trip(&format!("[{bytes}]"), b"\x00\x04\x04\xce", "12.30");
    assert_round_trip(fixed, b"\xff\xff\xfb", "-0.05");
    assert_eq!(encode(bytes, "'1.23e1'").unwrap(), b"\x04\xce");
    for json in ["1.234", "100", "1e2000000000", "'1,5'"] {
        assert!(encode(bytes, json).unwrap_err().contains("at most 2 digits before the point and 2 after it"));
    }
    assert_eq!(mismatch(bytes, b"\x27\x10"), "the decimal has more than the 4 digits of its precision");
}

#[test]
fn a_missing_field_gets_its_default() {
    let fields = "{'name':'a','type':['null','int'],'default':null},{'name':'b','type':'string','default':'x'},\
                  {'name':'c','type':{'type':'bytes','logicalType':'decimal','precision':4},'default':'1'}";
    assert_eq!(encode(&record(fields), "{}").unwrap(), b"\x00\x02x\x021");
}

#[test]
fn json_that_does_not_match_is_refused_with_the_field() {
    let tree = record("{'name':'id','type':'int'},{'name':'next','type':['null','R'],'default':null}");
    for (json, message) in [
        ("{'id':1,'next':{'id':'2'}}", "at /next/id: expected int, found '2'"),
        ("{'id':2147483648}", "at /id: expected int, found 2147483648"),
        ("{'id':1,'next':5}", "at /next: expected one of [null, R], found 5"),
        ("{}", "at /id: the field is missing, and has no default"),
        ("{'id':1,'nxet':null}", "R has no field 'nxet'"),
        ("{'id':", "not JSON: line 1, column 7: expected a JSON value, found the end of the text"),
    ] {
        assert_eq!(encode(&tree, json).unwrap_err(), message);
    }
    assert!(encode("'bytes'", "'日'").unwrap_err().contains("is not a byte"));
    assert!(encode("'float'", "1e39").is_err());
}

#[test]
fn bytes_that_do_not_match_are_refused_with_the_field() {
    let named = record("{'name':'name','type':'string'}");
    assert_eq!(mismatch(&named, b"\x08ab"), "at /name: the record is too short: 4 more bytes expected, 2 found");
    assert_eq!(mismatch(&named, b"\x02\xff"), "at /name: the string is not UTF-8");
    assert_eq!(mismatch(&named, b"\x01"), "at /name: -1 is not a length");
    assert_eq!(mismatch(&named, b"\x00\x00"), "the record ends with 1 of its 2 bytes left over");
    assert_eq!(mismatch("['null']", b"\x02"), "there is no branch 1 in a type that has 1");
    assert_eq!(mismatch("'boolean'", b"\x02"), "2 is not a boolean");
    assert_eq!(mismatch("'int'", &long(1 << 31)), "2147483648 is not an int");
    assert_eq!(mismatch("'long'", &[0xff; 11]), "a number has more than 64 bits");
}

#[test]
fn a_few_bytes_cannot_ask_for_much_time_or_memory() {
    assert!(mismatch("{'type':'array','items':'null'}", &long(i64::MAX)).contains("has more than 264704 bytes"));
    assert!(mismatch("'string'", &long(i64::MAX)).contains("too short"));
    assert!(mismatch(&record("{'name':'f','type':'R'}"), b"").ends_with("nested more than 200 deep"));

    let huge = "{'type':'fixed','name':'F','size':2000000000,'logicalType':'decimal','precision':4}";
    assert!(encode(huge, "1").unwrap_err().starts_with("the record has more than"));
    assert!(encode(&record("{'name':'f','type':'R','default':{}}"), "{}").unwrap_err().ends_with("200 deep"));
}

#[test]
fn the_search_through_nested_unions_is_given_up() {
    let twins =
        record("{'name':'f','type':['R',{'type':'record','name':'S','fields':[{'name':'f','type':['R','S']}]}]}");
    let json = format!("{}1{}", "{'f':".repeat(60), "}".repeat(60));

    assert!(encode(&twins, &json).unwrap_err().contains("it takes more than"));
}
