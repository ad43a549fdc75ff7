//! A `.proto` file as it was written, without its comments.
//!
//! A descriptor is not enough: Confluent's stored text keeps relative type names, the literals of options and the
//! grouping of `reserved` numbers, and its compatibility rules ask whether a label was written.

use std::hash::Hash;

use indexmap::IndexMap;
use prost_reflect::prost_types::field_descriptor_proto::{Label, Type as Scalar};

pub(super) const MAX_FIELD_NUMBER: i32 = 536_870_911;

#[derive(Clone, Debug, Default)]
pub(super) struct File {
    pub syntax: Option<Syntax>,
    /// Empty if the file has none.
    pub package: String,
    pub imports: Vec<String>,
    pub public_imports: Vec<String>,
    pub options: Vec<ProtoOption>,
    pub messages: Vec<Message>,
    pub enums: Vec<Enum>,
    pub extends: Vec<Extend>,
    pub services: Vec<Service>,
}

impl File {
    pub fn all_imports(&self) -> impl Iterator<Item = &String> {
        self.imports.iter().chain(&self.public_imports)
    }

    /// Whether every field's type is written as a compiled descriptor has it: by its full name, and never as a map.
    pub fn has_descriptor_types(&self) -> bool {
        fn check(message: &Message) -> bool {
            let is_compiled = |field: &Field| match &field.ty {
                Type::Scalar(_) => true,
                Type::Named(name) => name.starts_with('.'),
                Type::Map(..) | Type::Group(_) => false,
            };
            message.all_fields().all(is_compiled) && message.messages.iter().all(check)
        }
        self.messages.iter().all(check)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Syntax {
    Proto2,
    Proto3,
}

impl Syntax {
    pub fn name(self) -> &'static str {
        match self {
            Self::Proto2 => "proto2",
            Self::Proto3 => "proto3",
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Message {
    pub name: String,
    /// One list for each `reserved` statement.
    pub reserved: Vec<Vec<Reserved>>,
    pub options: Vec<ProtoOption>,
    /// The fields that are in no `oneof`.
    pub fields: Vec<Field>,
    pub oneofs: Vec<Oneof>,
    pub extension_ranges: Vec<ExtensionRanges>,
    pub extends: Vec<Extend>,
    pub messages: Vec<Message>,
    pub enums: Vec<Enum>,
}

impl Message {
    pub fn all_fields(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().chain(self.oneofs.iter().flat_map(|oneof| &oneof.fields))
    }

    /// The types of the key and the value, if this is a map's entry. A descriptor declares a map in that way.
    pub fn map_entry(&self) -> Option<(&Type, &Type)> {
        self.options.iter().find(|option| option.name == "map_entry" && option.value == Value::word(true))?;
        let find = |name: &str, number| {
            let field = self.fields.iter().find(|field| field.name == name && field.number == number)?;
            (field.label != Some(Label::Repeated)).then_some(&field.ty)
        };
        if self.fields.len() != 2 || !self.oneofs.is_empty() {
            return None;
        }
        match (find("key", 1)?, find("value", 2)?) {
            (Type::Scalar(Scalar::Float | Scalar::Double | Scalar::Bytes), _) => None,
            types @ (Type::Scalar(_), Type::Scalar(_) | Type::Named(_)) => Some(types),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Field {
    /// The label, if one was written.
    pub label: Option<Label>,
    pub ty: Type,
    pub name: String,
    pub number: i32,
    pub default: Option<FieldDefault>,
    pub json_name: Option<String>,
    pub options: Vec<ProtoOption>,
    pub place: Option<Place>,
}

impl Field {
    pub fn is_group(&self) -> bool {
        matches!(self.ty, Type::Group(_))
    }
}

#[derive(Clone, Debug)]
pub(super) enum Type {
    Scalar(Scalar),
    /// A message or an enum, by a name that may be relative.
    Named(String),
    Map(Box<Type>, Box<Type>),
    /// The fields of a group. The field that has this type has the group's name.
    Group(Vec<Field>),
}

#[derive(Clone, Debug)]
pub(super) struct FieldDefault {
    pub written: Value,
    /// The value in the form that a descriptor holds.
    pub in_descriptor: String,
}

#[derive(Clone, Debug)]
pub(super) struct Oneof {
    pub name: String,
    pub options: Vec<ProtoOption>,
    pub fields: Vec<Field>,
}

/// One item of a `reserved` or an `extensions` statement. The order of the variants is the normalised order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reserved {
    /// A number, or a range with its last number.
    Numbers(i32, Option<i32>),
    Name(String),
}

/// One `extensions` statement.
#[derive(Clone, Debug)]
pub(super) struct ExtensionRanges {
    pub ranges: Vec<Reserved>,
    pub options: Vec<ProtoOption>,
}

#[derive(Clone, Debug)]
pub(super) struct Extend {
    pub extendee: String,
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug)]
pub(super) struct Enum {
    pub name: String,
    pub reserved: Vec<Vec<Reserved>>,
    pub options: Vec<ProtoOption>,
    pub values: Vec<EnumValue>,
}

#[derive(Clone, Debug)]
pub(super) struct EnumValue {
    pub name: String,
    pub number: i32,
    pub options: Vec<ProtoOption>,
}

#[derive(Clone, Debug)]
pub(super) struct Service {
    pub name: String,
    pub options: Vec<ProtoOption>,
    pub methods: Vec<Method>,
}

#[derive(Clone, Debug)]
pub(super) struct Method {
    pub name: String,
    pub input: String,
    pub output: String,
    pub client_streaming: bool,
    pub server_streaming: bool,
    pub options: Vec<ProtoOption>,
    pub place: Option<Place>,
}

/// An option, such as `(confluent.field_meta).doc = "text"`.
#[derive(Clone, Debug)]
pub(super) struct ProtoOption {
    pub name: String,
    /// Whether the name is in parentheses.
    pub is_extension: bool,
    /// The names that follow an extension's. Each keeps its own parentheses.
    pub path: Vec<String>,
    pub value: Value,
}

impl ProtoOption {
    pub fn new(name: &str, value: Value) -> Self {
        Self { name: name.to_owned(), is_extension: false, path: Vec::new(), value }
    }

    /// The value with the path folded into it, so that `(a).b = 1` gives `{b: 1}`.
    pub fn nested_value(&self) -> Value {
        let nest = |value, name: &String| Value::Map(vec![(name.trim_matches(['(', ')']).to_owned(), value)]);
        self.path.iter().rev().fold(self.value.clone(), nest)
    }
}

/// A value of Protobuf's text format.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Value {
    Text(String),
    /// A number, a boolean or an enum's value, as written.
    Word(String),
    List(Vec<Value>),
    Map(Vec<(String, Value)>),
}

impl Value {
    pub fn word(word: impl ToString) -> Self {
        Self::Word(word.to_string())
    }

    pub fn text(text: &str) -> Self {
        Self::Text(text.to_owned())
    }

    /// The items of a list. Any other value is its own only item.
    pub fn items(&self) -> &[Value] {
        match self {
            Self::List(items) => items,
            single => std::slice::from_ref(single),
        }
    }

    /// Makes a map in which a key that is given several times has one list of all its values.
    pub fn map_of(entries: impl IntoIterator<Item = (String, Value)>) -> Self {
        let entry = |(key, mut values): (String, Vec<Value>)| match values.len() {
            1 => (key, values.remove(0)),
            _ => (key, Self::List(values.iter().flat_map(Self::items).cloned().collect())),
        };
        Self::Map(group_by_key(entries).into_iter().map(entry).collect())
    }
}

/// A line and a column, both from 1.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    pub line: usize,
    pub column: usize,
}

/// Groups values by their key, with the keys in the order of their first use.
pub(super) fn group_by_key<K: Eq + Hash, V>(entries: impl IntoIterator<Item = (K, V)>) -> Vec<(K, Vec<V>)> {
    let mut groups: IndexMap<K, Vec<V>> = IndexMap::new();
    entries.into_iter().for_each(|(key, value)| groups.entry(key).or_default().push(value));
    groups.into_iter().collect()
}

/// Appends a name to a package or a message's full name, which may be empty.
pub(super) fn join(scope: &str, name: &str) -> String {
    if scope.is_empty() { name.to_owned() } else { format!("{scope}.{name}") }
}

/// Removes the underscores of a field's name, and capitalises what follows each.
pub(super) fn camel_case(name: &str) -> String {
    let mut words = name.split('_');
    let mut result = words.next().unwrap_or_default().to_owned();
    for word in words {
        let mut characters = word.chars();
        result.extend(characters.next().map(|first| first.to_ascii_uppercase()));
        result.extend(characters);
    }
    result
}
