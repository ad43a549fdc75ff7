//! The name of a share partition, like Kafka's `SharePartitionKey`.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use base64::Engine;
use base64::alphabet::URL_SAFE;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use crate::wire::TopicId;

/// Decodes as leniently as Java does.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &URL_SAFE,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

/// One partition as one share group consumes it. It displays as its coordinator key, `group:topicId:partition`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SharePartitionKey {
    pub group_id: Arc<str>,
    pub topic_id: TopicId,
    pub partition: i32,
}

impl SharePartitionKey {
    pub fn new(group_id: impl Into<Arc<str>>, topic_id: TopicId, partition: i32) -> Self {
        Self { group_id: group_id.into(), topic_id, partition }
    }

    /// Parses a coordinator key. The group id may contain colons, and Java's `split` drops those at the end of the key.
    pub fn parse(text: &str) -> Option<Self> {
        let (rest, partition) = text.trim_end_matches(':').rsplit_once(':')?;
        let (group_id, topic_id) = rest.rsplit_once(':')?;
        let topic_id = uuid::Uuid::from_slice(&BASE64.decode(topic_id).ok()?).ok()?;
        let partition = partition.parse().ok()?;
        group_id.contains(|character| character > ' ').then(|| Self::new(group_id, TopicId(topic_id), partition))
    }
}

impl Display for SharePartitionKey {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}:{}", self.group_id, self.topic_id, self.partition)
    }
}
