//! The windows of `--strict`, on a simulated clock, so that each test can stand just inside one and just past it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{
    AlterClientQuotasRequest, AlterUserScramCredentialsRequest, CreateAclsRequest, CreatePartitionsRequest,
    CreateTopicsRequest, DeleteTopicsRequest, DescribeClientQuotasRequest, DescribeConfigsRequest,
    DescribeUserScramCredentialsRequest, FindCoordinatorRequest, HeartbeatRequest, IncrementalAlterConfigsRequest,
    InitProducerIdRequest, JoinGroupRequest, ListGroupsRequest, ListOffsetsRequest, MetadataRequest,
    alter_client_quotas_request as quotas, alter_user_scram_credentials_request as scram,
    incremental_alter_configs_request as configs, join_group_request::JoinGroupRequestProtocol,
};
use tokio::time::{Instant, sleep};

use super::call;
use crate::api::ClientSession;
use crate::api::convert::{text, topic_name};
use crate::broker::ConnectionHandle;
use crate::cluster::ClusterState;
use crate::config::{AlterConfigOp, ClusterSettings, ConfigAlteration, PropertySetting, StartupOptions};
use crate::controller::{NewTopic, OFFSETS_TOPIC, PartitionRegistration, TRANSACTIONS_TOPIC};
use crate::host::{Disk, Host, disk::MemoryDisk};
use crate::observe::findings::FindingKind;
use crate::wire::batch::testing::TestBatch;
use crate::wire::{BrokerId, ErrorCode, ProducerIdAndEpoch, TopicPartition, TransactionVersion};

const WINDOW: Duration = Duration::from_millis(250);
const SESSION: Duration = Duration::from_secs(9);
const TICK: Duration = Duration::from_millis(2);
const TOPIC_RESOURCE: i8 = 2;
const LOADING: i16 = 14;
const UNAVAILABLE: i16 = 15;

/// A strict cluster that was started with the topic `orders`, and a connection to its first broker.
struct Strict {
    cluster: Arc<ClusterState>,
    session: ClientSession,
    disk: Arc<MemoryDisk>,
}

#[tokio::test(start_paused = true)]
async fn topics_and_partitions_are_listed_as_they_were_until_the_window_ends() {
    let strict = Strict::start(1, &[]).await;
    let list = async || strict.list().await;

    assert_eq!(strict.create("prices").await, 0);
    assert_eq!(around(WINDOW, list).await, ["orders:1", "orders:1 prices:1"]);
    let growth = CreatePartitionsTopic::default().with_name(topic_name("prices")).with_count(3).with_assignments(None);
    call(&strict.session, CreatePartitionsRequest::default().with_topics(vec![growth])).await;
    assert_eq!(around(WINDOW, list).await, ["orders:1 prices:1", "orders:1 prices:3"]);
    assert_eq!(strict.delete("orders").await, 0);
    assert_eq!(around(WINDOW, list).await, ["orders:1 prices:3", "prices:3"]);

    strict.assert_races(&["creation of the topic \"prices\"", "growth of the topic", "deletion of the topic"]).await;
}

#[tokio::test(start_paused = true)]
async fn the_controller_answers_from_every_change_and_the_brokers_get_them_in_order() {
    let strict = Strict::start(1, &[]).await;
    strict.create("prices").await;
    assert_eq!(strict.create("prices").await, ErrorCode::TopicAlreadyExists.code());
    sleep(WINDOW / 2).await;
    assert_eq!(strict.delete("prices").await, 0);
    assert_eq!(strict.delete("prices").await, ErrorCode::UnknownTopicOrPartition.code());

    assert_eq!(around(WINDOW / 2, async || strict.list().await).await, ["orders:1", "orders:1 prices:1"]);
    sleep(WINDOW / 2).await;
    assert_eq!(strict.list().await, "orders:1");
}

