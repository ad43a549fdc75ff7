//! Turns a descriptor into a [`File`]. The descriptor was either parsed from text or sent by a client.

use prost_reflect::prost_types::field_descriptor_proto::{Label, Type as Scalar};
use prost_reflect::prost_types::{
    DescriptorProto, EnumDescriptorProto, EnumValueDescriptorProto, FieldDescriptorProto, FileDescriptorProto,
    MethodDescriptorProto, ServiceDescriptorProto,
};

use super::file::{
    Enum, EnumValue, Extend, ExtensionRanges, Field, FieldDefault, File, Message, Method, Oneof, Place, ProtoOption,
    Reserved, Service, Syntax, Type, Value, group_by_key,
};
use super::{Invalid, MAX_NESTING};

/// What a descriptor was made from. A path names a part of the descriptor, as in `SourceCodeInfo`.
pub(super) trait Source {
    /// The options in the options message at this path.
    fn options(&self, path: &[i32]) -> Result<Vec<ProtoOption>, Invalid>;

    fn extension_range_options(&self, range: &[i32]) -> Result<Vec<ProtoOption>, Invalid> {
        self.options(&[range, &[tag::EXTENSION_RANGE_OPTIONS]].concat())
    }

    fn is_text(&self) -> bool {
        false
    }

    fn written(&self, _path: &[i32]) -> Option<&str> {
        None
    }

    fn place(&self, _path: &[i32]) -> Option<Place> {
        None
    }

    /// The offset of the statement that holds this item of a list.
    fn statement(&self, _path: &[i32]) -> Option<usize> {
        None
    }
}

/// Field numbers of `descriptor.proto`.
mod tag {
    pub const FILE_MESSAGES: i32 = 4;
    pub const FILE_ENUMS: i32 = 5;
    pub const FILE_SERVICES: i32 = 6;
    pub const FILE_EXTENSIONS: i32 = 7;
    pub const FILE_OPTIONS: i32 = 8;
    pub const FILE_SYNTAX: i32 = 12;
    pub const MESSAGE_FIELDS: i32 = 2;
    pub const MESSAGE_MESSAGES: i32 = 3;
    pub const MESSAGE_ENUMS: i32 = 4;
    pub const MESSAGE_EXTENSION_RANGES: i32 = 5;
    pub const MESSAGE_EXTENSIONS: i32 = 6;
    pub const MESSAGE_OPTIONS: i32 = 7;
    pub const MESSAGE_ONEOFS: i32 = 8;
    pub const MESSAGE_RESERVED_RANGES: i32 = 9;
    pub const MESSAGE_RESERVED_NAMES: i32 = 10;
    pub const EXTENSION_RANGE_OPTIONS: i32 = 3;
    pub const FIELD_DEFAULT: i32 = 7;
    pub const FIELD_OPTIONS: i32 = 8;
    pub const ONEOF_OPTIONS: i32 = 2;
    pub const ENUM_VALUES: i32 = 2;
    pub const ENUM_OPTIONS: i32 = 3;
    pub const ENUM_RESERVED_RANGES: i32 = 4;
    pub const ENUM_RESERVED_NAMES: i32 = 5;
    pub const ENUM_VALUE_OPTIONS: i32 = 3;
    pub const SERVICE_METHODS: i32 = 2;
    pub const SERVICE_OPTIONS: i32 = 3;
    pub const METHOD_OPTIONS: i32 = 4;
}

