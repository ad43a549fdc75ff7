//! `/v1/insights`

use std::sync::Arc;

use axum::http::Method;

use super::route::{Nothing, Route};
use crate::cluster::{ControlError, Nodes};
use crate::insight::Finding;

pub(super) fn routes() -> Vec<Route> {
    vec![Route::new(
        Method::GET,
        "/v1/insights",
        "The findings since the start or the last reset, warnings first",
        list,
    )]
}

async fn list(nodes: Arc<Nodes>, _: Nothing, _: Nothing) -> Result<Vec<Finding>, ControlError> {
    Ok(nodes.findings().await)
}
