//! Decides which of a group's assignments to evaluate for [`idle_consumers`] and [`uneven_assignment`].
//!
//! A group passes through many assignments while its members start and stop, and most of them are uneven. So an
//! assignment is evaluated only once it has lasted. A group that ends sooner is evaluated on the assignment that had
//! the most members.

mod idle_consumers;
mod uneven_assignment;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::FindingKind::{IdleConsumers, UnevenAssignment};
use super::lru_map::LruMap;
use super::{Finding, FindingStore};
use crate::coordinator::group::{GroupEventKind, MemberOverview};

/// How long an assignment must last to be evaluated while its group lives.
const MIN_DURATION: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct AssignmentRules(LruMap<Arc<str>, GroupAssignments>);

#[derive(Default)]
struct GroupAssignments {
    /// The current assignment and when it began. None during a rebalance, and once it is evaluated.
    current: Option<(AssignmentSummary, Instant)>,
    /// The assignment with the most members since the last evaluation, unless the evaluated one had more.
    largest: Option<AssignmentSummary>,
    /// The size of the group at the last evaluation.
    evaluated_members: usize,
    /// The largest size at which a finding was reported. A smaller group does not withdraw it.
    reported_members: usize,
}

#[derive(Clone)]
struct AssignmentSummary {
    members: usize,
    finding: Option<Finding>,
}

impl AssignmentRules {
    pub fn on_group_event(&mut self, store: &mut FindingStore, id: &str, event: &GroupEventKind) {
        let Some(group) = self.0.get_mut(id) else { return };
        match event {
            GroupEventKind::RebalanceStarted(_) => group.current = None,
            GroupEventKind::RebalanceEnded { members: 0, .. } => group.end(store, id),
            _ => {}
        }
    }

    /// Records a stable group's assignment. `partitions` is the number of partitions in the topics that the group
    /// reads.
    pub fn on_stable(
        &mut self,
        store: &mut FindingStore,
        id: &Arc<str>,
        members: &[MemberOverview],
        partitions: usize,
    ) {
        let assigned: usize = members.iter().map(|member| member.partitions.len()).sum();
        // Skip a group that assigns something other than partitions, as Kafka Connect's workers do. Also skip the gap
        // between the two rounds of a cooperative rebalance, when the moving partitions have no owner.
        if assigned == 0 || assigned < partitions {
            return;
        }
        let finding = idle_consumers::find(id, members)
            .or_else(|| uneven_assignment::find(id, members))
            .map(|finding| finding.with_group(id));
        let assignment = AssignmentSummary { members: members.len(), finding };
        let group = self.0.get_or_insert_mut(id.clone(), GroupAssignments::default);
        if assignment.members >= group.largest.as_ref().map_or(group.evaluated_members, |largest| largest.members) {
            group.largest = Some(assignment.clone());
        }
        group.current = Some((assignment, store.now.instant));
        store.schedule_check(MIN_DURATION);
    }

    pub fn check(&mut self, store: &mut FindingStore) {
        for (id, group) in self.0.iter_mut() {
            if let Some((assignment, _)) =
                group.current.take_if(|(_, since)| store.elapsed_since(*since) >= MIN_DURATION)
            {
                group.evaluate(store, id, assignment);
            } else if store.is_run_over {
                group.end(store, id);
            }
        }
    }
}

impl GroupAssignments {
    fn end(&mut self, store: &mut FindingStore, id: &str) {
        if let Some(largest) = self.largest.take() {
            self.evaluate(store, id, largest);
        }
        self.current = None;
        self.evaluated_members = 0;
    }

    fn evaluate(&mut self, store: &mut FindingStore, id: &str, assignment: AssignmentSummary) {
        self.largest = None;
        self.evaluated_members = assignment.members;
        let found = assignment.finding.as_ref().map(|finding| finding.kind);
        if assignment.members >= self.reported_members {
            for kind in [IdleConsumers, UnevenAssignment].into_iter().filter(|kind| Some(*kind) != found) {
                store.withdraw(kind, id, "the group or its topics have grown");
            }
        }
        if let Some(finding) = assignment.finding {
            self.reported_members = self.reported_members.max(assignment.members);
            store.report(id, finding);
        }
    }
}