pub(super) fn read(file: &FileDescriptorProto, source: &dyn Source) -> Result<File, Invalid> {
    let syntax = match file.syntax() {
        "proto3" => Some(Syntax::Proto3),
        "proto2" => Some(Syntax::Proto2),
        "" => source.written(&[tag::FILE_SYNTAX]).map(|_| Syntax::Proto2),
        other => return Err(Invalid::new(format!("the syntax '{other}' is not supported"))),
    };
    let reader = Reader { source, is_proto3: syntax == Some(Syntax::Proto3) };
    let mut imports: Vec<_> = file.dependency.iter().map(Some).collect();
    let mut take = |indexes: &[i32]| -> Vec<String> {
        indexes.iter().filter_map(|index| imports.get_mut(*index as usize)?.take().cloned()).collect()
    };
    let public_imports = take(&file.public_dependency);
    // Confluent does not store weak imports.
    take(&file.weak_dependency);
    Ok(File {
        syntax,
        package: file.package().to_owned(),
        imports: imports.into_iter().flatten().cloned().collect(),
        public_imports,
        options: source.options(&[tag::FILE_OPTIONS])?,
        messages: each(&[], tag::FILE_MESSAGES, &file.message_type, |path, message| reader.message(path, message))?,
        enums: each(&[], tag::FILE_ENUMS, &file.enum_type, |path, values| reader.enumeration(path, values))?,
        extends: reader.extends(&[], tag::FILE_EXTENSIONS, &file.extension)?,
        services: each(&[], tag::FILE_SERVICES, &file.service, |path, service| reader.service(path, service))?,
    })
}

struct Reader<'a> {
    source: &'a dyn Source,
    is_proto3: bool,
}

