//! The chart's agent, with a real scheduler, kubelet and kernel.

use davit_tests::{Host, Node, Run, Value, eventually, eventually_eq, json};

const CPU: &str = "gocrane.io/cpu";

/// A file of the cgroup of the pod `batch`, or of its running container.
fn cgroup_file(node: &Node, controller: &str, of_container: bool, file: &str) -> String {
    let pod = node.objects("v1/Pod", "default").get("batch").unwrap();
    let id = pod["status"]["containerStatuses"][0]["containerID"].as_str().filter(|_| of_container);
    let (uid, id) =
        (pod["metadata"]["uid"].as_str().unwrap(), id.unwrap_or_default().trim_start_matches("containerd://"));
    let path = format!("/sys/fs/cgroup/{controller}/kubepods/besteffort/pod{uid}/{id}/{file}");
    node.tool("cat").arg(path).finish().stdout.trim().to_owned()
}

fn quotas(node: &Node) -> [String; 2] {
    [false, true].map(|of_container| cgroup_file(node, "cpu", of_container, "cpu.cfs_quota_us"))
}

fn cpu_stat(node: &Node, of_container: bool, key: &str) -> u64 {
    let stat = cgroup_file(node, "cpu", of_container, "cpu.stat");
    stat.lines().find_map(|line| line.strip_prefix(key)).unwrap().trim().parse().unwrap()
}

/// The milliseconds of CPU that the pod has used, between two counts of the kernel's enforcement periods.
fn accounting(node: &Node) -> (u64, u64, u64) {
    let before = cpu_stat(node, false, "nr_periods");
    let used = cgroup_file(node, "cpuacct", false, "cpuacct.usage").parse::<u64>().unwrap() / 1_000_000;
    (before, used, cpu_stat(node, false, "nr_periods"))
}

fn the_agents_token_is_bound_to_its_nodes_extended_resources(node: &Node) {
    let agent = &node.objects("v1/Pod", Host::NAMESPACE).labelled("app.kubernetes.io/component=agent")[0];
    let bound = format!("--bound-object-name={}", agent["metadata"]["name"].as_str().unwrap());
    let mut create = node.tool("kubectl");
    create.args(["create", "token", "davit-agent", "--namespace", Host::NAMESPACE, "--bound-object-kind=Pod", &bound]);
    let token = create.succeeds();
    let patch = |name: &str, patch: Value| {
        let mut kubectl = node.tool("kubectl");
        kubectl.args(["--token", token.trim(), "patch", "node", name, "--subresource=status", "--dry-run=server"]);
        kubectl.args(["--type=merge", "--patch", &patch.to_string()]);
        kubectl
    };
    node.objects("v1/Node", "").create(json!({"metadata": {"name": "other", "labels": {"kubernetes.io/os": "none"}}}));
    let extended = json!({"status": {"capacity": {"example.com/x": "1"}}});
    patch("node1", extended.clone()).succeeds();
    assert!(patch("other", extended).fails().contains("only the node that its token is bound to"));
    for change in [
        json!({"status": {"allocatable": {"cpu": "64"}}}),
        json!({"status": {"capacity": {"pods": null}}}),
        json!({"status": {"conditions": null}}),
        json!({"metadata": {"labels": {"trusted": "yes"}}}),
    ] {
        assert!(patch("node1", change).fails().contains("only the extended resources"));
    }
    node.objects("v1/Node", "").delete("other");
}

#[test]
fn a_pod_is_placed_on_the_resource_and_held_to_it_until_the_chart_is_uninstalled() {
    let Some(node) = Node::start() else { return };
    let (nodes, pods) = (node.objects("v1/Node", ""), node.objects("v1/Pod", "default"));
    let limits = json!({CPU: "1", "gocrane.io/memory": "64Mi"});
    let command = ["sh", "-c", "while :; do :; done & while :; do :; done"];
    let container =
        json!({"name": "work", "image": Node::BUSYBOX, "command": command, "resources": {"limits": limits}});
    pods.create(json!({"metadata": {"name": "batch"}, "spec": {"containers": [container]}}));
    eventually_eq("the pod's fate", || pods.condition("batch", "PodScheduled")["reason"].clone(), "Unschedulable");

    let settings = json!({"intervalSeconds": 1, "smoothingSeconds": 0, "throttleAbovePercent": 100});
    // The agent needs no such rule, but `kubectl patch` reads before it writes.
    let read_status = json!({"apiGroups": [""], "resources": ["nodes/status"], "verbs": ["get"]});
    node.install(json!({
        "replicas": 1, "drainSeconds": 1, "agent": {"enabled": true, "rules": [read_status]},
        "plugins": {"reclaimed-resources": {"enabled": true, "mode": "Monitor", "settings": settings}},
    }));
    let plugins = node.objects("davit.dev/v1alpha1/Plugin", "");
    eventually("the status tells what the agent would do", || {
        plugins.field("reclaimed-resources", "/status/monitor/recent").to_string().contains("node1: would limit 0 pods")
    });
    assert!(!nodes.field("node1", "/status").to_string().contains("gocrane.io"));
    plugins.patch("reclaimed-resources", json!({"spec": {"mode": "Enforce"}}));
    eventually_eq("the pod's phase", || pods.field("batch", "/status/phase"), "Running");
    eventually_eq("the quotas", || quotas(&node), ["100000"; 2]);
    eventually_eq("the memory limit", || cgroup_file(&node, "memory", true, "memory.limit_in_bytes"), "67108864");
    assert_eq!(cgroup_file(&node, "cpu", false, "cpu.shares"), "1024");

    // Two loops would use 200 ms of each 100 ms period. The two periods at the edges are counted only in part.
    let (first_period, start, _) = accounting(&node);
    let (_, end, last_period) =
        eventually("the loops have run for 3 s", || Some(accounting(&node)).filter(|now| now.1 > start + 3000));
    assert!(
        end - start <= (last_period - first_period + 2) * 100,
        "{} ms in {} periods",
        end - start,
        last_period - first_period
    );

    let id = pods.field("batch", "/status/containerStatuses/0/containerID");
    let id = id.as_str().unwrap().trim_start_matches("containerd://");
    node.tool("ctr").args(["--namespace=k8s.io", "tasks", "kill", "--signal=KILL", id]).succeeds();
    eventually_eq("its restarts", || pods.field("batch", "/status/containerStatuses/0/restartCount"), 1);
    eventually_eq("the quotas", || quotas(&node), ["100000"; 2]);

    the_agents_token_is_bound_to_its_nodes_extended_resources(&node);

    let watermark = json!({"throttleAbovePercent": 1, "restoreMarginPercent": 0, "throttleStepPercent": 45});
    plugins.patch("reclaimed-resources", json!({"spec": {"settings": watermark}}));
    eventually_eq("the throttled quotas", || quotas(&node), ["10000"; 2]);
    let throttled = || cpu_stat(&node, false, "nr_throttled") + cpu_stat(&node, true, "nr_throttled");
    let before = throttled();
    eventually("the kernel holds the loops back", || throttled() > before + 5);

    node.helm().args(["uninstall", "davit"]).succeeds();
    assert_eq!(quotas(&node), ["-1"; 2]);
    let allocatable = nodes.field("node1", "/status/allocatable");
    assert_eq!((&allocatable[CPU], &allocatable["gocrane.io/memory"]), (&json!("1"), &json!("67108864")));
    pods.delete_now("batch");
    node.davit().arg("uninstall").succeeds();
    assert!(!nodes.field("node1", "/status").to_string().contains("gocrane.io"));
}
