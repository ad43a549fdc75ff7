//! The consumer's loop: keep up with the topics and the group, fetch, print, commit.
//!
//! A position moves only after the records before it have left this process, so a commit never skips a record.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::messages::MetadataResponse;
use regex::Regex;

use super::fetcher::{Fetcher, Start};
use super::format::Printer;
use super::membership::{Membership, Topics};
use crate::cli::client::error::{Error, Result};
use crate::cli::client::interrupt::Interrupt;
use crate::cli::client::net::{Leaders, Session, leaders};
use crate::cli::client::output::warn;
use crate::wire::TopicPartition;

/// How often metadata is asked for while a topic or a leader is missing.
const IMPATIENT_REFRESH: Duration = Duration::from_millis(250);
/// Trouble that lasts this long is worth a warning.
const QUIET_TROUBLE: Duration = Duration::from_secs(5);

pub(super) struct Plan {
    pub subscription: Subscription,
    pub creates_topics: bool,
    /// None if nothing is to be committed.
    pub commit_interval: Option<Duration>,
    pub metadata_max_age: Duration,
    pub idle_limit: Option<Duration>,
}

pub(super) enum Subscription {
    Topic(Arc<str>),
    Pattern { pattern: Regex, with_internal: bool },
}

pub(super) struct Consumer {
    session: Session,
    plan: Plan,
    fetcher: Fetcher,
    membership: Option<Membership>,
    /// The partitions of a new assignment, until their committed offsets are known.
    granted: Option<BTreeSet<TopicPartition>>,
    topics: Topics,
    leaders: Leaders,
    refresh_at: Instant,
    last_commit: Instant,
    last_record: Instant,
}

impl Consumer {
    pub fn in_group(session: Session, plan: Plan, fetcher: Fetcher, membership: Membership) -> Self {
        Self { membership: Some(membership), ..Self::new(session, plan, fetcher) }
    }

    pub fn of_partition(
        session: Session,
        plan: Plan,
        mut fetcher: Fetcher,
        partition: TopicPartition,
        start: Start,
    ) -> Self {
        fetcher.seek(partition, start);
        Self::new(session, plan, fetcher)
    }

    fn new(session: Session, plan: Plan, fetcher: Fetcher) -> Self {
        let ((topics, leaders), now) = (Default::default(), Instant::now());
        Self {
            session,
            plan,
            fetcher,
            membership: None,
            granted: None,
            topics,
            leaders,
            refresh_at: now,
            last_commit: now,
            last_record: now,
        }
    }

    /// Once it has reached the cluster, it outlasts any outage, as Kafka's does.
    pub fn run(&mut self, printer: &mut Printer, interrupt: &Interrupt) -> Result<()> {
        self.reach_cluster(interrupt)?;
        let (mut last_success, mut has_warned) = (Instant::now(), false);
        while !printer.is_done() {
            interrupt.check()?;
            let count = printer.count;
            match self.step(printer) {
                Ok(()) => (last_success, has_warned) = (Instant::now(), false),
                Err(error) if error.is_passing() => {
                    if last_success.elapsed() > QUIET_TROUBLE && !std::mem::replace(&mut has_warned, true) {
                        printer.progress.suspend(|| warn(format_args!("{error}; still trying")));
                    }
                    self.refresh_at = Instant::now();
                    self.session.back_off();
                }
                Err(error) => return Err(error),
            }
            if printer.count > count {
                self.last_record = Instant::now();
            } else if self.time_left().is_zero() {
                break;
            }
        }
        Ok(())
    }

    /// Commits, and leaves the group.
    pub fn close(mut self) -> Result<()> {
        let Some(membership) = self.membership.take() else { return Ok(()) };
        let committed = self.session.retrying(|session| match self.plan.commit_interval {
            Some(_) => membership.commit(session, &self.fetcher.positions()),
            None => Ok(()),
        });
        membership.leave(&mut self.session);
        committed.map_err(|error| Error::Invalid(format!("cannot commit the offsets: {error}")))
    }

    fn reach_cluster(&mut self, interrupt: &Interrupt) -> Result<()> {
        let patience = self.session.settings.patience;
        self.session.settings.patience = patience.min(self.plan.idle_limit.unwrap_or(patience));
        self.session.retrying(|session| interrupt.check().and_then(|()| session.metadata(Some(&[]), false)))?;
        self.session.settings.patience = patience;
        Ok(())
    }

    fn step(&mut self, printer: &mut Printer) -> Result<()> {
        if Instant::now() >= self.refresh_at {
            self.refresh()?;
        }
        self.keep_up_with_group()?;
        let wait = self.time_left();
        self.fetcher.fetch(&mut self.session, &self.leaders, wait, printer)
    }

    fn time_left(&self) -> Duration {
        self.plan.idle_limit.map_or(Duration::MAX, |limit| limit.saturating_sub(self.last_record.elapsed()))
    }

    fn refresh(&mut self) -> Result<()> {
        let metadata = self.plan.subscription.metadata(&mut self.session, self.plan.creates_topics)?;
        self.topics = Topics::new(&metadata);
        self.leaders = leaders(&metadata);
        if let Subscription::Topic(name) = &self.plan.subscription {
            self.topics.0.entry(name.clone()).or_default();
        }
        let is_whole = !self.leaders.is_empty() && self.leaders.values().all(Option::is_some);
        self.refresh_at =
            Instant::now() + self.plan.metadata_max_age.min(if is_whole { Duration::MAX } else { IMPATIENT_REFRESH });
        match self.fetcher.partitions().find(|partition| !self.leaders.contains_key(partition)) {
            Some(partition) if self.membership.is_none() && is_whole => {
                Err(Error::Invalid(format!("the partition {partition} does not exist")))
            }
            _ => Ok(()),
        }
    }

    fn keep_up_with_group(&mut self) -> Result<()> {
        let wait = self.time_left();
        let Some(membership) = &self.membership else { return Ok(()) };
        let is_unsettled = membership.is_unsettled(&self.topics)?;
        if self.plan.commit_interval.is_some_and(|interval| is_unsettled || self.last_commit.elapsed() >= interval) {
            match membership.commit(&mut self.session, &self.fetcher.positions()) {
                Err(error) if error.is_passing() => return Err(error),
                Err(error) => warn(format_args!("cannot commit the offsets: {error}")),
                Ok(()) => {}
            }
            self.last_commit = Instant::now();
        }
        if is_unsettled {
            self.fetcher.pause();
            self.granted = Some(membership.settle(&mut self.session, &self.topics, wait)?);
        }
        let Some(granted) = &self.granted else { return Ok(()) };
        let committed = self.session.resumed_at(&membership.group(), granted)?;
        let is_stale = granted.iter().any(|partition| !self.leaders.contains_key(partition));
        self.fetcher.assign(self.granted.take().unwrap_or_default(), &committed);
        if is_stale { self.refresh() } else { Ok(()) }
    }
}

impl Subscription {
    /// Has only the topics that are subscribed to.
    fn metadata(&self, session: &mut Session, create: bool) -> Result<MetadataResponse> {
        match self {
            Self::Topic(name) => session.expected_topic(name, create),
            Self::Pattern { pattern, with_internal } => {
                let mut metadata = session.metadata(None, false)?;
                metadata.topics.retain(|topic| {
                    (*with_internal || !topic.is_internal)
                        && topic.name.as_ref().is_some_and(|name| pattern.is_match(name))
                });
                Ok(metadata)
            }
        }
    }
}
