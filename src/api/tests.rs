//! Requests through the whole pipeline: with injected faults, with stalled followers, and under unusual configs.

mod strict;
mod topic_ids;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::describe_quorum_request::{PartitionData, TopicData};
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::{
    ConsumerGroupHeartbeatRequest, CreateTopicsRequest, DescribeQuorumRequest, JoinGroupRequest, ListGroupsRequest,
};
use kafka_protocol::protocol::Request;

use super::convert::{text, topic_name};
use super::{ClientSession, dispatch, samples, table};
use crate::broker::ConnectionHandle;
use crate::cluster::ClusterState;
use crate::config::{AuthorizerSettings, ClusterSettings, PropertySetting, StartupOptions};
use crate::controller::{METADATA_TOPIC, MetadataRecord, OFFSETS_TOPIC};
use crate::fault::{Fault, api_name};
use crate::host::Host;
use crate::host::disk::MemoryDisk;
use crate::release::KafkaVersion;
use crate::wire::{BrokerId, ErrorCode, TopicId};

async fn start() -> (Arc<ClusterState>, ClientSession) {
    start_with(None).await
}

pub(super) async fn start_with(authorizer: Option<AuthorizerSettings>) -> (Arc<ClusterState>, ClientSession) {
    start_as(KafkaVersion::default(), authorizer).await
}

pub(super) async fn start_as(
    release: KafkaVersion,
    authorizer: Option<AuthorizerSettings>,
) -> (Arc<ClusterState>, ClientSession) {
    let options = StartupOptions { kafka_version: Some(release), ..StartupOptions::default() };
    let (cluster, session) =
        start_from(ClusterSettings { authorizer, ..ClusterSettings::resolve(&[options]).unwrap() }).await;
    if release == KafkaVersion::V4_1 {
        // Otherwise every request about share groups is refused before anything else is looked at.
        let enable = MetadataRecord::FeatureLevel { name: "share.version".into(), level: 1 };
        cluster.metadata.change(|transaction| transaction.records.push(enable)).unwrap();
    }
    (cluster, session)
}

async fn start_from(settings: ClusterSettings) -> (Arc<ClusterState>, ClientSession) {
    let settings = ClusterSettings { listeners: Vec::new(), ..settings };
    let host = Host { disk: Arc::new(MemoryDisk::default()), ..Host::system() };
    let cluster = ClusterState::start(&settings, "/data".as_ref(), host).await.unwrap();
    let broker = cluster.lifecycle.broker(BrokerId(1)).await.unwrap();
    let address = "127.0.0.1:1".parse().unwrap();
    (cluster, ClientSession::new(broker, "PLAINTEXT".into(), address, address, ConnectionHandle::new(|| true)))
}

fn sample_topic(session: &ClientSession) -> TopicId {
    session.broker.auto_create_topic(samples::NAME).unwrap();
    session.broker.image().topic(samples::NAME).unwrap().id
}

pub(super) async fn call<R: Request>(session: &ClientSession, request: R) -> R::Response {
    let response =
        dispatch(session, samples::encode_request(&request, R::VERSIONS.max)).await.into_result().unwrap().unwrap();
    samples::decode_response::<R>(response.bytes.freeze(), R::VERSIONS.max)
}

#[tokio::test]
async fn a_refused_item_has_no_effect_and_leaves_the_others_alone() {
    let (cluster, session) = start().await;
    cluster.admin.faults.add(Fault::error("POLICY_VIOLATION").api("CreateTopics").topic("secret")).unwrap();
    let topic =
        |name| CreatableTopic::default().with_name(topic_name(name)).with_num_partitions(1).with_replication_factor(1);

    let response =
        call(&session, CreateTopicsRequest::default().with_topics(vec![topic("secret"), topic("open")])).await;

    let codes: Vec<_> = response.topics.iter().map(|topic| topic.error_code).collect();
    assert_eq!(codes, [ErrorCode::PolicyViolation.code(), 0]);
    assert_eq!(Vec::from_iter(session.broker.image().topics().map(|topic| &*topic.name)), ["open"]);
}

