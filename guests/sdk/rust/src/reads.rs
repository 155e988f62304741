//! Reads of the cluster. The host runs the caller again when an answer changes, a miss or an empty list included.
//!
//! ```
//! # use davit_sdk::{Kind, reads, views::Pod};
//! # fn running_on(node: &str) -> davit_sdk::Result<usize> {
//! let mut running = 0;
//! for pod in reads::list(&Kind::POD).matching("spec.nodeName", &[node]).fields(&["status.phase"]).iter::<Pod>() {
//!     running += usize::from(pod?.status.phase == "Running");
//! }
//! # Ok(running) }
//! ```

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Not;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::json::{decode, encode};
use crate::{Kind, Result, Selector, Target, sys};

/// Reads one object. The namespace of a cluster-scoped object is empty.
pub fn get<'a>(kind: &Kind, namespace: &'a str, name: &'a str) -> Get<'a> {
    Get { api_version: kind.api_version.clone(), kind: kind.kind.clone(), namespace, name, fields: &[], live: false }
}

/// Lists a kind, in every namespace that the plugin may see unless narrowed, ordered by namespace and name.
pub fn list<'a>(kind: &Kind) -> List<'a> {
    List { api_version: kind.api_version.clone(), kind: kind.kind.clone(), ..List::default() }
}

/// The kinds that the cluster serves and the plugin may read.
pub fn kinds() -> Result<Vec<ServedKind>> {
    decode("the served kinds", &sys::reads::kinds()?)
}

/// Whether the plugin may use `verb` on an object. One forbidden effect fails the whole call, so ask when in doubt.
pub fn allowed(verb: &str, target: &Target) -> Result<bool> {
    allowed_on_subresource(verb, target, "")
}

pub fn allowed_on_subresource(verb: &str, target: &Target, subresource: &str) -> Result<bool> {
    #[derive(Serialize)]
    struct Access<'a> {
        verb: &'a str,
        #[serde(flatten)]
        target: &'a Target,
        #[serde(skip_serializing_if = "str::is_empty")]
        subresource: &'a str,
    }
    let allowed = sys::reads::allowed(&encode(&Access { verb, target, subresource }))?;
    Ok(allowed)
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServedKind {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
}

#[must_use = "nothing is read until `fetch`"]
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Get<'a> {
    api_version: Cow<'static, str>,
    kind: Cow<'static, str>,
    #[serde(skip_serializing_if = "str::is_empty")]
    namespace: &'a str,
    name: &'a str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    fields: &'a [&'a str],
    #[serde(skip_serializing_if = "Not::not")]
    live: bool,
}

impl<'a> Get<'a> {
    /// Only these paths are copied, and only a change in them wakes the guest.
    pub fn fields(self, fields: &'a [&'a str]) -> Self {
        Self { fields, ..self }
    }

    /// Asks the API server rather than the cache.
    pub fn live(self) -> Self {
        Self { live: true, ..self }
    }

    /// `None` means that the object does not exist.
    pub fn fetch<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        sys::reads::get(&encode(self))?.map(|bytes| decode(&self.kind, &bytes)).transpose()
    }
}

#[must_use = "nothing is read until `iter`, `fetch` or `first`"]
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct List<'a> {
    api_version: Cow<'static, str>,
    kind: Cow<'static, str>,
    #[serde(skip_serializing_if = "str::is_empty")]
    namespace: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    selector: Option<&'a Selector>,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<&'a str>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    r#where: BTreeMap<&'a str, Vec<&'a str>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    fields: &'a [&'a str],
    #[serde(skip_serializing_if = "Option::is_none")]
    limit: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    r#continue: Option<String>,
    #[serde(skip_serializing_if = "Not::not")]
    live: bool,
}

impl<'a> List<'a> {
    pub fn namespace(self, namespace: &'a str) -> Self {
        Self { namespace, ..self }
    }

    pub fn selector(self, selector: &'a Selector) -> Self {
        Self { selector: Some(selector), ..self }
    }

    /// Only objects that have an owner with this UID.
    pub fn owner(self, uid: &'a str) -> Self {
        Self { owner: Some(uid), ..self }
    }

    /// Only objects in which `path` has one of `values`. With no values, it only has to be present.
    pub fn matching(mut self, path: &'a str, values: &[&'a str]) -> Self {
        self.r#where.insert(path, values.to_vec());
        self
    }

    /// Only these paths are copied, and only a change in them wakes the guest.
    pub fn fields(self, fields: &'a [&'a str]) -> Self {
        Self { fields, ..self }
    }

    /// How many objects cross into the guest at a time.
    pub fn page_size(self, objects: u32) -> Self {
        Self { limit: Some(objects), ..self }
    }

    /// Asks the API server rather than the cache.
    pub fn live(self) -> Self {
        Self { live: true, ..self }
    }

    /// Goes through the objects with one page in memory at a time. It ends after the first error.
    pub fn iter<T: DeserializeOwned>(self) -> impl Iterator<Item = Result<T>> + use<'a, T> {
        let mut next_query = Some(self);
        let mut items = Vec::new().into_iter();
        std::iter::from_fn(move || {
            while items.len() == 0 {
                let query = next_query.take()?;
                let page = match query.page() {
                    Ok(page) => page,
                    Err(error) => return Some(Err(error)),
                };
                items = page.items.into_iter();
                next_query = page.r#continue.map(|token| Self { r#continue: Some(token), ..query });
            }
            items.next().map(Ok)
        })
    }

    /// All the objects at once. They must fit in the guest's memory, so name `fields`, or use [`Self::iter`].
    pub fn fetch<T: DeserializeOwned>(self) -> Result<Vec<T>> {
        self.iter().collect()
    }

    pub fn first<T: DeserializeOwned>(self) -> Result<Option<T>> {
        self.page_size(1).iter().next().transpose()
    }

    fn page<T: DeserializeOwned>(&self) -> Result<Page<T>> {
        decode(&self.kind, &sys::reads::list(&encode(self))?)
    }
}

#[derive(Deserialize)]
struct Page<T> {
    items: Vec<T>,
    r#continue: Option<String>,
}