impl Reader<'_> {
    fn message(&self, path: &[i32], message: &DescriptorProto) -> Result<Message, Invalid> {
        if path.len() / 2 > MAX_NESTING {
            return Err(Invalid::new(format!("the schema is nested more than {MAX_NESTING} levels deep")));
        }
        let mut messages = each(path, tag::MESSAGE_MESSAGES, &message.nested_type, |path, nested| {
            Ok((self.is_generated(path), self.message(path, nested)?))
        })?;
        let mut fields = each(path, tag::MESSAGE_FIELDS, &message.field, |path, field| self.field(path, field))?;
        if self.source.is_text() {
            fold_generated_messages(&mut messages, &mut fields, &message.field)?;
        }
        let mut oneofs = each(path, tag::MESSAGE_ONEOFS, &message.oneof_decl, |path, oneof| {
            let options = self.options(path, tag::ONEOF_OPTIONS)?;
            Ok(Oneof { name: oneof.name().to_owned(), options, fields: Vec::new() })
        })?;
        let mut plain_fields = Vec::new();
        for (field, descriptor) in fields.into_iter().zip(&message.field) {
            let Some(index) = descriptor.oneof_index.filter(|_| !descriptor.proto3_optional()) else {
                plain_fields.push(field);
                continue;
            };
            let missing = || Invalid::new(format!("the field '{}' is in a oneof that does not exist", field.name));
            oneofs.get_mut(index as usize).ok_or_else(missing)?.fields.push(Field { label: None, ..field });
        }
        oneofs.retain(|oneof| !oneof.fields.is_empty());
        let ranges = message.reserved_range.iter().map(|range| (range.start(), range.end().saturating_sub(1)));
        let tags = [tag::MESSAGE_RESERVED_RANGES, tag::MESSAGE_RESERVED_NAMES];
        Ok(Message {
            name: message.name().to_owned(),
            reserved: self.reserved(path, tags, ranges, &message.reserved_name),
            options: self.options(path, tag::MESSAGE_OPTIONS)?,
            fields: plain_fields,
            oneofs,
            extension_ranges: self.extension_ranges(path, message)?,
            extends: self.extends(path, tag::MESSAGE_EXTENSIONS, &message.extension)?,
            messages: messages.into_iter().map(|(_, message)| message).collect(),
            enums: each(path, tag::MESSAGE_ENUMS, &message.enum_type, |path, values| self.enumeration(path, values))?,
        })
    }

    /// Whether the parser made this message for a map or a group.
    fn is_generated(&self, path: &[i32]) -> bool {
        self.source.is_text() && !self.source.written(path).is_some_and(|text| text.starts_with("message"))
    }

    fn field(&self, path: &[i32], field: &FieldDescriptorProto) -> Result<Field, Invalid> {
        let ty = field.type_name.clone().map_or(Type::Scalar(field.r#type()), Type::Named);
        let is_label_written = !self.is_proto3 || field.label() == Label::Repeated;
        let default = field.default_value.as_ref().filter(|_| !self.is_proto3).map(|value| {
            let literal = self.source.written(&[path, &[tag::FIELD_DEFAULT]].concat());
            let written = match ty {
                Type::Scalar(Scalar::String) => Value::text(value),
                // Confluent leaves these quotes out, which no compiler accepts. The value has its escapes already.
                Type::Scalar(Scalar::Bytes) => Value::Word(format!("\"{value}\"")),
                _ => Value::word(literal.filter(|text| !text.contains([' ', '\n', '/'])).unwrap_or(value)),
            };
            FieldDefault { written, in_descriptor: value.clone() }
        });
        Ok(Field {
            label: if field.proto3_optional() {
                Some(Label::Optional)
            } else {
                is_label_written.then(|| field.label())
            },
            ty,
            name: field.name().to_owned(),
            number: field.number(),
            default,
            json_name: field.json_name.clone(),
            options: self.options(path, tag::FIELD_OPTIONS)?,
            place: self.source.place(path),
        })
    }

    /// Groups extensions by their `extend` statement, or in a client's descriptor by the message that they extend.
    fn extends(&self, path: &[i32], tag: i32, fields: &[FieldDescriptorProto]) -> Result<Vec<Extend>, Invalid> {
        let fields = each(path, tag, fields, |path, field| {
            if self.source.is_text() && field.r#type() == Scalar::Group {
                return Err(Invalid { place: self.source.place(path), cause: "an extension cannot be a group".into() });
            }
            Ok(((self.source.statement(path), field.extendee().to_owned()), self.field(path, field)?))
        })?;
        Ok(group_by_key(fields).into_iter().map(|((_, extendee), fields)| Extend { extendee, fields }).collect())
    }

    fn extension_ranges(&self, path: &[i32], message: &DescriptorProto) -> Result<Vec<ExtensionRanges>, Invalid> {
        let mut statements: Vec<ExtensionRanges> = Vec::new();
        let mut previous = None;
        for (index, range) in (0..).zip(&message.extension_range) {
            let path = [path, &[tag::MESSAGE_EXTENSION_RANGES, index]].concat();
            let numbers = self.numbers(&path, range.start(), range.end().saturating_sub(1));
            let statement = self.source.statement(&path);
            match statements.last_mut() {
                Some(last) if statement.is_some() && statement == previous => last.ranges.push(numbers),
                _ => {
                    let options = self.source.extension_range_options(&path)?;
                    statements.push(ExtensionRanges { ranges: vec![numbers], options });
                }
            }
            previous = statement;
        }
        Ok(statements)
    }

    /// Groups reserved items by their statement. In a client's descriptor each has its own.
    fn reserved(
        &self,
        path: &[i32],
        [ranges_tag, names_tag]: [i32; 2],
        ranges: impl Iterator<Item = (i32, i32)>,
        names: &[String],
    ) -> Vec<Vec<Reserved>> {
        let ranges = (0..).zip(ranges).map(|(index, (first, last))| {
            let path = [path, &[ranges_tag, index]].concat();
            (self.source.statement(&path), self.numbers(&path, first, last))
        });
        let names = (0..).zip(names).map(|(index, name)| {
            (self.source.statement(&[path, &[names_tag, index]].concat()), Reserved::Name(name.clone()))
        });
        let mut items: Vec<_> = ranges.chain(names).collect();
        items.sort_by_key(|(statement, _)| *statement);
        let statements = items.chunk_by(|(one, _), (next, _)| one.is_some() && one == next);
        statements.map(|items| items.iter().map(|(_, item)| item.clone()).collect()).collect()
    }

    fn numbers(&self, path: &[i32], first: i32, last: i32) -> Reserved {
        let is_range = first != last || self.source.written(path).is_some_and(|text| text.contains(" to "));
        Reserved::Numbers(first, is_range.then_some(last))
    }

    fn enumeration(&self, path: &[i32], descriptor: &EnumDescriptorProto) -> Result<Enum, Invalid> {
        let ranges = descriptor.reserved_range.iter().map(|range| (range.start(), range.end()));
        let tags = [tag::ENUM_RESERVED_RANGES, tag::ENUM_RESERVED_NAMES];
        let value = |path: &[i32], value: &EnumValueDescriptorProto| {
            let options = self.options(path, tag::ENUM_VALUE_OPTIONS)?;
            Ok(EnumValue { name: value.name().to_owned(), number: value.number(), options })
        };
        Ok(Enum {
            name: descriptor.name().to_owned(),
            reserved: self.reserved(path, tags, ranges, &descriptor.reserved_name),
            options: self.options(path, tag::ENUM_OPTIONS)?,
            values: each(path, tag::ENUM_VALUES, &descriptor.value, value)?,
        })
    }

    fn service(&self, path: &[i32], service: &ServiceDescriptorProto) -> Result<Service, Invalid> {
        let method = |path: &[i32], method: &MethodDescriptorProto| {
            Ok(Method {
                name: method.name().to_owned(),
                input: method.input_type().to_owned(),
                output: method.output_type().to_owned(),
                client_streaming: method.client_streaming(),
                server_streaming: method.server_streaming(),
                options: self.options(path, tag::METHOD_OPTIONS)?,
                place: self.source.place(path),
            })
        };
        Ok(Service {
            name: service.name().to_owned(),
            options: self.options(path, tag::SERVICE_OPTIONS)?,
            methods: each(path, tag::SERVICE_METHODS, &service.method, method)?,
        })
    }

    fn options(&self, path: &[i32], tag: i32) -> Result<Vec<ProtoOption>, Invalid> {
        self.source.options(&[path, &[tag]].concat())
    }
}

