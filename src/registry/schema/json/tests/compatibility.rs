use std::convert::Infallible;

use super::super::super::Comparison;
use super::super::matching;
use super::{chain, modern, parse, schema};

const STRICT: Comparison = Comparison { reader_is_new: true, lenient: false };
const LENIENT: Comparison = Comparison { reader_is_new: true, lenient: true };
const STRING: &str = "{'type':'string'}";

/// The `errorType` of each message.
fn errors_under(comparison: Comparison, old: &str, new: &str) -> String {
    let messages = schema(new).incompatibilities(&schema(old), comparison);
    messages.iter().map(|message| message.split(['"', '\'']).nth(1).unwrap()).collect::<Vec<_>>().join(" ")
}

fn errors(old: &str, new: &str) -> String {
    errors_under(STRICT, old, new)
}

/// Checks that `tight` may become `loose`, and that the way back has these errors.
#[track_caller]
fn assert_looser(tight: &str, loose: &str, back: &str) {
    assert_eq!(errors(tight, loose), "");
    assert_eq!(errors(loose, tight), back);
}

#[track_caller]
fn assert_alike(one: &str, other: &str) {
    assert_looser(one, other, "");
}

fn object(keys: &str) -> String {
    format!("{{'type':'object',{keys}}}")
}

#[test]
fn a_bound_may_be_loosened_or_dropped() {
    for (json_type, upper, name) in [
        ("number", "maximum", "MAXIMUM"),
        ("number", "exclusiveMaximum", "EXCLUSIVE_MAXIMUM"),
        ("string", "maxLength", "MAX_LENGTH"),
        ("array", "maxItems", "MAX_ITEMS"),
        ("object", "maxProperties", "MAX_PROPERTIES"),
    ] {
        let with = |keyword: &str, bound| format!("{{'type':'{json_type}','{keyword}':{bound}}}");
        let (lower, lower_name) = (upper.replace("max", "min").replace("Max", "Min"), name.replace("MAX", "MIN"));
        assert_looser(&with(upper, 9), &with(upper, 10), &format!("{name}_DECREASED"));
        assert_looser(&with(upper, 9), &with("x", 0), &format!("{name}_ADDED"));
        assert_looser(&with(&lower, 10), &with(&lower, 9), &format!("{lower_name}_INCREASED"));
        assert_looser(&with(&lower, 9), &with("x", 0), &format!("{lower_name}_ADDED"));
    }
    assert_alike("{'maximum':10}", "{'maximum':1e1}");
    assert_looser("{'minimum':-1.5}", "{'minimum':-1.51}", "MINIMUM_INCREASED");
}

#[test]
fn a_type_may_only_widen() {
    assert_looser("{'type':'integer'}", "{'type':'number'}", "TYPE_NARROWED");
    assert_looser(STRING, "{'type':['null','string']}", "TYPE_CHANGED");
    assert_looser(STRING, "{}", "TYPE_CHANGED");
    assert_looser("false", STRING, "TYPE_CHANGED");
    assert_eq!(errors("{'type':'boolean'}", "{'type':'null'}"), "TYPE_CHANGED");
    assert_alike("{'type':'string','connect.type':'bytes'}", "{'type':'number','connect.type':'bytes'}");
}

#[test]
fn annotations_and_formats_may_change() {
    assert_alike(STRING, "{'type':'string','title':'T','description':'D','default':'','format':'date','x':1}");
}

#[test]
fn a_pattern_may_only_be_dropped_and_a_divisor_only_divided() {
    assert_looser("{'pattern':'a'}", STRING, "PATTERN_ADDED");
    assert_eq!(errors("{'pattern':'a'}", "{'pattern':'a|b'}"), "PATTERN_CHANGED");
    assert_looser("{'multipleOf':6}", "{'type':'number'}", "MULTIPLE_OF_ADDED");
    assert_looser("{'multipleOf':6}", "{'multipleOf':3}", "MULTIPLE_OF_EXPANDED");
    assert_eq!(errors("{'multipleOf':6}", "{'multipleOf':4}"), "MULTIPLE_OF_CHANGED");
    assert_eq!(errors("{'multipleOf':0.1}", "{'multipleOf':0.01}"), "MULTIPLE_OF_CHANGED");
}

#[test]
fn an_enum_may_only_grow() {
    assert_looser("{'enum':['a',{'x':1,'y':2}]}", "{'enum':[null,{'y':2,'x':1},'a']}", "ENUM_ARRAY_NARROWED");
    assert_eq!(errors("{'enum':[1]}", "{'enum':[1.0]}"), "ENUM_ARRAY_CHANGED");
    assert_eq!(errors("{'const':1}", "{'const':2}"), "ENUM_ARRAY_CHANGED");
    assert_eq!(errors("{'const':1}", "{'enum':[1,2]}"), "TYPE_CHANGED");
    assert_looser("{'type':'string','enum':['a']}", STRING, "TYPE_CHANGED");
    assert_looser(
        "{'type':'string','enum':['a']}",
        "{'type':'string','enum':['a','b']}",
        "COMBINED_TYPE_SUBSCHEMAS_CHANGED",
    );
}

