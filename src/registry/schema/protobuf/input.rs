//! Prepares a record's JSON for `prost-reflect`, so that each number is stored as it was written or is refused.
//!
//! That crate rounds a number to fit its field, and reads an integer through a `double` if it has a point, an exponent
//! or more than 64 bits. `serde_json` can also miss the last bit of a `double`, so it is given values and not text.

use std::ops::RangeInclusive;

use prost_reflect::{Kind, MessageDescriptor};
use serde_json::Value;

use super::super::decimal::Decimal;
use super::super::document::{Fault, Json, Object, Under};
use super::super::float::{self, Float, NOT_FINITE};

/// The levels of JSON, which bound the recursion of `prost-reflect`. No record within the limit on messages has more.
const MAX_LEVELS: usize = 128;

/// The digits after the point in a `Timestamp` or a `Duration`.
const NANOSECOND_DIGITS: usize = 9;

pub(super) fn prepare(json: Json, ty: &MessageDescriptor) -> Result<Value, Fault> {
    convert(json, &Expected::of_message(ty.clone()), 0)
}

/// What a value is read as. The items of an array are read as the array is.
#[derive(Clone)]
enum Expected {
    Integer(RangeInclusive<i128>),
    Float,
    Double,
    /// A `Timestamp` or a `Duration`.
    Time,
    /// A `Struct`, a `ListValue` or a `Value`, whose numbers are doubles.
    Untyped,
    Any(MessageDescriptor),
    Message(MessageDescriptor),
    Map(Box<Self>),
    /// A type without numbers, or an unknown field. `prost-reflect` refuses a number here.
    Other,
}

impl Expected {
    fn of(kind: Kind) -> Self {
        match kind {
            Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 | Kind::Enum(_) => {
                Self::Integer(i32::MIN.into()..=i32::MAX.into())
            }
            Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => Self::Integer(i64::MIN.into()..=i64::MAX.into()),
            Kind::Uint32 | Kind::Fixed32 => Self::Integer(0..=u32::MAX.into()),
            Kind::Uint64 | Kind::Fixed64 => Self::Integer(0..=u64::MAX.into()),
            Kind::Float => Self::Float,
            Kind::Double => Self::Double,
            Kind::Message(ty) => Self::of_message(ty),
            Kind::Bool | Kind::String | Kind::Bytes => Self::Other,
        }
    }

    fn of_message(ty: MessageDescriptor) -> Self {
        match ty.full_name().strip_prefix("google.protobuf.") {
            Some("Int32Value") => Self::of(Kind::Int32),
            Some("Int64Value") => Self::of(Kind::Int64),
            Some("UInt32Value") => Self::of(Kind::Uint32),
            Some("UInt64Value") => Self::of(Kind::Uint64),
            Some("FloatValue") => Self::Float,
            Some("DoubleValue") => Self::Double,
            Some("Timestamp" | "Duration") => Self::Time,
            Some("Struct" | "ListValue" | "Value") => Self::Untyped,
            Some("Any") => Self::Any(ty),
            _ => Self::Message(ty),
        }
    }

    /// What the members of `object` are read as. Those of an `Any` are the fields of the type that it names, or else
    /// its `value` is that type's own form.
    fn of_object(&self, object: &Object) -> Self {
        let Self::Any(any) = self else { return self.clone() };
        let name = object.get("@type").and_then(Json::as_str).and_then(|url| url.rsplit('/').next());
        match name.and_then(|name| any.parent_pool().get_message_by_name(name)).map(Self::of_message) {
            Some(message @ Self::Message(_)) => message,
            Some(value) => Self::Map(value.into()),
            None => Self::Other,
        }
    }

    fn of_member(&self, key: &str) -> Self {
        match self {
            Self::Untyped => Self::Untyped,
            Self::Map(value) => (**value).clone(),
            Self::Message(ty) => match ty.get_field_by_json_name(key).or_else(|| ty.get_field_by_name(key)) {
                Some(field) => match field.kind() {
                    Kind::Message(entry) if field.is_map() => {
                        Self::Map(Self::of(entry.map_entry_value_field().kind()).into())
                    }
                    kind => Self::of(kind),
                },
                None => ty.get_extension_by_json_name(key).map_or(Self::Other, |field| Self::of(field.kind())),
            },
            _ => Self::Other,
        }
    }
}

fn convert(json: Json, expected: &Expected, level: usize) -> Result<Value, Fault> {
    match (json, expected) {
        (Json::Array(_) | Json::Object(_), _) if level == MAX_LEVELS => {
            Err(Fault::new(format_args!("the JSON is nested more than {MAX_LEVELS} deep")))
        }
        (Json::Array(items), _) => {
            let item = |(index, item)| convert(item, expected, level + 1).under(index);
            items.into_iter().enumerate().map(item).collect()
        }
        (Json::Object(object), _) => {
            let (members, is_any) = (expected.of_object(&object), matches!(expected, Expected::Any(_)));
            let member = |(key, value): (String, Json)| {
                let expected = if is_any && key == "@type" { Expected::Other } else { members.of_member(&key) };
                let value = convert(value, &expected, level + 1).under(&key)?;
                Ok((key, value))
            };
            object.into_iter().map(member).collect::<Result<_, _>>().map(Value::Object)
        }
        (Json::Number(text) | Json::String(text), Expected::Float) => float_text::<f32>(text),
        (Json::Number(text) | Json::String(text), Expected::Double) => float_text::<f64>(text),
        (json @ Json::Number(_), Expected::Integer(range)) => integer(&json, range),
        (Json::Number(text), Expected::Untyped) => float::read::<f64>(&text).map(Value::from),
        (Json::Number(text), _) => {
            text.parse().map(Value::Number).or_else(|_| float::nearest::<f64>(&text).map(Value::from))
        }
        (Json::String(text), Expected::Time) if is_finer_than_nanoseconds(&text) => {
            Err(Fault::new(format_args!("{} is more precise than its type", Json::String(text).excerpt())))
        }
        (Json::String(text), _) => Ok(Value::String(text)),
        (Json::Bool(value), _) => Ok(Value::Bool(value)),
        (Json::Null, _) => Ok(Value::Null),
    }
}

/// The number stays in a string, which `prost-reflect` parses as the field's own type.
fn float_text<T: Float>(text: String) -> Result<Value, Fault> {
    if !NOT_FINITE.contains(&text.as_str()) {
        let Ok(Json::Number(number)) = Json::parse(&text) else {
            return Err(Fault::expected("a number", &Json::String(text)));
        };
        float::read::<T>(&number)?;
    }
    Ok(Value::String(text))
}

fn integer(json: &Json, range: &RangeInclusive<i128>) -> Result<Value, Fault> {
    let integer = Decimal::of(json).and_then(|number| number.to_integer()).filter(|integer| range.contains(integer));
    let number = integer.and_then(serde_json::Number::from_i128).map(Value::Number);
    number.ok_or_else(|| Fault::expected(&format!("an integer from {} to {}", range.start(), range.end()), json))
}

fn is_finer_than_nanoseconds(time: &str) -> bool {
    let fraction = time.split_once('.').map_or("", |(_, fraction)| fraction);
    fraction.bytes().take_while(u8::is_ascii_digit).skip(NANOSECOND_DIGITS).any(|digit| digit != b'0')
}
