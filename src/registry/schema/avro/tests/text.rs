use super::{parse, quoted, record, schema};

const MONEY: &str = "{'type':'record','name':'a.Money','fields':[{'name':'unit','type':\
                     {'type':'enum','name':'Unit','symbols':['EUR']}}]}";

#[track_caller]
fn assert_stored(text: &str, stored: &str) {
    assert_eq!(schema(text).canonical(), quoted(stored));
}

#[track_caller]
fn assert_invalid(text: &str, message: &str) {
    assert_eq!(parse(text, &[]).err().expect(text).to_string().replace('"', "'"), message);
}

#[test]
fn a_primitive_is_stored_as_its_name_unless_it_has_properties() {
    assert_stored("/* a */ { 'type': 'string', 'doc': 'dropped' // b\n}", "'string'");
    assert_stored("{'avro.java.string':'String','type':'string'}", "{'type':'string','avro.java.string':'String'}");
}

#[test]
fn keys_are_stored_in_the_order_of_java() {
    assert_stored(
        "{'z':1,'aliases':['Old','b.Older'],'fields':[{'y':2,'aliases':['g'],'order':'IGNORE','default':3,'doc':'F',\
         'type':'int','name':'f'}],'a':2,'doc':'D','name':'a.R','type':'error'}",
        "{'type':'error','name':'R','namespace':'a','doc':'D','fields':[{'name':'f','type':'int','doc':'F','default':3,\
         'order':'ignore','aliases':['g'],'y':2}],'z':1,'a':2,'aliases':['Old','b.Older']}",
    );
}

#[test]
fn a_namespace_is_stored_only_where_it_changes() {
    assert_stored(
        "{'type':'record','name':'R','namespace':'my-db','fields':[{'name':'f','type':['my-db.R',\
         {'type':'fixed','name':'my-db.map','size':1},{'type':'fixed','name':'.F','size':1}]},{'name':'g','type':'map'}]}",
        "{'type':'record','name':'R','namespace':'my-db','fields':[{'name':'f','type':['R',\
         {'type':'fixed','name':'map','size':1},{'type':'fixed','name':'F','namespace':'','size':1}]},\
         {'name':'g','type':'my-db.map'}]}",
    );
}

#[test]
fn numbers_and_strings_are_stored_as_jackson_prints_them() {
    assert_stored(
        r"{'type':'int','x':[1.50,1e3,1e7,0.0001,-0,5e-324,1e999,123456789012345678901234567890,'\u001f\/\u00e9\ud83d\ude00']}",
        r"{'type':'int','x':[1.5,1000.0,1.0E7,1.0E-4,0,4.9E-324,'Infinity',123456789012345678901234567890,'\u001F/é😀']}",
    );
    let field = |default| record(&format!("{{'name':'f','type':'float','default':{default}}}"));
    assert_stored(&field("'2'"), &field("2.0"));
    assert_stored(&field("'NaN'"), &field("'NaN'"));
}

#[test]
fn an_invalid_schema_is_refused_with_the_place_and_the_cause() {
    assert_invalid("{'type':\n 'int',}", "line 2, column 8: expected a key in double quotes, found '}'");
    assert_invalid("'int' x", "line 1, column 7: expected the end of the text, found 'x'");
    assert_invalid(r"'\ud800'", "line 1, column 8: half of a surrogate pair is not a character");
    assert_invalid("7", "expected a type's name, an object or a union, found 7");
    assert_invalid("{'type':'array'}", "the key 'items' is missing");
    assert_invalid("{'type':'integer'}", "at /type: Type not supported: integer");
    assert_invalid("['int',{'type':'int'}]", "at /1: Duplicate in union: int");
    assert_invalid("[['int']]", "at /0: Nested union: a union cannot be a branch of a union");
    assert_invalid("{'type':'fixed','name':'F','size':-1}", "at /size: expected a count of bytes, found -1");
    assert_invalid(
        "{'type':'fixed','name':'int','size':1}",
        "at /name: Schemas may not be named after primitives: int",
    );
    assert_invalid("{'type':'enum','name':'E','symbols':['A','A']}", "at /symbols/1: Duplicate enum symbol: A");
    assert_invalid(
        "{'type':'enum','name':'E','symbols':[],'default':'A'}",
        "at /default: The Enum Default: A is not in the enum symbol set",
    );
}

#[test]
fn an_invalid_field_is_refused_with_its_position() {
    for (fields, message) in [
        ("{'name':'f','type':'Later'}", "0/type: Undefined name: 'Later'"),
        ("{'name':'a-b','type':'int'}", "0/name: Illegal character in: a-b"),
        ("{'name':'1st','type':'int'}", "0/name: Illegal initial character: 1st"),
        ("{'name':'é','type':'int'},{'name':'é','type':'int'}", "1: Duplicate field é in record R"),
        ("{'name':'f','type':{'type':'fixed','name':'R','size':1}}", "0/type/name: Can't redefine: R"),
        ("{'name':'f','type':'int','order':'up'}", "0/order: expected ascending, descending or ignore, found 'up'"),
        ("{'name':'f','type':'int','aliases':'g'}", "0/aliases: expected an array, found 'g'"),
        ("{'name':'f','type':'double','default':'inf'}", "0/default: expected a number, found 'inf'"),
    ] {
        assert_invalid(&record(fields), &format!("at /fields/{message}"));
    }
}

