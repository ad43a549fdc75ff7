//! Protobuf schemas, as `.proto` text or as a descriptor in base64.
//!
//! Both forms are read into a [`File`], from which all else is made. An import names a reference or a built-in file,
//! and never a file on disk. As in Confluent, a schema need not pass every check of `protoc`: custom options may be
//! undefined, for example. The stricter descriptors that records need are built when the first record is converted.

mod binary;
mod built_in;
mod compatibility;
mod descriptor;
mod file;
mod indexes;
mod input;
mod names;
mod printer;
mod reader;
mod record;
mod rewrite;
mod scanner;
#[cfg(test)]
mod tests;
mod text;
mod validation;

use std::collections::HashSet;
use std::fmt;
use std::sync::OnceLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::IndexMap;
use prost_reflect::{DescriptorPool, MessageDescriptor};

use self::file::{File, Place};
use self::names::Names;
use self::rewrite::Form;
use super::document::excerpt;
use super::limits::MAX_SCHEMA_BYTES;
use super::{Comparison, Import, InvalidSchema, Mismatch};

/// Blocks inside each other, and values inside an option. `protoc` allows 31 levels of messages.
const MAX_NESTING: usize = 31;

/// A type's full name. Each is kept whole, so a long package would cost its length for every type.
const MAX_NAME_BYTES: usize = 512;

/// The path of a schema's own file. A reference with this name is ignored.
const OWN_PATH: &str = "";

pub(super) struct ProtobufSchema {
    file: File,
    imports: IndexMap<String, File>,
    canonical: String,
    was_descriptor: bool,
    pool: OnceLock<Result<DescriptorPool, String>>,
}

impl ProtobufSchema {
    pub(super) fn parse(text: &str, imports: &[Import]) -> Result<Self, InvalidSchema> {
        let (mut file, was_descriptor) = read(text).map_err(|invalid| InvalidSchema(invalid.to_string()))?;
        let read_import = |import: &Import| match read(&import.text) {
            Ok((file, _)) => Ok((import.name.clone(), file)),
            Err(invalid) => Err(InvalidSchema(format!("in the reference '{}': {invalid}", excerpt(&import.name)))),
        };
        let imports = imports.iter().filter(|it| it.name != OWN_PATH).map(read_import).collect::<Result<_, _>>()?;
        let canonical = printer::print(&file);
        if was_descriptor {
            // A descriptor's names can be any strings, so only what its text means is kept.
            file = read_printed(&canonical)?;
            if printer::print(&file) != canonical || validation::check_declarations(&file).is_err() {
                return Err(InvalidSchema("a name is not an identifier".into()));
            }
        } else if canonical != text {
            read_printed(&canonical)?;
        }
        let schema = Self { file, imports, canonical, was_descriptor, pool: OnceLock::new() };
        validation::check_uses(&schema.file, &schema.names()).map_err(|invalid| schema.unresolved(invalid))?;
        Ok(schema)
    }

    /// A missing reference is the usual reason for a missing type, so the error names it.
    fn unresolved(&self, mut invalid: Invalid) -> InvalidSchema {
        invalid.place.take_if(|_| self.was_descriptor);
        let missing = self.file.all_imports().find(|path| self.file_at(path).is_none());
        let hint = missing.map(|path| format!("; the import '{}' has no reference", excerpt(path)));
        InvalidSchema(format!("{invalid}{}", hint.unwrap_or_default()))
    }

    pub(super) fn canonical(&self) -> &str {
        &self.canonical
    }

    pub(super) fn normalized(&self) -> Result<String, InvalidSchema> {
        let normalized = self.print(Form::Normalized);
        read_printed(&normalized)?;
        Ok(normalized)
    }

    pub(super) fn formatted(&self, format: &str) -> String {
        match format.to_ascii_lowercase().as_str() {
            "serialized" => {
                let exists = |path: &str| self.file_at(path).is_some();
                BASE64_STANDARD.encode(descriptor::serialize(&self.file, &self.names(), exists))
            }
            "ignore_extensions" => printer::print(&rewrite::without_extensions(&self.file)),
            _ => self.canonical.clone(),
        }
    }

    /// A file's text and its descriptor are the same schema, unless they give a message different indexes. Two texts
    /// that differ are different schemas, as in Confluent, unless one is the stored form of the other's descriptor.
    pub(super) fn same_as(&self, other: &Self) -> bool {
        if self.canonical == other.canonical {
            return true;
        }
        let has_descriptor = self.was_descriptor || other.was_descriptor;
        let form = Form::Comparable { has_custom_options: !has_descriptor };
        (has_descriptor || self.file.has_descriptor_types() != other.file.has_descriptor_types())
            && indexes::all(&self.file) == indexes::all(&other.file)
            && self.print(form) == other.print(form)
    }

    pub(super) fn incompatibilities(&self, writer: &Self, comparison: Comparison) -> Vec<String> {
        compatibility::check((&self.file, &self.names()), (&writer.file, &writer.names()), comparison)
    }

    pub(super) fn decode(&self, data: &[u8], indexes: Option<&[u8]>) -> Result<String, Mismatch> {
        let (name, data) = self.select(data, indexes).map_err(Mismatch)?;
        record::decode(&self.message_type(&name)?, data).map_err(|fault| Mismatch(fault.to_string()))
    }

