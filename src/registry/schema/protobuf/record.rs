//! Converts records to and from Protobuf's JSON mapping, with `prost-reflect`.
//!
//! That crate holds a whole message in memory, decodes an `Any` inside an `Any` without limit, and keeps unknown fields
//! silently. So a record's bytes are checked first, which also finds the field at which they stop matching.

use std::io;

use prost_reflect::prost::Message;
use prost_reflect::prost::encoding::{WireType, decode_key, decode_varint};
use prost_reflect::{
    Cardinality, DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, ReflectMessage, SerializeOptions, Value,
};

use super::super::document::{Fault, Json, Under, excerpt};
use super::super::limits::{MAX_RECORD_BYTES, max_converted_bytes};
use super::input;

/// Messages inside each other. Each can be two levels of JSON, and a record is written from up to 128.
const MAX_DEPTH: usize = 60;

/// The values of one record. Each takes up to about 100 bytes while the record is converted.
const MAX_VALUES: usize = 1_000_000;

/// How many values a message counts as, without its fields.
const VALUES_PER_MESSAGE: usize = 10;

/// The payload of an `Any` is copied, and this many of its bytes count as one value.
const BYTES_PER_VALUE: usize = 32;

/// Prints a record as Confluent's console consumer does: with camel-case names, and with the fields that have their
/// default value. The keys of a map are sorted.
pub(super) fn decode(ty: &MessageDescriptor, data: &[u8]) -> Result<String, Fault> {
    if data.len() > MAX_RECORD_BYTES {
        return Err(Fault::new(format_args!("the record has more than {MAX_RECORD_BYTES} bytes")));
    }
    let message = Checker::default().decode(ty, data, 0)?;
    let mut text = BoundedText { bytes: Vec::new(), limit: max_converted_bytes(data.len()) };
    let options = SerializeOptions::new().skip_default_fields(false);
    message.serialize_with_options(&mut serde_json::Serializer::new(&mut text), &options).map_err(Fault::new)?;
    let mut json = Json::parse_record(&String::from_utf8_lossy(&text.bytes))?;
    visit_values(&mut json, &Kind::Message(ty.clone()), &|json, kind| match (json, kind.as_message()) {
        (Json::Object(map), Some(ty)) if ty.is_map_entry() => map.sort_keys(),
        (json, Some(ty)) if is_well_known(ty) => json.sort_keys(),
        _ => {}
    });
    Ok(json.to_string())
}

/// Takes a field by its name or by its camel-case name.
pub(super) fn encode(ty: &MessageDescriptor, text: &str) -> Result<Vec<u8>, Fault> {
    let json = Json::parse_record(text)?;
    Checker::default().count(count_values(&json))?;
    let (value, mut track) = (input::prepare(json, ty)?, serde_path_to_error::Track::new());
    let message = DynamicMessage::deserialize(ty.clone(), serde_path_to_error::Deserializer::new(value, &mut track));
    let data = message.map_err(|error| json_fault(&error, &track.path()))?.encode_to_vec();
    Checker::default().decode(ty, &data, 0)?;
    Ok(data)
}

fn json_fault(error: &serde_json::Error, path: &serde_path_to_error::Path) -> Fault {
    let cause: String = error.to_string().chars().take(200).collect();
    path.iter().rev().fold(Fault::new(cause), |fault, segment| match segment {
        serde_path_to_error::Segment::Seq { index } => fault.under(index),
        serde_path_to_error::Segment::Map { key } => fault.under(key),
        _ => fault,
    })
}

fn count_values(json: &Json) -> usize {
    match json {
        Json::Array(items) => 1 + items.iter().map(count_values).sum::<usize>(),
        Json::Object(object) => VALUES_PER_MESSAGE + object.values().map(count_values).sum::<usize>(),
        _ => 1,
    }
}

/// Calls `visit` with each value and its type. A map has the type of its entries. Well-known types are not entered.
fn visit_values(json: &mut Json, kind: &Kind, visit: &impl Fn(&mut Json, &Kind)) {
    visit(json, kind);
    match (json, kind.as_message()) {
        (Json::Array(items), _) => items.iter_mut().for_each(|item| visit_values(item, kind, visit)),
        (Json::Object(object), Some(ty)) if !is_well_known(ty) => {
            for (key, value) in object.iter_mut() {
                let field = match ty.is_map_entry() {
                    true => ty.get_field(2),
                    false => ty.get_field_by_json_name(key).or_else(|| ty.get_field_by_name(key)),
                };
                field.inspect(|field| visit_values(value, &field.kind(), visit));
            }
        }
        _ => {}
    }
}

fn is_well_known(ty: &MessageDescriptor) -> bool {
    ty.package_name() == "google.protobuf"
}

#[derive(Default)]
struct Checker {
    values: usize,
}

impl Checker {
    fn decode(&mut self, ty: &MessageDescriptor, data: &[u8], depth: usize) -> Result<DynamicMessage, Fault> {
        self.check_fields(ty, &mut { data }, None, depth)?;
        let message = DynamicMessage::decode(ty.clone(), data).map_err(Fault::new)?;
        self.check_message(&message, depth)?;
        Ok(message)
    }

