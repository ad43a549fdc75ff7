//! The limits on the connections of a broker, of a listener and of an address.

use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::{ApiVersionsRequest, IncrementalAlterConfigsRequest, MetadataRequest};
use ottla::Cluster;

use crate::support::requests::text;
use crate::support::{Connection, eventually};

const ALL_BROKERS: &str = "";

fn start(properties: &[(&str, &str)]) -> Cluster {
    properties.iter().fold(Cluster::builder(), |builder, (key, value)| builder.set(*key, value)).start().unwrap()
}

/// Starts a broker with the listeners OUTSIDE, which is its bootstrap address, and INSIDE, which is for brokers.
/// Returns the address of the latter too.
fn start_with_two_listeners(properties: &[(&str, &str)]) -> (Cluster, String) {
    eventually(|| {
        // Another process may take the port before the broker binds it.
        let inside = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let builder = Cluster::builder()
            .set("listeners", format!("OUTSIDE://127.0.0.1:0,INSIDE://{inside}"))
            .set("listener.security.protocol.map", "OUTSIDE:PLAINTEXT,INSIDE:PLAINTEXT")
            .set("inter.broker.listener.name", "INSIDE");
        let builder = properties.iter().fold(builder, |builder, (key, value)| builder.set(*key, value));
        Ok((builder.start().map_err(|error| error.to_string())?, inside))
    })
}

fn served(address: &str) -> Connection {
    let mut client = Connection::to(address);
    assert!(client.is_served());
    client
}

/// Returns a connection whose first request is not answered.
fn waiting(address: &str) -> Connection {
    let mut client = Connection::to(address);
    client.send_request(0, &ApiVersionsRequest::default());
    assert!(client.is_silent());
    client
}

fn set_property(admin: &mut Connection, broker: &str, key: &str, value: &str) {
    const BROKER: i8 = 4;
    let config = AlterableConfig::default().with_name(text(key)).with_value(Some(text(value)));
    let resource = AlterConfigsResource::default().with_resource_type(BROKER).with_resource_name(text(broker));
    let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource.with_configs(vec![config])]);
    let result = admin.call(1, &request).responses.remove(0);
    assert_eq!(result.error_code, 0, "{:?}", result.error_message);
}

#[test]
fn an_address_at_its_limit_is_refused_until_one_of_its_connections_closes() {
    let kafka = start(&[("max.connections.per.ip", "2"), ("max.connections.per.ip.overrides", "127.0.0.2:9")]);
    let address = kafka.bootstrap_servers();
    let [mut kept, closed] = [served(&address), served(&address)];
    assert!(Connection::to(&address).is_closed());

    drop(closed);

    eventually(|| {
        let mut client = Connection::to(&address);
        client.send_request(12, &MetadataRequest::default());
        if client.is_closed() { Err("the address is still at its limit".into()) } else { Ok(()) }
    });
    assert!(kept.is_served());
}

#[test]
fn an_override_beats_the_default_and_both_change_at_run_time() {
    let kafka = start(&[("max.connections.per.ip", "0"), ("max.connections.per.ip.overrides", "localhost:1")]);
    let address = kafka.bootstrap_servers();
    let mut admin = served(&address);
    assert!(Connection::to(&address).is_closed());

    set_property(&mut admin, "1", "max.connections.per.ip.overrides", "::1:1, 127.0.0.1:50");
    let _second = served(&address);
    set_property(&mut admin, ALL_BROKERS, "max.connections.per.ip", "2");
    set_property(&mut admin, "1", "max.connections.per.ip.overrides", "");

    assert!(Connection::to(&address).is_closed());
}

#[test]
fn a_full_listener_makes_its_own_clients_wait_and_no_others() {
    let (kafka, inside) = start_with_two_listeners(&[("listener.name.outside.max.connections", "1")]);
    let first = served(&kafka.bootstrap_servers());
    let second = waiting(&kafka.bootstrap_servers());
    let _others = [served(&inside), served(&inside)];

    drop(first);

    assert!(!second.is_closed(), "a response is due");
}

#[test]
fn raising_the_limit_lets_a_waiting_client_in() {
    for (broker, key) in [(ALL_BROKERS, "max.connections"), ("1", "listener.name.plaintext.max.connections")] {
        let kafka = start(&[]);
        let mut admin = served(&kafka.bootstrap_servers());
        set_property(&mut admin, broker, key, "1");
        let second = waiting(&kafka.bootstrap_servers());

        set_property(&mut admin, broker, key, "2");

        assert!(!second.is_closed(), "a response is due");
    }
}

#[test]
fn lowering_the_limit_closes_the_least_recently_used_connections() {
    let kafka = start(&[]);
    let [mut admin, mut busy, idle] = [(); 3].map(|()| served(&kafka.bootstrap_servers()));
    assert!(busy.is_served());

    set_property(&mut admin, "1", "max.connections", "2");

    assert!(idle.is_closed());
    assert!(busy.is_served() && admin.is_served());
}

#[test]
fn the_inter_broker_listener_of_a_full_broker_takes_the_place_of_another_listeners_client() {
    let (kafka, inside) = start_with_two_listeners(&[("max.connections", "1")]);
    let outsider = served(&kafka.bootstrap_servers());

    let mut insider = served(&inside);

    assert!(outsider.is_closed());
    let _next = waiting(&kafka.bootstrap_servers());
    assert!(insider.is_served());
}
