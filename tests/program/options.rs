//! Each option, its environment variable and the properties file, and their precedence.

use std::process::Command;

use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{MetadataRequest, TopicName};

use crate::support::{FREE_PORT, Server, WorkDir, brokers, call, get, metadata, on_some_port};

#[test]
fn topics_are_created_with_their_numbers_and_configs() {
    let home = WorkDir::new();

    let server = home
        .serve("--set num.partitions=4 --topic plain --topic table:2:1:cleanup.policy=[compact,delete],segment.ms=9");

    assert_eq!(server.topics(), ["plain:4:1", "table:2:1"]);
    assert_eq!(server.topic_config("table", "cleanup.policy"), "compact,delete");
    assert_eq!(server.topic_config("table", "segment.ms"), "9");
}

#[test]
fn the_log_says_how_many_brokers_a_topic_needs_to_be_created_automatically() {
    let home = WorkDir::new();
    let server = home.serve("--set default.replication.factor=3");
    let orders = MetadataRequestTopic::default().with_name(Some(TopicName("orders".into())));

    call(&server.bootstrap, 12, &MetadataRequest::default().with_topics(Some(vec![orders])));

    let log = server.process.log();
    assert!(log.contains(r#"the topic "orders" asks for 3 replicas: start Ottla with --brokers 3"#), "{log}");
}

#[test]
fn each_further_broker_takes_the_next_node_id_and_ports() {
    let home = WorkDir::new();
    let options = "--ephemeral --http off --brokers 3 --set node.id=0 --advertise kafka.test:7000 --topic orders:1:3";

    let (port, server) = on_some_port(|port| home.ottla(&format!("{options} --listen 127.0.0.1:{port}")));

    let advertised = ["0@kafka.test:7000", "1@kafka.test:7001", "2@kafka.test:7002"];
    let last = metadata(&format!("127.0.0.1:{}", port + 2));
    assert_eq!(brokers(&last), advertised);
    assert_eq!(last.topics[0].partitions[0].replica_nodes.len(), 3);
    assert_eq!(server.bootstrap.split(',').count(), 3);
}

#[test]
fn each_named_listener_advertises_its_own_address() {
    let home = WorkDir::new();
    let command = |port: u16| {
        let listeners = format!("CONTROLLER://:1,inside://127.0.0.1:{port},OUTSIDE://127.0.0.1:{}", port + 1);
        let mut command = home.ottla("--ephemeral --http off --set controller.listener.names=CONTROLLER");
        command.args(["--set", &format!("listeners={listeners}"), "--advertise", "first.test:1"]);
        command.args(["--set", "listener.security.protocol.map=INSIDE:PLAINTEXT, OUTSIDE:PLAINTEXT"]);
        command.args(["--set", "advertised.listeners=INSIDE://inside.test:9, OUTSIDE://outside.test:2"]);
        command
    };

    let (port, _server) = on_some_port(command);

    assert_eq!(brokers(&metadata(&format!("127.0.0.1:{port}"))), ["1@first.test:1"]);
    assert_eq!(brokers(&metadata(&format!("127.0.0.1:{}", port + 1))), ["1@outside.test:2"]);
}

#[test]
fn http_is_served_where_it_is_asked_for_or_not_at_all() {
    let home = WorkDir::new();

    let (port, server) =
        on_some_port(|port| home.ottla(&format!("--ephemeral --listen {FREE_PORT} --http 127.0.0.1:{port}")));

    assert!(get(&format!("http://127.0.0.1:{port}"), "/health").ends_with(r#"{"status":"ok"}"#));
    assert_eq!(server.url, Some(format!("http://127.0.0.1:{port}")));
    assert_eq!(home.serve("--http off").url, None);
}

#[test]
fn each_option_has_a_variable() {
    let home = WorkDir::new().with_file("kafka.properties", "node.id=5");
    let variables = [
        ("OTTLA_LISTEN", FREE_PORT),
        ("OTTLA_ADVERTISE", "localhost:0"),
        ("OTTLA_BROKERS", "2"),
        ("OTTLA_DATA_DIR", "kept"),
        ("OTTLA_TOPIC", "orders\r\n\nrefunds:1:1\n"),
        ("OTTLA_SET", "num.partitions=3\ndefault.replication.factor=2"),
        ("OTTLA_CONFIG", "kafka.properties"),
        ("OTTLA_HTTP", "off"),
        ("OTTLA_READY_FILE", "ready"),
    ];

    let server = Server::start(home.ottla("").envs(variables));

    let brokers = brokers(&server.metadata());
    assert!(brokers[0].starts_with("5@localhost:") && brokers[1].starts_with("6@localhost:"), "{brokers:?}");
    assert_eq!(server.topics(), ["orders:3:2", "refunds:1:1"]);
    assert_eq!(server.url, None);
    assert_eq!(home.entries(""), ["kafka.properties", "kept", "ready", "tmp"]);
}

#[test]
fn a_flag_for_the_data_beats_either_variable() {
    let data = |flags: &str, name: &str, value: &str| {
        let home = WorkDir::new();
        let _server = Server::start(home.ottla(flags).env("OTTLA_LISTEN", FREE_PORT).env(name, value));
        home.entries("")
    };

    assert_eq!(data("", "OTTLA_EPHEMERAL", "true"), ["tmp"]);
    assert_eq!(data("--ephemeral", "OTTLA_DATA_DIR", "kept"), ["tmp"]);
    assert_eq!(data("--data-dir kept", "OTTLA_EPHEMERAL", "1"), ["kept", "tmp"]);
}

#[test]
fn set_beats_the_variables_which_beat_the_file() {
    let home = WorkDir::new().with_file("kafka.properties", "num.partitions=2\nlog.retention.ms=5");
    let start = |flags: &str, set: &str| {
        let mut command =
            home.ottla(&format!("--ephemeral --listen {FREE_PORT} --topic t --config kafka.properties {flags}"));
        let server = Server::start(command.env("OTTLA_SET", set).env("KAFKA_NUM_PARTITIONS", "9"));
        format!("{} {}", server.topics()[0], server.topic_config("t", "retention.ms"))
    };

    assert_eq!(start("", ""), "t:2:1 5");
    assert_eq!(start("", "num.partitions=3"), "t:3:1 5");
    assert_eq!(start("--set num.partitions=4 --set log.retention.hours=1", "num.partitions=3"), "t:4:1 3600000");
}

#[test]
fn a_named_flag_beats_set_which_beats_the_flags_variable() {
    let home = WorkDir::new();
    let advertised = |command: &mut Command| {
        let server = Server::start(command.env("OTTLA_LISTEN", FREE_PORT).env("OTTLA_ADVERTISE", "127.0.0.1:0"));
        server.metadata().brokers[0].host.to_string()
    };
    let set = "--ephemeral --set advertised.listeners=PLAINTEXT://localhost:0";

    assert_eq!(advertised(&mut home.ottla(set)), "localhost");
    assert_eq!(advertised(home.ottla(set).args(["--advertise", "127.0.0.1:0"])), "127.0.0.1");
}

/// The file that Kafka ships, plus a ZooKeeper line left over from an upgrade.
const SERVER_PROPERTIES: &str = "\
# Caf\u{e9} cluster
process.roles=broker,controller
node.id = 7
controller.quorum.bootstrap.servers=localhost:9093
listeners=PLAINTEXT://:9092,\\
    CONTROLLER://:9093
advertised.listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093
controller.listener.names=CONTROLLER
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL

broker.rack=Z\u{fc}rich
log.dirs=kafka-logs
zookeeper.connect=localhost:2181
offsets.topic.replication.factor=1
transaction.state.log.replication.factor=1
num.partitions: 3 ";

#[test]
fn a_real_properties_file_works_however_it_was_saved() {
    let windows = format!("\u{feff}{}", SERVER_PROPERTIES.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [SERVER_PROPERTIES.into(), windows.into_bytes(), utf16] {
        let home = WorkDir::new().with_file("server.properties", content);

        let server = home.serve("--config server.properties --topic orders");

        // The advertised port follows `--listen`.
        let port = server.bootstrap.rsplit(':').next().unwrap();
        assert_eq!(brokers(&server.metadata()), [format!("7@localhost:{port}")]);
        assert_eq!(server.topics(), ["orders:3:1"]);
        // Kafka reads the file as ISO 8859-1, so the two UTF-8 bytes of one letter become two letters.
        assert_eq!(server.metadata().brokers[0].rack.as_deref(), Some("Z\u{c3}\u{bc}rich"));
        assert_eq!(home.entries(""), [".ottla", "server.properties", "tmp"]);
        let log = server.process.log();
        let warnings: Vec<&str> = log.lines().filter(|line| line.contains("WARN")).collect();
        assert!(matches!(warnings[..], [only] if only.contains("line 12: log.dirs is ignored")), "{log}");
    }
}

#[test]
fn a_misspelt_property_gets_a_warning_with_the_nearest_name() {
    let home = WorkDir::new();

    let server = home
        .serve("--set num.partition=3 --set retention.ms=1 --set KAFKA_AUTO_CREATE_TOPICS_ENABLE=false --set zzz=1");

    let log = server.process.log();
    for nearest in ["num.partitions", "log.retention.ms", "auto.create.topics.enable"] {
        assert!(log.contains(&format!("is ignored; did you mean {nearest}?")), "{log}");
    }
    assert!(log.contains("\"zzz\" is not a Kafka broker property, and is ignored\n"), "{log}");
}
