//! The recipe for `cargo test`: each test has a cluster of its own.

use std::time::Duration;

use ottla::{Cluster, Fault};
use rdkafka::ClientConfig;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

#[test]
fn a_lost_reply_makes_a_duplicate_without_idempotence() -> Result<(), Box<dyn std::error::Error>> {
    let kafka = Cluster::builder().topic("orders", 1).start()?;
    kafka.add_fault(Fault::lose_reply().api("Produce"))?;
    let producer: BaseProducer = ClientConfig::new().set("bootstrap.servers", kafka.bootstrap_servers()).create()?;

    producer.send(BaseRecord::<str, str>::to("orders").payload("tea")).map_err(|(error, _)| error)?;
    producer.flush(Duration::from_secs(60))?;

    Ok(kafka.wait_for_topic("orders", 2, Duration::from_secs(60))?)
}
