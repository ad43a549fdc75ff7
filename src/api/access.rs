//! What a request touches, and the gates that may keep it from that.
//!
//! Every handler states its needs, in the terms of Kafka's ACLs. Dispatch shows each need to the
//! connection's gates before the handler runs, so authorization and injected faults stay out of handlers.

use uuid::Uuid;

use super::Session;
use crate::wire::{ErrorCode, TopicId};

/// With the codes of Kafka's `AclOperation`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Operation {
    Read = 3,
    Write = 4,
    Create = 5,
    Delete = 6,
    Alter = 7,
    Describe = 8,
    ClusterAction = 9,
    DescribeConfigs = 10,
    AlterConfigs = 11,
    IdempotentWrite = 12,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Resource<'a> {
    Cluster,
    Topic(&'a str),
    Group(&'a str),
    TransactionalId(&'a str),
}

pub(crate) trait Gate: Send + Sync {
    /// The error to answer with, if `session` may not do this.
    fn check(&self, session: &Session, operation: Operation, resource: Resource<'_>) -> Result<(), ErrorCode>;
}

/// Takes a request's needs, and keeps those that were refused.
pub(super) struct Needs<'a> {
    session: &'a Session,
    refusals: Refusals,
}

#[derive(Default)]
pub(super) struct Refusals {
    pub whole: Option<ErrorCode>,
    items: Vec<(std::mem::Discriminant<Resource<'static>>, String, ErrorCode)>,
}

impl<'a> Needs<'a> {
    /// With no gate, nothing is asked.
    pub fn screen(session: &'a Session, state_needs: impl FnOnce(&mut Self)) -> Refusals {
        let mut needs = Self { session, refusals: Refusals::default() };
        if !session.gates.is_empty() {
            state_needs(&mut needs);
        }
        needs.refusals
    }

    /// Without this, the whole request is refused.
    pub fn whole(&mut self, operation: Operation, resource: Resource<'_>) {
        self.refusals.whole = self.refusals.whole.or(self.session.may(operation, resource).err());
    }

    /// Without either of these, the whole request is refused.
    pub fn either(&mut self, first: Operation, second: Operation, resource: Resource<'_>) {
        if self.session.may(first, resource).is_err() {
            self.whole(second, resource);
        }
    }

    /// Without this, only the items on `resource` are refused. The handler asks [`super::Context::admit`] for each.
    pub fn item(&mut self, operation: Operation, resource: Resource<'_>) {
        if let Err(error) = self.session.may(operation, resource) {
            let (kind, name) = resource.parts();
            self.refusals.items.push((kind, name.to_owned(), error));
        }
    }

    /// [`Needs::item`] for each of some topics.
    pub fn topics<'b>(&mut self, operation: Operation, names: impl IntoIterator<Item = &'b str>) {
        names.into_iter().for_each(|name| self.item(operation, Resource::Topic(name)));
    }

    /// [`Needs::item`] for a topic that is given by id, or by name where the id is zero.
    pub fn topic(&mut self, operation: Operation, name: &str, id: Uuid) {
        let image = self.session.broker.image();
        self.item(operation, Resource::Topic(image.topic_by_id(TopicId(id)).map_or(name, |topic| &topic.name)));
    }
}

impl Refusals {
    pub fn admit(&self, resource: Resource<'_>) -> Result<(), ErrorCode> {
        let refusal = self.items.iter().find(|(kind, name, _)| (*kind, name.as_str()) == resource.parts());
        refusal.map_or(Ok(()), |(_, _, error)| Err(*error))
    }
}

impl<'a> Resource<'a> {
    /// The operations that Kafka reports as authorized or not on this kind of resource.
    pub(super) fn operations(self) -> &'static [Operation] {
        use Operation::*;
        match self {
            Self::Cluster => &[Create, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite],
            Self::Topic(_) => &[Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs],
            Self::Group(_) => &[Read, Delete, Describe, DescribeConfigs, AlterConfigs],
            Self::TransactionalId(_) => &[Write, Describe],
        }
    }

    fn parts(self) -> (std::mem::Discriminant<Resource<'static>>, &'a str) {
        let (kind, name) = match self {
            Self::Cluster => (Resource::Cluster, ""),
            Self::Topic(name) => (Resource::Topic(""), name),
            Self::Group(name) => (Resource::Group(""), name),
            Self::TransactionalId(name) => (Resource::TransactionalId(""), name),
        };
        (std::mem::discriminant(&kind), name)
    }
}
