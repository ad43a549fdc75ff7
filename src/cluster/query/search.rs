//! Reading and searching a topic one page at a time, forwards or backwards.
//!
//! A page takes bounded work and memory, whatever the topic holds. Each partition is read in windows of offsets, and
//! the matching records are merged by timestamp. A page covers a contiguous range of each partition, so its [`Cursor`]
//! is one offset for each partition, and paging shows every record once even if timestamps are out of order.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::{ControlFlow, Range};
use std::str::FromStr;
use std::sync::Arc;

use regex::bytes::{Regex, RegexBuilder};

use super::{OffsetSpec, ReplicaStats};
use crate::cluster::error::ControlError;
use crate::registry::records::{DecodedRecord, Decoder, Part};
use crate::replica::TxnOutcome;
use crate::replica_manager::Partition;
use crate::wire::Offset;
use crate::wire::batch::{OwnedRecord, Record};

/// The maximum total size of a page's records. A single larger record is still returned.
pub(crate) const MAX_PAGE_BYTES: usize = 16 * 1024 * 1024;
/// The maximum decompressed size of a batch. While a record is read, it is in memory twice.
pub(crate) const MAX_DECOMPRESSED_BYTES: usize = 128 * 1024 * 1024;
/// How many bytes one page may scan. It takes a fraction of a second.
const MAX_SCANNED_BYTES: usize = 64 * 1024 * 1024;
/// How many bytes of records one window may hold.
const MAX_WINDOW_BYTES: usize = 4 * 1024 * 1024;
/// The number of offsets in the first window of a text search. It is large because few records are expected to match.
const FIRST_SEARCHED_WIDTH: i64 = 4096;
/// Added to each record's size, so that many tiny records still count towards the limits.
pub(crate) const RECORD_OVERHEAD: usize = 128;
/// With more partitions, the cursor would not fit in a URL.
const MAX_PARTITIONS: usize = 10_000;
const MAX_TEXT_BYTES: usize = 1024;

/// The parameters of one page of a search.
pub(crate) struct Search {
    /// The partition to read, or `None` for all.
    pub partition: Option<i32>,
    pub from: SearchStart,
    pub backwards: bool,
    /// Text that the key, the value or a header must contain, ignoring case.
    pub contains: Option<String>,
    pub limit: usize,
}

pub(crate) enum SearchStart {
    /// Starts at this position. The record at an offset or a timestamp is included, in either direction.
    At(OffsetSpec),
    /// Resumes where an earlier page ended.
    Cursor(Cursor),
}

/// The offset at which the next page resumes in each partition. `None` for a partition that has been offline since the
/// search began.
#[derive(Clone)]
pub(crate) struct Cursor(Vec<Option<Offset>>);

pub(crate) struct SearchPage {
    /// Ordered by timestamp, except that the records of one partition stay in offset order.
    pub records: Vec<FoundRecord>,
    pub next: Cursor,
    /// How many offsets this page has covered.
    pub scanned: i64,
    /// How many offsets are left after this page.
    pub remaining: i64,
    /// The partitions that were skipped because they have no leader.
    pub offline: Vec<i32>,
}

pub(crate) struct FoundRecord {
    pub partition: i32,
    pub record: OwnedRecord,
    /// Empty unless the search had a decoder.
    pub decoded: DecodedRecord,
    pub transaction: Option<TxnOutcome>,
}

/// The progress of a search in one partition.
struct PartitionScan {
    partition: Arc<Partition>,
    /// The offsets that have not been scanned yet.
    unread: Range<Offset>,
    max_timestamp: i64,
}

/// Collects the records that sort first, up to the page's limits on count and size.
struct PageBuilder {
    backwards: bool,
    limit: usize,
    matcher: Matcher,
    kept: BTreeMap<SortKey, FoundRecord>,
    bytes: usize,
    /// The lowest sort key that did not fit in the page. No record with a higher key can fit.
    cutoff: Option<SortKey>,
    /// For each partition, the offset of its first record that did not fit.
    left_out: BTreeMap<i32, Offset>,
}

/// Decides which records match. With a decoder, a key or a value that has a schema is searched as its JSON.
struct Matcher {
    pattern: Option<Regex>,
    decoder: Option<Decoder>,
}

