//! Runs the periodic check for findings, and answers the queries that their rules make of the brokers.

use std::sync::Arc;
use std::time::Duration;

use super::lifecycle::BrokerLifecycle;
use super::query::ClusterQuery;
use crate::controller::MetadataStore;
use crate::observe::findings::{BlockingTransaction, BrokerQuery, DuplicateSearch, Finding, Findings, Rebalance};
#[cfg(feature = "registry")]
use crate::registry::Registry;
use crate::task::block_in_place;
use crate::wire::{Offset, ProducerId, TopicPartition};

/// The time between two checks, while a rule has a pending condition.
const CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// Runs the checks of the findings rules that need to query the brokers, and lists the findings.
#[derive(Clone)]
pub(crate) struct FindingsMonitor {
    lifecycle: Arc<BrokerLifecycle>,
    metadata: Arc<MetadataStore>,
    findings: Arc<Findings>,
    query: ClusterQuery,
    #[cfg(feature = "registry")]
    registry: Option<Arc<Registry>>,
}

impl FindingsMonitor {
    pub(super) fn new(lifecycle: &Arc<BrokerLifecycle>, query: &ClusterQuery) -> Self {
        Self {
            lifecycle: lifecycle.clone(),
            metadata: lifecycle.metadata.clone(),
            findings: lifecycle.observers.findings.clone(),
            query: query.clone(),
            #[cfg(feature = "registry")]
            registry: None,
        }
    }

    /// With a registry, the checks also look at the schema ids of new records.
    #[cfg(feature = "registry")]
    pub(super) fn with_registry(self, registry: Option<Arc<Registry>>) -> Self {
        if registry.is_some() {
            self.findings.unchecked_writes.enable();
        }
        Self { registry, ..self }
    }

    /// Runs a check, and returns the findings since the last reset. Warnings come first, and then the oldest.
    pub async fn list(&self) -> Vec<Finding> {
        self.check().await;
        self.findings.list()
    }

    /// Ends the run and returns all its findings, including the conditions that were still pending.
    pub async fn list_at_exit(&self) -> Vec<Finding> {
        self.check().await;
        self.findings.end_run();
        self.list().await
    }

    /// Returns a group's last rebalances, oldest first.
    pub fn rebalances(&self, group: &str) -> Vec<Rebalance> {
        self.findings.rebalances(group)
    }

    /// Runs checks while a rule has a pending condition, so that findings are logged even if nobody lists them.
    pub(super) async fn run_periodic_checks(self) {
        loop {
            self.findings.wait_for_scheduled_check().await;
            let mut has_pending_checks = true;
            while has_pending_checks {
                tokio::time::sleep(CHECK_INTERVAL).await;
                has_pending_checks = self.findings.has_pending_checks();
                self.check().await;
            }
        }
    }

    /// Lets the rules report the conditions that have lasted, and answers their queries.
    pub(super) async fn check(&self) {
        let _only_check = self.findings.check_lock.lock().await;
        #[cfg(feature = "registry")]
        if let Some(registry) = &self.registry {
            super::schema_ids::check(&self.query, registry, &self.findings).await;
        }
        for query in self.findings.check() {
            match query {
                BrokerQuery::EndOffsets(topic) => {
                    if let Some(end_offsets) = self.end_offsets(&topic).await {
                        self.findings.on_end_offsets(&topic, &end_offsets);
                    }
                }
                BrokerQuery::BlockingTransaction(partition, offset) => {
                    let transaction = self.blocking_transaction(&partition, offset).await;
                    self.findings.on_blocking_transaction(&partition, offset, transaction);
                }
                BrokerQuery::Duplicate(search) => {
                    if let Some((offset, record_count)) = self.find_duplicate(&search).await {
                        self.findings.on_duplicate_found(&search, offset, record_count);
                    }
                }
            }
        }
    }

    /// Returns the log end offset of each of a topic's partitions, or None if one is offline.
    async fn end_offsets(&self, topic: &str) -> Option<Vec<Offset>> {
        let partitions = self.metadata.image().topic(topic)?.partitions.len();
        let mut ends = Vec::new();
        for index in (0..).take(partitions) {
            ends.push(self.query.leader_replica(topic, index).await?.lock().replica.log_end_offset());
        }
        Some(ends)
    }

    /// Returns the open transaction that starts at `offset`, or None if it has ended.
    async fn blocking_transaction(&self, name: &TopicPartition, offset: Offset) -> Option<BlockingTransaction> {
        let partition = self.query.leader_replica(&name.topic, name.partition).await?;
        let (producer, hidden_records) = {
            let replica = &partition.lock().replica;
            let starts_at_offset = |start: Offset| start.max(replica.log_start_offset()) == offset;
            let (producer, _) =
                replica.producers().find(|(_, it)| it.transaction_start.is_some_and(starts_at_offset))?;
            (producer, replica.high_watermark() - offset)
        };
        Some(BlockingTransaction { producer, hidden_records, transaction: self.transaction_of(producer).await })
    }

    /// Returns the transactional id and the timeout of a producer, if a live coordinator knows it.
    async fn transaction_of(&self, producer: ProducerId) -> Option<(Arc<str>, Duration)> {
        let mut found = None;
        for broker in self.lifecycle.live_brokers().await {
            broker.transactions.runtime.inspect_all(|transactions| {
                if let Some((id, open)) = transactions.all().find(|(_, it)| it.producer.id == producer) {
                    found = Some((id.clone(), Duration::from_millis(open.timeout_ms.max(0) as u64)));
                }
            });
        }
        found
    }

    /// Returns the offset of the second copy of a batch, and how many records are the same.
    async fn find_duplicate(
        &self,
        DuplicateSearch { original, from, .. }: &DuplicateSearch,
    ) -> Option<(Offset, usize)> {
        let partition = self.query.leader_replica(&original.partition.topic, original.partition.partition).await?;
        block_in_place(|| partition.find_duplicate(original.base_offset, original.base_timestamp, *from))
    }
}
