//! The APIs of groups.

use super::Row;

pub(super) const ROWS: &[Row] = &[];