/// Timestamp, partition and offset, with the timestamp and offset inverted when going backwards. The timestamp is the
/// running maximum within the partition, so keys only grow along a partition.
type SortKey = (i64, i32, Offset);

/// The result of reading one range of offsets from a partition.
struct Window {
    matches: Vec<FoundRecord>,
    /// The offset at which reading stopped. It is before the end of the range if the range held too many bytes.
    stopped_at: Offset,
    /// The size of the records that were read from the range.
    size: usize,
    /// The size of all records in the batches that were read, including those outside the range.
    cost: usize,
}

/// Reads the record at `offset`, even if its transaction is open or aborted.
pub(super) fn read_record(
    partition: &Partition,
    offset: Offset,
    decoder: Option<Decoder>,
) -> Result<Option<FoundRecord>, ControlError> {
    let window = Window::read(partition, offset..offset.saturating_add(1), &mut Matcher { pattern: None, decoder })?;
    Ok(window.matches.into_iter().next().filter(|_| offset >= partition.log_start_offset()))
}

impl Search {
    pub(super) fn run(
        &self,
        stats: &ReplicaStats,
        name: &str,
        decoder: Option<Decoder>,
    ) -> Result<SearchPage, ControlError> {
        let topic = stats.topic(name)?;
        let indexes = stats.partitions(name, self.partition)?;
        self.check_partition_count(indexes.len())?;
        let mut scans = Vec::new();
        let mut left_out = Vec::new();
        let mut next = Vec::new();
        for (position, index) in indexes.clone().enumerate() {
            next.push(self.resumed_at(position));
            match stats.leader(topic, index) {
                Some(partition) => scans.push(self.start_scan(partition, self.resumed_at(position))?),
                None => left_out.push(index),
            }
        }
        if scans.is_empty() {
            return Err(ControlError::offline(name, indexes.start));
        }
        let unread =
            |scans: &[PartitionScan]| scans.iter().map(|scan| scan.unread.end - scan.unread.start).sum::<i64>();
        let before = unread(&scans);
        let mut page = PageBuilder::new(self, decoder)?;
        page.fill(&mut scans)?;
        for PartitionScan { partition, unread, .. } in &scans {
            let position = (partition.name.partition - indexes.start) as usize;
            next[position] = Some(if self.backwards { unread.end } else { unread.start });
        }
        let records = page.kept.into_values().collect();
        let remaining = unread(&scans);
        Ok(SearchPage { records, next: Cursor(next), scanned: before - remaining, remaining, offline: left_out })
    }

    fn check_partition_count(&self, partitions: usize) -> Result<(), ControlError> {
        match &self.from {
            _ if partitions > MAX_PARTITIONS => Err(ControlError::Invalid(format!(
                "partition: name one, since the topic has more than {MAX_PARTITIONS}"
            ))),
            SearchStart::Cursor(cursor) if cursor.0.len() > partitions => {
                Err(ControlError::Invalid("cursor: it comes from a search of other partitions".to_owned()))
            }
            _ => Ok(()),
        }
    }

    fn resumed_at(&self, position: usize) -> Option<Offset> {
        let SearchStart::Cursor(cursor) = &self.from else { return None };
        *cursor.0.get(position)?
    }

    fn start_scan(&self, partition: Arc<Partition>, resumed_at: Option<Offset>) -> Result<PartitionScan, ControlError> {
        let past = i64::from(self.backwards);
        let spec = match self.from {
            SearchStart::At(OffsetSpec::Offset(offset)) => OffsetSpec::Offset(offset.saturating_add(past)),
            SearchStart::At(OffsetSpec::Timestamp(timestamp)) => OffsetSpec::Timestamp(timestamp.saturating_add(past)),
            SearchStart::At(spec) => spec,
            SearchStart::Cursor(_) => resumed_at
                .map_or(if self.backwards { OffsetSpec::Latest } else { OffsetSpec::Earliest }, OffsetSpec::Offset),
        };
        let position = spec.resolve(&partition)?;
        let (start, end, max_timestamp) = {
            let replica = &partition.lock().replica;
            (replica.log_start_offset(), replica.high_watermark(), replica.max_timestamp())
        };
        let unread = if self.backwards { start.min(position)..position } else { position..end.max(position) };
        Ok(PartitionScan { partition, unread, max_timestamp })
    }
}

