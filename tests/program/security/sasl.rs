//! SASL: where users are defined, which mistakes make startup fail, and what is logged.

use std::io::{Read, Write};

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::{DescribeConfigsRequest, IncrementalAlterConfigsRequest};

use super::client::Client;
use crate::support::{BROKER, FAILED, FREE_PORT, MISUSE, Server, WorkDir, assert_refused, run_to_exit};

const PLAIN: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";
const NO_DELAY: &str = "--set connection.failed.authentication.delay.ms=0";

/// Returns a working directory whose `server.properties` has a PLAIN listener, followed by `properties`.
fn home_with(properties: &str) -> WorkDir {
    let listener = "listeners=SASL_PLAINTEXT://127.0.0.1:0\nsasl.enabled.mechanisms=PLAIN";
    WorkDir::new().with_file("server.properties", format!("{listener}\n{properties}"))
}

#[test]
fn a_user_of_the_flag_or_its_variable_has_plain_and_both_scrams() {
    let home = WorkDir::new();
    let mut command = home.ottla(&format!("--listen {FREE_PORT} --sasl-user ann:hunter:2 {NO_DELAY}"));
    let server = Server::start(command.env("OTTLA_SASL_USER", "ann:weaker\nbob:hunter3").env("OTTLA_LOG", "trace"));
    let client = || Client::plaintext(&server.bootstrap);

    for (user, password, is_right) in [("ann", "hunter:2", true), ("bob", "hunter3", true), ("ann", "hunter3", false)] {
        let mut clients = [client(), client(), client()];
        assert_eq!(clients[0].plain(user, password), is_right);
        assert_eq!(clients[1].scram("SCRAM-SHA-256", user, password), is_right);
        assert_eq!(clients[2].scram("SCRAM-SHA-512", user, password), is_right);
        assert_eq!(clients.each_mut().map(Client::is_served), [is_right; 3]);
    }

    server.wait_for_log("SCRAM-SHA-512 authentication failed: the password of \"ann\" is wrong");
    assert!(server.process.log().contains("User:bob") && !server.process.log().contains("hunter"));
}

/// librdkafka before 2.6.1 repeats its own nonce there.
#[test]
fn only_kafka_3_9_accepts_a_prefix_before_the_scram_nonce() {
    for (release, is_accepted) in [("3.9", true), ("4.1", false), ("4.4", false)] {
        let home = WorkDir::new();
        let server = home.serve(&format!("--kafka-version {release} --sasl-user ann:secret {NO_DELAY}"));

        let mut client = Client::plaintext(&server.bootstrap);

        assert_eq!(client.scram_with_nonce_prefix("SCRAM-SHA-256", "ann", "secret", "nonce"), is_accepted, "{release}");
    }
}

#[test]
fn scram_credentials_outlive_a_reset_and_a_restart_and_are_stored_salted() {
    let home = WorkDir::new();
    let server = home.serve("--add-scram SCRAM-SHA-256=[name=ann,password=hunter2]");
    assert_eq!(run_to_exit(&mut home.ottla("reset --yes")).0, 0);
    server.stop();

    let server = home.serve("--sasl-user bob:other");

    assert!(Client::plaintext(&server.bootstrap).scram("SCRAM-SHA-256", "ann", "hunter2"));
    assert!(!Client::plaintext(&server.bootstrap).scram("SCRAM-SHA-512", "ann", "hunter2"));
    let files =
        home.entries(".ottla/controller").into_iter().map(|name| home.path(&format!(".ottla/controller/{name}")));
    let stored = String::from_utf8_lossy(&Vec::from_iter(files.flat_map(std::fs::read).flatten())).into_owned();
    assert!(stored.contains("ann") && !stored.contains("hunter2"));
}

