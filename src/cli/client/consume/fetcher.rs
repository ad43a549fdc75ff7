//! The partitions being read, where each has got to, and fetching from their leaders.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;
use std::time::Duration;

use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::{AbortedTransaction, PartitionData};

use super::format::Printer;
use crate::cli::client::error::{Error, Result, check, require};
use crate::cli::client::net::{
    EARLIEST, LATEST, Leaders, Position, Positions, Session, To, by_topic, leader_of, milliseconds, time_ago,
};
use crate::cli::client::output::warn;
use crate::cli::client::properties::Properties;
use crate::wire::batch::{Batch, whole_batches};
use crate::wire::{ErrorCode, Offset, TopicPartition};

/// The answers of several leaders are read in turn, so an idle one may hold up the others for this long.
const SHARED_WAIT: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub(super) enum Start {
    Offset(Offset),
    Time(i64),
}

#[derive(Clone, Copy)]
enum Place {
    At(Position),
    /// The offset for this time has yet to be asked for. Without a time, there is nowhere to start.
    Seeking(Option<i64>),
}

pub(super) struct Fetcher {
    read_committed: bool,
    /// The time to start at where there is no valid offset.
    reset: Option<i64>,
    max_wait: Duration,
    min_bytes: i32,
    max_bytes: i32,
    partition_max_bytes: i32,
    places: BTreeMap<TopicPartition, Place>,
    is_paused: bool,
    /// Whether the last round brought anything, so that the next should not wait.
    is_flowing: bool,
    round: usize,
}

impl Fetcher {
    pub fn take(properties: &mut Properties, from_beginning: bool) -> Result<Self> {
        properties.set_default("auto.offset.reset", if from_beginning { "earliest" } else { "latest" });
        let reset = properties.take_with("auto.offset.reset", |policy| {
            match (policy, policy.strip_prefix("by_duration:")) {
                ("earliest", _) => Ok(Some(EARLIEST)),
                ("latest", _) => Ok(Some(LATEST)),
                ("none", _) => Ok(None),
                (_, duration) => duration
                    .and_then(|it| time_ago(it).ok())
                    .map(Some)
                    .ok_or("write earliest, latest, none or by_duration:PT1H"),
            }
        })?;
        require(!from_beginning || reset == Some(Some(EARLIEST)), "--from-beginning contradicts auto.offset.reset")?;
        let read_committed = properties.take_with("isolation.level", |level| match level {
            "read_committed" => Ok(true),
            "read_uncommitted" => Ok(false),
            _ => Err("write read_committed or read_uncommitted"),
        })?;
        Ok(Self {
            read_committed: read_committed.unwrap_or(false),
            reset: reset.flatten(),
            max_wait: properties.milliseconds("fetch.max.wait.ms", 500)?,
            min_bytes: properties.take("fetch.min.bytes")?.unwrap_or(1),
            max_bytes: properties.take("fetch.max.bytes")?.unwrap_or(50 << 20),
            partition_max_bytes: properties.take("max.partition.fetch.bytes")?.unwrap_or(1 << 20),
            places: BTreeMap::new(),
            is_paused: false,
            is_flowing: true,
            round: 0,
        })
    }

    pub fn seek(&mut self, partition: TopicPartition, start: Start) {
        let place = match start {
            Start::Offset(offset) => Place::At(offset.into()),
            Start::Time(time) => Place::Seeking(Some(time)),
        };
        self.places.insert(partition, place);
    }

    /// Gives up the partitions for a rebalance: their positions are no longer this consumer's to commit.
    pub fn pause(&mut self) {
        self.is_paused = true;
    }

    /// A partition that stays never goes back, so a consumer that commits nothing does not print its records again.
    pub fn assign(&mut self, partitions: BTreeSet<TopicPartition>, committed: &Positions) {
        self.is_paused = false;
        let reached = self.positions();
        let place = |partition| {
            let known =
                [committed.get(&partition), reached.get(&partition)].into_iter().flatten().max_by_key(|it| it.offset);
            (partition, known.map_or(Place::Seeking(self.reset), |position| Place::At(*position)))
        };
        self.places = partitions.into_iter().map(place).collect();
        self.is_flowing = true;
    }