impl PageBuilder {
    fn new(search: &Search, decoder: Option<Decoder>) -> Result<Self, ControlError> {
        // Decoded JSON has no spaces around its names, and text that is copied from the console has.
        let escape = |text: &str| match decoder {
            Some(_) => regex::escape(text).replace("\": ", "\": ?").replace(", \"", ", ?\""),
            None => regex::escape(text),
        };
        let compile = |text: &String| {
            let pattern = (text.len() <= MAX_TEXT_BYTES)
                .then(|| RegexBuilder::new(&escape(text)).case_insensitive(true).build().ok());
            pattern
                .flatten()
                .ok_or_else(|| ControlError::Invalid(format!("contains: the most is {MAX_TEXT_BYTES} bytes")))
        };
        Ok(Self {
            backwards: search.backwards,
            limit: search.limit,
            matcher: Matcher { pattern: search.contains.as_ref().map(compile).transpose()?, decoder },
            kept: BTreeMap::new(),
            bytes: 0,
            cutoff: None,
            left_out: BTreeMap::new(),
        })
    }

    /// Scans the partitions, each with a share of the byte budget. Leaves in each scan the range for the next page.
    fn fill(&mut self, scans: &mut [PartitionScan]) -> Result<(), ControlError> {
        let mut unfinished: Vec<_> = scans.iter_mut().filter(|scan| !scan.unread.is_empty()).collect();
        // Scan the most recently written partitions first. Once they fill the page, the others need not be read.
        if self.backwards {
            unfinished.sort_by_key(|scan| Reverse(scan.max_timestamp));
        }
        let mut budget = MAX_SCANNED_BYTES;
        let count = unfinished.len();
        let fair_width = (self.limit * 16 / count.max(1)).clamp(1, self.limit) as i64 + 1;
        let first_width = if self.matcher.pattern.is_some() { FIRST_SEARCHED_WIDTH } else { fair_width };
        for (done, scan) in unfinished.iter_mut().enumerate() {
            let first_key = (!scan.max_timestamp, scan.partition.name.partition, Offset::MIN);
            if budget == 0 || (self.backwards && self.cutoff.is_some_and(|cutoff| cutoff < first_key)) {
                break;
            }
            budget = budget.saturating_sub(self.scan_partition(scan, first_width, budget / (count - done))?);
        }
        for scan in unfinished {
            match self.left_out.get(&scan.partition.name.partition) {
                Some(offset) if self.backwards => scan.unread.end = offset + 1,
                Some(offset) => scan.unread.start = *offset,
                None => {}
            }
        }
        Ok(())
    }

    /// Scans at least one window of a partition, and returns the bytes scanned.
    ///
    /// A log can only be read forwards. So a backward scan needs each window in full, and retries with a narrower one
    /// if the window is too large.
    fn scan_partition(
        &mut self,
        scan: &mut PartitionScan,
        mut width: i64,
        share: usize,
    ) -> Result<usize, ControlError> {
        let index = scan.partition.name.partition;
        let mut spent = 0;
        let mut time = i64::MIN;
        loop {
            let Range { start, end } = scan.unread;
            width = width.min(end - start);
            let range = if self.backwards { end - width..end } else { start..start + width };
            let Window { mut matches, stopped_at, size, cost } =
                Window::read(&scan.partition, range.clone(), &mut self.matcher)?;
            spent += if self.matcher.has_used_page_time() { MAX_SCANNED_BYTES } else { cost };
            if !self.backwards {
                scan.unread.start = stopped_at;
            } else if stopped_at == range.end {
                scan.unread.end = range.start;
                matches.reverse();
            } else {
                width = (width / 4).max(1);
                continue;
            }
            for found in matches {
                let Record { timestamp, offset, .. } = found.record.as_record();
                let (timestamp, offset) = if self.backwards { (!timestamp, !offset) } else { (timestamp, offset) };
                time = time.max(timestamp);
                self.offer((time, index, offset), found);
            }
            if scan.unread.is_empty() || spent >= share || self.left_out.contains_key(&index) {
                return Ok(spent);
            }
            if size < MAX_WINDOW_BYTES / 4 {
                width = width.saturating_mul(4);
            }
        }
    }

