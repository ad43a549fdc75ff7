//! `/health`, and `/v1/brokers`: the list, and what can be done to one.

use std::sync::Arc;

use axum::http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::HEALTH;
use super::route::{Nothing, Route};
use crate::cluster::{BrokerStatus, ControlError, Nodes};
use crate::wire::BrokerId;

/// `{"status": "ok"}`
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(tag = "status", rename_all = "snake_case")]
pub(crate) enum Health {
    Ok,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Leadership {
    pub topic: String,
    pub partition: i32,
}

#[derive(Deserialize, JsonSchema)]
struct Id {
    id: i32,
}

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::new(Method::GET, HEALTH, "Succeeds while any broker is up", health),
        Route::new(Method::GET, "/v1/brokers", "Every broker, up or down", list),
        Route::new(
            Method::POST,
            "/v1/brokers/{id}/stop",
            "Stops a broker, once its partitions have other leaders",
            stop,
        ),
        Route::new(Method::POST, "/v1/brokers/{id}/crash", "Ends a broker as a killed process ends", crash),
        Route::new(Method::POST, "/v1/brokers/{id}/start", "Starts a broker, and waits until it has caught up", start),
        Route::new(Method::POST, "/v1/brokers/{id}/stall", "Stops a broker's copying from leaders", stall),
        Route::new(Method::POST, "/v1/brokers/{id}/resume", "Lets a stalled broker copy again", resume),
        Route::new(Method::POST, "/v1/brokers/{id}/lead", "Makes an in-sync replica its partition's leader", lead),
    ]
}

async fn health(nodes: Arc<Nodes>, _: Nothing, _: Nothing) -> Result<Health, ControlError> {
    nodes.check_health().map(|()| Health::Ok)
}

async fn list(nodes: Arc<Nodes>, _: Nothing, _: Nothing) -> Result<Vec<BrokerStatus>, ControlError> {
    Ok(nodes.list().await)
}

async fn stop(nodes: Arc<Nodes>, Id { id }: Id, _: Nothing) -> Result<BrokerStatus, ControlError> {
    nodes.stop_broker(BrokerId(id)).await?;
    nodes.status(BrokerId(id)).await
}

async fn crash(nodes: Arc<Nodes>, Id { id }: Id, _: Nothing) -> Result<BrokerStatus, ControlError> {
    nodes.crash_broker(BrokerId(id)).await?;
    nodes.status(BrokerId(id)).await
}

async fn start(nodes: Arc<Nodes>, Id { id }: Id, _: Nothing) -> Result<BrokerStatus, ControlError> {
    nodes.start_broker(BrokerId(id)).await?;
    nodes.status(BrokerId(id)).await
}

async fn stall(nodes: Arc<Nodes>, Id { id }: Id, _: Nothing) -> Result<BrokerStatus, ControlError> {
    nodes.set_stalled(BrokerId(id), true).await?;
    nodes.status(BrokerId(id)).await
}

async fn resume(nodes: Arc<Nodes>, Id { id }: Id, _: Nothing) -> Result<BrokerStatus, ControlError> {
    nodes.set_stalled(BrokerId(id), false).await?;
    nodes.status(BrokerId(id)).await
}

async fn lead(nodes: Arc<Nodes>, Id { id }: Id, wanted: Leadership) -> Result<BrokerStatus, ControlError> {
    nodes.lead(BrokerId(id), &wanted.topic, wanted.partition).await?;
    nodes.status(BrokerId(id)).await
}
