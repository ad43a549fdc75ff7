//! Counts of requests, bytes and errors for each API, over all brokers. Kafka's counterpart is `RequestMetrics`.
//!
//! A request is counted when it arrives, so one that is still waiting shows too. Its response's bytes and errors are
//! counted when it completes, and only if it was [served](crate::event::CompletedRequest::is_served).

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::share_records::ShareRecordMetrics;
use super::throttles::ThrottleMetrics;
use crate::event::{CompletedRequest, Event, EventListener, RequestOutcome};
use crate::host::Clock;
use crate::wire::ErrorCode;

/// Greater than every supported API key.
const API_KEY_LIMIT: usize = 128;

pub(crate) struct RequestMetrics {
    /// Indexed by API key.
    apis: [ApiCounters; API_KEY_LIMIT],
    /// Keyed by API key and error code.
    errors: Mutex<BTreeMap<(i16, i16), u64>>,
    pub throttles: ThrottleMetrics,
    pub share_records: ShareRecordMetrics,
}

#[derive(Default)]
struct ApiCounters {
    requests: AtomicU64,
    received_bytes: AtomicU64,
    sent_bytes: AtomicU64,
}

/// One API's counts since the cluster started.
#[derive(Clone, Copy)]
pub(crate) struct ApiTotals {
    pub api_key: i16,
    pub requests: u64,
    pub received_bytes: u64,
    pub sent_bytes: u64,
}

impl RequestMetrics {
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self {
            apis: std::array::from_fn(|_| ApiCounters::default()),
            errors: Mutex::default(),
            throttles: ThrottleMetrics::new(clock),
            share_records: ShareRecordMetrics::default(),
        }
    }

    /// Returns the counts of each API that has had a request, in order of key.
    pub fn totals(&self) -> Vec<ApiTotals> {
        let totals = (0..).zip(&self.apis).map(|(api_key, counters)| ApiTotals {
            api_key,
            requests: counters.requests.load(Relaxed),
            received_bytes: counters.received_bytes.load(Relaxed),
            sent_bytes: counters.sent_bytes.load(Relaxed),
        });
        totals.filter(|totals| totals.requests > 0).collect()
    }

    /// Returns each API key and error that has occurred together, with its count.
    pub fn errors(&self) -> Vec<(i16, ErrorCode, u64)> {
        let errors = self.errors.lock();
        errors.iter().filter_map(|(&(api, code), &count)| Some((api, ErrorCode::try_from_code(code)?, count))).collect()
    }

    fn count_request(&self, api_key: i16, size: usize) {
        let counters = &self.apis[api_key as usize];
        counters.requests.fetch_add(1, Relaxed);
        counters.received_bytes.fetch_add(size as u64, Relaxed);
    }

    fn count_response(&self, request: &CompletedRequest<'_>) {
        let Some(api) = request.api.filter(|_| request.is_served) else { return };
        request.details.for_each_error_code(&mut |code| *self.errors.lock().entry((api.key, code)).or_default() += 1);
        if let RequestOutcome::Send { size } = request.outcome {
            self.apis[api.key as usize].sent_bytes.fetch_add(size as u64, Relaxed);
        }
    }
}

impl EventListener for RequestMetrics {
    fn on_event(&self, event: &Event<'_>) {
        match *event {
            Event::RequestReceived { api_key, size } => self.count_request(api_key, size),
            Event::RequestCompleted(request) => self.count_response(request),
            Event::Throttled { party, throttle } => self.throttles.count(party, throttle),
            Event::ShareRecordsChanged { outcome, count } => self.share_records.count(outcome, count),
            _ => {}
        }
    }
}
