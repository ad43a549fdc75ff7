//! How the leader of a classic group deals out the partitions.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::membership::Topics;
use crate::wire::TopicPartition;

#[derive(Clone, Copy)]
pub(super) enum Assignor {
    Range,
    RoundRobin,
}

impl Assignor {
    pub fn parse_list(classes: &str) -> Result<Vec<Self>, &'static str> {
        let parse = |class: &str| match class.trim().strip_prefix("org.apache.kafka.clients.consumer.") {
            Some("RangeAssignor") => Ok(Self::Range),
            Some("RoundRobinAssignor") => Ok(Self::RoundRobin),
            _ => Err("only Kafka's RangeAssignor and RoundRobinAssignor are supported"),
        };
        classes.split(',').map(parse).collect()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Range => "range",
            Self::RoundRobin => "roundrobin",
        }
    }

    /// The partitions of each member, in the order of their `subscriptions`.
    pub fn assign(self, subscriptions: &[BTreeSet<Arc<str>>], topics: &Topics) -> Vec<Vec<TopicPartition>> {
        let mut shares = vec![Vec::new(); subscriptions.len()];
        let mut last = None;
        for (topic, &(_, count)) in &topics.0 {
            let takers =
                Vec::from_iter((0..subscriptions.len()).filter(|member| subscriptions[*member].contains(topic)));
            let Some(&first) = takers.first() else { continue };
            let run = |rank| count / takers.len() + usize::from(rank < count % takers.len());
            let in_runs = takers.iter().enumerate().flat_map(|(rank, member)| std::iter::repeat_n(*member, run(rank)));
            for (partition, by_range) in (0..).zip(in_runs) {
                let member = match self {
                    Self::Range => by_range,
                    Self::RoundRobin => takers.iter().copied().find(|member| Some(*member) > last).unwrap_or(first),
                };
                last = Some(member);
                shares[member].push(TopicPartition::new(topic.clone(), partition));
            }
        }
        shares
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::client::output::joined;

    #[test]
    fn range_deals_runs_and_round_robin_carries_on_across_topics() {
        let topics = Topics([("a".into(), (uuid::Uuid::nil(), 3)), ("b".into(), (uuid::Uuid::nil(), 3))].into());
        let subscriptions = [["a", "b"].map(Arc::from).into(), ["a", "b"].map(Arc::from).into(), ["c".into()].into()];
        let shares = |assignor: Assignor| {
            Vec::from_iter(assignor.assign(&subscriptions, &topics).iter().map(|it| joined(it, " ")))
        };

        assert_eq!(shares(Assignor::Range), ["a-0 a-1 b-0 b-1", "a-2 b-2", ""]);
        assert_eq!(shares(Assignor::RoundRobin), ["a-0 a-2 b-1", "a-1 b-0 b-2", ""]);
    }
}
