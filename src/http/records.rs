//! Writing and reading records, for tests that have no Kafka client at hand.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use axum::http::Method;
use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

use super::route::Route;
use super::{TopicPath, schemas};
use crate::cluster::search::{MAX_DECOMPRESSED_BYTES, MAX_PAGE_BYTES, RECORD_OVERHEAD};
use crate::cluster::{ClusterState, ControlError};
use crate::records::json::{ProducerRecord, RecordJson, RecordSchemas};
use crate::records::partition_for_key;
use crate::registry::records::{DecodedRecord, Decoder, Encoder, SchemaChoice};
use crate::task::block_in_place;
use crate::wire::TopicPartition;
use crate::wire::batch::{BatchBuilder, Codec, OwnedRecord};

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 10_000;
/// How many records one request may write. The smallest record takes twenty times its JSON size in memory.
const MAX_WRITTEN: usize = 250_000;
/// How large the records of one request may be once they are encoded, since a schema's defaults can make them grow.
const MAX_ENCODED_BYTES: usize = 32 * 1024 * 1024;
/// Records are appended in batches of about this size, as a producer would send them.
const BATCH_BYTES: usize = 16 * 1024;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewRecords {
    #[schemars(with = "Vec<RecordSchema>")]
    records: Box<RawValue>,
}

#[derive(Clone, Default, Serialize, JsonSchema)]
#[schemars(rename = "Place")]
struct RecordPosition {
    partition: i32,
    offset: i64,
}

#[derive(Deserialize, JsonSchema)]
struct PartitionPath {
    topic: String,
    partition: i32,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReadParams {
    /// The default is the start of the log.
    #[serde(default)]
    offset: i64,
    /// The default is 100, and the most 10,000.
    limit: Option<usize>,
    /// Gives keys and values that have a schema in the registry as JSON.
    #[serde(default)]
    decode: bool,
}

#[derive(Serialize, JsonSchema)]
struct Page {
    #[schemars(with = "Vec<RecordSchema>")]
    records: Vec<StoredRecord>,
    next_offset: i64,
}

/// A record that is converted to JSON only as it is sent, because the JSON can be six times its size.
pub(super) struct StoredRecord(pub TopicPartition, pub OwnedRecord, pub DecodedRecord);

impl Serialize for StoredRecord {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        RecordJson::new(&self.0, &self.1.as_record(), &self.2).serialize(serializer)
    }
}

/// A record. Bytes that are not UTF-8 go in the fields that end in `_base64`.
#[derive(JsonSchema)]
#[schemars(rename = "Record")]
#[expect(dead_code, reason = "it only describes `records::json`")]
pub(super) struct RecordSchema {
    topic: Option<String>,
    partition: Option<i32>,
    offset: Option<i64>,
    timestamp: Option<i64>,
    #[serde(flatten)]
    content: Pair,
    /// With it, the key is data of this schema. In a write, `key_base64` may hold that JSON.
    key_schema: Option<SchemaChoice>,
    /// With it, the value is data of this schema. In a write, `value_base64` may hold that JSON.
    value_schema: Option<SchemaChoice>,
    /// Why a key that names a schema could not be decoded.
    key_error: Option<String>,
    /// Why a value that names a schema could not be decoded.
    value_error: Option<String>,
    headers: Option<Vec<Pair>>,
}

/// A string stands for its text, and any other JSON for itself as it was written.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "it only describes `records::json`")]
struct Pair {
    key: Option<serde_json::Value>,
    key_base64: Option<String>,
    value: Option<serde_json::Value>,
    value_base64: Option<String>,
}

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::new(Method::POST, "/v1/topics/{topic}/records", "Writes records with acks=all", write),
        Route::new(Method::GET, "/v1/topics/{topic}/partitions/{partition}/records", "Reads committed records", read),
    ]
}

