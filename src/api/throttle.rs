//! Counts a request against its client's quotas, as Kafka's `KafkaApis` and `RequestHandlerHelper` do.
//!
//! The pipeline counts every request's time. The handlers of Produce, Fetch and the topic APIs count their bytes and
//! partitions. The longest of the resulting waits is the request's throttle.

use std::sync::Arc;

use parking_lot::Mutex;

use super::thread_time::ThreadTime;
use super::{ClientSession, RequestContext};
use crate::config::broker_keys;
use crate::controller::MetadataImage;
use crate::quota::{ClientQuotaManager, Enforcement, QuotaClient, Throttle};
use crate::wire::ErrorCode;

/// What one request has to count, and the longest wait that it has earned so far.
#[derive(Default)]
pub(super) struct RequestThrottle {
    /// The frame's size, without its prefix.
    request_size: usize,
    /// None if no client has a `request_percentage`, the request is exempt, or its time has been counted.
    thread_time: Option<Arc<ThreadTime>>,
    longest: Mutex<Option<Throttle>>,
}

impl RequestThrottle {
    pub fn new(request_size: usize, thread_time: Option<Arc<ThreadTime>>) -> Self {
        Self { request_size, thread_time, longest: Mutex::default() }
    }

    pub fn exempt_from_request_quota(&mut self) {
        self.thread_time = None;
    }

    pub fn longest(&mut self) -> Option<Throttle> {
        *self.longest.get_mut()
    }

    fn add(&self, throttle: Throttle) {
        let mut longest = self.longest.lock();
        *longest = longest.filter(|longest| longest.time_ms > throttle.time_ms).or(Some(throttle));
    }
}

impl ClientSession {
    pub(super) fn quota_client<'a>(&'a self, client_id: &'a str) -> QuotaClient<'a> {
        QuotaClient { user: self.principal.split_once(':').map_or(&*self.principal, |(_, name)| name), client_id }
    }
}

impl RequestContext<'_> {
    /// Counts the time that the request has taken so far, unless that has been done. A second of it is 100 percent.
    pub fn record_request_time(&mut self) {
        if let Some(thread_time) = self.throttle.thread_time.take() {
            self.record(&self.broker.quotas.request, thread_time.elapsed().as_secs_f64() * 100.0);
        }
    }

    /// Counts the whole request against `producer_byte_rate`, whether or not its records were accepted.
    pub fn record_produced_bytes(&self) {
        self.record(&self.broker.quotas.produce, self.throttle.request_size as f64);
    }

    /// Returns the size above which a fetch would be throttled however long its client has waited.
    pub fn max_fetch_bytes(&self) -> usize {
        let (quota, client) = (&self.broker.quotas.fetch, self.session.quota_client(self.client_id));
        let burst = quota.is_enabled().then(|| quota.max_burst(&self.broker.image().quotas, client));
        burst.flatten().unwrap_or(usize::MAX)
    }

    /// Counts a consumer's fetch. Returns true if either quota throttles it: then the response must be empty, and its
    /// bytes have not been counted.
    pub fn is_fetch_throttled(&mut self, response_size: impl FnOnce() -> usize) -> bool {
        self.record_request_time();
        let quota = &self.broker.quotas.fetch;
        if quota.is_enabled() {
            let size = response_size() as f64;
            self.record(quota, size);
            if self.throttle.longest().is_some() {
                self.record(quota, -size);
            }
        }
        self.throttle.longest().is_some()
    }

    /// Counts partitions that are about to be created or deleted. Under strict enforcement, this fails
    /// while the client is over its `controller_mutation_rate`.
    pub fn record_mutations(
        &self,
        image: &MetadataImage,
        partitions: usize,
        enforcement: Enforcement,
    ) -> Result<(), ErrorCode> {
        let (client, now) = (self.session.quota_client(self.client_id), self.broker.host.now().instant);
        let quota = &self.broker.services.controller_mutation_quota;
        let Some(throttle) = quota.record(image, client, partitions, enforcement, now) else { return Ok(()) };
        self.throttle.add(throttle);
        if enforcement == Enforcement::Strict { Err(ErrorCode::ThrottlingQuotaExceeded) } else { Ok(()) }
    }

    /// Counts a topic that is about to be auto-created, and returns false if the client is over its quota.
    pub fn may_auto_create(&self, topic: &str) -> bool {
        let image = self.broker.metadata.controller_image();
        // Under `--strict` a client may ask again before the topic has reached the broker.
        image.topic(topic).is_some()
            || self.may_create_partitions(&image, image.broker_defaults.get(broker_keys::NUM_PARTITIONS))
    }

    /// Counts partitions that the broker creates for the client, and returns false if the client is over its
    /// `controller_mutation_rate`. Kafka creates them in a request of its own, so the client is not told to wait.
    pub fn may_create_partitions(&self, image: &MetadataImage, partitions: usize) -> bool {
        let (client, now) = (self.session.quota_client(self.client_id), self.broker.host.now().instant);
        let quota = &self.broker.services.controller_mutation_quota;
        quota.record(image, client, partitions, Enforcement::Strict, now).is_none()
    }

    fn record(&self, quota: &ClientQuotaManager, amount: f64) {
        if quota.is_enabled() {
            let (client, now) = (self.session.quota_client(self.client_id), self.broker.host.now().instant);
            if let Some(throttle) = quota.record(&self.broker.image().quotas, client, amount, now) {
                self.throttle.add(throttle);
            }
        }
    }
}
