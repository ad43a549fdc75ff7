//! Turns a file into a serialized `FileDescriptorProto`: for a client that asks for one, and to decode records.
//!
//! As in Confluent, a map's entry comes after the declared messages, so that it changes no message's index, and custom
//! options other than those of `confluent/meta.proto` are left out.

use std::cell::RefCell;
use std::collections::BTreeSet;

use prost_reflect::prost::Message as _;
use prost_reflect::prost_types::field_descriptor_proto::{Label, Type as Scalar};
use prost_reflect::{DynamicMessage, Kind, MessageDescriptor, ReflectMessage};

use super::built_in;
use super::file::{Enum, Extend, Field, File, Message, ProtoOption, Reserved, Service, Syntax, Type, Value};
use super::file::{camel_case, join};
use super::names::Names;

/// The name that Confluent gives a schema's own file.
const OWN_NAME: &str = "default";

/// The descriptor that `format=serialized` gives. It has the type names as written, and only the imports that exist.
pub(super) fn serialize(file: &File, names: &Names, exists: impl Fn(&str) -> bool) -> Vec<u8> {
    let writer = Writer { file, names, used_paths: None };
    let imports = file.imports.iter().filter(|path| exists(path));
    let dependencies: Vec<_> = imports.clone().chain(file.public_imports.iter().filter(|path| exists(path))).collect();
    let mut entries = writer.file(OWN_NAME);
    entries.push(("dependency", list(&dependencies, |path| Value::text(path))));
    entries.push(("public_dependency", list(imports.count()..dependencies.len(), Value::word)));
    encode(entries, &built_in::file_descriptor_type())
}

pub(super) struct PoolFile {
    pub bytes: Vec<u8>,
    /// The paths of the files whose types it uses.
    pub dependencies: BTreeSet<String>,
}

/// A descriptor for a pool. It has full type names, and depends on just the files that define them. It has no
/// defaults and reserves nothing: records need neither, and a pool takes quadratic time and memory to check them.
pub(super) fn serialize_for_pool(path: &str, file: &File, names: &Names, ty: &MessageDescriptor) -> PoolFile {
    let writer = Writer { file, names, used_paths: Some(RefCell::default()) };
    let mut entries = writer.file(path);
    let mut dependencies = writer.used_paths.unwrap_or_default().into_inner();
    dependencies.remove(path);
    entries.push(("dependency", list(&dependencies, |path| Value::text(path))));
    PoolFile { bytes: encode(entries, ty), dependencies }
}

/// The fields of one message of `descriptor.proto`, by name. An empty list stands for a field that is not set.
type Entries = Vec<(&'static str, Value)>;

struct Writer<'a> {
    file: &'a File,
    names: &'a Names<'a>,
    /// If present, type names are written in full, and the paths of their files are collected here.
    used_paths: Option<RefCell<BTreeSet<String>>>,
}

