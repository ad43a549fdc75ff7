//! The layouts of what `kafka-protocol` lacks, read from Ottla's declarations in `src/wire/messages`.
//!
//! Sharing them with the broker hides no mistake. A wrong type leaves bytes over or missing when Kafka is recorded, and
//! a wrong order gives a field another value in Kafka's recording than in Ottla's response.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::Regex;

use super::layout::{Field, Kind, Layout, read_kind};
use super::value::Value;

const DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/wire/messages");

/// What an `api!` line says.
pub struct DeclaredApi {
    pub versions: RangeInclusive<i16>,
    pub first_flexible_version: i16,
    /// The text of the line's file.
    source: &'static str,
}

/// One line of a struct: `name: Type [versions] = default`, where all but the name may be missing.
struct FieldLine<'a> {
    name: &'a str,
    rust_type: Option<&'a str>,
    versions: RangeInclusive<i16>,
    default: Option<&'a str>,
}

static SOURCES: LazyLock<Vec<(String, String)>> = LazyLock::new(|| {
    let files = std::fs::read_dir(DIRECTORY).expect(DIRECTORY).flatten().filter(|file| file.path().is_file());
    let read = |file: std::fs::DirEntry| {
        let text = std::fs::read_to_string(file.path()).expect(DIRECTORY);
        (file.file_name().to_string_lossy().into_owned(), text.replace("\r\n", "\n"))
    };
    files.map(read).collect()
});

/// The numbers and names in the list `APIS` or `ERRORS` of `names.rs`.
pub fn names(list: &str) -> Vec<(i16, &'static str)> {
    static ENTRY: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"\((\d+), "(\w+)"\)"#).unwrap());
    let source = SOURCES.iter().find(|(file, _)| file == "names.rs").map(|(_, text)| text);
    let entries = source.and_then(|text| text.split_once(&format!("const {list}:"))?.1.split_once(';'));
    let entries = ENTRY.captures_iter(entries.expect("a list in names.rs").0);
    entries.map(|entry| entry.extract().1).map(|[number, name]| (number.parse().unwrap(), name)).collect()
}

impl DeclaredApi {
    pub fn named(name: &str) -> Option<Self> {
        static API: LazyLock<Regex> = LazyLock::new(|| {
            let numbers = r"key \d+, versions (\d+)\.\.=(\d+), flexible from (\d+)";
            Regex::new(&format!(r"(?m)^api!\({numbers}: (?:Extended<)?(\w+)Request")).unwrap()
        });
        SOURCES.iter().find_map(|(_, source)| {
            let mut lines = API.captures_iter(source).map(|line| line.extract::<4>().1);
            let [numbers @ .., _] = lines.find(|[.., declared]| *declared == name)?;
            let [min, max, first_flexible_version] = numbers.map(|number| number.parse().unwrap());
            Some(Self { versions: min..=max, first_flexible_version, source })
        })
    }

    /// The layout of this API's request or response. `in_crate` reads the crate's.
    pub fn message(&self, name: &str, in_crate: impl FnOnce() -> Result<Layout>) -> Result<Layout> {
        if self.block("declare", name).is_some() {
            return self.declared_struct(name).with_context(|| format!("cannot read the declaration of {name}"));
        }
        let mut layout = in_crate()?;
        let block = self.block("extend", name);
        // Away from the crate's versions, so that each added version has a neighbour that is complete.
        let older = (*self.versions.start()..*layout.versions.start()).rev();
        for version in older.chain(layout.versions.end() + 1..=*self.versions.end()) {
            add_version(&mut layout, version, block).with_context(|| format!("cannot read the extension of {name}"))?;
        }
        Ok(layout)
    }

