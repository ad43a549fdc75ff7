//! `/v1/groups/{group}/offsets`: resetting a group's offsets.

use std::sync::Arc;

use axum::http::Method;
use schemars::JsonSchema;
use serde::Deserialize;

use super::route::{Nothing, Route};
use super::{GroupPath, listings};
use crate::cluster::{ClusterState, ControlError, OffsetSpec};

/// It has exactly one of `to`, `offset` and `timestamp`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewOffsets {
    /// The default is all that the group reads, or the source topics of a Streams group.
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

async fn reset(cluster: Arc<ClusterState>, path: GroupPath, body: NewOffsets) -> Result<listings::Group, ControlError> {
    let spec = match (body.to, body.offset, body.timestamp) {
        (Some(End::Earliest), None, None) => OffsetSpec::Earliest,
        (Some(End::Latest), None, None) => OffsetSpec::Latest,
        (None, Some(offset), None) => OffsetSpec::Offset(offset),
        (None, None, Some(timestamp)) => OffsetSpec::Timestamp(timestamp.try_into().unwrap_or(i64::MAX)),
        _ => return Err(ControlError::Invalid("give exactly one of to, offset and timestamp".to_owned())),
    };
    if body.topic.is_none() && body.partition.is_some() {
        return Err(ControlError::Invalid("partition: it needs a topic".to_owned()));
    }
    cluster
        .admin
        .coordinators
        .reset_offsets(&path.group, body.topic.as_deref().map(|topic| (topic, body.partition)), spec)
        .await?;
    listings::group(cluster, path, Nothing {}).await
}