#[test]
fn each_listener_has_its_own_users_from_a_property_or_a_section_of_the_file() {
    let jaas = format!(
        "KafkaServer {{ {PLAIN} required user_shared=\"hunter2\"; }};\r\n\
         section.KafkaServer {{\r\n  {PLAIN} required\r\n  user_section=\"hunter2\";\r\n}};\r\n"
    );
    let home = home_with(&format!(
        "listeners=OPEN://127.0.0.1:0,SHARED://127.0.0.1:0,SECTION://127.0.0.1:0,PROPERTY://127.0.0.1:0\n\
         listener.security.protocol.map=OPEN:PLAINTEXT,SHARED:SASL_PLAINTEXT,SECTION:sasl_plaintext,PROPERTY:SASL_PLAINTEXT\n\
         listener.name.property.plain.sasl.jaas.config={PLAIN} required \\\n user_property=\"hunter2\";"
    ));
    let home = home.with_file("jaas.conf", jaas);
    let server =
        home.serve(&format!("--config server.properties --set java.security.auth.login.config=jaas.conf {NO_DELAY}"));
    let broker = DescribeConfigsResource::default().with_resource_type(BROKER).with_resource_name("1".into());
    let request = DescribeConfigsRequest::default().with_include_synonyms(true);
    let request = request.with_resources(vec![broker.with_configuration_keys(None)]);

    let configs = Client::plaintext(&server.bootstrap).call(4, &request).unwrap().results.remove(0).configs;

    assert!(!format!("{configs:?}").contains("hunter2"));
    let listeners = configs.iter().find(|config| config.name.as_str() == "listeners").unwrap().value.clone().unwrap();
    let users = ["shared", "section", "property"];
    let admitted = listeners.split(',').skip(1).map(|listener| {
        users.map(|user| Client::plaintext(listener.split_once("://").unwrap().1).plain(user, "hunter2"))
    });
    assert_eq!(Vec::from_iter(admitted), [[true, false, false], [false, true, false], [false, false, true]]);
}

#[test]
fn a_login_that_kafka_cannot_load_is_a_warning_and_refused_under_strict() {
    let section = format!("KafkaServer {{ {PLAIN} required user_ann=\"hunter2\"; }};");
    let bearer = "KafkaServer { org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required a=b; };";
    let listeners = "listeners=SASL_PLAINTEXT://127.0.0.1:0,PLAINTEXT://127.0.0.1:0";
    for (mechanism, content, problem) in [
        ("PLAIN", section.replace('"', "'"), Some("has single quotes")),
        ("PLAIN", format!("\u{feff}{section}"), Some("has a byte order mark")),
        ("PLAIN", format!("\u{feff}Client {{ }}; // it's fine\n{section}"), None),
        ("OAUTHBEARER", bearer.to_owned(), Some("names no principal")),
    ] {
        let jaas = format!("sasl.enabled.mechanisms={mechanism}\njava.security.auth.login.config=jaas.conf");
        let home = home_with(&format!("{listeners}\n{jaas}")).with_file("jaas.conf", content);

        let log = home.serve("--config server.properties").process.log();

        assert_eq!(log.matches("would not start").count(), problem.iter().count(), "{log}");
        if let Some(problem) = problem {
            assert!(log.contains(problem) && !log.contains("hunter2"), "{log}");
            assert_refused(&mut home.ottla("--config server.properties --ephemeral --strict"), MISUSE, &[problem]);
        }
    }
}

#[test]
fn a_jaas_file_works_however_it_was_saved() {
    let jaas = format!("KafkaServer {{ {PLAIN} required user_ann=\"caf\u{e9}\"; }};\r\n");
    let marked = format!("\u{feff}{jaas}");
    let utf16 = Vec::from_iter(marked.encode_utf16().flat_map(u16::to_le_bytes));
    let with_latin1_comment = [b"// caf\xe9\n", jaas.as_bytes()].concat();
    for content in [marked.into_bytes(), utf16, with_latin1_comment] {
        let home = home_with("java.security.auth.login.config=jaas.conf").with_file("jaas.conf", content);

        let server = home.serve("--config server.properties");

        assert!(Client::plaintext(&server.bootstrap).plain("ann", "caf\u{e9}"));
    }
}

#[test]
fn what_cannot_be_honoured_stops_the_start_and_shows_no_password() {
    let own = "listener.name.sasl_plaintext.plain";
    let jaas = format!("{own}.sasl.jaas.config");
    let file = "java.security.auth.login.config=jaas.conf";
    let user = format!("{jaas}={PLAIN} required user_a=\"hunter2\";");
    for (properties, content, words) in [
        ("", "", &["SASL_PLAINTEXT", "no JAAS entry", &jaas][..]),
        (user.trim_end_matches(';'), "", &[&jaas, "';'"]),
        (&format!("{jaas}=com.example.Ldap required;"), "", &["com.example.Ldap"]),
        ("sasl.enabled.mechanisms=GSSAPI", "", &["Kerberos"]),
        ("sasl.enabled.mechanisms=plain", "", &["\"plain\"", "PLAIN"]),
        (&format!("{user}\n{own}.sasl.server.callback.handler.class=a.Handler"), "", &["a.Handler", "Java classes"]),
        (&format!("{user}\nprincipal.builder.class=a.Builder"), "", &["a.Builder", "Java classes"]),
        (&format!("{}\nconfig.providers=env", user.replace("hunter2", "${env:A}")), "", &["config.providers"]),
        ("java.security.auth.login.config=absent.conf", "", &["absent.conf", "No such file"]),
        (file, "KafkaServer {\n M required\n user_a=my hunter2;\n};", &["jaas.conf", "line 3"]),
        (file, "KafkaClient { M required; };", &["jaas.conf", "no KafkaServer"]),
        (file, "KafkaServer { com.sun.security.auth.module.Krb5LoginModule required; };", &["Kerberos"]),
    ] {
        let home = home_with(properties).with_file("jaas.conf", content);
        assert_refused(&mut home.ottla("--config server.properties"), MISUSE, words);
        assert!(!run_to_exit(&mut home.ottla("--config server.properties")).1.contains("hunter2"));
    }
}

