//! The changes that the controller has stored and the brokers have yet to apply, for `ottla.propagation.delay.ms`.
//!
//! Kafka's brokers fetch the metadata log, and so lag behind its controller. Here the controller gets an image of its
//! own, and each batch of records waits in a queue. Batches leave the queue only from its front, so the brokers' image
//! gets them in order. Only a change that is independent of all of them may overtake them.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{MetadataDelta, MetadataImage, MetadataRecord, PendingChange};
use crate::host::Clock;
use crate::task::{HandoffRwLock, Timers};

/// The most bytes of encoded records that wait. Beyond it, the oldest are applied early.
const MAX_QUEUED_BYTES: usize = 4 * 1024 * 1024;
/// What a batch counts for besides its records, which also bounds the length of the queue.
const BATCH_OVERHEAD_BYTES: usize = 256;

/// Only the holder of the metadata log's lock may add or remove batches.
pub(super) struct Propagation {
    pub delay: Duration,
    controller_image: HandoffRwLock<Arc<MetadataImage>>,
    queue: Mutex<Queue>,
    timer: Timers<()>,
}

#[derive(Default)]
struct Queue {
    batches: VecDeque<PendingBatch>,
    bytes: usize,
}

struct PendingBatch {
    records: Vec<MetadataRecord>,
    changes: Vec<PendingChange>,
    /// The names of the topics that the records delete, in lower case, since a file system may ignore case.
    deleted_topics: Vec<String>,
    bytes: usize,
    due: Instant,
}

impl Propagation {
    pub fn new(delay: Duration, image: MetadataImage) -> Self {
        let controller_image = HandoffRwLock::new(Arc::new(image));
        Self { delay, controller_image, queue: Mutex::default(), timer: Timers::default() }
    }

    pub fn controller_image(&self) -> Arc<MetadataImage> {
        self.controller_image.read().clone()
    }

    /// Applies stored records to the controller's image, and queues them for the brokers.
    pub fn push(&self, records: Vec<MetadataRecord>, encoded_bytes: usize, now: Instant) {
        let mut changes = Vec::new();
        let mut delta = MetadataDelta::default();
        {
            let mut image = self.controller_image.write();
            changes.extend(records.iter().filter_map(|record| PendingChange::of(record, &image)));
            let image = Arc::make_mut(&mut image);
            records.iter().for_each(|record| image.apply(record.clone(), &mut delta));
        }
        changes.dedup();
        let deleted_topics = delta.deleted.iter().map(|topic| topic.name.to_ascii_lowercase()).collect();
        let bytes = BATCH_OVERHEAD_BYTES + encoded_bytes;
        let due = now + self.delay;
        let mut queue = self.queue.lock();
        queue.bytes += bytes;
        queue.batches.push_back(PendingBatch { records, changes, deleted_topics, bytes, due });
        self.timer.schedule((), due);
    }

    /// Applies stored records to the controller's image, for a caller that gives them to the brokers at once.
    pub fn skip_queue(&self, records: &[MetadataRecord]) {
        let mut image = self.controller_image.write();
        let image = Arc::make_mut(&mut image);
        records.iter().for_each(|record| image.apply(record.clone(), &mut MetadataDelta::default()));
    }

    /// Removes the oldest batch.
    pub fn pop(&self) -> Option<Vec<MetadataRecord>> {
        let mut queue = self.queue.lock();
        let batch = queue.batches.pop_front()?;
        queue.bytes -= batch.bytes;
        Some(batch.records)
    }

    /// Removes the oldest batch if its time has come, or if the queue is too large. The newest never leaves early.
    pub fn pop_due(&self, now: Instant) -> Option<Vec<MetadataRecord>> {
        let queue = self.queue.lock();
        let due = queue.batches.front()?.due;
        if due > now && (queue.bytes <= MAX_QUEUED_BYTES || queue.batches.len() == 1) {
            self.timer.schedule((), due);
            return None;
        }
        drop(queue);
        self.pop()
    }

    /// Waits until a batch may be due.
    pub async fn wait(&self, clock: &dyn Clock) {
        self.timer.next(clock).await;
    }

    /// Returns how many batches the brokers must apply before `records` may be stored.
    ///
    /// A directory bears only its topic's name. If the process were killed with a topic stored as created again, and the
    /// old directories still there, the next start would take them for the new topic's.
    pub fn batches_in_the_way(&self, records: &[MetadataRecord]) -> usize {
        let created = BTreeSet::from_iter(records.iter().filter_map(|record| match record {
            MetadataRecord::CreateTopic { name, .. } => Some(name.to_ascii_lowercase()),
            _ => None,
        }));
        if created.is_empty() {
            return 0;
        }
        let deletes_one = |batch: &PendingBatch| batch.deleted_topics.iter().any(|name| created.contains(name));
        self.queue.lock().batches.iter().rposition(deletes_one).map_or(0, |last| last + 1)
    }

    pub fn pending_changes(&self) -> Vec<PendingChange> {
        self.queue.lock().batches.iter().flat_map(|batch| &batch.changes).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::ProducerId;

    #[test]
    fn the_oldest_batches_leave_a_full_queue_early() {
        let propagation =
            Propagation::new(Duration::from_secs(1), MetadataImage::new(Default::default(), Default::default()));
        let now = Instant::now();
        let push =
            |next, bytes| propagation.push(vec![MetadataRecord::ProducerIds { next: ProducerId(next) }], bytes, now);
        let pop = || match propagation.pop_due(now).as_deref() {
            Some([MetadataRecord::ProducerIds { next }]) => Some(next.0),
            _ => None,
        };

        push(1, 0);
        push(2, 0);
        assert_eq!(pop(), None);
        push(3, MAX_QUEUED_BYTES);

        assert_eq!([pop(), pop(), pop()], [Some(1), Some(2), None]);
    }
}
