//! Looks up schemas over Confluent's REST API, in Ottla's registry or any other.

use std::collections::BTreeSet;
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Args;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use ureq::Agent;
use ureq::http::{StatusCode, Uri};
use uuid::Uuid;

use crate::cli::environment;
use crate::client::{ClientError, ClientProperties, Result};
use crate::registry::records::{FoundSchema, LookupError, SchemaId, SchemaQuery, SchemaSource};
use crate::registry::schema::{Import, ParsedSchema, SchemaType};

const DEFAULT_URL: &str = "http://127.0.0.1:8081";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// How long the last schema that was missing counts as missing, so that each of its records does not ask again.
const MISS_LIFETIME: Duration = Duration::from_secs(1);
/// Bounds on what one schema refers to, directly or not.
const MAX_IMPORTS: usize = 1000;
const MAX_IMPORTED_BYTES: usize = 64 * 1024 * 1024;

#[derive(Args)]
pub(super) struct RegistryFlags {
    /// The schema registry [default: OTTLA_REGISTRY_URL, or http://127.0.0.1:8081]
    #[allow(rustdoc::bare_urls, reason = "the comment is help text")]
    #[arg(long, value_name = "URL")]
    registry_url: Option<RegistryUrl>,
}

/// An `http` URL without a final slash. It may have a path, such as that of a context.
#[derive(Clone)]
pub(in crate::cli) struct RegistryUrl(String);

pub(in crate::cli) struct RegistryClient {
    url: RegistryUrl,
    authorization: Option<String>,
    agent: Agent,
    last_miss: Option<(SchemaQuery, Instant)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SchemaResponse {
    id: Option<i32>,
    guid: Option<Uuid>,
    subject: Option<String>,
    schema: String,
    schema_type: Option<SchemaType>,
    references: Option<Vec<Reference>>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i32,
}

#[derive(Deserialize)]
struct ContextId {
    context: String,
}

#[derive(Deserialize)]
struct ErrorResponse {
    error_code: u32,
    message: String,
}

impl RegistryFlags {
    /// Creates a client, which connects at its first request. It logs in with the property `basic.auth.user.info`, or
    /// else with `OTTLA_HTTP_TOKEN`.
    pub fn client(&self, properties: &mut ClientProperties) -> Result<RegistryClient> {
        let url = match &self.registry_url {
            Some(url) => url.clone(),
            None => environment::variable("OTTLA_REGISTRY_URL")?.unwrap_or_else(|| RegistryUrl(DEFAULT_URL.to_owned())),
        };
        RegistryClient::new(url, properties.take_raw("basic.auth.user.info"), REQUEST_TIMEOUT)
    }
}

impl RegistryClient {
    /// `login` is `NAME:PASSWORD`.
    pub fn new(url: RegistryUrl, login: Option<String>, timeout: Duration) -> Result<Self> {
        let authorization = match login {
            Some(login) => Some(format!("Basic {}", BASE64_STANDARD.encode(login))),
            None => environment::token()?.map(|token| token.header()),
        };
        // Use no proxy and follow no redirect, so that the login is sent only to this address.
        let config = Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
        Ok(Self { url, authorization, agent: config.timeout_global(Some(timeout)).build().into(), last_miss: None })
    }

    /// Fails unless a schema registry answers. The route is one that every context has, with or without a config.
    pub fn check(&self) -> Result<()> {
        match self.get::<IgnoredAny>("/schemas/types") {
            Ok(Some(_)) => Ok(()),
            Ok(None) => Err(ClientError::Unavailable(self.not_a_registry(StatusCode::NOT_FOUND).to_string())),
            Err(error) => Err(ClientError::Unavailable(error.to_string())),
        }
    }

    /// Returns `None` if the registry does not have what the path names.
    fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, LookupError> {
        let url = &self.url.0;
        let mut request = self.agent.get(format!("{url}{path}"));
        if let Some(authorization) = &self.authorization {
            request = request.header("Authorization", authorization);
        }
        let mut response = request
            .call()
            .map_err(|error| LookupError::Unavailable(format!("no schema registry answers at {url} ({error})")))?;
        let status = response.status();
        if status.is_success() {
            return response.body_mut().read_json().map(Some).map_err(|_| self.not_a_registry(status));
        } else if status == StatusCode::UNAUTHORIZED {
            return Err(LookupError::Unavailable(format!(
                "the schema registry at {url} needs a valid login: set the client property basic.auth.user.info to \
                 NAME:PASSWORD, or OTTLA_HTTP_TOKEN"
            )));
        }
        match response.body_mut().read_json().map_err(|_| self.not_a_registry(status))? {
            ErrorResponse { error_code: 40401..=40403, .. } => Ok(None),
            ErrorResponse { error_code, message } => {
                Err(LookupError::Unavailable(format!("the schema registry at {url} answers {error_code}: {message}")))
            }
        }
    }

