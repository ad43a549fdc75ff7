//! Renders keys, values and headers: JSON highlighted, text as text, and anything else as hex. Long content is
//! truncated.

use maud::{Markup, html};
use serde::de::IgnoredAny;

use super::format::clip;
use super::text::escape_content;

const HEX_ROW: usize = 16;
/// Deeper JSON is not indented further, so that the output stays proportional to the input.
const MAX_INDENT: usize = 16;

#[derive(Clone, Copy)]
pub(super) enum Content<'a> {
    Null,
    /// An object or an array, or any data of a schema.
    Json(&'a str),
    Text(&'a str),
    Binary(&'a [u8]),
}

#[derive(Clone, Copy, PartialEq)]
enum JsonLayout {
    OneLine,
    Indented,
}

impl<'a> Content<'a> {
    pub fn of(bytes: Option<&'a [u8]>) -> Self {
        let Some(bytes) = bytes else { return Self::Null };
        let is_unprintable = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
        match str::from_utf8(bytes) {
            Ok(text)
                if text.trim_start().starts_with(['{', '[']) && serde_json::from_str::<IgnoredAny>(text).is_ok() =>
            {
                Self::Json(text)
            }
            Ok(text) if !bytes.iter().any(is_unprintable) => Self::Text(text),
            _ => Self::Binary(bytes),
        }
    }

    pub fn kind(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Json(_) => "JSON",
            Self::Text(_) => "text",
            Self::Binary(_) => "binary",
        }
    }

    /// Renders about `length` characters on one line.
    pub fn line(self, length: usize) -> Markup {
        match self {
            Self::Null => html! { em .muted { "null" } },
            Self::Text("") => html! { em .muted { "empty" } },
            Self::Json(text) => json(&clip(text, length), JsonLayout::OneLine),
            Self::Text(text) => escape_content(&clip(text, length)),
            Self::Binary(bytes) => {
                let shown = &bytes[..bytes.len().min(length / 3)];
                html! { span .hex { (hex(shown)) @if shown.len() < bytes.len() { "…" } } }
            }
        }
    }

    /// Renders the first `limit` bytes, with JSON indented and binary data as a hex dump.
    pub fn full(self, limit: usize) -> Markup {
        let start = |text: &'a str| &text[..text.floor_char_boundary(limit)];
        match self {
            Self::Null | Self::Text("") => self.line(limit),
            Self::Json(text) => json(start(text), JsonLayout::Indented),
            Self::Text(text) => escape_content(start(text)),
            Self::Binary(bytes) => dump(&bytes[..bytes.len().min(limit)]),
        }
    }
}

/// Highlights JSON, which may be truncated. It works on tokens, because parsing would reorder keys, drop duplicate keys
/// and round numbers.
fn json(text: &str, layout: JsonLayout) -> Markup {
    let tokens = tokens(text);
    html! {
        @for (at, (token, space)) in with_spaces(&tokens, layout).enumerate() {
            @match token {
                "{" | "[" | "}" | "]" | "," | ":" => (token),
                _ if tokens.get(at + 1) == Some(&":") => span .json-name { (escape_content(token)) },
                _ if token.starts_with('"') => span .json-string { (escape_content(token)) },
                _ => span .json-literal { (token) },
            }
            (space)
        }
    }
}

/// Lays JSON out as [`Content::full`] does, as plain text.
pub(super) fn indent_json(text: &str) -> String {
    with_spaces(&tokens(text), JsonLayout::Indented).fold(String::new(), |text, (token, space)| text + token + &space)
}

/// Pairs each token with the white space that follows it.
fn with_spaces<'a>(tokens: &[&'a str], layout: JsonLayout) -> impl Iterator<Item = (&'a str, String)> {
    let is_indented = layout == JsonLayout::Indented;
    let line = move |depth: usize| match is_indented {
        true => format!("\n{}", "  ".repeat(depth.min(MAX_INDENT))),
        false => String::new(),
    };
    let mut depth = 0_usize;
    tokens.iter().enumerate().map(move |(at, token)| {
        let space = match (*token, tokens.get(at + 1).copied()) {
            ("{" | "[", Some("}" | "]")) => String::new(),
            ("{" | "[", _) => {
                depth += 1;
                line(depth)
            }
            (_, Some("}" | "]")) => {
                depth = depth.saturating_sub(1);
                line(depth)
            }
            (",", _) if is_indented => line(depth),
            ("," | ":", _) => " ".to_owned(),
            _ => String::new(),
        };
        (*token, space)
    })
}

fn tokens(text: &str) -> Vec<&str> {
    let is_mark = |letter: char| "{}[],:".contains(letter);
    let mut rest = text.trim_start();
    let mut tokens = Vec::new();
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '"' => string_length(rest),
            _ if is_mark(first) => 1,
            _ => rest.find(|letter: char| is_mark(letter) || letter.is_whitespace()).unwrap_or(rest.len()),
        };
        tokens.push(&rest[..length]);
        rest = rest[length..].trim_start();
    }
    tokens
}

fn string_length(text: &str) -> usize {
    let mut is_escaped = true;
    let end = text.bytes().position(|byte| {
        let closes = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        closes
    });
    end.map_or(text.len(), |end| end + 1)
}

fn dump(bytes: &[u8]) -> Markup {
    let printable = |byte: &u8| if byte.is_ascii_graphic() || *byte == b' ' { char::from(*byte) } else { '·' };
    html! {
        @for (row, bytes) in bytes.chunks(HEX_ROW).enumerate() {
            span .muted { (format!("{:06x}  ", row * HEX_ROW)) }
            span .hex { (format!("{:1$}", hex(bytes), HEX_ROW * 3 + 1)) }
            (bytes.iter().map(printable).collect::<String>()) "\n"
        }
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(bytes: &[u8], limit: usize) -> String {
        let markup = Content::of(Some(bytes)).full(limit).into_string();
        regex::Regex::new("<[^>]*>").unwrap().replace_all(&markup, "").replace("&quot;", "\"")
    }

    #[test]
    fn json_keeps_its_order_its_repeats_and_its_digits() {
        let wanted = "{\n  \"z\": 12345678901234567890.10,\n  \"z\": [],\n  \"a\\\",\\\\\": [\n    null\n  ]\n}";
        assert_eq!(shown(br#"{"z":12345678901234567890.10 , "z":[ ],"a\",\\":[null]}"#, 100), wanted);
    }

    #[test]
    fn content_can_be_cut_at_any_byte() {
        let text = r#"{"é\"":["😀",1.5]}"#.as_bytes();
        for limit in 0..=text.len() {
            let kept = shown(text, limit).replace([' ', '\n'], "");
            assert!(text.starts_with(kept.as_bytes()) && kept.len() + 4 > limit, "{kept}");
        }
    }

    #[test]
    fn bytes_that_are_not_text_are_hex() {
        assert!(shown(b"\0A", 100).starts_with("000000  00 41 "));
        assert_eq!(
            [&b"\xff"[..], b"a\tb\r\n", b"{oops"].map(|it| Content::of(Some(it)).kind()),
            ["binary", "text", "text"]
        );
    }
}