    /// The text of the `declare!` or `extend!` block that starts with this message.
    fn block(&self, macro_name: &str, message: &str) -> Option<&'static str> {
        let blocks = self.source.split(&format!("\n{macro_name}! {{")).skip(1).collect::<Vec<_>>();
        blocks.into_iter().filter_map(|rest| rest.split("\n}").next()).find(|block| fields(block, message).is_some())
    }

    fn declared_struct(&self, name: &str) -> Option<Layout> {
        let is_imported = |file: &str| self.source.contains(&format!("use super::{}::", file.trim_end_matches(".rs")));
        let mut imported = SOURCES.iter().filter(|(file, _)| is_imported(file));
        let lines = fields(self.source, name).or_else(|| imported.find_map(|(_, source)| fields(source, name)))?;
        let fields = lines.into_iter().map(|line| {
            let rust_type = line.rust_type?;
            let nullable = rust_type.starts_with("Option<");
            Some(Field {
                name: line.name.to_owned(),
                kind: read_kind(rust_type, &|nested| self.declared_struct(nested))?,
                versions: line.versions,
                nullable,
                tag: None,
                default: match line.default {
                    None => nullable.then_some(Value::Null),
                    Some("true") => Some(Value::Bool(true)),
                    Some("i32::MAX") => Some(Value::Int(i32::MAX.into())),
                    Some("i32::MIN") => Some(Value::Int(i32::MIN.into())),
                    Some(empty) if empty.starts_with("Some(") => None,
                    Some(number) => Some(Value::Int(number.parse().ok()?)),
                },
            })
        });
        Some(Layout { name: name.to_owned(), versions: self.versions.clone(), fields: fields.collect::<Option<_>>()? })
    }
}

/// Adds a version next to those of the layout. It has the fields that an `extend!` block lists for it, or without a
/// block those of its neighbour.
fn add_version(layout: &mut Layout, version: i16, block: Option<&str>) -> Option<()> {
    let neighbour = version.clamp(*layout.versions.start(), *layout.versions.end());
    let mut present: Vec<&str> = Vec::new();
    if let Some(block) = block {
        for line in fields(block, &layout.name)?.into_iter().filter(|line| line.versions.contains(&version)) {
            if layout.fields.iter().all(|field| field.name != line.name) {
                let previous = layout.fields.iter().position(|field| Some(&&*field.name) == present.last());
                let (name, kind) = (line.name.to_owned(), read_kind(line.rust_type?, &|_| None)?);
                let field =
                    Field { name, kind, versions: version..=version, nullable: false, tag: None, default: None };
                layout.fields.insert(previous.map_or(0, |index| index + 1), field);
            }
            present.push(line.name);
        }
    }
    let with_version = |range: &RangeInclusive<i16>| version.min(*range.start())..=version.max(*range.end());
    for field in &mut layout.fields {
        if if block.is_some() { present.contains(&&*field.name) } else { field.versions.contains(&neighbour) } {
            field.versions = with_version(&field.versions);
            nested_struct(&mut field.kind).map_or(Some(()), |nested| add_version(nested, version, block))?;
        }
    }
    layout.versions = with_version(&layout.versions);
    Some(())
}

fn nested_struct(kind: &mut Kind) -> Option<&mut Layout> {
    match kind {
        Kind::Struct(layout) => Some(layout),
        Kind::List(item) => nested_struct(item),
        _ => None,
    }
}

fn fields<'a>(text: &'a str, struct_name: &str) -> Option<Vec<FieldLine<'a>>> {
    static LINE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(\w+)(?:: ([\w<>]+))?(?: \[(\d*)(\.\.=?)?(\d*)\])?(?: = (.+))?,$").unwrap());
    let body = text.split_once(&format!("\n    {struct_name} {{\n"))?.1.split_once("\n    }")?.0;
    let lines = body.lines().map(str::trim).filter(|line| !line.starts_with("//")).map(|line| {
        let found = LINE.captures(line)?;
        let part = |index| found.get(index).map(|part| part.as_str());
        let number = |index| part(index).and_then(|digits| digits.parse().ok());
        let last = if part(4).is_some() { number(5) } else { number(3) };
        let versions = number(3).unwrap_or(0)..=last.unwrap_or(i16::MAX);
        Some(FieldLine { name: part(1)?, rust_type: part(2), versions, default: part(6) })
    });
    lines.collect()
}
