//! Confluent's rules for whether one Protobuf schema can read the data of another.
//!
//! Messages match by name, and fields by number. An imported message is compared if a compared field has it as its
//! type. Each pair of those is compared once, from a queue, so no chain or cycle of types can take long or recurse.

use std::collections::{BTreeMap, HashMap};

use indexmap::{IndexMap, IndexSet};
use prost_reflect::prost_types::field_descriptor_proto::{Label, Type as Scalar};

use super::super::Comparison;
use super::super::limits::{Budget, Exceeded, MAX_COMPARISON_STEPS, MAX_MESSAGES};
use super::OWN_PATH;
use super::file::{Field, File, Message, Oneof, Type, join};
use super::names::{Definition, Names};
use super::printer::declared_type;

pub(super) fn check<'a>(
    (reader, reader_names): (&'a File, &'a Names<'a>),
    (writer, writer_names): (&'a File, &'a Names<'a>),
    comparison: Comparison,
) -> Vec<String> {
    let mut checker = Checker {
        reader_names,
        writer_names,
        budget: Budget::new(MAX_COMPARISON_STEPS),
        imported: IndexMap::new(),
        current: None,
        differences: IndexSet::new(),
        incompatible: Vec::new(),
    };
    match checker.run(reader, writer) {
        Ok(()) => checker.differences.iter().map(|difference| difference.message(comparison)).collect(),
        Err(exceeded) => vec![exceeded.incompatibility()],
    }
}

/// The refused changes, by Confluent's names. The reader's schema is the one that has changed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Change {
    PackageChanged,
    MessageRemoved,
    FieldKindChanged,
    FieldScalarKindChanged,
    FieldNamedTypeChanged,
    FieldNumericLabelChanged,
    RequiredFieldAdded,
    RequiredFieldRemoved,
    OneofFieldRemoved,
    MultipleFieldsMovedToOneof,
    FieldMovedToExistingOneof,
}

#[derive(PartialEq, Eq, Hash)]
struct Difference {
    change: Change,
    /// Names of messages and of a `oneof`, and a field's number, joined by slashes.
    path: String,
    /// The fields' names, which Confluent's messages lack.
    detail: String,
}

impl Difference {
    fn message(&self, comparison: Comparison) -> String {
        let (reader, writer) = comparison.ages();
        let path = format!("'#/{}'", self.path);
        let (name, description) = match self.change {
            Change::PackageChanged => (
                "PACKAGE_CHANGED",
                format!(
                    "The package at {path} in the {reader} schema does not match the package in the \
                     {writer} schema"
                ),
            ),
            Change::MessageRemoved => (
                "MESSAGE_REMOVED",
                format!("The {reader} schema is missing a MESSAGE type at path {path} in the {writer} schema"),
            ),
            Change::FieldKindChanged => (
                "FIELD_KIND_CHANGED",
                format!(
                    "The type of a field at path {path} in the {reader} schema does not match the \
                     {writer} schema"
                ),
            ),
            Change::FieldScalarKindChanged => (
                "FIELD_SCALAR_KIND_CHANGED",
                format!(
                    "The kind of a SCALAR field at path {path} in the {reader} schema does not match its \
                     kind in the {writer} schema"
                ),
            ),
            Change::FieldNamedTypeChanged => (
                "FIELD_NAMED_TYPE_CHANGED",
                format!(
                    "The type of a MESSAGE field at path {path} in the {reader} schema does not match \
                     its type in the {writer} schema"
                ),
            ),
            Change::FieldNumericLabelChanged => (
                "FIELD_NUMERIC_LABEL_CHANGED",
                format!(
                    "The label for a NUMERIC field at path {path} in the {reader} schema does not match \
                     its label in the {writer} schema"
                ),
            ),
            Change::RequiredFieldAdded => (
                "REQUIRED_FIELD_ADDED",
                format!(
                    "A required field  at path {path} in the {reader} schema is missing in the {writer} \
                     schema"
                ),
            ),
            Change::RequiredFieldRemoved => (
                "REQUIRED_FIELD_REMOVED",
                format!("The {reader} schema is missing a required field at path: {path} in the {writer} schema"),
            ),
            Change::OneofFieldRemoved => (
                "ONEOF_FIELD_REMOVED",
                format!("The {reader} schema is missing a oneof field at path {path} in the {writer} schema"),
            ),
            Change::MultipleFieldsMovedToOneof => (
                "MULTIPLE_FIELDS_MOVED_TO_ONEOF",
                format!(
                    "Multiple fields in the oneof at path {path} in the {reader} schema are outside a \
                     oneof in the {writer} schema"
                ),
            ),
            Change::FieldMovedToExistingOneof => (
                "FIELD_MOVED_TO_EXISTING_ONEOF",
                format!(
                    "A field in the oneof at path {path} in the {reader} schema is outside an existing \
                     oneof in the {writer} schema"
                ),
            ),
        };
        format!("{{errorType:\"{name}\", description:\"{description}\", additionalInfo:\"{}\"}}", self.detail)
    }
}

