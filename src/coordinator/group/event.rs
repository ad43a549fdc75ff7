//! The events that groups emit. The broker logs them, and findings are derived from them.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use super::ClientInfo;
use super::streams::Status;

/// Something that happened to one group. `Display` escapes the names that clients chose, so it is safe to log.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct GroupEvent {
    pub group_id: Arc<str>,
    pub kind: GroupEventKind,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum GroupEventKind {
    MemberJoined {
        member_id: Arc<str>,
        client: ClientInfo,
    },
    MemberLeft {
        member_id: Arc<str>,
        reason: LeaveReason,
    },
    RebalanceStarted(RebalanceReason),
    /// The group became stable or empty. For a consumer group, `generation` is the group epoch.
    RebalanceEnded {
        generation: i32,
        members: usize,
    },
    /// A classic group became a consumer group.
    Upgraded,
    Downgraded,
    /// A Streams group's topology does not fit the topics, for a reason that may be new.
    TopologyNotReady(Status),
    TopologyReady,
    OffsetsExpired {
        count: usize,
    },
    /// The retention check removed the group, because it had neither members nor offsets.
    Expired,
    Deleted,
}

/// Why a member was removed from its group.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum LeaveReason {
    Left,
    /// Another member joined with the same instance id.
    Replaced,
    GroupIsFull,
    SessionExpired,
    JoinTimedOut,
    SyncTimedOut,
    RevocationTimedOut,
}

/// Why a group started to rebalance. The strings are member ids.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum RebalanceReason {
    MemberJoined(Arc<str>),
    MemberRejoined(Arc<str>),
    SubscriptionChanged(Arc<str>),
    MemberRemoved(Arc<str>, LeaveReason),
    /// A member of a Streams group changed what it reports about itself, such as its process or its tags.
    MemberChanged(Arc<str>),
    TopicsChanged,
    /// More of a share group's partitions have state, and can be assigned.
    PartitionsInitialized,
    /// The configs that a Streams group's assignment follows have changed.
    ConfigsChanged,
    /// A member of a stable Streams group has other tasks than its target.
    AssignmentRefined,
    /// The group was loaded with more members than `group.max.size`.
    OverCapacity,
    /// The group was downgraded to a classic group before every member had its target assignment.
    Downgraded,
    /// `--chaos` forced the rebalance.
    Chaos,
}

impl Display for GroupEvent {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write!(formatter, "group {:?}: {}", self.group_id, self.kind)
    }
}

impl Display for GroupEventKind {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::MemberJoined { member_id, client } => {
                write!(formatter, "member {member_id:?} joined from {}", client.host.trim_start_matches('/'))
            }
            Self::MemberLeft { member_id, reason } => write!(formatter, "member {member_id:?} {reason}"),
            Self::RebalanceStarted(cause) => write!(formatter, "rebalancing because {cause}"),
            Self::RebalanceEnded { generation, members } => match members {
                0 => write!(formatter, "empty at generation {generation}"),
                1 => write!(formatter, "stable at generation {generation} with 1 member"),
                _ => write!(formatter, "stable at generation {generation} with {members} members"),
            },
            Self::Upgraded => formatter.write_str("changed from the classic to the consumer protocol"),
            Self::Downgraded => formatter.write_str("changed from the consumer to the classic protocol"),
            Self::TopologyNotReady(status) => {
                write!(formatter, "its topology is not ready: {}", status.detail.escape_debug())
            }
            Self::TopologyReady => formatter.write_str("its topology is ready"),
            Self::OffsetsExpired { count } => write!(formatter, "{count} of its committed offsets expired"),
            Self::Expired => formatter.write_str("removed, having neither members nor offsets"),
            Self::Deleted => formatter.write_str("deleted"),
        }
    }
}

impl Display for LeaveReason {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Left => "left",
            Self::Replaced => "was replaced by a member with the same group.instance.id",
            Self::GroupIsFull => "did not fit within group.max.size",
            Self::SessionExpired => "sent no heartbeat within its session time-out",
            Self::JoinTimedOut => "did not rejoin within the rebalance time-out (max.poll.interval.ms)",
            Self::SyncTimedOut => "did not ask for its assignment within the rebalance time-out",
            Self::RevocationTimedOut => {
                "did not give up partitions within its rebalance time-out (max.poll.interval.ms)"
            }
        })
    }
}

impl Display for RebalanceReason {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::MemberJoined(member_id) => write!(formatter, "member {member_id:?} joined"),
            Self::MemberRejoined(member_id) => write!(formatter, "member {member_id:?} joined again"),
            Self::SubscriptionChanged(member_id) => write!(formatter, "member {member_id:?} changed its subscription"),
            Self::MemberRemoved(member_id, reason) => write!(formatter, "member {member_id:?} {reason}"),
            Self::TopicsChanged => formatter.write_str("its topics changed"),
            Self::MemberChanged(member_id) => write!(formatter, "member {member_id:?} changed its settings"),
            Self::ConfigsChanged => formatter.write_str("its configs changed"),
            Self::AssignmentRefined => formatter.write_str("a member has other tasks than its target"),
            Self::PartitionsInitialized => formatter.write_str("more of its partitions can be assigned"),
            Self::Chaos => formatter.write_str("--chaos says so"),
            Self::Downgraded => formatter.write_str("it changed to the classic protocol"),
            Self::OverCapacity => formatter.write_str("it has more members than group.max.size"),
        }
    }
}
