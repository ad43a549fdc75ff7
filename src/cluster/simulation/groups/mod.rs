//! A group whose members join, leave and die while brokers fail, under the classic protocol, KIP-848, both at once, or
//! the Streams protocol.
//!
//! Members send real requests through the request pipeline. No partition may have two owners, and `expire group` must
//! not evict a connected member. Once the faults end, the group must become stable with every partition owned.

mod classic;
pub(super) mod connection;
mod consumer;
mod member;
mod owners;
mod streams;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use tokio::task::{JoinHandle, LocalSet};

use self::member::{GroupProtocol, SimulatedMember};
use self::owners::Owners;
use super::world::{LEDGER, PARTITIONS, TOPIC, World};
use super::{faults, for_each_seed, simulate};
use crate::broker::Broker;
use crate::config::properties;
use crate::controller::{ConfigResource, MetadataRecord, OFFSETS_TOPIC};
use crate::coordinator::group::GroupOverview;
use crate::wire::TopicPartition;

const SEEDS: u64 = 60;
const STEPS: usize = 60;
const GROUP: &str = "billing";
const TOPICS: [&str; 2] = [LEDGER, TOPIC];
/// The number of applications. Each runs at most one member at a time, with an instance id if it is static.
const APPLICATIONS: usize = 4;
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(2);
const SESSION_TIMEOUT: Duration = Duration::from_secs(10);
const REBALANCE_TIMEOUT: Duration = Duration::from_secs(8);
/// A new member that lost its JoinGroup response blocks one rebalance, and then stays until its session times out.
const SETTLING_TIME: Duration = Duration::from_secs(40);

#[test]
fn no_partition_has_two_owners_and_every_group_settles() {
    for_each_seed(SEEDS, async |seed| drop(run(seed).await));
}

#[test]
fn no_task_is_active_on_two_members_and_every_streams_group_settles() {
    for_each_seed(SEEDS / 2, async |seed| drop(run_with(seed, &[GroupProtocol::Streams]).await));
}

#[test]
fn a_seed_gives_the_same_membership_again() {
    assert_eq!(simulate(run(7)), simulate(run(7)));
}

async fn run(seed: u64) -> Vec<String> {
    let protocols: &[_] = match seed % 3 {
        0 => &[GroupProtocol::Classic],
        1 => &[GroupProtocol::Consumer],
        _ => &[GroupProtocol::Classic, GroupProtocol::Consumer],
    };
    run_with(seed, protocols).await
}

async fn run_with(seed: u64, protocols: &'static [GroupProtocol]) -> Vec<String> {
    let world = Rc::new(World::start(seed).await);
    set_group_configs(&world);
    let mut group = Group { world: world.clone(), owners: Rc::default(), protocols, members: BTreeMap::new() };
    let scenario = async {
        for _ in 0..STEPS {
            match world.pick(12) {
                0..3 => faults::inject(&world).await,
                3 => move_coordinator(&world).await,
                4..7 => group.start_or_stop_a_member().await,
                7 => group.expire().await,
                _ => world.let_time_pass().await,
            }
        }
        group.check_recovery().await;
    };
    LocalSet::new().run_until(scenario).await;
    world.end().await
}

/// Under KIP-848 the session timeout is a config of the group, not a field that the member sends.
fn set_group_configs(world: &World) {
    let session_timeout = &*SESSION_TIMEOUT.as_millis().to_string();
    let configs = properties([
        ("consumer.session.timeout.ms", session_timeout),
        ("streams.session.timeout.ms", session_timeout),
        ("streams.num.standby.replicas", "1"),
    ]);
    let record = MetadataRecord::Configs { resource: ConfigResource::Group(GROUP.to_owned()), configs };
    world.cluster.metadata.change(|transaction| transaction.records.push(record)).unwrap();
}

async fn move_coordinator(world: &World) {
    let replicas = world.state(OFFSETS_TOPIC, 0).replicas;
    let id = replicas[world.pick(replicas.len())];
    let outcome = world.cluster.lifecycle.lead(id, OFFSETS_TOPIC, 0).await;
    world.trace(format!("move the coordinator to {id}: {outcome:?}"));
}

struct Group {
    world: Rc<World>,
    owners: Rc<Owners>,
    /// The protocols that a new member chooses from.
    protocols: &'static [GroupProtocol],
    /// The running members, by application.
    members: BTreeMap<usize, (Rc<SimulatedMember>, JoinHandle<()>)>,
}

impl Group {
    async fn start_or_stop_a_member(&mut self) {
        let application = self.world.pick(APPLICATIONS);
        match self.members.get(&application) {
            Some((member, task)) if !task.is_finished() && self.world.pick(2) == 0 => member.start_leaving(),
            Some(_) => self.kill(application).await,
            None => self.start(application),
        }
    }

