//! The table of APIs in `docs/compatibility.md` must match what Ottla advertises as each release. The conformance
//! recordings check that this is what Kafka advertises.

use std::collections::BTreeMap;

use kafka_protocol::messages::{ApiKey, ApiVersionsRequest};

use crate::support::Connection;

const PAGE: &str = include_str!("../../docs/compatibility.md");
const RELEASES: [&str; 3] = ["3.9", "4.1", "4.4"];

#[test]
fn the_documented_apis_are_the_advertised_ones() {
    let mut advertised = BTreeMap::<i16, [String; 3]>::new();
    for (column, release) in RELEASES.into_iter().enumerate() {
        let ottla = ottla::Cluster::builder().kafka_version(release).start().unwrap();
        for api in Connection::to(&ottla.bootstrap_servers()).call(0, &ApiVersionsRequest::default()).api_keys {
            let ranges = advertised.entry(api.api_key).or_insert_with(|| RELEASES.map(|_| "no".to_owned()));
            ranges[column] = format!("{}-{}", api.min_version, api.max_version);
        }
    }

    let rows = advertised.into_iter().map(|(key, ranges)| {
        let name = match ApiKey::try_from(key) {
            Ok(api) => format!("{api:?}"),
            Err(()) if key == 88 => "StreamsGroupHeartbeat".to_owned(),
            Err(()) if key == 89 => "StreamsGroupDescribe".to_owned(),
            Err(()) if key == 93 => "StreamsGroupTopologyDescriptionUpdate".to_owned(),
            Err(()) if key == 94 => "UnregisterController".to_owned(),
            Err(()) => panic!("API {key} needs its name here"),
        };
        format!("| {key} | {name} | {} |\n", ranges.join(" | "))
    });
    let table =
        format!("| Key | API | {} |\n|---|---|---|---|---|\n{}\n", RELEASES.join(" | "), String::from_iter(rows));
    assert!(PAGE.replace("\r\n", "\n").contains(&table), "the page should have this table:\n{table}");
}
