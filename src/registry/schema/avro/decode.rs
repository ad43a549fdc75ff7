//! Avro's binary encoding to JSON text, which `encode` turns into the same value again.
//!
//! It differs from Avro's JSON encoding in two ways, for the sake of a reader. Logical types have their own forms. And
//! a union's value is bare, unless it could be taken for another branch: then it is `{"branch": value}`, as in Avro's.

use std::collections::HashMap;
use std::fmt::{Display, Write};

use indexmap::IndexMap;

use super::super::document::{Fault, Quoted, Under};
use super::super::limits::{Budget, max_converted_bytes};
use super::logical::{LogicalType, show_decimal};
use super::shape::Shape;
use super::types::{Kind, Primitive, Record, Type, TypeId, Types};

pub(super) fn decode(types: &Types, root: TypeId, data: &[u8]) -> Result<String, Fault> {
    let mut decoder = Decoder {
        types,
        data,
        json: String::new(),
        max_bytes: max_converted_bytes(data.len()),
        // Each value adds to the text, so the size of the text bounds the steps.
        depth: Budget::new(usize::MAX),
        shapes: HashMap::new(),
    };
    if types[root].is_bytes() {
        decoder.take(data.len()).and_then(|bytes| decoder.bytes(bytes, &types[root]))?;
    } else {
        decoder.value(root)?;
    }
    match decoder.data.len() {
        0 => Ok(decoder.json),
        left => Err(Fault::new(format_args!("the record ends with {left} of its {} bytes left over", data.len()))),
    }
}

struct Decoder<'a> {
    types: &'a Types,
    /// What is still to be read.
    data: &'a [u8],
    json: String,
    max_bytes: usize,
    depth: Budget,
    /// For each union that has occurred, how many of its branches have each shape.
    shapes: HashMap<TypeId, [usize; 6]>,
}

impl<'a> Decoder<'a> {
    fn value(&mut self, id: TypeId) -> Result<(), Fault> {
        let avro_type = &self.types[id];
        self.depth.enter().map_err(Fault::new)?;
        match &avro_type.kind {
            Kind::Primitive(primitive) => self.primitive(*primitive, avro_type),
            Kind::Fixed(fixed) => self.take(fixed.size).and_then(|bytes| self.bytes(bytes, avro_type)),
            Kind::Enum(enumeration) => {
                let index = self.index("symbol", enumeration.symbols.len())?;
                self.write(Quoted(&enumeration.symbols[index]))
            }
            Kind::Array(items) => self.blocks('[', ']', |decoder, index| decoder.value(*items).under(index)),
            Kind::Map(values) => self.blocks('{', '}', |decoder, _| {
                let key = decoder.string()?;
                decoder.write(format_args!("{}:", Quoted(key)))?;
                decoder.value(*values).under(key)
            }),
            Kind::Record(record) => self.record(record),
            Kind::Union(branches) => self.union(id, branches),
        }?;
        self.depth.leave();
        Ok(())
    }

    fn primitive(&mut self, primitive: Primitive, avro_type: &Type) -> Result<(), Fault> {
        match primitive {
            Primitive::Null => self.write("null"),
            Primitive::Boolean => match self.array()? {
                [byte @ (0 | 1)] => self.write(byte == 1),
                [byte] => Err(Fault::new(format_args!("{byte} is not a boolean"))),
            },
            Primitive::Int | Primitive::Long => {
                let number = self.long()?;
                if primitive == Primitive::Int && i32::try_from(number).is_err() {
                    return Err(Fault::new(format_args!("{number} is not an int")));
                }
                match LogicalType::shown(avro_type) {
                    Some(LogicalType::Temporal(temporal)) if let Some(text) = temporal.show(number) => {
                        self.write(Quoted(&text))
                    }
                    _ => self.write(number),
                }
            }
            Primitive::Float => self.array().map(f32::from_le_bytes).and_then(|number| self.float(number)),
            Primitive::Double => self.array().map(f64::from_le_bytes).and_then(|number| self.float(number)),
            Primitive::Bytes => self.sized().and_then(|bytes| self.bytes(bytes, avro_type)),
            Primitive::String => self.string().and_then(|text| self.write(Quoted(text))),
        }
    }

    fn float(&mut self, number: impl Into<f64> + std::fmt::Debug + Copy) -> Result<(), Fault> {
        match number.into() {
            f64::INFINITY => self.write("\"Infinity\""),
            f64::NEG_INFINITY => self.write("\"-Infinity\""),
            wide if wide.is_nan() => self.write("\"NaN\""),
            _ => self.write(format_args!("{number:?}")),
        }
    }

