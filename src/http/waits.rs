//! `/v1/wait`: routes that answer once a condition holds.

use std::sync::Arc;
use std::time::Duration;

use axum::http::Method;
use schemars::JsonSchema;
use serde::Deserialize;

use super::route::{Nothing, Route};
use super::{GroupPath, TopicPath};
use crate::cluster::{Awaited, ControlError, Nodes};
use crate::fault::Span;

pub(crate) const DEFAULT_TIMEOUT: Span = Span(Duration::from_secs(30));

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ForReady {
    /// The default is 30s.
    timeout: Option<Span>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ForTopic {
    /// How many records a `read_committed` consumer must be able to read.
    #[serde(default)]
    records: u64,
    /// The default is 30s.
    timeout: Option<Span>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ForGroup {
    /// Until it is stable with exactly this many members, and each has been given its assignment.
    members: Option<usize>,
    /// Until it has committed to the end of all that it reads.
    #[serde(default)]
    caught_up: bool,
    /// The default is 30s.
    timeout: Option<Span>,
}

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::new(Method::GET, "/v1/wait/ready", "Waits until any broker is up", ready),
        Route::new(Method::GET, "/v1/wait/topics/{topic}", "Waits for a topic, or for records in it", topic),
        Route::new(
            Method::GET,
            "/v1/wait/groups/{group}",
            "Waits for a group's members, or until it has caught up",
            group,
        ),
    ]
}

async fn ready(nodes: Arc<Nodes>, _: Nothing, wanted: ForReady) -> Result<Nothing, ControlError> {
    wait(&nodes, Awaited::Ready, wanted.timeout).await
}

async fn topic(nodes: Arc<Nodes>, path: TopicPath, wanted: ForTopic) -> Result<Nothing, ControlError> {
    wait(&nodes, Awaited::Topic { name: path.topic, records: wanted.records }, wanted.timeout).await
}

async fn group(nodes: Arc<Nodes>, GroupPath { group }: GroupPath, wanted: ForGroup) -> Result<Nothing, ControlError> {
    let awaited = match (wanted.members, wanted.caught_up) {
        (Some(count), false) => Awaited::Members { group, count },
        (None, true) => Awaited::CaughtUp { group },
        _ => return Err(ControlError::Invalid("give either members or caught_up=true".to_owned())),
    };
    wait(&nodes, awaited, wanted.timeout).await
}

async fn wait(nodes: &Nodes, awaited: Awaited, timeout: Option<Span>) -> Result<Nothing, ControlError> {
    nodes.wait(&awaited, timeout.unwrap_or(DEFAULT_TIMEOUT)).await.map(|()| Nothing {})
}
