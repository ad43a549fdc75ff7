//! The interface to the compacted topic of one partition that holds a registry's state.

use std::pin::Pin;

use uuid::Uuid;

pub(crate) type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// A registry's topic. Each future may be dropped before it completes.
pub(crate) trait SchemaTopic: Send + Sync {
    /// Returns some of the committed records at and after `from`. A missing topic is an empty one.
    fn read(&self, from: TopicPosition, freshness: Freshness) -> BoxFuture<'_, Result<TopicPage, TopicError>>;

    /// Appends records in order, and returns once all are committed. It creates the topic if that is missing. `after`
    /// is the end of the topic as the caller has read it. After an error, any prefix of the records may be stored.
    fn append(&self, after: TopicPosition, records: Vec<TopicRecord>) -> BoxFuture<'_, Result<(), TopicError>>;

    /// Returns the highest id that [`Self::record_id`] was given for a context, or 0.
    fn highest_id(&self, _context: &str) -> i32 {
        0
    }

    /// Stores outside the topic that an id has been used, so that it is not used again after the topic is deleted.
    fn record_id(&self, _context: &str, _id: i32) -> Result<(), TopicError> {
        Ok(())
    }
}

/// How far a read must reach.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Freshness {
    /// As far as is known without waiting for a broker that is down. Every look-up asks for this.
    Cached,
    /// Past every record of an earlier append that can still be committed, even if that append failed.
    Settled,
}

/// The next offset to read in one incarnation of the topic. The default is the start of a topic that is missing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct TopicPosition {
    pub topic_id: Option<Uuid>,
    pub offset: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TopicRecord {
    pub key: Vec<u8>,
    /// `None` for a tombstone.
    pub value: Option<Vec<u8>>,
}

pub(crate) struct TopicPage {
    /// The position that was asked for. If the topic has been replaced or truncated, it is the start of the present
    /// one, and the reader must forget what it has read.
    pub from: TopicPosition,
    pub records: Vec<TopicRecord>,
    pub next: TopicPosition,
    pub is_last: bool,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum TopicError {
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    TimedOut(String),
    /// The topic is not the one that the writer has read, and holds none of the records.
    #[error("the topic was deleted or created meanwhile")]
    Replaced,
}
