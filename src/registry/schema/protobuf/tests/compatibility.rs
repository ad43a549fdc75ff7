use super::*;

const BACKWARD: Comparison = Comparison { reader_is_new: true, lenient: false };

/// The kinds of refusal when `new` reads the data of `old`.
fn refusals(old: &ProtobufSchema, new: &ProtobufSchema) -> Vec<String> {
    new.incompatibilities(old, BACKWARD).iter().map(|message| message.split('"').nth(1).unwrap().to_owned()).collect()
}

/// Compares two bodies of one message.
#[track_caller]
fn check(parse: fn(&str) -> ProtobufSchema, old: &str, new: &str, expected: &[&str]) {
    let schema = |body| parse(&format!("message M {{ {body} }} message A {{}} message B {{}} enum E {{ Z = 0; }}"));
    assert_eq!(refusals(&schema(old), &schema(new)), expected, "from {old} to {new}");
}

#[test]
fn a_field_may_be_added_removed_or_renamed() {
    check(proto3, "int32 a = 1; int32 b = 2;", "int32 renamed = 1; string b = 3;", &[]);
}

#[test]
fn a_scalar_may_change_only_within_its_encoding() {
    let groups: [&[&str]; 7] = [
        &["int32", "int64", "uint32", "uint64", "bool", "E"],
        &["sint32", "sint64"],
        &["string", "bytes"],
        &["fixed32", "sfixed32"],
        &["fixed64", "sfixed64"],
        &["float"],
        &["double"],
    ];
    let types = || groups.iter().flat_map(|group| group.iter().map(move |ty| (group, format!("{ty} a = 1;"))));
    for (old_group, old) in types() {
        for (new_group, new) in types() {
            check(proto3, &old, &new, if old_group == new_group { &[] } else { &["FIELD_SCALAR_KIND_CHANGED"] });
        }
    }
}

#[test]
fn a_field_keeps_its_kind_and_its_message() {
    check(proto3, "bytes a = 1;", "A a = 1;", &["FIELD_KIND_CHANGED"]);
    check(proto3, "repeated A a = 1;", "map<string, A> a = 1;", &["FIELD_KIND_CHANGED"]);
    check(proto3, "A a = 1;", "B a = 1;", &["FIELD_NAMED_TYPE_CHANGED"]);
    check(proto3, "A a = 1;", "A a = 1; message A {}", &["FIELD_NAMED_TYPE_CHANGED"]);
    check(proto3, "A a = 1;", "repeated .A a = 1;", &[]);
}

#[test]
fn a_map_is_compared_by_its_key_and_value_in_either_form() {
    let entry = "repeated AEntry a = 1; message AEntry { option map_entry = true; string key = 1; int32 value = 2; }";
    check(proto3, entry, "map<string, int64> a = 1;", &[]);
    check(proto3, "map<string, int64> a = 1;", entry, &[]);
    check(proto3, entry, "map<int32, int32> a = 1;", &["FIELD_SCALAR_KIND_CHANGED"]);
    check(proto3, "map<string, A> a = 1;", "map<string, B> a = 1;", &["FIELD_NAMED_TYPE_CHANGED"]);
}

#[test]
fn a_number_may_not_change_from_one_written_label_to_another() {
    check(proto3, "optional int32 a = 1;", "repeated int32 a = 1;", &["FIELD_NUMERIC_LABEL_CHANGED"]);
    check(proto2, "optional E a = 1;", "required E a = 1;", &["FIELD_NUMERIC_LABEL_CHANGED"]);
    check(proto3, "int32 a = 1;", "repeated int32 a = 1;", &[]);
    check(proto2, "optional string a = 1;", "repeated string a = 1;", &[]);
}

#[test]
fn a_required_field_may_not_be_added_or_removed() {
    check(proto2, "", "required int32 a = 1;", &["REQUIRED_FIELD_ADDED"]);
    check(proto2, "required int32 a = 1;", "", &["REQUIRED_FIELD_REMOVED"]);
}

