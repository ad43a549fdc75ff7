//! Differences in the transaction coordinator, besides those that follow from `transaction.version`.

use super::Switch;
use crate::release::KafkaVersion::{V3_9, V4_4};

/// After InitProducerId the start time of the last transaction is still shown, until the coordinator loads again.
pub(crate) const START_TIME_OUTLIVES_ITS_PRODUCER: Switch = Switch(&[V3_9]);
/// A record has the previous producer id even where that is the current one.
pub(crate) const RECORDS_ALWAYS_HAVE_PREVIOUS_PRODUCER_ID: Switch = Switch(&[V4_4]);
