//! A consumer that commits increasing offsets to whichever broker coordinates its group.

use std::time::Duration;

use tokio::task::JoinHandle;

use super::world::{TOPIC, World};
use crate::controller::OFFSETS_TOPIC;
use crate::coordinator::group::{GroupCoordinatorShard, MemberIdentity, OffsetAndMetadata, OffsetCommitParams};
use crate::wire::{ErrorCode, Offset, TopicPartition};

const GROUP: &str = "readers";

#[derive(Default)]
pub struct OffsetCommitter {
    attempted: Offset,
    acknowledged: Option<Offset>,
    in_flight: Option<JoinHandle<Result<(), ErrorCode>>>,
}

impl OffsetCommitter {
    pub async fn act(&mut self, world: &World) {
        if self.in_flight.as_ref().is_some_and(|response| !response.is_finished()) {
            return;
        }
        self.take_response(world).await;
        if world.pick(3) == 0 {
            // The read may rightly block while the ISR lags. The timeout is long enough to replay the committed state.
            drop(tokio::time::timeout(Duration::from_millis(200), self.check_committed(world)).await);
        } else {
            self.commit(world);
        }
    }

    pub async fn check_recovery(&mut self, world: &World) {
        self.take_response(world).await;
        self.check_committed(world).await.expect("a healthy coordinator answers");
        self.commit(world);
        self.take_response(world).await;
        assert_eq!(self.acknowledged, Some(self.attempted), "a healthy coordinator refused a commit");
    }

    /// Sends the next commit. It runs as one of the broker's tasks, so a crash cancels it.
    fn commit(&mut self, world: &World) {
        let Some(broker) = world.leader(OFFSETS_TOPIC, 0) else { return };
        self.attempted += 1;
        let commit = OffsetCommitParams {
            member: MemberIdentity { member_id: "", instance_id: None },
            generation: -1,
            supports_member_epoch: true,
            retention_ms: None,
            commit_times_ms: Default::default(),
            transaction: None,
            offsets: vec![(
                TopicPartition::new(TOPIC, 0),
                OffsetAndMetadata { offset: self.attempted, leader_epoch: None, metadata: "".into() },
            )],
        };
        let (sender, response) = tokio::sync::oneshot::channel();
        broker.spawn(|broker| async move {
            let outcomes =
                broker.group_coordinator.write(GROUP, |groups, step| groups.commit_offsets(step, GROUP, commit)).await;
            let _ = sender.send(outcomes.flatten().and_then(|outcomes| outcomes[0]));
        });
        self.in_flight = Some(tokio::spawn(async { response.await.unwrap_or(Err(ErrorCode::NetworkException)) }));
    }

    async fn take_response(&mut self, world: &World) {
        let Some(response) = self.in_flight.take() else { return };
        let response = response.await.unwrap();
        world.trace(format!("the commit of {} is answered {response:?}", self.attempted));
        if response.is_ok() {
            self.acknowledged = Some(self.attempted);
        }
    }

    /// Reads the committed offset. That offset then counts as acknowledged: no later coordinator may return a lower
    /// one.
    async fn check_committed(&mut self, world: &World) -> Result<(), ErrorCode> {
        let broker = world.leader(OFFSETS_TOPIC, 0).ok_or(ErrorCode::CoordinatorNotAvailable)?;
        let read = |groups: &GroupCoordinatorShard| {
            Ok(groups.fetch_offsets(GROUP, None, -1)?.get(&TopicPartition::new(TOPIC, 0), false)?.map(|at| at.offset))
        };
        // OffsetFetch uses `run` with `require_stable`, and `read` without it.
        let committed = match world.pick(2) {
            0 => broker.group_coordinator.write(GROUP, |groups, _| read(groups)).await,
            _ => broker.group_coordinator.read(GROUP, |view| read(view.committed)).await,
        }
        .flatten()?;
        assert!(
            (self.acknowledged..=Some(self.attempted)).contains(&committed),
            "{committed:?} after {:?}",
            self.acknowledged
        );
        self.acknowledged = committed;
        Ok(())
    }
}
