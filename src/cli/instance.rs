//! What `serve` and `run` both start: a cluster, its HTTP API, its schema registry and its ready file.

use std::fmt;
use std::fs::File;
use std::net::SocketAddr;

use super::arguments::{HttpOption, ServeFlags};
use super::client_hints::ClientHints;
use super::container::{self, Container};
use super::ready_file::ReadyFile;
use super::server_output::ServerOutput;
use super::sources::SettingsSources;
use super::{Failure, environment, url_file};
use crate::cluster::{BoundRegistry, ClusterRuntime};
use crate::config::{Address, ClusterSettings, DataDir, RegistryOption, StartupOptions, printable};
use crate::host::platform;
use crate::http::{CONSOLE, DEFAULT_PORT, HttpServer, Token};
use crate::observe::FindingKind;

/// A running cluster with its HTTP API. Dropping it stops both.
pub(super) struct Instance {
    /// Declared first, so that the ready file is removed and the URL file unlocked before the cluster stops.
    _ready_file: Option<ReadyFile>,
    _url_file: Option<File>,
    pub cluster: ClusterRuntime,
    pub url: Option<String>,
    pub registry_url: Option<String>,
    /// The bearer token that the HTTP API requires, and that the registry accepts.
    pub token: Option<Token>,
    /// The same token, if the cluster generated it. A token that the user chose may outlive the cluster, so it is
    /// neither printed nor written to the URL file.
    generated_token: Option<Token>,
    pub fail_on: Vec<FindingKind>,
    pub exit_with_stdin: bool,
    ephemeral: bool,
    ignored: Vec<String>,
    client_hints: ClientHints,
}

impl Instance {
    pub fn start(flags: ServeFlags, defaults: StartupOptions, container: Option<&Container>) -> Result<Self, Failure> {
        let variables = environment::flags()?;
        let http = flags.http.clone().or(variables.http.clone());
        let ready_path = flags.ready_file.clone().or(variables.ready_file.clone());
        let fail_on = if flags.fail_on.is_empty() { &variables.fail_on } else { &flags.fail_on };
        let fail_on = fail_on.iter().flat_map(|kinds| kinds.0.clone()).collect();
        let exit_with_stdin = flags.exit_with_stdin || variables.exit_with_stdin;
        let SettingsSources { options, ignored } = SettingsSources::gather(defaults, variables, flags, container)?;
        #[cfg(unix)]
        if container.is_some() {
            container::drop_root(options.iter().rev().find_map(|source| source.data_dir.as_ref()))?;
        }
        let settings = ClusterSettings::resolve(&options)?;
        let ephemeral = settings.data_dir == DataDir::Ephemeral;

        // The HTTP API would bypass SASL, client certificates and ACLs, so a cluster with any of them always has a
        // token.
        let given_token = environment::token()?;
        let has_http = !matches!(http, Some(HttpOption::Off)) || settings.registry_address().is_some();
        let generated_token = (has_http && given_token.is_none() && settings.is_secured()).then(Token::generate);
        let token = given_token.filter(|_| has_http).or(generated_token.clone());

        platform::raise_open_file_limit();
        let registry = bind_registry(&settings, token.clone(), container.is_some())?;
        let registry_url = registry.as_ref().map(|registry| registry.endpoint().url);
        let server = bind_http(http, &settings, token.as_ref(), container.is_some())?;
        let url = server.as_ref().map(|server| server.url().to_owned());
        let client_hints = ClientHints::of(&settings);
        let cluster = ClusterRuntime::start(settings)?;
        let publish = || {
            registry.map(|registry| registry.serve(&cluster)).transpose()?;
            let url_file = server.map(|server| serve_http(server, &cluster, generated_token.as_ref())).transpose()?;
            let ready_file = ready_path
                .map(|path| ReadyFile::write(path, &cluster, url.as_deref(), registry_url.as_deref(), token.as_ref()));
            Ok((url_file, ready_file.transpose()?))
        };
        match publish() {
            Ok((_url_file, _ready_file)) => Ok(Self {
                _ready_file,
                _url_file,
                cluster,
                url,
                registry_url,
                token,
                generated_token,
                fail_on,
                exit_with_stdin,
                ephemeral,
                ignored,
                client_hints,
            }),
            Err(failure) => {
                cluster.abort_start();
                Err(failure)
            }
        }
    }

