//! Formats numbers, sizes and times for people, and builds the URLs of pages.

use std::borrow::Cow;

use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Adds thousands separators, as in `1,234,567`.
pub(super) fn number(value: impl ToString) -> String {
    let mut text = value.to_string();
    let first_digit = usize::from(text.starts_with('-'));
    (first_digit + 1..text.len().saturating_sub(2)).rev().step_by(3).for_each(|at| text.insert(at, ','));
    text
}

/// Formats a number with its noun, as in `1 member` and `2 members`.
pub(super) fn count(value: impl ToString, noun: &str) -> String {
    let number = number(value);
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// Abbreviates a number, as in `12.3k`.
pub(super) fn compact(value: f64) -> String {
    scaled(value, &["", "k", "M", "G", "T", "P", "E"])
}

/// Formats a size in decimal units, so that the round numbers of a chart's axis stay round.
pub(super) fn size(bytes: f64) -> String {
    scaled(bytes.round(), &[" B", " kB", " MB", " GB", " TB"])
}

fn scaled(mut value: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value.abs().round() >= 1000.0 && unit + 1 < units.len() {
        value /= 1000.0;
        unit += 1;
    }
    let digits = format!("{value:.*}", usize::from(value.abs() < 100.0));
    format!("{}{}", digits.trim_end_matches(".0"), units[unit])
}

/// Formats a timestamp in UTC, so that a shared link reads the same everywhere. One that is out of range stays a
/// number.
pub(super) fn time(ms: i64) -> String {
    match Timestamp::from_millisecond(ms) {
        _ if ms < 0 => "none".to_owned(),
        Ok(time) => time.strftime("%F %T%.3f").to_string(),
        Err(_) => ms.to_string(),
    }
}

pub(super) fn ago(then_ms: i64, now_ms: i64) -> String {
    match now_ms.saturating_sub(then_ms) / 1000 {
        ..2 => "just now".to_owned(),
        seconds @ ..60 => format!("{seconds} s ago"),
        seconds @ ..3600 => format!("{} min ago", seconds / 60),
        seconds => format!("{} h ago", seconds / 3600),
    }
}

pub(super) fn clip(text: &str, characters: usize) -> Cow<'_, str> {
    text.char_indices().nth(characters).map_or(text.into(), |(end, _)| format!("{}…", &text[..end]).into())
}

/// Percent-encodes a path segment or a query value.
pub(super) fn encoded(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, RESERVED)
}

pub(super) fn topic_url(name: &str) -> String {
    format!("/console/topics/{}", encoded(name))
}

pub(super) fn group_url(id: &str) -> String {
    format!("/console/group?id={}", encoded(id))
}

/// A subject goes in the query, because it may be `..`, which a path cannot hold.
pub(super) fn subject_url(subject: &str) -> String {
    format!("/console/subject?name={}", encoded(subject))
}

pub(super) fn version_url(subject: &str, version: i32) -> String {
    format!("{}&version={version}", subject_url(subject))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_read_as_people_write_them() {
        assert_eq!(
            [0, 999, 1000, -123, -123_456, 1_234_567].map(number),
            ["0", "999", "1,000", "-123", "-123,456", "1,234,567"]
        );
        assert_eq!([0.5, 100.0, 999.7, 12_345.0].map(compact), ["0.5", "100", "1k", "12.3k"]);
        assert_eq!([0.0, 1536.0, 1048576.0].map(size), ["0 B", "1.5 kB", "1 MB"]);
        assert_eq!([-1, 1_500, i64::MAX].map(time), ["none", "1970-01-01 00:00:01.500", "9223372036854775807"]);
    }
}
