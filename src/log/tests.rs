use std::path::Path;
use std::sync::Arc;

use super::*;
use crate::host::disk::{Disk, MemoryDisk};
use crate::wire::batch::testing::{NOW, TestBatch, base_offsets, records_of};

const DIR: &str = "/data/orders-0";
const EVERYTHING: ReadLimit = ReadLimit { max_bytes: usize::MAX, min_one_batch: true };
const ONE_BATCH: ReadLimit = ReadLimit { max_bytes: 1, min_one_batch: true };
/// The size of each batch that [`log_with_batches`] appends.
const BATCH_BYTES: usize = 1079;

fn open(disk: &Arc<MemoryDisk>) -> Log {
    Log::open(DIR.into(), Storage::new(disk.clone(), 4)).unwrap()
}

/// Returns a log of `batches` batches with two records each. A record's timestamp is ten times its offset.
fn log_with_batches(batches: i64) -> (Arc<MemoryDisk>, Log) {
    let disk = Arc::default();
    let mut log = open(&disk);
    for number in 0..batches {
        log.append_at_end(
            TestBatch::of(["x".repeat(500), "y".repeat(500)]).with_timestamps([number * 20, number * 20 + 10]).build(),
        )
        .unwrap();
    }
    assert_eq!(log.size(), batches as u64 * BATCH_BYTES as u64);
    (disk, log)
}

fn read(log: &Log, offset: Offset, limit: ReadLimit) -> Bytes {
    let records = log.read(offset, log.end_offset(), limit).unwrap().and_then(|slice| slice.records);
    records.map(|range| range.read().unwrap()).unwrap_or_default()
}

fn scanned_base_offsets(log: &Log) -> Vec<Offset> {
    let mut offsets = Vec::new();
    let scan = log.scan(0, |batch| {
        offsets.push(batch.base_offset());
        Ok(())
    });
    scan.unwrap();
    offsets
}

fn edit<T>(disk: &MemoryDisk, suffix: &str, change: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    disk.edit(&disk.find(suffix)[0], change)
}

fn assert_every_record_is_found(log: &Log) {
    for offset in (0..log.end_offset()).step_by(7) {
        assert_eq!(base_offsets(&read(log, offset, ONE_BATCH)), [offset / 2 * 2]);
    }
    for offset in (0..log.end_offset()).step_by(61) {
        let found = log.offset_for_timestamp((offset * 10 - 3).max(0)).unwrap().unwrap();
        assert_eq!((found.offset, found.timestamp), (offset, offset * 10));
    }
}

#[test]
fn a_log_that_is_never_written_leaves_the_disk_alone() {
    let disk = Arc::default();
    let mut log = open(&disk);

    log.roll().unwrap();
    log.close().unwrap();

    assert_eq!((disk.write_ops(), log.end_offset()), (0, 0));
}

#[test]
fn segments_have_kafkas_names_and_an_append_is_one_write() {
    let (disk, mut log) = log_with_batches(3);
    log.roll().unwrap();
    let before = disk.write_ops();

    log.append_at_end(TestBatch::of(["a"]).build()).unwrap();

    assert_eq!(disk.write_ops() - before, 1);
    assert_eq!(disk.list(Path::new(DIR)).unwrap(), ["00000000000000000000.log", "00000000000000000006.log"]);
}

#[test]
fn records_are_found_by_offset_and_time_through_the_pages_of_the_index() {
    let (disk, mut log) = log_with_batches(1200);
    assert_every_record_is_found(&log);
    log.close().unwrap();

    let log = open(&disk);
    let before = disk.bytes_read();
    read(&log, 1301, ONE_BATCH);

    assert!(disk.bytes_read() - before < 10_000);
    assert_every_record_is_found(&log);
}

#[test]
fn tailing_reads_nothing_from_the_disk() {
    let (disk, log) = log_with_batches(100);
    let before = disk.bytes_read();

    let sizes =
        [190, 199, 200].map(|offset| log.read(offset, 200, EVERYTHING).unwrap().map(|it| it.records.unwrap().len));

    assert_eq!(sizes, [Some(5 * BATCH_BYTES), Some(BATCH_BYTES), None]);
    assert_eq!(disk.bytes_read(), before);
}

