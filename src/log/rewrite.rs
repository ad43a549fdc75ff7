//! Replacing a log's oldest segments by filtered copies, while the log goes on taking appends and reads.
//!
//! A [`Rewrite`] writes drafts without the log. [`Log::install`] then puts them in place, oldest first, so that a crash
//! between two leaves a log whose start is rewritten and whose rest is as it was.

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;

use super::draft::Draft;
use super::error::During;
use super::names::Name;
use super::reader::Span;
use super::{Batches, Bounds, Log, Storage, StorageError};
use crate::wire::Offset;
use crate::wire::batch::{Batch, Malformed};

/// What becomes of a batch.
pub(crate) enum Verdict {
    Keep,
    Remove,
    Replace(Bytes),
}

/// The oldest segments of a log, none of them active.
pub(crate) struct Rewrite {
    dir: PathBuf,
    storage: Storage,
    sources: Vec<Source>,
    index_interval: u64,
    ticket: Arc<()>,
}

struct Source {
    span: Span,
    base_offset: Offset,
    next_base_offset: Offset,
    written_ms: Option<i64>,
}

/// Drafts that wait to be installed, each with the offset where the segments that it replaces end.
pub(crate) struct Rewritten {
    drafts: Vec<(Draft, Offset)>,
    clean_offset: Offset,
    ticket: Arc<()>,
}

impl Log {
    /// Starts a rewrite of the oldest `count` segments, unless one is under way.
    pub fn rewrite(&mut self, count: usize) -> Option<Rewrite> {
        if self.rewrite.strong_count() > 0 {
            return None;
        }
        let ticket = Arc::new(());
        self.rewrite = Arc::downgrade(&ticket);
        let sources = self.segments.array_windows().take(count).map(|[segment, next]| Source {
            span: segment.span_from(0),
            base_offset: segment.base_offset,
            next_base_offset: next.base_offset,
            written_ms: segment.summary.written_ms,
        });
        let (dir, storage) = (self.dir.clone(), self.storage.clone());
        Some(Rewrite { dir, storage, sources: sources.collect(), index_interval: self.index_interval, ticket })
    }

    /// Whether the segments that were rewritten are still the log's. A removal in between calls the rewrite off.
    pub fn awaits(&self, rewritten: &Rewritten) -> bool {
        self.rewrite.ptr_eq(&Arc::downgrade(&rewritten.ticket))
    }

    /// Puts the drafts in place, if the log still [awaits](Self::awaits) them.
    pub fn install(&mut self, mut rewritten: Rewritten) -> Result<(), StorageError> {
        if !self.awaits(&rewritten) {
            rewritten.discard();
            return Ok(());
        }
        rewritten.drafts.reverse();
        while let Some((mut draft, end)) = rewritten.drafts.pop() {
            if let Err(error) = self.install_draft(&mut draft, end) {
                rewritten.discard();
                return Err(error);
            }
        }
        self.remove_leftovers()?;
        self.set_bounds(Bounds { clean_offset: rewritten.clean_offset, ..self.bounds })
    }

    /// The rename of the draft decides. The merge file tells a restart which other segments that made obsolete.
    fn install_draft(&mut self, draft: &mut Draft, end: Offset) -> Result<(), StorageError> {
        self.remove_leftovers().inspect_err(|_| draft.discard())?;
        let base = draft.segment.base_offset;
        let replaced = self.segment_holding(base)..self.segment_holding(end);
        let merge = Name::Merge { base, end, draft: draft.number }.in_dir(&self.dir);
        let created = self.storage.with_descriptor(|disk| disk.create(&merge)).during("create", &merge);
        match created.and_then(|_| draft.install(&self.dir)) {
            Ok(segment) => {
                self.leftovers.push(merge);
                for obsolete in self.segments.splice(replaced, [segment]).skip(1) {
                    let files = [&obsolete.files.log, &obsolete.files.index.file];
                    self.leftovers.extend(files.map(|file| file.path().to_owned()));
                }
                Ok(())
            }
            Err(error) => {
                // The draft has to outlive the merge file, or a restart would take it for installed.
                draft.segment.files.index.abandon();
                self.leftovers.extend([draft.segment.files.log.path().to_owned(), merge]);
                self.remove_leftovers().and(Err(error))
            }
        }
    }

    pub(super) fn remove_leftovers(&mut self) -> Result<(), StorageError> {
        while let Some(path) = self.leftovers.last() {
            self.storage.remove(path)?;
            self.leftovers.pop();
        }
        Ok(())
    }
}

impl Rewrite {
    /// The offset after the segments.
    pub fn end_offset(&self) -> Offset {
        self.sources.last().map_or(0, |source| source.next_base_offset)
    }

    /// The batches from the one that reaches `from`.
    pub fn batches(&self, from: Offset) -> Batches {
        let later = self.sources.iter().filter(|source| source.next_base_offset > from);
        Batches::new(later.map(|source| source.span.clone()).collect(), from)
    }

    /// Names the log in an error about its records.
    pub fn unreadable(&self, cause: Malformed) -> StorageError {
        StorageError::new("compact", &self.dir, std::io::Error::other(cause))
    }

    /// Filters the segments that start before `clean_offset`. Neighbours that fit in `segment_bytes` become one.
    pub fn write(
        &self,
        clean_offset: Offset,
        segment_bytes: u64,
        mut filter: impl FnMut(Batch<'_>) -> Result<Verdict, Malformed>,
    ) -> Result<Rewritten, StorageError> {
        let mut rewritten = Rewritten { drafts: Vec::new(), clean_offset, ticket: self.ticket.clone() };
        let mut sources = &self.sources[..self.sources.partition_point(|source| source.base_offset < clean_offset)];
        while !sources.is_empty() {
            let mut size = 0;
            let fitting = sources.iter().take_while(|source| {
                size += source.span.range.end;
                size <= segment_bytes
            });
            let group;
            (group, sources) = sources.split_at(fitting.count().max(1));
            match self.write_group(group, &mut filter) {
                Ok(draft) => rewritten.drafts.push(draft),
                Err(error) => {
                    rewritten.discard();
                    return Err(error);
                }
            }
        }
        Ok(rewritten)
    }

    fn write_group(
        &self,
        group: &[Source],
        filter: &mut impl FnMut(Batch<'_>) -> Result<Verdict, Malformed>,
    ) -> Result<(Draft, Offset), StorageError> {
        let (first, last) = (&group[0], &group[group.len() - 1]);
        let mut draft = Draft::create(&self.storage, &self.dir, first.base_offset)?;
        draft.segment.summary.written_ms = last.written_ms;
        let mut batches = Batches::new(group.iter().map(|source| source.span.clone()).collect(), 0);
        let mut fill = || {
            while let Some(batch) = batches.next()? {
                let verdict = filter(batch).map_err(|cause| self.unreadable(cause))?;
                let kept = match &verdict {
                    Verdict::Keep => Some(batch),
                    Verdict::Remove => None,
                    Verdict::Replace(bytes) => Batch::parse(bytes),
                };
                kept.map_or(Ok(()), |batch| draft.segment.append(batch, self.index_interval))?;
            }
            draft.sync()
        };
        fill().inspect_err(|_| draft.discard())?;
        Ok((draft, last.next_base_offset))
    }
}

impl Rewritten {
    pub fn discard(self) {
        self.drafts.iter().for_each(|(draft, _)| draft.discard());
    }
}
