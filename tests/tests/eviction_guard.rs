//! `kosmos-eviction-guard`, with the real controller manager tainting the nodes and evicting their pods.

#![allow(clippy::unwrap_used, reason = "test helpers fail their test by panicking")]

use std::sync::LazyLock;
use std::thread;

use davit_tests::*;

const GUEST: &str = "kosmos-eviction-guard";
const CONTROLLER: &str = "system:serviceaccount:kube-system:node-controller";

/// The tests set each node's Ready condition themselves, so that a slow machine misses no heartbeat.
static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
    let flags = [
        "--node-monitor-grace-period=2h",
        "--node-startup-grace-period=2h",
        "--node-eviction-rate=100",
        "--secondary-node-eviction-rate=100",
        "--large-cluster-size-threshold=0",
    ];
    let controller_flags = flags.map(String::from).into();
    let cluster = Cluster::start_with(ClusterOptions { controllers: true, controller_flags, ..Default::default() });
    // Kubernetes evicts nothing while every node is dark.
    add_node(&cluster, "healthy", &json!({}));
    cluster
});

fn add_node(cluster: &Cluster, name: &str, labels: &Value) {
    cluster.objects("v1/Node", "").create(json!({"metadata": {"name": name, "labels": labels}}));
    set_ready(cluster, name, "True");
}

fn set_ready(cluster: &Cluster, node: &str, status: &str) {
    let now = jiff::Timestamp::now().to_string();
    let ready = json!({"type": "Ready", "status": status, "lastHeartbeatTime": now, "lastTransitionTime": now});
    cluster.objects("v1/Node", "").patch_status(node, json!({"conditions": [ready]}));
}

/// A guard of its own, with a namespace, a guarded node and an ordinary one.
struct Scene {
    name: &'static str,
    host: Host,
    pods: Objects,
    leaf: String,
    ordinary: String,
}

impl Scene {
    fn new(name: &'static str, mut settings: Value) -> Self {
        settings["nodeSelector"] = json!({"scene": name});
        Self::with_labels(name, settings, &json!({"scene": name}))
    }

    fn with_labels(name: &'static str, settings: Value, labels: &Value) -> Self {
        let [leaf, ordinary, probe] = ["leaf", "ordinary", "probe"].map(|node| format!("{name}-{node}"));
        add_node(&CLUSTER, &leaf, labels);
        add_node(&CLUSTER, &ordinary, &json!({}));
        let mut plugin = bundled_plugin(GUEST, settings);
        plugin["metadata"]["name"] = name.into();
        let pods = CLUSTER.objects("v1/Pod", &CLUSTER.namespace(name));
        let scene = Self { name, host: Host::on(&CLUSTER).plugin(plugin).start(), pods, leaf, ordinary };

        // This node comes after the host, so it also shows that the webhook follows the nodes.
        add_node(&CLUSTER, &probe, labels);
        set_ready(&CLUSTER, &probe, "False");
        scene.add_pod("probe", &probe, None);
        eventually("the webhook is in force", || scene.delete_as_controller("probe?dryRun=All").code == 403);
        scene
    }

    fn add_pod(&self, name: &str, node: &str, toleration_seconds: Option<u32>) -> Value {
        let tolerations = ["not-ready", "unreachable"].map(|taint| {
            let key = format!("node.kubernetes.io/{taint}");
            json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": toleration_seconds})
        });
        let containers = json!([{"name": "main", "image": "none"}]);
        let spec = json!({"nodeName": node, "tolerations": tolerations, "containers": containers});
        self.pods.create(json!({"metadata": {"name": name}, "spec": spec}));
        self.pods.patch_status(name, json!({"phase": "Running"}))
    }

    fn delete_as_controller(&self, pod: &str) -> Reply {
        CLUSTER.as_user(CONTROLLER).request("DELETE", &format!("/api/v1/namespaces/{}/pods/{pod}", self.name), None)
    }

    /// With no kubelet, a deleted pod stays as terminating.
    fn is_evicted(&self, pod: &str) -> bool {
        self.pods.get(pod).is_none_or(|pod| !pod["metadata"]["deletionTimestamp"].is_null())
    }

    fn await_eviction(&self, pod: &str) {
        eventually(&format!("{pod} is evicted"), || self.is_evicted(pod));
    }

    /// Waits until Kubernetes has used up its five tries, and all were refused.
    fn await_given_up(&self, pod: &str) {
        eventually(&format!("Kubernetes gives up on {pod}"), || {
            assert!(!self.is_evicted(pod), "{pod} was evicted");
            self.deletes(pod).iter().filter(|request| request.user == CONTROLLER && request.code >= 400).count() >= 5
        });
    }

    fn deletes(&self, pod: &str) -> Vec<Request> {
        let is_wanted =
            |request: &Request| request.verb == "delete" && request.namespace == self.name && request.name == pod;
        CLUSTER.audit_log().into_iter().filter(is_wanted).collect()
    }

    fn is_marked(&self, pod: &str) -> bool {
        !self.pods.condition(pod, &format!("{}.eviction-guard.davit.dev/Held", self.name)).is_null()
    }

