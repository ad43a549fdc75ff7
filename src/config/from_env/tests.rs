use super::*;
use crate::config::{Address, ClusterSettings, IfExists, JAAS_FILE, TopicSpec};

/// Resolves settings from `NAME=value` words in `variables`, and the arguments of `--set`.
fn resolve(variables: &str, set: &[&str]) -> Result<(ClusterSettings, Vec<String>), ConfigError> {
    resolve_below(Path::new("/nowhere"), variables.split_whitespace(), set)
}

fn resolve_below<'a>(
    root: &Path,
    variables: impl Iterator<Item = &'a str>,
    set: &[&str],
) -> Result<(ClusterSettings, Vec<String>), ConfigError> {
    let pairs = variables.map(|pair| pair.split_once('=').unwrap());
    let variables = pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    let defaults = StartupOptions { listen: Some("0.0.0.0:9092".parse().unwrap()), ..StartupOptions::default() };
    let flags =
        StartupOptions { set: set.iter().map(|pair| pair.parse().unwrap()).collect(), ..StartupOptions::default() };
    let FromEnv { sources, ignored } = FromEnv::read(vec![defaults], variables, vec![flags], root)?;
    Ok((ClusterSettings::resolve(&sources)?, ignored))
}

fn settings(variables: &str) -> ClusterSettings {
    resolve(variables, &[]).unwrap().0
}

fn ignored(variables: &str) -> Vec<String> {
    resolve(variables, &[]).unwrap().1
}

/// Returns each listener as `NAME BOUND ADVERTISED`.
fn listeners(variables: &str) -> Vec<String> {
    let advertised = |address: Option<Address>| address.map_or("-".to_owned(), |address| address.to_string());
    let listeners = settings(variables).listeners.into_iter();
    listeners.map(|it| format!("{} {} {}", it.name, it.bind, advertised(it.advertise))).collect()
}