    fn offer(&mut self, key: SortKey, found: FoundRecord) {
        if self.cutoff.is_some_and(|cutoff| cutoff < key) {
            self.left_out.entry(found.partition).or_insert(found.record.as_record().offset);
            return;
        }
        self.bytes += found.size();
        self.kept.insert(key, found);
        while (self.kept.len() > self.limit || (self.bytes > MAX_PAGE_BYTES && self.kept.len() > 1))
            && let Some((key, last)) = self.kept.pop_last()
        {
            self.bytes -= last.size();
            self.left_out.insert(last.partition, last.record.as_record().offset);
            self.cutoff = Some(key);
        }
    }
}

impl Window {
    /// Reads `range` until the window is full. The first record is always read, whatever its size.
    fn read(partition: &Partition, range: Range<Offset>, matcher: &mut Matcher) -> Result<Self, ControlError> {
        let mut window = Self { matches: Vec::new(), stopped_at: range.end, size: 0, cost: 0 };
        let read = partition.scan_uncommitted(range.clone(), |batch, transaction| {
            batch.with_max_expanded_bytes(MAX_DECOMPRESSED_BYTES).try_visit_records(|record| {
                let size = record.content_size() + RECORD_OVERHEAD;
                window.cost += size;
                if !(range.start..window.stopped_at).contains(&record.offset) {
                    return Ok(());
                }
                if window.size >= MAX_WINDOW_BYTES || (window.size > 0 && matcher.has_used_page_time()) {
                    window.stopped_at = record.offset;
                    return Ok(());
                }
                let decoded = matcher.decode(&partition.name.topic, &record)?;
                window.size += size + decoded.size();
                window.cost += decoded.size();
                if matcher.matches(&record, &decoded) {
                    let partition = partition.name.partition;
                    let record = OwnedRecord::copy_of(&record);
                    window.matches.push(FoundRecord { partition, record, decoded, transaction });
                }
                Ok(())
            })?;
            Ok(if window.stopped_at < range.end { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        });
        read.map(|()| window).map_err(ControlError::Failed)
    }
}

impl Matcher {
    fn decode(&mut self, topic: &str, record: &Record<'_>) -> anyhow::Result<DecodedRecord> {
        Ok(self.decoder.as_mut().map(|decoder| decoder.decode(topic, record)).transpose()?.unwrap_or_default())
    }

    fn matches(&self, record: &Record<'_>, decoded: &DecodedRecord) -> bool {
        let Some(pattern) = &self.pattern else { return true };
        let parts = Part::BOTH.map(|part| decoded.json(part).map(str::as_bytes).or(part.of(record)));
        let headers = record.headers().flat_map(|(name, value)| [Some(name), value]);
        let mut strings = Part::BOTH.into_iter().filter_map(|part| decoded.json(part)).flat_map(unescaped_strings);
        parts.into_iter().chain(headers).flatten().any(|bytes| pattern.is_match(bytes))
            || strings.any(|string| pattern.is_match(string.as_bytes()))
    }

    fn has_used_page_time(&self) -> bool {
        self.decoder.as_ref().is_some_and(Decoder::has_used_page_time)
    }
}

/// Returns the content of each string in `json`, or nothing if it has no escape and so shows them as they are.
fn unescaped_strings(json: &str) -> impl Iterator<Item = String> {
    let mut rest = if json.contains('\\') { json } else { "" };
    std::iter::from_fn(move || {
        let from_quote = &rest[rest.find('"')?..];
        let mut values = serde_json::Deserializer::from_str(from_quote).into_iter::<String>();
        let string = values.next()?.ok()?;
        rest = &from_quote[values.byte_offset()..];
        Some(string)
    })
}

impl FoundRecord {
    fn size(&self) -> usize {
        self.record.as_record().content_size() + self.decoded.size()
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let offsets: Vec<_> = self.0.iter().map(|offset| offset.map(|it| it.to_string()).unwrap_or_default()).collect();
        formatter.write_str(&offsets.join("."))
    }
}

impl FromStr for Cursor {
    type Err = ControlError;

    fn from_str(text: &str) -> Result<Self, ControlError> {
        let offsets = text.split('.').map(|part| (!part.is_empty()).then(|| part.parse()).transpose());
        let malformed = |_| ControlError::Invalid("cursor: give it as an earlier page gave it".to_owned());
        offsets.collect::<Result<_, _>>().map(Self).map_err(malformed)
    }
}