    fn hold(&self, pod: &str) {
        self.add_pod(pod, &self.leaf, Some(0));
        set_ready(&CLUSTER, &self.leaf, "Unknown");
        self.await_given_up(pod);
        eventually("the pod is marked as held", || self.is_marked(pod));
    }

    /// Makes the guarded node's outage an hour old.
    fn age_the_outage(&self) {
        let long_ago = (jiff::Timestamp::now() - jiff::SignedDuration::from_hours(1)).to_string();
        let age = json!([{"op": "replace", "path": "/status/conditions/0/lastTransitionTime", "value": long_ago}]);
        CLUSTER.objects("v1/Node", "").patch(&format!("{}/status", self.leaf), age);
    }

    fn held_events(&self) -> Vec<Value> {
        let mut events = CLUSTER.objects("v1/Event", self.name).list();
        events.retain(|event| event["reason"] == "EvictionHeld");
        events
    }

    fn gauge(&self) -> f64 {
        self.host.metric("davit_guest_held_pods", &[])
    }

    fn kubectl(&self, line: &str) {
        CLUSTER.tool("kubectl").args(["--namespace", self.name]).args(line.split(' ')).succeeds();
    }
}

#[test]
fn a_kosmos_pod_keeps_its_uid_through_an_outage_that_evicts_an_ordinary_one() {
    let mut scene = Scene::with_labels("outage", json!({}), &json!({"kosmos.io/node": "true"}));
    let guarded = scene.add_pod("guarded", &scene.leaf, Some(1));
    scene.add_pod("plain", &scene.ordinary, Some(1));
    set_ready(&CLUSTER, &scene.leaf, "Unknown");
    set_ready(&CLUSTER, &scene.ordinary, "Unknown");

    scene.await_eviction("plain");
    scene.await_given_up("guarded");
    let refusal = scene.delete_as_controller("guarded").message();
    for part in ["outage/guarded", &scene.leaf, "node.kubernetes.io/out-of-service"] {
        assert!(refusal.contains(part), "{refusal}");
    }
    eventually("the pod is marked as held", || scene.is_marked("guarded"));
    scene.host.restart();
    eventually_eq("the gauge", || scene.gauge(), 1.0);

    set_ready(&CLUSTER, &scene.leaf, "True");
    eventually("the mark goes", || !scene.is_marked("guarded"));
    eventually_eq("the gauge", || scene.gauge(), 0.0);
    assert!(!scene.is_evicted("guarded"));
    assert_eq!(scene.pods.field("guarded", "/metadata/uid"), guarded["metadata"]["uid"]);
    let events = scene.held_events();
    assert_eq!((events.len(), &events[0]["involvedObject"]["uid"]), (1, &guarded["metadata"]["uid"]));
    assert!(scene.deletes("plain").iter().all(|request| request.user == CONTROLLER));
}

#[test]
fn a_hold_that_ran_out_while_the_host_was_down_is_finished_after_a_restart() {
    let mut scene = Scene::new("maximum", json!({"maxHoldSeconds": 3600}));
    scene.add_pod("patient", &scene.leaf, Some(9000));
    scene.hold("due");
    scene.host.kill();

    // An hour passes: the outage is older, and Kubernetes has reset its own condition.
    scene.age_the_outage();
    scene.pods.patch_status("due", json!({"conditions": [{"type": "DisruptionTarget", "status": "False"}]}));
    scene.host.restart();

    scene.await_eviction("due");
    assert_eq!(scene.pods.condition("due", "DisruptionTarget")["status"], "True");
    eventually("the host made the delete", || scene.deletes("due").iter().any(|request| request.user == "davit"));
    assert!(!scene.is_evicted("patient"));
}

#[test]
fn each_way_out_releases_a_held_pod() {
    let scene = Scene::new("ways-out", json!({}));
    scene.add_pod("annotated", &scene.leaf, Some(0));
    scene.hold("on-a-dead-node");
    scene.await_given_up("annotated");
    scene.kubectl("annotate pod annotated eviction-guard.davit.dev/skip=true");
    scene.await_eviction("annotated");
    assert!(!scene.is_evicted("on-a-dead-node"));

    scene.kubectl(&format!("taint node {} node.kubernetes.io/out-of-service=nodeshutdown:NoExecute", scene.leaf));
    scene.await_eviction("on-a-dead-node");

    scene.add_pod("unlabelled", "ways-out-probe", Some(0));
    scene.await_given_up("unlabelled");
    eventually("the pod is marked as held", || scene.is_marked("unlabelled"));
    scene.kubectl("label node ways-out-probe scene-");
    scene.await_eviction("unlabelled");
}

