//! The registry's topic, through restarts, failures, snapshots and resets.

use ottla::Cluster;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Client, TOPIC, record, referring_to, serve, start, with};
use crate::support::{WorkDir, api, get, http, run_ok, send_json, wait_for};

/// Returns all that the API shows of the state.
fn state(registry: &Client) -> Value {
    let paths = ["/schemas?deleted=true&subjectPrefix=:*:", "/contexts", "/config/a?defaultToGlobal=true", "/mode"];
    json!(paths.map(|path| registry.get(path)))
}

#[test]
fn the_topic_is_made_at_the_first_write_and_has_confluents_records() {
    let home = WorkDir::new();
    let (server, registry) = serve(&home, "");
    registry.get("/subjects");
    assert_eq!(server.topics(), [""; 0]);

    registry.register(":.c:a", json!({ "schemaType": "JSON", "schema": "{}" }));
    registry.ok("PUT /config", json!({ "compatibility": "FULL" }));
    registry.ok("PUT /mode/b", json!({ "mode": "IMPORT" }));
    registry.delete("/subjects/:.c:a");

    assert_eq!(server.topics(), [format!("{TOPIC}:1:1")]);
    assert_eq!(server.topic_config(TOPIC, "cleanup.policy"), "compact");
    let page = api(&server, &format!("GET /v1/topics/{TOPIC}/partitions/0/records"), Value::Null);
    let records = page["records"].as_array().unwrap().iter();
    assert_eq!(
        Vec::from_iter(records.flat_map(|record| ["key", "value"].map(|field| record[field].as_str().unwrap()))),
        [
            r#"{"keytype":"CONTEXT","tenant":"default","context":".c","magic":0}"#,
            r#"{"tenant":"default","context":".c"}"#,
            r#"{"keytype":"SCHEMA","subject":":.c:a","version":1,"magic":1}"#,
            r#"{"subject":":.c:a","version":1,"id":1,"schemaType":"JSON","schema":"{}","deleted":false}"#,
            r#"{"keytype":"CONFIG","subject":null,"magic":0}"#,
            r#"{"compatibilityLevel":"FULL"}"#,
            r#"{"keytype":"CLEAR_SUBJECT","subject":"b","magic":0}"#,
            r#"{"subject":"b"}"#,
            r#"{"keytype":"MODE","subject":"b","magic":0}"#,
            r#"{"subject":"b","mode":"IMPORT"}"#,
            r#"{"keytype":"DELETE_SUBJECT","subject":":.c:a","magic":0}"#,
            r#"{"subject":":.c:a","version":1}"#,
        ]
    );
}

#[test]
fn records_that_others_wrote_are_replayed_and_those_that_make_no_sense_are_skipped() {
    let home = WorkDir::new();
    let (server, registry) = serve(&home, &format!("--topic {TOPIC}"));
    let key = json!({ "keytype": "SCHEMA", "subject": "a", "version": 4, "magic": 1 });
    let value = with(record(&["x"]), json!({ "subject": "a", "version": 4, "id": 9, "md5": "x", "deleted": false }));
    let records = json!([
        { "key": { "keytype": "NOOP", "magic": 0 }, "value": null },
        { "key": "not JSON", "value": "at all" },
        { "value": "no key" },
        { "key": { "keytype": "FROM_THE_FUTURE", "magic": 0 }, "value": {} },
        { "key": key, "value": value },
    ]);

    api(&server, &format!("POST /v1/topics/{TOPIC}/records"), json!({ "records": records }));

    assert_eq!(registry.get("/subjects/a/versions/latest")["id"], 9);
    assert_eq!(registry.register("a", record(&["x", "y?"])), 10);
    assert_eq!(server.topic_config(TOPIC, "cleanup.policy"), "compact");

    let key = json!({ "keytype": "SCHEMA", "subject": "b", "version": 1, "magic": 1 });
    let value = with(record(&["y"]), json!({ "subject": "b", "version": 1, "id": 20 }));
    api(&server, &format!("POST /v1/topics/{TOPIC}/records"), json!({ "records": [{ "key": key, "value": value }] }));
    wait_for("the record", || registry.call("GET /schemas/ids/20", Value::Null).0.eq(&200).then_some(()));
    run_ok(&home, "reset --yes");
    assert_eq!(registry.register("b", record(&["z"])), 21);
}

