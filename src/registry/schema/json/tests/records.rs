use super::{chain, modern, quoted, schema};

/// Why the record does not match, or nothing.
fn mismatch(schema_text: &str, json: &str) -> String {
    let decoded = schema(schema_text).decode(quoted(json).as_bytes(), None);
    decoded.err().map_or(String::new(), |mismatch| mismatch.to_string().replace('"', "'"))
}

#[track_caller]
fn assert_tells_apart(schema_text: &str, valid: &str, invalid: &str) {
    assert_eq!(mismatch(schema_text, valid), "");
    assert_ne!(mismatch(schema_text, invalid), "");
}

#[test]
fn a_record_keeps_its_order_and_its_digits() {
    let (json, compact) = (r#"{ "b": 1.10, "a": [12345678901234567890] }"#, r#"{"b":1.10,"a":[12345678901234567890]}"#);

    assert_eq!(schema("{}").decode(json.as_bytes(), None).unwrap(), compact);
    assert_eq!(schema("{}").encode(json, None).unwrap(), compact.as_bytes());
    assert!(schema("false").encode(json, None).is_err());
    assert_eq!(schema("{}").decode(b"\xff", None).unwrap_err().to_string(), "not JSON: the text is not UTF-8");
}

#[test]
fn a_mismatch_names_the_property() {
    let order = "{'required':['id'],'additionalProperties':false,'properties':{'id':{'enum':[1,2]},\
                 'lines':{'items':{'oneOf':[{'type':'null'},{'properties':{'count':{'minimum':1}}}]}}}}";
    for (json, message) in [
        ("{}", "at /id: the property is required"),
        ("{'id':3}", "at /id: expected one of [1, 2], found 3"),
        ("{'id':1,'di':1}", "at /di: the schema allows no value here"),
        ("{'id':1,'lines':[{'count':0}]}", "at /lines/0/count: 0 is not allowed by 'minimum': 1"),
        ("{'id':1,'lines':[null]}", "at /lines/0: it matches 2 schemas of 'oneOf'"),
    ] {
        assert_eq!(mismatch(order, json), message);
    }
}

#[test]
fn numbers_are_compared_exactly() {
    assert_tells_apart("{'type':'integer'}", "1.0", "1.5");
    assert_tells_apart("{'maximum':9007199254740992}", "9007199254740992", "9007199254740993");
    assert_tells_apart("{'exclusiveMinimum':-1}", "-0.99", "-1.0");
    assert_tells_apart("{'$schema':'http://json-schema.org/schema#','maximum':1,'exclusiveMaximum':true}", "0", "1");
    assert_tells_apart("{'multipleOf':0.01}", "19.99", "19.999");
    assert_tells_apart("{'multipleOf':8}", "1e2000000000", "1e2");
    assert_tells_apart("{'const':{'a':1,'b':[2]}}", "{'b':[2.0],'a':1}", "{'a':1,'b':2}");
    assert_tells_apart("{'uniqueItems':true}", "[1,'1',[1]]", "[1,1.0]");
}

#[test]
fn patterns_are_read_as_java_reads_them() {
    assert_tells_apart("{'maxLength':2}", "'日😀'", "'abc'");
    assert_tells_apart(r"{'pattern':'^\\d+$'}", "'12'", "'٣'");
    assert_tells_apart(r"{'pattern':'^[\\w-.]+\\@\\<$'}", "'a-b.c@<'", "'é@<'");
    assert_tells_apart(r"{'pattern':'^(?!\\s*$)'}", "' a'", "'  '");
    assert_tells_apart(r"{'pattern':'^\\Qa.b\\E$'}", "'a.b'", "'axb'");
    assert_eq!(mismatch(r"{'pattern':'\\p{javaLowerCase}','format':'date'}", "'not checked'"), "");
}

#[test]
fn the_keywords_for_objects_and_arrays_are_checked() {
    assert_tells_apart("{'patternProperties':{'^a':{}},'additionalProperties':false}", "{'ab':1}", "{'b':1}");
    assert_tells_apart("{'propertyNames':{'maxLength':1},'minProperties':1}", "{'a':1}", "{'ab':1}");
    assert_tells_apart("{'dependencies':{'a':['b']}}", "{'b':1}", "{'a':1}");
    assert_tells_apart("{'dependencies':{'a':{'maxProperties':1}}}", "{'a':1}", "{'a':1,'b':1}");
    assert_tells_apart("{'items':[{'type':'null'}],'additionalItems':false}", "[null]", "[null,null]");
    assert_tells_apart("{'contains':{'type':'null'}}", "[1,null]", "[1]");
    assert_tells_apart("{'if':{'type':'null'},'else':{'not':{'type':'string'}}}", "1", "'a'");
    assert_tells_apart(&modern("'contains':{'type':'null'},'maxContains':1"), "[1,null]", "[null,null]");
}

#[test]
fn only_schemas_that_match_evaluate_a_member() {
    let object = modern("'unevaluatedProperties':false,'anyOf':[{},{'properties':{'a':{'type':'null'}}}]");
    assert_tells_apart(&object, "{'a':null}", "{'a':1}");
    assert_tells_apart(
        &modern("'unevaluatedItems':false,'$ref':'#/$defs/a','$defs':{'a':{'prefixItems':[{}]}}"),
        "[1]",
        "[1,2]",
    );
}

#[test]
fn a_validation_beyond_a_limit_is_given_up() {
    let doubling = chain(60, |next| format!("{{'allOf':[{next},{next}]}}"), "{}");
    assert_eq!(mismatch(&doubling, "1"), "the validation was given up: it takes more than 500032 steps");
    assert_eq!(mismatch("{'not':{'$ref':'#'}}", "1"), "the validation was given up: it is nested more than 200 deep");

    let nested = format!("{}1{}", "{'a':".repeat(199), "}".repeat(199));
    assert!(mismatch("{'patternProperties':{'a':{'$ref':'#'}}}", &nested).ends_with("200 deep"));
    assert!(mismatch("{}", &"[".repeat(201)).ends_with("200 deep"));
    assert_eq!(mismatch(r"{'pattern':'^(a|a)*\\1b'}", &format!("'{}'", "a".repeat(60))), "");
}
