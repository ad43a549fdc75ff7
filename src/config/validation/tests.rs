use super::*;
use crate::config::properties;
use crate::release::KafkaVersion;

const CONTROLLER: &str = "controller.listener.names=CONTROLLER";
const TWO_LISTENERS: &str = "listeners=PLAINTEXT://:1,CONTROLLER://:2 controller.listener.names=CONTROLLER";
const ONE_REPLICA: &str = "offsets.topic.replication.factor=1 transaction.state.log.replication.factor=1";
const SASL: &str = "listeners=SASL_SSL://:1 inter.broker.listener.name=SASL_SSL sasl.enabled.mechanisms=PLAIN";

/// Returns the options that set each `KEY=VALUE` word of `line`.
fn options(line: &str) -> StartupOptions {
    let set = line.split_whitespace().map(|word| word.parse().unwrap()).collect();
    StartupOptions { set, kafka_version: Some(KafkaVersion::V4_1), ..StartupOptions::default() }
}

/// Returns the warnings of a cluster of one broker, or its refusal.
fn warnings(options: StartupOptions) -> Result<Vec<String>, String> {
    let settings = ClusterSettings::resolve(&[options]).map_err(|error| error.to_string())?;
    settings.report_violations(1, &[]).map_err(|error| error.to_string())?;
    let Tolerated { always, with_fewer_brokers } = settings.tolerated;
    let counted = with_fewer_brokers.into_iter().filter(|(needed, _)| *needed > 1).map(|(_, violation)| violation);
    Ok(always.into_iter().chain(counted).map(|violation| violation.message(settings.kafka_version)).collect())
}

#[track_caller]
fn assert_silent(options: StartupOptions) {
    for strict in [false, true] {
        assert_eq!(warnings(StartupOptions { strict, ..options.clone() }), Ok(Vec::new()), "{:?}", options.set);
    }
}

#[track_caller]
fn assert_refused(options: StartupOptions, words: &str) {
    let result = warnings(options.clone());
    assert!(result.as_ref().is_err_and(|message| message.contains(words)), "{:?}: {result:?}", options.set);
}

#[track_caller]
fn assert_tolerated(options: StartupOptions, words: &str) {
    let result = warnings(options.clone());
    assert!(matches!(result.as_deref(), Ok([only]) if only.contains(words)), "{:?}: {result:?}", options.set);
    assert_refused(StartupOptions { strict: true, ..options }, words);
}

#[test]
fn a_refusal_names_the_properties_their_origins_and_the_remedy() {
    assert_eq!(
        warnings(options("replica.fetch.wait.max.ms=60000")).unwrap_err(),
        "replica.fetch.wait.max.ms=60000 (--set) is above replica.socket.timeout.ms=30000 (Kafka's default), so Kafka \
         4.1 would not start: lower the first or raise the second"
    );
}

#[test]
fn numbers_out_of_order_are_refused() {
    for (line, words) in [
        ("replica.lag.time.max.ms=499", "above replica.lag.time.max.ms"),
        ("log.cleaner.min.compaction.lag.ms=2 log.cleaner.max.compaction.lag.ms=1", "above log.cleaner.max"),
        ("group.share.max.share.sessions=199", "group.share.max.size=200"),
        ("group.streams.num.standby.replicas=3", "above group.streams.max.standby.replicas"),
        ("group.consumer.session.timeout.ms=60001", "above group.consumer.max.session.timeout.ms"),
        ("group.consumer.heartbeat.interval.ms=20000", "above group.consumer.max.heartbeat.interval.ms"),
        ("group.share.heartbeat.interval.ms=100", "group.share.min.heartbeat.interval.ms=5000"),
        ("group.share.min.session.timeout.ms=1 group.share.session.timeout.ms=5000", "is not below"),
        ("queued.max.request.bytes=1000", "socket.request.max.bytes=104857600"),
        ("connections.max.idle.ms=100", "connection.failed.authentication.delay.ms=100"),
    ] {
        assert_refused(options(line), words);
    }
}

