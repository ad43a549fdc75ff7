//! What `normalize` does to an Avro schema: it checks the defaults, and gives one order to what has none.
//!
//! Like Confluent's registry, this writes a schema with full names, which the caller parses and prints again. So a type
//! without a namespace moves into the namespace of the record around it, as it does there.

use std::collections::HashSet;

use super::super::document::{Fault, Json, Object, Under, java_order};
use super::super::limits::{Budget, MAX_COMPARISON_STEPS};
use super::logical::LogicalType;
use super::print::double;
use super::types::{Field, Kind, Name, Named, Primitive, Record, Type, TypeId, Types};

pub(super) fn normalize(types: &Types, root: TypeId, imported: &[TypeId]) -> Result<Json, Fault> {
    let known = imported.iter().filter_map(|&id| types[id].named()).map(|named| &named.name).collect();
    Normalizer { types, known, budget: Budget::new(MAX_COMPARISON_STEPS) }.any(root)
}

struct Normalizer<'a> {
    types: &'a Types,
    known: HashSet<&'a Name>,
    /// For the defaults. A record's default takes in those of its fields, which can go on for ever.
    budget: Budget,
}

impl<'a> Normalizer<'a> {
    fn any(&mut self, id: TypeId) -> Result<Json, Fault> {
        let avro_type = &self.types[id];
        let mut object = Object::from([("type".into(), avro_type.keyword().into())]);
        if let Some(Named { name, doc, aliases }) = avro_type.named() {
            if !self.known.insert(name) {
                return Ok(name.full().into());
            }
            object.insert("name".into(), name.full().into());
            object.extend(doc.as_deref().filter(|doc| !doc.is_empty()).map(|doc| ("doc".into(), doc.into())));
            object.extend(sorted_aliases(aliases.iter().map(Name::full)));
        }
        let mut put = |key: &str, value| object.insert(key.into(), value);
        match &avro_type.kind {
            Kind::Primitive(primitive) if avro_type.properties.is_empty() => return Ok(primitive.keyword().into()),
            Kind::Primitive(_) => None,
            Kind::Union(branches) => {
                let branches = branches.values().enumerate().map(|(index, &id)| self.any(id).under(index));
                return branches.collect::<Result<_, _>>().map(Json::Array);
            }
            Kind::Array(items) => put("items", self.any(*items).under("items")?),
            Kind::Map(values) => put("values", self.any(*values).under("values")?),
            Kind::Fixed(fixed) => put("size", Json::Number(fixed.size.to_string())),
            Kind::Enum(enumeration) => {
                put("symbols", Json::Array(enumeration.symbols.iter().map(|symbol| symbol.as_str().into()).collect()));
                enumeration.default.as_deref().and_then(|default| put("default", default.into()))
            }
            Kind::Record(record) => {
                let fields = record.fields.iter().enumerate();
                let fields = fields.map(|(index, (name, field))| self.field(name, field).under(index).under("fields"));
                put("fields", Json::Array(fields.collect::<Result<_, _>>()?))
            }
        };
        object.extend(logical_keys(avro_type).iter().map(|&key| (key.into(), avro_type.properties[key].clone())));
        object.extend(sorted_properties(&avro_type.properties));
        Ok(object.into())
    }

    fn field(&mut self, name: &str, field: &Field) -> Result<Json, Fault> {
        let field_type = self.any(field.type_id).under("type")?;
        let mut object = Object::from([("name".into(), name.into()), ("type".into(), field_type)]);
        object.extend(sorted_aliases(field.aliases.iter().map(String::as_str)));
        object.extend(field.doc.as_deref().map(|doc| ("doc".into(), doc.into())));
        object.extend(field.order.map(|order| ("order".into(), order.into())));
        if let Some(default) = &field.default {
            let invalid = |fault| Fault::new(format_args!("Invalid default for field {name}: {fault}"));
            let mut default = self.default(field.type_id, default).map_err(invalid).under("default")?;
            default.sort_keys();
            object.insert("default".into(), default);
        }
        object.extend(sorted_properties(&field.properties));
        Ok(object.into())
    }

    /// Checks a default, and returns it as a value of its type: `1` is `1.0` for a double.
    fn default(&mut self, id: TypeId, json: &Json) -> Result<Json, Fault> {
        self.budget.enter().map_err(Fault::new)?;
        let converted = self.convert(&self.types[id], json);
        self.budget.leave();
        converted
    }

