//! JSON to Avro's binary encoding. It takes what `decode` prints, and also unions and times as Avro's JSON encoding has
//! them. A field that is left out gets its default.

use indexmap::IndexMap;

use super::super::document::{Fault, Json, Object, Under, excerpt};
use super::super::float::{self, Float, NOT_FINITE};
use super::super::limits::{Budget, max_converted_bytes};
use super::logical::{LogicalType, read_decimal};
use super::shape::Shape;
use super::types::{Kind, Primitive, Record, Type, TypeId, Types};

/// Beside these, a record may take [`STEPS_PER_BYTE`], so the branches of nested unions cannot all be tried.
const BASE_STEPS: usize = 200_000;
const STEPS_PER_BYTE: usize = 16;

pub(super) fn encode(types: &Types, root: TypeId, text: &str) -> Result<Vec<u8>, Fault> {
    let json = Json::parse_record(text)?;
    let mut encoder = Encoder {
        types,
        data: Vec::new(),
        max_bytes: max_converted_bytes(text.len()),
        budget: Budget::new(BASE_STEPS + STEPS_PER_BYTE * text.len()),
        in_default: false,
    };
    encoder.value(root, &json)?;
    if types[root].is_bytes() {
        // Drops the length, which ends at its first byte without the high bit.
        let last = encoder.data.iter().position(|byte| *byte < 0x80).expect("bytes start with their length");
        encoder.data.drain(..=last);
    }
    Ok(encoder.data)
}

struct Encoder<'a> {
    types: &'a Types,
    data: Vec<u8>,
    max_bytes: usize,
    budget: Budget,
    /// Whether the value is part of a schema's default, where no union names its branch and a decimal is its bytes.
    in_default: bool,
}

