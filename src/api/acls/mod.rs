//! The ACL APIs, which answer as those of a Kafka without an authorizer.

mod create_acls;
mod delete_acls;
mod describe_acls;

use kafka_protocol::messages::{CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest};

use super::context::Delivery;
use super::{Context, Row};
use crate::wire::{ErrorCode, KafkaError};

pub(super) const ROWS: &[Row] =
    &[Row::of::<DescribeAclsRequest>(), Row::of::<CreateAclsRequest>(), Row::of::<DeleteAclsRequest>()];

/// `codes` are the request's resource types, pattern types, operations and permissions. Kafka takes
/// one that is 0, "unknown", for an undecodable request.
fn security_disabled(context: &mut Context<'_>, mut codes: impl Iterator<Item = i8>, message: &str) -> KafkaError {
    if codes.any(|code| code == 0) {
        context.delivery = Delivery::Close("an ACL has a part of the kind UNKNOWN".to_owned());
    }
    KafkaError::new(ErrorCode::SecurityDisabled, message)
}
