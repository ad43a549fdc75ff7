//! Prints a file as Confluent stores it. A schema's GUID is a digest of this text, so every space counts.

use std::fmt::{self, Display};

use prost_reflect::prost_types::field_descriptor_proto::Label;

use super::file::{
    Enum, Extend, Field, File, MAX_FIELD_NUMBER, Message, Method, Oneof, ProtoOption, Reserved, Service, Type, Value,
};
use super::scanner::ESCAPES;

pub(super) fn print(file: &File) -> String {
    let mut text = String::new();
    if let Some(syntax) = file.syntax {
        text += &format!("syntax = \"{}\";\n", syntax.name());
    }
    if !file.package.is_empty() {
        text += &format!("package {};\n", file.package);
    }
    let imports = file.imports.iter().map(|name| format!("import {};\n", quote(name)));
    let public_imports = file.public_imports.iter().map(|name| format!("import public {};\n", quote(name)));
    let sections: [String; 5] = [
        imports.chain(public_imports).collect(),
        option_statements(&file.options),
        types(&file.messages, &file.enums),
        file.extends.iter().map(extend).collect(),
        file.services.iter().map(service).collect(),
    ];
    for section in sections.iter().filter(|section| !section.is_empty()) {
        text.push('\n');
        text += section;
    }
    text
}

fn types(messages: &[Message], enums: &[Enum]) -> String {
    messages.iter().map(message).chain(enums.iter().map(enumeration)).collect()
}

fn message(message: &Message) -> String {
    let extension_ranges = message
        .extension_ranges
        .iter()
        .map(|statement| format!("extensions {}{};\n", ranges(&statement.ranges), option_list(&statement.options)));
    let sections = [
        reserved(&message.reserved),
        option_statements(&message.options),
        fields(&message.fields, false),
        message.oneofs.iter().map(oneof).collect(),
        fields(&message.fields, true),
        extension_ranges.collect(),
        message.extends.iter().map(extend).collect(),
        types(&message.messages, &message.enums),
    ];
    block(&format!("message {}", message.name), &sections) + "\n"
}

fn oneof(oneof: &Oneof) -> String {
    let sections = [option_statements(&oneof.options), fields(&oneof.fields, false), fields(&oneof.fields, true)];
    block(&format!("oneof {}", oneof.name), &sections) + "\n"
}

fn extend(extend: &Extend) -> String {
    block(&format!("extend {}", extend.extendee), &[fields(&extend.fields, false)]) + "\n"
}

/// Prints either the groups or the other fields.
fn fields(fields: &[Field], groups: bool) -> String {
    fields.iter().filter(|field| field.is_group() == groups).map(field).collect()
}

fn field(field: &Field) -> String {
    let declaration = format!("{} {} = {}", declared_type(field), field.name, field.number);
    if let Type::Group(members) = &field.ty {
        return block(&declaration, &[fields(members, false)]) + "\n";
    }
    format!("{declaration}{};\n", option_list(&all_options(field)))
}

/// A field's type, after its label if it has one.
pub(super) fn declared_type(field: &Field) -> String {
    let label = match field.label {
        Some(Label::Optional) => "optional ",
        Some(Label::Required) => "required ",
        Some(Label::Repeated) => "repeated ",
        None => "",
    };
    format!("{label}{}", field.ty)
}

/// A field's options, followed by its `default` and its `json_name`.
pub(super) fn all_options(field: &Field) -> Vec<ProtoOption> {
    let default = field.default.iter().map(|default| ProtoOption::new("default", default.written.clone()));
    let json_name = field.json_name.iter().map(|name| ProtoOption::new("json_name", Value::text(name)));
    field.options.iter().cloned().chain(default).chain(json_name).collect()
}

impl Display for Type {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Scalar(scalar) => formatter.write_str(&scalar.as_str_name()["TYPE_".len()..].to_lowercase()),
            Self::Named(name) => formatter.write_str(name),
            Self::Map(key, value) => write!(formatter, "map<{key}, {value}>"),
            Self::Group(_) => formatter.write_str("group"),
        }
    }
}