#[test]
fn with_the_host_down_only_guarded_evictions_are_blocked() {
    let mut scene = Scene::new("host-down", json!({}));
    for pod in ["guarded", "annotated", "deleted-by-hand"] {
        scene.add_pod(pod, &scene.leaf, Some(0));
    }
    scene.add_pod("plain", &scene.ordinary, Some(0));
    scene.host.kill();
    scene.kubectl("annotate pod annotated eviction-guard.davit.dev/skip=true");
    set_ready(&CLUSTER, &scene.leaf, "Unknown");
    set_ready(&CLUSTER, &scene.ordinary, "Unknown");

    scene.await_eviction("plain");
    scene.await_eviction("annotated");
    scene.await_given_up("guarded");
    scene.pods.delete("deleted-by-hand");

    scene.host.restart();
    eventually("the pod is marked as held", || scene.is_marked("guarded"));
    assert!(!scene.is_evicted("guarded"));
}

#[test]
fn removal_deletes_no_pod_and_a_change_of_taints_makes_kubernetes_try_again() {
    let scene = Scene::new("removed", json!({}));
    scene.hold("held");
    scene.host.interrupt();
    eventually("the webhook is gone", || scene.delete_as_controller("probe?dryRun=All").is_success());
    assert!(!scene.is_evicted("held"));

    scene.kubectl(&format!("taint node {} node.kubernetes.io/unreachable:NoExecute-", scene.leaf));
    scene.await_eviction("held");
}

#[test]
fn the_eviction_api_answers_429_when_guarded() {
    let scene = Scene::new("eviction-api", json!({"guardEvictionApi": true, "users": [CONTROLLER, "descheduler"]}));
    scene.add_pod("plain", &scene.ordinary, None);
    let evict = |user: &str, pod: &str| {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        let path = format!("/api/v1/namespaces/eviction-api/pods/{pod}/eviction");
        CLUSTER.as_user(user).request("POST", &path, Some(&eviction)).code
    };
    assert_eq!(
        [evict("descheduler", "probe"), evict("descheduler", "plain"), evict("alice", "probe")],
        [429, 201, 201]
    );
}

#[test]
fn evictions_stop_when_the_node_recovers_midway() {
    const PODS: usize = 20;
    let mut scene = Scene::new("midway", json!({"maxHoldSeconds": 3600}));
    scene.host.kill();
    for index in 0..PODS {
        scene.add_pod(&format!("web-{index:03}"), &scene.leaf, Some(0));
    }
    // The host may not delete half of them yet, so it stays midway however fast it is.
    let gate = CLUSTER.apply_yaml(MIDWAY_POLICY);
    let as_host = CLUSTER.as_user("davit").objects("v1/Pod", "midway");
    eventually("the policy is in force", || as_host.try_delete("web-019?dryRun=All").is_err());
    set_ready(&CLUSTER, &scene.leaf, "Unknown");
    for index in 0..PODS {
        scene.await_given_up(&format!("web-{index:03}"));
    }
    scene.age_the_outage();
    scene.host.restart();
    scene.await_eviction("web-000");

    set_ready(&CLUSTER, &scene.leaf, "True");
    // A later outage elsewhere is handled only after the host has seen the recovery.
    scene.add_pod("witness", "midway-probe", Some(0));
    eventually("the witness is marked as held", || scene.is_marked("witness"));
    CLUSTER.objects_like(&gate[1]).delete("midway");
    eventually("the policy is gone", || as_host.try_delete("web-019?dryRun=All").is_ok());
    CLUSTER.await_host_at_rest();
    assert!((10..PODS).all(|index| !scene.is_evicted(&format!("web-{index:03}"))));
}

const MIDWAY_POLICY: &str = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: midway}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: midway}}
    resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [DELETE]}]
  validations: [{expression: \"!oldObject.metadata.name.startsWith('web-') || oldObject.metadata.name < 'web-010'\"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: midway}
spec: {policyName: midway, validationActions: [Deny]}
";

fn burst(name: &'static str, deletes: usize) {
    const SENDERS: usize = 50;
    let scene = Scene::new(name, json!({}));
    let pods: Vec<_> = (0..SENDERS).map(|index| format!("web-{index}")).collect();
    for pod in &pods {
        scene.add_pod(pod, &format!("{name}-probe"), None);
    }
    let send = |pod| (0..deletes / SENDERS).map(|_| scene.delete_as_controller(pod)).collect::<Vec<_>>();
    let replies: Vec<Reply> = thread::scope(|scope| {
        let senders: Vec<_> = pods.iter().map(|pod| scope.spawn(|| send(pod))).collect();
        senders.into_iter().flat_map(|sender| sender.join().unwrap()).collect()
    });
    let held = replies.iter().filter(|reply| reply.code == 403 && reply.text.contains("is held")).count();
    println!("the guest itself answered {held} of {} deletes", replies.len());
    assert!(held > 0 && replies.len() == deletes);
    assert_eq!(replies.iter().filter(|reply| reply.code < 400).count(), 0);
    assert!(pods.iter().all(|pod| !scene.is_evicted(pod)));
}

#[test]
fn a_burst_of_deletes_lets_none_through() {
    burst("burst", 1000);
}

#[test]
#[ignore = "long: 25,000 deletes through the API server"]
fn a_burst_of_25_000_deletes_lets_none_through() {
    burst("long-burst", 25_000);
}
