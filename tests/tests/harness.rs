//! The harness sees what the other tests rely on it to see.

use davit_tests::{Cluster, Run, eventually, json, owner_reference};

#[test]
fn the_control_plane_collects_garbage_audits_the_host_and_survives_a_restart() {
    let cluster = Cluster::with_controllers();
    let namespace = cluster.namespace("harness");
    let groups = cluster.objects("scheduling.volcano.sh/v1beta1/PodGroup", &namespace);
    let maps = cluster.objects("v1/ConfigMap", &namespace);
    let owner = groups.create(json!({"metadata": {"name": "owner"}, "spec": {"minMember": 1}}));
    maps.create(json!({"metadata": {"name": "child", "ownerReferences": [owner_reference(&owner)]}}));
    groups.delete("owner");
    eventually("the child is collected", || !maps.exists("child"));

    assert_eq!(cluster.host_writes(), []);
    let mut as_host = cluster.tool("kubectl");
    as_host.env("KUBECONFIG", cluster.host_kubeconfig()).args(["create", "configmap", "kept", "-n", &namespace]);
    as_host.succeeds();
    let writes = cluster.await_host_at_rest();
    let seen: Vec<_> = writes.iter().map(|write| [&write.verb, &write.resource, &write.name]).collect();
    assert_eq!(seen, [["create", "configmaps", "kept"]]);

    cluster.restart_api_server();
    assert!(maps.exists("kept"));
}
