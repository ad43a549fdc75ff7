use super::*;

const RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);
const CHECK_INTERVAL: Duration = Duration::from_secs(600);

/// Gives the member a session timeout that is longer than the offset retention.
fn long_lived(join: JoinGroupParams<'_>) -> JoinGroupParams<'_> {
    JoinGroupParams { session_timeout_ms: i32::MAX, ..join }
}

#[test]
fn without_a_group_an_offset_expires_a_retention_after_its_commit() {
    let mut shard = TestShard::new();
    shard.commit(commit(7)).unwrap();

    shard.advance(RETENTION - ONE_MS);
    assert_eq!(shard.committed(false), Ok(Some(7)));
    shard.advance(ONE_MS);

    assert_eq!((shard.committed(false), shard.state()), (Ok(None), "Dead"));
    shard.reload();
    assert_eq!(shard.state(), "Dead");
}

#[test]
fn a_classic_groups_offsets_expire_a_retention_after_it_became_empty() {
    let mut shard = TestShard::new();
    let member = shard.join(long_lived(join("")));
    shard.sync(&member, b"");
    shard.commit(commit_by(&member, 7)).unwrap();
    shard.advance(2 * RETENTION);
    shard.leave(&member.member_id);

    shard.reload();
    shard.advance(RETENTION - ONE_MS);
    assert_eq!(shard.committed(false), Ok(Some(7)));
    shard.advance(ONE_MS);

    assert_eq!((shard.committed(false), shard.state()), (Ok(None), "Dead"));
}

#[test]
fn a_live_group_loses_offsets_only_of_topics_that_it_is_known_not_to_read() {
    let cases = [
        ("consumer", subscription("other"), None),
        ("consumer", Bytes::new(), Some(7)),
        ("connect", subscription("other"), Some(7)),
    ];
    for (protocol_type, metadata, expected) in cases {
        let mut shard = TestShard::new();
        let protocols = vec![SupportedProtocol { name: "range".into(), metadata }];
        let member = shard.join(long_lived(JoinGroupParams { protocol_type, protocols, ..join("") }));
        shard.sync(&member, b"");
        shard.commit(commit_by(&member, 7)).unwrap();

        shard.advance(RETENTION + CHECK_INTERVAL);

        assert_eq!((shard.committed(false), shard.state()), (Ok(expected), "Stable"));
    }
}

#[test]
fn an_idle_coordinator_wakes_only_for_the_retention_check() {
    let mut shard = TestShard::new();
    let member = shard.stable_group_of_one();
    shard.leave(&member.member_id);
    shard.consumer_heartbeat(first_heartbeat("a")).unwrap();
    shard.consumer_heartbeat(heartbeat("a", -1)).unwrap();

    assert_eq!(shard.coordinator.next_deadline(), Some(shard.now.instant + CHECK_INTERVAL));
}

#[test]
fn loading_drops_offsets_of_topics_that_were_deleted_meanwhile() {
    let mut shard = TestShard::new();
    shard.commit(commit(7)).unwrap();
    let orders = shard.topics.0.remove(0);

    shard.reload();
    shard.topics.0.push(orders);
    shard.reload();

    assert_eq!(shard.committed(false), Ok(None));
}

#[test]
fn a_transactional_commit_counts_only_once_its_transaction_commits() {
    for (commits, expected) in [(true, 8), (false, 7)] {
        let mut shard = TestShard::new();
        shard.commit(commit(7)).unwrap();
        shard.commit(transactional(1, commit(8))).unwrap();
        shard.reload();
        assert_eq!(
            (shard.committed(false), shard.committed(true)),
            (Ok(Some(7)), Err(ErrorCode::UnstableOffsetCommit))
        );

        shard.end_transaction(1, commits);

        assert_eq!(shard.committed(true), Ok(Some(expected)));
        shard.reload();
        assert_eq!(shard.committed(true), Ok(Some(expected)));
    }
}

#[test]
fn the_later_record_wins_whichever_transaction_ends_last() {
    let mut shard = TestShard::new();
    shard.commit(transactional(1, commit(1))).unwrap();
    shard.commit(commit(2)).unwrap();
    shard.commit(transactional(2, commit(3))).unwrap();
    shard.commit(transactional(3, commit(4))).unwrap();

    shard.end_transaction(1, true);
    assert_eq!(shard.committed(false), Ok(Some(2)));
    shard.end_transaction(3, true);
    shard.end_transaction(2, true);

    assert_eq!(shard.committed(true), Ok(Some(4)));
}

#[test]
fn an_open_transaction_keeps_an_offset_from_expiring_but_not_from_being_deleted() {
    let mut shard = TestShard::new();
    shard.commit(commit(7)).unwrap();
    shard.commit(transactional(1, commit(8))).unwrap();
    shard.advance(2 * RETENTION);
    assert_eq!(shard.committed(false), Ok(Some(7)));

    shard.run(|coordinator, context| coordinator.delete_group(context, GROUP)).unwrap();
    shard.end_transaction(1, true);

    assert_eq!((shard.committed(true), shard.state()), (Ok(None), "Dead"));
}

#[test]
fn a_producer_that_names_a_classic_member_is_fenced_with_it() {
    let mut shard = TestShard::new();
    let zombie = shard.stable_group_of_one();
    let member = shard.join(join(&zombie.member_id));

    assert_eq!(shard.commit(transactional(1, commit_by(&zombie, 1))), Err(ErrorCode::IllegalGeneration));
    assert_eq!(shard.commit(commit_by(&member, 1)), Err(ErrorCode::RebalanceInProgress));
    assert_eq!(shard.commit(transactional(1, commit_by(&member, 1))), Ok(()));
    assert_eq!(shard.commit(transactional(1, commit(1))), Ok(()));
}

#[test]
fn a_producer_before_version_6_with_a_stale_member_epoch_gets_illegal_generation() {
    let mut shard = TestShard::new();
    let by = |member_id, generation| {
        transactional(
            1,
            OffsetCommitParams { member: dynamic(member_id), generation, supports_member_epoch: false, ..commit(1) },
        )
    };
    assert_eq!(shard.commit(by("a", 1)), Err(ErrorCode::IllegalGeneration));
    shard.consumer_heartbeat(first_heartbeat("a")).unwrap();

    let outcomes = [by("a", 0), by("b", 1), by("a", 1), by("", -1)].map(|commit| shard.commit(commit));

    assert_eq!(outcomes, [Err(ErrorCode::IllegalGeneration), Err(ErrorCode::UnknownMemberId), Ok(()), Ok(())]);
}

#[test]
fn records_of_unknown_types_are_skipped_and_damaged_ones_are_named() {
    let mut shard = TestShard::new();
    let record = |record_type| CoordinatorRecord {
        key: SchemaWriter::versioned(record_type, Encoding::NonFlexible).string(GROUP).finish(),
        value: Some(Bytes::from_static(&[0, 3, 0])),
    };
    const UNKNOWN_TYPE: i16 = 99;

    shard.coordinator.replay(0, None, &record(UNKNOWN_TYPE)).unwrap();
    let error = shard.coordinator.replay(1, None, &record(2)).unwrap_err();

    assert_eq!(error.to_string(), r#"cannot read a record of type 2 for group "billing""#);
    assert_eq!(shard.state(), "Dead");
}
