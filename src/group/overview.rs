//! A group as a test or an operator sees it, whatever its protocol, and what they may do to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::deadlines::{Awaited, Timer};
use super::event::Cause;
use super::membership::Membership;
use super::{Coordinator, Step, embedded};
use crate::machine::Catalog;
use crate::wire::{Offset, TopicPartition};

pub(crate) struct Overview {
    pub state: &'static str,
    /// `classic` or `consumer`.
    #[cfg_attr(not(feature = "http"), allow(dead_code))]
    pub protocol: &'static str,
    pub members: Vec<MemberOverview>,
    /// No rebalance is under way, and every member has been given its assignment.
    pub is_settled: bool,
    /// Each partition that the group reads, with its committed offset.
    pub positions: BTreeMap<TopicPartition, Option<Offset>>,
}

pub(crate) struct MemberOverview {
    pub id: Arc<str>,
    pub client_id: Arc<str>,
    pub partitions: Vec<TopicPartition>,
}

impl Coordinator {
    pub fn group_ids(&self) -> impl Iterator<Item = &Arc<str>> {
        self.groups.keys()
    }

    pub fn overview(&self, catalog: &dyn Catalog, group_id: &str) -> Option<Overview> {
        let group = self.groups.get(group_id)?;
        let (mut overview, subscribed) = match &group.membership {
            Membership::Absent => return None,
            Membership::Classic(_) => self.classic_overview(catalog, group_id)?,
            Membership::Consumer(_) => self.consumer_overview(catalog, group_id)?,
        };
        // Members that have gone read whole topics. Clients that assign partitions themselves read just those.
        let committed = || group.offsets.partitions();
        let by_hand = matches!(&group.membership, Membership::Classic(classic) if classic.protocol_type().is_empty());
        let topics = match overview.members.is_empty() && !by_hand {
            true => committed().map(|partition| partition.topic.clone()).collect(),
            false => subscribed,
        };
        let whole = topics.iter().flat_map(|name| {
            (0..catalog.topic(name).map_or(0, |topic| topic.partitions))
                .map(|index| TopicPartition::new(name.clone(), index))
        });
        overview.positions =
            BTreeMap::from_iter(whole.chain(committed().filter(|_| by_hand).cloned()).map(|partition| {
                let offset = group.offsets.position(&partition, false).ok().flatten().map(|position| position.offset);
                (partition, offset)
            }));
        Some(overview)
    }

    /// Ends the sessions of the members that `is_gone` picks, and says how many those were.
    pub fn expire_members(
        &mut self,
        step: &mut Step<'_>,
        group_id: &str,
        is_gone: impl Fn(&str) -> bool,
    ) -> Option<usize> {
        let gone: Vec<_> =
            self.overview(step.catalog, group_id)?.members.into_iter().filter(|member| is_gone(&member.id)).collect();
        self.with_group(step, group_id, |group, scope| {
            for member in &gone {
                match &mut group.membership {
                    Membership::Classic(classic) => classic.evict(scope, &member.id),
                    other => other.time_out(scope, Timer::Member(member.id.clone(), Awaited::Heartbeat)),
                }
            }
        });
        Some(gone.len())
    }

    /// Sends every stable classic group through a rebalance. The consumer protocol has none without a change.
    pub fn force_rebalances(&mut self, step: &mut Step<'_>) {
        self.with_each_group(step, |group, scope| match &mut group.membership {
            Membership::Classic(classic) if classic.is_settled() && !classic.is_empty() => {
                classic.rebalance(scope, Cause::Chaos)
            }
            _ => {}
        });
    }

    fn classic_overview(&self, catalog: &dyn Catalog, group_id: &str) -> Option<(Overview, BTreeSet<Arc<str>>)> {
        let Membership::Classic(group) = self.membership(group_id) else { return None };
        let members = group.members().iter().map(|(id, member)| {
            let assignment =
                embedded::read_assignment(&member.assignment, catalog).ok().filter(|_| group.is_of_consumers());
            let topics = assignment.iter().flat_map(|(assignment, _)| assignment.by_existing_topic(catalog));
            let partitions = topics.flat_map(|(topic, indexes)| {
                indexes.into_iter().map(move |index| TopicPartition::new(topic.name, index))
            });
            MemberOverview { id: id.clone(), client_id: member.client.id.clone(), partitions: partitions.collect() }
        });
        let (state, is_settled, positions) = (group.state_name(), group.is_settled(), BTreeMap::new());
        Some((
            Overview { state, protocol: "classic", members: members.collect(), is_settled, positions },
            group.subscribed_topics(),
        ))
    }

    fn consumer_overview(&self, catalog: &dyn Catalog, group_id: &str) -> Option<(Overview, BTreeSet<Arc<str>>)> {
        let group = self.describe_consumer(catalog, group_id).ok()?;
        let named = group
            .members
            .iter()
            .flat_map(|member| member.topics.iter().chain(member.target.iter().map(|share| &share.name)));
        let topics = named.cloned().collect();
        let members = group.members.into_iter().map(|member| {
            let partitions = member
                .assigned
                .iter()
                .flat_map(|share| share.partitions.iter().map(|index| TopicPartition::new(share.name.clone(), *index)));
            MemberOverview { id: member.member_id, client_id: member.client.id, partitions: partitions.collect() }
        });
        let (state, is_settled, positions) = (group.state, matches!(group.state, "Stable" | "Empty"), BTreeMap::new());
        Some((Overview { state, protocol: "consumer", members: members.collect(), is_settled, positions }, topics))
    }
}
