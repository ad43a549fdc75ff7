//! The arithmetic and the precedence of quotas, with time as an argument.

use std::time::{Duration, Instant};

use super::precedence::{self, Quotas};
use super::*;
use crate::config::properties;

const WINDOWS: Windows = Windows { count: 11, size_ms: 1000 };
const ANN: QuotaClient<'_> = QuotaClient { user: "ann", client_id: "app" };
const DEFAULT: &str = "<default>";

/// Builds quotas of one type. An entity is written as `user=ann client-id=<default>`.
fn quotas(quota_type: QuotaType, limits: &[(&str, f64)]) -> Quotas {
    let part = |part: &str| {
        let (entity_type, name) = part.split_once('=').unwrap();
        (entity_type.to_owned(), (name != DEFAULT).then(|| name.to_owned()))
    };
    let entry = |(entity, limit): &(&str, f64)| {
        (entity.split(' ').map(part).collect(), [(quota_type.name().to_owned(), *limit)].into())
    };
    limits.iter().map(entry).collect()
}

fn wait_ms(throttle: Option<Throttle>) -> i32 {
    throttle.map_or(0, |throttle| throttle.time_ms)
}

/// Returns a function from a client, an amount and a time in milliseconds to the wait.
fn recorder(quota_type: QuotaType, entity: &str, limit: f64) -> impl Fn(QuotaClient<'_>, f64, u64) -> i32 + use<> {
    let (manager, start) = (ClientQuotaManager::new(quota_type, WINDOWS), Instant::now());
    let quotas = quotas(quota_type, &[(entity, limit)]);
    move |client, amount, ms| wait_ms(manager.record(&quotas, client, amount, start + Duration::from_millis(ms)))
}

#[test]
fn ten_seconds_worth_pass_at_once_and_again_when_they_have_expired() {
    let record = recorder(QuotaType::Produce, "user=ann", 1000.0);

    assert_eq!(record(ANN, 10_000.0, 0), 0);
    assert_eq!(record(ANN, 3000.0, 0), 3000);
    assert_eq!(record(ANN, 0.0, 3400), 2600);
    assert_eq!(record(ANN, 0.0, 10_999), 2001);
    assert_eq!(record(ANN, 10_000.0, 11_000), 0);
}

#[test]
fn a_client_that_obeys_each_wait_gets_its_quota_in_the_long_run() {
    let record = recorder(QuotaType::Produce, "user=ann", 1000.0);

    let elapsed_ms = (0..10_000).fold(0, |ms, _| ms + 1 + record(ANN, 100.0, ms) as u64);

    assert!((900_000..1_100_000).contains(&elapsed_ms), "{elapsed_ms}");
}

#[test]
fn the_wait_for_request_time_is_at_most_one_window() {
    assert_eq!(recorder(QuotaType::Request, "user=ann", 1.0)(ANN, 500.0, 0), 1000);
}

#[test]
fn a_users_clients_share_its_quota_and_a_default_gives_each_name_its_own() {
    let other_id = QuotaClient { client_id: "other", ..ANN };
    let other_user = QuotaClient { user: "bob", ..ANN };
    for (entity, shares_with_id, shares_with_user) in [
        ("user=<default>", true, false),
        ("client-id=<default>", false, true),
        ("user=<default> client-id=<default>", false, false),
    ] {
        let record = recorder(QuotaType::Fetch, entity, 1000.0);
        record(ANN, 20_000.0, 0);

        assert_eq!((record(other_id, 1.0, 0) > 0, record(other_user, 1.0, 0) > 0), (shares_with_id, shares_with_user));
    }
}

#[test]
fn the_most_specific_entity_wins() {
    let entities = [
        ("user=ann client-id=app", 1.0),
        ("user=ann client-id=<default>", 2.0),
        ("user=ann", 3.0),
        ("user=<default> client-id=app", 4.0),
        ("user=<default> client-id=<default>", 5.0),
        ("user=<default>", 6.0),
        ("client-id=app", 7.0),
        ("client-id=<default>", 8.0),
    ];
    let limit = |from: usize, quota_type, client| {
        precedence::find(&quotas(QuotaType::Produce, &entities[from..]), quota_type, client).map(|quota| quota.limit)
    };
    let without_id = QuotaClient { client_id: "", ..ANN };

    for (position, (_, expected)) in entities.iter().enumerate() {
        assert_eq!(limit(position, QuotaType::Produce, ANN), Some(*expected));
    }
    assert_eq!(limit(0, QuotaType::Fetch, ANN), None);
    assert_eq!([0, 3, 6].map(|from| limit(from, QuotaType::Produce, without_id)), [Some(3.0), Some(6.0), None]);
}

#[test]
fn a_bucket_of_mutations_may_be_overdrawn_once_and_refills() {
    let mut image = MetadataImage::new(Default::default(), properties([]));
    image.quotas = quotas(QuotaType::ControllerMutation, &[("user=ann", 1.0)]);
    let (manager, start) = (ControllerMutationQuotaManager::default(), Instant::now());
    let record = |partitions, enforcement, seconds| {
        wait_ms(manager.record(&image, ANN, partitions, enforcement, start + Duration::from_secs(seconds)))
    };

    assert_eq!(record(16, Enforcement::Strict, 0), 0);
    assert_eq!(record(1, Enforcement::Strict, 2), 3000);
    assert_eq!(record(1, Enforcement::Permissive, 2), 4000);
    assert_eq!(record(1, Enforcement::Strict, 6), 0);
    assert_eq!(record(12, Enforcement::Permissive, 1000), 1000);
}

#[test]
fn a_connection_that_its_address_may_not_make_counts_against_no_rate() {
    let config = MetadataImage::new(Default::default(), properties([("max.connection.creation.rate", "2")]));
    let limits = ConnectionRateLimits::new(&config.broker_defaults, "PLAINTEXT");
    let (rates, now) = (ConnectionRates::new(WINDOWS), Instant::now());
    rates.on_quotas_changed(&quotas(QuotaType::IpConnectionRate, &[("ip=localhost", 1.0), ("ip=<default>", 9.0)]));
    let connect = |address: &str| {
        let of_listener = wait_ms(rates.record(&limits, now));
        (of_listener, wait_ms(rates.record_address(address.parse().unwrap(), &limits, now)))
    };

    assert_eq!([(); 10].map(|()| connect("127.0.0.1")), [(0, 0); 10]);
    assert_eq!([(); 30].map(|()| connect("127.0.0.1")), [(0, 1000); 30]);
    assert_eq!([(); 10].map(|()| connect("127.0.0.2")), [(0, 0); 10]);
    assert_eq!([(); 3].map(|()| connect("127.0.0.2")), [(500, 0), (1000, 0), (1000, 0)]);
}
