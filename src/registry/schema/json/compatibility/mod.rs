//! Confluent's comparison of two JSON Schemas: the reader's may only be looser than the writer's.
//!
//! It compares structure, and proves nothing about the values. So it refuses some harmless changes and allows some
//! harmful ones, and this does the same. Each function returns whether the change is allowed.

mod containers;
mod scalars;

use std::collections::HashMap;
use std::mem::discriminant;

use indexmap::IndexSet;

use super::super::Comparison;
use super::super::document::excerpt;
use super::super::limits::{Budget, Exceeded, MAX_COMPARISON_STEPS, MAX_MESSAGES};
use super::difference::Difference;
use super::keywords::{Criterion, NodeId, Nodes};
use super::matching;
use super::structure::{Child, Combined, Kind, Structure, structures};

pub(super) fn incompatibilities(reader: &Nodes, writer: &Nodes, comparison: Comparison) -> Vec<String> {
    let (reader, writer) = (structures(reader), structures(writer));
    let mut checker = Checker {
        comparison,
        budget: Budget::new(MAX_COMPARISON_STEPS),
        path: Vec::new(),
        messages: Vec::new(),
        is_trial: false,
        in_progress: HashMap::new(),
        allowed: IndexSet::new(),
        skips: 0,
    };
    if let Err(exceeded) = checker.check(Place::root(&writer), Place::root(&reader)) {
        checker.messages.push(exceeded.incompatibility());
    }
    checker.messages
}

type Verdict = Result<bool, Exceeded>;

/// A subschema of one of the two schemas.
#[derive(Clone, Copy)]
struct Place<'a> {
    structure: &'a Structure<'a>,
    /// The structures of all the schema's nodes.
    all: &'a [Child<'a>],
    /// The target of the last `$ref` that led here. Confluent holds a copy of each target, and tells the copies apart.
    target: Option<NodeId>,
}

type Identity = (usize, Option<NodeId>);

/// One level of the path in a message.
#[derive(Clone, Copy)]
enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

struct Checker<'a> {
    comparison: Comparison,
    budget: Budget,
    path: Vec<Step<'a>>,
    messages: Vec<String>,
    /// Whether only the verdict is wanted, as when a branch is tried.
    is_trial: bool,
    /// The writer's subschemas that are being compared, each with the reader's. Meeting one again ends the recursion.
    in_progress: HashMap<Identity, Identity>,
    /// The pairs that are known to be allowed, provided that those in progress are. Without it, definitions that refer
    /// to each other would be compared once for each path between them.
    allowed: IndexSet<(Identity, Identity)>,
    /// How often the recursion ended at another subschema of the reader's. Such a verdict holds only where it was
    /// reached.
    skips: usize,
}

impl<'a> Place<'a> {
    fn root(all: &'a [Child<'a>]) -> Self {
        Self { structure: &all[Nodes::ROOT.0], all, target: None }
    }

    fn at(self, structure: &'a Structure<'a>) -> Self {
        Self { structure, ..self }
    }

    fn kind(self) -> &'a Kind<'a> {
        &self.structure.kind
    }

    /// Follows one `$ref`. Like Confluent, it does not follow a second.
    fn dereferenced(self) -> Self {
        match *self.kind() {
            Kind::Ref(id) => Self { structure: &self.all[id.0], target: Some(id), ..self },
            _ => self,
        }
    }

    fn identity(self) -> Identity {
        (std::ptr::from_ref(self.structure).addr(), self.target)
    }
}

impl<'a> Checker<'a> {
    fn check(&mut self, writer: Place<'a>, reader: Place<'a>) -> Verdict {
        let has_ref = matches!(writer.kind(), Kind::Ref(_)) || matches!(reader.kind(), Kind::Ref(_));
        let (writer, reader) = (writer.dereferenced(), reader.dereferenced());
        let pair = (writer.identity(), reader.identity());
        self.budget.enter()?;
        let (known, skips) = (self.allowed.len(), self.skips);
        let verdict = has_ref && self.allowed.contains(&pair) || self.compare(writer, reader)?;
        if !verdict || self.skips != skips {
            self.allowed.truncate(known);
        } else if has_ref && !self.in_progress.contains_key(&pair.0) {
            self.allowed.insert(pair);
        }
        self.budget.leave();
        Ok(verdict)
    }

    /// Checks without messages.
    fn try_check(&mut self, writer: Place<'a>, reader: Place<'a>) -> Verdict {
        let was_trial = std::mem::replace(&mut self.is_trial, true);
        let verdict = self.check(writer, reader);
        self.is_trial = was_trial;
        verdict
    }

    fn compare(&mut self, writer: Place<'a>, reader: Place<'a>) -> Verdict {
        if discriminant(writer.kind()) != discriminant(reader.kind()) {
            return self.compare_other_kinds(writer, reader);
        }
        if let Some(&compared_with) = self.in_progress.get(&writer.identity()) {
            self.skips += usize::from(compared_with != reader.identity());
            return Ok(true);
        }
        self.in_progress.insert(writer.identity(), reader.identity());
        let verdict = self.compare_same_kind(writer, reader);
        self.in_progress.remove(&writer.identity());
        verdict
    }

