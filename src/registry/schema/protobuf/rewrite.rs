//! Rewrites a file into the forms that differ from its stored one.

use std::collections::HashSet;
use std::mem::take;

use super::file::{Enum, Extend, ExtensionRanges, Field, File, Message, ProtoOption, Reserved, Syntax, Type, Value};
use super::file::{camel_case, group_by_key, join};
use super::names::Names;
use super::printer;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// Confluent's `normalize`: full type names, maps as maps, and everything sorted but the types and services.
    Normalized,
    /// What is the same in a file's text and in its descriptor. It is the normalised form, except that fields and enum
    /// values keep their order, numbers keep their digits, and a `json_name` that changes nothing is dropped.
    /// A descriptor from a client loses its custom options, so they can be left out.
    Comparable { has_custom_options: bool },
}

pub(super) fn rewrite(file: &File, names: &Names, form: Form) -> File {
    let rewriter = Rewriter { names, form };
    let mut file = file.clone();
    let scope = &file.package;
    file.syntax = file.syntax.filter(|syntax| *syntax == Syntax::Proto3);
    for imports in [&mut file.imports, &mut file.public_imports] {
        imports.sort();
        imports.dedup();
    }
    rewriter.options(scope, &mut file.options);
    rewriter.types(scope, &mut file.messages, &mut file.enums);
    rewriter.extends(scope, &mut file.extends);
    for service in &mut file.services {
        rewriter.options(scope, &mut service.options);
        for method in &mut service.methods {
            rewriter.qualify(scope, &mut method.input);
            rewriter.qualify(scope, &mut method.output);
            rewriter.options(scope, &mut method.options);
        }
    }
    file
}

struct Rewriter<'a> {
    names: &'a Names<'a>,
    form: Form,
}

impl Rewriter<'_> {
    fn types(&self, scope: &str, messages: &mut Vec<Message>, enums: &mut [Enum]) {
        messages.retain(|message| message.map_entry().is_none());
        for message in messages {
            self.message(&join(scope, &message.name), message);
        }
        for enumeration in enums {
            let scope = &join(scope, &enumeration.name);
            enumeration.reserved = one_by_one(take(&mut enumeration.reserved));
            self.options(scope, &mut enumeration.options);
            enumeration.values.iter_mut().for_each(|value| self.options(scope, &mut value.options));
            if self.form == Form::Normalized {
                enumeration.values.sort_by(|one, other| (one.number, &one.name).cmp(&(other.number, &other.name)));
            }
        }
    }

    fn message(&self, scope: &str, message: &mut Message) {
        message.reserved = one_by_one(take(&mut message.reserved));
        self.options(scope, &mut message.options);
        self.fields(scope, &mut message.fields);
        for oneof in &mut message.oneofs {
            self.options(scope, &mut oneof.options);
            self.fields(scope, &mut oneof.fields);
        }
        if self.form == Form::Normalized {
            message.oneofs.sort_by_key(|oneof| oneof.fields.first().map(|field| field.number));
        }
        for ExtensionRanges { ranges, mut options } in take(&mut message.extension_ranges) {
            self.options(scope, &mut options);
            let statement = |ranges| ExtensionRanges { ranges, options: options.clone() };
            message.extension_ranges.extend(one_by_one(vec![ranges]).into_iter().map(statement));
        }
        message.extension_ranges.sort_by(|one, other| one.ranges.cmp(&other.ranges));
        self.extends(scope, &mut message.extends);
        self.types(scope, &mut message.messages, &mut message.enums);
    }

    /// Joins the statements that extend the same message.
    fn extends(&self, scope: &str, extends: &mut Vec<Extend>) {
        extends.iter_mut().for_each(|extend| self.qualify(scope, &mut extend.extendee));
        for (extendee, fields) in group_by_key(take(extends).into_iter().map(|it| (it.extendee, it.fields))) {
            let mut fields = fields.concat();
            self.fields(scope, &mut fields);
            extends.push(Extend { extendee, fields });
        }
    }

    fn fields(&self, scope: &str, fields: &mut [Field]) {
        if self.form == Form::Normalized {
            fields.sort_by_key(|field| field.number);
        }
        for field in fields {
            if let Type::Named(name) = &field.ty
                && let Some((_, definition)) = self.names.find_type(scope, name)
                && let Some((key, value)) = definition.message.and_then(Message::map_entry)
            {
                (field.label, field.ty) = (None, Type::Map(key.clone().into(), value.clone().into()));
            }
            self.field_type(scope, &mut field.ty);
            if self.form != Form::Normalized {
                field.json_name.take_if(|name| *name == camel_case(&field.name));
                field.default.iter_mut().for_each(|default| default.written = Value::text(&default.in_descriptor));
            }
            // These two are sorted among the other options.
            field.options = printer::all_options(field);
            (field.default, field.json_name) = (None, None);
            self.options(scope, &mut field.options);
        }
    }

    fn field_type(&self, scope: &str, ty: &mut Type) {
        match ty {
            Type::Scalar(_) => {}
            Type::Named(name) => self.qualify(scope, name),
            Type::Map(_, value) => self.field_type(scope, value),
            Type::Group(fields) => self.fields(scope, fields),
        }
    }

    fn qualify(&self, scope: &str, name: &mut String) {
        if let Some((full_name, _)) = self.names.find_type(scope, name) {
            *name = format!(".{full_name}");
        }
    }

    /// Sorts options by their full names, and merges those that set parts of one extension.
    fn options(&self, scope: &str, options: &mut Vec<ProtoOption>) {
        if self.form == (Form::Comparable { has_custom_options: false }) {
            remove_custom_options(options);
        }
        let resolve = |mut option: ProtoOption| {
            let mut is_singular_extension = false;
            if option.is_extension
                && let Some((name, is_repeated)) = self.names.find_extension(scope, &option.name)
            {
                option = ProtoOption { name, value: option.nested_value(), path: Vec::new(), is_extension: true };
                is_singular_extension = !is_repeated;
            }
            ((option.name.clone(), is_singular_extension), option)
        };
        let mut groups = group_by_key(take(options).into_iter().map(resolve));
        groups.sort_by(|(one, _), (other, _)| one.cmp(other));
        for ((_, is_singular_extension), mut group) in groups {
            if is_singular_extension && group.len() > 1 {
                let value = merge(group.iter().map(|option| &option.value));
                group = vec![ProtoOption { value, ..group.swap_remove(0) }];
            }
            for option in &mut group {
                match &mut option.value {
                    // Unlike a list inside a value, this one stays a list if it has one item.
                    Value::List(items) => items.iter_mut().for_each(|item| self.value(scope, item)),
                    value => self.value(scope, value),
                }
            }
            options.append(&mut group);
        }
    }

    fn value(&self, scope: &str, value: &mut Value) {
        match value {
            Value::Word(word) if self.form == Form::Normalized => *word = decimal(word).unwrap_or_else(|| take(word)),
            Value::Text(_) | Value::Word(_) => {}
            Value::List(items) => {
                items.iter_mut().for_each(|item| self.value(scope, item));
                if items.len() == 1 {
                    *value = items.remove(0);
                }
            }
            Value::Map(entries) => {
                entries.retain(|(_, value)| !value.items().is_empty());
                for (key, value) in entries.iter_mut() {
                    let extension = key.strip_prefix('[').and_then(|key| key.strip_suffix(']'));
                    if let Some((name, _)) = extension.and_then(|name| self.names.find_extension(scope, name)) {
                        *key = format!("[{name}]");
                    }
                    self.value(scope, value);
                }
                entries.sort_by(|(one, _), (other, _)| one.cmp(other));
            }
        }
    }
}

