//! The properties of a client, a reader or a formatter. Each is taken by the code that honours it, and what is left
//! over is named, so that none is ignored in silence.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use super::output::warn;
use super::{Error, Result};
use crate::config::text_file;

/// To go on without one of these would write or read something else than was asked for.
const REFUSED: &[&str] = &["interceptor.classes", "partitioner.class", "transactional.id"];

#[derive(Default)]
pub(super) struct Properties(BTreeMap<String, String>);

impl Properties {
    /// Reads `file`, and then `KEY=VALUE` arguments, which win.
    pub fn gather(file: Option<&Path>, assignments: &[String]) -> Result<Self> {
        let mut properties = file.map(read_file).transpose()?.unwrap_or_default();
        for assignment in assignments {
            let (name, value) = assignment.split_once('=').unwrap_or((assignment, ""));
            properties.insert(name.to_owned(), value.to_owned());
        }
        Ok(Self(properties))
    }

    /// Lets a flag, if it was given, stand for a property.
    pub fn set(&mut self, name: &str, flag: Option<impl ToString>) {
        self.0.extend(flag.map(|value| (name.to_owned(), value.to_string())));
    }

    pub fn set_default(&mut self, name: &str, value: &str) {
        self.0.entry(name.to_owned()).or_insert_with(|| value.to_owned());
    }

    /// Takes a value as it was written, spaces and all.
    pub fn text(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }

    /// Takes all whose names start with `prefix`.
    pub fn take_family(&mut self, prefix: &str) -> BTreeMap<String, String> {
        self.0.extract_if(.., |name, _| name.starts_with(prefix)).collect()
    }

    pub fn take<T: FromStr<Err: Display>>(&mut self, name: &str) -> Result<Option<T>> {
        self.take_with(name, str::parse)
    }

    pub fn take_with<T, E: Display>(&mut self, name: &str, parse: impl Fn(&str) -> Result<T, E>) -> Result<Option<T>> {
        let Some(value) = self.text(name) else { return Ok(None) };
        let refusal = |error| Error::Invalid(format!("invalid value {value:?} for {name}: {error}"));
        parse(value.trim()).map(Some).map_err(refusal)
    }

    pub fn switch(&mut self, name: &str, default: bool) -> Result<bool> {
        Ok(self.take_with(name, |value| value.to_ascii_lowercase().parse::<bool>())?.unwrap_or(default))
    }

    /// Time is capped at the 24 days that the protocol's fields can hold.
    pub fn milliseconds(&mut self, name: &str, default: u64) -> Result<Duration> {
        Ok(Duration::from_millis(self.take(name)?.unwrap_or(default).min(i32::MAX as u64)))
    }

    /// Names what nobody took.
    pub fn finish(self) -> Result<()> {
        for (name, value) in self.0 {
            if REFUSED.contains(&name.as_str()) && !value.trim().is_empty() {
                return Err(Error::Invalid(format!("the property {name} is not supported: leave it out")));
            }
            warn(format_args!("the property {name} has no effect on this command"));
        }
        Ok(())
    }
}

pub(super) fn read_file(path: &Path) -> Result<BTreeMap<String, String>> {
    let file = text_file::open(path).map_err(|error| unreadable(path, error))?;
    let properties = java_properties::read(file).map_err(|error| unreadable(path, error))?;
    Ok(properties.into_iter().collect())
}

pub(super) fn unreadable(path: &Path, error: impl Display) -> Error {
    Error::Invalid(format!("cannot read {path:?}: {error}"))
}
