//! Config and quota changes at run time, where Ottla differs from Kafka or a restart is involved. The other cases are
//! in `tests/conformance`.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::{
    AlterClientQuotasRequest, AlterConfigsRequest, DescribeClientQuotasRequest, DescribeConfigsRequest,
    IncrementalAlterConfigsRequest, alter_configs_request,
};

use crate::support::{BROKER, FREE_PORT, MISUSE, Server, TOPIC, WorkDir, assert_refused, brokers, call, run_to_exit};

const GROUP: i8 = 32;
const ORDERS: (i8, &str) = (TOPIC, "orders");
const REFUSED: Option<ResponseError> = Some(ResponseError::InvalidRequest);

fn set(
    server: &Server,
    resource: (i8, &'static str),
    name: &'static str,
    value: &'static str,
) -> Option<ResponseError> {
    let config = AlterableConfig::default().with_name(name.into()).with_value(Some(value.into()));
    let resource = AlterConfigsResource::default().with_resource_type(resource.0).with_resource_name(resource.1.into());
    let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource.with_configs(vec![config])]);
    ResponseError::try_from_code(call(&server.bootstrap, 1, &request).responses[0].error_code)
}

/// Returns the configs that DescribeConfigs says are set on the resource itself, as `NAME=VALUE`.
fn own_configs(server: &Server, (resource_type, name): (i8, &'static str)) -> Vec<String> {
    let resource = DescribeConfigsResource::default().with_resource_type(resource_type).with_resource_name(name.into());
    let request = DescribeConfigsRequest::default().with_resources(vec![resource.with_configuration_keys(None)]);
    let configs = call(&server.bootstrap, 4, &request).results.remove(0).configs;
    let own_source = match resource_type {
        TOPIC => 1,
        BROKER => 2,
        _ => 8,
    };
    let own = configs.iter().filter(|config| config.config_source == own_source);
    own.map(|config| format!("{}={}", config.name, config.value.as_deref().unwrap_or("?"))).collect()
}

fn set_quota(server: &Server, value: f64) -> Option<ResponseError> {
    let entity = EntityData::default().with_entity_type("user".into()).with_entity_name(None);
    let quota = OpData::default().with_key("request_percentage".into()).with_value(value);
    let entry = EntryData::default().with_entity(vec![entity]).with_ops(vec![quota]);
    let request = AlterClientQuotasRequest::default().with_entries(vec![entry]);
    ResponseError::try_from_code(call(&server.bootstrap, 1, &request).entries[0].error_code)
}

#[test]
fn configs_and_quotas_survive_a_kill_and_beat_the_options() {
    let home = WorkDir::new();
    let server = home.serve("--topic orders");
    assert_eq!(set(&server, (TOPIC, "orders"), "segment.ms", "1"), None);
    assert_eq!(set(&server, (BROKER, ""), "log.retention.ms", "2"), None);
    assert_eq!(set(&server, (BROKER, "1"), "message.max.bytes", "3"), None);
    assert_eq!([12.5, f64::NAN, f64::INFINITY].map(|value| set_quota(&server, value)), [None, REFUSED, REFUSED]);
    drop(server);

    let server = home.serve("--set log.retention.ms=9 --set min.insync.replicas=4");

    let names = ["segment.ms", "retention.ms", "max.message.bytes", "min.insync.replicas"];
    assert_eq!(names.map(|name| server.topic_config("orders", name)), ["1", "2", "3", "4"]);
    let quotas = call(&server.bootstrap, 1, &DescribeClientQuotasRequest::default()).entries.unwrap();
    assert_eq!(quotas[0].values[0].value, 12.5);
}

#[test]
fn configs_that_a_release_cannot_show_outlast_a_run_under_it() {
    let home = WorkDir::new();
    let server =
        home.serve("--kafka-version 3.9 --topic orders:1:1:segment.bytes=1024,message.downconversion.enable=false");
    assert_eq!(set(&server, (BROKER, "1"), "log.segment.bytes", "2048"), None);
    assert_eq!(set(&server, (BROKER, "1"), "min.insync.replicas", "2"), None);
    server.stop();

    let server = home.serve("--kafka-version 4.4");
    server.wait_for_log("message.downconversion.enable, min.insync.replicas, segment.bytes that Kafka 4.4 does not");
    assert_eq!([ORDERS, (BROKER, "1")].map(|resource| own_configs(&server, resource).len()), [0, 0]);
    assert_eq!(server.topic_config("orders", "segment.bytes"), "1073741824");
    let orders = alter_configs_request::AlterConfigsResource::default().with_resource_type(TOPIC);
    let replace_all = AlterConfigsRequest::default().with_resources(vec![orders.with_resource_name("orders".into())]);
    assert_eq!(call(&server.bootstrap, 2, &replace_all).responses[0].error_code, 0);
    assert_eq!(set(&server, ORDERS, "max.decompressed.message.bytes", "500"), None);
    assert_eq!(set(&server, (GROUP, "billing"), "consumer.assignment.interval.ms", "70"), None);
    // These changes are large enough that a snapshot replaces the metadata log.
    for letter in 'a'..='t' {
        assert_eq!(set(&server, (BROKER, "1"), "plugin.token", letter.to_string().repeat(30_000).leak()), None);
    }
    assert!(!home.entries(".ottla/controller").contains(&format!("{:020}.log", 0)));
    server.stop();

    let server = home.serve("--kafka-version 4.1");
    assert_eq!(set(&server, ORDERS, "retention.ms", "9"), None);
    assert_eq!(set(&server, (GROUP, "billing"), "consumer.session.timeout.ms", "50000"), None);
    assert_eq!(own_configs(&server, ORDERS), ["retention.ms=9"]);
    assert_eq!(run_to_exit(&mut home.ottla("snapshot saved")).0, 0);
    server.stop();

    let server = home.serve("--kafka-version 3.9");
    assert_eq!(
        own_configs(&server, ORDERS),
        ["message.downconversion.enable=false", "retention.ms=9", "segment.bytes=1024"]
    );
    assert_eq!(
        own_configs(&server, (BROKER, "1")),
        ["log.segment.bytes=2048", "min.insync.replicas=2", "plugin.token=?"]
    );
    server.stop();

    let server = home.serve("--kafka-version 4.4 --ephemeral --restore saved");
    assert_eq!(own_configs(&server, ORDERS), ["max.decompressed.message.bytes=500", "retention.ms=9"]);
    assert_eq!(
        own_configs(&server, (GROUP, "billing")),
        ["consumer.session.timeout.ms=50000", "consumer.assignment.interval.ms=70"]
    );
}

#[test]
fn a_stored_list_with_a_repeated_item_stays_in_force() {
    let home = WorkDir::new();
    let server = home.serve("--kafka-version 4.1 --topic orders");
    assert_eq!(set(&server, (BROKER, ""), "log.cleanup.policy", "compact,compact"), None);
    server.stop();

    let server = home.serve("--kafka-version 4.4");

    assert_eq!(server.topic_config("orders", "cleanup.policy"), "compact");
    assert_eq!(set(&server, (BROKER, ""), "log.retention.ms", "9"), None);
    assert_eq!(server.topic_config("orders", "cleanup.policy"), "compact");
}

#[test]
fn a_list_that_ends_in_a_comma_is_refused_with_the_remedy() {
    let home = WorkDir::new();
    let mut command = home.ottla(&format!("--listen {FREE_PORT} --ephemeral --set log.cleanup.policy=compact,"));

    assert_refused(&mut command, MISUSE, &["log.cleanup.policy", "Remove the last comma"]);
}

#[test]
fn a_property_of_another_release_is_ignored_with_a_hint() {
    let home = WorkDir::new();
    let newer = "--set max.decompressed.message.bytes=many";
    let older = "--set log.message.timestamp.difference.max.ms=5";

    let server = home.serve(&format!("--kafka-version 4.1 --topic orders {newer} {older}"));

    server.wait_for_log("no property max.decompressed.message.bytes, so it is ignored; --kafka-version 4.4 has it");
    server.wait_for_log("difference.max.ms, so it is ignored; --kafka-version 3.9 has it");
    assert_eq!(server.topic_config("orders", "message.timestamp.before.max.ms"), i64::MAX.to_string());
    let mut checked = home.ottla(&format!("--listen {FREE_PORT} --ephemeral --kafka-version 4.4 {newer}"));
    assert_refused(&mut checked, MISUSE, &["Invalid value many for configuration max.decompressed.message.bytes"]);
}

#[test]
fn the_advertised_address_may_change_and_the_bound_one_may_not() {
    let home = WorkDir::new();
    let server = home.serve("");
    let advertise = |value| set(&server, (BROKER, "1"), "advertised.listeners", value);

    assert_eq!(advertise("PLAINTEXT://kafka.test:7000"), None);
    let unusable = ["OTHER://kafka.test:1", "PLAINTEXT://0.0.0.0:1", "PLAINTEXT://kafka.test:0", "kafka.test:1"];
    assert_eq!(unusable.map(advertise), [REFUSED; 4]);
    assert_eq!(set(&server, (BROKER, "1"), "listeners", "PLAINTEXT://127.0.0.1:1"), REFUSED);

    assert_eq!(brokers(&server.metadata()), ["1@kafka.test:7000"]);
}

#[test]
fn a_description_too_large_to_hold_is_refused() {
    let home = WorkDir::new();
    let long = |name| format!("--set {name}={} ", "x".repeat(100_000));
    let server = home.serve(&["ssl.provider", "security.providers", "sasl.kerberos.kinit.cmd"].map(long).concat());
    let resource = DescribeConfigsResource::default().with_resource_type(BROKER).with_resource_name("1".into());
    let resource = resource.with_configuration_keys(Some(vec!["node.id".into()]));

    let request = DescribeConfigsRequest::default().with_resources(vec![resource; 500]);
    let results = call(&server.bootstrap, 4, &request).results;

    assert_eq!(results.len(), 500);
    assert!(results.iter().all(|result| result.error_code == ResponseError::PolicyViolation.code()));
}
