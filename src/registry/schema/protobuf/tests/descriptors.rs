use prost_reflect::prost::Message;
use prost_reflect::prost_types::FileDescriptorProto;

use super::*;

fn serialized(schema: &ProtobufSchema) -> FileDescriptorProto {
    FileDescriptorProto::decode(&BASE64_STANDARD.decode(schema.formatted("serialized")).unwrap()[..]).unwrap()
}

fn parse_descriptor(descriptor: &FileDescriptorProto) -> Result<ProtobufSchema, InvalidSchema> {
    ProtobufSchema::parse(&BASE64_STANDARD.encode(descriptor.encode_to_vec()), &[])
}

/// The descriptor that a compiler makes: with full names, JSON names, and map entries where their fields are.
fn compiled(body: &str) -> ProtobufSchema {
    let mut pool = DescriptorPool::global();
    pool.add_file_descriptor_proto(protox_parse::parse("a.proto", &format!("syntax = 'proto3'; {body}")).unwrap())
        .unwrap();
    parse_descriptor(pool.get_file_by_name("a.proto").unwrap().file_descriptor_proto()).unwrap()
}

#[test]
fn a_serialized_schema_is_stored_as_the_same_text() {
    let schema = proto3(
        "package p; import 'confluent/meta.proto'; import public 'google/type/date.proto';
         option java_package = 'j'; option optimize_for = SPEED;
         message M {
           reserved 7 to 9; reserved 'old'; option deprecated = true;
           optional int32 a = 1 [json_name = 'A'];
           repeated E e = 2 [packed = false];
           bytes d = 3
             [(confluent.field_meta) = {params: [{value: '4', key: 'scale'}, {key: 'k', value: ''}], tags: ['x']}];
           oneof o { google.type.Date day = 4; }
         }
         enum E { reserved 2 to 3; Z = 0 [deprecated = true]; }
         service S { rpc Get(stream M) returns (M); }",
    );
    assert_eq!(ProtobufSchema::parse(&schema.formatted("serialized"), &[]).unwrap().canonical(), schema.canonical());
}

#[test]
fn a_serialized_schema_compiles_and_has_its_map_entries_last() {
    let descriptor =
        serialized(&proto3("message M { map<string, M> by_name = 1; message Inner {} optional int32 a = 2; }"));
    let nested: Vec<_> = descriptor.message_type[0].nested_type.iter().map(|it| it.name()).collect();
    assert_eq!((descriptor.name(), nested), ("default", vec!["Inner", "ByNameEntry"]));
    let mut pool = DescriptorPool::new();
    pool.add_file_descriptor_proto(descriptor).unwrap();
    let message = pool.get_message_by_name("M").unwrap();
    assert!(message.get_field(1).unwrap().is_map() && message.get_field(2).unwrap().supports_presence());
}

#[test]
fn a_descriptor_is_stored_with_its_full_names_and_map_entries() {
    let expected = r#"syntax = "proto3";
package p;

message M {
  repeated .p.M.TagsEntry tags = 1 [json_name = "tags"];

  message TagsEntry {
    option map_entry = true;
··
    string key = 1 [json_name = "key"];
    .p.M value = 2 [json_name = "value"];
  }
}
"#;
    assert_eq!(compiled("package p; message M { map<string, M> tags = 1; }").canonical(), expected.replace('·', " "));
}

#[test]
fn text_and_its_descriptor_find_each_other() {
    let body =
        "package p; message M { reserved 5, 6; message In {} map<string, In> by_name = 1; optional In one = 2; }";
    let (text, descriptor) = (proto3(body), compiled(body));
    let stored_descriptor = ProtobufSchema::parse(descriptor.canonical(), &[]).unwrap();
    assert!(descriptor.same_as(&text) && text.same_as(&stored_descriptor));
    assert!(parse_descriptor(&serialized(&text)).unwrap().same_as(&text));
    assert!(!compiled(&body.replace("one", "two")).same_as(&text));
}

#[test]
fn a_descriptor_that_gives_a_message_another_index_is_another_schema() {
    let body = "message M { map<string, In> by_name = 1; message In {} }";
    assert!(!compiled(body).same_as(&proto3(body)));
}

#[test]
fn texts_that_differ_in_order_are_different_schemas() {
    assert!(
        !proto3("message M { int32 a = 1; int32 b = 2; }").same_as(&proto3("message M { int32 b = 2; int32 a = 1; }"))
    );
    assert!(!proto3("import 'a'; import 'b'; message M {}").same_as(&proto3("import 'b'; import 'a'; message M {}")));
}

#[test]
fn a_malformed_descriptor_is_refused() {
    let refusal = |change: fn(&mut FileDescriptorProto)| {
        let mut descriptor = serialized(&proto3("message M { int32 a = 1; }"));
        change(&mut descriptor);
        parse_descriptor(&descriptor).err().unwrap().to_string()
    };
    assert!(refusal(|it| it.message_type[0].field[0].number = Some(0)).starts_with("at 'int32 a = 0;': "));
    assert!(refusal(|it| it.message_type[0].field[0].oneof_index = Some(-1)).contains("oneof that does not exist"));
    assert!(refusal(|it| it.message_type[0].name = Some("A {} message B".into())).contains("not an identifier"));
    assert!(refusal(|it| it.message_type[0].field[0].type_name = Some(".X".into())).contains("resolve type: .X"));
    // A repeated message, which needs a type's name.
    let without_name = refusal(|it| {
        let field = &mut it.message_type[0].field[0];
        (field.label, field.r#type) = (Some(3), Some(11));
    });
    assert!(without_name.starts_with("Could not resolve type: message"), "{without_name}");
    assert_eq!(refusal(|it| it.syntax = Some("editions".into())), "the syntax 'editions' is not supported");
}

#[test]
fn custom_options_count_between_texts_but_not_against_a_descriptor() {
    let text = proto3("message M { M next = 1 [(mine) = 1]; }");
    assert!(compiled("message M { M next = 1; }").same_as(&text));
    assert!(!proto3("message M { .M next = 1; }").same_as(&text));
}
