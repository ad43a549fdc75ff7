//! Pauses that Kafka makes, and that clients depend on.

use std::time::{Duration, Instant};

use crate::support::{Controlled, Group, Protocol};

#[test]
fn the_last_member_to_leave_waits_out_the_coordinators_linger() {
    let cluster =
        Controlled::start(|builder| builder.set("group.coordinator.append.linger.ms", 1000).topic("orders", 1));
    let orders = cluster.topic("orders");
    let mut billing = Group::new(&orders, "billing", Protocol::Cooperative);
    billing.join("ann");
    billing.settles_with([1]);

    let began = Instant::now();
    billing.close("ann");

    assert!(began.elapsed() >= Duration::from_secs(1));
}
