//! Reads a schema's text by the rules of Java's `Schema.Parser`. Like Confluent's registry, it leaves defaults
//! unchecked.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use indexmap::{IndexMap, IndexSet};
use regex::Regex;

use super::super::document::{Fault, Json, Object, Under, excerpt};
use super::super::limits::MAX_EXPANDED_NAME_BYTES;
use super::print::{self, Aliases};
use super::types::{Enum, Field, Fixed, Kind, Name, Named, Primitive, Record, TypeId, Types};

/// Each type and alias holds a copy of its namespace, so a long one would multiply the size of a schema.
const MAX_NAME_BYTES: usize = 1000;

/// The longest array that Java makes.
const MAX_FIXED_SIZE: usize = i32::MAX as usize - 8;

/// The keys that are no properties, even in a type that does not use them.
const TYPE_KEYS: [&str; 10] =
    ["type", "name", "namespace", "doc", "aliases", "fields", "symbols", "items", "values", "size"];
const FIELD_KEYS: [&str; 6] = ["name", "type", "doc", "default", "order", "aliases"];

#[derive(Default)]
pub(super) struct Parser {
    types: Types,
    names: HashMap<Name, TypeId>,
    /// The types that are defined inside an import. Java writes them out again in the stored text of a schema that uses
    /// them, so each text may repeat their definitions.
    repeatable: HashSet<Name>,
    /// The names that the current text has defined.
    defined: Vec<Name>,
    /// The earlier and the later definition of each repeated type of the current text.
    repeated: Vec<(TypeId, TypeId)>,
    name_bytes: usize,
}

impl Parser {
    pub(super) fn import(&mut self, text: &str) -> Result<TypeId, Fault> {
        let root = self.schema(text)?;
        self.repeatable.extend(self.defined.drain(..));
        if let Some(named) = self.types[root].named() {
            self.repeatable.remove(&named.name);
        }
        Ok(root)
    }

    pub(super) fn schema(&mut self, text: &str) -> Result<TypeId, Fault> {
        let mut json = Json::parse_with_comments(text).map_err(Fault::new)?;
        json.rewrite_fractions(&|text| print::double(text.parse().unwrap_or(f64::NAN)));
        let root = self.any(&json, "")?;
        for (earlier, later) in std::mem::take(&mut self.repeated) {
            let print = |id| print::definition(&self.types, id, Aliases::Sorted).map_err(Fault::new);
            if print(earlier)? != print(later)? {
                let name = self.types[later].full_name();
                return Err(Fault::new(format_args!("Can't redefine: {name}, which a reference defines differently")));
            }
        }
        Ok(root)
    }

    pub(super) fn finish(self) -> Types {
        self.types
    }

    fn any(&mut self, json: &Json, namespace: &str) -> Result<TypeId, Fault> {
        let id = match json {
            Json::String(name) => self.by_name(name, namespace),
            Json::Array(branches) => self.union(branches, namespace),
            Json::Object(object) => self.object(object, namespace),
            _ => Err(Fault::expected("a type's name, an object or a union", json)),
        }?;
        count_name(&mut self.name_bytes, self.types[id].full_name())?;
        Ok(id)
    }

    fn by_name(&mut self, name: &str, namespace: &str) -> Result<TypeId, Fault> {
        if let Some(primitive) = Primitive::from_keyword(name) {
            return Ok(self.types.add(Kind::Primitive(primitive), Object::new()));
        }
        let found = self.names.get(&Name::new(name, namespace)).or_else(|| self.names.get(&Name::new(name, "")));
        found.copied().ok_or_else(|| Fault::new(format_args!("Undefined name: \"{}\"", excerpt(name))))
    }

    fn union(&mut self, branches: &[Json], namespace: &str) -> Result<TypeId, Fault> {
        let mut by_name = IndexMap::new();
        for (index, branch) in branches.iter().enumerate() {
            if branch.as_array().is_some() {
                return Err(Fault::new("Nested union: a union cannot be a branch of a union").under(index));
            }
            let id = self.any(branch, namespace).under(index)?;
            let name = self.types[id].full_name();
            if by_name.insert(name.to_owned(), id).is_some() {
                return Err(Fault::new(format_args!("Duplicate in union: {name}")).under(index));
            }
        }
        Ok(self.types.add(Kind::Union(by_name), Object::new()))
    }

    fn object(&mut self, object: &Object, namespace: &str) -> Result<TypeId, Fault> {
        let kind = match required_text(object, "type")? {
            keyword @ ("record" | "error") => return self.record(object, namespace, keyword == "error"),
            "enum" => return self.enumeration(object, namespace),
            "fixed" => return self.fixed(object, namespace),
            "array" => Kind::Array(self.any(required(object, "items")?, namespace).under("items")?),
            "map" => Kind::Map(self.any(required(object, "values")?, namespace).under("values")?),
            name => match Primitive::from_keyword(name) {
                Some(primitive) => Kind::Primitive(primitive),
                // Java drops the other keys here, and does not try the name without the namespace.
                None => {
                    let found = self.names.get(&Name::new(name, namespace)).copied();
                    let unknown = || Fault::new(format_args!("Type not supported: {}", excerpt(name))).under("type");
                    return found.ok_or_else(unknown);
                }
            },
        };
        Ok(self.types.add(kind, properties(object, &TYPE_KEYS)))
    }

