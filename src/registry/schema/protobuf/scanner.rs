//! Splits `.proto` text into tokens, to check its limits before it is parsed and to read options as they were written.

use super::file::{ProtoOption, Value};
use super::{MAX_NAME_BYTES, MAX_NESTING};

/// Normalising copies the options of an `extensions` statement for each of its ranges.
const MAX_RANGES_WITH_OPTIONS: usize = 16;

/// Why some text is refused, and the offset at which that shows.
pub(super) struct ScanError {
    pub offset: usize,
    pub cause: String,
}

/// Refuses text on which the parser would recurse too deeply, or which would take far more memory than its size.
pub(super) fn check_limits(text: &str) -> Result<(), ScanError> {
    let mut scanner = Scanner::new(text);
    let (mut depth, mut name_bytes, mut name_continues) = (0_usize, 0, false);
    let mut extension_ranges = None;
    while let Some(token) = scanner.next()? {
        match token {
            Token::Word(word) => {
                // A name may have spaces around its dots.
                name_bytes = word.len() + if name_continues || word.starts_with('.') { name_bytes } else { 0 };
                name_continues = word.ends_with('.');
                if word == "extensions" {
                    extension_ranges = Some(1);
                }
            }
            Token::Symbol('{') => depth += 1,
            Token::Symbol('}') => depth = depth.saturating_sub(1),
            Token::Symbol(',') => extension_ranges = extension_ranges.map(|ranges| ranges + 1),
            Token::Symbol('[') if extension_ranges > Some(MAX_RANGES_WITH_OPTIONS) => {
                return Err(scanner.error(format!("options apply to more than {MAX_RANGES_WITH_OPTIONS} ranges")));
            }
            _ => (extension_ranges, name_bytes) = (None, 0),
        }
        if depth > MAX_NESTING {
            return Err(scanner.too_deep());
        }
        if name_bytes > MAX_NAME_BYTES {
            return Err(scanner.error(format!("a name is longer than {MAX_NAME_BYTES} bytes")));
        }
    }
    Ok(())
}

/// Returns the text without two things that Confluent accepts and the parser does not. Every offset stays the same.
///
/// An option's value that is a list gets braces, between which the parser takes any tokens. The options of an
/// `extensions` statement become spaces. Both are read later from the original text.
pub(super) fn mask_for_parser(text: &str) -> Result<String, ScanError> {
    let (mut scanner, mut masked) = (Scanner::new(text), text.as_bytes().to_vec());
    let (mut follows_equals, mut in_extensions) = (false, false);
    while let Some(token) = scanner.next()? {
        if token == Token::Symbol('[') && (follows_equals || in_extensions) {
            let open = scanner.offset;
            if follows_equals {
                scanner.list(0)?;
                (masked[open], masked[scanner.offset]) = (b'{', b'}');
            } else {
                scanner.option_list()?;
                masked[open..=scanner.offset].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
            }
        }
        follows_equals = token == Token::Symbol('=');
        in_extensions = match token {
            Token::Word("extensions") => true,
            Token::Word(_) | Token::Symbol(',') => in_extensions,
            _ => false,
        };
    }
    Ok(String::from_utf8_lossy(&masked).into_owned())
}

/// Reads `NAME = VALUE`, which may follow the keyword `option`.
pub(super) fn read_option(text: &str) -> Result<ProtoOption, ScanError> {
    let mut scanner = Scanner::new(text);
    if scanner.next()? != Some(Token::Word("option")) || scanner.take('=') {
        scanner = Scanner::new(text);
    }
    scanner.option()
}

/// Reads the options in brackets at the end of a statement, if it has any.
pub(super) fn read_option_list(statement: &str) -> Result<Vec<ProtoOption>, ScanError> {
    let mut scanner = Scanner::new(statement);
    while let Some(token) = scanner.next()? {
        if token == Token::Symbol('[') {
            return scanner.option_list();
        }
    }
    Ok(Vec::new())
}

#[derive(PartialEq)]
enum Token<'a> {
    /// A name with its dots, or a number.
    Word(&'a str),
    Text(String),
    Symbol(char),
}

struct Scanner<'a> {
    length: usize,
    rest: &'a str,
    /// Where the last token began.
    offset: usize,
}

impl<'a> Scanner<'a> {
    fn new(text: &'a str) -> Self {
        Self { length: text.len(), rest: text, offset: 0 }
    }

    /// Reads options, from after their opening bracket.
    fn option_list(&mut self) -> Result<Vec<ProtoOption>, ScanError> {
        let mut options = vec![self.option()?];
        while self.take(',') {
            options.push(self.option()?);
        }
        self.expect(']')?;
        Ok(options)
    }

    fn option(&mut self) -> Result<ProtoOption, ScanError> {
        let is_extension = self.take('(');
        let name = self.name()?.trim_end_matches('.').to_owned();
        let mut path = Vec::new();
        if is_extension {
            self.expect(')')?;
        }
        while !self.take('=') {
            if self.take('(') {
                path.push(format!("({})", self.name()?));
                self.expect(')')?;
            } else {
                path.extend(self.name()?.split('.').filter(|part| !part.is_empty()).map(str::to_owned));
            }
        }
        Ok(ProtoOption { name, is_extension, value: self.value(path.len())?, path })
    }