#[test]
fn a_limit_cuts_the_last_batch_short_but_never_the_first() {
    let (_, log) = log_with_batches(3);
    let size = |max_bytes, min_one_batch| read(&log, 0, ReadLimit { max_bytes, min_one_batch }).len();

    assert_eq!(size(BATCH_BYTES + 5, false), BATCH_BYTES + 5);
    assert_eq!(size(BATCH_BYTES - 1, false), 0);
    assert_eq!(size(0, true), BATCH_BYTES);
}

#[test]
fn a_read_stops_at_the_end_of_its_segment() {
    let (_, mut log) = log_with_batches(2);
    log.roll().unwrap();
    log.append_at_end(TestBatch::of(["a"]).build()).unwrap();

    assert_eq!(base_offsets(&read(&log, 1, EVERYTHING)), [0, 2]);
    assert!(log.read(1, 5, EVERYTHING).unwrap().unwrap().more_in_later_segment);
    assert!(!log.read(4, 5, EVERYTHING).unwrap().unwrap().more_in_later_segment);
}

#[test]
fn a_start_after_an_orderly_stop_reads_only_the_last_batch() {
    let (disk, mut log) = log_with_batches(1200);
    log.close().unwrap();
    let before = disk.bytes_read();

    assert_eq!(open(&disk).end_offset(), 2400);
    assert!(disk.bytes_read() - before < 2 * BATCH_BYTES as u64);
}

#[test]
fn a_scrambled_index_gives_the_same_answers_and_is_rebuilt() {
    for scrambled_part in [0..4000, 4000..usize::MAX] {
        let (disk, mut log) = log_with_batches(1200);
        log.close().unwrap();
        let index = edit(&disk, ".idx", |bytes| bytes.clone());
        edit(&disk, ".idx", |bytes| scrambled_part.take_while(|at| *at < index.len()).for_each(|at| bytes[at] ^= 0x55));

        assert_every_record_is_found(&open(&disk));

        open(&disk).close().unwrap();
        assert_eq!(edit(&disk, ".idx", |bytes| bytes[..9000].to_vec()), index[..9000]);
    }
}

#[test]
fn a_torn_or_zero_filled_tail_is_cut() {
    for (kept, zeros) in [(1, 0), (30, 0), (61, 0), (700, 0), (0, 5000), (30, 5000), (700, 379), (700, 5000)] {
        let (disk, mut log) = log_with_batches(40);
        log.close().unwrap();
        edit(&disk, ".log", |bytes| {
            bytes.truncate(39 * BATCH_BYTES + kept);
            bytes.resize(bytes.len() + zeros, 0);
        });

        let mut log = open(&disk);

        assert_eq!(edit(&disk, ".log", |bytes| bytes.len()), 39 * BATCH_BYTES);
        assert_eq!(log.append_at_end(TestBatch::of(["a"]).build()).unwrap(), 78);
        assert!(disk.find(".damaged").is_empty());
    }
}

#[test]
fn a_batch_inside_a_torn_record_is_not_taken_for_the_next() {
    let (disk, mut log) = log_with_batches(1);
    let mut inner = TestBatch::of(["inner"]).build().to_vec();
    inner[7] = 9;
    log.append_at_end(crate::wire::batch::build([(Some(&inner[..]), Some(&[1; 50][..]))], NOW, None)).unwrap();
    edit(&disk, ".log", |bytes| bytes.truncate(bytes.len() - 10));

    assert_eq!(scanned_base_offsets(&open(&disk)), [0]);
}

#[test]
fn damage_in_the_middle_is_set_aside_and_the_rest_is_served() {
    let offset = 0;
    let plausible_offset = 6;
    let length = 9;
    let magic = 16;
    let record = 300;
    for field in [offset, plausible_offset, length, magic, record] {
        let (disk, _) = log_with_batches(4);
        let damaged = edit(&disk, ".log", |bytes| {
            bytes[BATCH_BYTES + field] ^= 0x40;
            bytes[BATCH_BYTES..2 * BATCH_BYTES].to_vec()
        });

        assert_eq!(scanned_base_offsets(&open(&disk)), [0, 4, 6], "byte {field}");
        assert_eq!(edit(&disk, ".damaged", |bytes| bytes.clone()), damaged);
    }
}

#[test]
fn a_last_batch_that_is_whole_but_damaged_is_kept() {
    let (disk, _) = log_with_batches(2);
    edit(&disk, ".log", |bytes| bytes[BATCH_BYTES + 300] ^= 1);

    assert_eq!(scanned_base_offsets(&open(&disk)), [0]);
    assert_eq!(edit(&disk, ".damaged", |bytes| bytes.len()), BATCH_BYTES);
}

