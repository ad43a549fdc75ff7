//! The members that a reset evicted from one group, and each one's progress in rejoining.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use crate::broker::ConnectionHandle;
use crate::coordinator::group::{GroupOverview, GroupType};
use crate::wire::TopicPartition;

/// How long a connected member may take to send a heartbeat, or its group to become stable. Clients send heartbeats at
/// most a third of their session apart, and a session lasts 45 s by default.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(20);
/// How long a member may take to reconnect, or to send its next request after a response. It exceeds the default
/// heartbeat interval of 3 s.
const NEXT_REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a client's fetcher thread may keep fetching after another of its threads has learned of the eviction.
const FETCHER_STOP_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct EvictedGroup {
    /// The topics that the group consumed before the reset.
    topics: BTreeSet<Arc<str>>,
    members: Vec<EvictedMember>,
}

/// The sender of a group request.
#[derive(Clone, Copy)]
pub(crate) struct Caller<'a> {
    /// Empty if the request has no member id.
    pub member_id: &'a str,
    pub client_id: &'a str,
    pub connection: &'a Arc<ConnectionHandle>,
    pub now: Instant,
}

struct EvictedMember {
    /// The member id from before the reset.
    id: Arc<str>,
    client_id: Arc<str>,
    /// The connection on which the member last sent a request to a coordinator.
    connection: Weak<ConnectionHandle>,
    /// Whether the member may still be running even though its connection is closed.
    may_reconnect: bool,
    state: RejoinState,
    since: Instant,
    needs_deletion_notice: bool,
    /// The restored partitions for which OffsetFetch told this member that the group has no offset, with the time of
    /// that response. The time is None once the member has sent its ListOffsets.
    offset_resets: BTreeMap<TopicPartition, Option<Instant>>,
}

#[derive(Clone, Copy, PartialEq)]
enum RejoinState {
    /// The member does not know of the reset, and still believes that it owns its partitions.
    Unaware,
    /// The member has received UNKNOWN_MEMBER_ID.
    Notified,
    /// The member has sent a join request, and the group is not stable yet.
    Joining,
    Rejoined,
}

impl EvictedGroup {
    pub(super) fn add(
        &mut self,
        group: GroupOverview,
        connection_of: impl Fn(&str) -> Weak<ConnectionHandle>,
        may_reconnect: impl Fn(&str) -> bool,
        now: Instant,
    ) {
        self.topics.extend(group.committed_offsets.into_keys().map(|partition| partition.topic));
        let members: Vec<_> = group.members.into_iter().map(|member| (connection_of(&member.id), member)).collect();
        // Members that rejoined after an earlier reset are added again below under their current ids, so drop their old
        // entries.
        for (connection, member) in &members {
            let connection = connection.upgrade();
            self.members.retain(|it| it.id != member.id && !connection.as_ref().is_some_and(|open| it.is_on(open)));
        }
        for (connection, member) in members {
            self.members.push(EvictedMember {
                may_reconnect: connection.upgrade().is_some_and(|it| it.is_open()) || may_reconnect(&member.id),
                id: member.id,
                client_id: member.client_id,
                connection,
                state: RejoinState::Unaware,
                since: now,
                needs_deletion_notice: match group.group_type {
                    GroupType::Classic => true,
                    GroupType::Consumer | GroupType::Share | GroupType::Streams => false,
                },
                offset_resets: BTreeMap::new(),
            });
        }
    }

    /// At a further reset, keeps the members that may still rejoin, up to `room` of them. Returns false if none is
    /// left.
    pub(super) fn carry_over(&mut self, now: Instant, room: &mut usize) -> bool {
        self.members.retain(|member| member.is_connected() || member.is_awaited(now));
        self.members.drain(..self.members.len().saturating_sub(*room));
        for member in &mut self.members {
            member.offset_resets.clear();
            // The reset fails this member's join request, so the member will send another.
            if member.state == RejoinState::Joining {
                member.state = RejoinState::Notified;
                member.since = now;
                member.may_reconnect = true;
            }
        }
        *room -= self.members.len();
        !self.members.is_empty()
    }

    /// Keeps waiting for the members on a connection that is closing. A client also closes its connection after
    /// NOT_COORDINATOR, so only a leave request proves that a member has stopped.
    pub(super) fn expect_reconnection(&mut self, connection: &Arc<ConnectionHandle>, now: Instant) {
        let is_due =
            |member: &EvictedMember| member.state != RejoinState::Rejoined && now < member.since + HEARTBEAT_TIMEOUT;
        for member in self.members.iter_mut().filter(|member| member.is_on(connection) && is_due(member)) {
            member.may_reconnect = true;
            member.since = now;
        }
    }