#[test]
fn an_open_object_may_lose_a_property_and_gain_only_an_empty_one() {
    let (none, with) = (object("'x':0"), |keys| object(&format!("'properties':{{'a':{keys}")));
    assert_alike(&with("{}}"), &none);
    assert_looser(&with("{'type':'null'}}"), &none, "OPTIONAL_PROPERTY_ADDED_TO_OPEN_CONTENT_MODEL");
    assert_looser(&with("{'type':'null'}},'required':['a']"), &none, "REQUIRED_PROPERTY_ADDED_TO_OPEN_CONTENT_MODEL");
}

#[test]
fn a_closed_object_may_gain_a_property_that_can_be_absent_and_lose_none() {
    let closed = |keys: &str| object(&format!("'additionalProperties':false,{keys}"));
    let none = closed("'x':0");
    assert_looser(&none, &closed("'properties':{'a':{}}"), "PROPERTY_REMOVED_FROM_CLOSED_CONTENT_MODEL");
    assert_alike(&none, &closed("'properties':{'a':false}"));
    assert_eq!(errors(&none, &closed("'properties':{'a':{'default':1}},'required':['a']")), "");
    assert_eq!(
        errors(&none, &closed("'properties':{'a':{}},'required':['a']")),
        "REQUIRED_PROPERTY_ADDED_TO_UNOPEN_CONTENT_MODEL"
    );
}

#[test]
fn a_property_of_a_partly_open_object_is_compared_with_what_covers_it() {
    for cover in ["'additionalProperties':{'type':'number'}", "'patternProperties':{'^a':{'type':'number'}}"] {
        let with = |json_type| object(&format!("{cover},'properties':{{'ab':{{'type':'{json_type}'}}}}"));
        let not_covered = |how| format!("TYPE_CHANGED PROPERTY_{how}_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL");
        assert_alike(&object(cover), &with("number"));
        assert_eq!(errors(&object(cover), &with("string")), not_covered("ADDED"));
        assert_eq!(errors(&with("string"), &object(cover)), not_covered("REMOVED"));
    }
}

#[test]
fn an_object_may_be_opened() {
    let with = |schema| object(&format!("'additionalProperties':{schema}"));
    assert_looser(&with("false"), &with("true"), "ADDITIONAL_PROPERTIES_REMOVED");
    assert_looser(&with("false"), &with(STRING), "ADDITIONAL_PROPERTIES_REMOVED");
    assert_looser(&with(STRING), &with("true"), "ADDITIONAL_PROPERTIES_NARROWED");
    assert_looser(&with(STRING), &with("{}"), "TYPE_CHANGED");
}

#[test]
fn a_property_may_become_required_only_with_a_default() {
    let optional = object("'properties':{'a':{}}");
    assert_looser(&object("'properties':{'a':{}},'required':['a']"), &optional, "REQUIRED_ATTRIBUTE_ADDED");
    assert_alike(&object("'properties':{'a':{'default':1}},'required':['a']"), &optional);
}

#[test]
fn a_dependency_may_only_ask_for_less() {
    let with = |dependency| object(&format!("'dependencies':{{'a':{dependency}}}"));
    assert_looser(&with("['b']"), &object("'x':0"), "DEPENDENCY_ARRAY_ADDED");
    assert_looser(&with("['b','c']"), &with("['b']"), "DEPENDENCY_ARRAY_EXTENDED");
    assert_eq!(errors(&with("['b']"), &with("['c']")), "DEPENDENCY_ARRAY_CHANGED");
    assert_looser(&with("{'maxProperties':2}"), &object("'x':0"), "DEPENDENCY_SCHEMA_ADDED");
    assert_looser(&with("{'maxProperties':2}"), &with("{'maxProperties':3}"), "MAX_PROPERTIES_DECREASED");
    assert_looser(&modern("'dependentRequired':{'a':['b']}"), &modern("'type':'object'"), "DEPENDENCY_ARRAY_ADDED");
    assert_alike(&object("'dependentRequired':{'a':['b']}"), &object("'x':0"));
}

