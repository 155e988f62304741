//! Checks a `volumeClaim` early. The API server would refuse it only once the Job's pods were already waiting.

use std::collections::BTreeMap;

use davit_sdk::{Quantity, Selector, Unread, Value};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[allow(dead_code, reason = "most fields are here only to have their names and types checked")]
struct Spec {
    access_modes: Vec<AccessMode>,
    resources: Resources,
    selector: Option<Selector>,
    storage_class_name: Option<String>,
    volume_attributes_class_name: Option<String>,
    volume_mode: Option<VolumeMode>,
    volume_name: Option<String>,
    data_source: Option<Unread>,
    data_source_ref: Option<Unread>,
}

#[derive(Deserialize)]
#[allow(clippy::enum_variant_names, reason = "these are Kubernetes' names")]
enum AccessMode {
    ReadWriteOnce,
    ReadWriteOncePod,
    ReadWriteMany,
    ReadOnlyMany,
}

#[derive(Deserialize, PartialEq)]
enum VolumeMode {
    Filesystem,
    Block,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Resources {
    requests: BTreeMap<String, Quantity>,
    #[serde(rename = "limits")]
    _limits: Option<BTreeMap<String, Quantity>>,
}

/// An error starts with the field's path.
pub fn check(spec: &Value) -> Result<(), String> {
    let spec: Spec = serde_path_to_error::deserialize(spec).map_err(|error| match error.path().iter().next() {
        Some(_) => format!("volumeClaim.{}: {}", error.path(), error.inner()),
        None => format!("volumeClaim: {}", error.inner()),
    })?;
    let problem = if spec.access_modes.is_empty() {
        "accessModes: give at least one, such as ReadWriteOnce"
    } else if spec.resources.requests.get("storage").is_none_or(|size| *size <= Quantity::ZERO) {
        "resources.requests.storage: give a size above zero, such as 8Gi"
    } else if spec.volume_mode == Some(VolumeMode::Block) {
        "volumeMode: a Block volume cannot be mounted at a path; use Filesystem"
    } else {
        return Ok(());
    };
    Err(format!("volumeClaim.{problem}"))
}
