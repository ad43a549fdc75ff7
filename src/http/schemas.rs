//! Gives the routes and the pages the cluster's schema registry.

use std::sync::Arc;

use crate::cluster::{ClusterState, ControlError};
use crate::registry::Registry;
use crate::registry::records::Decoder;

/// Returns the registry, once it has read its topic.
pub(super) async fn registry(cluster: &ClusterState) -> Result<Arc<Registry>, ControlError> {
    let absent = || ControlError::Conflict("this cluster has no schema registry: start it with --registry".to_owned());
    let registry = cluster.registry.clone().ok_or_else(absent)?;
    let refreshed = registry.refresh().await;
    refreshed.map_err(|error| ControlError::Unavailable(format!("the schema registry is unavailable: {error}")))?;
    Ok(registry)
}

/// Returns a decoder for one page of records, if the request asks for one.
pub(super) async fn decoder_if(is_wanted: bool, cluster: &ClusterState) -> Result<Option<Decoder>, ControlError> {
    Ok(if is_wanted { Some(Decoder::new(registry(cluster).await?)) } else { None })
}