#[test]
fn the_state_survives_compaction_and_a_kill() {
    let home = WorkDir::new();
    let (mut server, registry) = serve(&home, "");
    for subject in ["a", "again", "gone", ":.team:a"] {
        registry.register(subject, record(&["x"]));
        registry.register(subject, record(&[&format!("in_{}?", subject.len())]));
    }
    registry.register("invoice", referring_to("a", 1));
    let last = registry.register("gone", record(&["last?"]));
    for path in ["again", "gone", "gone?permanent=true", "a/versions/2"] {
        registry.delete(&format!("/subjects/{path}"));
    }
    registry.register("again", record(&["z"]));
    registry.delete("/subjects/again/versions/3");
    registry.delete("/subjects/again/versions/3?permanent=true");
    registry.ok("PUT /config/a", json!({ "compatibility": "FULL" }));
    let before = state(&registry);

    api(&server, &format!("POST /v1/topics/{TOPIC}/clean"), Value::Null);
    server.process.end_with(Signal::KILL);
    let (_server, registry) = serve(&home, "");

    assert_eq!(state(&registry), before);
    registry.assert_fails("DELETE /subjects/a", Value::Null, 42206);
    assert_eq!(registry.register("new", record(&["new"])), last + 2);
}

#[test]
fn acknowledged_schemas_survive_the_crash_of_each_broker() {
    let home = WorkDir::new();
    let builder = Cluster::builder().brokers(3).data_dir(home.path("data"));
    let (cluster, registry) = start(builder.clone());
    registry.register("a", record(&["x"]));

    for id in 1..=3 {
        wait_for("the broker to lead", || cluster.lead(id, TOPIC, 0).ok());
        wait_for("another replica in sync", || cluster.lead(id % 3 + 1, TOPIC, 0).ok());
        wait_for("the broker to lead again", || cluster.lead(id, TOPIC, 0).ok());
        cluster.crash_broker(id).unwrap();
        registry.register("a", record(&[&format!("after_{id}?")]));
        cluster.start_broker(id).unwrap();
    }
    (1..=3).for_each(|id| cluster.crash_broker(id).unwrap());

    let before = state(&registry);
    assert_eq!(registry.get("/subjects/a/versions"), json!([1, 2, 3, 4]));
    assert_eq!(registry.register("a", record(&["x"])), 1);
    drop(cluster);
    let (_cluster, registry) = start(builder);
    assert_eq!(state(&registry), before);
}

#[test]
fn writes_that_wait_for_followers_do_not_wait_for_a_leader_that_has_crashed() {
    let home = WorkDir::new();
    let settings = "--set replica.lag.time.max.ms=600000 --set ottla.registry.timeout.ms=30000";
    let (server, registry) = serve(&home, &format!("--brokers 3 {settings}"));
    registry.register("a", record(&["x"]));
    let lead = json!({ "topic": TOPIC, "partition": 0 });
    wait_for("broker 1 to lead", || (send_json(&server, "POST /v1/brokers/1/lead", &lead).0 == 200).then_some(()));
    let control = |action: &str| drop(api(&server, &format!("POST /v1/brokers/{action}"), Value::Null));
    // Only the console shows how far a leader has appended.
    let wait_for_log_end = |offset: i64| {
        let page = || get(server.url(), "/console/faults");
        wait_for("the leader's append", || page().contains(&format!("ends at {offset}<")).then_some(()));
    };
    ["2/stall", "3/stall"].into_iter().for_each(control);
    let (url, marker) = (server.url(), json!({ "records": [{ "key": { "keytype": "NOOP" }, "value": null }] }));

    std::thread::scope(|scope| {
        let registration = scope.spawn(|| registry.register("b", record(&["y"])));
        wait_for_log_end(2);
        let write = scope.spawn(|| http(url, &format!("POST /v1/topics/{TOPIC}/records"), &[], &marker.to_string()));
        wait_for_log_end(3);
        ["1/crash", "2/resume", "3/resume"].into_iter().for_each(control);

        assert_eq!(registration.join().unwrap(), 2);
        let refusal = write.join().unwrap();
        assert!(refusal.contains("NOT_LEADER_OR_FOLLOWER"), "{refusal}");
    });
    assert_eq!(registry.get("/subjects"), json!(["a", "b"]));
}

