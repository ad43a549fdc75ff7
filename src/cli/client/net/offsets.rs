//! Offsets: those of a log, and those that a group has committed. Each function makes one attempt.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{Span, SpanRelativeTo, Timestamp};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::{ListOffsetsRequest, OffsetCommitRequest, OffsetFetchRequest, TopicName};
use kafka_protocol::protocol::StrBytes;

use super::{BATCH_SIZE, Session, To, in_batches, leader_of, leaders, milliseconds, text};
use crate::cli::client::error::{Error, Result, check};
use crate::wire::{LeaderEpoch, Offset, TopicPartition};

/// The times that stand for the ends of a log.
pub(in crate::cli::client) const LATEST: i64 = -1;
pub(in crate::cli::client) const EARLIEST: i64 = -2;

/// The next record to read, with the leader epoch of the one before it.
#[derive(Clone, Copy)]
pub(in crate::cli::client) struct Position {
    pub offset: Offset,
    pub leader_epoch: Option<LeaderEpoch>,
}

pub(in crate::cli::client) type Positions = BTreeMap<TopicPartition, Position>;

impl From<Offset> for Position {
    fn from(offset: Offset) -> Self {
        Self { offset, leader_epoch: None }
    }
}

/// Who commits: a member in a generation, or with no member id an outsider.
#[derive(Clone)]
pub(in crate::cli::client) struct Committer {
    pub group: String,
    pub member_id: StrBytes,
    pub instance_id: Option<StrBytes>,
    pub generation: i32,
}

impl Committer {
    pub fn outsider(group: &str) -> Self {
        Self { group: group.to_owned(), member_id: StrBytes::default(), instance_id: None, generation: -1 }
    }
}