#[test]
fn a_start_that_cannot_read_fails_and_takes_nothing_for_damage() {
    for successes in 0.. {
        let (disk, mut log) = log_with_batches(40);
        log.roll().unwrap();
        log.append_at_end(TestBatch::of(["a"]).build()).unwrap();
        log.increment_start_offset(2).unwrap();
        disk.fail_reads_after(successes);

        let Err(error) = Log::open(DIR.into(), Storage::new(disk.clone(), 4)) else {
            return assert!(successes > 3, "a start takes more reads");
        };

        disk.stop_failing();
        assert!(error.to_string().contains("cannot read") && error.to_string().contains("check the disk"));
        assert_eq!((scanned_base_offsets(&open(&disk)).len(), disk.find(".damaged").len()), (40, 0));
    }
}

#[test]
fn a_segment_that_a_program_has_changed_is_scanned_however_new_its_index_is() {
    let (disk, mut log) = log_with_batches(40);
    log.close().unwrap();
    for suffix in [".log", ".idx"] {
        let file = disk.open(&disk.find(suffix)[0]).unwrap();
        file.write_all_at(&mut [std::io::IoSlice::new(b"?")], 300).unwrap();
    }

    assert_eq!(scanned_base_offsets(&open(&disk)).len(), 39);
}

#[test]
fn damage_under_an_intact_index_is_reported_and_then_repaired() {
    let (disk, mut log) = log_with_batches(40);
    log.close().unwrap();
    edit(&disk, ".log", |bytes| bytes[BATCH_BYTES + 300] ^= 1);

    let error = open(&disk).scan(0, |_| Ok(())).unwrap_err().to_string();

    assert!(error.contains("00000000000000000000.log") && error.contains("byte 1079") && error.contains("restart"));
    assert_eq!(scanned_base_offsets(&open(&disk)).len(), 39);
}

#[test]
fn a_failed_write_leaves_nothing_and_the_next_succeeds() {
    for failures in [1, 2] {
        let (disk, mut log) = log_with_batches(1);
        disk.fail_after(0, failures);

        let error = log.append_at_end(TestBatch::of(["lost".repeat(100)]).build()).unwrap_err().to_string();
        assert_eq!(read(&log, 0, EVERYTHING).len(), BATCH_BYTES);
        log.append_at_end(TestBatch::of(["kept"]).build()).unwrap();

        assert!(error.contains("cannot write to") && error.contains(DIR) && error.contains("free some space"));
        assert_eq!(edit(&disk, ".log", |bytes| bytes.len() as u64), log.size());
        assert_eq!(records_of(&RecordBatch::parse(&read(&open(&disk), 2, EVERYTHING)).unwrap()), [(2, "kept".into())]);
    }
}

#[test]
fn bytes_that_were_handed_out_survive_a_truncation() {
    let (_, mut log) = log_with_batches(3);
    let range = log.read(0, 6, EVERYTHING).unwrap().unwrap().records.unwrap();
    let served = range.read().unwrap();

    log.truncate_to(3).unwrap();
    log.append_at_end(TestBatch::of(["other"]).build()).unwrap();

    assert_eq!(scanned_base_offsets(&log), [0, 2]);
    assert_eq!(range.read().unwrap(), served);
}

#[test]
fn where_an_open_file_cannot_be_replaced_a_failure_at_any_step_leaves_the_old_segment_or_the_new() {
    for failures in [1, u64::MAX] {
        for successes in 0.. {
            let (disk, mut log) = log_with_batches(3);
            disk.refuse_to_replace();
            disk.fail_after(successes, failures);

            let outcome = log.truncate_to(4);
            let has_failed = disk.stop_failing();

            let expected: &[Offset] = if outcome.is_ok() { &[0, 2] } else { &[0, 2, 4] };
            assert_eq!(scanned_base_offsets(&open(&disk)), expected, "after {successes} operations");
            assert_eq!((disk.find(".replaced"), disk.find(".draft")), (vec![], vec![]));
            if !has_failed {
                outcome.unwrap();
                break;
            }
        }
    }
}

