//! The lifecycle of `ottla serve`: what it prints, where it keeps its data, and how it stops.

use std::fs;
use std::path::Path;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{FREE_PORT, Server, WorkDir, brokers, get};

#[test]
fn it_says_where_to_connect_and_where_the_data_is() {
    let home = WorkDir::new();

    let server = home.serve("");

    assert_eq!(brokers(&server.metadata()), [format!("1@{}", server.bootstrap)]);
    assert_eq!(Path::new(&server.data), home.path(".ottla").canonicalize().unwrap());
    assert!(home.path(".ottla/.gitignore").exists());
}

#[test]
fn it_listens_on_kafkas_port_by_default() {
    let home = WorkDir::new();

    // The developer's own broker may be using the port. The error message then names it.
    let said = Server::try_start(&mut home.ottla("--http off")).map_or_else(|log| log, |server| server.bootstrap);

    assert!(said.contains("127.0.0.1:9092"), "{said}");
}

#[test]
fn sigint_and_sigterm_stop_it_with_exit_code_zero() {
    for signal in [Signal::INT, Signal::TERM] {
        let home = WorkDir::new();
        assert_eq!(home.serve("serve").process.end_with(signal), Some(0));
    }
}

#[test]
fn sighup_stops_serve_in_order() {
    let home = WorkDir::new();

    assert_eq!(home.serve("--ephemeral").process.end_with(Signal::HUP), Some(0));

    assert_eq!(home.entries("tmp"), [""; 0]);
}

#[test]
fn a_data_directory_outlives_the_program() {
    let home = WorkDir::new();
    home.serve("--data-dir some/where --topic orders:2").stop();

    let server = home.serve("--data-dir some/where");

    assert_eq!(server.topics(), ["orders:2:1"]);
    assert_eq!(home.entries(""), ["some", "tmp"]);
}

#[test]
fn an_ephemeral_directory_is_removed_on_exit() {
    let home = WorkDir::new();
    let server = home.serve("--ephemeral --topic orders");
    assert_eq!(home.entries("tmp").len(), 1);

    server.stop();

    assert_eq!((home.entries(""), home.entries("tmp")), (vec!["tmp".to_owned()], vec![]));
}

#[test]
fn the_ready_file_holds_the_addresses_while_the_cluster_serves() {
    let home = WorkDir::new().with_file("ready.json", "left by a crash");
    let server = home.serve("--ephemeral --ready-file ready.json");

    let ready: Value = serde_json::from_slice(&fs::read(home.path("ready.json")).unwrap()).unwrap();

    assert_eq!(
        ready,
        json!({ "bootstrap": server.bootstrap, "http": server.url, "pid": server.process.id(), "registry": null, "token": null })
    );
    server.stop();
    assert_eq!(home.entries(""), ["tmp"]);
}

#[test]
fn http_serves_health_on_a_free_port() {
    let home = WorkDir::new();
    let server = home.serve("");
    let url = server.url();

    assert!(get(url, "/health").starts_with("HTTP/1.1 200 "));
    assert!(get(url, "/nothing").starts_with("HTTP/1.1 404 "));
    assert!(!url.ends_with(":9080"), "a cluster on free ports took the default HTTP port");
}

#[test]
fn the_log_level_comes_from_the_environment() {
    let log_at = |level| {
        let home = WorkDir::new();
        let mut server =
            Server::start(home.ottla("--set nonsense=1").env("OTTLA_LISTEN", FREE_PORT).env("OTTLA_LOG", level));
        server.process.end_with(Signal::TERM);
        let log = server.process.log();
        (log.contains("WARN"), log.contains("INFO"))
    };

    assert_eq!([log_at("off"), log_at("WARN"), log_at("")], [(false, false), (true, false), (true, true)]);
}

#[cfg(target_os = "linux")]
#[test]
fn the_soft_limit_on_open_files_is_raised_to_the_hard_one() {
    let home = WorkDir::new();
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", r#"ulimit -Sn 256 && exec "$0" --listen 127.0.0.1:0"#, env!("CARGO_BIN_EXE_ottla")]);

    let server = Server::start(shell.current_dir(home.path("")).env_clear());

    let limits = fs::read_to_string(format!("/proc/{}/limits", server.process.id())).unwrap();
    let limit: Vec<&str> =
        limits.lines().find_map(|line| line.strip_prefix("Max open files")).unwrap().split_whitespace().collect();
    assert_eq!(limit[0], limit[1]);
}
