//! What `configure` returns: changes to the manifest's hooks, which must stay within the grants.
//!
//! ```
//! # use davit_sdk::configure::Adjustments;
//! let mut adjustments = Adjustments::default();
//! adjustments.admission("pods").enabled = Some(false);
//! adjustments.notice = Some("no node is guarded".into());
//! ```

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{Kind, Selector, Value};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Adjustments {
    admission: BTreeMap<String, AdmissionHook>,
    reconcile: BTreeMap<String, ReconcileHook>,
    node: BTreeMap<String, NodeHook>,
    /// Shown in the Plugin's status and in the log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notice: Option<String>,
}

impl Adjustments {
    pub fn admission(&mut self, hook: &str) -> &mut AdmissionHook {
        self.admission.entry(hook.to_owned()).or_default()
    }

    pub fn reconcile(&mut self, hook: &str) -> &mut ReconcileHook {
        self.reconcile.entry(hook.to_owned()).or_default()
    }

    pub fn node(&mut self, hook: &str) -> &mut NodeHook {
        self.node.entry(hook.to_owned()).or_default()
    }
}

/// Each field that is set replaces the manifest's.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AdmissionHook {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// As in the manifest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub match_conditions: Option<Vec<MatchCondition>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object_selector: Option<Selector>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<Selector>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_policy: Option<FailurePolicy>,
}

/// Only the API server evaluates it, so the hook must still check for itself.
#[derive(Clone, Debug, Serialize)]
pub struct MatchCondition {
    pub name: String,
    /// In CEL. A list of strings written as JSON is also a CEL list.
    pub expression: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum FailurePolicy {
    Fail,
    Ignore,
}

/// Each field that is set replaces the manifest's.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ReconcileHook {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// The manifest's `for`.
    #[serde(rename = "for", skip_serializing_if = "Option::is_none")]
    pub sources: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owns: Option<Vec<Kind>>,
}

/// Each field that is set replaces the manifest's.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NodeHook {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval_seconds: Option<u64>,
}