    pub(super) fn message_name(&self, data: &[u8], indexes: Option<&[u8]>) -> Option<String> {
        Some(self.select(data, indexes).ok()?.0)
    }

    /// Writes the indexes and the data of the named message, or of the first. The name may leave out the package.
    pub(super) fn encode(&self, json: &str, message: Option<&str>) -> Result<Vec<u8>, Mismatch> {
        let file = self.file_of_records();
        let messages = indexes::all(file);
        let find = |wanted: &str| messages.iter().find(|(name, _)| name == wanted);
        let found = match message {
            Some(name) => find(name.trim_start_matches('.')).or_else(|| find(&file::join(&file.package, name))),
            None => messages.first(),
        };
        let Some((name, indexes)) = found else {
            let wanted = message.map(|name| format!(" '{}'", excerpt(name))).unwrap_or_default();
            return Err(Mismatch(format!("the schema has no message{wanted}")));
        };
        let data = record::encode(&self.message_type(name)?, json).map_err(|fault| Mismatch(fault.to_string()))?;
        Ok([indexes::write(indexes), data].concat())
    }

    /// Returns the name of a record's message, and its data without the indexes.
    fn select<'a>(&self, mut data: &'a [u8], indexes: Option<&[u8]>) -> Result<(String, &'a [u8]), String> {
        let name = match indexes {
            Some([]) => indexes::read(self.file_of_records(), &mut &[0][..]),
            Some(mut indexes) => indexes::read(self.file_of_records(), &mut indexes),
            None => indexes::read(self.file_of_records(), &mut data),
        };
        Ok((name?, data))
    }

    /// The file whose messages the indexes count. A schema that is only one public import stands for that file.
    fn file_of_records(&self) -> &File {
        let File { imports, public_imports, messages, enums, .. } = &self.file;
        match &public_imports[..] {
            [only] if imports.is_empty() && messages.is_empty() && enums.is_empty() => self.file_at(only),
            _ => None,
        }
        .unwrap_or(&self.file)
    }

    fn message_type(&self, name: &str) -> Result<MessageDescriptor, Mismatch> {
        let pool = self.pool.get_or_init(|| self.build_pool()).as_ref();
        let pool = pool.map_err(|cause| Mismatch(format!("the schema does not compile: {cause}")))?;
        pool.get_message_by_name(name).ok_or_else(|| Mismatch(format!("the schema has no message '{name}'")))
    }

    /// Compiles the schema's file, with all that it imports or uses.
    fn build_pool(&self) -> Result<DescriptorPool, String> {
        let (names, descriptor_type) = (self.names(), built_in::file_descriptor_type());
        let (mut pending, mut seen, mut set) = (vec![OWN_PATH.to_owned()], HashSet::new(), Vec::new());
        while let Some(path) = pending.pop() {
            let file = if path == OWN_PATH { Some(&self.file) } else { self.file_at(&path) };
            let Some(file) = file.filter(|_| seen.insert(path.clone())) else { continue };
            let serialized = descriptor::serialize_for_pool(&path, file, &names, &descriptor_type);
            // The files are the first field of a `FileDescriptorSet`.
            prost_reflect::prost::encoding::bytes::encode(1, &serialized.bytes, &mut set);
            pending.extend(serialized.dependencies.into_iter().chain(file.all_imports().cloned()));
        }
        DescriptorPool::decode(&set[..]).map_err(|error| error.to_string())
    }

    fn file_at(&self, path: &str) -> Option<&File> {
        self.imports.get(path).or_else(|| built_in::file(path))
    }

    fn names(&self) -> Names<'_> {
        Names::new(self.imports.iter().map(|(path, file)| (path.as_str(), file)).chain([(OWN_PATH, &self.file)]))
    }

    fn print(&self, form: Form) -> String {
        printer::print(&rewrite::rewrite(&self.file, &self.names(), form))
    }
}

pub(super) fn is_descriptor(text: &str) -> bool {
    binary::read_base64(text).is_some()
}

/// Reads either form, and says whether it was a descriptor.
fn read(text: &str) -> Result<(File, bool), Invalid> {
    let descriptor = binary::read_base64(text);
    let was_descriptor = descriptor.is_some();
    let file = descriptor.unwrap_or_else(|| text::read(text))?;
    validation::check_declarations(&file)?;
    Ok((file, was_descriptor))
}

/// Reads text again before it is stored. That is also the check of a descriptor's names and numbers.
fn read_printed(printed: &str) -> Result<File, InvalidSchema> {
    let length = printed.len();
    if length > MAX_SCHEMA_BYTES {
        return Err(InvalidSchema(format!(
            "the text to store has {length} bytes, and the limit is {MAX_SCHEMA_BYTES}"
        )));
    }
    text::read(printed).map_err(|Invalid { place, cause }| {
        let line = place.and_then(|place| printed.lines().nth(place.line - 1)).unwrap_or_default();
        InvalidSchema(format!("at '{}': {cause}", excerpt(line.trim())))
    })
}

/// Why a file is refused. Only text has places.
#[derive(Debug)]
struct Invalid {
    place: Option<Place>,
    cause: String,
}

impl Invalid {
    fn new(cause: String) -> Self {
        Self { place: None, cause }
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if let Some(Place { line, column }) = self.place {
            write!(formatter, "line {line}, column {column}: ")?;
        }
        formatter.write_str(&self.cause)
    }
}