    /// As in Avro's JSON encoding, each byte is the character of that number.
    fn bytes(&mut self, bytes: &[u8], avro_type: &Type) -> Result<(), Fault> {
        match LogicalType::shown(avro_type) {
            Some(LogicalType::Decimal { precision, scale }) => self.write(show_decimal(bytes, precision, scale)?),
            _ => self.write(Quoted(&bytes.iter().copied().map(char::from).collect::<String>())),
        }
    }

    fn record(&mut self, record: &Record) -> Result<(), Fault> {
        self.write('{')?;
        for (index, (name, field)) in record.fields.iter().enumerate() {
            self.write(format_args!("{}\"{name}\":", if index == 0 { "" } else { "," }))?;
            self.value(field.type_id).under(name)?;
        }
        self.write('}')
    }

    /// The items of an array or a map. Nothing is reserved for a block's count, which the data may overstate.
    fn blocks(
        &mut self,
        open: char,
        close: char,
        item: impl Fn(&mut Self, usize) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.write(open)?;
        let mut index = 0;
        loop {
            let count = self.long()?;
            if count == 0 {
                return self.write(close);
            }
            if count < 0 {
                // The block's size in bytes, for readers that skip it.
                self.long()?;
            }
            for _ in 0..count.unsigned_abs() {
                if index > 0 {
                    self.write(',')?;
                }
                item(self, index)?;
                index += 1;
            }
        }
    }

    fn union(&mut self, id: TypeId, branches: &IndexMap<String, TypeId>) -> Result<(), Fault> {
        let branch = branches[self.index("branch", branches.len())?];
        let start = self.json.len();
        self.value(branch)?;

        let types = self.types;
        let counts = self.shapes.entry(id).or_insert_with(|| {
            let mut counts = [0; 6];
            branches.values().for_each(|&id| counts[Shape::of_type(&types[id]) as usize] += 1);
            counts
        });
        let shown = &self.json[start..];
        let shape = Shape::of_text(shown);
        let is_clear = shape == Shape::of_type(&types[branch])
            && counts[shape as usize] == 1
            && !first_key(shown).is_some_and(|key| key.contains('\\') || branches.contains_key(key));
        if is_clear {
            return Ok(());
        }
        self.json.insert_str(start, &format!("{{{}:", Quoted(types[branch].full_name())));
        self.write('}')
    }

    fn index(&mut self, what: &str, count: usize) -> Result<usize, Fault> {
        let index = self.long()?;
        let valid = usize::try_from(index).ok().filter(|index| *index < count);
        valid.ok_or_else(|| Fault::new(format_args!("there is no {what} {index} in a type that has {count}")))
    }

    fn string(&mut self) -> Result<&'a str, Fault> {
        std::str::from_utf8(self.sized()?).map_err(|_| Fault::new("the string is not UTF-8"))
    }

    fn sized(&mut self) -> Result<&'a [u8], Fault> {
        let length = self.long()?;
        self.take(usize::try_from(length).map_err(|_| Fault::new(format_args!("{length} is not a length")))?)
    }

    fn long(&mut self) -> Result<i64, Fault> {
        let mut zigzag = 0;
        for shift in (0..64).step_by(7) {
            let [byte] = self.array()?;
            if shift == 63 && byte > 1 {
                break;
            }
            zigzag |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed());
            }
        }
        Err(Fault::new("a number has more than 64 bits"))
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        Ok(self.take(N)?.try_into().expect("the length was asked for"))
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8], Fault> {
        let left = self.data.len();
        let taken = self.data.split_off(..length);
        taken.ok_or_else(|| {
            Fault::new(format_args!("the record is too short: {length} more bytes expected, {left} found"))
        })
    }

    fn write(&mut self, text: impl Display) -> Result<(), Fault> {
        write!(self.json, "{text}").expect("a string takes any text");
        if self.json.len() > self.max_bytes {
            return Err(Fault::new(format_args!("as JSON, the record has more than {} bytes", self.max_bytes)));
        }
        Ok(())
    }
}

/// The first key of a printed object, as far as its first quote. A key with an escape has a backslash in that part.
fn first_key(json: &str) -> Option<&str> {
    Some(json.strip_prefix("{\"")?.split_once('"')?.0)
}
