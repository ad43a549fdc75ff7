//! The events that the data path emits, and the bus that delivers them to listeners.
//!
//! The request pipeline, the handlers and the replica manager say what has happened, and do not know who listens. The
//! listeners are in `observe`, which turns events into metrics and findings.
//!
//! An event borrows its data, and is delivered synchronously on the thread that emits it. The emitter may hold the
//! metadata log's lock or a partition's. A listener must therefore be quick, and must not call back into a broker.
//!
//! Group events are not here, because their types belong to the group coordinator: see `broker::GroupEventListener`.

mod request;
mod share;

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, OnceLock};

pub(crate) use request::{
    CloseReason, CompletedRequest, DisabledFeature, InjectedFault, InjectedFaults, RequestDetails, RequestOutcome,
    UnsupportedFeature, UnsupportedRequest, VersionedApi,
};
pub(crate) use share::{ExhaustedRecords, ShareOutcome};

use crate::controller::PendingChange;
use crate::quota::{QuotaClient, Throttle};
use crate::release::KafkaVersion;
use crate::wire::{LeaderEpoch, Offset, TopicId, TopicPartition};

/// Metrics, findings, and two to spare. A fixed array lets [`EventBus::emit`] run without a lock.
const MAX_LISTENERS: usize = 4;

/// Something that has just happened on a broker or in the cluster's metadata.
#[derive(Clone, Copy)]
pub(crate) enum Event<'a> {
    /// A request for a supported API has arrived, and is not decoded yet. `size` includes the frame's size prefix.
    RequestReceived {
        api_key: i16,
        size: usize,
    },
    /// A request has left the pipeline. Every request emits exactly one, however it ends.
    RequestCompleted(&'a CompletedRequest<'a>),
    /// A request is being refused, and another `--kafka-version` would serve it.
    RequestUnsupported(&'a UnsupportedRequest<'a>),
    /// A heartbeat is being refused, because the feature for its kind of group is at level 0.
    FeatureDisabled {
        client_id: &'a str,
        feature: DisabledFeature,
        kafka_version: KafkaVersion,
    },
    /// A member of a Streams group is being refused, because its topology is not the group's.
    TopologyUpdateRefused {
        group_id: &'a str,
        client_id: &'a str,
    },
    /// A quota has made a client or a new connection wait.
    Throttled {
        party: ThrottledParty<'a>,
        throttle: Throttle,
    },

    /// Metadata or FindCoordinator has sent a client to a leader or a coordinator. The address is the one that the
    /// responding broker advertises on the connection's listener.
    AddressAdvertised {
        connection: &'a dyn ConnectionInfo,
        client_id: &'a str,
        host: &'a str,
        port: i32,
    },
    /// A connection has sent its first request of an API that clients never send to a bootstrap address.
    AdvertisedAddressReached {
        connection: &'a dyn ConnectionInfo,
    },

    /// A leader has appended a client's batch. `end_offset` is one past the batch's last record.
    BatchAppended {
        partition: &'a TopicPartition,
        base_offset: Offset,
        end_offset: Offset,
    },
    /// A leader has appended a batch without a producer id, for a Produce request that expects a response.
    NonIdempotentBatchAppended {
        client_id: &'a str,
        batch: &'a NonIdempotentBatch,
    },
    /// A replica's log end offset has moved past 0.
    FirstRecordAppended {
        partition: &'a TopicPartition,
    },
    /// A batch has as many replicas as its producer's `acks` asks for. Not emitted for `acks=0`.
    BatchAcknowledged(&'a AcknowledgedBatch<'a>),

    /// A fetch is about to read or wait. It is an event of its own, because the consumer may leave during the wait.
    FetchStarted {
        client_id: &'a str,
        positions: FetchPositions<'a>,
    },
    /// A `read_committed` fetch has reached the last stable offset, and an open transaction hides records after it.
    FetchBlockedByTransaction {
        client_id: &'a str,
        partition: &'a TopicPartition,
        last_stable_offset: Offset,
    },
    /// OffsetFetch has found no committed offset for a partition.
    CommittedOffsetMissing {
        client_id: &'a str,
        group_id: &'a str,
        topic: &'a str,
        partition: i32,
    },
    /// ListOffsets has returned a partition's latest offset.
    LatestOffsetListed {
        client_id: &'a str,
        partition: &'a TopicPartition,
        log_start_offset: Offset,
        offset: Offset,
    },
    /// ListOffsets has returned any other offset, such as the earliest or that of a timestamp.
    OtherOffsetListed {
        client_id: &'a str,
        partition: &'a TopicPartition,
    },

    /// `count` records of a share group have had this outcome.
    ShareRecordsChanged {
        outcome: ShareOutcome,
        count: i64,
    },
    /// A share group has given up on records for good.
    ShareRecordsExhausted(&'a ExhaustedRecords<'a>),
    /// A share group has begun a partition at its end, after `skipped` offsets.
    ShareGroupStartedAtLatest {
        group_id: &'a str,
        partition: &'a TopicPartition,
        skipped: i64,
    },

    /// The schema registry has refused a subject's new version, for this reason first. Not emitted for a dry run.
    IncompatibleSchema {
        subject: &'a str,
        level: &'a str,
        earlier_version: i32,
        reason: &'a str,
    },

    /// A request has been served from old metadata, while a change that bears on it was on its way to the brokers.
    StaleMetadataRead {
        client_id: &'a str,
        api_key: i16,
        change: &'a PendingChange,
    },
    /// ListOffsets has returned the latest offset of a partition whose transaction marker is held back.
    EndOffsetListedBeforeMarker {
        client_id: &'a str,
        partition: &'a TopicPartition,
    },

    /// A topic is being created under `auto.create.topics.enable`. No client can write to it yet.
    TopicAutoCreated {
        topic: &'a str,
    },
    /// The internal topics of a Streams group could not be created for one of its members.
    InternalTopicsNotCreated {
        group_id: &'a str,
        client_id: &'a str,
        reason: &'a str,
    },
    /// A metadata change has created, changed or deleted topics. A `TopicDeleted` follows for each deletion.
    TopicsChanged,
    TopicDeleted {
        topic_id: TopicId,
        topic: &'a str,
        partition_count: usize,
    },
    /// A replica has become its partition's leader.
    BecameLeader {
        topic_id: TopicId,
        partition: &'a TopicPartition,
        leader_epoch: LeaderEpoch,
        log_end_offset: Offset,
    },
}

