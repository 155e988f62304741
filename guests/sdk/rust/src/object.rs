use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Timestamp;
use crate::json::or_default;

/// Labels or annotations.
pub type Labels = BTreeMap<String, String>;

/// Stands for a part of an object that the guest does not look at.
pub type Unread = serde::de::IgnoredAny;

/// A kind of object, at one version.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Kind {
    pub api_version: Cow<'static, str>,
    pub kind: Cow<'static, str>,
}

impl Kind {
    pub const CONFIG_MAP: Self = Self::of("v1", "ConfigMap");
    pub const DEPLOYMENT: Self = Self::of("apps/v1", "Deployment");
    pub const NAMESPACE: Self = Self::of("v1", "Namespace");
    pub const NODE: Self = Self::of("v1", "Node");
    pub const PERSISTENT_VOLUME_CLAIM: Self = Self::of("v1", "PersistentVolumeClaim");
    pub const POD: Self = Self::of("v1", "Pod");
    pub const SECRET: Self = Self::of("v1", "Secret");
    pub const SERVICE: Self = Self::of("v1", "Service");

    /// A kind that is known when the guest is compiled.
    pub const fn of(api_version: &'static str, kind: &'static str) -> Self {
        Self { api_version: Cow::Borrowed(api_version), kind: Cow::Borrowed(kind) }
    }

    pub fn new(api_version: &str, kind: &str) -> Self {
        Self { api_version: api_version.to_owned().into(), kind: kind.to_owned().into() }
    }

    /// The API group, which is empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// Names an object of this kind. The namespace of a cluster-scoped object is empty.
    pub fn named(&self, namespace: &str, name: &str) -> Target {
        Target { kind: self.clone(), namespace: namespace.to_owned(), name: name.to_owned(), uid: String::new() }
    }
}

/// Names one object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    #[serde(flatten)]
    pub kind: Kind,
    /// Empty for a cluster-scoped object.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    /// If not empty, a patch or a delete spares another object of the same name.
    #[serde(skip)]
    pub uid: String,
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        write!(formatter, "{} {}{separator}{}", self.kind.kind, self.namespace, self.name)
    }
}

/// A view of any object. What is absent, or was not among a read's `fields`, has its default value.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[serde(bound = "Spec: Deserialize<'de> + Default, Status: Deserialize<'de> + Default")]
pub struct Object<Spec = Unread, Status = Unread> {
    pub api_version: String,
    pub kind: String,
    #[serde(deserialize_with = "or_default")]
    pub metadata: Metadata,
    #[serde(deserialize_with = "or_default")]
    pub spec: Spec,
    #[serde(deserialize_with = "or_default")]
    pub status: Status,
}

impl<Spec, Status> Object<Spec, Status> {
    /// Names this very object, by its UID too.
    pub fn target(&self) -> Target {
        let named = Kind::new(&self.api_version, &self.kind).named(&self.metadata.namespace, &self.metadata.name);
        Target { uid: self.metadata.uid.clone(), ..named }
    }

    /// A reference that makes this object the controller of another.
    pub fn owner_reference(&self) -> OwnerReference {
        OwnerReference {
            api_version: self.api_version.clone(),
            kind: self.kind.clone(),
            name: self.metadata.name.clone(),
            uid: self.metadata.uid.clone(),
            controller: true,
            block_owner_deletion: false,
        }
    }
}

/// An object's metadata. At admission a new object has no UID, and often no name.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub generate_name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    #[serde(deserialize_with = "or_default")]
    pub labels: Labels,
    #[serde(deserialize_with = "or_default")]
    pub annotations: Labels,
    #[serde(deserialize_with = "or_default")]
    pub owner_references: Vec<OwnerReference>,
    #[serde(deserialize_with = "or_default")]
    pub finalizers: Vec<String>,
}

impl Metadata {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    /// The owner that manages this object.
    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references.iter().find(|owner| owner.controller)
    }

    pub fn is_terminating(&self) -> bool {
        self.deletion_timestamp.is_some()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "std::ops::Not::not")]
    pub controller: bool,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "std::ops::Not::not")]
    pub block_owner_deletion: bool,
}

impl OwnerReference {
    /// Names the owner. `namespace` is the dependent's, or empty if the owner is cluster-scoped.
    pub fn target(&self, namespace: &str) -> Target {
        Target { uid: self.uid.clone(), ..Kind::new(&self.api_version, &self.kind).named(namespace, &self.name) }
    }
}
