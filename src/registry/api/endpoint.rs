//! The table of routes. Any route can follow `/contexts/CONTEXT`, which puts its subject in that context.

use axum::http::{Method, Uri};
use percent_encoding::percent_decode_str;
use uuid::Uuid;

use super::query::Query;
use crate::fault::{RegistryApi, RegistryRequestInfo};
use crate::registry::subject::{self, DEFAULT_CONTEXT};
use crate::registry::{Registry, RegistryError, VersionSpec};

/// What a request's method and URI ask for.
pub(super) struct Route {
    pub endpoint: Endpoint,
    /// The subject, scope or prefix that the endpoint is about, in its normal form. It is empty if there is none.
    pub subject: String,
    pub query: Query,
}

pub(super) enum Endpoint {
    Read(Read),
    Write(Write),
}

pub(super) enum Read {
    Root,
    Types,
    ClusterId,
    ServerVersion,
    Contexts,
    Subjects,
    Versions,
    Version(VersionSpec),
    VersionText(VersionSpec),
    ReferencedBy(VersionSpec),
    LatestWithMetadata,
    LookUp,
    Schemas,
    Schema(i32),
    SchemaText(i32),
    SubjectsOfId(i32),
    VersionsOfId(i32),
    SchemaByGuid(Uuid),
    IdsOfGuid(Uuid),
    Compatibility(Option<VersionSpec>),
    Config,
    Mode,
}

pub(super) enum Write {
    Register,
    DeleteSubject,
    DeleteVersion(VersionSpec),
    DeleteContext,
    UpdateConfig,
    DeleteConfig,
    UpdateMode,
    DeleteMode,
}

impl Route {
    pub fn parse(method: &Method, uri: &Uri) -> Result<Self, RegistryError> {
        let segments = uri.path().split('/').filter(|segment| !segment.is_empty());
        let decoded = segments.map(|segment| percent_decode_str(segment).decode_utf8()).collect::<Result<Vec<_>, _>>();
        let decoded = decoded.map_err(|_| RegistryError::new(400, "The path is not UTF-8"))?;
        let segments = Vec::from_iter(decoded.iter().map(|segment| &**segment));
        let query = Query::parse(uri.query().unwrap_or_default());
        let (context, path) = match &segments[..] {
            ["contexts", context, rest @ ..] => (Some(parse_context(context)?), rest),
            all => (None, all),
        };
        let method = if method == Method::HEAD { "GET" } else { method.as_str() };
        let has_other_method = || {
            let mut methods = ["GET", "POST", "PUT", "DELETE"].into_iter();
            methods.any(|other| !matches!(find(other, path, &query, context.is_some()), Ok(None)))
        };
        let Some((endpoint, name)) = find(method, path, &query, context.is_some())? else {
            let not_allowed = || RegistryError::new(405, "HTTP 405 Method Not Allowed");
            return Err(if has_other_method() { not_allowed() } else { RegistryError::no_route() });
        };
        let subject = subject::resolve(context.as_deref().unwrap_or(DEFAULT_CONTEXT), name);
        Ok(Self { endpoint, subject, query })
    }

    /// Replaces the subject with the one that it is an alias of. Its own config and mode stay within reach.
    pub fn resolve_aliases(&mut self, registry: &Registry) {
        use {Read as R, Write as W};
        if !matches!(
            self.endpoint,
            Endpoint::Read(R::Subjects | R::Schemas | R::Config | R::Mode)
                | Endpoint::Write(W::UpdateConfig | W::DeleteConfig | W::UpdateMode | W::DeleteMode)
        ) {
            self.subject = registry.resolve_alias(std::mem::take(&mut self.subject));
        }
    }

    pub fn fault_info(&self) -> RegistryRequestInfo<'_> {
        use Read::*;
        let api = match self.endpoint {
            Endpoint::Write(Write::Register) => RegistryApi::Register,
            Endpoint::Read(LookUp) => RegistryApi::LookUp,
            Endpoint::Read(
                Schema(_) | SchemaText(_) | SchemaByGuid(_) | Version(_) | VersionText(_) | LatestWithMetadata,
            ) => RegistryApi::Get,
            _ => RegistryApi::Any,
        };
        RegistryRequestInfo { api, subject: subject::split(&self.subject).1 }
    }
}

impl Read {
    /// Whether answering parses nothing and lists nothing, so that it need not wait for a thread.
    pub fn is_quick(&self, query: &Query) -> bool {
        use Read::*;
        match self {
            Root | Types | ClusterId | ServerVersion | Config | Mode => true,
            Version(_) | VersionText(_) | Schema(_) | SchemaText(_) | SchemaByGuid(_) => query.format().is_none(),
            _ => false,
        }
    }
}