#[test]
fn a_class_that_names_plaintext_clients_is_refused_where_acls_go_by_the_name() {
    let home = WorkDir::new();
    let acls = "--set authorizer.class.name=kafka.security.authorizer.AclAuthorizer";
    for prefix in ["", "listener.name.plaintext."] {
        let arguments = format!("--listen {FREE_PORT} {acls} --set {prefix}principal.builder.class=a.Builder");
        assert_refused(&mut home.ottla(&arguments), MISUSE, &["a.Builder", "Java classes"]);
    }
}

#[test]
fn a_malformed_option_is_misuse_and_its_password_is_not_repeated() {
    let home = WorkDir::new();
    for (flag, variable, value, words) in [
        ("--add-scram", "OTTLA_ADD_SCRAM", "SCRAM-SHA-256=[hunter2]", "name=NAME"),
        ("--sasl-user", "OTTLA_SASL_USER", "hunter2", "NAME:PASSWORD"),
        ("--set", "OTTLA_SET", "ssl.key.password:hunter2", "ssl.key.password..."),
    ] {
        let command = || home.ottla(&format!("--listen {FREE_PORT}"));
        for (code, said) in [run_to_exit(command().args([flag, value])), run_to_exit(command().env(variable, value))] {
            assert!(code == MISUSE && said.contains(words) && !said.contains("hunter2"), "{said}");
        }
    }
    assert_eq!(home.entries(""), ["tmp"]);
}

#[test]
fn a_secret_that_has_lost_its_backslash_is_placed_and_not_repeated() {
    let home = home_with("ssl.keystore.key=-----BEGIN PRIVATE KEY-----\nMIGHAgEA+hunter2/\n\"hunter3\";");

    let (_, said) = run_to_exit(&mut home.ottla("--config server.properties"));

    assert!(said.contains("line 4 is not") && said.contains("line 5 is not") && !said.contains("hunter"), "{said}");
}

#[test]
fn a_user_of_the_flag_is_as_the_latest_start_has_it() {
    let home = WorkDir::new();
    home.serve("--sasl-user ann:old --sasl-user bob:old").stop();

    let server = home.serve(&format!("--sasl-user ann:new {NO_DELAY}"));

    for mechanism in ["SCRAM-SHA-256", "SCRAM-SHA-512"] {
        let log_in = |(user, password)| Client::plaintext(&server.bootstrap).scram(mechanism, user, password);
        assert_eq!([("ann", "new"), ("ann", "old"), ("bob", "old")].map(log_in), [true, false, false]);
    }
}

#[test]
fn a_change_at_run_time_never_passes_for_a_listeners_security() {
    let config = AlterableConfig::default().with_name("listener.name.plaintext.sasl.enabled.mechanisms".into());
    let broker = AlterConfigsResource::default().with_resource_type(BROKER).with_resource_name("1".into());
    let broker = broker.with_configs(vec![config.with_value(Some("PLAIN".into()))]);
    let request = IncrementalAlterConfigsRequest::default().with_resources(vec![broker]);
    let change = |client: &mut Client| client.call(1, &request).unwrap().responses.remove(0);
    let home = WorkDir::new();

    let server = home.serve("--sasl-user ann:secret");
    let mut client = Client::plaintext(&server.bootstrap);
    assert!(client.plain("ann", "secret"));
    assert!(change(&mut client).error_message.unwrap().ends_with("restart it to change sasl.enabled.mechanisms"));
    server.stop();

    let server = home.serve("");
    assert_eq!(change(&mut Client::plaintext(&server.bootstrap)).error_code, 0);
    server.stop();
    let mut secured = home.ottla(&format!("--sasl-user ann:secret --listen {FREE_PORT}"));
    assert_refused(&mut secured, FAILED, &["sasl.enabled.mechanisms", "broker 1"]);
}