    pub fn partitions(&self) -> impl Iterator<Item = &TopicPartition> {
        self.places.keys()
    }

    pub fn positions(&self) -> Positions {
        let known = self.places.iter().filter_map(|(partition, place)| match place {
            Place::At(position) if !self.is_paused => Some((partition.clone(), *position)),
            _ => None,
        });
        known.collect()
    }

    /// Asks each leader once, and prints what comes. One that fails does not keep the others from being read.
    pub fn fetch(
        &mut self,
        session: &mut Session,
        leaders: &Leaders,
        most: Duration,
        printer: &mut Printer,
    ) -> Result<()> {
        let mut outcome = Ok(());
        keep_passing(&mut outcome, self.find_offsets(session, leaders))?;
        let mut shares = BTreeMap::<i32, Vec<_>>::new();
        for (partition, position) in self.positions() {
            if let Ok(leader) = leader_of(leaders, &partition) {
                shares.entry(leader).or_default().push((partition, position.offset));
            }
        }
        let wait = self.max_wait.min(most).min(if shares.len() == 1 { Duration::MAX } else { SHARED_WAIT });
        if shares.is_empty() {
            thread::sleep(wait);
        }
        let wait = if std::mem::take(&mut self.is_flowing) { Duration::ZERO } else { wait };
        self.round += 1;
        let sent =
            shares.into_iter().map(|(leader, share)| session.send(To::Broker(leader), &self.request(share, wait)));
        for pending in Vec::from_iter(sent) {
            let timeout = wait + session.settings.request_timeout;
            let response = pending.and_then(|pending| session.receive(pending, timeout));
            let response = keep_passing(&mut outcome, response.and_then(|it| check(it.error_code).map(|()| it)))?;
            for topic in response.into_iter().flat_map(|response| response.responses) {
                for data in &topic.partitions {
                    let partition = TopicPartition::new(topic.topic.as_str(), data.partition_index);
                    keep_passing(&mut outcome, self.read(partition, data, printer))?;
                }
            }
        }
        outcome
    }

    fn find_offsets(&mut self, session: &mut Session, leaders: &Leaders) -> Result<()> {
        let mut seeking = BTreeMap::<i64, Vec<TopicPartition>>::new();
        for (partition, place) in self.places.iter().filter(|(partition, _)| leader_of(leaders, partition).is_ok()) {
            if let Place::Seeking(time) = place {
                let time = time.ok_or_else(|| {
                    Error::Invalid(format!("{partition} has no valid offset, and auto.offset.reset is none"))
                })?;
                seeking.entry(time).or_default().push(partition.clone());
            }
        }
        for (time, partitions) in seeking {
            let found =
                session.offsets_at(time, &partitions, self.read_committed).map_err(Error::of_known_partition)?;
            for partition in partitions {
                let start = found.get(&partition).map_or(Start::Time(LATEST), |offset| Start::Offset(*offset));
                self.seek(partition, start);
            }
        }
        Ok(())
    }

    fn request(&self, share: Vec<(TopicPartition, Offset)>, wait: Duration) -> FetchRequest {
        let partitions = share.iter().map(|(partition, offset)| {
            let asked = FetchPartition::default().with_partition(partition.partition).with_fetch_offset(*offset);
            (partition, asked.with_partition_max_bytes(self.partition_max_bytes))
        });
        // Only the first partition is sure of room in the response, so each gets its turn there.
        let mut topics = by_topic(partitions, |name, it| {
            FetchTopic::default().with_topic(name).with_partitions(rotated(it, self.round))
        });
        topics = rotated(topics, self.round);
        FetchRequest::default()
            .with_max_wait_ms(milliseconds(wait))
            .with_min_bytes(self.min_bytes)
            .with_max_bytes(self.max_bytes)
            .with_isolation_level(self.read_committed.into())
            .with_topics(topics)
    }