    fn record(&mut self, object: &Object, namespace: &str, is_error: bool) -> Result<TypeId, Fault> {
        let named = named(object, namespace, &mut self.name_bytes)?;
        let name = named.name.clone();
        // It is defined before its fields are read, since they may refer to it.
        let record = Kind::Record(Box::new(Record { named, is_error, fields: IndexMap::new() }));
        let id = self.define(&name, record, properties(object, &TYPE_KEYS))?;
        let mut fields = IndexMap::new();
        for (index, json) in required_array(object, "fields")?.iter().enumerate() {
            let (field_name, field) = self.field(json, name.namespace()).under(index).under("fields")?;
            if fields.insert(field_name.to_owned(), field).is_some() {
                let cause = format!("Duplicate field {field_name} in record {}", name.full());
                return Err(Fault::new(cause).under(index).under("fields"));
            }
        }
        self.types.set_fields(id, fields);
        Ok(id)
    }

    fn field<'a>(&mut self, json: &'a Json, namespace: &str) -> Result<(&'a str, Field), Fault> {
        let object = json.as_object().ok_or_else(|| Fault::expected("a field's object", json))?;
        let name = required_text(object, "name")?;
        check_name(name).under("name")?;
        let type_id = self.any(required(object, "type")?, namespace).under("type")?;
        let default = match (object.get("default"), &self.types[type_id].kind) {
            (Some(Json::String(text)), Kind::Primitive(Primitive::Float | Primitive::Double)) => {
                Some(quoted_double(text).under("default")?)
            }
            (default, _) => default.cloned(),
        };
        let field = Field {
            type_id,
            doc: text(object, "doc").map(str::to_owned),
            default,
            order: object.get("order").map_or(Ok(None), order).under("order")?,
            aliases: aliases(object, |alias| Ok(alias.to_owned()))?,
            properties: properties(object, &FIELD_KEYS),
        };
        Ok((name, field))
    }

    fn enumeration(&mut self, object: &Object, namespace: &str) -> Result<TypeId, Fault> {
        let named = named(object, namespace, &mut self.name_bytes)?;
        let mut symbols = IndexSet::new();
        for (index, json) in required_array(object, "symbols")?.iter().enumerate() {
            add_symbol(&mut symbols, json).under(index).under("symbols")?;
        }
        let default = text(object, "default").map(str::to_owned);
        if let Some(default) = default.as_ref().filter(|default| !symbols.contains(*default)) {
            let cause = format!("The Enum Default: {} is not in the enum symbol set", excerpt(default));
            return Err(Fault::new(cause).under("default"));
        }
        let mut properties = properties(object, &TYPE_KEYS);
        properties.shift_remove("default");
        self.define(&named.name.clone(), Kind::Enum(Box::new(Enum { named, symbols, default })), properties)
    }

    fn fixed(&mut self, object: &Object, namespace: &str) -> Result<TypeId, Fault> {
        let named = named(object, namespace, &mut self.name_bytes)?;
        let json = required(object, "size")?;
        let size = json.as_number().filter(|size| *size <= MAX_FIXED_SIZE);
        let size = size.ok_or_else(|| Fault::expected("a count of bytes", json).under("size"))?;
        self.define(&named.name.clone(), Kind::Fixed(Box::new(Fixed { named, size })), properties(object, &TYPE_KEYS))
    }

    fn define(&mut self, name: &Name, kind: Kind, properties: Object) -> Result<TypeId, Fault> {
        let id = self.types.add(kind, properties);
        if let Some(earlier) = self.names.insert(name.clone(), id) {
            if !self.repeatable.remove(name) {
                return Err(Fault::new(format_args!("Can't redefine: {}", name.full())).under("name"));
            }
            self.repeated.push((earlier, id));
        }
        self.defined.push(name.clone());
        Ok(id)
    }
}

fn named(object: &Object, enclosing: &str, name_bytes: &mut usize) -> Result<Named, Fault> {
    let namespace = text(object, "namespace").unwrap_or(enclosing);
    let name = checked_name(required_text(object, "name")?, namespace).under("name")?;
    if Primitive::from_keyword(name.full()).is_some() {
        let cause = format!("Schemas may not be named after primitives: {}", name.full());
        return Err(Fault::new(cause).under("name"));
    }
    let aliases = aliases(object, |alias| {
        let alias = checked_name(alias, name.namespace())?;
        count_name(name_bytes, alias.full()).map(|()| alias)
    })?;
    Ok(Named { name, doc: text(object, "doc").map(str::to_owned), aliases })
}