#[test]
fn the_log_says_what_a_client_got_wrong() {
    let home = WorkDir::new();
    let open_home = WorkDir::new();
    let server = home.serve(&format!("--sasl-user ann:secret {NO_DELAY}"));
    let open = open_home.serve("");
    let client = || Client::plaintext(&server.bootstrap);
    let mut with_token = client();

    assert!(!client().is_served() && !client().begin("GSSAPI") && !client().plain("a\nb", "secret"));
    assert!(with_token.begin("SCRAM-SHA-256") && with_token.token("n,,n=ann,r=a,tokenauth=true".into()).is_none());
    client().0.write_all(&600_000u32.to_be_bytes()).unwrap();
    client().0.write_all(&[0x16, 0x03, 0x01, 0x02]).unwrap();
    assert!(!Client::plaintext(&open.bootstrap).begin("PLAIN"));

    for words in [
        "sent Metadata without authenticating",
        "GSSAPI (Kerberos)",
        "no user \"a\\nb\"",
        "delegation token",
        "sasl.server.max.receive.size allows 0 to 524288",
        "speaks TLS",
    ] {
        server.wait_for_log(words);
    }
    open.wait_for_log("speaks SASL");
}

#[test]
fn a_client_that_trickles_is_closed_at_the_deadline() {
    for flags in ["--sasl-user ann:secret", "--tls"] {
        let home = WorkDir::new();
        let server = home.serve(&format!("{flags} --set connections.max.idle.ms=200"));
        let mut client = Client::plaintext(&server.bootstrap);
        // The first bytes of a 16 kB frame, or of a TLS record of that size.
        let start: &[u8] = if flags == "--tls" { &[0x16, 3, 1, 0x40, 0] } else { &[0, 0, 0x40, 0] };

        // Stop before the frame is complete, since the broker would then close the connection because of its content.
        let is_cut_off = std::iter::once(start).chain(std::iter::repeat_n(&[0][..], 6000)).any(|bytes| {
            let sent = client.0.write_all(bytes);
            std::thread::sleep(std::time::Duration::from_millis(10));
            sent.is_err()
        });

        assert!(is_cut_off, "{flags}");
        assert!(!matches!(client.0.read(&mut [0]), Ok(1)));
        server.wait_for_log("closing the connection from");
    }
}

#[test]
fn a_mechanisms_jaas_without_the_listeners_prefix_gives_no_users() {
    let bare = format!("plain.sasl.jaas.config={PLAIN} required user_bare=\"bare\";");
    let home = home_with(&format!("{bare}\njava.security.auth.login.config=jaas.conf"))
        .with_file("jaas.conf", format!("KafkaServer {{ {PLAIN} required user_file=\"file\"; }};"));

    let server = Server::start(&mut home.ottla("--config server.properties"));

    assert_eq!(["file", "bare"].map(|user| Client::plaintext(&server.bootstrap).plain(user, user)), [true, false]);
    assert!(server.process.log().contains("\"plain.sasl.jaas.config\" is not a Kafka broker property, and is ignored"));
}

#[test]
fn a_user_of_bitnamis_variables_lasts_only_as_long_as_they_do() {
    let home =
        WorkDir::new().with_file("jaas.conf", format!("KafkaServer {{ {PLAIN} required user_file=\"file\"; }};"));
    let logs_in = |variables: &[(&str, &str)]| {
        let mut command = home.ottla(&format!("--from-env {NO_DELAY}"));
        command
            .env("KAFKA_LISTENERS", "SASL_PLAINTEXT://127.0.0.1:0")
            .env("KAFKA_SASL_ENABLED_MECHANISMS", "SCRAM-SHA-256");
        command.env("KAFKA_OPTS", "-Djava.security.auth.login.config=jaas.conf").envs(variables.iter().copied());
        let server = Server::start(&mut command);
        Client::plaintext(&server.bootstrap).scram("SCRAM-SHA-256", "user", "bitnami")
    };

    assert!(logs_in(&[("KAFKA_CLIENT_USERS", "user")]));
    assert!(!logs_in(&[]));
    assert!(!logs_in(&[("KAFKA_CLIENT_ID", "orders")]));
}
