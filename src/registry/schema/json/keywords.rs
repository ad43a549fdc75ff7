//! A JSON Schema as checked keywords, with each `$ref` resolved. Validation and comparison both start from these.

use std::collections::{BTreeSet, HashSet};
use std::ops::Index;
use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;

use super::super::decimal::Decimal;
use super::super::document::{Json, Quoted};
use super::pattern::Pattern;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct NodeId(pub(super) usize);

/// The schema, first, and every subschema that it can reach.
pub(super) struct Nodes {
    pub(super) nodes: Vec<Node>,
    /// Whether a validation must note which properties and items it has looked at.
    pub(super) has_unevaluated: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Draft {
    Four,
    Six,
    #[default]
    Seven,
    Of2019,
    Of2020,
}

#[derive(Default)]
pub(super) struct Node {
    pub(super) draft: Draft,
    /// Its value, if the schema is `true` or `false`.
    pub(super) boolean: Option<bool>,
    /// In the order that Confluent reads them, except that those for unevaluated properties and items come last.
    pub(super) keywords: Vec<Keyword>,
    pub(super) annotations: Annotations,
}

/// What a comparison needs to know of the keys that do not validate.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Annotations {
    /// A hash of them. Branches that differ only in these are still two branches.
    pub(super) hash: u64,
    pub(super) has_default: bool,
    /// Whether it has `"connect.type": "bytes"`.
    pub(super) is_connect_bytes: bool,
    /// Whether it has definitions, or a key that JSON Schema does not define.
    pub(super) has_other_keys: bool,
}

pub(super) enum Keyword {
    Ref(NodeId),
    /// `$dynamicRef` or `$recursiveRef`, at the target that it has where it is written.
    DynamicRef(NodeId),
    Type(JsonType),
    /// `type` with an array, even one of a single type.
    Types(Vec<JsonType>),
    Enum(Values),
    Const(Values),
    Combined(Criterion, Vec<NodeId>),
    Not(NodeId),
    Conditional {
        condition: Option<NodeId>,
        then: Option<NodeId>,
        otherwise: Option<NodeId>,
    },
    Limit(Limit, Number),
    /// Draft 4's `exclusiveMinimum` or `exclusiveMaximum`, which if true makes the plain limit exclusive.
    Exclusive(Limit, bool),
    MultipleOf(Number),
    Pattern(Arc<Pattern>),
    /// `format` is not validated, but it counts as a keyword for strings in a comparison.
    Format,
    /// `readOnly` or `writeOnly` from 2019-09 on, which only changes how a comparison groups the other keywords.
    Access,
    Properties(IndexMap<String, NodeId>),
    PatternProperties(Vec<(Arc<Pattern>, NodeId)>),
    AdditionalProperties(NodeId),
    UnevaluatedProperties(NodeId),
    PropertyNames(NodeId),
    Required(Vec<String>),
    Dependencies(Vec<(String, Dependency)>),
    /// One schema for all items.
    Items(NodeId),
    /// `prefixItems`, or `items` with an array.
    Tuple(Vec<NodeId>),
    /// The schema of the items after a tuple. Without a tuple it has no effect.
    AdditionalItems(NodeId),
    UnevaluatedItems(NodeId),
    Contains {
        schema: NodeId,
        min: Option<Number>,
        max: Option<Number>,
    },
    UniqueItems(bool),
}

pub(super) enum Dependency {
    Required(Vec<String>),
    Schema(NodeId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum JsonType {
    Null,
    Boolean,
    Integer,
    Number,
    String,
    Array,
    Object,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Criterion {
    All,
    Any,
    One,
}

/// A keyword that bounds a number, or the size of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Limit {
    Maximum,
    Minimum,
    ExclusiveMaximum,
    ExclusiveMinimum,
    MaxLength,
    MinLength,
    MaxItems,
    MinItems,
    MaxContains,
    MinContains,
    MaxProperties,
    MinProperties,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Number {
    pub(super) value: Decimal,
    pub(super) text: String,
}

/// The values of an `enum` or a `const`.
pub(super) struct Values {
    /// With sorted keys. Confluent compares schemas by these, so `1` is not `1.0`.
    pub(super) texts: BTreeSet<String>,
    /// Each value's [`value_key`].
    pub(super) keys: HashSet<String>,
}

impl Nodes {
    pub(super) const ROOT: NodeId = NodeId(0);
}

impl Index<NodeId> for Nodes {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }
}

impl Draft {
    /// The draft that a `$schema` names.
    pub(super) fn of_uri(uri: &str) -> Option<Self> {
        let path = uri.strip_prefix("http://").or_else(|| uri.strip_prefix("https://"))?;
        match path.strip_suffix('#').unwrap_or(path).strip_prefix("json-schema.org/")? {
            "schema" | "draft-04/schema" => Some(Self::Four),
            "draft-06/schema" => Some(Self::Six),
            "draft-07/schema" => Some(Self::Seven),
            "draft/2019-09/schema" => Some(Self::Of2019),
            "draft/2020-12/schema" => Some(Self::Of2020),
            _ => None,
        }
    }

    /// From 2019-09 on, Confluent reads a schema with another library.
    pub(super) fn is_modern(self) -> bool {
        self >= Self::Of2019
    }

    pub(super) fn id_keyword(self) -> &'static str {
        if self == Self::Four { "id" } else { "$id" }
    }
}

impl JsonType {
    pub(super) fn from_name(name: &str) -> Option<Self> {
        [Self::Null, Self::Boolean, Self::Integer, Self::Number, Self::String, Self::Array, Self::Object]
            .into_iter()
            .find(|json_type| json_type.name() == name)
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean => "boolean",
            Self::Integer => "integer",
            Self::Number => "number",
            Self::String => "string",
            Self::Array => "array",
            Self::Object => "object",
        }
    }
}

