//! InitProducerId: gives a transactional id to a producer, and fences the producer that had it before.

use super::{
    OperationContext, TRANSACTION_VERSION_FEATURE, TransactionCoordinatorShard, TransactionError, TransactionMetadata,
    TransactionStatus,
};
use crate::release::switches::transactions::START_TIME_OUTLIVES_ITS_PRODUCER;
use crate::wire::schema::MAX_STRING_BYTES;
use crate::wire::{ErrorCode, ProducerId, ProducerIdAndEpoch, TransactionVersion};

impl TransactionCoordinatorShard {
    /// Handles InitProducerId. Returns the producer id and epoch to use.
    ///
    /// `requester` is the id and epoch that the producer already has, if any. It gets a new epoch only if it has not
    /// been fenced (KIP-360). If a transaction is ongoing, this aborts it and returns CONCURRENT_TRANSACTIONS, so that
    /// the producer retries.
    pub fn init_producer_id(
        &mut self,
        context: &mut OperationContext<'_>,
        transactional_id: &str,
        timeout_ms: i32,
        requester: Option<ProducerIdAndEpoch>,
        unused_id: Option<ProducerId>,
    ) -> Result<ProducerIdAndEpoch, TransactionError> {
        if transactional_id.len() > MAX_STRING_BYTES {
            return Err(ErrorCode::InvalidRequest.into());
        }
        let new_producer =
            || unused_id.map(ProducerIdAndEpoch::with_first_epoch).ok_or(TransactionError::NeedsProducerId);
        let Some(current) = self.get(transactional_id) else {
            self.ids
                .check_room_for(1)
                .and_then(|()| self.bytes.check_room_for(transactional_id.len()))
                .map_err(|error| error.code)?;
            let producer = new_producer()?;
            self.write(context, transactional_id, TransactionMetadata::empty(producer, timeout_ms));
            return Ok(producer);
        };
        current.check_not_prepared()?;
        if requester.is_some_and(|requester| !current.is_valid_producer_id(requester)) {
            return Err(ErrorCode::ProducerFenced.into());
        }
        if current.state == TransactionStatus::Ongoing {
            self.fence_producer(context, transactional_id, current.clone());
            return Err(ErrorCode::ConcurrentTransactions.into());
        }

        let current_producer = current.producer;
        let last_producer_epoch = requester.map(|requester| requester.epoch);
        // A producer that is one epoch behind missed the response to its last InitProducerId, and gets it again.
        let is_retry = last_producer_epoch.is_some_and(|epoch| epoch != current_producer.epoch);
        if is_retry && last_producer_epoch != current.last_producer_epoch {
            return Err(ErrorCode::ProducerFenced.into());
        }
        let next_producer = if is_retry { current_producer } else { current_producer.bumped() };
        let producer =
            if next_producer.epoch > ProducerIdAndEpoch::MAX_EPOCH { new_producer()? } else { next_producer };
        let transaction_version = current.transaction_version;
        let next = TransactionMetadata {
            last_producer_epoch,
            transaction_version,
            start_ms: current.start_ms.filter(|_| self.config.kafka_version.has(START_TIME_OUTLIVES_ITS_PRODUCER)),
            ..TransactionMetadata::empty(producer, timeout_ms)
        };
        self.write(context, transactional_id, next);
        Ok(producer)
    }

    /// Aborts an ongoing transaction with a bumped epoch, so that its markers fence the producer on the partitions too.
    pub(super) fn fence_producer(
        &mut self,
        context: &mut OperationContext<'_>,
        transactional_id: &str,
        open: TransactionMetadata,
    ) {
        let transaction_version =
            TransactionVersion::from_feature_level(context.metadata.feature_level(TRANSACTION_VERSION_FEATURE));
        // Under transaction version 2 every abort bumps the epoch, so the producer may recover from this one.
        let last_producer_epoch = Some(open.producer.epoch).filter(|_| transaction_version == TransactionVersion::V2);
        let producer = open.producer.bumped();
        let state = TransactionStatus::Prepare { commit: false };
        self.write(
            context,
            transactional_id,
            TransactionMetadata { producer, state, transaction_version, last_producer_epoch, ..open },
        );
    }
}

impl TransactionMetadata {
    /// Whether `requester` has the current producer id, or has the exhausted previous one because it missed the
    /// response with the new id.
    fn is_valid_producer_id(&self, requester: ProducerIdAndEpoch) -> bool {
        requester.id == self.producer.id
            || (Some(requester.id) == self.previous_producer_id && requester.is_exhausted())
    }
}
