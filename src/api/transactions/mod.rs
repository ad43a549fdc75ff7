//! The APIs of idempotent and transactional producers.

mod add_offsets_to_txn;
mod add_partitions_to_txn;
mod describe_transactions;
mod end_txn;
mod init_producer_id;
mod list_transactions;
mod txn_offset_commit;
mod write_txn_markers;

use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, DescribeTransactionsRequest, EndTxnRequest,
    InitProducerIdRequest, ListTransactionsRequest, TxnOffsetCommitRequest, WriteTxnMarkersRequest,
};

use super::Row;
use crate::wire::ErrorCode;

pub(super) const ROWS: &[Row] = &[
    Row::of::<InitProducerIdRequest>(),
    Row::of::<AddPartitionsToTxnRequest>(),
    Row::of::<AddOffsetsToTxnRequest>(),
    Row::of::<EndTxnRequest>(),
    Row::of::<WriteTxnMarkersRequest>(),
    Row::of::<TxnOffsetCommitRequest>(),
    Row::of::<DescribeTransactionsRequest>(),
    Row::of::<ListTransactionsRequest>(),
];

/// Versions before `first` do not know PRODUCER_FENCED (KIP-588).
fn fenced_since(first: i16, version: i16, error: ErrorCode) -> ErrorCode {
    if error == ErrorCode::ProducerFenced && version < first { ErrorCode::InvalidProducerEpoch } else { error }
}