impl Criterion {
    pub(super) fn keyword(self) -> &'static str {
        match self {
            Self::All => "allOf",
            Self::Any => "anyOf",
            Self::One => "oneOf",
        }
    }
}

impl Limit {
    /// All but the two that belong to `contains`.
    pub(super) fn from_keyword(keyword: &str) -> Option<Self> {
        use Limit::*;
        [Maximum, Minimum, ExclusiveMaximum, ExclusiveMinimum, MaxLength, MinLength]
            .into_iter()
            .chain([MaxItems, MinItems, MaxProperties, MinProperties])
            .find(|limit| limit.keyword() == keyword)
    }

    pub(super) fn keyword(self) -> &'static str {
        match self {
            Self::Maximum => "maximum",
            Self::Minimum => "minimum",
            Self::ExclusiveMaximum => "exclusiveMaximum",
            Self::ExclusiveMinimum => "exclusiveMinimum",
            Self::MaxLength => "maxLength",
            Self::MinLength => "minLength",
            Self::MaxItems => "maxItems",
            Self::MinItems => "minItems",
            Self::MaxContains => "maxContains",
            Self::MinContains => "minContains",
            Self::MaxProperties => "maxProperties",
            Self::MinProperties => "minProperties",
        }
    }

    pub(super) fn is_upper(self) -> bool {
        use Limit::*;
        matches!(self, Maximum | ExclusiveMaximum | MaxLength | MaxItems | MaxContains | MaxProperties)
    }

    /// The type of the values that it applies to.
    pub(super) fn applies_to(self) -> JsonType {
        match self {
            Self::Maximum | Self::Minimum | Self::ExclusiveMaximum | Self::ExclusiveMinimum => JsonType::Number,
            Self::MaxLength | Self::MinLength => JsonType::String,
            Self::MaxItems | Self::MinItems | Self::MaxContains | Self::MinContains => JsonType::Array,
            Self::MaxProperties | Self::MinProperties => JsonType::Object,
        }
    }
}

impl Number {
    pub(super) fn one() -> &'static Self {
        static ONE: LazyLock<Number> = LazyLock::new(|| Number { value: Decimal::from(1), text: "1".into() });
        &ONE
    }
}

impl Values {
    pub(super) fn new(values: &[Json]) -> Self {
        let sorted_text = |value: &Json| {
            let mut value = value.clone();
            value.sort_keys();
            value.to_string()
        };
        Self { texts: values.iter().map(sorted_text).collect(), keys: values.iter().map(value_key).collect() }
    }
}

/// A text that two values share if JSON Schema calls them equal: `1` is `1.0`, and keys have no order.
pub(super) fn value_key(json: &Json) -> String {
    fn write(json: &Json, key: &mut String) {
        match json {
            Json::Number(text) => key.push_str(&Decimal::of(json).map_or_else(|| text.clone(), |it| it.to_string())),
            Json::Array(items) => {
                key.push('[');
                items.iter().for_each(|item| write(item, key));
                key.push(']');
            }
            Json::Object(object) => {
                let mut entries: Vec<_> = object.iter().collect();
                entries.sort_unstable_by_key(|(name, _)| *name);
                key.push('{');
                for (name, value) in entries {
                    key.push_str(&Quoted(name).to_string());
                    write(value, key);
                }
                key.push('}');
            }
            _ => key.push_str(&json.to_string()),
        }
        key.push(',');
    }
    let mut key = String::new();
    write(json, &mut key);
    key
}
