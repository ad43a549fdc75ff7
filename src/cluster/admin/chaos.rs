//! `--chaos`: a repeatable schedule of the faults that happen in a real cluster and that a correct application
//! survives.
//!
//! The seed alone decides the steps and the pauses between them. Which requests a step affects depends on what clients
//! are doing at the time.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::faults;
use crate::cluster::error::ControlError;
use crate::cluster::lifecycle::BrokerLifecycle;
use crate::controller::{Election, MetadataStore};
use crate::fault::{Fault, HumanDuration};
use crate::host::Random;
use crate::services::Services;
use crate::wire::BrokerId;

const PAUSE_MS: std::ops::Range<usize> = 200..1200;
/// How long a broker stays down, or a response is delayed.
const OUTAGE_MS: std::ops::Range<usize> = 50..400;

const COORDINATOR_APIS: [&str; 9] = [
    "JoinGroup",
    "ConsumerGroupHeartbeat",
    "ShareGroupHeartbeat",
    "StreamsGroupHeartbeat",
    "OffsetCommit",
    "OffsetFetch",
    "InitProducerId",
    "AddOffsetsToTxn",
    "EndTxn",
];
/// Share consumers send most of their acknowledgements within ShareFetch.
const WRITING_APIS: [&str; 6] =
    ["Produce", "OffsetCommit", "TxnOffsetCommit", "EndTxn", "ShareFetch", "ShareAcknowledge"];
const READING_APIS: [&str; 3] = ["Fetch", "Heartbeat", "Metadata"];

#[derive(Debug, PartialEq)]
enum ChaosStep {
    /// Moves the leadership of each partition to the ISR member at this position plus the partition's index.
    MoveLeaders(usize),
    Restart {
        broker: BrokerId,
        abruptly: bool,
        down: Duration,
    },
    LoseResponses,
    DelayResponses(Duration),
    CoordinatorsLoading,
    Rebalance,
}

/// Runs the steps of a chaos schedule.
pub(crate) struct Chaos {
    lifecycle: Arc<BrokerLifecycle>,
    metadata: Arc<MetadataStore>,
    services: Arc<Services>,
}

impl Chaos {
    fn new(lifecycle: &Arc<BrokerLifecycle>) -> Self {
        Self {
            lifecycle: lifecycle.clone(),
            metadata: lifecycle.metadata.clone(),
            services: lifecycle.services.clone(),
        }
    }

    /// Spawns the task that runs the schedule of `seed` until the cluster shuts down.
    pub fn start(lifecycle: &Arc<BrokerLifecycle>, seed: u64) {
        tracing::warn!("chaos: seed {seed}");
        let chaos = Self::new(lifecycle);
        let brokers = lifecycle.broker_ids();
        lifecycle.tasks.spawn(async move {
            for (number, (pause, step)) in (1u64..).zip(schedule(seed, brokers)) {
                tokio::time::sleep(pause).await;
                tracing::warn!("chaos: step {number}: {step}");
                if let Err(error) = chaos.run_step(step).await {
                    tracing::warn!("chaos: step {number} failed: {error}");
                }
            }
        });
    }

    async fn run_step(&self, step: ChaosStep) -> Result<(), ControlError> {
        self.set_faults([])?;
        match step {
            ChaosStep::MoveLeaders(shift) => self.metadata.change(|transaction| {
                for topic in transaction.image.topics() {
                    for (index, state) in topic.indexed_partitions().filter(|(_, state)| state.isr.len() > 1) {
                        let next = state.isr[(shift + index as usize) % state.isr.len()];
                        drop(transaction.elect_leader(&topic.name, index, Some(Election::Preferred(next))));
                    }
                }
            })?,
            // At most one broker is down at a time. If the test has taken one down, leave it so and skip this step.
            ChaosStep::Restart { .. }
                if self.metadata.image().running_broker_count() < self.lifecycle.broker_ids().len() => {}
            ChaosStep::Restart { broker, abruptly, down } => {
                if abruptly {
                    self.lifecycle.crash_broker(broker).await?
                } else {
                    self.lifecycle.stop_broker(broker).await?
                }
                tokio::time::sleep(down).await;
                self.lifecycle.start_broker(broker).await?;
            }
            ChaosStep::LoseResponses => self.set_faults(WRITING_APIS.map(|api| Fault::lose_reply().api(api)))?,
            ChaosStep::DelayResponses(delay) => {
                self.set_faults(WRITING_APIS.into_iter().chain(READING_APIS).map(|api| Fault::delay(delay).api(api)))?
            }
            ChaosStep::CoordinatorsLoading => {
                self.set_faults(COORDINATOR_APIS.map(|api| Fault::error("COORDINATOR_LOAD_IN_PROGRESS").api(api)))?
            }
            ChaosStep::Rebalance => {
                for id in self.lifecycle.broker_ids() {
                    self.lifecycle.lock_slot(id).await?.broker.iter().for_each(|broker| broker.force_rebalances());
                }
            }
        }
        Ok(())
    }

    /// Replaces the previous step's faults. Each fault fires at most once.
    fn set_faults(&self, faults: impl IntoIterator<Item = Fault>) -> Result<(), ControlError> {
        self.services.faults.set_chaos(
            faults.into_iter().map(|fault| faults::validate(&self.lifecycle, fault)).collect::<Result<_, _>>()?,
        );
        Ok(())
    }
}

/// Returns an endless sequence of steps, each with the pause that comes before it.
fn schedule(seed: u64, brokers: Vec<BrokerId>) -> impl Iterator<Item = (Duration, ChaosStep)> {
    let random = Random::from_seed(seed);
    std::iter::repeat_with(move || {
        let millis = |range| Duration::from_millis(random.in_range(range) as u64);
        let step = match random.in_range(0..8) {
            0 => ChaosStep::MoveLeaders(random.in_range(0..brokers.len())),
            1 | 2 => ChaosStep::Restart {
                broker: brokers[random.in_range(0..brokers.len())],
                abruptly: random.in_range(0..2) == 0,
                down: millis(OUTAGE_MS),
            },
            3 | 4 => ChaosStep::LoseResponses,
            5 => ChaosStep::DelayResponses(millis(OUTAGE_MS)),
            6 => ChaosStep::CoordinatorsLoading,
            _ => ChaosStep::Rebalance,
        };
        (millis(PAUSE_MS), step)
    })
}

impl fmt::Display for ChaosStep {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MoveLeaders(_) => formatter.write_str("leaders move within their ISRs"),
            Self::Restart { broker, abruptly, down } => {
                write!(
                    formatter,
                    "broker {broker} {} for {}",
                    if *abruptly { "crashes" } else { "stops" },
                    HumanDuration(*down)
                )
            }
            Self::LoseResponses => {
                formatter.write_str("the next write, commit and end of a transaction lose their replies")
            }
            Self::DelayResponses(delay) => write!(formatter, "some replies come {} late", HumanDuration(*delay)),
            Self::CoordinatorsLoading => formatter.write_str("coordinators are loading for a moment"),
            Self::Rebalance => formatter.write_str("classic groups rebalance"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_seed_gives_the_same_schedule() {
        let steps = |seed| schedule(seed, vec![BrokerId(1), BrokerId(2)]).take(50).collect::<Vec<_>>();

        assert_eq!(steps(1), steps(1));
        assert_ne!(steps(1), steps(2));
    }
}
