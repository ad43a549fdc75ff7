//! The kinds of JSON value, by which a union's value finds its branch when it does not name it.

use super::super::document::Json;
use super::logical::LogicalType;
use super::types::{Kind, Primitive, Type};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
}

impl Shape {
    /// The shape that the values of a type usually have.
    pub(super) fn of_type(avro_type: &Type) -> Self {
        match (LogicalType::shown(avro_type), &avro_type.kind) {
            (Some(LogicalType::Decimal { .. }), _) => Self::Number,
            (Some(_), _) | (_, Kind::Primitive(Primitive::Bytes | Primitive::String)) => Self::String,
            (_, Kind::Enum(_) | Kind::Fixed(_)) => Self::String,
            (_, Kind::Primitive(Primitive::Null)) => Self::Null,
            (_, Kind::Primitive(Primitive::Boolean)) => Self::Boolean,
            (_, Kind::Primitive(_)) => Self::Number,
            (_, Kind::Array(_)) => Self::Array,
            (_, Kind::Map(_) | Kind::Record(_) | Kind::Union(_)) => Self::Object,
        }
    }

    pub(super) fn of_value(json: &Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(_) => Self::Boolean,
            Json::Number(_) => Self::Number,
            Json::String(_) => Self::String,
            Json::Array(_) => Self::Array,
            Json::Object(_) => Self::Object,
        }
    }

    pub(super) fn of_text(json: &str) -> Self {
        match json.as_bytes().first() {
            Some(b'n') => Self::Null,
            Some(b't' | b'f') => Self::Boolean,
            Some(b'"') => Self::String,
            Some(b'[') => Self::Array,
            Some(b'{') => Self::Object,
            _ => Self::Number,
        }
    }
}