/// Receives every event of a cluster. See the module's doc for what it may do.
pub(crate) trait EventListener: Send + Sync {
    fn on_event(&self, event: &Event<'_>);
}

/// Delivers each event to the listeners, in the order in which they subscribed.
#[derive(Default)]
pub(crate) struct EventBus {
    listeners: [OnceLock<Arc<dyn EventListener>>; MAX_LISTENERS],
}

impl EventBus {
    /// Adds a listener for the life of the cluster. Panics if there are `MAX_LISTENERS` already.
    pub fn subscribe(&self, listener: Arc<dyn EventListener>) {
        let is_added = self.listeners.iter().any(|slot| slot.set(listener.clone()).is_ok());
        assert!(is_added, "an event bus has room for {MAX_LISTENERS} listeners");
    }

    pub fn emit(&self, event: Event<'_>) {
        for listener in self.listeners.iter().map_while(OnceLock::get) {
            listener.on_event(&event);
        }
    }
}

/// The connection that a request arrived on.
pub(crate) trait ConnectionInfo {
    /// The name of the Kafka listener, such as `PLAINTEXT`.
    fn listener(&self) -> &Arc<str>;
    fn client_address(&self) -> SocketAddr;
    fn local_address(&self) -> SocketAddr;
    /// Returns false once the client has closed the connection. This makes a system call.
    fn is_open(&self) -> bool;
}

#[derive(Clone, Copy)]
pub(crate) enum ThrottledParty<'a> {
    Client(QuotaClient<'a>),
    /// A new connection, of which only the address is known.
    Address(IpAddr),
}

/// An appended batch that has no producer id, so that the broker would not recognise a retry of it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NonIdempotentBatch {
    pub partition: TopicPartition,
    pub base_offset: Offset,
    pub base_timestamp: i64,
}

/// A batch that its producer is about to be told was written.
pub(crate) struct AcknowledgedBatch<'a> {
    pub client_id: &'a str,
    pub topic_id: TopicId,
    pub partition: &'a TopicPartition,
    pub replication_factor: usize,
    /// 1, or -1 for `all`.
    pub acks: i16,
    pub leader_epoch: LeaderEpoch,
    /// One past the batch's last record.
    pub end_offset: Offset,
}

/// Calls its argument for each partition of a fetch. A listener that does not need them pays nothing.
pub(crate) type FetchPositions<'a> = &'a dyn Fn(&mut dyn FnMut(FetchPosition<'_>));

/// Where a fetch reads one partition from.
pub(crate) struct FetchPosition<'a> {
    pub topic: &'a str,
    pub partition: i32,
    pub fetch_offset: Offset,
}
