//! A node that went dark at second 0, and a pod on it that tolerates that for 300 s.

use davit_sdk::testing::Host;
use davit_sdk::{Timestamp, Value, json};

pub const CONTROLLER: &str = "system:serviceaccount:kube-system:node-controller";

pub fn at(seconds: u64) -> Timestamp {
    Timestamp::from_unix_millis((1_800_000_000 + seconds) * 1000)
}

/// Merges objects, and replaces anything else.
pub fn with(mut base: Value, changes: &Value) -> Value {
    let Some(fields) = changes.as_object() else { return changes.clone() };
    for (name, value) in fields {
        base[name] = with(base[name].take(), value);
    }
    base
}

pub fn host(seconds: u64, settings: &Value) -> Host {
    let defaults =
        json!({"nodeSelector": {"kosmos.io/node": "true"}, "users": [CONTROLLER], "guardEvictionApi": false});
    Host::new().now(at(seconds)).settings(with(defaults, settings))
}

pub fn dark_node() -> Value {
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": "leaf", "uid": "uid-leaf", "labels": {"kosmos.io/node": "true"}},
        "spec": {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoExecute", "timeAdded": at(0)}]},
        "status": {"conditions": [{"type": "Ready", "status": "Unknown", "lastTransitionTime": at(0)}]},
    })
}

pub fn running_pod(name: &str) -> Value {
    let toleration = json!({"key": "node.kubernetes.io/unreachable", "operator": "Exists", "tolerationSeconds": 300});
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "shop", "uid": name},
        "spec": {"nodeName": "leaf", "tolerations": [toleration]}, "status": {"phase": "Running"},
    })
}
