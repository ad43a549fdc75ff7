//! Input that makes startup fail, with one line that names the cause and the remedy.

use std::net::TcpListener;

use crate::support::{FAILED, FREE_PORT, MISUSE, WorkDir, assert_refused, run_to_exit};

/// Asserts that each command line is rejected as a usage error, before anything is written.
#[track_caller]
fn assert_misuse(cases: &[(&str, &[&str])]) {
    let home = WorkDir::new();
    for (arguments, words) in cases {
        assert_refused(home.ottla(arguments).env("OTTLA_LISTEN", FREE_PORT), MISUSE, words);
    }
    assert_eq!(home.entries(""), ["tmp"]);
}

#[test]
fn a_bad_flag_is_refused() {
    assert_misuse(&[
        ("--lisen x", &["'--lisen'", "'--listen'"]),
        ("serv", &["'serv'"]),
        ("run", &["<COMMAND>"]),
        ("--listen 9092", &["--listen", "write HOST:PORT"]),
        ("--listen PLAINTEXT://localhost:9092", &["leave out the protocol"]),
        ("--listen localhost:70000", &["0 to 65535"]),
        ("--advertise 0.0.0.0:9092", &["0.0.0.0:9092", "routable"]),
        ("--http on", &["--http", "write HOST:PORT"]),
        ("--brokers many", &["'many'", "--brokers"]),
        ("--brokers 0", &["0 brokers", "1 to 100"]),
        ("--brokers 3 --listen 127.0.0.1:65534", &["3 brokers", "lower port"]),
        ("--brokers 2 --set node.id=2147483647", &["node.id", "lower"]),
        (
            "--set offsets.topic.num.partitions=2000000000",
            &["offsets.topic.num.partitions", "ottla.max.request.partitions"],
        ),
        ("--set transaction.state.log.num.partitions=10001", &["transaction.state.log.num.partitions", "10000"]),
        ("--set group.consumer.assignors=sticky", &["group.consumer.assignors", "sticky", "uniform, range"]),
        ("--set group.consumer.assignors=", &["group.consumer.assignors", "empty"]),
        ("--ephemeral --data-dir x", &["--ephemeral", "--data-dir"]),
        ("--config missing.properties", &["missing.properties", "--config"]),
        ("--config tmp", &["\"tmp\"", "--config"]),
    ]);
}

#[test]
fn a_bad_topic_is_refused() {
    assert_misuse(&[
        ("--topic ../escape", &["topic \"../escape\"", "characters other than"]),
        ("--topic a,b", &["topic \"a,b\"", "characters other than"]),
        ("--topic orders:six", &["\"six\"", "NAME:PARTITIONS"]),
        ("--topic orders:0", &["topic \"orders\"", "at least one partition"]),
        ("--topic orders:1:1:cleanup.policy=compact,delete", &["\"delete\"", "[compact,delete]"]),
        ("--topic orders:1:1:retention=1", &["Unknown topic config name: retention"]),
        ("--topic orders:1:1:segment.bytes=1", &["segment.bytes", "at least 1048576"]),
    ]);
}

#[test]
fn a_bad_property_is_refused() {
    assert_misuse(&[
        ("--set num.partitions", &["--set", "KEY=VALUE"]),
        ("--set num.partitions=0", &["--set", "num.partitions", "at least 1"]),
        ("--set auto.create.topics.enable=\u{1b}[2Jyes", &["auto.create.topics.enable", "true or false"]),
        ("--set log.retention.hours=0", &["log.retention.ms", "unlimited (-1)"]),
        ("--set replica.selector.class=RackAware", &["replica.selector.class", "RackAwareReplicaSelector"]),
        ("--set node.id=1 --set broker.id=2", &["set only node.id"]),
        ("--set group.consumer.session.timeout.ms=10", &["group.consumer.min.session.timeout.ms=45000"]),
    ]);
}

#[test]
fn bad_listeners_are_refused() {
    let map = "--set listener.security.protocol.map=A:PLAINTEXT,B:PLAINTEXT";
    assert_misuse(&[
        ("--set listeners=localhost:9092", &["listeners", "NAME://HOST:PORT"]),
        ("--set listeners=", &["listeners", "must not be empty"]),
        ("--set listeners= --kafka-version 4.1", &["no client listener"]),
        ("--set listeners=INSIDE://127.0.0.1:0", &["INSIDE:PLAINTEXT", "listener.security.protocol.map"]),
        ("--set advertised.listeners=OUTSIDE://h:1", &["OUTSIDE", "not bound"]),
        (&format!("{map} --set listeners=A://127.0.0.1:1,a://127.0.0.1:2"), &["A appears twice"]),
        (&format!("{map} --set listeners=A://127.0.0.1:1,B://127.0.0.1:3 --brokers 3"), &["overlap", "3 apart"]),
    ]);
}

