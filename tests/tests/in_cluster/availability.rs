//! Upgrades, renewals and crashes, under load on a fail-closed hook.

use std::fs;
use std::path::Path;
use std::time::Instant;

use davit_tests::{Node, Run, Value, documents, eventually, eventually_eq, guest, json, repository, scratch, stays};

use crate::load::Load;
use crate::registry::{self, NodeRegistry};
use crate::{
    CRD, NAMESPACE, PLUGIN, VALIDATING, await_guard, await_plugin, own_pods, scale_host, take_host_down, website_rules,
};

fn values(tag: &str, guard_module: &str) -> Value {
    let resources = ["pods", "pods/ephemeralcontainers"];
    let pods = json!({"apiGroups": [""], "resources": resources, "operations": ["CREATE", "UPDATE"]});
    json!({
        "image": {"tag": tag},
        "tls": {"lifetimeSeconds": 60},
        "modules": {"plainHttp": [registry::ADDRESS]},
        "plugins": {
            "remote": {"enabled": true, "module": registry::module(), "grants": {"admission": [pods]}},
            "guard": {"enabled": true, "module": guard_module},
            "website": {"enabled": true, "module": "bundled:website", "rules": website_rules()},
        },
    })
}

/// Loads an image whose modules work as the built ones do, but have other bytes for each tag and name.
fn load_release(node: &Node, tag: &str) {
    let guests = scratch();
    for (name, built) in [("guard", "no-privileged"), ("guard-next", "no-privileged"), ("website", "website")] {
        write_variant(&guest(built), &format!("{tag}-{name}"), &guests.path().join(format!("{name}.wasm")));
    }
    node.load_image(tag, guests.path());
}

/// Appends an empty custom section of this name.
fn write_variant(module: &Path, mark: &str, to: &Path) {
    let length = u8::try_from(mark.len()).unwrap();
    fs::write(to, [&fs::read(module).unwrap(), &[0, length + 1, length][..], mark.as_bytes()].concat()).unwrap();
}

fn serving_digest(node: &Node) -> Value {
    node.objects(PLUGIN, "").field("guard", "/status/serving/sha256")
}

#[track_caller]
fn await_other_digest(node: &Node, old: &Value) {
    assert!(old.is_string());
    eventually("another module serves", || serving_digest(node) != *old);
    await_plugin(node, "guard");
}