#[test]
fn a_write_that_times_out_appears_once_the_topic_has_committed_it() {
    let home = WorkDir::new();
    let builder = Cluster::builder().brokers(3).data_dir(home.path("data")).set("replica.lag.time.max.ms", 600_000);
    let (cluster, registry) = start(builder.clone().set("ottla.registry.timeout.ms", 300));
    let register = |subject: &str| {
        let request = format!("POST /subjects/{subject}/versions");
        wait_for("a registration", || registry.call(&request, record(&[subject])).1["id"].as_i64())
    };
    register("a");
    (1..=3).for_each(|id| cluster.stall_broker(id).unwrap());

    for subject in ["b", "c"] {
        registry.assert_fails(&format!("POST /subjects/{subject}/versions"), record(&[subject]), 50002);
    }
    assert_eq!(registry.get("/subjects"), json!(["a"]));
    (1..=3).for_each(|id| cluster.resume_broker(id).unwrap());
    let ids = ["d", "b", "c"].map(register);

    assert!(ids[0] != ids[1] && ids[1] != ids[2] && ids[0] != ids[2], "{ids:?}");
    let before = state(&registry);
    assert_eq!(before[0].as_array().unwrap().len(), 4);
    drop(cluster);
    let (_cluster, registry) = start(builder);
    assert_eq!(state(&registry), before);
}

#[test]
fn a_reset_empties_the_registry_and_no_id_is_used_again_even_after_a_restart() {
    let home = WorkDir::new();
    let builder = Cluster::builder().data_dir(home.path("data"));
    let (cluster, registry) = start(builder.clone());
    let empty = state(&registry);
    registry.register("a", record(&["x"]));
    registry.register(":.team:a", record(&["x"]));
    registry.ok("PUT /config", json!({ "compatibility": "NONE" }));

    cluster.reset().unwrap();
    assert_eq!(state(&registry), empty);
    assert_eq!(registry.register("a", record(&["y"])), 2);
    drop(cluster);
    builder.clone().start().unwrap().reset().unwrap();
    let (_cluster, registry) = start(builder);

    registry.assert_fails("GET /schemas/ids/1", Value::Null, 40403);
    assert_eq!(["a", ":.team:a", ":.new:a"].map(|subject| registry.register(subject, record(&["z"]))), [3, 2, 1]);
}

#[test]
fn deleting_the_topic_empties_the_registry_and_no_id_is_used_again() {
    let home = WorkDir::new();
    let (server, registry) = serve(&home, "");
    let delete_topic = |server| api(server, &format!("DELETE /v1/topics/{TOPIC}"), Value::Null);
    registry.register("a", record(&["x"]));

    delete_topic(&server);
    wait_for("an empty registry", || (registry.get("/subjects") == json!([])).then_some(()));
    assert_eq!(registry.register("a", record(&["y"])), 2);

    // The restored registry has not read its topic when that is deleted.
    run_ok(&home, "snapshot saved");
    let other_home = WorkDir::new();
    let (restored, registry) = serve(&other_home, &format!("--restore {}", home.path("saved").display()));
    delete_topic(&restored);
    assert_eq!(registry.register("a", record(&["z"])), 3);
}

#[test]
fn a_reset_goes_back_to_the_snapshot_and_keeps_the_later_ids_unused() {
    let home = WorkDir::new();
    let (cluster, registry) = start(Cluster::builder().brokers(3));
    registry.register("a", record(&["x"]));
    let saved = state(&registry);
    cluster.snapshot(home.path("saved")).unwrap();

    let (cluster, registry) = start(Cluster::builder().restore(home.path("saved")));
    assert_eq!(state(&registry), saved);
    assert_eq!(registry.register("b", record(&["y"])), 2);
    registry.delete("/subjects/a");
    cluster.reset().unwrap();

    assert_eq!(state(&registry), saved);
    assert_eq!(registry.register("b", record(&["z"])), 3);
}

#[test]
fn registrations_during_resets_never_share_an_id() {
    let (cluster, registry) = start(Cluster::builder());
    let register =
        |number| registry.call("POST /subjects/a/versions", record(&[&format!("f{number}?")])).1["id"].as_i64();

    let ids = std::thread::scope(|scope| {
        let writer = scope.spawn(|| Vec::from_iter((0..).filter_map(register).take(40)));
        for _ in (0..20).take_while(|_| !writer.is_finished()) {
            cluster.reset().unwrap();
        }
        writer.join().unwrap()
    });

    assert!(ids.is_sorted_by(|earlier, later| earlier < later), "{ids:?}");
    let (_, versions) = registry.call("GET /subjects/a/versions", Value::Null);
    assert!(
        versions.as_array().is_none_or(|all| all.iter().zip(1..).all(|(version, next)| *version == next)),
        "{versions}"
    );
}
