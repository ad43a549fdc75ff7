//! How far a share group has got. Its group coordinator does not know that, so it is read from the share coordinators
//! and the partitions' leaders.

use std::sync::Arc;

use super::{coordinator_id, leader_id};
use crate::broker::Broker;
use crate::controller::{MetadataImage, SHARE_STATE_TOPIC};
use crate::coordinator::group::{GroupOverview, GroupType};
use crate::coordinator::share::SharePartitionKey;

/// Fills in the offsets of a share group. A partition has none before its first fetch, or while its coordinator is down.
pub(super) fn fill_in(group: &mut GroupOverview, id: &str, brokers: &[Arc<Broker>], image: &MetadataImage) {
    if group.group_type != GroupType::Share {
        return;
    }
    let id = Arc::<str>::from(id);
    let find = |broker_id| brokers.iter().find(|broker| Some(broker.id) == broker_id);
    for (name, offset) in &mut group.committed_offsets {
        let progress = image.topic(&name.topic).and_then(|topic| {
            let key = SharePartitionKey::new(id.clone(), topic.id, name.partition);
            let coordinator_key = key.to_string();
            let leader = find(leader_id(image, &name.topic, name.partition));
            let at_leader = leader.and_then(|it| it.share_partitions.start_offset(&id, (topic.id, name.partition)));
            let coordinator = find(coordinator_id(image, SHARE_STATE_TOPIC, &coordinator_key))?;
            coordinator.share_coordinator.inspect(&coordinator_key, |shard| shard.state(&key)?.progress(at_leader))?
        });
        if let Some((first_unfinished, finished_ahead)) = progress {
            *offset = Some(first_unfinished);
            group.finished_ahead.insert(name.clone(), finished_ahead);
        }
    }
}
