//! Findings: mistakes that the brokers see their clients make, and that Kafka would not report.
//!
//! Each kind of finding has a rule, in the file of its public name. [`listener`] passes each event to the rules that
//! need it. A rule is synchronous and does no I/O. It remembers suspect conditions, and reports a finding to the
//! [`FindingStore`] once one has lasted long enough. A periodic check lets the rules see that time has passed. During a
//! check, a rule can ask for what only a broker knows with a [`BrokerQuery`], which `cluster` answers.
//!
//! Invariants:
//! - A finding stays until a reset, unless later events disprove it. It stays when its clients disconnect. The list
//!   at the end of a run includes the findings from before its resets.
//! - Every map is bounded, and every name in it is truncated.
//! - The periodic check runs only while a rule has a pending condition.
//! - The rules' lock may be taken under a partition's or a coordinator's, never the other way round. Normal produce
//!   and fetch requests rarely take it.

mod assignment;
mod delivery_limit_reached;
mod duplicate_records;
mod finding;
mod hot_partition;
mod incompatible_schema;
mod listener;
mod lost_records;
mod lru_map;
mod open_transaction;
mod rebalance_history;
mod rebalance_storm;
mod rejected_requests;
mod skipped_records;
mod stale_read;
mod store;
mod text;
mod topology_not_ready;
mod unfed_topic;
mod unknown_schema_id;
mod unreachable_address;
mod unsupported_version;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;
use tokio::sync::Notify;

pub(crate) use self::duplicate_records::DuplicateSearch;
pub use self::finding::{Finding, FindingKind, Severity};
use self::lru_map::LruMap;
pub(crate) use self::open_transaction::BlockingTransaction;
pub(crate) use self::rebalance_history::Rebalance;
use self::store::FindingStore;
use self::text::truncate_name;
pub(crate) use self::unknown_schema_id::SchemaIdUse;
use crate::host::Clock;
use crate::wire::{Offset, TopicPartition};

/// A cluster's rules, and the findings that they have reported.
pub(crate) struct Findings {
    clock: Arc<dyn Clock>,
    state: Mutex<(Rules, FindingStore)>,
    /// Outside the rules' lock, because it sees every write to a replicated partition.
    lost_records: lost_records::LostRecordsRule,
    pub unchecked_writes: unknown_schema_id::UncheckedWrites,
    /// Whether a rule needs the positions of fetches. A fetch reads this in place of taking the rules' lock.
    wants_fetches: AtomicBool,
    /// Whether a rule needs the batches of producers without idempotence. A produce reads this in place of taking the
    /// lock.
    wants_batches: AtomicBool,
    check_scheduled: Notify,
    /// Held from a check's queries to their results, so that no reader or reset sees half a check.
    pub check_lock: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Rules {
    assignment: assignment::AssignmentRules,
    delivery_limit: delivery_limit_reached::DeliveryLimitRule,
    duplicate_records: duplicate_records::DuplicateRecordsRule,
    hot_partition: hot_partition::HotPartitionRule,
    open_transaction: open_transaction::OpenTransactionRule,
    rebalance_storm: rebalance_storm::RebalanceStormRule,
    rejected_requests: rejected_requests::RejectedRequestsRule,
    skipped_records: skipped_records::SkippedRecordsRule,
    stale_read: stale_read::StaleReadRule,
    unfed_topic: unfed_topic::UnfedTopicRule,
    unknown_schema_id: unknown_schema_id::UnknownSchemaIdRule,
    unreachable_address: unreachable_address::UnreachableAddressRule,
    /// Keyed by group id. It is not a rule, but it reads the same events and is reset with them.
    rebalance_histories: LruMap<Arc<str>, rebalance_history::RebalanceHistory>,
}

/// What a rule needs to know from the brokers.
#[derive(Debug, PartialEq)]
pub(crate) enum BrokerQuery {
    /// The log end offset of each of this topic's partitions. The result goes to [`Findings::on_end_offsets`].
    EndOffsets(Arc<str>),
    /// The open transaction that starts at this offset. The result goes to [`Findings::on_blocking_transaction`].
    BlockingTransaction(TopicPartition, Offset),
    /// A second copy of a batch in the log. If there is one, it goes to [`Findings::on_duplicate_found`].
    Duplicate(DuplicateSearch),
}

impl Findings {
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self {
            state: Mutex::new((Rules::default(), FindingStore::new(clock.now()))),
            clock,
            lost_records: Default::default(),
            unchecked_writes: Default::default(),
            wants_fetches: AtomicBool::new(false),
            wants_batches: AtomicBool::new(false),
            check_scheduled: Notify::new(),
            check_lock: Default::default(),
        }
    }

