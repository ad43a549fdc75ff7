//! Searching a topic's records, including aborted ones, and fetching a single record or its key or value.

use std::sync::Arc;

use axum::http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::records::{RecordSchema, StoredRecord, check_limit};
use super::route::Route;
use super::schemas::decoder_if;
use super::{RecordPath, TopicPath};
use crate::cluster::search::{FoundRecord, Search, SearchStart};
use crate::cluster::{ClusterState, ControlError, OffsetSpec};
use crate::replica::TxnOutcome;
use crate::wire::TopicPartition;
use crate::wire::batch::Record;

/// It has at most one of `offset`, `timestamp` and `cursor`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SearchParams {
    /// The default is all.
    partition: Option<i32>,
    /// Text in the key, the value or a header, in any letter case.
    contains: Option<String>,
    /// From newer records to older ones, and by default from the end.
    #[serde(default)]
    backwards: bool,
    /// Starts at this offset of each partition.
    offset: Option<i64>,
    /// Starts at this time, in milliseconds since 1970.
    timestamp: Option<i64>,
    /// Goes on where an earlier page ended. Its form may change.
    cursor: Option<String>,
    /// The default is 100, and the most 10,000.
    limit: Option<usize>,
    /// Searches and gives keys and values that have a schema in the registry as JSON.
    #[serde(default)]
    decode: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RecordParams {
    /// Gives a key or a value that has a schema in the registry as JSON.
    #[serde(default)]
    decode: bool,
}

#[derive(Serialize, JsonSchema)]
struct Matches {
    matches: Vec<Match>,
    /// Goes on from here, given the same `partition`, `contains`, `backwards` and `decode`.
    cursor: String,
    /// How many offsets are still to be looked at. A page may be short, or empty, while some are.
    remaining: i64,
    /// Those that were left out, having no leader.
    offline_partitions: Vec<i32>,
}

#[derive(Serialize, JsonSchema)]
struct Match {
    #[schemars(with = "RecordSchema")]
    record: StoredRecord,
    /// Null outside a transaction.
    transaction: Option<TxnOutcome>,
}

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::new(Method::GET, "/v1/topics/{topic}/search", "Looks through records, uncommitted ones too", search),
        Route::new(Method::GET, "/v1/topics/{topic}/partitions/{partition}/records/{offset}", "One record", record),
        Route::download("/v1/topics/{topic}/partitions/{partition}/records/{offset}/key", "The bytes of a key", key),
        Route::download(
            "/v1/topics/{topic}/partitions/{partition}/records/{offset}/value",
            "The bytes of a value",
            value,
        ),
    ]
}

async fn search(cluster: Arc<ClusterState>, path: TopicPath, params: SearchParams) -> Result<Matches, ControlError> {
    let SearchParams { partition, contains, backwards, offset, timestamp, cursor, limit, decode } = params;
    let from = match (offset, timestamp, cursor) {
        (None, None, None) => SearchStart::At(if backwards { OffsetSpec::Latest } else { OffsetSpec::Earliest }),
        (Some(offset), None, None) => SearchStart::At(OffsetSpec::Offset(offset)),
        (None, Some(timestamp), None) => SearchStart::At(OffsetSpec::Timestamp(timestamp)),
        (None, None, Some(cursor)) => SearchStart::Cursor(cursor.parse()?),
        _ => return Err(ControlError::Invalid("give at most one of offset, timestamp and cursor".to_owned())),
    };
    let search = Search { partition, from, backwards, contains, limit: check_limit(limit)? };
    let page = cluster.query.search(&path.topic, &search, decoder_if(decode, &cluster).await?).await?;
    let matches = page.records.into_iter().map(|found| describe(&path.topic, found)).collect();
    Ok(Matches { matches, cursor: page.next.to_string(), remaining: page.remaining, offline_partitions: page.offline })
}

async fn record(cluster: Arc<ClusterState>, path: RecordPath, params: RecordParams) -> Result<Match, ControlError> {
    let decoder = decoder_if(params.decode, &cluster).await?;
    Ok(describe(&path.topic, cluster.query.record(&path.topic, path.partition, path.offset, decoder).await?))
}

async fn key(cluster: Arc<ClusterState>, path: RecordPath) -> Result<Vec<u8>, ControlError> {
    part(&cluster, path, "key", |record| record.key).await
}

async fn value(cluster: Arc<ClusterState>, path: RecordPath) -> Result<Vec<u8>, ControlError> {
    part(&cluster, path, "value", |record| record.value).await
}

async fn part(
    cluster: &ClusterState,
    path: RecordPath,
    name: &str,
    pick: fn(Record<'_>) -> Option<&[u8]>,
) -> Result<Vec<u8>, ControlError> {
    let found = cluster.query.record(&path.topic, path.partition, path.offset, None).await?;
    let null = || ControlError::Unknown(format!("the {name} of this record is null"));
    pick(found.record.as_record()).map(<[u8]>::to_vec).ok_or_else(null)
}

fn describe(topic: &str, FoundRecord { partition, record, decoded, transaction }: FoundRecord) -> Match {
    Match { record: StoredRecord(TopicPartition::new(topic, partition), record, decoded), transaction }
}