#[test]
fn values_that_stop_a_part_of_the_broker_are_refused() {
    let remote = "remote.log.storage.system.enable=true remote.log.storage.manager.class.name=a.B";
    for (line, words) in [
        ("group.coordinator.rebalance.protocols=consumer", "add classic"),
        ("group.consumer.assignors=", "name an assignor"),
        ("group.share.assignors=simple,a.B", "exactly one"),
        ("group.share.assignors=range", "exactly one"),
        ("group.share.assignors=org.apache.kafka.coordinator.group.assignor.RangeAssignor", "exactly one"),
        ("offsets.topic.compression.codec=5", "above 4"),
        ("share.coordinator.state.topic.compression.codec=-1", "below 0"),
        ("share.coordinator.snapshot.update.records.per.snapshot=501", "above 500"),
        ("metadata.log.segment.ms=0", "below 1"),
        ("initial.broker.registration.timeout.ms=0", "below 1"),
        ("server.max.startup.time.ms=0", "below 1"),
        ("request.timeout.ms=-1", "below 0"),
        ("log.cleaner.threads=0", "log.cleaner.enable=false"),
        ("log.cleaner.threads=128", "1 MiB"),
        ("log.flush.scheduler.interval.ms=-1", "flush.ms"),
        ("log.dirs=", "no directory"),
        ("log.dirs=/a,/a", "twice"),
        ("remote.log.storage.system.enable=true", "tiered storage"),
        (&format!("{remote} log.local.retention.ms=60001 log.retention.minutes=1"), "log.retention.minutes=1"),
        (&format!("{remote} log.local.retention.bytes=-1 log.retention.bytes=0"), "log.retention.bytes=0"),
        ("metrics.recording.level=LOUD", "INFO, DEBUG or TRACE"),
        ("socket.receive.buffer.bytes=0", "not a size"),
        ("socket.send.buffer.bytes=-2", "not a size"),
        ("max.connections.per.ip=0", "nobody"),
        ("max.connections.per.ip.overrides=localhost", "HOST:COUNT"),
        ("max.connections.per.ip.overrides=localhost:many", "\"many\""),
        ("max.connections.per.ip.overrides=10.0.0.0/8:1", "\"10.0.0.0/8\""),
    ] {
        assert_refused(options(line), words);
    }
}

#[test]
fn listeners_roles_and_quorums_that_kafka_refuses_are_refused() {
    let map = "listener.security.protocol.map=PLAINTEXT:PLAINTEXT";
    for (line, words) in [
        ("inter.broker.listener.name=INSIDE", "set inter.broker.listener.name to PLAINTEXT"),
        ("security.inter.broker.protocol=SSL", "names none"),
        (&format!("{TWO_LISTENERS} inter.broker.listener.name=CONTROLLER"), "names none"),
        ("inter.broker.listener.name=PLAINTEXT security.inter.broker.protocol=PLAINTEXT", "set only one"),
        (&format!("{SASL} sasl.mechanism.inter.broker.protocol=SCRAM-SHA-256"), "not among sasl.enabled"),
        (&format!("{TWO_LISTENERS} {map},CONTROLLER:SASL_SSL sasl.mechanism.controller.protocol=PLAIN"), "not among"),
        (&format!("{map},UNUSED"), "NAME:PROTOCOL"),
        (&format!("{map},UNUSED:TLS"), "\"TLS\""),
        (&format!("{map},plaintext:PLAINTEXT"), "twice"),
        (&format!("listeners=PLAINTEXT://:1,CONTROLLER://:1 {CONTROLLER}"), "same port"),
        ("listeners=PLAINTEXT://127.0.0.1:1,SSL://127.0.0.2:1", "same port"),
        ("controller.listener.names=", "is empty"),
        ("early.start.listeners=plaintext", "upper case"),
        (&format!("{TWO_LISTENERS} process.roles=broker"), "has no controller"),
        ("process.roles=controller", "add broker"),
        ("process.roles=broker,broker", "twice"),
        ("controller.quorum.voters=localhost:9093", "ID@HOST:PORT"),
        ("controller.quorum.voters=1@0.0.0.0:9093", "no node can dial"),
        ("controller.quorum.bootstrap.servers=localhost", "HOST:PORT"),
        ("controller.quorum.voters= controller.quorum.bootstrap.servers=", "both empty"),
    ] {
        assert_refused(options(line), words);
    }
}

#[test]
fn forms_that_ottla_can_run_are_a_warning_and_refused_under_strict() {
    let both = format!("process.roles=broker,controller {ONE_REPLICA}");
    for (line, words) in [
        ("group.consumer.heartbeat.interval.ms=200", "group.consumer.min.heartbeat.interval.ms=5000"),
        ("group.consumer.min.heartbeat.interval.ms=6000", "group.consumer.heartbeat.interval.ms=5000"),
        ("group.consumer.min.session.timeout.ms=1 group.consumer.session.timeout.ms=3000", "is not below"),
        ("offsets.topic.replication.factor=3", "would hang on every consumer group: lower it, or run 3 brokers"),
        ("transaction.state.log.replication.factor=2", "would hang on every transaction"),
        ("offsets.topic.segment.bytes=1000", "would hang on every consumer group"),
        ("max.connections=0", "would hang at its start"),
        ("listeners=SSL://:1", "set inter.broker.listener.name to SSL"),
        ("listeners=PLAINTEXT://0.0.0.0:1", "0.0.0.0 advertised"),
        ("listeners=PLAINTEXT://:1,SSL://:2 advertised.listeners=SSL://a:2", "advertise PLAINTEXT too"),
        (SASL, "sasl.mechanism.inter.broker.protocol=GSSAPI"),
        (&format!("{both} listeners=PLAINTEXT://:1 {CONTROLLER}"), "add CONTROLLER://HOST:PORT"),
        (&format!("{both} node.id=1 controller.quorum.voters=2@a:1"), "is not among"),
        (&format!("process.roles=broker {ONE_REPLICA} node.id=1 controller.quorum.voters=1@a:1"), "has no controller"),
        ("process.roles=broker transaction.state.log.replication.factor=1", "factor=3 (Kafka's default) is above"),
        (&format!("listener.security.protocol.map=PLAINTEXT:PLAINTEXT {CONTROLLER}"), "add CONTROLLER:PLAINTEXT"),
        (&format!("listeners=PLAINTEXT://:1,SSL://:2,CONTROLLER://:3 {CONTROLLER}"), "add CONTROLLER:PLAINTEXT"),
        ("broker.id=-1", "set node.id"),
    ] {
        assert_tolerated(options(line), words);
    }
}

