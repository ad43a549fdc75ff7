//! Finds what a `$ref` means: a place in the schema itself, or in one of its references. Nothing is ever fetched.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;

use super::super::document::{Fault, Json, Object, excerpt};
use super::super::limits::MAX_EXPANDED_NAME_BYTES;
use super::keywords::Draft;

/// The base of a schema without an `$id`.
const DEFAULT_BASE: &str = "mem://input/";

/// Each `$id` is joined to the one around it, so long ones would multiply the size of a schema.
const MAX_URI_BYTES: usize = 2000;

/// The keywords whose value is an object of schemas, and those whose value holds no schema.
const SCHEMA_MAPS: [&str; 6] =
    ["properties", "patternProperties", "definitions", "$defs", "dependencies", "dependentSchemas"];
const PLAIN_VALUES: [&str; 4] = ["enum", "const", "default", "examples"];

/// A schema, with what it inherits from those around it.
#[derive(Clone)]
pub(super) struct Located<'a> {
    pub(super) json: &'a Json,
    pub(super) draft: Draft,
    /// The URI that its references are relative to, after its own `$id`.
    base: Rc<str>,
}

pub(super) struct Resolver<'a> {
    /// The documents, the subschemas that have an `$id`, and as `URI#name` the anchors.
    by_uri: HashMap<String, Located<'a>>,
    /// The base that each subschema with an `$id` sets, by the subschema's address.
    bases: HashMap<*const Json, Rc<str>>,
    uri_bytes: usize,
}

impl<'a> Resolver<'a> {
    /// Also returns the root. The name of an import is relative to the root's `$id`.
    pub(super) fn new(root: &'a Json, imports: &'a [(&str, Json)]) -> Result<(Self, Located<'a>), Fault> {
        let mut resolver = Self { by_uri: HashMap::new(), bases: HashMap::new(), uri_bytes: 0 };
        let root = resolver.add_document(root, DEFAULT_BASE, declared_draft(root).unwrap_or_default())?;
        for (name, json) in imports {
            // Confluent reads all with the library that it chose for the root.
            let draft = declared_draft(json).filter(|draft| draft.is_modern() == root.draft.is_modern());
            let uri = join(&root.base, split_fragment(name).0)?;
            resolver.add_document(json, &uri, draft.unwrap_or(root.draft))?;
        }
        Ok((resolver, root))
    }

