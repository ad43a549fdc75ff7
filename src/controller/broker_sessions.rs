//! The sessions of crashed brokers, which decide how long Metadata responses still list them.
//!
//! Kafka lists a killed broker until `broker.session.timeout.ms` has passed. Without `--strict`, Ottla moves leaders
//! and coordinators at once, but lists the broker for just as long, which is how Kafka shows a broker during a
//! controlled shutdown. librdkafka depends on this: it looks for a group's new coordinator only after a connection to the
//! old one fails, and it stops connecting to a broker that Metadata leaves out.

use std::collections::BTreeMap;
use std::time::Instant;

use parking_lot::Mutex;

use super::{MetadataImage, MetadataRecord};
use crate::config::broker_keys;
use crate::wire::BrokerId;

/// When each broker last crashed.
#[derive(Default)]
pub(super) struct CrashTimes(Mutex<BTreeMap<BrokerId, Instant>>);

impl CrashTimes {
    /// Records the time of each crash among the records that are about to be applied to `image`.
    pub fn record_crashes(&self, image: &MetadataImage, records: &[MetadataRecord], now: Instant) {
        for record in records {
            if let MetadataRecord::BrokerCrashed { broker }
            | MetadataRecord::FenceBroker { broker, controlled_shutdown: false } = record
                && image.is_running(*broker)
            {
                self.0.lock().insert(*broker, now);
            }
        }
    }

    /// Whether the broker crashed less than `broker.session.timeout.ms` ago.
    pub fn has_session(&self, image: &MetadataImage, id: BrokerId, now: Instant) -> bool {
        let crashed_at = self.0.lock().get(&id).copied();
        let timeout = image.broker_defaults.get(broker_keys::BROKER_SESSION_TIMEOUT_MS).unwrap_or_default();
        crashed_at.is_some_and(|crashed_at| now.duration_since(crashed_at) < timeout)
    }
}
