use std::sync::Arc;

use super::*;
use crate::config::properties;
use crate::controller::{BrokerRegistration, ConfigResource, MetadataTransaction, NewTopic, ShutdownKind};
use crate::host::Host;
use crate::host::disk::MemoryDisk;
use crate::wire::{BrokerId, LeaderEpoch};

struct Controller {
    disk: Arc<MemoryDisk>,
    metadata_log: MetadataLog,
    image: MetadataImage,
    host: Host,
}

impl Controller {
    fn open(disk: Arc<MemoryDisk>) -> Self {
        let mut image = MetadataImage::new(Default::default(), Properties::new());
        let metadata_log =
            MetadataLog::open("/data/controller".into(), Storage::new(disk.clone(), 2), &mut image).unwrap();
        Self { host: Host::simulated(1, disk.clone()), disk, metadata_log, image }
    }

    /// Creates some metadata of each kind, including a topic that was deleted while a broker was down.
    fn with_a_history() -> Self {
        let mut controller = Self::open(Arc::default());
        for id in [1, 2].map(BrokerId) {
            controller.change(|transaction| transaction.record_startup(None));
            controller.change(|transaction| {
                transaction.register_broker(BrokerRegistration { id, rack: None, endpoints: Vec::new() })
            });
        }
        for name in ["kept.here", "gone"] {
            controller.change(|transaction| {
                drop(transaction.create_topic(&NewTopic::for_auto_creation(name, transaction.image)).unwrap())
            });
        }
        controller.change(|transaction| transaction.fence_broker(BrokerId(2), ShutdownKind::Unclean));
        controller.change(|transaction| {
            transaction.delete_topic(transaction.image.topic("gone").unwrap().id);
            transaction.allocate_producer_ids();
            transaction.records.extend([
                MetadataRecord::Reset { first_epoch: LeaderEpoch(7) },
                MetadataRecord::FeatureLevel { name: "group.version".into(), level: 0 },
                MetadataRecord::ClientQuotas {
                    entity: [("user".into(), None)].into(),
                    quotas: [("rate".into(), 1.5)].into(),
                },
                MetadataRecord::Configs {
                    resource: ConfigResource::Broker(None),
                    configs: properties([("message.max.bytes", "500")]),
                },
            ]);
        });
        controller
    }

    fn change(&mut self, operation: impl FnOnce(&mut MetadataTransaction<'_>)) {
        let mut transaction = MetadataTransaction::new(&self.image, &self.host);
        operation(&mut transaction);
        let records = transaction.records;
        self.metadata_log.append(&records, 0).unwrap();
        records.into_iter().for_each(|record| self.image.apply(record, &mut MetadataDelta::default()));
        if self.metadata_log.is_due_for_snapshot() {
            self.metadata_log.write_snapshot(&self.image, 0);
        }
    }

    /// Returns the metadata as text, for comparing two images.
    fn dump(&self) -> String {
        let image = &self.image;
        let topics: Vec<_> = image.topics().map(|it| (it.id, &it.name, &it.configs, &it.partitions)).collect();
        let counters = (
            image.version,
            image.boot_count,
            image.initial_leader_epoch,
            image.next_producer_id,
            image.partition_count,
        );
        let derived =
            (image.broker_defaults.get(broker_keys::MESSAGE_MAX_BYTES), image.topic_colliding_with("kept_here"));
        let maps = (&image.brokers, &image.configs, &image.quotas, &image.features);
        format!("{:?}", (&image.cluster_id, counters, topics, maps, derived))
    }
}

#[test]
fn the_log_stays_small_however_many_changes_it_has_seen() {
    let mut controller = Controller::with_a_history();

    for _ in 0..1000 {
        controller.change(|transaction| (0..20).for_each(|_| _ = transaction.allocate_producer_ids()));
    }

    let before = controller.disk.bytes_read();
    assert_eq!(Controller::open(controller.disk.clone()).dump(), controller.dump());
    assert!(controller.metadata_log.log.start_offset() > 10_000 && controller.disk.find(".log").len() == 1);
    // Recovery reads it once, and the replay once more.
    assert!(controller.disk.bytes_read() - before < 3 * SNAPSHOT_SLACK_BYTES);
}

#[test]
fn a_failure_or_a_loss_of_power_at_any_step_of_a_snapshot_loses_nothing() {
    for loses_power in [false, true] {
        for successes in 0.. {
            let mut controller = Controller::with_a_history();
            controller.metadata_log.sync().unwrap();

            controller.disk.fail_after(successes, u64::MAX);
            controller.metadata_log.write_snapshot(&controller.image, 0);
            let has_failed = controller.disk.stop_failing();

            if loses_power {
                controller.disk.lose_power();
            } else {
                controller.change(|transaction| _ = transaction.allocate_producer_ids());
            }
            assert_eq!(Controller::open(controller.disk.clone()).dump(), controller.dump());
            if !has_failed {
                assert!(successes > 3, "a checkpoint takes more steps");
                break;
            }
        }
    }
}

#[test]
fn changes_are_synced_once_any_partition_is() {
    let mut controller = Controller::with_a_history();
    assert!(!controller.metadata_log.needs_sync());

    let resource = ConfigResource::Topic("kept.here".into());
    let configs = properties([("flush.messages", "1")]);
    controller.change(|transaction| transaction.records.push(MetadataRecord::Configs { resource, configs }));

    assert!(controller.metadata_log.needs_sync() && Controller::open(controller.disk).metadata_log.needs_sync());
}
