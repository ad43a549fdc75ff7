//! The image that the `Dockerfile` builds.

use std::net::TcpListener;

use testcontainers::core::IntoContainerPort;
use testcontainers::runners::SyncRunner;
use testcontainers::{GenericImage, ImageExt};

use crate::support::{Group, Protocol, Servers};

#[test]
#[ignore = "needs a Docker engine and `docker build --tag ottla .`; compat/image provides both"]
fn the_image_serves_a_client_through_a_published_port() {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let _container = GenericImage::new("ottla", "latest")
        .with_mapped_port(address.port(), 9092.tcp())
        .with_env_var("OTTLA_ADVERTISE", address.to_string())
        .start()
        .unwrap();
    let servers = Servers::at(address.to_string());
    let orders = servers.topic("orders", 2);
    let mut billing = Group::new(&orders, "billing", Protocol::Eager);

    orders.partition(0).produce(["a"]);
    orders.partition(1).produce(["b"]);
    billing.join("ann");

    assert_eq!(billing.read(2), ["a", "b"]);
    billing.commit();
}
