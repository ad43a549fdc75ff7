//! The statuses in a successful heartbeat response, which tell a member why it has no tasks or what it should do.

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Status {
    pub code: StatusCode,
    pub detail: String,
}

/// The discriminants are those on the wire.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum StatusCode {
    StaleTopology = 0,
    MissingSourceTopics = 1,
    IncorrectlyPartitionedTopics = 2,
    MissingInternalTopics = 3,
    ShutdownApplication = 4,
    AssignmentDelayed = 5,
    MissingClientTags = 6,
}

impl Status {
    pub(super) fn new(code: StatusCode, detail: impl Into<String>) -> Self {
        Self { code, detail: detail.into() }
    }
}
