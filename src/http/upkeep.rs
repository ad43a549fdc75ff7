//! The routes that bring forward what Kafka would do later, and those that save and reset the data.

use std::path::PathBuf;
use std::sync::Arc;

use axum::http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::route::{Nothing, Route};
use super::{GroupPath, SNAPSHOT, TopicPath};
use crate::cluster::{ControlError, Nodes};

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Expired {
    /// How many members, or transactions, timed out.
    pub expired: usize,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Snapshot {
    /// An absolute path where Ottla runs. It must be missing or empty.
    pub directory: PathBuf,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Reset {
    /// Must be true where the data directory outlives the process.
    #[serde(default)]
    pub yes: bool,
}

#[derive(Deserialize, JsonSchema)]
struct TransactionPath {
    transactional_id: String,
}

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::new(
            Method::POST,
            "/v1/groups/{group}/expire",
            "Times out the members whose connections have closed",
            expire_group,
        ),
        Route::new(
            Method::POST,
            "/v1/transactions/{transactional_id}/expire",
            "Times out an open transaction",
            expire_transaction,
        ),
        Route::new(
            Method::POST,
            "/v1/topics/{topic}/clean",
            "Rolls segments, and runs retention and compaction",
            clean,
        ),
        Route::new(Method::POST, SNAPSHOT, "Writes a consistent copy of everything", snapshot),
        Route::new(Method::POST, "/v1/reset", "Deletes topics, groups, transactions, faults and findings", reset),
    ]
}

async fn expire_group(nodes: Arc<Nodes>, path: GroupPath, _: Nothing) -> Result<Expired, ControlError> {
    Ok(Expired { expired: nodes.expire_group(&path.group).await? })
}

async fn expire_transaction(nodes: Arc<Nodes>, path: TransactionPath, _: Nothing) -> Result<Expired, ControlError> {
    Ok(Expired { expired: nodes.expire_transaction(&path.transactional_id).await?.into() })
}

async fn clean(nodes: Arc<Nodes>, path: TopicPath, _: Nothing) -> Result<Nothing, ControlError> {
    nodes.clean(&path.topic).await.map(|()| Nothing {})
}

async fn snapshot(nodes: Arc<Nodes>, _: Nothing, wanted: Snapshot) -> Result<Snapshot, ControlError> {
    if wanted.directory.is_relative() {
        return Err(ControlError::Invalid(format!("directory: {:?} is not an absolute path", wanted.directory)));
    }
    nodes.snapshot(&wanted.directory).await.map(|()| wanted)
}

async fn reset(nodes: Arc<Nodes>, _: Nothing, wanted: Reset) -> Result<Nothing, ControlError> {
    if nodes.is_persistent && !wanted.yes {
        let message = "this cluster keeps its data across restarts: confirm with --yes, or {\"yes\": true}";
        return Err(ControlError::Conflict(message.to_owned()));
    }
    nodes.reset().await.map(|()| Nothing {})
}
