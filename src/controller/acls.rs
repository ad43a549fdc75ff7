//! Creating and deleting ACLs.

use std::collections::BTreeSet;

use super::{Draft, Record};
use crate::config::invalid_request;
use crate::security::acl::{Acl, Filter};
use crate::wire::{ErrorCode, KafkaError};

/// How many ACLs one request may create or delete, as in Kafka.
const MAX_CHANGES: usize = 10_000;
/// Each filter is answered with all that it matched, so a few bytes of filters that overlap could ask for gigabytes.
const MAX_MATCHES: usize = 10 * MAX_CHANGES;

impl Draft<'_> {
    /// One that exists is no error.
    pub fn create_acls<'a>(&mut self, acls: impl IntoIterator<Item = &'a Acl>) -> Result<(), KafkaError> {
        let new: BTreeSet<_> = acls.into_iter().filter(|acl| !self.image.acls.contains(acl)).collect();
        if new.len() > MAX_CHANGES {
            return Err(KafkaError::new(
                ErrorCode::PolicyViolation,
                "Unable to perform excessively large batch operation.",
            ));
        }
        self.add_within_limit(new.into_iter().cloned().map(Record::CreateAcl))
    }

    /// Gives what each filter matched. An ACL that several match is given for each.
    pub fn delete_acls<'a>(
        &mut self,
        filters: impl IntoIterator<Item = &'a Filter<'a>>,
    ) -> Result<Vec<Vec<Acl>>, KafkaError> {
        let (mut doomed, mut matched, mut count) = (BTreeSet::new(), Vec::new(), 0);
        for filter in filters {
            let acls: Vec<_> = self.image.acls.iter().filter(|acl| filter.matches(acl)).collect();
            doomed.extend(acls.iter().copied());
            count += acls.len();
            if doomed.len() > MAX_CHANGES || count > MAX_MATCHES {
                let message = format!("Cannot remove more than {MAX_CHANGES} acls in a single delete operation.");
                return Err(invalid_request(message));
            }
            matched.push(acls.into_iter().cloned().collect());
        }
        self.records.extend(doomed.into_iter().cloned().map(Record::DeleteAcl));
        Ok(matched)
    }
}
