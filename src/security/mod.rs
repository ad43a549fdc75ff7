//! Authentication (TLS and SASL) and authorization (ACLs).
//!
//! Each listener's [`ListenerSecurity`] is built once, at start-up, from Kafka's properties. A property that Ottla
//! cannot honour fails the start, so a listener is never more open than its configuration says. No error or log message
//! of this module contains a secret.

pub(crate) mod acl;
pub(crate) mod jaas;
mod listener;
pub(crate) mod sasl;
mod scram;
pub(crate) mod tls;
mod tls_self_test;

pub(crate) use listener::{ListenerSecurity, SecurityByListener};
pub(crate) use scram::SaltedPassword;
pub(crate) use scram::{ScramCredential, ScramMechanism, ScramUser, nonce};
