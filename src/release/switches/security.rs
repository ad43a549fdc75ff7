//! Differences in authentication and authorization.

use super::Switch;
use crate::release::KafkaVersion::{V3_9, V4_1, V4_4};

/// The parts of an unsecured JWT are read as Base64url. Other releases read the standard alphabet, and so reject the few
/// tokens that contain `-` or `_`.
pub(crate) const TOKENS_ARE_BASE64_URL: Switch = Switch(&[V4_4]);
/// An ACL's host may be a range of addresses in CIDR notation, and may not be empty (KIP-1276).
pub(crate) const ACL_HOSTS_MAY_BE_RANGES: Switch = Switch(&[V4_4]);
/// An ACL may have the operation TWO_PHASE_COMMIT (KIP-939).
pub(crate) const ACLS_HAVE_TWO_PHASE_COMMIT: Switch = Switch(&[V4_1, V4_4]);
/// The message of CLUSTER_AUTHORIZATION_FAILED does not name the operation.
pub(crate) const DENIALS_NAME_NO_OPERATION: Switch = Switch(&[V3_9]);
/// A broker authorizes a change to broker configs before it validates it.
pub(crate) const BROKER_CONFIGS_ARE_AUTHORIZED_FIRST: Switch = Switch(&[V4_4]);
/// SCRAM's final message need only end with the server's nonce. librdkafka before 2.6.1 puts its own nonce in front of it.
pub(crate) const SCRAM_NONCE_MAY_HAVE_A_PREFIX: Switch = Switch(&[V3_9]);
