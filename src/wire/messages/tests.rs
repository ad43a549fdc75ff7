//! The declared messages, against the crate's and against malformed input. The conformance recordings check each of
//! their versions against Kafka's own bytes.

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages as in_crate;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Message, Request, StrBytes};

use super::offset_commit::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use super::*;
use crate::wire::{decode, decode_bounded};

fn encoded(message: &impl Encodable, version: i16) -> Bytes {
    let mut bytes = BytesMut::new();
    message.encode(&mut bytes, version).unwrap();
    assert_eq!(bytes.len(), message.compute_size(version).unwrap());
    bytes.freeze()
}

fn commit(metadata: &str) -> OffsetCommitRequest {
    let committed_metadata = Some(StrBytes::from_string(metadata.to_owned()));
    let partition =
        OffsetCommitRequestPartition { partition_index: i32::MAX, committed_metadata, ..Default::default() };
    let topic = OffsetCommitRequestTopic { partitions: vec![partition; 2], ..Default::default() };
    OffsetCommitRequest { topics: vec![topic], ..Default::default() }
}

/// Checks that the crate reads all of the message in each version that it has, and writes the same bytes.
fn agrees<Theirs: Message + Decodable + Encodable + HeaderVersion, Ours: Encodable + HeaderVersion>(message: &Ours) {
    for version in Theirs::VERSIONS.min..=Theirs::VERSIONS.max {
        let bytes = encoded(message, version);
        let theirs = Theirs::decode(&mut bytes.clone(), version).unwrap();
        assert_eq!(encoded(&theirs, version), bytes, "version {version}");
        assert_eq!(Ours::header_version(version), Theirs::header_version(version), "version {version}");
    }
}

#[test]
fn a_declared_message_has_the_crates_bytes_and_header_where_the_crate_has_the_version() {
    agrees::<in_crate::OffsetCommitRequest, _>(&commit("note"));
    agrees::<in_crate::ApiVersionsRequest, _>(&ApiVersionsRequest::default());
    agrees::<ApiVersionsResponse, _>(&<ApiVersionsRequest as Request>::Response::default());

    let topic = list_offsets::ListOffsetsTopic { partitions: vec![Default::default()], ..Default::default() };
    agrees::<in_crate::ListOffsetsRequest, _>(&ListOffsetsRequest { topics: vec![topic], ..Default::default() });
    let topic = list_offsets::ListOffsetsTopicResponse { partitions: vec![Default::default()], ..Default::default() };
    agrees::<in_crate::ListOffsetsResponse, _>(&ListOffsetsResponse { topics: vec![topic], ..Default::default() });

    let partitions = vec![Default::default()];
    let topics = vec![txn_offset_commit::TxnOffsetCommitRequestTopic { partitions, ..Default::default() }];
    agrees::<in_crate::TxnOffsetCommitRequest, _>(&TxnOffsetCommitRequest { topics, ..Default::default() });
    let partitions = vec![Default::default()];
    let topics = vec![txn_offset_commit::TxnOffsetCommitResponseTopic { partitions, ..Default::default() }];
    agrees::<in_crate::TxnOffsetCommitResponse, _>(&TxnOffsetCommitResponse { topics, ..Default::default() });

    let markers = vec![write_txn_markers::WritableTxnMarker { topics: vec![Default::default()], ..Default::default() }];
    agrees::<in_crate::WriteTxnMarkersRequest, _>(&WriteTxnMarkersRequest { markers });
    let acknowledgement_batches = vec![share_fetch::AcknowledgementBatch::default()];
    let partitions = vec![share_fetch::AcknowledgePartition { acknowledgement_batches, ..Default::default() }];
    let topics = vec![share_fetch::AcknowledgeTopic { partitions, ..Default::default() }];
    agrees::<in_crate::ShareFetchRequest, _>(&ShareFetchRequest { topics: topics.clone(), ..Default::default() });
    agrees::<in_crate::ShareAcknowledgeRequest, _>(&ShareAcknowledgeRequest { topics, ..Default::default() });
    let results = vec![Default::default()];
    agrees::<in_crate::DeleteGroupsResponse, _>(&DeleteGroupsResponse { results, ..Default::default() });
    let topics = vec![log_dirs::DescribeLogDirsTopic { partitions: vec![Default::default()], ..Default::default() }];
    let results = vec![log_dirs::DescribeLogDirsResult { topics, ..Default::default() }];
    agrees::<in_crate::DescribeLogDirsResponse, _>(&DescribeLogDirsResponse { results, ..Default::default() });
}

#[test]
fn the_declared_messages_of_share_groups_have_the_crates_bytes() {
    use share_group_offsets::{DescribeShareGroupOffsetsResponseGroup, DescribeShareGroupOffsetsResponseTopic};
    use share_group_state::{ReadStateSummaryResult, WritePartitionData, WriteStateData};

    let topic = DescribeShareGroupOffsetsResponseTopic { partitions: vec![Default::default()], ..Default::default() };
    let groups = vec![DescribeShareGroupOffsetsResponseGroup { topics: vec![topic], ..Default::default() }];
    let response = DescribeShareGroupOffsetsResponse { groups, ..Default::default() };
    agrees::<in_crate::DescribeShareGroupOffsetsResponse, _>(&response);
    let partition = WritePartitionData { state_batches: vec![Default::default()], ..Default::default() };
    let topics = vec![WriteStateData { partitions: vec![partition], ..Default::default() }];
    agrees::<in_crate::WriteShareGroupStateRequest, _>(&WriteShareGroupStateRequest { topics, ..Default::default() });
    let results = vec![ReadStateSummaryResult { partitions: vec![Default::default()], ..Default::default() }];
    agrees::<in_crate::ReadShareGroupStateSummaryResponse, _>(&ReadShareGroupStateSummaryResponse { results });
}

#[test]
fn large_numbers_and_long_strings_pass_bounded_decoding() {
    let request = commit(&"x".repeat(20_000));
    for version in 0..=10 {
        assert!(decode::<OffsetCommitRequest>(&mut encoded(&request, version), version).unwrap() == request);
    }
}

#[test]
fn a_message_that_is_cut_short_is_refused() {
    for version in 0..=10 {
        let bytes = encoded(&commit("note"), version);
        for length in 0..bytes.len() {
            assert!(decode::<OffsetCommitRequest>(&mut bytes.slice(..length), version).is_err(), "v{version} {length}");
        }
    }
}

#[test]
fn a_false_count_a_null_list_and_too_many_fields_are_refused() {
    let markers = |bytes, version| decode::<WriteTxnMarkersRequest>(&mut Bytes::from_static(bytes), version);
    assert!(markers(&[0, 0, 0, 0], 0).is_ok() && markers(&[1, 0], 2).is_ok());
    assert!(markers(&[0x7f, 0xff, 0xff, 0xff], 0).is_err() && markers(&[0xff, 0xff, 0xff, 0xff, 0x0f, 0], 2).is_err());
    assert!(markers(&[0xff, 0xff, 0xff, 0xff], 0).is_err() && markers(&[0, 0], 2).is_err());

    let many = WriteTxnMarkersRequest { markers: vec![Default::default(); 1000] };
    assert!(decode_bounded::<WriteTxnMarkersRequest>(&mut encoded(&many, 2), 2, 1000).is_err());
}

#[test]
fn an_unknown_tagged_field_is_skipped() {
    let mut bytes = Bytes::from_static(&[0, 0, 0, 7, 1, 9, 2, 0xab, 0xcd]);

    assert_eq!(decode::<UnregisterControllerRequest>(&mut bytes, 0).unwrap().controller_id, 7);
    assert!(bytes.is_empty());
}
