//! Named differences in behaviour. Code asks [`KafkaVersion::has`] about one of them, and never compares releases.

pub(crate) mod cluster;
pub(crate) mod configs;
pub(crate) mod groups;
pub(crate) mod partitions;
pub(crate) mod records;
pub(crate) mod security;
pub(crate) mod settings;
pub(crate) mod share_fetch;
pub(crate) mod share_groups;
pub(crate) mod transactions;

use super::KafkaVersion;

/// A behaviour that only some releases have.
#[derive(Clone, Copy)]
pub(crate) struct Switch(&'static [KafkaVersion]);

impl KafkaVersion {
    pub fn has(self, switch: Switch) -> bool {
        switch.0.contains(&self)
    }
}