fn count_name(total: &mut usize, name: &str) -> Result<(), Fault> {
    *total += name.len();
    if *total > MAX_EXPANDED_NAME_BYTES {
        return Err(Fault::new(format_args!("written in full, the names have over {MAX_EXPANDED_NAME_BYTES} bytes")));
    }
    Ok(())
}

/// Java checks the simple name, and takes any namespace.
fn checked_name(name: &str, namespace: &str) -> Result<Name, Fault> {
    let name = Name::new(name, namespace);
    check_name(name.simple())?;
    check_length(name.full())?;
    Ok(name)
}

fn check_name(name: &str) -> Result<(), Fault> {
    check_length(name)?;
    match name.chars().enumerate().find(|&(index, character)| !is_name_character(character, index == 0)) {
        None if name.is_empty() => Err(Fault::new("Empty name")),
        None => Ok(()),
        Some((0, _)) => Err(Fault::new(format_args!("Illegal initial character: {name}"))),
        Some(_) => Err(Fault::new(format_args!("Illegal character in: {name}"))),
    }
}

fn check_length(name: &str) -> Result<(), Fault> {
    if name.len() > MAX_NAME_BYTES {
        return Err(Fault::new(format_args!("the name {} has more than {MAX_NAME_BYTES} bytes", excerpt(name))));
    }
    Ok(())
}

/// Java takes the letters and digits of every script, if they are one UTF-16 unit.
fn is_name_character(character: char, first: bool) -> bool {
    static LETTER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\p{L}").expect("a valid pattern"));
    static DIGIT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\p{Nd}").expect("a valid pattern"));
    if character.is_ascii() {
        return character.is_ascii_alphabetic() || character == '_' || !first && character.is_ascii_digit();
    }
    let text = character.to_string();
    character.len_utf16() == 1 && (LETTER.is_match(&text) || !first && DIGIT.is_match(&text))
}

fn add_symbol(symbols: &mut IndexSet<String>, json: &Json) -> Result<(), Fault> {
    let symbol = json.as_str().ok_or_else(|| Fault::expected("a string", json))?;
    check_name(symbol)?;
    if symbols.insert(symbol.to_owned()) {
        Ok(())
    } else {
        Err(Fault::new(format_args!("Duplicate enum symbol: {symbol}")))
    }
}

fn aliases<T: Eq + std::hash::Hash>(
    object: &Object,
    mut convert: impl FnMut(&str) -> Result<T, Fault>,
) -> Result<IndexSet<T>, Fault> {
    if !object.contains_key("aliases") {
        return Ok(IndexSet::new());
    }
    let mut alias = |json: &Json| convert(json.as_str().ok_or_else(|| Fault::expected("a string", json))?);
    let aliases = required_array(object, "aliases")?.iter().enumerate();
    aliases.map(|(index, json)| alias(json).under(index).under("aliases")).collect()
}

fn order(json: &Json) -> Result<Option<&'static str>, Fault> {
    match json.as_str().map(str::to_uppercase).as_deref() {
        Some("ASCENDING") => Ok(None),
        Some("DESCENDING") => Ok(Some("descending")),
        Some("IGNORE") => Ok(Some("ignore")),
        _ => Err(Fault::expected("ascending, descending or ignore", json)),
    }
}

/// A float's or a double's default may be a string, which goes to Java's `Double.valueOf`.
fn quoted_double(text: &str) -> Result<Json, Fault> {
    let trimmed = text.trim_matches(|character| character <= ' ');
    let number = if matches!(trimmed.trim_start_matches(['+', '-']), "NaN" | "Infinity") {
        trimmed.parse().ok()
    } else {
        let digits = trimmed.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(trimmed);
        digits.parse().ok().filter(|_| digits.contains(|character: char| character.is_ascii_digit()))
    };
    number.map(print::double).ok_or_else(|| Fault::expected("a number", &text.into()))
}

fn properties(object: &Object, reserved: &[&str]) -> Object {
    let others = object.iter().filter(|(key, _)| !reserved.contains(&key.as_str()));
    others.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// Java ignores an optional key whose value is not a string.
fn text<'a>(object: &'a Object, key: &str) -> Option<&'a str> {
    object.get(key)?.as_str()
}

fn required<'a>(object: &'a Object, key: &str) -> Result<&'a Json, Fault> {
    object.get(key).ok_or_else(|| Fault::new(format_args!("the key \"{key}\" is missing")))
}

fn required_text<'a>(object: &'a Object, key: &str) -> Result<&'a str, Fault> {
    let json = required(object, key)?;
    json.as_str().ok_or_else(|| Fault::expected("a string", json).under(key))
}

fn required_array<'a>(object: &'a Object, key: &str) -> Result<&'a [Json], Fault> {
    let json = required(object, key)?;
    json.as_array().ok_or_else(|| Fault::expected("an array", json).under(key))
}
