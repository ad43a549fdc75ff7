//! Every API in the table, as a user without an ACL sees it.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kafka_protocol::messages::{
    CreateAclsRequest, DescribeTopicPartitionsRequest, InitProducerIdRequest, ListGroupsRequest,
    ListTransactionsRequest, MetadataRequest, OffsetCommitRequest,
};
use kafka_protocol::protocol::Request;

use crate::api::convert::{text, topic_name};
use crate::api::pipeline::authorize::check_acls;
use crate::api::tests::{call, start_as, start_with};
use crate::api::{AclOperation, ClientSession, RequiredAcls, Resource, dispatch, samples, table};
use crate::cluster::ClusterState;
use crate::config::AuthorizerSettings;
use crate::controller::{NewTopic, OFFSETS_TOPIC, TRANSACTIONS_TOPIC, TopicLayout};
use crate::fault::api_name;
use crate::release::KafkaVersion;
use crate::security::acl::{AclPermissionType, PatternType, ResourceType};
use crate::wire::{ErrorCode, Offset};

const SECRET: &str = "confidential";
const DENIALS: [ErrorCode; 4] = [
    ErrorCode::TopicAuthorizationFailed,
    ErrorCode::GroupAuthorizationFailed,
    ErrorCode::ClusterAuthorizationFailed,
    ErrorCode::TransactionalIdAuthorizationFailed,
];

#[tokio::test]
async fn a_user_without_an_acl_is_denied_by_every_api_and_changes_nothing() {
    for release in KafkaVersion::ALL {
        check_that_every_api_denies(release).await;
    }
}

async fn check_that_every_api_denies(release: KafkaVersion) {
    let (_nodes, mut session) = start_as_super_user(release, samples::NAME).await;
    session.principal = "User:nobody".into();
    let topic = session.broker.image().topic(samples::NAME).unwrap().id;
    let before = durable_state(&session);

    let mut undenied = BTreeSet::new();
    for entry in table::entries().filter(|entry| !api_name(entry.key).starts_with("Sasl")) {
        for version in entry.versions(release) {
            let response = dispatch(&session, (entry.sample)(version, topic)).await.into_result().unwrap().unwrap();
            let codes = (entry.decode_error_codes)(response.bytes.freeze(), version);
            // These versions respond with an empty list of directories, and have no field for the error.
            let is_empty = api_name(entry.key) == "DescribeLogDirs" && codes == [0];
            // As 3.9, the consumer protocol is refused before its ACLs are checked.
            let is_off = release == KafkaVersion::V3_9
                && api_name(entry.key).starts_with("ConsumerGroup")
                && codes == [ErrorCode::UnsupportedVersion.code()];
            if !is_empty && !is_off && !DENIALS.iter().any(|denial| codes.contains(&denial.code())) {
                undenied.insert(api_name(entry.key));
            }
        }
    }

    assert_eq!(Vec::from_iter(undenied), ["ApiVersions", "DescribeCluster", "ListGroups", "ListTransactions"]);
    assert_eq!(durable_state(&session), before);
}

#[tokio::test]
async fn no_listing_shows_anything_to_a_user_without_an_acl() {
    let (_nodes, mut session) = start_as_super_user(KafkaVersion::default(), SECRET).await;
    assert_eq!(listings_with_the_secret(&session).await, 4);

    session.principal = "User:nobody".into();

    assert_eq!(listings_with_the_secret(&session).await, 0);
}

#[tokio::test]
async fn a_resource_is_allowed_only_if_each_of_its_operations_is_allowed() {
    let (_nodes, mut session) = start_with(Some(AuthorizerSettings {
        super_users: ["User:ANONYMOUS".to_owned()].into(),
        ..Default::default()
    }))
    .await;
    let may_read = AclCreation::default()
        .with_resource_type(ResourceType::Topic as i8)
        .with_resource_name(text("orders"))
        .with_resource_pattern_type(PatternType::Literal as i8)
        .with_principal(text("User:ann"))
        .with_host(text("*"))
        .with_operation(AclOperation::Read as i8)
        .with_permission_type(AclPermissionType::Allow as i8);
    call(&session, CreateAclsRequest::default().with_creations(vec![may_read])).await;
    session.principal = "User:ann".into();
    let is_allowed = |operations: &[AclOperation]| {
        let mut acls = RequiredAcls::new(&session, 0);
        operations.iter().for_each(|operation| acls.require_for_items(*operation, Resource::Topic("orders")));
        check_acls(&acls, 0).check(Resource::Topic("orders"), None).is_ok()
    };

    assert!(is_allowed(&[AclOperation::Read, AclOperation::Describe]));
    assert!(!is_allowed(&[AclOperation::Read, AclOperation::Delete]));
    assert!(!is_allowed(&[AclOperation::Delete, AclOperation::Read]));
}

/// Starts a cluster with a topic, a group and a transactional id, all of this name.
async fn start_as_super_user(release: KafkaVersion, name: &str) -> (Arc<ClusterState>, ClientSession) {
    let super_users = ["User:ANONYMOUS".to_owned()].into();
    let (cluster, session) = start_as(release, Some(AuthorizerSettings { super_users, ..Default::default() })).await;
    let layout = TopicLayout { partitions: Some(2), replication_factor: None, assignments: Vec::new() };
    let topic = NewTopic { name: name.into(), layout, configs: Default::default() };
    cluster.metadata.change(|transaction| transaction.create_topic(&topic)).unwrap().unwrap();
    for internal in [OFFSETS_TOPIC, TRANSACTIONS_TOPIC] {
        session.broker.auto_create_topic(internal).unwrap();
    }
    let partitions = vec![OffsetCommitRequestPartition::default().with_partition_index(1)];
    let topics = vec![OffsetCommitRequestTopic::default().with_name(topic_name(name)).with_partitions(partitions)];
    let committed = call(&session, OffsetCommitRequest::default().with_group_id(text(name).into()).with_topics(topics));
    assert_eq!(committed.await.topics[0].partitions[0].error_code, 0);
    let init = InitProducerIdRequest::default().with_transactional_id(Some(text(name).into()));
    assert_eq!(call(&session, init.with_transaction_timeout_ms(60_000)).await.error_code, 0);
    (cluster, session)
}

/// Returns the metadata version and every log's offsets. Any durable change moves one of them.
fn durable_state(session: &ClientSession) -> (i64, BTreeSet<(String, Offset, Offset)>) {
    let logs = session.broker.replica_manager.all().into_iter().map(|partition| {
        let state = partition.lock();
        (partition.name.to_string(), state.replica.log_start_offset(), state.replica.log_end_offset())
    });
    (session.broker.image().version, logs.collect())
}

async fn listings_with_the_secret(session: &ClientSession) -> usize {
    fn latest<R: Request>(request: R) -> Bytes {
        samples::encode_request(&request, R::VERSIONS.max)
    }
    let listings = [
        latest(MetadataRequest::default().with_topics(None)),
        latest(DescribeTopicPartitionsRequest::default()),
        latest(ListGroupsRequest::default()),
        latest(ListTransactionsRequest::default()),
    ];
    let mut count = 0;
    for listing in listings {
        let response = dispatch(session, listing).await.into_result().unwrap().unwrap();
        count += usize::from(String::from_utf8_lossy(&response.bytes).contains(SECRET));
    }
    count
}