    pub(super) fn renew_reconnections(&mut self, now: Instant) {
        let is_away =
            |member: &&mut EvictedMember| member.may_reconnect && member.is_evicted() && !member.is_connected();
        self.members.iter_mut().filter(is_away).for_each(|member| member.since = now);
    }

    /// Returns true if the caller is an evicted member, and records that it is about to receive UNKNOWN_MEMBER_ID.
    pub fn notify(&mut self, caller: Caller<'_>) -> bool {
        let Some(member) = self.members.iter_mut().find(|member| member.is_evicted_as(caller)) else { return false };
        if member.state == RejoinState::Unaware {
            member.advance(RejoinState::Notified, caller);
        }
        true
    }

    /// Returns true if an OffsetFetch comes from an evicted member. That member is about to fetch, so it counts as
    /// unaware again: librdkafka ignores UNKNOWN_MEMBER_ID while an assignment waits for the application, and acts only
    /// on the next one.
    pub fn on_offset_fetch(&mut self, caller: Caller<'_>) -> bool {
        let is_caller = |member: &&mut EvictedMember| {
            (member.is_evicted() && member.is_on(caller.connection))
                || (!member.is_connected() && member.may_have_reconnected_as(caller))
        };
        let member = self.members.iter_mut().find(is_caller);
        member.map(|member| member.advance(RejoinState::Unaware, caller)).is_some()
    }

    /// Records a join request, and returns true if it comes from an evicted member. A request to a broker that is not
    /// the coordinator does not count as joining.
    pub fn join(&mut self, caller: Caller<'_>, is_at_coordinator: bool) -> bool {
        let find = |is_caller: &dyn Fn(&EvictedMember) -> bool| {
            self.members.iter().position(|member| member.is_evicted() && is_caller(member))
        };
        // A classic member rejoins without a member id, and on a new connection if its coordinator has moved.
        let found = find(&|member| *member.id == *caller.member_id)
            .or_else(|| find(&|member| member.is_on(caller.connection)))
            .or_else(|| find(&|member| member.may_have_reconnected_as(caller)));
        let Some(member) = found.map(|index| &mut self.members[index]) else { return false };
        member.advance(if is_at_coordinator { RejoinState::Joining } else { RejoinState::Notified }, caller);
        member.may_reconnect = !is_at_coordinator;
        true
    }

    /// Forgets a member that leaves instead of rejoining. Returns true if it was evicted.
    pub fn leave(&mut self, member_id: &str) -> bool {
        self.members.extract_if(.., |member| member.is_evicted() && *member.id == *member_id).count() > 0
    }

    /// Marks the joining members as rejoined, now that the group is stable. Returns false, and changes nothing, if
    /// members are still missing or a partition is about to move.
    pub fn complete(&mut self, stable: &GroupOverview, now: Instant) -> bool {
        let is_joining = |member: &EvictedMember| member.state == RejoinState::Joining;
        let expected = self.members.iter().filter(|member| is_joining(member) && member.is_connected()).count();
        if self.awaits_joins(now) || stable.members.len() < expected || self.is_moving_partitions(stable) {
            return false;
        }
        self.members.iter_mut().filter(|it| is_joining(it)).for_each(|member| member.state = RejoinState::Rejoined);
        true
    }

    /// Whether the group is between the two rounds of a cooperative rebalance. A partition that moves has no owner
    /// then, and its last owner may still be fetching it.
    fn is_moving_partitions(&self, stable: &GroupOverview) -> bool {
        let assigned: BTreeSet<_> = stable.members.iter().flat_map(|member| &member.partitions).collect();
        let mut consumed = stable.committed_offsets.keys().filter(|partition| self.topics.contains(&partition.topic));
        stable.members.len() > 1 && consumed.any(|partition| !assigned.contains(partition))
    }

    /// Whether any evicted member that seems to be running has not sent a join request yet.
    pub fn awaits_joins(&self, now: Instant) -> bool {
        self.members.iter().any(|member| member.is_evicted() && member.is_awaited(now))
    }

    pub fn has_joining_members(&self) -> bool {
        self.members.iter().any(|member| member.state == RejoinState::Joining)
    }

    /// Whether an offset commit comes from a member that has not tried to rejoin, so that its offsets are from before
    /// the reset.
    ///
    /// A commit without a generation may come from a client that now assigns partitions manually. It counts only if it
    /// has the old member id, and only while that member is still expected to rejoin.
    pub fn is_evicted(&self, caller: Caller<'_>, has_generation: bool) -> bool {
        let is_rejoining = |member: &EvictedMember| !caller.member_id.is_empty() && member.is_awaited(caller.now);
        self.members.iter().any(|member| member.is_evicted_as(caller) && (has_generation || is_rejoining(member)))
    }

