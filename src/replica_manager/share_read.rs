//! Reads a partition for a share group, which only its leader serves.

use std::sync::Arc;

use tokio::sync::Notify;

use super::Partition;
use crate::replica::{FetchDataInfo, FetchIsolation, ReadLimit};
use crate::wire::{ErrorCode, LeaderEpoch, Offset};

pub(crate) enum ShareRead {
    Records(FetchDataInfo),
    /// The offset has been deleted, and the log starts at this one.
    BelowLogStart(Offset),
    /// An open transaction hides the records from this last stable offset on.
    BlockedByTransaction(Offset),
}

impl Partition {
    /// Reads from `offset`, unless the leadership that began in `leader_start_epoch` has ended. `waiter` is notified at the
    /// partition's next change. An offset beyond the end of the log has no records yet.
    pub fn read_for_share_group(
        &self,
        leader_start_epoch: LeaderEpoch,
        offset: Offset,
        limit: ReadLimit,
        isolation: FetchIsolation,
        waiter: &Arc<Notify>,
    ) -> Result<ShareRead, ErrorCode> {
        let mut state = self.lock();
        if state.leader_state()?.leader_start_epoch != leader_start_epoch {
            return Err(ErrorCode::NotLeaderOrFollower);
        }
        state.watch(waiter);
        let replica = &mut state.replica;
        if offset < replica.log_start_offset() {
            return Ok(ShareRead::BelowLogStart(replica.log_start_offset()));
        }
        let last_stable_offset = replica.last_stable_offset();
        let is_hidden = last_stable_offset <= offset && last_stable_offset < replica.high_watermark();
        if isolation == FetchIsolation::TxnCommitted && is_hidden {
            return Ok(ShareRead::BlockedByTransaction(last_stable_offset));
        }
        let read = replica.read(offset.min(replica.log_end_offset()), limit, isolation);
        read.map(ShareRead::Records).map_err(|error| error.code)
    }
}
