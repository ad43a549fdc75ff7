//! A start after the controller's log has been damaged: no partition's files are lost.

use std::fs;

use crate::support::{FREE_PORT, Home, outcome};

const METADATA: &str = ".ottla/controller/00000000000000000000.log";
const SEGMENT: &str = "second-0/00000000000000000000.log";

fn stopped_with_records() -> Home {
    let home = Home::new().with_file("input", "a record\n");
    let server = home.serve("--topic first --topic second --topic third");
    let mut produce = home.ottla(&format!("produce --bootstrap-server {} --topic second", server.bootstrap));
    assert_eq!(outcome(produce.stdin(fs::File::open(home.path("input")).unwrap())).0, 0);
    server.stop();
    home
}

#[test]
fn damaged_metadata_is_refused_each_time() {
    let home = stopped_with_records();
    let mut metadata = fs::read(home.path(METADATA)).unwrap();
    let name = metadata.windows(6).position(|bytes| bytes == b"second").unwrap();
    metadata[name] ^= 1;
    fs::write(home.path(METADATA), metadata).unwrap();

    for _ in 0..2 {
        let (code, said) = outcome(&mut home.ottla(&format!("--listen {FREE_PORT}")));
        assert!(code == 1 && said.contains("the cluster's metadata is damaged"), "{said}");
    }
    assert!(home.path(".ottla/broker-1").join(SEGMENT).exists());
}

#[test]
fn a_folder_that_the_metadata_has_lost_is_set_aside() {
    let home = stopped_with_records().with_file(METADATA, "");

    let server = home.serve("");

    assert!(server.topics().is_empty() && server.process.log().contains("belongs to no topic"));
    let shelf = home.entries(".ottla/broker-1/stray").remove(0);
    assert!(home.path(".ottla/broker-1/stray").join(shelf).join(SEGMENT).exists());
}