#[test]
fn a_served_api_has_every_version_of_every_release() {
    for (api, release) in table::entries().flat_map(|api| KafkaVersion::ALL.map(|release| (api, release))) {
        assert!(api.versions(release).eq(release.api_versions(api.key)), "{} of {release}", api_name(api.key));
    }
}

#[tokio::test]
async fn every_api_answers_an_injected_error_at_every_version() {
    let mut without_error = BTreeSet::new();
    for release in KafkaVersion::ALL {
        let (cluster, session) = start_as(release, None).await;
        let topic = sample_topic(&session);
        for api in table::entries() {
            cluster.admin.faults.add(Fault::error("POLICY_VIOLATION").api(api_name(api.key)).always()).unwrap();
            for version in api.versions(release) {
                let response = dispatch(&session, (api.sample)(version, topic)).await.into_result().unwrap().unwrap();
                let codes = (api.decode_error_codes)(response.bytes.freeze(), version);
                if !codes.contains(&ErrorCode::PolicyViolation.code()) {
                    without_error.insert(format!("{release} {} v{version}", api_name(api.key)));
                }
            }
        }
    }
    // These versions of DescribeLogDirs have no top-level error code, only one for each directory. As 3.9, the consumer
    // protocol is refused before any group is looked at.
    let expected = [
        "3.9 ConsumerGroupDescribe v0",
        "3.9 DescribeLogDirs v0",
        "3.9 DescribeLogDirs v1",
        "3.9 DescribeLogDirs v2",
        "4.1 DescribeLogDirs v1",
        "4.1 DescribeLogDirs v2",
        "4.4 DescribeLogDirs v1",
        "4.4 DescribeLogDirs v2",
    ];
    assert_eq!(Vec::from_iter(without_error), expected);
}

#[tokio::test]
async fn a_fault_that_is_accepted_for_a_topic_or_a_partition_can_fire_at_every_version() {
    for release in KafkaVersion::ALL {
        let (cluster, session) = start_as(release, None).await;
        let topic = sample_topic(&session);
        for (api, version) in table::entries().flat_map(|api| api.versions(release).map(move |it| (api, it))) {
            let name = api_name(api.key);
            let is_for_brokers = name == "AddPartitionsToTxn" && version >= 4;
            let fault = || Fault::disconnect().api(&name);
            for fault in [fault().topic(samples::NAME), fault().partition(1)] {
                if !is_for_brokers && cluster.admin.faults.add(fault.clone()).is_ok() {
                    let outcome = dispatch(&session, (api.sample)(version, topic)).await;
                    assert!(outcome.into_result().is_err(), "{fault:?} did not fire at version {version}");
                }
            }
        }
    }
}

#[tokio::test]
async fn member_ids_are_given_and_groups_listed_while_nothing_can_be_committed() {
    let two = ClusterSettings::resolve(&[StartupOptions { brokers: Some(2), ..StartupOptions::default() }]).unwrap();
    let (cluster, session) = start_from(two).await;
    session.broker.auto_create_topic(OFFSETS_TOPIC).unwrap();
    let join = |group_id| {
        JoinGroupRequest::default()
            .with_group_id(text(group_id).into())
            .with_session_timeout_ms(45_000)
            .with_protocol_type(text("consumer"))
            .with_protocols(vec![JoinGroupRequestProtocol::default()])
    };
    // Both group ids map to offsets partition 48, which broker 1 leads.
    let older = "0";
    let newer = "b";
    call(&session, join(older)).await;
    // ListGroups waits only briefly for the group's record to commit, and omits the group until it has.
    while call(&session, ListGroupsRequest::default()).await.groups.is_empty() {
        tokio::task::yield_now().await;
    }
    cluster.lifecycle.set_stalled(BrokerId(2), true).await.unwrap();

    assert_eq!(call(&session, join(newer)).await.error_code, ErrorCode::MemberIdRequired.code());
    let listed = call(&session, ListGroupsRequest::default()).await.groups;
    assert!(listed.iter().any(|group| group.group_id.as_str() == older));
}