#[test]
fn only_one_field_may_move_and_only_into_a_new_oneof() {
    let (plain, both) = ("int32 a = 1; int32 b = 2;", "oneof o { int32 a = 1; int32 b = 2; }");
    check(proto3, plain, "oneof o { int32 a = 1; int32 c = 3; } int32 b = 2;", &[]);
    check(proto3, plain, both, &["MULTIPLE_FIELDS_MOVED_TO_ONEOF"]);
    check(proto3, "oneof o { int32 a = 1; } int32 b = 2;", both, &["FIELD_MOVED_TO_EXISTING_ONEOF"]);
    check(proto3, both, plain, &[]);
}

#[test]
fn a_oneof_may_gain_a_field_but_not_lose_or_change_one() {
    let (one, two) = ("oneof o { int32 a = 1; }", "oneof o { int32 a = 1; int32 b = 2; }");
    check(proto3, one, two, &[]);
    check(proto3, two, one, &["ONEOF_FIELD_REMOVED"]);
    check(proto3, one, "oneof o { string a = 1; }", &["FIELD_SCALAR_KIND_CHANGED"]);
}

#[test]
fn as_in_confluent_a_type_is_not_compared_if_the_field_changes_its_oneof() {
    check(proto3, "int32 a = 1;", "oneof o { string a = 1; }", &[]);
    check(proto3, "oneof o { int32 a = 1; }", "string a = 1;", &[]);
    check(proto3, "oneof o { int32 a = 1; }", "oneof renamed { string a = 1; }", &[]);
}

#[test]
fn a_message_may_be_added_or_moved_but_not_removed() {
    assert!(refusals(&proto3("message A {}"), &proto3("message B {} message A {}")).is_empty());
    assert_eq!(refusals(&proto3("message A {} message B {}"), &proto3("message A {}")), ["MESSAGE_REMOVED"]);
    check(proto3, "message Inner {}", "", &["MESSAGE_REMOVED"]);
}

#[test]
fn enums_may_change_freely() {
    check(proto3, "enum F { X = 0; Y = 1; } enum G { W = 0; }", "enum F { V = 0; }", &[]);
}

#[test]
fn the_package_may_not_change() {
    assert_eq!(refusals(&proto3("package a; message M {}"), &proto3("package b; message M {}")), ["PACKAGE_CHANGED"]);
}

#[test]
fn an_imported_message_is_compared_if_a_field_uses_it() {
    let schema = |used: &str, unused: &str| {
        let parts = format!("package parts; message Used {{ Used next = 2; {used} }} message Unused {{ {unused} }}");
        with_imports("import 'p'; message M { parts.Used used = 1; }", &[("p", &parts)]).unwrap()
    };
    let old = schema("int32 a = 1;", "int32 a = 1;");
    assert!(refusals(&old, &schema("int64 a = 1;", "string a = 1;")).is_empty());
    let messages = schema("string a = 1;", "").incompatibilities(&old, BACKWARD);
    assert!(messages[0].contains("FIELD_SCALAR_KIND_CHANGED") && messages[0].contains("'#/Used/1'"), "{messages:?}");
    assert!(messages.iter().any(|it| it.contains("FIELD_NAMED_TYPE_CHANGED") && it.contains("'#/M/1'")));
}

#[test]
fn a_long_chain_of_imported_messages_is_compared_to_its_end() {
    let schema = |last: &str| {
        let links: String = (0..2000).map(|n| format!("message T{n} {{ T{0} a = 1; T{0} b = 2; }}", n + 1)).collect();
        with_imports("message M { T0 t = 1; }", &[("p", &format!("{links} message T2000 {{ {last} a = 1; }}"))])
            .unwrap()
    };
    let found = refusals(&schema("int32"), &schema("string"));
    assert_eq!((found[0].as_str(), found.len()), ("FIELD_SCALAR_KIND_CHANGED", 100));
}

#[test]
fn a_message_has_the_path_and_the_name_of_the_field() {
    let (old, new) = (proto3("message M { int32 total = 4; }"), proto3("message M { string total = 4; }"));
    let expected = "{errorType:\"FIELD_SCALAR_KIND_CHANGED\", description:\"The kind of a SCALAR field at path '#/M/4' \
        in the old schema does not match its kind in the new schema\", \
        additionalInfo:\"field 'total': int32 against string\"}";
    assert_eq!(old.incompatibilities(&new, Comparison { reader_is_new: false, lenient: false }), [expected]);
}
