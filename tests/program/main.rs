//! The `ottla` program as people start it: each option, each signal and each kind of bad input.
#![cfg(all(unix, feature = "cli"))]

mod bad_input;
mod changes;
mod commands;
mod control;
mod durability;
mod faults;
mod from_env;
mod http;
mod options;
mod run;
mod serve;
mod support;
