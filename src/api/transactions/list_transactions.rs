//! ListTransactions. Version 1 filters by duration, and 2 by a regex on the transactional id.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use kafka_protocol::messages::list_transactions_response::TransactionState;
use kafka_protocol::messages::{ListTransactionsRequest, ListTransactionsResponse, TransactionalId};

use crate::api::convert::text;
use crate::api::{AclOperation, Handler, RequestContext, RequiredAcls, Resource};
use crate::coordinator::group;
use crate::coordinator::transaction::{TransactionMetadata, TransactionStatus};
use crate::wire::{ErrorCode, KafkaError};

impl Handler for ListTransactionsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;

    /// No ACL is required. The response leaves out the transactional ids that the client may not describe.
    fn required_acls(&self, _: &mut RequiredAcls<'_>) {}

    fn error_response(&self, _: &mut RequestContext<'_>, error: &KafkaError) -> ListTransactionsResponse {
        ListTransactionsResponse::default().with_error_code(error.code.code())
    }

    async fn handle(&self, context: &mut RequestContext<'_>) -> Result<ListTransactionsResponse, KafkaError> {
        let pattern = self.transactional_id_pattern.as_deref().filter(|pattern| !pattern.is_empty());
        let pattern = pattern.map(group::compile_pattern).transpose().or(Err(ErrorCode::InvalidRegularExpression))?;
        let states = BTreeSet::from_iter(&self.state_filters);
        let producers = BTreeSet::from_iter(&self.producer_id_filters);
        let now_ms = context.broker.host.now().wall_ms;
        let matches_filters = |transaction: &TransactionMetadata| {
            let age_ms = now_ms.saturating_sub(transaction.start_ms.unwrap_or(-1));
            (states.is_empty() || states.contains(&&transaction.state.name().into()))
                && (producers.is_empty() || producers.contains(&&transaction.producer.id.0.into()))
                && (self.duration_filter < 0 || age_ms > self.duration_filter)
        };
        let shards = context.broker.transactions.runtime.read_all(|view| {
            let matching = view.committed.all().filter(|(_, transaction)| matches_filters(transaction));
            Vec::from_iter(matching.map(|(id, transaction)| listing(id, transaction)))
        });
        let listed = shards.await?.into_iter().flatten().filter(|TransactionState { transactional_id: id, .. }| {
            pattern.as_ref().is_none_or(|pattern| pattern.is_match(id.as_bytes()))
                && context.session.authorize(AclOperation::Describe, Resource::TransactionalId(id)).is_ok()
        });
        let unknown = states.iter().copied().filter(|name| !TransactionStatus::NAMES.contains(&name.as_str()));
        Ok(ListTransactionsResponse::default()
            .with_unknown_state_filters(unknown.cloned().collect())
            .with_transaction_states(listed.collect()))
    }

    fn error_codes(response: &ListTransactionsResponse) -> impl IntoIterator<Item = i16> {
        [response.error_code]
    }
}

fn listing(id: &str, transaction: &TransactionMetadata) -> TransactionState {
    TransactionState::default()
        .with_transactional_id(TransactionalId(text(id)))
        .with_producer_id(transaction.producer.id.0.into())
        .with_transaction_state(transaction.state.name().into())
}
