//! Reading a replica: file ranges for Fetch, and lookups by timestamp for ListOffsets.

use super::{ReadLimit, Replica, TimestampAndOffset};
use crate::host::FileRange;
use crate::log::StorageError;
use crate::wire::{ErrorCode, KafkaError, Offset, ProducerId};

/// The upper bound of a read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FetchIsolation {
    /// The log end offset, for followers.
    LogEnd,
    /// The high watermark, for `read_uncommitted` consumers.
    HighWatermark,
    /// The last stable offset, for `read_committed` consumers.
    TxnCommitted,
}

/// The result of [`Replica::read`].
#[derive(Default)]
pub(crate) struct FetchDataInfo {
    /// A range of one segment, starting at the batch that contains the fetch offset. As in Kafka, its last batch may be
    /// incomplete.
    pub records: Option<FileRange>,
    /// The producer and first offset of each aborted transaction that may overlap `records`. Filled only for
    /// [`FetchIsolation::TxnCommitted`].
    pub aborted_transactions: Vec<(ProducerId, Offset)>,
    /// Whether a later segment has visible records. Kafka then responds at once, regardless of `min_bytes`.
    pub more_in_later_segment: bool,
    /// Whether the first batch exceeded the limit. Kafka then sends null for the aborted transactions.
    pub is_first_batch_too_large: bool,
}

impl Replica {
    /// Returns the batches from `offset` on, as a file range. A read of the newest batches, or at the log end, makes no
    /// system call if the file is already open.
    pub fn read(
        &mut self,
        offset: Offset,
        limit: ReadLimit,
        isolation: FetchIsolation,
    ) -> Result<FetchDataInfo, KafkaError> {
        self.reload_log_state_if_stale()?;
        if !(self.log_start_offset()..=self.log_end_offset()).contains(&offset) {
            return Err(ErrorCode::OffsetOutOfRange.into());
        }
        let Some(slice) = self.log.read(offset, self.max_visible_offset(isolation), limit)? else {
            return Ok(FetchDataInfo::default());
        };
        let mut aborted_transactions = Vec::new();
        if isolation == FetchIsolation::TxnCommitted && !slice.is_first_batch_too_large {
            let overlapping =
                self.log_state.transactions.collect_aborted_txns(offset, || self.log.fetch_upper_bound_offset(&slice));
            aborted_transactions.extend(
                overlapping
                    .iter()
                    .map(|aborted_transactions| (aborted_transactions.producer, aborted_transactions.first_offset)),
            );
        }
        let more_in_later_segment = slice.more_in_later_segment;
        let is_first_batch_too_large = slice.is_first_batch_too_large;
        Ok(FetchDataInfo {
            records: slice.records,
            aborted_transactions,
            more_in_later_segment,
            is_first_batch_too_large,
        })
    }

    /// The offset after the last record that is visible at this isolation level.
    pub fn max_visible_offset(&self, isolation: FetchIsolation) -> Offset {
        match isolation {
            FetchIsolation::LogEnd => self.log_end_offset(),
            FetchIsolation::HighWatermark => self.high_watermark(),
            FetchIsolation::TxnCommitted => self.last_stable_offset(),
        }
    }

    /// Verifies the checksum of the batch at `offset`, which [`Self::read`] does not do. If the batch is corrupt, the
    /// next start repairs the segment.
    pub fn verify_batch_at(&self, offset: Offset) -> Result<(), StorageError> {
        self.log.batches(offset)?.next().map(drop)
    }

    /// Finds the first record whose timestamp is at least `timestamp`. The record may be above the high watermark.
    pub fn offset_for_timestamp(&self, timestamp: i64) -> Result<Option<TimestampAndOffset>, StorageError> {
        self.log.offset_for_timestamp(timestamp)
    }

    /// Finds the first record that has the largest timestamp (KIP-734).
    pub fn offset_of_max_timestamp(&self) -> Result<Option<TimestampAndOffset>, StorageError> {
        self.log.offset_of_max_timestamp()
    }

    /// Returns each segment's first offset with the time of its last append, oldest first. Unless the last segment is
    /// empty, the log end offset follows, with the present time. There is always at least one.
    pub fn segment_boundaries(&self, now_ms: i64) -> Result<Vec<(Offset, i64)>, StorageError> {
        let mut boundaries = Vec::new();
        for segment in self.log.segments().iter().filter(|segment| segment.size() > 0) {
            boundaries.push((segment.base_offset().max(self.log_start_offset()), segment.last_modified_ms()?));
        }
        let is_last_empty = self.log.segments().last().is_none_or(|segment| segment.size() == 0);
        boundaries.push((self.log_end_offset(), if is_last_empty { self.last_roll_ms } else { now_ms }));
        Ok(boundaries)
    }
}

/// What has become of a transaction.
// The doc comment and the schema's name are part of the OpenAPI document.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema), schemars(rename = "Fate"))]
#[serde(rename_all = "snake_case")]
pub(crate) enum TxnOutcome {
    Committed,
    Aborted,
    Open,
}

impl Replica {
    /// An upper bound on the timestamps of all records.
    pub fn max_timestamp(&self) -> i64 {
        self.log.max_timestamp()
    }

    /// The outcome of the transaction in which `producer` wrote `offset`. The offset must come from [`Replica::read`].
    pub fn transaction_outcome(&self, producer: ProducerId, offset: Offset) -> TxnOutcome {
        let open_since = self.log_state.producers.get(&producer).and_then(|producer| producer.transaction_start);
        if open_since.is_some_and(|first_offset| first_offset <= offset) {
            TxnOutcome::Open
        } else if self
            .log_state
            .transactions
            .collect_aborted_txns(offset, || offset + 1)
            .iter()
            .any(|it| it.producer == producer)
        {
            TxnOutcome::Aborted
        } else {
            TxnOutcome::Committed
        }
    }
}
