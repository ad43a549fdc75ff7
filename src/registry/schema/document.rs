//! JSON as Jackson reads and prints it.
//!
//! A stored schema keeps the order of its keys and every digit of its numbers, and Avro allows comments. `serde_json`
//! has the first two only as features that would change the whole program, and lacks the third.

use std::fmt::{self, Write};

use indexmap::IndexMap;

use super::limits::{MAX_DEPTH, MAX_RECORD_BYTES};

/// Jackson's limit, which also bounds the arithmetic on a number.
const MAX_NUMBER_LENGTH: usize = 1000;

/// A value takes up to a hundred bytes in memory, and as few as two in the text.
const MAX_VALUES: usize = 1_000_000;

/// How much of a value an error message quotes.
const EXCERPT_CHARS: usize = 60;

/// A repeated key keeps its first place and its last value. Equality ignores the order.
pub(super) type Object = IndexMap<String, Json>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Json {
    Null,
    Bool(bool),
    /// The number as it was written.
    Number(String),
    String(String),
    Array(Vec<Json>),
    Object(Box<Object>),
}

#[derive(Debug, thiserror::Error)]
#[error("line {line}, column {column}: {cause}")]
pub(super) struct SyntaxError {
    line: usize,
    column: usize,
    cause: String,
}

impl Json {
    pub(super) fn parse(text: &str) -> Result<Self, SyntaxError> {
        Parser { text, at: 0, comments: false, values: 0 }.document()
    }

    pub(super) fn parse_with_comments(text: &str) -> Result<Self, SyntaxError> {
        Parser { text, at: 0, comments: true, values: 0 }.document()
    }

    pub(super) fn parse_record(text: &str) -> Result<Self, Fault> {
        if text.len() > MAX_RECORD_BYTES {
            return Err(Fault::new(format_args!("the JSON has more than {MAX_RECORD_BYTES} bytes")));
        }
        Self::parse(text).map_err(|error| Fault::new(format_args!("not JSON: {error}")))
    }

    pub(super) fn get(&self, key: &str) -> Option<&Self> {
        self.as_object()?.get(key)
    }

    pub(super) fn as_object(&self) -> Option<&Object> {
        if let Self::Object(object) = self { Some(object) } else { None }
    }

    pub(super) fn as_array(&self) -> Option<&[Self]> {
        if let Self::Array(items) = self { Some(items) } else { None }
    }

    pub(super) fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    /// The number, if `T` can hold it. An integer type takes no fraction and no exponent.
    pub(super) fn as_number<T: std::str::FromStr>(&self) -> Option<T> {
        if let Self::Number(text) = self { text.parse().ok() } else { None }
    }

    /// Replaces each number that has a fraction or an exponent, and `-0`, with what Java prints for it.
    pub(super) fn rewrite_fractions(&mut self, print: &impl Fn(&str) -> Self) {
        match self {
            Self::Number(text) if text == "-0" => *text = "0".into(),
            Self::Number(text) if text.contains(['.', 'e', 'E']) => *self = print(text),
            Self::Array(items) => items.iter_mut().for_each(|item| item.rewrite_fractions(print)),
            Self::Object(object) => object.values_mut().for_each(|value| value.rewrite_fractions(print)),
            _ => {}
        }
    }

    /// Sorts the keys of every object.
    pub(super) fn sort_keys(&mut self) {
        match self {
            Self::Array(items) => items.iter_mut().for_each(Self::sort_keys),
            Self::Object(object) => {
                object.sort_by(|a, _, b, _| java_order(a, b));
                object.values_mut().for_each(Self::sort_keys);
            }
            _ => {}
        }
    }

    /// The start of the value, for an error message.
    pub(super) fn excerpt(&self) -> String {
        match self {
            Self::Array(_) => "an array".into(),
            Self::Object(_) => "an object".into(),
            Self::String(text) => Self::String(excerpt(text)).to_string(),
            _ => excerpt(&self.to_string()),
        }
    }
}

/// The start of a text, for an error message.
pub(super) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(EXCERPT_CHARS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// The order of Java's strings, which is by UTF-16 unit.
pub(super) fn java_order(a: &str, b: &str) -> std::cmp::Ordering {
    a.encode_utf16().cmp(b.encode_utf16())
}

impl From<&str> for Json {
    fn from(text: &str) -> Self {
        Self::String(text.to_owned())
    }
}

impl From<Object> for Json {
    fn from(object: Object) -> Self {
        Self::Object(Box::new(object))
    }
}

/// Prints without spaces.
impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(value) => value.fmt(f),
            Self::Number(text) => f.write_str(text),
            Self::String(text) => Quoted(text).fmt(f),
            Self::Array(items) => {
                f.write_char('[')?;
                for (index, item) in items.iter().enumerate() {
                    f.write_str(if index == 0 { "" } else { "," })?;
                    item.fmt(f)?;
                }
                f.write_char(']')
            }
            Self::Object(object) => {
                f.write_char('{')?;
                for (index, (key, value)) in object.iter().enumerate() {
                    f.write_str(if index == 0 { "" } else { "," })?;
                    Quoted(key).fmt(f)?;
                    f.write_char(':')?;
                    value.fmt(f)?;
                }
                f.write_char('}')
            }
        }
    }
}

