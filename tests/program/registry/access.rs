//! Who may call the registry.

use base64::prelude::{BASE64_STANDARD, Engine};
use ottla::Cluster;

use super::{Client, ready_file, serve, start};
use crate::support::{WorkDir, http};

fn status(registry: &Client, headers: &[&str]) -> u16 {
    let response = http(&registry.url, "GET /subjects", headers, "");
    let status = response[9..12].parse().unwrap();
    assert!(status == 200 || response.contains(&format!("{{\"error_code\":{status},")), "{response}");
    status
}

fn basic(credentials: &str) -> String {
    format!("Authorization: Basic {}", BASE64_STANDARD.encode(credentials))
}

#[test]
fn a_foreign_origin_or_host_is_refused() {
    let (_cluster, registry) = start(Cluster::builder().advertise("kafka.test:0"));

    for (headers, expected) in [
        (&["Host: localhost"][..], 200),
        (&["Host: kafka.test:8081", "Origin: http://kafka.test:8081"], 200),
        (&["Host: rebound.test"], 403),
        (&["Host: rebound.test", &basic("any:thing")], 403),
        (&["Origin: http://page.test"], 403),
        (&[&basic("any:thing")], 200),
    ] {
        assert_eq!(status(&registry, headers), expected, "{headers:?}");
    }
}

#[test]
fn a_secured_cluster_asks_for_a_sasl_login_or_its_token() {
    let home = WorkDir::new();
    let (_server, registry) =
        serve(&home, "--http off --sasl-user ann:se:cret --add-scram SCRAM-SHA-512=[name=bob,password=hunter2]");
    let token = ready_file(&home)["token"].as_str().unwrap().to_owned();

    for header in [
        basic("ann:se:cret"),
        basic("bob:hunter2"),
        basic(&format!("x:{token}")),
        format!("Authorization: Bearer {token}"),
    ] {
        assert_eq!(status(&registry, &[&header, "Host: registry.test"]), 200, "{header}");
        assert_eq!(status(&registry, &[&header, "Origin: http://page.test"]), 403, "{header}");
    }
    for header in [basic("ann:hunter2"), basic("bob:"), basic("eve:se:cret"), "Authorization: Bearer x".to_owned()] {
        assert_eq!(status(&registry, &[&header]), 401, "{header}");
    }
    assert!(http(&registry.url, "GET /", &[], "").contains("www-authenticate: Basic"));
}

#[test]
fn a_secured_cluster_without_users_gives_the_library_a_token() {
    let authorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";
    let (cluster, registry) = start(Cluster::builder().set("authorizer.class.name", authorizer));
    let bearer = format!("Authorization: Bearer {}", cluster.registry_token().unwrap());

    assert_eq!([status(&registry, &[]), status(&registry, &[&bearer])], [401, 200]);
}
