//! Whether a record matches a JSON Schema. `format` is not checked, as the drafts allow.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::fmt::Display;

use super::super::decimal::Decimal;
use super::super::document::{Fault, Json, Object, excerpt};
use super::super::limits::{Budget, Exceeded};
use super::keywords::{
    Criterion, Dependency, JsonType, Keyword, Limit, Node, NodeId, Nodes, Number, Values, value_key,
};

const BASE_STEPS: usize = 500_000;
const STEPS_PER_BYTE: usize = 32;

/// How many bytes of a text may be read for the price of one step.
const BYTES_PER_STEP: usize = 16;

/// `length` is that of the record's text, and sets how long the validation may take.
pub(super) fn validate(nodes: &Nodes, json: &Json, length: usize) -> Result<(), Fault> {
    let budget = Budget::new(BASE_STEPS + STEPS_PER_BYTE * length);
    match (Validator { nodes, budget, evaluated: Vec::new() }).check(Nodes::ROOT, json) {
        Ok(()) => Ok(()),
        Err(Failure::Mismatch(fault)) => Err(fault),
        Err(Failure::GivenUp(exceeded)) => Err(Fault::new(format_args!("the validation was given up: {exceeded}"))),
    }
}

enum Failure {
    Mismatch(Fault),
    /// No keyword turns this into a match, as `not` does with a mismatch.
    GivenUp(Exceeded),
}

impl From<Exceeded> for Failure {
    fn from(exceeded: Exceeded) -> Self {
        Self::GivenUp(exceeded)
    }
}

type Outcome = Result<(), Failure>;

struct Validator<'a> {
    nodes: &'a Nodes,
    budget: Budget,
    /// The positions of the current value's properties or items that a matching schema has looked at.
    evaluated: Vec<usize>,
}

