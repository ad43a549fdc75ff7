//! Tests of what recordings cannot show: long timeouts, coordinator reloads and transactions. The conformance scenarios
//! cover the rest.

mod classic;
mod consumer;
mod migration;
mod offsets;
mod releases;
mod share;
mod streams;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use uuid::Uuid;

use super::{
    Assignment, ClassicGroupReply, ClientInfo, ConsumerHeartbeatParams, ConsumerHeartbeatResult,
    GroupCoordinatorConfig, GroupCoordinatorShard, JoinGroupError, JoinGroupParams, JoinGroupResult, MemberIdentity,
    OffsetAndMetadata, OffsetCommitParams, OperationContext, SupportedProtocol, SyncGroupParams,
};
use crate::config::{BrokerConfig, GroupOverrides, Properties};
use crate::coordinator::shard::{
    CoordinatorRecord, CoordinatorShard, DeferredReplyId, MetadataView, OperationResult, TopicSummary,
};
use crate::host::{Now, Random};
use crate::limit::Limits;
use crate::release::KafkaVersion;
use crate::wire::schema::{Encoding, SchemaWriter};
use crate::wire::{ErrorCode, KafkaError, Offset, ProducerEpoch, ProducerId, TopicId, TopicPartition};

const GROUP: &str = "billing";
const ORDERS: TopicId = TopicId(Uuid::from_u128(1));
const SESSION_TIMEOUT: Duration = Duration::from_secs(45);
const REBALANCE_TIMEOUT: Duration = Duration::from_secs(600);
const ONE_MS: Duration = Duration::from_millis(1);

/// A shard with its own log and clock. The cluster starts with one topic, `orders`, which has four partitions.
struct TestShard {
    coordinator: GroupCoordinatorShard,
    config: GroupCoordinatorConfig,
    now: Now,
    random: Random,
    topics: Topics,
    log: Vec<LogEntry>,
    replies: BTreeMap<DeferredReplyId, ClassicGroupReply>,
    last_reply_id: u64,
    events: Vec<String>,
}

enum LogEntry {
    Record(Option<ProducerId>, CoordinatorRecord),
    Marker(ProducerId, bool),
}