/// Unlike a message, an enum has no empty lines between its sections.
fn enumeration(enumeration: &Enum) -> String {
    let mut body = reserved(&enumeration.reserved) + &option_statements(&enumeration.options);
    for value in &enumeration.values {
        body += &format!("{} = {}{};\n", value.name, value.number, option_list(&value.options));
    }
    block(&format!("enum {}", enumeration.name), &[body]) + "\n"
}

fn service(service: &Service) -> String {
    let sections = [option_statements(&service.options), service.methods.iter().map(method).collect()];
    block(&format!("service {}", service.name), &sections) + "\n"
}

fn method(method: &Method) -> String {
    let stream = |is_streaming| if is_streaming { "stream " } else { "" };
    let (input, output) = (stream(method.client_streaming), stream(method.server_streaming));
    let declaration = format!("rpc {} ({input}{}) returns ({output}{})", method.name, method.input, method.output);
    match &method.options[..] {
        [] => declaration + ";\n",
        options => block(&declaration, &[option_statements(options)]) + ";\n",
    }
}

fn reserved(statements: &[Vec<Reserved>]) -> String {
    statements.iter().map(|items| format!("reserved {};\n", ranges(items))).collect()
}

fn ranges(items: &[Reserved]) -> String {
    let item = |item: &Reserved| match item {
        Reserved::Name(name) => quote(name),
        Reserved::Numbers(number, None) => number.to_string(),
        Reserved::Numbers(first, Some(MAX_FIELD_NUMBER..)) => format!("{first} to max"),
        Reserved::Numbers(first, Some(last)) => format!("{first} to {last}"),
    };
    items.iter().map(item).collect::<Vec<_>>().join(", ")
}

fn option_statements(options: &[ProtoOption]) -> String {
    options.iter().map(|it| format!("option {};\n", option(it))).collect()
}

/// The options in brackets after a field, with the space before them.
fn option_list(options: &[ProtoOption]) -> String {
    match options {
        [] => String::new(),
        [only] => format!(" [{}]", option(only)),
        several => format!(" [\n{}]", comma_lines(several.iter().map(option))),
    }
}

fn option(option: &ProtoOption) -> String {
    let name = if option.is_extension { format!("({})", option.name) } else { option.name.clone() };
    let path: String = option.path.iter().map(|name| format!(".{name}")).collect();
    match &option.value {
        Value::List(items) if items.len() == 1 => format!("{name}{path} = [{}]", value(&items[0])),
        other => format!("{name}{path} = {}", value(other)),
    }
}

fn value(it: &Value) -> String {
    match it {
        Value::Text(text) => quote(text),
        Value::Word(word) => word.clone(),
        Value::List(items) => format!("[\n{}]", comma_lines(items.iter().map(value))),
        Value::Map(entries) => {
            format!("{{\n{}}}", comma_lines(entries.iter().map(|(key, it)| format!("{key}: {}", value(it)))))
        }
    }
}

fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match ESCAPES.iter().find(|(_, escaped)| *escaped == character) {
            Some((letter, _)) => quoted.extend(['\\', *letter]),
            // Confluent prints this character raw, which no compiler accepts.
            None if character == '\0' => quoted += "\\000",
            None => quoted.push(character),
        }
    }
    quoted + "\""
}

/// Prints `HEAD {…}`, with a line break before each section that is not empty.
fn block(head: &str, sections: &[String]) -> String {
    let sections = sections.iter().filter(|section| !section.is_empty());
    format!("{head} {{{}}}", sections.map(|section| format!("\n{}", indent(section))).collect::<String>())
}

fn comma_lines(items: impl Iterator<Item = String>) -> String {
    indent(&items.collect::<Vec<_>>().join(",\n"))
}

/// Indents each line, even an empty one.
fn indent(text: &str) -> String {
    text.split_terminator('\n').flat_map(|line| ["  ", line, "\n"]).collect()
}
