use super::*;

fn refusal(body: &str) -> String {
    with_imports(body, &[]).err().unwrap().to_string()
}

#[test]
fn an_error_has_its_place_and_its_cause() {
    assert_eq!(refusal("message M { int32 a 1; }"), "line 2, column 21: expected '=', but found '1'");
    assert_eq!(refusal("option a = 'x;\n"), "line 2, column 12: unterminated string");
    assert_eq!(refusal("option (a) = { b 1 };"), "line 2, column 18: expected ':'");
    assert_eq!(refusal("message M { X a = 1; }"), "line 2, column 13: Could not resolve type: X, in 'M.a'");
    assert!(ProtobufSchema::parse("invalid", &[]).err().unwrap().to_string().starts_with("line 1, column 1: "));
}

#[test]
fn names_and_numbers_must_be_unique() {
    assert_eq!(refusal("message M {} enum M { Z = 0; }"), "the type 'M' is defined twice");
    assert!(refusal("message M { int32 a = 1; int32 a = 2; }").ends_with("the field 'M.a' is defined twice"));
    assert!(refusal("message M { int32 a = 1; oneof o { int32 b = 1; } }").ends_with("both have the number 1"));
}

#[test]
fn every_use_of_a_type_is_checked() {
    for body in
        ["message M { map<string, X> a = 1; }", "extend X { int32 a = 1; }", "service S { rpc R(X) returns (X); }"]
    {
        assert!(refusal(body).contains("Could not resolve type: X"), "{body}");
    }
}

#[test]
fn an_import_is_never_read_from_a_file() {
    // Tests run in the folder that holds this file.
    let body = "import 'Cargo.toml'; message M { Part part = 1; }";
    assert!(refusal(body).ends_with("the import 'Cargo.toml' has no reference"));
    assert!(with_imports(body, &[("Cargo.toml", "message Part {}")]).is_ok());
    assert!(refusal("import '../part.proto';").ends_with("an import must be a relative path, without '.' or '..'"));
}

#[test]
fn an_invalid_reference_is_named() {
    let error = with_imports("message M {}", &[("part.proto", "message {")]).err().unwrap();
    assert!(error.to_string().starts_with("in the reference 'part.proto': line 2, column 9: "), "{error}");
}

#[test]
fn undefined_options_and_unused_imports_are_accepted() {
    let schema = proto3("import 'validate.proto'; message M { int32 a = 1 [(validate.rules).int32.gt = 0]; }");
    assert_eq!(schema.decode(&[0, 8, 1], None).unwrap(), r#"{"a":1}"#);
}

#[test]
fn nesting_is_limited() {
    let messages = |depth| "message M {".repeat(depth) + &"}".repeat(depth);
    assert_eq!(proto3(&messages(31)).decode(&[0], None).unwrap(), "{}");
    let option = |value: String| format!("option (o) = {{ a: {value} }};");
    let long_path = format!("option (o){} = 1;", ".(o)".repeat(10_000));
    for body in [messages(32), messages(10_000), long_path, option("[".repeat(10_000)), option("<a".repeat(10_000))] {
        assert!(refusal(&body).ends_with("nested more than 31 levels deep"), "{}", refusal(&body));
    }
}

#[test]
fn what_would_be_copied_many_times_is_limited() {
    assert!(refusal(&format!("package {}a;", "a . ".repeat(300))).ends_with("a name is longer than 512 bytes"));
    let long = "N".repeat(300);
    assert!(refusal(&format!("message {long} {{ message {long} {{}} }}")).ends_with("longer than 512 bytes"));
    assert!(refusal(&format!("message M {{ extensions {}1 [a = 1]; }}", "1, ".repeat(16))).ends_with("16 ranges"));
    assert!(refusal(&format!("message M {{ extensions {}1; }}", "1, ".repeat(1000))).ends_with("extension ranges"));
}

#[test]
fn long_comments_and_strings_do_not_overflow_the_stack() {
    let long = "é".repeat(100_000);
    let schema = proto3(&format!("// {long}\n /* {long} */ option java_package = '{long}';"));
    assert!(schema.canonical().contains(&long));
}
