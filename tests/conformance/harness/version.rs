//! The version in which a step's request is sent to each release.

use anyhow::{Context, Result};

use super::layout::Api;
use crate::release::KafkaVersion;

#[derive(Clone, Copy)]
pub struct Version {
    /// The one in the step. It labels the answer, so that releases that answer alike share a recorded line.
    pub named: i16,
    pub sent: i16,
}

impl Version {
    pub fn exactly(version: i16) -> Self {
        Self { named: version, sent: version }
    }

    /// Parses `v12`. If only a later release has that version, this release's highest is sent, as a client would choose.
    /// `v12!` is sent as it is.
    pub fn parse(text: &str, api: Api, release: KafkaVersion) -> Result<Self> {
        let number = text.strip_prefix('v').context("a version such as v3 follows the API")?;
        let named = number.trim_end_matches('!').parse()?;
        let accepted = release.api_versions(api.key);
        let exists = KafkaVersion::ALL.iter().any(|other| other.api_versions(api.key).contains(&named));
        let may_be_lowered = exists && !accepted.is_empty() && !number.ends_with('!');
        Ok(Self { named, sent: if may_be_lowered { named.min(*accepted.end()) } else { named } })
    }
}
