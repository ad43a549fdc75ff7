//! The regular expressions of a JSON Schema, which Confluent gives to Java.
//!
//! A pattern is compiled when it is first used. One that is valid but cannot be run, for its syntax or its size, gives
//! no answer: a validation then passes over it, and a comparison refuses the change.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use fancy_regex::{Error, Expr, ParseError, Regex, RegexBuilder};

use super::super::document::{Fault, excerpt};
use super::super::limits::{Budget, Exceeded};

/// The different patterns of a schema with its references.
const MAX_PATTERNS: usize = 2000;

/// The size of a compiled pattern. Only the first few of a schema may be large, which bounds their sum.
const LARGE_PATTERNS: usize = 16;
const LARGE_BYTES: usize = 2 << 20;
const SMALL_BYTES: usize = 64 << 10;

/// Look-arounds and back-references need backtracking, which can take time beyond all proportion to the text.
const MAX_BACKTRACKS: usize = 20_000;
const MAX_BACKTRACKED_BYTES: usize = 4096;
const BACKTRACKING_STEPS: usize = 100;

/// How many states may look at a byte for the price of one step.
const STATES_PER_STEP: usize = 64;

#[derive(Default)]
pub(super) struct Patterns(HashMap<String, Arc<Pattern>>);

pub(super) struct Pattern {
    pub(super) text: String,
    /// About how many states it has, with its repetitions written out.
    states: usize,
    backtracks: bool,
    max_bytes: usize,
    compiled: OnceLock<Option<Regex>>,
}

impl Patterns {
    pub(super) fn get(&mut self, text: &str) -> Result<Arc<Pattern>, Fault> {
        if let Some(pattern) = self.0.get(text) {
            return Ok(pattern.clone());
        }
        if self.0.len() == MAX_PATTERNS {
            return Err(Fault::new(format_args!("the schema has more than {MAX_PATTERNS} different patterns")));
        }
        let max_bytes = if self.0.len() < LARGE_PATTERNS { LARGE_BYTES } else { SMALL_BYTES };
        let pattern = Arc::new(Pattern::new(text, max_bytes)?);
        self.0.insert(text.to_owned(), pattern.clone());
        Ok(pattern)
    }
}

impl Pattern {
    fn new(text: &str, max_bytes: usize) -> Result<Self, Fault> {
        use ParseError::{GeneralParseError, InvalidClass, TrailingBackslash, UnclosedOpenParen};
        let mut pattern =
            Self { text: text.to_owned(), states: 0, backtracks: false, max_bytes, compiled: OnceLock::new() };
        match Expr::parse_tree(&translate(text)) {
            Ok(tree) => pattern.states = states(&tree.expr, &mut pattern.backtracks),
            Err(Error::ParseError(
                _,
                cause @ (GeneralParseError(_) | InvalidClass | TrailingBackslash | UnclosedOpenParen),
            )) => return Err(Fault::new(format_args!("\"{}\" is not a regular expression: {cause}", excerpt(text)))),
            Err(_) => pattern.compiled = OnceLock::from(None),
        }
        Ok(pattern)
    }

    /// Whether it matches a part of `text`. None if that cannot be told.
    pub(super) fn finds(&self, text: &str, budget: &mut Budget) -> Result<Option<bool>, Exceeded> {
        budget.spend(if self.backtracks { BACKTRACKING_STEPS } else { 1 })?;
        let compiled = self.compiled.get_or_init(|| self.compile()).as_ref();
        let Some(regex) = compiled.filter(|_| !self.backtracks || text.len() <= MAX_BACKTRACKED_BYTES) else {
            return Ok(None);
        };
        budget.spend(self.states.saturating_mul(text.len()) / STATES_PER_STEP)?;
        let found = regex.is_match(text).ok();
        budget.spend(if found.is_none() { MAX_BACKTRACKS } else { 0 })?;
        Ok(found)
    }

    fn compile(&self) -> Option<Regex> {
        // A pattern that backtracks is compiled in parts, and each part has the limits.
        let parts = if self.backtracks { 1 + self.text.matches(['(', '|']).count() } else { 1 };
        let mut builder = RegexBuilder::new(&translate(&self.text));
        builder.delegate_size_limit(self.max_bytes / parts).delegate_dfa_size_limit(self.max_bytes / parts);
        builder.backtrack_limit(MAX_BACKTRACKS).build().ok()
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Pattern {}

impl Hash for Pattern {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

fn states(expr: &Expr, backtracks: &mut bool) -> usize {
    *backtracks |= matches!(expr, Expr::LookAround(..) | Expr::Backref { .. } | Expr::AtomicGroup(_));
    let inner = expr.children_iter().fold(1, |sum: usize, child| sum.saturating_add(states(child, backtracks)));
    match *expr {
        Expr::Repeat { lo, hi, .. } => (inner - 1).saturating_mul(if hi == usize::MAX { lo } else { hi }.max(1)),
        _ => inner,
    }
}

/// Rewrites the escapes that mean something else in Rust than in Java.
fn translate(pattern: &str) -> String {
    let mut translated = String::new();
    let mut rest = pattern;
    while let Some((before, after)) = rest.split_once('\\') {
        translated.push_str(before);
        let mut characters = after.chars();
        let Some(escaped) = characters.next() else { return translated + "\\" };
        rest = characters.as_str();
        match escaped {
            'd' => translated.push_str("[0-9]"),
            'D' => translated.push_str("[^0-9]"),
            'w' => translated.push_str("[0-9A-Za-z_]"),
            'W' => translated.push_str("[^0-9A-Za-z_]"),
            's' => translated.push_str(r"[\t-\r ]"),
            'S' => translated.push_str(r"[^\t-\r ]"),
            'h' => translated.push_str(r"[\t\p{Zs}]"),
            'H' => translated.push_str(r"[^\t\p{Zs}]"),
            'Q' => {
                let quoted;
                (quoted, rest) = rest.split_once("\\E").unwrap_or((rest, ""));
                translated.push_str(&regex::escape(quoted));
            }
            _ if escaped.is_ascii_alphanumeric() => translated.extend(['\\', escaped]),
            _ => translated.push_str(&regex::escape(&escaped.to_string())),
        }
    }
    translated + rest
}
