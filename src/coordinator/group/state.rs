//! The type and the state of a group, as ListGroups and the describe APIs report them.
//!
//! Match on these enums without a wildcard, so that the compiler finds every place that a new group type affects.

use std::fmt::{self, Display, Formatter};

/// The rebalance protocol of a group. Kafka's `GroupType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GroupType {
    /// JoinGroup, SyncGroup and Heartbeat.
    Classic,
    /// ConsumerGroupHeartbeat (KIP-848).
    Consumer,
    /// ShareGroupHeartbeat (KIP-932).
    Share,
    /// StreamsGroupHeartbeat (KIP-1071).
    Streams,
}

/// The state of a group of any type. Kafka's `GroupState`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GroupState {
    /// A classic group is waiting for its members to send JoinGroup.
    PreparingRebalance,
    /// A classic group is waiting for its leader's assignment.
    CompletingRebalance,
    Stable,
    /// The group does not exist. DescribeGroups reports this, but no stored group is ever in this state.
    Dead,
    /// The group has no members.
    Empty,
    /// A consumer group's epoch was bumped, and its new target assignment is not yet computed.
    Assigning,
    /// Some members of a consumer group have not yet reached their target assignment.
    Reconciling,
    /// A Streams group's topology does not fit the topics that exist.
    NotReady,
}

impl GroupType {
    /// Whether each partition goes to one member, so that members beyond the partitions are wasted. Members of a share
    /// group read the same partitions. A Streams group balances tasks, and a member without one is a spare.
    pub fn divides_partitions(self) -> bool {
        matches!(self, Self::Classic | Self::Consumer)
    }

    /// Returns the name that is used on the wire.
    pub fn name(self) -> &'static str {
        match self {
            Self::Classic => "classic",
            Self::Consumer => "consumer",
            Self::Share => "share",
            Self::Streams => "streams",
        }
    }
}

impl GroupState {
    /// The states of classic and consumer groups, in the order in which Kafka declares them.
    pub const OF_CONSUMER_GROUPS: [Self; 7] = [
        Self::PreparingRebalance,
        Self::CompletingRebalance,
        Self::Stable,
        Self::Dead,
        Self::Empty,
        Self::Assigning,
        Self::Reconciling,
    ];

    /// Parses a name from the wire. Returns None for a state that no group of consumers has.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::OF_CONSUMER_GROUPS.into_iter().find(|state| state.name() == name)
    }

    /// Returns the name by which the filter of ListGroups selects this state, in any letter case.
    pub fn filter_name(self) -> &'static str {
        if self == Self::NotReady { "not_ready" } else { self.name() }
    }

    /// Returns the name that is used on the wire.
    pub fn name(self) -> &'static str {
        match self {
            Self::PreparingRebalance => "PreparingRebalance",
            Self::CompletingRebalance => "CompletingRebalance",
            Self::Stable => "Stable",
            Self::Dead => "Dead",
            Self::Empty => "Empty",
            Self::Assigning => "Assigning",
            Self::Reconciling => "Reconciling",
            Self::NotReady => "NotReady",
        }
    }
}

impl Display for GroupType {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl Display for GroupState {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
