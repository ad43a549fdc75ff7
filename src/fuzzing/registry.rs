//! Requests to the schema registry, one on each line as `METHOD URI BODY`.
//!
//! Every error must have the registry's form, and replaying the topic after compaction must give the same state.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use parking_lot::Mutex;
use serde_json::Value;

use crate::registry::{
    BoxFuture, Freshness, Registry, RegistryConfig, SchemaTopic, TopicError, TopicPage, TopicPosition, TopicRecord,
    respond_without_socket,
};

const REQUESTS: &str = r#"POST /subjects/a/versions {"schema":"{\"type\":\"enum\",\"name\":\"E\",\"symbols\":[\"A\"]}"}
POST /subjects/a/versions?normalize=true {"schema":"{\"type\":\"enum\",\"name\":\"E\",\"symbols\":[\"A\",\"B\"]}"}
POST /subjects/a/versions {"metadata":{"properties":{"k":"v"}},"ruleSet":{"domainRules":[{"name":"r"}]},"version":-1}
POST /subjects/b/versions {"schema":"[\"null\",\"E\"]","references":[{"name":"E","subject":"a","version":-1}]}
POST /contexts/.c/subjects/a/versions {"schemaType":"JSON","schema":"{}"}
POST /subjects/a/versions {"schema":"\"int\"","id":2,"version":1}
POST /subjects/a/versions {"schema":"\"long\"","id":7,"version":5}
POST /subjects/b?deleted=true&format=resolved {"schema":"\"int\""}
POST /compatibility/subjects/a/versions/latest?verbose=True {"schema":"\"int\""}
DELETE /subjects/a
DELETE /subjects/a?permanent=true
DELETE /subjects/a/versions/1
DELETE /subjects/a/versions/1?permanent=true
DELETE /subjects/a/versions/5?permanent=true
DELETE /subjects/a/versions/latest
DELETE /subjects/b
DELETE /subjects/:.c:a
DELETE /subjects/%3A.c%3Aa?permanent=true
DELETE /contexts/.c
PUT /config/a {"compatibility":"NONE","compatibilityGroup":"k","defaultMetadata":{"tags":{"*":["t"]}}}
PUT /config/d {"alias":"a","normalize":null}
DELETE /config/a
PUT /mode {"mode":"IMPORT"}
PUT /mode/a?force=true {"mode":"IMPORT"}
PUT /mode {"mode":"READWRITE"}
DELETE /mode/a
GET /schemas/ids/1/versions?subject=:.c:&offset=0&limit=1
GET /subjects/d/metadata?key=k&value=v
GET /schemas?latestOnly=true&subjectPrefix=:*:a"#;

/// Between them, these show all of the state that the requests above can change.
const STATE: [&str; 6] = [
    "GET /schemas?deleted=true&subjectPrefix=:*:",
    "GET /subjects/a/versions/1/referencedby",
    "GET /contexts",
    "GET /config/a",
    "GET /mode",
    "GET /mode/a",
];

#[derive(Clone, Default)]
struct MemoryTopic(Arc<Mutex<Vec<TopicRecord>>>);

pub(super) fn run(input: &[u8]) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(async {
        let topic = MemoryTopic::default();
        let registry = topic.open();
        for line in input.split(|byte| *byte == b'\n') {
            send(&registry, line).await;
        }
        let replayed = topic.compacted().open();
        for request in STATE.map(str::as_bytes) {
            let input = String::from_utf8_lossy(input);
            assert_eq!(send(&replayed, request).await, send(&registry, request).await, "after\n{input}");
        }
    });
}

/// Random series of the requests.
pub(super) fn seeds() -> Vec<Vec<u8>> {
    let requests = Vec::from_iter(REQUESTS.lines());
    let mut random = fastrand::Rng::with_seed(1);
    let mut series = || Vec::from_iter((0..40).map(|_| requests[random.usize(..requests.len())])).join("\n");
    (0..200).map(|_| series().into_bytes()).collect()
}

/// Returns the response's body, or `None` if the line is not a request.
async fn send(registry: &Arc<Registry>, line: &[u8]) -> Option<Vec<u8>> {
    let mut parts = line.splitn(3, |byte| *byte == b' ');
    let head = Request::builder().method(parts.next()?).uri(parts.next()?).header("host", "localhost");
    let request = head.body(Body::from(parts.next().unwrap_or_default().to_vec())).ok()?;
    let response = respond_without_socket(registry.clone(), request).await;
    let status = response.status();
    let body = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap();
    if !status.is_success() {
        let error: Value = serde_json::from_slice(&body).unwrap();
        assert!(status.is_client_error() && error["error_code"].to_string().starts_with(status.as_str()), "{error}");
    }
    Some(body.to_vec())
}

impl MemoryTopic {
    fn open(&self) -> Arc<Registry> {
        Arc::new(Registry::new(Box::new(self.clone()), RegistryConfig::default()))
    }

    /// Returns a copy that has only the last record of each key, and no tombstone.
    fn compacted(&self) -> Self {
        let mut seen = BTreeSet::new();
        let mut records = self.0.lock().clone();
        records.reverse();
        records.retain(|record| seen.insert(record.key.clone()) && record.value.is_some());
        records.reverse();
        Self(Arc::new(Mutex::new(records)))
    }
}

impl SchemaTopic for MemoryTopic {
    fn read(&self, from: TopicPosition, _: Freshness) -> BoxFuture<'_, Result<TopicPage, TopicError>> {
        let records = self.0.lock()[from.offset as usize..].to_vec();
        let next = TopicPosition { offset: from.offset + records.len() as i64, ..from };
        Box::pin(async move { Ok(TopicPage { from, records, next, is_last: true }) })
    }

    fn append(&self, _: TopicPosition, records: Vec<TopicRecord>) -> BoxFuture<'_, Result<(), TopicError>> {
        self.0.lock().extend(records);
        Box::pin(async { Ok(()) })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn compaction_changes_no_state_that_a_series_of_requests_leaves() {
        super::seeds().iter().for_each(|seed| super::run(seed));
    }
}
