//! Measures the time for which a request occupies a thread, which `request_percentage` limits. Waiting does not count.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::broker::Broker;
use crate::host::Clock;

pub(super) struct ThreadTime {
    clock: Arc<dyn Clock>,
    /// The time of the finished polls, and the start of the current one.
    polls: Mutex<(Duration, Instant)>,
}

impl ThreadTime {
    /// Returns None unless some client has a `request_percentage`.
    pub fn if_limited(broker: &Broker) -> Option<Arc<Self>> {
        broker.quotas.request.is_enabled().then(|| {
            let polls = Mutex::new((Duration::ZERO, broker.host.now().instant));
            Arc::new(Self { clock: broker.host.clock.clone(), polls })
        })
    }

    /// Runs `work`, and adds the time of each poll to `time`, if there is one.
    pub fn measure<'a, F: Future>(
        time: Option<&'a Self>,
        mut work: Pin<&'a mut F>,
    ) -> impl Future<Output = F::Output> + 'a {
        poll_fn(move |task| {
            let Some(time) = time else { return work.as_mut().poll(task) };
            time.polls.lock().1 = time.clock.now().instant;
            let poll = work.as_mut().poll(task);
            let elapsed = time.elapsed();
            time.polls.lock().0 = elapsed;
            poll
        })
    }

    /// Returns the time so far. Call it from within the measured work.
    pub fn elapsed(&self) -> Duration {
        let (finished, current_start) = *self.polls.lock();
        finished + self.clock.now().instant.saturating_duration_since(current_start)
    }
}
