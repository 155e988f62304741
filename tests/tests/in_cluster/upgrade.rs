//! An installation of release 0.1.0, upgraded in place under traffic and rolled back.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use davit_tests::{
    Node, Request, Run, Value, davit_path, eventually, eventually_eq, json, previous_release, repository, scratch,
};

use crate::load::Load;
use crate::registry::{self, NodeRegistry};
use crate::{NAMESPACE, PLUGIN, await_guard, await_plugin, own_pods, website_rules};

const PLUGINS: [&str; 5] = ["guard", "website", "secret-mirror", "podgroup-owner", "reclaimed-resources"];
const WEBSITE: &str = "examples.davit.dev/v1/Website";
const POD_GROUP: &str = "scheduling.volcano.sh/v1beta1/PodGroup";
/// Where the objects are that an upgrade must leave alone.
const KEPT_NAMESPACES: [&str; 2] = ["shop", "mirror"];

fn previous(path: &str) -> PathBuf {
    previous_release().join(path)
}

/// The module of `website` keeps its old bytes, and the bundled ones change with the image.
fn values() -> Value {
    let sites = json!([
        {"apiGroups": ["examples.davit.dev"], "kinds": ["Website"], "verbs": ["get", "list"]},
        {"apiGroups": ["examples.davit.dev"], "kinds": ["Website"], "subresource": "status", "verbs": ["patch"]},
        {"apiGroups": ["", "apps"], "kinds": ["Service", "Deployment"], "verbs": ["get", "list", "create", "patch", "delete"]},
    ]);
    let secret_rules = json!([{
        "apiGroups": [""], "resources": ["secrets", "secrets/finalizers"],
        "verbs": ["get", "list", "watch", "create", "update", "patch", "delete"],
    }]);
    let reclaiming = json!({"intervalSeconds": 1, "smoothingSeconds": 0, "throttleAbovePercent": 100});
    json!({
        "agent": {"enabled": true},
        "modules": {"plainHttp": [registry::ADDRESS]},
        "plugins": {
            "guard": {"enabled": true, "module": "bundled:no-privileged", "record": {}},
            "website": {"enabled": true, "module": registry::module(), "grants": {"resources": sites}, "rules": website_rules()},
            "secret-mirror": {"enabled": true, "module": "bundled:secret-mirror", "rules": secret_rules},
            "podgroup-owner": {"enabled": true},
            "reclaimed-resources": {"enabled": true, "settings": reclaiming},
        },
    })
}

#[test]
#[ignore = "long: builds the release before"]
fn an_upgrade_and_a_rollback_fail_no_request_and_leave_what_is_right_alone() {
    let Some(node) = Node::start() else { return };
    node.load_image_of(&previous("dist/davit"), "0.1.0", &previous("dist/guests"));
    node.apply_file(previous("guests/examples/website/crd.yaml"));
    node.apply_test_crds();
    let _registry = NodeRegistry::serving(&node, &previous("dist/guests/website.wasm"));
    let mut install = node.helm();
    install.args(["install", "--create-namespace", "--values=-", "davit"]).arg(previous("deploy/chart"));
    install.input(&values().to_string()).succeeds();
    await_release(&node, "0.1.0");
    await_guard(&node);
    start_work(&node);
    let specs = plugin_specs(&node);
    let load = Load::start(&node);
    let recordings = scratch();
    let old_recording = save_recording(&node, &previous("dist/davit"), &recordings.path().join("old"));

    let writes = change_release(&node, &load, "0.1.1", || {
        node.helm().args(["upgrade", "--reuse-values", "davit", "deploy/chart"]).succeeds();
    });
    // The only child that has no owner reference gets a Witness, and the annotation that says so.
    let witness = node.objects("davit.dev/v1alpha1/Witness", "shop").names().join(" ");
    assert_eq!(writes, [&format!("patch witnesses shop/{witness}"), "patch secrets mirror/shared"]);
    assert_eq!(plugin_specs(&node), specs);
    for module in [previous("dist/guests/no-privileged.wasm"), repository("dist/guests/no-privileged.wasm")] {
        assert!(node.davit().arg("replay").args([&old_recording, &module]).succeeds().contains("Identical"));
    }
    node.davit().arg("doctor").succeeds();
    the_agent_restores_what_its_predecessor_limited(&node);

    let writes = change_release(&node, &load, "0.1.0", || _ = node.helm().args(["rollback", "davit"]).succeeds());
    assert_eq!(writes, [""; 0]);
    assert_eq!(plugin_specs(&node), specs);
    let recording = save_recording(&node, &davit_path(), &recordings.path().join("again"));
    node.davit().arg("replay").args([recording, previous("dist/guests/no-privileged.wasm")]).succeeds();
    the_agent_restores_what_its_predecessor_limited(&node);
}

