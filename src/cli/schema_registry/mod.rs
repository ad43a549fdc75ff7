//! `ottla schema-registry`: the registry alone, in place of the image `confluentinc/cp-schema-registry`. It has that
//! image's variables, and keeps its state in a topic of the Kafka cluster that they name.

mod kafka_topic;
mod settings;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{self, Runtime};

use self::kafka_topic::KafkaSchemaTopic;
use self::settings::RegistrySettings;
use super::server_output::{STDERR, STDOUT};
use super::signals::{self, Signals};
use super::tools::RegistryClient;
use super::{Failure, environment};
use crate::config::{ConfigError, printable};
use crate::host::platform;
use crate::registry::{Registry, RegistryServer, ServerOptions};
use crate::task::block_in_place;

const HEALTH_TIMEOUT: Duration = Duration::from_secs(4);

/// Returns true if `serve` and `health` are about a registry alone: the images' variables apply, and describe one.
pub(super) fn replaces_broker(has_from_env_flag: bool) -> Result<bool, ConfigError> {
    Ok((has_from_env_flag || environment::reads_image_variables()?) && settings::describes_only_a_registry())
}

/// Serves until a signal, which also ends the wait for Kafka.
pub(super) fn serve() -> Result<ExitCode, Failure> {
    let (signal_runtime, mut signals) = Signals::catch(signals::SHUTDOWN_SIGNALS)?;
    let settings = RegistrySettings::from_environment()?;
    #[cfg(unix)]
    if super::container::Container::detect().is_some() {
        super::container::drop_root(None)?;
    }
    platform::raise_open_file_limit();
    let runtime = new_runtime()?;
    let started = runtime.spawn(start(settings));
    let outcome = signal_runtime.block_on(async {
        let serving = async {
            started.await.map_err(Failure::new)??;
            std::future::pending().await
        };
        tokio::select! {
            failure = serving => failure,
            _ = signals.next() => Ok(ExitCode::SUCCESS),
        }
    });
    // Every acknowledged write is in Kafka, so a request that is waiting for Kafka need not end first.
    runtime.shutdown_background();
    outcome.inspect(|_| tracing::info!("stopping"))
}

/// Returns the URL of the registry that this environment describes, if it is serving.
pub(super) fn check_health() -> Result<String, Failure> {
    let url = settings::local_url()?;
    let client = RegistryClient::new(url.parse().map_err(Failure::new)?, None, HEALTH_TIMEOUT);
    client.and_then(|client| client.check()).map_err(Failure::new)?;
    Ok(url)
}

fn new_runtime() -> Result<Runtime, Failure> {
    let runtime = runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    runtime.map_err(|error| Failure::new(format!("cannot start threads: {error}")))
}

/// Binds the ports last, so that a health check which only connects does not pass early.
async fn start(settings: RegistrySettings) -> Result<(), Failure> {
    let RegistrySettings { listeners, host_names, store, registry, ignored } = settings;
    let place = format!("{} at {}", store.topic, store.bootstrap);
    let unusable =
        |error: String| Failure::new(printable(&format!("cannot keep schemas in the topic {place}: {error}")));
    let (topic, kafka_cluster_id) =
        block_in_place(|| KafkaSchemaTopic::open(store)).map_err(|error| unusable(error.to_string()))?;
    let registry = Arc::new(Registry::new(Box::new(topic), registry));
    registry.refresh().await.map_err(|error| unusable(error.to_string()))?;

    let unbound = |error| {
        Failure::new(format!(
            "cannot serve on {}: {error}; choose another address in SCHEMA_REGISTRY_LISTENERS",
            listeners[0]
        ))
    };
    let server = RegistryServer::bind(&listeners, host_names).map_err(unbound)?;
    let mut message = format!("Ottla {} is ready\n  Registry {}\n", env!("CARGO_PKG_VERSION"), server.url());
    server.serve(registry, ServerOptions { kafka_cluster_id, ..ServerOptions::default() }).map_err(unbound)?;
    if !ignored.is_empty() {
        message += &format!("  Ignored  {}\n", printable(&ignored.join(", ")));
    }
    message +=
        &format!("  Topic    {}\nFor wait strategies: Server started, listening for requests...\n", printable(&place));
    block_in_place(|| STDERR.wait_until_written());
    STDOUT.print(&message);
    Ok(())
}
