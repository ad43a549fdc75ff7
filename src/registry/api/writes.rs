//! The endpoints that write to the registry's topic.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Reply;
use super::endpoint::Write;
use super::json::{SchemaJson, decode, malformed, reply, schema_request};
use super::query::Query;
use crate::registry::config::{CompatibilityPolicy, Config};
use crate::registry::settings::MAX_CONFIG_BYTES;
use crate::registry::{CompatibilityLevel, Registry, RegistryError, schema, subject};

/// `PUT /config` has this name for the field that is `compatibilityLevel` everywhere else.
const LEVEL_IN_UPDATE: &str = "compatibility";
const LEVEL: &str = "compatibilityLevel";
const POLICY: &str = "compatibilityPolicy";

#[derive(Deserialize)]
struct ModeBody {
    mode: Option<String>,
}

pub(super) async fn answer(registry: &Registry, write: &Write, subject: &str, query: &Query, body: &[u8]) -> Reply {
    let is_permanent = query.flag("permanent");
    match *write {
        Write::Register => register(registry, subject, query, body).await,
        Write::DeleteSubject => {
            reply(registry.write(|| registry.decide_subject_deletion(subject, is_permanent)).await?)
        }
        Write::DeleteVersion(spec) => {
            reply(registry.write(|| registry.decide_version_deletion(subject, spec, is_permanent)).await?)
        }
        Write::DeleteContext => {
            registry.write(|| registry.decide_context_deletion(subject::context_of(subject))).await.map(|()| None)
        }
        Write::UpdateConfig => update_config(registry, subject, body).await,
        Write::DeleteConfig => reply(registry.write(|| registry.decide_config_deletion(subject)).await?),
        Write::UpdateMode => {
            let mode = decode::<ModeBody>(body)?.mode.as_deref().map(str::parse).transpose()?;
            registry.write(|| registry.decide_mode(subject, mode, query.flag("force"))).await?;
            reply(mode.map_or(json!({}), |mode| json!({ "mode": mode })))
        }
        Write::DeleteMode => reply(json!({ "mode": registry.write(|| registry.decide_mode_deletion(subject)).await? })),
    }
}

async fn register(registry: &Registry, subject: &str, query: &Query, body: &[u8]) -> Reply {
    let request = registry.run_blocking(|| schema_request(body, query)).await?;
    let registered = registry.register(subject, &request).await?;
    let describe = || {
        // Confluent's Python client caches the answer's schema, and its deserializer then reads that as a descriptor.
        let sent_format = schema::format_of(request.content.schema_type, &request.content.text);
        let mut json = SchemaJson::of_version(registry, &registered, query.format().or(sent_format))?;
        json.subject = None;
        reply(json)
    };
    registry.run_blocking(describe).await
}

/// Changes the fields that the body has. A null removes one.
async fn update_config(registry: &Registry, scope: &str, body: &[u8]) -> Reply {
    if body.len() > MAX_CONFIG_BYTES {
        return Err(RegistryError::too_large("config", MAX_CONFIG_BYTES));
    }
    let mut changes: Map<String, Value> = decode(body)?;
    changes.remove(LEVEL);
    rename(&mut changes, LEVEL_IN_UPDATE, LEVEL);
    if let Some(Value::String(level)) = changes.get(LEVEL) {
        changes[LEVEL] = json!(level.parse::<CompatibilityLevel>()?);
    }
    if let Some(Value::String(policy)) = changes.get(POLICY) {
        changes[POLICY] = json!(policy.parse::<CompatibilityPolicy>()?);
    }
    let update = |old: Config| {
        let mut fields = fields_of(&old);
        fields.extend(changes.clone());
        Config::deserialize(fields).map_err(malformed)
    };
    let mut fields = fields_of(&registry.write(|| registry.decide_config(scope, update)).await?);
    rename(&mut fields, LEVEL, LEVEL_IN_UPDATE);
    reply(fields)
}

fn fields_of(config: &Config) -> Map<String, Value> {
    json!(config).as_object().cloned().unwrap_or_default()
}

fn rename(fields: &mut Map<String, Value>, from: &str, to: &str) {
    if let Some(value) = fields.remove(from) {
        fields.insert(to.to_owned(), value);
    }
}
