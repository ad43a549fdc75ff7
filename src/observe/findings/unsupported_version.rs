//! `unsupported-version`: a client asks for something that the chosen release of Kafka lacks, and that another has.

use super::text::{join_list, truncate_name};
use super::{Finding, FindingKind, FindingStore};
use crate::event::{DisabledFeature, UnsupportedFeature, UnsupportedRequest};
use crate::release::KafkaVersion;

pub(super) fn report(store: &mut FindingStore, request: &UnsupportedRequest<'_>) {
    let UnsupportedRequest { kafka_version, available_in, .. } = request;
    let client_id = truncate_name(request.client_id);
    let (asked, outcome, alternative) = match request.feature {
        UnsupportedFeature::ApiVersion(api) => (
            format!("sent {api}"),
            "Its connection was closed",
            "use a client, or a setting for its protocol version, that fits this release",
        ),
        UnsupportedFeature::ConsumerProtocol => (
            "uses the consumer protocol (KIP-848)".to_owned(),
            "It got UNSUPPORTED_VERSION",
            "set the client's group.protocol to classic",
        ),
    };
    let subject = format!("The client {client_id:?} {asked}");
    let message = format!("{subject}, which Kafka {kafka_version} does not serve. {outcome}.");
    let options = join_list(available_in.iter().map(|release| format!("--kafka-version {release}")), "or");
    let remedy = format!("If your clusters run such a release, start Ottla with {options}. If not, {alternative}.");
    store.report(subject, Finding::new(FindingKind::UnsupportedVersion, message, remedy).with_client_id(client_id));
}

pub(super) fn report_disabled_feature(
    store: &mut FindingStore,
    client_id: &str,
    feature: DisabledFeature,
    kafka_version: KafkaVersion,
) {
    let (client_id, name) = (truncate_name(client_id), feature.name());
    let kind = match feature {
        DisabledFeature::ShareGroups => "a share group (KIP-932)",
        DisabledFeature::StreamsGroups => "a Streams group (KIP-1071)",
    };
    let subject = format!("The client {client_id:?} uses {kind}");
    let message =
        format!("{subject}, which Kafka {kafka_version} does not serve while {name} is 0. It got UNSUPPORTED_VERSION.");
    let is_on_in = |release: &KafkaVersion| release.feature(name).is_some_and(|it| it.initial > 0);
    let releases = KafkaVersion::ALL.into_iter().filter(is_on_in);
    let options = join_list(releases.map(|release| format!("--kafka-version {release}")), "or");
    let remedy = format!("Run kafka-features upgrade --feature {name}=1. A new cluster has it on with {options}.");
    store.report(subject, Finding::new(FindingKind::UnsupportedVersion, message, remedy).with_client_id(client_id));
}
