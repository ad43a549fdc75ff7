//! The form in which Confluent's registry compares JSON Schemas.
//!
//! There a schema is of one kind: a string with its bounds, an object with its properties, an `enum`, a `oneOf`.
//! Keywords of several kinds make an `allOf` of them. A verdict depends on that grouping, which differs between the
//! drafts.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use indexmap::IndexSet;

use super::keywords::{Annotations, Criterion, Dependency, JsonType, Keyword, Limit, Node, NodeId, Nodes, Number};
use super::pattern::Pattern;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Structure<'a> {
    pub(super) kind: Kind<'a>,
    pub(super) annotations: Annotations,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Kind<'a> {
    /// `true`, or a schema without keywords.
    Anything,
    Nothing,
    Null,
    Boolean,
    Number(Box<NumberRules<'a>>),
    String(Box<StringRules<'a>>),
    Array(Box<ArrayRules<'a>>),
    Object(Box<ObjectRules<'a>>),
    Enum(&'a BTreeSet<String>),
    Const(&'a BTreeSet<String>),
    Combined(Combined<'a>),
    Not(Child<'a>),
    /// The schemas of `if`, `then` and `else`, which are never compared.
    Conditional([Option<Child<'a>>; 3]),
    Ref(NodeId),
}

pub(super) type Child<'a> = Rc<Structure<'a>>;
pub(super) type Limits<'a> = BTreeMap<Limit, &'a Number>;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Combined<'a> {
    pub(super) criterion: Criterion,
    /// Without repeats.
    pub(super) branches: Vec<Child<'a>>,
    /// Whether exactly one branch was written.
    pub(super) is_single: bool,
    /// Whether it comes from a list of types or from keywords side by side, and not from `allOf`, `anyOf` or `oneOf`.
    is_implied: bool,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct NumberRules<'a> {
    pub(super) limits: Limits<'a>,
    pub(super) multiple_of: Option<&'a Number>,
    pub(super) is_integer: bool,
    is_typed: bool,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct StringRules<'a> {
    pub(super) limits: Limits<'a>,
    pub(super) pattern: Option<&'a str>,
    is_typed: bool,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct ArrayRules<'a> {
    pub(super) limits: Limits<'a>,
    pub(super) items: Option<Child<'a>>,
    pub(super) tuple: Vec<Child<'a>>,
    pub(super) others: Others<'a>,
    pub(super) is_unique: bool,
    contains: Option<Child<'a>>,
    is_typed: bool,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct ObjectRules<'a> {
    pub(super) limits: Limits<'a>,
    pub(super) properties: BTreeMap<&'a str, Child<'a>>,
    pub(super) patterns: Vec<(&'a Pattern, Child<'a>)>,
    pub(super) others: Others<'a>,
    pub(super) required: BTreeSet<&'a str>,
    pub(super) required_with: BTreeMap<&'a str, BTreeSet<&'a str>>,
    pub(super) schemas_with: BTreeMap<&'a str, Child<'a>>,
    names: Option<Child<'a>>,
    is_typed: bool,
}

/// What a schema says of the properties or items that it does not list.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Others<'a> {
    pub(super) additional: Additional<'a>,
    pub(super) unevaluated: Option<Child<'a>>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) enum Additional<'a> {
    #[default]
    Allowed,
    Forbidden,
    /// Any schema that is written as an object, even an empty one.
    Matching(Child<'a>),
}

/// The structure of each node.
pub(super) fn structures(nodes: &Nodes) -> Vec<Child<'_>> {
    let mut builder = Builder { nodes, built: vec![None; nodes.nodes.len()] };
    (0..nodes.nodes.len()).map(|index| builder.child(NodeId(index))).collect()
}

struct Builder<'a> {
    nodes: &'a Nodes,
    built: Vec<Option<Child<'a>>>,
}

impl<'a> Builder<'a> {
    fn child(&mut self, id: NodeId) -> Child<'a> {
        if let Some(built) = &self.built[id.0] {
            return built.clone();
        }
        let node = &self.nodes[id];
        let mut annotations = node.annotations.clone();
        let mut parts = if node.draft.is_modern() { self.modern_parts(node) } else { self.parts(node) };
        let kind = match parts.len() {
            0 if node.boolean == Some(false) => Kind::Nothing,
            0 => Kind::Anything,
            1 => parts.remove(0),
            _ => implied(Criterion::All, parts),
        };
        // As branches, `true` and `{}` are two.
        annotations.hash ^= u64::from(node.boolean.is_some());
        annotations.has_default &= !matches!(kind, Kind::Ref(_));
        self.built[id.0].insert(Rc::new(Structure { kind, annotations })).clone()
    }

    /// Up to draft 7, each named type takes all the keywords for it. Those for other types make parts of their own.
    fn parts(&mut self, node: &'a Node) -> Vec<Kind<'a>> {
        let mut parts = Vec::new();
        for keyword in &node.keywords {
            parts.extend(self.own_part(keyword, false));
        }
        for keyword in &node.keywords {
            let Some(json_type) = applies_to(keyword) else { continue };
            let taken =
                parts.iter_mut().fold(false, |taken, part| taken | self.add_to_any(part, json_type, keyword, 2));
            if !taken {
                parts.push(self.rules(json_type, keyword));
            }
        }
        parts
    }

    /// From 2019-09 on, the keywords are joined one by one, and those for properties last. A list of types takes in a
    /// keyword only while nothing else stands beside it.
    fn modern_parts(&mut self, node: &'a Node) -> Vec<Kind<'a>> {
        let mut keywords: Vec<_> = node.keywords.iter().collect();
        keywords.sort_by_key(|it| matches!(it, Keyword::Properties(_) | Keyword::PatternProperties(_)));
        let mut parts: Vec<Kind<'a>> = Vec::new();
        let mut is_alone = true;
        for keyword in keywords {
            self.join(&mut parts, keyword, is_alone);
            is_alone &= parts.len() <= 1 && !matches!(keyword, Keyword::Format | Keyword::Access);
        }
        parts
    }

    fn join(&mut self, parts: &mut Vec<Kind<'a>>, keyword: &'a Keyword, is_alone: bool) {
        let position = |parts: &[Kind<'_>], json_type| parts.iter().position(|part| is_for(part, json_type));
        match (keyword, applies_to(keyword)) {
            (Keyword::Format, _) => {}
            (Keyword::Properties(ids), _) if ids.is_empty() => {}
            (Keyword::PatternProperties(patterns), _) if patterns.is_empty() => {}
            (Keyword::Type(json_type), _) if let Some(at) = position(parts, *json_type) => {
                set_type(&mut parts[at], *json_type);
            }
            (Keyword::Types(types), _) if is_alone && types.iter().any(|&it| position(parts, it).is_some()) => {
                *parts = vec![types_with(types, parts.pop())];
            }
            (_, Some(json_type)) if let Some(at) = position(parts, json_type) => self.add(&mut parts[at], keyword),
            (_, Some(json_type)) => {
                if !(is_alone && parts.first_mut().is_some_and(|only| self.add_to_any(only, json_type, keyword, 1))) {
                    parts.push(self.rules(json_type, keyword));
                }
            }
            (_, None) => parts.extend(self.own_part(keyword, true)),
        }
    }

    /// The part that a keyword is, if it is not one of the rules for a type.
    fn own_part(&mut self, keyword: &'a Keyword, modern: bool) -> Option<Kind<'a>> {
        Some(match keyword {
            Keyword::Ref(id) => Kind::Ref(*id),
            Keyword::Type(json_type) => typed(*json_type),
            Keyword::Types(types) => types_with(types, None),
            Keyword::Enum(values) => Kind::Enum(&values.texts),
            Keyword::Const(value) => Kind::Const(&value.texts),
            Keyword::Not(id) => Kind::Not(self.child(*id)),
            Keyword::Conditional { condition, then, otherwise } => {
                Kind::Conditional([condition, then, otherwise].map(|id| id.map(|id| self.child(id))))
            }
            Keyword::Combined(criterion, ids) => self.combined(*criterion, ids, modern),
            _ => return None,
        })
    }

    /// From 2019-09 on, the parts of a branch become branches themselves, whatever the criterion.
    fn combined(&mut self, criterion: Criterion, ids: &[NodeId], modern: bool) -> Kind<'a> {
        let mut branches = Vec::new();
        for &id in ids {
            let child = self.child(id);
            match &child.kind {
                Kind::Combined(Combined { criterion: Criterion::All, is_implied: true, branches: parts, .. })
                    if modern =>
                {
                    branches.extend(parts.iter().cloned());
                }
                _ => branches.push(child),
            }
        }
        let is_single = branches.len() == 1;
        let branches = branches.into_iter().collect::<IndexSet<_>>().into_iter().collect();
        Kind::Combined(Combined { criterion, branches, is_single, is_implied: false })
    }

    /// The rules for `json_type`, with one keyword.
    fn rules(&mut self, json_type: JsonType, keyword: &'a Keyword) -> Kind<'a> {
        let mut part = untyped(json_type);
        self.add(&mut part, keyword);
        part
    }

    /// Adds the keyword to `part`, or to the branches of a list of types, where they are for `json_type`. A list can
    /// have both `integer` and `number`, and `most` says how many of them take it.
    fn add_to_any(&mut self, part: &mut Kind<'a>, json_type: JsonType, keyword: &'a Keyword, most: usize) -> bool {
        let targets: Vec<_> = match part {
            Kind::Combined(Combined { is_implied: true, branches, .. }) => {
                branches.iter_mut().map(|branch| &mut Rc::make_mut(branch).kind).collect()
            }
            _ => vec![part],
        };
        let mut taken = false;
        for target in targets.into_iter().filter(|target| is_for(target, json_type)).take(most) {
            self.add(target, keyword);
            taken = true;
        }
        taken
    }

    fn add(&mut self, part: &mut Kind<'a>, keyword: &'a Keyword) {
        match (part, keyword) {
            (Kind::Number(rules), Keyword::Limit(limit, bound)) => _ = rules.limits.insert(*limit, bound),
            (Kind::Number(rules), Keyword::MultipleOf(divisor)) => rules.multiple_of = Some(divisor),
            (Kind::String(rules), Keyword::Limit(limit, bound)) => _ = rules.limits.insert(*limit, bound),
            (Kind::String(rules), Keyword::Pattern(pattern)) => rules.pattern = Some(&pattern.text),
            (Kind::Array(rules), _) => self.add_to_array(rules, keyword),
            (Kind::Object(rules), _) => self.add_to_object(rules, keyword),
            _ => {}
        }
    }

    fn add_to_array(&mut self, rules: &mut ArrayRules<'a>, keyword: &'a Keyword) {
        match keyword {
            Keyword::Limit(limit, bound) => _ = rules.limits.insert(*limit, bound),
            Keyword::Items(id) if self.nodes[*id].draft.is_modern() && self.nodes[*id].boolean.is_some() => {
                rules.others.additional = self.additional(*id);
            }
            Keyword::Items(id) => rules.items = Some(self.child(*id)),
            Keyword::Tuple(ids) => rules.tuple = ids.iter().map(|&id| self.child(id)).collect(),
            Keyword::AdditionalItems(id) => rules.others.additional = self.additional(*id),
            Keyword::UnevaluatedItems(id) => rules.others.unevaluated = Some(self.child(*id)),
            Keyword::UniqueItems(is_unique) => rules.is_unique = *is_unique,
            Keyword::Contains { schema, min, max } => {
                rules.contains = Some(self.child(*schema));
                if self.nodes[*schema].draft.is_modern() {
                    rules.limits.insert(Limit::MinContains, min.as_ref().unwrap_or(Number::one()));
                    rules.limits.extend(max.as_ref().map(|max| (Limit::MaxContains, max)));
                }
            }
            _ => {}
        }
        if rules.items.is_some() && rules.others.additional == Additional::Forbidden {
            rules.others.additional = Additional::Allowed;
        }
    }

    fn add_to_object(&mut self, rules: &mut ObjectRules<'a>, keyword: &'a Keyword) {
        match keyword {
            Keyword::Limit(limit, bound) => _ = rules.limits.insert(*limit, bound),
            Keyword::Properties(ids) => {
                for (name, &id) in ids {
                    rules.properties.insert(name, self.child(id));
                }
            }
            Keyword::PatternProperties(patterns) => {
                rules.patterns = patterns.iter().map(|(pattern, id)| (&**pattern, self.child(*id))).collect();
            }
            Keyword::AdditionalProperties(id) => rules.others.additional = self.additional(*id),
            Keyword::UnevaluatedProperties(id) => rules.others.unevaluated = Some(self.child(*id)),
            Keyword::PropertyNames(id) => rules.names = Some(self.child(*id)),
            Keyword::Required(names) => rules.required = names.iter().map(String::as_str).collect(),
            Keyword::Dependencies(dependencies) => {
                for (name, dependency) in dependencies {
                    match dependency {
                        Dependency::Required(names) if names.is_empty() => {}
                        Dependency::Required(names) => {
                            rules.required_with.insert(name, names.iter().map(String::as_str).collect());
                        }
                        Dependency::Schema(id) => _ = rules.schemas_with.insert(name, self.child(*id)),
                    }
                }
            }
            _ => {}
        }
    }

    fn additional(&mut self, id: NodeId) -> Additional<'a> {
        match self.nodes[id].boolean {
            Some(true) => Additional::Allowed,
            Some(false) => Additional::Forbidden,
            None => Additional::Matching(self.child(id)),
        }
    }
}

/// The type of the values that a keyword is a rule for.
fn applies_to(keyword: &Keyword) -> Option<JsonType> {
    use Keyword::*;
    match keyword {
        Limit(limit, _) => Some(limit.applies_to()),
        Exclusive(..) | MultipleOf(_) => Some(JsonType::Number),
        Pattern(_) | Format => Some(JsonType::String),
        Items(_) | Tuple(_) | AdditionalItems(_) | UnevaluatedItems(_) | Contains { .. } | UniqueItems(_) => {
            Some(JsonType::Array)
        }
        Properties(_) | PatternProperties(_) | AdditionalProperties(_) | UnevaluatedProperties(_) => {
            Some(JsonType::Object)
        }
        PropertyNames(_) | Required(_) | Dependencies(_) => Some(JsonType::Object),
        Ref(_) | DynamicRef(_) | Type(_) | Types(_) | Enum(_) | Const(_) => None,
        Combined(..) | Not(_) | Conditional { .. } | Access => None,
    }
}

fn is_for(part: &Kind<'_>, json_type: JsonType) -> bool {
    matches!(
        (part, json_type),
        (Kind::Number(_), JsonType::Number | JsonType::Integer)
            | (Kind::String(_), JsonType::String)
            | (Kind::Array(_), JsonType::Array)
            | (Kind::Object(_), JsonType::Object)
    )
}

fn untyped<'a>(json_type: JsonType) -> Kind<'a> {
    match json_type {
        JsonType::Null => Kind::Null,
        JsonType::Boolean => Kind::Boolean,
        JsonType::Integer | JsonType::Number => Kind::Number(Box::default()),
        JsonType::String => Kind::String(Box::default()),
        JsonType::Array => Kind::Array(Box::default()),
        JsonType::Object => Kind::Object(Box::default()),
    }
}

fn typed<'a>(json_type: JsonType) -> Kind<'a> {
    let mut part = untyped(json_type);
    set_type(&mut part, json_type);
    part
}

/// That the type is named only tells two branches apart. A comparison takes `{"minLength": 1}` for a string.
fn set_type(part: &mut Kind<'_>, json_type: JsonType) {
    match part {
        Kind::Number(rules) => (rules.is_typed, rules.is_integer) = (true, json_type == JsonType::Integer),
        Kind::String(rules) => rules.is_typed = true,
        Kind::Array(rules) => rules.is_typed = true,
        Kind::Object(rules) => rules.is_typed = true,
        _ => {}
    }
}

/// A list of types, where the first that `rules` are for takes them.
fn types_with<'a>(types: &[JsonType], mut rules: Option<Kind<'a>>) -> Kind<'a> {
    let branch = |&json_type| {
        let mut part = rules.take_if(|rules| is_for(rules, json_type)).unwrap_or_else(|| untyped(json_type));
        set_type(&mut part, json_type);
        part
    };
    implied(Criterion::Any, types.iter().map(branch).collect())
}

fn implied(criterion: Criterion, parts: Vec<Kind<'_>>) -> Kind<'_> {
    let is_single = parts.len() == 1;
    let branches = parts.into_iter().map(|kind| Rc::new(Structure { kind, annotations: Annotations::default() }));
    Kind::Combined(Combined { criterion, branches: branches.collect(), is_single, is_implied: true })
}
