//! The `SimpleAssignor` of Kafka 4.1, which does not balance.
//!
//! The hash of its id gives each member one partition. Any other partition stays with its members, or is dealt out in
//! turn. Which partitions a member with too many keeps depends in Kafka on the random topic ids.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::ShareGroupMember;
use crate::coordinator::group::Assignment;
use crate::coordinator::shard::MetadataView;
use crate::java::{hash_map_order, string_hash};
use crate::wire::TopicId;

type Partition = (TopicId, i32);

struct Subscriber<'a> {
    id: &'a Arc<str>,
    /// In Kafka's order.
    topics: Vec<TopicId>,
    previous: &'a Assignment,
    share: BTreeSet<Partition>,
}

/// Returns the new target assignment of each member. Only the `assignable` partitions are handed out.
pub(super) fn assign(
    members: &BTreeMap<Arc<str>, ShareGroupMember>,
    assignable: &Assignment,
    metadata_view: &dyn MetadataView,
) -> Vec<(Arc<str>, Assignment)> {
    let mut subscribers = Vec::new();
    for (id, member) in hash_map_order::sorted(members, |(member_id, _)| member_id) {
        let names = hash_map_order::sorted(&member.metadata.subscribed_topic_names, |name| name);
        let topics = Vec::from_iter(names.into_iter().filter_map(|name| Some(metadata_view.topic(name)?.id)));
        let count = partitions_of(&topics, assignable).count();
        let position = (string_hash(id).unsigned_abs() as usize).checked_rem(count).unwrap_or_default();
        let share = BTreeSet::from_iter(partitions_of(&topics, assignable).nth(position));
        subscribers.push(Subscriber { id, topics, previous: member.target(), share });
    }
    let hashed = BTreeSet::from_iter(subscribers.iter().flat_map(|subscriber| subscriber.share.iter().copied()));
    let subscriptions = BTreeSet::from_iter(members.values().map(|member| &member.metadata.subscribed_topic_names));
    if subscriptions.len() == 1 {
        assign_homogeneous(&mut subscribers, assignable, &hashed);
    } else {
        assign_heterogeneous(&mut subscribers, assignable, &hashed);
    }
    subscribers.into_iter().map(|subscriber| (Arc::clone(subscriber.id), Assignment(subscriber.share))).collect()
}

/// A member keeps up to its even share of the partitions, and is dealt at most one more than that.
fn assign_homogeneous(subscribers: &mut [Subscriber<'_>], assignable: &Assignment, hashed: &BTreeSet<Partition>) {
    let partitions = Vec::from_iter(partitions_of(&subscribers[0].topics, assignable));
    let even_share = partitions.len().div_ceil(subscribers.len());
    let mut assigned = hashed.clone();
    for subscriber in subscribers.iter_mut() {
        let room = even_share.saturating_sub(subscriber.share.len());
        let kept = Vec::from_iter(keepable(subscriber, assignable, hashed).take(room));
        assigned.extend(kept.iter().copied());
        subscriber.share.extend(kept);
    }
    let mut turns = VecDeque::from_iter(subscribers.iter_mut());
    for partition in partitions.into_iter().filter(|partition| !assigned.contains(partition)) {
        while let Some(subscriber) = turns.pop_front() {
            if subscriber.share.len() <= even_share {
                subscriber.share.insert(partition);
                turns.push_back(subscriber);
                break;
            }
        }
    }
}

/// As in Kafka, a partition whose member has just unsubscribed from its topic is not dealt out until the next assignment.
fn assign_heterogeneous(subscribers: &mut [Subscriber<'_>], assignable: &Assignment, hashed: &BTreeSet<Partition>) {
    let mut taken = hashed.clone();
    let mut readers = BTreeMap::<TopicId, Vec<usize>>::new();
    for (index, subscriber) in subscribers.iter_mut().enumerate() {
        taken.extend(subscriber.previous.0.iter().copied());
        subscriber.topics.iter().for_each(|topic| readers.entry(*topic).or_default().push(index));
        let kept = Vec::from_iter(keepable(subscriber, assignable, hashed));
        subscriber.share.extend(kept);
    }
    for (topic, indexes) in readers {
        let free = assignable.of_topic(topic).filter(|partition| !taken.contains(*partition));
        for (partition, index) in free.zip(indexes.iter().cycle()) {
            subscribers[*index].share.insert(*partition);
        }
    }
}

/// Returns the member's previous partitions that it still subscribes to, and that no member's hash has chosen.
fn keepable(
    subscriber: &Subscriber<'_>,
    assignable: &Assignment,
    hashed: &BTreeSet<Partition>,
) -> impl Iterator<Item = Partition> {
    let held = partitions_of(&subscriber.topics, subscriber.previous);
    held.filter(move |partition| assignable.0.contains(partition) && !hashed.contains(partition))
}

fn partitions_of(topics: &[TopicId], assignment: &Assignment) -> impl Iterator<Item = Partition> {
    topics.iter().flat_map(move |topic| assignment.of_topic(*topic).copied())
}
