//! A member of a Streams group, which is one thread of the application.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Task, TaskOffsets};
use crate::coordinator::group::ClientInfo;
use crate::coordinator::group::modern::{ModernGroupMember, ModernMemberMetadata};

pub(in crate::coordinator::group) type StreamsGroupMember = ModernGroupMember<StreamsMemberMetadata, Task>;

/// What a member reports about itself: Kafka's `StreamsGroupMemberMetadataValue`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct StreamsMemberMetadata {
    pub instance_id: Option<Arc<str>>,
    pub rack_id: Option<Arc<str>>,
    pub client: ClientInfo,
    pub rebalance_timeout_ms: i32,
    pub topology_epoch: i32,
    /// Identifies the instance of the application. Its threads share one state directory.
    pub process_id: Arc<str>,
    pub user_endpoint: Option<Endpoint>,
    pub client_tags: BTreeMap<Arc<str>, Arc<str>>,
}

/// The `application.server` at which an instance answers interactive queries.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Endpoint {
    pub host: Arc<str>,
    pub port: u16,
}

/// How much state a member has, as it last reported. No record stores this.
#[derive(Clone, Debug, Default)]
pub(crate) struct MemberTaskOffsets {
    pub offsets: TaskOffsets,
    pub end_offsets: TaskOffsets,
}

impl StreamsMemberMetadata {
    /// Whether a static member's change from `known` causes a rebalance. For other members, every change does.
    pub(super) fn affects_assignment(&self, known: &Self) -> bool {
        self.topology_epoch != known.topology_epoch
            || self.rack_id != known.rack_id
            || self.client_tags != known.client_tags
            || self.process_id != known.process_id
    }
}

impl ModernMemberMetadata for StreamsMemberMetadata {
    fn instance_id(&self) -> Option<&str> {
        self.instance_id.as_deref()
    }
}
