//! Chooses the brokers for a new partition's replicas. Kafka's `StripedReplicaPlacer` starts at a random broker, but
//! this is deterministic: it takes turns, or follows `ottla.placement.seed`.

use std::collections::BTreeMap;

use super::MetadataImage;
use super::topics::bad_assignment;
use crate::config::broker_keys;
use crate::host::Random;
use crate::java;
use crate::release::switches::cluster::LOG_DIRS_CAN_BE_CORDONED;
use crate::wire::{BrokerId, ErrorCode, KafkaError};

#[derive(Clone, Copy)]
struct Candidate<'a> {
    id: BrokerId,
    rack: Option<&'a str>,
}

/// Returns the turn at which `ottla.placement.seed` starts a topic's partitions, if it is set. It depends on the name, and
/// not on the order in which topics are created, so that a seed repeats a run whose clients race.
pub(super) fn seeded_turn(image: &MetadataImage, topic: &str) -> Option<usize> {
    let seed = image.broker_defaults.get(broker_keys::OTTLA_PLACEMENT_SEED)?;
    let random = Random::from_seed((seed ^ (i64::from(java::string_hash(topic)) << 32)) as u64);
    Some(random.in_range(0..usize::from(u16::MAX)))
}

/// Returns the replicas for `count` new partitions. Leaders are assigned round-robin, continuing after the `placed`
/// partitions that exist, so that many small topics are spread as evenly as one large topic.
pub(super) fn place(
    image: &MetadataImage,
    placed: usize,
    count: usize,
    replicas: usize,
) -> Result<Vec<Vec<BrokerId>>, KafkaError> {
    let reject = |message: String| Err(KafkaError::new(ErrorCode::InvalidReplicationFactor, message));
    let up = alternate_racks(image);
    let registered = image.brokers.len();
    let has_cordons = image.kafka_version().has(LOG_DIRS_CAN_BE_CORDONED);
    if up.is_empty() {
        let or_cordoned = if has_cordons { ", or have all their log directories cordoned" } else { "" };
        return reject(format!("All brokers are currently fenced{or_cordoned}."));
    }
    if replicas > registered {
        let or_cordoned = if has_cordons { " or some brokers have all their log directories cordoned" } else { "" };
        return reject(format!(
            "The target replication factor of {replicas} cannot be reached because only {registered} broker(s) are \
             registered{or_cordoned}."
        ));
    }
    let down = image.brokers.keys().copied().filter(|broker| !image.is_up(*broker));
    let turn = |turn| order_for_turn(&up, turn).into_iter().chain(down.clone()).take(replicas).collect();
    Ok((placed..placed + count).map(turn).collect())
}

/// Returns the live brokers, ordered so that neighbours are in different racks where possible.
fn alternate_racks(image: &MetadataImage) -> Vec<Candidate<'_>> {
    let mut seen = BTreeMap::<_, usize>::new();
    let mut ranked: Vec<_> = image
        .live_brokers()
        .map(|broker| {
            let candidate = Candidate { id: broker.id, rack: broker.rack.as_deref() };
            (*seen.entry(candidate.rack).and_modify(|rank| *rank += 1).or_default(), candidate)
        })
        .collect();
    ranked.sort_by_key(|(rank, candidate)| (*rank, candidate.rack));
    ranked.into_iter().map(|(_, candidate)| candidate).collect()
}

/// Orders all of `brokers` for one partition: first the leader, and then always a broker from the least used rack.
fn order_for_turn(brokers: &[Candidate<'_>], turn: usize) -> Vec<BrokerId> {
    let mut rest = brokers.to_vec();
    rest.rotate_left(turn % brokers.len());
    let mut chosen = vec![rest.remove(0)];
    // Give a leader different followers in each round, so that its load is spread out when it fails.
    let shift = (turn / brokers.len()).checked_rem(rest.len()).unwrap_or(0);
    rest.rotate_left(shift);
    let in_rack = |chosen: &[Candidate<'_>], rack| chosen.iter().filter(|other| other.rack == rack).count();
    while let Some(next) = (0..rest.len()).min_by_key(|index| in_rack(&chosen, rest[*index].rack)) {
        chosen.push(rest.remove(next));
    }
    chosen.into_iter().map(|candidate| candidate.id).collect()
}

/// Validates a manual replica assignment. `expected` is the replication factor of the topic's other partitions.
pub(super) fn check_assignment(
    image: &MetadataImage,
    replicas: &[BrokerId],
    expected: Option<usize>,
) -> Result<(), KafkaError> {
    let reject = |problem: String| Err(bad_assignment(format!("The manual partition assignment includes {problem}.")));
    if replicas.is_empty() {
        return reject("an empty replica list".to_owned());
    }
    let mut sorted = replicas.to_vec();
    sorted.sort();
    for (position, broker) in sorted.iter().enumerate() {
        if !image.brokers.contains_key(broker) {
            return reject(format!("broker {broker}, but no such broker is registered"));
        }
        if sorted[..position].last() == Some(broker) {
            return reject(format!("the broker {broker} more than once"));
        }
    }
    match expected {
        Some(expected) if expected != replicas.len() => reject(format!(
            "a partition with {} replica(s), but this is not consistent with previous partitions, which have \
             {expected} replica(s)",
            replicas.len()
        )),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::controller::{BrokerRegistration, MetadataDelta, MetadataRecord};

    fn cluster(racks: &[Option<&str>]) -> MetadataImage {
        let mut image = MetadataImage::new(Default::default(), Default::default());
        for (id, rack) in (1..).zip(racks) {
            let broker = BrokerRegistration { id: BrokerId(id), rack: rack.map(str::to_owned), endpoints: Vec::new() };
            image.apply(MetadataRecord::RegisterBroker(broker), &mut MetadataDelta::default());
        }
        image
    }

    fn counts_by_broker(brokers: impl Iterator<Item = BrokerId>) -> Vec<usize> {
        let mut counts = BTreeMap::<_, usize>::new();
        brokers.for_each(|broker| *counts.entry(broker).or_default() += 1);
        counts.into_values().collect()
    }

    #[test]
    fn leaders_and_replicas_are_spread_evenly() {
        let placed = place(&cluster(&[None; 5]), 0, 20, 3).unwrap();

        assert_eq!(counts_by_broker(placed.iter().map(|replicas| replicas[0])), [4; 5]);
        assert_eq!(counts_by_broker(placed.concat().into_iter()), [12; 5]);
    }

    #[test]
    fn topics_of_one_partition_take_turns() {
        let image = cluster(&[None; 3]);

        let leaders = (0..3).map(|placed| place(&image, placed, 1, 1).unwrap()[0][0]);

        assert_eq!(counts_by_broker(leaders), [1; 3]);
    }

    #[test]
    fn no_two_replicas_share_a_rack_while_another_is_free() {
        let racks = [Some("a"), Some("a"), Some("b"), Some("b"), Some("c"), Some("c")];

        for replicas in place(&cluster(&racks), 0, 36, 3).unwrap() {
            let mut used: Vec<_> = replicas.iter().map(|broker| racks[broker.0 as usize - 1]).collect();
            used.sort();
            assert_eq!(used, [Some("a"), Some("b"), Some("c")]);
        }
    }
}
