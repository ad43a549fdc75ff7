//! Checks a JSON Schema, and reads its keywords.
//!
//! It is as strict as Confluent's registry, which is less strict than the drafts' own schemas: a known keyword must
//! have a value of the right type, and before 2019-09 a definition that nothing refers to is not looked at.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::super::decimal::Decimal;
use super::super::document::{Fault, Json, Object, Under, excerpt};
use super::keywords::{
    Annotations, Criterion, Dependency, Draft, JsonType, Keyword, Limit, Node, NodeId, Nodes, Number, Values, value_key,
};
use super::pattern::Patterns;
use super::references::{Located, Resolver};

pub(super) fn load(root: &Json, imports: &[(&str, Json)]) -> Result<Nodes, Fault> {
    let (resolver, root) = Resolver::new(root, imports)?;
    let mut loader = Loader {
        resolver,
        patterns: Patterns::default(),
        ids: HashMap::new(),
        nodes: Vec::new(),
        targets: Vec::new(),
        has_unevaluated: false,
    };
    loader.schema(&root)?;
    // A target waits until here, so that a chain of references does not deepen the recursion.
    while let Some((reference, target)) = loader.targets.pop() {
        let in_target = |fault| Fault::new(format_args!("in the target of \"{}\": {fault}", excerpt(reference)));
        loader.schema(&target).map_err(in_target)?;
    }
    let nodes = loader.nodes.into_iter().map(|node| node.expect("every target has been read")).collect();
    Ok(Nodes { nodes, has_unevaluated: loader.has_unevaluated })
}

struct Loader<'a> {
    resolver: Resolver<'a>,
    patterns: Patterns,
    /// By the address of a schema's JSON.
    ids: HashMap<*const Json, NodeId>,
    /// None for a target that has not been read yet.
    nodes: Vec<Option<Node>>,
    /// The targets that are still to be read, each with its `$ref`.
    targets: Vec<(&'a str, Located<'a>)>,
    has_unevaluated: bool,
}

impl<'a> Loader<'a> {
    fn schema(&mut self, at: &Located<'a>) -> Result<NodeId, Fault> {
        let id = self.id(at.json);
        if self.nodes[id.0].is_none() {
            self.nodes[id.0] = Some(match at.json {
                Json::Bool(value) => Node { draft: at.draft, boolean: Some(*value), ..Node::default() },
                Json::Object(object) => self.object(at, object)?,
                json => return Err(Fault::expected("a schema, which is an object or a boolean", json)),
            });
        }
        Ok(id)
    }

    fn id(&mut self, json: &Json) -> NodeId {
        *self.ids.entry(json).or_insert_with(|| {
            self.nodes.push(None);
            NodeId(self.nodes.len() - 1)
        })
    }

    fn object(&mut self, at: &Located<'a>, object: &'a Object) -> Result<Node, Fault> {
        // Before 2019-09, the keywords beside a `$ref` are ignored.
        let only_ref = !at.draft.is_modern() && object.contains_key("$ref");
        let mut node = Node { draft: at.draft, ..Node::default() };
        for (key, value) in in_hash_map_order(object) {
            let keyword = match key.as_str() {
                _ if only_ref && key != "$ref" => None,
                "if" | "then" | "else" if at.draft >= Draft::Seven => self.conditional(at, key)?,
                "contains" if at.draft >= Draft::Six => Some(self.contains(at, value)?),
                _ => self.keyword(at, key, value).under(key)?,
            };
            match keyword {
                Some(keyword) => node.keywords.push(keyword),
                None => annotate(&mut node.annotations, at.draft, key, value).under(key)?,
            }
        }
        let is_unevaluated =
            |it: &Keyword| matches!(it, Keyword::UnevaluatedProperties(_) | Keyword::UnevaluatedItems(_));
        node.keywords.sort_by_key(is_unevaluated);
        self.has_unevaluated |= node.keywords.last().is_some_and(is_unevaluated);
        Ok(node)
    }

    /// None if the key is not a keyword that validates on its own, in this draft.
    fn keyword(&mut self, at: &Located<'a>, key: &str, value: &'a Json) -> Result<Option<Keyword>, Fault> {
        let modern = at.draft.is_modern();
        let one: fn(NodeId) -> Keyword = match key {
            "not" => Keyword::Not,
            "additionalProperties" => Keyword::AdditionalProperties,
            "propertyNames" if at.draft >= Draft::Six => Keyword::PropertyNames,
            "unevaluatedProperties" if modern => Keyword::UnevaluatedProperties,
            "unevaluatedItems" if modern => Keyword::UnevaluatedItems,
            "items" if modern && at.json.get("prefixItems").is_some() => Keyword::AdditionalItems,
            "items" if at.draft == Draft::Of2020 || value.as_array().is_none() => Keyword::Items,
            "additionalItems" if !modern || at.json.get("items").is_some_and(|it| it.as_array().is_some()) => {
                Keyword::AdditionalItems
            }
            _ => return self.other_keyword(at, key, value),
        };
        self.child(at, value).map(one).map(Some)
    }