/// Moves each message that the parser made for a map or a group into the field that declared it. Only those fields
/// come from the parser with both a kind and a type's name, and they are in the order of their messages.
fn fold_generated_messages(
    messages: &mut Vec<(bool, Message)>,
    fields: &mut [Field],
    descriptors: &[FieldDescriptorProto],
) -> Result<(), Invalid> {
    let generated: Vec<_> = messages.extract_if(.., |(is_generated, _)| *is_generated).collect();
    let declarations =
        fields.iter_mut().zip(descriptors).filter(|(_, it)| it.r#type.is_some() && it.type_name.is_some());
    for ((field, descriptor), (_, message)) in declarations.zip(generated) {
        if let (Scalar::Message, [key, value]) = (descriptor.r#type(), &message.fields[..]) {
            (field.label, field.ty) = (None, Type::Map(key.ty.clone().into(), value.ty.clone().into()));
            continue;
        }
        let others = [message.reserved.len(), message.options.len(), message.oneofs.len(), message.extends.len()];
        let nested = [message.extension_ranges.len(), message.messages.len(), message.enums.len()];
        let is_plain = |field: &Field| matches!(field.ty, Type::Scalar(_) | Type::Named(_));
        if others != [0; 4] || nested != [0; 3] || !field.options.is_empty() || !message.fields.iter().all(is_plain) {
            return Err(Invalid { place: field.place, cause: "a group can have only plain fields".into() });
        }
        (field.name, field.json_name, field.ty) = (message.name, None, Type::Group(message.fields));
    }
    Ok(())
}

/// Reads each item of the list that has this tag, with the item's path.
fn each<T, R>(
    path: &[i32],
    tag: i32,
    items: &[T],
    read: impl Fn(&[i32], &T) -> Result<R, Invalid>,
) -> Result<Vec<R>, Invalid> {
    (0..).zip(items).map(|(index, item)| read(&[path, &[tag, index]].concat(), item)).collect()
}
