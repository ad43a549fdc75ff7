//! The observers of a cluster: request metrics and findings.
//!
//! Each listens to the [`EventBus`]. They sit above the brokers that they observe, so the data path does not know of
//! them. To add an observer, implement [`EventListener`](crate::event::EventListener) and subscribe it here.

pub(crate) mod findings;
pub(crate) mod metrics;
mod share_records;
pub(crate) mod throttles;

use std::sync::Arc;

use self::findings::Findings;
pub use self::findings::{Finding, FindingKind, Severity};
use self::metrics::RequestMetrics;
use crate::event::EventBus;
use crate::host::Clock;

pub(crate) struct Observers {
    pub metrics: Arc<RequestMetrics>,
    pub findings: Arc<Findings>,
}

impl Observers {
    /// Creates the observers, and subscribes each to `events`.
    pub fn subscribe(events: &EventBus, clock: Arc<dyn Clock>) -> Self {
        let metrics = Arc::new(RequestMetrics::new(clock.clone()));
        let findings = Arc::new(Findings::new(clock));
        events.subscribe(metrics.clone());
        events.subscribe(findings.clone());
        Self { metrics, findings }
    }
}
