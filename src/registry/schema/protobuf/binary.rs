//! Reads a serialized `FileDescriptorProto`, which Confluent's Python and JavaScript clients send in base64.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use prost_reflect::prost::Message;
use prost_reflect::prost_types::FileDescriptorProto;
use prost_reflect::{DynamicMessage, Kind, ReflectMessage};

use super::file::{File, ProtoOption, Value};
use super::reader::{self, Source};
use super::{Invalid, built_in};

/// The standard options that Confluent keeps of a descriptor, in the order in which it prints them.
const KEPT_OPTIONS: &str = "java_package java_outer_classname java_multiple_files java_generate_equals_and_hash \
    java_string_check_utf8 optimize_for go_package cc_generic_services java_generic_services py_generic_services \
    no_standard_descriptor_accessor ctype packed jstype allow_alias deprecated map_entry debug_redact retention \
    targets idempotency_level cc_enable_arenas objc_class_prefix csharp_namespace swift_prefix php_class_prefix \
    php_namespace php_metadata_namespace ruby_package declaration verification";

/// Returns `None` if the text is not a descriptor in base64.
pub(super) fn read_base64(text: &str) -> Option<Result<File, Invalid>> {
    let config = GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
    let bytes = GeneralPurpose::new(&base64::alphabet::STANDARD, config).decode(text).ok()?;
    let descriptor = FileDescriptorProto::decode(&bytes[..]).ok()?;
    if descriptor.name.is_none() && descriptor.message_type.is_empty() && descriptor.enum_type.is_empty() {
        return None;
    }
    let with_extensions = DynamicMessage::decode(built_in::file_descriptor_type(), &bytes[..]).ok()?;
    Some(reader::read(&descriptor, &Binary(with_extensions)))
}

/// Reads a descriptor that has no options but standard ones.
pub(super) fn read(descriptor: &FileDescriptorProto) -> Result<File, Invalid> {
    reader::read(descriptor, &Binary(descriptor.transcode_to_dynamic()))
}

struct Binary(DynamicMessage);

impl Source for Binary {
    fn options(&self, path: &[i32]) -> Result<Vec<ProtoOption>, Invalid> {
        let Some(message) = message_at(&self.0, path) else { return Ok(Vec::new()) };
        let mut options = Vec::new();
        for name in KEPT_OPTIONS.split(' ') {
            if let Some((field, value)) = message.fields().find(|(field, _)| field.name() == name) {
                let value = to_value(value, &field.kind());
                options.extend(value.items().iter().map(|item| ProtoOption::new(name, item.clone())));
            }
        }
        // The only known extensions are those of `confluent/meta.proto`. Confluent drops the others too.
        for (extension, value) in message.extensions() {
            let value = to_value(value, &extension.kind());
            if value != Value::Map(Vec::new()) {
                options.push(ProtoOption { is_extension: true, ..ProtoOption::new(extension.full_name(), value) });
            }
        }
        Ok(options)
    }
}

/// Follows pairs of a field's number and an index, and then the number of a singular field.
fn message_at<'a>(message: &'a DynamicMessage, path: &[i32]) -> Option<&'a DynamicMessage> {
    let (number, rest) = path.split_first()?;
    let (_, value) = message.fields().find(|(field, _)| field.number() == *number as u32)?;
    match rest.split_first() {
        Some((index, rest)) => message_at(value.as_list()?.get(*index as usize)?.as_message()?, rest),
        None => value.as_message(),
    }
}

fn to_value(value: &prost_reflect::Value, kind: &Kind) -> Value {
    use prost_reflect::Value as Decoded;
    match value {
        Decoded::String(text) => Value::text(text),
        Decoded::List(items) => Value::List(items.iter().map(|item| to_value(item, kind)).collect()),
        Decoded::EnumNumber(number) => match kind.as_enum().and_then(|values| values.get_value(*number)) {
            Some(value) => Value::word(value.name()),
            None => Value::word(number),
        },
        Decoded::Message(message) => {
            let entry = |(field, value): (prost_reflect::FieldDescriptor, _)| {
                (field.name().to_owned(), to_value(value, &field.kind()))
            };
            let mut entries: Vec<_> = message.fields().map(entry).collect();
            // Confluent prints the value of a decimal's two parameters before their key.
            if let [(name, Value::Text(key)), _] = &entries[..]
                && matches!((&**name, &**key), ("key", "precision" | "scale"))
            {
                entries.reverse();
            }
            Value::Map(entries)
        }
        Decoded::Bool(value) => Value::word(value),
        // A kept option has no other type of number.
        number => Value::word(number.as_i32().unwrap_or_default()),
    }
}
