//! The overview page: the cluster's totals, charts of throughput and lag, the findings and the brokers.

use std::sync::Arc;

use axum::extract::State;
use kafka_protocol::messages::ApiKey;
use maud::{Markup, html};

use super::chart::{self, Series};
use super::components::{
    PartitionHealth, Tone, badge, bar, broker_state_badge, card, group_link, heading, stat, table, topic_link,
    unavailable,
};
use super::format::{compact, count, number, size};
use super::layout::{Page, Section};
use super::text::escape_name;
use super::throughput_history::{Points, ThroughputHistory, Values};
use super::topic::TopicTotals;
use super::{ConsoleState, findings, groups, throttles};
use crate::cluster::{BrokerStatus, ClusterState, ReplicaStats};
use crate::controller;
use crate::coordinator::group::GroupOverview;

pub(super) async fn page(State(console): ConsoleState) -> Page {
    let cluster = &console.cluster;
    let brokers = cluster.lifecycle.statuses().await;
    let groups = cluster.query.groups().await;
    let found = cluster.findings.list().await;
    let stats = cluster.query.replica_stats().await;
    let now = cluster.services.host.now();
    let lag_of = |(id, group): (&Arc<str>, _)| Some((id.clone(), groups::lag(&stats, group)? as f64));
    let lags: Values = groups.iter().filter_map(lag_of).collect();
    let hides_lag =
        stats.has_offline_coordinators() || groups.values().any(|group| reads_offline_partition(&stats, group));
    let group_stat = match (groups.len(), hides_lag && lags.is_empty()) {
        (0, true) => unavailable("Groups"),
        (known, true) => stat("Groups", number(known), "lag unknown"),
        (known, false) => {
            stat("Groups", number(known), format!("{} behind", count(lags.values().sum::<f64>() as i64, "record")))
        }
    };
    let charts = {
        let mut history = console.history.lock();
        history.sample(now.instant, &stats, bytes_transferred(cluster), lags);
        charts(&history, hides_lag)
    };
    let servers = cluster.lifecycle.bootstrap_servers();
    let address = html! {
        button .button.address data-copy=(servers) title="Copy the bootstrap servers" {
            span .muted { "Bootstrap" } code { (servers) }
        }
    };
    let beside =
        html! { span .muted.grow { "Internal topics count here" } a href="/console/faults" { "Make one fail" } };
    let content = html! {
        (heading(&[], "Overview", html! {}, address))
        @if !cluster.lifecycle.is_serving() {
            p #down .notice.bad { "Every broker is down. " a href="/console/faults" { "Start one" } "." }
        }
        dl #figures .stats {
            (figures(&stats, brokers.len()))
            (group_stat)
        }
        (charts)
        (findings::all(&found, now.wall_ms))
        (throttles::all(&cluster.metrics.throttles, now.instant))
        (card("brokers", "Brokers", beside, broker_table(&brokers)))
    };
    Page::new(Section::Overview, "Overview", content)
}

fn reads_offline_partition(stats: &ReplicaStats, group: &GroupOverview) -> bool {
    group.committed_offsets.keys().any(|name| stats.leader_log_of(name).is_none())
}

/// Returns the total bytes of Produce requests and of Fetch and ShareFetch responses.
fn bytes_transferred(cluster: &ClusterState) -> [u64; 2] {
    let totals = cluster.metrics.totals();
    let of = |api: ApiKey| totals.iter().find(|totals| totals.api_key == api as i16);
    let fetched = [ApiKey::Fetch, ApiKey::ShareFetch].into_iter().filter_map(of).map(|api| api.sent_bytes).sum();
    [of(ApiKey::Produce).map_or(0, |api| api.received_bytes), fetched]
}

fn figures(stats: &ReplicaStats, brokers: usize) -> Markup {
    let topics: Vec<_> = stats.image.topics().filter(|topic| !controller::is_internal(&topic.name)).collect();
    let totals = TopicTotals::of(stats, topics.iter().copied());
    let up = stats.image.running_broker_count();
    let partitions = topics.iter().flat_map(|topic| &topic.partitions);
    let state = match brokers.saturating_sub(up) {
        0 => badge(Tone::Good, "All up"),
        down => badge(Tone::Bad, format!("{down} down")),
    };
    html! {
        (stat("Brokers", brokers, state))
        (stat("Topics", number(topics.len()), "without internal ones"))
        (stat("Partitions", number(partitions.clone().count()), PartitionHealth::of(partitions)))
        (stat("Records", totals.records(), totals.size()))
    }
}

fn charts(history: &ThroughputHistory, hides_lag: bool) -> Markup {
    let once_measured = |text| if history.is_empty() { "Measuring…" } else { text };
    let chart =
        |id, title, lines: Vec<(Arc<str>, Points)>, name: fn(&str) -> Markup, unit: fn(f64) -> String, quiet: &str| {
            let series: Vec<_> =
                lines.into_iter().map(|(label, points)| Series { name: name(&label), points }).collect();
            let content = html! {
                (chart::lines(title, &series, history.span(), unit))
                @if series.is_empty() { p .quiet { (quiet) } }
            };
            card(id, title, html! {}, content)
        };
    let records = history.rates(|it| &it.records_by_topic);
    let no_records = once_measured("Nothing is being written");
    let bytes = history.rates(|it| &it.bytes_by_direction);
    let lags = history.lags();
    let no_lags = if hides_lag { "Unknown while brokers are down" } else { once_measured("No group has committed") };
    html! {
        #charts .charts {
            (chart("written", "Records written per second", records, topic_link, compact, no_records))
            (chart("bytes", "Bytes per second", bytes, |name| html! { span .name { (name) } }, size, once_measured("")))
            (chart("lag", "Consumer lag", lags, group_link, compact, no_lags))
        }
    }
}

fn broker_table(brokers: &[BrokerStatus]) -> Markup {
    let led = brokers.iter().map(|broker| broker.leads).sum::<usize>() as f64;
    let rows = html! {
        @for broker in brokers {
            tr {
                th { "Broker " (broker.id) }
                td { (broker_state_badge(broker.state)) }
                td { code { (broker.address.as_deref().unwrap_or("–")) } }
                td { (escape_name(broker.rack.as_deref().unwrap_or("–"))) }
                td .number { (number(broker.in_sync)) " of " (number(broker.replicas)) }
                td .number { (number(broker.leads)) }
                td .gauge { (bar(Tone::Plain, broker.leads as f64, led)) }
            }
        }
    };
    table(&["Broker", "State", "Address", "Rack", "#Replicas in sync", "#Leads", ""], rows)
}
