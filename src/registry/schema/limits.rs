//! The bounds on schemas, comparisons and records. `docs/schema-compatibility.md` states them.

use super::{Import, InvalidSchema};

/// One schema's text. Confluent's registry stores a schema in one record, which Kafka limits to about as much.
pub(crate) const MAX_SCHEMA_BYTES: usize = 1 << 20;

/// The texts of all that a schema refers to, directly or not.
pub(crate) const MAX_IMPORTED_BYTES: usize = 8 << 20;

/// Avro's full names, or the URIs of a JSON Schema, counted at each use. Each repeats its namespace or its base, so
/// they can be far larger than the texts.
pub(super) const MAX_EXPANDED_NAME_BYTES: usize = 16 << 20;

/// Arrays and objects inside each other, in a schema or a record. Recursion this deep fits a thread's 2 MiB of stack.
pub(super) const MAX_DEPTH: usize = 200;

/// The pairs of types, fields or values that one comparison may look at.
pub(super) const MAX_COMPARISON_STEPS: usize = 2_000_000;

/// The messages of one comparison. The verdict does not depend on it.
pub(super) const MAX_MESSAGES: usize = 100;

/// A record as JSON text, or as the bytes made from such text.
pub(super) const MAX_RECORD_BYTES: usize = 32 << 20;

/// How large a record of `length` bytes may become in its other form. Nulls and defaults take no room in one of the
/// forms, so without this a few bytes could cost as much as the largest record.
pub(super) fn max_converted_bytes(length: usize) -> usize {
    length.saturating_mul(256).saturating_add(256 << 10).min(MAX_RECORD_BYTES)
}

pub(super) fn check_size(text: &str, imports: &[Import]) -> Result<(), InvalidSchema> {
    if text.len() > MAX_SCHEMA_BYTES {
        return Err(InvalidSchema(format!("the schema has {} bytes, and the limit is {MAX_SCHEMA_BYTES}", text.len())));
    }
    let imported: usize = imports.iter().map(|import| import.text.len()).sum();
    if imported > MAX_IMPORTED_BYTES {
        return Err(InvalidSchema(format!(
            "the schemas that it refers to have {imported} bytes, and the limit is {MAX_IMPORTED_BYTES}"
        )));
    }
    Ok(())
}

/// Counts the steps and the depth of a walk over schemas, whose references can make it far longer than their texts.
pub(super) struct Budget {
    limit: usize,
    steps: usize,
    depth: usize,
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum Exceeded {
    #[error("it takes more than {0} steps")]
    Steps(usize),
    #[error("it is nested more than {MAX_DEPTH} deep")]
    Depth,
}

impl Budget {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, steps: 0, depth: 0 }
    }

    pub(super) fn spend(&mut self, steps: usize) -> Result<(), Exceeded> {
        self.steps = self.steps.saturating_add(steps);
        if self.steps > self.limit { Err(Exceeded::Steps(self.limit)) } else { Ok(()) }
    }

    /// Takes one step, a level down. If it succeeds, [`Self::leave`] comes back up.
    pub(super) fn enter(&mut self) -> Result<(), Exceeded> {
        self.spend(1)?;
        if self.depth == MAX_DEPTH {
            return Err(Exceeded::Depth);
        }
        self.depth += 1;
        Ok(())
    }

    pub(super) fn leave(&mut self) {
        self.depth -= 1;
    }
}

impl Exceeded {
    /// The message that refuses a change because its comparison was given up.
    pub(super) fn incompatibility(self) -> String {
        format!("{{errorType:'LIMIT_EXCEEDED', description:'The comparison of the schemas was given up: {self}'}}")
    }
}
