//! The code that AlterConfigs and IncrementalAlterConfigs share, like Kafka's `ConfigAdminManager`. Each resource
//! succeeds or fails on its own.

use super::{BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP, TOPIC, acl_resource, is_resource_type, loggers};
use crate::api::convert::count_occurrences;
use crate::api::{self, RequestContext, RequiredAcls};
use crate::broker::Broker;
use crate::config::{AlterConfigOp, ConfigAlteration, invalid_request};
use crate::controller::{ConfigResource, MetadataTransaction};
use crate::release::switches::security::BROKER_CONFIGS_ARE_AUTHORIZED_FIRST;
use crate::wire::{BrokerId, ErrorCode, KafkaError};

/// The wire codes of the config operations.
pub(super) const SET: i8 = 0;
pub(super) const DELETE: i8 = 1;
pub(super) const APPEND: i8 = 2;
pub(super) const SUBTRACT: i8 = 3;

/// The changes that a request makes to one resource.
pub(super) struct Change<'a> {
    pub resource_type: i8,
    pub name: &'a str,
    pub edits: Vec<Edit<'a>>,
    /// If true, the configs that no edit names are kept. If false, they are removed.
    pub incremental: bool,
}

pub(super) struct Edit<'a> {
    pub name: &'a str,
    pub operation: i8,
    pub value: Option<&'a str>,
}

pub(super) fn require_alter_configs<'a>(acls: &mut RequiredAcls<'_>, changes: impl Iterator<Item = Change<'a>>) {
    changes.for_each(|change| {
        acls.require_for_items(api::AclOperation::AlterConfigs, acl_resource(change.resource_type, change.name))
    });
}

/// Applies `changes` in one metadata change, and returns a result for each, in order.
pub(super) fn alter_all<'a>(
    context: &RequestContext<'_>,
    changes: impl Iterator<Item = Change<'a>>,
    validate_only: bool,
) -> Result<Vec<Result<(), KafkaError>>, KafkaError> {
    let changes = Vec::from_iter(changes);
    let occurrences = count_occurrences(changes.iter().map(|change| (change.resource_type, change.name)));
    context.change_metadata(validate_only, |transaction| {
        let alter = |change: &Change<'_>| match occurrences[&(change.resource_type, change.name)] {
            1 => change.apply(context, transaction, validate_only),
            _ => Err(invalid_request("Each resource must appear at most once.")),
        };
        changes.iter().map(alter).collect()
    })
}

pub(super) fn node_id(name: &str) -> Result<BrokerId, KafkaError> {
    name.parse().map(BrokerId).map_err(|_| invalid_request(format!("Node id must be an integer, but it is: {name}")))
}

impl Change<'_> {
    fn apply(
        &self,
        context: &RequestContext<'_>,
        transaction: &mut MetadataTransaction<'_>,
        validate_only: bool,
    ) -> Result<(), KafkaError> {
        self.validate_edits()?;
        let authorized = context.authorize(acl_resource(self.resource_type, self.name));
        if self.resource_type == BROKER_LOGGER && self.incremental {
            authorized?;
            return loggers::alter(context.broker, self.name, &self.edits, validate_only);
        }
        if self.resource_type == BROKER && context.kafka_version().has(BROKER_CONFIGS_ARE_AUTHORIZED_FIRST) {
            authorized?;
        }
        let resource = self.resource(context.broker)?;
        let alter = |transaction: &mut MetadataTransaction<'_>| {
            transaction.alter_configs(resource, &self.alteration()?, &context.broker.config())
        };
        let Err(denial) = authorized else { return alter(transaction) };
        // Kafka's broker validates its own configs before it forwards the request to the controller, which checks the
        // ACLs. So INVALID_REQUEST takes precedence over an authorization error.
        let dry_run = (self.resource_type == BROKER)
            .then(|| alter(&mut MetadataTransaction::new(transaction.image, &context.broker.host)));
        let validation_error = dry_run.and_then(Result::err).filter(|error| error.code == ErrorCode::InvalidRequest);
        Err(validation_error.unwrap_or_else(|| KafkaError::with_default_message(denial)))
    }

    /// Rejects duplicate config names, and null values for anything but DELETE.
    fn validate_edits(&self) -> Result<(), KafkaError> {
        if count_occurrences(self.edits.iter().map(|edit| edit.name)).len() < self.edits.len() {
            return Err(invalid_request("Error due to duplicate config keys"));
        }
        let valueless = self.edits.iter().filter(|edit| edit.value.is_none() && edit.operation != DELETE);
        match valueless.map(|edit| edit.name).collect::<Vec<_>>() {
            names if names.is_empty() => Ok(()),
            names => Err(invalid_request(format!("Null value not supported for : {}", names.join(", ")))),
        }
    }

    /// Returns the resource to alter. A broker rejects changes to another broker's configs.
    fn resource(&self, broker: &Broker) -> Result<ConfigResource, KafkaError> {
        let Self { resource_type, name, .. } = *self;
        match resource_type {
            TOPIC => Ok(ConfigResource::Topic(name.to_owned())),
            GROUP if is_resource_type(broker.services.kafka_version, GROUP) => {
                Ok(ConfigResource::Group(name.to_owned()))
            }
            CLIENT_METRICS => Ok(ConfigResource::ClientMetrics(name.to_owned())),
            BROKER if name.is_empty() => Ok(ConfigResource::Broker(None)),
            BROKER if node_id(name)? == broker.id => Ok(ConfigResource::Broker(Some(broker.id))),
            BROKER => {
                Err(invalid_request(format!("Unexpected broker id, expected {}, but received {name}", broker.id)))
            }
            _ => Err(invalid_request(format!("Unknown resource type {resource_type}"))),
        }
    }

    fn alteration(&self) -> Result<ConfigAlteration, KafkaError> {
        let edits = self.edits.iter();
        if self.incremental {
            edits
                .map(|edit| Ok((edit.name.to_owned(), edit.operation()?)))
                .collect::<Result<_, _>>()
                .map(ConfigAlteration::Incremental)
        } else {
            Ok(ConfigAlteration::Replace(edits.map(|edit| (edit.name.to_owned(), edit.text())).collect()))
        }
    }
}

impl Edit<'_> {
    fn operation(&self) -> Result<AlterConfigOp, KafkaError> {
        match self.operation {
            SET => Ok(AlterConfigOp::Set(self.text())),
            DELETE => Ok(AlterConfigOp::Delete),
            APPEND => Ok(AlterConfigOp::Append(self.text())),
            SUBTRACT => Ok(AlterConfigOp::Subtract(self.text())),
            unknown => Err(invalid_request(format!("Unknown operations type {unknown}"))),
        }
    }

    fn text(&self) -> String {
        self.value.unwrap_or_default().to_owned()
    }
}
