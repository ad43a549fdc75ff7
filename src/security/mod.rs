//! Who a client is, by TLS and SASL, and what it may do.
//!
//! A listener's [`Guard`] is made once, at start-up, from Kafka's settings. One that cannot be honoured stops the
//! start, so a listener is never more open than its settings say. No message of this module holds a secret.

pub(crate) mod acl;
mod guard;
pub(crate) mod jaas;
pub(crate) mod sasl;
mod scram;
pub(crate) mod tls;

pub(crate) use guard::{Guard, Guards};
#[cfg(feature = "cli")]
pub(crate) use scram::SaltedPassword;
pub(crate) use scram::{Credential, Scram, ScramUser, nonce};
