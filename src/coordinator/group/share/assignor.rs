//! Kafka's `SimpleAssignor`, the only assignor of share groups.
//!
//! Each partition goes to ceil(members / partitions) members, and as few as possible move. If all members have the same
//! subscription, the partitions of all topics are balanced together, and otherwise those of each topic on their own.
//! Which partitions a member gets depends in Kafka on the random topic ids, so only their number is the same.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::ShareGroupMember;
use crate::coordinator::group::Assignment;
use crate::coordinator::shard::MetadataView;
use crate::java::hash_map_order;
use crate::wire::TopicId;

pub(super) const NAME: &str = "simple";

type Partition = (TopicId, i32);

/// Returns the new target assignment of each member. Only the `assignable` partitions are handed out.
pub(super) fn assign(
    members: &BTreeMap<Arc<str>, ShareGroupMember>,
    assignable: &Assignment,
    metadata_view: &dyn MetadataView,
) -> Vec<(Arc<str>, Assignment)> {
    let members = hash_map_order::sorted(members, |(member_id, _)| member_id);
    let mut subscribers = BTreeMap::<TopicId, Vec<usize>>::new();
    for (index, (_, member)) in members.iter().enumerate() {
        let topics = member.metadata.subscribed_topic_names.iter().filter_map(|name| metadata_view.topic(name));
        topics.for_each(|topic| subscribers.entry(topic.id).or_default().push(index));
    }
    let is_homogeneous = members
        .windows(2)
        .all(|pair| pair[0].1.metadata.subscribed_topic_names == pair[1].1.metadata.subscribed_topic_names);
    let partitions_of = |topic: &TopicId| assignable.of_topic(*topic).copied();
    let pools: Vec<(Vec<Partition>, Vec<usize>)> = if is_homogeneous {
        vec![(subscribers.keys().flat_map(partitions_of).collect(), (0..members.len()).collect())]
    } else {
        subscribers.into_iter().map(|(topic, indexes)| (partitions_of(&topic).collect(), indexes)).collect()
    };

    let mut targets = Vec::from_iter(members.iter().map(|(member_id, _)| (Arc::clone(member_id), Assignment::new())));
    for (partitions, indexes) in pools {
        let previous = Vec::from_iter(indexes.iter().map(|index| members[*index].1.target()));
        for (index, share) in indexes.into_iter().zip(balance(&partitions, &previous)) {
            targets[index].1.extend(share);
        }
    }
    targets
}

/// Spreads `partitions`, which are sorted, over the members whose earlier assignments are `previous`. Every member gets
/// a partition, and every partition a member.
fn balance(partitions: &[Partition], previous: &[&Assignment]) -> Vec<BTreeSet<Partition>> {
    let (Some(first), Some(last)) = (partitions.first(), partitions.last()) else { return Vec::new() };
    let sharing = previous.len().div_ceil(partitions.len());
    // Kafka computes this in floating point, and its rounding decides which members get one more.
    let average = (sharing * partitions.len()) as f64 / previous.len() as f64;
    let quota = |index: usize| ((average * (index + 1) as f64).ceil() - (average * index as f64).ceil()) as usize;

    // As in Kafka, the first partitions of a member that has too many are revoked, and the first members of a partition.
    let mut shares: Vec<BTreeSet<Partition>> = vec![BTreeSet::new(); previous.len()];
    let mut vacancies: BTreeMap<Partition, usize> = partitions.iter().map(|partition| (*partition, sharing)).collect();
    for (index, held) in previous.iter().enumerate().rev() {
        let held = held.range(first..=last).rev().filter(|partition| partitions.binary_search(partition).is_ok());
        for partition in held.take(quota(index)) {
            if let Some(vacant @ 1..) = vacancies.get_mut(partition) {
                *vacant -= 1;
                shares[index].insert(*partition);
            }
        }
    }

    let mut unfilled: VecDeque<usize> =
        (0..previous.len()).filter(|index| shares[*index].len() < quota(*index)).collect();
    for (partition, vacant) in vacancies {
        for _ in 0..vacant {
            let next = unfilled.iter().position(|index| !shares[*index].contains(&partition));
            let Some(index) = next.and_then(|position| unfilled.remove(position)) else { break };
            shares[index].insert(partition);
            if shares[index].len() < quota(index) {
                unfilled.push_back(index);
            }
        }
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::Random;

    fn partitions(count: usize) -> Vec<Partition> {
        (0..count as i32).map(|index| (TopicId(uuid::Uuid::from_u128(1)), index)).collect()
    }

    fn rebalance(count: usize, previous: &[Assignment]) -> Vec<Assignment> {
        balance(&partitions(count), &Vec::from_iter(previous)).into_iter().map(Assignment).collect()
    }

    #[test]
    fn every_member_has_a_partition_and_every_partition_a_member_whatever_came_before() {
        let random = Random::from_seed(1);
        let mut shares = vec![Assignment::new()];
        for _ in 0..2000 {
            let count = random.in_range(1..12);
            shares.retain(|_| random.in_range(0..4) > 0);
            for _ in 0..random.in_range(1..5) {
                shares.insert(random.in_range(0..shares.len() + 1), Assignment::new());
            }

            shares = rebalance(count, &shares);

            let sizes = || shares.iter().map(|share| share.len());
            assert!(sizes().min() > Some(0) && sizes().max() <= sizes().min().map(|min| min + 1), "{shares:?}");
            for partition in partitions(count) {
                let readers = shares.iter().filter(|share| share.contains(&partition)).count();
                assert!((1..=shares.len().div_ceil(count)).contains(&readers), "{partition:?} in {shares:?}");
            }
        }
    }

    #[test]
    fn a_new_member_takes_partitions_without_moving_the_others() {
        let mut before = rebalance(6, &[Assignment::new(), Assignment::new()]);
        before.push(Assignment::new());

        let after = rebalance(6, &before);

        assert!(after.iter().all(|share| share.len() == 2));
        assert!(after[0].is_subset(&before[0]) && after[1].is_subset(&before[1]));
    }
}
