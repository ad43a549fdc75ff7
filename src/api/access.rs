//! What a request touches, and the gates that may keep it from that.
//!
//! Every handler states its needs, in the terms of Kafka's ACLs. Dispatch shows them to the connection's
//! gates and to the cluster's faults before the handler runs, so both stay out of handlers.

use std::collections::BTreeMap;
use std::sync::Arc;

use uuid::Uuid;

use super::Session;
use crate::fault::{Aim, Touch};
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

/// All that one request touches.
pub(super) struct Needs<'a> {
    pub session: &'a Session,
    stated: Vec<Need>,
}

struct Need {
    /// Any one of these will do.
    operations: [Operation; 2],
    item: Item,
    /// The request fails as a whole without it.
    is_whole: bool,
}

/// A resource, or one partition of a topic.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Item {
    kind: Kind,
    name: Arc<str>,
    partition: Option<i32>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Cluster,
    Topic,
    Group,
    TransactionalId,
}

/// The parts of a request that are answered with an error and not handled.
#[derive(Clone, Default)]
pub(super) struct Refusals {
    pub whole: Option<ErrorCode>,
    items: BTreeMap<Item, ErrorCode>,
}

impl<'a> Needs<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self { session, stated: Vec::new() }
    }

    /// Without this, the whole request is refused.
    pub fn whole(&mut self, operation: Operation, resource: Resource<'_>) {
        self.either(operation, operation, resource);
    }

    /// Without either of these, the whole request is refused.
    pub fn either(&mut self, first: Operation, second: Operation, resource: Resource<'_>) {
        self.stated.push(Need { operations: [first, second], item: Item::of(resource), is_whole: true });
    }

    /// Without this, only the items on `resource` are refused. The handler asks [`super::Context::admit`] for each.
    pub fn item(&mut self, operation: Operation, resource: Resource<'_>) {
        self.stated.push(Need { operations: [operation; 2], item: Item::of(resource), is_whole: false });
    }

    /// [`Needs::item`] for each of some topics.
    pub fn topics<'b>(&mut self, operation: Operation, names: impl IntoIterator<Item = &'b str>) {
        names.into_iter().for_each(|name| self.item(operation, Resource::Topic(name)));
    }

    /// [`Needs::item`] for some partitions of a topic. The handler asks [`super::Context::admit_partition`] for each.
    pub fn partitions(&mut self, operation: Operation, topic: &str, indexes: impl IntoIterator<Item = i32>) {
        let topic = Item::of(Resource::Topic(topic));
        let need = |index| Need {
            operations: [operation; 2],
            item: Item { partition: Some(index), ..topic.clone() },
            is_whole: false,
        };
        self.stated.extend(indexes.into_iter().map(need));
    }

    /// The name of a topic that a request gives by id, or by name where the id is zero.
    pub fn name_of(&self, name: &str, id: Uuid) -> Arc<str> {
        self.session.broker.image().topic_by_id(TopicId(id)).map_or_else(|| name.into(), |topic| topic.name.clone())
    }

    /// Shows each need to the connection's gates.
    pub fn authorize(&self) -> Refusals {
        let mut refusals = Refusals::default();
        for need in &self.stated {
            let may = |operation| self.session.may(operation, need.item.resource());
            if let Err(error) = may(need.operations[0]).or_else(|_| may(need.operations[1])) {
                refusals.add(need, error);
            }
        }
        refusals
    }

    pub fn touches(&self) -> Vec<Touch<'_>> {
        self.stated.iter().filter_map(|need| need.item.touch()).collect()
    }

    /// Refuses with `error` what `aim` covers or, with `the_rest`, the items that it does not.
    pub fn refuse(&self, refusals: &mut Refusals, aim: &Aim, error: ErrorCode, the_rest: bool) {
        let is_covered = |need: &Need| aim.is_general() || need.item.touch().is_some_and(|touch| aim.covers(touch));
        let covered: Vec<_> = self.stated.iter().filter(|need| is_covered(need)).collect();
        // Kafka puts an error on the items where it can, but one about a fetch session has no items.
        let of_a_session = matches!(error, ErrorCode::FetchSessionIdNotFound | ErrorCode::InvalidFetchSessionEpoch);
        if covered.is_empty() || covered.iter().any(|need| need.is_whole) || of_a_session {
            refusals.whole = refusals.whole.or((!the_rest).then_some(error));
        } else if the_rest {
            let is_peer = |need: &&Need| !need.is_whole && need.item.kind == covered[0].item.kind && !is_covered(need);
            self.stated.iter().filter(is_peer).for_each(|need| refusals.add(need, error));
        } else {
            covered.into_iter().for_each(|need| refusals.add(need, error));
        }
    }
}

impl Refusals {
    pub fn admit(&self, resource: Resource<'_>, partition: Option<i32>) -> Result<(), ErrorCode> {
        if self.items.is_empty() {
            return Ok(());
        }
        self.items.get(&Item { partition, ..Item::of(resource) }).map_or(Ok(()), |error| Err(*error))
    }

    fn add(&mut self, need: &Need, error: ErrorCode) {
        if need.is_whole {
            self.whole.get_or_insert(error);
        } else {
            self.items.entry(need.item.clone()).or_insert(error);
        }
    }
}

impl Item {
    fn of(resource: Resource<'_>) -> Self {
        let (kind, name) = match resource {
            Resource::Cluster => (Kind::Cluster, ""),
            Resource::Topic(name) => (Kind::Topic, name),
            Resource::Group(name) => (Kind::Group, name),
            Resource::TransactionalId(name) => (Kind::TransactionalId, name),
        };
        Self { kind, name: name.into(), partition: None }
    }

    fn resource(&self) -> Resource<'_> {
        match self.kind {
            Kind::Cluster => Resource::Cluster,
            Kind::Topic => Resource::Topic(&self.name),
            Kind::Group => Resource::Group(&self.name),
            Kind::TransactionalId => Resource::TransactionalId(&self.name),
        }
    }

    fn touch(&self) -> Option<Touch<'_>> {
        match self.kind {
            Kind::Topic => Some(Touch::Topic(&self.name, self.partition)),
            Kind::Group => Some(Touch::Group(&self.name)),
            Kind::Cluster | Kind::TransactionalId => None,
        }
    }
}

impl Resource<'_> {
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
}