#[test]
fn the_lenient_policy_lifts_the_rules_of_the_content_model_for_properties() {
    let lenient = |old: &str, new: &str| errors_under(LENIENT, &object(old), &object(new));
    let (a, closed) = ("'properties':{'a':{'type':'null'}}", "'additionalProperties':false");
    assert_eq!(lenient("'x':0", a), "");
    assert_eq!(lenient(a, closed), "");
    assert_eq!(lenient("'x':0", &format!("{a},'required':['a']")), "REQUIRED_PROPERTY_ADDED_TO_OPEN_CONTENT_MODEL");
    assert_eq!(lenient("'additionalProperties':{'type':'string'}", a), "TYPE_CHANGED");
    assert_eq!(
        errors_under(LENIENT, "{'items':[]}", "{'items':[{'type':'null'}]}"),
        "ITEM_ADDED_TO_OPEN_CONTENT_MODEL"
    );
}

#[test]
fn the_items_of_an_array_may_only_loosen() {
    assert_looser("{'items':{'type':'integer'}}", "{'items':{'type':'number'}}", "TYPE_NARROWED");
    assert_looser("{'items':{}}", "{'type':'array'}", "SCHEMA_ADDED");
    assert_looser("{'uniqueItems':true}", "{'uniqueItems':false}", "UNIQUE_ITEMS_ADDED");
    assert_alike("{'items':{},'additionalItems':false}", "{'items':{}}");
}

#[test]
fn a_tuple_follows_the_rules_for_properties() {
    let tuple = |items: &str, others: &str| format!("{{'items':[{items}],'additionalItems':{others}}}");
    assert_looser(&tuple(STRING, "true"), &tuple("{}", "true"), "TYPE_CHANGED");
    assert_looser(&tuple(STRING, "true"), &tuple("", "true"), "ITEM_ADDED_TO_OPEN_CONTENT_MODEL");
    assert_looser(&tuple("", "false"), &tuple(STRING, "false"), "ITEM_REMOVED_FROM_CLOSED_CONTENT_MODEL");
    assert_looser(&tuple("", "false"), &tuple("", "true"), "ADDITIONAL_ITEMS_REMOVED");
    assert_looser(
        &tuple("", STRING),
        &tuple("{}", STRING),
        "TYPE_CHANGED ITEM_REMOVED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL",
    );
    assert_looser(
        &modern("'prefixItems':[{}],'items':false"),
        &modern("'prefixItems':[{},{}],'items':false"),
        "ITEM_REMOVED_FROM_CLOSED_CONTENT_MODEL",
    );
}

#[test]
fn a_union_may_gain_branches_and_an_intersection_lose_them() {
    let of = |criterion, branches| format!("{{'{criterion}':[{branches}]}}");
    let (two, three) = ("{'type':'null'},{'minimum':1}", "{'minimum':0},{'type':'string'},{'type':'null'}");
    assert_looser(&of("oneOf", two), &of("oneOf", three), "SUM_TYPE_NARROWED COMBINED_TYPE_SUBSCHEMAS_CHANGED");
    assert_looser(&of("oneOf", two), &of("anyOf", two), "COMBINED_TYPE_CHANGED");
    assert_looser(&of("allOf", two), &of("allOf", "{'minimum':1}"), "PRODUCT_TYPE_EXTENDED");
    assert_looser(&of("allOf", two), "{'type':'null'}", "TYPE_CHANGED");
    assert_alike(&of("allOf", STRING), &of("oneOf", STRING));
    assert_alike(&of("allOf", STRING), STRING);
    assert_alike(&of("anyOf", two), &of("anyOf", "{'minimum':1},{'type':'null'},{'minimum':1}"));
}

#[test]
fn each_old_branch_needs_a_new_one_of_its_own() {
    let old = "{'anyOf':[{'maximum':1},{'maximum':5}]}";
    assert_eq!(errors(old, "{'anyOf':[{'maximum':9},{'maximum':2}]}"), "");
    assert_eq!(errors(old, "{'anyOf':[{'maximum':9},{'maximum':0}]}"), "COMBINED_TYPE_SUBSCHEMAS_CHANGED");
}

#[test]
fn branches_are_paired_whenever_that_is_possible() {
    for edges in 0..1u32 << 12 {
        let fits = |left: usize, right: usize| edges >> (left * 4 + right) & 1 == 1;
        let mut choices = (0..64).map(|choice| [choice & 3, choice >> 2 & 3, choice >> 4]);
        let possible = choices.any(|[a, b, c]| a != b && b != c && a != c && fits(0, a) && fits(1, b) && fits(2, c));
        assert_eq!(matching::covers(3, 4, |left, right| Ok::<_, Infallible>(fits(left, right))), Ok(possible));
    }
}

#[test]
fn what_is_excluded_may_only_shrink() {
    assert_looser("{'not':{'type':'number'}}", "{'not':{'type':'integer'}}", "NOT_TYPE_EXTENDED");
}