    /// Reads fields to the end of the data, or to the end of the group that has this number.
    fn check_fields(
        &mut self,
        ty: &MessageDescriptor,
        data: &mut &[u8],
        group: Option<u32>,
        depth: usize,
    ) -> Result<(), Fault> {
        if depth >= MAX_DEPTH {
            return Err(Fault::new(format_args!("the record is nested more than {MAX_DEPTH} messages deep")));
        }
        self.count(VALUES_PER_MESSAGE + ty.fields().len())?;
        while !data.is_empty() || group.is_some() {
            let (number, wire_type) = decode_key(data).map_err(|_| Fault::new("a field's tag is malformed"))?;
            if wire_type == WireType::EndGroup && group == Some(number) {
                break;
            }
            let (name, kind, is_list, is_group) = match (ty.get_field(number), ty.get_extension(number)) {
                (Some(it), _) => (it.name().to_owned(), it.kind(), it.is_list(), it.is_group()),
                (_, Some(it)) => (it.json_name().to_owned(), it.kind(), it.is_list(), it.is_group()),
                _ => return Err(Fault::new(format_args!("'{}' has no field {number}", ty.full_name()))),
            };
            match (&kind, wire_type) {
                (Kind::Message(ty), WireType::StartGroup) if is_group => {
                    self.check_fields(ty, data, Some(number), depth + 1)
                }
                _ if is_list && wire_type == WireType::LengthDelimited && kind.wire_type() != wire_type => {
                    self.check_packed(&kind, data)
                }
                _ if is_group || kind.wire_type() != wire_type => {
                    Err(Fault::new(format_args!("the wire type {} does not fit the field's type", wire_type as u8)))
                }
                _ => self.check_value(&kind, data, depth),
            }
            .under(name)?;
        }
        Ok(())
    }

    fn check_packed(&mut self, kind: &Kind, data: &mut &[u8]) -> Result<(), Fault> {
        let mut items = take_delimited(data)?;
        while !items.is_empty() {
            self.check_value(kind, &mut items, 0)?;
        }
        Ok(())
    }

    fn check_value(&mut self, kind: &Kind, data: &mut &[u8], depth: usize) -> Result<(), Fault> {
        self.count(1)?;
        match (kind, kind.wire_type()) {
            (Kind::Message(ty), _) => self.check_fields(ty, &mut take_delimited(data)?, None, depth + 1),
            (Kind::String, _) => {
                str::from_utf8(take_delimited(data)?).map(drop).map_err(|_| Fault::new("the string is not UTF-8"))
            }
            (Kind::Bytes, _) => take_delimited(data).map(drop),
            (_, WireType::ThirtyTwoBit) => take(data, 4).map(drop),
            (_, WireType::SixtyFourBit) => take(data, 8).map(drop),
            _ => take_varint(data).map(drop),
        }
    }

    /// Checks what shows only once the occurrences of each field are merged: required fields, and each `Any`.
    fn check_message(&mut self, message: &DynamicMessage, depth: usize) -> Result<(), Fault> {
        let ty = message.descriptor();
        let is_missing =
            |field: &FieldDescriptor| field.cardinality() == Cardinality::Required && !message.has_field(field);
        if let Some(field) = ty.fields().find(is_missing) {
            return Err(Fault::new("the required field is missing").under(field.name()));
        }
        if ty.full_name() == "google.protobuf.Any" {
            return self.check_any(message, depth);
        }
        message.fields().try_for_each(|(field, value)| self.check_nested(value, depth).under(field.name()))?;
        message.extensions().try_for_each(|(field, value)| self.check_nested(value, depth).under(field.json_name()))
    }

    fn check_nested(&mut self, value: &Value, depth: usize) -> Result<(), Fault> {
        match value {
            Value::Message(message) => self.check_message(message, depth + 1),
            Value::List(items) => {
                items.iter().enumerate().try_for_each(|(index, item)| self.check_nested(item, depth).under(index))
            }
            Value::Map(entries) => entries.values().try_for_each(|value| self.check_nested(value, depth + 1)),
            _ => Ok(()),
        }
    }

    fn check_any(&mut self, message: &DynamicMessage, depth: usize) -> Result<(), Fault> {
        let any: prost_reflect::prost_types::Any = message.transcode_to().map_err(Fault::new)?;
        let name = any.type_url.rsplit('/').next().unwrap_or_default();
        let Some(ty) = message.descriptor().parent_pool().get_message_by_name(name) else {
            return Err(Fault::new(format_args!("the type '{}' of an Any is not in the schema", excerpt(name))));
        };
        self.count(any.value.len() / BYTES_PER_VALUE)?;
        self.decode(&ty, &any.value, depth + 1).map(drop)
    }

    fn count(&mut self, values: usize) -> Result<(), Fault> {
        self.values += values;
        if self.values > MAX_VALUES {
            return Err(Fault::new(format_args!("the record has more than {MAX_VALUES} values")));
        }
        Ok(())
    }
}

fn take_varint(data: &mut &[u8]) -> Result<u64, Fault> {
    decode_varint(data).map_err(|_| Fault::new("a varint is malformed"))
}

fn take_delimited<'a>(data: &mut &'a [u8]) -> Result<&'a [u8], Fault> {
    let length = take_varint(data)?;
    take(data, usize::try_from(length).unwrap_or(usize::MAX))
}

fn take<'a>(data: &mut &'a [u8], length: usize) -> Result<&'a [u8], Fault> {
    data.split_off(..length).ok_or_else(|| Fault::new("the record ends inside the value"))
}

struct BoundedText {
    bytes: Vec<u8>,
    limit: usize,
}

impl io::Write for BoundedText {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.bytes.len() + bytes.len() > self.limit {
            return Err(io::Error::other(format!("the record has more than {} bytes as JSON", self.limit)));
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
