//! How a request about committed offsets names a topic.

use uuid::Uuid;

use crate::api::{AclOperation, RequiredAcls};
use crate::controller::{MetadataImage, TopicImage};
use crate::wire::messages::TopicName;
use crate::wire::{ErrorCode, TopicId};

/// A topic's name, or in the latest versions of a request its id. The response names it in the same way.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::api) enum TopicKey<'a> {
    Name(&'a TopicName),
    Id(Uuid),
}

impl<'a> TopicKey<'a> {
    pub fn new(name: &'a TopicName, id: Uuid, uses_topic_ids: bool) -> Self {
        if uses_topic_ids { Self::Id(id) } else { Self::Name(name) }
    }

    /// Returns the `name` and `topic_id` fields of a response.
    pub fn to_wire(self) -> (TopicName, Uuid) {
        match self {
            Self::Name(name) => (name.clone(), Uuid::nil()),
            Self::Id(id) => (TopicName::default(), id),
        }
    }

    /// Returns the name by which the topic is authorized, and the topic if it exists. An unknown id has no name, so it
    /// fails whatever the ACLs say.
    pub fn resolve(self, image: &'a MetadataImage) -> Result<(&'a str, Option<&'a TopicImage>), ErrorCode> {
        match self {
            Self::Name(name) => Ok((name.as_str(), image.topic(name))),
            Self::Id(id) => {
                let topic = image.topic_by_id(TopicId(id)).ok_or(ErrorCode::UnknownTopicId)?;
                Ok((&topic.name, Some(topic)))
            }
        }
    }

    /// Requires an ACL for these partitions of the topic.
    pub fn require(self, acls: &mut RequiredAcls<'_>, operation: AclOperation, indexes: impl IntoIterator<Item = i32>) {
        let image = acls.session.broker.image();
        if let Ok((name, _)) = self.resolve(&image) {
            acls.require_for_partitions(operation, name, indexes);
        }
    }
}
