//! Faults for the requests of the schema registry. A fault is one of these if its `api` is a [`RegistryApi`].

use super::names::normalize;
use super::{Fault, InjectedDelay};

/// A kind of request to the registry.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RegistryApi {
    /// In a fault, every request. In a request, one of none of the other kinds.
    Any,
    Register,
    /// Finds the version that has a given schema.
    LookUp,
    /// Reads a schema by its id, its GUID, or its subject and version.
    Get,
}

/// The properties of a registry request that a fault can match on.
pub(crate) struct RegistryRequestInfo<'a> {
    pub api: RegistryApi,
    /// The subject in its path or its query, without the context. It is empty if there is none.
    pub subject: &'a str,
}

/// What a fault does to one request to the registry.
pub(crate) enum RegistryFaultAction {
    Error { code: u32, applied: bool },
    Delay(InjectedDelay),
    Disconnect,
    LoseResponse,
}

/// The resolved names of a fault for the registry.
pub(super) struct RegistryRule {
    api: RegistryApi,
    error: Option<u32>,
}

impl RegistryApi {
    pub const NAMES: [(&str, Self); 4] = [
        ("SchemaRegistry", Self::Any),
        ("RegisterSchema", Self::Register),
        ("LookUpSchema", Self::LookUp),
        ("GetSchema", Self::Get),
    ];

    fn from_name(name: &str) -> Option<Self> {
        Self::NAMES.into_iter().find(|(known, _)| normalize(known) == normalize(name)).map(|(_, api)| api)
    }
}

impl RegistryRule {
    /// Returns `None` if the fault is not for the registry.
    pub fn validate(fault: &Fault) -> Result<Option<Self>, String> {
        let Some(api) = fault.api.as_deref().and_then(RegistryApi::from_name) else { return Ok(None) };
        let conditions = [
            ("partition", fault.partition.is_some()),
            ("group", fault.group.is_some()),
            ("client_id", fault.client_id.is_some()),
            ("broker", fault.broker.is_some()),
        ];
        if let Some((field, _)) = conditions.into_iter().find(|(_, is_given)| *is_given) {
            return Err(format!("{field}: the registry's requests have none, so the fault would never fire"));
        }
        let parse = |text: &str| {
            text.trim().parse::<u32>().ok().filter(|code| matches!(code, 400..600 | 40000..60000)).ok_or_else(|| {
                format!(
                    "error: for the registry, give an HTTP status such as 503 or a code such as 50001, not {text:?}"
                )
            })
        };
        Ok(Some(Self { api, error: fault.error.as_deref().map(parse).transpose()? }))
    }

    /// A fault's topic matches the subjects that serializers name after it.
    pub fn matches(&self, fault: &Fault, request: &RegistryRequestInfo<'_>) -> bool {
        let is_named_after = |topic: &str| matches!(request.subject.strip_prefix(topic), Some("-key" | "-value"));
        [RegistryApi::Any, request.api].contains(&self.api) && fault.topic.as_deref().is_none_or(is_named_after)
    }

    pub fn action(&self, fault: &Fault, delay: Option<InjectedDelay>) -> RegistryFaultAction {
        match (self.error, delay) {
            (Some(code), _) => RegistryFaultAction::Error { code, applied: fault.applied },
            (_, Some(delay)) => RegistryFaultAction::Delay(delay),
            _ if fault.disconnect => RegistryFaultAction::Disconnect,
            _ => RegistryFaultAction::LoseResponse,
        }
    }
}
