//! The classic group protocol, with eager rebalances.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{
    HeartbeatRequest, JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest, SyncGroupRequest,
};
use kafka_protocol::protocol::{Request, StrBytes};

use super::assignor::Assignor;
use super::membership::{Protocol, Topics};
use crate::cli::client::error::{Error, Result, check};
use crate::cli::client::net::{
    CONSUMER_PROTOCOL, Committer, Session, To, milliseconds, read_assignment, read_subscription, text,
    write_assignment, write_subscription,
};
use crate::cli::client::properties::Properties;
use crate::wire::{ErrorCode, TopicPartition};

/// Even a consumer that is about to give up allows the coordinator this long to answer.
const LEAST_WAIT: Duration = Duration::from_secs(5);

pub(super) struct Classic {
    member: Committer,
    assignors: Vec<Assignor>,
    session_timeout: Duration,
    rebalance_timeout: Duration,
    heartbeat_interval: Duration,
    last_heartbeat: Instant,
    /// What the topics were when the member joined. None while it has to join.
    joined: Option<Topics>,
}

impl Classic {
    pub fn take(member: Committer, rebalance_timeout: Duration, properties: &mut Properties) -> Result<Self> {
        Ok(Self {
            member,
            assignors: properties
                .take_with("partition.assignment.strategy", Assignor::parse_list)?
                .unwrap_or(vec![Assignor::Range]),
            session_timeout: properties.milliseconds("session.timeout.ms", 45_000)?,
            rebalance_timeout,
            heartbeat_interval: properties.milliseconds("heartbeat.interval.ms", 3000)?,
            last_heartbeat: Instant::now(),
            joined: None,
        })
    }

    fn join(&mut self, session: &mut Session, topics: &Topics, wait: Duration) -> Result<JoinGroupResponse> {
        let subscription = write_subscription(&topics.0.keys().cloned().collect());
        let offer = |it: &Assignor| {
            JoinGroupRequestProtocol::default().with_name(it.name().into()).with_metadata(subscription.clone())
        };
        let mut request = JoinGroupRequest::default()
            .with_group_id(text(&self.member.group))
            .with_member_id(self.member.member_id.clone())
            .with_group_instance_id(self.member.instance_id.clone())
            .with_session_timeout_ms(milliseconds(self.session_timeout))
            .with_rebalance_timeout_ms(milliseconds(self.rebalance_timeout))
            .with_protocol_type(CONSUMER_PROTOCOL.into())
            .with_protocols(self.assignors.iter().map(offer).collect());
        let mut response = self.await_answer(session, &request, wait)?;
        if response.error_code == ErrorCode::MemberIdRequired.code() {
            self.member.member_id = response.member_id.clone();
            request.member_id = response.member_id;
            response = self.await_answer(session, &request, wait)?;
        }
        self.check(response.error_code)?;
        (self.member.member_id, self.member.generation) = (response.member_id.clone(), response.generation_id);
        Ok(response)
    }

    /// What the leader hands out. The others have been told of no members.
    fn assign(&self, session: &mut Session, joined: &JoinGroupResponse) -> Result<Vec<SyncGroupRequestAssignment>> {
        let chosen = self.assignors.iter().find(|it| Some(it.name()) == joined.protocol_name.as_deref());
        let Some(assignor) = chosen.filter(|_| !joined.members.is_empty() && !joined.skip_assignment) else {
            return Ok(Vec::new());
        };
        // Static members come first, in an order that their restarts do not change.
        let mut members = Vec::from_iter(&joined.members);
        members.sort_by_key(|it| (it.group_instance_id.is_none(), &it.group_instance_id, &it.member_id));
        let subscriptions: Vec<_> = members.iter().map(|it| read_subscription(&it.metadata)).collect::<Result<_>>()?;
        let names = Vec::from_iter(BTreeSet::from_iter(subscriptions.iter().flatten().map(|name| &**name)));
        let topics = Topics::new(&session.metadata(Some(&names), false)?);
        let shares = members.iter().zip(assignor.assign(&subscriptions, &topics)).map(|(member, share)| {
            SyncGroupRequestAssignment::default()
                .with_member_id(member.member_id.clone())
                .with_assignment(write_assignment(&share))
        });
        Ok(shares.collect())
    }

    /// The coordinator holds these answers back until the whole group is ready.
    fn await_answer<R: Request>(&self, session: &mut Session, request: &R, wait: Duration) -> Result<R::Response> {
        let pending = session.send(To::Coordinator(&self.member.group), request)?;
        session.receive(pending, wait.min(self.rebalance_timeout) + LEAST_WAIT)
    }

    /// Notes what an error says about the membership. One that calls for joining again is a passing failure.
    fn check(&mut self, code: i16) -> Result<()> {
        check(code).map_err(|error| {
            match error.code() {
                Some(ErrorCode::UnknownMemberId) => {
                    (self.member.member_id, self.member.generation) = (StrBytes::default(), -1)
                }
                Some(ErrorCode::IllegalGeneration) => self.member.generation = -1,
                Some(ErrorCode::RebalanceInProgress) => {}
                _ => return error,
            }
            self.joined = None;
            Error::Unavailable(format!("the group {:?} is rebalancing", self.member.group))
        })
    }
}

impl Protocol for Classic {
    fn heartbeat(&mut self, session: &mut Session) -> Result<()> {
        if self.member.generation < 0 || self.last_heartbeat.elapsed() < self.heartbeat_interval {
            return Ok(());
        }
        let request = HeartbeatRequest::default()
            .with_group_id(text(&self.member.group))
            .with_member_id(self.member.member_id.clone())
            .with_group_instance_id(self.member.instance_id.clone())
            .with_generation_id(self.member.generation);
        let code = session.call(To::Coordinator(&self.member.group), &request)?.error_code;
        if code == 0 || code == ErrorCode::RebalanceInProgress.code() {
            self.last_heartbeat = Instant::now();
        }
        self.check(code)
    }

    fn is_unsettled(&self, topics: &Topics) -> bool {
        self.joined.as_ref() != Some(topics)
    }

    fn settle(&mut self, session: &mut Session, topics: &Topics, wait: Duration) -> Result<BTreeSet<TopicPartition>> {
        self.joined = None;
        let joined = self.join(session, topics, wait)?;
        let request = SyncGroupRequest::default()
            .with_group_id(text(&self.member.group))
            .with_member_id(self.member.member_id.clone())
            .with_group_instance_id(self.member.instance_id.clone())
            .with_generation_id(self.member.generation)
            .with_protocol_type(Some(CONSUMER_PROTOCOL.into()))
            .with_protocol_name(joined.protocol_name.clone())
            .with_assignments(self.assign(session, &joined)?);
        let synced = self.await_answer(session, &request, wait)?;
        self.check(synced.error_code)?;
        (self.joined, self.last_heartbeat) = (Some(topics.clone()), Instant::now());
        read_assignment(&synced.assignment)
    }

    fn committer(&self) -> Committer {
        self.member.clone()
    }

    /// A static member keeps its place.
    fn leave(&mut self, session: &mut Session) -> Result<()> {
        self.member.generation = -1;
        if self.member.instance_id.is_some() || self.member.member_id.is_empty() {
            return Ok(());
        }
        let member = MemberIdentity::default().with_member_id(self.member.member_id.clone());
        let request = LeaveGroupRequest::default().with_group_id(text(&self.member.group)).with_members(vec![member]);
        check(session.call(To::Coordinator(&self.member.group), &request)?.error_code)
    }
}
