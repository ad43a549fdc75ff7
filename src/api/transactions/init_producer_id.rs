//! InitProducerId. From version 3 a producer may name the id and epoch that it has.

use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

use crate::api::{Context, Handler, Needs, Operation, Resource};
use crate::wire::{ErrorCode, KafkaError};

impl Handler for InitProducerIdRequest {
    fn needs(&self, needs: &mut Needs<'_>) {
        match &self.transactional_id {
            Some(id) => needs.whole(Operation::Write, Resource::TransactionalId(id)),
            None => needs.whole(Operation::IdempotentWrite, Resource::Cluster),
        }
    }

    fn refuse(&self, _: &mut Context<'_>, error: &KafkaError) -> InitProducerIdResponse {
        InitProducerIdResponse::default().with_error_code(error.code.code()).with_producer_epoch(-1)
    }

    async fn handle(&self, context: &mut Context<'_>) -> Result<InitProducerIdResponse, KafkaError> {
        if (self.producer_id == -1) != (self.producer_epoch == -1) {
            return Err(ErrorCode::InvalidRequest.into());
        }
        match self.transactional_id.as_ref().map(|id| id.as_str()) {
            None => Ok(InitProducerIdResponse::default().with_producer_id(context.broker.next_producer_id()?.0.into())),
            Some("") => Err(ErrorCode::InvalidRequest.into()),
            Some(id) => {
                tracing::warn!("refused the transactional id {id:?}: transactions are not supported");
                Err(ErrorCode::UnsupportedVersion.into())
            }
        }
    }
}