struct Topics(Vec<TopicSummary<'static>>);

impl TestShard {
    fn new() -> Self {
        Self::with(|_| {})
    }

    /// The release is 4.1 unless `configure` changes it, so a consumer group's first member has epoch 1.
    fn with(configure: impl FnOnce(&mut GroupCoordinatorConfig)) -> Self {
        let mut config = config_of(KafkaVersion::V4_1);
        configure(&mut config);
        let mut shard = Self {
            coordinator: GroupCoordinatorShard::new(Arc::new(config.clone()), &Limits::new(&BrokerConfig::default())),
            config,
            now: Now { wall_ms: 1_700_000_000_000, instant: Instant::now() },
            random: Random::from_seed(1),
            topics: Topics(vec![TopicSummary { name: "orders", id: ORDERS, partitions: 4 }]),
            log: Vec::new(),
            replies: BTreeMap::new(),
            last_reply_id: 0,
            events: Vec::new(),
        };
        shard.run(GroupCoordinatorShard::on_loaded);
        shard
    }

    fn of(kafka_version: KafkaVersion) -> Self {
        Self::with(|config| *config = config_of(kafka_version))
    }

    fn run<T>(&mut self, operation: impl FnOnce(&mut GroupCoordinatorShard, &mut OperationContext<'_>) -> T) -> T {
        let base_offset = self.log.len() as Offset;
        let result = OperationResult::default();
        let mut context =
            OperationContext { now: self.now, random: &self.random, metadata: &self.topics, base_offset, result };
        let outcome = operation(&mut self.coordinator, &mut context);
        let OperationResult { records, transaction, replies, events, .. } = context.result;
        self.log.extend(records.into_iter().map(|record| LogEntry::Record(transaction.map(|(id, _)| id), record)));
        self.replies.extend(replies);
        self.events.extend(events.iter().map(ToString::to_string));
        outcome
    }

    /// Advances the clock, and runs the timers at each deadline on the way, as the runtime does.
    fn advance(&mut self, time: Duration) {
        let end = self.now + time;
        while let Some(deadline) = self.coordinator.next_deadline().filter(|deadline| *deadline <= end.instant) {
            self.now = self.now + deadline.saturating_duration_since(self.now.instant);
            self.run(GroupCoordinatorShard::run_timers);
        }
        self.now = end;
    }

    /// Replaces the shard with one that is loaded from the log, as after a failover.
    fn reload(&mut self) {
        self.coordinator =
            GroupCoordinatorShard::new(Arc::new(self.config.clone()), &Limits::new(&BrokerConfig::default()));
        for (offset, entry) in (0..).zip(&self.log) {
            match entry {
                LogEntry::Record(transaction, record) => self.coordinator.replay(offset, *transaction, record).unwrap(),
                LogEntry::Marker(producer, committed) => self.coordinator.end_transaction(*producer, *committed),
            }
        }
        self.run(GroupCoordinatorShard::on_loaded);
    }

    /// Compacts the log: keeps the last record of each key, including tombstones.
    fn compact(&mut self) {
        let mut seen = Vec::new();
        self.log.reverse();
        self.log.retain(|entry| {
            let LogEntry::Record(_, CoordinatorRecord { key, .. }) = entry else { return true };
            seen.push(key.clone());
            !seen[..seen.len() - 1].contains(key)
        });
        self.log.reverse();
    }

    fn new_reply_id(&mut self) -> DeferredReplyId {
        self.last_reply_id += 1;
        DeferredReplyId(self.last_reply_id)
    }

    fn send_join(&mut self, join: JoinGroupParams<'_>) -> DeferredReplyId {
        let reply_id = self.new_reply_id();
        self.run(|coordinator, context| coordinator.classic_group_join(context, GROUP, join, reply_id));
        reply_id
    }

    /// Takes the reply to a JoinGroup, or returns None while the request is still waiting.
    fn join_reply(&mut self, reply_id: DeferredReplyId) -> Option<Result<JoinGroupResult, JoinGroupError>> {
        self.replies.remove(&reply_id).map(ClassicGroupReply::into_join)
    }

    fn joined(&mut self, reply_id: DeferredReplyId) -> JoinGroupResult {
        self.join_reply(reply_id).expect("the join is still waiting").unwrap()
    }

    fn join(&mut self, join: JoinGroupParams<'_>) -> JoinGroupResult {
        let reply_id = self.send_join(join);
        self.joined(reply_id)
    }

    /// Sends SyncGroup. If the member is the leader, it gives `assignment` to every member.
    fn sync(&mut self, joined: &JoinGroupResult, assignment: &[u8]) -> DeferredReplyId {
        let sync = SyncGroupParams {
            member: dynamic(&joined.member_id),
            generation: joined.generation,
            protocol_type: None,
            protocol: None,
            assignments: joined.members.iter().map(|member| (&*member.member_id, assignment)).collect(),
        };
        let reply_id = self.new_reply_id();
        self.run(|coordinator, context| coordinator.classic_group_sync(context, GROUP, sync, reply_id));
        reply_id
    }

    /// Creates a stable classic group with one member.
    fn stable_group_of_one(&mut self) -> JoinGroupResult {
        let joined = self.join(join(""));
        self.sync(&joined, b"");
        joined
    }

    fn heartbeat(&mut self, joined: &JoinGroupResult) -> Result<(), ErrorCode> {
        self.run(|coordinator, context| {
            coordinator.classic_group_heartbeat(context, GROUP, dynamic(&joined.member_id), joined.generation)
        })
    }

    fn leave(&mut self, member_id: &str) {
        assert_eq!(
            self.run(|coordinator, context| coordinator.classic_group_leave(context, GROUP, &[dynamic(member_id)])),
            [Ok(())]
        );
    }

    fn consumer_heartbeat(
        &mut self,
        heartbeat: ConsumerHeartbeatParams<'_>,
    ) -> Result<ConsumerHeartbeatResult, KafkaError> {
        self.run(|coordinator, context| coordinator.consumer_group_heartbeat(context, GROUP, heartbeat))
    }

    fn commit(&mut self, commit: OffsetCommitParams<'_>) -> Result<(), ErrorCode> {
        self.run(|coordinator, context| coordinator.commit_offsets(context, GROUP, commit))?.into_iter().collect()
    }

    fn committed(&self, require_stable: bool) -> Result<Option<Offset>, ErrorCode> {
        let offsets = self.coordinator.fetch_offsets(GROUP, None, -1)?;
        Ok(offsets.get(&TopicPartition::new("orders", 0), require_stable)?.map(|position| position.offset))
    }

    fn end_transaction(&mut self, producer: i64, committed: bool) {
        self.log.push(LogEntry::Marker(ProducerId(producer), committed));
        self.coordinator.end_transaction(ProducerId(producer), committed);
    }

    fn state(&self) -> &'static str {
        self.coordinator.list_groups().first().map_or("Dead", |listing| listing.state.name())
    }

    /// Returns everything that admin clients can see of the group.
    fn description(&self) -> String {
        let consumer = self.coordinator.describe_consumer_group(&self.topics, GROUP);
        format!("{:#?}", (self.coordinator.describe_classic_group(GROUP), consumer, self.committed(false)))
    }
}

impl MetadataView for Topics {
    fn topic(&self, name: &str) -> Option<TopicSummary<'_>> {
        self.topics().find(|topic| topic.name == name)
    }

    fn topic_by_id(&self, id: TopicId) -> Option<TopicSummary<'_>> {
        self.topics().find(|topic| topic.id == id)
    }

    fn topics(&self) -> Box<dyn Iterator<Item = TopicSummary<'_>> + '_> {
        Box::new(self.0.iter().copied())
    }

    fn group_overrides(&self, _: &str) -> Option<&GroupOverrides> {
        None
    }

    fn feature_level(&self, _: &str) -> i16 {
        1
    }
}

