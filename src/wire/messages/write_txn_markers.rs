//! WriteTxnMarkers. Version 0 is not flexible, and 2 adds the transaction's version.

use super::write_txn_markers_response::{
    WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
};
use super::{Extended, ProducerId, TopicName, WriteTxnMarkersResponse};

api!(key 27, versions 0..=2, flexible from 1: WriteTxnMarkersRequest => Extended<WriteTxnMarkersResponse>);

declare! {
    WriteTxnMarkersRequest {
        markers: Vec<WritableTxnMarker>,
    }
    WritableTxnMarker {
        producer_id: ProducerId,
        producer_epoch: i16,
        transaction_result: bool,
        topics: Vec<WritableTxnMarkerTopic>,
        coordinator_epoch: i32,
        transaction_version: i8 [2..],
    }
    WritableTxnMarkerTopic {
        name: TopicName,
        partition_indexes: Vec<i32>,
    }
}

extend! {
    WriteTxnMarkersResponse {
        markers,
    }
    WritableTxnMarkerResult {
        producer_id,
        topics,
    }
    WritableTxnMarkerTopicResult {
        name,
        partitions,
    }
    WritableTxnMarkerPartitionResult {
        partition_index,
        error_code,
    }
}
