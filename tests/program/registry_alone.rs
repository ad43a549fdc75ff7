//! The registry alone, with the variables of `confluentinc/cp-schema-registry`, against a cluster in another process.

use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{
    FAILED, MISUSE, Process, Server, WorkDir, api, assert_refused, get, http, on_some_port, run_to_exit, wait_for,
};

/// The registry's process, once it is ready.
struct Registry {
    process: Process,
    url: String,
    message: String,
}

/// Each variable is `NAME=VALUE`, without `SCHEMA_REGISTRY_`.
fn command(home: &WorkDir, arguments: &str, kafka: &str, variables: &[&str]) -> Command {
    let mut command = home.ottla(arguments);
    let servers = format!("KAFKASTORE_BOOTSTRAP_SERVERS={kafka}");
    for variable in ["HOST_NAME=schema-registry", "LISTENERS=http://127.0.0.1:0", &servers].iter().chain(variables) {
        let (name, value) = variable.split_once('=').unwrap();
        command.env(format!("SCHEMA_REGISTRY_{name}"), value);
    }
    command
}

impl Registry {
    fn start(home: &WorkDir, kafka: &str, variables: &[&str]) -> Self {
        Self::once_ready(Process::spawn(&mut command(home, "--from-env", kafka, variables)))
    }

    fn once_ready(mut process: Process) -> Self {
        let message: String = std::iter::from_fn(|| process.line())
            .take_while(|line| !line.contains("Server started"))
            .map(|line| line + "\n")
            .collect();
        let url = message.lines().find_map(|line| line.trim().strip_prefix("Registry ")).map(str::to_owned);
        Self { url: url.unwrap_or_else(|| panic!("the registry did not start: {}", process.log())), process, message }
    }

    fn get(&self, path: &str) -> Value {
        body(&get(&self.url, path))
    }

    fn register(&self, subject: &str, avro_type: &str) -> Value {
        let schema = json!({"schema": json!(avro_type).to_string()}).to_string();
        let headers = ["Host: schema-registry:8081", "Content-Type: application/json"];
        body(&http(&self.url, &format!("POST /subjects/{subject}/versions"), &headers, &schema))
    }
}

fn body(response: &str) -> Value {
    serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap()
}

#[test]
fn it_has_the_images_settings_and_passes_its_health_checks() {
    let home = WorkDir::new();
    let kafka = home.serve("");
    let variables =
        ["SCHEMA_COMPATIBILITY_LEVEL=full", "KAFKASTORE_TOPIC=kept", "DEBUG=true", "KAFKASTORE_TIMEOUT_MS=1"];
    let mut registry =
        Registry::start(&home, &format!("SSL://127.0.0.1:1,PLAINTEXT://{}", kafka.bootstrap), &variables);

    assert_eq!((registry.get("/"), registry.get("/subjects")), (json!({}), json!([])));
    assert_eq!(registry.get("/config")["compatibilityLevel"], "FULL");
    assert_eq!(registry.register("ages", "int")["id"], 1);
    assert_eq!(
        (kafka.topics(), kafka.topic_config("kept", "cleanup.policy")),
        (vec!["kept:1:1".into()], "compact".into())
    );
    assert!(registry.message.contains("Ignored  SCHEMA_REGISTRY_DEBUG, SCHEMA_REGISTRY_KAFKASTORE_TIMEOUT_MS\n"));

    let listeners = format!("LISTENERS={}", registry.url);
    let port = registry.url.rsplit_once(':').unwrap().1;
    for check in ["health".to_owned(), format!("cub sr-ready 127.0.0.1 {port} 60")] {
        let (code, output) = run_to_exit(command(&home, &check, "", &[&listeners]).env("OTTLA_FROM_ENV", "true"));
        assert_eq!(code, 0, "{check}: {output}");
    }
    assert_eq!(registry.process.end_with(Signal::TERM), Some(0));
}

#[test]
fn it_reads_an_existing_topic_and_follows_what_others_write() {
    let home = WorkDir::new();
    let kafka = home.serve("--topic _schemas:1:1:cleanup.policy=compact");
    let store = |subject: &str, id: i32, schema: &str| {
        let key = json!({"keytype": "SCHEMA", "subject": subject, "version": 1, "magic": 1});
        let value = json!({"subject": subject, "version": 1, "id": id, "schema": schema, "deleted": false});
        let marker = json!({"key": {"keytype": "NOOP", "magic": 0}, "value": null});
        api(&kafka, "POST /v1/topics/_schemas/records", json!({"records": [marker, {"key": key, "value": value}]}));
    };
    store("names", 41, "\"string\"");

    let registry = Registry::start(&home, &kafka.bootstrap, &[]);

    assert_eq!(registry.get("/schemas/ids/41")["schema"], "\"string\"");
    assert_eq!(registry.register("ages", "int")["id"], 42);
    store("sizes", 50, "\"long\"");
    wait_for("the other writer's subject", || {
        (registry.get("/subjects") == json!(["ages", "names", "sizes"])).then_some(())
    });
}

