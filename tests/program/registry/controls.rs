//! Turning the registry on, injecting faults into it, and its finding.

use std::net::TcpListener;
use std::time::Duration;

use ottla::{Cluster, Fault, FindingKind};
use serde_json::{Value, json};

use super::{Client, ready_file, record, serve, start};
use crate::support::{FAILED, FREE_PORT, Server, WorkDir, assert_refused, http, run_ok, run_to_exit, wait_for};

#[test]
fn the_registry_is_off_until_its_flag_or_variable_turns_it_on() {
    let home = WorkDir::new();
    for (flag, variable, is_on) in [
        ("", "", false),
        ("", "true", true),
        ("", FREE_PORT, true),
        ("--registry", "false", true),
        ("--registry off", "1", false),
    ] {
        let mut command = home.ottla(&format!("--listen {FREE_PORT} --ready-file ready {flag}"));
        let _server = Server::start(command.env("OTTLA_REGISTRY", variable));

        let client = ready_file(&home)["registry"].as_str().map(|url| Client { url: url.to_owned() });
        assert_eq!(client.map(|it| it.get("/subjects")), is_on.then(|| json!([])), "{flag} {variable}");
    }
    assert_eq!(Cluster::builder().start().unwrap().registry_url(), None);
}

#[test]
fn run_gives_its_command_the_url_that_the_message_shows() {
    let home = WorkDir::new();

    let output = run_ok(&home, "run --registry -- printenv SCHEMA_REGISTRY_URL");
    let (_, inherited) =
        run_to_exit(home.ottla("run -- printenv SCHEMA_REGISTRY_URL").env("SCHEMA_REGISTRY_URL", "own"));

    let url = output.lines().next().unwrap();
    assert!(url.starts_with("http://127.0.0.1:") && output.contains(&format!("  Registry {url}\n")), "{output}");
    assert!(inherited.starts_with("own\n"), "{inherited}");
}

#[test]
fn a_port_in_use_stops_the_start_before_anything_is_written() {
    let home = WorkDir::new();
    let taken = TcpListener::bind(FREE_PORT).unwrap();
    let address = taken.local_addr().unwrap().to_string();

    assert_refused(
        &mut home.ottla(&format!("--listen {FREE_PORT} --registry {address}")),
        FAILED,
        &[&address, "--registry"],
    );

    assert_eq!(home.entries(""), ["tmp"]);
    assert!(Cluster::builder().registry_listen(&address).start().unwrap_err().to_string().contains(&address));
}

#[test]
fn a_fault_fails_the_requests_of_its_kind_and_topic() {
    let home = WorkDir::new();
    let (server, registry) = serve(&home, "");
    run_ok(&home, "fault add --api RegisterSchema --topic orders --error 50001");
    run_ok(&home, "fault add --api getschema --error 503 --times 2");

    server.metadata();
    registry.register("payments-value", record(&["x"]));
    registry.assert_fails("POST /subjects/orders-value/versions", record(&["x"]), 50001);
    assert_eq!(registry.get("/subjects"), json!(["payments-value"]));
    registry.assert_fails("GET /schemas/ids/1", Value::Null, 503);
    registry.assert_fails("GET /subjects/payments-value/versions/1", Value::Null, 503);

    assert_eq!(registry.register("orders-value", record(&["x"])), 1);
    registry.get("/schemas/ids/1");
}

#[test]
fn a_fault_can_drop_a_request_or_its_response() {
    let (cluster, registry) = start(Cluster::builder());
    let post =
        |subject| http(&registry.url, &format!("POST /subjects/{subject}/versions"), &[], &record(&[]).to_string());
    cluster.add_fault(Fault::disconnect().always()).unwrap();

    for fault in [Fault::disconnect(), Fault::lose_reply(), Fault::error("500").applied()] {
        cluster.add_fault(fault.api("SchemaRegistry")).unwrap();
    }

    assert_eq!([post("dropped"), post("lost")], ["", ""]);
    assert!(post("applied").contains(" 500 "));
    assert_eq!(registry.get("/subjects"), json!(["applied", "lost"]));
}

#[test]
fn a_delayed_request_continues_when_its_fault_is_cleared() {
    let (cluster, registry) = start(Cluster::builder());
    cluster.add_fault(Fault::delay(Duration::from_secs(3600)).api("RegisterSchema")).unwrap();

    std::thread::scope(|scope| {
        let delayed = scope.spawn(|| registry.register("a", record(&[])));
        wait_for("the fault to fire", || (cluster.faults()[0].fired == 1).then_some(()));
        assert_eq!(registry.get("/subjects"), json!([]));
        cluster.clear_faults();
        assert_eq!(delayed.join().unwrap(), 1);
    });
}

#[test]
fn a_fault_that_could_never_fire_is_refused() {
    let (cluster, _) = start(Cluster::builder());
    let without_registry = Cluster::builder().start().unwrap();

    for (cluster, fault, words) in [
        (&cluster, Fault::error("NOT_LEADER_OR_FOLLOWER").api("SchemaRegistry"), "such as 503"),
        (&cluster, Fault::error("200").api("SchemaRegistry"), "such as 503"),
        (&cluster, Fault::disconnect().api("GetSchema").group("billing"), "group: "),
        (&cluster, Fault::disconnect().api("RegisterSchemas"), "did you mean RegisterSchema?"),
        (&without_registry, Fault::disconnect().api("SchemaRegistry"), "--registry"),
    ] {
        let error = cluster.add_fault(fault).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_refused_evolution_is_a_finding_and_a_dry_run_is_not() {
    let (cluster, registry) = start(Cluster::builder());
    registry.register("orders-value", record(&["x"]));
    registry.ok("POST /compatibility/subjects/orders-value/versions/latest", record(&["price"]));
    assert_eq!(cluster.insights(), []);

    registry.assert_fails("POST /subjects/orders-value/versions", record(&["price"]), 409);

    let [finding] = &cluster.insights()[..] else { panic!("{:?}", cluster.insights()) };
    assert_eq!((finding.kind, finding.topic.as_deref()), (FindingKind::IncompatibleSchema, Some("orders")));
    assert!(finding.message.contains("BACKWARD") && finding.message.contains("'price'"), "{finding}");
}
