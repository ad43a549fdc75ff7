//! The fault injector, which holds a cluster's faults and decides which of them fire for each request.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{AddedFault, FaultAction, FaultRule, InjectedDelay, RegistryFaultAction, RegistryRequestInfo, RequestInfo};
use crate::host::Random;

/// Every request is compared with every fault, so a loop that keeps adding faults must fail and not just slow the
/// cluster down.
const MAX_FAULTS: usize = 10_000;
/// The limit on the total size of the client ids and group ids in all faults.
const MAX_NAME_BYTES: usize = 4 * 1024 * 1024;
/// The granularity of probabilities: a draw is an integer below this.
const PROBABILITY_RESOLUTION: usize = 1 << 30;

#[derive(Default)]
pub(crate) struct FaultInjector {
    state: Mutex<InjectorState>,
    /// Whether any fault can still fire. While none can, a request costs one atomic load and takes no lock.
    any_active: AtomicBool,
}

#[derive(Default)]
struct InjectorState {
    last_id: u64,
    added: BTreeMap<u64, FaultEntry>,
    /// The faults of `--chaos`, which users can neither list nor clear.
    chaos: Vec<FaultEntry>,
    next_reset: CancellationToken,
}

struct FaultEntry {
    rule: FaultRule,
    fired: u64,
    cleared: CancellationToken,
}

impl FaultInjector {
    pub fn add(&self, rule: FaultRule) -> Result<AddedFault, String> {
        self.update(|state| {
            if state.added.len() >= MAX_FAULTS {
                return Err(format!("a cluster holds at most {MAX_FAULTS} faults: clear some first"));
            }
            let rules = state.added.values().map(|entry| &entry.rule).chain([&rule]);
            let names = rules.flat_map(|rule| [&rule.fault.client_id, &rule.fault.group]).flatten();
            if names.map(|name| name.len()).sum::<usize>() > MAX_NAME_BYTES {
                return Err(format!("the client ids and groups of all faults may take at most {MAX_NAME_BYTES} bytes"));
            }
            state.last_id += 1;
            Ok(state.added.entry(state.last_id).or_insert(FaultEntry::new(rule)).to_added_fault(state.last_id))
        })
    }

    /// Lists the faults that were added. An exhausted fault stays listed until it is cleared.
    pub fn list(&self) -> Vec<AddedFault> {
        self.state.lock().added.iter().map(|(id, entry)| entry.to_added_fault(*id)).collect()
    }

    /// Removes the fault with the id `only`, or all faults, and returns those removed. Requests that they are delaying
    /// are released.
    pub fn clear(&self, only: Option<u64>) -> Vec<AddedFault> {
        let chosen = only.map_or(0..=u64::MAX, |id| id..=id);
        self.update(|state| {
            let removed = state.added.extract_if(chosen, |_, _| true).inspect(|(_, entry)| entry.cleared.cancel());
            removed.map(|(id, entry)| entry.to_added_fault(id)).collect()
        })
    }

    /// Removes all added faults for a cluster reset. Requests that any fault is delaying are dropped.
    pub fn reset(&self) {
        self.update(|state| {
            state.added.clear();
            std::mem::take(&mut state.next_reset).cancel();
        });
    }

    /// Replaces the faults of `--chaos`.
    pub fn set_chaos(&self, rules: Vec<FaultRule>) {
        self.update(|state| state.chaos = rules.into_iter().map(FaultEntry::new).collect());
    }

    pub fn has_active_faults(&self) -> bool {
        self.any_active.load(Ordering::Acquire)
    }

    /// Fires the faults that match a request, and returns their actions: every matching delay, and the oldest matching
    /// fault of any other kind.
    pub fn match_request(&self, request: &RequestInfo<'_>, random: &Random) -> Vec<FaultAction> {
        self.fire(random, |rule| rule.matches(request), |rule, delay| Some(rule.action(delay)))
    }

    /// Like [`Self::match_request`], for a request to the schema registry.
    pub fn match_registry_request(
        &self,
        request: &RegistryRequestInfo<'_>,
        random: &Random,
    ) -> Vec<RegistryFaultAction> {
        self.fire(
            random,
            |rule| rule.registry.as_ref().is_some_and(|registry| registry.matches(&rule.fault, request)),
            |rule, delay| Some(rule.registry.as_ref()?.action(&rule.fault, delay)),
        )
    }

    fn fire<A>(
        &self,
        random: &Random,
        matches: impl Fn(&FaultRule) -> bool,
        action: impl Fn(&FaultRule, Option<InjectedDelay>) -> Option<A>,
    ) -> Vec<A> {
        self.update(|state| {
            let mut actions = Vec::new();
            let mut are_all_delays = true;
            for entry in state.added.values_mut().chain(&mut state.chaos) {
                let fault = &entry.rule.fault;
                let may_fire = fault.delay.is_some() || are_all_delays;
                let drawn = || {
                    fault.probability.is_none_or(|share| {
                        (random.in_range(0..PROBABILITY_RESOLUTION) as f64) < share * PROBABILITY_RESOLUTION as f64
                    })
                };
                if may_fire && !entry.is_exhausted() && matches(&entry.rule) && drawn() {
                    entry.fired += 1;
                    let cleared = &entry.cleared;
                    let reset = &state.next_reset;
                    let delay = |duration| InjectedDelay { duration, cleared: cleared.clone(), reset: reset.clone() };
                    are_all_delays &= fault.delay.is_some();
                    actions.extend(action(&entry.rule, fault.delay.map(|duration| delay(duration.0))));
                }
            }
            actions
        })
    }

    /// Changes the state under the lock, then recomputes `any_active`.
    fn update<T>(&self, edit: impl FnOnce(&mut InjectorState) -> T) -> T {
        let mut state = self.state.lock();
        let result = edit(&mut state);
        self.any_active
            .store(state.added.values().chain(&state.chaos).any(|entry| !entry.is_exhausted()), Ordering::Release);
        result
    }
}

impl FaultEntry {
    fn new(rule: FaultRule) -> Self {
        Self { rule, fired: 0, cleared: CancellationToken::new() }
    }

    fn is_exhausted(&self) -> bool {
        let fault = &self.rule.fault;
        !fault.always && fault.probability.is_none() && self.fired >= fault.times.unwrap_or(1)
    }

    fn to_added_fault(&self, id: u64) -> AddedFault {
        AddedFault { id, fired: self.fired, fault: self.rule.fault.clone() }
    }
}
