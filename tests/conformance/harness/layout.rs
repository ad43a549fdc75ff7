//! The layout of each protocol message: its fields, by name.
//!
//! `kafka-protocol` has no reflection, but its generated source states each field's type, versions, default and tag in
//! a fixed form. Parsing that source lets scenarios be data without a second copy of Kafka's schemas. The crate's
//! version is pinned, and recording verifies the layouts, because every byte from Kafka must be accounted for. What
//! the crate lacks is added by [`super::declared`].

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;
use parking_lot::Mutex;

use super::declared::{self, DeclaredApi};
use super::value::Value;

pub struct Layout {
    pub name: String,
    /// Those of all releases of Kafka that Ottla answers as.
    pub versions: RangeInclusive<i16>,
    pub fields: Vec<Field>,
}

pub struct Field {
    pub name: String,
    pub kind: Kind,
    pub versions: RangeInclusive<i16>,
    pub nullable: bool,
    pub tag: Option<u32>,
    /// `None` means the zero or empty value of the field's kind.
    pub default: Option<Value>,
}

pub enum Kind {
    Bool,
    Int { bytes: usize, signed: bool },
    Float,
    Uuid,
    String,
    Bytes,
    List(Box<Kind>),
    Struct(Layout),
}

#[derive(Clone, Copy)]
pub struct Api {
    pub key: i16,
    pub name: &'static str,
    pub request: &'static Layout,
    pub response: &'static Layout,
    first_flexible_version: i16,
}

static API_NAMES: LazyLock<BTreeMap<i16, String>> = LazyLock::new(|| {
    let declared = declared::names("APIS").into_iter().map(|(key, name)| (key, name.to_owned()));
    ApiKey::iter().map(|key| (key as i16, format!("{key:?}"))).chain(declared).collect()
});

impl Api {
    pub fn named(name: &str) -> Result<Self> {
        static READ: Mutex<BTreeMap<&str, Api>> = Mutex::new(BTreeMap::new());

        if let Some(api) = READ.lock().get(name) {
            return Ok(*api);
        }
        let found = API_NAMES.iter().find(|(_, known)| *known == name);
        let (&key, name) = found.with_context(|| format!("there is no API named {name}"))?;
        let request = message(&format!("{name}Request"))?;
        let response = message(&format!("{name}Response"))?;
        let first_flexible_version = match DeclaredApi::named(name) {
            Some(api) => Some(api.first_flexible_version),
            None => request
                .versions
                .clone()
                .find(|version| ApiKey::try_from(key).is_ok_and(|key| key.request_header_version(*version) >= 2)),
        };
        let api =
            Self { key, name, request, response, first_flexible_version: first_flexible_version.unwrap_or(i16::MAX) };
        READ.lock().insert(name, api);
        Ok(api)
    }

    /// Whether this version has varints for lengths, and tagged fields, also in its headers (KIP-482).
    pub fn is_flexible(self, version: i16) -> bool {
        version >= self.first_flexible_version
    }
}

pub fn api_name(key: i16) -> Option<&'static str> {
    API_NAMES.get(&key).map(String::as_str)
}

/// Returns a name such as `NOT_LEADER_OR_FOLLOWER`.
pub fn error_name(code: i64) -> String {
    static DECLARED: LazyLock<Vec<(i16, &str)>> = LazyLock::new(|| declared::names("ERRORS"));

    let name = match DECLARED.iter().find(|(known, _)| i64::from(*known) == code) {
        Some((_, name)) => (*name).to_owned(),
        None => ResponseError::try_from_code(code as i16).map_or("None".to_owned(), |error| format!("{error:?}")),
    };
    snake_case(&name).to_uppercase()
}

/// The layout of a message such as `FetchRequest` or `ConsumerProtocolAssignment`.
pub fn message(name: &str) -> Result<&'static Layout> {
    static READ: Mutex<BTreeMap<String, &'static Layout>> = Mutex::new(BTreeMap::new());

    let mut read = READ.lock();
    if !read.contains_key(name) {
        let layout = match DeclaredApi::named(name.trim_end_matches("Request").trim_end_matches("Response")) {
            Some(api) => api.message(name, || message_in_crate(name))?,
            None => message_in_crate(name)?,
        };
        read.insert(name.to_owned(), Box::leak(Box::new(layout)));
    }
    Ok(read[name])
}

fn snake_case(name: &str) -> String {
    let words = name.chars().flat_map(|letter| [letter.is_uppercase().then_some('_'), Some(letter)]).flatten();
    words.skip(1).collect::<String>().to_lowercase()
}

