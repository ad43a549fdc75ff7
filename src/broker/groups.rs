//! Connects the group coordinator to the rest of the broker: member connections, topic changes and event listeners.

use std::sync::Arc;

use super::Broker;
use crate::config::{BrokerConfig, broker_keys};
use crate::controller::{MetadataDelta, MetadataImage, OFFSETS_TOPIC};
use crate::coordinator::{CoordinatorRuntime, group};
use crate::limit::Limits;
use crate::replica_manager::ReplicaManager;
use crate::wire::ErrorCode;

/// Receives the group coordinator's events, in order and with no lock held.
pub(crate) trait GroupEventListener: Send + Sync {
    /// `stable_group` is the group's state if the event ends a rebalance and no other has begun since.
    /// `share_a_connection` says whether two member ids have been used on one connection.
    fn on_group_event(
        &self,
        event: &group::GroupEvent,
        stable_group: Option<&group::GroupOverview>,
        share_a_connection: &dyn Fn(&str, &str) -> bool,
    );
}

pub(super) fn new_group_coordinator(
    replicas: Arc<ReplicaManager>,
    config: &BrokerConfig,
    settings: Arc<group::GroupCoordinatorConfig>,
) -> CoordinatorRuntime<group::GroupCoordinatorShard> {
    let commit_timeout = config.get(broker_keys::OFFSETS_COMMIT_TIMEOUT_MS);
    let new_shard = move |limits: &Limits| group::GroupCoordinatorShard::new(settings.clone(), limits);
    CoordinatorRuntime::new(OFFSETS_TOPIC, replicas, commit_timeout, new_shard)
}

impl Broker {
    /// Expires the sessions of the group's members that have no open connection. Returns how many, or None if there is
    /// no such group.
    pub async fn expire_disconnected_members(&self, id: &str) -> Result<Option<usize>, ErrorCode> {
        self.group_coordinator.finish_loading(id);
        let expired = self.group_coordinator.write(id, |groups, context| {
            // This runs under the shard's lock, so that no member can join between this check and the expiry.
            let connected = self.member_connections.connected_members();
            groups.expire_sessions(context, id, |member| !connected.contains(member))
        });
        expired.await
    }

    pub fn force_rebalances(&self) {
        self.group_coordinator.write_all(|groups, context| groups.force_rebalances(context));
    }

    /// Logs each event of the group coordinator, and passes it to `listener`.
    pub(super) async fn publish_group_events(self: Arc<Self>, listener: Arc<dyn GroupEventListener>) {
        loop {
            let event = self.group_coordinator.next_event().await;
            tracing::info!("{event}");
            let share_a_connection = |one: &str, other: &str| self.member_connections.share_a_connection(one, other);
            listener.on_group_event(&event, self.stable_after(&event).as_ref(), &share_a_connection);
        }
    }

    /// Returns the group's overview if the event ends a rebalance and no other rebalance has begun since.
    fn stable_after(&self, event: &group::GroupEvent) -> Option<group::GroupOverview> {
        let group::GroupEventKind::RebalanceEnded { members, .. } = event.kind else { return None };
        let image = self.image();
        let overview =
            self.group_coordinator.inspect(&event.group_id, |groups| groups.overview(&*image, &event.group_id))??;
        (overview.state == group::GroupState::Stable && overview.members.len() == members).then_some(overview)
    }
}

/// Notifies all groups of the topics that were created, given more partitions or deleted.
pub(super) fn on_topics_changed(
    groups: &CoordinatorRuntime<group::GroupCoordinatorShard>,
    image: &MetadataImage,
    delta: &MetadataDelta,
) {
    let changed: Vec<_> = delta.topics.iter().filter_map(|id| Some(image.topic_by_id(*id)?.name.clone())).collect();
    let deleted: Vec<_> = delta.deleted.iter().map(|topic| topic.name.clone()).collect();
    if !changed.is_empty() || !deleted.is_empty() {
        groups.write_all(|coordinator, context| coordinator.on_topics_changed(context, &changed, &deleted));
    }
}
