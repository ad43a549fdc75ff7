//! Passes each event to the rules that need it.
//!
//! Events that come with every produce or fetch are filtered first, without the rules' lock.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::lost_records::{Acknowledgement, Loss};
use super::rejected_requests::{self, RejectedRequest};
use super::text::truncate_name;
use super::unreachable_address::{self, ClientHost};
use super::{
    Findings, duplicate_records, hot_partition, incompatible_schema, stale_read, topology_not_ready, unknown_schema_id,
    unsupported_version,
};
use crate::broker::GroupEventListener;
use crate::coordinator::group;
use crate::event::{AcknowledgedBatch, CompletedRequest, Event, EventListener, FetchPosition, FetchPositions};
use crate::wire::{ErrorCode, TopicPartition};

impl EventListener for Findings {
    fn on_event(&self, event: &Event<'_>) {
        match *event {
            Event::RequestReceived { .. } | Event::Throttled { .. } | Event::ShareRecordsChanged { .. } => {}
            Event::RequestCompleted(request) => self.on_request_completed(request),
            Event::RequestUnsupported(request) => {
                self.with_rules(|_, store| unsupported_version::report(store, request))
            }
            Event::FeatureDisabled { client_id, feature, kafka_version } => self.with_rules(|_, store| {
                unsupported_version::report_disabled_feature(store, client_id, feature, kafka_version);
            }),

            Event::AddressAdvertised { connection, client_id, host, port } => {
                if !unreachable_address::is_same_address(host, port, connection.local_address()) {
                    let client = ClientHost::of(connection);
                    let address = format!("{host}:{port}");
                    self.with_rules(|rules, store| {
                        rules.unreachable_address.on_address_advertised(store, client, client_id, &address);
                    });
                }
            }
            Event::AdvertisedAddressReached { connection } => self.with_rules(|rules, store| {
                rules.unreachable_address.on_address_reached(store, ClientHost::of(connection));
            }),

            Event::BatchAppended { partition, base_offset, end_offset } => {
                if hot_partition::crosses_threshold(base_offset, end_offset) {
                    self.with_rules(|rules, store| rules.hot_partition.on_growth(store, &partition.topic));
                }
                if self.unchecked_writes.on_append(partition, base_offset..end_offset) {
                    self.with_rules(|_, store| store.schedule_check(unknown_schema_id::CHECK_WITHIN));
                }
            }
            Event::NonIdempotentBatchAppended { client_id, batch } => {
                if self.wants_batches.load(SeqCst) {
                    self.with_rules(|rules, store| rules.duplicate_records.on_append(store, client_id, batch));
                }
            }
            Event::FirstRecordAppended { partition } => {
                self.with_rules(|rules, store| rules.unfed_topic.on_first_record(store, &partition.topic));
            }
            Event::BatchAcknowledged(batch) => self.on_batch_acknowledged(batch),

            Event::FetchStarted { client_id, positions } => self.on_fetch_started(client_id, positions),
            Event::FetchBlockedByTransaction { client_id, partition, last_stable_offset } => {
                self.with_rules(|rules, store| {
                    rules.open_transaction.on_fetch_blocked(store, client_id, partition.clone(), last_stable_offset);
                });
            }
            Event::CommittedOffsetMissing { client_id, group_id, topic, partition } => {
                self.with_rules(|rules, store| {
                    rules.skipped_records.on_offset_missing(store, client_id, group_id, topic, partition);
                })
            }
            Event::LatestOffsetListed { client_id, partition, log_start_offset, offset } => {
                self.with_rules(|rules, store| {
                    rules.skipped_records.on_latest_offset(store, client_id, partition, (log_start_offset, offset));
                });
            }
            Event::OtherOffsetListed { client_id, partition } => self.with_rules(|rules, _| {
                rules.skipped_records.on_other_offset(client_id, &partition.topic, partition.partition);
            }),

            Event::ShareRecordsExhausted(records) => {
                self.with_rules(|rules, store| rules.delivery_limit.on_exhausted(store, records));
            }
            Event::ShareGroupStartedAtLatest { group_id, partition, skipped } => {
                self.with_rules(|rules, store| {
                    rules.skipped_records.on_share_start(store, group_id, partition, skipped)
                });
            }

            Event::IncompatibleSchema { subject, level, earlier_version, reason } => {
                self.with_rules(|_, store| incompatible_schema::report(store, subject, level, earlier_version, reason));
            }

            Event::StaleMetadataRead { client_id, api_key, change } => {
                self.with_rules(|rules, store| rules.stale_read.on_stale_metadata(store, client_id, api_key, change));
            }
            Event::EndOffsetListedBeforeMarker { client_id, partition } => {
                self.with_rules(|_, store| stale_read::on_end_offset_before_marker(store, client_id, partition));
            }

            Event::TopicAutoCreated { topic } => self.with_rules(|rules, _| {
                rules.stale_read.on_auto_created(topic);
                rules.unfed_topic.on_auto_created(topic);
            }),
            Event::InternalTopicsNotCreated { group_id, client_id, reason } => {
                self.with_rules(|_, store| topology_not_ready::on_creation_failed(store, group_id, client_id, reason));
            }
            Event::TopologyUpdateRefused { group_id, client_id } => {
                self.with_rules(|_, store| topology_not_ready::on_update_refused(store, group_id, client_id));
            }
            Event::TopicsChanged => self.with_rules(|rules, _| rules.rebalance_storm.on_topics_changed()),
            Event::TopicDeleted { topic_id, topic, partition_count } => {
                self.lost_records.remove_topic(topic_id, partition_count);
                self.with_rules(|rules, _| {
                    rules.stale_read.remove_topic(topic);
                    rules.unfed_topic.remove_topic(topic);
                    rules.unknown_schema_id.remove_topic(topic);
                });
            }
            Event::BecameLeader { topic_id, partition, leader_epoch, log_end_offset } => {
                let key = (topic_id, partition.partition);
                self.report_loss(partition, self.lost_records.on_new_leader(key, leader_epoch, log_end_offset));
            }
        }
    }
}

