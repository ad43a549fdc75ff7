//! `rejected-requests`: a client keeps getting a non-retriable error.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use kafka_protocol::messages::ApiKey;

use super::lru_map::LruMap;
use super::text::{join_list, truncate_name};
use super::{Finding, FindingKind, FindingStore};
use crate::fault::{RequestResource, api_name, error_name};
use crate::wire::ErrorCode;

const MIN_COUNT: u64 = 5;
/// The count restarts when a client has not had the error for this long.
const MAX_INTERVAL: Duration = Duration::from_secs(60);

/// The number of rejections and the time of the last, for each client, API, error and set of resources.
#[derive(Default)]
pub(super) struct RejectedRequestsRule(LruMap<String, (u64, Instant)>);

pub(super) struct RejectedRequest<'a> {
    pub client_id: &'a str,
    pub api: i16,
    pub error: ErrorCode,
    pub resources: &'a [RequestResource<'a>],
}

/// Returns true for the errors that this rule reports.
pub(super) fn is_non_retriable(api: i16, error: ErrorCode) -> bool {
    remedy(api, error).is_some()
}

impl RejectedRequestsRule {
    pub fn on_rejected(
        &mut self,
        store: &mut FindingStore,
        RejectedRequest { client_id, api, error, resources }: RejectedRequest<'_>,
    ) {
        let Some(remedy) = remedy(api, error) else { return };
        let mut topics = BTreeSet::new();
        let mut groups = BTreeSet::new();
        for resource in resources {
            match resource {
                RequestResource::Topic(name, _) => topics.insert(truncate_name(name)),
                RequestResource::Group(name) => groups.insert(truncate_name(name)),
            };
        }
        let named = |kind: &str, name: &str| format!("the {kind} {name:?}");
        let names =
            groups.iter().map(|name| named("group", name)).chain(topics.iter().map(|name| named("topic", name)));
        let about = if resources.is_empty() { String::new() } else { format!(" about {}", join_list(names, "and")) };
        let client_id = truncate_name(client_id);
        let now = store.now.instant;
        let subject =
            format!("The client {client_id:?} got {} for its {} requests{about}", error_name(error), api_name(api));

        let (times, last) = self.0.get_or_insert_mut(subject.clone(), || (0, now));
        *times = if store.elapsed_since(*last) < MAX_INTERVAL { *times + 1 } else { 1 };
        *last = now;
        if *times >= MIN_COUNT {
            let message = format!("{subject}, {times} times. Retrying cannot cure that.");
            let mut finding = Finding::new(FindingKind::RejectedRequests, message, remedy).with_client_id(client_id);
            let only = |names: BTreeSet<&str>| names.first().filter(|_| names.len() == 1).map(|name| name.to_string());
            finding.topic = only(topics);
            finding.group = only(groups);
            store.report(subject, finding);
        }
    }
}

