//! Finds the quota that applies to a client, like Kafka's `DefaultQuotaCallback`.

use std::collections::BTreeMap;

use super::QuotaType;
use crate::controller::QuotaEntity;

/// The quotas of the metadata image, by entity and key.
pub(super) type Quotas = BTreeMap<QuotaEntity, BTreeMap<String, f64>>;

#[derive(Clone, Copy)]
pub(crate) struct QuotaClient<'a> {
    /// The principal's name, which is `ANONYMOUS` without a login.
    pub user: &'a str,
    pub client_id: &'a str,
}

pub(super) struct Quota<'a> {
    pub limit: f64,
    /// The user and the client id of those who share this quota. None stands for any.
    pub shared_by: [Option<&'a str>; 2],
}

/// What an entity says about the user, or about the client id.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Name,
    /// The default entity, which gives each name a quota of its own.
    Default,
    Absent,
}

/// The user's part and the client id's part of each kind of entity. The first that has the quota wins.
const PRECEDENCE: [[Part; 2]; 8] = [
    [Part::Name, Part::Name],
    [Part::Name, Part::Default],
    [Part::Name, Part::Absent],
    [Part::Default, Part::Name],
    [Part::Default, Part::Default],
    [Part::Default, Part::Absent],
    [Part::Absent, Part::Name],
    [Part::Absent, Part::Default],
];

/// Returns the client's quota of one type. As in Kafka, not even a default matches an empty client id.
pub(super) fn find<'a>(quotas: &Quotas, quota_type: QuotaType, client: QuotaClient<'a>) -> Option<Quota<'a>> {
    let names = [("user", client.user), ("client-id", client.client_id)];
    PRECEDENCE.into_iter().find_map(|parts| {
        let mut entity = QuotaEntity::new();
        let mut shared_by = [None; 2];
        for ((part, (entity_type, name)), shared) in parts.into_iter().zip(names).zip(&mut shared_by) {
            if part != Part::Absent {
                *shared = Some(Some(name).filter(|name| !name.is_empty())?);
                entity.insert(entity_type.to_owned(), (part == Part::Name).then(|| name.to_owned()));
            }
        }
        Some(Quota { limit: *quotas.get(&entity)?.get(quota_type.name())?, shared_by })
    })
}
