//! `ottla serve`

use std::process::ExitCode;

use super::arguments::Flags;
use super::container::{self, Container};
use super::instance::Instance;
use super::output::{STDERR, STDOUT};
use super::signals::{self, Signals};
use super::{Failure, findings};
use crate::config::{Address, DataDir, Options};

pub(super) const DATA_DIR: &str = ".ottla";

pub(super) fn serve(flags: Flags) -> Result<ExitCode, Failure> {
    let (runtime, mut signals) = Signals::catch(signals::STOPPING)?;
    let defaults = Options {
        listen: Some(Address::loopback(Address::KAFKA_PORT)),
        data_dir: Some(DataDir::At(DATA_DIR.into())),
        ..Options::default()
    };
    let container = Container::find();
    let instance = Instance::start(flags, defaults, container.as_ref())?;
    // The two are often one terminal or pipe, where the warnings of the start belong before the message.
    STDERR.wait_until_written();
    instance.announce(&STDOUT);
    if container.is_some() {
        container::announce(&instance.cluster);
    }

    runtime.block_on(signals.next());
    tracing::info!("stopping");
    if !instance.fail_on.is_empty() {
        findings::conclude(&instance.cluster, &instance.fail_on)?;
    }
    Ok(ExitCode::SUCCESS)
}
