//! Simulated group members that follow their protocol most of the time. Purely random steps would hardly ever form a
//! group.
//!
//! Each member has its own connection and a state, which is the grammar rule that generates its next request. It keeps
//! what it learns from responses in the sequence's variables: `$a_id`, `$a_epoch` and `$a_owned` for the member `a`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use fastrand::Rng;

use super::grammar::Grammar;
use super::pair::Pair;
use crate::harness::layout::error_name;
use crate::harness::session::Session;
use crate::harness::value::Value;

pub struct Members<'a> {
    grammar: &'a Grammar,
    random: Rng,
    states: BTreeMap<String, String>,
    /// The members that are waiting for a response.
    waiting: BTreeSet<String>,
    /// Whether the group may be a KIP-848 consumer group.
    has_had_consumers: bool,
}

impl<'a> Members<'a> {
    pub fn new(grammar: &'a Grammar, random: Rng) -> Self {
        Self { grammar, random, states: BTreeMap::new(), waiting: BTreeSet::new(), has_had_consumers: false }
    }

    /// Sends a member's next requests. `member` is its name followed by its initial state. In a rule, `%` stands for
    /// the name.
    pub fn act(&mut self, member: &str, pair: &mut Pair) -> Result<()> {
        let (name, first_state) = member.split_once(' ').context("expected `!NAME RULE`")?;
        if self.waiting.contains(name) {
            return Ok(());
        }
        if !self.states.contains_key(name) {
            pair.step(&format!("let {name}_id=\"\" {name}_epoch=0 {name}_owned=[]"))?;
            pair.step(&format!("{name}: ApiVersions v0 only error_code"))?;
        }
        let state = self.states.entry(name.to_owned()).or_insert(first_state.to_owned());
        for request in self.grammar.steps(state, &mut self.random)? {
            let request = request.replace('%', name);
            if self.would_trigger_kafka_bug(&request, pair)? {
                pair.step(&format!("let {name}_id=\"\""))?;
                if !request.contains(&format!("member_id=${name}_id")) {
                    continue;
                }
            }
            if request.starts_with("JoinGroup") || request.starts_with("SyncGroup") {
                pair.step(&format!("{name}: send {request}"))?;
                self.waiting.insert(name.to_owned());
            } else {
                let response = pair.step(&format!("{name}: {request} -> reply"))?;
                self.handle_response(name, &response, pair)?;
            }
        }
        self.collect_responses(pair)
    }

    /// Runs a step that belongs to no member, then collects any responses that it has released.
    pub fn run_other_step(&mut self, step: &str, pair: &mut Pair) -> Result<()> {
        if !self.would_trigger_kafka_bug(step, pair)? {
            pair.step(step)?;
        }
        self.collect_responses(pair)
    }

    /// Whether the request would trigger a Kafka bug. A JoinGroup with a member id makes Kafka drop an empty consumer
    /// group from memory but not from its log, and its responses about that group then depend on timing.
    fn would_trigger_kafka_bug(&mut self, request: &str, pair: &mut Pair) -> Result<bool> {
        self.has_had_consumers |= request.starts_with("ConsumerGroupHeartbeat");
        if !self.has_had_consumers || !request.starts_with("JoinGroup") {
            return Ok(false);
        }
        let described = pair.step("ConsumerGroupDescribe v0 group_ids=@g only group_state")?;
        Ok(described.at("group_state")? == Value::text("Empty"))
    }

    fn collect_responses(&mut self, pair: &mut Pair) -> Result<()> {
        if !self.waiting.is_empty() {
            pair.barrier()?;
        }
        for name in self.waiting.clone() {
            let response = pair.step(&format!("{name}: pending -> reply"))?;
            if !Session::is_silence(&response) {
                self.waiting.remove(&name);
                self.handle_response(&name, &response, pair)?;
            }
        }
        Ok(())
    }

    fn handle_response(&mut self, name: &str, response: &Value, pair: &mut Pair) -> Result<()> {
        let Some(code) = response.get("error_code") else { return Ok(()) };
        let has = |field| response.get(field).is_some_and(|value| *value != Value::Null);
        let (state, variables) = match (error_name(code.int()?).as_str(), has("member_epoch")) {
            // Only a Streams group responds with tasks and statuses.
            ("NONE", true) if has("active_tasks") => {
                ("thread", "%_epoch=$reply.member_epoch %_owned=$reply.active_tasks %_standby=$reply.standby_tasks")
            }
            ("NONE", true) if has("status") && response.at("member_epoch")?.int()? >= 0 => {
                ("thread", "%_epoch=$reply.member_epoch")
            }
            ("NONE" | "UNKNOWN_MEMBER_ID" | "FENCED_MEMBER_EPOCH", true) if has("status") => ("new_thread", ""),
            ("NONE", true) if has("assignment") => {
                ("consumer", "%_epoch=$reply.member_epoch %_owned=$reply.topic_partitions")
            }
            ("NONE", true) if response.at("member_epoch")?.int()? >= 0 => ("consumer", "%_epoch=$reply.member_epoch"),
            ("NONE" | "UNKNOWN_MEMBER_ID" | "FENCED_MEMBER_EPOCH", true) => ("new_consumer", "%_owned=[]"),
            ("NONE", _) if has("generation_id") => ("joined", "%_id=$reply.member_id %_epoch=$reply.generation_id"),
            ("NONE", _) if has("assignment") => ("synced", ""),
            ("MEMBER_ID_REQUIRED", _) => ("joining", "%_id=$reply.member_id"),
            ("UNKNOWN_MEMBER_ID" | "FENCED_INSTANCE_ID", false) if has("generation_id") => ("joining", "%_id=\"\""),
            ("REBALANCE_IN_PROGRESS" | "UNKNOWN_MEMBER_ID", false) => ("joining", ""),
            _ => return Ok(()),
        };
        self.states.insert(name.to_owned(), state.to_owned());
        if !variables.is_empty() {
            pair.step(&format!("let {}", variables.replace('%', name)))?;
        }
        Ok(())
    }
}
