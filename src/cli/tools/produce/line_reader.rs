//! Parses a line of input into a record, as JSON or as Kafka's `LineMessageReader` does.

use regex::bytes::Regex;

use crate::cli::tools::properties::report_unused;
use crate::client::{ClientError, ClientProperties, Result, require};
use crate::records::json::{ProducerRecord, RecordSchemas};

/// A record header's key and value.
type Header = (Vec<u8>, Option<Vec<u8>>);

pub(super) enum LineReader {
    Json,
    Text(TextFormat),
}

/// Kafka's `HEADERS<tab>KEY<tab>VALUE`. Headers are parsed only with `parse.headers`, and the key with `parse.key`.
pub(super) struct TextFormat {
    headers_delimiter: Option<String>,
    key_separator: Option<String>,
    /// A regular expression, as in Kafka. The other separators are literal.
    headers_separator: Regex,
    headers_key_separator: String,
    null_marker: Option<String>,
    ignore_error: bool,
}

impl LineReader {
    pub fn from_properties(mut properties: ClientProperties) -> Result<Self> {
        let names = ["key.separator", "headers.delimiter", "headers.separator", "headers.key.separator"];
        let mut separators = ["\t", "\t", ",", ":"].map(str::to_owned);
        for (name, separator) in names.iter().zip(&mut separators) {
            *separator = properties.take_raw(name).unwrap_or(separator.clone());
        }
        let null_marker = properties.take_raw("null.marker");
        require(
            !separators.iter().any(|it| Some(it) == null_marker.as_ref()),
            "null.marker must differ from the separators",
        )?;
        let [key, delimiter, separator, header_key] = separators;
        let are_distinct = delimiter != separator && delimiter != header_key && separator != header_key;
        require(are_distinct, "headers.delimiter, headers.separator and headers.key.separator must all differ")?;
        let text = TextFormat {
            headers_delimiter: properties.take_bool("parse.headers", false)?.then_some(delimiter),
            key_separator: properties.take_bool("parse.key", false)?.then_some(key),
            headers_separator: Regex::new(&separator).map_err(|_| {
                ClientError::Invalid(format!("headers.separator is a regular expression, and {separator:?} is none"))
            })?,
            headers_key_separator: header_key,
            null_marker,
            ignore_error: properties.take_bool("ignore.error", false)?,
        };
        report_unused(properties).map(|()| Self::Text(text))
    }

    /// Parses one line. An empty line is a record with an empty value in text, and is skipped in JSON. Text with a
    /// schema is JSON too, so there an empty line is skipped, and `null` is a tombstone or a missing key.
    pub fn parse(
        &self,
        line: &[u8],
        defaults: &RecordSchemas,
    ) -> Result<Option<(ProducerRecord, RecordSchemas)>, String> {
        match self {
            Self::Json if line.trim_ascii().is_empty() => Ok(None),
            Self::Json => ProducerRecord::from_json(line, defaults).map(Some),
            Self::Text(_) if !defaults.is_empty() && line.trim_ascii().is_empty() => Ok(None),
            Self::Text(text) => {
                let mut record = text.parse(line)?;
                record.key.take_if(|key| defaults.key.is_some() && key.trim_ascii() == b"null");
                record.value.take_if(|value| defaults.value.is_some() && value.trim_ascii() == b"null");
                Ok(Some((record, defaults.clone())))
            }
        }
    }
}

impl TextFormat {
    fn parse(&self, mut line: &[u8]) -> Result<ProducerRecord, String> {
        let headers = self.field(&mut line, self.headers_delimiter.as_deref(), "headers.delimiter")?;
        let key = self.field(&mut line, self.key_separator.as_deref(), "key.separator")?;
        Ok(ProducerRecord {
            headers: headers.filter(|it| !self.is_null(it)).map(|it| self.headers(it)).transpose()?.unwrap_or_default(),
            key: key.and_then(|key| self.nullable(key)),
            value: self.nullable(line),
            ..ProducerRecord::default()
        })
    }

    fn headers(&self, list: &[u8]) -> Result<Vec<Header>, String> {
        let mut pairs = Vec::from_iter(self.headers_separator.split(list));
        while !list.is_empty() && pairs.pop_if(|pair| pair.is_empty()).is_some() {}
        let header =
            |mut pair| match self.field(&mut pair, Some(&self.headers_key_separator), "headers.key.separator")? {
                None => Ok((pair.to_vec(), None)),
                Some(name) if self.is_null(name) => Err("a header's key is the null marker".to_owned()),
                Some(name) => Ok((name.to_vec(), self.nullable(pair))),
            };
        pairs.into_iter().map(header).collect()
    }

    /// Removes and returns the part of `rest` before `separator`. Returns `None` if this field is not parsed, or if the
    /// separator is missing and `ignore.error` is set.
    fn field<'a>(&self, rest: &mut &'a [u8], separator: Option<&str>, name: &str) -> Result<Option<&'a [u8]>, String> {
        let Some(separator) = separator else { return Ok(None) };
        match (0..=rest.len()).find(|start| rest[*start..].starts_with(separator.as_bytes())) {
            Some(end) => Ok(Some(&std::mem::replace(rest, &rest[end + separator.len()..])[..end])),
            None if self.ignore_error => Ok(None),
            None => Err(format!("it has no {name}, which is {separator:?}")),
        }
    }

    fn nullable(&self, field: &[u8]) -> Option<Vec<u8>> {
        (!self.is_null(field)).then(|| field.to_vec())
    }

    fn is_null(&self, field: &[u8]) -> bool {
        self.null_marker.as_ref().is_some_and(|marker| marker.as_bytes() == field)
    }
}
