//! Whether a reader's schema can read a writer's data, by the rules of Java's `SchemaCompatibility`.
//!
//! The types are walked twice. The first walk gives the verdict, and visits pairs in Java's order, since the verdict on
//! a recursive type can depend on it. The second follows only the pairs that failed, and writes the messages.

use std::collections::{HashMap, HashSet};

use super::super::Comparison;
use super::super::document::java_order;
use super::super::limits::{Budget, Exceeded, MAX_COMPARISON_STEPS, MAX_MESSAGES};
use super::AvroSchema;
use super::types::{Enum, Field, Kind, Named, Primitive, Record, Type, TypeId, Types};

pub(super) fn incompatibilities(reader: &AvroSchema, writer: &AvroSchema, comparison: Comparison) -> Vec<String> {
    let mut checker = Checker {
        reader: &reader.types,
        writer: &writer.types,
        comparison,
        budget: Budget::new(MAX_COMPARISON_STEPS),
        verdicts: HashMap::new(),
        explained: None,
        path: Vec::new(),
        messages: Vec::new(),
    };
    let outcome = checker.check(reader.root, writer.root).and_then(|_| {
        checker.explained = Some(HashSet::new());
        checker.budget = Budget::new(MAX_COMPARISON_STEPS);
        checker.check(reader.root, writer.root)
    });
    match outcome {
        Ok(_) => checker.messages,
        Err(GivenUp(message)) => vec![message],
    }
}

/// The message of a check that ended without a verdict, which refuses the change.
struct GivenUp(String);

impl From<Exceeded> for GivenUp {
    fn from(exceeded: Exceeded) -> Self {
        Self(exceeded.incompatibility())
    }
}

