//! A setting that would stop Kafka, and the line that says so.

use crate::config::printable;
use crate::release::KafkaVersion;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Violation {
    /// Names the properties, and where they were set.
    problem: String,
    /// What Kafka would do.
    outcome: &'static str,
    remedy: String,
    /// Whether Ottla starts all the same, with a warning. It never does under `--strict`.
    pub(super) is_tolerated: bool,
}

impl Violation {
    /// Creates a violation that stops Kafka's start, and Ottla's.
    pub fn new(problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { problem: problem.into(), outcome: "not start", remedy: remedy.into(), is_tolerated: false }
    }

    pub fn tolerated(self) -> Self {
        self.tolerated_if(true)
    }

    pub(super) fn tolerated_if(self, is_tolerated: bool) -> Self {
        Self { is_tolerated, ..self }
    }

    /// Says what Kafka would do in place of failing to start, as in "hang on every transaction".
    pub(super) fn with_outcome(self, outcome: &'static str) -> Self {
        Self { outcome, ..self }
    }

    pub(super) fn message(&self, version: KafkaVersion) -> String {
        let Self { problem, outcome, remedy, .. } = self;
        printable(&format!("{problem}, so Kafka {version} would {outcome}: {remedy}"))
    }
}
