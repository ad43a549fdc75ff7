//! A request's query parameters. Unknown ones are ignored.

use percent_encoding::percent_decode_str;

use crate::registry::{Deleted, RegistryError};

pub(super) struct Query(Vec<(String, String)>);

impl Query {
    pub fn parse(text: &str) -> Self {
        let decode = |part: &str| percent_decode_str(&part.replace('+', " ")).decode_utf8_lossy().into_owned();
        let pairs = text.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        Self(pairs.map(|(name, value)| (decode(name), decode(value))).collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(given, _)| given == name).map(|(_, value)| value.as_str())
    }

    pub fn get_all(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(given, _)| given == name).map(|(_, value)| value.as_str())
    }

    /// As in Java, any letter case of `true` is true, and all else is false. Python's client writes `True`.
    pub fn flag(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn format(&self) -> Option<&str> {
        self.get("format").filter(|format| !format.trim().is_empty())
    }

    pub fn deleted(&self) -> Deleted {
        if self.flag("deleted") { Deleted::Included } else { Deleted::Hidden }
    }

    /// Like [`Self::deleted`], for the lists that also take `deletedOnly`.
    pub fn deleted_in_list(&self) -> Deleted {
        if self.flag("deletedOnly") { Deleted::Only } else { self.deleted() }
    }

    /// Returns `offset` and `limit`. A limit that is not positive, or that is above `most`, stands for `most`.
    pub fn offset_and_limit(&self, most: usize) -> Result<(usize, usize), RegistryError> {
        let number = |name| {
            let parsed = self.get(name).filter(|text| !text.is_empty()).map_or(Ok(0), str::parse::<i32>);
            let parsed =
                parsed.map_err(|_| RegistryError::new(400, format!("The parameter {name} must be a number")))?;
            Ok::<_, RegistryError>(parsed.max(0) as usize)
        };
        Ok((number("offset")?, Some(number("limit")?).filter(|limit| (1..most).contains(limit)).unwrap_or(most)))
    }

    /// Returns the part of a list that `offset` and `limit` select.
    pub fn page<T>(&self, all: impl IntoIterator<Item = T>) -> Result<Vec<T>, RegistryError> {
        let (offset, limit) = self.offset_and_limit(usize::MAX)?;
        Ok(all.into_iter().skip(offset).take(limit).collect())
    }
}
