//! `/metrics`: the request counts and the cluster's gauges, in Prometheus's text format.

use std::sync::Arc;

use axum::extract::State;

use super::listings;
use crate::cluster::ClusterState;
use crate::controller::PartitionRegistration;
use crate::coordinator::group::GroupType;
use crate::fault::{api_name, error_name};
use crate::observe::metrics::ApiTotals;
use crate::observe::throttles::ThrottleTotals;

pub(super) async fn metrics(State(cluster): State<Arc<ClusterState>>) -> String {
    let groups = listings::live_groups(&cluster).await;
    let image = cluster.metadata.image();
    let totals = cluster.metrics.totals();
    let by_api = |count: fn(&ApiTotals) -> u64| {
        totals.iter().map(move |totals| (vec![("api", api_name(totals.api_key))], count(totals) as i64))
    };
    let errors = cluster.metrics.errors().into_iter();
    let errors =
        errors.map(|(api, error, count)| (vec![("api", api_name(api)), ("error", error_name(error))], count as i64));
    let lags = groups.iter().flat_map(|group| {
        group.offsets.iter().filter_map(|at| {
            Some((
                vec![("group", group.id.clone()), ("topic", at.topic.clone()), ("partition", at.partition.to_string())],
                at.lag?,
            ))
        })
    });
    let streams_groups = || groups.iter().filter(|group| group.protocol == GroupType::Streams.name());
    let streams_states = streams_groups().map(|it| (vec![("group", it.id.clone()), ("state", it.state.to_owned())], 1));
    let streams_tasks = streams_groups().flat_map(|group| {
        let labels = |role: &str| vec![("group", group.id.clone()), ("role", role.to_owned())];
        group.task_counts().map(|(role, count)| (labels(role), count as i64))
    });
    let share_records = cluster.metrics.share_records.totals();
    let share_records = share_records.map(|(outcome, count)| (vec![("outcome", outcome.to_owned())], count));
    let throttles = cluster.metrics.throttles.list();
    let by_client = |count: fn(&ThrottleTotals) -> i64| {
        throttles.iter().map(move |(client, totals)| {
            let quota = client.quota_type.name();
            let labels =
                [("quota", quota), ("user", &*client.user), ("client_id", &*client.client_id), ("ip", &*client.ip)];
            let labels = labels.into_iter().filter(|(_, value)| !value.is_empty());
            (labels.map(|(label, value)| (label, value.to_owned())).collect::<Vec<_>>(), count(totals))
        })
    };
    let partitions = |counts: fn(&&PartitionRegistration) -> bool| {
        [(Vec::new(), image.topics().flat_map(|topic| &topic.partitions).filter(counts).count() as i64)]
    };
    [
        family("requests_total", "Requests received.", by_api(|api| api.requests)),
        family("received_bytes_total", "Bytes of requests.", by_api(|api| api.received_bytes)),
        family("sent_bytes_total", "Bytes of responses.", by_api(|api| api.sent_bytes)),
        family("errors_total", "Error codes in responses: one for each item that failed.", errors),
        family("throttles_total", "Requests and connections that a quota has throttled.", by_client(|it| it.count)),
        family("throttle_milliseconds_total", "The time that quotas have imposed.", by_client(|it| it.time_ms)),
        family("share_records_total", "Records of share groups, by what happened to them.", share_records),
        family("group_lag", "The high watermark less a group's committed offset.", lags),
        family("streams_group_state", "1 for the state that a Streams group is in.", streams_states),
        family("streams_tasks", "The tasks that the members of a Streams group have.", streams_tasks),
        family("brokers_up", "Brokers that are up.", [(Vec::new(), image.running_broker_count() as i64)]),
        family("partitions", "All partitions.", partitions(|_| true)),
        family(
            "under_replicated_partitions",
            "Partitions with a replica out of the ISR.",
            partitions(|it| it.isr.len() < it.replicas.len()),
        ),
        family("offline_partitions", "Partitions without a leader.", partitions(|it| it.leader.is_none())),
    ]
    .concat()
}

/// Formats one metric family. A sample is its labels and its value. A name that ends in `_total` is a counter.
fn family(name: &str, help: &str, samples: impl IntoIterator<Item = (Vec<(&'static str, String)>, i64)>) -> String {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    let escaped = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let lines = samples.into_iter().map(|(labels, value)| {
        let labels: Vec<_> = labels.iter().map(|(label, value)| format!("{label}=\"{}\"", escaped(value))).collect();
        let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        format!("ottla_{name}{labels} {value}\n")
    });
    format!("# HELP ottla_{name} {help}\n# TYPE ottla_{name} {kind}\n{}", lines.collect::<String>())
}
