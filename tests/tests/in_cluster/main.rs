//! Davit as an operator runs it: pods of its own image on a real node, installed by the chart.

#![cfg(test)]

mod availability;
mod load;
mod platforms;
mod registry;
mod release;
mod removal;
mod upgrade;

use davit_tests::{Client, Host, Node, Objects, Reply, Value, eventually, eventually_eq, json};

const NAMESPACE: &str = Host::NAMESPACE;
const CRD: &str = "apiextensions.k8s.io/v1/CustomResourceDefinition";
const PLUGIN: &str = "davit.dev/v1alpha1/Plugin";
const VALIDATING: &str = "admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration";
const MUTATING: &str = "admissionregistration.k8s.io/v1/MutatingWebhookConfiguration";

/// The RBAC rules that the example `website` needs.
fn website_rules() -> Value {
    json!([
        {"apiGroups": ["examples.davit.dev"], "resources": ["websites", "websites/status", "websites/finalizers"],
         "verbs": ["get", "list", "watch", "patch", "update"]},
        {"apiGroups": ["", "apps"], "resources": ["services", "deployments"],
         "verbs": ["get", "list", "watch", "create", "patch", "delete"]},
    ])
}

/// Asks for a pod in `default`, through all of admission, without making it.
fn try_pod(client: &Client, privileged: bool) -> Result<Value, Reply> {
    let container = json!({"name": "main", "image": Node::BUSYBOX, "securityContext": {"privileged": privileged}});
    let pod = json!({"metadata": {"name": "probe"}, "spec": {"containers": [container]}});
    client.objects("v1/Pod", "default").request("POST", "?dryRun=All", Some(&pod)).into_result()
}

fn is_denied_by_hook(outcome: &Result<Value, Reply>) -> bool {
    outcome.as_ref().is_err_and(|reply| reply.code == 403 && reply.message().contains("denied the request"))
}

/// Waits until the fail-closed hook of `no-privileged` answers.
#[track_caller]
fn await_guard(node: &Node) {
    eventually("privileged pods are denied", || {
        let outcome = try_pod(node, true);
        if is_denied_by_hook(&outcome) { Ok(()) } else { Err(outcome.err()) }
    });
}

#[track_caller]
fn await_plugin(node: &Node, name: &str) {
    let plugins = node.objects(PLUGIN, "");
    eventually(&format!("{name} is ready"), || {
        let plugin = plugins.get(name).unwrap_or_default();
        let is_current = plugin["status"]["observedGeneration"] == plugin["metadata"]["generation"];
        if is_current && plugins.condition(name, "Ready")["status"] == "True" { Ok(()) } else { Err(plugin) }
    });
}

fn own_pods(node: &Node) -> Objects {
    node.objects("v1/Pod", NAMESPACE)
}

fn scale_host(node: &Node, replicas: u32) {
    node.objects("apps/v1/Deployment", NAMESPACE).patch("davit", json!({"spec": {"replicas": replicas}}));
}

/// Leaves no replica, and shows that the fail-closed hook then blocks ordinary pods.
#[track_caller]
fn take_host_down(node: &Node) {
    scale_host(node, 0);
    eventually_eq("the host's pods", || own_pods(node).names().len(), 0);
    let refusal = try_pod(node, false).expect_err("the hook fails closed");
    assert!(refusal.message().contains("failed calling webhook"), "{refusal:?}");
}
