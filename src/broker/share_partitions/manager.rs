//! A broker's share sessions and share partitions, by group, like Kafka's `SharePartitionManager`.
//!
//! A share partition is loaded by the first fetch that names it. It is unloaded when this broker stops leading its
//! partition, when the share coordinator fences it, or when its group has no session left here and a connection that had
//! one closes. That is when Kafka forgets it too, and so sees offsets that were altered meanwhile.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::handle::{PendingWrite, SharePartitionHandle};
use super::session::{FINAL_EPOCH, INITIAL_EPOCH, SessionPartition, ShareSession, ShareSessionKey};
use super::{AcknowledgementBatch, DeliveryConfig, InFlightRecords, persistence};
use crate::broker::{Broker, ConnectionHandle};
use crate::config::broker_keys;
use crate::controller::{MetadataDelta, MetadataImage};
use crate::coordinator::share::{LeaderPosition, SharePartitionKey, UNINITIALIZED_START_OFFSET};
use crate::release::switches::share_fetch::OLD_CONNECTIONS_CLOSE_NEW_SESSIONS;
use crate::replica_manager::PartitionKey;
use crate::wire::{ErrorCode, KafkaError, TopicPartition};

#[derive(Default)]
pub(crate) struct SharePartitionManager {
    state: Mutex<ManagerState>,
}

#[derive(Default)]
struct ManagerState {
    /// Only groups that have a session or a partition.
    groups: BTreeMap<Arc<str>, GroupState>,
    /// For each open connection that has opened a session, by the address of its handle.
    last_sessions: BTreeMap<usize, LastSession>,
    last_session_id: u64,
}

/// The last session that a connection opened. As in Kafka, its earlier ones outlive it.
struct LastSession {
    group_id: Box<str>,
    member_id: Box<str>,
    /// Whether a session of the connection has been closed or replaced since.
    is_stale: bool,
}

#[derive(Default)]
struct GroupState {
    /// By member id.
    sessions: BTreeMap<Box<str>, ShareSession>,
    partitions: BTreeMap<PartitionKey, Arc<SharePartitionHandle>>,
}

/// The session of one ShareFetch.
pub(crate) struct ShareFetchContext<'a> {
    pub key: ShareSessionKey<'a>,
    pub epoch: i32,
    /// What to read, which is nothing for the request that closes the session.
    pub partitions: Vec<SessionPartition>,
    session_id: u64,
}

/// Closes the last share session that a connection has opened, when it is dropped with that connection.
pub(crate) struct ShareConnection {
    pub broker: Arc<Broker>,
    pub connection: Arc<ConnectionHandle>,
}

impl Drop for ShareConnection {
    fn drop(&mut self) {
        self.broker.on_share_connection_closed(&self.connection);
    }
}

impl Broker {
    pub fn delivery_config(&self, group_id: &str) -> DeliveryConfig {
        DeliveryConfig::resolve(&self.image(), &self.config(), group_id)
    }