#[test]
fn it_waits_for_kafka_and_survives_its_restart() {
    let home = WorkDir::new();
    let serve = |port: u16| home.ottla(&format!("--listen 127.0.0.1:{port} --http off"));
    let (port, kafka) = on_some_port(serve);
    let address = kafka.bootstrap.clone();
    kafka.stop();
    let waiting = Process::spawn(&mut command(&home, "schema-registry", &address, &["CUB_KAFKA_TIMEOUT=120"]));
    wait_for("the registry to wait", || waiting.log().contains("trying for up to").then_some(()));
    // Another test may hold the port for a moment.
    let start_kafka = || wait_for("Kafka's port", || Server::try_start(&mut serve(port)).ok());

    let kafka = start_kafka();
    let registry = Registry::once_ready(waiting);
    assert_eq!(registry.register("ages", "int")["id"], 1);

    kafka.stop();
    assert_eq!(registry.get("/schemas/ids/1")["schema"], "\"int\"");
    let kafka = start_kafka();
    assert_eq!(registry.register("sizes", "long")["id"], 2);

    // Kafka comes back without its data. Clients still have the old ids, so those are not given again.
    kafka.stop();
    std::fs::remove_dir_all(home.path(".ottla")).unwrap();
    let _kafka = start_kafka();
    assert_eq!((&registry.register("names", "string")["id"], registry.get("/subjects")), (&json!(3), json!(["names"])));
}

#[test]
fn it_is_empty_after_a_reset_of_kafka_and_keeps_what_it_then_acknowledges() {
    let home = WorkDir::new();
    let kafka = home.serve("");
    let registry = Registry::start(&home, &kafka.bootstrap, &[]);
    assert_eq!(registry.register("ages", "int")["id"], 1);

    api(&kafka, "POST /v1/reset", json!({"yes": true}));

    wait_for("an empty registry", || (registry.get("/subjects") == json!([])).then_some(()));
    assert_eq!(registry.register("ages", "int")["id"], 2);
    assert_eq!(registry.register("sizes", "long")["id"], 3);
    assert_eq!(registry.get("/schemas/ids/2")["schema"], "\"int\"");
}

#[test]
fn it_logs_in_to_kafka_over_tls() {
    let home = WorkDir::new();
    let kafka = home.serve("--tls --sasl-user ann:secret --ready-file ready.json");
    let ready: Value = serde_json::from_slice(&std::fs::read(home.path("ready.json")).unwrap()).unwrap();
    let login =
        "org.apache.kafka.common.security.scram.ScramLoginModule required username=\"ann\" password=\"secret\";";
    let variables = [
        "KAFKASTORE_SECURITY_PROTOCOL=SASL_SSL",
        "KAFKASTORE_SASL_MECHANISM=SCRAM-SHA-256",
        &format!("KAFKASTORE_SASL_JAAS_CONFIG={login}"),
        "KAFKASTORE_SSL_TRUSTSTORE_TYPE=PEM",
        &format!("KAFKASTORE_SSL_TRUSTSTORE_LOCATION={}", ready["ca_file"].as_str().unwrap()),
    ];

    let registry = Registry::start(&home, &format!("SASL_SSL://{}", kafka.bootstrap), &variables);

    assert_eq!(registry.register("ages", "int")["id"], 1);
}

#[test]
fn what_it_cannot_honour_is_refused() {
    let home = WorkDir::new();
    let kafka = home.serve("--topic wide:2:1:cleanup.policy=compact --topic expiring");

    for (variable, code, words) in [
        ("KAFKASTORE_BOOTSTRAP_SERVERS=", MISUSE, "set SCHEMA_REGISTRY_KAFKASTORE_BOOTSTRAP_SERVERS"),
        ("KAFKASTORE_BOOTSTRAP_SERVERS=SSL://127.0.0.1:1", MISUSE, "no address for PLAINTEXT"),
        ("LISTENERS=https://127.0.0.1:0", MISUSE, "HTTPS is not supported"),
        ("AUTHENTICATION_METHOD=BASIC", MISUSE, "AUTHENTICATION_METHOD is not supported"),
        ("SCHEMA_COMPATIBILITY_LEVEL=sideways", MISUSE, "schema.compatibility.level"),
        ("KAFKASTORE_TOPIC=wide", FAILED, "2 partitions"),
        ("KAFKASTORE_TOPIC=expiring", FAILED, "cleanup.policy is delete"),
    ] {
        assert_refused(&mut command(&home, "--from-env", &kafka.bootstrap, &[variable]), code, &[words]);
    }
}

#[test]
fn a_broker_that_shares_the_registrys_variables_is_still_a_broker() {
    let home = WorkDir::new();
    let mut both = command(&home, "--from-env --http off", "127.0.0.1:1", &[]);

    let kafka = Server::start(both.env("KAFKA_LISTENERS", "PLAINTEXT://127.0.0.1:0"));

    assert_eq!(kafka.metadata().brokers.len(), 1);
}
