//! Checks what the grammar does not: that names are unique and not too long, and that every type exists.

use std::collections::{HashMap, HashSet};

use super::super::document::excerpt;
use super::file::{Enum, Extend, Field, File, Message, Place, Type, join};
use super::names::Names;
use super::{Invalid, MAX_NAME_BYTES};

/// Compiling a message compares each of its fields with each of these ranges.
const MAX_EXTENSION_RANGES: usize = 1000;

/// Checks that each type has a name of its own, within the limit. Only then may its names be collected.
pub(super) fn check_declarations(file: &File) -> Result<(), Invalid> {
    if file.package.len() > MAX_NAME_BYTES {
        return Err(Invalid::new(format!("the package's name is longer than {MAX_NAME_BYTES} bytes")));
    }
    check_types(&file.package, &file.messages, &file.enums)
}

fn check_types(scope: &str, messages: &[Message], enums: &[Enum]) -> Result<(), Invalid> {
    let mut seen = HashSet::new();
    for name in messages.iter().map(|it| &it.name).chain(enums.iter().map(|it| &it.name)) {
        if scope.len() + 1 + name.len() > MAX_NAME_BYTES {
            return Err(Invalid::new(format!(
                "the full name of '{}' is longer than {MAX_NAME_BYTES} bytes",
                excerpt(name)
            )));
        }
        if !seen.insert(name) {
            return Err(Invalid::new(format!("the type '{}' is defined twice", join(scope, name))));
        }
    }
    for message in messages {
        let scope = join(scope, &message.name);
        if message.extension_ranges.iter().map(|it| it.ranges.len()).sum::<usize>() > MAX_EXTENSION_RANGES {
            return Err(Invalid::new(format!("'{scope}' has more than {MAX_EXTENSION_RANGES} extension ranges")));
        }
        check_unique_fields(&scope, message.all_fields())?;
        check_types(&scope, &message.messages, &message.enums)?;
    }
    Ok(())
}

fn check_unique_fields<'a>(scope: &str, fields: impl Iterator<Item = &'a Field>) -> Result<(), Invalid> {
    let (mut names, mut numbers) = (HashSet::new(), HashMap::new());
    for Field { name, number, place, .. } in fields {
        let cause = match numbers.insert(number, name) {
            _ if !names.insert(name) => format!("the field '{scope}.{name}' is defined twice"),
            Some(other) => format!("the fields '{other}' and '{name}' of '{scope}' both have the number {number}"),
            None => continue,
        };
        return Err(Invalid { place: *place, cause });
    }
    Ok(())
}

/// Checks that every type that the file uses is defined.
pub(super) fn check_uses(file: &File, names: &Names) -> Result<(), Invalid> {
    let uses = Uses { names };
    uses.check_scope(&file.package, &file.messages, &file.extends)?;
    for method in file.services.iter().flat_map(|service| &service.methods) {
        uses.check_name(&file.package, &method.input, &method.name, method.place)?;
        uses.check_name(&file.package, &method.output, &method.name, method.place)?;
    }
    Ok(())
}

struct Uses<'a> {
    names: &'a Names<'a>,
}

impl Uses<'_> {
    fn check_scope(&self, scope: &str, messages: &[Message], extends: &[Extend]) -> Result<(), Invalid> {
        for extend in extends {
            for field in &extend.fields {
                self.check_name(scope, &extend.extendee, &field.name, field.place)?;
                self.check_type(scope, &field.ty, field)?;
            }
        }
        for message in messages {
            let scope = join(scope, &message.name);
            message.all_fields().try_for_each(|field| self.check_type(&scope, &field.ty, field))?;
            self.check_scope(&scope, &message.messages, &message.extends)?;
        }
        Ok(())
    }

    fn check_type(&self, scope: &str, ty: &Type, field: &Field) -> Result<(), Invalid> {
        match ty {
            Type::Scalar(_) => Ok(()),
            Type::Named(name) => self.check_name(scope, name, &field.name, field.place),
            Type::Map(_, value) => self.check_type(scope, value, field),
            Type::Group(fields) => fields.iter().try_for_each(|field| self.check_type(scope, &field.ty, field)),
        }
    }

    fn check_name(&self, scope: &str, name: &str, user: &str, place: Option<Place>) -> Result<(), Invalid> {
        match self.names.find_type(scope, name) {
            Some(_) => Ok(()),
            None => {
                Err(Invalid { place, cause: format!("Could not resolve type: {name}, in '{}'", join(scope, user)) })
            }
        }
    }
}
