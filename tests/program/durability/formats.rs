//! A data directory in every format that Ottla has ever written must open with all its data.
//!
//! The directories in `tests/program/data` are never rewritten. When the format changes, the ignored test here adds a
//! new one.

use std::fs;
use std::path::{Path, PathBuf};

use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, JoinGroupRequest, ListGroupsRequest, SyncGroupRequest};

use super::client::{Client, Destination, name};
use super::damage::tree;
use super::requests::{Entry, Producer};
use super::transactor::TransactionalWorkload;
use super::workloads::Workload;
use crate::support::{Server, WorkDir, run_to_exit};

/// Nothing in a stored directory may expire, however old it gets.
const SETTINGS: &str = "--set log.retention.ms=-1 --set offsets.retention.minutes=100000000 \
    --set group.consumer.session.timeout.ms=1800000 --set group.consumer.max.session.timeout.ms=1800000 \
    --set offsets.topic.num.partitions=2 --set transaction.state.log.num.partitions=2 \
    --set authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer --set super.users=User:ANONYMOUS";
/// Pairs of the `ottla configs` arguments that name an entity, and the config that is set on it.
const CONFIGS: [(&str, &str); 4] = [
    ("--entity-type topics --entity-name orders", "max.message.bytes=123456"),
    ("--entity-type brokers --entity-default", "message.max.bytes=654321"),
    ("--entity-type groups --entity-name modern", "consumer.heartbeat.interval.ms=6000"),
    ("--entity-type users --entity-name ann", "producer_byte_rate=1000000"),
];
const ANN: &str = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=SCRAM-SHA-256\n\
    sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username=\"ann\" password=\"secret\";";

#[test]
fn the_directory_of_each_format_opens_whole() {
    let current = WorkDir::new();
    current.serve("").stop();
    assert!(directory_for(&current).exists(), "the format is new: run this module's ignored test");

    for directory in fs::read_dir(directories()).unwrap().map(|entry| entry.unwrap().path()).filter(|it| it.is_dir()) {
        let home = WorkDir::new().with_file("ann.properties", ANN);
        copy(&directory, &home.path(".ottla"));
        let server = home.serve(SETTINGS);

        check_records(&mut Client::new(&server.bootstrap));
        check_groups_and_configs(&home, &server);

        let log = server.process.log();
        assert!(!["ERROR", "scrambled", "unfinished write"].iter().any(|alarm| log.contains(alarm)), "{log}");
        server.stop();
        let secured = home.serve(&format!("{SETTINGS} --sasl-user admin:other"));
        assert_eq!(run(&home, &secured, "topics --list --command-config ann.properties"), "orders");
    }
}

/// The directory has a KIP-848 group, group configs and an open transaction of version 2, and Kafka 3.9 has none of them.
#[test]
fn a_directory_opens_under_each_release_and_keeps_what_that_cannot_show() {
    for releases in [["3.9", "4.1"], ["4.1", "4.4"], ["3.9", "4.4"]] {
        let home = WorkDir::new();
        copy(&directories().join("format-1"), &home.path(".ottla"));
        let [first, second] = releases.map(|release| format!("{SETTINGS} --kafka-version {release}"));

        let server = home.serve(&first);
        let client = &mut Client::new(&server.bootstrap);
        assert_eq!(client.committed("readers"), [(0, 7)].into());
        assert_eq!(groups(client).iter().any(|group| group.starts_with("modern")), releases[0] != "3.9");
        server.stop();

        let server = home.serve(&second);
        check_records(&mut Client::new(&server.bootstrap));
        check_groups_and_configs(&home, &server);
    }
}

#[test]
fn transactions_of_version_2_are_read_and_ended_as_kafka_3_9() {
    let home = WorkDir::new();
    copy(&directories().join("format-1"), &home.path(".ottla"));

    let server = home.serve(&format!("{SETTINGS} --kafka-version 3.9"));

    check_records(&mut Client::new(&server.bootstrap));
}

fn groups(client: &mut Client) -> Vec<String> {
    let listed = client.send(Destination::Any, 5, &ListGroupsRequest::default(), |it| it.error_code).unwrap().groups;
    listed.iter().map(|it| format!("{} {} {}", *it.group_id, it.group_type, it.group_state)).collect()
}

fn check_records(client: &mut Client) {
    assert_eq!(Vec::from_iter(client.consume("orders")), Vec::from_iter((2..20).map(|offset| (offset, order(offset)))));
    assert_eq!(client.partitions("orders"), Ok(Some(2)));
    assert_eq!(Vec::from_iter(client.consume("prices")), [(2, price("a", "3")), (3, ("b".into(), None))]);
    assert!(client.init_producer(None).unwrap().id >= 1000, "a producer id was given out twice");

    // Transaction 1 was aborted. This aborts transaction 4, which was open.
    assert_eq!(client.init_producer(Some("bookkeeper")).unwrap().id, 1);
    let numbers: Vec<_> = client.consume("ledger").into_values().map(|(_, number)| number.unwrap()).collect();
    assert_eq!(numbers, ["2", "3"]);
    assert_eq!(client.committed("bookkeeper"), [(0, 3)].into());
}