fn message_in_crate(name: &str) -> Result<Layout> {
    static MESSAGES_DIR: LazyLock<PathBuf> = LazyLock::new(|| messages_dir().expect("the source of kafka-protocol"));

    let file = MESSAGES_DIR.join(snake_case(name)).with_extension("rs");
    let source = std::fs::read_to_string(&file).with_context(|| format!("reading {}", file.display()))?;
    read_struct(&source, name).with_context(|| format!("no layout of {name} in {}", file.display()))
}

fn messages_dir() -> Result<PathBuf> {
    let arguments = ["metadata", "--format-version=1", "--offline", "--filter-platform=host-tuple"];
    let output = Command::new(env!("CARGO")).args(arguments).output()?;
    ensure!(output.status.success(), "cargo metadata: {}", String::from_utf8_lossy(&output.stderr));
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let manifest = packages.find(|package| package["name"] == "kafka-protocol").map(|found| &found["manifest_path"]);
    Ok(Path::new(manifest.and_then(|path| path.as_str()).context("not a dependency")?).with_file_name("src/messages"))
}

fn read_struct(source: &str, name: &str) -> Option<Layout> {
    let (before, rest) = source.split_once(&format!("pub struct {name} {{"))?;
    let declaration = rest.split_once("pub unknown_tagged_fields").into_iter().chain(rest.split_once("\n}"));
    let declaration = declaration.map(|(fields, _)| fields).min_by_key(|fields| fields.len())?;
    let decoder = between(rest, &format!("impl Decodable for {name} {{"), "\n}")?;
    let defaults = between(rest, &format!("impl Default for {name} {{"), "\n}")?;
    let fields = declaration.split("/// Supported API versions: ").skip(1).map(|text| {
        let (name, rust_type) = between(text, "pub ", ",")?.split_once(": ")?;
        Some(Field {
            name: name.trim_start_matches('_').to_owned(),
            kind: read_kind(rust_type, &|nested| read_struct(source, nested))?,
            versions: read_versions(text),
            nullable: rust_type.starts_with("Option<"),
            tag: (0..10).find(|tag| assigned_by_tag(decoder, *tag) == Some(name)),
            default: read_default(defaults.split_once(&format!(" {name}: "))?.1.split([',', ' ']).next()?),
        })
    });
    let versions = read_versions(before.rsplit_once("/// Valid versions: ")?.1);
    Some(Layout { name: name.to_owned(), versions, fields: fields.collect::<Option<_>>()? })
}

pub(super) fn read_kind(rust_type: &str, struct_named: &dyn Fn(&str) -> Option<Layout>) -> Option<Kind> {
    let int = |bytes| Kind::Int { bytes, signed: true };
    Some(match rust_type.trim_end_matches('>').split_once('<') {
        Some(("Vec", item)) => Kind::List(Box::new(read_kind(item, struct_named)?)),
        Some((_, optional)) => read_kind(optional, struct_named)?,
        None => match rust_type.trim_end_matches('>').trim_start_matches("super::") {
            "bool" => Kind::Bool,
            "i8" => int(1),
            "i16" => int(2),
            "u16" => Kind::Int { bytes: 2, signed: false },
            "i32" | "BrokerId" => int(4),
            "i64" | "ProducerId" => int(8),
            "f64" => Kind::Float,
            "Uuid" => Kind::Uuid,
            "StrBytes" | "TopicName" | "GroupId" | "TransactionalId" => Kind::String,
            "Bytes" => Kind::Bytes,
            name => Kind::Struct(struct_named(name)?),
        },
    })
}

/// Parses a version range such as `4-10`, `3` or `none`.
fn read_versions(text: &str) -> RangeInclusive<i16> {
    let line = text.lines().next().unwrap_or_default();
    let (first, last) = line.split_once('-').unwrap_or((line, line));
    first.parse().unwrap_or(i16::MAX)..=last.parse().unwrap_or(0)
}

fn read_default(expression: &str) -> Option<Value> {
    match expression {
        "None" => Some(Value::Null),
        "true" => Some(Value::Bool(true)),
        "0x7fffffff" => Some(Value::Int(i32::MAX.into())),
        number => number.trim_start_matches('(').trim_end_matches(").into()").parse().ok().map(Value::Int),
    }
}

fn assigned_by_tag(decoder: &str, tag: u32) -> Option<&str> {
    let words: Vec<_> = decoder.split_once(&format!(" {tag} => {{"))?.1.split_whitespace().collect();
    words.windows(2).find(|pair| pair[1] == "=").map(|pair| pair[0])
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}
