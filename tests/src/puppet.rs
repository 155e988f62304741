//! Plugins for `guests/testing/puppet`, the guest that does whatever its script says.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::{Host, repository};

pub fn module() -> PathBuf {
    let path = repository("dist/testing/puppet.wasm");
    assert!(path.exists(), "{} is missing; run `make puppet`", path.display());
    path
}

/// A Plugin with no hooks and no grants, and then `spec` merged into it.
pub fn plugin(name: &str, spec: Value) -> Value {
    let mut plugin = json!({
        "apiVersion": "davit.dev/v1alpha1", "kind": "Plugin", "metadata": {"name": name},
        "spec": {"module": format!("file://{}", module().display())},
    });
    json_patch::merge(&mut plugin["spec"], &spec);
    plugin
}

/// A Plugin whose hooks `check` and `change` see the ConfigMaps labelled `puppet: NAME`, with `spec` merged into it.
pub fn admitting(name: &str, spec: Value) -> Value {
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "operations": ["*"]}]);
    let hook =
        |label: String| json!({"enabled": true, "rules": rules, "objectSelector": {"matchLabels": {"puppet": label}}});
    let mut grant = rules.clone();
    grant[0]["mutate"] = true.into();
    let hooks = json!({"admission": {"check": hook(name.to_owned()), "change": hook(format!("{name}-change"))}});
    let mut base = json!({"settings": {"hooks": hooks}, "grants": {"admission": grant}});
    json_patch::merge(&mut base, &spec);
    plugin(name, base)
}

/// A Plugin whose reconciler `hook` is for the ConfigMaps labelled `puppet: NAME`, and may own these core kinds.
pub fn reconciling(name: &str, hook: &str, owns: &[&str], spec: Value) -> Value {
    let source = json!({"apiVersion": "v1", "kind": "ConfigMap", "selector": {"matchLabels": {"puppet": name}}});
    let children: Vec<_> = owns.iter().map(|kind| json!({"apiVersion": "v1", "kind": kind})).collect();
    let kinds = [&["ConfigMap"], owns].concat();
    let mut base = json!({
        "settings": {"hooks": {"reconcile": {hook: {"enabled": true, "for": [source], "owns": children}}}},
        "grants": {"events": true, "resources": [{"apiGroups": [""], "kinds": kinds, "verbs": ["get", "list", "create", "patch", "delete"]}]},
    });
    json_patch::merge(&mut base, &spec);
    plugin(name, base)
}

/// A ConfigMap that has the puppet of this name take these steps.
pub fn scripted(puppet: &str, name: &str, steps: Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"name": name, "labels": {"puppet": puppet}}, "data": {"script": steps.to_string()},
    })
}

/// The AdmissionReview for creating a ConfigMap in `default`.
pub fn review(object: Value) -> Value {
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "1", "operation": "CREATE", "namespace": "default", "name": object["metadata"]["name"], "object": object,
        "kind": {"group": "", "version": "v1", "kind": "ConfigMap"},
        "resource": {"group": "", "version": "v1", "resource": "configmaps"},
    }})
}

/// Posts a script straight to `PLUGIN/HOOK`, and gives the review's response.
pub fn play(host: &Host, route: &str, steps: Value) -> Value {
    host.post(&format!("/admit/{route}"), review(scripted("", "subject", steps)).to_string()).ok()["response"].clone()
}

/// The result of one step at the hook `check`. If that ends the call, it is `{"failed": MESSAGE}`.
pub fn ask(host: &Host, plugin: &str, step: Value) -> Value {
    let status = &play(host, &format!("{plugin}/check"), json!([step, ["as-text", "$0"], ["verdict.deny", 418, "$1"]]))
        ["status"];
    let message = status["message"].as_str().unwrap_or_default();
    if status["code"] == 418 { serde_json::from_str(message).unwrap() } else { json!({"failed": message}) }
}