    /// A schema may become one branch of a union, and an `allOf` may become one of its parts.
    fn compare_other_kinds(&mut self, writer: Place<'a>, reader: Place<'a>) -> Verdict {
        if let Kind::Combined(combined) = reader.kind()
            && (combined.is_single || combined.criterion != Criterion::All)
        {
            for branch in &combined.branches {
                if self.try_check(writer, reader.at(branch))? {
                    return Ok(true);
                }
            }
        }
        if let Kind::Combined(combined) = writer.kind()
            && (combined.is_single || combined.criterion == Criterion::All)
        {
            for branch in &combined.branches {
                if self.try_check(writer.at(branch), reader)? {
                    return Ok(true);
                }
            }
        }
        // Kafka Connect once wrote its decimals with another type, and Confluent lets that be corrected.
        let both_bytes = writer.structure.annotations.is_connect_bytes && reader.structure.annotations.is_connect_bytes;
        Ok(matches!(writer.kind(), Kind::Nothing)
            || matches!(reader.kind(), Kind::Anything)
            || both_bytes
            || self.refuse(&[], Difference::TypeChanged("TYPE")))
    }

    fn compare_same_kind(&mut self, writer: Place<'a>, reader: Place<'a>) -> Verdict {
        match (writer.kind(), reader.kind()) {
            (Kind::Number(old), Kind::Number(new)) => Ok(self.numbers(old, new)),
            (Kind::String(old), Kind::String(new)) => self.strings(old, new),
            (Kind::Enum(old), Kind::Enum(new)) => self.enums("enum", old, new),
            (Kind::Const(old), Kind::Const(new)) => self.enums("const", old, new),
            (Kind::Array(old), Kind::Array(new)) => self.arrays((writer, old), (reader, new)),
            (Kind::Object(old), Kind::Object(new)) => self.objects((writer, old), (reader, new)),
            (Kind::Combined(old), Kind::Combined(new)) => self.combined((writer, old), (reader, new)),
            // What is excluded may only shrink, so the two change sides.
            (Kind::Not(old), Kind::Not(new)) => Ok(self.try_check(reader.at(new), writer.at(old))?
                || self.refuse(&[Step::Key("not")], Difference::Extended("NOT_TYPE"))),
            _ => Ok(true),
        }
    }

    fn combined(
        &mut self,
        (writer, old): (Place<'a>, &'a Combined<'a>),
        (reader, new): (Place<'a>, &'a Combined<'a>),
    ) -> Verdict {
        let may_change = new.criterion == Criterion::Any
            || old.is_single && (new.is_single || new.criterion == Criterion::One)
            || new.is_single && old.criterion == Criterion::All;
        if old.criterion != new.criterion && !may_change {
            return Ok(self.refuse(&[], Difference::TypeChanged("COMBINED_TYPE")));
        }
        let (old_count, new_count) = (old.branches.len(), new.branches.len());
        let mut allowed = true;
        if old_count < new_count && new.criterion == Criterion::All {
            allowed = self.refuse(&[], Difference::Extended("PRODUCT_TYPE"));
        } else if old_count > new_count && old.criterion != Criterion::All {
            allowed = self.refuse(&[], Difference::Narrowed("SUM_TYPE"));
        }
        if self.is_settled(allowed) {
            return Ok(false);
        }
        let mut verdicts = HashMap::new();
        let covered = matching::covers(old_count.min(new_count), old_count.max(new_count), |few, many| {
            let pair = if old_count <= new_count { (few, many) } else { (many, few) };
            if let Some(&verdict) = verdicts.get(&pair) {
                return self.budget.spend(1).map(|()| verdict);
            }
            let verdict = self.try_check(writer.at(&old.branches[pair.0]), reader.at(&new.branches[pair.1]))?;
            verdicts.insert(pair, verdict);
            Ok(verdict)
        })?;
        Ok(allowed & (covered || self.refuse(&[], Difference::TypeChanged("COMBINED_TYPE_SUBSCHEMAS"))))
    }

    fn check_at(&mut self, steps: &[Step<'a>], writer: Place<'a>, reader: Place<'a>) -> Verdict {
        self.path.extend(steps);
        let verdict = self.check(writer, reader);
        self.path.truncate(self.path.len() - steps.len());
        verdict
    }

    /// Whether the change is refused, and nothing that follows could add a message.
    fn is_settled(&self, allowed: bool) -> bool {
        !allowed && (self.is_trial || self.messages.len() == MAX_MESSAGES)
    }

    /// Notes a difference at `steps` below the current path. Returns true only if the policy allows it.
    fn refuse(&mut self, steps: &[Step<'a>], difference: Difference) -> bool {
        if self.comparison.lenient && difference.is_lenient() {
            return true;
        }
        if !self.is_settled(false) {
            let keys = self.path.iter().chain(steps).map(|step| match step {
                Step::Key(key) => excerpt(key),
                Step::Index(index) => index.to_string(),
            });
            let path = format!("#/{}", keys.collect::<Vec<_>>().join("/"));
            self.messages.push(difference.message(&path, self.comparison));
        }
        false
    }
}