/// Where a comparison is: its path for messages, and in each schema the scope in which names are looked up.
struct Scope {
    path: String,
    reader: String,
    writer: String,
}

impl Scope {
    fn enter(&self, name: &str) -> Self {
        Self { path: self.path_to(name), reader: join(&self.reader, name), writer: join(&self.writer, name) }
    }

    fn path_to(&self, part: impl std::fmt::Display) -> String {
        if self.path.is_empty() { part.to_string() } else { format!("{}/{part}", self.path) }
    }
}

/// Two messages of one name, at least one of which is imported.
struct ImportedPair<'a> {
    reader: &'a Message,
    writer: &'a Message,
    path: String,
    /// What to report of each field of this type if the two are incompatible, with the pair that has that field.
    uses: Vec<(Option<usize>, Difference)>,
}

struct Checker<'a> {
    reader_names: &'a Names<'a>,
    writer_names: &'a Names<'a>,
    budget: Budget,
    /// By their full names in the reader's schema and in the writer's.
    imported: IndexMap<(String, String), ImportedPair<'a>>,
    /// The position in `imported` of the pair that is being compared.
    current: Option<usize>,
    differences: IndexSet<Difference>,
    /// The positions in `imported` of incompatible pairs whose uses are not yet reported.
    incompatible: Vec<usize>,
}

impl<'a> Checker<'a> {
    fn run(&mut self, reader: &'a File, writer: &'a File) -> Result<(), Exceeded> {
        if reader.package != writer.package {
            self.report(
                Change::PackageChanged,
                String::new(),
                format!("'{}' against '{}'", reader.package, writer.package),
            );
        }
        let scope = Scope { path: String::new(), reader: reader.package.clone(), writer: writer.package.clone() };
        self.messages(&scope, &reader.messages, &writer.messages)?;
        let mut position = 0;
        while let Some(((reader, writer), pair)) = self.imported.get_index(position) {
            let scope = Scope { path: pair.path.clone(), reader: reader.clone(), writer: writer.clone() };
            self.current = Some(position);
            self.message(&scope, pair.reader, pair.writer)?;
            position += 1;
        }
        while let Some(position) = self.incompatible.pop() {
            for (user, Difference { change, path, detail }) in std::mem::take(&mut self.imported[position].uses) {
                self.current = user;
                self.report(change, path, detail);
            }
        }
        Ok(())
    }

    fn messages(&mut self, scope: &Scope, reader: &'a [Message], writer: &'a [Message]) -> Result<(), Exceeded> {
        self.budget.spend(reader.len() + writer.len())?;
        let by_name: HashMap<_, _> = reader.iter().map(|message| (&message.name, message)).collect();
        for written in writer {
            let scope = scope.enter(&written.name);
            match by_name.get(&written.name) {
                Some(read) => self.message(&scope, read, written)?,
                None if written.map_entry().is_some() => {}
                None => self.report(Change::MessageRemoved, scope.path, format!("message '{}'", scope.writer)),
            }
        }
        Ok(())
    }