    /// Opens a session. It replaces the member's earlier one, whose records stay acquired.
    pub fn open_share_session<'a>(
        &self,
        key: ShareSessionKey<'a>,
        connection: &ShareConnection,
        partitions: &[SessionPartition],
    ) -> Result<ShareFetchContext<'a>, ErrorCode> {
        let max_sessions = self.config().get(broker_keys::GROUP_SHARE_MAX_SHARE_SESSIONS);
        let mut state = self.share_partitions.state.lock();
        state.remove_session(key);
        if state.groups.values().map(|group| group.sessions.len()).sum::<usize>() >= max_sessions {
            return Err(ErrorCode::ShareSessionLimitReached);
        }
        state.last_session_id += 1;
        let memory = self.services.limits.share_bytes.new_usage();
        let session = ShareSession::open(state.last_session_id, key, &connection.connection, partitions, memory)
            .or(Err(ErrorCode::ShareSessionLimitReached))?;
        let context =
            ShareFetchContext { key, epoch: INITIAL_EPOCH, partitions: session.partitions(), session_id: session.id };
        let group = state.groups.entry(key.group_id.into()).or_default();
        group.sessions.insert(key.member_id.into(), session);
        let last = LastSession { group_id: key.group_id.into(), member_id: key.member_id.into(), is_stale: false };
        state.last_sessions.insert(Arc::as_ptr(&connection.connection).addr(), last);
        Ok(context)
    }

    /// Closes a session, and releases its member's records in its partitions.
    pub async fn close_share_session(&self, key: ShareSessionKey<'_>) {
        let Some(session) = self.share_partitions.state.lock().remove_session(key) else { return };
        for write in self.release_session(key, &session) {
            // As in Kafka, the member is not told. Its records are released when their locks end.
            if let Err(error) = write.wait().await {
                tracing::warn!("cannot release the records of a member of the share group {:?}: {error}", key.group_id);
            }
        }
    }

    /// Starts the transitions that a member asks for in one partition.
    pub fn acknowledge(
        &self,
        session: ShareSessionKey<'_>,
        key: PartitionKey,
        batches: &[AcknowledgementBatch],
        config: &DeliveryConfig,
    ) -> Result<PendingWrite, KafkaError> {
        let handle = self.share_partitions.get(session.group_id, key);
        let handle = handle.ok_or_else(|| KafkaError::with_default_message(ErrorCode::UnknownTopicOrPartition))?;
        let (member_id, now) = (session.member_id.into(), self.host.now().instant);
        handle.change(|partition| partition.acknowledge(&member_id, batches, config, now))
    }

    /// Closes the group's sessions whose clients have disconnected, and releases the records of every member that has no
    /// session. Fails if some stay locked.
    pub async fn release_disconnected_members(&self, group_id: &str) -> Result<(), KafkaError> {
        let config = self.delivery_config(group_id);
        if let Some(group) = self.share_partitions.state.lock().groups.get_mut(group_id) {
            group.sessions.retain(|_, session| session.connection.upgrade().is_some_and(|it| it.is_open()));
        }
        for handle in self.share_partitions.handles_of(group_id) {
            let holders = handle.unfinished_records().into_iter().filter_map(|records| Some(records.lock?.0));
            let gone: BTreeSet<_> = holders.filter(|id| !self.share_partitions.has_session(group_id, id)).collect();
            let outcome = handle.release(&config, |member_id| gone.contains(member_id)).wait().await;
            // A share partition that is fenced is unloaded, which ends its locks too.
            outcome.or_else(|error| if persistence::is_fencing(&error) { Ok(()) } else { Err(error) })?;
        }
        Ok(())
    }

    /// Makes sure that a share partition's start offset is stored. Returns false if it is not, and this broker has not
    /// loaded the share partition either. Clients then see what they would if an admin had set that offset beforehand.
    pub async fn store_share_start_offset(&self, key: &SharePartitionKey) -> Result<bool, KafkaError> {
        let stored = self.at_share_coordinator(key, |shard, context, key| shard.state_summary(context.metadata, key));
        if stored.await?.start_offset != UNINITIALIZED_START_OFFSET {
            return Ok(true);
        }
        let handle = self.share_partitions.get(&key.group_id, (key.topic_id, key.partition));
        let Some(write) = handle.and_then(|handle| handle.store_start_offset()) else { return Ok(false) };
        write.wait().await.map(|()| true)
    }

    /// Unloads the share partitions that this broker no longer leads, and forgets everything if share groups are turned
    /// off.
    pub(in crate::broker) fn unload_share_partitions(&self, image: &MetadataImage, delta: &MetadataDelta) {
        if self.share_partitions.state.lock().groups.is_empty() {
            return;
        }
        let is_enabled = self.share_groups_are_enabled();
        let mut state = self.share_partitions.state.lock();
        if !is_enabled {
            state.groups.values_mut().for_each(|group| group.sessions.clear());
        }
        let is_changed = |key: &PartitionKey| {
            delta.partitions.contains(key) || delta.topics.contains(&key.0) || image.topic_by_id(key.0).is_none()
        };
        let handles = state.groups.values().flat_map(|group| group.partitions.values());
        let changed: Vec<_> = handles.filter(|handle| !is_enabled || is_changed(&handle.key)).cloned().collect();
        state.groups.retain(|_, group| group.is_in_use());
        drop(state);
        for handle in changed.iter().filter(|handle| !is_enabled || !handle.is_leader()) {
            self.share_partitions.unload(handle, None);
        }
    }

    fn release_session(&self, key: ShareSessionKey<'_>, session: &ShareSession) -> Vec<PendingWrite> {
        let config = self.delivery_config(key.group_id);
        let handles = self.share_partitions.handles_of(key.group_id).into_iter();
        let in_session = handles.filter(|handle| session.has_partition(&handle.key));
        in_session.map(|handle| handle.release(&config, |member_id| member_id == key.member_id)).collect()
    }

    fn on_share_connection_closed(&self, connection: &Arc<ConnectionHandle>) {
        let mut state = self.share_partitions.state.lock();
        let Some(last) = state.last_sessions.remove(&Arc::as_ptr(connection).addr()) else { return };
        let key = ShareSessionKey { group_id: &last.group_id, member_id: &last.member_id };
        let closes = !last.is_stale || self.services.kafka_version.has(OLD_CONNECTIONS_CLOSE_NEW_SESSIONS);
        let closed = closes.then(|| state.remove_session(key)).flatten();
        let unused_group = state.groups.get(key.group_id).filter(|group| group.sessions.is_empty());
        let unused = Vec::from_iter(unused_group.iter().flat_map(|group| group.partitions.values().cloned()));
        drop(state);
        if let Some(session) = closed {
            self.release_session(key, &session);
        }
        unused.iter().for_each(|handle| handle.unload_when_idle());
    }

    /// Returns a share partition, and whether this call has begun to load it.
    pub(super) fn load_share_partition(
        self: &Arc<Self>,
        image: &MetadataImage,
        group_id: &str,
        key: PartitionKey,
    ) -> Result<(Arc<SharePartitionHandle>, bool), ErrorCode> {
        if let Some(handle) = self.share_partitions.get(group_id, key) {
            return Ok((handle, false));
        }
        let topic = image.topic_by_id(key.0).ok_or(ErrorCode::UnknownTopicOrPartition)?;
        let new = SharePartitionHandle::new(self, group_id, key, self.replica_manager.find(topic, key.1)?)?;
        let mut state = self.share_partitions.state.lock();
        let group = state.groups.get_mut(group_id).ok_or(ErrorCode::ShareSessionNotFound)?;
        let handle = group.partitions.entry(key).or_insert_with(|| new.clone()).clone();
        drop(state);
        let is_new = Arc::ptr_eq(&handle, &new);
        if is_new {
            self.spawn(|broker| new.run(broker));
        }
        Ok((handle, is_new))
    }
}