#[tokio::test(start_paused = true)]
async fn a_topic_is_described_with_its_old_configs_and_obeys_them() {
    let strict = Strict::start(1, &[]).await;
    let limit = configs::AlterableConfig::default().with_name(text("max.message.bytes")).with_value(Some(text("1")));
    let resource = configs::AlterConfigsResource::default().with_resource_type(TOPIC_RESOURCE);
    let resource = resource.with_resource_name(text("orders")).with_configs(vec![limit]);
    call(&strict.session, IncrementalAlterConfigsRequest::default().with_resources(vec![resource])).await;

    let seen = around(WINDOW, async || {
        let resource = DescribeConfigsResource::default().with_resource_type(TOPIC_RESOURCE);
        let resource =
            resource.with_resource_name(text("orders")).with_configuration_keys(Some(vec![text("max.message.bytes")]));
        let described = call(&strict.session, DescribeConfigsRequest::default().with_resources(vec![resource])).await;
        (described.results[0].configs[0].value.as_deref() == Some("1"), strict.produce("orders").await)
    });

    assert_eq!(seen.await, [(false, true), (true, false)]);
    strict.assert_races(&["DescribeConfigs after a change to the configs of the topic \"orders\""]).await;
}

#[tokio::test(start_paused = true)]
async fn the_old_acls_are_enforced() {
    let authorizer = ("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer");
    let strict = Strict::start(1, &[authorizer, ("allow.everyone.if.no.acl.found", "true")]).await;
    let topic = AclCreation::default().with_resource_type(2).with_resource_name(text("orders"));
    let for_another = topic.with_resource_pattern_type(3).with_principal(text("User:ann")).with_host(text("*"));
    let allow_all = for_another.with_operation(2).with_permission_type(3);
    call(&strict.session, CreateAclsRequest::default().with_creations(vec![allow_all])).await;

    let seen = around(WINDOW, async || strict.look_up("orders").await).await;

    assert_eq!(seen, [0, ErrorCode::TopicAuthorizationFailed.code()]);
    strict.assert_races(&["Metadata after a change to the ACLs"]).await;
}

#[tokio::test(start_paused = true)]
async fn users_and_quotas_are_described_as_they_were() {
    let strict = Strict::start(1, &[]).await;
    let user = scram::ScramCredentialUpsertion::default().with_name(text("ann")).with_mechanism(1);
    let user = user.with_iterations(4096).with_salt("salt".into()).with_salted_password(vec![0; 32].into());
    call(&strict.session, AlterUserScramCredentialsRequest::default().with_upsertions(vec![user])).await;
    let entity = quotas::EntityData::default().with_entity_type(text("user")).with_entity_name(Some(text("ann")));
    let rate = quotas::OpData::default().with_key(text("producer_byte_rate")).with_value(1024.0);
    let entry = quotas::EntryData::default().with_entity(vec![entity]).with_ops(vec![rate]);
    call(&strict.session, AlterClientQuotasRequest::default().with_entries(vec![entry])).await;

    let seen = around(WINDOW, async || {
        let users = call(&strict.session, DescribeUserScramCredentialsRequest::default().with_users(None)).await;
        let quotas = call(&strict.session, DescribeClientQuotasRequest::default()).await;
        (users.results.len(), quotas.entries.unwrap().len())
    });

    assert_eq!(seen.await, [(0, 0), (1, 1)]);
    strict.assert_races(&["a change to the SCRAM users", "a change to the quotas"]).await;
}

#[tokio::test(start_paused = true)]
async fn an_auto_created_topic_and_a_request_for_another_topic_are_no_findings() {
    let strict = Strict::start(1, &[]).await;
    strict.create("prices").await;

    assert_eq!(strict.look_up("orders").await, 0);
    strict.look_up("automatic").await;
    assert_eq!(around(WINDOW, async || strict.look_up("automatic").await).await, [3, 0]);

    strict.assert_races(&[]).await;
}

