//! What a member does under any protocol: it finds its coordinator, loses some responses, and holds a lease.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use kafka_protocol::messages::ConsumerGroupHeartbeatRequest;
use kafka_protocol::protocol::{Request, StrBytes};
use tokio::time::{Instant, sleep};

use super::connection::Connection;
use super::owners::{Owners, Partitions};
use super::{HEARTBEAT_INTERVAL, REBALANCE_TIMEOUT, SESSION_TIMEOUT, classic, consumer, streams};
use crate::broker::Broker;
use crate::cluster::simulation::world::World;
use crate::controller::OFFSETS_TOPIC;
use crate::coordinator::group::MemberOverview;
use crate::wire::ErrorCode;

/// One response in this many is lost, together with its connection.
const RESPONSES_PER_LOSS: usize = 15;

#[derive(Clone, Copy, Debug)]
pub enum GroupProtocol {
    /// The classic protocol, with eager rebalancing.
    Classic,
    /// KIP-848.
    Consumer,
    /// KIP-1071.
    Streams,
}

pub struct SimulatedMember {
    pub world: Rc<World>,
    owners: Rc<Owners>,
    application: usize,
    /// The member id, or an empty string while the member has none.
    id: RefCell<String>,
    connection: RefCell<Option<Connection>>,
    /// The member id for which the current connection last received a response.
    confirmed_id: RefCell<Option<String>>,
    /// How many times `expire group` has evicted the member.
    evictions: Cell<usize>,
    is_leaving: Cell<bool>,
    loses_responses: Cell<bool>,
}

/// The state when a heartbeat was sent. The lease that the heartbeat renews starts at that time.
#[derive(Clone, Copy)]
pub struct HeartbeatSent {
    at: Instant,
    evictions: usize,
    exemptions: usize,
}

impl SimulatedMember {
    pub fn new(world: Rc<World>, owners: Rc<Owners>, application: usize) -> Self {
        Self {
            world,
            owners,
            application,
            id: RefCell::default(),
            connection: RefCell::default(),
            confirmed_id: RefCell::default(),
            evictions: Cell::new(0),
            is_leaving: Cell::new(false),
            loses_responses: Cell::new(true),
        }
    }

    /// Runs the member until it has left the group.
    pub async fn run(self: Rc<Self>, protocol: GroupProtocol) {
        match protocol {
            GroupProtocol::Classic => classic::run(&self).await,
            GroupProtocol::Consumer => consumer::run(&self).await,
            GroupProtocol::Streams => streams::run(&self).await,
        }
        self.disconnect();
    }

    pub fn id(&self) -> String {
        self.id.borrow().clone()
    }

    pub fn set_id(&self, id: &str) {
        id.clone_into(&mut self.id.borrow_mut());
    }

    /// Applications with odd numbers use static membership.
    pub fn instance_id(&self) -> Option<StrBytes> {
        (self.application % 2 == 1).then(|| format!("instance{}", self.application).into())
    }

    pub fn start_leaving(&self) {
        self.trace("starts to leave".to_owned());
        self.is_leaving.set(true);
    }

    pub fn is_leaving(&self) -> bool {
        self.is_leaving.get()
    }

    pub fn stop_losing_responses(&self) {
        self.loses_responses.set(false);
    }

    pub fn trace(&self, event: String) {
        self.world.trace(format!("application {} ({}) {event}", self.application, self.id.borrow()));
    }

    /// Sends a request to the coordinator. Returns `None` if the caller should retry, which opens a new connection.
    pub async fn call<R: Request>(
        &self,
        request: R,
        version: i16,
        error_code: impl Fn(&R::Response) -> i16,
    ) -> Option<(R::Response, Option<ErrorCode>)> {
        let response = self.exchange(&request, version).await;
        let error = response.as_ref().map(|response| ErrorCode::try_from_code(error_code(response)));
        if error != Some(None) {
            self.trace(format!("gets {error:?} for API {}", R::KEY));
        }
        if let None | Some(Some(ErrorCode::NotCoordinator | ErrorCode::CoordinatorNotAvailable)) = error {
            self.disconnect();
            self.pause().await;
            return None;
        }
        self.confirmed_id.replace(Some(self.id()));
        response.zip(error)
    }

    /// Sleeps for up to a heartbeat interval.
    pub async fn pause(&self) {
        sleep(HEARTBEAT_INTERVAL - Duration::from_millis(self.world.pick(1500) as u64)).await;
    }

    pub fn disconnect(&self) {
        self.connection.take();
        self.confirmed_id.take();
    }

    /// Whether the member `known` has joined or sent a request on this member's current connection to `broker`.
    pub fn is_connected_as(&self, broker: &Broker, known: &MemberOverview) -> bool {
        self.connection.borrow().as_ref().is_some_and(|connection| {
            connection.is_to(broker)
                && (connection.client_id == *known.client_id
                    || self.confirmed_id.borrow().as_deref() == Some(&known.id))
        })
    }

    pub fn before_heartbeat(&self) -> HeartbeatSent {
        HeartbeatSent {
            at: Instant::now(),
            evictions: self.evictions.get(),
            exemptions: self.owners.exemptions.count(),
        }
    }

    /// After a successful heartbeat, owns `partitions` until the earliest time at which the coordinator may evict the
    /// member.
    pub fn renew_lease(&self, partitions: &Partitions, heartbeat: HeartbeatSent) {
        if (heartbeat.evictions, heartbeat.exemptions) == (self.evictions.get(), self.owners.exemptions.count()) {
            self.owners.acquire(self.application, partitions, heartbeat.at + SESSION_TIMEOUT.min(REBALANCE_TIMEOUT));
        }
    }

    /// Ends the lease if `member_id` may be this member, which includes the case that it has no id yet. Whoever runs
    /// `expire group` guarantees that members without a connection have stopped consuming.
    pub fn cancel_lease_of(&self, member_id: &str) {
        if [member_id, ""].contains(&self.id.borrow().as_str()) {
            self.evictions.update(|evictions| evictions + 1);
            self.release();
        }
    }

    pub fn retain(&self, kept: &Partitions) {
        self.owners.retain(self.application, kept);
    }

    pub fn release(&self) {
        self.owners.release(self.application);
    }

    pub fn owned(&self) -> Option<Partitions> {
        self.owners.owned_by(self.application)
    }

    async fn exchange<R: Request>(&self, request: &R, version: i16) -> Option<R::Response> {
        if self.connection.borrow().is_none() {
            // A broker that is being stopped or started refuses the connection.
            let leader = self.world.state(OFFSETS_TOPIC, 0).leader?;
            let broker = self.world.cluster.lifecycle.try_broker(leader).ok()??;
            let client_id = format!("app{}.{}", self.application, self.world.pick(usize::MAX));
            self.connection.replace(Some(Connection::open(broker, client_id)));
        }
        let exemptions = (R::KEY == ConsumerGroupHeartbeatRequest::KEY).then(|| self.owners.exemptions.clone());
        let on_arrival = move |broker: &Broker| exemptions.into_iter().for_each(|it| it.check_upgrade(broker));
        let response = self.connection.borrow().as_ref()?.send(request, version, on_arrival);
        if self.loses_responses.get() && self.world.pick(RESPONSES_PER_LOSS) == 0 {
            return None;
        }
        response.await
    }
}
