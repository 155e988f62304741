//! The contract's reads, over a list of objects.

use super::Host;
use crate::{Error, ErrorKind, Kind, Labels, Result, Selector, Value, json};

const DEFAULT_PAGE_SIZE: u64 = 500;
const ALWAYS_COPIED: [&str; 5] = ["apiVersion", "kind", "metadata.name", "metadata.namespace", "metadata.uid"];

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn kind_of(value: &Value) -> Kind {
    Kind::new(text(&value["apiVersion"]), text(&value["kind"]))
}

fn identity(metadata: &Value) -> (&str, &str) {
    (text(&metadata["namespace"]), text(&metadata["name"]))
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

impl Host {
    pub(super) fn get(&self, query: &Value) -> Result<Option<Value>> {
        let found = self.of_kind(query)?.find(|object| identity(&object["metadata"]) == identity(query));
        Ok(found.map(|object| project(object, query)))
    }

    pub(super) fn list(&self, query: &Value) -> Result<Value> {
        let selector = serde_json::from_value::<Option<Selector>>(query["selector"].clone())?.unwrap_or_default();
        let mut found: Vec<_> = self.of_kind(query)?.filter(|object| matches(object, query, &selector)).collect();
        found.sort_by_key(|object| identity(&object["metadata"]));
        let start = text(&query["continue"]).parse().unwrap_or(0);
        let limit = usize::try_from(query["limit"].as_u64().unwrap_or(DEFAULT_PAGE_SIZE)).map_err(Error::other)?;
        let page: Vec<_> = found.iter().skip(start).take(limit).map(|object| project(object, query)).collect();
        let end = start + page.len();
        Ok(json!({"items": page, "continue": (end < found.len()).then(|| end.to_string())}))
    }

    /// The kinds of the objects that the host was given. Plurals are guessed.
    pub(super) fn kinds(&self) -> Value {
        let readable = self.objects.iter().filter(|object| {
            !matches!(self.failing.get(&kind_of(object)), Some(ErrorKind::Forbidden | ErrorKind::NotServed))
        });
        let kinds: std::collections::BTreeMap<_, _> =
            readable.map(|object| (kind_of(object), object["metadata"]["namespace"].is_string())).collect();
        let describe = |(Kind { api_version, kind }, namespaced)| {
            let plural = kind.to_lowercase() + "s";
            json!({"apiVersion": api_version, "kind": kind, "plural": plural, "namespaced": namespaced})
        };
        kinds.into_iter().map(describe).collect()
    }

    fn of_kind(&self, query: &Value) -> Result<impl Iterator<Item = &Value>> {
        let kind = kind_of(query);
        if let Some(&error) = self.failing.get(&kind) {
            return Err(Error { kind: error, message: format!("cannot read {}: {error:?}", kind.kind) });
        }
        Ok(self.objects.iter().filter(move |object| kind_of(object) == kind))
    }
}

fn matches(object: &Value, query: &Value, selector: &Selector) -> bool {
    let metadata = &object["metadata"];
    let labels: Labels = serde_json::from_value(metadata["labels"].clone()).unwrap_or_default();
    query.get("namespace").is_none_or(|namespace| *namespace == metadata["namespace"])
        && query.get("owner").is_none_or(|uid| has(object, &["metadata", "ownerReferences", "uid"], &[uid]))
        && selector.matches(&labels)
        && (query["where"].as_object().into_iter().flatten())
            .all(|(path, values)| has(object, &keys(path), &items(values).collect::<Vec<_>>()))
}

fn has(value: &Value, path: &[&str], wanted: &[&Value]) -> bool {
    match (value, path) {
        (Value::Null, _) => false,
        (_, []) if wanted.is_empty() => true,
        (Value::Array(values), _) => values.iter().any(|value| has(value, path, wanted)),
        (Value::String(_), []) => wanted.contains(&value),
        (_, []) => wanted.contains(&&Value::String(value.to_string())),
        (_, [key, rest @ ..]) => has(&value[key], rest, wanted),
    }
}

/// Splits a path such as `metadata.labels['example.com/a']`.
fn keys(path: &str) -> Vec<&str> {
    let mut keys = Vec::new();
    for (at, part) in path.split(['\'', '"']).enumerate() {
        if at % 2 == 1 {
            keys.push(part);
        } else {
            keys.extend(part.split(['.', '[', ']']).filter(|key| !key.is_empty()));
        }
    }
    keys
}

/// Copies only the `fields` of `options`, so that a test notices a field that its guest forgot to ask for.
pub(super) fn project(object: &Value, options: &Value) -> Value {
    if options["fields"].is_null() {
        return object.clone();
    }
    let paths: Vec<_> = items(&options["fields"]).map(text).chain(ALWAYS_COPIED).map(keys).collect();
    copy(object, &paths.iter().map(Vec::as_slice).collect::<Vec<_>>())
}

fn copy(value: &Value, paths: &[&[&str]]) -> Value {
    match value {
        _ if paths.iter().any(|path| path.is_empty()) => value.clone(),
        Value::Array(values) => values.iter().map(|value| copy(value, paths)).collect(),
        Value::Object(fields) => fields
            .iter()
            .filter_map(|(key, value)| {
                let below: Vec<_> = paths.iter().filter_map(|path| path.strip_prefix(&[key.as_str()])).collect();
                (!below.is_empty()).then(|| (key.clone(), copy(value, &below)))
            })
            .collect(),
        _ => value.clone(),
    }
}
