//! Validating a fault, and matching it against a request.

use super::registry::RegistryRule;
use super::{Fault, InjectedDelay, names};
use crate::config;
use crate::wire::{BrokerId, ErrorCode};

/// A validated fault, with its API and error names resolved.
pub(crate) struct FaultRule {
    pub(super) fault: Fault,
    api: Option<i16>,
    error: Option<ErrorCode>,
    target: FaultTarget,
    /// Present if the fault is for the schema registry's requests, and not for the brokers'.
    pub(super) registry: Option<RegistryRule>,
}

/// An API that the brokers serve, and what a fault can ask of its requests.
pub(crate) struct ServedApi {
    pub key: i16,
    pub filters: &'static [FaultFilter],
    /// Whether a request can take effect and still report an injected error, as `applied` asks.
    pub can_run_twice: bool,
}

/// A kind of resource that a fault can select requests by.
#[derive(PartialEq)]
pub(crate) enum FaultFilter {
    Group,
    Topic,
    Partition,
}

/// The properties of a request that a fault can match on.
pub(crate) struct RequestInfo<'a> {
    pub api: i16,
    pub client_id: &'a str,
    pub broker: BrokerId,
    pub resources: &'a [RequestResource<'a>],
}

/// A topic, a partition of a topic, or a group that a request refers to.
#[derive(Clone, Copy)]
pub(crate) enum RequestResource<'a> {
    Topic(&'a str, Option<i32>),
    Group(&'a str),
}

/// What a fault does to one request.
pub(crate) enum FaultAction {
    Error { code: ErrorCode, applied: bool, target: FaultTarget },
    Delay(InjectedDelay),
    Disconnect,
    LoseResponse,
}

/// The topics, partitions or group within a request that an injected error applies to. If no field is set, it applies
/// to the whole request.
#[derive(Clone)]
pub(crate) struct FaultTarget {
    topic: Option<String>,
    partition: Option<i32>,
    group: Option<String>,
}

impl FaultRule {
    /// Validates a fault. It fails if the fault is malformed, or if no request to this cluster could match it. The
    /// message names the field at fault.
    pub fn validate(fault: Fault, served: &[ServedApi], brokers: &[BrokerId]) -> Result<Self, String> {
        let field = |name: &'static str| move |reason| format!("{name}: {reason}");
        let keys = Vec::from_iter(served.iter().map(|api| api.key));
        let registry = RegistryRule::validate(&fault)?;
        let [api, error] = [&fault.api, &fault.error].map(|name| name.as_deref().filter(|_| registry.is_none()));
        let api = api.map(|name| names::find_api(name, &keys)).transpose().map_err(field("api"))?;
        let error = error.map(names::find_error).transpose().map_err(field("error"))?;
        if let Some(topic) = &fault.topic {
            config::check_topic_name(topic).map_err(|error| format!("topic: {error}"))?;
        }
        if let Some(id) = fault.broker.filter(|id| !brokers.contains(&BrokerId(*id))) {
            return Err(format!("broker: this cluster has no broker {id}"));
        }
        check_action_and_count(&fault)?;
        if let Some(served) = served.iter().find(|served| Some(served.key) == api) {
            check_filters_can_match(&fault, served)?;
        }
        let target = FaultTarget { topic: fault.topic.clone(), partition: fault.partition, group: fault.group.clone() };
        Ok(Self { fault, api, error, target, registry })
    }

    pub fn is_for_registry(&self) -> bool {
        self.registry.is_some()
    }

    pub(super) fn matches(&self, request: &RequestInfo<'_>) -> bool {
        let fault = &self.fault;
        let on_topic = |resource: &RequestResource<'_>| {
            matches!(resource, RequestResource::Topic(..)) && self.target.covers(*resource)
        };
        let on_group = |group: &String| {
            request.resources.iter().any(|resource| matches!(resource, RequestResource::Group(id) if id == group))
        };
        !self.is_for_registry()
            && self.api.is_none_or(|api| api == request.api)
            && fault.client_id.as_ref().is_none_or(|id| id == request.client_id)
            && fault.broker.is_none_or(|id| id == request.broker.0)
            && fault.group.as_ref().is_none_or(on_group)
            && (fault.topic.is_none() && fault.partition.is_none() || request.resources.iter().any(on_topic))
    }

    pub(super) fn action(&self, delay: Option<InjectedDelay>) -> FaultAction {
        match (self.error, delay) {
            (Some(code), _) => FaultAction::Error { code, applied: self.fault.applied, target: self.target.clone() },
            (_, Some(delay)) => FaultAction::Delay(delay),
            _ if self.fault.disconnect => FaultAction::Disconnect,
            _ => FaultAction::LoseResponse,
        }
    }
}

impl FaultTarget {
    pub fn is_whole_request(&self) -> bool {
        self.topic.is_none() && self.partition.is_none() && self.group.is_none()
    }

    /// Whether the error applies to this resource. The most specific condition decides: the partition, else the topic,
    /// else the group.
    pub fn covers(&self, resource: RequestResource<'_>) -> bool {
        let for_topics = self.topic.is_some() || self.partition.is_some();
        match resource {
            RequestResource::Topic(name, index) => {
                for_topics
                    && self.topic.as_ref().is_none_or(|topic| topic == name)
                    && self.partition.is_none_or(|at| Some(at) == index)
            }
            RequestResource::Group(id) => !for_topics && self.group.as_deref() == Some(id),
        }
    }
}

fn check_action_and_count(fault: &Fault) -> Result<(), String> {
    let given = |choices: &[bool]| choices.iter().filter(|chosen| **chosen).count();
    let reason = if given(&[fault.error.is_some(), fault.delay.is_some(), fault.disconnect, fault.lose_reply]) != 1 {
        "give exactly one of error, delay, disconnect and lose_reply"
    } else if fault.applied && fault.error.is_none() {
        "applied: it goes with error"
    } else if given(&[fault.times.is_some(), fault.always, fault.probability.is_some()]) > 1 {
        "give at most one of times, always and probability"
    } else if fault.times == Some(0) {
        "times: with 0 the fault would never fire"
    } else if fault.probability.is_some_and(|share| !(share > 0.0 && share <= 1.0)) {
        "probability: it must be above 0 and at most 1"
    } else if fault.partition.is_some_and(|index| index < 0) {
        "partition: partitions count from 0"
    } else {
        return Ok(());
    };
    Err(reason.to_owned())
}

/// Rejects a fault that filters on a topic, partition or group when requests of its API have none.
fn check_filters_can_match(fault: &Fault, api: &ServedApi) -> Result<(), String> {
    let name = names::api_name(api.key);
    let conditions = [
        ("partition", fault.partition.is_some(), FaultFilter::Partition),
        ("topic", fault.topic.is_some(), FaultFilter::Topic),
        ("group", fault.group.is_some(), FaultFilter::Group),
    ];
    match conditions.into_iter().find(|(_, given, filter)| *given && !api.filters.contains(filter)) {
        Some((field, ..)) => Err(format!("{field}: {name} is not matched by {field}, so the fault would never fire")),
        None if fault.applied && !api.can_run_twice => Err(format!("applied: {name} has no effect to apply")),
        None => Ok(()),
    }
}