async fn write(
    cluster: Arc<ClusterState>,
    path: TopicPath,
    given: NewRecords,
) -> Result<Vec<RecordPosition>, ControlError> {
    cluster.lifecycle.end_delays().await;
    let partitions = cluster
        .metadata
        .image()
        .topic(&path.topic)
        .ok_or_else(|| ControlError::no_topic(&path.topic))?
        .partitions
        .len();
    let mut by_partition = BTreeMap::<i32, Vec<_>>::new();
    let records = split_records(&given.records)?;
    let mut encoder = None;
    let mut encoded_bytes = 0;
    for (position, json) in records.iter().enumerate() {
        let invalid = |reason| ControlError::Invalid(format!("records[{position}]{reason}"));
        let (mut record, schemas) = ProducerRecord::from_json(json.get().as_bytes(), &RecordSchemas::default())
            .map_err(|reason| invalid(format!(": {reason}")))?;
        if !schemas.is_empty() {
            let encoder = match &mut encoder {
                Some(encoder) => encoder,
                None => encoder.insert(Encoder::new(schemas::registry(&cluster).await?)),
            };
            block_in_place(|| record.encode(&path.topic, &schemas, encoder))
                .map_err(|error| invalid(format!(".{error}")))?;
            encoded_bytes += record.size();
            if encoded_bytes > MAX_ENCODED_BYTES {
                return Err(invalid(format!(": one request encodes at most {MAX_ENCODED_BYTES} bytes")));
            }
        }
        let chosen =
            || record.key.as_deref().map_or(position % partitions, |key| partition_for_key(key, partitions)) as i32;
        let index = record.partition.unwrap_or_else(chosen);
        if !(0..partitions as i32).contains(&index) {
            return Err(invalid(format!(".partition: {} has partitions 0 to {}", path.topic, partitions - 1)));
        }
        by_partition.entry(index).or_default().push((position, record));
    }
    let now_ms = cluster.services.host.now().wall_ms;
    let batches: Vec<_> = by_partition
        .into_iter()
        .flat_map(|(index, records)| batch(records, now_ms).into_iter().map(move |it| (index, it)))
        .collect();
    let offsets = cluster
        .admin
        .records
        .produce(&path.topic, batches.iter().map(|(index, (_, bytes))| (*index, bytes.clone())).collect())
        .await?;
    let mut places = vec![RecordPosition::default(); records.len()];
    for ((partition, (positions, _)), base_offset) in batches.into_iter().zip(offsets) {
        positions
            .into_iter()
            .zip(base_offset..)
            .for_each(|(position, offset)| places[position] = RecordPosition { partition, offset });
    }
    Ok(places)
}

/// Splits the JSON array `records` into its elements. They are counted first, before any memory is allocated for them.
fn split_records(records: &RawValue) -> Result<Vec<&RawValue>, ControlError> {
    let invalid = |error| ControlError::Invalid(format!("records: {error}"));
    if serde_json::from_str::<Vec<IgnoredAny>>(records.get()).map_err(invalid)?.len() > MAX_WRITTEN {
        return Err(ControlError::Invalid(format!("records: one request writes at most {MAX_WRITTEN}")));
    }
    serde_json::from_str(records.get()).map_err(invalid)
}

/// Encodes records as batches, each with the positions that its records have in the request.
fn batch(records: Vec<(usize, ProducerRecord)>, now_ms: i64) -> Vec<(Vec<usize>, bytes::Bytes)> {
    let mut size = records.first().map_or(0, |(_, first)| first.size());
    let runs = records.chunk_by(|_, (_, next)| {
        size += next.size();
        let fits = size <= BATCH_BYTES;
        size = if fits { size } else { next.size() };
        fits
    });
    let build = |run: &[(usize, ProducerRecord)]| {
        let mut builder = BatchBuilder::for_producer(None);
        for (_, record) in run {
            let headers = record.headers.iter().map(|(name, value)| (&name[..], value.as_deref()));
            builder.append_new(
                record.timestamp.unwrap_or(now_ms),
                record.key.as_deref(),
                record.value.as_deref(),
                headers,
            );
        }
        (run.iter().map(|(position, _)| *position).collect(), builder.finish(Codec::None, None))
    };
    runs.map(build).collect()
}

async fn read(cluster: Arc<ClusterState>, path: PartitionPath, range: ReadParams) -> Result<Page, ControlError> {
    let limit = check_limit(range.limit)?;
    cluster.lifecycle.end_delays().await;
    let partition = cluster.query.require_leader_replica(&path.topic, path.partition).await?;
    let mut decoder = schemas::decoder_if(range.decode, &cluster).await?;
    let mut records = Vec::new();
    let mut bytes = 0;
    let mut first_left_out = None;
    let end = block_in_place(|| {
        partition.scan_committed(range.offset, |batch| {
            batch.with_max_expanded_bytes(MAX_DECOMPRESSED_BYTES).try_visit_records(|record| {
                if records.len() >= limit
                    || bytes >= MAX_PAGE_BYTES
                    || decoder.as_ref().is_some_and(Decoder::has_used_page_time)
                {
                    first_left_out.get_or_insert(record.offset);
                } else if record.offset >= range.offset {
                    let decoded = decoder.as_mut().map(|decoder| decoder.decode(&path.topic, &record));
                    let decoded = decoded.transpose()?.unwrap_or_default();
                    bytes += record.content_size() + decoded.size() + RECORD_OVERHEAD;
                    records.push(StoredRecord(partition.name.clone(), OwnedRecord::copy_of(&record), decoded));
                }
                Ok(())
            })?;
            Ok(if first_left_out.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })
    });
    Ok(Page { records, next_offset: first_left_out.unwrap_or(end.map_err(ControlError::Failed)?) })
}

pub(super) fn check_limit(given: Option<usize>) -> Result<usize, ControlError> {
    let limit = Some(given.unwrap_or(DEFAULT_LIMIT)).filter(|limit| (1..=MAX_LIMIT).contains(limit));
    limit.ok_or_else(|| ControlError::Invalid(format!("limit: it must be from 1 to {MAX_LIMIT}")))
}