/// Prints a JSON string with Jackson's escapes.
pub(super) struct Quoted<'a>(pub(super) &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        let mut rest = self.0;
        while let Some(at) = rest.bytes().position(needs_escape) {
            f.write_str(&rest[..at])?;
            match rest.as_bytes()[at] {
                b'"' => f.write_str("\\\""),
                b'\\' => f.write_str("\\\\"),
                b'\n' => f.write_str("\\n"),
                b'\r' => f.write_str("\\r"),
                b'\t' => f.write_str("\\t"),
                0x08 => f.write_str("\\b"),
                0x0c => f.write_str("\\f"),
                control => write!(f, "\\u{control:04X}"),
            }?;
            rest = &rest[at + 1..];
        }
        f.write_str(rest)?;
        f.write_char('"')
    }
}

fn needs_escape(byte: u8) -> bool {
    byte < b' ' || byte == b'"' || byte == b'\\'
}

struct Parser<'a> {
    text: &'a str,
    /// Always at the start of a character.
    at: usize,
    comments: bool,
    values: usize,
}

impl Parser<'_> {
    fn document(mut self) -> Result<Json, SyntaxError> {
        let value = self.value(0)?;
        // Avro allows no comment after the schema.
        self.skip_spaces();
        if self.peek().is_some() { Err(self.expected("the end of the text")) } else { Ok(value) }
    }

    fn value(&mut self, depth: usize) -> Result<Json, SyntaxError> {
        self.skip_blanks()?;
        self.values += 1;
        match self.peek() {
            _ if self.values > MAX_VALUES => Err(self.error(format!("there are more than {MAX_VALUES} values"))),
            Some(b'[' | b'{') if depth == MAX_DEPTH => Err(self.error(format!("nested more than {MAX_DEPTH} deep"))),
            Some(b'[') => self.array(depth + 1),
            Some(b'{') => self.object(depth + 1),
            Some(b'"') => self.string().map(Json::String),
            Some(b'-' | b'0'..=b'9') => self.number(),
            _ if self.take("null") => Ok(Json::Null),
            _ if self.take("true") => Ok(Json::Bool(true)),
            _ if self.take("false") => Ok(Json::Bool(false)),
            _ => Err(self.expected("a JSON value")),
        }
    }

    fn array(&mut self, depth: usize) -> Result<Json, SyntaxError> {
        self.at += 1;
        let mut items = Vec::new();
        while self.has_element("]", items.is_empty())? {
            items.push(self.value(depth)?);
        }
        items.shrink_to_fit();
        Ok(Json::Array(items))
    }

    fn object(&mut self, depth: usize) -> Result<Json, SyntaxError> {
        self.at += 1;
        let mut object = Object::new();
        while self.has_element("}", object.is_empty())? {
            self.skip_blanks()?;
            if self.peek() != Some(b'"') {
                return Err(self.expected("a key in double quotes"));
            }
            let key = self.string()?;
            self.skip_blanks()?;
            if !self.take(":") {
                return Err(self.expected("':'"));
            }
            object.insert(key, self.value(depth)?);
        }
        Ok(object.into())
    }

    /// Takes the comma before an element, or the `end` after the last.
    fn has_element(&mut self, end: &str, first: bool) -> Result<bool, SyntaxError> {
        self.skip_blanks()?;
        if self.take(end) {
            Ok(false)
        } else if first || self.take(",") {
            Ok(true)
        } else {
            Err(self.expected(&format!("',' or '{end}'")))
        }
    }

    fn string(&mut self) -> Result<String, SyntaxError> {
        self.at += 1;
        let mut string = String::new();
        loop {
            let start = self.at;
            self.skip_while(|byte| !needs_escape(byte));
            string.push_str(&self.text[start..self.at]);
            if self.take("\"") {
                return Ok(string);
            }
            if !self.take("\\") {
                return Err(self.expected("the '\"' that ends the string"));
            }
            string.push(self.escape()?);
        }
    }

    fn escape(&mut self) -> Result<char, SyntaxError> {
        let escaped = match self.peek() {
            Some(byte @ (b'"' | b'\\' | b'/')) => char::from(byte),
            Some(b'b') => '\x08',
            Some(b'f') => '\x0c',
            Some(b'n') => '\n',
            Some(b'r') => '\r',
            Some(b't') => '\t',
            Some(b'u') => return self.unicode_escape(),
            _ => return Err(self.expected("one of \" \\ / b f n r t u after '\\'")),
        };
        self.at += 1;
        Ok(escaped)
    }

    fn unicode_escape(&mut self) -> Result<char, SyntaxError> {
        self.at += 1;
        let first = self.utf16_unit()?;
        let second = if (0xd800..0xdc00).contains(&first) && self.take("\\u") { self.utf16_unit()? } else { 0 };
        let decoded = char::decode_utf16([first, second]).next().and_then(Result::ok);
        decoded.ok_or_else(|| self.error("half of a surrogate pair is not a character".into()))
    }

    fn utf16_unit(&mut self) -> Result<u16, SyntaxError> {
        let digits = self.text.get(self.at..self.at + 4).filter(|digits| !digits.starts_with('+'));
        let unit = digits.and_then(|digits| u16::from_str_radix(digits, 16).ok());
        let unit = unit.ok_or_else(|| self.expected("four hexadecimal digits"))?;
        self.at += 4;
        Ok(unit)
    }

    fn number(&mut self) -> Result<Json, SyntaxError> {
        let start = self.at;
        self.take("-");
        if !self.take("0") {
            self.digits()?;
        }
        if self.take(".") {
            self.digits()?;
        }
        if self.take("e") || self.take("E") {
            let _signed = self.take("+") || self.take("-");
            self.digits()?;
        }
        if self.at - start > MAX_NUMBER_LENGTH {
            return Err(self.error(format!("a number has more than {MAX_NUMBER_LENGTH} characters")));
        }
        Ok(Json::Number(self.text[start..self.at].to_owned()))
    }

    fn digits(&mut self) -> Result<(), SyntaxError> {
        let start = self.at;
        self.skip_while(|byte| byte.is_ascii_digit());
        if self.at == start { Err(self.expected("a digit")) } else { Ok(()) }
    }

    /// Skips spaces, and comments if they are allowed.
    fn skip_blanks(&mut self) -> Result<(), SyntaxError> {
        loop {
            self.skip_spaces();
            if self.comments && self.take("//") {
                self.skip_while(|byte| byte != b'\n' && byte != b'\r');
            } else if self.comments && self.take("/*") {
                let length = self.text[self.at..].find("*/");
                self.at += length.ok_or_else(|| self.error("the comment does not end".into()))? + 2;
            } else {
                return Ok(());
            }
        }
    }

    fn skip_spaces(&mut self) {
        self.skip_while(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r'));
    }

    fn skip_while(&mut self, skip: impl Fn(u8) -> bool) {
        while self.peek().is_some_and(&skip) {
            self.at += 1;
        }
    }

    fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    fn take(&mut self, token: &str) -> bool {
        let found = self.text.as_bytes()[self.at..].starts_with(token.as_bytes());
        if found {
            self.at += token.len();
        }
        found
    }

    fn expected(&self, what: &str) -> SyntaxError {
        self.error(match self.text[self.at..].chars().next() {
            Some(found) => format!("expected {what}, found {found:?}"),
            None => format!("expected {what}, found the end of the text"),
        })
    }

    fn error(&self, cause: String) -> SyntaxError {
        let before = &self.text[..self.at];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        SyntaxError { line: before.matches('\n').count() + 1, column: before[line_start..].chars().count() + 1, cause }
    }
}