    fn not_a_registry(&self, status: StatusCode) -> LookupError {
        LookupError::Unavailable(format!("what answers at {} ({status}) is not a schema registry", self.url.0))
    }

    /// Fetches all that `references` lead to, each after those that it refers to.
    fn imports(&self, references: Vec<Reference>) -> Result<Vec<Import>, LookupError> {
        let mut imports = Vec::new();
        let mut seen = BTreeSet::new();
        let mut bytes = 0;
        // Each schema on the way down, with the references that it still has to follow.
        let mut path = vec![(None, references.into_iter())];
        while let Some((import, references)) = path.last_mut() {
            let Some(reference) = references.find(|reference| seen.insert(reference.clone())) else {
                imports.extend(import.take());
                path.pop();
                continue;
            };
            let Reference { name, subject, version } = reference;
            let found =
                self.get::<SchemaResponse>(&format!("{}?deleted=true", version_path(&subject, Some(version))))?;
            let found = found.ok_or_else(|| SchemaQuery::Version { subject, version: Some(version) }.not_found())?;
            bytes += found.schema.len();
            if seen.len() > MAX_IMPORTS || bytes > MAX_IMPORTED_BYTES {
                return Err(LookupError::Unusable(format!(
                    "its schema refers to more than {MAX_IMPORTS} others, or {MAX_IMPORTED_BYTES} bytes"
                )));
            }
            let references = found.references_in_context().into_iter();
            path.push((Some(Import { name, text: found.schema.into() }), references));
        }
        Ok(imports)
    }
}

impl SchemaSource for RegistryClient {
    fn find(&mut self, query: &SchemaQuery) -> Result<FoundSchema, LookupError> {
        if self.last_miss.as_ref().is_some_and(|(missing, since)| missing == query && since.elapsed() < MISS_LIFETIME) {
            return Err(query.not_found());
        }
        let (path, id) = match query {
            SchemaQuery::Id { id, subject } => {
                let subject = utf8_percent_encode(subject, NON_ALPHANUMERIC);
                (format!("/schemas/ids/{id}?subject={subject}"), Some(SchemaId::Number(*id)))
            }
            SchemaQuery::Guid(guid) => (format!("/schemas/guids/{guid}"), Some(SchemaId::Guid(*guid))),
            SchemaQuery::Version { subject, version } => (version_path(subject, *version), None),
        };
        let Some(mut found) = self.get::<SchemaResponse>(&path)? else {
            self.last_miss = Some((query.clone(), Instant::now()));
            return Err(query.not_found());
        };
        // The answer for a GUID names no subject, and so not the context of its references.
        if matches!(query, SchemaQuery::Guid(_)) && found.references.as_ref().is_some_and(|all| !all.is_empty()) {
            let first = self.get::<Vec<ContextId>>(&format!("{path}/ids"))?.into_iter().flatten().next();
            found.subject = first.map(|first| format!(":{}:", first.context));
        }
        let id = id.or(found.id.map(SchemaId::Number)).ok_or_else(|| self.not_a_registry(StatusCode::OK))?;
        let schema_type = found.schema_type.unwrap_or(SchemaType::Avro);
        let parsed = ParsedSchema::parse(schema_type, &found.schema, &self.imports(found.references_in_context())?)
            .map_err(|error| LookupError::Unusable(format!("the schema with the {id} cannot be parsed: {error}")))?;
        Ok(FoundSchema { id, guid: found.guid, text: found.schema.into(), schema_type, parsed: Arc::new(parsed) })
    }
}

impl SchemaResponse {
    /// A reference without a context is to a subject in the context of the schema that has it, as in `:.team:orders`.
    fn references_in_context(&self) -> Vec<Reference> {
        let context = self.subject.as_deref().and_then(|subject| subject.strip_prefix(":.")?.split_once(':'));
        let qualify = |mut reference: Reference| {
            if let Some((context, _)) = context.filter(|_| !reference.subject.starts_with(":.")) {
                reference.subject = format!(":.{context}:{}", reference.subject);
            }
            reference
        };
        self.references.iter().flatten().cloned().map(qualify).collect()
    }
}

fn version_path(subject: &str, version: Option<i32>) -> String {
    let version = version.map_or("latest".to_owned(), |version| version.to_string());
    format!("/subjects/{}/versions/{version}", utf8_percent_encode(subject, NON_ALPHANUMERIC))
}

impl FromStr for RegistryUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let uri = text.parse::<Uri>().ok().filter(|uri| uri.query().is_none());
        match uri.as_ref().and_then(|uri| uri.scheme_str().zip(uri.authority())) {
            // A password with a slash would pass for a port and a path, and later messages would quote it.
            _ if text.contains('@') => Err("give the login in the client property basic.auth.user.info"),
            Some(("http", _)) => Ok(Self(text.trim_end_matches('/').to_owned())),
            Some(("https", _)) => Err("HTTPS is not supported"),
            _ => Err("write http://HOST:PORT, as in http://127.0.0.1:8081"),
        }
    }
}