#[test]
fn security_that_cannot_be_honoured_never_falls_back_to_an_open_listener() {
    assert_misuse(&[
        ("--set listener.security.protocol.map=PLAINTEXT:TLS", &["\"TLS\"", "SASL_SSL"]),
        ("--set delegation.token.secret.key=key", &["delegation tokens"]),
        ("--sasl-user ann", &["NAME:PASSWORD"]),
        ("--set authorizer.class.name=StandardAuthorizer", &["authorizer.class.name", "Java classes"]),
    ]);
}

#[test]
fn a_bad_variable_is_named() {
    let home = WorkDir::new();
    for (name, value) in [
        ("OTTLA_LISTEN", "9092"),
        ("OTTLA_ADVERTISE", "a\nb:1"),
        ("OTTLA_BROKERS", "-1"),
        ("OTTLA_EPHEMERAL", "maybe"),
        ("OTTLA_TOPIC", "good\nbad:x"),
        ("OTTLA_SET", "num.partitions=x"),
        ("OTTLA_HTTP", "8080"),
    ] {
        assert_refused(home.ottla("--listen 127.0.0.1:0").env(name, value), MISUSE, &[name]);
    }
    let both = [("OTTLA_EPHEMERAL", "1"), ("OTTLA_DATA_DIR", "x")];
    assert_refused(home.ottla("--listen 127.0.0.1:0").envs(both), MISUSE, &["OTTLA_EPHEMERAL", "unset one"]);
}

#[test]
fn a_mistake_in_the_properties_file_is_reported_with_its_line() {
    let home = WorkDir::new().with_file("kafka.properties", "# sizes\n\nnum.partitions=3 # three\n");

    let words = ["\"kafka.properties\", line 3", "3 # three", "num.partitions"];
    assert_refused(&mut home.ottla("--listen 127.0.0.1:0 --config kafka.properties"), MISUSE, &words);
}

#[test]
fn a_taken_port_is_named_with_the_option_that_moves_it() {
    let home = WorkDir::new();
    let holder = TcpListener::bind(FREE_PORT).unwrap();
    let taken = holder.local_addr().unwrap().to_string();

    assert_refused(&mut home.ottla(&format!("--http off --listen {taken}")), FAILED, &[&taken, "--listen"]);
    assert_refused(&mut home.ottla(&format!("--listen {FREE_PORT} --http {taken}")), FAILED, &[&taken, "--http"]);
}

#[test]
fn a_data_directory_in_use_is_refused_and_its_owner_carries_on() {
    let home = WorkDir::new();
    let owner = home.serve("--topic orders --ready-file ready");

    assert_refused(&mut home.ottla("--listen 127.0.0.1:0 --ready-file ready"), FAILED, &[".ottla", "--data-dir"]);

    assert_eq!(owner.topics(), ["orders:1:1"]);
    assert!(home.path("ready").exists());
}

#[test]
fn a_data_directory_that_cannot_be_used_is_refused_untouched() {
    let home = WorkDir::new().with_file("notes.txt", "mine");

    assert_refused(
        &mut home.ottla("--listen 127.0.0.1:0 --data-dir notes.txt/data"),
        FAILED,
        &["notes.txt", "--data-dir"],
    );
    assert_refused(&mut home.ottla("--listen 127.0.0.1:0 --data-dir ."), FAILED, &["--data-dir"]);

    assert_eq!(home.entries(""), ["notes.txt", "tmp"]);
}

#[test]
fn a_topic_that_the_cluster_refuses_is_misuse() {
    let home = WorkDir::new();
    for (topics, cause) in [
        ("orders:1:3", "--brokers"),
        ("orders:20000", "number of partitions"),
        ("a.b --topic a_b", "collides"),
        ("__cluster_metadata", "prohibited"),
    ] {
        assert_refused(&mut home.ottla(&format!("run --topic {topics} -- true")), MISUSE, &["the topic", cause]);
    }
}

#[test]
fn a_restore_that_fails_can_be_tried_again_with_its_remedy() {
    let home = WorkDir::new();
    let server = home.serve("--brokers 2 --topic orders:1:2");
    assert_eq!(run_to_exit(&mut home.ottla("snapshot saved")).0, 0);
    server.stop();
    let restore = "--restore saved --data-dir copy";

    let mut too_few = home.ottla(&format!("--listen {FREE_PORT} {restore} --brokers 1"));
    assert_refused(&mut too_few, FAILED, &["the snapshot holds", "Start with --brokers 2\n"]);
    let mut unannounced = home.ottla(&format!("run {restore} --ready-file missing/ready -- true"));
    assert_refused(&mut unannounced, FAILED, &["--ready-file"]);

    assert_eq!(home.serve(&format!("{restore} --brokers 2")).topics(), ["orders:1:2"]);
}

#[test]
fn a_ready_file_that_cannot_be_written_stops_the_cluster() {
    let home = WorkDir::new();
    std::os::unix::fs::symlink("elsewhere", home.path("link")).unwrap();

    for path in ["missing/ready", "link"] {
        assert_refused(&mut home.ottla(&format!("run --ready-file {path} -- true")), FAILED, &[path, "--ready-file"]);
    }

    assert!(home.path("link").is_symlink());
    assert_eq!(home.entries("tmp"), [""; 0]);
}