/// A fault in a schema or a record. Its place is gathered as the error returns through the levels above it.
#[derive(Debug)]
pub(super) struct Fault {
    /// The innermost key comes first.
    keys: Vec<String>,
    cause: String,
}

impl Fault {
    pub(super) fn new(cause: impl fmt::Display) -> Self {
        Self { keys: Vec::new(), cause: cause.to_string() }
    }

    pub(super) fn expected(what: &str, found: &Json) -> Self {
        Self::new(format_args!("expected {what}, found {}", found.excerpt()))
    }

    pub(super) fn under(mut self, key: impl fmt::Display) -> Self {
        self.keys.push(excerpt(&key.to_string()));
        self
    }

    pub(super) fn depth(&self) -> usize {
        self.keys.len()
    }
}

/// Prints the place as a JSON pointer, and then the cause.
impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.keys.is_empty() {
            f.write_str("at ")?;
            self.keys.iter().rev().try_for_each(|key| write!(f, "/{key}"))?;
            f.write_str(": ")?;
        }
        f.write_str(&self.cause)
    }
}

/// Adds a key to the place of a result's fault.
pub(super) trait Under {
    fn under(self, key: impl fmt::Display) -> Self;
}

impl<T> Under for Result<T, Fault> {
    fn under(self, key: impl fmt::Display) -> Self {
        self.map_err(|fault| fault.under(key))
    }
}