impl SharePartitionManager {
    /// Continues a session for a ShareFetch, or finds the one that it will close.
    pub fn update_session<'a>(
        &self,
        key: ShareSessionKey<'a>,
        epoch: i32,
        added: &[SessionPartition],
        forgotten: &[PartitionKey],
    ) -> Result<ShareFetchContext<'a>, ErrorCode> {
        let mut state = self.state.lock();
        let session = state.session(key).ok_or(ErrorCode::ShareSessionNotFound)?;
        if epoch == FINAL_EPOCH {
            return Ok(ShareFetchContext { key, epoch, partitions: Vec::new(), session_id: session.id });
        }
        session.advance_epoch(epoch)?;
        session.update(added, forgotten).or(Err(ErrorCode::ShareSessionLimitReached))?;
        Ok(ShareFetchContext { key, epoch, partitions: session.partitions(), session_id: session.id })
    }

    /// Continues a session for a ShareAcknowledge, or finds the one that it will close.
    pub fn acknowledge_session_update(&self, key: ShareSessionKey<'_>, epoch: i32) -> Result<(), ErrorCode> {
        match (epoch, self.state.lock().session(key)) {
            (INITIAL_EPOCH, _) => Err(ErrorCode::InvalidShareSessionEpoch),
            (_, None) => Err(ErrorCode::ShareSessionNotFound),
            (FINAL_EPOCH, Some(_)) => Ok(()),
            (_, Some(session)) => session.advance_epoch(epoch),
        }
    }

    /// Removes the results that an incremental response leaves out. Fails if a later request has overtaken this one.
    pub fn finish_fetch<T>(
        &self,
        context: &ShareFetchContext<'_>,
        results: &mut BTreeMap<PartitionKey, Result<Option<T>, ErrorCode>>,
    ) -> Result<(), ErrorCode> {
        let mut state = self.state.lock();
        let Some(session) = state.session_of(context).filter(|_| context.epoch > INITIAL_EPOCH) else { return Ok(()) };
        if !session.is_latest(context.epoch) {
            results.clear();
            return Err(ErrorCode::InvalidShareSessionEpoch);
        }
        results.retain(|key, result| session.on_fetched(key, matches!(result, Ok(Some(_))), result.is_err()));
        Ok(())
    }

    pub fn session_partitions(&self, key: ShareSessionKey<'_>) -> Vec<SessionPartition> {
        self.state.lock().session(key).map(|session| session.partitions()).unwrap_or_default()
    }

    /// Returns the group's records that have been delivered and are not finished, in the partitions that this broker leads.
    pub fn records_in_flight(&self, group_id: &str) -> Vec<(TopicPartition, Vec<InFlightRecords>)> {
        let handles = self.handles_of(group_id).into_iter();
        handles.map(|handle| (handle.partition.name.clone(), handle.unfinished_records())).collect()
    }

    /// Returns the start offset of a share partition that is loaded here. It is stored only with the next acknowledgement.
    pub fn position(&self, group_id: &str, key: PartitionKey) -> Option<LeaderPosition> {
        self.get(group_id, key)?.position()
    }

    /// Unloads a share partition whose stored state has been replaced, so that the next fetch reads it again.
    pub fn unload_replaced(&self, group_id: &str, key: PartitionKey) {
        if let Some(handle) = self.get(group_id, key) {
            self.unload(&handle, None);
        }
    }

    pub(super) fn for_each_session(&self, mut visit: impl FnMut(&Arc<str>, &ShareSession)) {
        for (group_id, group) in &self.state.lock().groups {
            group.sessions.values().for_each(|session| visit(group_id, session));
        }
    }

    pub(super) fn is_open(&self, context: &ShareFetchContext<'_>) -> bool {
        self.state.lock().session_of(context).is_some()
    }

    /// Forgets a share partition and ends its task. The fetches that wait for it to load get `error`.
    pub(super) fn unload(&self, handle: &SharePartitionHandle, error: Option<ErrorCode>) {
        self.state.lock().remove_partition(handle);
        handle.fence(error);
    }

    /// Unloads a share partition, unless a member has opened a session since its group's last one was closed.
    pub(super) fn unload_if_unused(&self, handle: &SharePartitionHandle) {
        let mut state = self.state.lock();
        if state.groups.get(&handle.group_id).is_none_or(|group| group.sessions.is_empty()) {
            state.remove_partition(handle);
            drop(state);
            handle.fence(None);
        }
    }

    fn has_session(&self, group_id: &str, member_id: &str) -> bool {
        self.state.lock().session(ShareSessionKey { group_id, member_id }).is_some()
    }

    fn get(&self, group_id: &str, key: PartitionKey) -> Option<Arc<SharePartitionHandle>> {
        self.state.lock().groups.get(group_id)?.partitions.get(&key).cloned()
    }

    fn handles_of(&self, group_id: &str) -> Vec<Arc<SharePartitionHandle>> {
        self.state.lock().groups.get(group_id).iter().flat_map(|group| group.partitions.values().cloned()).collect()
    }
}

