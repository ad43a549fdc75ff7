use super::{chain, modern, parse, quoted, schema};

#[track_caller]
fn refusal(text: &str) -> String {
    parse(text, &[]).err().expect(text).to_string().replace('"', "'")
}

#[test]
fn a_schema_is_stored_without_spaces_and_normalized_by_sorting() {
    let schema = schema("{ 'type': 'object', 'properties': { 'b': true, 'a': { 'enum': [2, 1] } } }");

    assert_eq!(schema.canonical(), quoted("{'type':'object','properties':{'b':true,'a':{'enum':[2,1]}}}"));
    assert_eq!(schema.normalized().unwrap(), quoted("{'properties':{'a':{'enum':[2,1]},'b':true},'type':'object'}"));
}

#[test]
fn numbers_are_stored_as_big_decimals() {
    assert_eq!(
        schema("{'enum':[1.50,1e3,12.5e1,0.000001,0.0000001,-0.0,-0,0e2,-25e-1]}").canonical(),
        quoted("{'enum':[1.50,1E+3,125,0.000001,1E-7,0.0,0,0E+2,-2.5]}")
    );
}

#[test]
fn an_invalid_schema_is_refused_with_the_place_and_the_cause() {
    for (text, message) in [
        ("{/* no */}", "line 1, column 2: expected a key in double quotes, found '/'"),
        ("'string'", "expected a schema, which is an object or a boolean, found 'string'"),
        ("{'properties':{'a':{'required':true}}}", "at /properties/a/required: expected an array, found true"),
        ("{'anyOf':[{'maxLength':1.5}]}", "at /anyOf/0/maxLength: expected an integer of 32 bits, found 1.5"),
        (
            "{'type':['int']}",
            "at /type/0: expected null, boolean, integer, number, string, array or object, found 'int'",
        ),
        ("{'multipleOf':0.0}", "at /multipleOf: expected a number other than 0, found 0.0"),
        ("{'exclusiveMinimum':true}", "at /exclusiveMinimum: expected a number, found true"),
        ("{'title':1}", "at /title: expected a string, found 1"),
        ("{'$ref':'#/definitions/a'}", "at /$ref: there is nothing at '#/definitions/a'"),
        ("{'$ref':'#/a','a':{'enum':1}}", "in the target of '#/a': at /enum: expected an array, found 1"),
    ] {
        assert_eq!(refusal(text), message);
    }
    assert!(refusal("{'pattern':'(a'}").starts_with("at /pattern: '(a' is not a regular expression"));
}

#[test]
fn the_draft_decides_what_is_a_keyword() {
    schema("{'$schema':'http://json-schema.org/draft-04/schema#','exclusiveMinimum':true,'contains':1}");
    schema("{'$defs':{'unused':1},'prefixItems':1,'items':[{}]}");
    schema("{'$ref':'#/a','a':{},'type':'ignored'}");
    assert!(refusal(&modern("'$defs':{'unused':1}")).starts_with("at /$defs/unused: "));
    assert!(refusal(&modern("'items':[{}]")).starts_with("at /items: "));
}

#[test]
fn a_reference_is_never_fetched() {
    for uri in ["http://127.0.0.1:1/a.json", "file:///a.json", "Cargo.toml"] {
        assert_eq!(
            refusal(&format!("{{'$ref':'{uri}#/a'}}")),
            format!("at /$ref: '{uri}' is not among the schema's references, and nothing is fetched")
        );
    }
    schema("{'$ref':'http://json-schema.org/draft-07/schema#'}");
}

#[test]
fn a_reference_is_found_by_name_id_anchor_or_pointer() {
    let common = "{'$id':'urn:common','definitions':{'a/b c':{'type':'null'},'x':{'$id':'#x','type':'null'}}}";
    let imports = [("types/common.json", common), ("types/null.json", "{'$ref':'common.json#x'}")];
    for reference in [
        "types/null.json",
        "./other/../types/null.json",
        "https://example.com/v1/types/null.json",
        "urn:common#/definitions/a~1b%20c",
        "/v1/types/common.json#/$defs/x",
    ] {
        let text = format!("{{'$id':'https://example.com/v1/order.json','items':{{'$ref':'{reference}'}}}}");
        let schema = parse(&text, &imports).unwrap();
        assert!(schema.decode(b"[null]", None).is_ok() && schema.decode(b"[1]", None).is_err(), "{reference}");
    }
}

#[test]
fn a_schema_beyond_a_limit_is_refused() {
    let patterns: Vec<_> = (0..=2000).map(|n| format!("{{'pattern':'{n}'}}")).collect();
    assert!(refusal(&format!("{{'anyOf':[{}]}}", patterns.join(","))).ends_with("more than 2000 different patterns"));
    assert!(refusal(&format!("{{'$id':'{}'}}", "a".repeat(2000))).ends_with("has more than 2000 bytes"));
    let many_ids = format!("{{'$id':'{}','x':[{}0]}}", "a".repeat(1980), "{'$id':'#a'},".repeat(9000));
    assert!(refusal(&many_ids).ends_with("the ids have over 16777216 bytes"));
    assert!(refusal(&format!("{{'maximum':{}}}", "1".repeat(1001))).ends_with("more than 1000 characters"));
    assert!(refusal(&"{'not':".repeat(201)).ends_with("nested more than 200 deep"));
}

#[test]
fn a_long_chain_of_references_takes_no_stack() {
    schema(&chain(5000, str::to_owned, "{}"));
}
