//! Prints a schema as Java's `Schema.toString` does. A schema's GUID is a hash of this text, so every byte counts.

use std::collections::HashSet;

use super::super::document::{Json, Object};
use super::super::limits::{Budget, Exceeded};
use super::types::{Field, Kind, Name, Named, Type, TypeId, Types};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Aliases {
    AsWritten,
    /// For comparing schemas, where the order does not count.
    Sorted,
}

/// Prints `root`. A named type is written out where it first occurs, unless it is among `imported`.
pub(super) fn print(types: &Types, root: TypeId, imported: &[TypeId], aliases: Aliases) -> Result<Json, Exceeded> {
    let known = imported.iter().filter_map(|&id| types[id].named()).map(|named| &named.name).collect();
    Printer { types, known: Some(known), aliases, budget: Budget::new(usize::MAX) }.any(root, "")
}

/// Prints the definition of a named type, with only the names of those that it uses.
pub(super) fn definition(types: &Types, id: TypeId, aliases: Aliases) -> Result<Json, Exceeded> {
    Printer { types, known: None, aliases, budget: Budget::new(usize::MAX) }.written_out(&types[id], "")
}

/// A number as Jackson prints a Java `double`: `1.0`, `1.0E7`, `1.0E-4`, and a string if it is not finite.
pub(super) fn double(number: f64) -> Json {
    if number.is_nan() {
        return "NaN".into();
    }
    if number.is_infinite() {
        return if number > 0.0 { "Infinity" } else { "-Infinity" }.into();
    }
    if number == 0.0 || (1e-3..1e7).contains(&number.abs()) {
        return Json::Number(format!("{number:?}"));
    }
    // Java prints at least two digits, and takes the closest: the smallest double is 4.9E-324.
    let shortest = format!("{number:E}");
    Json::Number(if shortest.contains('.') { shortest } else { format!("{number:.1E}") })
}

struct Printer<'a> {
    types: &'a Types,
    /// The types that are printed as their names. None means all.
    known: Option<HashSet<&'a Name>>,
    aliases: Aliases,
    budget: Budget,
}

impl<'a> Printer<'a> {
    fn any(&mut self, id: TypeId, namespace: &str) -> Result<Json, Exceeded> {
        let avro_type = &self.types[id];
        if let Some(Named { name, .. }) = avro_type.named()
            && !self.known.as_mut().is_some_and(|known| known.insert(name))
        {
            return Ok(name.within(namespace).into());
        }
        if matches!(avro_type.kind, Kind::Primitive(_)) && avro_type.properties.is_empty() {
            return Ok(avro_type.keyword().into());
        }
        self.budget.enter()?;
        let json = self.written_out(avro_type, namespace)?;
        self.budget.leave();
        Ok(json)
    }

    fn written_out(&mut self, avro_type: &'a Type, namespace: &str) -> Result<Json, Exceeded> {
        let mut object = head(avro_type, namespace);
        let mut put = |key: &str, value| object.insert(key.into(), value);
        match &avro_type.kind {
            Kind::Primitive(_) => None,
            Kind::Union(branches) => {
                return branches.values().map(|&id| self.any(id, namespace)).collect::<Result<_, _>>().map(Json::Array);
            }
            Kind::Array(items) => put("items", self.any(*items, namespace)?),
            Kind::Map(values) => put("values", self.any(*values, namespace)?),
            Kind::Fixed(fixed) => put("size", Json::Number(fixed.size.to_string())),
            Kind::Enum(enumeration) => {
                put("symbols", Json::Array(enumeration.symbols.iter().map(|symbol| symbol.as_str().into()).collect()));
                enumeration.default.as_deref().and_then(|default| put("default", default.into()))
            }
            Kind::Record(record) => {
                let mut fields = Vec::new();
                for (name, field) in &record.fields {
                    let field_type = self.any(field.type_id, record.named.name.namespace())?;
                    fields.push(self.field(name, field_type, field));
                }
                put("fields", Json::Array(fields))
            }
        };
        object.extend(avro_type.properties.clone());
        if let Some(Named { name, aliases, .. }) = avro_type.named() {
            self.put_aliases(&mut object, aliases.iter().map(|alias| alias.within(name.namespace())).collect());
        }
        Ok(object.into())
    }

    fn field(&self, name: &str, field_type: Json, field: &Field) -> Json {
        let mut object = Object::from([("name".into(), name.into()), ("type".into(), field_type)]);
        object.extend(field.doc.as_deref().map(|doc| ("doc".into(), doc.into())));
        object.extend(field.default.clone().map(|default| ("default".into(), default)));
        object.extend(field.order.map(|order| ("order".into(), order.into())));
        self.put_aliases(&mut object, field.aliases.iter().map(String::as_str).collect());
        object.extend(field.properties.clone());
        object.into()
    }

    fn put_aliases(&self, object: &mut Object, mut aliases: Vec<&str>) {
        if self.aliases == Aliases::Sorted {
            aliases.sort_unstable();
        }
        if !aliases.is_empty() {
            object.insert("aliases".into(), Json::Array(aliases.into_iter().map(Json::from).collect()));
        }
    }
}

/// The keys that come first: `type`, and for a named type `name`, `namespace` and `doc`.
fn head(avro_type: &Type, namespace: &str) -> Object {
    let is_error = matches!(&avro_type.kind, Kind::Record(record) if record.is_error);
    let mut object = Object::from([("type".into(), if is_error { "error" } else { avro_type.keyword() }.into())]);
    if let Some(Named { name, doc, .. }) = avro_type.named() {
        object.insert("name".into(), name.simple().into());
        if name.namespace() != namespace {
            object.insert("namespace".into(), name.namespace().into());
        }
        object.extend(doc.as_deref().map(|doc| ("doc".into(), doc.into())));
    }
    object
}
