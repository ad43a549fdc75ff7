//! `--from-env`, and the program's behaviour inside its container image. The parsing of variables has unit tests in
//! `src/config`.

use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::Signal;

use crate::support::{FAILED, FREE_PORT, MISUSE, Process, Server, WorkDir, assert_refused, brokers, run_to_exit};

/// Returns a working directory that stands in for the image's root, with the image's directories in it.
fn image() -> WorkDir {
    let home = WorkDir::new();
    for directory in ["etc/kafka", "mnt/shared/config", "proc/net", "var/lib/ottla"] {
        fs::create_dir_all(home.path(directory)).unwrap();
    }
    home
}

fn in_image(home: &WorkDir, arguments: &str) -> Command {
    let mut command = home.ottla(arguments);
    command.env("OTTLA_IMAGE_ROOT", home.path(""));
    command.envs([("OTTLA_FROM_ENV", "true"), ("OTTLA_LISTEN", FREE_PORT)]);
    command
}

fn from_env(home: &WorkDir, variables: &[(&str, &str)]) -> Command {
    let mut command = home.ottla("--from-env --listen 127.0.0.1:0");
    command.envs(variables.iter().copied());
    command
}

fn cluster_id(server: &Server) -> String {
    server.metadata().cluster_id.unwrap().to_string()
}

#[test]
fn kafkas_variables_count_only_on_request() {
    let home = WorkDir::new();
    let variables = [("KAFKA_CREATE_TOPICS", "orders:2:1"), ("KAFKA_CFG_NODE_ID", "0"), ("KAFKA_LOG_DIRS", "logs")];

    let plain = Server::start(home.ottla("--listen 127.0.0.1:0").envs(variables));
    let asked = Server::start(&mut from_env(&home, &variables));

    assert_eq!((plain.topics().len(), asked.topics()), (0, vec!["orders:2:1".to_owned()]));
    assert_eq!(brokers(&asked.metadata()), [format!("0@{}", asked.bootstrap)]);
    assert!(plain.data.ends_with(".ottla") && asked.data.ends_with("logs"));
}

#[test]
fn start_up_names_what_it_ignored_without_its_value() {
    let home = WorkDir::new();
    let variables = [("KAFKA_HEAP_OPTS", "-Xmx1g"), ("KAFKA_CLIENT_PASSWORDS", "hunter2")];

    let mut server = Server::start(&mut from_env(&home, &variables));

    assert_eq!(server.process.line().unwrap(), "  Ignored  KAFKA_CLIENT_PASSWORDS, KAFKA_HEAP_OPTS");
    assert!(!server.process.log().contains("hunter2"));
}

#[test]
fn a_data_directory_keeps_its_first_cluster_id() {
    let home = WorkDir::new();
    Server::start(&mut from_env(&home, &[("CLUSTER_ID", "any text")])).stop();

    let server = Server::start(&mut from_env(&home, &[("CLUSTER_ID", "other")]));

    assert_eq!(cluster_id(&server), "any text");
    assert!(server.process.log().contains("keeps its cluster id"));
    server.stop();
    assert_refused(from_env(&home, &[("CLUSTER_ID", "other")]).arg("--strict"), FAILED, &["Kafka would not start"]);
}

#[test]
fn a_hint_of_other_brokers_is_warned_of_unless_the_brokers_were_counted() {
    let home = WorkDir::new();
    let warns = |variables: &[(&str, &str)]| {
        Server::start(from_env(&home, variables).arg("--ephemeral")).process.log().contains("--brokers 3")
    };

    assert!(warns(&[("KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR", "3")]));
    assert!(warns(&[("KAFKA_PROCESS_ROLES", "broker")]));
    assert!(warns(&[("KAFKA_ZOOKEEPER_CONNECT", "a:2181,b:2181")]));
    assert!(warns(&[("KAFKA_ZOOKEEPER_CONNECT", "a:2181"), ("KAFKA_BROKER_ID", "2")]));
    assert!(!warns(&[("KAFKA_ZOOKEEPER_CONNECT", "a:2181"), ("KAFKA_BROKER_ID", "1")]));
    assert!(warns(&[("KAFKA_CONTROLLER_QUORUM_VOTERS", "1@a:1"), ("KAFKA_NODE_ID", "2")]));
    assert!(!warns(&[("KAFKA_CONTROLLER_QUORUM_VOTERS", "2@a:1"), ("KAFKA_NODE_ID", "2")]));
    assert!(!warns(&[("KAFKA_DEFAULT_REPLICATION_FACTOR", "3"), ("OTTLA_BROKERS", "3")]));

    let leftover = [("KAFKA_CONTROLLER_QUORUM_VOTERS", "1@a:1,2@b:1,3@c:1"), ("OTTLA_BROKERS", "3")];
    assert!(Server::start(&mut from_env(&home, &leftover)).process.log().contains("remove the others"));
}

#[test]
fn kafkas_own_data_is_left_untouched() {
    let home = WorkDir::new();
    fs::create_dir_all(home.path("volume/logs")).unwrap();
    let home = home.with_file("volume/logs/meta.properties", "version=1");

    for directory in ["volume", "volume/logs"] {
        let mut command = from_env(&home, &[("KAFKA_LOG_DIRS", directory)]);
        assert_refused(&mut command, FAILED, &["Apache Kafka's data", "new volume", "OTTLA_DATA_DIR"]);
    }

    assert_eq!([home.entries("volume"), home.entries("volume/logs")], [["logs"], ["meta.properties"]]);
}

