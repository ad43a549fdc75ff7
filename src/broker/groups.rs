//! The group coordinator's ties to the rest of the broker.

use std::sync::Arc;
use std::time::Duration;

use super::{Coordinator, Replicas};
use crate::config::BrokerConfig;
use crate::controller::{Changes, Image, OFFSETS_TOPIC};
use crate::group;

pub(super) fn coordinator(
    replicas: Arc<Replicas>,
    config: &BrokerConfig,
    settings: Arc<group::Settings>,
) -> Coordinator<group::Coordinator> {
    let commit_timeout = Duration::from_millis(config.int("offsets.commit.timeout.ms") as u64);
    Coordinator::new(OFFSETS_TOPIC, replicas, commit_timeout, move || group::Coordinator::new(settings.clone()))
}

/// Tells the groups of topics that came, grew or went.
pub(super) fn report_topics(groups: &Coordinator<group::Coordinator>, image: &Image, changes: &Changes) {
    let changed: Vec<_> = changes.topics.iter().filter_map(|id| Some(image.topic_by_id(*id)?.name.clone())).collect();
    let deleted: Vec<_> = changes.deleted.iter().map(|topic| topic.name.clone()).collect();
    if !changed.is_empty() || !deleted.is_empty() {
        groups.tell_everywhere(|coordinator, step| coordinator.topics_changed(step, &changed, &deleted));
    }
}

pub(super) async fn log_events(groups: &Coordinator<group::Coordinator>) {
    loop {
        let event = groups.next_event().await;
        tracing::info!("{event}");
    }
}
