//! The highest ids that the schema registry has used. They are kept here and not in the registry's topic, because a
//! reset deletes that, and clients go on using the ids that they have cached.

use super::{MetadataImage, MetadataRecord, MetadataTransaction};

/// Resets can leave any number of contexts behind. Those beyond this count share one entry.
const MAX_CONTEXTS: usize = 1000;
/// The name of that entry. A real context starts with a dot.
const OTHER_CONTEXTS: &str = "*";

impl MetadataImage {
    /// Returns a number that no schema id of the context has exceeded.
    pub fn highest_schema_id(&self, context: &str) -> i32 {
        self.schema_ids.get(context).or(self.schema_ids.get(OTHER_CONTEXTS)).copied().unwrap_or(0)
    }
}

impl MetadataTransaction<'_> {
    pub fn record_schema_id(&mut self, context: &str, id: i32) {
        if id > self.image.highest_schema_id(context) {
            let has_entry = self.image.schema_ids.contains_key(context) || self.image.schema_ids.len() < MAX_CONTEXTS;
            let context = if has_entry { context } else { OTHER_CONTEXTS };
            self.records.push(MetadataRecord::SchemaId { context: context.to_owned(), highest: id });
        }
    }
}
