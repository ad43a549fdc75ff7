//! The endpoints that change nothing.

use serde_json::json;

use super::endpoint::Read;
use super::json::{SchemaJson, reply, schema_request};
use super::query::Query;
use super::{Api, Reply};
use crate::registry::schema::SchemaType;
use crate::registry::{Deleted, Registry, RegistryError, SubjectFilter, SubjectVersion, VersionSpec};

/// The most versions that `GET /schemas` gives at once.
const MAX_LISTED_SCHEMAS: usize = 1000;
/// The release of Confluent's registry whose API this is.
const CONFLUENT_VERSION: &str = "8.1.0";

pub(super) fn answer(api: &Api, read: &Read, subject: &str, query: &Query, body: &[u8]) -> Reply {
    let registry = &*api.registry;
    let format = query.format();
    let describe = |found: SubjectVersion| reply(SchemaJson::of_version(registry, &found, format)?);
    let text_of = |found: SubjectVersion| {
        SchemaJson::of_schema(registry, &found.schema, format).map(|json| Some(json.schema.as_bytes().to_vec()))
    };
    match *read {
        Read::Root => reply(json!({})),
        Read::Types => reply([SchemaType::Json, SchemaType::Protobuf, SchemaType::Avro]),
        Read::ClusterId => {
            let clusters =
                json!({ "kafka-cluster": api.kafka_cluster_id, "schema-registry-cluster": "schema-registry" });
            reply(json!({ "id": "", "scope": { "path": [], "clusters": clusters } }))
        }
        Read::ServerVersion => {
            reply(json!({ "version": CONFLUENT_VERSION, "commitId": concat!("ottla-", env!("CARGO_PKG_VERSION")) }))
        }
        Read::Contexts => reply(query.page(registry.contexts())?),

        Read::Subjects => {
            reply(query.page(registry.subjects(&SubjectFilter::with_prefix(subject), query.deleted_in_list()))?)
        }
        Read::Versions => reply(query.page(registry.versions(subject, query.deleted_in_list())?)?),
        Read::Version(spec) => describe(registry.version(subject, spec, query.deleted())?),
        Read::VersionText(spec) => text_of(registry.version(subject, spec, query.deleted())?),
        Read::ReferencedBy(spec) => {
            reply(query.page(registry.referenced_by(&registry.version(subject, spec, Deleted::Included)?))?)
        }
        Read::LatestWithMetadata => {
            let properties = Vec::from_iter(query.get_all("key").zip(query.get_all("value")));
            describe(registry.latest_with_properties(subject, &properties, query.deleted())?)
        }
        Read::LookUp => describe(registry.look_up(subject, &schema_request(body, query)?, query.deleted())?),

        Read::Schemas => schemas(registry, subject, query),
        Read::Schema(id) => schema(registry, id, subject, query),
        Read::SchemaText(id) => text_of(registry.version_by_id(id, Some(subject))?),
        Read::SubjectsOfId(id) => {
            let mut versions = registry.versions_of_id(id, Some(subject), query.deleted())?;
            versions.dedup_by(|next, previous| next.subject == previous.subject);
            reply(query.page(versions.iter().map(|version| &version.subject))?)
        }
        Read::VersionsOfId(id) => {
            let versions = query.page(registry.versions_of_id(id, Some(subject), query.deleted())?)?;
            reply(Vec::from_iter(versions.iter().map(|it| json!({ "subject": it.subject, "version": it.version }))))
        }
        Read::SchemaByGuid(guid) => reply(SchemaJson::of_schema(registry, &*registry.schema_by_guid(guid)?, format)?),
        Read::IdsOfGuid(guid) => {
            let schemas = registry.schemas_by_guid(guid);
            reply(Vec::from_iter(schemas.iter().map(|schema| json!({ "context": schema.context, "id": schema.id }))))
        }

        Read::Compatibility(version) => compatibility(registry, subject, version, query, body),
        Read::Config if query.flag("defaultToGlobal") => reply(registry.effective_config(subject)),
        Read::Config => reply(registry.own_config(subject).ok_or_else(|| RegistryError::no_subject_config(subject))?),
        Read::Mode if query.flag("defaultToGlobal") => reply(json!({ "mode": registry.effective_mode(subject) })),
        Read::Mode => {
            reply(json!({ "mode": registry.own_mode(subject).ok_or_else(|| RegistryError::no_subject_mode(subject))? }))
        }
    }
}

fn schemas(registry: &Registry, prefix: &str, query: &Query) -> Reply {
    let (offset, limit) = query.offset_and_limit(MAX_LISTED_SCHEMAS)?;
    let filter = SubjectFilter::with_prefix(prefix);
    let versions = registry.all_versions(&filter, query.deleted(), query.flag("latestOnly"), offset + limit);
    let described = versions.iter().skip(offset).map(|version| SchemaJson::of_version(registry, version, None));
    reply(described.collect::<Result<Vec<_>, _>>()?)
}

fn schema(registry: &Registry, id: i32, subject: &str, query: &Query) -> Reply {
    let found = registry.version_by_id(id, Some(subject))?;
    let mut json = SchemaJson::of_schema(registry, &found.schema, query.format())?;
    // A client resolves the references in the context of this subject.
    if !subject.is_empty() {
        (json.subject, json.version) = (Some(&*found.subject), Some(found.version));
    }
    json.max_id = query.flag("fetchMaxId").then(|| registry.store.highest_id(&found.schema.context));
    reply(json)
}

fn compatibility(
    registry: &Registry,
    subject: &str,
    version: Option<VersionSpec>,
    query: &Query,
    body: &[u8],
) -> Reply {
    let is_verbose = query.flag("verbose");
    let tested =
        schema_request(body, query).and_then(|request| registry.test_compatibility(subject, version, &request));
    let messages = match tested {
        Ok(incompatibility) => incompatibility.map(|found| found.messages()).unwrap_or_default(),
        Err(error) if is_verbose && error.code == RegistryError::INVALID_SCHEMA => vec![error.message],
        Err(error) => return Err(error),
    };
    match is_verbose {
        true => reply(json!({ "is_compatible": messages.is_empty(), "messages": messages })),
        false => reply(json!({ "is_compatible": messages.is_empty() })),
    }
}