impl Session {
    /// The first offset at or after `time` in each partition that has one.
    pub fn offsets_at<'a>(
        &mut self,
        time: i64,
        partitions: impl IntoIterator<Item = &'a TopicPartition>,
        read_committed: bool,
    ) -> Result<BTreeMap<TopicPartition, Offset>> {
        let partitions = BTreeSet::from_iter(partitions);
        let topics = BTreeSet::from_iter(partitions.iter().map(|partition| &*partition.topic));
        let metadata = self.metadata(Some(&Vec::from_iter(topics)), false)?;
        metadata.topics.iter().try_for_each(|topic| check(topic.error_code))?;
        let leaders = leaders(&metadata);

        let mut shares = BTreeMap::<i32, Vec<_>>::new();
        for partition in partitions {
            if !leaders.contains_key(partition) {
                return Err(Error::Invalid(format!("the partition {partition} does not exist")));
            }
            let asked = ListOffsetsPartition::default().with_partition_index(partition.partition).with_timestamp(time);
            shares.entry(leader_of(&leaders, partition)?).or_default().push((partition, asked));
        }
        let mut offsets = BTreeMap::new();
        let batches = shares.iter().flat_map(|(leader, share)| share.chunks(BATCH_SIZE).map(|batch| (*leader, batch)));
        for (leader, batch) in batches {
            let request = ListOffsetsRequest::default()
                .with_replica_id((-1).into())
                .with_isolation_level(read_committed.into())
                .with_timeout_ms(milliseconds(self.settings.request_timeout))
                .with_topics(by_topic(batch.iter().cloned(), |name, it| {
                    ListOffsetsTopic::default().with_name(name).with_partitions(it)
                }));
            for topic in self.call(To::Broker(leader), &request)?.topics {
                for answer in topic.partitions {
                    check(answer.error_code).map_err(Error::of_known_partition)?;
                    let partition = TopicPartition::new(topic.name.as_str(), answer.partition_index);
                    offsets.extend((answer.offset >= 0).then_some((partition, answer.offset)));
                }
            }
        }
        Ok(offsets)
    }

    /// All that a group has committed, in the coordinator's order.
    pub fn committed(&mut self, group: &str) -> Result<Vec<(TopicPartition, Position)>> {
        self.fetch_offsets(group, &OffsetFetchRequest::default().with_group_id(text(group)).with_topics(None))
    }

    /// Where a member is to take up `partitions`. An open transaction's commit is a passing failure.
    pub fn resumed_at(&mut self, group: &str, partitions: &BTreeSet<TopicPartition>) -> Result<Positions> {
        let mut positions = Positions::new();
        for batch in Vec::from_iter(partitions).chunks(BATCH_SIZE) {
            positions.extend(self.fetch_stable_offsets(group, batch).map_err(Error::of_known_partition)?);
        }
        Ok(positions)
    }

    fn fetch_stable_offsets(
        &mut self,
        group: &str,
        partitions: &[&TopicPartition],
    ) -> Result<Vec<(TopicPartition, Position)>> {
        let topics = by_topic(partitions.iter().map(|it| (*it, it.partition)), |name, numbers| {
            OffsetFetchRequestTopic::default().with_name(name).with_partition_indexes(numbers)
        });
        let request = OffsetFetchRequest::default().with_group_id(text(group)).with_topics(Some(topics));
        match self.fetch_offsets(group, &request.clone().with_require_stable(true)) {
            Err(Error::Unsupported(_)) => self.fetch_offsets(group, &request),
            positions => positions,
        }
    }

    fn fetch_offsets(&mut self, group: &str, request: &OffsetFetchRequest) -> Result<Vec<(TopicPartition, Position)>> {
        let response = self.call(To::Coordinator(group), request)?;
        check(response.error_code)?;
        let mut positions = Vec::new();
        for topic in response.topics {
            for answer in topic.partitions {
                check(answer.error_code)?;
                let (offset, leader_epoch) =
                    (answer.committed_offset, LeaderEpoch::from_wire(answer.committed_leader_epoch));
                let partition = TopicPartition::new(topic.name.as_str(), answer.partition_index);
                positions.extend((offset >= 0).then_some((partition, Position { offset, leader_epoch })));
            }
        }
        Ok(positions)
    }

    pub fn commit(&mut self, committer: &Committer, positions: &Positions) -> Result<()> {
        in_batches(&Vec::from_iter(positions), |batch| self.commit_batch(committer, batch))
    }

    fn commit_batch(&mut self, committer: &Committer, positions: &[(&TopicPartition, &Position)]) -> Result<()> {
        let partitions = positions.iter().map(|&(partition, position)| {
            let commit = OffsetCommitRequestPartition::default()
                .with_partition_index(partition.partition)
                .with_committed_offset(position.offset)
                .with_committed_leader_epoch(LeaderEpoch::to_wire(position.leader_epoch));
            (partition, commit)
        });
        let topics =
            by_topic(partitions, |name, it| OffsetCommitRequestTopic::default().with_name(name).with_partitions(it));
        let request = OffsetCommitRequest::default()
            .with_group_id(text(&committer.group))
            .with_member_id(committer.member_id.clone())
            .with_group_instance_id(committer.instance_id.clone())
            .with_generation_id_or_member_epoch(committer.generation)
            .with_topics(topics);
        let response = self.call(To::Coordinator(&committer.group), &request)?;
        response.topics.iter().flat_map(|topic| &topic.partitions).try_for_each(|answer| check(answer.error_code))
    }
}

/// Gathers what a request says of each partition under its topic.
pub(in crate::cli::client) fn by_topic<'a, P, T>(
    partitions: impl IntoIterator<Item = (&'a TopicPartition, P)>,
    topic: impl Fn(TopicName, Vec<P>) -> T,
) -> Vec<T> {
    let mut topics = BTreeMap::<&str, Vec<P>>::new();
    for (partition, item) in partitions {
        topics.entry(&partition.topic).or_default().push(item);
    }
    topics.into_iter().map(|(name, items)| topic(text(name), items)).collect()
}

/// The time that lies an ISO 8601 duration, such as `PT15M`, before now.
pub(in crate::cli::client) fn time_ago(duration: &str) -> Result<i64, jiff::Error> {
    let duration = duration.parse::<Span>()?.to_duration(SpanRelativeTo::days_are_24_hours())?;
    Ok(Timestamp::now().checked_sub(duration)?.as_millisecond().max(0))
}