/// Returns the advice for an error. None for retriable errors, and for those that are a normal part of a protocol, such
/// as MEMBER_ID_REQUIRED, TOPIC_ALREADY_EXISTS and OFFSET_OUT_OF_RANGE.
fn remedy(api: i16, error: ErrorCode) -> Option<&'static str> {
    use ErrorCode::*;
    Some(match error {
        MessageTooLarge => {
            "A batch is larger than the topic's max.message.bytes, which is about 1 MB by default. Raise that, or send \
             smaller or compressed batches."
        }
        RecordListTooLarge => "A batch is larger than the topic's segment.bytes. Raise that, or send smaller batches.",
        InvalidRecord => "Most often a record for a compacted topic has no key. Give every record one.",
        InvalidTimestamp => {
            "A timestamp is outside the topic's message.timestamp.before.max.ms or message.timestamp.after.max.ms. It \
             must be in milliseconds, and by default at most an hour ahead."
        }
        InvalidTopicException => {
            "A topic's name has 1 to 249 letters, digits, dots, underscores and hyphens, and clients cannot write to \
             internal topics. Look for a space, or a variable that was not expanded."
        }
        InvalidRequiredAcks => "Set acks to 0, 1 or all.",
        UnsupportedCompressionType => "The client is too old for zstd. Upgrade it, or choose another compression.type.",
        TopicAuthorizationFailed
        | GroupAuthorizationFailed
        | ClusterAuthorizationFailed
        | TransactionalIdAuthorizationFailed => {
            "No ACL allows this to the client's principal. `ottla acls --list` shows those that there are, and `ottla \
             acls --add` grants one."
        }
        SaslAuthenticationFailed => {
            "Check the client's user name and password, and that the user exists for its mechanism."
        }
        UnsupportedSaslMechanism => "Set the client's sasl.mechanism to one of the broker's sasl.enabled.mechanisms.",
        IllegalSaslState => "Set the client's security.protocol to that of the listener.",
        InconsistentGroupProtocol => {
            "The group's members have no assignor in common. Give all the same partition.assignment.strategy, or give \
             this application a group.id of its own."
        }
        InvalidGroupId => "Set group.id.",
        InvalidSessionTimeout => {
            "Set session.timeout.ms between the broker's group.min.session.timeout.ms and \
             group.max.session.timeout.ms, which are 6 seconds and 30 minutes by default."
        }
        GroupMaxSizeReached => "Run fewer consumers, or raise group.max.size or group.consumer.max.size.",
        FencedInstanceId | UnreleasedInstanceId => "Two live consumers have one group.instance.id. Give each its own.",
        UnsupportedAssignor => "Set group.remote.assignor to one of the broker's group.consumer.assignors.",
        InvalidRegularExpression => "Write the subscription's pattern in RE2 syntax, which has no look-around.",
        OffsetMetadataTooLarge => "Commit less metadata with an offset, or raise offset.metadata.max.bytes.",
        InvalidTransactionTimeout => {
            "Lower transaction.timeout.ms, or raise the broker's transaction.max.timeout.ms, which is 15 minutes by default."
        }
        ProducerFenced | InvalidProducerEpoch => {
            "Another producer has taken this transactional.id, or the transaction timed out. Give each live producer \
             an id of its own, and make a new producer after this error."
        }
        InvalidTxnState => "The producer writes or commits outside a transaction. Abort, and begin a new one.",
        InvalidReplicationFactor => {
            "Ask for no more replicas than there are live brokers, or start more with --brokers."
        }
        InvalidPartitions => "A topic has at least one partition, and its count can only grow.",
        InvalidConfig | InvalidReplicaAssignment | InvalidRequest | PolicyViolation => {
            "The request itself is at fault. The error's message, which the client has, says where."
        }
        // Share consumers repeat the request at once, and tell the application nothing.
        UnknownServerError if [ApiKey::ShareFetch as i16, ApiKey::ShareAcknowledge as i16].contains(&api) => {
            "Kafka 4.1 answers so if the member id has a + or a /, as many of librdkafka's do: start Ottla with \
             --kafka-version 4.4, or make a new consumer, which has another id. Kafka also answers so for a topic that \
             has been deleted, under 4.1 or with an authorizer."
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Rejects one request for each of `topics`, `seconds` apart.
    fn reject(error: ErrorCode, topics: &str, seconds: f64) -> FindingStore {
        let mut rule = RejectedRequestsRule::default();
        let mut store = FindingStore::for_test();
        for topic in topics.split(' ') {
            let resources = &[RequestResource::Topic(topic, Some(0))];
            rule.on_rejected(&mut store, RejectedRequest { client_id: "c\n", api: 0, error, resources });
            store.advance(seconds);
        }
        store
    }

    #[test]
    fn an_error_that_keeps_coming_is_named_with_its_client_as_text() {
        reject(ErrorCode::MessageTooLarge, "t t t t t", 1.0)
            .assert_reports(r#""c\n" got MESSAGE_TOO_LARGE for its Produce requests about the topic "t", 5 times"#);
    }

    #[test]
    fn one_off_errors_are_not_reported() {
        reject(ErrorCode::MessageTooLarge, "t t t t", 1.0).assert_no_findings();
        reject(ErrorCode::MessageTooLarge, "a b c d e f", 1.0).assert_no_findings();
        reject(ErrorCode::MessageTooLarge, "t t t t t t", 100.0).assert_no_findings();
    }

    #[test]
    fn errors_that_pass_or_belong_to_a_protocol_are_not_reported() {
        use ErrorCode::*;
        let retriable = (1..200).filter_map(ErrorCode::try_from_code).filter(ErrorCode::is_retriable);
        let usual = [MemberIdRequired, RebalanceInProgress, UnknownMemberId, TopicAlreadyExists, OffsetOutOfRange];
        retriable.chain(usual).for_each(|error| reject(error, "t t t t t t", 1.0).assert_no_findings());
    }
}
