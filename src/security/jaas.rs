//! A parser for JAAS, the syntax in which Kafka's users and passwords are configured: `MODULE required NAME="VALUE"
//! ...;`.
//!
//! A syntax error gives the line number and never quotes the text, since a stray word may be part of a password.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::str::Chars;

use crate::config::{ConfigError, Properties};

const CONTROL_FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];

/// A login module and its options. It has no `Debug`, so it cannot be logged by accident.
#[derive(Clone, PartialEq)]
pub(crate) struct LoginModule {
    pub module: String,
    pub options: Properties,
}

/// The login modules of a JAAS file, by section.
pub(crate) type Sections = BTreeMap<String, Vec<LoginModule>>;

/// Parses the value of `sasl.jaas.config`, which holds exactly one login module.
pub(crate) fn parse(text: &str) -> Result<LoginModule, ConfigError> {
    let mut parser = Parser::new(text);
    let first = parser.next()?;
    let login = parser.login(first)?;
    match parser.next()? {
        Token::End => Ok(login),
        _ => Err(parser.expected("nothing after the first ';', since the property holds one login module")),
    }
}

/// Parses a JAAS file, which has `SECTION { LOGIN... };` for each section.
pub(crate) fn parse_file(text: &str) -> Result<Sections, ConfigError> {
    parse_sections(Parser::new(text))
}

/// Like [`parse_file`], but fails on single quotes. Java takes them in `sasl.jaas.config`, and not in a file.
pub(super) fn parse_file_as_java(text: &str) -> Result<Sections, ConfigError> {
    parse_sections(Parser { allows_single_quotes: false, ..Parser::new(text) })
}

fn parse_sections(mut parser: Parser) -> Result<Sections, ConfigError> {
    let mut sections = BTreeMap::new();
    loop {
        let name = match parser.next()? {
            Token::End => return Ok(sections),
            Token::Text(name) if !sections.contains_key(&name) => name,
            Token::Text(_) => return Err(parser.expected("a name that no earlier section has")),
            _ => return Err(parser.expected("a section's name, such as KafkaServer")),
        };
        parser.symbol('{', "'{' after the section's name")?;
        let mut logins = Vec::new();
        loop {
            match parser.next()? {
                Token::Symbol('}') => break,
                first => logins.push(parser.login(first)?),
            }
        }
        parser.symbol(';', "';' after the section's '}'")?;
        sections.insert(name, logins);
    }
}

#[derive(PartialEq)]
enum Token {
    /// A word, or a quoted string without its quotes.
    Text(String),
    Symbol(char),
    End,
}

