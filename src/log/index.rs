//! A segment's sparse index, by offset and by time.
//!
//! Entries go to the file a page at a time, and memory keeps only the first entry of each page, so it grows by at most
//! 48 KiB for a gigabyte of log. The index is never needed: without its file, a search walks from a page's first entry.

use std::sync::atomic::{AtomicBool, Ordering};

use bytes::{Buf, BufMut};
use crc_fast::crc32_iscsi;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::storage::CachedFile;
use super::{StorageError, trailer};
use crate::wire::Offset;

const PAGE_ENTRIES: usize = 128;
const ENTRY_BYTES: usize = 24;
/// A checksum, a count, and room for the entries.
const PAGE_BYTES: usize = 8 + PAGE_ENTRIES * ENTRY_BYTES;

/// Where one batch starts. Every field only grows from one entry to the next, the delta aside.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    pub base_offset: Offset,
    pub last_offset_delta: i32,
    pub position: u32,
    /// The largest timestamp in the batches before this one.
    pub max_timestamp_before: i64,
}

impl Entry {
    pub fn last_offset(&self) -> Offset {
        self.base_offset + Offset::from(self.last_offset_delta)
    }
}

/// The index's file, which any reader may give up on.
pub(super) struct IndexFile {
    pub file: CachedFile,
    is_lost: AtomicBool,
}

impl IndexFile {
    pub fn new(file: CachedFile) -> Self {
        Self { file, is_lost: AtomicBool::new(false) }
    }

    pub fn is_lost(&self) -> bool {
        self.is_lost.load(Ordering::Relaxed)
    }

    /// Stops using the file and removes it, so that the next start checks the segment and builds a new one.
    pub fn abandon(&self) {
        if !self.is_lost.swap(true, Ordering::Relaxed) {
            self.file.storage().tidy(self.file.path());
        }
    }

    fn abandon_after(&self, error: &StorageError) {
        tracing::warn!("searches are slower until the next start rebuilds an index: {error}");
        self.abandon();
    }
}

#[derive(Default)]
pub(super) struct Index {
    /// The first entry of each page in the file.
    heads: Vec<Entry>,
    /// The entries after those pages.
    open_page: Vec<Entry>,
}

impl Index {
    /// The index that [`Self::save`] left, with the summary that it was given.
    pub fn load<T: DeserializeOwned>(file: &IndexFile) -> Result<Option<(Self, T)>, StorageError> {
        Ok(trailer::read(&file.file)?.map(|(heads, summary)| (Self { heads, open_page: Vec::new() }, summary)))
    }

    pub fn push(&mut self, entry: Entry, file: &IndexFile) {
        self.open_page.push(entry);
        if self.open_page.len() == PAGE_ENTRIES {
            self.close_page(file);
        }
    }

    /// The last entry that `is_before` holds for and the entry after it, or entries further apart if the file is lost.
    pub fn around(&self, file: &IndexFile, is_before: impl Fn(&Entry) -> bool) -> (Option<Entry>, Option<Entry>) {
        let split = |entries: &[Entry], following: Option<Entry>| {
            let (before, after) = entries.split_at(entries.partition_point(&is_before));
            (before.last().copied(), after.first().copied().or(following))
        };
        let unwritten = self.open_page.first().copied();
        if unwritten.as_ref().is_some_and(&is_before) {
            return split(&self.open_page, None);
        }
        let (head, next_head) = split(&self.heads, unwritten);
        let page = self.heads.partition_point(&is_before).checked_sub(1).and_then(|page| self.read_page(page, file));
        page.map_or((head, next_head), |page| split(&page, next_head))
    }

    /// Ends the file with the pages' first entries and `summary`, which is all that a restart reads.
    pub fn save(&mut self, summary: &impl Serialize, file: &IndexFile) {
        self.close_page(file);
        self.open_page = Vec::new();
        self.write(file, |file, position| file.cut(trailer::write(file, position, &(&self.heads, summary))?));
    }

    fn close_page(&mut self, file: &IndexFile) {
        let Some(&head) = self.open_page.first() else { return };
        let mut page = Vec::with_capacity(PAGE_BYTES);
        page.put_u32(self.open_page.len() as u32);
        for entry in self.open_page.drain(..) {
            page.put_i64(entry.base_offset);
            page.put_i32(entry.last_offset_delta);
            page.put_u32(entry.position);
            page.put_i64(entry.max_timestamp_before);
        }
        page.resize(PAGE_BYTES - 4, 0);
        self.write(file, |file, position| file.write(position, [&crc32_iscsi(&page).to_be_bytes(), &page]));
        self.heads.push(head);
    }

    /// Lets `write` add to the pages that are there. Its failure costs speed and nothing else.
    fn write(&self, file: &IndexFile, write: impl FnOnce(&CachedFile, u64) -> Result<(), StorageError>) {
        if file.is_lost() {
            return;
        }
        let opened = if self.heads.is_empty() { file.file.create() } else { file.file.open() };
        if let Err(error) = opened.and_then(|_| write(&file.file, (self.heads.len() * PAGE_BYTES) as u64)) {
            file.abandon_after(&error);
        }
    }

    fn read_page(&self, number: usize, file: &IndexFile) -> Option<Vec<Entry>> {
        if file.is_lost() {
            return None;
        }
        let bytes = file.file.read((number * PAGE_BYTES) as u64, PAGE_BYTES);
        let page = decode_page(&bytes.inspect_err(|error| file.abandon_after(error)).ok()?);
        let page = page.filter(|page| page.first() == self.heads.get(number));
        if page.is_none() {
            tracing::warn!("{:?} is scrambled; searches are slower until the next start rebuilds it", file.file.path());
            file.abandon();
        }
        page
    }
}

fn decode_page(mut page: &[u8]) -> Option<Vec<Entry>> {
    if page.get_u32() != crc32_iscsi(page) {
        return None;
    }
    let count = page.get_u32() as usize;
    let decode = |mut bytes: &[u8]| Entry {
        base_offset: bytes.get_i64(),
        last_offset_delta: bytes.get_i32(),
        position: bytes.get_u32(),
        max_timestamp_before: bytes.get_i64(),
    };
    Some(page.chunks(ENTRY_BYTES).take(count).map(decode).collect())
}
