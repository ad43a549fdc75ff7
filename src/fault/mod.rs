//! Fault injection: making chosen requests fail, wait or lose their connection, so that applications can be tested
//! against it.
//!
//! A [`Fault`] is plain data: which requests it matches, what it does, and how often. The library, the HTTP API and the
//! command line all use that type. Adding a fault validates it into a [`FaultRule`]. The request pipeline then shows
//! each request to the [`FaultInjector`], and carries out the [`FaultAction`]s that it returns.

mod delay;
mod duration;
mod injector;
mod names;
mod registry;
mod rule;

use std::time::Duration;

pub(crate) use delay::{DelayOutcome, InjectedDelay};
pub(crate) use duration::HumanDuration;
pub(crate) use injector::FaultInjector;
pub(crate) use names::{api_name, closest_match, error_name, known_errors};
pub(crate) use registry::{RegistryApi, RegistryFaultAction, RegistryRequestInfo};
pub(crate) use rule::{FaultAction, FaultFilter, FaultRule, FaultTarget, RequestInfo, RequestResource, ServedApi};
use serde::{Deserialize, Serialize};

/// A failure to inject into the requests that match it. By default it matches every request, and fires once.
///
/// ```
/// use ottla::Fault;
///
/// let kafka = ottla::Cluster::builder().start()?;
/// kafka.add_fault(Fault::error("NOT_LEADER_OR_FOLLOWER").api("Produce").topic("orders").times(3))?;
/// let lost = kafka.add_fault(Fault::lose_reply().api("OffsetCommit").group("billing"))?;
/// assert_eq!(kafka.faults().len(), 2);
/// kafka.clear_fault(lost)?;
/// # Ok::<(), ottla::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "http", schemars(description = "What a fault matches, its one action, and how often it fires."))]
#[serde(deny_unknown_fields)]
#[must_use = "a fault does nothing until it is added to a cluster"]
pub struct Fault {
    /// Matches one API, by Kafka's name.
    pub(crate) api: Option<String>,
    pub(crate) topic: Option<String>,
    pub(crate) partition: Option<i32>,
    pub(crate) group: Option<String>,
    pub(crate) client_id: Option<String>,
    pub(crate) broker: Option<i32>,
    /// Answers with this Kafka error.
    pub(crate) error: Option<String>,
    /// With `error`, the request takes effect all the same.
    #[serde(default)]
    pub(crate) applied: bool,
    /// Holds the request back.
    pub(crate) delay: Option<HumanDuration>,
    /// Closes the connection before the request takes effect.
    #[serde(default)]
    pub(crate) disconnect: bool,
    /// Closes the connection after the request has taken effect.
    #[serde(default)]
    pub(crate) lose_reply: bool,
    /// Fires this often. The default is once.
    pub(crate) times: Option<u64>,
    #[serde(default)]
    pub(crate) always: bool,
    /// Fires on this share of the matching requests, above 0 and up to 1.
    pub(crate) probability: Option<f64>,
}

/// A fault that was added to a cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct AddedFault {
    /// What [`Cluster::clear_fault`](crate::Cluster::clear_fault) takes.
    #[cfg_attr(feature = "http", schemars(description = "Names it until it is cleared."))]
    pub id: u64,
    /// How many requests it has struck.
    pub fired: u64,
    /// As it was given.
    pub fault: Fault,
}

/// What the fault does.
impl Fault {
    /// Responds with the Kafka error of this name, such as `NOT_LEADER_OR_FOLLOWER`, in any letter case. The request
    /// has no effect. For the schema registry, the name is an HTTP status or an error code, such as `"50001"`.
    pub fn error(name: impl Into<String>) -> Self {
        Self { error: Some(name.into()), ..Self::BLANK }
    }

    /// Delays the request, and so also the later requests on its connection. The delay is capped at one day.
    pub fn delay(duration: Duration) -> Self {
        Self { delay: Some(HumanDuration(HumanDuration(duration).capped())), ..Self::BLANK }
    }

    /// Closes the connection before the request takes effect.
    pub fn disconnect() -> Self {
        Self { disconnect: true, ..Self::BLANK }
    }

    /// Lets the request take effect, then closes the connection without sending the response.
    pub fn lose_reply() -> Self {
        Self { lose_reply: true, ..Self::BLANK }
    }

    /// Lets the request take effect even though its response is an [`error`](Self::error).
    pub fn applied(self) -> Self {
        Self { applied: true, ..self }
    }

    const BLANK: Self = Self {
        api: None,
        topic: None,
        partition: None,
        group: None,
        client_id: None,
        broker: None,
        error: None,
        applied: false,
        delay: None,
        disconnect: false,
        lose_reply: false,
        times: None,
        always: false,
        probability: None,
    };
}

/// Which requests it matches. A request must meet every condition.
impl Fault {
    /// Only requests of this API, such as `Produce`, in any letter case.
    ///
    /// `SchemaRegistry` matches every request to the schema registry, and `RegisterSchema`, `LookUpSchema` and
    /// `GetSchema` match those of one kind. No other fault applies to the registry.
    pub fn api(self, name: impl Into<String>) -> Self {
        Self { api: Some(name.into()), ..self }
    }

    /// Only requests for this topic. An error does not affect the other topics in the request.
    pub fn topic(self, name: impl Into<String>) -> Self {
        Self { topic: Some(name.into()), ..self }
    }

    /// Only requests for this partition. An error does not affect the other partitions in the request.
    pub fn partition(self, index: i32) -> Self {
        Self { partition: Some(index), ..self }
    }

    /// Only requests for this consumer group.
    pub fn group(self, id: impl Into<String>) -> Self {
        Self { group: Some(id.into()), ..self }
    }

    /// Only requests with this `client.id`.
    pub fn client_id(self, id: impl Into<String>) -> Self {
        Self { client_id: Some(id.into()), ..self }
    }

    /// Only requests to this broker.
    pub fn broker(self, id: i32) -> Self {
        Self { broker: Some(id), ..self }
    }
}

/// How often it fires. Choose at most one.
impl Fault {
    /// On the next `count` requests that match.
    pub fn times(self, count: u64) -> Self {
        Self { times: Some(count), ..self }
    }

    /// On every request that matches, until it is cleared.
    pub fn always(self) -> Self {
        Self { always: true, ..self }
    }

    /// On each matching request with this probability (above 0 and at most 1), until it is cleared.
    pub fn probability(self, share: f64) -> Self {
        Self { probability: Some(share), ..self }
    }
}
