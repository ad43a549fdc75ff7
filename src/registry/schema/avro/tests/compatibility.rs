use super::super::super::Comparison;
use super::{record, schema};

fn messages(reader: &str, writer: &str) -> Vec<String> {
    schema(reader).incompatibilities(&schema(writer), Comparison { reader_is_new: true, lenient: false })
}

/// The `errorType` of each message.
fn errors(reader: &str, writer: &str) -> String {
    let types: Vec<_> = messages(reader, writer).iter().map(|it| it.split('\'').nth(1).unwrap().to_owned()).collect();
    types.join(" ")
}

#[test]
fn numbers_widen_and_strings_are_bytes() {
    let numbers = ["'int'", "'long'", "'float'", "'double'"];
    for (narrow, writer) in numbers.iter().enumerate() {
        for (wide, reader) in numbers.iter().enumerate() {
            assert_eq!(errors(reader, writer), if wide >= narrow { "" } else { "TYPE_MISMATCH" });
        }
    }
    assert_eq!(errors("'string'", "'bytes'"), "");
    assert_eq!(errors("'bytes'", "'string'"), "");
    assert_eq!(errors("'string'", "'int'"), "TYPE_MISMATCH");
    assert_eq!(errors("{'type':'map','values':'long'}", "{'type':'map','values':'int'}"), "");
    assert_eq!(errors("{'type':'array','items':'int'}", "{'type':'array','items':'long'}"), "TYPE_MISMATCH");
    assert_eq!(errors("{'type':'array','items':'int'}", "{'type':'map','values':'int'}"), "TYPE_MISMATCH");
}

#[test]
fn logical_types_are_ignored() {
    let decimal = |scale| format!("{{'type':'bytes','logicalType':'decimal','precision':9,'scale':{scale}}}");
    assert_eq!(errors(&decimal(2), &decimal(4)), "");
}

#[test]
fn a_new_field_needs_a_default_of_its_own() {
    let old = record("{'name':'gone','type':'int'}");
    let with_enum = record("{'name':'f','type':{'type':'enum','name':'E','symbols':['A'],'default':'A'}}");

    assert_eq!(errors(&record("{'name':'f','type':'int','default':0}"), &old), "");
    assert_eq!(errors(&record("{'name':'f','type':['null','int']}"), &old), "READER_FIELD_MISSING_DEFAULT_VALUE");
    assert_eq!(errors(&with_enum, &old), "TYPE_MISMATCH");
}

#[test]
fn a_field_is_found_by_one_alias_of_the_reader() {
    let (old, new) = (record("{'name':'a','type':'int'}"), record("{'name':'b','type':'int','aliases':['a']}"));
    let both = record("{'name':'a','type':'int'},{'name':'b','type':'int'}");

    assert_eq!(errors(&new, &old), "");
    assert_eq!(errors(&old, &new), "READER_FIELD_MISSING_DEFAULT_VALUE");
    assert!(messages(&new, &both)[0].contains("Reader record field b matches multiple fields"));
}

#[test]
fn named_types_match_by_simple_name_or_by_a_full_alias() {
    let fixed = |name, alias| format!("{{'type':'fixed','name':'{name}','aliases':['{alias}'],'size':1}}");
    let old = fixed("a.Old", "b.New");

    assert_eq!(errors(&fixed("b.Old", "X"), &old), "");
    assert_eq!(errors(&fixed("b.New", "a.Old"), &old), "");
    assert_eq!(errors(&fixed("b.New", "Old"), &old), "NAME_MISMATCH");
    assert_eq!(errors(&old.replace('1', "2"), &old), "FIXED_SIZE_MISMATCH");
}

#[test]
fn an_enum_needs_all_the_symbols_or_a_default() {
    let with = |keys| format!("{{'type':'enum','name':'E',{keys}}}");
    let old = with("'symbols':['C','A','B']");

    assert_eq!(errors(&with("'symbols':['A','B','C','D']"), &old), "");
    assert_eq!(errors(&with("'symbols':['A'],'default':'A'"), &old), "");
    assert!(messages(&with("'symbols':['A']"), &old)[0].contains("missing enum symbols '[B, C]' at path '/symbols'"));
}

#[test]
fn every_branch_of_the_writer_must_be_readable() {
    assert_eq!(errors("['null','long']", "'int'"), "");
    assert_eq!(errors("'double'", "['int','float']"), "");
    assert_eq!(errors("'int'", "[]"), "");
    assert_eq!(errors("'int'", "['null','int']"), "TYPE_MISMATCH");
    assert_eq!(errors("['null','int']", "'string'"), "MISSING_UNION_BRANCH");
    assert_eq!(errors("['null','int']", "['string','int','long']"), "MISSING_UNION_BRANCH MISSING_UNION_BRANCH");
}

#[test]
fn a_recursive_record_is_compared_once() {
    let list = |item| record(&format!("{{'name':'next','type':['null','R']}},{{'name':'item','type':'{item}'}}"));

    assert_eq!(errors(&list("long"), &list("int")), "");
    assert_eq!(errors(&list("int"), &list("long")), "TYPE_MISMATCH");
}

#[test]
fn a_message_names_the_field_and_says_which_schema_is_new() {
    let order = |age| {
        let fields = format!("[{{'name':'id','type':'int'}},{{'name':'age','type':'{age}'}}]");
        schema(&record(&format!("{{'name':'customer','type':{{'type':'record','name':'C','fields':{fields}}}}}")))
    };

    let forward = order("int").incompatibilities(&order("long"), Comparison { reader_is_new: false, lenient: false });

    assert_eq!(
        forward,
        [
            "{errorType:'TYPE_MISMATCH', description:'The type (path '/fields/0/type/fields/1/type') of a field in the old \
          schema does not match with the new schema', additionalInfo:'reader type: INT not compatible with writer \
          type: LONG', field:'customer.age'}"
        ]
    );
}

#[test]
fn there_are_at_most_a_hundred_messages() {
    let fields: Vec<_> = (0..150).map(|n| format!("{{'name':'f{n}','type':'int'}}")).collect();
    assert_eq!(messages(&record(&fields.join(",")), &record("")).len(), 100);
}

#[test]
fn a_comparison_that_is_too_long_is_refused() {
    let symbols: Vec<_> = (0..300).map(|n| format!("'S{n}'")).collect();
    let branch = |n| format!("{{'type':'enum','name':'E{n}','default':'S0','symbols':[{}]}}", symbols.join(","));
    let union = format!("[{}]", (0..130).map(branch).collect::<Vec<_>>().join(","));

    assert!(messages(&union, &union)[0].contains("it takes more than 2000000 steps"));
}