impl GroupEventListener for Findings {
    fn on_group_event(
        &self,
        event: &group::GroupEvent,
        stable_group: Option<&group::GroupOverview>,
        share_a_connection: &dyn Fn(&str, &str) -> bool,
    ) {
        let group_id: Arc<str> = truncate_name(&event.group_id).into();
        self.with_rules(|rules, store| {
            let history = rules.rebalance_histories.get_or_insert_mut(group_id.clone(), Default::default);
            history.on_group_event(&event.kind, store.now);
            rules.rebalance_storm.on_group_event(store, &group_id, &event.kind, share_a_connection);
            rules.assignment.on_group_event(store, &group_id, &event.kind);
            topology_not_ready::on_group_event(store, &group_id, &event.kind);
            if let Some(group) = stable_group {
                rules.rebalance_storm.set_reads_topics(&group_id, !group.committed_offsets.is_empty());
                if group.group_type.divides_partitions() {
                    rules.assignment.on_stable(store, &group_id, &group.members, group.committed_offsets.len());
                }
            }
        });
    }
}

impl Findings {
    fn on_request_completed(&self, request: &CompletedRequest<'_>) {
        let client_id = request.client_id;
        let mut has_errors = false;
        let mut non_retriable = None;
        if let Some(api) = request.api.filter(|_| request.is_served) {
            request.details.for_each_error_code(&mut |code| {
                has_errors = true;
                let error =
                    ErrorCode::try_from_code(code).filter(|error| rejected_requests::is_non_retriable(api.key, *error));
                non_retriable = non_retriable.or(error);
            });
        }
        if let (Some(error), Some(api)) = (non_retriable, request.api) {
            let rejected = RejectedRequest { client_id, api: api.key, error, resources: &request.details.resources() };
            self.with_rules(|rules, store| rules.rejected_requests.on_rejected(store, rejected));
        }

        let batches = request.non_idempotent_batches;
        if batches.is_empty() {
            return;
        }
        let is_acknowledged = request.is_served
            && !has_errors
            && duplicate_records::producer_still_waits(batches, request.connection, self.clock.now());
        if !is_acknowledged {
            self.with_rules(|rules, store| {
                for batch in batches {
                    rules.duplicate_records.on_unacknowledged(store, client_id, batch.clone(), request.faults);
                }
            });
        }
    }

    fn on_batch_acknowledged(&self, batch: &AcknowledgedBatch<'_>) {
        // A partition with one replica has no other leader that could lack the batch.
        if batch.replication_factor > 1 {
            let write = Acknowledgement {
                client_id: batch.client_id,
                by_leader_alone: batch.acks == 1,
                leader_epoch: batch.leader_epoch,
                end_offset: batch.end_offset,
            };
            let loss = self.lost_records.on_acknowledged((batch.topic_id, batch.partition.partition), write);
            self.report_loss(batch.partition, loss);
        }
    }

    fn on_fetch_started(&self, client_id: &str, positions: FetchPositions<'_>) {
        if self.wants_fetches.load(SeqCst) {
            self.with_rules(|rules, store| {
                positions(&mut |FetchPosition { topic, partition, fetch_offset }| {
                    rules.unfed_topic.on_fetch(store, client_id, topic);
                    rules.skipped_records.on_fetch(store, client_id, topic, partition, fetch_offset);
                });
            });
        }
    }

    fn report_loss(&self, partition: &TopicPartition, loss: Option<Loss>) {
        if let Some(loss) = loss {
            self.with_rules(|_, store| loss.report(store, partition));
        }
    }
}