impl Encoder<'_> {
    fn value(&mut self, id: TypeId, json: &Json) -> Result<(), Fault> {
        self.budget.enter().map_err(Fault::new)?;
        let written = self.write_value(&self.types[id], json);
        self.budget.leave();
        written
    }

    fn write_value(&mut self, avro_type: &Type, json: &Json) -> Result<(), Fault> {
        if let Json::String(text) | Json::Number(text) = json {
            self.budget.spend(text.len() / STEPS_PER_BYTE).map_err(Fault::new)?;
        }
        match (LogicalType::shown(avro_type).filter(|_| !self.in_default), &avro_type.kind, json) {
            (Some(LogicalType::Decimal { precision, scale }), kind, _) => {
                self.decimal(&read_decimal(json, precision, scale)?, kind)
            }
            (Some(LogicalType::Temporal(temporal)), _, Json::String(text)) => self.long(temporal.read(text)?),
            (_, Kind::Primitive(primitive), _) => self.primitive(*primitive, json),
            (_, Kind::Fixed(fixed), Json::String(text)) => match bytes(text)? {
                bytes if bytes.len() == fixed.size => self.write(&bytes),
                bytes => Err(Fault::new(format_args!("expected {} bytes, found {}", fixed.size, bytes.len()))),
            },
            (_, Kind::Enum(enumeration), _) => {
                let index = json.as_str().and_then(|symbol| enumeration.symbols.get_index_of(symbol));
                let expected = || format!("one of {}", list(enumeration.symbols.iter()));
                self.count(index.ok_or_else(|| Fault::expected(&expected(), json))?)
            }
            (_, Kind::Array(id), Json::Array(items)) => {
                self.block(items.iter().enumerate(), |encoder, (index, item)| encoder.value(*id, item).under(index))
            }
            (_, Kind::Map(id), Json::Object(entries)) => self.block(entries.iter(), |encoder, (key, value)| {
                encoder.sized(key.as_bytes())?;
                encoder.value(*id, value).under(key)
            }),
            (_, Kind::Record(record), Json::Object(object)) => self.record(record, object),
            (_, Kind::Union(branches), _) => self.union(branches, json),
            (_, Kind::Fixed(_), _) => Err(Fault::expected("a string", json)),
            (_, Kind::Array(_), _) => Err(Fault::expected("an array", json)),
            (_, Kind::Map(_) | Kind::Record(_), _) => Err(Fault::expected("an object", json)),
        }
    }

    fn primitive(&mut self, primitive: Primitive, json: &Json) -> Result<(), Fault> {
        let wrong = || Fault::expected(primitive.keyword(), json);
        match (primitive, json) {
            (Primitive::Null, Json::Null) => Ok(()),
            (Primitive::Boolean, Json::Bool(value)) => self.write(&[u8::from(*value)]),
            (Primitive::Int, _) => self.long(json.as_number::<i32>().ok_or_else(wrong)?.into()),
            (Primitive::Long, _) => self.long(json.as_number().ok_or_else(wrong)?),
            (Primitive::Float, _) => self.write(&self.float::<f32>(json)?.to_le_bytes()),
            (Primitive::Double, _) => self.write(&self.float::<f64>(json)?.to_le_bytes()),
            (Primitive::Bytes, Json::String(text)) => self.sized(&bytes(text)?),
            (Primitive::String, Json::String(text)) => self.sized(text.as_bytes()),
            _ => Err(wrong()),
        }
    }

    /// Only a default is rounded, since whoever writes the record cannot change it.
    fn float<T: Float>(&self, json: &Json) -> Result<T, Fault> {
        match json {
            Json::Number(text) if self.in_default => float::nearest(text),
            Json::Number(text) => float::read(text),
            _ => {
                let text = json.as_str().filter(|text| NOT_FINITE.contains(text));
                text.and_then(|text| text.parse().ok()).ok_or_else(|| Fault::expected(T::NAME, json))
            }
        }
    }

    fn decimal(&mut self, unscaled: &[u8], kind: &Kind) -> Result<(), Fault> {
        let Kind::Fixed(fixed) = kind else { return self.sized(unscaled) };
        // The precision fits the size, so the number does.
        let padding = fixed.size - unscaled.len();
        self.reserve(padding)?;
        self.data.resize(self.data.len() + padding, if unscaled[0] < 0x80 { 0 } else { 0xff });
        self.write(unscaled)
    }

    fn block<T>(
        &mut self,
        mut items: impl ExactSizeIterator<Item = T>,
        write: impl Fn(&mut Self, T) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        if items.len() > 0 {
            self.count(items.len())?;
            items.try_for_each(|item| write(self, item))?;
        }
        self.count(0)
    }

    fn record(&mut self, record: &Record, object: &Object) -> Result<(), Fault> {
        self.budget.spend(object.len()).map_err(Fault::new)?;
        if !self.in_default
            && let Some(unknown) = object.keys().find(|key| !record.fields.contains_key(*key))
        {
            let (name, unknown) = (record.named.name.full(), excerpt(unknown));
            return Err(Fault::new(format_args!("{name} has no field \"{unknown}\"")));
        }
        for (name, field) in &record.fields {
            match (object.get(name), &field.default) {
                (Some(value), _) => self.value(field.type_id, value),
                (None, Some(default)) => self.default(field.type_id, default),
                (None, None) => Err(Fault::new("the field is missing, and has no default")),
            }
            .under(name)?;
        }
        Ok(())
    }

    fn default(&mut self, id: TypeId, default: &Json) -> Result<(), Fault> {
        let was_in_default = std::mem::replace(&mut self.in_default, true);
        let written = self.value(id, default);
        self.in_default = was_in_default;
        if was_in_default {
            return written;
        }
        written.map_err(|fault| Fault::new(format_args!("the field is missing, and its default is not valid: {fault}")))
    }

    /// Takes the branch that the value names. If that does not hold it, the name may be a key of a bare value.
    fn union(&mut self, branches: &IndexMap<String, TypeId>, json: &Json) -> Result<(), Fault> {
        if !self.in_default
            && let Some((name, value)) = json.as_object().filter(|object| object.len() == 1).and_then(Object::first)
            && let Some((index, _, &id)) = branches.get_full(name)
        {
            let Some(named) = self.try_branch(index, id, value)? else { return Ok(()) };
            let Err(bare) = self.bare_union(branches, json) else { return Ok(()) };
            self.budget.spend(0).map_err(Fault::new)?;
            let named = named.under(name);
            return Err(if bare.depth() > named.depth() { bare } else { named });
        }
        self.bare_union(branches, json)
    }

    /// Takes the first branch that holds the value, of those that fit it best.
    fn bare_union(&mut self, branches: &IndexMap<String, TypeId>, json: &Json) -> Result<(), Fault> {
        let mut faults = Vec::new();
        for fit in [Fit::SameShape, Fit::NearInteger, Fit::OtherShape] {
            for (index, &id) in branches.values().enumerate() {
                self.budget.spend(1).map_err(Fault::new)?;
                if fit != if self.in_default { Fit::SameShape } else { Fit::of(&self.types[id], json) } {
                    continue;
                }
                let Some(fault) = self.try_branch(index, id, json)? else { return Ok(()) };
                faults.extend((fit != Fit::OtherShape).then_some(fault));
            }
        }
        if faults.len() > 1 && matches!(json, Json::Number(_)) {
            return Err(Fault::new(format_args!("none of {} holds {} exactly", list(branches.keys()), json.excerpt())));
        }
        // The branch that took most of the value is likely the one that was meant.
        let is_alone = faults.len() == 1;
        let deepest = faults.into_iter().rev().max_by_key(Fault::depth).filter(|fault| is_alone || fault.depth() > 0);
        Err(deepest.unwrap_or_else(|| Fault::expected(&format!("one of {}", list(branches.keys())), json)))
    }

    /// Writes the value as this branch, or else writes nothing and returns why. It fails only when no steps are left.
    fn try_branch(&mut self, index: usize, id: TypeId, json: &Json) -> Result<Option<Fault>, Fault> {
        let start = self.data.len();
        let Err(fault) = self.count(index).and_then(|()| self.value(id, json)) else { return Ok(None) };
        self.budget.spend(0).map_err(Fault::new)?;
        self.data.truncate(start);
        Ok(Some(fault))
    }

    fn sized(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        self.count(bytes.len())?;
        self.write(bytes)
    }

    fn count(&mut self, count: usize) -> Result<(), Fault> {
        self.long(count as i64)
    }

    fn long(&mut self, number: i64) -> Result<(), Fault> {
        let mut zigzag = ((number << 1) ^ (number >> 63)).cast_unsigned();
        while zigzag >= 0x80 {
            self.data.push(zigzag as u8 | 0x80);
            zigzag >>= 7;
        }
        self.write(&[zigzag as u8])
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        self.reserve(bytes.len())?;
        self.data.extend_from_slice(bytes);
        Ok(())
    }

    /// Checks that there is room for `length` more bytes. They count as steps, since a union may take them back.
    fn reserve(&mut self, length: usize) -> Result<(), Fault> {
        if self.data.len() + length > self.max_bytes {
            return Err(Fault::new(format_args!("the record has more than {} bytes", self.max_bytes)));
        }
        self.budget.spend(length / 256).map_err(Fault::new)
    }
}

