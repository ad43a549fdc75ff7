//! Every API that Ottla serves. ApiVersions is made from this table, so it cannot promise more.

use super::{Row, acls, authentication, cluster, configs, groups, records, replicas, topics, transactions};

const FAMILIES: &[&[Row]] = &[
    records::ROWS,
    groups::ROWS,
    cluster::ROWS,
    topics::ROWS,
    transactions::ROWS,
    configs::ROWS,
    replicas::ROWS,
    acls::ROWS,
    authentication::ROWS,
];

pub(super) fn rows() -> impl Iterator<Item = &'static Row> {
    FAMILIES.iter().copied().flatten()
}

pub(super) fn find(key: i16) -> Option<&'static Row> {
    rows().find(|row| row.key == key)
}

pub(crate) fn served_keys() -> Vec<i16> {
    rows().map(|row| row.key).collect()
}