    /// Prints the start-up message. The console link includes the generated token, unless other users could read the
    /// output.
    pub fn print_startup_message(&self, output: &ServerOutput) {
        let token = self.generated_token.as_ref().filter(|_| output.make_private());
        output.print(&fmt::from_fn(|formatter| self.write_message(formatter, token)).to_string());
    }

    fn write_message(&self, formatter: &mut fmt::Formatter<'_>, token: Option<&Token>) -> fmt::Result {
        writeln!(formatter, "Ottla {} is ready", env!("CARGO_PKG_VERSION"))?;
        writeln!(formatter, "  Kafka    {}", self.cluster.bootstrap_servers())?;
        if let Some(url) = &self.url {
            writeln!(formatter, "  HTTP     {url}")?;
            let fragment = token.map(|token| format!("#token={}", token.secret())).unwrap_or_default();
            writeln!(formatter, "  Console  {url}{CONSOLE}{fragment}")?;
        }
        if let Some(url) = &self.registry_url {
            writeln!(formatter, "  Registry {url}")?;
        }
        let directory = self.cluster.data_dir();
        let directory = std::path::absolute(directory).unwrap_or_else(|_| directory.to_owned());
        let suffix = if self.ephemeral { " (removed on exit)" } else { "" };
        writeln!(formatter, "  Data     {}{suffix}", printable(&directory.to_string_lossy()))?;
        if !self.ignored.is_empty() {
            writeln!(formatter, "  Ignored  {}", printable(&self.ignored.join(", ")))?;
        }
        self.client_hints.write(formatter, self.cluster.ca_file())
    }
}

/// Writes the URL file and then starts serving, so that a command which gets a response also finds the token.
fn serve_http(server: HttpServer, cluster: &ClusterRuntime, generated_token: Option<&Token>) -> Result<File, Failure> {
    let directory = cluster.data_dir();
    let record = url_file::write(directory, server.url(), generated_token);
    record.and_then(|record| server.serve(cluster).map(|()| record)).map_err(|error| {
        Failure::new(format!("cannot serve HTTP and record its address in {directory:?}: {error}; try --http off"))
    })
}

fn bind_registry(
    settings: &ClusterSettings,
    token: Option<Token>,
    in_container: bool,
) -> Result<Option<BoundRegistry>, Failure> {
    let Some(address) = settings.registry_address() else { return Ok(None) };
    let addresses = if in_container && matches!(settings.registry, RegistryOption::DefaultAddress) {
        let hosts = container::http_hosts(&settings.listeners).into_iter();
        hosts.map(|host| SocketAddr::new(host, address.port).into()).collect()
    } else {
        vec![address]
    };
    Ok(Some(BoundRegistry::bind(&addresses, settings, token)?))
}

fn bind_http(
    http: Option<HttpOption>,
    settings: &ClusterSettings,
    token: Option<&Token>,
    in_container: bool,
) -> Result<Option<HttpServer>, Failure> {
    let bind = |addresses: &[Address]| {
        HttpServer::bind(addresses, settings, token.cloned()).map_err(|error| {
            Failure::new(format!(
                "cannot serve HTTP on {}: {error}; choose another address with --http, or --http off",
                addresses[0]
            ))
        })
    };
    let on_free_port = || bind(&[Address::loopback(0)]);
    let server = match http {
        Some(HttpOption::Off) => return Ok(None),
        Some(HttpOption::At(address)) => bind(&[address]),
        None if avoids_default_port(settings) => on_free_port(),
        None if in_container => {
            let hosts = container::http_hosts(&settings.listeners).into_iter();
            bind(&Vec::from_iter(hosts.map(|host| SocketAddr::new(host, DEFAULT_PORT).into())))
                .or_else(|_| on_free_port())
        }
        None => bind(&[Address::loopback(DEFAULT_PORT)]).or_else(|_| on_free_port()),
    };
    server.map(Some)
}

/// Returns true if the HTTP API must not take its default port: either a broker needs that port, or the brokers are on
/// free ports, and the default one is left to a cluster that people will look for there.
fn avoids_default_port(settings: &ClusterSettings) -> bool {
    let brokers = settings.brokers.unwrap_or(1);
    let mut ports =
        settings.listeners.iter().flat_map(|listener| (0..brokers).map(|position| listener.bind_port(position)));
    ports.any(|port| port == 0 || port == DEFAULT_PORT)
}
