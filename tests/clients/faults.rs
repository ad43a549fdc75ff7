//! Injected faults, as librdkafka sees them.

use std::time::{Duration, Instant};

use ottla::Fault;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::Producer;

use crate::support::{EmbeddedCluster, TIMEOUT, block_on, value_of};

#[test]
fn a_lost_reply_makes_a_duplicate_without_idempotence_and_none_with_it() {
    for (idempotence, expected) in [("false", &["a", "a"][..]), ("true", &["a"])] {
        let kafka = EmbeddedCluster::start(|builder| builder.topic("orders", 1));
        kafka.add_fault(Fault::lose_reply().api("Produce")).unwrap();

        kafka.topic("orders").partition(0).produce_with(&[("enable.idempotence", idempotence)], ["a"]);

        assert_eq!(kafka.topic("orders").partition(0).consume(), expected);
    }
}

#[test]
fn a_disconnect_loses_a_record_sent_with_acks_0_and_nobody_is_told() {
    let kafka = EmbeddedCluster::start(|builder| builder.topic("orders", 1));
    kafka.add_fault(Fault::disconnect().api("Produce")).unwrap();

    kafka.topic("orders").partition(0).produce_with(&[("acks", "0")], ["lost"]);

    kafka.wait_for_the_fault();
    kafka.topic("orders").partition(0).produce(["kept"]);
    assert_eq!(kafka.topic("orders").partition(0).consume(), ["kept"]);
}

#[test]
fn an_error_for_one_partition_leaves_the_others_alone_and_takes_effect_only_if_applied() {
    let fault = Fault::error("policy_violation").api("produce").topic("orders").partition(1);
    for (fault, written) in [(fault.clone(), &[][..]), (fault.applied(), &["a"])] {
        let kafka = EmbeddedCluster::start(|builder| builder.topic("orders", 2));
        kafka.add_fault(fault).unwrap();
        let orders = kafka.topic("orders");
        let producer = kafka.servers.producer(&[]);

        let deliveries =
            [0, 1].map(|index| producer.send_result(orders.partition(index).record().payload("a")).unwrap());

        let errors = deliveries.map(|delivery| block_on(delivery).unwrap().err().map(|(error, _)| error));
        assert_eq!(errors, [None, Some(KafkaError::MessageProduction(RDKafkaErrorCode::PolicyViolation))]);
        assert_eq!(orders.partition(0).consume(), ["a"]);
        assert_eq!(orders.partition(1).consume(), written);
    }
}

#[test]
fn a_fault_fires_as_often_as_it_says_and_the_client_retries() {
    let kafka = EmbeddedCluster::start(|builder| builder.topic("orders", 1));
    kafka.add_fault(Fault::error("NOT_LEADER_OR_FOLLOWER").api("Produce").times(3)).unwrap();
    kafka.add_fault(Fault::error("NOT_LEADER_OR_FOLLOWER").api("Fetch").topic("orders").times(2)).unwrap();
    kafka.add_fault(Fault::disconnect().client_id("somebody-else").always()).unwrap();

    kafka.topic("orders").partition(0).produce(["a"]);

    let consumer: BaseConsumer = kafka.servers.config(&[("group.id", "unused")]).create().unwrap();
    consumer.assign(&kafka.topic("orders").partition(0).at(0)).unwrap();
    assert_eq!(value_of(&consumer.poll(TIMEOUT).unwrap().unwrap()), "a");
    assert_eq!(Vec::from_iter(kafka.faults().iter().map(|added| added.fired)), [3, 2, 0]);
}

#[test]
fn an_error_for_one_group_spares_the_others_until_it_is_cleared() {
    let kafka = EmbeddedCluster::start(|builder| builder.topic("orders", 1));
    let id = kafka
        .add_fault(Fault::error("GROUP_AUTHORIZATION_FAILED").api("OffsetCommit").group("billing").always())
        .unwrap();
    let commit = |group| {
        let consumer: BaseConsumer = kafka.servers.config(&[("group.id", group)]).create().unwrap();
        consumer.commit(&kafka.topic("orders").partition(0).at(1), CommitMode::Sync)
    };

    assert_eq!(commit("billing"), Err(KafkaError::ConsumerCommit(RDKafkaErrorCode::GroupAuthorizationFailed)));
    assert_eq!(commit("shipping"), Ok(()));
    kafka.clear_fault(id).unwrap();
    assert_eq!(commit("billing"), Ok(()));
}

#[test]
fn a_delay_holds_a_request_back() {
    const DELAY: Duration = Duration::from_millis(700);
    let kafka = EmbeddedCluster::start(|builder| builder);
    let producer = kafka.servers.producer(&[]);
    kafka.add_fault(Fault::delay(DELAY).api("Metadata").topic("orders").always()).unwrap();
    let start = Instant::now();

    producer.client().fetch_metadata(Some("orders"), TIMEOUT).unwrap();

    assert!(start.elapsed() >= DELAY);
}

#[test]
fn a_fault_that_is_malformed_or_can_never_match_is_refused() {
    let kafka = EmbeddedCluster::start(|builder| builder);
    for (fault, reason) in [
        (
            Fault::error("NOT_LEADER"),
            "error: there is no Kafka error \"NOT_LEADER\": did you mean NOT_LEADER_OR_FOLLOWER?",
        ),
        (Fault::disconnect().api("Fech"), "api: there is no API \"Fech\": did you mean Fetch?"),
        (Fault::disconnect().api("AddRaftVoter"), "api: Ottla does not serve AddRaftVoter"),
        (Fault::disconnect().api("Heartbeat").topic("orders"), "topic: Heartbeat is not matched by topic"),
        (Fault::disconnect().api("Produce").group("billing"), "group: Produce is not matched by group"),
        (Fault::disconnect().api("Metadata").partition(0), "partition: Metadata is not matched by partition"),
        (Fault::disconnect().topic("no spaces"), "topic: "),
        (Fault::disconnect().broker(2), "broker: this cluster has no broker 2"),
        (Fault::disconnect().times(0), "times: "),
        (Fault::disconnect().probability(f64::NAN), "probability: "),
        (Fault::disconnect().always().times(2), "give at most one of"),
        (Fault::disconnect().applied(), "applied: "),
    ] {
        let refusal = kafka.add_fault(fault).unwrap_err().to_string();
        assert!(refusal.starts_with(reason), "{refusal}");
    }
    assert_eq!(kafka.faults(), []);
}

#[test]
fn the_names_in_all_faults_are_limited_in_bytes() {
    let kafka = EmbeddedCluster::start(|builder| builder);
    let add = || kafka.add_fault(Fault::disconnect().client_id("a".repeat(32_000)));

    let refusal = (0..200).find_map(|_| add().err()).unwrap();

    assert!(refusal.to_string().contains("at most 4194304 bytes"), "{refusal}");
}
