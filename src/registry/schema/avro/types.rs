//! The types of an Avro schema. They refer to each other by index, since a record can contain itself.

use std::ops::Index;

use indexmap::{IndexMap, IndexSet};

use super::super::document::{Json, Object};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct TypeId(u32);

#[derive(Default)]
pub(super) struct Types(Vec<Type>);

pub(super) struct Type {
    pub(super) kind: Kind,
    /// The keys that Avro gives no meaning to, and those of a logical type.
    pub(super) properties: Object,
}

pub(super) enum Kind {
    Primitive(Primitive),
    Array(TypeId),
    Map(TypeId),
    /// The branches, by [`Type::full_name`].
    Union(IndexMap<String, TypeId>),
    Record(Box<Record>),
    Enum(Box<Enum>),
    Fixed(Box<Fixed>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Primitive {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
}

pub(super) struct Record {
    pub(super) named: Named,
    /// Whether it was declared as an `error`.
    pub(super) is_error: bool,
    pub(super) fields: IndexMap<String, Field>,
}

pub(super) struct Field {
    pub(super) type_id: TypeId,
    pub(super) doc: Option<String>,
    pub(super) default: Option<Json>,
    /// `descending` or `ignore`, or none for the default.
    pub(super) order: Option<&'static str>,
    pub(super) aliases: IndexSet<String>,
    pub(super) properties: Object,
}

pub(super) struct Enum {
    pub(super) named: Named,
    pub(super) symbols: IndexSet<String>,
    pub(super) default: Option<String>,
}

pub(super) struct Fixed {
    pub(super) named: Named,
    pub(super) size: usize,
}

/// What records, enums and fixed types have in common.
pub(super) struct Named {
    pub(super) name: Name,
    pub(super) doc: Option<String>,
    pub(super) aliases: IndexSet<Name>,
}

/// A full name: the namespace and a dot, if there is one, and then the simple name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Name(String);

impl Types {
    pub(super) fn add(&mut self, kind: Kind, properties: Object) -> TypeId {
        self.0.push(Type { kind, properties });
        TypeId(u32::try_from(self.0.len() - 1).expect("the size of the texts bounds the count of types"))
    }

    pub(super) fn set_fields(&mut self, id: TypeId, fields: IndexMap<String, Field>) {
        if let Kind::Record(record) = &mut self.0[id.0 as usize].kind {
            record.fields = fields;
        }
    }
}

impl Index<TypeId> for Types {
    type Output = Type;

    fn index(&self, id: TypeId) -> &Type {
        &self.0[id.0 as usize]
    }
}

impl Type {
    pub(super) fn named(&self) -> Option<&Named> {
        match &self.kind {
            Kind::Record(record) => Some(&record.named),
            Kind::Enum(symbols) => Some(&symbols.named),
            Kind::Fixed(fixed) => Some(&fixed.named),
            _ => None,
        }
    }

    /// Confluent's serializers write a record whose whole schema is `bytes` without a length, whatever its logical type.
    pub(super) fn is_bytes(&self) -> bool {
        matches!(self.kind, Kind::Primitive(Primitive::Bytes))
    }

    /// The name that tells it from the other branches of a union.
    pub(super) fn full_name(&self) -> &str {
        self.named().map_or(self.keyword(), |named| named.name.full())
    }

    pub(super) fn keyword(&self) -> &'static str {
        match &self.kind {
            Kind::Primitive(primitive) => primitive.keyword(),
            Kind::Array(_) => "array",
            Kind::Map(_) => "map",
            Kind::Union(_) => "union",
            Kind::Record(_) => "record",
            Kind::Enum(_) => "enum",
            Kind::Fixed(_) => "fixed",
        }
    }
}

impl Primitive {
    pub(super) fn from_keyword(keyword: &str) -> Option<Self> {
        [Self::Null, Self::Boolean, Self::Int, Self::Long, Self::Float, Self::Double, Self::Bytes, Self::String]
            .into_iter()
            .find(|primitive| primitive.keyword() == keyword)
    }

    pub(super) fn keyword(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean => "boolean",
            Self::Int => "int",
            Self::Long => "long",
            Self::Float => "float",
            Self::Double => "double",
            Self::Bytes => "bytes",
            Self::String => "string",
        }
    }
}

impl Name {
    /// A name with a dot has its own namespace. The empty namespace is none.
    pub(super) fn new(name: &str, namespace: &str) -> Self {
        let (namespace, simple) = name.rsplit_once('.').unwrap_or((namespace, name));
        Self(if namespace.is_empty() { simple.to_owned() } else { format!("{namespace}.{simple}") })
    }

    pub(super) fn full(&self) -> &str {
        &self.0
    }

    pub(super) fn simple(&self) -> &str {
        self.0.rsplit_once('.').map_or(&self.0, |(_, simple)| simple)
    }

    pub(super) fn namespace(&self) -> &str {
        self.0.rsplit_once('.').map_or("", |(namespace, _)| namespace)
    }

    /// How it is written inside `namespace`. A simple name that is a keyword keeps its namespace.
    pub(super) fn within(&self, namespace: &str) -> &str {
        let simple = self.simple();
        let is_keyword = Primitive::from_keyword(simple).is_some()
            || matches!(simple, "record" | "enum" | "array" | "map" | "union" | "fixed");
        if self.namespace() == namespace && !is_keyword { simple } else { self.full() }
    }
}