#[test]
fn variables_override_a_mounted_properties_file() {
    let home = image().with_file("mnt/shared/config/server.properties", "node.id=7\nnum.partitions=2");

    let server = Server::start(in_image(&home, "--topic orders").env("KAFKA_NUM_PARTITIONS", "3"));

    assert_eq!(server.topics(), ["orders:3:1"]);
    assert_eq!(brokers(&server.metadata()), [format!("7@{}", server.bootstrap)]);
}

#[test]
fn the_image_prints_what_wait_strategies_look_for_at_any_log_level() {
    let home = image();
    let mut server = Server::start(in_image(&home, "").envs([("OTTLA_LOG", "off"), ("KAFKA_BROKER_ID", "4")]));

    for awaited in ["[KafkaServer id=4] started", "RECOVERY to RUNNING", "Kafka Server started", "new log file"] {
        assert!(server.process.line().unwrap().contains(awaited), "{awaited}");
    }
    assert_eq!(server.process.end_with(Signal::TERM), Some(0));
    assert_eq!(server.process.line(), None);
}

#[test]
fn a_client_that_comes_from_the_gateway_is_told_localhost_except_under_kubernetes() {
    let gateway = u32::from_ne_bytes([127, 0, 0, 1]);
    let home = image().with_file("proc/net/route", format!("eth0 00000000 {gateway:08X}"));
    let host = |command: &mut Command| Server::start(command).metadata().brokers[0].host.to_string();

    assert_eq!(host(&mut in_image(&home, "")), "localhost");
    assert_eq!(host(&mut in_image(&home, "--advertise :0")), "localhost");
    assert_eq!(host(&mut in_image(&home, "--advertise kafka:0")), "kafka");
    assert_eq!(host(in_image(&home, "").env("KUBERNETES_SERVICE_HOST", "10.0.0.1")), "127.0.0.1");
    assert_eq!(host(&mut in_image(&image(), "")), "127.0.0.1");
}

#[test]
fn a_command_in_a_variable_gives_a_setting() {
    let home = image();
    let commands = [("BROKER_ID_COMMAND", "echo 5"), ("HOSTNAME_COMMAND", "echo box"), ("PORT_COMMAND", "echo 7")];

    let server = Server::start(in_image(&home, "").envs(commands).env("KAFKA_ADVERTISED_PORT", "_{PORT_COMMAND}"));

    assert_eq!(brokers(&server.metadata()), ["5@box:7"]);
    assert_refused(in_image(&home, "").env("RACK_COMMAND", "exit 3"), MISUSE, &["RACK_COMMAND"]);
}

#[test]
fn kafka_storage_draws_a_cluster_id_and_hands_it_to_the_broker() {
    let home = image();
    let storage = |arguments: &str| run_to_exit(in_image(&home, arguments).arg0("/opt/kafka/bin/kafka-storage.sh"));

    let id = storage("random-uuid").1.trim().to_owned();
    assert_eq!(storage(&format!("format --ignore-formatted -t {id} -c kafka.properties")).0, 0);

    assert_eq!((id.len(), cluster_id(&Server::start(&mut in_image(&home, "")))), (22, id));
}

#[test]
fn users_that_scripts_make_before_the_start_can_log_in() {
    let home = image();
    let script = |name: &str, arguments: &str| {
        run_to_exit(in_image(&home, arguments).arg0(name).env("OTTLA_BOOTSTRAP", "127.0.0.1:0")).0
    };
    let by_zookeeper = "--zookeeper z:2181 --alter --user bob --add-config SCRAM-SHA-512=[password=secret]";

    assert_eq!(script("kafka-storage", "format -t x --add-scram SCRAM-SHA-512=[name=ann,password=secret]"), 0);
    assert_eq!(script("kafka-storage", "format -t x --add-scram SCRAM-SHA-512=[name=eve]"), MISUSE);
    assert_eq!(script("kafka-configs", by_zookeeper), 0);
    let server = Server::start(in_image(&home, "").envs([
        ("KAFKA_CFG_LISTENERS", "SASL_PLAINTEXT://:0"),
        ("KAFKA_CLIENT_USERS", "cat"),
        ("KAFKA_CLIENT_PASSWORDS", "secret"),
    ]));

    for (user, code) in [("ann", 0), ("bob", 0), ("cat", 0), ("eve", FAILED)] {
        let login = format!("sasl.jaas.config=Module required username={user} password=secret;");
        let properties = format!("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=SCRAM-SHA-512\n{login}");
        fs::write(home.path("client"), properties).unwrap();
        let list = format!("topics --list --command-config client --bootstrap-server {}", server.bootstrap);
        assert_eq!(run_to_exit(&mut home.ottla(&list)).0, code, "{user}");
    }
}

#[test]
fn zookeepers_port_answers_a_health_check() {
    let home = WorkDir::new().with_file("zoo.cfg", "clientPort=0\nclientPortAddress=127.0.0.1");
    let mut zookeeper = Process::spawn(home.ottla("zoo.cfg").arg0("zookeeper-server-start"));
    let mut probe = TcpStream::connect(zookeeper.line().unwrap().rsplit(' ').next().unwrap()).unwrap();

    probe.write_all(b"ruok\n").unwrap();

    assert_eq!(std::io::read_to_string(probe).unwrap(), "imok");
    assert_eq!(zookeeper.end_with(Signal::TERM), Some(0));
}