#[test]
fn what_ottla_fills_in_raises_nothing() {
    for line in [
        "",
        "num.partitions=3",
        &format!("{ONE_REPLICA} process.roles=broker,controller"),
        &format!("{ONE_REPLICA} process.roles=broker"),
        &format!("{ONE_REPLICA} process.roles=broker,controller controller.quorum.voters=7@[::1]:9093"),
        "node.id=1 controller.quorum.voters=2@a:1",
        "listeners=PLAINTEXT://:1 controller.listener.names=CONTROLLER",
        CONTROLLER,
        TWO_LISTENERS,
    ] {
        assert_silent(options(line));
    }
    let address = || Some("0.0.0.0:1".parse().unwrap());
    assert_silent(StartupOptions { listen: address(), tls: true, ..options("num.partitions=3") });
    let secured = options("listeners=SASL_SSL://:1 inter.broker.listener.name=SASL_SSL");
    assert_silent(StartupOptions { sasl_users: vec!["a:b".into()], ..secured });
    assert_silent(StartupOptions {
        advertise: Some("a:1".parse().unwrap()),
        ..options("listeners=PLAINTEXT://0.0.0.0:1")
    });
}

#[test]
fn values_at_the_edge_of_a_rule_are_accepted() {
    for line in [
        "replica.lag.time.max.ms=500",
        "connections.max.idle.ms=101",
        "connections.max.idle.ms=-1 queued.max.request.bytes=0",
        "log.cleaner.dedupe.buffer.size=1048577",
        "max.connections.per.ip=0 max.connections.per.ip.overrides=::1:5,localhost:1,",
        "group.consumer.heartbeat.interval.ms=200 group.consumer.min.heartbeat.interval.ms=200",
        "offsets.topic.replication.factor=1 transaction.state.log.min.isr=2",
        "listeners=PLAINTEXT://127.0.0.1:1,SSL://[::1]:1 inter.broker.listener.name=ssl",
    ] {
        assert_silent(options(line));
    }
}

#[test]
fn each_release_has_its_own_rules() {
    use KafkaVersion::{V3_9, V4_1, V4_4};
    let range = "org.apache.kafka.coordinator.group.assignor.RangeAssignor";
    for (line, refusing) in [
        ("inter.broker.protocol.version=2.8", &[V3_9][..]),
        ("offsets.commit.required.acks=4", &[V3_9]),
        ("listener.security.protocol.map=PLAINTEXT:PLAINTEXT,plaintext:PLAINTEXT", &[V4_1, V4_4]),
        ("group.consumer.min.session.timeout.ms=1 group.consumer.session.timeout.ms=100", &[V4_1, V4_4]),
        ("group.consumer.assignment.interval.ms=15001", &[V4_4]),
        ("group.streams.rack.aware.assignment.tags=zone,zone", &[V4_4]),
        ("cordoned.log.dirs=/b log.dirs=/a", &[V4_4]),
        (&format!("group.consumer.assignors=range,{range}"), &[V3_9, V4_4]),
    ] {
        let refuses = |version: &KafkaVersion| {
            warnings(StartupOptions { kafka_version: Some(*version), strict: true, ..options(line) }).is_err()
        };
        assert_eq!(Vec::from_iter(KafkaVersion::ALL.into_iter().filter(refuses)), refusing, "{line}");
    }
}

#[test]
fn a_replication_factor_is_judged_by_the_brokers_that_run() {
    let strict = StartupOptions { strict: true, ..options("offsets.topic.replication.factor=3") };

    let settings = ClusterSettings::resolve(&[strict]).unwrap();

    assert!(settings.report_violations(2, &[]).is_err() && settings.report_violations(3, &[]).is_ok());
}

#[test]
fn a_dynamic_change_that_breaks_a_rule_gets_kafkas_message() {
    let config = BrokerConfig::default();
    for (name, value, words) in [
        ("log.cleaner.threads", "0", "/ by zero"),
        ("log.cleaner.dedupe.buffer.size", "1048576", "must be at least 1MB per cleaner thread."),
        ("num.network.threads", "7", "greater than double the current value 3"),
        ("max.connections.per.ip", "0", "can be set to zero only if"),
        ("max.connections.per.ip.overrides", "abc", "begin 0, end -1, length 3"),
        ("max.connections.per.ip.overrides", "a:x", "For input string: \"x\""),
        ("max.connections.per.ip.overrides", "a b:1,c/d:2", "contains invalid addresses : a b,c/d"),
    ] {
        let change = properties([(name, value)]);
        for result in [config.validate_cluster_wide(&change), config.validate_per_broker(&change)] {
            assert!(result.unwrap_err().to_string().contains(words), "{name}={value}");
        }
    }
}
