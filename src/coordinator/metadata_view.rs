//! The part of the cluster's metadata that a coordinator's shard may read.

use super::shard::{MetadataView, TopicSummary};
use crate::config::GroupOverrides;
use crate::controller::{MetadataImage, TopicImage};
use crate::wire::TopicId;

impl MetadataView for MetadataImage {
    fn topic(&self, name: &str) -> Option<TopicSummary<'_>> {
        self.topic(name).map(summary)
    }

    fn topic_by_id(&self, id: TopicId) -> Option<TopicSummary<'_>> {
        self.topic_by_id(id).map(summary)
    }

    fn topics(&self) -> Box<dyn Iterator<Item = TopicSummary<'_>> + '_> {
        Box::new(self.topics().map(summary))
    }

    fn group_overrides(&self, group: &str) -> Option<&GroupOverrides> {
        self.group_overrides(group)
    }

    fn feature_level(&self, name: &str) -> i16 {
        self.feature_level(name)
    }
}

fn summary(topic: &TopicImage) -> TopicSummary<'_> {
    TopicSummary { name: &topic.name, id: topic.id, partitions: topic.partitions.len() as i32 }
}