    fn message(&mut self, scope: &Scope, reader: &'a Message, writer: &'a Message) -> Result<(), Exceeded> {
        self.budget.spend(reader.all_fields().count() + writer.all_fields().count())?;
        let (mut read, mut written) = (by_number(&reader.fields), by_number(&writer.fields));
        self.oneofs(scope, &reader.oneofs, &writer.oneofs, &mut written);
        for (number, written) in written {
            match read.remove(&number) {
                Some(read) => self.field(scope, scope.path_to(number), read, written),
                None if written.label == Some(Label::Required) => {
                    self.report(Change::RequiredFieldRemoved, scope.path_to(number), field_names(&[written]));
                }
                None => {}
            }
        }
        for added in read.into_values().filter(|field| field.label == Some(Label::Required)) {
            self.report(Change::RequiredFieldAdded, scope.path_to(added.number), field_names(&[added]));
        }
        self.messages(scope, &reader.messages, &writer.messages)
    }

    /// Takes from `plain`, the writer's fields that are in no `oneof`, those that the reader has in one. Confluent does
    /// not compare the type of a field that moves into or out of a `oneof`, or to one of another name.
    fn oneofs(&mut self, scope: &Scope, reader: &'a [Oneof], writer: &'a [Oneof], plain: &mut BTreeMap<i32, &Field>) {
        let in_oneofs = by_number(writer.iter().flat_map(|oneof| &oneof.fields));
        let by_name: HashMap<_, _> = writer.iter().map(|oneof| (&oneof.name, oneof)).collect();
        for oneof in reader {
            let path = scope.path_to(&oneof.name);
            let moved: Vec<_> = oneof.fields.iter().filter(|field| plain.remove(&field.number).is_some()).collect();
            if moved.len() > 1 {
                self.report(Change::MultipleFieldsMovedToOneof, path.clone(), field_names(&moved));
            } else if moved.len() == 1 && oneof.fields.iter().any(|field| in_oneofs.contains_key(&field.number)) {
                self.report(Change::FieldMovedToExistingOneof, path.clone(), field_names(&moved));
            }
            let read = by_number(&oneof.fields);
            for (number, written) in by_number(by_name.get(&oneof.name).into_iter().flat_map(|it| &it.fields)) {
                let path = format!("{path}/{number}");
                match read.get(&number) {
                    Some(read) => self.field(scope, path, read, written),
                    None => self.report(Change::OneofFieldRemoved, path, field_names(&[written])),
                }
            }
        }
    }

    fn field(&mut self, scope: &Scope, path: String, reader: &'a Field, writer: &'a Field) {
        let detail = || format!("field '{}': {} against {}", reader.name, declared_type(reader), declared_type(writer));
        let labels_differ = matches!((reader.label, writer.label), (Some(one), Some(other)) if one != other);
        let mut types = vec![(&reader.ty, &writer.ty, true)];
        while let Some((read, written, is_whole_field)) = types.pop() {
            let read = kind(self.reader_names, &scope.reader, read, is_whole_field);
            let change = match (read, kind(self.writer_names, &scope.writer, written, is_whole_field)) {
                (Kind::Scalar(read), Kind::Scalar(written)) if read != written => Change::FieldScalarKindChanged,
                (Kind::Scalar(read), Kind::Scalar(_)) if is_whole_field && labels_differ && read != Scalar::Bytes => {
                    Change::FieldNumericLabelChanged
                }
                (Kind::Scalar(_), Kind::Scalar(_)) => continue,
                (Kind::Map(read_key, read_value), Kind::Map(written_key, written_value)) => {
                    types.extend([(read_value, written_value, false), (read_key, written_key, false)]);
                    continue;
                }
                (Kind::Message(read), Kind::Message(written)) if read.local_name() == written.local_name() => {
                    let change = Change::FieldNamedTypeChanged;
                    self.enqueue(read, written, || Difference { change, path: path.clone(), detail: detail() });
                    continue;
                }
                (Kind::Message(_), Kind::Message(_)) => Change::FieldNamedTypeChanged,
                _ => Change::FieldKindChanged,
            };
            self.report(change, path.clone(), detail());
        }
    }

