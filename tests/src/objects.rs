//! Reading and writing the objects of one kind.

use serde_json::{Value, json};

use crate::{Client, Reply};

/// One kind in one namespace. Objects given to it need no `apiVersion`, `kind` or namespace.
///
/// Methods panic when the server refuses; those named `try_` give the refusal instead.
#[derive(Clone)]
pub struct Objects {
    client: Client,
    api_version: String,
    kind: String,
    path: String,
}

/// A controller reference to a stored object.
pub fn owner_reference(owner: &Value) -> Value {
    let metadata = &owner["metadata"];
    json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"],
        "name": metadata["name"], "uid": metadata["uid"], "controller": true,
    })
}

impl Objects {
    pub(crate) fn new(client: Client, api_version: &str, kind: &str, path: String) -> Self {
        Self { client, api_version: api_version.to_owned(), kind: kind.to_owned(), path }
    }

    /// A request to the collection's path plus `suffix`, such as `?dryRun=All` or `/NAME/eviction`.
    pub fn request(&self, method: &str, suffix: &str, body: Option<&Value>) -> Reply {
        self.client.request(method, &format!("{}{suffix}", self.path), body)
    }

    fn typed(&self, mut object: Value) -> Value {
        object["apiVersion"] = self.api_version.as_str().into();
        object["kind"] = self.kind.as_str().into();
        object
    }

    #[track_caller]
    pub fn get(&self, name: &str) -> Option<Value> {
        let reply = self.request("GET", &format!("/{name}"), None);
        if reply.code == 404 { None } else { Some(reply.ok()) }
    }

    #[track_caller]
    pub fn exists(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// The value at a JSON pointer, or null if the object or the field is missing.
    #[track_caller]
    pub fn field(&self, name: &str, pointer: &str) -> Value {
        self.get(name).and_then(|object| object.pointer(pointer).cloned()).unwrap_or_default()
    }

    /// The status condition of this type, or null.
    #[track_caller]
    pub fn condition(&self, name: &str, kind: &str) -> Value {
        let conditions = self.field(name, "/status/conditions");
        conditions.as_array().and_then(|all| all.iter().find(|one| one["type"] == kind).cloned()).unwrap_or_default()
    }

    #[track_caller]
    pub fn list(&self) -> Vec<Value> {
        self.labelled("")
    }

    #[track_caller]
    pub fn labelled(&self, selector: &str) -> Vec<Value> {
        let mut list = self.request("GET", &format!("?labelSelector={selector}"), None).ok();
        let Value::Array(items) = list["items"].take() else { panic!("not a list: {list}") };
        items.into_iter().map(|item| self.typed(item)).collect()
    }

    /// The names, in order.
    #[track_caller]
    pub fn names(&self) -> Vec<String> {
        self.list().iter().map(|object| object["metadata"]["name"].as_str().unwrap().to_owned()).collect()
    }

    pub fn try_create(&self, object: Value) -> Result<Value, Reply> {
        self.request("POST", "", Some(&self.typed(object))).into_result()
    }

    #[track_caller]
    pub fn create(&self, object: Value) -> Value {
        self.request("POST", "", Some(&self.typed(object))).ok()
    }

    /// Server-side apply.
    #[track_caller]
    pub fn apply(&self, object: Value) -> Value {
        let name = object["metadata"]["name"].as_str().expect("an applied object needs a name");
        self.request("PATCH", &format!("/{name}?fieldManager=test&force=true"), Some(&self.typed(object))).ok()
    }

    pub fn try_patch(&self, name: &str, patch: Value) -> Result<Value, Reply> {
        self.request("PATCH", &format!("/{name}"), Some(&patch)).into_result()
    }

    /// A merge patch, or a JSON Patch if it is an array.
    #[track_caller]
    pub fn patch(&self, name: &str, patch: Value) -> Value {
        self.request("PATCH", &format!("/{name}"), Some(&patch)).ok()
    }

    /// Merges into `status`, through the status subresource.
    #[track_caller]
    pub fn patch_status(&self, name: &str, status: Value) -> Value {
        self.patch(&format!("{name}/status"), json!({"status": status}))
    }

    pub fn try_delete(&self, name: &str) -> Result<Value, Reply> {
        self.request("DELETE", &format!("/{name}"), None).into_result()
    }

    #[track_caller]
    pub fn delete(&self, name: &str) {
        self.request("DELETE", &format!("/{name}"), None).ok();
    }

    /// Deletes with no grace period, which a bound pod needs where no kubelet runs.
    #[track_caller]
    pub fn delete_now(&self, name: &str) {
        self.delete(&format!("{name}?gracePeriodSeconds=0"));
    }
}
