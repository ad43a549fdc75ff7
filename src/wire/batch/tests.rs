use std::io::Write;

use bytes::Bytes;
use kafka_protocol::records::RecordBatchDecoder;
use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};

use super::testing::{NOW, TestBatch, records_of, tampered};
use super::*;
use crate::wire::{ProducerEpoch, ProducerId};

/// Returns a batch with the header of `plain`, and with `body` declared as compressed by `codec`.
fn with_body(plain: &[u8], codec: Codec, body: &[u8]) -> Bytes {
    tampered(plain, |bytes| {
        bytes[22] |= codec as u8;
        bytes.splice(HEADER_BYTES.., body.iter().copied());
    })
}

fn count_records(bytes: &[u8]) -> Result<usize, MalformedBatch> {
    let batch = RecordBatch::parse(bytes).unwrap();
    let mut full_records = Vec::new();
    let mut partial_records = Vec::new();
    let partial_result = batch.visit_partial_records(|outline| partial_records.push(outline));
    batch.visit_records(|record| full_records.push(record.to_partial()))?;
    assert!(partial_result.is_ok() && partial_records == full_records);
    Ok(full_records.len())
}

fn lz4(info: FrameInfo, plain: &[u8]) -> Vec<u8> {
    let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn another_decoder_reads_what_is_built() {
    let transaction = Some((ProducerId(7), ProducerEpoch(2)));
    let mut bytes = build([(Some(&b"k"[..]), None), (None, Some(&b""[..]))], NOW, transaction);

    let records = RecordBatchDecoder::decode(&mut bytes).unwrap().records;

    let fields = records.iter().map(|it| (it.offset, it.timestamp, it.key.as_deref(), it.value.as_deref()));
    assert_eq!(fields.collect::<Vec<_>>(), [(0, NOW, Some(&b"k"[..]), None), (1, NOW, None, Some(&b""[..]))]);
    assert!(records.iter().all(|it| it.transactional && !it.control && (it.producer_id, it.producer_epoch) == (7, 2)));
}

#[test]
fn a_marker_has_kafkas_key_and_value() {
    let bytes = build_marker(ProducerId(7), ProducerEpoch(2), true, 9, NOW);

    let record = RecordBatchDecoder::decode(&mut bytes.clone()).unwrap().records.remove(0);

    assert_eq!(bytes.len(), 78);
    assert!(record.control && record.transactional);
    assert_eq!((&record.key.unwrap()[..], &record.value.unwrap()[..]), (&[0, 0, 0, 1][..], &[0, 0, 0, 0, 0, 9][..]));
    assert_eq!(
        RecordBatch::parse(&bytes).unwrap().end_transaction_marker(),
        Some(EndTransactionMarker { committed: true, coordinator_epoch: 9 })
    );
}

#[test]
fn records_that_straddle_the_window_come_out_whole_in_every_codec() {
    let texts: Vec<_> = [10, 70_000, 0, 300_000, 5].map(|size| format!("{size}={}", "xyz".repeat(size))).into();
    for codec in Codec::ALL {
        let bytes = TestBatch::of(&texts).compressed(codec).build();

        let batch = RecordBatch::parse(&bytes).unwrap();

        assert!(batch.has_valid_checksum() && batch.codec() == Some(codec));
        assert_eq!(count_records(&bytes).unwrap(), 5);
        assert!(records_of(&batch) == (0..).zip(texts.clone()).collect::<Vec<_>>(), "{codec:?}");
    }
}

#[test]
fn recompression_keeps_repeated_headers_in_order() {
    // z=1, a=2, a=null, a=empty
    let headers = b"\x08\x02z\x021\x02a\x022\x02a\x01\x02a\x00";
    let mut builder = BatchBuilder::from_header(&BatchHeader::empty(), None);
    builder.append(Record { headers, ..Record::new(0, NOW, None, None) });
    let mut bytes = builder.finish(Codec::None, None);

    for codec in Codec::ALL.into_iter().rev() {
        let batch = RecordBatch::parse(&bytes).unwrap();
        let mut builder = BatchBuilder::from_header(&batch, None);
        batch.visit_records(|record| builder.append_with_offset(record)).unwrap();
        bytes = builder.finish(codec, None);
    }

    assert!(bytes.ends_with(headers));
    assert_eq!(count_records(&bytes).unwrap(), 1);
}

#[test]
fn the_framings_of_other_clients_are_read() {
    let plain = TestBatch::of(["a=1", "b=2"]).build();
    let body = &plain[HEADER_BYTES..];
    let in_two_parts = |codec: Codec| codec.compress(&body[5..], None, codec.compress(&body[..5], None, Vec::new()));
    let checked = FrameInfo::new().block_checksums(true).content_checksum(true).content_size(Some(body.len() as u64));

    for (codec, body) in [
        (Codec::Snappy, snap::raw::Encoder::new().compress_vec(body).unwrap()),
        (Codec::Gzip, in_two_parts(Codec::Gzip)),
        (Codec::Zstd, in_two_parts(Codec::Zstd)),
        (Codec::Lz4, lz4(checked.block_size(BlockSize::Max4MB), body)),
    ] {
        assert_eq!(count_records(&with_body(&plain, codec, &body)).unwrap(), 2, "{codec:?}");
    }
}

#[test]
fn lz4_frames_that_kafka_refuses_are_refused() {
    let plain = TestBatch::of(["a=1"]).build();
    let good = lz4(FrameInfo::new(), &plain[HEADER_BYTES..]);
    let linked = lz4(FrameInfo::new().block_mode(BlockMode::Linked), &plain[HEADER_BYTES..]);
    let mut wrong_checksum = good.clone();
    wrong_checksum[6] ^= 1;

    for body in [&linked, &wrong_checksum, &good[..good.len() - 4]] {
        assert!(matches!(count_records(&with_body(&plain, Codec::Lz4, body)), Err(MalformedBatch::Compression(_))));
    }
}

#[test]
fn a_batch_that_expands_without_end_is_stopped() {
    let plain = TestBatch::of(["x".repeat(1 << 20)]).build();
    let frame = Codec::Zstd.compress(&plain[HEADER_BYTES..], None, Vec::new());
    let bomb = tampered(&with_body(&plain, Codec::Zstd, &frame.repeat(3000)), |bytes| bytes[57] = 1);

    assert!(matches!(count_records(&bomb), Err(MalformedBatch::TooLarge(_))));
}

#[test]
fn a_compressed_record_is_read_whatever_length_it_declares() {
    let long = format!("b={}", "x".repeat(300_000));
    let good = TestBatch::of([&long, "a=1"]).build();
    // Each takes the place of a length of three bytes: 0, -1, 5 and a million.
    for length in [[0x80, 0x80, 0], [0x81, 0x80, 0], [0x8a, 0x80, 0], [0x80, 0x89, 0x7a]] {
        let plain = tampered(&good, |bytes| bytes[HEADER_BYTES..][..3].copy_from_slice(&length));
        let compressed = with_body(&plain, Codec::Lz4, &Codec::Lz4.compress(&plain[HEADER_BYTES..], None, Vec::new()));

        assert!(count_records(&plain).is_err());
        assert_eq!(count_records(&compressed).unwrap(), 2);
        let batch = RecordBatch::parse(&compressed).unwrap();
        assert!(records_of(&batch) == [(0, long.clone()), (1, "a=1".into())]);
        assert!(batch.visit_records_checking_lengths(|_| {}).is_err());
    }
}

#[test]
fn sizes_and_counts_that_are_only_declared_are_not_believed() {
    let plain = TestBatch::of(["a=1"]).build();
    let snappy_of_200_megabytes = with_body(&plain, Codec::Snappy, b"\x80\x84\xaf\x5f\x00");
    let record_of_2_gigabytes = Codec::Gzip.compress(b"\xfe\xff\xff\xff\x0f", None, Vec::new());

    assert!(matches!(count_records(&snappy_of_200_megabytes), Err(MalformedBatch::Compression(_))));
    assert!(matches!(
        count_records(&with_body(&plain, Codec::Gzip, &record_of_2_gigabytes)),
        Err(MalformedBatch::InvalidRecord)
    ));
    assert!(matches!(count_records(&tampered(&plain, |bytes| bytes[57] = 0x7f)), Err(MalformedBatch::InvalidRecord)));
    assert!(matches!(count_records(&tampered(&plain, |bytes| bytes.push(1))), Err(MalformedBatch::TrailingBytes)));
}

#[test]
fn mutated_batches_are_read_or_refused_and_the_next_is_unaffected() {
    let mut random = fastrand::Rng::with_seed(1);
    for codec in Codec::ALL {
        let good = TestBatch::of(["a=1", "bb=", "ccc"]).compressed(codec).build();
        for _ in 0..2000 {
            let mut bytes = good.to_vec();
            for _ in 0..random.usize(1..4) {
                bytes[random.usize(21..good.len())] = [0, 0x7f, 0x80, 0xff, random.u8(..)][random.usize(..5)];
            }
            if let Ok(count) = count_records(&bytes) {
                assert_eq!(count as i32, RecordBatch::parse(&bytes).unwrap().record_count().max(0));
            }
            assert_eq!(count_records(&good).unwrap(), 3);
        }
    }
}
