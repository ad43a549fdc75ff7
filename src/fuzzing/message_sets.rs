//! Fuzzes produced message sets. The input is one byte that selects the topic's configs, followed by messages. A set that
//! passes validation must become a readable batch, whose conversion to an old format passes validation again.

use bytes::Bytes;

use super::batches::config;
use super::{join_chunks, split_chunks};
use crate::replica::{self, LogConfig};
use crate::wire::TopicPartition;
use crate::wire::batch::Codec;
use crate::wire::batch::legacy::{self, LOG_OVERHEAD};
use crate::wire::batch::testing::{NOW, TestBatch};
use crate::wire::{ErrorCode, LeaderEpoch};

pub(super) fn run(input: &[u8]) {
    let Some((&choice, messages)) = input.split_first() else { return };
    let mut records = Vec::new();
    for message in split_chunks(messages) {
        let start = records.len();
        records.extend(message);
        // The fuzzer would never find a valid checksum by itself, so most inputs get theirs recomputed.
        if choice & 0x80 == 0 {
            legacy::repair_checksum(&mut records[start..]);
        }
    }
    let name = TopicPartition::new("a", 0);
    let config = config(choice);
    let validated = replica::check_framing(&records)
        .ok()
        .and_then(|()| replica::validate_batch(records.into(), &name, &config, NOW).ok());
    let mut replica = super::batches::open(&Default::default(), &config);
    if validated.is_none_or(|batch| replica.append_as_leader(batch, LeaderEpoch(0), NOW).is_err()) {
        return;
    }
    let stored = super::batches::contents(&mut replica).concat();
    match legacy::down_convert(&stored, 0, 0, config.max_expanded_bytes) {
        Ok(messages) if replica::has_complete_entry(&messages) => {
            let unlimited = LogConfig { max_message_bytes: i64::MAX, ..LogConfig::default() };
            assert!(replica::validate_batch(Bytes::from(messages), &name, &unlimited, NOW).is_ok());
        }
        // An uncompressed batch of format 2 may give all of its records negative offsets.
        Ok(messages) => assert_eq!(messages.len(), LOG_OVERHEAD),
        Err(error) => assert!(matches!(error.code, ErrorCode::UnsupportedCompressionType | ErrorCode::MessageTooLarge)),
    }
}

pub(super) fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (codec, records) in [(Codec::None, 1), (Codec::Gzip, 3), (Codec::Snappy, 3), (Codec::Lz4, 3)] {
        let batch = TestBatch::of(&["a=1", "b=", "a=2222222222222222"][..records]).compressed(codec).build();
        for magic in [0, 1] {
            let messages = legacy::down_convert(&batch, magic, 0, usize::MAX).unwrap();
            let length = u32::from_be_bytes(messages[LOG_OVERHEAD - 4..LOG_OVERHEAD].try_into().unwrap());
            let message = &messages[..LOG_OVERHEAD + length as usize];
            let set = join_chunks(vec![message; if codec == Codec::None { 3 } else { 1 }]);
            seeds.extend([0, 1, 2, 0x0d].map(|choice| [&[choice], &set[..]].concat()));
        }
    }
    seeds
}