    fn value(&mut self, depth: usize) -> Result<Value, ScanError> {
        if depth > MAX_NESTING {
            return Err(self.too_deep());
        }
        match self.next()? {
            Some(Token::Word("-")) => Ok(Value::Word(format!("-{}", self.name()?))),
            Some(Token::Word(word)) => Ok(Value::word(word)),
            Some(Token::Text(mut text)) => {
                while self.skip_blanks().starts_with(['"', '\'']) {
                    text += &self.quoted()?;
                }
                Ok(Value::Text(text))
            }
            Some(Token::Symbol('{')) => self.map('}', depth),
            Some(Token::Symbol('<')) => self.map('>', depth),
            Some(Token::Symbol('[')) => self.list(depth),
            _ => Err(self.error("expected an option's value")),
        }
    }

    fn map(&mut self, close: char, depth: usize) -> Result<Value, ScanError> {
        let mut entries = Vec::new();
        while !self.take(close) {
            let is_extension = self.take('[');
            let mut key = self.name()?;
            if is_extension {
                self.expect(']')?;
                key = format!("[{key}]");
            }
            if !self.skip_blanks().starts_with(['{', '<']) {
                self.expect(':')?;
            }
            entries.push((key, self.value(depth + 1)?));
            let _ = self.take(',') || self.take(';');
        }
        Ok(Value::map_of(entries))
    }

    fn list(&mut self, depth: usize) -> Result<Value, ScanError> {
        let mut items = Vec::new();
        while !self.take(']') {
            items.push(self.value(depth + 1)?);
            if !self.skip_blanks().starts_with(']') {
                self.expect(',')?;
            }
        }
        Ok(Value::List(items))
    }

    fn name(&mut self) -> Result<String, ScanError> {
        let mut name = String::new();
        loop {
            let Some(Token::Word(word)) = self.next()? else { return Err(self.error("expected a name")) };
            name += word;
            let next = self.skip_blanks();
            if !(next.starts_with('.') || word.ends_with('.') && next.starts_with(is_in_word)) {
                return Ok(name);
            }
        }
    }

    fn expect(&mut self, symbol: char) -> Result<(), ScanError> {
        if self.take(symbol) { Ok(()) } else { Err(self.error(format!("expected '{symbol}'"))) }
    }

    fn take(&mut self, symbol: char) -> bool {
        self.skip_blanks().strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Result<Option<Token<'a>>, ScanError> {
        let Some(first) = self.skip_blanks().chars().next() else { return Ok(None) };
        if first == '"' || first == '\'' {
            return Ok(Some(Token::Text(self.quoted()?)));
        }
        if !is_in_word(first) {
            self.rest = &self.rest[first.len_utf8()..];
            return Ok(Some(Token::Symbol(first)));
        }
        let word;
        (word, self.rest) = self.rest.split_at(self.rest.find(|c| !is_in_word(c)).unwrap_or(self.rest.len()));
        Ok(Some(Token::Word(word)))
    }

    /// Reads a string. As in Confluent's parser, a numeric escape is one character, and an unknown one is its letter.
    fn quoted(&mut self) -> Result<String, ScanError> {
        let mut characters = self.rest.chars();
        let quote = characters.next();
        let mut text = String::new();
        loop {
            let rest = characters.as_str();
            text.push(match characters.next() {
                None | Some('\n') => return Err(self.error("unterminated string")),
                end if end == quote => break,
                Some('\\') => match characters.next() {
                    None | Some('\n') => return Err(self.error("unterminated string")),
                    Some('x' | 'X') => numeric_escape(&mut characters, 16, 2),
                    Some('0'..='7') => {
                        characters = rest[1..].chars();
                        numeric_escape(&mut characters, 8, 3)
                    }
                    Some(letter) => ESCAPES.iter().find(|escape| escape.0 == letter).map_or(letter, |escape| escape.1),
                },
                Some(other) => other,
            });
        }
        self.rest = characters.as_str();
        Ok(text)
    }

    /// Skips spaces and comments, and returns the text after them.
    fn skip_blanks(&mut self) -> &'a str {
        loop {
            self.rest = self.rest.trim_start();
            let (comment, end) = match self.rest.strip_prefix("/*") {
                Some(comment) => (comment, "*/"),
                None if self.rest.starts_with("//") || self.rest.starts_with('#') => (self.rest, "\n"),
                None => break,
            };
            self.rest = comment.split_once(end).map_or("", |(_, rest)| rest);
        }
        self.offset = self.length - self.rest.len();
        self.rest
    }

    fn too_deep(&self) -> ScanError {
        self.error(format!("the schema is nested more than {MAX_NESTING} levels deep"))
    }

    fn error(&self, cause: impl Into<String>) -> ScanError {
        ScanError { offset: self.offset, cause: cause.into() }
    }
}

/// Each letter that may follow a backslash, with the character that the two stand for.
pub(super) const ESCAPES: [(char, char); 10] = [
    ('a', '\x07'),
    ('b', '\x08'),
    ('f', '\x0c'),
    ('n', '\n'),
    ('r', '\r'),
    ('t', '\t'),
    ('v', '\x0b'),
    ('\\', '\\'),
    ('\'', '\''),
    ('"', '"'),
];

fn numeric_escape(characters: &mut std::str::Chars, radix: u32, max_digits: usize) -> char {
    let mut code = 0;
    for digit in characters.clone().take(max_digits).map_while(|digit| digit.to_digit(radix)) {
        code = code * radix + digit;
        characters.next();
    }
    char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER)
}

fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '.' | '-' | '+')
}
