//! Containers that expect to form one cluster. Each Ottla is a cluster of its own, which must never go unsaid.

use super::{items, strongest};
use crate::config::{Assignment, ConfigError, Options};

/// Lists of the controllers of a KRaft quorum.
const QUORUMS: [&str; 3] = ["controller.quorum.voters", "controller.quorum.bootstrap.servers", "initial.controllers"];

/// Above 1, each needs that many brokers.
const REPLICA_COUNTS: [&str; 5] = [
    "default.replication.factor",
    "offsets.topic.replication.factor",
    "transaction.state.log.replication.factor",
    "transaction.state.log.min.isr",
    "min.insync.replicas",
];

/// Refuses the settings that show other nodes, and warns of those that hint at them. Whoever has said how many
/// brokers to run is only reminded of a quorum.
pub(super) fn check(sources: &[Options]) -> Result<(), ConfigError> {
    let roles = strongest(sources, "process.roles");
    if let Some(Assignment { origin, .. }) = roles.filter(|roles| items(&roles.value).eq(["controller"])) {
        return Err(ConfigError::new(format!(
            "{origin} makes this node a controller for other containers, and Ottla's controller is built in: remove \
             this container; {}",
            remedy(3)
        )));
    }
    let voters = strongest(sources, QUORUMS[0]);
    let voter_ids = voters.map(voter_ids).transpose()?.unwrap_or_default();
    let is_counted = sources.iter().any(|source| source.brokers.is_some());
    for Assignment { value, origin, .. } in QUORUMS.into_iter().filter_map(|name| strongest(sources, name)) {
        if let nodes @ 2.. = items(value).count() {
            if is_counted {
                tracing::warn!(
                    "{origin} names {nodes} nodes, and this container is a whole cluster: remove the others"
                );
                return Ok(());
            }
            return Err(ConfigError::new(format!(
                "{origin} names {nodes} nodes, and Ottla's containers cannot join into one cluster; {}",
                remedy(nodes)
            )));
        }
    }
    let own_id = strongest(sources, "node.id").or(strongest(sources, "broker.id"));
    let is_no_voter = own_id.and_then(|id| id.value.trim().parse().ok()).is_some_and(|id| !voter_ids.contains(&id));
    if let Some(Assignment { origin, .. }) = voters.filter(|_| is_no_voter).or(hint(sources)).filter(|_| !is_counted) {
        tracing::warn!(
            "{origin} suggests several brokers, and each Ottla container is a cluster of its own; {}",
            remedy(3)
        );
    }
    Ok(())
}

fn voter_ids(Assignment { value, origin, .. }: &Assignment) -> Result<Vec<i32>, ConfigError> {
    let id = |voter: &str| {
        let id = voter.split_once('@').and_then(|(id, _)| id.parse().ok());
        id.ok_or_else(|| ConfigError::new(format!("{origin}: {voter:?} is not a voter: write ID@HOST:PORT")))
    };
    items(value).map(id).collect()
}

fn hint(sources: &[Options]) -> Option<&Assignment> {
    let setting = |name| strongest(sources, name);
    let above_one = |assignment: &&Assignment| assignment.value.trim().parse::<i32>().is_ok_and(|number| number > 1);
    let zookeeper = setting("zookeeper.connect");
    let hints = [
        setting("process.roles").filter(|roles| items(&roles.value).eq(["broker"])),
        REPLICA_COUNTS.into_iter().filter_map(setting).find(above_one),
        zookeeper.filter(|servers| items(&servers.value).count() > 1),
        zookeeper.and(setting("broker.id")).filter(above_one),
    ];
    hints.into_iter().flatten().next()
}

fn remedy(brokers: usize) -> String {
    format!(
        "for {brokers} brokers, run one container with OTTLA_BROKERS={brokers} (--brokers {brokers}), and publish \
         {brokers} ports in a row, as in 9092-{0}:9092-{0}",
        9091 + brokers
    )
}
