use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Caller, EvictedGroup};
use crate::broker::ConnectionHandle;
use crate::coordinator::group::{GroupOverview, GroupState, GroupType, MemberOverview};
use crate::wire::TopicPartition;

const LATER: Duration = Duration::from_secs(30);

/// Returns a stable group that consumes the one partition of `orders`. Each member's id is its index, and all have the
/// client id `app`.
fn stable(members: usize, owner: Option<usize>) -> GroupOverview {
    let partition = TopicPartition::new("orders", 0);
    let member = |id: usize| MemberOverview {
        id: id.to_string().into(),
        client_id: "app".into(),
        partitions: if owner == Some(id) { vec![partition.clone()] } else { vec![] },
        tasks: None,
    };
    GroupOverview {
        state: GroupState::Stable,
        group_type: GroupType::Classic,
        members: (0..members).map(member).collect(),
        is_rebalance_complete: true,
        committed_offsets: [(partition.clone(), None)].into(),
        not_ready_reason: None,
        source_topics: Default::default(),
        finished_ahead: Default::default(),
    }
}

fn evicted(connections: &[&Arc<ConnectionHandle>], may_reconnect: bool, now: Instant) -> EvictedGroup {
    let connection_of = |id: &str| Arc::downgrade(connections[id.parse::<usize>().unwrap()]);
    let mut group = EvictedGroup::default();
    group.add(stable(connections.len(), Some(0)), connection_of, |_| may_reconnect, now);
    group
}

fn caller<'a>(member_id: &'a str, connection: &'a Arc<ConnectionHandle>, now: Instant) -> Caller<'a> {
    Caller { member_id, client_id: "app", connection, now }
}

#[test]
fn fetches_are_held_until_every_member_is_back_in_a_stable_group() {
    let first = ConnectionHandle::new(|| true);
    let second = ConnectionHandle::new(|| true);
    let now = Instant::now();
    let mut group = evicted(&[&first, &second], false, now);
    assert!(!group.holds_fetch("other", "orders", now) && !group.holds_fetch("app", "other", now));

    assert!(group.notify(caller("0", &first, now)) && group.join(caller("", &first, now), true));
    assert!(group.awaits_joins(now) && !group.complete(&stable(1, Some(0)), now));
    assert!(group.notify(caller("1", &second, now)) && group.join(caller("", &second, now), true));
    assert!(!group.awaits_joins(now) && !group.complete(&stable(1, Some(0)), now));
    assert!(group.holds_fetch("app", "orders", now));

    assert!(!group.complete(&stable(2, None), now), "the first round of a cooperative rebalance");
    assert!(group.holds_fetch("app", "orders", now));

    assert!(group.complete(&stable(2, Some(1)), now));
    assert!(!group.holds_fetch("app", "orders", now));
}

#[test]
fn a_member_that_has_ended_or_left_or_stays_silent_holds_nobody_up() {
    let open = ConnectionHandle::new(|| true);
    let closed = ConnectionHandle::new(|| false);
    let now = Instant::now();
    assert!(!evicted(&[&closed], false, now).holds_fetch("app", "orders", now));

    for mut group in [evicted(&[&open], false, now), evicted(&[&closed], true, now)] {
        assert!(group.holds_fetch("app", "orders", now) && !group.holds_fetch("app", "orders", now + LATER));
        assert!(group.leave("0") && !group.holds_fetch("app", "orders", now));
    }
}

#[test]
fn a_member_is_followed_to_its_new_coordinator_and_a_newcomer_is_not_taken_for_it() {
    let old = ConnectionHandle::new(|| true);
    let new = ConnectionHandle::new(|| true);
    let now = Instant::now();
    let mut group = evicted(&[&old], false, now);
    assert!(!group.join(caller("", &new, now), true));

    assert!(group.notify(caller("0", &old, now)) && group.join(caller("", &old, now), false));
    drop(old);
    assert!(!group.join(caller("", &new, now + LATER), true));
    assert!(group.join(caller("", &new, now), true));

    assert!(group.has_rejoined(&new, "orders") && !group.has_rejoined(&new, "other"));
}

#[test]
fn a_member_that_was_connected_at_the_reset_is_awaited_after_its_connection_closes() {
    let connection = ConnectionHandle::new(|| true);
    let now = Instant::now();
    let mut group = evicted(&[&connection], false, now);
    let closed_at = now + Duration::from_secs(10);

    group.expect_reconnection(&connection, closed_at);
    drop(connection);

    assert!(group.holds_fetch("app", "orders", closed_at + Duration::from_secs(1)));
    assert!(!group.holds_fetch("app", "orders", closed_at + LATER));
}
