//! The APIs of idempotent and transactional producers.

mod init_producer_id;

use kafka_protocol::messages::InitProducerIdRequest;

use super::Row;

pub(super) const ROWS: &[Row] = &[Row::of::<InitProducerIdRequest>()];
