//! The facilities that all brokers of a cluster share: the host, limits, the authorizer, injected faults and the event bus.

use std::sync::Arc;

use crate::config::AuthorizerSettings;
use crate::controller::{MetadataDelta, MetadataListener};
use crate::event::{Event, EventBus};
use crate::fault::FaultInjector;
use crate::host::Host;
use crate::limit::Limits;
use crate::quota::ControllerMutationQuotaManager;
use crate::release::KafkaVersion;
use crate::task::{ChangeNotifier, PanicMonitor};

pub(crate) struct Services {
    pub host: Host,
    pub kafka_version: KafkaVersion,
    /// None if no authorizer is configured, in which case every request is allowed.
    pub authorizer: Option<AuthorizerSettings>,
    pub faults: FaultInjector,
    pub limits: Limits,
    pub controller_mutation_quota: ControllerMutationQuotaManager,
    pub events: EventBus,
    /// Signalled whenever the metadata, a partition or a coordinator changes.
    pub change_notifier: Arc<ChangeNotifier>,
    /// Counts the panics in the background tasks of all brokers.
    pub task_panics: Arc<PanicMonitor>,
}

impl Services {
    pub fn new(
        host: Host,
        kafka_version: KafkaVersion,
        limits: Limits,
        authorizer: Option<AuthorizerSettings>,
    ) -> Self {
        Self {
            host,
            kafka_version,
            authorizer,
            limits,
            faults: FaultInjector::default(),
            controller_mutation_quota: ControllerMutationQuotaManager::default(),
            events: EventBus::default(),
            change_notifier: Arc::default(),
            task_panics: Arc::default(),
        }
    }
}

impl MetadataListener for Services {
    fn on_delta_applied(&self, changes: &MetadataDelta) {
        if !changes.topics.is_empty() || !changes.deleted.is_empty() {
            self.events.emit(Event::TopicsChanged);
        }
        for topic in &changes.deleted {
            let partition_count = topic.partitions.len();
            self.events.emit(Event::TopicDeleted { topic_id: topic.id, topic: &topic.name, partition_count });
        }
    }
}
