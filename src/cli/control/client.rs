//! Finds a running Ottla, and calls its HTTP API.

use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use ureq::http::{Response, StatusCode};
use ureq::{Agent, Body, RequestBuilder};

use crate::cli::{Failure, environment, recorded_url, serve};
use crate::config::{Address, ConfigError, printable};
use crate::http::{DEFAULT_PORT, Problem, Token};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than any operation waits on the other side, so that its own reason is the one reported.
const TIMEOUT: Duration = Duration::from_secs(60);
/// How late the answer to an operation with a time-out of its own may be.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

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
    pub fn at(url: Url) -> Result<Self, ConfigError> {
        // The token goes to that address alone: through no proxy, and after no redirect.
        let config = Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
        let agent = config.timeout_connect(Some(CONNECT_TIMEOUT)).build().into();
        Ok(Self { url, token: environment::token()?, agent, timeout: TIMEOUT })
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
        const REMEDY: &str = "give its HTTP address, from its start-up message, with --url or OTTLA_URL";
        let url = &self.url;
        let fail = |message: String| Failure::new(printable(&message));
        let mut response =
            response.map_err(|error| fail(format!("no Ottla answers at {url} ({error}): start one, or {REMEDY}")))?;
        let status = response.status();
        let foreign = |_| fail(format!("what answers at {url} ({status}) is not Ottla: {REMEDY}"));
        if status.is_success() {
            return response.body_mut().read_json().map_err(foreign);
        }
        let problem = printable(&response.body_mut().read_json::<Problem>().map_err(foreign)?.error);
        Err(if status == StatusCode::BAD_REQUEST { Failure::misuse(problem) } else { Failure::new(problem) })
    }
}

/// A name as one part of a path.
pub(super) fn segment(name: &str) -> impl fmt::Display {
    percent_encoding::utf8_percent_encode(name, percent_encoding::NON_ALPHANUMERIC)
}

impl Url {
    /// From the flag, the variable, or the Ottla that is running on `./.ottla`.
    pub fn named(flag: Option<Self>) -> Result<Option<Self>, ConfigError> {
        let named = if flag.is_some() { flag } else { environment::variable("OTTLA_URL")? };
        Ok(named.or_else(|| recorded_url::read(Path::new(serve::DATA_DIR))?.parse().ok()))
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
