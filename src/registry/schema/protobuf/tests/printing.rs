use super::*;

/// A proto2 file with every kind of declaration.
const EVERYTHING: &str = r#"
    // A comment.
    syntax = 'proto2'; package shop;
    import public "google/type/date.proto"; import "google/protobuf/descriptor.proto"; import weak "gone.proto";
    option java_package = "com." 'shop';
    enum State { reserved 3, 5 to max; option allow_alias = true; NEW = 1; FRESH = 1 [deprecated = true]; }
    service Orders {
      rpc Get(Order) returns (stream Order); rpc Put(Order) returns (Order) { option deprecated = true; }
    }
    extend google.protobuf.FieldOptions { optional Order sample = 5000; }
    message Order {
      enum Kind { PLAIN = 0; }
      message Line { optional string sku = 1; oneof amount { int32 count = 2; } }
      extensions 100 to 199, 300;
      oneof payment { string card = 9; }
      optional group Note = 8 { optional string text = 1; }
      map<string, Line> lines = 2;
      required int32 id = 1 [json_name = "ID", default = 0x10, (sample).id = 1, (sample).(x.y) = -1.50];
      reserved "old"; reserved 4, 6 to 7;
      option (note) = { text: "it's\n" tags: [1, 2] tags: 3 inner <on: true> /* why */ };
    }"#;

#[test]
fn text_is_stored_in_the_order_and_layout_of_confluent() {
    let expected = r#"syntax = "proto2";
package shop;

import "google/protobuf/descriptor.proto";
import public "google/type/date.proto";

option java_package = "com.shop";

message Order {
  reserved "old";
  reserved 4, 6 to 7;

  option (note) = {
    text: "it\'s\n",
    tags: [
      1,
      2,
      3
    ],
    inner: {
      on: true
    }
  };

  map<string, Line> lines = 2;
  required int32 id = 1 [
    (sample).id = 1,
    (sample).(x.y) = -1.50,
    default = 0x10,
    json_name = "ID"
  ];

  oneof payment {
    string card = 9;
  }

  optional group Note = 8 {
    optional string text = 1;
  }

  extensions 100 to 199, 300;

  message Line {
    optional string sku = 1;
··
    oneof amount {
      int32 count = 2;
    }
  }
  enum Kind {
    PLAIN = 0;
  }
}
enum State {
  reserved 3, 5 to max;
  option allow_alias = true;
  NEW = 1;
  FRESH = 1 [deprecated = true];
}

extend google.protobuf.FieldOptions {
  optional Order sample = 5000;
}

service Orders {
  rpc Get (Order) returns (stream Order);
  rpc Put (Order) returns (Order) {
    option deprecated = true;
  };
}
"#;
    assert_eq!(ProtobufSchema::parse(EVERYTHING, &[]).unwrap().canonical(), expected.replace('·', " "));
}

#[test]
fn normalizing_sorts_and_gives_full_names_but_keeps_the_order_of_messages() {
    let schema = proto2(
        "package p; import 'google/type/date.proto'; import 'confluent/meta.proto';
         option java_package = 'j'; option go_package = 'g';
         message Z {
           reserved 9, 7 to 7;
           optional A b = 2 [(confluent.field_meta).tags = 'x', default = Y,
                             (confluent.field_meta) = {tags: 'y', doc: 'd'}];
           repeated MEntry m = 3;
           optional double a = 1 [default = 1.50];
           message MEntry { option map_entry = true; optional string key = 1; optional Z value = 2; }
         }
         enum A { Y = 2; X = 1; }",
    );
    let expected = r#"package p;

import "confluent/meta.proto";
import "google/type/date.proto";

option go_package = "g";
option java_package = "j";

message Z {
  reserved 7;
  reserved 9;

  optional double a = 1 [default = 1.5];
  optional .p.A b = 2 [
    (confluent.field_meta) = {
      doc: "d",
      tags: [
        "x",
        "y"
      ]
    },
    default = Y
  ];
  map<string, .p.Z> m = 3;
}
enum A {
  X = 1;
  Y = 2;
}
"#;
    assert_eq!(schema.normalized().unwrap(), expected);
    assert_eq!(ProtobufSchema::parse(expected, &[]).unwrap().normalized().unwrap(), expected);
}

#[test]
fn ignore_extensions_keeps_only_standard_options_and_those_of_confluent() {
    let schema = proto2(
        "message M { extensions 5; optional int32 a = 1 [(mine) = 1, (confluent.field_meta).doc = 'd']; }
         extend M { optional int32 b = 5; }",
    );
    let expected = proto2("message M { optional int32 a = 1 [(confluent.field_meta).doc = 'd']; }");
    assert_eq!(schema.formatted("ignore_extensions"), expected.canonical());
    assert_eq!(schema.formatted("unknown"), schema.canonical());
}

#[test]
fn bytes_and_control_characters_are_stored_so_that_they_parse_again() {
    let schema = proto2(
        r#"message M { optional bytes a = 1 [default = "\0\xff'"]; optional string b = 2 [default = "\0\t"]; }"#,
    );
    assert!(schema.canonical().contains(r#"[default = "\000\377\'"]"#), "{}", schema.canonical());
    assert!(schema.canonical().contains(r#"[default = "\000\t"]"#), "{}", schema.canonical());
}

#[test]
fn an_option_may_be_a_list_and_a_single_extension_number_may_have_options() {
    let schema = proto2(
        "message M { extensions 5 [a = ['é'], b = 1];
         optional int32 a = 1 [(confluent.field_meta).tags = ['x', 'y']]; }",
    );
    let expected = r#"  optional int32 a = 1 [(confluent.field_meta).tags = [
    "x",
    "y"
  ]];

  extensions 5 [
    a = ["é"],
    b = 1
  ];
"#;
    assert_eq!(schema.canonical(), format!("syntax = \"proto2\";\n\nmessage M {{\n{expected}}}\n"));
}

#[test]
fn normalizing_sorts_the_default_and_the_json_name_among_the_options() {
    let schema = proto2("message M { optional int32 a = 1 [json_name = 'b', lazy = true, default = 0x10]; }");
    assert!(schema.normalized().unwrap().contains("default = 16,\n    json_name = \"b\",\n    lazy = true\n"));
}
