//! Calls the HTTP API of a running Ottla.

use std::fmt;
use std::net::ToSocketAddrs;
use std::str::FromStr;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use ureq::http::{Response, StatusCode};
use ureq::{Agent, Body, RequestBuilder};

use crate::cli::Failure;
use crate::config::{Address, ConfigError, printable};
use crate::http::{DEFAULT_PORT, HEALTH, Identity, Problem, Token};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than any operation waits on the other side, so that its own reason is the one reported.
pub(super) const TIMEOUT: Duration = Duration::from_secs(60);
/// How late the answer to an operation with a time-out of its own may be.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const REMEDY: &str = "give its HTTP address, from its start-up message, with --url or OTTLA_URL";

/// `http://HOST:PORT`, of which the scheme may be left out.
#[derive(Clone)]
pub(super) struct Url(Address);

#[derive(Clone)]
pub(super) struct Client {
    pub url: Url,
    token: Option<Token>,
    agent: Agent,
    timeout: Duration,
}

impl Client {
    pub fn new(url: Url, token: Option<Token>) -> Self {
        // The token goes to that address alone: through no proxy, and after no redirect.
        let config = Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
        let agent = config.timeout_connect(Some(CONNECT_TIMEOUT)).build().into();
        Self { url, token, agent, timeout: TIMEOUT }
    }

    pub fn has_token(&self) -> bool {
        self.token.is_some()
    }

    /// Asks which cluster this is.
    pub fn identity(&self) -> Result<Identity, Failure> {
        let response = self.ask(HEALTH).map_err(|error| self.unanswered(error))?;
        Ok(Identity::from_headers(response.headers()).unwrap_or_default())
    }

    /// For an operation that takes up to `time` on the other side.
    pub fn waiting(self, time: Duration) -> Self {
        Self { timeout: time + ANSWER_TIMEOUT, ..self }
    }

    pub fn delete<T: DeserializeOwned>(&self, path: &str) -> Result<T, Failure> {
        self.read(self.authorize(self.agent.delete(format!("{}{path}", self.url))).call())
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Failure> {
        self.read(self.ask(path))
    }

    /// The first half of [`Self::get`]. It fails only where nothing answers.
    pub fn ask(&self, path: &str) -> Result<Response<Body>, ureq::Error> {
        self.authorize(self.agent.get(format!("{}{path}", self.url))).call()
    }

    pub fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T, Failure> {
        self.read(self.authorize(self.agent.post(format!("{}{path}", self.url))).send_json(body))
    }

    fn authorize<B>(&self, request: RequestBuilder<B>) -> RequestBuilder<B> {
        let request = request.config().timeout_global(Some(self.timeout)).build();
        match &self.token {
            Some(token) => request.header("Authorization", token.header()),
            None => request,
        }
    }

    pub fn read<T: DeserializeOwned>(&self, response: Result<Response<Body>, ureq::Error>) -> Result<T, Failure> {
        let mut response = response.map_err(|error| self.unanswered(error))?;
        let (url, status) = (&self.url, response.status());
        let foreign = |_| Failure::new(printable(&format!("what answers at {url} ({status}) is not Ottla: {REMEDY}")));
        if status.is_success() {
            return response.body_mut().read_json().map_err(foreign);
        }
        let problem = printable(&response.body_mut().read_json::<Problem>().map_err(foreign)?.error);
        Err(if status == StatusCode::BAD_REQUEST { Failure::misuse(problem) } else { Failure::new(problem) })
    }

    fn unanswered(&self, error: ureq::Error) -> Failure {
        Failure::new(printable(&format!("no Ottla answers at {} ({error}): start one, or {REMEDY}", self.url)))
    }
}

/// A name as one part of a path.
pub(super) fn segment(name: &str) -> impl fmt::Display {
    percent_encoding::utf8_percent_encode(name, percent_encoding::NON_ALPHANUMERIC)
}

impl Url {
    /// Whether `other` has one of this URL's socket addresses, as `127.0.0.1` has of `localhost`.
    pub fn resolves_to(&self, other: &Self) -> bool {
        let resolve =
            |Self(address): &Self| (address.host.as_str(), address.port).to_socket_addrs().into_iter().flatten();
        resolve(other).any(|wanted| resolve(self).any(|address| address == wanted))
    }
}

impl Default for Url {
    fn default() -> Self {
        Self(Address::loopback(DEFAULT_PORT))
    }
}

impl FromStr for Url {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let address = text.strip_prefix("http://").unwrap_or(text).trim_end_matches('/').parse::<Address>();
        let usable = address.ok().filter(|address| !address.host.is_empty());
        usable
            .map(Self)
            .ok_or_else(|| ConfigError::new(format!("write http://HOST:PORT, as in http://127.0.0.1:{DEFAULT_PORT}")))
    }
}

impl fmt::Display for Url {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "http://{}", self.0)
    }
}
