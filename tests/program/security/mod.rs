//! SASL and TLS: the flags, Kafka's settings, and what is refused. The SASL exchange itself is in the conformance scenarios.

mod certificates;
mod client;
mod sasl;
mod tls;
