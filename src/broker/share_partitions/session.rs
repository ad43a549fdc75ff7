//! A member's share session on one broker, like Kafka's `ShareSession`: the partitions that it fetches, and its epoch.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use crate::broker::ConnectionHandle;
use crate::limit::Usage;
use crate::replica_manager::PartitionKey;
use crate::wire::{ErrorCode, KafkaError};

/// The epoch of the request that opens a session.
pub(crate) const INITIAL_EPOCH: i32 = 0;
/// The epoch of the request that closes it.
pub(crate) const FINAL_EPOCH: i32 = -1;

/// The memory of a session with no partition, besides its ids.
const SESSION_BYTES: usize = 1024;
const PARTITION_BYTES: usize = 128;

/// Identifies a session on its broker.
#[derive(Clone, Copy)]
pub(crate) struct ShareSessionKey<'a> {
    pub group_id: &'a str,
    pub member_id: &'a str,
}

/// A partition that a session fetches.
#[derive(Clone)]
pub(crate) struct SessionPartition {
    pub key: PartitionKey,
    /// The topic's name when the partition was added. None if its id was unknown.
    pub topic: Option<Arc<str>>,
}

pub(super) struct ShareSession {
    /// Tells this session from an earlier one of the same member.
    pub id: u64,
    /// The connection that opened it.
    pub connection: Weak<ConnectionHandle>,
    next_epoch: i32,
    partitions: BTreeMap<PartitionKey, CachedPartition>,
    next_position: u64,
    memory: Usage,
}

struct CachedPartition {
    topic: Option<Arc<str>>,
    /// Orders the reads. A partition that has returned records moves to the end.
    position: u64,
    /// Whether the next response lists it even without records: it is new, or had an error.
    must_respond: bool,
}

impl ShareSession {
    pub fn open(
        id: u64,
        key: ShareSessionKey<'_>,
        connection: &Arc<ConnectionHandle>,
        partitions: &[SessionPartition],
        mut memory: Usage,
    ) -> Result<Self, KafkaError> {
        let size = SESSION_BYTES + key.group_id.len() + key.member_id.len();
        memory.check_room_for(size)?;
        memory.set(size);
        let connection = Arc::downgrade(connection);
        let mut session = Self { id, connection, next_epoch: 1, partitions: BTreeMap::new(), next_position: 0, memory };
        session.update(partitions, &[])?;
        session.partitions.values_mut().for_each(|cached| cached.must_respond = false);
        Ok(session)
    }

    /// Checks a request's epoch, and expects the next one from then on.
    pub fn advance_epoch(&mut self, epoch: i32) -> Result<(), ErrorCode> {
        if epoch != self.next_epoch {
            return Err(ErrorCode::InvalidShareSessionEpoch);
        }
        self.next_epoch = epoch_after(epoch);
        Ok(())
    }

    /// Whether no request has come since the one with this epoch.
    pub fn is_latest(&self, epoch: i32) -> bool {
        self.next_epoch == epoch_after(epoch)
    }

    pub fn update(&mut self, added: &[SessionPartition], forgotten: &[PartitionKey]) -> Result<(), KafkaError> {
        let before = self.partitions.len();
        let new = added.iter().filter(|partition| !self.partitions.contains_key(&partition.key)).count();
        self.memory.check_room_for(new * PARTITION_BYTES)?;
        for SessionPartition { key, topic } in added {
            self.next_position += 1;
            let cached = || CachedPartition { topic: topic.clone(), position: self.next_position, must_respond: true };
            self.partitions.entry(*key).or_insert_with(cached);
        }
        forgotten.iter().for_each(|key| drop(self.partitions.remove(key)));
        self.memory.replace(before * PARTITION_BYTES, self.partitions.len() * PARTITION_BYTES);
        Ok(())
    }

    pub fn has_partition(&self, key: &PartitionKey) -> bool {
        self.partitions.contains_key(key)
    }

    /// Returns the partitions in the order in which to read them.
    pub fn partitions(&self) -> Vec<SessionPartition> {
        let mut partitions = Vec::from_iter(&self.partitions);
        partitions.sort_by_key(|(_, cached)| cached.position);
        partitions
            .into_iter()
            .map(|(key, cached)| SessionPartition { key: *key, topic: cached.topic.clone() })
            .collect()
    }

    /// Notes a partition's result, and returns whether the response must list it.
    pub fn on_fetched(&mut self, key: &PartitionKey, has_records: bool, has_error: bool) -> bool {
        let Some(cached) = self.partitions.get_mut(key) else { return true };
        if has_records {
            self.next_position += 1;
            cached.position = self.next_position;
        }
        std::mem::replace(&mut cached.must_respond, has_error) || has_records || has_error
    }
}

fn epoch_after(epoch: i32) -> i32 {
    epoch.checked_add(1).unwrap_or(1)
}
