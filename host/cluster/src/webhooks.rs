//! The entries that register admission hooks with the API server.
//!
//! An entry spells out every field that the server would default, so that it can be compared with what is registered.

use std::time::Duration;

use davit_api::hooks::{AdmissionHook, FailurePolicy};
use davit_api::policy::protected;
use davit_api::selector::{Operator, Requirement};
use davit_api::{Kind, Policy, Selector};
use serde_json::{Value, json};

/// Where the API server finds the host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// The Service `davit` in this namespace.
    Service { namespace: String },
    /// With no slash at its end.
    Url(String),
}

/// A hook, and what of its plugin shapes its entry.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub plugin: &'a str,
    pub hook: &'a AdmissionHook,
    pub policy: &'a Policy,
    pub namespace_selector: &'a Selector,
    pub timeout: Duration,
    pub monitor: bool,
}

pub fn kind(mutating: bool) -> Kind {
    let kind = if mutating { "MutatingWebhookConfiguration" } else { "ValidatingWebhookConfiguration" };
    Kind::new("admissionregistration.k8s.io/v1", kind)
}

pub fn name(plugin: &str, hook: &str) -> String {
    format!("{hook}.{plugin}.davit.dev")
}

/// The plugin and the hook of a registered entry.
pub fn owner(entry: &Value) -> Option<(&str, &str)> {
    let (hook, plugin) = entry["name"].as_str()?.strip_suffix(".davit.dev")?.split_once('.')?;
    Some((plugin, hook))
}

impl Entry<'_> {
    pub fn render(&self, address: &Address, ca_bundle_base64: &str) -> Value {
        let hook = self.hook;
        let path = format!("/admit/{}/{}", self.plugin, hook.name);
        let mut client = match address {
            Address::Service { namespace } => {
                json!({"service": {"namespace": namespace, "name": "davit", "port": 443, "path": path}})
            }
            Address::Url(url) => json!({"url": format!("{url}{path}")}),
        };
        if !ca_bundle_base64.is_empty() {
            client["caBundle"] = ca_bundle_base64.into();
        }
        let spared: Vec<String> = self.policy.spared_namespaces().map(str::to_owned).collect();
        let spare =
            Requirement { key: "kubernetes.io/metadata.name".to_owned(), operator: Operator::NotIn, values: spared };
        let own = hook.namespace_selector.requirements().chain(self.namespace_selector.requirements());
        let namespaces = own.chain(Some(spare).filter(|spare| !spare.values.is_empty())).collect();
        let mut entry = json!({
            "name": name(self.plugin, &hook.name),
            "clientConfig": client,
            "rules": hook.rules,
            "failurePolicy": if self.monitor { FailurePolicy::Ignore } else { hook.failure_policy },
            "matchPolicy": "Equivalent",
            "namespaceSelector": Selector { match_expressions: namespaces, ..Selector::default() },
            "objectSelector": hook.object_selector,
            "sideEffects": "None",
            // The host answers at its own deadline, and says why; the server's is only for a host that is gone.
            "timeoutSeconds": (self.timeout.as_secs() + 3).min(30),
            "admissionReviewVersions": ["v1"],
        });
        let conditions = [protected::match_conditions(hook), hook.match_conditions.clone()].concat();
        if !conditions.is_empty() {
            entry["matchConditions"] = json!(conditions);
        }
        if hook.mutating {
            entry["reinvocationPolicy"] = json!(hook.reinvocation_policy);
        }
        entry
    }
}
