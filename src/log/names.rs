//! The names of the files in a log's folder.
//!
//! Segments are named as in Kafka. Files whose format differs from Kafka's have extensions that Kafka does not use.

use std::path::{Path, PathBuf};

use crate::wire::Offset;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Name {
    Segment(Offset),
    Index(Offset),
    Snapshot(Offset),
    Bounds,
    Gaps,
    /// A file that is being written, and gets its real name when it is whole.
    Draft(u64),
    /// Says that once `draft` is gone, the segment at `base` stands for all segments before `end`.
    Merge {
        base: Offset,
        end: Offset,
        draft: u64,
    },
    /// Bytes that recovery took out of a segment. Nothing removes them.
    Damaged {
        base: Offset,
        position: u64,
        checksum: u32,
    },
}

impl Name {
    pub fn in_dir(self, dir: &Path) -> PathBuf {
        dir.join(match self {
            Self::Segment(base) => format!("{base:020}.log"),
            Self::Index(base) => format!("{base:020}.idx"),
            Self::Snapshot(offset) => format!("{offset:020}.state"),
            Self::Bounds => "bounds".to_owned(),
            Self::Gaps => "gaps".to_owned(),
            Self::Draft(number) => format!("{number}.draft"),
            Self::Merge { base, end, draft } => format!("{base:020}.{end:020}.{draft}.merge"),
            Self::Damaged { base, position, checksum } => format!("{base:020}.{position}.{checksum:08x}.damaged"),
        })
    }

    /// `None` for a file that recovery leaves alone.
    pub fn parse(name: &str) -> Option<Self> {
        let offset = |digits: &str| digits.parse().ok().filter(|offset| *offset >= 0 && digits.len() == 20);
        Some(match name.split('.').collect::<Vec<_>>()[..] {
            [base, "log"] => Self::Segment(offset(base)?),
            [base, "idx"] => Self::Index(offset(base)?),
            [at, "state"] => Self::Snapshot(offset(at)?),
            ["bounds"] => Self::Bounds,
            ["gaps"] => Self::Gaps,
            [number, "draft"] => Self::Draft(number.parse().ok()?),
            [base, end, draft, "merge"] => {
                Self::Merge { base: offset(base)?, end: offset(end)?, draft: draft.parse().ok()? }
            }
            _ => return None,
        })
    }
}