#[test]
fn the_host_answers_through_upgrades_and_renewals_and_comes_back_from_crashes() {
    let Some(node) = Node::start() else { return };
    load_release(&node, "one");
    load_release(&node, "two");
    node.apply_file(repository("guests/examples/website/crd.yaml"));
    let registry = NodeRegistry::serving(&node, &guest("no-privileged"));
    let restricted = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    node.objects("v1/Namespace", "").create(json!({"metadata": {"name": NAMESPACE, "labels": restricted}}));
    node.install(values("one", "bundled:guard"));
    await_plugin(&node, "guard");
    await_plugin(&node, "remote");
    await_guard(&node);
    let secrets = node.objects("v1/Secret", NAMESPACE);
    let certificate = || secrets.field("davit-tls", "/data/tls.crt");
    let first_certificate = certificate();

    let load = Load::start(&node);
    load.survives("a plugin upgrade", || {
        let containers = || -> Vec<_> {
            own_pods(&node)
                .list()
                .iter()
                .map(|pod| pod["status"]["containerStatuses"][0]["containerID"].clone())
                .collect()
        };
        let (digest, running) = (serving_digest(&node), containers());
        node.install(values("one", "bundled:guard-next"));
        await_other_digest(&node, &digest);
        assert_eq!(containers(), running, "nothing restarts");
    });
    load.survives("a host upgrade that changes the bundled modules, begun with the registry down", || {
        let (digest, old_pods) = (serving_digest(&node), own_pods(&node).names());
        let columns = "/spec/versions/0/additionalPrinterColumns";
        node.objects(CRD, "").patch("plugins.davit.dev", json!([{"op": "remove", "path": columns}]));
        registry.set_reachable(false);
        node.start_install(values("two", "bundled:guard-next"));
        the_rollout_stalls(&node, &old_pods);
        registry.set_reachable(true);
        node.await_rollout();
        await_other_digest(&node, &digest);
        eventually("the old pods are gone", || !old_pods.iter().any(|pod| own_pods(&node).exists(pod)));
        assert!(node.objects(CRD, "").field("plugins.davit.dev", columns).is_array(), "the CRD is brought up to date");
        // Without force, as a later `helm install` of another release does it.
        let mut other = documents(&fs::read_to_string(repository("deploy/chart/crds/plugins.yaml")).unwrap()).remove(0);
        other["spec"]["versions"][0]["additionalPrinterColumns"] = json!([]);
        node.objects(CRD, "").request("PATCH", "/plugins.davit.dev?fieldManager=helm&dryRun=All", Some(&other)).ok();
    });
    load.survives("a certificate renewal", || {
        eventually("the Secret holds a new certificate", || certificate() != first_certificate);
        await_all_serve_the_secrets_certificate(&node);
    });
    load.survives("a wiped certificate Secret", || {
        secrets.patch("davit-tls", json!({"data": null}));
        await_all_serve_the_secrets_certificate(&node);
    });
    drop(load);

    let wipe = json!([{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]);
    let configurations = node.objects(VALIDATING, "");
    configurations.patch("davit", wipe);
    eventually("the caBundle is back", || {
        configurations.field("davit", "/webhooks/0/clientConfig/caBundle").is_string()
    });
    await_guard(&node);

    reconciling_resumes_after_the_holder_is_killed(&node);

    take_host_down(&node);
    scale_host(&node, 2);
    node.await_rollout();
    await_guard(&node);
}

/// A new replica that cannot fetch a module which its peers serve replaces none of them.
fn the_rollout_stalls(node: &Node, old_pods: &[String]) {
    let pods = own_pods(node);
    let new = eventually("a new pod appears", || pods.names().into_iter().find(|pod| !old_pods.contains(pod)));
    let is_held_back = || {
        pods.condition(&new, "Ready")["status"] != "True"
            && old_pods.iter().all(|pod| pods.exists(pod) && pods.field(pod, "/metadata/deletionTimestamp").is_null())
    };
    let log = || pods.request("GET", &format!("/{new}/log"), None).text;
    stays("the old pods stay", is_held_back, || log().contains("serves what its peers do"));
}

/// By a real handshake with each pod.
#[track_caller]
fn await_all_serve_the_secrets_certificate(node: &Node) {
    let read = ["get", "secret", "davit-tls", "--namespace", NAMESPACE, "-o"];
    eventually("every replica serves the Secret's certificate", || {
        let template = r#"go-template={{index .data "tls.crt" | base64decode}}"#;
        let wanted = node.tool("kubectl").args(read).arg(template).finish().stdout;
        wanted.contains("CERTIFICATE")
            && own_pods(node).list().iter().all(|pod| {
                let address = format!("{}:8443", pod["status"]["podIP"].as_str().unwrap());
                node.tool("openssl").args(["s_client", "-connect", &address]).finish().stdout.contains(wanted.trim())
            })
    });
}

fn reconciling_resumes_after_the_holder_is_killed(node: &Node) {
    let leases = node.objects("coordination.k8s.io/v1/Lease", NAMESPACE);
    let holder = leases.field("davit", "/spec/holderIdentity");
    let (pod, _) = holder.as_str().unwrap().rsplit_once('_').unwrap();
    let container = own_pods(node).field(pod, "/status/containerStatuses/0/containerID");
    let container = container.as_str().unwrap().trim_start_matches("containerd://");
    node.tool("ctr").args(["--namespace=k8s.io", "tasks", "kill", "--signal=SIGKILL", container]).succeeds();
    let killed = Instant::now();

    let site = json!({"metadata": {"name": "front"}, "spec": {"image": Node::BUSYBOX, "replicas": 0}});
    node.objects("examples.davit.dev/v1/Website", "default").create(site);
    eventually_eq("the children", || node.objects("apps/v1/Deployment", "default").names(), ["front"]);
    let gap = killed.elapsed();
    println!("reconciling resumed {gap:.1?} after kill -9");
    assert!(gap.as_secs() < 20, "reconciling resumed only after {gap:?}");
    assert_ne!(leases.field("davit", "/spec/holderIdentity"), holder);
}
