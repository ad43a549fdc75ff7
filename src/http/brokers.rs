//! `/v1/brokers`: the list, and what can be done to one.

use std::sync::Arc;

use axum::extract::rejection::{JsonRejection, PathRejection};
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::{Deserialize, Serialize};

use super::Refusal;
use crate::cluster::{BrokerStatus, ControlError, Nodes};
use crate::wire::BrokerId;

/// What the last part of a route asks for, and with `lead` its body.
pub(crate) enum Action {
    Stop,
    Crash,
    Start,
    Stall,
    Resume,
    Lead(Leadership),
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Leadership {
    pub topic: String,
    pub partition: i32,
}

pub(super) fn routes() -> Router<Arc<Nodes>> {
    Router::new().route("/v1/brokers", get(list)).route("/v1/brokers/{id}/{action}", post(act))
}

async fn list(State(nodes): State<Arc<Nodes>>) -> Json<Vec<BrokerStatus>> {
    Json(nodes.list().await)
}

/// Answers with the broker as it is afterwards.
async fn act(
    State(nodes): State<Arc<Nodes>>,
    path: Result<Path<(i32, String)>, PathRejection>,
    body: Result<Json<Leadership>, JsonRejection>,
) -> Result<Json<Option<BrokerStatus>>, Refusal> {
    let Path((id, name)) = path.map_err(|_| Refusal::new(StatusCode::BAD_REQUEST, "a broker's id is a number"))?;
    let action = match name.as_str() {
        "lead" => Action::Lead(body.map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, error.body_text()))?.0),
        _ => {
            let known = [Action::Stop, Action::Crash, Action::Start, Action::Stall, Action::Resume];
            let unknown =
                || Refusal::new(StatusCode::NOT_FOUND, "a broker can stop, crash, start, stall, resume or lead");
            known.into_iter().find(|action| action.name() == name).ok_or_else(unknown)?
        }
    };
    // A task of its own, since a handler is dropped, halfway, when its client goes away.
    let task = tokio::spawn(action.apply(nodes.clone(), BrokerId(id)));
    task.await.map_err(|error| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error))??;
    Ok(Json(nodes.list().await.into_iter().find(|broker| broker.id.0 == id)))
}

impl Action {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Stop => "stop",
            Self::Crash => "crash",
            Self::Start => "start",
            Self::Stall => "stall",
            Self::Resume => "resume",
            Self::Lead(_) => "lead",
        }
    }

    async fn apply(self, nodes: Arc<Nodes>, id: BrokerId) -> Result<(), ControlError> {
        match self {
            Self::Stop => nodes.stop_broker(id).await,
            Self::Crash => nodes.crash_broker(id).await,
            Self::Start => nodes.start_broker(id).await,
            Self::Stall => nodes.set_stalled(id, true).await,
            Self::Resume => nodes.set_stalled(id, false).await,
            Self::Lead(Leadership { topic, partition }) => nodes.lead(id, &topic, partition).await,
        }
    }
}

impl From<ControlError> for Refusal {
    fn from(error: ControlError) -> Self {
        let status = match error {
            ControlError::Unknown(_) => StatusCode::NOT_FOUND,
            ControlError::Conflict(_) => StatusCode::CONFLICT,
            ControlError::Failed(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error)
    }
}