/// The variables of a compose file that `compat/containers` starts.
fn environment(name: &str) -> String {
    let path = format!("{}/compat/containers/environments/{name}.env", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(path).unwrap()
}

#[track_caller]
fn assert_refused(variables: &str, words: &[&str]) {
    let message = resolve(variables, &[]).unwrap_err().to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

#[test]
fn advertised_listeners_alone_are_also_bound() {
    let variables = environment("confluent_one_listener");

    assert_eq!(listeners(&variables), ["PLAINTEXT 0.0.0.0:9092 kafka:9092"]);
    assert_eq!(settings(&variables).properties["message.max.bytes"], "50000000");
    assert_eq!(
        ignored(&variables),
        [
            "CONFLUENT_SUPPORT_METRICS_ENABLE",
            "KAFKA_LOG4J_ROOT_LOGLEVEL",
            "KAFKA_MAX_REQUEST_SIZE",
            "KAFKA_ZOOKEEPER_CONNECT"
        ]
    );
    assert_eq!(
        listeners(
            "KAFKA_ADVERTISED_LISTENERS=A://a:1,B://[::1]:2 KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=A:PLAINTEXT,B:PLAINTEXT"
        ),
        ["A 0.0.0.0:1 a:1", "B 0.0.0.0:2 [::1]:2"]
    );
}

#[test]
fn each_listener_keeps_its_two_addresses_and_the_controllers_is_not_bound() {
    for (name, wanted) in [
        ("confluent_zookeeper", &["INTERNAL :29092 kafka:29092", "EXTERNAL :9092 localhost:9092"][..]),
        ("apache", &["INTERNAL :9092 shared-kafka:9092", "EXTERNAL :29092 localhost:9094"]),
        ("confluent_kraft", &["PLAINTEXT kafka:29092 kafka:29092", "PLAINTEXT_HOST 0.0.0.0:9092 localhost:9092"]),
        ("bitnami", &["PLAINTEXT :9092 localhost:9092"]),
    ] {
        assert_eq!(listeners(&environment(name)), wanted, "{name}");
    }
    assert_eq!(listeners(""), ["PLAINTEXT 0.0.0.0:9092 -"]);
    assert_eq!(listeners("KAFKA_CFG_ADVERTISED_LISTENERS=PLAINTEXT://:9094"), ["PLAINTEXT 0.0.0.0:9092 :9094"]);
}

#[test]
fn any_node_id_and_any_cluster_id_will_do() {
    let identity = |variables: &str| {
        let settings = settings(variables);
        (settings.first_node_id.0, settings.cluster_id)
    };

    assert_eq!(identity(&environment("bitnami")), (0, None));
    assert_eq!(identity(&environment("confluent_kraft")), (1, Some("local-development".to_owned())));
    assert_eq!(identity("KAFKA_BROKER_ID=1001 KAFKA_KRAFT_CLUSTER_ID=a"), (1001, Some("a".to_owned())));
    assert_eq!(identity("KAFKA_BROKER_ID=-1 KAFKA_CLUSTER_ID=a CLUSTER_ID=b"), (1, Some("b".to_owned())));
}

#[test]
fn a_host_and_a_port_describe_the_plaintext_listener() {
    assert_eq!(listeners(&environment("wurstmeister")), ["PLAINTEXT 0.0.0.0:9092 127.0.0.1:0"]);
    assert_eq!(ignored(&environment("wurstmeister")), ["KAFKA_ZOOKEEPER_CONNECT"]);
    assert_eq!(listeners("KAFKA_PORT=9094 KAFKA_ADVERTISED_HOST_NAME=h"), ["PLAINTEXT 0.0.0.0:9094 h:9094"]);
    assert_eq!(listeners("KAFKA_ADVERTISED_PORT=1 KAFKA_ADVERTISED_HOST_NAME=h"), ["PLAINTEXT 0.0.0.0:9092 h:1"]);

    let superseded = "KAFKA_ADVERTISED_HOST_NAME=h KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://kafka:9092";
    assert_eq!(listeners(superseded), ["PLAINTEXT 0.0.0.0:9092 kafka:9092"]);
    assert_eq!(ignored(superseded), ["KAFKA_ADVERTISED_HOST_NAME"]);
}

#[test]
fn topics_to_create_may_have_a_cleanup_policy_and_another_separator() {
    let topics = |variables: &str| settings(variables).topics;
    let kept = |spec: &&str| TopicSpec { if_exists: IfExists::Keep, ..spec.parse().unwrap() };
    let specs = |specs: &[&str]| specs.iter().map(kept).collect::<Vec<_>>();

    assert_eq!(topics(&environment("wurstmeister")), specs(&["shop.orders.topic:1:1"]));
    assert_eq!(topics("KAFKA_CREATE_TOPICS=a:3:1:compact,b,"), specs(&["a:3:1:cleanup.policy=compact", "b"]));
    assert_eq!(
        topics("KAFKA_CREATE_TOPICS=a:1:1:compact,delete;b:2:1 KAFKA_CREATE_TOPICS_SEPARATOR=;"),
        specs(&["a:1:1:cleanup.policy=[compact,delete]", "b:2:1"])
    );
}

#[test]
fn flags_beat_plain_variables_which_beat_bitnamis() {
    let partitions = |variables, set| resolve(variables, set).unwrap().0.properties["num.partitions"].clone();

    assert_eq!(partitions("KAFKA_CFG_NUM_PARTITIONS=2 KAFKA_NUM_PARTITIONS=", &[]), "2");
    assert_eq!(partitions("KAFKA_CFG_NUM_PARTITIONS=2 KAFKA_NUM_PARTITIONS=3", &[]), "3");
    assert_eq!(partitions("KAFKA_NUM_PARTITIONS=3", &["num.partitions=4"]), "4");
}

#[test]
fn underscores_stand_for_dots_underscores_and_hyphens() {
    let properties = settings("KAFKA_LISTENER_NAME_A__B___C_MAX_CONNECTIONS=5").properties;

    assert_eq!(Vec::from_iter(properties.keys()), ["listener.name.a_b-c.max.connections"]);
}

#[test]
fn bitnamis_irregular_names_count_only_among_its_other_variables() {
    assert_eq!(ignored("KAFKA_MAX_MESSAGE_BYTES=7"), ["KAFKA_MAX_MESSAGE_BYTES"]);
    assert_eq!(settings("KAFKA_MAX_MESSAGE_BYTES=7 KAFKA_CFG_NODE_ID=0").properties["message.max.bytes"], "7");
}

#[test]
fn the_first_log_directory_is_the_data_directory() {
    assert_eq!(settings("KAFKA_LOG_DIRS=/a,/b KAFKA_LOG_DIR=/c").data_dir, DataDir::At("/a".into()));
}

#[test]
fn the_links_of_kubernetes_are_ignored() {
    let links = "KAFKA_PORT=tcp://10.0.0.1:9092 KAFKA_SERVICE_HOST=10.0.0.1 KAFKA_SERVICE_PORT=9092 \
        KAFKA_SERVICE_PORT_CLIENT=9092 KAFKA_PORT_9092_TCP_ADDR=10.0.0.1 KAFKA_UI_PORT=tcp://10.0.0.2:80";

    assert_eq!(listeners(links), listeners(""));
    assert_eq!(ignored(links), ["6 link variable(s) of services"]);
}

#[test]
fn a_slip_is_pointed_out_and_other_programs_variables_are_left_alone() {
    assert_eq!(ignored("KAFKA_NUM_PARTITION=3 HOME=/root"), ["KAFKA_NUM_PARTITION (did you mean num.partitions?)"]);
}

#[test]
fn a_malformed_variable_is_named() {
    for (name, value) in [
        ("KAFKA_NUM_PARTITIONS", "three"),
        ("KAFKA_CFG_NODE_ID", "zero"),
        ("KAFKA_LISTENERS", "localhost:9092"),
        ("KAFKA_ADVERTISED_LISTENERS", "PLAINTEXT://kafka"),
        ("KAFKA_ADVERTISED_HOST_NAME", "http://kafka"),
        ("KAFKA_ADVERTISED_LISTENERS", "PLAINTEXT://0.0.0.0:9092"),
        ("KAFKA_CONTROLLER_QUORUM_VOTERS", "garbage"),
        ("KAFKA_PORT", "70000"),
        ("KAFKA_CREATE_TOPICS", "a:1:1:compact,delete"),
        ("KAFKA_CREATE_TOPICS", "a:one:1"),
        ("KAFKA_CREATE_TOPICS", "a:1:1:shred"),
        ("KAFKA_CREATE_TOPICS", "../a:1:1"),
        ("CLUSTER_ID", &"x".repeat(40_000)),
    ] {
        assert_refused(&format!("{name}={value}"), &[name]);
    }
}

#[test]
fn security_is_refused_and_never_dropped() {
    assert_refused("KAFKA_DELEGATION_TOKEN_SECRET_KEY=key", &["delegation tokens"]);
    assert_refused("KAFKA_AUTHORIZER_CLASS_NAME=com.example.Authorizer", &["com.example.Authorizer"]);
}

#[test]
fn a_node_of_a_larger_cluster_is_refused_and_shown_the_way() {
    assert_refused("KAFKA_CONTROLLER_QUORUM_VOTERS=1@a:1,2@b:1", &["QUORUM_VOTERS", "--brokers 2", "9092-9093"]);
    assert_refused("KAFKA_CFG_CONTROLLER_QUORUM_BOOTSTRAP_SERVERS=a:1,b:1,c:1", &["BOOTSTRAP", "OTTLA_BROKERS=3"]);
    assert_refused("KAFKA_PROCESS_ROLES=controller", &["KAFKA_PROCESS_ROLES", "--brokers"]);
}

/// Resolves settings from one variable on each line, and the image's files as `PATH=CONTENT`. The temporary root is
/// stripped from paths in the result.
fn secured(variables: &str, files: &[&str]) -> (ClusterSettings, Vec<String>) {
    let root = tempfile::tempdir().unwrap();
    for (path, content) in files.iter().map(|file| file.split_once('=').unwrap()) {
        std::fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
        std::fs::write(root.path().join(path), content).unwrap();
    }
    let (mut settings, ignored) = resolve_below(root.path(), variables.lines(), &[]).unwrap();
    settings.properties.values_mut().for_each(|value| *value = value.replace(root.path().to_str().unwrap(), ""));
    (settings, ignored)
}

#[test]
fn stores_and_their_passwords_come_from_the_secrets_directory() {
    let files = ["etc/kafka/secrets/store-password=\u{feff}hunter2\r\n", "etc/kafka/secrets/key-password=hunter2\n"];
    let (settings, ignored) = secured(&environment("apache_tls"), &files);

    assert_eq!(settings.properties["ssl.keystore.location"], "/etc/kafka/secrets/keytool.jks");
    assert_eq!(settings.properties["ssl.truststore.location"], "/etc/kafka/secrets/trust.jks");
    for store in ["key", "keystore", "truststore"] {
        assert_eq!(settings.properties[&format!("ssl.{store}.password")], "hunter2");
    }
    assert_eq!(ignored, [""; 0]);
    assert_refused(&environment("apache_tls"), &["KAFKA_SSL_KEYSTORE_CREDENTIALS", "secrets/store-password"]);
}

#[test]
fn each_mechanism_of_a_listener_has_its_jaas_entry() {
    let (settings, ignored) = secured(&environment("confluent_sasl"), &[]);

    assert!(settings.properties["listener.name.sasl.scram-sha-256.sasl.jaas.config"].contains("ScramLoginModule"));
    assert_eq!((settings.sasl_users.len(), settings.add_scram.len(), ignored.len()), (0, 0, 0));
}

#[test]
fn the_jaas_file_is_found_among_the_options_of_the_jvm() {
    let (settings, ignored) = secured(&environment("bitnami_sasl"), &[]);

    assert_eq!(settings.properties[JAAS_FILE], "/opt/bitnami/kafka/config/kafka_jaas.conf");
    assert_eq!(ignored, ["ALLOW_PLAINTEXT_LISTENER", "KAFKA_CFG_ZOOKEEPER_CONNECT"]);
    assert!(settings.authorizer.unwrap().allow_everyone_if_no_acl_found);
    for options in ["-Xmx1g -Djava.security.auth.login.config=/a -ea", "\"-Djava.security.auth.login.config==/a\""] {
        assert_eq!(jaas_file_of(options), Some("/a"));
    }
}

#[test]
fn bitnamis_users_count_only_beside_a_sasl_listener() {
    let users = "KAFKA_CLIENT_USERS=ann;bob\nKAFKA_CLIENT_PASSWORDS_FILE=/run/passwords";
    let sasl = format!("KAFKA_CFG_LISTENERS=SASL_PLAINTEXT://:9092\n{users}");
    let files = ["run/passwords=a,b\n", "bitnami/kafka/config/kafka_jaas.conf="];

    assert_eq!(secured(&sasl, &files[..1]).0.sasl_users, crate::config::properties([("ann", "a"), ("bob", "b")]));
    let (with_jaas, _) = secured(&sasl, &files);
    assert_eq!((with_jaas.sasl_users.len(), with_jaas.add_scram.len()), (0, 4));
    assert_eq!(with_jaas.properties[JAAS_FILE], "/bitnami/kafka/config/kafka_jaas.conf");
    let (plain, ignored) = secured(users, &files);
    assert_eq!((plain.sasl_users.len(), ignored.len()), (0, 2));
    assert_refused("KAFKA_CFG_LISTENERS=SASL_PLAINTEXT://:1 KAFKA_CLIENT_USERS=a,b", &["2 user(s)", "1 password(s)"]);
}

#[test]
fn only_bitnamis_exact_names_turn_its_conventions_on() {
    let listener = "KAFKA_LISTENERS=SASL_SSL://:9092";
    let (wanted, _) = secured(listener, &[]);

    for name in ["CLIENT_ID", "TLS_ENABLED", "TLS_APP_CLIENT_AUTH", "CERTIFICATE_PATH", "CFG_DIR"] {
        let (settings, ignored) = secured(&format!("{listener}\nKAFKA_{name}=orders"), &[]);

        assert_eq!((&settings.properties, settings.sasl_users.len()), (&wanted.properties, 0), "{name}");
        assert!(ignored[0].starts_with(&format!("KAFKA_{name}")), "{ignored:?}");
    }
    let (settings, _) = secured(&format!("{listener}\nKAFKA_TLS_SASL_SSL_CLIENT_AUTH=requested"), &[]);
    assert_eq!(settings.properties["listener.name.sasl_ssl.ssl.client.auth"], "requested");
}

#[test]
fn a_stray_variable_of_bitnamis_adds_no_default_user_to_another_images_users() {
    let credentials = |variables: &str| {
        let (settings, _) = secured(variables, &[]);
        settings.sasl_users.len() + settings.add_scram.len()
    };
    let with_file = "KAFKA_LISTENERS=SASL_PLAINTEXT://:1\nKAFKA_OPTS=-Djava.security.auth.login.config=/jaas";

    for stray in ["ALLOW_PLAINTEXT_LISTENER=yes", "KAFKA_CFG_NUM_PARTITIONS=3"] {
        assert_eq!(credentials(&format!("{stray}\n{}", environment("confluent_sasl"))), 0, "{stray}");
        assert_eq!(credentials(&format!("{stray}\n{with_file}")), 0, "{stray}");
        assert_eq!(credentials(&format!("{stray}\nKAFKA_LISTENERS=SASL_PLAINTEXT://:1")), 1, "{stray}");
    }
    assert_eq!(credentials(&environment("bitnami_sasl")), 2);
}

#[test]
fn bitnamis_certificates_are_found_by_their_type() {
    let listener = "KAFKA_CFG_LISTENERS=SASL_SSL://:9092\nKAFKA_CFG_LISTENER_NAME_SASL_SSL_SSL_CLIENT_AUTH=none";
    let certs = "opt/bitnami/kafka/config/certs";

    let jks = secured(&format!("{listener}\nKAFKA_CERTIFICATE_PASSWORD=p"), &[]).0.properties;
    let files = [&format!("{certs}/kafka.keystore.key=key")[..], &format!("{certs}/kafka.keystore.pem=chain")];
    let pem = secured(&format!("{listener}\nKAFKA_TLS_TYPE=pem"), &files).0.properties;

    assert_eq!(jks["ssl.keystore.location"], format!("/{certs}/kafka.keystore.jks"));
    assert_eq!([&jks["ssl.truststore.password"], &jks["ssl.client.auth"]], ["p", "required"]);
    assert_eq!(jks["listener.name.sasl_ssl.ssl.client.auth"], "none");
    assert_eq!([&pem["ssl.keystore.key"], &pem["ssl.keystore.certificate.chain"]], ["key", "chain"]);
    assert_eq!(pem["ssl.truststore.location"], format!("/{certs}/kafka.truststore.pem"));
    assert_refused(&format!("{listener} KAFKA_TLS_TYPE=DER"), &["KAFKA_TLS_TYPE", "JKS or PEM"]);
}