    fn other_keyword(&mut self, at: &Located<'a>, key: &str, value: &'a Json) -> Result<Option<Keyword>, Fault> {
        let modern = at.draft.is_modern();
        match key {
            "allOf" => self.children(at, value).map(|ids| Keyword::Combined(Criterion::All, ids)),
            "anyOf" => self.children(at, value).map(|ids| Keyword::Combined(Criterion::Any, ids)),
            "oneOf" => self.children(at, value).map(|ids| Keyword::Combined(Criterion::One, ids)),
            "items" => self.children(at, value).map(Keyword::Tuple),
            "prefixItems" if modern => self.children(at, value).map(Keyword::Tuple),
            "properties" => self.named_children(at, value).map(|ids| Keyword::Properties(ids.into_iter().collect())),
            "patternProperties" => self.pattern_properties(at, value),
            "dependencies" if !modern => self.dependencies(at, key, value),
            "dependentRequired" | "dependentSchemas" if modern => self.dependencies(at, key, value),
            "$defs" if modern => return self.named_children(at, value).map(|_| None),
            "$ref" => self.reference(at, value).map(Keyword::Ref),
            "$recursiveRef" if at.draft == Draft::Of2019 => self.reference(at, value).map(Keyword::DynamicRef),
            "$dynamicRef" if modern => self.reference(at, value).map(Keyword::DynamicRef),
            "pattern" => string(value).and_then(|text| self.patterns.get(text)).map(Keyword::Pattern),
            _ => return plain_keyword(at.draft, key, value),
        }
        .map(Some)
    }

    fn reference(&mut self, at: &Located<'a>, value: &'a Json) -> Result<NodeId, Fault> {
        let reference = string(value)?;
        let target = self.resolver.resolve(at, reference)?;
        let id = self.id(target.json);
        self.targets.push((reference, target));
        Ok(id)
    }

    fn pattern_properties(&mut self, at: &Located<'a>, value: &'a Json) -> Result<Keyword, Fault> {
        let entries = self.named_children(at, value)?.into_iter();
        let entries = entries.map(|(pattern, id)| Ok((self.patterns.get(&pattern).under(&pattern)?, id)));
        entries.collect::<Result<_, _>>().map(Keyword::PatternProperties)
    }

    fn dependencies(&mut self, at: &Located<'a>, key: &str, value: &'a Json) -> Result<Keyword, Fault> {
        let mut dependencies = Vec::new();
        for (name, json) in object(value)? {
            let dependency = if key == "dependentRequired" || key == "dependencies" && json.as_array().is_some() {
                strings(json).map(Dependency::Required)
            } else {
                self.child(at, json).map(Dependency::Schema)
            };
            dependencies.push((name.clone(), dependency.under(name)?));
        }
        Ok(Keyword::Dependencies(dependencies))
    }

    /// `if`, `then` and `else` make one keyword, at the first of them that is there.
    fn conditional(&mut self, at: &Located<'a>, key: &str) -> Result<Option<Keyword>, Fault> {
        let first = ["if", "then", "else"].into_iter().find(|key| at.json.get(key).is_some());
        if first != Some(key) || at.draft.is_modern() && key != "if" {
            return Ok(None);
        }
        let (condition, then, otherwise) = (self.at_key(at, "if")?, self.at_key(at, "then")?, self.at_key(at, "else")?);
        Ok(Some(Keyword::Conditional { condition, then, otherwise }))
    }

    fn contains(&mut self, at: &Located<'a>, value: &'a Json) -> Result<Keyword, Fault> {
        let schema = self.child(at, value).under("contains")?;
        let bound = |key| {
            let json = at.json.get(key).filter(|_| at.draft.is_modern());
            json.map(|json| count(at.draft, json).under(key)).transpose()
        };
        Ok(Keyword::Contains { schema, min: bound("minContains")?, max: bound("maxContains")? })
    }

    fn at_key(&mut self, at: &Located<'a>, key: &str) -> Result<Option<NodeId>, Fault> {
        at.json.get(key).map(|json| self.child(at, json).under(key)).transpose()
    }

    fn child(&mut self, parent: &Located<'a>, json: &'a Json) -> Result<NodeId, Fault> {
        self.schema(&self.resolver.child(parent, json))
    }

    fn children(&mut self, parent: &Located<'a>, json: &'a Json) -> Result<Vec<NodeId>, Fault> {
        let mut ids = Vec::new();
        for (index, child) in array(json)?.iter().enumerate() {
            ids.push(self.child(parent, child).under(index)?);
        }
        Ok(ids)
    }

    fn named_children(&mut self, parent: &Located<'a>, json: &'a Json) -> Result<Vec<(String, NodeId)>, Fault> {
        let mut ids = Vec::new();
        for (name, child) in object(json)? {
            ids.push((name.clone(), self.child(parent, child).under(name)?));
        }
        Ok(ids)
    }
}

