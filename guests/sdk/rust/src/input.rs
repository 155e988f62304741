//! What this call is about.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::json::{decode, encode, or_default};
use crate::{Result, sys};

/// The name under which the operator installed this plugin.
pub fn plugin_name() -> String {
    sys::input::plugin_name()
}

/// The Plugin's settings, with the defaults of the manifest's schema.
pub fn settings<T: DeserializeOwned>() -> Result<T> {
    decode("the settings", &sys::input::settings())
}

/// The key being reconciled.
pub fn key() -> Result<Key> {
    decode("the key", &sys::input::key().ok_or("only a reconcile has a key")?)
}

/// The admission request, without its two objects.
pub fn request() -> Result<Request> {
    request_as()
}

/// The admission request in a type of your own, for example one with its `options`.
pub fn request_as<T: DeserializeOwned>() -> Result<T> {
    decode("the request", &sys::input::request().ok_or("only an admission hook has a request")?)
}

/// The object being admitted, the object that the key names, or a node hook's Node. It is `None` on DELETE, and when
/// the key's object is gone or the key is a value.
///
/// Only the paths in `fields` are copied, and only a change in those wakes the guest. No paths mean all of it.
pub fn object<T: DeserializeOwned>(fields: &[&str]) -> Result<Option<T>> {
    sys::input::object(&options(fields))?.map(|bytes| decode("the object", &bytes)).transpose()
}

/// The object as it was before the admission request. `fields` is as in [`object`].
pub fn old_object<T: DeserializeOwned>(fields: &[&str]) -> Result<Option<T>> {
    sys::input::old_object(&options(fields))?.map(|bytes| decode("the old object", &bytes)).transpose()
}

fn options(fields: &[&str]) -> Vec<u8> {
    #[derive(Serialize)]
    struct Options<'a> {
        fields: &'a [&'a str],
    }
    if fields.is_empty() { Vec::new() } else { encode(&Options { fields }) }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Key {
    /// Empty for cluster-scoped objects.
    pub namespace: String,
    /// An object's name, or the value of the label, annotation or field that the hook is keyed by.
    pub name: String,
    /// Empty when the key is a value.
    pub api_version: String,
    /// Empty when the key is a value.
    pub kind: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Request {
    pub uid: String,
    pub kind: RequestKind,
    pub resource: RequestResource,
    pub sub_resource: String,
    pub name: String,
    pub namespace: String,
    /// `CREATE`, `UPDATE`, `DELETE` or `CONNECT`.
    pub operation: String,
    pub user_info: UserInfo,
    #[serde(deserialize_with = "or_default")]
    pub dry_run: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct RequestKind {
    pub group: String,
    pub version: String,
    pub kind: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct RequestResource {
    pub group: String,
    pub version: String,
    pub resource: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct UserInfo {
    pub username: String,
    pub uid: String,
    #[serde(deserialize_with = "or_default")]
    pub groups: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    pub extra: BTreeMap<String, Vec<String>>,
}