impl Validator<'_> {
    fn check(&mut self, id: NodeId, json: &Json) -> Outcome {
        let node = &self.nodes[id];
        let start = self.evaluated.len();
        self.budget.enter()?;
        let mut outcome =
            if node.boolean == Some(false) { mismatch("the schema allows no value here") } else { Ok(()) };
        for keyword in &node.keywords {
            outcome = self.keyword(node, keyword, json, start);
            if outcome.is_err() {
                self.evaluated.truncate(start);
                break;
            }
        }
        self.budget.leave();
        outcome
    }

    /// Checks a schema whose mismatch is not yet one of the record.
    fn attempt(&mut self, id: NodeId, json: &Json) -> Result<Result<(), Fault>, Exceeded> {
        match self.check(id, json) {
            Ok(()) => Ok(Ok(())),
            Err(Failure::Mismatch(fault)) => Ok(Err(fault)),
            Err(Failure::GivenUp(exceeded)) => Err(exceeded),
        }
    }

    /// Checks the property or the item at `position`, and notes it as evaluated if it matches.
    fn member(&mut self, id: NodeId, json: &Json, position: usize, key: impl Display) -> Outcome {
        let start = self.evaluated.len();
        let matched = self.attempt(id, json)?;
        self.evaluated.truncate(start);
        matched.map_err(|fault| Failure::Mismatch(fault.under(key)))?;
        self.evaluated.extend(self.nodes.has_unevaluated.then_some(position));
        Ok(())
    }

    /// `start` is where this schema's part of `evaluated` begins.
    fn keyword(&mut self, node: &Node, keyword: &Keyword, json: &Json, start: usize) -> Outcome {
        let length = if let Json::String(text) | Json::Number(text) = json { text.len() } else { 0 };
        self.budget.spend(1 + length / BYTES_PER_STEP)?;
        match (keyword, json) {
            (Keyword::Ref(id) | Keyword::DynamicRef(id), _) => self.check(*id, json),
            (Keyword::Combined(criterion, ids), _) => self.combined(*criterion, ids, json),
            (Keyword::Not(id), _) => match self.attempt(*id, json)? {
                Ok(()) => mismatch("it matches the schema of \"not\""),
                Err(_) => Ok(()),
            },
            (Keyword::Conditional { condition: Some(condition), then, otherwise }, _) => {
                let branch = if self.attempt(*condition, json)?.is_ok() { then } else { otherwise };
                branch.map_or(Ok(()), |id| self.check(id, json))
            }
            (Keyword::Type(json_type), _) => one_of_types(std::slice::from_ref(json_type), json),
            (Keyword::Types(types), _) => one_of_types(types, json),
            (Keyword::Enum(values) | Keyword::Const(values), _) => self.one_of_values(values, json),
            (_, Json::Number(_)) => self.number(node, keyword, json),
            (_, Json::String(text)) => self.string(keyword, text),
            (_, Json::Array(items)) => self.array(node, keyword, items, start),
            (Keyword::Dependencies(dependencies), Json::Object(object)) => {
                self.dependencies(dependencies, object, json)
            }
            (_, Json::Object(object)) => self.object(node, keyword, object, start),
            (_, Json::Null | Json::Bool(_)) => Ok(()),
        }
    }

    fn combined(&mut self, criterion: Criterion, ids: &[NodeId], json: &Json) -> Outcome {
        let mut matches = 0;
        // The branch that took most of the value is likely the one that was meant.
        let mut deepest: Option<Fault> = None;
        for &id in ids {
            match self.attempt(id, json)? {
                Ok(()) if criterion == Criterion::Any && !self.nodes.has_unevaluated => return Ok(()),
                Ok(()) => matches += 1,
                Err(fault) if criterion == Criterion::All => return Err(Failure::Mismatch(fault)),
                Err(fault) if deepest.as_ref().is_none_or(|it| fault.depth() > it.depth()) => deepest = Some(fault),
                Err(_) => {}
            }
        }
        match (criterion, matches, deepest) {
            (Criterion::One, 2.., _) => mismatch(format_args!("it matches {matches} schemas of \"oneOf\"")),
            (Criterion::All, _, _) | (_, 1.., _) => Ok(()),
            (_, _, Some(fault)) if fault.depth() > 0 => Err(Failure::Mismatch(fault)),
            _ => mismatch(format_args!("{} matches no schema of \"{}\"", json.excerpt(), criterion.keyword())),
        }
    }

    fn one_of_values(&mut self, values: &Values, json: &Json) -> Outcome {
        const SHOWN: usize = 12;
        if values.keys.contains(&self.value_key(json)?) {
            return Ok(());
        }
        let shown: Vec<_> = values.texts.iter().take(SHOWN).map(|text| excerpt(text)).collect();
        let more = if values.texts.len() > SHOWN { ", ..." } else { "" };
        Err(Failure::Mismatch(Fault::expected(&format!("one of [{}{more}]", shown.join(", ")), json)))
    }

    fn value_key(&mut self, json: &Json) -> Result<String, Exceeded> {
        let key = value_key(json);
        self.budget.spend(1 + key.len() / 4).map(|()| key)
    }

    fn number(&mut self, node: &Node, keyword: &Keyword, json: &Json) -> Outcome {
        let value = || Decimal::of(json).ok_or_else(|| Failure::Mismatch(Fault::new("the exponent is too large")));
        match keyword {
            Keyword::Limit(limit, bound) if limit.applies_to() == JsonType::Number => {
                let is_exclusive = matches!(limit, Limit::ExclusiveMaximum | Limit::ExclusiveMinimum)
                    || node.keywords.iter().any(|it| matches!(it, Keyword::Exclusive(of, true) if of == limit));
                within(*limit, is_exclusive, bound, &value()?, json.excerpt())
            }
            Keyword::MultipleOf(divisor) => {
                self.budget.spend(divisor.text.len() * 4)?;
                if value()?.is_multiple_of(&divisor.value) {
                    return Ok(());
                }
                mismatch(format_args!("{} is not a multiple of {}", json.excerpt(), excerpt(&divisor.text)))
            }
            _ => Ok(()),
        }
    }

    fn string(&mut self, keyword: &Keyword, text: &str) -> Outcome {
        match keyword {
            Keyword::Limit(limit, bound) if limit.applies_to() == JsonType::String => {
                count_within(*limit, bound, text.chars().count())
            }
            Keyword::Pattern(pattern) if pattern.finds(text, &mut self.budget)? == Some(false) => {
                mismatch(format_args!("\"{}\" does not match the pattern {}", excerpt(text), excerpt(&pattern.text)))
            }
            _ => Ok(()),
        }
    }

    fn array(&mut self, node: &Node, keyword: &Keyword, items: &[Json], start: usize) -> Outcome {
        match keyword {
            Keyword::Limit(limit, bound) if limit.applies_to() == JsonType::Array => {
                count_within(*limit, bound, items.len())
            }
            Keyword::Items(id) => self.items(items, |_| Some(*id)),
            Keyword::Tuple(ids) => self.items(&items[..items.len().min(ids.len())], |index| Some(ids[index])),
            Keyword::AdditionalItems(id) => {
                let tuple =
                    node.keywords.iter().find_map(|it| if let Keyword::Tuple(ids) = it { Some(ids) } else { None });
                self.items(items, |index| tuple.is_some_and(|tuple| index >= tuple.len()).then_some(*id))
            }
            Keyword::UnevaluatedItems(id) => {
                let evaluated = self.evaluated_since(start)?;
                self.items(items, |index| (!evaluated.contains(&index)).then_some(*id))
            }
            Keyword::Contains { schema, min, max } => self.contains(*schema, min.as_ref(), max.as_ref(), items),
            Keyword::UniqueItems(true) => self.unique(items),
            _ => Ok(()),
        }
    }

    fn items(&mut self, items: &[Json], schema_at: impl Fn(usize) -> Option<NodeId>) -> Outcome {
        self.budget.spend(items.len())?;
        for (index, item) in items.iter().enumerate() {
            if let Some(id) = schema_at(index) {
                self.member(id, item, index, index)?;
            }
        }
        Ok(())
    }

    fn contains(&mut self, id: NodeId, min: Option<&Number>, max: Option<&Number>, items: &[Json]) -> Outcome {
        let mut count = 0;
        for (index, item) in items.iter().enumerate() {
            match self.member(id, item, index, index) {
                Ok(()) => count += 1,
                Err(Failure::Mismatch(_)) => {}
                given_up => return given_up,
            }
        }
        match min {
            Some(min) => count_within(Limit::MinContains, min, count)?,
            None if count == 0 => return mismatch("no item matches the schema of \"contains\""),
            None => {}
        }
        max.map_or(Ok(()), |max| count_within(Limit::MaxContains, max, count))
    }

    fn unique(&mut self, items: &[Json]) -> Outcome {
        let mut seen = HashSet::new();
        for (index, item) in items.iter().enumerate() {
            if !seen.insert(self.value_key(item)?) {
                return Err(Failure::Mismatch(Fault::new("the items must be unique, and this is not").under(index)));
            }
        }
        Ok(())
    }

    fn object(&mut self, node: &Node, keyword: &Keyword, object: &Object, start: usize) -> Outcome {
        match keyword {
            Keyword::Limit(limit, bound) if limit.applies_to() == JsonType::Object => {
                count_within(*limit, bound, object.len())
            }
            Keyword::Required(names) => self.required(names, object),
            Keyword::Properties(ids) => self.properties(object, |_, _, name| Ok(ids.get(name).copied())),
            Keyword::PatternProperties(patterns) => patterns.iter().try_for_each(|(pattern, id)| {
                self.properties(object, |budget, _, name| {
                    Ok((pattern.finds(name, budget)? == Some(true)).then_some(*id))
                })
            }),
            Keyword::AdditionalProperties(id) => {
                self.properties(object, |budget, _, name| Ok(is_additional(node, name, budget)?.then_some(*id)))
            }
            Keyword::UnevaluatedProperties(id) => {
                let evaluated = self.evaluated_since(start)?;
                self.properties(object, |_, index, _| Ok((!evaluated.contains(&index)).then_some(*id)))
            }
            Keyword::PropertyNames(id) => object.keys().try_for_each(|name| {
                self.budget.spend(name.len() / BYTES_PER_STEP)?;
                self.attempt(*id, &name.as_str().into())?.map_err(|fault| Failure::Mismatch(fault.under(name)))
            }),
            _ => Ok(()),
        }
    }

    fn properties(
        &mut self,
        object: &Object,
        schema_of: impl Fn(&mut Budget, usize, &str) -> Result<Option<NodeId>, Exceeded>,
    ) -> Outcome {
        self.budget.spend(1)?;
        for (index, (name, value)) in object.iter().enumerate() {
            self.budget.spend(1 + name.len() / BYTES_PER_STEP)?;
            if let Some(id) = schema_of(&mut self.budget, index, name)? {
                self.member(id, value, index, name)?;
            }
        }
        Ok(())
    }

    fn dependencies(&mut self, dependencies: &[(String, Dependency)], object: &Object, json: &Json) -> Outcome {
        for (name, dependency) in dependencies {
            self.budget.spend(1 + name.len() / BYTES_PER_STEP)?;
            match dependency {
                _ if !object.contains_key(name) => {}
                Dependency::Required(names) => self.required(names, object)?,
                Dependency::Schema(id) => self.check(*id, json)?,
            }
        }
        Ok(())
    }

    fn required(&mut self, names: &[String], object: &Object) -> Outcome {
        for name in names {
            self.budget.spend(1 + name.len() / BYTES_PER_STEP)?;
            if !object.contains_key(name) {
                return Err(Failure::Mismatch(Fault::new("the property is required").under(name)));
            }
        }
        Ok(())
    }

    fn evaluated_since(&mut self, start: usize) -> Result<HashSet<usize>, Exceeded> {
        self.budget.spend(self.evaluated.len() - start)?;
        Ok(self.evaluated[start..].iter().copied().collect())
    }
}