#[tokio::test(start_paused = true)]
async fn a_coordinator_is_unavailable_then_loading_and_then_delays_the_first_rebalance() {
    let strict = Strict::start(1, &[]).await;
    let session = &strict.session;
    let find = FindCoordinatorRequest::default().with_coordinator_keys(vec![text("g")]);
    let find = async || call(session, find.clone()).await.coordinators[0].error_code;
    let heartbeat = HeartbeatRequest::default().with_group_id(text("g").into());
    let join = JoinGroupRequest::default().with_group_id(text("g").into()).with_protocol_type(text("connect"));
    let join = join.with_session_timeout_ms(45_000).with_rebalance_timeout_ms(45_000);
    let join = join.with_protocols(vec![JoinGroupRequestProtocol::default().with_name(text("default"))]);

    assert_eq!(find().await, UNAVAILABLE);
    assert_eq!(around(WINDOW, find).await, [UNAVAILABLE, 0]);
    assert_eq!(call(session, join.clone()).await.error_code, LOADING);
    assert_eq!(call(session, heartbeat).await.error_code, 0);
    let list = async || call(session, ListGroupsRequest::default()).await.error_code;
    assert_eq!(around(WINDOW - TICK, list).await, [LOADING, 0]);

    let member_id = call(session, join.clone()).await.member_id;
    let asked = Instant::now();
    assert_eq!(call(session, join.with_member_id(member_id)).await.error_code, 0);
    assert_eq!(asked.elapsed().as_secs(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_broker_has_no_producer_id_for_the_first_client_that_asks() {
    let strict = Strict::start(1, &[]).await;
    let request = InitProducerIdRequest::default().with_transactional_id(None);
    let init = async || call(&strict.session, request.clone()).await.error_code;
    sleep(SESSION).await;

    assert_eq!(init().await, LOADING);
    assert_eq!(around(WINDOW, init).await, [LOADING, 0]);
}

#[tokio::test(start_paused = true)]
async fn markers_follow_the_end_of_a_transaction_and_its_producer_must_wait_for_them() {
    let strict = Strict::start(1, &[]).await;
    let producer = strict.begin_transaction().await;
    let broker = &strict.session.broker;
    broker.end_transaction("t", producer, true, TransactionVersion::V1).await.unwrap();

    let seen = around(WINDOW, async || (strict.end_offset().await, strict.add_partition(producer).await)).await;

    assert_eq!(seen, [(0, Err(ErrorCode::ConcurrentTransactions)), (1, Ok(()))]);
    strict.assert_races(&["end offset of orders-0 after the end of a transaction"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_holds_the_markers_of_a_transaction_that_has_ended() {
    let strict = Strict::start(1, &[]).await;
    let producer = strict.begin_transaction().await;
    strict.session.broker.end_transaction("t", producer, true, TransactionVersion::V1).await.unwrap();
    let ended = Instant::now();

    strict.cluster.admin.snapshot.write("/snapshot".as_ref()).await.unwrap();

    assert_eq!(strict.end_offset().await, 1);
    assert!(ended.elapsed() < WINDOW);
}

#[tokio::test(start_paused = true)]
async fn a_crashed_broker_leads_until_its_session_has_timed_out() {
    let strict = Strict::start(3, &[]).await;
    let lifecycle = &strict.cluster.lifecycle;
    lifecycle.lead(BrokerId(2), "orders", 0).await.unwrap();
    // The session of an earlier crash must not count.
    lifecycle.crash_broker(BrokerId(2)).await.unwrap();
    lifecycle.start_broker(BrokerId(2)).await.unwrap();
    lifecycle.lead(BrokerId(2), "orders", 0).await.unwrap();

    lifecycle.crash_broker(BrokerId(2)).await.unwrap();

    let seen = around(SESSION + WINDOW, async || {
        let metadata = call(&strict.session, MetadataRequest::default().with_topics(None)).await;
        let partition = &metadata.topics[0].partitions[0];
        (metadata.brokers.len(), partition.leader_id.0 == 2, partition.isr_nodes.len())
    });
    assert_eq!(seen.await, [(3, true, 3), (2, false, 2)]);
    strict.assert_races(&[]).await;
}

#[tokio::test(start_paused = true)]
async fn an_unclean_election_waits_for_its_interval() {
    let strict = Strict::start(3, &[]).await;
    let started = Instant::now();
    let lifecycle = &strict.cluster.lifecycle;
    for id in [1, 2, 3] {
        lifecycle.stop_broker(BrokerId(id)).await.unwrap();
    }
    lifecycle.start_broker(BrokerId(1)).await.unwrap();
    let allow = vec![("unclean.leader.election.enable".to_owned(), AlterConfigOp::Set("true".to_owned()))];

    strict.cluster.admin.topics.alter_configs("orders", &ConfigAlteration::Incremental(allow)).unwrap();

    let left = Duration::from_secs(300) + WINDOW - started.elapsed();
    assert_eq!(around(left, async || strict.partition("orders").leader).await, [None, Some(BrokerId(1))]);
}

#[tokio::test(start_paused = true)]
async fn the_seed_decides_the_placement_and_the_controllers_that_are_named() {
    let run = async |seed| {
        let strict = Strict::start(3, &[("ottla.placement.seed", seed)]).await;
        let mut controllers = Vec::new();
        for _ in 0..30 {
            controllers.push(call(&strict.session, MetadataRequest::default()).await.controller_id.0);
        }
        (strict.partition("orders").replicas, controllers)
    };
    let mut leaders = BTreeSet::new();

    for seed in ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9"] {
        let (replicas, controllers) = run(seed).await;
        assert_eq!(run(seed).await, (replicas.clone(), controllers.clone()));
        assert_eq!(BTreeSet::from_iter(controllers), [1, 2, 3].into());
        leaders.insert(replicas[0]);
    }

    assert_eq!(leaders.len(), 3);
}

#[tokio::test(start_paused = true)]
async fn control_operations_are_in_force_when_they_return() {
    let strict = Strict::start(1, &[]).await;
    let admin = &strict.cluster.admin;
    strict.begin_transaction().await;
    let began = Instant::now();

    assert!(admin.coordinators.expire_transaction("t").await.unwrap());
    assert_eq!(strict.end_offset().await, 1);
    strict.create("earlier").await;
    admin.topics.create(&NewTopic::for_auto_creation("prices", &strict.cluster.metadata.image())).unwrap();
    assert_eq!(strict.list().await, "earlier:1 orders:1 prices:1");
    strict.delete("earlier").await;
    admin.snapshot.write("/snapshot".as_ref()).await.unwrap();
    assert_eq!(strict.list().await, "orders:1 prices:1");
    strict.create("late").await;
    admin.reset.run().await.unwrap();
    assert_eq!(strict.list().await, "orders:1");
    strict.create_now(OFFSETS_TOPIC);
    let error = admin.coordinators.expire_group("g").await.unwrap_err().to_string();
    assert!(error.contains("\"g\""), "{error}");

    assert!(began.elapsed() < WINDOW);
    sleep(2 * WINDOW).await;
    assert_eq!(strict.list().await, "orders:1");
}

#[tokio::test(start_paused = true)]
async fn a_topic_that_is_created_again_gets_none_of_the_old_records() {
    let strict = Strict::start(3, &[]).await;
    let has_dir = |broker| strict.disk.metadata(format!("/data/broker-{broker}/orders-0").as_ref()).is_ok();
    assert!(strict.produce("orders").await && has_dir(1) && has_dir(3));
    strict.cluster.lifecycle.crash_broker(BrokerId(3)).await.unwrap();

    strict.delete("orders").await;
    let topic = CreatableTopic::default().with_name(topic_name("orders")).with_num_partitions(1);
    let request = CreateTopicsRequest::default().with_topics(vec![topic.with_replication_factor(3)]);
    assert_eq!(call(&strict.session, request).await.topics[0].error_code, 0);

    // A process that is killed now must not find the directory, nor must the broker that is down.
    assert!(!has_dir(1));
    strict.cluster.lifecycle.start_broker(BrokerId(3)).await.unwrap();
    assert!(!has_dir(3));
}

#[tokio::test(start_paused = true)]
async fn explicit_settings_win() {
    let set = [("ottla.propagation.delay.ms", "0"), ("group.initial.rebalance.delay.ms", "7")];
    let strict = Strict::start(1, &set).await;

    strict.create("prices").await;

    assert_eq!(strict.list().await, "orders:1 prices:1");
    let config = &strict.session.broker.group_coordinator_config;
    assert_eq!((config.group_initial_rebalance_delay_ms, config.group_consumer_heartbeat_interval_ms), (7, 5000));
}

/// Returns what `observe` sees just before `window` has passed, and just after.
async fn around<T>(window: Duration, observe: impl AsyncFn() -> T) -> [T; 2] {
    let end = Instant::now() + window;
    tokio::time::sleep_until(end - TICK).await;
    let before = observe().await;
    tokio::time::sleep_until(end + TICK).await;
    [before, observe().await]
}

impl Strict {
    async fn start(brokers: usize, set: &[(&str, &str)]) -> Self {
        let setting = |(name, value): &(&str, &str)| PropertySetting {
            name: name.to_string(),
            value: value.to_string(),
            origin: "the test".to_owned(),
        };
        let options = StartupOptions {
            strict: true,
            brokers: Some(brokers),
            listen: Some("127.0.0.1:0".parse().unwrap()),
            topics: vec![format!("orders:1:{brokers}").parse().unwrap()],
            set: set.iter().map(setting).collect(),
            ..StartupOptions::default()
        };
        let settings = ClusterSettings::resolve(&[options]).unwrap();
        let disk = Arc::<MemoryDisk>::default();
        let cluster = ClusterState::start(&settings, "/data".as_ref(), Host::simulated(0, disk.clone())).await.unwrap();
        let broker = cluster.lifecycle.broker(BrokerId(1)).await.unwrap();
        let address = "127.0.0.1:1".parse().unwrap();
        let session = ClientSession::new(broker, "PLAINTEXT".into(), address, address, ConnectionHandle::new(|| true));
        Self { cluster, session, disk }
    }

    async fn create(&self, name: &str) -> i16 {
        let topic = CreatableTopic::default().with_name(topic_name(name)).with_num_partitions(1);
        let request = CreateTopicsRequest::default().with_topics(vec![topic.with_replication_factor(1)]);
        call(&self.session, request).await.topics[0].error_code
    }

    fn create_now(&self, name: &str) {
        let created =
            self.cluster.metadata.change_now(|it| it.create_topic(&NewTopic::for_auto_creation(name, it.image)));
        created.unwrap().unwrap();
    }

    async fn delete(&self, name: &str) -> i16 {
        let topic = kafka_protocol::messages::delete_topics_request::DeleteTopicState::default();
        let request = DeleteTopicsRequest::default().with_topics(vec![topic.with_name(Some(topic_name(name)))]);
        call(&self.session, request).await.responses[0].error_code
    }

    /// Lists the topics that are not internal, each with its number of partitions.
    async fn list(&self) -> String {
        let topics = call(&self.session, MetadataRequest::default().with_topics(None)).await.topics;
        let external = topics.iter().filter(|topic| !topic.is_internal);
        Vec::from_iter(external.map(|it| format!("{}:{}", it.name.as_deref().unwrap(), it.partitions.len()))).join(" ")
    }

    async fn look_up(&self, name: &str) -> i16 {
        let topic = MetadataRequestTopic::default().with_name(Some(topic_name(name)));
        call(&self.session, MetadataRequest::default().with_topics(Some(vec![topic]))).await.topics[0].error_code
    }

    fn partition(&self, topic: &str) -> PartitionRegistration {
        self.cluster.metadata.image().topic(topic).unwrap().partitions[0].clone()
    }

    async fn produce(&self, topic: &str) -> bool {
        self.cluster.admin.records.produce(topic, vec![(0, TestBatch::of(["a"]).build())]).await.is_ok()
    }

    async fn end_offset(&self) -> i64 {
        let latest = ListOffsetsPartition::default().with_timestamp(-1);
        let topic = ListOffsetsTopic::default().with_name(topic_name("orders")).with_partitions(vec![latest]);
        let request = ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(vec![topic]);
        call(&self.session, request).await.topics[0].partitions[0].offset
    }

    /// Begins a transaction of the id `t` on `orders-0`.
    async fn begin_transaction(&self) -> ProducerIdAndEpoch {
        self.create_now(TRANSACTIONS_TOPIC);
        loop {
            match self.session.broker.init_transactional_producer("t", 60_000, None).await {
                Err(ErrorCode::CoordinatorLoadInProgress) => sleep(WINDOW).await,
                producer => return self.add_partition(producer.unwrap()).await.and(producer).unwrap(),
            }
        }
    }

    async fn add_partition(&self, producer: ProducerIdAndEpoch) -> Result<(), ErrorCode> {
        let partitions = [TopicPartition::new("orders", 0)];
        self.session.broker.add_partitions_to_transaction("t", producer, &partitions, TransactionVersion::V1).await
    }

    /// Asserts that there is one `stale-read` finding for each of `parts`, and no other.
    async fn assert_races(&self, parts: &[&str]) {
        let mut findings = self.cluster.findings.list().await;
        findings.retain(|finding| finding.kind == FindingKind::StaleRead);
        let is_reported = |part: &&str| findings.iter().any(|finding| finding.message.contains(part));
        assert!(findings.len() == parts.len() && parts.iter().all(is_reported), "{findings:#?}");
    }
}
