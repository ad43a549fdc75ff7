//! Keeps `__share_group_state` short, like Kafka's `ShareCoordinatorOffsetsManager`.

use super::record::{ShareRecord, Snapshot};
use super::{OperationContext, ShareCoordinatorShard};
use crate::wire::Offset;

impl ShareCoordinatorShard {
    /// Returns the offset before which no record is needed: that of the oldest current snapshot, or else of the last
    /// tombstone. It holds once the whole log is committed.
    pub fn last_redundant_offset(&self, context: &OperationContext<'_>) -> Offset {
        self.partitions.values().map(|stored| stored.snapshot_offset).min().unwrap_or(context.end_offset() - 1)
    }

    /// Writes each snapshot again that is older than `interval_ms`, so that an idle share partition does not hold back
    /// pruning. Nothing is written if all were idle at their last snapshot.
    pub fn snapshot_cold_partitions(&mut self, context: &mut OperationContext<'_>, interval_ms: i64) {
        let snapshots = self.partitions.iter().map(|(key, stored)| (key, &stored.current));
        if snapshots.clone().all(|(_, snapshot)| snapshot.create_timestamp_ms != snapshot.write_timestamp_ms) {
            return;
        }
        let now_ms = context.now.wall_ms;
        let cold = snapshots.filter(|(_, snapshot)| now_ms.saturating_sub(snapshot.write_timestamp_ms) >= interval_ms);
        for (key, old) in cold.map(|(key, snapshot)| (key.clone(), snapshot.clone())).collect::<Vec<_>>() {
            let snapshot_epoch = old.snapshot_epoch.wrapping_add(1);
            self.write(
                context,
                &key,
                ShareRecord::Snapshot(Snapshot { snapshot_epoch, write_timestamp_ms: now_ms, ..old }),
            );
            context.allow_split();
        }
    }
}