    fn read(&mut self, partition: TopicPartition, data: &PartitionData, printer: &mut Printer) -> Result<()> {
        let Some(&Place::At(start)) = self.places.get(&partition) else { return Ok(()) };
        if data.error_code == ErrorCode::OffsetOutOfRange.code() {
            printer.progress.suspend(|| {
                warn(format_args!("{partition} has no offset {}: following auto.offset.reset", start.offset))
            });
            self.places.insert(partition, Place::Seeking(self.reset));
            return Ok(());
        }
        check(data.error_code).map_err(Error::of_known_partition)?;
        let mut aborted = Aborted::new(data.aborted_transactions.as_deref().filter(|_| self.read_committed));
        let records = data.records.as_deref().unwrap_or_default();
        // The two formats of before Kafka 0.11 have their version at the same place.
        require(
            records.get(16).is_none_or(|magic| *magic == 2),
            format_args!("{partition} has records of before Kafka 0.11"),
        )?;
        let mut position = start;
        let printed = whole_batches(records).try_for_each(|batch| {
            let is_shown = !aborted.includes(&batch) && !batch.is_control();
            print_batch(&partition, &batch, is_shown, &mut position, printer)
        });
        if !matches!(printed, Err(Error::OutputClosed)) {
            printer.output.flush()?;
            self.is_flowing |= position.offset != start.offset;
            self.places.insert(partition, Place::At(position));
        }
        printed
    }
}

/// Moves `position` past the batch, or up to the first record that is not printed.
fn print_batch(
    partition: &TopicPartition,
    batch: &Batch,
    is_shown: bool,
    position: &mut Position,
    printer: &mut Printer,
) -> Result<()> {
    if batch.next_offset() <= position.offset || printer.is_done() {
        return Ok(());
    }
    let unreadable = |reason: &dyn std::fmt::Display| {
        Error::Invalid(format!("cannot read the batch at offset {} of {partition}: {reason}", batch.base_offset()))
    };
    if !batch.has_valid_checksum() {
        return Err(unreadable(&"its checksum is wrong"));
    }
    let (mut printed, mut is_whole) = (Ok(()), true);
    if is_shown {
        let walked = batch.walk(|record| {
            is_whole &= record.offset < position.offset || !printer.is_done();
            if record.offset >= position.offset && is_whole && printed.is_ok() {
                printed = printer.print(partition, batch, &record);
                *position = Position { offset: record.offset.saturating_add(1), leader_epoch: batch.leader_epoch() };
            }
        });
        walked.map_err(|error| unreadable(&error))?;
    }
    if is_whole && printed.is_ok() {
        *position = Position { offset: batch.next_offset(), leader_epoch: batch.leader_epoch() };
    }
    printed
}

/// Follows the aborted transactions of one partition's answer, as its batches go by.
struct Aborted<'a> {
    /// Those that have not begun, the next one last.
    ahead: Vec<&'a AbortedTransaction>,
    producers: BTreeSet<i64>,
}

impl<'a> Aborted<'a> {
    fn new(transactions: Option<&'a [AbortedTransaction]>) -> Self {
        let mut ahead = Vec::from_iter(transactions.unwrap_or_default());
        ahead.sort_by_key(|transaction| std::cmp::Reverse(transaction.first_offset));
        Self { ahead, producers: BTreeSet::new() }
    }

    fn includes(&mut self, batch: &Batch) -> bool {
        while let Some(begun) = self.ahead.pop_if(|next| next.first_offset <= batch.last_offset()) {
            self.producers.insert(begun.producer_id.0);
        }
        let Some(producer) = batch.transaction() else { return false };
        if batch.marker() == Some(false) {
            self.producers.remove(&producer.0)
        } else {
            self.producers.contains(&producer.0)
        }
    }
}

/// Keeps a passing failure in `outcome` for later, and fails at once with any other.
fn keep_passing<T>(outcome: &mut Result<()>, step: Result<T>) -> Result<Option<T>> {
    match step {
        Err(error) if error.is_passing() => {
            *outcome = Err(error);
            Ok(None)
        }
        step => step.map(Some),
    }
}

fn rotated<T>(mut items: Vec<T>, by: usize) -> Vec<T> {
    let by = by.checked_rem(items.len()).unwrap_or(0);
    items.rotate_left(by);
    items
}