#[test]
fn a_condition_may_not_come_but_is_not_compared() {
    let conditional = |name| object(&format!("'if':{{}},'then':{{'required':['{name}']}}"));
    assert_looser(&conditional("a"), &object("'x':0"), "TYPE_CHANGED");
    assert_alike(&conditional("a"), &conditional("b"));
}

#[test]
fn unevaluated_properties_close_an_object_unless_it_has_definitions() {
    let closed = |keys: &str| modern(&format!("'type':'object','unevaluatedProperties':false{keys}"));
    let a = ",'properties':{'a':{'type':'null'}}";
    assert_looser(&closed(""), &modern("'type':'object'"), "UNEVALUATED_PROPERTIES_REMOVED");
    assert_looser(&closed(""), &closed(a), "PROPERTY_REMOVED_FROM_CLOSED_CONTENT_MODEL");
    let with_definitions = |keys| closed(&format!(",'$defs':{{'d':{{}}}}{keys}"));
    assert_eq!(errors(&with_definitions(""), &with_definitions(a)), "OPTIONAL_PROPERTY_ADDED_TO_OPEN_CONTENT_MODEL");
    assert_looser(&modern("'contains':{},'minContains':2"), &modern("'contains':{}"), "MIN_CONTAINS_INCREASED");
    assert_eq!(errors(&modern("'contains':{},'x':1"), &modern("'contains':{}")), "MIN_CONTAINS_ADDED");
}

#[test]
fn the_drafts_group_keywords_differently() {
    let old = "'type':['string'],'minLength':0,'maxLength':5";
    let new = format!("{old},'format':'date'");
    assert_eq!(errors(&format!("{{{old}}}"), &format!("{{{new}}}")), "");
    assert_eq!(errors(&modern(old), &modern(&new)), "COMBINED_TYPE_CHANGED");
}

#[test]
fn a_change_is_found_behind_a_reference() {
    let with = |common| parse("{'items':{'$ref':'common.json'}}", &[("common.json", common)]).unwrap();

    assert!(with(STRING).incompatibilities(&schema("{'items':{'type':'string'}}"), STRICT).is_empty());
    assert_eq!(
        with("{'type':'null'}").incompatibilities(&with(STRING), STRICT),
        [
            "{errorType:\"TYPE_CHANGED\", description:\"A type at path '#/items' is different between the new schema and \
          the old schema'}"
        ]
    );
}

#[test]
fn a_cycle_of_references_ends() {
    let tree = |value| object(&format!("'properties':{{'next':{{'$ref':'#'}},'value':{{'type':'{value}'}}}}"));
    assert_looser(&tree("integer"), &tree("number"), "TYPE_NARROWED TYPE_NARROWED");
    assert_eq!(errors(&tree("null"), &object("'properties':{'next':{'maxProperties':1}}")), "MAX_PROPERTIES_ADDED");
    assert_alike("{'$ref':'#'}", "{'$ref':'#'}");
    assert_eq!(errors(STRING, "{'anyOf':[{'$ref':'#'}]}"), "LIMIT_EXCEEDED");
}

#[test]
fn definitions_that_are_shared_are_compared_once() {
    let twice = |next: &str| format!("{{'properties':{{'a':{next},'b':{next},'root':{{'$ref':'#/definitions/0'}}}}}}");
    let (old, new) = (chain(60, twice, "{'type':'integer'}"), chain(60, twice, "{'type':'number'}"));

    assert_eq!(errors(&old, &new), "");
    assert_eq!(errors(&new, &old), ["TYPE_NARROWED"; 100].join(" "));
}

#[test]
fn a_comparison_beyond_a_limit_is_refused() {
    let deep = chain(300, |next| format!("{{'properties':{{'a':{next}}}}}"), "{}");
    assert_eq!(errors(&deep, &deep), "LIMIT_EXCEEDED");

    let values = |first| (first..first + 500).map(|n: usize| n.to_string()).collect::<Vec<_>>().join(",");
    let either = |next: &str| format!("{{'anyOf':[{next},{{'allOf':[{next}]}}]}}");
    let new = chain(40, either, &format!("{{'enum':[{}]}}", values(1)));
    assert_eq!(errors(&format!("{{'enum':[{}]}}", values(0)), &new), "LIMIT_EXCEEDED");
}

#[test]
fn the_deepest_schema_fits_the_stack() {
    for (open, close, depth) in [("{'items':", "}", 199), ("{'properties':{'a':", "}}", 99), ("{'oneOf':[", "]}", 99)] {
        for draft in ["http://json-schema.org/draft-07/schema", "https://json-schema.org/draft/2020-12/schema"] {
            let nested = format!("{{'$schema':'{draft}',{}{{}}{}", &open.repeat(depth)[1..], close.repeat(depth));
            assert_alike(&nested, &nested);
        }
    }
}