    /// Whether a member has rejoined on this connection, and its group consumed the topic before the reset.
    pub fn has_rejoined(&self, connection: &Arc<ConnectionHandle>, topic: &str) -> bool {
        self.topics.contains(topic) && self.members.iter().any(|it| !it.is_evicted() && it.is_on(connection))
    }

    /// Records that the caller found no committed offset for a partition, so it will apply `auto.offset.reset` with a
    /// ListOffsets.
    pub fn expect_offset_reset(&mut self, caller: Caller<'_>, partition: TopicPartition) {
        if let Some(member) = self.members.iter_mut().find(|it| !it.is_evicted() && it.is_on(caller.connection)) {
            member.offset_resets.entry(partition).or_insert(Some(caller.now));
        }
    }

    pub(super) fn take_offset_reset(&mut self, client_id: &str, partition: &TopicPartition, now: Instant) -> bool {
        let members = self.members.iter_mut().filter(|member| *member.client_id == *client_id);
        let mut expected = members.filter_map(|member| member.offset_resets.get_mut(partition)?.take());
        expected.any(|since| now < since + NEXT_REQUEST_TIMEOUT)
    }

    pub(super) fn is_rejoining(&self, now: Instant) -> bool {
        self.members.iter().any(|member| member.is_awaited(now))
    }

    pub(super) fn holds_fetch(&self, client_id: &str, topic: &str, now: Instant) -> bool {
        let is_held = |member: &EvictedMember| match member.state {
            RejoinState::Unaware => member.is_awaited(now),
            RejoinState::Notified => now < member.since + FETCHER_STOP_TIMEOUT,
            RejoinState::Joining => self.is_rejoining(now),
            RejoinState::Rejoined => false,
        };
        self.topics.contains(topic) && self.members.iter().any(|it| *it.client_id == *client_id && is_held(it))
    }

    /// Returns the group's topics, once for each classic member that does not know of its eviction yet. Metadata
    /// reports them as missing: a Java consumer that leads its group rejoins as soon as a topic disappears, without
    /// waiting for its next heartbeat.
    pub(super) fn take_deletion_notice(&mut self, client_id: &str) -> BTreeSet<Arc<str>> {
        let is_due = |it: &&mut EvictedMember| {
            it.needs_deletion_notice && it.state == RejoinState::Unaware && *it.client_id == *client_id
        };
        let Some(member) = self.members.iter_mut().find(is_due) else { return BTreeSet::new() };
        member.needs_deletion_notice = false;
        if member.is_connected() { self.topics.clone() } else { BTreeSet::new() }
    }
}

impl EvictedMember {
    fn advance(&mut self, state: RejoinState, caller: Caller<'_>) {
        self.state = state;
        self.since = caller.now;
        self.connection = Arc::downgrade(caller.connection);
    }

    fn is_evicted(&self) -> bool {
        matches!(self.state, RejoinState::Unaware | RejoinState::Notified)
    }

    /// Whether this evicted member is the caller. A classic member sends no id once it knows of its eviction, so its
    /// connection identifies it.
    fn is_evicted_as(&self, caller: Caller<'_>) -> bool {
        self.is_evicted()
            && (*self.id == *caller.member_id || (caller.member_id.is_empty() && self.is_on(caller.connection)))
    }

    /// Whether the caller may be this member on a new connection. It sends no member id there, so only the client id
    /// can be compared.
    fn may_have_reconnected_as(&self, caller: Caller<'_>) -> bool {
        self.state == RejoinState::Notified && *self.client_id == *caller.client_id && self.is_awaited(caller.now)
    }

    /// Whether the member seems to be running, and its next request is not overdue.
    fn is_awaited(&self, now: Instant) -> bool {
        let timeout = match self.state {
            RejoinState::Unaware | RejoinState::Joining => HEARTBEAT_TIMEOUT,
            RejoinState::Notified => NEXT_REQUEST_TIMEOUT,
            RejoinState::Rejoined => return false,
        };
        (self.may_reconnect && now < self.since + NEXT_REQUEST_TIMEOUT)
            || (now < self.since + timeout && self.is_connected())
    }

    fn is_connected(&self) -> bool {
        self.connection.upgrade().is_some_and(|connection| connection.is_open())
    }

    fn is_on(&self, connection: &Arc<ConnectionHandle>) -> bool {
        std::ptr::eq(self.connection.as_ptr(), Arc::as_ptr(connection))
    }
}
