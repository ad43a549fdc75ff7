//! The faults page: controls for each broker, the active faults, and the state of every replica.

use axum::extract::State;
use maud::{Markup, html};

use super::components::{Tone, badge, broker_state_badge, card, heading, table};
use super::format::{count, number};
use super::forms::{ApiCall, choice, constant, dialog_button, field, when};
use super::layout::{Page, Section};
use super::list_view::ListView;
use super::text::escape_name;
use super::{ConsoleState, replicas};
use crate::api;
use crate::cluster::{BrokerRunState, BrokerStatus};
use crate::fault::{AddedFault, Fault, RegistryApi, api_name, error_name, known_errors};

pub(super) async fn page(State(console): ConsoleState, view: ListView) -> Page {
    let brokers = console.cluster.lifecycle.statuses().await;
    let stats = console.cluster.query.replica_stats().await;
    let content = html! {
        (heading(&[], "Faults", html! {}, dialog_button("add-fault", "Add a fault")))
        #brokers .brokers {
            @for status in &brokers { (broker(status)) }
            @if brokers.len() == 1 {
                p .hint { span { "With " code { "--brokers 3" } ", another broker takes over from one that fails." } }
            }
        }
        (active_faults(&console.cluster.admin.faults.list()))
        (replicas::matrix(&stats, &brokers, &view))
        (add_dialog(&brokers, console.cluster.registry.is_some()))
    };
    Page::new(Section::Faults, "Faults", content)
}

fn broker(status: &BrokerStatus) -> Markup {
    let action = |route: &str, label: &str, outcome: &str, class: &str| {
        let request = format!("POST /v1/brokers/{}/{route}", status.id);
        let done = format!("Broker {} {outcome}", status.id);
        ApiCall { request, label, done: &done }.button(class, None)
    };
    let is_up = matches!(status.state, BrokerRunState::Running | BrokerRunState::Stalled);
    html! {
        section .card.broker.down[!is_up] id={ "broker-" (status.id) } {
            header { h2 { "Broker " (status.id) } (broker_state_badge(status.state)) }
            p .muted {
                "Leads " (count(status.leads, "partition")) " · "
                (number(status.in_sync)) " of " (number(status.replicas)) " in sync"
            }
            .actions {
                @if is_up {
                    (action("crash", "Crash", "crashed", "button danger"))
                    (action("stop", "Stop", "stopped", "button"))
                } @else {
                    (action("start", "Start", "started, and has caught up", "button primary"))
                }
                @if status.state == BrokerRunState::Running {
                    (action("stall", "Stall", "has stopped copying from leaders", "button"))
                }
                @if status.state == BrokerRunState::Stalled {
                    (action("resume", "Resume", "is copying again", "button primary"))
                }
            }
        }
    }
}

fn active_faults(faults: &[AddedFault]) -> Markup {
    let clear = |path: &str, label| {
        ApiCall { request: format!("DELETE /v1/faults{path}"), label, done: "Cleared" }.button("button small", None)
    };
    let rows = html! {
        @for AddedFault { id, fired, fault } in faults {
            tr id={ "fault-" (id) } data-row {
                th { (action(fault)) }
                td .wrap { (conditions(fault)) }
                td { (frequency(fault)) }
                td .number {
                    @if !fault.always && fault.probability.is_none() && *fired >= fault.times.unwrap_or(1) {
                        (badge(Tone::Plain, "Spent")) " "
                    }
                    (number(fired))
                }
                td { .actions { (clear(&format!("/{id}"), "Clear")) } }
            }
        }
    };
    let content = html! {
        @if faults.is_empty() {
            p .calm { "None. A fault answers matching requests with an error, delays them, or cuts their connection." }
        } @else {
            (table(&["Action", "Requests", "How often", "#Fired", ""], rows))
        }
    };
    card("faults", "Faults in force", html! { @if faults.len() > 1 { (clear("", "Clear all")) } }, content)
}