    /// Returns the findings since the last reset, or all of them after [`Findings::end_run`]. Warnings come first, and
    /// then the oldest.
    pub fn list(&self) -> Vec<Finding> {
        self.with_rules(|_, store| store.findings())
    }

    /// Returns a group's last rebalances, oldest first.
    pub fn rebalances(&self, group_id: &str) -> Vec<Rebalance> {
        self.with_rules(|rules, _| {
            let history = rules.rebalance_histories.peek(truncate_name(group_id));
            history.map(|history| history.rebalances.clone().into()).unwrap_or_default()
        })
    }

    /// Clears the rules' state, and hides the findings so far until the run ends.
    pub fn reset(&self) {
        self.with_rules(|rules, store| {
            *rules = Rules { unknown_schema_id: rules.unknown_schema_id.after_reset(), ..Rules::default() };
            store.reset();
        });
    }

    /// Marks the run as over, so that the next check reports pending conditions without waiting for them to last.
    pub fn end_run(&self) {
        self.with_rules(|_, store| store.is_run_over = true);
    }

    /// Waits until a rule schedules a check.
    pub async fn wait_for_scheduled_check(&self) {
        self.check_scheduled.notified().await;
    }

    /// Returns true while a rule has scheduled a check for a later time.
    pub fn has_pending_checks(&self) -> bool {
        self.with_rules(|_, store| store.has_pending_checks())
    }

    /// Reports the conditions that have lasted long enough, and returns the queries that are needed to judge the others.
    /// The caller holds [`Findings::check_lock`] until it has passed on their results.
    pub fn check(&self) -> Vec<BrokerQuery> {
        self.with_rules(|rules, store| {
            rules.assignment.check(store);
            rules.skipped_records.check(store);
            rules.unfed_topic.check(store);
            let mut queries = rules.hot_partition.check(store);
            queries.extend(rules.open_transaction.check(store));
            queries.extend(rules.duplicate_records.check());
            queries
        })
    }

    pub fn on_end_offsets(&self, topic: &str, end_offsets: &[Offset]) {
        self.with_rules(|rules, store| rules.hot_partition.on_end_offsets(store, topic, end_offsets));
    }

    /// `transaction` is None if it has ended since the query.
    pub fn on_blocking_transaction(
        &self,
        partition: &TopicPartition,
        offset: Offset,
        transaction: Option<BlockingTransaction>,
    ) {
        self.with_rules(|rules, store| {
            rules.open_transaction.on_blocking_transaction(store, partition, offset, transaction);
        });
    }

    pub fn on_duplicate_found(&self, search: &DuplicateSearch, offset: Offset, record_count: usize) {
        self.with_rules(|rules, store| rules.duplicate_records.on_duplicate_found(store, search, offset, record_count));
    }

    pub fn on_schema_ids(&self, partition: &TopicPartition, uses: &[SchemaIdUse]) {
        self.with_rules(|rules, store| rules.unknown_schema_id.on_ids(store, partition, uses));
    }

    /// Runs `action` under the rules' lock, at the current time. It then updates the flags that the data path reads,
    /// and wakes the periodic check if a rule has scheduled one.
    fn with_rules<T>(&self, action: impl FnOnce(&mut Rules, &mut FindingStore) -> T) -> T {
        let (rules, store) = &mut *self.state.lock();
        store.now = self.clock.now();
        let check_until = store.check_until;
        let result = action(rules, store);
        self.wants_fetches.store(rules.skipped_records.wants_fetches() || rules.unfed_topic.wants_fetches(), SeqCst);
        self.wants_batches.store(rules.duplicate_records.wants_batches(), SeqCst);
        if store.check_until != check_until {
            self.check_scheduled.notify_one();
        }
        result
    }
}