impl ManagerState {
    fn session(&mut self, key: ShareSessionKey<'_>) -> Option<&mut ShareSession> {
        self.groups.get_mut(key.group_id)?.sessions.get_mut(key.member_id)
    }

    fn session_of(&mut self, context: &ShareFetchContext<'_>) -> Option<&mut ShareSession> {
        self.session(context.key).filter(|session| session.id == context.session_id)
    }

    fn remove_session(&mut self, key: ShareSessionKey<'_>) -> Option<ShareSession> {
        let session = self.groups.get_mut(key.group_id)?.sessions.remove(key.member_id)?;
        if let Some(last) = self.last_sessions.get_mut(&session.connection.as_ptr().addr()) {
            last.is_stale = true;
        }
        self.remove_if_unused(key.group_id);
        Some(session)
    }

    fn remove_partition(&mut self, handle: &SharePartitionHandle) {
        if let Some(group) = self.groups.get_mut(&handle.group_id)
            && group.partitions.get(&handle.key).is_some_and(|current| std::ptr::eq(&**current, handle))
        {
            group.partitions.remove(&handle.key);
            self.remove_if_unused(&handle.group_id);
        }
    }

    fn remove_if_unused(&mut self, group_id: &str) {
        if self.groups.get(group_id).is_some_and(|group| !group.is_in_use()) {
            self.groups.remove(group_id);
        }
    }
}

impl GroupState {
    fn is_in_use(&self) -> bool {
        !self.sessions.is_empty() || !self.partitions.is_empty()
    }
}
