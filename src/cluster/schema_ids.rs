//! Reads the schema ids of records that have just been written, for the finding `unknown-schema-id`.
//!
//! One check reads a bounded number of bytes, so under a heavy load it sees only a sample.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::query::ClusterQuery;
use crate::observe::findings::{Findings, SchemaIdUse};
use crate::registry::records::{Decoded, Decoder, Framed, Part, SchemaId};
use crate::registry::{Deleted, Registry, VersionSpec};
use crate::replica::FetchIsolation;
use crate::replica_manager::Partition;
use crate::task::block_in_place;
use crate::wire::Offset;
use crate::wire::batch::{OwnedRecord, Record};

/// How many bytes of records one check reads. Its last batch may go beyond this.
const MAX_CHECKED_BYTES: usize = 512 * 1024;
/// How many of one partition's newest records it looks at, and how many bytes of them.
const MAX_PARTITION_RECORDS: i64 = 250;
const MAX_PARTITION_BYTES: usize = 128 * 1024;
const MAX_DECOMPRESSED_BYTES: usize = 4 * 1024 * 1024;
/// How many ids of one partition's keys it looks up, and as many of its values.
const MAX_IDS: usize = 16;
/// How long a check waits for the registry to read its topic. Whoever lists the findings waits with it.
const LOAD_TIMEOUT: Duration = Duration::from_secs(10);

/// The first record with each id, in one partition.
#[derive(Default)]
struct Sample {
    records: Vec<(Part, SchemaId, OwnedRecord)>,
    bytes_read: usize,
    /// The size of the records that were looked at, once decompressed.
    bytes_parsed: usize,
}

/// Passes the ids of the writes since the last check to the rule. The partitions with the fewest records come first, so that a busy one hides
/// no other.
pub(super) async fn check(query: &ClusterQuery, registry: &Arc<Registry>, findings: &Findings) {
    let mut writes = findings.unchecked_writes.take();
    writes.sort_by_key(|(_, offsets)| offsets.end - offsets.start);
    let mut decoder = Decoder::new(registry.clone());
    let mut bytes_read = 0;
    for (name, offsets) in writes {
        if bytes_read >= MAX_CHECKED_BYTES || decoder.has_used_page_time() {
            break;
        }
        let Some(partition) = query.leader_replica(&name.topic, name.partition).await else { continue };
        let sample = block_in_place(|| Sample::read(&partition, offsets));
        bytes_read += sample.bytes_read.max(sample.bytes_parsed);
        if sample.records.is_empty() {
            continue;
        }
        let Ok(Ok(())) = timeout(LOAD_TIMEOUT, registry.refresh()).await else { break };
        findings.on_schema_ids(&name, &block_in_place(|| sample.look_up(registry, &mut decoder, &name.topic)));
    }
}

impl Sample {
    /// What cannot be read is no evidence, so an error only ends the sample.
    fn read(partition: &Partition, offsets: Range<Offset>) -> Self {
        let mut sample = Self::default();
        let start = offsets.start.max(offsets.end - MAX_PARTITION_RECORDS);
        let mut records_left = MAX_PARTITION_RECORDS;
        let _ = partition.scan(start, FetchIsolation::LogEnd, |batch| {
            sample.bytes_read += batch.size();
            if !batch.is_control() {
                batch.with_max_expanded_bytes(MAX_DECOMPRESSED_BYTES).try_visit_records(|record| {
                    sample.add(&record);
                    records_left -= 1;
                    anyhow::ensure!(
                        records_left > 0 && sample.bytes_parsed < MAX_PARTITION_BYTES,
                        "the sample is full"
                    );
                    Ok(())
                })?;
            }
            Ok(if batch.next_offset() >= offsets.end { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        });
        sample
    }

    fn add(&mut self, record: &Record<'_>) {
        self.bytes_parsed += record.content_size();
        for part in Part::BOTH {
            let Some(Framed { id, .. }) = Framed::of(record, part) else { continue };
            let ids = || self.records.iter().filter(|it| it.0 == part).map(|it| it.1);
            if ids().all(|seen| seen != id) && ids().count() < MAX_IDS {
                self.records.push((part, id, OwnedRecord::copy_of(record)));
            }
        }
    }

    fn look_up(&self, registry: &Registry, decoder: &mut Decoder, topic: &str) -> Vec<SchemaIdUse> {
        let look_up = |(part, id, record): &(Part, SchemaId, OwnedRecord)| {
            let (record, subject) = (record.as_record(), part.subject(topic));
            let is_registered = match id {
                SchemaId::Number(id) => registry.schema_by_id(*id, Some(&subject)).is_ok(),
                SchemaId::Guid(guid) => registry.schema_by_guid(*guid).is_ok(),
            };
            let is_certain = Framed::of(&record, *part).is_some_and(|framed| framed.header_indexes.is_some())
                || registry.version(&subject, VersionSpec::Latest, Deleted::Hidden).is_ok()
                || (is_registered
                    && matches!(decoder.decode_part(topic, &record, *part), Ok(Some(Decoded::Data { .. }))));
            SchemaIdUse { part: part.name(), id: id.to_string(), offset: record.offset, is_registered, is_certain }
        };
        self.records.iter().map(look_up).collect()
    }
}
