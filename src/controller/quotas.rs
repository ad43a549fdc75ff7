//! Validates, stores and lists client quotas, like Kafka's `ClientQuotaControlManager`. The module `quota` enforces them.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::{MetadataImage, MetadataRecord, MetadataTransaction, QuotaEntity};
use crate::config::{ConfigType, invalid_request};
use crate::java::hash_map_order;
use crate::wire::{ErrorCode, KafkaError};

const IP: &str = "ip";
const ENTITY_TYPES: [&str; 3] = ["user", "client-id", IP];

const ADDRESS_QUOTAS: &[(&str, ConfigType)] = &[("connection_creation_rate", ConfigType::Int)];
const CLIENT_QUOTAS: &[(&str, ConfigType)] = &[
    ("producer_byte_rate", ConfigType::Long),
    ("consumer_byte_rate", ConfigType::Long),
    ("request_percentage", ConfigType::Double),
    ("controller_mutation_rate", ConfigType::Double),
];

impl MetadataTransaction<'_> {
    /// Sets the given quotas of an entity, and removes those whose value is None.
    pub fn alter_quotas(
        &mut self,
        entity: &QuotaEntity,
        changes: &BTreeMap<&str, Option<f64>>,
    ) -> Result<(), KafkaError> {
        let allowed = allowed_quotas(entity)?;
        let current = self.image.quotas.get(entity).cloned().unwrap_or_default();
        let mut quotas = current.clone();
        for (&key, &value) in changes {
            quotas.remove(key);
            if let Some(value) = value {
                check_quota(allowed, key, value).map_err(invalid_request)?;
                quotas.insert(key.to_owned(), value);
            }
        }
        if quotas != current {
            self.add_within_limit([MetadataRecord::ClientQuotas { entity: entity.clone(), quotas }])?;
        }
        Ok(())
    }
}

fn allowed_quotas(entity: &QuotaEntity) -> Result<&'static [(&'static str, ConfigType)], KafkaError> {
    let mut parts = Vec::from_iter(entity);
    hash_map_order::sort_presized(&mut parts, |(entity_type, _)| entity_type);
    for (entity_type, name) in parts {
        if !ENTITY_TYPES.contains(&entity_type.as_str()) {
            return Err(invalid_request(format!("Unhandled client quota entity type: {entity_type}")));
        }
        if name.as_deref() == Some("") {
            return Err(invalid_request(format!("Empty {entity_type} not supported")));
        }
    }
    match entity.get(IP) {
        None if entity.is_empty() => Err(invalid_request("Invalid empty client quota entity")),
        None => Ok(CLIENT_QUOTAS),
        // Kafka's message lacks the space too.
        Some(_) if entity.len() > 1 => Err(invalid_request(
            "Invalid quota entity combination, IP entity shouldnot be combined with User or ClientId",
        )),
        // Kafka resolves the host name here, but this controller does no I/O.
        Some(Some(host)) if host != "localhost" && host.parse::<IpAddr>().is_err() => {
            Err(invalid_request(format!("{host} is not a valid IP or resolvable host.")))
        }
        Some(_) => Ok(ADDRESS_QUOTAS),
    }
}

fn check_quota(allowed: &[(&str, ConfigType)], key: &str, value: f64) -> Result<(), String> {
    let (_, kind) =
        allowed.iter().find(|quota| quota.0 == key).ok_or_else(|| format!("Invalid configuration key {key}"))?;
    match kind {
        _ if value <= 0.0 => Err(format!("Quota {key} must be greater than 0")),
        ConfigType::Int if value > i32::MAX.into() => Err(format!("Proposed value for {key} is too large for an INT.")),
        ConfigType::Long if value > i64::MAX as f64 => {
            Err(format!("Proposed value for {key} is too large for a LONG."))
        }
        ConfigType::Int | ConfigType::Long if value.fract() > 1e-6 => {
            Err(format!("{key} cannot be a fractional value."))
        }
        // The metadata log is JSON, which cannot hold NaN or infinity.
        _ if !value.is_finite() => Err(format!("Quota {key} must be a finite number")),
        _ => Ok(()),
    }
}

/// Which names a filter accepts for one entity type.
#[derive(Clone, Copy)]
pub(crate) enum NameFilter<'a> {
    /// Exactly this name. None is the default entity.
    Exactly(Option<&'a str>),
    Any,
}

/// The filter of a DescribeClientQuotas request.
pub(crate) struct QuotaFilter<'a> {
    components: BTreeMap<&'a str, NameFilter<'a>>,
    /// Whether to exclude entities that have a type which the filter does not name.
    strict: bool,
}

impl<'a> QuotaFilter<'a> {
    pub fn new(strict: bool) -> Self {
        Self { components: BTreeMap::new(), strict }
    }

    /// Adds one component to the filter. Kafka reports a bad entity type before a bad name, so `name` is passed as a
    /// result and its error is returned last.
    pub fn add(&mut self, entity_type: &'a str, name: Result<NameFilter<'a>, KafkaError>) -> Result<(), KafkaError> {
        if entity_type.is_empty() {
            return Err(invalid_request("Invalid empty entity type."));
        }
        if self.components.contains_key(entity_type) {
            return Err(invalid_request(format!(
                "Entity type {entity_type} cannot appear more than once in the filter."
            )));
        }
        if !ENTITY_TYPES.contains(&entity_type) {
            return Err(KafkaError::new(
                ErrorCode::UnsupportedVersion,
                format!("Unsupported entity type {entity_type}"),
            ));
        }
        self.components.insert(entity_type, name?);
        Ok(())
    }

    pub fn select<'i>(
        &self,
        image: &'i MetadataImage,
    ) -> Result<impl Iterator<Item = (&'i QuotaEntity, &'i BTreeMap<String, f64>)>, KafkaError> {
        if self.components.contains_key(IP) && self.components.len() > 1 {
            return Err(invalid_request(
                "Invalid entity filter component combination. IP filter component should not be used with user or \
                 clientId filter component.",
            ));
        }
        Ok(image.quotas.iter().filter(|(entity, _)| self.matches(entity)))
    }

    fn matches(&self, entity: &QuotaEntity) -> bool {
        let matches = |(entity_type, filter): (&&str, &NameFilter<'_>)| match (entity.get(*entity_type), filter) {
            (None, _) => false,
            (Some(_), NameFilter::Any) => true,
            (Some(name), NameFilter::Exactly(wanted)) => name.as_deref() == *wanted,
        };
        self.components.iter().all(matches) && (!self.strict || entity.len() == self.components.len())
    }
}