    fn convert(&mut self, avro_type: &'a Type, json: &Json) -> Result<Json, Fault> {
        let wrong = || Fault::expected(avro_type.full_name(), json);
        match (&avro_type.kind, json) {
            (Kind::Primitive(Primitive::Bytes) | Kind::Fixed(_), Json::String(text)) => {
                self.budget.spend(text.len() / 16).map_err(Fault::new)?;
                Ok(Json::String(text.chars().map(|it| if u8::try_from(it).is_ok() { it } else { '?' }).collect()))
            }
            (Kind::Primitive(Primitive::String) | Kind::Enum(_), Json::String(text)) => {
                self.budget.spend(text.len() / 16).map_err(Fault::new)?;
                Ok(json.clone())
            }
            (Kind::Primitive(primitive), _) => scalar(*primitive, json).ok_or_else(wrong),
            (Kind::Array(id), Json::Array(items)) => {
                let items = items.iter().enumerate().map(|(index, item)| self.default(*id, item).under(index));
                items.collect::<Result<_, _>>().map(Json::Array)
            }
            (Kind::Map(id), Json::Object(object)) => {
                let entries = object.iter().map(|(key, value)| Ok((key.clone(), self.default(*id, value).under(key)?)));
                entries.collect::<Result<Object, _>>().map(Json::from)
            }
            (Kind::Record(record), Json::Object(object)) => self.record_default(record, object),
            // Avro 1.12 takes a value of any branch. Earlier releases took only the first.
            (Kind::Union(branches), _) => {
                branches.values().find_map(|&id| self.default(id, json).ok()).ok_or_else(wrong)
            }
            _ => Err(wrong()),
        }
    }

    fn record_default(&mut self, record: &'a Record, object: &Object) -> Result<Json, Fault> {
        let mut converted = Object::new();
        for (key, value) in object {
            let field = record.fields.get(key).ok_or_else(|| Fault::new("the record has no such field").under(key))?;
            converted.insert(key.clone(), self.default(field.type_id, value).under(key)?);
        }
        for (name, field) in record.fields.iter().filter(|(name, _)| !object.contains_key(*name)) {
            let default = field.default.as_ref().ok_or_else(|| Fault::new("the field is missing").under(name))?;
            self.default(field.type_id, default).under(name)?;
        }
        Ok(converted.into())
    }
}

fn scalar(primitive: Primitive, json: &Json) -> Option<Json> {
    match (primitive, json) {
        (Primitive::Null, Json::Null) | (Primitive::Boolean, Json::Bool(_)) => Some(json.clone()),
        (Primitive::Int, _) => json.as_number::<i32>().map(|_| json.clone()),
        (Primitive::Long, _) => json.as_number::<i64>().map(|_| json.clone()),
        (Primitive::Float | Primitive::Double, Json::String(text)) => {
            matches!(text.as_str(), "NaN" | "Infinity" | "-Infinity").then(|| json.clone())
        }
        (Primitive::Float, _) => (json.as_number::<f64>()? as f32).to_string().parse().ok().map(double),
        (Primitive::Double, _) => json.as_number().map(double),
        _ => None,
    }
}

/// The properties that come before the sorted ones, if they make a valid logical type.
fn logical_keys(avro_type: &Type) -> &'static [&'static str] {
    match LogicalType::of(avro_type) {
        None => &[],
        Some(LogicalType::Decimal { scale: 0, .. }) => &["logicalType", "precision"],
        Some(LogicalType::Decimal { .. }) => &["logicalType", "precision", "scale"],
        Some(_) => &["logicalType"],
    }
}

fn sorted_properties(properties: &Object) -> Object {
    let mut properties = properties.clone();
    properties.sort_by(|a, _, b, _| java_order(a, b));
    properties.values_mut().for_each(Json::sort_keys);
    properties
}

fn sorted_aliases<'a>(names: impl Iterator<Item = &'a str>) -> Option<(String, Json)> {
    let mut names: Vec<_> = names.collect();
    names.sort_by(|a, b| java_order(a, b));
    (!names.is_empty()).then(|| ("aliases".into(), Json::Array(names.into_iter().map(Json::from).collect())))
}