fn action(fault: &Fault) -> Markup {
    match (&fault.error, fault.delay) {
        (Some(error), _) => {
            html! { "Answer " code { (escape_name(error)) } @if fault.applied { ", though applied" } }
        }
        (_, Some(delay)) => html! { "Delay by " (delay) },
        _ if fault.disconnect => html! { "Disconnect" },
        _ => html! { "Lose the reply" },
    }
}

fn conditions(fault: &Fault) -> Markup {
    let digits = |value: Option<i32>| value.map(|it| it.to_string());
    let given = [
        ("API", fault.api.clone()),
        ("topic", fault.topic.clone()),
        ("partition", digits(fault.partition)),
        ("group", fault.group.clone()),
        ("client", fault.client_id.clone()),
        ("broker", digits(fault.broker)),
    ];
    html! {
        span .names {
            @if given.iter().all(|(_, value)| value.is_none()) { "All" }
            @for (label, value) in given {
                @if let Some(value) = value {
                    span { span .muted { (label) } " " span .name { (escape_name(&value)) } }
                }
            }
        }
    }
}

fn frequency(fault: &Fault) -> String {
    match (fault.probability, fault.times.unwrap_or(1)) {
        _ if fault.always => "Always".to_owned(),
        (Some(share), _) => format!("With probability {share}"),
        (None, 1) => "Once".to_owned(),
        (None, times) => count(times, "time"),
    }
}

fn add_dialog(brokers: &[BrokerStatus], has_registry: bool) -> Markup {
    let mut apis: Vec<_> = api::served_apis().iter().map(|api| api_name(api.key)).collect();
    apis.sort();
    let text = |label, name: &str| field(label, html! { input name=(name) placeholder="Any" spellcheck="false"; });
    let actions = [
        ("error", "Answer with an error"),
        ("delay", "Delay"),
        ("disconnect", "Disconnect before it takes effect"),
        ("lose", "Lose the reply"),
    ];
    let counts = [("times", "A number of times"), ("always", "Always"), ("probability", "At random")];
    let fields = html! {
        .row {
            (field("API", html! {
                select name="api" {
                    option value="" { "Any" }
                    @for api in apis { option selected[api == "Produce"] { (api) } }
                    @if has_registry {
                        optgroup label="Schema registry, whose errors are numbers" {
                            @for (api, _) in RegistryApi::NAMES { option { (api) } }
                        }
                    }
                }
            }))
            (text("Topic", "topic"))
            (field("Partition", html! { input type="number" name="partition" min="0" placeholder="Any"; }))
        }
        .row {
            (text("Group", "group"))
            (text("Client id", "client_id"))
            (field("Broker", html! {
                select name="broker" data-as="number" {
                    option value="" { "Any" }
                    @for broker in brokers { option { (broker.id) } }
                }
            }))
        }
        .row {
            (choice("Action", "action", &actions))
            (when("action=error", field("Error", html! {
                input name="error" list="errors" required placeholder="NOT_ENOUGH_REPLICAS" spellcheck="false";
            })))
            (when("action=delay", field("For", html! { input name="delay" required value="500ms"; })))
            (when("action=disconnect", constant("disconnect", "true")))
            (when("action=lose", constant("lose_reply", "true")))
        }
        (when("action=error", html! {
            label .check {
                input type="checkbox" name="applied" value="true" data-as="json";
                "The request takes effect all the same"
            }
        }))
        .row {
            (choice("How often", "often", &counts))
            (when("often=times", field("Times", html! {
                input type="number" name="times" min="1" value="1" required;
            })))
            (when("often=always", constant("always", "true")))
            (when("often=probability", field("Probability", html! {
                input type="number" name="probability" min="0" max="1" step="any" value="0.1" required;
            })))
        }
        datalist #errors { @for error in known_errors() { option value=(error_name(error)) {} } }
    };
    let call = ApiCall { request: "POST /v1/faults".to_owned(), label: "Add", done: "The fault is in force" };
    call.dialog("add-fault", "Add a fault", None, fields)
}
