//! What quotas do to connections. The throttle times themselves are in `tests/conformance`.

use kafka_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kafka_protocol::messages::{AlterClientQuotasRequest, ApiVersionsRequest};
use ottla::{Builder, Cluster};

use crate::support::requests::{PRODUCE_VERSION, batch, production, text};
use crate::support::{Connection, eventually};

/// Starts a cluster, and gives the default entity of one type a quota of 1.
fn start_with_quota(builder: Builder, entity_type: &str, key: &str) -> Cluster {
    let kafka = builder.topic("orders", 1).start().unwrap();
    let entity = EntityData::default().with_entity_type(text(entity_type)).with_entity_name(None);
    let quota = OpData::default().with_key(text(key)).with_value(1.0);
    let entry = EntryData::default().with_entity(vec![entity]).with_ops(vec![quota]);
    let response = connect(&kafka).call(1, &AlterClientQuotasRequest::default().with_entries(vec![entry]));
    assert_eq!(response.entries[0].error_code, 0);
    kafka
}

fn connect(kafka: &Cluster) -> Connection {
    Connection::to(&kafka.bootstrap_servers())
}

fn ignores(client: &mut Connection) -> bool {
    client.send_request(0, &ApiVersionsRequest::default());
    client.is_silent()
}

#[test]
fn a_throttled_connection_is_muted_even_without_acks_and_others_are_not() {
    let kafka = start_with_quota(Cluster::builder(), "user", "producer_byte_rate");
    let write = production(["orders"], 0..1, &batch(10_000, -1));
    let [mut with_acks, mut without_acks, mut other] = [(); 3].map(|()| connect(&kafka));

    assert!(with_acks.call(PRODUCE_VERSION, &write).throttle_time_ms > 10_000_000);
    without_acks.send_request(PRODUCE_VERSION, &write.with_acks(0));

    assert!(ignores(&mut with_acks) && ignores(&mut without_acks));
    assert!(other.is_served());
}

#[test]
fn a_muted_connection_is_served_again_after_its_throttle() {
    let kafka = start_with_quota(Cluster::builder().set("quota.window.num", 1), "user", "request_percentage");
    let mut client = connect(&kafka);

    let throttled = |client: &mut Connection| client.call(2, &ApiVersionsRequest::default()).throttle_time_ms > 0;
    eventually(|| if throttled(&mut client) { Ok(()) } else { Err("not throttled yet".into()) });

    assert!(client.is_served());
}

#[test]
fn a_muted_connection_is_freed_when_its_client_leaves() {
    let kafka = start_with_quota(Cluster::builder().set("max.connections", 1), "user", "producer_byte_rate");
    let mut client = connect(&kafka);
    assert_eq!(client.produce("orders", 0..1, &batch(10_000, -1)), 0);

    drop(client);

    assert!(connect(&kafka).is_served());
}

#[test]
fn a_connection_over_the_rate_of_its_address_is_closed_unserved() {
    let kafka = start_with_quota(Cluster::builder(), "ip", "connection_creation_rate");

    eventually(|| {
        let mut burst = [(); 20].map(|()| connect(&kafka));
        burst[19].send_request(0, &ApiVersionsRequest::default());
        if burst[19].is_closed() { Ok(()) } else { Err("the last connection was served".into()) }
    });
}

#[test]
fn a_connection_over_the_rate_of_its_listener_waits() {
    for key in ["max.connection.creation.rate", "listener.name.plaintext.max.connection.creation.rate"] {
        let builder = Cluster::builder().set("quota.window.num", 1);
        let kafka = builder.set(key, 1).start().unwrap();

        // With one window no time is credited in advance, so the first connection waits a second.
        let started = std::time::Instant::now();
        assert!(connect(&kafka).is_served());

        assert!(started.elapsed().as_millis() >= 900);
    }
}
