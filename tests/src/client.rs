//! A client of the API server that speaks plain JSON.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::{Objects, Reply, eventually, http};

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    url: String,
    token: Option<String>,
    impersonated: Option<String>,
    /// By `apiVersion/Kind`: the plural, and whether it is namespaced.
    resources: Arc<Mutex<HashMap<String, (String, bool)>>>,
}

/// The objects in a YAML text.
pub fn documents(yaml: &str) -> Vec<Value> {
    let all: Vec<Value> = serde_saphyr::from_multiple(yaml).unwrap_or_else(|error| panic!("bad YAML: {error}"));
    all.into_iter().filter(|document| !document.is_null()).collect()
}

impl Client {
    pub(crate) fn new(http: reqwest::Client, url: String, token: Option<String>) -> Self {
        Self { http, url, token, impersonated: None, resources: Arc::default() }
    }

    /// The same server as another user, who has every right.
    pub fn as_user(&self, user: &str) -> Self {
        Self { impersonated: Some(user.to_owned()), ..self.clone() }
    }

    /// Any request. A PATCH is a JSON Patch if the body is an array, an apply if the path names a field manager, and
    /// otherwise a merge patch.
    pub fn request(&self, method: &str, path: &str, body: Option<&Value>) -> Reply {
        let mut request = self.http.request(method.parse().unwrap(), format!("{}{path}", self.url));
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        if let Some(user) = &self.impersonated {
            request = request.header("impersonate-user", user).header("impersonate-group", "system:masters");
        }
        if let Some(body) = body {
            let media_type = match method {
                "PATCH" if body.is_array() => "application/json-patch+json",
                "PATCH" if path.contains("fieldManager=") => "application/apply-patch+yaml",
                "PATCH" => "application/merge-patch+json",
                _ => "application/json",
            };
            request = request.header("content-type", media_type).body(body.to_string());
        }
        http::send(request)
    }

    /// The objects of a kind, such as `v1/Pod` or `apps/v1/Deployment`. An empty namespace means all, or none.
    #[track_caller]
    pub fn objects(&self, kind: &str, namespace: &str) -> Objects {
        let (api_version, short_kind) = kind.rsplit_once('/').expect("a kind is written as apiVersion/Kind");
        let root = format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" });
        let known = self.resources.lock().unwrap().get(kind).cloned();
        let (plural, namespaced) =
            known.unwrap_or_else(|| eventually(&format!("{kind} is served"), || self.discover(&root, short_kind)));
        self.resources.lock().unwrap().insert(kind.to_owned(), (plural.clone(), namespaced));
        let scope =
            if namespaced && !namespace.is_empty() { format!("/namespaces/{namespace}") } else { String::new() };
        Objects::new(self.clone(), api_version, short_kind, format!("{root}{scope}/{plural}"))
    }

    /// Whether the API server is of this minor version of Kubernetes, or a later one.
    pub fn is_at_least(&self, minor: u32) -> bool {
        self.request("GET", "/version", None).json()["minor"].as_str().unwrap().parse::<u32>().unwrap() >= minor
    }

    fn discover(&self, root: &str, kind: &str) -> Option<(String, bool)> {
        let list = self.request("GET", root, None).json();
        list["resources"].as_array()?.iter().find_map(|resource| {
            let plural = resource["name"].as_str()?;
            (resource["kind"] == kind && !plural.contains('/'))
                .then(|| (plural.to_owned(), resource["namespaced"] == true))
        })
    }

    /// The collection that this object belongs to. Without a namespace, that is `default`.
    #[track_caller]
    pub fn objects_like(&self, object: &Value) -> Objects {
        let text = |field: &str| object[field].as_str().unwrap_or_else(|| panic!("no {field} in {object}"));
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or("default");
        self.objects(&format!("{}/{}", text("apiVersion"), text("kind")), namespace)
    }

    #[track_caller]
    pub fn create(&self, object: Value) -> Value {
        self.objects_like(&object).create(object)
    }

    /// Server-side apply. For a CRD, it waits until the kind is served.
    #[track_caller]
    pub fn apply(&self, object: Value) -> Value {
        let applied = self.objects_like(&object).apply(object);
        self.await_served(&applied);
        applied
    }

    #[track_caller]
    pub fn apply_yaml(&self, yaml: &str) -> Vec<Value> {
        documents(yaml).into_iter().map(|object| self.apply(object)).collect()
    }

    #[track_caller]
    pub fn apply_file(&self, path: impl AsRef<Path>) -> Vec<Value> {
        let path = path.as_ref();
        self.apply_yaml(&fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display())))
    }

    fn await_served(&self, object: &Value) {
        if object["kind"] == "CustomResourceDefinition" {
            let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap();
            let (group, version) = (text("/spec/group"), text("/spec/versions/0/name"));
            self.objects(&format!("{group}/{version}/{}", text("/spec/names/kind")), "");
        }
    }

    /// Makes a namespace in which pods can be created at once, and gives its name back.
    #[track_caller]
    pub fn namespace(&self, name: &str) -> String {
        self.objects("v1/Namespace", "").apply(json!({"metadata": {"name": name}}));
        self.objects("v1/ServiceAccount", name).apply(json!({"metadata": {"name": "default"}}));
        name.to_owned()
    }
}