#[test]
fn a_schema_beyond_a_limit_is_refused() {
    let nested = |depth| format!("{}'int'{}", "{'type':'array','items':".repeat(depth), "}".repeat(depth));
    assert!(schema(&nested(200)).normalized().is_ok());
    assert_invalid(&nested(201), "line 1, column 4801: nested more than 200 deep");
    assert_invalid(&" ".repeat(2 << 20), "the schema has 2097152 bytes, and the limit is 1048576");
    let long_name = format!("{{'type':'fixed','name':'{}.F','size':1}}", "a".repeat(1000));
    assert!(parse(&long_name, &[]).err().unwrap().to_string().ends_with("has more than 1000 bytes"));
    let many_aliases = long_name
        .replacen("aaaa", "", 1)
        .replace("'size'", &format!("'aliases':[{}'B'],'size'", "'A',".repeat(17_000)));
    assert!(parse(&many_aliases, &[]).err().unwrap().to_string().ends_with("the names have over 16777216 bytes"));
}

#[test]
fn references_that_nest_too_deep_are_refused() {
    let link = |n: usize| format!("{{'type':'record','name':'T{n}','fields':[{{'name':'f','type':'T{}'}}]}}", n - 1);
    let mut imports = vec!["{'type':'fixed','name':'T0','size':1}".to_owned()];
    imports.extend((1..=200).map(link));

    let refusal = parse("'T200'", &imports.iter().map(String::as_str).collect::<Vec<_>>()).err().unwrap();

    assert_eq!(refusal.to_string(), "with its references written out, it is nested more than 200 deep");
}

#[test]
fn a_referenced_type_is_stored_as_its_name_and_resolved_on_request() {
    let text = record("{'name':'price','type':'a.Money'}");
    let referring = parse(&text, &[MONEY]).unwrap();
    let inlined = schema(&record(&format!("{{'name':'price','type':{MONEY}}}")));

    assert_eq!(referring.canonical(), quoted(&text));
    assert_eq!(referring.formatted("resolved"), inlined.canonical());
    assert!(inlined.same_as(&referring));
    assert!(parse(inlined.canonical(), &[MONEY]).is_err());
    assert_eq!(
        parse(&text, &["'a.Money'"]).err().unwrap().to_string(),
        quoted("in the reference 'import0': Undefined name: 'a.Money'")
    );
}

#[test]
fn a_type_from_inside_a_reference_is_written_out_and_may_not_change() {
    let stored = parse("['a.Unit']", &[MONEY]).unwrap().canonical().to_owned();

    assert_eq!(stored, quoted("[{'type':'enum','name':'Unit','namespace':'a','symbols':['EUR']}]"));
    assert!(parse(&stored, &[MONEY]).is_ok());
    assert!(parse(&stored.replace("EUR", "USD"), &[MONEY]).is_err());
}

#[test]
fn a_look_up_ignores_the_order_of_properties_and_aliases_but_not_a_doc() {
    let fixed = |keys| schema(&format!("{{'type':'fixed','name':'F','size':1,{keys}}}"));
    let first = fixed("'a':1,'b':2,'aliases':['X','Y']");

    assert!(first.same_as(&fixed("'b':2,'a':1,'aliases':['Y','X']")));
    assert!(!first.same_as(&fixed("'a':1,'b':2,'aliases':['X','Y'],'doc':'D'")));
}

#[test]
fn normalizing_sorts_properties_and_aliases_and_converts_defaults() {
    let text = record(
        "{'name':'f','type':'double','default':1,'z':{'b':1,'a':2},'y':0,'aliases':['h','g']},\
         {'name':'d','type':{'type':'bytes','scale':2,'a':0,'precision':4,'logicalType':'decimal'}}",
    );
    let normal = record(
        "{'name':'f','type':'double','default':1.0,'aliases':['g','h'],'y':0,'z':{'a':2,'b':1}},\
         {'name':'d','type':{'type':'bytes','logicalType':'decimal','precision':4,'scale':2,'a':0}}",
    );

    assert_eq!(schema(&text).normalized().unwrap(), quoted(&normal));
}

#[test]
fn only_normalizing_checks_defaults() {
    let normalize = |field| schema(&record(field)).normalized().map_err(|invalid| invalid.to_string());

    assert_eq!(
        normalize("{'name':'f','type':'int','default':null}").unwrap_err(),
        "at /fields/0/default: Invalid default for field f: expected int, found null"
    );
    assert!(normalize("{'name':'f','type':['null','int'],'default':1}").is_ok());
    assert!(normalize("{'name':'f','type':'R','default':{}}").unwrap_err().ends_with("nested more than 200 deep"));
}
