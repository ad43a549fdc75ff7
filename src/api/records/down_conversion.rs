//! What a Fetch gets whose version is too old for the stored batches: messages of format 0 or 1, or an error. It is
//! `maybeConvertFetchedData` in Kafka 3.9's `KafkaApis`.

use std::io;
use std::sync::Arc;

use bytes::Bytes;

use crate::api::RequestContext;
use crate::host::FileRange;
use crate::release::switches::records::ZSTD_TOPICS_REFUSE_OLD_FETCHES;
use crate::replica::LogConfig;
use crate::replica_manager::{FetchPartition, FetchedPartition, Fetcher};
use crate::task::block_in_place;
use crate::wire::batch::{BatchHeader, Codec, HEADER_BYTES, legacy};
use crate::wire::{ErrorCode, FetchedRecords, KafkaError, Offset};

const FIRST_VERSION_WITH_ZSTD: i16 = 10;
/// A response is converted in memory, so it ends with the batch that takes it past this size. The next fetch gets the
/// rest.
const MAX_CONVERTED_BYTES: usize = 8 * 1024 * 1024;

/// Returns the error if the topic's configs bar this version of Fetch. It takes the place of any other result.
pub(super) fn check_version(
    context: &RequestContext<'_>,
    fetcher: Fetcher<'_>,
    requested: &FetchPartition,
) -> Result<(), ErrorCode> {
    let refuses_zstd =
        context.version < FIRST_VERSION_WITH_ZSTD && context.kafka_version().has(ZSTD_TOPICS_REFUSE_OLD_FETCHES);
    let needs_permission = old_format(context.version).is_some() && !matches!(fetcher, Fetcher::Replica(_));
    match (refuses_zstd || needs_permission).then(|| log_config(context, requested)).flatten() {
        Some(config) if refuses_zstd && config.compression_type == Some(Codec::Zstd) => {
            Err(ErrorCode::UnsupportedCompressionType)
        }
        Some(config) if needs_permission && !config.message_downconversion_enable => Err(ErrorCode::UnsupportedVersion),
        _ => Ok(()),
    }
}

/// Returns the message format that a version of Fetch needs, unless that is the log's.
pub(super) fn old_format(version: i16) -> Option<u8> {
    match version {
        0..=1 => Some(0),
        2..=3 => Some(1),
        _ => None,
    }
}

/// Replaces each partition's batches with messages of the format `magic`.
pub(super) async fn convert_all(
    context: &RequestContext<'_>,
    fetcher: Fetcher<'_>,
    magic: u8,
    outcomes: &mut [(&FetchPartition, Result<FetchedPartition, ErrorCode>)],
) {
    let mut total = 0;
    for (requested, outcome) in outcomes {
        let Ok(fetched) = outcome else { continue };
        let Some(stored) = fetched.records.take().filter(|_| total < MAX_CONVERTED_BYTES) else { continue };
        let config = check_version(context, fetcher, requested).ok().and_then(|()| log_config(context, requested));
        let Some(config) = config else { continue };
        let _permit = context.broker.services.limits.large_decompressions.acquire().await;
        match block_in_place(|| convert(stored, MAX_CONVERTED_BYTES - total, magic, requested.offset, &config)) {
            Ok(messages) => match context.reserve_response_bytes(messages.len()) {
                Ok(()) => {
                    total += messages.len();
                    fetched.records = Some(FetchedRecords::Memory(messages));
                }
                Err(error) if total == 0 => *outcome = Err(error.code),
                Err(_) => total = MAX_CONVERTED_BYTES,
            },
            Err(error) => {
                let topic = requested.topic_name.as_deref().unwrap_or_default();
                tracing::warn!("cannot convert {topic}-{} to message format {magic}: {error}", requested.index);
                *outcome = Err(error.code);
            }
        }
    }
}

fn convert(
    stored: FetchedRecords,
    max_bytes: usize,
    magic: u8,
    fetch_offset: Offset,
    config: &LogConfig,
) -> Result<Bytes, KafkaError> {
    let stored = match stored {
        FetchedRecords::Memory(bytes) => bytes,
        FetchedRecords::File(range, _fd_permit) => read_start(range, max_bytes)
            .map_err(|error| KafkaError::new(ErrorCode::KafkaStorageError, error.to_string()))?,
    };
    legacy::down_convert(&stored, magic, fetch_offset, config.max_expanded_bytes).map(Bytes::from)
}

/// Reads up to `max_bytes` of the range, or its first batch if that is larger.
fn read_start(mut range: FileRange, max_bytes: usize) -> io::Result<Bytes> {
    if range.len > max_bytes {
        let header = FileRange { file: range.file.clone(), position: range.position, len: HEADER_BYTES }.read()?;
        range.len = range.len.min(BatchHeader::parse(&header).map_or(0, |header| header.size()).max(max_bytes));
    }
    range.read()
}

/// Returns `None` if this broker has no replica of the partition.
fn log_config(context: &RequestContext<'_>, requested: &FetchPartition) -> Option<Arc<LogConfig>> {
    let topic = requested.topic_name.as_deref()?;
    let partition =
        context.broker.replica_manager.find_by_name(&context.broker.image(), topic, requested.index).ok()?;
    Some(partition.lock().replica.config().clone())
}
