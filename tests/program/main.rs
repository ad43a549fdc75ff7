//! End-to-end tests of the `ottla` program as a child process: its options, signals, commands and error messages.
#![cfg(all(unix, feature = "cli"))]

mod bad_input;
mod changes;
mod commands;
mod console;
mod control;
mod data_dir;
mod default_port;
mod durability;
mod faults;
mod findings;
mod from_env;
mod http;
mod options;
mod output;
mod records;
mod records_as_data;
mod registry;
mod registry_alone;
mod run;
mod security;
mod serve;
mod share_delivery;
mod share_groups;
mod stdin;
mod streams_groups;
mod strict;
mod support;
mod token;