    /// Two messages that are both in their schema's own file are compared where they are declared.
    fn enqueue(&mut self, read: Named<'a>, written: Named<'a>, if_incompatible: impl Fn() -> Difference) {
        let path = written.local_name().replace('.', "/");
        if let (Some(one), Some(other)) = (read.definition, written.definition)
            && (one.path != OWN_PATH || other.path != OWN_PATH)
            && let (Some(reader), Some(writer)) = (one.message, other.message)
        {
            let pair = ImportedPair { reader, writer, path, uses: Vec::new() };
            self.imported.entry((read.name, written.name)).or_insert(pair).uses.push((self.current, if_incompatible()));
        }
    }

    fn report(&mut self, change: Change, path: String, detail: String) {
        self.incompatible.extend(self.current);
        if self.differences.len() < MAX_MESSAGES {
            self.differences.insert(Difference { change, path, detail });
        }
    }
}

enum Kind<'a> {
    /// One scalar stands for all that share its encoding.
    Scalar(Scalar),
    Map(&'a Type, &'a Type),
    Message(Named<'a>),
}

struct Named<'a> {
    name: String,
    /// Only a type that a reference uses can lack one.
    definition: Option<Definition<'a>>,
}

impl Named<'_> {
    /// The name without its package.
    fn local_name(&self) -> &str {
        self.name[self.definition.map_or(0, |it| it.file.package.len())..].trim_start_matches('.')
    }
}

/// A map's key or value is never a map, whatever its message claims to be.
fn kind<'a>(names: &Names<'a>, scope: &str, ty: &'a Type, can_be_map: bool) -> Kind<'a> {
    match ty {
        Type::Scalar(Scalar::Int32 | Scalar::Uint32 | Scalar::Uint64 | Scalar::Bool) => Kind::Scalar(Scalar::Int64),
        Type::Scalar(Scalar::Sint32) => Kind::Scalar(Scalar::Sint64),
        Type::Scalar(Scalar::Sfixed32) => Kind::Scalar(Scalar::Fixed32),
        Type::Scalar(Scalar::Sfixed64) => Kind::Scalar(Scalar::Fixed64),
        Type::Scalar(Scalar::String) => Kind::Scalar(Scalar::Bytes),
        Type::Scalar(other) => Kind::Scalar(*other),
        Type::Group(_) => Kind::Scalar(Scalar::Group),
        Type::Map(key, value) => Kind::Map(key, value),
        Type::Named(name) => {
            let Some((name, definition)) = names.find_type(scope, name) else {
                return Kind::Message(Named { name: name.clone(), definition: None });
            };
            match definition.message.map(|message| message.map_entry().filter(|_| can_be_map)) {
                None => Kind::Scalar(Scalar::Int64),
                Some(Some((key, value))) => Kind::Map(key, value),
                Some(None) => Kind::Message(Named { name, definition: Some(definition) }),
            }
        }
    }
}

/// Confluent does not compare groups.
fn by_number<'a>(fields: impl IntoIterator<Item = &'a Field>) -> BTreeMap<i32, &'a Field> {
    fields.into_iter().filter(|field| !field.is_group()).map(|field| (field.number, field)).collect()
}

fn field_names(fields: &[&Field]) -> String {
    fields.iter().take(MAX_MESSAGES).map(|field| format!("field '{}'", field.name)).collect::<Vec<_>>().join(", ")
}
