//! Finds what a name in a file refers to.
//!
//! As in Confluent, a name is looked up in each enclosing scope, among all references and built-in files, whether or
//! not the file imports them.

use std::collections::HashMap;

use super::built_in;
use super::file::{Extend, File, Message, join};

pub(super) struct Names<'a> {
    types: HashMap<String, Definition<'a>>,
    /// Whether each extension is repeated.
    extensions: HashMap<String, bool>,
}

/// A message or an enum.
#[derive(Clone, Copy)]
pub(super) struct Definition<'a> {
    /// The path under which its file is imported. It is empty for the schema's own file.
    pub path: &'a str,
    pub file: &'a File,
    /// `None` for an enum.
    pub message: Option<&'a Message>,
}

impl<'a> Names<'a> {
    /// Collects the names of files, given with their paths. A later definition replaces an earlier one.
    pub fn new(files: impl IntoIterator<Item = (&'a str, &'a File)>) -> Self {
        let mut names = Self { types: HashMap::new(), extensions: HashMap::new() };
        for (path, file) in files {
            let definition = Definition { path, file, message: None };
            names.types.extend(file.enums.iter().map(|it| (join(&file.package, &it.name), definition)));
            names.add(&file.package, &file.messages, &file.extends, definition);
        }
        names
    }

    fn add(&mut self, scope: &str, messages: &'a [Message], extends: &[Extend], in_file: Definition<'a>) {
        for field in extends.iter().flat_map(|extend| &extend.fields) {
            let is_repeated = field.label == Some(prost_reflect::prost_types::field_descriptor_proto::Label::Repeated);
            self.extensions.insert(join(scope, &field.name), is_repeated);
        }
        for message in messages {
            let name = join(scope, &message.name);
            self.types.extend(message.enums.iter().map(|it| (join(&name, &it.name), in_file)));
            self.add(&name, &message.messages, &message.extends, in_file);
            self.types.insert(name, Definition { message: Some(message), ..in_file });
        }
    }

    /// Returns a type's full name, without a leading dot, and its definition.
    pub fn find_type(&self, scope: &str, name: &str) -> Option<(String, Definition<'a>)> {
        find(scope, name, |name| self.types.get(name).or_else(|| built_in::names_for(name)?.types.get(name)).copied())
    }

    /// Returns an extension's full name, and whether it is repeated.
    pub fn find_extension(&self, scope: &str, name: &str) -> Option<(String, bool)> {
        find(scope, name, |name| {
            self.extensions.get(name).or_else(|| built_in::names_for(name)?.extensions.get(name)).copied()
        })
    }
}

fn find<T>(scope: &str, name: &str, get: impl Fn(&str) -> Option<T>) -> Option<(String, T)> {
    let (mut scope, name) = name.strip_prefix('.').map_or((scope, name), |name| ("", name));
    loop {
        let full_name = join(scope, name);
        if let Some(found) = get(&full_name) {
            return Some((full_name, found));
        }
        if scope.is_empty() {
            return None;
        }
        scope = scope.rsplit_once('.').map_or("", |(outer, _)| outer);
    }
}
