//! Tests of what the conformance recordings cannot cover: other hosts, and the search for prefixes.

use proptest::prelude::*;

use super::*;
use crate::config::AuthorizerSettings;

fn reading(pattern_type: PatternType, name: &str, host: &str) -> AclBinding {
    let operation = AclOperation::Read;
    let permission = AclPermissionType::Allow;
    AclBinding {
        pattern: ResourcePattern { resource_type: ResourceType::Topic, name: name.into(), pattern_type },
        entry: AccessControlEntry { principal: "User:ann".into(), host: host.into(), operation, permission },
    }
}

#[test]
fn a_host_is_compared_as_java_writes_it() {
    let allows = |host, address: &str| {
        let mut acls = AclCache::default();
        let settings = AuthorizerSettings::default();
        acls.insert(reading(PatternType::Literal, "t", host));
        let authorizer = StandardAuthorizer {
            settings: &settings,
            acls: &acls,
            principal: "User:ann",
            address: address.parse().unwrap(),
            matches_ranges: true,
        };
        authorizer.authorize(AclOperation::Read, Resource::Topic("t")).is_ok()
    };

    assert!(
        allows("192.0.2.7/24", "192.0.2.255")
            && allows("0.0.0.0/0", "::ffff:192.0.2.1")
            && allows("2001:db8::/32", "2001:db8::1")
    );
    assert!(
        !allows("192.0.2.0/24", "192.0.3.0") && !allows("::/0", "192.0.2.1") && !allows("192.0.2.0/33", "192.0.2.0")
    );
    assert!(allows("192.0.2.1", "192.0.2.1") && allows("192.0.2.1", "::ffff:192.0.2.1"));
    assert!(allows("0:0:0:0:0:0:0:1", "::1") && allows("*", "::1"));
    assert!(!allows("192.0.2.1", "192.0.2.10") && !allows("::1", "::1") && !allows("localhost", "127.0.0.1"));
}

#[test]
fn an_acl_is_stored_under_kafkas_names() {
    let stored = r#"{"resource_type":"TOPIC","name":"t","pattern_type":"PREFIXED","principal":"User:ann","host":"*",
        "operation":"READ","permission":"ALLOW"}"#;

    assert_eq!(serde_json::from_str::<AclBinding>(stored).unwrap(), reading(PatternType::Prefixed, "t", "*"));
}

proptest! {
    #[test]
    fn the_acls_on_a_resource_are_those_whose_pattern_covers_it(
        patterns in prop::collection::vec(("[ab*éè]{1,3}", any::<bool>(), any::<bool>()), 0..30),
        name in "[abéè]{0,4}",
    ) {
        let mut acls = AclCache::default();
        for (name, is_literal, is_removed) in patterns {
            let acl = reading(if is_literal { PatternType::Literal } else { PatternType::Prefixed }, &name, "*");
            acls.insert(acl.clone());
            if is_removed {
                acls.remove(&acl);
            }
            prop_assert_eq!(acls.contains(&acl), !is_removed);
        }

        let mut found = Vec::from_iter(acls.matching(ResourceType::Topic, &name));
        let mut covering = Vec::from_iter(acls.iter().filter(|acl| acl.pattern.matches(&name)));
        found.sort();
        covering.sort();
        prop_assert_eq!(found, covering);
    }
}