/// One level of the place in the reader's schema.
enum Step<'a> {
    Key(&'static str),
    Branch(usize),
    Field(usize, &'a str),
}

enum Difference<'a> {
    Name { writer: &'a Named },
    FixedSize { reader: usize, writer: usize },
    EnumSymbols { reader: &'a Enum, writer: &'a Enum },
    NoDefault { field: &'a str },
    Type { reader: &'a Type, writer: &'a Type },
    UnionBranch { writer: &'a Type },
}

struct Checker<'a> {
    reader: &'a Types,
    writer: &'a Types,
    comparison: Comparison,
    budget: Budget,
    /// A pair counts as compatible while it is being checked, which ends the recursion.
    verdicts: HashMap<(TypeId, TypeId), bool>,
    /// In the second walk, the pairs that have their messages.
    explained: Option<HashSet<(TypeId, TypeId)>>,
    path: Vec<Step<'a>>,
    messages: Vec<String>,
}

impl<'a> Checker<'a> {
    fn check(&mut self, reader: TypeId, writer: TypeId) -> Result<bool, GivenUp> {
        let pair = (reader, writer);
        // A pair that leads to no other is cheaper to compare again than to remember.
        let remember = [&self.reader[reader], &self.writer[writer]]
            .iter()
            .all(|avro_type| !matches!(avro_type.kind, Kind::Primitive(_)));
        self.budget.spend(1)?;
        if remember && let Some(&verdict) = self.verdicts.get(&pair) {
            if verdict || !self.explained.as_mut().is_some_and(|explained| explained.insert(pair)) {
                return Ok(verdict);
            }
        } else if remember {
            self.verdicts.insert(pair, true);
        }
        self.budget.enter()?;
        let verdict = self.compare(reader, writer)?;
        self.budget.leave();
        if remember {
            self.verdicts.insert(pair, verdict);
        }
        Ok(verdict)
    }

    fn compare(&mut self, reader_id: TypeId, writer_id: TypeId) -> Result<bool, GivenUp> {
        let (reader, writer) = (&self.reader[reader_id], &self.writer[writer_id]);
        Ok(match (&reader.kind, &writer.kind) {
            (_, Kind::Union(branches)) => {
                let mut all = true;
                for (index, &branch) in branches.values().enumerate() {
                    all &= self.check_at(Step::Branch(index), reader_id, branch)?;
                }
                all
            }
            (Kind::Union(branches), _) => {
                self.any_reads(branches.values(), writer_id)? || self.fail(None, Difference::UnionBranch { writer })
            }
            (Kind::Primitive(reader), Kind::Primitive(writer)) if promotes(*writer, *reader) => true,
            (Kind::Array(reader), Kind::Array(writer)) => self.check_at(Step::Key("items"), *reader, *writer)?,
            (Kind::Map(reader), Kind::Map(writer)) => self.check_at(Step::Key("values"), *reader, *writer)?,
            (Kind::Fixed(reader), Kind::Fixed(writer)) => {
                let sizes = Difference::FixedSize { reader: reader.size, writer: writer.size };
                self.names(&reader.named, &writer.named)
                    & (reader.size == writer.size || self.fail(Some("size"), sizes))
            }
            (Kind::Enum(reader), Kind::Enum(writer)) => {
                self.names(&reader.named, &writer.named) & self.symbols(reader, writer)?
            }
            (Kind::Record(reader), Kind::Record(writer)) => {
                self.names(&reader.named, &writer.named) & self.fields(reader, writer, writer_id)?
            }
            _ => self.fail(None, Difference::Type { reader, writer }),
        })
    }

    fn check_at(&mut self, step: Step<'a>, reader: TypeId, writer: TypeId) -> Result<bool, GivenUp> {
        self.path.push(step);
        let verdict = self.check(reader, writer);
        self.path.pop();
        verdict
    }

    /// Whether one of a union's branches reads `writer`. The branches that do not read it leave no messages.
    fn any_reads(&mut self, branches: impl Iterator<Item = &'a TypeId>, writer: TypeId) -> Result<bool, GivenUp> {
        let explained = self.explained.take();
        let mut found = false;
        for &branch in branches {
            found = self.check(branch, writer)?;
            if found {
                break;
            }
        }
        self.explained = explained;
        Ok(found)
    }

    /// Namespaces are ignored, except that an alias must give the writer's full name.
    fn names(&mut self, reader: &Named, writer: &'a Named) -> bool {
        reader.name.simple() == writer.name.simple()
            || reader.aliases.contains(&writer.name)
            || self.fail(Some("name"), Difference::Name { writer })
    }

    fn symbols(&mut self, reader: &'a Enum, writer: &'a Enum) -> Result<bool, GivenUp> {
        self.budget.spend(writer.symbols.len().min(reader.symbols.len()))?;
        Ok(reader.default.is_some()
            || writer.symbols.is_subset(&reader.symbols)
            || self.fail(Some("symbols"), Difference::EnumSymbols { reader, writer }))
    }

    fn fields(&mut self, reader: &'a Record, writer: &'a Record, writer_id: TypeId) -> Result<bool, GivenUp> {
        let mut all = true;
        for (index, (name, field)) in reader.fields.iter().enumerate() {
            self.budget.spend(1 + field.aliases.len())?;
            self.path.push(Step::Field(index, name));
            all &= match written_field(name, field, writer)? {
                Some(written) => self.check_at(Step::Key("type"), field.type_id, written.type_id)?,
                None if field.default.is_some() => true,
                // Java compares an enum that has a default with the writer's whole record, which always fails.
                None if matches!(&self.reader[field.type_id].kind, Kind::Enum(it) if it.default.is_some()) => {
                    self.check_at(Step::Key("type"), field.type_id, writer_id)?
                }
                None => self.fail(None, Difference::NoDefault { field: name }),
            };
            self.path.pop();
        }
        Ok(all)
    }

    /// Notes the difference, in the second walk. Returns false, as the verdict.
    fn fail(&mut self, key: Option<&'static str>, difference: Difference<'_>) -> bool {
        if self.explained.is_some() && self.messages.len() < MAX_MESSAGES {
            self.path.extend(key.map(Step::Key));
            self.messages.push(message(&difference, &self.path, self.comparison));
            self.path.truncate(self.path.len() - usize::from(key.is_some()));
        }
        false
    }
}

fn promotes(writer: Primitive, reader: Primitive) -> bool {
    use Primitive::{Bytes, Double, Float, Int, Long, String};
    writer == reader
        || matches!(
            (writer, reader),
            (Int, Long | Float | Double) | (Long, Float | Double) | (Float, Double) | (Bytes, String) | (String, Bytes)
        )
}

/// The writer's field that has the name or an alias of the reader's. Java gives up if there are two, even in a branch
/// of a union that it would not have chosen.
fn written_field<'a>(name: &String, field: &Field, writer: &'a Record) -> Result<Option<&'a Field>, GivenUp> {
    let mut found = std::iter::once(name).chain(&field.aliases).filter_map(|name| writer.fields.get(name));
    match (found.next(), found.next()) {
        (only, None) => Ok(only),
        _ => Err(GivenUp(format!(
            "Unexpected exception during compatibility check: Reader record field {name} matches multiple fields in \
             writer record schema {}",
            writer.named.name.full()
        ))),
    }
}