/// Returns the defaults, but with Kafka's own assignment interval in the releases that have one.
fn config_of(kafka_version: KafkaVersion) -> GroupCoordinatorConfig {
    let properties = Properties::from([("group.consumer.assignment.interval.ms".into(), "1000".into())]);
    GroupCoordinatorConfig::from_config(&BrokerConfig::new(kafka_version, &properties))
}

fn dynamic(member_id: &str) -> MemberIdentity<'_> {
    MemberIdentity { member_id, instance_id: None }
}

struct AllowAllTopics;

impl super::TopicAuthorizer for AllowAllTopics {
    fn may_describe(&self, _: &str) -> bool {
        true
    }
}

fn client() -> ClientInfo {
    ClientInfo { id: "app".into(), host: "/127.0.0.1".into() }
}

fn subscription(topic: &str) -> Bytes {
    SchemaWriter::versioned(0, Encoding::NonFlexible).array([topic], SchemaWriter::string).null().finish()
}

/// A JoinGroup from a consumer of `orders`.
fn join(member_id: &str) -> JoinGroupParams<'_> {
    JoinGroupParams {
        authorizer: &AllowAllTopics,
        member: dynamic(member_id),
        client: client(),
        session_timeout_ms: SESSION_TIMEOUT.as_millis() as i32,
        rebalance_timeout_ms: REBALANCE_TIMEOUT.as_millis() as i32,
        protocol_type: "consumer",
        protocols: vec![SupportedProtocol { name: "range".into(), metadata: subscription("orders") }],
        accepts_member_id_required: false,
        can_skip_assignment: true,
    }
}

fn heartbeat(member_id: &str, epoch: i32) -> ConsumerHeartbeatParams<'_> {
    ConsumerHeartbeatParams {
        member: dynamic(member_id),
        epoch,
        client: client(),
        authorizer: &AllowAllTopics,
        rack_id: None,
        rebalance_timeout_ms: None,
        topics: None,
        regex: None,
        assignor: None,
        owned: None,
    }
}

/// The first heartbeat of a consumer of `orders`.
fn first_heartbeat(member_id: &str) -> ConsumerHeartbeatParams<'_> {
    ConsumerHeartbeatParams {
        rebalance_timeout_ms: Some(REBALANCE_TIMEOUT.as_millis() as i32),
        topics: Some(["orders".into()].into()),
        owned: Some(Vec::new()),
        ..heartbeat(member_id, 0)
    }
}

fn orders(partitions: impl IntoIterator<Item = i32>) -> Option<Assignment> {
    Some(Assignment::from_topics([(ORDERS, partitions)]))
}

/// A commit for partition 0 of `orders`, from a client that is not a member.
fn commit(offset: Offset) -> OffsetCommitParams<'static> {
    let position = OffsetAndMetadata { offset, leader_epoch: None, metadata: "".into() };
    OffsetCommitParams {
        member: dynamic(""),
        generation: -1,
        supports_member_epoch: true,
        retention_ms: None,
        commit_times_ms: Default::default(),
        transaction: None,
        offsets: vec![(TopicPartition::new("orders", 0), position)],
    }
}

fn commit_by(joined: &JoinGroupResult, offset: Offset) -> OffsetCommitParams<'_> {
    OffsetCommitParams { member: dynamic(&joined.member_id), generation: joined.generation, ..commit(offset) }
}

fn transactional(producer: i64, commit: OffsetCommitParams<'_>) -> OffsetCommitParams<'_> {
    OffsetCommitParams { transaction: Some((ProducerId(producer), ProducerEpoch(0))), ..commit }
}