/// The order in which a Java `HashMap` holds the keys. From 2019-09 on, Confluent's verdicts depend on it.
fn in_hash_map_order(object: &Object) -> Vec<(&String, &Json)> {
    let buckets = (object.len() * 4).div_ceil(3).next_power_of_two().max(16);
    let mut entries: Vec<_> = object.iter().collect();
    entries.sort_by_cached_key(|(key, _)| {
        let hash = key.encode_utf16().fold(0u32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
        (hash ^ (hash >> 16)) as usize % buckets
    });
    entries
}

/// A keyword that holds no schema.
fn plain_keyword(draft: Draft, key: &str, value: &Json) -> Result<Option<Keyword>, Fault> {
    Ok(Some(match (key, Limit::from_keyword(key)) {
        ("exclusiveMaximum", _) if draft == Draft::Four => Keyword::Exclusive(Limit::Maximum, boolean(value)?),
        ("exclusiveMinimum", _) if draft == Draft::Four => Keyword::Exclusive(Limit::Minimum, boolean(value)?),
        (_, Some(limit)) if limit.applies_to() == JsonType::Number => Keyword::Limit(limit, number(value)?),
        (_, Some(limit)) => Keyword::Limit(limit, count(draft, value)?),
        ("multipleOf", _) => match number(value)? {
            divisor if divisor.value.is_zero() => return Err(Fault::expected("a number other than 0", value)),
            divisor => Keyword::MultipleOf(divisor),
        },
        ("type", _) => types(value)?,
        ("enum", _) => Keyword::Enum(Values::new(array(value)?)),
        ("const", _) if draft >= Draft::Six => Keyword::Const(Values::new(std::slice::from_ref(value))),
        ("format", _) => string(value).map(|_| Keyword::Format)?,
        ("readOnly" | "writeOnly", _) if draft.is_modern() && boolean(value)? => Keyword::Access,
        ("required", _) => Keyword::Required(strings(value)?),
        ("uniqueItems", _) => Keyword::UniqueItems(boolean(value)?),
        _ => return Ok(None),
    }))
}

fn types(value: &Json) -> Result<Keyword, Fault> {
    let one = |json: &Json| {
        let json_type = json.as_str().and_then(JsonType::from_name);
        json_type.ok_or_else(|| Fault::expected("null, boolean, integer, number, string, array or object", json))
    };
    let Json::Array(names) = value else { return one(value).map(Keyword::Type) };
    let mut types = Vec::new();
    for (index, name) in names.iter().enumerate() {
        let json_type = one(name).under(index)?;
        if !types.contains(&json_type) {
            types.push(json_type);
        }
    }
    Ok(Keyword::Types(types))
}

/// Checks and notes a key that is not a keyword on its own.
fn annotate(annotations: &mut Annotations, draft: Draft, key: &str, value: &Json) -> Result<(), Fault> {
    match key {
        "title" | "description" => _ = string(value)?,
        _ if key == draft.id_keyword() => _ = string(value)?,
        "readOnly" | "writeOnly" if draft == Draft::Seven => _ = boolean(value)?,
        "default" if draft.is_modern() && *value == Json::Null => return Ok(()),
        "default" => annotations.has_default = true,
        "deprecated" | "readOnly" | "writeOnly" if draft.is_modern() => return Ok(()),
        "then" | "else" | "minContains" | "maxContains" => return Ok(()),
        "$schema" | "$anchor" | "$dynamicAnchor" => {}
        "$defs" | "definitions" => {
            annotations.has_other_keys |= value.as_object().is_none_or(|definitions| !definitions.is_empty());
            return Ok(());
        }
        _ => annotations.has_other_keys = true,
    }
    annotations.is_connect_bytes |= key == "connect.type" && value.as_str() == Some("bytes");
    let mut hasher = DefaultHasher::new();
    (key, value_key(value)).hash(&mut hasher);
    annotations.hash ^= hasher.finish();
    Ok(())
}

fn number(json: &Json) -> Result<Number, Fault> {
    let value = Decimal::of(json).ok_or_else(|| Fault::expected("a number", json))?;
    Ok(Number { value, text: json.to_string() })
}

fn count(draft: Draft, json: &Json) -> Result<Number, Fault> {
    let is_count = |it: &Number| if draft.is_modern() { it.value.is_integer() } else { it.text.parse::<i32>().is_ok() };
    number(json).ok().filter(is_count).ok_or_else(|| Fault::expected("an integer of 32 bits", json))
}

fn boolean(json: &Json) -> Result<bool, Fault> {
    if let Json::Bool(value) = json { Ok(*value) } else { Err(Fault::expected("a boolean", json)) }
}

fn string(json: &Json) -> Result<&str, Fault> {
    json.as_str().ok_or_else(|| Fault::expected("a string", json))
}

fn strings(json: &Json) -> Result<Vec<String>, Fault> {
    array(json)?.iter().enumerate().map(|(index, item)| string(item).map(str::to_owned).under(index)).collect()
}

fn array(json: &Json) -> Result<&[Json], Fault> {
    json.as_array().ok_or_else(|| Fault::expected("an array", json))
}

fn object(json: &Json) -> Result<&Object, Fault> {
    json.as_object().ok_or_else(|| Fault::expected("an object", json))
}