/// Gives each plugin something to keep: children, a copied Secret, a PodGroup and a pod's limits.
fn start_work(node: &Node) {
    for name in ["shop", "mirror", "witness"] {
        node.objects("v1/Namespace", "").create(json!({"metadata": {"name": name, "labels": {"role": name}}}));
        eventually("its account exists", || node.objects("v1/ServiceAccount", name).exists("default"));
    }
    for index in 0..20 {
        make_site(node, "shop", &format!("site-{index}"));
    }
    mirror_secret(node, "shop", "shared", "mirror");

    let container = json!({"name": "main", "image": Node::BUSYBOX});
    let labels = json!({"app": "gang"});
    node.objects("apps/v1/Deployment", "shop").create(json!({"metadata": {"name": "gang"}, "spec": {
        "replicas": 2, "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"schedulerName": "volcano", "containers": [container]}},
    }}));
    eventually_eq("the groups", || node.objects(POD_GROUP, "shop").names().len(), 1);

    let limits = json!({"gocrane.io/cpu": "1", "gocrane.io/memory": "64Mi"});
    let container = json!({"name": "main", "image": Node::BUSYBOX, "resources": {"limits": limits}});
    node.objects("v1/Pod", "shop").create(json!({"metadata": {"name": "batch"}, "spec": {"containers": [container]}}));
    eventually_eq("the pod's quota", || quota(node), "100000");
}

fn make_site(node: &Node, namespace: &str, name: &str) {
    let sites = node.objects(WEBSITE, namespace);
    sites.create(json!({"metadata": {"name": name}, "spec": {"image": Node::BUSYBOX, "replicas": 0}}));
    eventually("the site has its status", || sites.field(name, "/status/url").is_string());
}

fn mirror_secret(node: &Node, namespace: &str, name: &str, to: &str) {
    let annotations = json!({"secret-mirror.examples.davit.dev/namespaces": format!("role={to}")});
    let secret = json!({"metadata": {"name": name, "annotations": annotations}, "stringData": {"token": "example"}});
    node.objects("v1/Secret", namespace).create(secret);
    eventually("the Secret is copied", || node.objects("v1/Secret", to).exists(name));
}

/// The CPU quota of the pod `batch`.
fn quota(node: &Node) -> String {
    let uid = node.objects("v1/Pod", "shop").field("batch", "/metadata/uid");
    let file = format!("/sys/fs/cgroup/cpu/kubepods/besteffort/pod{}/cpu.cfs_quota_us", uid.as_str().unwrap());
    node.tool("cat").arg(file).finish().stdout.trim().to_owned()
}

fn plugin_specs(node: &Node) -> Vec<Value> {
    PLUGINS.map(|name| node.objects(PLUGIN, "").field(name, "/spec")).into()
}

/// The UID of each object that the plugins keep.
fn kept_objects(node: &Node) -> BTreeMap<String, Value> {
    let mut found = BTreeMap::new();
    for namespace in KEPT_NAMESPACES {
        for kind in ["apps/v1/Deployment", "v1/Service", "v1/Secret", "v1/Pod", POD_GROUP] {
            for object in node.objects(kind, namespace).list() {
                let metadata = &object["metadata"];
                found.insert(format!("{kind} {namespace} {}", metadata["name"]), metadata["uid"].clone());
            }
        }
    }
    found
}

