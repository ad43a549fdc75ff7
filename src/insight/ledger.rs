//! The findings that were made, and the time as the rules see it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::{Finding, FindingKind, Severity};
use crate::host::Now;

/// Counted by kind, so that a flood of one cannot hide another from `--fail-on`.
const MAX_PER_KIND: usize = 100;

pub(crate) struct Ledger {
    pub(super) now: Now,
    /// Until when reviews must go on.
    pub(super) last_review: Instant,
    /// The run is over, so nothing that a rule waits for can come any more.
    pub is_closing: bool,
    findings: Findings,
    /// Tests reset the cluster between them, and the run as a whole is still judged by these.
    before_resets: Findings,
}

/// By kind and subject.
type Findings = BTreeMap<FindingKind, BTreeMap<String, Finding>>;

impl Ledger {
    pub(super) fn new(now: Now) -> Self {
        Self {
            now,
            last_review: now.instant,
            is_closing: false,
            findings: Findings::new(),
            before_resets: Findings::new(),
        }
    }

    pub(super) fn reset(&mut self) {
        *self = Self { before_resets: self.of_the_whole_run(), ..Self::new(self.now) };
    }

    /// Those since the last reset, or all once the run is over. Warnings first, and then the oldest.
    pub fn findings(&self) -> Vec<Finding> {
        let by_kind = if self.is_closing { self.of_the_whole_run() } else { self.findings.clone() };
        let mut all: Vec<_> = by_kind.into_values().flat_map(BTreeMap::into_values).collect();
        all.sort_by_key(|finding| (Reverse(finding.severity), finding.first_seen_ms));
        all
    }

    pub fn needs_reviews(&self) -> bool {
        self.now.instant < self.last_review
    }

    /// Makes a finding, or brings up to date the one of its kind that has the same `subject`.
    pub(super) fn report(&mut self, subject: impl Into<String>, mut finding: Finding) {
        let (of_kind, subject) = (self.findings.entry(finding.kind).or_default(), subject.into());
        (finding.first_seen_ms, finding.last_seen_ms) = (self.now.wall_ms, self.now.wall_ms);
        match (of_kind.get(&subject), finding.severity) {
            (Some(known), _) => finding.first_seen_ms = known.first_seen_ms,
            (None, _) if of_kind.len() == MAX_PER_KIND => return,
            (None, _) if self.is_closing => {}
            (None, Severity::Note) => tracing::info!("{finding}"),
            (None, Severity::Warning) => tracing::warn!("{finding}"),
        }
        of_kind.insert(subject, finding);
    }

    pub(super) fn withdraw(&mut self, kind: FindingKind, subject: &str, reason: &str) {
        let remove = |findings: &mut Findings| findings.get_mut(&kind)?.remove(subject);
        match remove(&mut self.findings).or(remove(&mut self.before_resets)).map(|it| it.severity) {
            Some(Severity::Note) => tracing::info!("{kind}: withdrawn for {subject:?}, since {reason}"),
            Some(Severity::Warning) => tracing::warn!("{kind}: withdrawn for {subject:?}, since {reason}"),
            None => {}
        }
    }

    pub(super) fn review_in(&mut self, delay: Duration) {
        self.last_review = self.last_review.max(self.now.instant + delay);
    }

    pub(super) fn since(&self, then: Instant) -> Duration {
        self.now.instant.saturating_duration_since(then)
    }

    /// Whether it is no use waiting any longer for what would end a suspicion.
    pub(super) fn has_waited(&self, then: Instant, patience: Duration) -> bool {
        self.is_closing || self.since(then) >= patience
    }

    fn of_the_whole_run(&self) -> Findings {
        let mut all = self.findings.clone();
        for (kind, earlier) in &self.before_resets {
            let of_kind = all.entry(*kind).or_default();
            for (subject, finding) in earlier {
                if of_kind.len() < MAX_PER_KIND {
                    of_kind.entry(subject.clone()).or_insert_with(|| finding.clone());
                }
            }
        }
        all
    }
}

#[cfg(test)]
impl Ledger {
    pub(super) fn blank() -> Self {
        Self::new(Now { wall_ms: 0, instant: Instant::now() })
    }

    pub(super) fn pass(&mut self, seconds: f64) {
        self.now = self.now + Duration::from_secs_f64(seconds);
    }

    pub(super) fn lines(&self) -> Vec<String> {
        self.findings().iter().map(Finding::to_string).collect()
    }

    #[track_caller]
    pub(super) fn assert_says(&self, part: &str) {
        assert!(matches!(&self.lines()[..], [line] if line.contains(part)), "{:#?}", self.lines());
    }

    #[track_caller]
    pub(super) fn assert_silent(&self) {
        assert_eq!(self.lines(), [""; 0]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finding(kind: FindingKind, message: &str) -> Finding {
        Finding::new(kind, message.to_owned(), "")
    }

    #[test]
    fn a_finding_that_is_made_again_keeps_its_first_time() {
        let mut ledger = Ledger::blank();
        ledger.report("a", finding(FindingKind::LostRecords, "old"));
        ledger.pass(1.0);
        ledger.report("a", finding(FindingKind::LostRecords, "new"));

        let [only] = &ledger.findings()[..] else { panic!() };
        assert_eq!((only.message.as_str(), only.first_seen_ms, only.last_seen_ms), ("new", 0, 1000));
    }

    #[test]
    fn findings_from_before_a_reset_come_back_at_the_end_and_stay_bounded() {
        let mut ledger = Ledger::blank();
        ledger.report("a", finding(FindingKind::LostRecords, ""));
        for topic in 0..2 * MAX_PER_KIND {
            ledger.report(topic.to_string(), finding(FindingKind::HotPartition, ""));
            ledger.reset();
        }
        ledger.assert_silent();

        ledger.is_closing = true;

        assert_eq!((ledger.findings().len(), ledger.findings()[0].kind), (MAX_PER_KIND + 1, FindingKind::LostRecords));
    }

    #[test]
    fn a_finding_from_before_a_reset_can_be_withdrawn() {
        let mut ledger = Ledger::blank();
        ledger.report("a", finding(FindingKind::UnfedTopic, ""));
        ledger.reset();
        ledger.report("a", finding(FindingKind::UnfedTopic, ""));

        ledger.withdraw(FindingKind::UnfedTopic, "a", "it was written");

        ledger.is_closing = true;
        ledger.assert_silent();
    }

    #[test]
    fn a_flood_of_one_kind_is_bounded_and_hides_no_other() {
        let mut ledger = Ledger::blank();
        (0..1000).for_each(|topic| ledger.report(topic.to_string(), finding(FindingKind::HotPartition, "")));
        ledger.report("a", finding(FindingKind::LostRecords, ""));

        assert_eq!((ledger.findings().len(), ledger.findings()[0].kind), (MAX_PER_KIND + 1, FindingKind::LostRecords));
    }
}
