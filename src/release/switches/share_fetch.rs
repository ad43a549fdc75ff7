//! Differences in how a partition's leader delivers records to share groups.

use super::Switch;
use crate::release::KafkaVersion::{V4_1, V4_4};

/// From half of the delivery count limit on, each attempt delivers fewer records of a batch, and the last delivers one.
pub(crate) const REDELIVERY_IS_THROTTLED: Switch = Switch(&[V4_4]);
/// A fetch acquires only as many records as the limit on record locks has room for, rounded up to a batch's end.
pub(crate) const FETCHES_FIT_THE_RECORD_LOCKS: Switch = Switch(&[V4_4]);
/// Once the records of a batch have had different fates, a response lists each of them by itself.
pub(crate) const ACQUIRED_OFFSETS_ARE_LISTED_SINGLY: Switch = Switch(&[V4_1]);
/// The error for an offset that is not acquired speaks of its batch.
pub(crate) const UNACQUIRED_OFFSET_IS_CALLED_A_BATCH: Switch = Switch(&[V4_1]);
/// A share fetch for no records is answered at once, without its partitions.
pub(crate) const FETCHES_FOR_NO_RECORDS_ARE_SKIPPED: Switch = Switch(&[V4_4]);
/// A member id must be a UUID in base64. Later releases take any text of up to 36 characters.
pub(crate) const MEMBER_IDS_ARE_UUIDS: Switch = Switch(&[V4_1]);
/// A record that is released because its member's session has closed gets its attempt back.
pub(crate) const CLOSING_A_SESSION_UNDOES_THE_ATTEMPT: Switch = Switch(&[V4_1]);
/// A ShareFetch response has a message beside the error code of an acknowledgement.
pub(crate) const FETCHES_EXPLAIN_FAILED_ACKNOWLEDGEMENTS: Switch = Switch(&[V4_4]);
/// A ShareFetch whose response would list an unknown topic id fails as a whole, after it has taken effect.
pub(crate) const UNKNOWN_TOPICS_FAIL_THE_RESPONSE: Switch = Switch(&[V4_1]);
/// A closed connection closes its member's share session, even one that the member has since opened on another.
pub(crate) const OLD_CONNECTIONS_CLOSE_NEW_SESSIONS: Switch = Switch(&[V4_1]);
/// While the stored state has gaps, a batch that has the start offset is delivered whole, with its finished records.
pub(crate) const GAPS_REACH_BELOW_THE_START_OFFSET: Switch = Switch(&[V4_1]);
