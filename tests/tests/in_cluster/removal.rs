//! Every way out, with the host alive and dead. Each install after the first is a reinstall.

use std::collections::BTreeSet;

use davit_tests::{Authority, Node, Objects, Run, Value, bundled_plugin, eventually, eventually_eq, json, stays};

use crate::{
    CRD, MUTATING, NAMESPACE, PLUGIN, VALIDATING, await_guard, await_plugin, own_pods, take_host_down, try_pod,
};

const MANIFESTS: [&str; 2] = ["deploy/manifests/davit.yaml", "deploy/manifests/plugins.yaml"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Health {
    Alive,
    Dead,
}

fn values() -> Value {
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list", "patch"]}]);
    let guard = json!({"enabled": true, "module": "bundled:no-privileged", "rules": rules});
    json!({
        "replicas": 1, "drainSeconds": 1,
        "plugins": {"podgroup-owner": {"enabled": true}, "guard": guard},
    })
}

/// Every object of every kind, but for events.
fn inventory(node: &Node) -> BTreeSet<String> {
    let kinds = node.tool("kubectl").args(["api-resources", "--verbs=list,delete", "--output=name"]).succeeds();
    let kinds: Vec<_> = kinds.lines().filter(|kind| !kind.starts_with("events")).collect();
    let columns = "--output=custom-columns=KIND:.kind,NAMESPACE:.metadata.namespace,NAME:.metadata.name";
    // A kind may go between the two calls, and the next try then sees the rest.
    let listed = node.tool("kubectl").args(["get", &kinds.join(","), "-A", "--no-headers", columns]).finish().stdout;
    listed.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[track_caller]
fn settled_inventory(node: &Node) -> BTreeSet<String> {
    let mut last = BTreeSet::new();
    eventually("the cluster has settled", || {
        let previous = std::mem::replace(&mut last, inventory(node));
        // The kubelet makes its Lease up to ten seconds after its Node.
        last.contains("Lease kube-node-lease node1") && previous == last
    });
    last
}

#[track_caller]
fn await_inventory(node: &Node, before: &BTreeSet<String>) {
    let difference = || inventory(node).symmetric_difference(before).cloned().collect::<Vec<_>>();
    eventually_eq("the difference from before the install", difference, [""; 0]);
}

#[track_caller]
fn await_no_webhooks(node: &Node) {
    for kind in [VALIDATING, MUTATING] {
        eventually_eq(kind, || node.objects(kind, "").names(), [""; 0]);
    }
    eventually("any pod can be created", || try_pod(node, true));
}

#[track_caller]
fn bring_to(node: &Node, health: Health) {
    println!("the host is to be {health:?}");
    await_guard(node);
    if health == Health::Dead {
        take_host_down(node);
    }
}

/// As a host leaves things that died while a user's object waited for its finalizer.
fn leave_a_finalizer(node: &Node) -> Objects {
    let maps = node.objects("v1/ConfigMap", "default");
    maps.create(json!({"metadata": {"name": "held", "finalizers": ["guard.plugin.davit.dev/maps"]}}));
    maps.delete("held");
    node.objects(PLUGIN, "").patch_status("guard", json!({"finalizedKinds": ["v1 ConfigMap"]}));
    maps
}

fn helm_uninstall_leaves_nothing(node: &Node) {
    node.namespace(NAMESPACE);
    let before = settled_inventory(node);
    for flags in [&[][..], &["--no-hooks"]] {
        for health in [Health::Alive, Health::Dead] {
            node.install(values());
            bring_to(node, health);
            let held = (flags.is_empty() && health == Health::Dead).then(|| leave_a_finalizer(node));
            node.helm().args(["uninstall", "davit"]).args(flags).succeeds();
            assert!(held.is_none_or(|maps| !maps.exists("held")), "the hook removes a dead host's finalizers");
            await_no_webhooks(node);
            await_inventory(node, &before);
        }
    }
}

fn plugins_can_be_kept(node: &Node) {
    let mut keeping = values();
    keeping["uninstall"] = json!({"keepPlugins": true, "namespaceOwnsWebhooks": false});
    node.install(values());
    node.install(keeping);
    assert_eq!(node.objects(VALIDATING, "").field("davit", "/metadata/ownerReferences"), Value::Null);
    let plugins = node.objects(PLUGIN, "");
    let uid = plugins.field("guard", "/metadata/uid");
    node.helm().args(["uninstall", "davit"]).succeeds();
    let is_kept = || plugins.field("guard", "/metadata/uid") == uid;
    stays("the Plugin is kept", is_kept, || own_pods(node).names().is_empty());
    await_no_webhooks(node);
}

/// Values that use a Secret such as cert-manager makes.
fn with_issued_certificate(node: &Node) -> Value {
    let authority = Authority::generate();
    let identity = authority.issue(&[&format!("davit.{NAMESPACE}.svc")]);
    let data = json!({"ca.crt": authority.pem(), "tls.crt": identity.certificate, "tls.key": identity.key});
    let secrets = node.objects("v1/Secret", &node.namespace(NAMESPACE));
    secrets.create(json!({"metadata": {"name": "issued"}, "type": "kubernetes.io/tls", "stringData": data}));
    let mut values = values();
    values["tls"] = json!({"existingSecret": "issued"});
    values
}

fn deleting_the_namespace_takes_the_webhooks(node: &Node) {
    for health in [Health::Alive, Health::Dead] {
        node.install(with_issued_certificate(node));
        bring_to(node, health);
        node.tool("kubectl").args(["delete", "namespace", NAMESPACE, "--timeout=2m"]).succeeds();
        await_no_webhooks(node);
    }
}

fn deleting_the_manifests_leaves_nothing(node: &Node, before: &BTreeSet<String>) {
    for health in [Health::Alive, Health::Dead] {
        node.tool("kubectl").args(["apply", "-f", MANIFESTS[0]]).succeeds();
        node.tool("kubectl").args(["wait", "--for=condition=Established", "crd/plugins.davit.dev"]).succeeds();
        node.apply(bundled_plugin("no-privileged", json!({})));
        node.tool("kubectl").args(["apply", "-f", MANIFESTS[1]]).succeeds();
        node.await_rollout();
        bring_to(node, health);
        node.tool("kubectl").args(["delete", "--timeout=2m", "-f", MANIFESTS[1], "-f", MANIFESTS[0]]).succeeds();
        await_no_webhooks(node);
        await_inventory(node, before);
    }
}

#[test]
fn every_way_out_leaves_a_working_cluster_with_the_host_alive_or_dead() {
    let Some(node) = Node::start() else { return };
    let empty = settled_inventory(&node);
    helm_uninstall_leaves_nothing(&node);
    plugins_can_be_kept(&node);
    deleting_the_namespace_takes_the_webhooks(&node);

    assert!(node.objects(CRD, "").exists("plugins.davit.dev"));
    node.davit().arg("uninstall").succeeds();
    await_inventory(&node, &empty);
    deleting_the_manifests_leaves_nothing(&node, &empty);

    let install = ["install", "davit", "deploy/chart", "--create-namespace", "--wait"];
    node.helm().args(install).args(["--set", "plugins.podgroup-owner.enabled=true"]).succeeds();
    await_plugin(&node, "podgroup-owner");
}
