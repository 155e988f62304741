//! podgroup-owner under a Workflow whose status changes at every step.

use davit_tests::{Cluster, eventually, free_port, guest, json, owner_reference};

use crate::report::{at_most, figures, title};
use crate::subject::{Subject, until};

const GROUP: &str = "scheduling.k8s.io/group-name";

/// Gives the guest calls. No pod finishes, which is the worst case: every step so far still reads the Workflow.
fn run(cluster: &Cluster, davit: &Subject, steps: usize) -> f64 {
    let namespace = cluster.namespace(&format!("steps-{steps}"));
    let [workflows, pods, groups] =
        ["argoproj.io/v1alpha1/Workflow", "v1/Pod", "scheduling.volcano.sh/v1beta1/PodGroup"]
            .map(|kind| cluster.objects(kind, &namespace));
    let owner = owner_reference(&workflows.create(json!({"metadata": {"name": "flow"}, "spec": {}})));
    let pod = |step: usize| {
        json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": format!("step-{step}"), "ownerReferences": [owner]},
            "spec": {"schedulerName": "volcano", "containers": [{"name": "main", "image": "none"}]},
        })
    };
    eventually("the hook links pods", || {
        pods.request("POST", "?dryRun=All", Some(&pod(0))).ok()["metadata"]["annotations"][GROUP].is_string()
    });
    let (before, mark) = (davit.calls(""), davit.cpu_mark());
    for step in 0..steps {
        let linked = pods.create(pod(step));
        let group = linked["metadata"]["annotations"][GROUP].as_str().expect("every pod is linked");
        until("the step has its group", || groups.exists(group));
        let nodes = json!({format!("step-{step}"): {"phase": "Running"}});
        workflows.patch("flow", json!({"status": {"progress": format!("{step}/{steps}"), "nodes": nodes}}));
    }
    davit.await_idle();
    let (calls, cpu) = (davit.calls("") - before, davit.cpu_since(&mark));
    figures(&format!("{steps} steps"), &[(calls, "calls"), (cpu * 1e3 / steps as f64, "ms CPU a step")]);
    calls
}

pub fn steps() {
    title("A Workflow whose status changes at every step");
    let (cluster, port) = (Cluster::start(), free_port());
    let url = format!("--webhook-url=https://127.0.0.1:{port}");
    let davit = Subject::davit_on(&cluster, port, &[guest("podgroup-owner")], &[&url]);
    let [few, many] = [100, 1000].map(|steps| run(&cluster, &davit, steps));
    at_most("calls at 1,000 steps / at 100", many / few, 10.0);
}
