//! Assembles the parts of a cluster, and starts them in order.

use std::path::Path;
use std::sync::Arc;

use super::admin::{Chaos, ClusterAdmin, InitialState};
use super::data_dir::restore::{self, RestoredSnapshot};
use super::findings::FindingsMonitor;
use super::lifecycle::{BrokerLifecycle, Shutdown};
use super::query::ClusterQuery;
use crate::config::{ClusterSettings, DataDir};
use crate::controller::{MetadataImage, MetadataStore};
use crate::host::Host;
use crate::observe::metrics::RequestMetrics;
use crate::services::Services;

/// The parts of a running cluster, as the HTTP API and the library share them.
pub(crate) struct ClusterState {
    pub metadata: Arc<MetadataStore>,
    pub services: Arc<Services>,
    pub metrics: Arc<RequestMetrics>,
    pub lifecycle: Arc<BrokerLifecycle>,
    pub query: ClusterQuery,
    pub findings: FindingsMonitor,
    pub admin: ClusterAdmin,
    /// Present with `--registry`.
    #[cfg(feature = "registry")]
    pub registry: Option<Arc<crate::registry::Registry>>,
    /// Whether the data outlives the process.
    pub is_persistent: bool,
}

impl ClusterState {
    /// Starts a cluster in the data directory `dir` on the current runtime, and returns once clients can connect.
    ///
    /// If the settings name a snapshot, it is restored first, and the copy is removed again if the start fails.
    pub async fn start(settings: &ClusterSettings, dir: &Path, host: Host) -> anyhow::Result<Arc<Self>> {
        let Some(snapshot) = &settings.restore else { return Self::open(settings, dir, host, None).await };
        let restored = RestoredSnapshot::restore(&host, snapshot, dir)?;
        Self::open(settings, dir, host.clone(), Some(restored)).await.inspect_err(|_| restore::undo(&*host.disk, dir))
    }

    async fn open(
        settings: &ClusterSettings,
        dir: &Path,
        host: Host,
        restored: Option<RestoredSnapshot>,
    ) -> anyhow::Result<Arc<Self>> {
        let cluster = Self::new(settings, BrokerLifecycle::open(settings, dir, host)?, restored);
        let lifecycle = &cluster.lifecycle;
        if let Err(error) = cluster.start_brokers(settings).await {
            lifecycle.shut_down(Shutdown::Unclean).await;
            return Err(error);
        }
        if let Err(error) = cluster.admin.reset.finish_restore(&lifecycle.live_brokers().await).await {
            tracing::warn!("{error}");
        }
        lifecycle.metadata.image().warn_of_hidden_configs();
        lifecycle.start_delays();
        lifecycle.tasks.spawn(lifecycle.clone().crash_panicked_brokers());
        lifecycle.tasks.spawn(cluster.findings.clone().run_periodic_checks());
        if let Some(seed) = settings.chaos {
            Chaos::start(lifecycle, seed);
        }
        Ok(Arc::new(cluster))
    }

    fn new(settings: &ClusterSettings, lifecycle: BrokerLifecycle, restored: Option<RestoredSnapshot>) -> Self {
        let lifecycle = Arc::new(lifecycle);
        let query = ClusterQuery::new(&lifecycle);
        let findings = FindingsMonitor::new(&lifecycle, &query);
        #[cfg(feature = "registry")]
        let registry = lifecycle.has_registry.then(|| super::registry::open(&lifecycle));
        #[cfg(feature = "registry")]
        let findings = findings.with_registry(registry.clone());
        // No broker has started yet, so the image is still the one that the snapshot holds.
        let snapshot = restored.map(|snapshot| (snapshot, MetadataImage::clone(&lifecycle.metadata.image())));
        let initial_state = InitialState { topics: settings.topics.clone(), snapshot };
        Self {
            metadata: lifecycle.metadata.clone(),
            services: lifecycle.services.clone(),
            metrics: lifecycle.observers.metrics.clone(),
            admin: ClusterAdmin::new(&lifecycle, &query, &findings, initial_state),
            #[cfg(feature = "registry")]
            registry,
            lifecycle,
            query,
            findings,
            is_persistent: settings.data_dir != DataDir::Ephemeral,
        }
    }

    /// Creates the declared topics before any port accepts connections, so that no client finds them missing.
    async fn start_brokers(&self, settings: &ClusterSettings) -> anyhow::Result<()> {
        self.lifecycle.recover_all(settings).await?;
        self.admin.reset.create_declared_topics()?;
        self.lifecycle.serve_all().await
    }
}