/// Merges the oldest `count` segments into one, and keeps every batch.
fn merge_oldest(log: &mut Log, count: usize) -> Result<(), StorageError> {
    let rewrite = log.start_rewrite(count).unwrap();
    let rewritten = rewrite.write(rewrite.end_offset(), u64::MAX, |_| Ok(BatchRetention::Retain))?;
    log.replace_segments(rewritten)
}

#[test]
fn where_an_open_file_cannot_be_replaced_a_merge_that_fails_at_any_step_loses_nothing() {
    for failures in [1, 2, u64::MAX] {
        for successes in 0.. {
            let (disk, mut log) = log_with_batches(0);
            for _ in 0..3 {
                log.append_at_end(TestBatch::of(["a"]).build()).unwrap();
                log.roll().unwrap();
            }
            disk.refuse_to_replace();
            disk.fail_after(successes, failures);

            let outcome = merge_oldest(&mut log, 3);
            let has_failed = disk.stop_failing();

            assert_eq!(scanned_base_offsets(&open(&disk)), [0, 1, 2], "after {successes} operations");
            assert_eq!([".replaced", ".draft", ".merge", ".damaged"].map(|it| disk.find(it).len()), [0; 4]);
            if !has_failed {
                outcome.unwrap();
                break;
            }
        }
    }
}

/// Returns a log with the batches 0, 1 and 2, each in a segment of its own. The replacement of segment 1 has failed to
/// delete its old version.
fn log_with_a_leftover_replaced_file() -> (Arc<MemoryDisk>, Log) {
    (0..100)
        .find_map(|successes| {
            let (disk, mut log) = log_with_batches(0);
            log.append_at_end(TestBatch::of(["a"]).build()).unwrap();
            log.roll().unwrap();
            log.append_at_end(TestBatch::of(["b"]).build()).unwrap();
            log.append_at_end(TestBatch::of(["truncated"]).build()).unwrap();
            disk.refuse_to_replace();
            disk.fail_after(successes, 2);
            let outcome = log.truncate_to(2);
            disk.stop_failing();
            (outcome.is_ok() && !disk.find(".replaced").is_empty()).then(|| {
                log.roll().unwrap();
                log.append_at_end(TestBatch::of(["c"]).build()).unwrap();
                log.roll().unwrap();
                (disk, log)
            })
        })
        .unwrap()
}

#[test]
fn a_leftover_replaced_file_does_not_bring_back_a_segment_that_was_merged_or_deleted() {
    type Removal = fn(&mut Log) -> Result<(), StorageError>;
    let cases: [(Removal, &[Offset]); 3] = [
        (|log| merge_oldest(log, 3), &[0, 1, 2]),
        (|log| log.delete_oldest_segments(2), &[2]),
        (|log| log.truncate_to(0), &[]),
    ];
    for (remove, expected) in cases {
        let (disk, mut log) = log_with_a_leftover_replaced_file();

        remove(&mut log).unwrap();

        let reopened = open(&disk);
        assert_eq!((scanned_base_offsets(&reopened), disk.find(".damaged")), (expected.to_vec(), vec![]));
        assert_eq!(reopened.end_offset(), log.end_offset());
    }
}

#[test]
fn open_files_are_bounded_and_close_with_their_logs() {
    let disk = Arc::<MemoryDisk>::default();
    let storage = Storage::new(disk.clone(), 3);
    let mut logs: Vec<_> = (0..10).map(|number| Log::empty(format!("/t-{number}").into(), storage.clone())).collect();

    for round in 0..2 {
        logs.iter_mut().for_each(|log| assert_eq!(log.append_at_end(TestBatch::of(["a"]).build()).unwrap(), round));
    }

    assert_eq!(disk.open_files(), 3);
    let changes = disk.write_ops();
    drop(logs);
    assert_eq!((disk.open_files(), disk.write_ops()), (0, changes));
}

#[test]
fn the_real_disk_holds_a_log_across_a_restart() {
    let dir = tempfile::tempdir().unwrap();
    let open = || Log::open(dir.path().join("t-0"), Storage::new(Arc::new(crate::host::OsDisk), 1)).unwrap();
    let mut log = open();
    for _ in 0..3 {
        log.append_at_end(TestBatch::of(["x".repeat(20_000)]).build()).unwrap();
        log.roll().unwrap();
    }
    assert!(log.start_flush().run().is_ok());
    log.delete_oldest_segments(1).unwrap();

    assert_eq!(scanned_base_offsets(&open()), [1, 2]);
}