/// Returns, for each topic, how many of its partitions each member has. Members with none are left out.
fn partition_counts_by_topic(members: &[MemberOverview]) -> BTreeMap<&str, Vec<usize>> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for chunk in members.iter().flat_map(|member| member.partitions.chunk_by(|left, right| left.topic == right.topic)) {
        topics.entry(&*chunk[0].topic).or_default().push(chunk.len());
    }
    topics
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::coordinator::group::RebalanceReason;
    use crate::wire::TopicPartition;

    /// Takes a group through assignments, each lasting some seconds. A member is a string with one letter for each of
    /// its partitions, which names the topic.
    fn simulate(assignments: &[(&[&str], f64)]) -> FindingStore {
        let mut rules = AssignmentRules::default();
        let mut store = FindingStore::for_test();
        let id = Arc::from("g");
        let partitions = assignments.iter().map(|(counts, _)| counts.concat().len()).max().unwrap();
        for (counts, seconds) in assignments {
            let members = counts.iter().zip(0..).map(|(topics, number)| MemberOverview {
                id: format!("m{number}").into(),
                client_id: "c".into(),
                partitions: topics.chars().map(|topic| TopicPartition::new(topic.to_string(), 0)).collect(),
                tasks: None,
            });
            rules.on_group_event(&mut store, &id, &GroupEventKind::RebalanceStarted(RebalanceReason::TopicsChanged));
            rules.on_stable(&mut store, &id, &members.collect::<Vec<_>>(), partitions);
            store.advance(*seconds);
            rules.check(&mut store);
        }
        rules.on_group_event(&mut store, &id, &GroupEventKind::RebalanceEnded { generation: 9, members: 0 });
        store
    }

    #[test]
    fn uneven_shares_come_with_the_nearest_counts_that_divide() {
        simulate(&[(&["tt", "t"], 5.0)]).assert_reports("2 or 4 partitions, or 1 or 3 consumers");
        simulate(&[(&["ttt", "ttt", "tt", "tt"], 5.0)]).assert_reports("8 or 12 partitions, or 2 or 5 consumers");
    }

    #[test]
    fn a_short_lived_group_is_judged_by_its_fullest_shape() {
        simulate(&[(&["t"], 0.1), (&["t", ""], 0.1), (&["t"], 0.1)])
            .assert_reports("1 of them can read nothing: \"m1\"");
    }

    #[test]
    fn a_finding_outlasts_the_members_that_leave() {
        simulate(&[(&["tt", "t"], 5.0), (&["ttt"], 5.0)]).assert_reports("as 2 and 1");
    }

    #[test]
    fn a_group_that_forms_and_winds_down_is_not_reported() {
        simulate(&[(&["ttt"], 0.5), (&["tt", "t"], 0.5), (&["t", "t", "t"], 5.0), (&["tt", "t"], 0.5)])
            .assert_no_findings();
        simulate(&[(&["tt", "t"], 30.0), (&["t", "t", "t"], 0.5)]).assert_no_findings();
    }

    #[test]
    fn a_rolling_restart_is_not_reported() {
        let even: (&[&str], _) = (&["t", "t", "t"], 5.0);
        simulate(&[even, (&["tt", "t"], 1.0), even, (&["t", "t", "t", ""], 1.0), even]).assert_no_findings();
    }

    #[test]
    fn a_group_whose_partitions_are_between_owners_is_not_reported() {
        simulate(&[(&["tt"], 5.0), (&["t", ""], 5.0)]).assert_no_findings();
        simulate(&[(&["tttt"], 0.1), (&["tt", ""], 0.1)]).assert_no_findings();
        simulate(&[(&["tt", "tt"], 5.0), (&["tt", "t"], 5.0)]).assert_no_findings();
    }

    #[test]
    fn shares_that_even_out_or_differ_by_subscription_are_not_reported() {
        simulate(&[(&["aab", "abb"], 5.0)]).assert_no_findings();
        simulate(&[(&["aaa", "b"], 5.0)]).assert_no_findings();
        simulate(&[(&["", ""], 5.0)]).assert_no_findings();
    }

    #[test]
    fn consumers_that_the_range_assignor_leaves_idle_are_told_so() {
        simulate(&[(&["ab", ""], 5.0)]).assert_reports("which range does not");
    }
}