impl Writer<'_> {
    fn file(&self, name: &str) -> Entries {
        let File { package, .. } = self.file;
        vec![
            ("name", Value::text(name)),
            ("package", list((!package.is_empty()).then_some(package), |name| Value::text(name))),
            ("message_type", list(&self.file.messages, |message| self.message(package, message))),
            ("enum_type", list(&self.file.enums, |it| self.enumeration(it))),
            ("service", list(&self.file.services, |service| self.service(service))),
            ("extension", self.extensions(package, &self.file.extends)),
            ("options", options(&self.file.options)),
            ("syntax", list(self.file.syntax, |syntax| Value::text(syntax.name()))),
        ]
    }

    fn message(&self, scope: &str, message: &Message) -> Value {
        let scope = &join(scope, &message.name);
        let (mut fields, mut oneofs) = (Vec::new(), Vec::new());
        let mut add_oneof = |name: &str| {
            oneofs.push(map(vec![("name", Value::text(name))]));
            oneofs.len() - 1
        };
        let mut add_field = |field, oneof: Option<usize>| {
            let mut entries = self.field(scope, field);
            entries.push(("oneof_index", list(oneof, Value::word)));
            fields.push(map(entries));
        };
        for oneof in &message.oneofs {
            let index = add_oneof(&oneof.name);
            oneof.fields.iter().for_each(|field| add_field(field, Some(index)));
        }
        for field in &message.fields {
            add_field(field, self.is_proto3_optional(field).then(|| add_oneof(&format!("_{}", field.name))));
        }
        let declared = message.messages.iter().map(|nested| self.message(scope, nested));
        let generated = message.all_fields().filter_map(|field| self.generated_message(scope, field));
        // A pool panics on a message that claims to be a map's entry and has other fields. It needs no other option.
        let has_options = !self.is_for_pool() || message.map_entry().is_some();
        let mut entries = vec![
            ("name", Value::text(&message.name)),
            ("field", Value::List(fields)),
            ("oneof_decl", Value::List(oneofs)),
            ("nested_type", Value::List(declared.chain(generated).collect())),
            ("enum_type", list(&message.enums, |it| self.enumeration(it))),
            ("extension", self.extensions(scope, &message.extends)),
            ("options", options(if has_options { &message.options } else { &[] })),
        ];
        entries.extend(self.reserved(&message.reserved, 1));
        entries.extend(ranges(message.extension_ranges.iter().flat_map(|it| &it.ranges), "extension_range", 1));
        map(entries)
    }

    /// The message that a map or a group stands for.
    fn generated_message(&self, scope: &str, field: &Field) -> Option<Value> {
        let entry_field = |name, number: i32, ty| {
            let label = Value::word(Label::Optional.as_str_name());
            let mut entries = vec![("name", Value::text(name)), ("number", Value::word(number)), ("label", label)];
            entries.extend(self.field_type(scope, ty, name));
            map(entries)
        };
        Some(map(match &field.ty {
            Type::Map(key, value) => vec![
                ("name", Value::Text(entry_name(&field.name))),
                ("field", Value::List(vec![entry_field("key", 1, key), entry_field("value", 2, value)])),
                ("options", map(vec![("map_entry", Value::word(true))])),
            ],
            Type::Group(fields) => {
                vec![("name", Value::text(&field.name)), ("field", list(fields, |it| map(self.field(scope, it))))]
            }
            _ => return None,
        }))
    }

    fn extensions(&self, scope: &str, extends: &[Extend]) -> Value {
        let fields = extends.iter().flat_map(|extend| extend.fields.iter().map(move |field| (extend, field)));
        list(fields, |(extend, field)| {
            let mut entries = self.field(scope, field);
            entries.push(("extendee", self.named_type(scope, &extend.extendee).1));
            map(entries)
        })
    }

    fn field(&self, scope: &str, field: &Field) -> Entries {
        let label = if matches!(field.ty, Type::Map(..)) { Some(Label::Repeated) } else { field.label };
        let name = if field.is_group() { field.name.to_lowercase() } else { field.name.clone() };
        let default = field.default.as_ref().filter(|_| !self.is_for_pool());
        let mut entries = vec![
            ("name", Value::Text(name)),
            ("number", Value::word(field.number)),
            ("label", Value::word(label.unwrap_or(Label::Optional).as_str_name())),
            ("default_value", list(default, |default| Value::text(&default.in_descriptor))),
            ("json_name", list(&field.json_name, |name| Value::text(name))),
            ("options", options(&field.options)),
            ("proto3_optional", list(self.is_proto3_optional(field).then_some(true), Value::word)),
        ];
        entries.extend(self.field_type(scope, &field.ty, &field.name));
        entries
    }

    fn is_proto3_optional(&self, field: &Field) -> bool {
        self.file.syntax == Some(Syntax::Proto3) && field.label == Some(Label::Optional)
    }

    fn field_type(&self, scope: &str, ty: &Type, field_name: &str) -> Entries {
        let (kind, name) = match ty {
            Type::Scalar(scalar) => (*scalar, Value::List(Vec::new())),
            Type::Named(name) => self.named_type(scope, name),
            Type::Map(..) => (Scalar::Message, Value::Text(entry_name(field_name))),
            Type::Group(_) => (Scalar::Group, Value::text(field_name)),
        };
        vec![("type", Value::word(kind.as_str_name())), ("type_name", name)]
    }

    fn named_type(&self, scope: &str, name: &str) -> (Scalar, Value) {
        let Some((full_name, definition)) = self.names.find_type(scope, name) else {
            return (Scalar::Message, Value::text(name));
        };
        let kind = if definition.message.is_some() { Scalar::Message } else { Scalar::Enum };
        let Some(used_paths) = &self.used_paths else { return (kind, Value::text(name)) };
        used_paths.borrow_mut().insert(definition.path.to_owned());
        (kind, Value::Text(format!(".{full_name}")))
    }

    fn enumeration(&self, enumeration: &Enum) -> Value {
        let values = list(&enumeration.values, |it| {
            map(vec![
                ("name", Value::text(&it.name)),
                ("number", Value::word(it.number)),
                ("options", options(&it.options)),
            ])
        });
        let mut entries = vec![
            ("name", Value::text(&enumeration.name)),
            ("value", values),
            ("options", options(&enumeration.options)),
        ];
        entries.extend(self.reserved(&enumeration.reserved, 0));
        map(entries)
    }

    fn reserved(&self, statements: &[Vec<Reserved>], past_last: i32) -> Entries {
        ranges(statements.iter().flatten().filter(|_| !self.is_for_pool()), "reserved_range", past_last)
    }

    fn is_for_pool(&self) -> bool {
        self.used_paths.is_some()
    }

    fn service(&self, service: &Service) -> Value {
        let methods = list(&service.methods, |method| {
            map(vec![
                ("name", Value::text(&method.name)),
                ("input_type", self.named_type(&self.file.package, &method.input).1),
                ("output_type", self.named_type(&self.file.package, &method.output).1),
                ("options", options(&method.options)),
                ("client_streaming", Value::word(method.client_streaming)),
                ("server_streaming", Value::word(method.server_streaming)),
            ])
        });
        map(vec![("name", Value::text(&service.name)), ("method", methods), ("options", options(&service.options))])
    }
}