#[tokio::test]
async fn a_heartbeat_that_is_held_up_while_its_protocol_is_turned_on_still_needs_its_acl() {
    let (cluster, session) = start_with(Some(AuthorizerSettings::default())).await;
    let set_level = |level| {
        cluster
            .metadata
            .change(|transaction| {
                transaction.records.push(MetadataRecord::FeatureLevel { name: "group.version".into(), level })
            })
            .unwrap()
    };
    let heartbeat = || call(&session, ConsumerGroupHeartbeatRequest::default().with_group_id(text("billing").into()));
    set_level(0);
    assert_eq!(heartbeat().await.error_code, ErrorCode::UnsupportedVersion.code());
    cluster.admin.faults.add(Fault::delay(Duration::from_millis(20))).unwrap();

    let (response, ()) = tokio::join!(heartbeat(), async { set_level(1) });

    assert_eq!(response.error_code, ErrorCode::GroupAuthorizationFailed.code());
}

#[tokio::test]
async fn describe_quorum_names_the_first_configured_controller_listener() {
    let names = PropertySetting {
        name: "controller.listener.names".into(),
        value: "KRAFT,SPARE".into(),
        origin: "test".into(),
    };
    let options = StartupOptions { set: vec![names], ..StartupOptions::default() };
    let (_cluster, session) = start_from(ClusterSettings::resolve(&[options]).unwrap()).await;
    let topic = TopicData::default()
        .with_topic_name(topic_name(METADATA_TOPIC))
        .with_partitions(vec![PartitionData::default()]);

    let response = call(&session, DescribeQuorumRequest::default().with_topics(vec![topic])).await;

    assert_eq!((response.error_code, response.nodes.len()), (0, 1));
    assert!(response.nodes[0].listeners.iter().all(|listener| listener.name.as_str() == "KRAFT"));
}

#[tokio::test]
async fn every_version_is_muted_by_a_quota_and_the_latest_says_for_how_long() {
    let (mut never_muted, mut never_told) = (BTreeSet::new(), BTreeSet::new());
    for release in KafkaVersion::ALL {
        let (cluster, session) = start_as(release, None).await;
        let topic = sample_topic(&session);
        let (entity, quotas) = ([("user".into(), None)].into(), [("request_percentage", Some(1e-12))].into());
        cluster.metadata.change(|transaction| transaction.alter_quotas(&entity, &quotas)).unwrap().unwrap();
        for api in table::entries() {
            // The fault keeps the samples from waiting, and from changing the cluster.
            cluster.admin.faults.add(Fault::error("POLICY_VIOLATION").api(api_name(api.key)).always()).unwrap();
            for version in api.versions(release) {
                let response = dispatch(&session, (api.sample)(version, topic)).await.into_result().unwrap().unwrap();
                let is_told = response.bytes.windows(4).any(|bytes| bytes == 1000_i32.to_be_bytes());
                if session.take_mute_time() != Some(Duration::from_secs(1)) {
                    never_muted.insert(api_name(api.key));
                } else if !is_told && version == *api.versions(release).end() {
                    never_told.insert(api_name(api.key));
                }
            }
        }
    }
    assert_eq!(Vec::from_iter(never_muted), ["SaslAuthenticate", "SaslHandshake", "WriteTxnMarkers"]);
    let without_the_field = [
        "DeleteShareGroupState",
        "DescribeQuorum",
        "InitializeShareGroupState",
        "ReadShareGroupState",
        "ReadShareGroupStateSummary",
        "WriteShareGroupState",
    ];
    assert_eq!(Vec::from_iter(never_told), without_the_field);
}
