//! What the brokers share so that running clients survive a reset of the cluster.

use super::evictions::Evictions;
use super::member_connections::MembersLostInReset;
use super::share_partitions::ShareConsumersAtReset;

#[derive(Default)]
pub(crate) struct ResetState {
    pub lost_members: MembersLostInReset,
    pub evictions: Evictions,
    pub share_consumers: ShareConsumersAtReset,
    /// Write-locked while a reset replaces the topics, and read-locked by Metadata and ShareGroupHeartbeat, so no client
    /// sees them, or their share state, missing.
    pub lock: tokio::sync::RwLock<()>,
}
