//! The public types: a finding, its kind and its severity.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::text::truncate_name;

/// Something that the cluster saw its clients do, and that Kafka would not have told them.
///
/// It prints as one line, with its kind, its message and its remedy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Finding {
    /// What was seen.
    pub kind: FindingKind,
    /// That of its kind.
    pub severity: Severity,
    /// Whom it concerns, and the evidence. The words are for people, and may change.
    pub message: String,
    /// What to do about it.
    pub remedy: String,
    /// The topic concerned, if there is one.
    pub topic: Option<String>,
    /// The group concerned, if there is one.
    pub group: Option<String>,
    /// The `client.id` concerned, if there is one.
    pub client_id: Option<String>,
    /// When it was made, in milliseconds since the Unix epoch.
    pub first_seen_ms: i64,
    /// When its evidence was last brought up to date.
    pub last_seen_ms: i64,
}

/// What was seen. It prints as its name on the command line, such as `idle-consumers`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FindingKind {
    /// A stable group has members with no partition.
    IdleConsumers,
    /// The partitions do not divide by the consumers.
    UnevenAssignment,
    /// One partition takes far more than its share of a topic's records.
    HotPartition,
    /// A new group began at the end of a topic that already held records.
    SkippedRecords,
    /// A consumer waits on an auto-created topic that nobody has written.
    UnfedTopic,
    /// A producer without idempotence sent a batch again after a lost reply.
    DuplicateRecords,
    /// Acknowledged records were truncated by a change of leader.
    LostRecords,
    /// A group rebalances again and again.
    RebalanceStorm,
    /// A transaction holds `read_committed` consumers back.
    OpenTransaction,
    /// A client keeps getting an error that retrying cannot cure.
    RejectedRequests,
    /// Clients fetch metadata and never arrive at the advertised address.
    UnreachableAddress,
    /// Under `--strict` or `--chaos`, a client was answered before an acknowledged change had reached the broker.
    StaleRead,
    /// A client asks for something that the chosen release of Kafka lacks, and that another has.
    UnsupportedVersion,
    /// A share group has given up on records after their last attempt, and no dead-letter topic has them.
    DeliveryLimitReached,
    /// A Streams group gets no tasks, because its topology does not fit the topics.
    TopologyNotReady,
    /// The schema registry has refused a subject's new version as incompatible.
    IncompatibleSchema,
    /// A record names a schema that the cluster's registry does not have.
    UnknownSchemaId,
}

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Severity {
    /// It may be intended.
    Note,
    /// A healthy run has none.
    Warning,
}

impl Finding {
    pub(super) fn new(kind: FindingKind, message: String, remedy: impl Into<String>) -> Self {
        Self {
            kind,
            severity: kind.severity(),
            message,
            remedy: remedy.into(),
            topic: None,
            group: None,
            client_id: None,
            first_seen_ms: 0,
            last_seen_ms: 0,
        }
    }

    pub(super) fn with_topic(self, topic: &str) -> Self {
        Self { topic: Some(truncate_name(topic).to_owned()), ..self }
    }

    pub(super) fn with_group(self, group: &str) -> Self {
        Self { group: Some(truncate_name(group).to_owned()), ..self }
    }

    pub(super) fn with_client_id(self, client_id: &str) -> Self {
        Self { client_id: Some(truncate_name(client_id).to_owned()), ..self }
    }
}

impl FindingKind {
    const ALL: [Self; 17] = [
        Self::IdleConsumers,
        Self::UnevenAssignment,
        Self::HotPartition,
        Self::SkippedRecords,
        Self::UnfedTopic,
        Self::DuplicateRecords,
        Self::LostRecords,
        Self::RebalanceStorm,
        Self::OpenTransaction,
        Self::RejectedRequests,
        Self::UnreachableAddress,
        Self::StaleRead,
        Self::UnsupportedVersion,
        Self::DeliveryLimitReached,
        Self::TopologyNotReady,
        Self::IncompatibleSchema,
        Self::UnknownSchemaId,
    ];

    /// Parses a kind's name on the command line, in any letter case. The error suggests the nearest name.
    pub(crate) fn from_name(text: &str) -> Result<Self, String> {
        let closest = crate::fault::closest_match(text, Self::ALL, Self::to_string);
        if text.trim().replace('_', "-").eq_ignore_ascii_case(&closest.to_string()) {
            return Ok(closest);
        }
        let kinds = Self::ALL.map(|kind| kind.to_string()).join(", ");
        Err(format!("there is no finding {text:?}: did you mean {closest}? The kinds are {kinds}"))
    }

    fn severity(self) -> Severity {
        match self {
            Self::IdleConsumers
            | Self::UnevenAssignment
            | Self::HotPartition
            | Self::SkippedRecords
            | Self::StaleRead => Severity::Note,
            Self::UnfedTopic
            | Self::DuplicateRecords
            | Self::LostRecords
            | Self::DeliveryLimitReached
            | Self::RebalanceStorm
            | Self::OpenTransaction
            | Self::RejectedRequests
            | Self::UnreachableAddress
            | Self::UnsupportedVersion
            | Self::IncompatibleSchema
            | Self::UnknownSchemaId
            | Self::TopologyNotReady => Severity::Warning,
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {} {}", self.kind, self.message, self.remedy)
    }
}

impl fmt::Display for FindingKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_is_read_in_any_letter_case_and_an_unknown_one_is_refused_with_the_nearest() {
        assert_eq!(FindingKind::from_name(" Unfed_Topic"), Ok(FindingKind::UnfedTopic));
        let error = FindingKind::from_name("lost-record").unwrap_err();
        assert!(error.contains("did you mean lost-records? The kinds are idle-consumers, "), "{error}");
    }

    #[test]
    fn the_guide_lists_every_kind_with_its_severity() {
        let guide = include_str!("../../../docs/findings.md");
        for kind in FindingKind::ALL {
            assert!(guide.contains(&format!("| `{kind}` | {} |", kind.severity())), "{kind}");
        }
    }
}