/// How well a branch of a union suits a bare value, from best to worst.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fit {
    SameShape,
    /// A `float` or a `double` that has only a neighbour of the value, which is a whole number.
    NearInteger,
    OtherShape,
}

impl Fit {
    fn of(branch: &Type, json: &Json) -> Self {
        match (&branch.kind, json) {
            (Kind::Primitive(Primitive::Float), Json::Number(text)) if float::changes_integer::<f32>(text) => {
                Self::NearInteger
            }
            (Kind::Primitive(Primitive::Double), Json::Number(text)) if float::changes_integer::<f64>(text) => {
                Self::NearInteger
            }
            _ if Shape::of_type(branch) == Shape::of_value(json) => Self::SameShape,
            _ => Self::OtherShape,
        }
    }
}

fn bytes(text: &str) -> Result<Vec<u8>, Fault> {
    let not_a_byte = |character| Fault::new(format_args!("{character:?} is not a byte, from \\u0000 to \\u00FF"));
    text.chars().map(|character| u8::try_from(character).map_err(|_| not_a_byte(character))).collect()
}

/// The first few of `names`.
fn list<'a>(names: impl ExactSizeIterator<Item = &'a String>) -> String {
    const SHOWN: usize = 12;
    let more = if names.len() > SHOWN { ", ..." } else { "" };
    format!("[{}{more}]", names.take(SHOWN).map(|name| excerpt(name)).collect::<Vec<_>>().join(", "))
}