/// Waits until only this version's pods are left, and it serves every plugin.
fn await_release(node: &Node, version: &str) {
    node.await_rollout();
    let image = format!("localhost/davit:{version}");
    eventually("two replicas and the agent run this version", || {
        let pods = own_pods(node).list();
        let is_current = |pod: &Value| {
            pod["spec"]["containers"][0]["image"] == *image && pod["status"]["containerStatuses"][0]["ready"] == true
        };
        pods.len() == 3 && pods.iter().all(is_current)
    });
    for plugin in PLUGINS {
        await_plugin(node, plugin);
    }
    // An agent is ready before it has compiled its plugins.
    let agent = own_pods(node).names().into_iter().find(|name| name.starts_with("davit-agent-")).unwrap();
    eventually("the agent serves", || {
        own_pods(node).request("GET", &format!("/{agent}/log"), None).text.contains("serving")
    });
}

/// Changes the release under the load, and gives the writes to the plugins' objects until the new leader is at rest.
fn change_release(node: &Node, load: &Load, version: &str, change: impl FnOnce()) -> Vec<String> {
    let objects = kept_objects(node);
    let earlier_writes = node.host_writes().len();
    load.survives(&format!("the change to {version}"), || {
        change();
        await_release(node, version);
        // New keys queue behind those that the leader found at its start.
        let name = format!("after-{}", version.replace('.', "-"));
        make_site(node, "witness", &name);
        mirror_secret(node, "default", &name, "witness");
        await_empty_queues(node);
    });
    assert_eq!(kept_objects(node), objects);
    assert_eq!(quota(node), "100000");

    let describe = |write: &Request| format!("{} {} {}/{}", write.verb, write.resource, write.namespace, write.name);
    let writes = node.host_writes().split_off(earlier_writes);
    writes.iter().filter(|write| KEPT_NAMESPACES.contains(&write.namespace.as_str())).map(describe).collect()
}

fn await_empty_queues(node: &Node) {
    let holder = node.objects("coordination.k8s.io/v1/Lease", NAMESPACE).field("davit", "/spec/holderIdentity");
    let (leader, _) = holder.as_str().unwrap().rsplit_once('_').unwrap();
    eventually("the leader has no key left", || {
        let metrics = own_pods(node).request("GET", &format!("/{leader}:8080/proxy/metrics"), None).text;
        let is_work = |line: &&str| line.starts_with("davit_queue_depth") || line.starts_with("davit_running_keys");
        let work: Vec<_> = metrics.lines().filter(is_work).map(str::to_owned).collect();
        if !work.is_empty() && work.iter().all(|line| line.ends_with(" 0")) { Ok(()) } else { Err(work) }
    });
}

/// Saves a call that the running host has denied, with this version of the program.
fn save_recording(node: &Node, program: &Path, folder: &Path) -> PathBuf {
    eventually("a recording is saved", || {
        node.tool(program).args(["recordings", "guard", "--save"]).arg(folder).succeeds();
        Some(fs::read_dir(folder).ok()?.next()?.unwrap().path())
    })
}

/// Only the journal knows what to put back. Limiting again leaves a journal of this version for the next one.
fn the_agent_restores_what_its_predecessor_limited(node: &Node) {
    let plugins = node.objects(PLUGIN, "");
    let plugin = plugins.get("reclaimed-resources").unwrap();
    plugins.delete("reclaimed-resources");
    eventually_eq("the pod's quota", || quota(node), "-1");

    let marks = &plugin["metadata"];
    let metadata = json!({"name": marks["name"], "labels": marks["labels"], "annotations": marks["annotations"]});
    eventually("the Plugin is back", || plugins.try_create(json!({"metadata": metadata, "spec": plugin["spec"]})));
    eventually_eq("the pod's quota", || quota(node), "100000");
}