/// Gives each item a statement of its own, in order.
fn one_by_one(statements: Vec<Vec<Reserved>>) -> Vec<Vec<Reserved>> {
    let shorten = |item| match item {
        Reserved::Numbers(first, last) => vec![Reserved::Numbers(first, last.filter(|last| *last != first))],
        name => vec![name],
    };
    let mut statements: Vec<_> = statements.into_iter().flatten().map(shorten).collect();
    statements.sort();
    statements
}

/// Merges maps, in which a repeated key gets each of its values once. Any other value replaces what came before it.
fn merge<'a>(values: impl Iterator<Item = &'a Value>) -> Value {
    let (mut entries, mut last) = (Vec::new(), None);
    for value in values {
        last = if let Value::Map(more) = value {
            entries.extend(more.iter().cloned());
            None
        } else {
            entries.clear();
            Some(value.clone())
        };
    }
    let merged = group_by_key(entries).into_iter().map(|(key, mut values)| {
        if values.len() == 1 {
            return (key, values.remove(0));
        }
        let mut seen = HashSet::new();
        (key, Value::List(values.iter().flat_map(Value::items).filter(|item| seen.insert(*item)).cloned().collect()))
    });
    last.unwrap_or_else(|| Value::Map(merged.collect()))
}

/// Prints a number as Java's `DecimalFormat` does: in base 10, with at most three decimals. `None` for any other word.
fn decimal(word: &str) -> Option<String> {
    let (sign, digits) = word.strip_prefix('-').map_or(("", word), |digits| ("-", digits));
    if !digits.starts_with(|first: char| first.is_ascii_digit()) {
        return None;
    }
    let integer = match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        Some(hexadecimal) => u128::from_str_radix(hexadecimal, 16),
        None => u128::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    if let Ok(integer) = integer {
        return Some(format!("{sign}{integer}"));
    }
    // The digits of a larger number would be an integer that the parser refuses.
    let number = digits.trim_end_matches(['f', 'F']).parse::<f64>().ok().filter(|number| *number < i64::MAX as f64)?;
    Some(format!("{sign}{}", format!("{number:.3}").trim_end_matches('0').trim_end_matches('.')))
}

/// Confluent's `format=ignore_extensions`: no extensions, and no custom options but its own.
pub(super) fn without_extensions(file: &File) -> File {
    fn fields(members: &mut [Field]) {
        for field in members {
            remove_custom_options(&mut field.options);
            if let Type::Group(members) = &mut field.ty {
                fields(members);
            }
        }
    }
    fn types(messages: &mut [Message], enums: &mut [Enum]) {
        for message in messages {
            (message.extension_ranges, message.extends) = (Vec::new(), Vec::new());
            remove_custom_options(&mut message.options);
            fields(&mut message.fields);
            for oneof in &mut message.oneofs {
                remove_custom_options(&mut oneof.options);
                fields(&mut oneof.fields);
            }
            types(&mut message.messages, &mut message.enums);
        }
        for enumeration in enums {
            remove_custom_options(&mut enumeration.options);
            enumeration.values.iter_mut().for_each(|value| remove_custom_options(&mut value.options));
        }
    }
    let mut file = File { extends: Vec::new(), ..file.clone() };
    remove_custom_options(&mut file.options);
    types(&mut file.messages, &mut file.enums);
    for service in &mut file.services {
        remove_custom_options(&mut service.options);
        service.methods.iter_mut().for_each(|method| remove_custom_options(&mut method.options));
    }
    file
}

fn remove_custom_options(options: &mut Vec<ProtoOption>) {
    options.retain(|option| !option.is_extension || option.name.starts_with("confluent."));
}