    fn start(&mut self, application: usize) {
        let protocol = self.protocols[self.world.pick(self.protocols.len())];
        let member = Rc::new(SimulatedMember::new(self.world.clone(), self.owners.clone(), application));
        member.trace(format!("starts with the {protocol:?} protocol"));
        self.members.insert(application, (member.clone(), tokio::task::spawn_local(member.run(protocol))));
    }

    /// Kills a member without leaving the group. If the member had panicked, so does this.
    async fn kill(&mut self, application: usize) {
        let (member, task) = self.members.remove(&application).unwrap();
        member.trace("ends".to_owned());
        task.abort();
        if let Err(error) = task.await {
            assert!(error.is_cancelled(), "{error}");
        }
        member.release();
        member.disconnect();
    }

    /// Runs `expire group`, and checks which members it evicted before any other task can run.
    async fn expire(&self) {
        let Some(broker) = self.world.leader(OFFSETS_TOPIC, 0) else { return };
        let Some(before) = overview(&broker) else { return };
        tokio::select! {
            biased;
            _ = tokio::task::unconstrained(broker.expire_disconnected_members(GROUP)) => {}
            () = std::future::ready(()) => {}
        }
        let remaining = overview(&broker).into_iter().flat_map(|group| group.members);
        let remaining: BTreeSet<_> = remaining.map(|member| member.id).collect();
        for evicted in before.members.iter().filter(|member| !remaining.contains(&member.id)) {
            self.world.trace(format!("expire group evicts {}", evicted.id));
            for (member, _) in self.members.values() {
                assert!(!member.is_connected_as(&broker, evicted), "{} was connected", evicted.id);
                member.cancel_lease_of(&evicted.id);
            }
        }
    }

    async fn check_recovery(&mut self) {
        self.members.values().for_each(|(member, _)| member.stop_losing_responses());
        faults::heal(&self.world).await;
        let leavers = self.members.iter().filter(|(_, (member, task))| member.is_leaving() || task.is_finished());
        for application in Vec::from_iter(leavers.map(|(application, _)| *application)) {
            self.kill(application).await;
        }
        let deadline = tokio::time::Instant::now() + SETTLING_TIME;
        while let Err(complaint) = self.check_settled() {
            if tokio::time::Instant::now() >= deadline {
                self.kill_all().await;
                panic!("the group has not settled: {complaint}");
            }
            tokio::time::sleep(HEARTBEAT_INTERVAL).await;
        }
        let changes = self.owners.changes();
        tokio::time::sleep(SESSION_TIMEOUT + HEARTBEAT_INTERVAL).await;
        let still_settled = self.check_settled();
        let later_changes = self.owners.changes();
        self.kill_all().await;
        assert_eq!((still_settled, later_changes), (Ok(()), changes), "the group did not stay settled");
    }

    async fn kill_all(&mut self) {
        while let Some(application) = self.members.keys().next().copied() {
            self.kill(application).await;
        }
    }

    /// The coordinator must know exactly the live members, and agree with them on who owns each partition.
    fn check_settled(&self) -> Result<(), String> {
        let group = overview(&self.world.leader(OFFSETS_TOPIC, 0).unwrap());
        if let Some(group) = group.as_ref().filter(|group| !group.is_rebalance_complete) {
            return Err(format!("it is {}", group.state));
        }
        let known = group.into_iter().flat_map(|group| group.members);
        let known: BTreeMap<_, _> =
            known.map(|member| (member.id.to_string(), Some(BTreeSet::from_iter(member.partitions)))).collect();
        let live: BTreeMap<_, _> = self.members.values().map(|(member, _)| (member.id(), member.owned())).collect();
        if known != live {
            return Err(format!("the coordinator has {known:?}, and the members have {live:?}"));
        }
        let owned: BTreeSet<_> = live.into_values().flatten().flatten().collect();
        if !self.members.is_empty() && owned != all_partitions().collect() {
            return Err(format!("only {owned:?} have an owner"));
        }
        Ok(())
    }
}

/// Describes the group as the broker has it, after running the timeouts that are due.
fn overview(broker: &Broker) -> Option<GroupOverview> {
    let mut found = None;
    broker.group_coordinator.write_all(|groups, step| found = groups.overview(step.metadata, GROUP));
    found
}

fn all_partitions() -> impl Iterator<Item = TopicPartition> {
    TOPICS.into_iter().flat_map(|topic| (0..PARTITIONS).map(move |index| TopicPartition::new(topic, index)))
}
