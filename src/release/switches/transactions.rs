//! Differences in the transaction coordinator, besides those that follow from `transaction.version`.

use super::Switch;
use crate::release::KafkaVersion::V3_9;

/// After InitProducerId the start time of the last transaction is still shown, until the coordinator loads again.
pub(crate) const START_TIME_OUTLIVES_ITS_PRODUCER: Switch = Switch(&[V3_9]);