fn check_groups_and_configs(home: &WorkDir, server: &Server) {
    let client = &mut Client::new(&server.bootstrap);
    assert_eq!(client.committed("readers"), [(0, 7)].into());
    let groups = groups(client);
    assert!(
        ["classic classic Stable", "modern consumer Stable"].iter().all(|it| groups.contains(&(*it).into())),
        "{groups:?}"
    );
    for (entity, config) in CONFIGS {
        let described = run(home, server, &format!("configs --describe {entity}"));
        assert!(described.contains(config), "{described}");
    }
}

#[test]
#[ignore = "it writes into the repository"]
fn write_the_directory_of_a_new_format() {
    let home = WorkDir::new();
    let server = home.serve(&format!(
        "{SETTINGS} --topic orders --topic ledger --topic balances --topic prices:1:1:cleanup.policy=compact \
         --add-scram SCRAM-SHA-256=[name=ann,password=secret]"
    ));
    let client = &mut Client::new(&server.bootstrap);
    run(&home, &server, "acls --add --allow-principal User:ann --operation Describe --topic orders");
    for (entity, config) in CONFIGS {
        run(&home, &server, &format!("configs --alter {entity} --add-config {config}"));
    }
    write_records(client);
    join_groups(client);
    // Write until the metadata log begins with a snapshot.
    while home.path(".ottla/controller/00000000000000000000.log").exists() {
        client.create_topic("scratch", 10).and_then(|()| client.delete_topic("scratch")).unwrap();
    }
    run(&home, &server, "topics --alter --topic orders --partitions 2");
    for command in ["clean prices", "broker stop 1", "broker start 1"] {
        assert_eq!(run_to_exit(&mut home.ottla(command)).0, 0);
    }
    server.stop();
    home.serve(SETTINGS).stop();

    assert!(!directory_for(&home).exists(), "this format has its directory, which must stay as it is");
    [".ottla/.gitignore", ".ottla/ottla.url"].iter().for_each(|name| fs::remove_file(home.path(name)).unwrap());
    copy(&home.path(".ottla"), &directory_for(&home));
}

/// Writes enough to `orders` that it gets an index file and a snapshot file.
fn write_records(client: &mut Client) {
    let producer = client.init_producer(None).unwrap();
    for sequence in 0..20 {
        client.produce("orders", Producer { sequence, ..producer }, &[order(sequence.into())]).unwrap();
    }
    client.delete_records("orders", 2).unwrap();
    for entry in [price("a", "1"), price("b", "2"), price("a", "3"), ("b".into(), None)] {
        client.produce("prices", Producer::PLAIN, &[entry]).unwrap();
    }
    let mut transactor = TransactionalWorkload::new("bookkeeper", true);
    transactor.resume(client, true);
    (0..4 * TransactionalWorkload::STEPS - 1).for_each(|_| transactor.step(client).unwrap());
}

fn join_groups(client: &mut Client) {
    client.commit("readers", "orders", 0, 7).unwrap();

    let join = JoinGroupRequest::default().with_group_id(name("classic")).with_protocol_type(name("workers"));
    let protocols = vec![JoinGroupRequestProtocol::default().with_name(name("simple"))];
    let join = join.with_protocols(protocols).with_session_timeout_ms(1_800_000).with_rebalance_timeout_ms(60_000);
    let joined = client.send(Destination::Group("classic"), 3, &join, |it| it.error_code).unwrap();
    let sync = SyncGroupRequest::default().with_group_id(name("classic")).with_member_id(joined.member_id);
    client
        .send(Destination::Group("classic"), 3, &sync.with_generation_id(joined.generation_id), |it| it.error_code)
        .unwrap();

    let join = ConsumerGroupHeartbeatRequest::default().with_group_id(name("modern")).with_member_id(name("member"));
    let join = join.with_subscribed_topic_names(Some(vec![name("ledger")])).with_topic_partitions(Some(Vec::new()));
    client.send(Destination::Group("modern"), 1, &join.with_rebalance_timeout_ms(60_000), |it| it.error_code).unwrap();
}

fn order(offset: i64) -> Entry {
    (offset.to_string(), Some("x".repeat(800)))
}

fn price(key: &str, value: &str) -> Entry {
    (key.into(), Some(value.into()))
}

/// Runs a client command, and returns its output with the whitespace collapsed.
fn run(home: &WorkDir, server: &Server, command: &str) -> String {
    let (code, said) = run_to_exit(home.ottla(command).env("OTTLA_BOOTSTRAP", &server.bootstrap));
    assert_eq!(code, 0, "{command}: {said}");
    Vec::from_iter(said.split_whitespace()).join(" ")
}

fn directories() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/program/data")
}

/// The path of the stored directory that has the same format version as `home`.
fn directory_for(home: &WorkDir) -> PathBuf {
    directories().join(format!("format-{}", fs::read_to_string(home.path(".ottla/ottla.format")).unwrap().trim()))
}

fn copy(from: &Path, to: &Path) {
    for (path, content) in tree(from) {
        let copy = to.join(path.strip_prefix(from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).and_then(|()| fs::write(&copy, content)).unwrap();
    }
}