    pub(super) fn child(&self, parent: &Located<'a>, json: &'a Json) -> Located<'a> {
        let base = self.bases.get(&std::ptr::from_ref(json)).unwrap_or(&parent.base).clone();
        Located { json, draft: parent.draft, base }
    }

    pub(super) fn resolve(&self, from: &Located<'a>, reference: &str) -> Result<Located<'a>, Fault> {
        let (path, fragment) = split_fragment(reference);
        let uri = join(&from.base, path)?;
        let fragment = percent_decode_str(fragment).decode_utf8_lossy();
        let Some(document) = self.by_uri.get(&uri) else {
            return meta_schema(&uri, &fragment).ok_or_else(|| {
                let path = excerpt(path);
                Fault::new(format_args!("\"{path}\" is not among the schema's references, and nothing is fetched"))
            });
        };
        let found = match fragment.strip_prefix('/') {
            _ if fragment.is_empty() => Some(document.clone()),
            // Confluent also looks for an entry of `$defs` in `definitions`.
            Some(pointer) => self
                .follow(document, pointer)
                .or_else(|| self.follow(document, &format!("definitions/{}", pointer.strip_prefix("$defs/")?))),
            None => self.by_uri.get(&format!("{}#{fragment}", document.base)).cloned(),
        };
        found.ok_or_else(|| Fault::new(format_args!("there is nothing at \"{}\"", excerpt(reference))))
    }

    fn follow(&self, document: &Located<'a>, pointer: &str) -> Option<Located<'a>> {
        pointer.split('/').try_fold(document.clone(), |located, key| {
            let json = match located.json {
                Json::Array(items) => items.get(key.parse::<usize>().ok()?),
                json => json.get(&key.replace("~1", "/").replace("~0", "~")),
            };
            Some(self.child(&located, json?))
        })
    }

    fn add_document(&mut self, json: &'a Json, uri: &str, draft: Draft) -> Result<Located<'a>, Fault> {
        let outside = Located { json, draft, base: uri.into() };
        self.index(&outside, json)?;
        let document = self.child(&outside, json);
        self.name(uri.to_owned(), &document)?;
        Ok(document)
    }

    /// Of two schemas with one URI, the first counts.
    fn name(&mut self, uri: String, located: &Located<'a>) -> Result<(), Fault> {
        self.uri_bytes += uri.len();
        if self.uri_bytes > MAX_EXPANDED_NAME_BYTES {
            return Err(Fault::new(format_args!("written in full, the ids have over {MAX_EXPANDED_NAME_BYTES} bytes")));
        }
        self.by_uri.entry(uri).or_insert_with(|| located.clone());
        Ok(())
    }

    /// Notes the ids and anchors in `json`.
    fn index(&mut self, parent: &Located<'a>, json: &'a Json) -> Result<(), Fault> {
        let object = match json {
            Json::Object(object) => object,
            Json::Array(items) => return items.iter().try_for_each(|item| self.index(parent, item)),
            _ => return Ok(()),
        };
        let text = |key| object.get(key).and_then(Json::as_str);
        let (path, fragment) = split_fragment(text(parent.draft.id_keyword()).unwrap_or(""));
        if !path.is_empty() {
            self.bases.insert(json, join(&parent.base, path)?.into());
        }
        let located = self.child(parent, json);
        if !path.is_empty() {
            self.name(located.base.to_string(), &located)?;
        }
        let anchors = [text("$anchor"), text("$dynamicAnchor")].into_iter().flatten();
        for anchor in anchors.filter(|_| parent.draft.is_modern()).chain([fragment]).filter(|it| !it.is_empty()) {
            self.name(format!("{}#{anchor}", located.base), &located)?;
        }
        for (key, value) in object.iter().filter(|(key, _)| !PLAIN_VALUES.contains(&key.as_str())) {
            match value.as_object().filter(|_| SCHEMA_MAPS.contains(&key.as_str())) {
                Some(schemas) => schemas.values().try_for_each(|schema| self.index(&located, schema))?,
                None => self.index(&located, value)?,
            }
        }
        Ok(())
    }
}

fn declared_draft(json: &Json) -> Option<Draft> {
    Draft::of_uri(json.get("$schema")?.as_str()?)
}

/// Confluent has the drafts' own schemas built in. Here each takes any object or boolean, and a part of one takes all.
fn meta_schema(uri: &str, fragment: &str) -> Option<Located<'static>> {
    static WHOLE: LazyLock<Json> =
        LazyLock::new(|| Object::from([("type".into(), Json::Array(vec!["object".into(), "boolean".into()]))]).into());
    static PART: Json = Json::Bool(true);
    let json = if fragment.is_empty() { &WHOLE } else { &PART };
    Some(Located { json, draft: Draft::of_uri(uri)?, base: uri.into() })
}

fn split_fragment(uri: &str) -> (&str, &str) {
    uri.split_once('#').unwrap_or((uri, ""))
}

/// Resolves `reference` against `base`, by RFC 3986. Neither has a fragment. A reference's name may be any text, so
/// this refuses no character, as a URL parser would.
fn join(base: &str, reference: &str) -> Result<String, Fault> {
    let (origin, path) = split_origin(base);
    let joined = if reference.is_empty() {
        base.to_owned()
    } else if reference.split('/').next().is_some_and(|first| first.contains(':')) {
        reference.to_owned()
    } else if reference.starts_with("//") {
        format!("{}:{reference}", base.split(':').next().unwrap_or(""))
    } else if reference.starts_with('/') {
        format!("{origin}{reference}")
    } else {
        format!("{origin}{}/{reference}", path.rsplit_once('/').map_or("", |(directory, _)| directory))
    };
    if joined.len() > MAX_URI_BYTES {
        return Err(Fault::new(format_args!("the URI {} has more than {MAX_URI_BYTES} bytes", excerpt(&joined))));
    }
    let (origin, path) = split_origin(&joined);
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "." => {}
            ".." if segments.len() > 1 => segments.truncate(segments.len() - 1),
            ".." => {}
            _ => segments.push(segment),
        }
    }
    Ok(format!("{origin}{}", segments.join("/")))
}

/// The scheme with any authority, and the rest.
fn split_origin(uri: &str) -> (&str, &str) {
    let after_scheme = uri.find(':').map_or(0, |colon| colon + 1);
    match uri[after_scheme..].strip_prefix("//") {
        Some(rest) => uri.split_at(after_scheme + 2 + rest.find('/').unwrap_or(rest.len())),
        None => uri.split_at(after_scheme),
    }
}
