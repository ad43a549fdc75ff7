//! The group protocol of KIP-848, in which the coordinator assigns and heartbeats carry everything.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use kafka_protocol::messages::ConsumerGroupHeartbeatRequest;
use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::protocol::StrBytes;

use super::membership::{Protocol, Topics};
use crate::cli::client::error::{Error, Result, check_with};
use crate::cli::client::net::{Committer, Session, To, milliseconds, text};
use crate::cli::client::properties::Properties;
use crate::host::Random;
use crate::wire::{ErrorCode, TopicId, TopicPartition};

const JOINING: i32 = 0;
const LEAVING: i32 = -1;
/// A static member that says this keeps its place.
const LEAVING_FOR_NOW: i32 = -2;

pub(super) struct Modern {
    /// Its generation is the member's epoch.
    member: Committer,
    assignor: Option<StrBytes>,
    rebalance_timeout: Duration,
    next_heartbeat: Instant,
    /// The subscription that the partitions were last taken up under. None while the member has to join.
    topics: Option<Topics>,
    owned: Vec<TopicPartitions>,
    /// What the coordinator wants the member to own.
    target: Vec<TopicPartitions>,
}

impl Modern {
    pub fn take(member: Committer, rebalance_timeout: Duration, properties: &mut Properties) -> Result<Self> {
        let member_id = TopicId::random(&Random::from_entropy()).to_string().into();
        Ok(Self {
            member: Committer { member_id, generation: JOINING, ..member },
            assignor: properties.take::<String>("group.remote.assignor")?.map(Into::into),
            rebalance_timeout,
            next_heartbeat: Instant::now(),
            topics: None,
            owned: Vec::new(),
            target: Vec::new(),
        })
    }

    /// Each heartbeat says everything, so a lost answer needs no care.
    fn send(&mut self, session: &mut Session, topics: &Topics) -> Result<()> {
        let request = self
            .request(self.member.generation)
            .with_rebalance_timeout_ms(milliseconds(self.rebalance_timeout))
            .with_server_assignor(self.assignor.clone())
            .with_subscribed_topic_names(Some(topics.0.keys().map(|name| text(name)).collect()))
            .with_topic_partitions(Some(self.owned.clone()));
        let response = session.call(To::Coordinator(&self.member.group), &request)?;
        if let Err(error) = check_with(response.error_code, &response.error_message) {
            if !matches!(error.code(), Some(ErrorCode::UnknownMemberId | ErrorCode::FencedMemberEpoch)) {
                return Err(error);
            }
            (self.member.generation, self.topics, self.owned, self.target) = (JOINING, None, Vec::new(), Vec::new());
            return Err(Error::Unavailable(format!("the group {:?} has dropped this member", self.member.group)));
        }
        self.member.generation = response.member_epoch;
        self.next_heartbeat =
            Instant::now() + Duration::from_millis(response.heartbeat_interval_ms.try_into().unwrap_or(0));
        if let Some(assignment) = response.assignment {
            let topics = assignment.topic_partitions.into_iter();
            self.target = topics
                .map(|it| TopicPartitions::default().with_topic_id(it.topic_id).with_partitions(it.partitions))
                .collect();
        }
        Ok(())
    }

    fn request(&self, epoch: i32) -> ConsumerGroupHeartbeatRequest {
        ConsumerGroupHeartbeatRequest::default()
            .with_group_id(text(&self.member.group))
            .with_member_id(self.member.member_id.clone())
            .with_instance_id(self.member.instance_id.clone())
            .with_member_epoch(epoch)
    }
}

impl Protocol for Modern {
    fn heartbeat(&mut self, session: &mut Session) -> Result<()> {
        match self.topics.clone() {
            Some(topics) if Instant::now() >= self.next_heartbeat => self.send(session, &topics),
            _ => Ok(()),
        }
    }

    fn is_unsettled(&self, topics: &Topics) -> bool {
        self.topics.as_ref() != Some(topics) || self.owned != self.target
    }

    /// A topic whose id is not known yet is taken up when fresh metadata has named it.
    fn settle(&mut self, session: &mut Session, topics: &Topics, _: Duration) -> Result<BTreeSet<TopicPartition>> {
        if self.member.generation == JOINING {
            self.send(session, topics)?;
        }
        (self.owned, self.topics, self.next_heartbeat) = (self.target.clone(), Some(topics.clone()), Instant::now());
        let named = self
            .owned
            .iter()
            .filter_map(|it| Some((topics.0.iter().find(|(_, (id, _))| *id == it.topic_id)?.0, &it.partitions)));
        Ok(named.flat_map(|(name, numbers)| numbers.iter().map(|it| TopicPartition::new(name.clone(), *it))).collect())
    }

    fn committer(&self) -> Committer {
        self.member.clone()
    }

    fn leave(&mut self, session: &mut Session) -> Result<()> {
        if self.topics.take().is_none() {
            return Ok(());
        }
        let request = self.request(if self.member.instance_id.is_some() { LEAVING_FOR_NOW } else { LEAVING });
        let response = session.call(To::Coordinator(&self.member.group), &request)?;
        check_with(response.error_code, &response.error_message)
    }
}