fn entry_name(field_name: &str) -> String {
    camel_case(&format!("_{field_name}_entry"))
}

/// A range of a message ends one past its last number, and one of an enum ends at it.
fn ranges<'a>(items: impl Iterator<Item = &'a Reserved>, key: &'static str, past_last: i32) -> Entries {
    let entry = |item: &Reserved| match item {
        Reserved::Name(name) => ("reserved_name", Value::text(name)),
        Reserved::Numbers(first, last) => {
            let end = last.unwrap_or(*first).saturating_add(past_last);
            (key, map(vec![("start", Value::word(first)), ("end", Value::word(end))]))
        }
    };
    items.map(entry).collect()
}

fn options(options: &[ProtoOption]) -> Value {
    let entry = |option: &ProtoOption| match option.name.trim_start_matches('.') {
        name if option.is_extension => Some((format!("[{name}]"), option.nested_value())),
        "uninterpreted_option" => None,
        name => Some((name.to_owned(), option.nested_value())),
    };
    list((!options.is_empty()).then_some(options), |options| Value::Map(options.iter().filter_map(entry).collect()))
}

fn map(entries: Entries) -> Value {
    Value::Map(entries.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

fn list<T>(items: impl IntoIterator<Item = T>, convert: impl FnMut(T) -> Value) -> Value {
    Value::List(items.into_iter().map(convert).collect())
}

fn encode(entries: Entries, ty: &MessageDescriptor) -> Vec<u8> {
    let mut message = DynamicMessage::new(ty.clone());
    entries.iter().for_each(|(name, value)| set(&mut message, name, value));
    message.encode_to_vec()
}

/// Merges a value into a field, or into an extension if the name is in brackets. An unknown name or a value of another
/// type, which only an option can have, is skipped.
fn set(message: &mut DynamicMessage, name: &str, value: &Value) {
    let ty = message.descriptor();
    for item in value.items() {
        if let Some(field) = ty.get_field_by_name(name) {
            let Some(converted) = convert(item, &field.kind()) else { continue };
            let slot = message.get_field_mut(&field);
            match slot.as_list_mut() {
                Some(items) => items.push(converted),
                None => *slot = converted,
            }
        } else if let (Some(extension), Value::Map(entries)) = (ty.get_extension_by_json_name(name), item)
            && let Some(target) = message.get_extension_mut(&extension).as_message_mut()
        {
            entries.iter().for_each(|(name, value)| set(target, name, value));
        }
    }
}

fn convert(value: &Value, kind: &Kind) -> Option<prost_reflect::Value> {
    use prost_reflect::Value as Converted;
    Some(match (value, kind) {
        (Value::Text(text), Kind::String) => Converted::String(text.clone()),
        (Value::Word(word), Kind::Bool) => Converted::Bool(word.parse().ok()?),
        (Value::Word(word), Kind::Int32) => Converted::I32(word.parse().ok()?),
        (Value::Word(word), Kind::Enum(values)) => Converted::EnumNumber(values.get_value_by_name(word)?.number()),
        (Value::Map(entries), Kind::Message(ty)) => {
            let mut message = DynamicMessage::new(ty.clone());
            entries.iter().for_each(|(name, value)| set(&mut message, name, value));
            Converted::Message(message)
        }
        _ => return None,
    })
}
