//! Asking replicas that run as pods.

use davit_tests::{Host, Node, Run, Value, davit, eventually, guest, json, scratch};

use crate::assert_holds;

#[test]
fn status_and_recordings_reach_every_replica_and_only_with_the_right_to_forward_ports() {
    let Some(node) = Node::start() else { return };
    let plugin =
        json!({"enabled": true, "module": "bundled:no-privileged", "grantRequested": true, "record": {"keep": 100}});
    node.install(json!({"plugins": {"no-privileged": plugin}}));
    let container = json!({"name": "main", "image": Node::BUSYBOX, "securityContext": {"privileged": true}});
    let pod = json!({"metadata": {"name": "root"}, "spec": {"containers": [container]}});
    let pods = node.objects("v1/Pod", "default");
    eventually("the hook denies", || {
        pods.request("POST", "?dryRun=All", Some(&pod)).message().contains("denied the request")
    });

    let status = eventually("the plugin is ready", || {
        Some(node.davit().args(["status", "-o", "json"]).json()[0].clone()).filter(|plugin| plugin["state"] == "Ready")
    });
    assert_eq!((&status["name"], &status["errors"]), (&json!("no-privileged"), &json!(0)));
    assert!(status["calls"].as_u64() >= Some(1));
    assert_holds(
        &node.davit().args(["status", "pod/default/root"]).succeeds(),
        &["no-privileged, hook pods", "denied"],
    );
    let dir = scratch();
    let file = eventually("the denial is recorded", || {
        let rows = node.davit().args(["recordings", "no-privileged", "-o", "json", "--save"]).arg(dir.path()).json();
        rows[0]["file"].as_str().map(str::to_owned)
    });
    davit().arg("replay").arg(file).arg(guest("no-privileged")).succeeds();

    let kubectl =
        |arguments: &str| node.tool("kubectl").args(["-n", Host::NAMESPACE]).args(arguments.split(' ')).succeeds();
    kubectl("create role onlooker --verb=get,list --resource=pods");
    kubectl("create rolebinding onlooker --role=onlooker --user=onlooker");
    let mut config: Value = serde_json::from_str(&kubectl("config view --flatten -o json")).unwrap();
    config["users"][0]["user"]["as"] = "onlooker".into();
    let kubeconfig = dir.path().join("onlooker.json");
    std::fs::write(&kubeconfig, config.to_string()).unwrap();
    let refused = node.davit().args(["recordings", "no-privileged", "--kubeconfig"]).arg(kubeconfig).fails();
    assert_holds(&refused, &["forbidden", "pods/portforward"]);
}