/// Whether neither `properties` nor `patternProperties` covers `name`. A pattern that gives no answer covers it.
fn is_additional(node: &Node, name: &str, budget: &mut Budget) -> Result<bool, Exceeded> {
    for keyword in &node.keywords {
        match keyword {
            Keyword::Properties(ids) if ids.contains_key(name) => return Ok(false),
            Keyword::PatternProperties(patterns) => {
                for (pattern, _) in patterns {
                    if pattern.finds(name, budget)? != Some(false) {
                        return Ok(false);
                    }
                }
            }
            _ => {}
        }
    }
    Ok(true)
}

fn one_of_types(types: &[JsonType], json: &Json) -> Outcome {
    let has_type = |json_type: &JsonType| match (json_type, json) {
        (JsonType::Integer, _) => Decimal::of(json).is_some_and(|number| number.is_integer()),
        (JsonType::Null, Json::Null)
        | (JsonType::Boolean, Json::Bool(_))
        | (JsonType::Number, Json::Number(_))
        | (JsonType::String, Json::String(_))
        | (JsonType::Array, Json::Array(_))
        | (JsonType::Object, Json::Object(_)) => true,
        _ => false,
    };
    if types.iter().any(has_type) {
        return Ok(());
    }
    let names: Vec<_> = types.iter().map(|json_type| json_type.name()).collect();
    Err(Failure::Mismatch(Fault::expected(&names.join(" or "), json)))
}

fn count_within(limit: Limit, bound: &Number, count: usize) -> Outcome {
    within(limit, false, bound, &Decimal::from(count), format_args!("the count of {count}"))
}

fn within(limit: Limit, is_exclusive: bool, bound: &Number, value: &Decimal, shown: impl Display) -> Outcome {
    let beyond = if limit.is_upper() { Ordering::Greater } else { Ordering::Less };
    let order = value.cmp(&bound.value);
    if order == beyond || is_exclusive && order == Ordering::Equal {
        return mismatch(format_args!("{shown} is not allowed by \"{}\": {}", limit.keyword(), excerpt(&bound.text)));
    }
    Ok(())
}

fn mismatch(cause: impl Display) -> Outcome {
    Err(Failure::Mismatch(Fault::new(cause)))
}