struct Parser<'a> {
    rest: Peekable<Chars<'a>>,
    line: usize,
    allows_single_quotes: bool,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str) -> Self {
        Self { rest: text.chars().peekable(), line: 1, allows_single_quotes: true }
    }

    fn login(&mut self, first: Token) -> Result<LoginModule, ConfigError> {
        let Token::Text(module) = first else { return Err(self.expected("the class of a login module")) };
        if !matches!(self.next()?, Token::Text(flag) if CONTROL_FLAGS.iter().any(|known| known.eq_ignore_ascii_case(&flag)))
        {
            return Err(self.expected("`required` after the login module"));
        }
        let mut options = Properties::new();
        loop {
            let name = match self.next()? {
                Token::Symbol(';') => return Ok(LoginModule { module, options }),
                Token::Text(name) => name,
                _ => return Err(self.expected("an option, or the ';' that ends a login module")),
            };
            self.symbol('=', "'=' after an option's name, or a ';' before it")?;
            let Token::Text(value) = self.next()? else { return Err(self.expected("a value in \"quotes\"")) };
            options.insert(name, value);
        }
    }

    fn symbol(&mut self, symbol: char, description: &str) -> Result<(), ConfigError> {
        if self.next()? == Token::Symbol(symbol) { Ok(()) } else { Err(self.expected(description)) }
    }

    /// Returns the next token, as Java's `StreamTokenizer` would. So an unquoted value cannot start with a digit.
    fn next(&mut self) -> Result<Token, ConfigError> {
        let starts_word = |next: char| next.is_ascii_alphabetic() || "_$".contains(next) || !next.is_ascii();
        let continues_word = |next: &char| starts_word(*next) || next.is_ascii_digit() || ".-".contains(*next);
        while let Some(first) = self.take() {
            match first {
                '/' if self.rest.next_if_eq(&'*').is_some() => self.skip_comment(),
                '/' => while self.rest.next_if(|next| !"\r\n".contains(*next)).is_some() {},
                '\'' if !self.allows_single_quotes => return Err(self.expected("double quotes")),
                '"' | '\'' => return self.quoted(first).map(Token::Text),
                ..=' ' => {}
                _ if starts_word(first) => {
                    let rest = std::iter::from_fn(|| self.rest.next_if(continues_word));
                    return Ok(Token::Text([first].into_iter().chain(rest).collect()));
                }
                _ => return Ok(Token::Symbol(first)),
            }
        }
        Ok(Token::End)
    }

    fn skip_comment(&mut self) {
        while self.take().is_some_and(|next| next != '*' || self.rest.next_if_eq(&'/').is_none()) {}
    }

    fn quoted(&mut self, quote: char) -> Result<String, ConfigError> {
        let mut text = String::new();
        loop {
            match self.rest.next() {
                Some(next) if next == quote => return Ok(text),
                Some('\\') => text.extend(self.escaped()),
                Some('\r' | '\n') | None => return Err(self.expected("a closing quote")),
                Some(next) => text.push(next),
            }
        }
    }

    fn escaped(&mut self) -> Option<char> {
        Some(match self.take()? {
            'a' => '\x07',
            'b' => '\x08',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            first @ '0'..='7' => {
                let more = std::iter::from_fn(|| self.rest.next_if(|next| next.is_digit(8)));
                let digits = [first].into_iter().chain(more.take(if first <= '3' { 2 } else { 1 }));
                digits.fold(0, |byte, digit| byte * 8 + (digit as u8 - b'0')).into()
            }
            other => other,
        })
    }

    fn take(&mut self) -> Option<char> {
        self.rest.next().inspect(|next| self.line += usize::from(*next == '\n'))
    }

    fn expected(&self, what: &str) -> ConfigError {
        ConfigError::new(format!("line {}: expected {what}", self.line))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::properties;

    #[test]
    fn values_may_be_quoted_escaped_or_bare() {
        let login = parse(r#"a.b.Module REQUIRED user_a-1="x\"y\\\101;" b = 'it is' c=bare.word;"#).unwrap();

        assert_eq!(login.module, "a.b.Module");
        assert_eq!(login.options, properties([("user_a-1", "x\"y\\A;"), ("b", "it is"), ("c", "bare.word")]));
    }

    #[test]
    fn a_file_reads_the_same_with_comments_and_crlf() {
        let clean = "KafkaServer {\n A required a=\"//1\";\n B optional;\n};\nsasl_ssl.KafkaServer { C required; };";
        let saved = format!("/* who **/ // may\n{clean}\n").replace('\n', "\r\n");

        let sections = parse_file(clean).unwrap();

        assert_eq!(Vec::from_iter(sections.values().map(Vec::len)), [2, 1]);
        assert_eq!(sections["KafkaServer"][0].options, properties([("a", "//1")]));
        assert!(parse_file(&saved).unwrap() == sections);
    }

    #[test]
    fn a_syntax_error_gives_its_line_and_quotes_nothing() {
        for (text, expected) in [
            ("M required a=\"hunter2\"", "line 1: expected an option, or the ';'"),
            ("M required\n a=1hunter2;", "line 2: expected a value"),
            ("M required a=my hunter2;", "line 1: expected '='"),
            ("M required a=\"hunter2;\n", "line 1: expected a closing quote"),
            ("M a=\"hunter2\";", "line 1: expected `required`"),
            ("M required; N required;", "line 1: expected nothing after"),
            ("", "line 1: expected the class"),
        ] {
            let message = parse(text).err().unwrap().to_string();
            assert!(message.starts_with(expected) && !message.contains("hunter2"), "{text}: {message}");
        }
        assert!(parse_file("S { M required; }").is_err() && parse_file("S { }; S { };").is_err());
    }
}
