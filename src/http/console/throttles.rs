//! The overview's table of the clients that quotas have throttled.

use std::time::Instant;

use maud::{Markup, html};

use super::components::{Tone, badge, card, table};
use super::format::number;
use super::text::escape_name;
use crate::observe::throttles::ThrottleMetrics;

const MAX_ROWS: usize = 50;

/// Returns nothing until a client has been throttled.
pub(super) fn all(metrics: &ThrottleMetrics, now: Instant) -> Markup {
    let clients = metrics.list();
    let rows = html! {
        @for (client, totals) in clients.iter().take(MAX_ROWS) {
            tr {
                th { (escape_name(&client.client_id)) (client.ip) }
                td { (escape_name(&client.user)) }
                td { code { (client.quota_type.name()) } }
                td { @if totals.until > now { (badge(Tone::Warning, "Waiting")) } }
                td .number { (number(totals.count)) }
                td .number { (format!("{:.1} s", totals.time_ms as f64 / 1000.0)) }
            }
        }
    };
    let columns = ["Client", "User", "Quota", "State", "#Times throttled", "#Time in all"];
    html! {
        @if !clients.is_empty() { (card("throttled", "Throttled clients", html! {}, table(&columns, rows))) }
    }
}
