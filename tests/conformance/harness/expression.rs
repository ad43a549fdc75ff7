//! Evaluates the terms of a scenario: variables, `@` names and function calls.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use uuid::Uuid;

use super::batch;
use super::codec::Codec;
use super::layout;
use super::names::Names;
use super::syntax::{Expression, Term};
use super::value::{Fields, Value};
use crate::release::KafkaVersion;
use crate::release::switches::groups::CONSUMER_GROUPS_START_AT_EPOCH_1;

pub type Variables = BTreeMap<String, Value>;

pub struct Scope<'a> {
    pub variables: &'a Variables,
    pub names: &'a mut Names,
    pub release: KafkaVersion,
}

impl Scope<'_> {
    /// Evaluates the terms, and returns the positional values and the named ones.
    pub fn arguments(&mut self, terms: &[Term]) -> Result<(Vec<Value>, Fields)> {
        let mut positional = Vec::new();
        let mut named = Fields::new();
        for term in terms {
            let value = self.evaluate(&term.expression)?;
            match &term.name {
                Some(name) => named.push((name.clone(), value)),
                None => positional.push(value),
            }
        }
        Ok((positional, named))
    }

    pub fn evaluate(&mut self, expression: &Expression) -> Result<Value> {
        match expression {
            Expression::Word(word) => self.word(word),
            Expression::Quoted(text) => self.interpolate(text),
            Expression::List(terms) => match self.arguments(terms)? {
                (items, named) if named.is_empty() => Ok(Value::List(items)),
                _ => bail!("the items of a list have no names; write {{...}}"),
            },
            Expression::Struct(terms) => match self.arguments(terms)? {
                (positional, fields) if positional.is_empty() => Ok(Value::Struct(fields)),
                (positional, _) => bail!("{} needs a field name", positional[0]),
            },
            Expression::Call(function, terms) => {
                let (positional, named) = self.arguments(terms)?;
                self.call(function, &positional, &Value::Struct(named)).with_context(|| format!("in {function}(...)"))
            }
        }
    }

    fn word(&self, word: &str) -> Result<Value> {
        if let Some(path) = word.strip_prefix('$').filter(|path| path.chars().all(|c| is_in_name(c) || c == '.')) {
            return self.variable(path);
        }
        if let Some(digits) = word.strip_prefix("0x") {
            return (0..digits.len())
                .step_by(2)
                .map(|at| hex_byte(&digits[at..]))
                .collect::<Result<_>>()
                .map(Value::Bytes);
        }
        match (word, word.parse()) {
            ("null", _) => Ok(Value::Null),
            ("true" | "false", _) => Ok(Value::Bool(word == "true")),
            (_, Ok(number)) => Ok(Value::Int(number)),
            _ => self.interpolate(word),
        }
    }

    fn variable(&self, path: &str) -> Result<Value> {
        let (name, inner) = path.split_once('.').map_or((path, None), |(name, inner)| (name, Some(inner)));
        let value = self.variables.get(name).with_context(|| format!("there is no variable {name}"))?;
        inner.map_or_else(|| Ok(value.clone()), |inner| value.at(inner))
    }

    fn interpolate(&self, text: &str) -> Result<Value> {
        let mut bytes = Vec::new();
        let mut rest = text;
        while let Some(at) = rest.find(['@', '$', '\\']) {
            bytes.extend(&rest.as_bytes()[..at]);
            let after = &rest[at + 1..];
            let name = after.split(|letter| !is_in_name(letter)).next().unwrap_or_default();
            let (replacement, used) = match (rest.as_bytes()[at], after.bytes().next()) {
                (b'@', _) => (self.names.prefix.clone().into_bytes(), 0),
                (b'$', _) if !name.is_empty() => (self.variable(name)?.bytes()?, name.len()),
                (b'\\', Some(b'x')) => (vec![hex_byte(&after[1..])?], 3),
                (b'\\', Some(b'n')) => (vec![b'\n'], 1),
                (b'\\', Some(b't')) => (vec![b'\t'], 1),
                (b'\\', Some(letter)) if letter.is_ascii() => (vec![letter], 1),
                (letter, _) => (vec![letter], 0),
            };
            bytes.extend(replacement);
            rest = &after[used..];
        }
        Ok(Value::Bytes([&bytes, rest.as_bytes()].concat()))
    }

    fn call(&mut self, function: &str, positional: &[Value], named: &Value) -> Result<Value> {
        Ok(match (function, positional) {
            ("batch", records) => Value::Bytes(batch::build(records, named, self.names.now(0))?),
            ("messages", messages) => Value::Bytes(super::message_set::build(messages, named, self.names.now(0))?),
            ("subscription", []) => consumer_protocol("ConsumerProtocolSubscription", named)?,
            ("assignment", []) => consumer_protocol("ConsumerProtocolAssignment", named)?,
            ("now", [offset]) => Value::Int(self.names.now(offset.int()?)),
            ("id", [topic]) => Value::Uuid(self.names.topic_id(&topic.bytes()?)),
            ("uuid", [number]) => Value::Uuid(Uuid::from_u128(number.int()? as u128)),
            ("epoch", [changes]) => {
                Value::Int(changes.int()? + i64::from(self.release.has(CONSUMER_GROUPS_START_AT_EPOCH_1)))
            }
            ("add", numbers) => Value::Int(numbers.iter().map(Value::int).sum::<Result<_>>()?),
            ("fill", [length]) => Value::Bytes(vec![b'x'; length.int()?.try_into()?]),
            ("concat", parts) => Value::Bytes(parts.iter().map(Value::bytes).collect::<Result<Vec<_>>>()?.concat()),
            ("base64url", [bytes]) => Value::text(BASE64_URL_SAFE_NO_PAD.encode(bytes.bytes()?)),
            ("first", [length, bytes]) => {
                Value::Bytes(bytes.bytes()?.get(..length.int()?.try_into()?).context("there are fewer bytes")?.to_vec())
            }
            ("frame", parts) => {
                let body = self.call("concat", parts, named)?.bytes()?;
                Value::Bytes([&(body.len() as i32).to_be_bytes(), &body[..]].concat())
            }
            _ => bail!("there is no such function, or it takes other arguments"),
        })
    }
}

/// Encodes a message that consumers embed in JoinGroup and SyncGroup: a version, then the message.
fn consumer_protocol(message: &str, named: &Value) -> Result<Value> {
    let layout = layout::message(message)?;
    let version = named.get("version").map_or(Ok(0), Value::int)? as i16;
    let mut body = named.clone();
    if let Value::Struct(fields) = &mut body {
        fields.retain(|(name, _)| name != "version");
    }
    let mut bytes = version.to_be_bytes().to_vec();
    let codec = Codec { version: version.clamp(0, *layout.versions.end()), flexible: false };
    codec.write_struct(layout, &body, &mut bytes)?;
    Ok(Value::Bytes(bytes))
}

fn hex_byte(digits: &str) -> Result<u8> {
    Ok(u8::from_str_radix(digits.get(..2).context("a byte has two hex digits")?, 16)?)
}

pub fn is_in_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}
