use serde::Serialize;

use crate::{Value, json};

/// A JSON Patch (RFC 6902). Paths are JSON pointers: build them with [`pointer`] where a key may hold `/` or `~`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Patch(Vec<Value>);

impl Patch {
    pub fn new() -> Self {
        Self::default()
    }

    /// The operations that turn `before` into `after`.
    pub fn between(before: &Value, after: &Value) -> Self {
        Self(json_patch::diff(before, after).0.iter().map(|operation| json!(operation)).collect())
    }

    /// Sets a field, or inserts into an array; a path that ends in `/-` appends. The parent must exist.
    pub fn add(self, path: &str, value: impl Into<Value>) -> Self {
        self.with(json!({"op": "add", "path": path, "value": value.into()}))
    }

    pub fn replace(self, path: &str, value: impl Into<Value>) -> Self {
        self.with(json!({"op": "replace", "path": path, "value": value.into()}))
    }

    pub fn remove(self, path: &str) -> Self {
        self.with(json!({"op": "remove", "path": path}))
    }

    /// Fails the whole patch unless `path` holds `value`.
    pub fn test(self, path: &str, value: impl Into<Value>) -> Self {
        self.with(json!({"op": "test", "path": path, "value": value.into()}))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn with(mut self, operation: Value) -> Self {
        self.0.push(operation);
        self
    }
}

/// The JSON merge patch (RFC 7386) that turns `before` into `after`. It cannot set a field to `null`.
pub fn merge_patch_between(before: &Value, after: &Value) -> Value {
    let (Value::Object(before), Value::Object(after)) = (before, after) else { return after.clone() };
    let removed = before.keys().filter(|key| !after.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = after.iter().filter(|(key, value)| before.get(*key) != Some(value));
    let changed =
        changed.map(|(key, value)| (key.clone(), merge_patch_between(before.get(key).unwrap_or(&Value::Null), value)));
    removed.chain(changed).collect()
}

/// Joins keys into a JSON pointer.
///
/// ```
/// assert_eq!(davit_sdk::pointer(&["metadata", "labels", "example.com/a~b"]), "/metadata/labels/example.com~1a~0b");
/// ```
pub fn pointer(keys: &[&str]) -> String {
    keys.iter().fold(String::new(), |path, key| path + "/" + &key.replace('~', "~0").replace('/', "~1"))
}
