//! The APIs of configs.

use super::Row;

pub(super) const ROWS: &[Row] = &[];
