//! What `serve` and `run` both start: a cluster, its HTTP API and its ready file.

use std::fmt;
use std::fs::File;

use super::arguments::{Flags, Http};
use super::container::Container;
use super::hints::Hints;
use super::ready_file::ReadyFile;
use super::sources::Sources;
use super::{Failure, environment, recorded_url};
use crate::cluster::Running;
use crate::config::{Address, DataDir, Options, Settings, printable};
use crate::host::platform;
use crate::http::{CONSOLE, DEFAULT_PORT, HttpServer};
use crate::insight::FindingKind;

/// Dropping it stops it. It prints as the start-up message.
pub(super) struct Instance {
    /// Declared first, so that both are withdrawn before the cluster stops.
    _ready_file: Option<ReadyFile>,
    _recorded_url: Option<File>,
    pub cluster: Running,
    pub url: Option<String>,
    pub fail_on: Vec<FindingKind>,
    ephemeral: bool,
    ignored: Vec<String>,
    hints: Hints,
}

impl Instance {
    pub fn start(flags: Flags, defaults: Options, container: Option<&Container>) -> Result<Self, Failure> {
        let variables = environment::flags()?;
        let http = flags.http.clone().or(variables.http.clone());
        let ready_path = flags.ready_file.clone().or(variables.ready_file.clone());
        let fail_on = if flags.fail_on.is_empty() { &variables.fail_on } else { &flags.fail_on };
        let fail_on = fail_on.iter().flat_map(|kinds| kinds.0.clone()).collect();
        let Sources { options, ignored } = Sources::gather(defaults, variables, flags, container)?;
        #[cfg(unix)]
        if container.is_some() {
            super::container::leave_root(options.iter().rev().find_map(|source| source.data_dir.as_ref()))?;
        }
        let settings = Settings::resolve(&options)?;
        let ephemeral = settings.data_dir == DataDir::Ephemeral;

        platform::raise_open_file_limit();
        let http = bind_http(http, &settings, container.is_some())?;
        let hints = Hints::of(&settings);
        let cluster = Running::start(settings)?;
        let publish = || {
            let (url, recorded_url) = http.map(|server| serve_http(server, &cluster)).transpose()?.unzip();
            let ready_file = ready_path.map(|path| ReadyFile::write(path, &cluster, url.as_deref())).transpose()?;
            Ok((url, recorded_url, ready_file))
        };
        match publish() {
            Ok((url, _recorded_url, _ready_file)) => {
                Ok(Self { _ready_file, _recorded_url, cluster, url, fail_on, ephemeral, ignored, hints })
            }
            Err(failure) => {
                cluster.abandon();
                Err(failure)
            }
        }
    }
}

fn serve_http(server: HttpServer, cluster: &Running) -> Result<(String, File), Failure> {
    let serve = || {
        let url = server.serve(cluster)?;
        recorded_url::write(cluster.data_dir(), &url).map(|record| (url, record))
    };
    let directory = cluster.data_dir();
    serve().map_err(|error| {
        Failure::new(format!("cannot serve HTTP and record its address in {directory:?}: {error}; try --http off"))
    })
}

fn bind_http(http: Option<Http>, settings: &Settings, in_container: bool) -> Result<Option<HttpServer>, Failure> {
    let token = environment::token()?;
    let bind = |address: Address| {
        HttpServer::bind(&address, settings, token.clone()).map_err(|error| {
            Failure::new(format!(
                "cannot serve HTTP on {address}: {error}; choose another address with --http, or --http off"
            ))
        })
    };
    let server = match http {
        Some(Http::Off) => return Ok(None),
        Some(Http::At(address)) => bind(address),
        None if leaves_default_port(settings) => bind(Address::loopback(0)),
        None if in_container => bind(Address { host: Container::ALL_INTERFACES.to_owned(), port: DEFAULT_PORT })
            .or_else(|_| bind(Address::loopback(0))),
        None => bind(Address::loopback(DEFAULT_PORT)).or_else(|_| bind(Address::loopback(0))),
    };
    server.map(Some)
}

/// A cluster on free ports leaves the well-known one to a cluster that people look for there.
fn leaves_default_port(settings: &Settings) -> bool {
    let brokers = settings.brokers.unwrap_or(1);
    let mut ports = settings.listeners.iter().map(|listener| listener.bind.port);
    ports.any(|port| port == 0 || DEFAULT_PORT.checked_sub(port).is_some_and(|above| usize::from(above) < brokers))
}

impl fmt::Display for Instance {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "Ottla {} is ready", env!("CARGO_PKG_VERSION"))?;
        writeln!(formatter, "  Kafka    {}", self.cluster.bootstrap_servers())?;
        if let Some(url) = &self.url {
            writeln!(formatter, "  HTTP     {url}")?;
            writeln!(formatter, "  Console  {url}{CONSOLE}")?;
        }
        let directory = self.cluster.data_dir();
        let directory = std::path::absolute(directory).unwrap_or_else(|_| directory.to_owned());
        let fate = if self.ephemeral { " (removed on exit)" } else { "" };
        writeln!(formatter, "  Data     {}{fate}", printable(&directory.to_string_lossy()))?;
        if !self.ignored.is_empty() {
            writeln!(formatter, "  Ignored  {}", printable(&self.ignored.join(", ")))?;
        }
        self.hints.write(formatter, self.cluster.ca_file())
    }
}