/// Confluent's message, whose path has only the positions of fields. An added `field` gives their names.
fn message(difference: &Difference<'_>, steps: &[Step<'_>], comparison: Comparison) -> String {
    let (reader_age, writer_age) = comparison.ages();
    let (path, fields) = place(steps);
    let (error_type, description, info) = match *difference {
        Difference::Name { writer } => (
            "NAME_MISMATCH",
            format!("The name of the schema has changed (path '{path}')"),
            format!("expected: {}", writer.name.full()),
        ),
        Difference::FixedSize { reader, writer } => (
            "FIXED_SIZE_MISMATCH",
            format!(
                "The size of FIXED type field at path '{path}' in the {reader_age} schema does not match with the \
                 {writer_age} schema"
            ),
            format!("expected: {writer}, found: {reader}"),
        ),
        Difference::EnumSymbols { reader, writer } => {
            let symbols = missing_symbols(reader, writer);
            let description = format!(
                "The {reader_age} schema is missing enum symbols '{symbols}' at path '{path}' in the {writer_age} schema"
            );
            ("MISSING_ENUM_SYMBOLS", description, symbols)
        }
        Difference::NoDefault { field } => (
            "READER_FIELD_MISSING_DEFAULT_VALUE",
            format!(
                "The field '{field}' at path '{path}' in the {reader_age} schema has no default value and is missing in \
                 the {writer_age} schema"
            ),
            field.to_owned(),
        ),
        Difference::Type { reader, writer } => (
            "TYPE_MISMATCH",
            format!(
                "The type (path '{path}') of a field in the {reader_age} schema does not match with the {writer_age} \
                 schema"
            ),
            format!(
                "reader type: {} not compatible with writer type: {}",
                reader.keyword().to_uppercase(),
                writer.keyword().to_uppercase()
            ),
        ),
        Difference::UnionBranch { writer } => (
            "MISSING_UNION_BRANCH",
            format!(
                "The {reader_age} schema is missing a type inside a union field at path '{path}' in the {writer_age} \
                 schema"
            ),
            format!("reader union lacking writer type: {}", writer.keyword().to_uppercase()),
        ),
    };
    let field = if fields.is_empty() { String::new() } else { format!(", field:'{}'", fields.join(".")) };
    format!("{{errorType:'{error_type}', description:'{description}', additionalInfo:'{info}'{field}}}")
}

/// The JSON pointer of a place, and the names of the fields that lead to it.
fn place<'a>(steps: &[Step<'a>]) -> (String, Vec<&'a str>) {
    let (mut keys, mut fields) = (Vec::new(), Vec::new());
    for step in steps {
        keys.push(match *step {
            Step::Key(key) => key.to_owned(),
            Step::Branch(index) => index.to_string(),
            Step::Field(index, name) => {
                fields.push(name);
                format!("fields/{index}")
            }
        });
    }
    (format!("/{}", keys.join("/")), fields)
}

fn missing_symbols(reader: &Enum, writer: &Enum) -> String {
    let missing = writer.symbols.difference(&reader.symbols).take(MAX_MESSAGES);
    let mut missing: Vec<&str> = missing.map(String::as_str).collect();
    missing.sort_by(|a, b| java_order(a, b));
    format!("[{}]", missing.join(", "))
}