/// Returns the endpoint, and its subject as the request writes it.
fn find<'a>(
    method: &str,
    path: &[&'a str],
    query: &'a Query,
    is_in_context: bool,
) -> Result<Option<(Endpoint, &'a str)>, RegistryError> {
    let read = |read, subject| Some((Endpoint::Read(read), subject));
    let write = |write, subject| Some((Endpoint::Write(write), subject));
    let id = |text: &str| text.parse().map_err(|_| RegistryError::no_route());
    let guid = |text: &str| text.parse().map_err(|_| RegistryError::id_not_found(text));
    let subject_of_id = query.get("subject").unwrap_or_default();
    let prefix = query.get("subjectPrefix");
    Ok(match (method, path) {
        ("DELETE", []) if is_in_context => write(Write::DeleteContext, ""),
        ("GET" | "POST", []) => read(Read::Root, ""),
        ("GET", ["contexts"]) => read(Read::Contexts, ""),
        ("GET", ["v1", "metadata", "id"]) => read(Read::ClusterId, ""),
        ("GET", ["v1", "metadata", "version"]) => read(Read::ServerVersion, ""),

        ("GET", ["subjects"]) => read(Read::Subjects, prefix.unwrap_or(if is_in_context { "" } else { ":*:" })),
        ("POST", ["subjects", subject]) => read(Read::LookUp, subject),
        ("DELETE", ["subjects", subject]) => write(Write::DeleteSubject, subject),
        ("GET", ["subjects", subject, "metadata"]) => read(Read::LatestWithMetadata, subject),
        ("GET", ["subjects", subject, "versions"]) => read(Read::Versions, subject),
        ("POST", ["subjects", subject, "versions"]) => write(Write::Register, subject),
        ("GET", ["subjects", subject, "versions", version]) => read(Read::Version(version.parse()?), subject),
        ("DELETE", ["subjects", subject, "versions", version]) => {
            write(Write::DeleteVersion(version.parse()?), subject)
        }
        ("GET", ["subjects", subject, "versions", version, "schema"]) => {
            read(Read::VersionText(version.parse()?), subject)
        }
        ("GET", ["subjects", subject, "versions", version, "referencedby"]) => {
            read(Read::ReferencedBy(version.parse()?), subject)
        }

        ("GET", ["schemas"]) => read(Read::Schemas, prefix.unwrap_or_default()),
        ("GET", ["schemas", "types"]) => read(Read::Types, ""),
        ("GET", ["schemas", "ids", text]) => read(Read::Schema(id(text)?), subject_of_id),
        ("GET", ["schemas", "ids", text, "schema"]) => read(Read::SchemaText(id(text)?), subject_of_id),
        ("GET", ["schemas", "ids", text, "subjects"]) => read(Read::SubjectsOfId(id(text)?), subject_of_id),
        ("GET", ["schemas", "ids", text, "versions"]) => read(Read::VersionsOfId(id(text)?), subject_of_id),
        ("GET", ["schemas", "guids", text]) => read(Read::SchemaByGuid(guid(text)?), ""),
        ("GET", ["schemas", "guids", text, "ids"]) => read(Read::IdsOfGuid(guid(text)?), ""),

        ("POST", ["compatibility", "subjects", subject, "versions"]) => read(Read::Compatibility(None), subject),
        ("POST", ["compatibility", "subjects", subject, "versions", version]) => {
            read(Read::Compatibility(Some(version.parse()?)), subject)
        }

        (_, [setting @ ("config" | "mode"), scope @ ..]) if scope.len() <= 1 => {
            let scope = scope.first().copied().unwrap_or_default();
            match (method, *setting) {
                ("GET", "config") => read(Read::Config, scope),
                ("PUT", "config") => write(Write::UpdateConfig, scope),
                ("DELETE", "config") => write(Write::DeleteConfig, scope),
                ("GET", _) => read(Read::Mode, scope),
                ("PUT", _) => write(Write::UpdateMode, scope),
                ("DELETE", _) => write(Write::DeleteMode, scope),
                _ => None,
            }
        }
        _ => None,
    })
}

/// Reads a context as a path names it: `team`, `.team` or `:.team:`.
fn parse_context(text: &str) -> Result<String, RegistryError> {
    let name = text.strip_prefix(':').unwrap_or(text);
    let name = name.strip_suffix(':').unwrap_or(name);
    if name.contains(':') {
        return Err(RegistryError::new(400, "Context name cannot contain a colon"));
    }
    Ok(format!(".{}", name.strip_prefix('.').unwrap_or(name)))
}
