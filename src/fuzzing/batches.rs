//! Fuzzes produced batches. The input is one byte that selects the topic's configs, followed by batches. A replica must
//! be able to store, search, compact and recover every batch that passes validation.

use std::sync::Arc;

use bytes::Bytes;

use super::{join_chunks, split_chunks};
use crate::host::disk::MemoryDisk;
use crate::log::Storage;
use crate::replica::{self, CompactionMode, FetchIsolation, LogConfig, ReadLimit, Replica, TimestampType};
use crate::wire::batch::testing::{NOW, TestBatch, tampered};
use crate::wire::batch::{self, BatchHeader, Codec};
use crate::wire::{LeaderEpoch, Offset, TopicPartition};

const MAX_BATCHES: usize = 4;
const NEWEST_PRODUCE_VERSION: i16 = 13;

pub(super) fn run(input: &[u8]) {
    let Some((&choice, batches)) = input.split_first() else { return };
    let disk = Arc::default();
    let config = config(choice);
    let mut replica = open(&disk, &config);
    for batch in split_chunks(batches).take(MAX_BATCHES) {
        // The fuzzer would never find a valid checksum by itself, so most inputs get theirs recomputed.
        let fix_checksum = choice & 0x80 == 0 && BatchHeader::parse(batch).is_some();
        produce(&mut replica, if fix_checksum { tampered(batch, |_| ()) } else { Bytes::copy_from_slice(batch) });
    }
    replica.advance_high_watermark(Offset::MAX);
    replica.roll(NOW).unwrap();
    replica.offset_for_timestamp(NOW).unwrap();
    replica.offset_of_max_timestamp().unwrap();
    if let Some(compaction) = replica.plan_compaction(NOW, CompactionMode::Forced) {
        replica.finish_compaction(compaction.run().unwrap()).unwrap();
    }

    let stored = contents(&mut replica);
    assert_eq!(contents(&mut open(&disk, &config)), stored, "a restart changed the log");
    assert!(disk.find(".damaged").is_empty());
}

pub(super) fn seeds() -> Vec<Vec<u8>> {
    let batches = |codec| {
        let records = || TestBatch::of(["a=1", "b=", "a=2222222222222222"]).compressed(codec);
        join_chunks(
            [records(), records().with_producer(1, 0, 0), records().with_producer(2, 0, 0).in_transaction()]
                .map(|it| it.build()),
        )
    };
    let with_choices = |codec| [0, 1, 2, 0x0d, 0x11].map(|choice| [vec![choice], batches(codec)].concat());
    Codec::ALL.into_iter().flat_map(with_choices).collect()
}

pub(super) fn open(disk: &Arc<MemoryDisk>, config: &Arc<LogConfig>) -> Replica {
    let name = TopicPartition::new("a", 0);
    let storage = Storage::new(disk.clone(), 2);
    Replica::open("/a-0".into(), name, config.clone(), storage, NOW).unwrap()
}

pub(super) fn produce(replica: &mut Replica, records: Bytes) {
    let name = TopicPartition::new("a", 0);
    if replica::is_transactional(&records).is_ok()
        && replica::check_produce_version(&records, &name, NEWEST_PRODUCE_VERSION).is_ok()
        && let Ok(validated) = replica::validate_batch(records, &name, replica.config(), NOW)
    {
        drop(replica.append_as_leader(validated, LeaderEpoch(0), NOW));
    }
}

/// Fetches every batch of the replica, and asserts that each has a valid checksum and follows the previous one.
pub(super) fn contents(replica: &mut Replica) -> Vec<Vec<u8>> {
    let mut offset = replica.log_start_offset();
    let mut batches = Vec::new();
    let limit = ReadLimit { max_bytes: 1000, min_one_batch: true };
    while let Some(range) = replica.read(offset, limit, FetchIsolation::LogEnd).unwrap().records {
        let before = batches.len();
        for batch in batch::complete_batches(&range.read().unwrap()) {
            assert!(batch.has_valid_checksum() && batch.last_offset() >= offset);
            offset = batch.next_offset();
            batches.push([batch.as_bytes(), batch.body()].concat());
        }
        assert!(batches.len() > before, "a consumer is stuck at offset {offset}");
    }
    batches
}

pub(super) fn config(choice: u8) -> Arc<LogConfig> {
    Arc::new(LogConfig {
        compact: choice & 1 != 0,
        message_timestamp_type: if choice & 2 == 0 { TimestampType::CreateTime } else { TimestampType::LogAppendTime },
        compression_type: usize::from(choice >> 2 & 7).checked_sub(1).and_then(|id| Codec::ALL.get(id).copied()),
        ..LogConfig::default()
    })
}
