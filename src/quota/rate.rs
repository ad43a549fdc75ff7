//! A rate over sliding windows, with the arithmetic of Kafka's `Rate` and `SampledStat`.
//!
//! Clients see that arithmetic: it lets nearly all the windows' worth pass at once, and again when that burst expires.

use std::time::Instant;

use crate::config::{BrokerConfig, BrokerKey};

/// How many windows a rate is measured over, and how long each is.
#[derive(Clone, Copy)]
pub(super) struct Windows {
    pub count: u64,
    pub size_ms: u64,
}

impl Windows {
    pub fn from_config(config: &BrokerConfig, count: BrokerKey<usize>, size_seconds: BrokerKey<usize>) -> Self {
        Self { count: config.get(count) as u64, size_ms: config.get(size_seconds) as u64 * 1000 }
    }

    /// Returns the length of that many windows.
    pub fn span_ms(self, count: u64) -> u64 {
        count.saturating_mul(self.size_ms)
    }
}

/// A ring of samples. It has one more than there are windows, since the oldest may lie partly before them.
#[derive(Default)]
pub(super) struct Rate {
    samples: Vec<Sample>,
    current: usize,
}

struct Sample {
    start: Instant,
    last_event: Instant,
    sum: f64,
}

impl Sample {
    fn empty(now: Instant) -> Self {
        Self { start: now, last_event: now, sum: 0.0 }
    }
}

impl Rate {
    /// Adds to the current sample. A negative amount takes back an earlier one.
    pub fn record(&mut self, amount: f64, windows: Windows, now: Instant) {
        match self.samples.get(self.current) {
            Some(sample) if millis_between(sample.start, now) < windows.size_ms => {}
            Some(_) if self.samples.len() as u64 > windows.count => {
                self.current = (self.current + 1) % self.samples.len();
                self.samples[self.current] = Sample::empty(now);
            }
            _ => {
                self.current = self.samples.len();
                self.samples.push(Sample::empty(now));
            }
        }
        let sample = &mut self.samples[self.current];
        sample.sum += amount;
        sample.last_event = now;
    }

    /// Returns how much longer the samples should have taken at `limit` a second. It is negative under the limit.
    pub fn excess_ms(&mut self, limit: f64, windows: Windows, now: Instant) -> f64 {
        for sample in &mut self.samples {
            if millis_between(sample.last_event, now) >= windows.span_ms(windows.count) {
                *sample = Sample::empty(now);
            }
        }
        let elapsed_ms = self.samples.iter().map(|sample| millis_between(sample.start, now)).max().unwrap_or(0);
        // A short history is padded with whole windows, up to all but one.
        let missing = (windows.count - 1).saturating_sub(elapsed_ms / windows.size_ms);
        let measured_ms = elapsed_ms.saturating_add(windows.span_ms(missing)).max(1);
        self.samples.iter().map(|sample| sample.sum).sum::<f64>() * 1000.0 / limit - measured_ms as f64
    }
}

fn millis_between(earlier: Instant, later: Instant) -> u64 {
    later.saturating_duration_since(earlier).as_millis() as u64
}
