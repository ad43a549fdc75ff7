//! Resetting a group's offsets.

use std::sync::Arc;

use axum::http::Method;
use schemars::JsonSchema;
use serde::Deserialize;

use super::route::{Nothing, Route};
use super::{GroupPath, listings};
use crate::cluster::{ControlError, Mark, Nodes};

/// It has exactly one of `to`, `offset` and `timestamp`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewOffsets {
    /// The default is all that the group reads.
    topic: Option<String>,
    /// The default is every partition of `topic`.
    partition: Option<i32>,
    to: Option<End>,
    /// Each partition takes the nearest that it has.
    offset: Option<i64>,
    /// In milliseconds since 1970: the first record at or after it, or else the end.
    timestamp: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum End {
    Earliest,
    Latest,
}

pub(super) fn routes() -> Vec<Route> {
    vec![Route::new(Method::POST, "/v1/groups/{group}/offsets", "Resets the offsets of a group without members", reset)]
}

async fn reset(nodes: Arc<Nodes>, path: GroupPath, wanted: NewOffsets) -> Result<listings::Group, ControlError> {
    let mark = match (wanted.to, wanted.offset, wanted.timestamp) {
        (Some(End::Earliest), None, None) => Mark::Start,
        (Some(End::Latest), None, None) => Mark::End,
        (None, Some(offset), None) => Mark::Offset(offset),
        (None, None, Some(timestamp)) => Mark::Time(timestamp.try_into().unwrap_or(i64::MAX)),
        _ => return Err(ControlError::Invalid("give exactly one of to, offset and timestamp".to_owned())),
    };
    if wanted.topic.is_none() && wanted.partition.is_some() {
        return Err(ControlError::Invalid("partition: it needs a topic".to_owned()));
    }
    nodes.reset_offsets(&path.group, wanted.topic.as_deref().map(|topic| (topic, wanted.partition)), mark).await?;
    listings::group(nodes, path, Nothing {}).await
}
